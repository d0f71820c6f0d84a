"""Helpers for editing a file while another program appends to it without taking a lock."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO


def has_grown(seen: bytes, now: bytes, ours: bytes) -> bool:
    """Whether `now` is `seen` with text appended, which could just as well follow `ours`."""
    if not seen or not now.startswith(seen):  # an empty file may have been a save under way
        return False
    starts_a_line = now[len(seen) : len(seen) + 1] in b"\r\n"
    return starts_a_line or seen.rpartition(b"\n")[2] == ours.rpartition(b"\n")[2]


def is_based_on(now: bytes, version: bytes, other: bytes) -> bool:
    """Whether `now` is `version`, perhaps with text appended, rather than `other`."""
    is_shorter = len(version) < len(other) and other.startswith(version)
    lacks_the_rest = not (is_shorter and other[len(version) :] in now[len(version) :])
    return now.startswith(version) and lacks_the_rest


def insert(file: Path, head: bytes, piece: bytes) -> None:
    """Put `piece` after `head`, and before whatever has been appended to that."""
    with file.open("r+b", buffering=0) as stream:
        end = _append(file, piece)
        before = stream.read(end - len(piece))
        if before != head and before.startswith(head):
            stream.seek(len(head))
            _write(stream, piece + before[len(head) :])
        os.fsync(stream.fileno())


def overwrite(file: Path, length: int, head: bytes) -> None:
    """Replace the first `length` bytes with `head`. Only a shorter `head` can lose an append."""
    with file.open("r+b", buffering=0) as stream:
        if len(head) > length:
            room = len(head) - length
            end = _append(file, b"\n" * room) - room  # later appends land beyond it
            stream.seek(length)
            rest = stream.read(end - length)
            stream.seek(0)
            _write(stream, head + rest)
        else:
            _write(stream, head)
            while len(head) < length and (rest := _read_at(stream, length)):
                _write(stream, rest)
                length += len(rest)
            if len(head) < length:
                stream.truncate()
        os.fsync(stream.fileno())


def _read_at(stream: BinaryIO, offset: int) -> bytes:
    """Read from an offset, without moving the position at which the stream writes."""
    place = stream.tell()
    stream.seek(offset)
    data = stream.read(2**20)
    stream.seek(place)
    return data


def is_open_for_writing(stream: BinaryIO) -> bool:
    """Whether any process has the file open for writing.

    Only Linux tells, by refusing a lease, and only to the file's owner. Elsewhere it is False.
    """
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)  # unlike SIGIO, it ends no process
        fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def is_open_for_appending(file: Path) -> bool:
    """Whether a process that this user can inspect has the file open for appending.

    It is slow, so ask `is_open_for_writing` first.
    """
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            for opened in process.open_files():
                if opened.path == str(file) and getattr(opened, "flags", 0) & os.O_APPEND:
                    return True
    return False


def _append(file: Path, data: bytes) -> int:
    """Append the data, and return the offset at which it ends."""
    with file.open("ab", buffering=0) as stream:
        _write(stream, data)
        return stream.tell()


def _write(stream: BinaryIO, data: bytes) -> None:
    while data:
        data = data[stream.write(data) :]
