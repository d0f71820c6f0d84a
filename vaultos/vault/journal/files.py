"""Atomic, durable file writes that never replace what the caller has not seen.

They check no scope, and record nothing in the journal.
"""

import errno
import hashlib
import logging
import os
import stat
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from vaultos.errors import Conflict, DiskFault, EditRefused
from vaultos.vault import icloud, paths
from vaultos.vault.edits.checks import already_exists, changed, check_mounted, check_writable
from vaultos.vault.journal import appenders, swap
from vaultos.vault.journal.swap import (
    MAX_WAITS,
    SETTLE_SECONDS,
    Swap,
    read_nonempty,
    read_stable,
    rescue,
)
from vaultos.vault.settings import check_format
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

_SAVE_SECONDS = 0.5  # how long an editor may take between emptying a file and filling it
_BUSY_SECONDS = 0.5
_ABANDONED_SECONDS = 60  # no write keeps a temporary file for this long
_DISK_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)

_written: deque[int] = deque(maxlen=1000)  # hashes of what this process wrote last


def write_file(
    vault: Vault, path: str, data: bytes, expected: bytes | None, may_grow: bool = False
) -> None:
    """Make the file hold `data`, if it holds `expected`. None means that it must not exist.

    With `may_grow`, what has been appended to `expected` is no conflict, and follows `data`.
    """
    check_format(vault)
    with explaining_errors(vault, path):
        if expected is None:
            _create(vault, path, data)
        else:
            _replace(Path(os.path.realpath(vault.locate(path))), path, data, expected, may_grow)
        if paths.is_record(path):
            _sweep(vault.locate(path).parent)
    _written.append(hash(data))


def rename_file(vault: Vault, path: str, to: str) -> None:
    """Move a file as it is, never onto another."""
    with explaining_errors(vault, path):
        source, taken = vault.locate(path), vault.locate(to)
        if not source.is_file():
            raise changed(path)
        is_taken = os.path.lexists(taken)
        if is_taken and not (paths.fold(path) == paths.fold(to) and taken.samefile(source)):
            raise already_exists(to)
        icloud.check_downloaded(vault, to)
        # The name is spelled as asked, so that a rename can change its letter case alone.
        name = paths.name_of(to)
        target = taken.with_name(name if sys.platform == "win32" else os.fsdecode(name.encode()))
        make_folder(vault, target.parent)
        try:
            (os.rename if is_taken else swap.rename_to_free_name)(source, target)
        except FileExistsError as error:
            raise already_exists(to) from error
        sync_folder(target.parent)
        sync_folder(source.parent)


def remove_file(vault: Vault, path: str, expected: bytes) -> None:
    """Delete a file permanently, if it holds `expected`.

    It is renamed before it is compared, so that no save can slip in between the check and the
    deletion.
    """
    with explaining_errors(vault, path):
        file = vault.locate(path)
        file.rename(aside := _temporary_name(file))
        with aside.open("rb", buffering=0) as old:
            late = read_stable(old, expected)
        if late != expected:
            with suppress(FileExistsError):  # an even later save wins
                swap.rename_to_free_name(aside, file)
        aside.unlink(missing_ok=True)
        sync_folder(file.parent)
    if late != expected:
        raise changed(path)


def make_folder(vault: Vault, folder: Path) -> None:
    """Create a folder and its parents, but never the vault's root: its drive may be unmounted."""
    if folder != vault.root and not folder.is_dir():
        make_folder(vault, folder.parent)
        check_mounted(vault)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    # Windows and some network drives cannot sync a folder.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_leftovers(vault: Vault, path: str, versions: Sequence[bytes] = ()) -> None:
    """Remove the temporary files of a process that was killed while it wrote `path`.

    Lines that another program appended there, to one of these versions, go to the file first.
    """
    file = Path(os.path.realpath(vault.locate(path)))
    with suppress(OSError):
        for leftover in file.parent.glob(_temporary_prefix(file) + "*.tmp"):
            if versions and file.is_file():
                rescue(leftover, file, path, versions)
            leftover.unlink()


@contextmanager
def explaining_errors(vault: Vault, path: str) -> Iterator[None]:
    """Turn the system's failures into refusals that name the note."""
    check_mounted(vault)
    try:
        yield
    except Conflict:
        check_mounted(vault)
        raise
    except OSError as error:
        check_mounted(vault)
        refusal = DiskFault if error.errno in _DISK_ERRNOS else EditRefused
        reason = error.strerror or error
        raise refusal(f"{path} cannot be written: {reason}. It is as it was.") from error


def _sweep(folder: Path) -> None:
    """Remove old temporary files beside records. Records are not journalled, so recovery cannot.

    Their age is counted from the folder's last change, since a network drive has its own clock.
    """
    with suppress(OSError):
        for leftover in folder.glob(".vaultos-*.tmp"):
            if folder.stat().st_mtime - leftover.stat().st_ctime >= _ABANDONED_SECONDS:
                leftover.unlink()


def _create(vault: Vault, path: str, data: bytes) -> None:
    file = vault.locate(path)
    if os.path.lexists(file):
        raise already_exists(path)
    icloud.check_downloaded(vault, path)
    make_folder(vault, file.parent)
    with _staged(file, data, 0o666) as temporary:
        try:
            os.link(temporary, file)
        except FileExistsError as error:
            raise already_exists(path) from error
        except OSError as error:  # FAT, Android and some network drives have no hard links
            try:
                swap.rename_to_free_name(temporary, file)
            except OSError:
                # Whoever took the name may also have removed our temporary file, as a leftover.
                if os.path.lexists(file):
                    raise already_exists(path) from error
                raise
    sync_folder(file.parent)


def _replace(file: Path, path: str, data: bytes, expected: bytes, may_grow: bool) -> None:
    def checked(now: bytes) -> bytes:
        if now != expected and not (may_grow and appenders.has_grown(expected, now, data)):
            raise changed(path)
        return now

    try:
        if not expected:
            _await_save(file)
        seen = checked(file.read_bytes())
        if data == expected:
            return
        check_writable(file, path)
        ours = data + seen[len(expected) :]
        is_busy = seen != expected or (may_grow and _is_in_use(file, seen))
        with _staged(file, ours, 0o600) as temporary:
            copy_metadata(file, temporary)
            if sys.platform == "win32":
                _swap_when_closed(temporary, file, path, seen)
                return
            with file.open("rb", buffering=0) as old:
                checked(old.read())
                if not os.path.samestat(os.fstat(old.fileno()), file.stat()):
                    raise changed(path)
                swap = Swap(file, temporary, path, seen, ours, is_busy)
                saved = swap.make(old)
        sync_folder(file.parent)
    except FileNotFoundError as error:
        raise Conflict(f"{path} has been moved or deleted since it was read.") from error
    if saved is not None:
        try:
            _replace(file, path, saved, swap.ours, may_grow=True)
        except Conflict:
            log.warning("%s was saved twice while it was written. The later save stands.", path)
        if swap.may_return and not appenders.is_based_on(read_nonempty(file), data, expected):
            raise changed(path)
    # A program that reads the note, adds to it and writes it back may have read it before the swap.
    elif swap.is_busy:
        now = read_nonempty(file)
        if now.startswith(expected) and not appenders.is_based_on(now, data, expected):
            raise changed(path)


def _is_in_use(file: Path, seen: bytes) -> bool:
    """Whether another program wrote it a moment ago, and so may be about to again."""
    is_recent = 0 <= time.time() - file.stat().st_mtime < _BUSY_SECONDS
    return is_recent and hash(seen) not in _written.copy()


def _await_save(file: Path) -> None:
    """Wait while a file is newly empty, since an editor is probably saving it in place."""
    while not (found := file.stat()).st_size and 0 <= time.time() - found.st_mtime < _SAVE_SECONDS:
        time.sleep(SETTLE_SECONDS)


def _swap_when_closed(temporary: Path, file: Path, path: str, expected: bytes) -> None:
    """Replace the file, retrying: Windows refuses while a scanner or sync client has it open."""
    for tries_left in reversed(range(MAX_WAITS)):
        if file.read_bytes() != expected:
            raise changed(path)
        try:
            os.replace(temporary, file)
            return
        except PermissionError:
            if not tries_left:
                raise
            time.sleep(SETTLE_SECONDS)


@contextmanager
def _staged(file: Path, data: bytes, mode: int) -> Iterator[Path]:
    """Write `data` durably to a hidden file beside `file`. Obsidian and its Sync ignore it."""
    temporary = _temporary_name(file)
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
            if sys.platform == "darwin":  # where fsync stops at the drive's cache
                import fcntl

                with suppress(OSError):
                    fcntl.fcntl(stream, fcntl.F_FULLFSYNC)
        yield temporary
    finally:
        with suppress(OSError):
            temporary.unlink()


def _temporary_name(file: Path) -> Path:
    return file.with_name(f"{_temporary_prefix(file)}{os.urandom(4).hex()}.tmp")


def _temporary_prefix(file: Path) -> str:
    return f".vaultos-{hashlib.sha256(os.fsencode(file.name)).hexdigest()[:8]}-"


def copy_metadata(old: Path, new: Path) -> None:
    """Copy the mode, owner, extended attributes and creation time to a file's replacement.

    Each is copied only where the system allows it. A memory card, for one, has no owners.
    """
    status = old.stat()
    if sys.platform != "win32":
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
    with suppress(OSError):
        _copy_attributes(old, new)
    with suppress(OSError):
        new.chmod(stat.S_IMODE(status.st_mode))
    with suppress(OSError):
        _copy_creation_time(status, new)


def _copy_attributes(old: Path, new: Path) -> None:
    if sys.platform == "linux":
        for name in os.listxattr(old):
            with suppress(OSError):
                os.setxattr(new, name, os.getxattr(old, name))
    elif sys.platform == "darwin":
        import ctypes

        acl_and_attributes = 0b101  # COPYFILE_ACL | COPYFILE_XATTR
        ctypes.CDLL(None).copyfile(os.fsencode(old), os.fsencode(new), None, acl_and_attributes)


def _copy_creation_time(status: os.stat_result, new: Path) -> None:
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        created = getattr(status, "st_birthtime_ns", status.st_ctime_ns)
        ticks_since_1601 = ctypes.c_uint64(created // 100 + 116_444_736_000_000_000)
        with new.open("r+b") as stream:
            handle = ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno()))
            ctypes.windll.kernel32.SetFileTime(handle, ctypes.byref(ticks_since_1601), None, None)
    elif born := getattr(status, "st_birthtime", None):
        # macOS and the BSDs pull the creation time back to any earlier modification time.
        os.utime(new, (born, born))
        os.utime(new)
