"""A folder's id in the file system, and the folders near a path, among which to look for it."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

_AT_FDCWD, _STATX_BTIME = -100, 0x800  # from Linux's headers
_MAX_NEARBY, _DEEPEST_NEARBY, _MAX_ENTRIES = 2000, 3, 2000


class FolderId(NamedTuple):
    """A folder's id, which a rename keeps and a copy does not.

    The creation time tells a new folder from a deleted one whose inode it was given.
    """

    device: int
    inode: int
    created_ns: int  # 0 if the file system does not keep it

    def matches(self, other: "FolderId | None") -> bool:
        """Whether both are one folder's.

        The device number counts only without creation times, as it can change at each mount.
        """
        if not other or self.inode != other.inode:
            return False
        if self.created_ns and other.created_ns:
            return self.created_ns == other.created_ns
        return self.device == other.device


def folder_id(folder: Path) -> FolderId | None:
    """The folder's id; None if it is not there, or cannot be reached."""
    try:
        status = os.stat(folder)
    except OSError:
        return None
    return FolderId(status.st_dev, status.st_ino, _creation_time(folder, status))


def mount_point(folder: Path) -> Path:
    return next((each for each in (folder, *folder.parents) if os.path.ismount(each)), folder)


def nearby(path: Path) -> Iterator[Path]:
    """The folders around this path, nearest first, up to a number that is quick to list."""
    start = next((each for each in path.parents if os.path.isdir(each)), path)
    return islice(_walk([start, *start.parents[:1]]), _MAX_NEARBY)


def _walk(starts: list[Path]) -> Iterator[Path]:
    for start in starts:
        waiting = deque([(start, 1)])
        while waiting:
            parent, depth = waiting.popleft()
            for folder in _subfolders(parent):
                yield folder
                if depth < _DEEPEST_NEARBY and folder not in starts and not os.path.ismount(folder):
                    waiting.append((folder, depth + 1))


def _subfolders(parent: Path) -> list[Path]:
    """The visible ones only, so that a vault in the trash counts as gone."""
    with suppress(OSError), os.scandir(parent) as entries:
        return [
            Path(entry.path)
            for entry in islice(entries, _MAX_ENTRIES)
            if entry.name[0] not in ".$" and entry.is_dir(follow_symlinks=False)
        ]
    return []


def _creation_time(folder: Path, status: os.stat_result) -> int:
    if sys.platform == "win32":
        return int(getattr(status, "st_birthtime_ns", status.st_ctime_ns))
    if sys.platform != "linux":
        return max(int(getattr(status, "st_birthtime", 0) * 1e9), 0)
    import ctypes
    import struct

    statx, answer = _statx(), ctypes.create_string_buffer(256)
    if not statx or statx(_AT_FDCWD, os.fsencode(folder), 0, _STATX_BTIME, answer):
        return 0
    given, seconds, nanoseconds = struct.unpack_from("=I76xqI", answer)
    return int(seconds * 10**9 + nanoseconds) if given & _STATX_BTIME else 0


@cache
def _statx() -> Callable[..., int] | None:
    """libc's `statx`, if it has one. Python's own `stat` gives no creation time on Linux."""
    import ctypes

    return getattr(ctypes.CDLL(None), "statx", None)
