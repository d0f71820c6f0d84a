"""The entry that the device has for each capture, kept for a week to apply edits and to restore it.

The fields of these classes are the keys of the stored JSON.
"""

import hashlib
import time
from collections.abc import Container, Iterator
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

from pydantic import SkipValidation

from vaultos.runtime.store import State, Store
from vaultos.schema import from_stored
from vaultos.vault.edits.plan import Action, Change, as_text
from vaultos.vault.journal import Journal
from vaultos.vault.journal.database import Step, Turn, open_database
from vaultos.vault.syntax.merge import with_newline
from vaultos.vault.syntax.note import Note

KEEP_SECONDS = 7 * 24 * 3600

# A plugin's adapter may have given a number or None, which must not make an entry unreadable.
FromAdapter = SkipValidation[str]


@dataclass
class CapturedFile:
    """One attachment of a captured message."""

    name: FromAdapter
    path: str = ""  # in the vault; empty until it is there
    refused: bool = False  # the platform will never deliver it
    words: str | None = None  # of a voice message, once they are known


@dataclass
class CapturedMessage:
    """One captured message. An album's capture has several."""

    body: str = ""
    tags: list[str] = field(default_factory=list)
    files: dict[str, CapturedFile] = field(default_factory=dict)
    clips: dict[str, str] = field(default_factory=dict)  # each address, and its note
    redacted: bool = False  # a secret was kept out of a file, a recording's words or a clip


@dataclass
class WrittenItem:
    """A capture's list item, and where it was written."""

    key: str  # of its write, in the journal
    path: str
    heading: str
    is_daily: bool
    item: str  # with \n for every line end
    tags: list[str]  # those that chose its place
    twins: int = 0  # how many equal items are above it


@dataclass
class CaptureEntry:
    """One capture, which is one list item in a note."""

    key: str
    gateway: str
    chat: FromAdapter
    topic: FromAdapter
    sent: str  # in ISO form
    pieces: dict[str, CapturedMessage] = field(default_factory=dict)
    kept: float = field(default_factory=time.time)
    written: WrittenItem | None = None
    planned: WrittenItem | None = None  # the journal knows whether it was written
    earlier: list[str] = field(default_factory=list)  # its item, before each update
    revision: int = 0
    is_repeat: bool = False  # an earlier wording may stand elsewhere
    done: dict[str, str] = field(default_factory=dict)  # each request's key, and its confirmation
    offered: float = 0  # when it was last offered back
    turn: str = ""  # in the history, if that is not its `id`

    @property
    def id(self) -> str:
        """The id that the person sees, which is also that of its turn in `vaultos history`."""
        return hashlib.sha256(self.key.encode(errors="replace")).hexdigest()[:10]

    @property
    def tags(self) -> list[str]:
        return [tag for piece in self.pieces.values() for tag in piece.tags]

    def advance(self) -> None:
        """Record that the planned item has been written."""
        if self.written and self.planned and self.written.item != self.planned.item:
            self.earlier.append(self.written.item)
        self.written, self.planned, self.offered = self.planned, None, 0
        self.revision += 1


class CaptureEntries:
    """The entries of recent captures, in the gateways' store."""

    def __init__(self, store: Store) -> None:
        self._state = State(store, "captures")

    def get(self, key: str) -> CaptureEntry | None:
        values = self._state.get(key)
        return from_stored(CaptureEntry, values) if values else None

    def save(self, entry: CaptureEntry) -> None:
        self._state.set(entry.key, asdict(entry))

    def recent(self) -> list[CaptureEntry]:
        """The entries in the order sent. Those older than a week are deleted on the way."""
        entries = []
        for values in self._state.all().values():
            entry = from_stored(CaptureEntry, values)
            if time.time() - entry.kept > KEEP_SECONDS:
                self._state.delete(entry.key)
            else:
                entries.append(entry)
        return sorted(entries, key=lambda entry: (entry.sent, entry.kept))


def journalled_captures(journal: Journal, known: Container[str]) -> Iterator[CaptureEntry]:
    """The last week's captures that were not undone, rebuilt from the journal.

    This finds those made by a command or a tool. Turns in `known` have an entry, and are skipped.
    """
    since = time.time() - KEEP_SECONDS
    with open_database(journal.file) as ledger:
        for turn, at in ledger.turns():
            is_new = at > since and not (turn.origin == "capture" and turn.id in known)
            for step in ledger.steps(turn.id) if is_new else ():
                if step.state == "applied" and Action.CAPTURE.subject(step.summary):
                    yield from _entries_of_step(turn, step, ledger.changes(step.id))


def _entries_of_step(turn: Turn, step: Step, changes: list[Change]) -> Iterator[CaptureEntry]:
    path, key = Action.CAPTURE.subject(step.summary), f"journal:{turn.id}:{step.id}"
    for change in (each for each in changes if each.path == path):
        old, new = (_lines(data) for data in (change.before or change.base, change.after))
        same = next((at for at, line in enumerate(old) if new[at : at + 1] != [line]), len(old))
        start = next((at for at in range(same, len(new)) if new[at].startswith("- ")), None)
        if start is None:
            continue
        below = (at for at in range(start + 1, len(new)) if new[at] and new[at][0] != " ")
        item = "\n".join(new[start : next(below, len(new))]).rstrip()
        above = Note(path, "\n".join(new[:start])).headings
        heading = above[-1].text if above else ""
        written = WrittenItem(key, path, heading, True, item, [], new[:start].count(new[start]))
        sent = datetime.fromtimestamp(step.time, UTC).isoformat()
        yield CaptureEntry(
            key, turn.origin, "", "", sent, kept=step.time, written=written, turn=turn.id
        )


def _lines(data: bytes | None) -> list[str]:
    return with_newline(as_text(data or b"") or "", "\n").removeprefix("\ufeff").split("\n")
