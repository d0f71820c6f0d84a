"""Finds captures that have left the vault, as when sync keeps another device's copy of a note.

That looks just like a deletion by hand, so they are offered back once and never restored unasked.
"""

import asyncio
import logging
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from rapidfuzz import fuzz

from vaultos.capture import items
from vaultos.capture.entries import CaptureEntries, CaptureEntry, WrittenItem, journalled_captures
from vaultos.capture.writer import CaptureWriter
from vaultos.errors import NotFound, Unreadable
from vaultos.gateway.delivery import gateways_of
from vaultos.gateway.messages import Chat
from vaultos.gateway.outbox import Outbox
from vaultos.gateway.services import Services
from vaultos.runtime.commands.command import bullets, code, paragraphs
from vaultos.vault import icloud, paths, sync_copies
from vaultos.vault.settings import read_settings
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

LOOK_SECONDS = 60.0

_MAX_SHOWN = 10

_REWORDED_PERCENT = 80  # per cent, for a line to count as the capture reworded
_MARKS = re.compile(
    r"(?:[\s>]|[-*+] |\[.\] )*(?P<stamp>(?:\d{4}-\d\d-\d\d )?\d\d?:\d\d\S*(?: ?[ap]m\b)?)? ?"
)
_LABELS = re.compile(r"[#^]\S+|\[\w+::[^\]]*\]")  # what ticking or sorting a task adds to it


async def watch(services: Services) -> None:
    """Check for lost captures every minute, and offer them back.

    A capture must be missing at two checks in a row, because sync may be halfway.
    """
    seen: object = None
    suspects: set[str] = set()
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        state = await asyncio.to_thread(_state_of_notes, services)
        if suspects or state != seen:
            seen, suspects = state, await asyncio.to_thread(_offer_lost, services, suspects)


def recent_captures(writer: CaptureWriter) -> list[CaptureEntry]:
    """The captures that this device has made in the last week, at any door, and not undone."""
    undone = {each.turn.id for each in writer.journal.history() if each.state == "undone"}
    entries = {entry.key: entry for entry in writer.entries.recent() if entry.written}
    for entry in journalled_captures(writer.journal, {entry.id for entry in entries.values()}):
        entries.setdefault(entry.key, entry)
    return sorted(
        (entry for entry in entries.values() if not {entry.id, entry.turn} & undone),
        key=lambda entry: entry.kept,
    )


@dataclass(frozen=True)
class Absence:
    """A capture that is not where it was written."""

    entry: CaptureEntry
    written: WrittenItem
    doubt: str = ""  # why it cannot be told whether it is lost; empty if it is


def absent(writer: CaptureWriter) -> list[Absence]:
    """The recent captures that are lost, or that may be."""
    return absences(writer.vault, recent_captures(writer))


def missing(writer: CaptureWriter) -> list[CaptureEntry]:
    """The captures that are certainly lost: not in their note, reworded, moved or undone."""
    return [each.entry for each in absent(writer) if not each.doubt]


def restore(writer: CaptureWriter, entries: Sequence[CaptureEntry]) -> str:
    """Put these captures back, and return what to tell the person."""
    restored = []
    for known in entries:
        with writer.opened(known) as entry:
            if entry.written and entry.revision == known.revision:
                writer.restore(entry, entry.written)
                restored.append(entry)
    return (
        f"Put {len(restored)} back in {_note_names(restored)}." if restored else "Put nothing back."
    )


def restore_offered(services: Services, gateway: str, everything: bool) -> str:
    """Do /restore: put back what this gateway last offered, or all of its lost captures."""
    writer = CaptureWriter(services.vault, services.config, services.store)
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
        bullets(doubts[:_MAX_SHOWN]),
    )


def summary(entry: CaptureEntry) -> str:
    words = " ".join((entry.written.item if entry.written else "").removeprefix("- ").split())
    return words[:80] + "…" * (len(words) > 80)


def _state_of_notes(services: Services) -> object:
    files = {
        services.root / each.written.path
        for each in CaptureEntries(services.store).recent()
        if each.written
    }
    return {
        file: file.exists() and (file.stat().st_mtime_ns, file.stat().st_size) for file in files
    }


def _offer_lost(services: Services, suspects: set[str]) -> set[str]:
    """Offer back the captures that were `suspects` and are still lost. Returns the new suspects."""
    if not read_settings(services.vault).flag("capture_watch", True):
        return set()
    writer, by_chat = (
        CaptureWriter(services.vault, services.config, services.store),
        defaultdict(list),
    )
    lost = [entry for entry in missing(writer) if entry.chat and not entry.offered]
    for entry in lost:
        if entry.key in suspects:
            by_chat[entry.gateway, Chat(entry.chat, entry.topic)].append(entry)
    for (gateway, chat), entries in by_chat.items():
        _offer(services, writer, gateway, chat, entries)
    return {entry.key for entry in lost} - suspects


def _offer(
    services: Services, writer: CaptureWriter, gateway: str, chat: Chat, entries: list[CaptureEntry]
) -> None:
    count, notes, now = len(entries), _note_names(entries), time.time()
    log.warning("%d captured in %s went missing. See: vaultos capture --lost", count, notes)
    text = paragraphs(
        f"{count} of your captures {'is' if count == 1 else 'are'} no longer in {notes}:",
        bullets(code(summary(entry)) for entry in entries[:_MAX_SHOWN]),
        "Sync may have replaced the note. Send /restore to put them back, "
        "or ignore this if you removed them.",
    )
    settings = gateways_of(services.config, services.vault).get(gateway)
    if settings and settings.text("kind").lower() != "http":  # which has no chat to tell
        key = f"lost:{entries[0].id}:{entries[0].revision}"
        Outbox(services.store, gateway).add(chat, text, key, "delivery")
    for known in entries:
        with writer.opened(known) as entry:
            entry.offered = now


def _note_names(entries: Sequence[CaptureEntry]) -> str:
    return ", ".join(dict.fromkeys(code(each.written.path) for each in entries if each.written))


@dataclass(frozen=True)
class _Line:
    """A line of a note or a capture, in lower case: its time stamp and the words after it."""

    stamp: str
    words: str


def absences(vault: Vault, entries: Sequence[CaptureEntry]) -> list[Absence]:
    """Those of the captures that are lost or in doubt. One line accounts for one capture."""
    by_note = defaultdict(list)
    for entry in entries:
        if entry.written:
            by_note[entry.written.path].append(Absence(entry, entry.written))
    search, found, unmatched = _CaptureSearch(vault, entries), [], []
    for path, own in by_note.items():
        try:
            unmatched += search.not_as_written(path, own)
        except Unreadable as error:  # which is not the same as gone
            found += [Absence(each.entry, each.written, str(error)) for each in own]
    for each in unmatched:
        if (doubt := search.doubt_about(each)) is not None:
            found.append(Absence(each.entry, each.written, doubt))
    return sorted(found, key=lambda each: (each.entry.sent, each.entry.kept))


class _CaptureSearch:
    """Looks for captures in the vault: as written, reworded, or moved to another note."""

    def __init__(self, vault: Vault, entries: Sequence[CaptureEntry]) -> None:
        self._vault = vault
        self._since = min((entry.kept for entry in entries), default=0) - 2
        self._capture_notes = {entry.written.path for entry in entries if entry.written}
        self._unclaimed: dict[str, list[_Line]] = {}  # by note: the lines that no capture has taken
        self._outdated: set[str] = set()  # the keys of those that stand in an earlier wording

    def not_as_written(self, path: str, captures: list[Absence]) -> list[Absence]:
        """Those of a note's captures that it no longer holds word for word."""
        icloud.check_downloaded(self._vault, path)
        try:
            note = self._vault.read(path)
        except NotFound:
            note = Note(path, "")
        # Equal items that were there before the first capture are the person's own.
        twins = {each.written.item: each.written.twins for each in reversed(captures)}
        for item in Counter(twins).elements():
            note = _without(note, item) or note
        unmatched = []
        for each in captures:
            if rest := _without(note, each.written.item):
                note = rest
            else:
                unmatched.append(each)
                if any(items.occurrences(note, item) for item in each.entry.earlier):
                    self._outdated.add(each.entry.key)
        self._unclaimed[path] = _lines(note.body)
        return unmatched

    def doubt_about(self, capture: Absence) -> str | None:
        """Why it is unclear whether a capture is lost; empty if it is lost, None if it is there."""
        own, wanted = capture.written.path, _lines(capture.written.item)
        if capture.entry.key in self._outdated or not wanted:
            return ""
        if found := _claim_lines(self._unclaimed[own], wanted, reworded=True):
            is_timed = bool(wanted[0].stamp and found[0].stamp)
            is_same = all(_is_same(*pair, is_timed) for pair in zip(wanted, found, strict=True))
            return None if is_same else "A line in its note is much like it."
        for path in self._changed_notes:
            if path != own and (
                found := _claim_lines(self._unclaimed[path], wanted, reworded=False)
            ):
                # Without its time, it may as well be a habit, or a line of a template.
                is_moved = wanted[0].stamp and found[0].stamp
                return None if is_moved else f"The same words are in {path}."
        return ""

    @cached_property
    def _changed_notes(self) -> list[str]:
        """The notes that a capture may have been moved to. Sync conflict copies do not count."""
        found = []
        for path, info in self._vault.files().items():
            is_own = paths.is_note(path) and not paths.is_within(path, paths.AGENT)
            if is_own and info.mtime_ns >= self._since * 1e9 and not self._is_copy(path):
                with suppress(NotFound, Unreadable):
                    if path not in self._unclaimed:
                        self._unclaimed[path] = _lines(self._vault.read(path).body)
                    found.append(path)
        return found

    def _is_copy(self, path: str) -> bool:
        """Whether the note is a sync conflict copy.

        A copy of a note with captures is told by its name, as the two may share no other line.
        """
        origins = sync_copies.possible_originals(path)
        is_named_so = any(
            o.path in self._capture_notes and o.confidence > sync_copies.Confidence.FAINT
            for o in origins
        )
        return is_named_so or bool(sync_copies.original_of(self._vault, path))


def _without(note: Note, item: str) -> Note | None:
    found = items.occurrences(note, item)
    return Note(note.path, items.with_item_removed(note, found[0])) if found else None


def _claim_lines(unclaimed: list[_Line], wanted: list[_Line], reworded: bool) -> list[_Line]:
    """Remove a match for every wanted line and return them, or remove none."""
    rest, found = list(unclaimed), []
    for line in wanted:
        if not (match := next(_matches(line, rest, reworded), None)):
            return []
        rest.remove(match)
        found.append(match)
    unclaimed[:] = rest
    return found


def _matches(old: _Line, lines: list[_Line], reworded: bool) -> Iterator[_Line]:
    """The lines that could be `old`, best first. Another time or other numbers rule one out."""
    same_time = [
        line for line in lines if not line.stamp or not old.stamp or line.stamp == old.stamp
    ]
    yield from (line for line in same_time if line.words == old.words)
    yield from (line for line in same_time if _addition(old, line) is not None and reworded)
    for line in same_time if reworded else ():
        is_alike = fuzz.ratio(old.words, line.words) >= _REWORDED_PERCENT
        if is_alike and re.findall(r"\d+", old.words) == re.findall(r"\d+", line.words):
            yield line


def _is_same(old: _Line, new: _Line, is_timed: bool) -> bool:
    """Whether `new` has all the words of `old`. It may have more only if it kept the time."""
    if is_timed:
        remaining = iter(re.findall(r"[^\W_]+", new.words))
        return all(word in remaining for word in re.findall(r"[^\W_]+", old.words))
    added = _addition(old, new)
    return added is not None and not re.search(r"[^\W\d]", _LABELS.sub("", added))


def _addition(old: _Line, new: _Line) -> str | None:
    rest = new.words[len(old.words) :]
    return rest if new.words.startswith(old.words) and not rest[:1].isalnum() else None


def _lines(text: str) -> list[_Line]:
    found = []
    for row in text.lower().splitlines():
        if marks := _MARKS.match(row := " ".join(row.split())):
            found.append(_Line(marks["stamp"] or "", row[marks.end() :]))
    return [line for line in found if line.words]
