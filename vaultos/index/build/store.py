"""The catalog and the keyword indexes, kept in step, and the folders in which the index lives."""

import json
import os
import secrets
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from vaultos.config.folders import make_private_folder
from vaultos.errors import VaultosError
from vaultos.index.build.catalog import Catalog, Snapshot
from vaultos.index.build.keywords import Keywords

# Raise it with any change to what is stored, or to how text is cut or split into terms.
FORMAT = "4"

_FULL = ("no space left", "disk is full", "quota exceeded", "ioerr_shmsize")
_NOT_DAMAGE = ("permission denied", "read-only", "readonly", "ioerr_write")
_PASSING = ("is locked", "lockbusy", "too many open files", "access is denied")
_WRITER_FAILED = "worker thread encountered an error"  # tantivy's; it does not say which
_LEAST_ROOM = 1_000_000
_NO_ROOM = "The search index cannot be written: its disk is full. Make room, and try again."


class Store:
    def __init__(self, folder: Path, create: bool = False) -> None:
        self.folder = folder
        self.catalog = Catalog(folder / "catalog.sqlite", create)
        self.keywords = Keywords(folder, create)
        self._unfinished = folder / "unfinished.json"
        self._loading = threading.Lock()
        self._loaded = -1
        self.departed: dict[int, str] = {}  # by digest, names of files that may reappear renamed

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
        """The files of a write that was cut off, on which the two halves may disagree."""
        try:
            return list(json.loads(self._unfinished.read_bytes()))
        except FileNotFoundError:
            return []

    def check(self) -> None:
        """Call it with the lock held."""
        snapshot = self.snapshot()
        counts = (self.keywords.notes.searcher.num_docs, self.keywords.passages.searcher.num_docs)
        if counts != (len(snapshot.entries), len(snapshot.all_keys)) and not self.unfinished():
            raise Damaged("its parts disagree")

    @contextmanager
    def writing(self, paths: list[str]) -> Iterator[None]:
        """One change to these files' entries, in both halves. Call it with the lock held."""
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


# Where a part of the index lives, and how it is replaced while other processes read it.


class Damaged(VaultosError):
    """The index's own files cannot be used. The notes can rebuild them."""


class Slot:
    """A pointer to the folder in use. A rebuild makes a new folder, and readers follow."""

    def __init__(self, parent: Path, name: str, signature: str) -> None:
        self._parent, self._name, self._signature = parent, name, signature
        self._pointer = parent / f"{name}.json"
        # Held by whoever writes. It keeps out other threads as well as other processes.
        self.lock = FileLock(parent / f"{name}.lock")

    def current(self) -> Path | None:
        """None if there is none yet, or if it cannot be used."""
        signature, folder = self._read()
        return self._parent / folder if signature == self._signature else None

    def made_by(self) -> str:
        """The signature of what is there: empty if nothing is, "?" if it cannot be told."""
        return self._read()[0]

    def create(self) -> Path:
        # On a full disk, what looks like damage may be a failed write. Keep what is there.
        if self.current() and shutil.disk_usage(self._parent).free < _LEAST_ROOM:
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
            return "?", ""


def replace_file(file: Path, data: bytes) -> None:
    draft = file.with_suffix(".new")
    draft.write_bytes(data)
    os.replace(draft, file)


@contextmanager
def storage_errors() -> Iterator[None]:
    """Turn what SQLite, tantivy and LanceDB raise into `Damaged`, unless the disk is at fault."""
    try:
        yield
    except (ConnectionError, UnicodeError, RecursionError):  # these are never the files' fault
        raise
    except BaseException as error:
        is_panic = type(error).__name__ == "PanicException"  # Rust's; it cannot be imported
        if not (is_panic or isinstance(error, sqlite3.Error | ValueError | OSError | RuntimeError)):
            raise
        reason = (str(error).splitlines() or [type(error).__name__])[0][:200]
        said = f"{error} {getattr(error, 'sqlite_errorname', '')}".lower()
        if any(sign in said for sign in _FULL):
            raise VaultosError(_NO_ROOM) from error
        if _WRITER_FAILED in said:
            raise VaultosError(
                "The search index cannot be written. Perhaps its disk is full: check and try again."
            ) from error
        if any(sign in said for sign in (*_NOT_DAMAGE, *_PASSING)):
            raise VaultosError(
                f"The search index cannot be used: {reason}. Check its disk, and try again."
            ) from error
        raise Damaged(reason) from error
