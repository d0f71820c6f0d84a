"""Follows every request through edits and moves, so that each tick counts once.

It follows those outside the folders that are listened to as well: a note that is moved into one
must not set off what was ticked in it long ago.
"""

import hashlib
import logging
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from difflib import SequenceMatcher
from typing import Any, Literal

from vaultos.gateway.notes.lines import Request, requests_of
from vaultos.runtime.store import State, Store
from vaultos.vault import paths, sync_copies
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

MOVE_SECONDS = 600  # between a line's leaving one note and coming to another, as sync may take
KEEP_SECONDS = 30 * 24 * 3600  # of a line that is gone, in case it comes back

_ALIKE = 0.75


@dataclass(eq=False)
class Tracked:
    path: str
    text: str
    state: Literal["open", "asked", "over"]  # over: answered, or ticked where nobody listened
    line: int = 0
    digest: str = ""  # of its note
    gone: float = 0  # since when
    answered: bool = False  # whether an answer stood beneath it at the last look
    progress: dict[str, Any] = field(default_factory=dict)  # of its turn, and then its answer
    id: str = field(default_factory=lambda: secrets.token_hex(8))


class Tracker:
    def __init__(self, store: Store) -> None:
        self._store, self._state = store, State(store, "requests")
        self._saved = self._state.all()
        self.tracked = [Tracked(**values) for values in self._state.all().values()]

    def update(
        self, vault: Vault, notes: Mapping[str, Note | None], hears: Callable[[str, str], bool]
    ) -> None:
        """Take in these notes as they are now. None is one that is gone, or holds no request."""
        now, fresh = time.time(), []
        for path, note in notes.items():
            digest = digest_of(note) if note else ""
            known = [each for each in self.tracked if each.path == path and not each.gone]
            pairs, new = _paired(known, requests_of(vault, note) if note else [])
            for each in known:
                if each not in pairs:
                    each.gone = now
            for each, request in pairs.items():
                _follow(each, request, digest, hears)
            fresh += [(path, digest, request) for request in new]
        fresh.sort(key=lambda each: len(each[0]))  # an original comes ahead of its copy
        for path, digest, request in fresh:  # last, when all that has left is known
            found = self._returning(path, digest, request, now)
            if not found:
                is_copy = self._is_copy(vault, path, digest, request)
                found = Tracked(path, request.text, "over" if is_copy else "open")
                self.tracked.append(found)
            found.path, found.gone = path, 0
            _follow(found, request, digest, hears)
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

    def _is_copy(self, vault: Vault, path: str, digest: str, request: Request) -> bool:
        """Whether a line that came already ticked has had its turn in the note's twin."""
        for other in self.tracked if request.ticked else ():
            if other.state == "open" or other.text != request.text or other.path == path:
                continue
            has_run = other.state == "asked" or other.answered
            own, theirs = (_original(vault, each) for each in (path, other.path))
            is_twin = own == theirs and (has_run or own != path)
            if is_twin or (other.digest, other.line) == (digest, request.line):
                if not request.answered:
                    log.warning(
                        "%s looks like a copy of %s, so its request is not answered again.",
                        path,
                        other.path,
                    )
                return True
        return False

    def _returning(self, path: str, digest: str, request: Request, now: float) -> Tracked | None:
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


def _follow(
    each: Tracked, request: Request, digest: str, hears: Callable[[str, str], bool]
) -> None:
    if each.answered and not request.answered and each.text != request.text:
        each.state = "open"  # a new request in its place: sync may never show it unticked
    each.text, each.line, each.digest = request.text, request.line, digest
    each.answered = request.answered
    if not request.ticked or " " not in request.text:  # or nothing is asked yet
        each.state, each.progress = "open", {}
    elif request.answered:
        each.state, each.progress = "over", {}
    elif each.state == "open":
        each.state = "asked" if hears(each.path, each.text) else "over"
        each.id = secrets.token_hex(8)  # of this tick


def _paired(
    known: list[Tracked], requests: list[Request]
) -> tuple[dict[Tracked, Request], list[Request]]:
    """Which line each known request is now, and the lines that are new."""
    pairs: dict[Tracked, Request] = {}
    left = list(requests)

    def pair(fits: Callable[[Tracked, Request], bool]) -> None:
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
    return new.startswith(old) or SequenceMatcher(None, old, new).ratio() >= _ALIKE
