"""Replaces a note with a new file, and rescues what other programs still write to the old one."""

import errno
import logging
import os
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from vaultos.vault.journal import appenders

log = logging.getLogger(__name__)

SETTLE_SECONDS = 0.05
MAX_WAITS = 20

_CUT_OFF = "Another program has the old %s open. Restart it, or what it writes next is lost."
_OUTRUN = "Another program keeps rewriting %s. A line that it wrote just now may be missing."

_NO_REPLACE, _EXCHANGE = (4, 2) if sys.platform == "darwin" else (1, 2)
_WORKING_FOLDER = -100  # Linux's AT_FDCWD


@dataclass
class Swap:
    """One replacement of `file` by `temporary`.

    `seen` is what the old file is known to hold, and `ours` is what replaces that in the new one.
    """

    file: Path
    temporary: Path
    path: str
    seen: bytes
    ours: bytes
    is_busy: bool  # another program has been seen to append
    may_return: bool = True  # whether the old file may be put back for a program that keeps it open
    carried: bytes = b""  # the end of `ours`, which was copied from the old file

    def make(self, old: BinaryIO) -> bytes | None:
        """Swap the files.

        Returns any whole save that reached the old one, for the caller to keep.
        """
        replace(self.temporary, self.file)
        with ExitStack() as stack:
            # An editor that saves by renaming may have put another file there, now the temporary.
            with suppress(FileNotFoundError):
                old = stack.enter_context(self.temporary.open("rb", buffering=0))
            return self._follow(old)

    def _follow(self, old: BinaryIO) -> bytes | None:
        """Copy what is appended to the old file into the new one, until nobody writes to it."""
        for waits in range(MAX_WAITS):
            seen, is_open = self.seen, appenders.is_open_for_writing(old) and self._can_tell()
            if not (now := _read(old)).startswith(self.seen) or (now and not self.seen):
                now = read_stable(old, self.seen)
            is_kept = is_open and appenders.is_open_for_appending(self.temporary)
            if now != self.seen:
                is_append = is_kept and now.startswith(self.seen)
                if not (is_append or appenders.has_grown(self.seen, now, self.ours)):
                    return now
                self._carry(now)
            elif self._carry_again():
                time.sleep(SETTLE_SECONDS)
                continue
            if is_kept and self.may_return:
                return self._give_back()
            if not is_open and now == seen and (waits or not self.is_busy):
                return None
            time.sleep(SETTLE_SECONDS)
        log.warning(_CUT_OFF if is_open else _OUTRUN, self.path)
        return None

    def _carry(self, now: bytes) -> None:
        added = now[len(self.seen) :]
        try:
            # A program that writes the whole note back may already have put these lines there.
            if self.ours.startswith(now) or not self.file.read_bytes().startswith(now):
                appenders.insert(self.file, self.ours, added)
                self.ours, self.carried = self.ours + added, self.carried + added
        except OSError:
            replace(self.temporary, self.file)  # which needs no room
            raise
        self.seen, self.is_busy = now, True

    def _carry_again(self) -> bool:
        """Insert the copied lines again, if a program overwrote them. Returns whether it did so."""
        if not self.carried:
            return False
        head, text = self.ours.removesuffix(self.carried), read_nonempty(self.file)
        there = set(text[len(head) :].splitlines())
        lines = self.carried.splitlines(keepends=True)
        missing = b"".join(line for line in lines if line.rstrip(b"\r\n") not in there)
        if text.startswith(self.ours) or not (missing and text.startswith(head)):
            return False
        appenders.insert(self.file, head, missing)
        return True

    def _give_back(self) -> bytes | None:
        """Make the old file the note again, since a program goes on appending to it."""
        try:
            with self.file.open("rb", buffering=0) as new:
                text = new.read()
                appenders.overwrite(self.temporary, len(self.seen), text)
                if self.is_busy and len(text) < len(self.seen):
                    log.warning(
                        "%s was shortened while another program appended to it. "
                        "A line of that very instant may be missing.",
                        self.path,
                    )
                self.seen, self.ours, self.carried = text, text, b""
                self.is_busy = self.may_return = False
                return self.make(new)
        except OSError:
            log.warning(_CUT_OFF, self.path)
            return None

    def _can_tell(self) -> bool:
        """Whether this disk reports open files truly.

        A network drive calls even a new file open.
        """
        probe = self.temporary.with_suffix(".probe.tmp")
        try:
            probe.touch(mode=0o600)
            with probe.open("rb", buffering=0) as stream:
                return not appenders.is_open_for_writing(stream)
        except OSError:
            return True
        finally:
            with suppress(OSError):
                probe.unlink()


def rescue(leftover: Path, file: Path, path: str, versions: Sequence[bytes]) -> None:
    """Append the lines that only `leftover` has, which a killed swap had not yet copied."""
    with leftover.open("rb", buffering=0) as old:
        if appenders.is_open_for_writing(old) and appenders.is_open_for_appending(leftover):
            log.warning(_CUT_OFF, path)
        text, now = old.read(), file.read_bytes()
    starts = [len(version) for version in versions if version and text.startswith(version)]
    if not starts or any(version.startswith(text) for version in versions):
        return
    known = {b"", *now.splitlines()}
    whole_lines = text[max(starts) : text.rfind(b"\n") + 1].splitlines(keepends=True)
    if missing := b"".join(line for line in whole_lines if line.rstrip(b"\r\n") not in known):
        appenders.insert(file, now, missing if now.endswith(b"\n") else b"\n" + missing)


def read_stable(old: BinaryIO, seen: bytes) -> bytes:
    """The file's bytes once a save that is under way has ended."""
    for waits in range(MAX_WAITS):
        previous, seen = seen, _read(old)
        if seen == previous and (seen or not waits):  # a save begins by emptying the file
            break
        time.sleep(SETTLE_SECONDS)
    return seen


def read_nonempty(file: Path) -> bytes:
    """The file's bytes, after a wait if it has just been emptied for a save."""
    for _ in range(MAX_WAITS):
        with suppress(FileNotFoundError):
            if data := file.read_bytes():
                return data
        time.sleep(SETTLE_SECONDS)
    return b""


def _read(stream: BinaryIO) -> bytes:
    stream.seek(0)
    return stream.read()


def replace(source: Path, target: Path) -> None:
    """Replace `target`. Where the disk can, the two are exchanged, so the old can be inspected."""
    if not _rename(source, target, _EXCHANGE):
        os.replace(source, target)


def rename_to_free_name(source: Path, target: Path) -> None:
    """Rename a file, or raise FileExistsError if the name is taken."""
    if not _rename(source, target, _NO_REPLACE):
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        source.rename(target)


def _rename(source: Path, target: Path, flag: int) -> bool:
    """Rename with a flag. False if unsupported, or on an error that a plain rename will report."""
    if sys.platform == "win32":
        return False
    import ctypes

    system, old, new = ctypes.CDLL(None, use_errno=True), os.fsencode(source), os.fsencode(target)
    if hasattr(system, "renameat2"):
        failed = system.renameat2(_WORKING_FOLDER, old, _WORKING_FOLDER, new, flag)
    elif hasattr(system, "renamex_np"):
        failed = system.renamex_np(old, new, flag)
    else:
        return False
    if failed and (number := ctypes.get_errno()) in (errno.ENOENT, errno.EEXIST):
        raise OSError(number, os.strerror(number))
    return not failed
