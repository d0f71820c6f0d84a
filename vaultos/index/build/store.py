"""The index on disk: the SQLite catalog, the keyword index beside it, and their folder."""

import errno
import json
import os
import re
import secrets
import shutil
import sqlite3
import threading
import weakref
from array import array
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from vaultos.config.folders import make_private_folder
from vaultos.documents.reader import digest
from vaultos.errors import VaultosError
from vaultos.index.build.documents import NO_VECTOR, Document
from vaultos.index.build.keywords import KeywordIndex
from vaultos.index.build.passages import Passage
from vaultos.vault.syntax.resolve import Resolver

# Increase it with any change to what is stored, or to how text is split into passages or terms.
FORMAT = "5"

_DISK_FULL = {errno.ENOSPC, errno.EDQUOT}
# Failures of the device or of the moment. The index's files are sound, so a rebuild is no help.
_UNAVAILABLE = {errno.EACCES, errno.EPERM, errno.EROFS, errno.EMFILE, errno.ENFILE, errno.EBUSY}
# SQLite hides the system's error number. These are the nearest to its own result codes.
_SQLITE_ERRNOS = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR_SHMSIZE: errno.ENOSPC,
    sqlite3.SQLITE_IOERR_WRITE: errno.EROFS,
    sqlite3.SQLITE_READONLY: errno.EROFS,
    sqlite3.SQLITE_PERM: errno.EACCES,
    sqlite3.SQLITE_BUSY: errno.EBUSY,
    sqlite3.SQLITE_LOCKED: errno.EBUSY,
}
# tantivy and LanceDB raise plain exceptions, with Rust's error printed in the message.
_RUST_OS_ERROR = re.compile(r"(?:\(os error |\bOs \{ code: )(\d+)")
# tantivy gives these two failures neither a class nor a number.
_TANTIVY_LOCK_BUSY = "Lockfile: LockBusy"
_TANTIVY_WRITER_FAILED = "A worker thread encountered an error"  # it does not say which
_MIN_FREE_BYTES = 1_000_000
_NO_ROOM = "The search index cannot be written: its disk is full. Make room, and try again."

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


class CatalogEntry(NamedTuple):
    """One indexed file: a row of the catalog's `files` table."""

    id: int
    path: str
    size: int  # -1 if the file was too new for its size and mtime to prove it unchanged
    mtime: int
    digest: int
    embedded_as: str  # the name that its vectors were made with; a rename alone keeps it
    date: str
    private: bool
    packed_keys: bytes
    profile: str  # whose transcript it is; empty for any other file

    @property
    def keys(self) -> Sequence[int]:
        """The vector key of each passage."""
        return array("q", self.packed_keys)


class Snapshot:
    """The indexed files at one moment. It is immutable, so results derived from it are cached."""

    def __init__(self, generation: int, entries: dict[int, CatalogEntry]) -> None:
        self.generation = generation
        self.entries = entries
        self.views: dict[object, frozenset[int]] = {}

    @cached_property
    def transcripts(self) -> frozenset[int]:
        return frozenset(e.id for e in self.entries.values() if e.profile)

    @cached_property
    def by_digest(self) -> dict[int, CatalogEntry]:
        return {entry.digest: entry for entry in self.entries.values()}

    @cached_property
    def resolver(self) -> Resolver:
        return Resolver(entry.path for entry in self.entries.values())

    @cached_property
    def all_keys(self) -> Sequence[int]:
        """The vector key of every passage, in the order of `entries`."""
        return array("q", b"".join(entry.packed_keys for entry in self.entries.values()))

    @cached_property
    def wanted_keys(self) -> frozenset[int]:
        return frozenset(self.all_keys) - {NO_VECTOR}


class Store:
    """The catalog and the keyword index in one folder, kept in step with each other."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        self.folder = folder
        self.catalog = Catalog(folder / "catalog.sqlite", create)
        self.keywords = KeywordIndex(folder, create)
        self._unfinished = folder / "unfinished.json"
        self._loading = threading.Lock()
        self._loaded = -1
        # The embedded names of removed files, by digest, in case they were renamed.
        self.removed_names: dict[int, str] = {}

    def snapshot(self) -> Snapshot:
        """What is indexed now, by this process or another."""
        with self._loading:
            snapshot = self.catalog.snapshot()
            if snapshot.generation != self._loaded:
                for table in self.keywords.tables:
                    table.reload()
                self._loaded = snapshot.generation
            return snapshot

    def unfinished(self) -> list[str]:
        """The files of an interrupted write, on which the catalog and tantivy may disagree."""
        try:
            return list(json.loads(self._unfinished.read_bytes()))
        except FileNotFoundError:
            return []

    def check(self) -> None:
        """Raise if the catalog and tantivy hold different numbers of rows. Hold the write lock."""
        snapshot = self.snapshot()
        counts = (self.keywords.notes.searcher.num_docs, self.keywords.passages.searcher.num_docs)
        if counts != (len(snapshot.entries), len(snapshot.all_keys)) and not self.unfinished():
            raise IndexDamaged("its parts disagree")

    @contextmanager
    def writing(self, paths: list[str]) -> Iterator[None]:
        """A transaction over the catalog and tantivy for these files. Hold the write lock."""
        for table in self.keywords.tables:
            table.reload()  # a write that was cut off has left the generation as it was
        others = sorted(set(self.unfinished()) - set(paths))
        replace_file(self._unfinished, json.dumps([*paths, *others]).encode())
        try:
            yield
            self.keywords.finish()
            self.catalog.commit()
        except BaseException:
            self.catalog.rollback()
            self.keywords.finish(keep=False)
            raise
        replace_file(self._unfinished, json.dumps(others).encode())


class IndexDamaged(VaultosError):
    """The index's own files are corrupt. They can be rebuilt from the notes."""


class FolderPointer:
    """A file that names the folder in use for one part of the index: keywords or vectors.

    A rebuild fills a new folder and then switches to it, so other processes can go on reading. The
    signature says which format or model the folder was made with.
    """

    UNREADABLE = "?"  # in place of a signature, when the pointer file is damaged

    def __init__(self, parent: Path, name: str, signature: str) -> None:
        self._parent, self._name, self._signature = parent, name, signature
        self._pointer = parent / f"{name}.json"
        # Held by whoever writes. It keeps out other threads as well as other processes.
        self.lock = FileLock(parent / f"{name}.lock")

    def current(self) -> Path | None:
        """The folder in use. None if there is none yet, or if its signature is not ours."""
        signature, folder = self._read()
        return self._parent / folder if signature == self._signature else None

    def made_by(self) -> str:
        """The signature on disk: empty if there is none, `UNREADABLE` if the file is damaged."""
        return self._read()[0]

    def create(self) -> Path:
        # On a full disk, what looks like damage may be a failed write. Keep what is there.
        if self.current() and shutil.disk_usage(self._parent).free < _MIN_FREE_BYTES:
            raise VaultosError(_NO_ROOM)
        return make_private_folder(self._parent / f"{self._name}-{secrets.token_hex(4)}")

    def switch_to(self, folder: Path) -> None:
        pointer = {"signature": self._signature, "folder": folder.name}
        replace_file(self._pointer, json.dumps(pointer).encode())
        for old in self._parent.glob(f"{self._name}-*"):
            if old != folder:
                shutil.rmtree(old, ignore_errors=True)

    def _read(self) -> tuple[str, str]:
        try:
            pointer = json.loads(self._pointer.read_bytes())
            return str(pointer["signature"]), Path(pointer["folder"]).name
        except FileNotFoundError:
            return "", ""
        except (OSError, ValueError, KeyError, TypeError):
            return self.UNREADABLE, ""


def replace_file(file: Path, data: bytes) -> None:
    draft = file.with_suffix(".new")
    draft.write_bytes(data)
    os.replace(draft, file)


@contextmanager
def storage_errors() -> Iterator[None]:
    """Translate the exceptions of SQLite, tantivy and LanceDB.

    A full or unavailable disk gives a plain `VaultosError`. Anything else is `IndexDamaged`.
    """
    try:
        yield
    except (ConnectionError, UnicodeError, RecursionError):  # these are never the files' fault
        raise
    except BaseException as error:
        is_panic = type(error).__name__ == "PanicException"  # Rust's; it cannot be imported
        if not (is_panic or isinstance(error, sqlite3.Error | ValueError | OSError | RuntimeError)):
            raise
        reason = (str(error).splitlines() or [type(error).__name__])[0][:200]
        number = _errno_of(error)
        if number in _DISK_FULL:
            raise VaultosError(_NO_ROOM) from error
        if isinstance(error, ValueError) and _TANTIVY_WRITER_FAILED in str(error):
            raise VaultosError(
                "The search index cannot be written. Perhaps its disk is full: check and try again."
            ) from error
        if number in _UNAVAILABLE:
            raise VaultosError(
                f"The search index cannot be used: {reason}. Check its disk, and try again."
            ) from error
        raise IndexDamaged(reason) from error


def _errno_of(error: BaseException) -> int | None:
    """The `errno` code behind a storage library's exception, if it has one."""
    if isinstance(error, sqlite3.Error):
        code = getattr(error, "sqlite_errorcode", 0)  # its low byte is the general code
        return _SQLITE_ERRNOS.get(code) or _SQLITE_ERRNOS.get(code & 0xFF)
    if isinstance(error, OSError) and error.errno:
        return error.errno
    if found := _RUST_OS_ERROR.search(str(error)):
        # On Windows the number is a WinError, which OSError translates. Elsewhere it is an errno.
        return OSError(int(found[1]), "", None, int(found[1])).errno
    return errno.EBUSY if _TANTIVY_LOCK_BUSY in str(error) else None


def id_of(path: str) -> int:
    """A file's id in the catalog and in tantivy, which is a hash of its path."""
    return digest(path.encode(errors="replace"))


class Catalog:
    """The SQLite half of the index: each file's state, its passages and its attributes.

    Attributes are the keys and values that filters test: properties, tags, tasks, names and links.
    Their table is called `facts`. Any thread may read; only the holder of the write lock may write.
    """

    def __init__(self, file: Path, create: bool = False) -> None:
        address = f"{file.as_uri()}?mode={'rwc' if create else 'rw'}"
        self._writer = sqlite3.connect(address, timeout=30, uri=True, check_same_thread=False)
        if create:
            self._writer.executescript(_SCHEMA)
        self._writer.executescript("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16000")
        self._reader = sqlite3.connect(address, timeout=30, uri=True, check_same_thread=False)
        # Closed when this object is collected, and so never while a thread still uses it.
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
                entries = known.entries | {row[0]: CatalogEntry(*row[:-1]) for row in rows}
                if len(entries) != self._rows("SELECT count(*) FROM files")[0][0]:
                    kept = {row[0] for row in self._rows("SELECT id FROM files")}
                    entries = {id: entry for id, entry in entries.items() if id in kept}
                self._snapshot = Snapshot(generation, entries)
            return self._snapshot

    def passages(self, entry: CatalogEntry, number: int | None = None) -> list[Passage]:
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
        """The file id and passage number of each boilerplate passage in these files."""
        files = ", ".join(map(str, ids))
        chosen = f"file IN ({files}) AND kind = 'boilerplate'"
        return set(self._rows(f"SELECT file, number FROM passages WHERE {chosen}"))

    def attributes(self, key: str) -> list[tuple[int, str | None]]:
        return self._rows("SELECT file, value FROM facts WHERE key = ?", key)

    def files_with(self, key: str, value: str) -> set[int]:
        rows = self._rows("SELECT file FROM facts WHERE key = ? AND value = ?", key, value)
        return {row[0] for row in rows}

    def files_between(self, key: str, first: str, last: str) -> set[int]:
        statement = "SELECT file FROM facts WHERE key = ? AND value BETWEEN ? AND ?"
        return {row[0] for row in self._rows(statement, key, first, last)}

    def files_below(self, key: str, value: str) -> set[int]:
        """The files with a value nested below this one, as `value/more` is. `0` sorts after `/`."""
        statement = "SELECT file FROM facts WHERE key = ? AND value >= ? AND value < ?"
        return {row[0] for row in self._rows(statement, key, value + "/", value + "0")}

    def attributes_of(self, id: int, key: str) -> list[str]:
        rows = self._rows("SELECT value FROM facts WHERE file = ? AND +key = ?", id, key)
        return [row[0] for row in rows]

    def skipped(self) -> dict[str, tuple[str, int, int]]:
        """The skipped files by path: the reason, and the size and mtime when a read failed."""
        return {row[0]: row[1:] for row in self._rows("SELECT * FROM skipped ORDER BY path")}

    def state(self, key: str) -> Any:
        rows = self._rows("SELECT value FROM state WHERE key = ?", key)
        return rows[0][0] if rows else ""

    def put(self, entry: CatalogEntry, document: Document | None = None) -> None:
        """Add or replace a file. Without a document, its passages and attributes are kept."""
        run = self._writer.execute
        self._files_changed = True
        if document:
            self.remove(entry.id)
            self._writer.executemany(
                "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                ((entry.id, number, *passage) for number, passage in enumerate(document.passages)),
            )
            self._writer.executemany(
                "INSERT INTO facts VALUES (?, ?, ?)", ((entry.id, *f) for f in document.attributes)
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
