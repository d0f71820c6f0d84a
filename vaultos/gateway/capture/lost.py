"""Finds captures that have left the vault, as when sync keeps another device's copy of a note.

That looks just like a deletion by hand, so they are offered back once, and never put back unasked.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Sequence

from vaultos.commands.command import bullets, code, paragraphs
from vaultos.gateway.capture import journalled
from vaultos.gateway.capture.entries import Entries, Entry
from vaultos.gateway.capture.finding import Absence, absences
from vaultos.gateway.capture.writing import Writer
from vaultos.gateway.delivery import gateways_of
from vaultos.gateway.hub import Hub
from vaultos.gateway.messages import Chat
from vaultos.gateway.outbox import Outbox
from vaultos.vault.settings import read_settings

log = logging.getLogger(__name__)

LOOK_SECONDS = 60.0

_MOST_SHOWN = 10


async def watch(hub: Hub) -> None:
    """A capture must be missing at two looks in a row: sync may be halfway."""
    seen: object = None
    suspects: set[str] = set()
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        state = await asyncio.to_thread(_state_of_notes, hub)
        if suspects or state != seen:
            seen, suspects = state, await asyncio.to_thread(_look, hub, suspects)


def standing(writer: Writer) -> list[Entry]:
    """The captures that this device has made in the last week, at any door, and not undone."""
    undone = {each.turn.id for each in writer.journal.history() if each.state == "undone"}
    entries = {entry.key: entry for entry in writer.entries.recent() if entry.written}
    for entry in journalled.recent(writer.journal, {entry.id for entry in entries.values()}):
        entries.setdefault(entry.key, entry)
    return sorted(
        (entry for entry in entries.values() if not {entry.id, entry.turn} & undone),
        key=lambda entry: entry.kept,
    )


def absent(writer: Writer) -> list[Absence]:
    return absences(writer.vault, standing(writer))


def missing(writer: Writer) -> list[Entry]:
    """Those that are surely neither in their note, nor reworded, moved or undone."""
    return [each.entry for each in absent(writer) if not each.doubt]


def restore(writer: Writer, entries: Sequence[Entry]) -> str:
    """Returns what to tell the person."""
    restored = []
    for blank in entries:
        with writer.opened(blank) as entry:
            if entry.written and entry.revision == blank.revision:
                writer.restore(entry, entry.written)
                restored.append(entry)
    return f"Put {len(restored)} back in {_notes(restored)}." if restored else "Put nothing back."


def restore_offered(hub: Hub, gateway: str, everything: bool) -> str:
    """For /restore: what that gateway was offered last, or all that came through it."""
    writer = Writer(hub.vault, hub.config, hub.store)
    found = [each for each in absent(writer) if each.entry.gateway == gateway]
    if not found:
        return "No capture that was sent here in the last week is missing."
    own = [each.entry for each in found if not each.doubt]
    latest = max((entry.offered for entry in own), default=0)
    chosen = [entry for entry in own if everything or entry.offered == latest]
    doubts = [f"{code(summary(each.entry))} {each.doubt}" for each in found if each.doubt]
    return paragraphs(
        restore(writer, chosen),
        f"Of {len(doubts)}, I cannot tell. See `vaultos capture --lost`." * bool(doubts),
        bullets(doubts[:_MOST_SHOWN]),
    )


def summary(entry: Entry) -> str:
    words = " ".join((entry.written.item if entry.written else "").removeprefix("- ").split())
    return words[:80] + "…" * (len(words) > 80)


def _state_of_notes(hub: Hub) -> object:
    files = {hub.root / each.written.path for each in Entries(hub.store).recent() if each.written}
    return {
        file: file.exists() and (file.stat().st_mtime_ns, file.stat().st_size) for file in files
    }


def _look(hub: Hub, suspects: set[str]) -> set[str]:
    if not read_settings(hub.vault).flag("capture_watch", True):
        return set()
    writer, by_chat = Writer(hub.vault, hub.config, hub.store), defaultdict(list)
    lost = [entry for entry in missing(writer) if entry.chat and not entry.offered]
    for entry in lost:
        if entry.key in suspects:
            by_chat[entry.gateway, Chat(entry.chat, entry.topic)].append(entry)
    for (gateway, chat), entries in by_chat.items():
        _offer(hub, writer, gateway, chat, entries)
    return {entry.key for entry in lost} - suspects


def _offer(hub: Hub, writer: Writer, gateway: str, chat: Chat, entries: list[Entry]) -> None:
    count, notes, now = len(entries), _notes(entries), time.time()
    log.warning("%d captured in %s went missing. See: vaultos capture --lost", count, notes)
    text = paragraphs(
        f"{count} of your captures {'is' if count == 1 else 'are'} no longer in {notes}:",
        bullets(code(summary(entry)) for entry in entries[:_MOST_SHOWN]),
        "Sync may have replaced the note. Send /restore to put them back, "
        "or ignore this if you removed them.",
    )
    settings = gateways_of(hub.config, hub.vault).get(gateway)
    if settings and settings.text("kind").lower() != "http":  # which has no chat to tell
        key = f"lost:{entries[0].id}:{entries[0].revision}"
        Outbox(hub.store, gateway).add(chat, text, key, "delivery")
    for blank in entries:
        with writer.opened(blank) as entry:
            entry.offered = now


def _notes(entries: Sequence[Entry]) -> str:
    return ", ".join(dict.fromkeys(code(each.written.path) for each in entries if each.written))
