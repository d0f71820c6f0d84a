"""Follows every request through edits and moves, so that each tick counts once.

It also follows requests in folders that no profile listens to. Otherwise, moving a note into a
folder that one does listen to would set off whatever was ticked in it long ago.
"""

import hashlib
import logging
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from difflib import SequenceMatcher
from typing import Any, Literal

from vaultos.gateway.notes.lines import RequestLine, request_lines
from vaultos.runtime.store import State, Store
from vaultos.vault import paths, sync_copies
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

MOVE_SECONDS = 600  # how long a moved line may be in neither note, as during a sync
KEEP_SECONDS = 30 * 24 * 3600  # how long a deleted line is remembered, in case it returns

_MIN_SIMILARITY = 0.75


@dataclass(eq=False)
class TrackedRequest:
    """What the device remembers of one request. The field names are stored.

    Its state is `open` while the box is unticked, `asked` while it awaits an answer, and `over`
    once it is answered or if it was ticked where no profile listened.
    """

    path: str
    text: str
    state: Literal["open", "asked", "over"]
    line: int = 0
    digest: str = ""  # of its note
    gone: float = 0  # the time at which its line disappeared; 0 while it is there
    answered: bool = False  # whether it had an answer beneath it at the last scan
    progress: dict[str, Any] = field(default_factory=dict)  # of its turn, and then its answer
    id: str = field(default_factory=lambda: secrets.token_hex(8))


class Tracker:
    """The vault's requests, kept in the device's database."""

    def __init__(self, store: Store) -> None:
        self._store, self._state = store, State(store, "requests")
        self._saved = self._state.all()
        self.tracked = [TrackedRequest(**values) for values in self._state.all().values()]

    def update(
        self,
        vault: Vault,
        notes: Mapping[str, Note | None],
        should_answer: Callable[[str, str], bool],
    ) -> None:
        """Update the requests from these notes. None is a note that is gone or has no request."""
        now, fresh = time.time(), []
        for path, note in notes.items():
            digest = digest_of(note) if note else ""
            known = [each for each in self.tracked if each.path == path and not each.gone]
            pairs, new = _match_lines(known, request_lines(vault, note) if note else [])
            for each in known:
                if each not in pairs:
                    each.gone = now
            for each, request in pairs.items():
                _update_request(each, request, digest, should_answer)
            fresh += [(path, digest, request) for request in new]
        fresh.sort(key=lambda each: len(each[0]))  # an original comes ahead of its copy
        for path, digest, request in fresh:  # last, once every line that has disappeared is known
            found = self._find_moved(path, digest, request, now)
            if not found:
                is_copy = self._is_copy(vault, path, digest, request)
                found = TrackedRequest(path, request.text, "over" if is_copy else "open")
                self.tracked.append(found)
            found.path, found.gone = path, 0
            _update_request(found, request, digest, should_answer)
        self.tracked = [
            each
            for each in self.tracked
            if not each.gone or (each.state != "open" and now - each.gone < KEEP_SECONDS)
        ]
        self.save()

    def save(self) -> None:
        wanted = {each.id: asdict(each) for each in self.tracked}
        if wanted != self._saved:
            with self._store.transaction():
                for id in self._saved.keys() - wanted.keys():
                    self._state.delete(id)
                for id, values in wanted.items():
                    if values != self._saved.get(id):
                        self._state.set(id, values)
            self._saved = wanted

    def _is_copy(self, vault: Vault, path: str, digest: str, request: RequestLine) -> bool:
        """Whether a line that arrived already ticked was handled in another copy of its note."""
        for other in self.tracked if request.ticked else ():
            if other.state == "open" or other.text != request.text or other.path == path:
                continue
            has_run = other.state == "asked" or other.answered
            own, theirs = (_original(vault, each) for each in (path, other.path))
            is_sync_copy = own == theirs and (has_run or own != path)
            if is_sync_copy or (other.digest, other.line) == (digest, request.line):
                if not request.answered:
                    log.warning(
                        "%s looks like a copy of %s, so its request is not answered again.",
                        path,
                        other.path,
                    )
                return True
        return False

    def _find_moved(
        self, path: str, digest: str, request: RequestLine, now: float
    ) -> TrackedRequest | None:
        """Return the vanished request that this ticked line is, moved or restored, if any."""
        for each in self.tracked if request.ticked else ():
            if each.gone and each.text == request.text and each.state != "open":
                is_same_note = paths.name_of(each.path) == paths.name_of(path)
                if is_same_note or each.digest == digest or now - each.gone < MOVE_SECONDS:
                    return each
        return None


def _original(vault: Vault, path: str) -> str:
    while origin := sync_copies.original_of(vault, path):
        path = origin.path
    return path


def digest_of(note: Note) -> str:
    return hashlib.sha256(note.encode()).hexdigest()[:16]


def _update_request(
    each: TrackedRequest,
    request: RequestLine,
    digest: str,
    should_answer: Callable[[str, str], bool],
) -> None:
    """Bring a tracked request up to date with its line. A new tick gives it a new id."""
    if each.answered and not request.answered and each.text != request.text:
        each.state = "open"  # a new request in its place: sync may never show it unticked
    each.text, each.line, each.digest = request.text, request.line, digest
    each.answered = request.answered
    if not request.ticked or " " not in request.text:  # or nothing is asked yet
        each.state, each.progress = "open", {}
    elif request.answered:
        each.state, each.progress = "over", {}
    elif each.state == "open":
        each.state = "asked" if should_answer(each.path, each.text) else "over"
        each.id = secrets.token_hex(8)  # of this tick


def _match_lines(
    known: list[TrackedRequest], requests: list[RequestLine]
) -> tuple[dict[TrackedRequest, RequestLine], list[RequestLine]]:
    """Match each known request to its current line, and return the lines that are new too."""
    pairs: dict[TrackedRequest, RequestLine] = {}
    left = list(requests)

    def pair(fits: Callable[[TrackedRequest, RequestLine], bool]) -> None:
        for each in sorted(known, key=lambda each: each.line):
            if each not in pairs and (found := next((r for r in left if fits(each, r)), None)):
                pairs[each] = found
                left.remove(found)

    # Of equal lines, those that plainly have not changed go first; the rest keep their order.
    pair(lambda e, r: e.text == r.text and e.state == "over" and r.answered)
    pair(lambda e, r: e.text == r.text and e.state == "open" and not r.ticked)
    pair(lambda e, r: e.text == r.text and r.ticked)
    pair(lambda e, r: e.text == r.text)
    pair(lambda e, r: _is_edit(e.text, r.text))
    return pairs, left


def _is_edit(old: str, new: str) -> bool:
    old, new = old.partition(" ")[2][:500], new.partition(" ")[2][:500]
    return new.startswith(old) or SequenceMatcher(None, old, new).ratio() >= _MIN_SIMILARITY
