"""Watches the vault for ticked boxes: requests on the home device, and proposals on any."""

import asyncio
import logging
import re
import threading
import time
from functools import partial
from typing import Any

from vaultos.agent import tokens
from vaultos.agent.messages import Context
from vaultos.errors import Conflict, NotFound, Unreadable, VaultosError
from vaultos.gateway.hub import Hub
from vaultos.gateway.notes.lines import with_answer
from vaultos.gateway.notes.listening import addressed, is_among, places_of
from vaultos.gateway.notes.tracker import Tracked, Tracker, digest_of
from vaultos.index.service.watcher import Watcher
from vaultos.profiles.profile import load_profile
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.command import paragraphs
from vaultos.runtime.failures import explain
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.session.events import Finished, SessionEvent
from vaultos.runtime.session.session import Session
from vaultos.runtime.session.user_input import Checkpoint, UserInput
from vaultos.tools.approval.proposals import accept_ticked
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.mount import is_missing
from vaultos.vault.paths import FileInfo
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

SETTLE_SECONDS = 1.5  # after a change, for the rest of a move or a sync
RESCAN_SECONDS = 600  # events get lost
_UNWATCHED_SECONDS = 15
_AT_ONCE = 3
_NOTE_TOKENS = 2000

_MAY_ASK = re.compile(rb"\]\s+@")
_AGAIN = "To try again, untick the box, delete this answer, and tick it."
_UNREAD = "The profile '{name}' may not read this note, so nothing of it went to a model."
_HOW = (
    "This request is a ticked box in the attached note. Your reply is written beneath it, so do "
    "not write it there yourself. Nobody can answer a question."
)


async def listen(hub: Hub) -> None:
    await NotesDoor(hub).run()


class NotesDoor:
    def __init__(self, hub: Hub) -> None:
        self._hub, self._state = hub, hub.state("notes")
        self._tracker = Tracker(hub.store)
        self._lock = threading.RLock()  # over the tracker; taken before the journal's
        self._seen: dict[str, FileInfo] = {}
        self._working: set[str] = set()
        self._sessions: dict[str, tuple[Tracked, Session]] = {}  # by tick
        self._is_away = False
        self._room = asyncio.Semaphore(_AT_ONCE)

    async def run(self) -> None:
        watcher = Watcher(self._hub.vault)
        await asyncio.to_thread(watcher.start)
        changed: list[str] | None = None
        scanned = time.monotonic()
        try:
            async with asyncio.TaskGroup() as group:
                while True:
                    for each in await asyncio.to_thread(self.look, changed):
                        if each.id not in self._working:
                            self._working.add(each.id)
                            group.create_task(self.answer(each, each.id))
                    self._stop_withdrawn()
                    is_blind = watcher.problem or self._is_away  # a mount brings no event
                    longest = _UNWATCHED_SECONDS if is_blind else RESCAN_SECONDS
                    await asyncio.to_thread(watcher.changed.wait, longest)
                    await asyncio.sleep(SETTLE_SECONDS)
                    changed = await asyncio.to_thread(watcher.take)
                    if time.monotonic() - scanned >= longest:
                        changed, scanned = None, time.monotonic()
        finally:
            watcher.stop()
            watcher.changed.set()  # frees the thread that waits for it

    def look(self, changed: list[str] | None = None) -> list[Tracked]:
        """Take in these paths, or the whole vault. Returns the requests that wait."""
        vault = self._hub.vault
        was_away, self._is_away = self._is_away, is_missing(vault.root)
        if self._is_away:
            if not was_away:
                log.warning("The vault is not there. All waits until its drive is mounted.")
            return []
        if was_away:
            changed = None
        if changed is None or any(paths.profile_part(p)[1] == "proposals" for p in changed):
            for plan in accept_ticked(vault, self._hub.config):
                log.info("Applied a ticked proposal: %s", plan.summary)
        with self._lock:
            before = self._state.get("places", {})
            try:
                now = self._listening(vault, before)
            except VaultosError as error:
                log.warning("Requests in notes wait: %s", error)
                self._seen.clear()
                return []
            if now != before or not self._seen:
                changed, self._seen = None, {}
            if now:
                hears = partial(self._hears, vault, before, now)
                self._tracker.update(vault, self._read(vault, changed), hears)
            if now != before:
                self._state.set("places", now)
            waiting = (each for each in self._tracker.tracked if each.state == "asked")
            return [each for each in waiting if now and not each.gone]

    async def answer(self, request: Tracked, tick: str) -> None:
        try:
            async with self._room:
                progress = dict(request.progress)
                save = partial(self._save, request, tick, progress)
                if "answer" not in progress and _stands(request, tick):
                    reply = await self._ask(request, tick, Checkpoint(progress, save))
                    progress["title"], progress["answer"] = reply
                    await asyncio.to_thread(save)
                await asyncio.to_thread(self._write, request, tick)
        except Exception as error:  # it is tried again at the next look
            log.warning("The request in %s is not answered yet: %s", request.path, explain(error))
        finally:
            self._working.discard(tick)

    def _listening(self, vault: Vault, before: dict[str, list[str]]) -> dict[str, list[str]]:
        places = {}
        for name in vault.souls() if self._hub.is_home() else ():
            try:
                places[name] = places_of(vault, load_profile(vault, self._hub.config, name))
            except VaultosError:  # its requests wait until its SOUL.md is mended
                places[name] = before.get(name, [])
        return places

    def _hears(
        self,
        vault: Vault,
        before: dict[str, list[str]],
        now: dict[str, list[str]],
        path: str,
        text: str,
    ) -> bool:
        """Only where it listened at the last look too, or the tick may be older than that."""
        name = addressed(vault, text)[0]
        hears = all(is_among(vault, path, places.get(name, [])) for places in (before, now))
        if not hears and before == now:
            log.info("%s gets no answer: 'listen' in the SOUL.md of '%s' omits it.", path, name)
        return hears

    def _read(self, vault: Vault, changed: list[str] | None) -> dict[str, Note | None]:
        """The notes that may have changed. One that cannot be read just now is left out."""
        tracked = {each.path for each in self._tracker.tracked if not each.gone}
        if changed is None:
            listing = vault.scan()
            changed = [p for p, info in listing.files.items() if self._seen.get(p) != info]
            changed += tracked - listing.files.keys()
            self._seen = listing.files
        notes: dict[str, Note | None] = {}
        for path in changed:
            if not paths.is_note(path) or paths.is_record(path):
                continue
            try:
                if _MAY_ASK.search(data := vault.read_bytes(path)):
                    notes[path] = Note.from_bytes(path, data)
                    continue
            except NotFound:
                pass
            except Unreadable:
                self._seen.pop(path, None)
                continue
            if path in tracked:
                notes[path] = None
        return notes

    async def _ask(self, request: Tracked, tick: str, checkpoint: Checkpoint) -> tuple[str, str]:
        """The callout's title and text. A refusal has no title."""
        name, asked = await asyncio.to_thread(addressed, self._hub.vault, request.text)
        agent = await asyncio.to_thread(self._hub.agent, name, "note", origin="job", typed=False)
        self._sessions[tick] = request, (session := Session(agent))
        try:
            note = await asyncio.to_thread(agent.vault.read, request.path)
            scoped = agent.vault.scoped(agent.profile.scope)
            if not await asyncio.to_thread(scoped.can_read, note.path):
                log.warning("'%s' may not read %s, so it does not answer.", name, request.path)
                return "", _UNREAD.format(name=name)
            near = note.lines(max(request.line - 40, 1), min(request.line + 40, note.line_count))
            text = tokens.clip(near, _NOTE_TOKENS)
            context = Context("note", text, note.path, (note.path,), outside=True)
            prompt = Prompt(asked, (), (Context("notice", _HOW), context))
            answer = await _reply(session, agent, prompt, checkpoint)
            link = f"[[{paths.without_md(agent.session)}|{name}]]" if agent.session else name
            return link, self._hub.config.redact(answer)
        finally:
            del self._sessions[tick]
            await session.close()

    def _stop_withdrawn(self) -> None:
        """Unticking a box stops its turn. A note that is only being moved does not."""
        for tick, (request, session) in self._sessions.items():
            if request.id != tick or request.state != "asked":
                session.stop()

    def _write(self, request: Tracked, tick: str) -> None:
        vault = self._hub.vault
        with self._lock:
            self.look([request.path])
            if not _stands(request, tick):  # if its note was moved, the next look finds it
                return
            note = vault.read(request.path)
            if digest_of(note) != request.digest:
                raise Conflict("The note is being edited.")
            title, answer = request.progress["title"], request.progress["answer"]
            after = note.bom + with_answer(note, request.line, title or "Not answered", answer)
            change = Change(note.path, note.encode(), checks.encode(note.path, after))
            turn = Turn(f"Answer {request.text[:60]}", "job", addressed(vault, request.text)[0])
            if not title:  # a profile can read its own history, and must not learn of this note
                turn = Turn("Refuse a request", "job")
            plan = Plan(f"Answer in {note.path}", (change,))
            Journal(vault, self._hub.config).apply(plan, turn, f"answer:{tick}")
            request.state, request.progress, request.answered = "over", {}, True
            self._tracker.save()

    def _save(self, request: Tracked, tick: str, progress: dict[str, Any]) -> None:
        with self._lock:
            if request.id == tick and request.state == "asked":
                request.progress = dict(progress)
                self._tracker.save()


async def _reply(session: Session, agent: Agent, prompt: Prompt, checkpoint: Checkpoint) -> str:
    """The agent's replies to a request and to its delegates' reports, and then any failure."""
    texts: list[str] = []
    was_delegating = checkpoint.progress.get("delegating")  # they ended with the last process

    def listen(event: SessionEvent) -> None:
        if isinstance(event, Finished):
            texts.extend(answer.full_text for answer in event.answers)
            if agent.delegating and not checkpoint.progress.get("delegating"):
                checkpoint.progress["delegating"] = True
                asyncio.get_running_loop().run_in_executor(None, checkpoint.save)

    try:
        with session.listening(listen):
            await session.ask(UserInput(prompt, checkpoint=checkpoint))
    except Exception as error:
        return paragraphs(*texts, f"That failed: {explain(error)}", _AGAIN)
    lost = f"vaultos was stopped while it worked on this in the background. {_AGAIN}"
    return paragraphs(*texts, lost if was_delegating else "")


def _stands(request: Tracked, tick: str) -> bool:
    return request.id == tick and request.state == "asked" and not request.gone
