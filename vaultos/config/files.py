"""Writing and locking the device's own files."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

_ABANDONED_SECONDS = 3600


def write_durably(file: Path, data: bytes) -> None:
    """Replace the file in one step, for the owner alone. It is on disk when this returns."""
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.", suffix=".tmp")
    try:
        with open(descriptor, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(descriptor)
        os.replace(name, file)
    finally:
        Path(name).unlink(missing_ok=True)
    with suppress(OSError):  # Windows cannot sync a folder
        descriptor = os.open(file.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    sweep_drafts(file.parent)


def sweep_drafts(folder: Path) -> None:
    """Delete the temporary files that killed writers left."""
    for leftover in _abandoned(folder, ".*.tmp"):
        leftover.unlink(missing_ok=True)


def try_lock(file: Path) -> "BaseFileLock | None":
    """Take the lock without waiting; None if it is held. Release it with `discard_lock`."""
    from filelock import FileLock, Timeout

    lock = FileLock(file, thread_local=False)
    with suppress(Timeout):
        lock.acquire(blocking=False)
        return lock
    return None


def discard_lock(lock: "BaseFileLock") -> None:
    """Release the lock and delete its file.

    That is safe because filelock tries again when it finds that it has locked a deleted file.
    """
    if lock.is_locked:
        with suppress(OSError):
            os.unlink(lock.lock_file)
        lock.release()


def sweep_locks(folder: Path) -> None:
    """Delete the lock files that killed processes left, in a folder that holds only locks."""
    for file in _abandoned(folder, "*"):
        with suppress(OSError):
            if lock := try_lock(file):
                discard_lock(lock)


@contextmanager
def temporary_lock(file: Path, refusal: Exception) -> Iterator[None]:
    """Hold a lock whose file is deleted afterwards. Raises `refusal` if it is held already."""
    if not (lock := try_lock(file)):
        raise refusal
    try:
        sweep_locks(file.parent)
        yield
    finally:
        discard_lock(lock)


def _abandoned(folder: Path, pattern: str) -> list[Path]:
    """The matching files that nothing has written to since long before the folder last changed.

    Our own clock is not used, as it may be ahead of the one that dates the files.
    """
    found = []
    for file in folder.glob(pattern):
        with suppress(OSError):
            if folder.stat().st_mtime - file.stat().st_mtime > _ABANDONED_SECONDS:
                found.append(file)
    return found
