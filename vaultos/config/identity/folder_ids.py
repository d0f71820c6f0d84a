"""What the file system knows a folder by, which a rename keeps and a copy does not."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

_WORKING_FOLDER, _BIRTH_TIME = -100, 0x800  # Linux's AT_FDCWD and STATX_BTIME
_MOST_NEARBY, _DEEPEST_NEARBY, _MOST_ENTRIES = 2000, 3, 2000


class FolderId(NamedTuple):
    """`born`, in nanoseconds, tells a reused inode. It is 0 if the file system keeps none."""

    device: int
    inode: int
    born: int

    def matches(self, other: "FolderId | None") -> bool:
        """A drive can get another device number each time that it is mounted."""
        if not other or self.inode != other.inode:
            return False
        return self.born == other.born if self.born and other.born else self.device == other.device


def folder_id(folder: Path) -> FolderId | None:
    """None if it is not there, or cannot be reached."""
    try:
        status = os.stat(folder)
    except OSError:
        return None
    return FolderId(status.st_dev, status.st_ino, _birth(folder, status))


def mount_point(folder: Path) -> Path:
    return next((each for each in (folder, *folder.parents) if os.path.ismount(each)), folder)


def nearby(path: Path) -> Iterator[Path]:
    """The folders around this path, nearest first, as many as can be listed in a moment."""
    start = next((each for each in path.parents if os.path.isdir(each)), path)
    return islice(_walk([start, *start.parents[:1]]), _MOST_NEARBY)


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
    """Not hidden ones: a vault in the trash is gone."""
    with suppress(OSError), os.scandir(parent) as entries:
        return [
            Path(entry.path)
            for entry in islice(entries, _MOST_ENTRIES)
            if entry.name[0] not in ".$" and entry.is_dir(follow_symlinks=False)
        ]
    return []


def _birth(folder: Path, status: os.stat_result) -> int:
    if sys.platform == "win32":
        return int(getattr(status, "st_birthtime_ns", status.st_ctime_ns))
    if sys.platform != "linux":
        return max(int(getattr(status, "st_birthtime", 0) * 1e9), 0)
    import ctypes
    import struct

    statx, answer = _statx(), ctypes.create_string_buffer(256)
    if not statx or statx(_WORKING_FOLDER, os.fsencode(folder), 0, _BIRTH_TIME, answer):
        return 0
    given, seconds, nanoseconds = struct.unpack_from("=I76xqI", answer)
    return int(seconds * 10**9 + nanoseconds) if given & _BIRTH_TIME else 0


@cache
def _statx() -> Callable[..., int] | None:
    """Python's own `stat` gives no time of birth on Linux."""
    import ctypes

    return getattr(ctypes.CDLL(None), "statx", None)
