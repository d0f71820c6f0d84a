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
from vaultos.gateway.notes.lines import with_answer
from vaultos.gateway.notes.listening import is_listened_to, listened_paths, split_addressee
from vaultos.gateway.notes.tracker import TrackedRequest, Tracker, digest_of
from vaultos.gateway.services import Services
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
from vaultos.vault.edits.plan import Plan
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.mount import is_missing
from vaultos.vault.paths import FileInfo
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

DEBOUNCE_SECONDS = 1.5  # to wait after a change, for the rest of a move or a sync
RESCAN_SECONDS = 600  # between full scans, since file events can get lost
_POLL_SECONDS = 15  # between full scans while there are no file events
_MAX_CONCURRENT = 3
_NOTE_TOKENS = 2000

_POSSIBLE_REQUEST = re.compile(rb"\]\s+@")
_HOW_TO_RETRY = "To try again, untick the box, delete this answer, and tick it."
_NOT_READABLE = "The profile '{name}' may not read this note, so nothing of it went to a model."
_INSTRUCTIONS = (
    "This request is a ticked box in the attached note. Your reply is written beneath it, so do "
    "not write it there yourself. Nobody can answer a question."
)


async def run_notes_door(services: Services) -> None:
    await NotesDoor(services).run()


class NotesDoor:
    """Finds ticked requests in notes, runs a turn for each, and writes the answer beneath it.

    Each ticking of a box gets a new `tick_id`, so an answer to an earlier tick is never written.
    """

    def __init__(self, services: Services) -> None:
        self._services, self._state = services, services.state("notes")
        self._tracker = Tracker(services.store)
        self._lock = threading.RLock()  # guards the tracker; taken before the journal's lock
        self._seen: dict[str, FileInfo] = {}
        self._answering: set[str] = set()
        self._sessions: dict[str, tuple[TrackedRequest, Session]] = {}  # by tick id
        self._is_away = False
        self._semaphore = asyncio.Semaphore(_MAX_CONCURRENT)

    async def run(self) -> None:
        watcher = Watcher(self._services.vault)
        await asyncio.to_thread(watcher.start)
        changed: list[str] | None = None
        scanned = time.monotonic()
        try:
            async with asyncio.TaskGroup() as group:
                while True:
                    for each in await asyncio.to_thread(self.scan, changed):
                        if each.id not in self._answering:
                            self._answering.add(each.id)
                            group.create_task(self.answer(each, each.id))
                    self._stop_withdrawn()
                    must_poll = watcher.problem or self._is_away  # mounting a drive raises no event
                    interval = _POLL_SECONDS if must_poll else RESCAN_SECONDS
                    await asyncio.to_thread(watcher.changed.wait, interval)
                    await asyncio.sleep(DEBOUNCE_SECONDS)
                    changed = await asyncio.to_thread(watcher.take)
                    if time.monotonic() - scanned >= interval:
                        changed, scanned = None, time.monotonic()
        finally:
            watcher.stop()
            watcher.changed.set()  # frees the thread that waits for it

    def scan(self, changed: list[str] | None = None) -> list[TrackedRequest]:
        """Read these paths, or the whole vault, and return the requests that await an answer.

        It also applies any proposal that has been ticked.
        """
        vault = self._services.vault
        was_away, self._is_away = self._is_away, is_missing(vault.root)
        if self._is_away:
            if not was_away:
                log.warning("The vault is not there. All waits until its drive is mounted.")
            return []
        if was_away:
            changed = None
        if changed is None or any(paths.profile_part(p)[1] == "proposals" for p in changed):
            for plan in accept_ticked(vault, self._services.config):
                log.info("Applied a ticked proposal: %s", plan.summary)
        with self._lock:
            before = self._state.get("places", {})
            try:
                now = self._listened_paths(vault, before)
            except VaultosError as error:
                log.warning("Requests in notes wait: %s", error)
                self._seen.clear()
                return []
            if now != before or not self._seen:
                changed, self._seen = None, {}
            if now:
                should_answer = partial(self._should_answer, vault, before, now)
                self._tracker.update(vault, self._read_changed(vault, changed), should_answer)
            if now != before:
                self._state.set("places", now)
            waiting = (each for each in self._tracker.tracked if each.state == "asked")
            return [each for each in waiting if now and not each.gone]

    async def answer(self, request: TrackedRequest, tick_id: str) -> None:
        """Run a request's turn, unless its answer was saved before, and write the answer."""
        try:
            async with self._semaphore:
                progress = dict(request.progress)
                save = partial(self._save_progress, request, tick_id, progress)
                if "answer" not in progress and _is_pending(request, tick_id):
                    reply = await self._ask(request, tick_id, Checkpoint(progress, save))
                    progress["title"], progress["answer"] = reply
                    await asyncio.to_thread(save)
                await asyncio.to_thread(self._write_answer, request, tick_id)
        except Exception as error:  # it is tried again at the next scan
            log.warning("The request in %s is not answered yet: %s", request.path, explain(error))
        finally:
            self._answering.discard(tick_id)

    def _listened_paths(self, vault: Vault, before: dict[str, list[str]]) -> dict[str, list[str]]:
        """Return the folders and notes that each profile listens to; none off the home device."""
        listened = {}
        for name in vault.souls() if self._services.is_home() else ():
            try:
                listened[name] = listened_paths(
                    vault, load_profile(vault, self._services.config, name)
                )
            except VaultosError:  # its requests wait until its SOUL.md is mended
                listened[name] = before.get(name, [])
        return listened

    def _should_answer(
        self,
        vault: Vault,
        before: dict[str, list[str]],
        now: dict[str, list[str]],
        path: str,
        text: str,
    ) -> bool:
        """Whether the addressed profile listens to this note, and did at the last scan too.

        Otherwise the box may have been ticked before it began to listen.
        """
        name = split_addressee(vault, text)[0]
        should_answer = all(
            is_listened_to(vault, path, listened.get(name, [])) for listened in (before, now)
        )
        if not should_answer and before == now:
            log.info("%s gets no answer: 'listen' in the SOUL.md of '%s' omits it.", path, name)
        return should_answer

    def _read_changed(self, vault: Vault, changed: list[str] | None) -> dict[str, Note | None]:
        """Read the notes that may have changed. One that cannot be read just now is left out."""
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
                if _POSSIBLE_REQUEST.search(data := vault.read_bytes(path)):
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

    async def _ask(
        self, request: TrackedRequest, tick_id: str, checkpoint: Checkpoint
    ) -> tuple[str, str]:
        """Run the turn, and return the title and text of the answer. A refusal has no title."""
        name, asked = await asyncio.to_thread(split_addressee, self._services.vault, request.text)
        agent = await asyncio.to_thread(
            self._services.agent, name, "note", origin="job", typed=False
        )
        self._sessions[tick_id] = request, (session := Session(agent))
        try:
            note = await asyncio.to_thread(agent.vault.read, request.path)
            scoped = agent.vault.scoped(agent.profile.scope)
            if not await asyncio.to_thread(scoped.can_read, note.path):
                log.warning("'%s' may not read %s, so it does not answer.", name, request.path)
                return "", _NOT_READABLE.format(name=name)
            near = note.lines(max(request.line - 40, 1), min(request.line + 40, note.line_count))
            text = tokens.clip(near, _NOTE_TOKENS)
            context = Context("note", text, note.path, (note.path,), outside=True)
            prompt = Prompt(asked, (), (Context("notice", _INSTRUCTIONS), context))
            if _is_withdrawn(request, tick_id):  # until now there was no turn to stop
                return "", ""
            answer = await _reply(session, agent, prompt, checkpoint)
            link = f"[[{paths.without_md(agent.session)}|{name}]]" if agent.session else name
            return link, self._services.config.redact(answer)
        finally:
            del self._sessions[tick_id]
            await session.close()

    def _stop_withdrawn(self) -> None:
        """Stop the turn of each box that was unticked. Moving a note does not stop its turn."""
        for tick_id, (request, session) in self._sessions.items():
            if _is_withdrawn(request, tick_id):
                session.stop()

    def _write_answer(self, request: TrackedRequest, tick_id: str) -> None:
        vault = self._services.vault
        with self._lock:
            self.scan([request.path])
            if not _is_pending(request, tick_id):  # if its note was moved, the next scan finds it
                return
            note = vault.read(request.path)
            if digest_of(note) != request.digest:
                raise Conflict("The note is being edited.")
            title, answer = request.progress["title"], request.progress["answer"]
            after = with_answer(note, request.line, title or "Not answered", answer)
            change = checks.change_to(note, after)
            turn = Turn(
                f"Answer {request.text[:60]}", "job", split_addressee(vault, request.text)[0]
            )
            if not title:  # a profile can read its own history, and must not learn of this note
                turn = Turn("Refuse a request", "job")
            plan = Plan(f"Answer in {note.path}", (change,))
            Journal(vault, self._services.config).apply(plan, turn, f"answer:{tick_id}")
            request.state, request.progress, request.answered = "over", {}, True
            self._tracker.save()

    def _save_progress(
        self, request: TrackedRequest, tick_id: str, progress: dict[str, Any]
    ) -> None:
        with self._lock:
            if not _is_withdrawn(request, tick_id):
                request.progress = dict(progress)
                self._tracker.save()


async def _reply(session: Session, agent: Agent, prompt: Prompt, checkpoint: Checkpoint) -> str:
    """Return the agent's replies to a request and to its delegates' reports, then any failure."""
    texts: list[str] = []
    # If so, its delegates ended with the last process.
    was_delegating = checkpoint.progress.get("delegating")

    def on_event(event: SessionEvent) -> None:
        if isinstance(event, Finished):
            texts.extend(answer.full_text for answer in event.answers)
            if agent.delegating and not checkpoint.progress.get("delegating"):
                checkpoint.progress["delegating"] = True
                asyncio.get_running_loop().run_in_executor(None, checkpoint.save)

    try:
        with session.listening(on_event):
            await session.ask(UserInput(prompt, checkpoint=checkpoint))
    except Exception as error:
        return paragraphs(*texts, f"That failed: {explain(error)}", _HOW_TO_RETRY)
    lost = f"vaultos was stopped while it worked on this in the background. {_HOW_TO_RETRY}"
    return paragraphs(*texts, lost if was_delegating else "")


def _is_withdrawn(request: TrackedRequest, tick_id: str) -> bool:
    """Whether this tick of the request has been undone, or has an answer already."""
    return request.id != tick_id or request.state != "asked"


def _is_pending(request: TrackedRequest, tick_id: str) -> bool:
    """Whether this tick of the request is still in its note, and still awaits an answer."""
    return not _is_withdrawn(request, tick_id) and not request.gone
