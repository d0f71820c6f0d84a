"""What is indexed, in SQLite: each file's state, its passages, and the facts that filters test."""

import sqlite3
import threading
import weakref
from array import array
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from vaultos.index.build.documents import NO_VECTOR, Document, digest
from vaultos.index.build.passages import Passage
from vaultos.vault.syntax.resolve import Resolver

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE files (id INTEGER PRIMARY KEY, path, size, mtime, digest, embedded_as, date,
                        private, packed_keys, profile, generation);
    CREATE TABLE passages (file, number, text, line, heading, trail, page, kind, date);
    CREATE TABLE facts (file, key, value);
    CREATE TABLE skipped (path PRIMARY KEY, reason, size, mtime);
    CREATE TABLE state (key PRIMARY KEY, value);
    CREATE INDEX files_by_generation ON files (generation);
    CREATE INDEX passages_by_file ON passages (file, number);
    CREATE INDEX boilerplate_by_file ON passages (file, number) WHERE kind = 'boilerplate';
    CREATE INDEX facts_by_file ON facts (file);
    CREATE INDEX facts_by_key ON facts (key, value, file);
    INSERT INTO state VALUES ('generation', 0);
"""
_GENERATION = "(SELECT value FROM state WHERE key = 'generation')"


class Entry(NamedTuple):
    id: int
    path: str
    size: int  # -1 while size and time cannot vouch for the content
    mtime: int
    digest: int
    embedded_as: str  # its name in its vectors, which a rename alone does not change
    date: str
    private: bool
    packed_keys: bytes
    profile: str  # whose transcript it is; empty for any other file

    @property
    def keys(self) -> Sequence[int]:
        return array("q", self.packed_keys)


def id_of(path: str) -> int:
    return digest(path.encode(errors="replace"))


class Snapshot:
    """The indexed files at one moment. It never changes, so what follows from it is kept."""

    def __init__(self, generation: int, entries: dict[int, Entry]) -> None:
        self.generation = generation
        self.entries = entries
        self.views: dict[object, frozenset[int]] = {}

    @cached_property
    def transcripts(self) -> frozenset[int]:
        return frozenset(e.id for e in self.entries.values() if e.profile)

    @cached_property
    def by_digest(self) -> dict[int, Entry]:
        return {entry.digest: entry for entry in self.entries.values()}

    @cached_property
    def resolver(self) -> Resolver:
        return Resolver(entry.path for entry in self.entries.values())

    @cached_property
    def all_keys(self) -> Sequence[int]:
        """One for each passage, in the order of `entries`."""
        return array("q", b"".join(entry.packed_keys for entry in self.entries.values()))

    @cached_property
    def wanted_keys(self) -> frozenset[int]:
        return frozenset(self.all_keys) - {NO_VECTOR}


class Catalog:
    """Any thread may read. Only the holder of the index's lock calls the methods that write."""

    def __init__(self, file: Path, create: bool = False) -> None:
        address = f"{file.as_uri()}?mode={'rwc' if create else 'rw'}"
        self._writer = sqlite3.connect(address, 30, uri=True, check_same_thread=False)
        if create:
            self._writer.executescript(_SCHEMA)
        self._writer.executescript("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16000")
        self._reader = sqlite3.connect(address, 30, uri=True, check_same_thread=False)
        # Closed when the last thread lets go of this object, and never under one that has not.
        for connection in (self._reader, self._writer):
            weakref.finalize(self, connection.close).atexit = False
        self._reading = threading.RLock()
        self._snapshot = Snapshot(-1, {})
        self._files_changed = False

    def snapshot(self) -> Snapshot:
        with self._reading:
            known, generation = self._snapshot, self.state("generation")
            if generation != known.generation:
                rows = self._rows("SELECT * FROM files WHERE generation > ?", known.generation)
                entries = known.entries | {row[0]: Entry(*row[:-1]) for row in rows}
                if len(entries) != self._rows("SELECT count(*) FROM files")[0][0]:
                    kept = {row[0] for row in self._rows("SELECT id FROM files")}
                    entries = {id: entry for id, entry in entries.items() if id in kept}
                self._snapshot = Snapshot(generation, entries)
            return self._snapshot

    def passages(self, entry: Entry, number: int | None = None) -> list[Passage]:
        """All of a file's passages or one of them; none if `entry` is out of date."""
        rows = self._rows(
            "SELECT text, line, heading, trail, page, kind, passages.date FROM passages, files "
            "WHERE id = ?1 AND digest = ?2 AND file = ?1 AND number BETWEEN ?3 AND ?4 "
            "ORDER BY number",
            entry.id,
            entry.digest,
            *((0, len(entry.packed_keys)) if number is None else (number, number)),
        )
        return [Passage(*row) for row in rows]

    def headings(self, id: int) -> list[tuple[int, str]]:
        """The number and heading of each passage that has one."""
        return self._rows(
            "SELECT number, heading FROM passages WHERE file = ? AND heading != ''", id
        )

    def boilerplate(self, ids: Collection[int]) -> set[tuple[int, int]]:
        """The file and number of each such passage in these files."""
        files = ", ".join(map(str, ids))
        chosen = f"file IN ({files}) AND kind = 'boilerplate'"
        return set(self._rows(f"SELECT file, number FROM passages WHERE {chosen}"))

    def facts(self, key: str) -> list[tuple[int, str | None]]:
        return self._rows("SELECT file, value FROM facts WHERE key = ?", key)

    def files_with(self, key: str, value: str) -> set[int]:
        rows = self._rows("SELECT file FROM facts WHERE key = ? AND value = ?", key, value)
        return {row[0] for row in rows}

    def files_between(self, key: str, first: str, last: str) -> set[int]:
        statement = "SELECT file FROM facts WHERE key = ? AND value BETWEEN ? AND ?"
        return {row[0] for row in self._rows(statement, key, first, last)}

    def files_below(self, key: str, value: str) -> set[int]:
        """Those whose value is nested in this one, as in `value/more`. `0` sorts next after `/`."""
        statement = "SELECT file FROM facts WHERE key = ? AND value >= ? AND value < ?"
        return {row[0] for row in self._rows(statement, key, value + "/", value + "0")}

    def facts_of(self, id: int, key: str) -> list[str]:
        rows = self._rows("SELECT value FROM facts WHERE file = ? AND +key = ?", id, key)
        return [row[0] for row in rows]

    def skipped(self) -> dict[str, tuple[str, int, int]]:
        """By path: the reason, and the size and time of a file that was read in vain."""
        return {row[0]: row[1:] for row in self._rows("SELECT * FROM skipped ORDER BY path")}

    def state(self, key: str) -> Any:
        rows = self._rows("SELECT value FROM state WHERE key = ?", key)
        return rows[0][0] if rows else ""

    def put(self, entry: Entry, document: Document | None = None) -> None:
        """Without a document, the content is as before."""
        run = self._writer.execute
        self._files_changed = True
        if document:
            self.remove(entry.id)
            self._writer.executemany(
                "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                ((entry.id, number, *passage) for number, passage in enumerate(document.passages)),
            )
            self._writer.executemany(
                "INSERT INTO facts VALUES (?, ?, ?)", ((entry.id, *f) for f in document.facts)
            )
        run(f"REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, {_GENERATION} + 1)", entry)

    def remove(self, id: int) -> None:
        if self._writer.execute("DELETE FROM files WHERE id = ?", (id,)).rowcount:
            self._files_changed = True
            self._writer.execute("DELETE FROM passages WHERE file = ?", (id,))
            self._writer.execute("DELETE FROM facts WHERE file = ?", (id,))

    def skip(self, path: str, reason: str, size: int = -1, mtime: int = 0) -> None:
        self._writer.execute(
            "REPLACE INTO skipped VALUES (?, ?, ?, ?)", (path, reason, size, mtime)
        )

    def unskip(self, path: str) -> None:
        self._writer.execute("DELETE FROM skipped WHERE path = ?", (path,))

    def set_state(self, key: str, value: str) -> None:
        self._writer.execute("REPLACE INTO state VALUES (?, ?)", (key, value))

    def commit(self) -> None:
        if self._files_changed:
            self._writer.execute("UPDATE state SET value = value + 1 WHERE key = 'generation'")
        self._writer.commit()
        self._files_changed = False

    def rollback(self) -> None:
        self._writer.rollback()

    def _rows(self, statement: str, *values: object) -> list[Any]:
        with self._reading:
            return self._reader.execute(statement, values).fetchall()
