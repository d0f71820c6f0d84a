"""The journal's SQLite file. docs/reference/formats.md describes its format and its bounds."""

import hashlib
import json
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from vaultos.errors import ConfigError, EditRefused
from vaultos.vault.edits.plan import Change, Plan

FORMAT = 1
MAX_BYTES = 200 * 1024 * 1024
MAX_TURNS = 5000
MAX_KEYS = 50_000
ATTACHMENT_BYTES = 64 * 1024  # a file that is not a note, from this size on

# Matches only the attachments whose bytes were dropped.
_DROPPED = "before IS NULL AND after IS NULL AND moved_from = ''"
_ATTACHMENTS = """
    SELECT changes.rowid, turn, IFNULL(LENGTH(before), 0) + IFNULL(LENGTH(after), 0) AS bytes
    FROM changes JOIN steps ON steps.id = step
    WHERE bytes >= ? AND moved_from = '' AND path NOT LIKE '%.md' AND path NOT LIKE '%.canvas'
    ORDER BY bytes DESC, step"""

Origin = Literal["command", "turn", "job", "review", "capture"]
State = Literal["pending", "applied", "partly undone", "undone"]

_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS turns (
    id TEXT PRIMARY KEY, label TEXT, origin TEXT, profile TEXT, session TEXT, undoes TEXT,
    time REAL, size INTEGER, last_step INTEGER);
CREATE TABLE IF NOT EXISTS steps (
    id INTEGER PRIMARY KEY AUTOINCREMENT, turn TEXT REFERENCES turns ON DELETE CASCADE,
    summary TEXT, state TEXT, time REAL, key TEXT, undoes INTEGER, complete INTEGER,
    made TEXT, vacates TEXT);
CREATE TABLE IF NOT EXISTS changes (
    step INTEGER REFERENCES steps ON DELETE CASCADE, path TEXT, moved_from TEXT,
    beyond_scope INTEGER, exact INTEGER, links_only INTEGER, mode INTEGER,
    before BLOB, after BLOB, base BLOB);
CREATE TABLE IF NOT EXISTS keys (key TEXT PRIMARY KEY, summary TEXT);
CREATE INDEX IF NOT EXISTS steps_of_turn ON steps (turn);
CREATE INDEX IF NOT EXISTS steps_in_state ON steps (state);
CREATE INDEX IF NOT EXISTS changes_of_step ON changes (step);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@dataclass(frozen=True)
class Turn:
    """The unit of undo: one command, or all that an agent did for one message."""

    label: str
    origin: Origin
    profile: str = ""
    session: str = ""
    id: str = field(default_factory=lambda: os.urandom(5).hex())
    undoes: str = ""  # for an undo, the id of the turn that it takes back


class Step(NamedTuple):
    """One applied plan."""

    id: int
    summary: str
    state: State
    time: float
    key: str  # under which it was applied, if any
    made: list[str]  # the folders that it had to make
    vacates: list[str]


class JournalDatabase:
    """The journal's tables: turns, their steps, each step's changes, and idempotency keys."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database

    def begin(
        self, turn: Turn, plan: Plan, made: Sequence[str], key: str, undoes: int, complete: bool
    ) -> int:
        """Record the intent, durably, before any note is touched."""
        rows = [
            (c.path, c.moved_from, c.beyond_scope, c.exact, c.links_only, c.mode, *_packed(c))
            for c in plan.changes
        ]
        size = sum(len(value) for row in rows for value in row if isinstance(value, bytes | str))
        texts = [_storable(text) for text in (turn.label[:500], turn.origin, turn.profile)]
        folders = json.dumps(made), json.dumps(plan.vacates)
        with self._db as db:
            db.execute(
                "INSERT OR IGNORE INTO turns VALUES (?, ?, ?, ?, ?, ?, ?, 0, 0)",
                (turn.id, *texts, turn.session, turn.undoes, time.time()),
            )
            step = db.execute(
                "INSERT INTO steps VALUES (NULL, ?, ?, 'pending', ?, ?, ?, ?, ?, ?)",
                (turn.id, _storable(plan.summary), time.time(), key, undoes, complete, *folders),
            ).lastrowid
            db.executemany(f"INSERT INTO changes VALUES ({step}, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            db.execute(
                "UPDATE turns SET size = size + ?, last_step = ? WHERE id = ?",
                (size, step, turn.id),
            )
        return step or 0

    def commit(self, step: int) -> None:
        with self._db as db:
            db.execute("UPDATE steps SET state = 'applied' WHERE id = ?", (step,))
            query = "SELECT key, summary, undoes, complete FROM steps WHERE id = ?"
            key, summary, undone, complete = db.execute(query, (step,)).fetchone()
            if key:
                db.execute("INSERT OR IGNORE INTO keys VALUES (?, ?)", (key, summary))
            # Undoing an undo puts back what that took back, and so on down the chain.
            state = "undone"
            while undone and (row := db.execute(query, (undone,)).fetchone()):
                self._set_state(undone, state if complete else "partly undone")
                undone, state = row[2], "applied" if state == "undone" else "undone"
            self._prune()

    def abandon(self, step: int) -> None:
        with self._db as db:
            db.execute("DELETE FROM steps WHERE id = ?", (step,))
            db.execute("DELETE FROM turns WHERE id NOT IN (SELECT turn FROM steps)")

    def mark(self, step: int, state: State) -> None:
        with self._db:
            self._set_state(step, state)

    def remember_key(self, key: str, summary: str) -> None:
        with self._db as db:
            db.execute("INSERT OR IGNORE INTO keys VALUES (?, ?)", (key, _storable(summary)))
            self._prune()

    def summary_under(self, key: str) -> str | None:
        row = self._db.execute("SELECT summary FROM keys WHERE key = ?", (key,)).fetchone()
        return str(row[0]) if row else None

    def turns(self) -> list[tuple[Turn, float]]:
        """Each turn with the time of its first write, latest written first."""
        rows = self._db.execute(
            "SELECT label, origin, profile, session, id, undoes, time FROM turns "
            "ORDER BY last_step DESC"
        )
        return [(Turn(*row[:-1]), row[-1]) for row in rows]

    def steps(self, turn: str) -> list[Step]:
        return self._steps("turn = ? AND state != 'pending'", turn)

    def pending(self) -> list[Step]:
        return self._steps("state = ?", "pending")

    def is_undo(self, step: int) -> bool:
        query = "SELECT 1 FROM steps WHERE id = ? AND undoes"
        return bool(self._db.execute(query, (step,)).fetchone())

    def has_undo(self, step: int) -> bool:
        """Whether an undo has changed any file of this step."""
        return bool(self._db.execute("SELECT 1 FROM steps WHERE undoes = ?", (step,)).fetchone())

    def changes(self, step: int) -> list[Change]:
        query = f"SELECT * FROM changes WHERE step = ? AND NOT ({_DROPPED}) ORDER BY rowid"
        rows = self._db.execute(query, (step,))
        changes = []
        for _, path, source, beyond, exact, links, mode, *blobs in rows:
            before, after, base = (blob and zlib.decompress(blob) for blob in blobs)
            flags = bool(beyond), bool(exact), bool(links)
            changes.append(Change(path, before, after, source, *flags, base, mode))
        return changes

    def dropped(self, step: int) -> list[tuple[Change, bytes]]:
        """The step's attachments whose bytes were dropped, with the SHA-256 of each new one."""
        query = f"SELECT path, beyond_scope, base FROM changes WHERE step = ? AND {_DROPPED}"
        return [
            (Change(path, None, None, beyond_scope=bool(beyond)), zlib.decompress(digest))
            for path, beyond, digest in self._db.execute(query, (step,))
        ]

    def moves_after(self, step: int) -> list[tuple[str, str]]:
        query = "SELECT moved_from, path FROM changes WHERE step > ? AND moved_from != ''"
        return self._db.execute(query + " ORDER BY step, rowid", (step,)).fetchall()

    def _steps(self, condition: str, value: str) -> list[Step]:
        query = f"SELECT id, summary, state, time, key, made, vacates FROM steps WHERE {condition}"
        rows = self._db.execute(query + " ORDER BY id", (value,))
        return [Step._make([*row[:-2], *map(json.loads, row[-2:])]) for row in rows]

    def _set_state(self, step: int, state: str) -> None:
        self._db.execute("UPDATE steps SET state = ? WHERE id = ?", (state, step))

    def _prune(self) -> None:
        """Forget the oldest turns, whole. The two newest stay: an undo, and what it undoes."""
        recent_bytes = self._drop_attachments()
        self._db.execute(
            """DELETE FROM turns WHERE id IN (SELECT id FROM (
                SELECT id, SUM(size) OVER newest AS total, ROW_NUMBER() OVER newest AS place
                FROM turns WINDOW newest AS (ORDER BY last_step DESC)
            ) WHERE place > 2 AND (total > ? OR place > ?))""",
            (MAX_BYTES + recent_bytes, MAX_TURNS),
        )
        self._db.execute(
            "DELETE FROM keys WHERE rowid <= (SELECT MAX(rowid) FROM keys) - ?", (MAX_KEYS,)
        )

    def _drop_attachments(self) -> int:
        """Drop the largest attachments' bytes to make room, so that no text has to go for them.

        Returns how many bytes of attachments the two newest turns hold, which do not count yet.
        """
        db = self._db
        excess = db.execute("SELECT TOTAL(size) FROM turns").fetchone()[0] - MAX_BYTES
        if excess <= 0:
            return 0
        newest = db.execute("SELECT id FROM turns ORDER BY last_step DESC LIMIT 2").fetchall()
        attachments = db.execute(_ATTACHMENTS, (ATTACHMENT_BYTES,)).fetchall()
        recent_bytes: int = sum(size for _, turn, size in attachments if (turn,) in newest)
        for row, turn, size in attachments:
            if excess > recent_bytes and (turn,) not in newest:
                query = "SELECT after FROM changes WHERE rowid = ? AND before IS NULL"
                made = db.execute(query, (row,)).fetchone()
                digest = hashlib.sha256(zlib.decompress(made[0])).digest() if made else b""
                db.execute(
                    "UPDATE changes SET before = NULL, after = NULL, base = ? WHERE rowid = ?",
                    (zlib.compress(digest), row),
                )
                db.execute("UPDATE turns SET size = size - ? WHERE id = ?", (size, turn))
                excess -= size
        return recent_bytes


@contextmanager
def open_database(file: Path) -> Iterator[JournalDatabase]:
    try:
        if not file.exists():
            file.touch(mode=0o600)
        with closing(sqlite3.connect(file, timeout=30)) as database:
            found = database.execute("PRAGMA user_version").fetchone()[0]
            if found > FORMAT:
                raise ConfigError(
                    f"{file} has format {found}, and this vaultos knows {FORMAT}. Upgrade vaultos."
                )
            if not found:
                database.executescript(_SCHEMA)
            database.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
            yield JournalDatabase(database)
    except sqlite3.OperationalError as error:
        raise EditRefused(f"The undo journal {file} cannot be written: {error}.") from error
    except (sqlite3.DatabaseError, zlib.error) as error:
        raise ConfigError(
            f"The undo journal {file} is damaged ({error}). Delete it to start a new one; "
            "only the undo history is lost."
        ) from error


def _packed(change: Change) -> list[bytes | None]:
    contents = (change.before, change.after, change.base)
    return [None if data is None else zlib.compress(data, 1) for data in contents]


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()
