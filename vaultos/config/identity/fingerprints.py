"""Hashes by which a vault is known in another folder: of its files, and of what we wrote."""

import hashlib
import os
import unicodedata
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

# For each file: a hash of its name, a length, and a hash of that many of its first bytes.
# So it is still known after it has been moved within the vault, or added to.
Sample = list[tuple[str, int, str]]

SIZE = 32

_OPENING_BYTES = 4096
_MOST_FOLDERS, _MOST_ENTRIES = 40, 200  # looked at in taking a sample
_MOST_COMPARED = 200_000
_TELLING_NAMES = 8  # fewer can be shared by chance
_BY_TIME = -1  # in place of a length
_PERSONAL = {"Memory", "Sessions", "Proposals"}


_PRIVATE = ("Agent", "proposals", "job-chats", "chat-history")  # besides the journal
_LATEST = """SELECT path, moved_from != '', time, before, after
    FROM changes JOIN steps ON steps.id = step
    WHERE NOT undoes AND path LIKE '%.md' ORDER BY changes.rowid DESC LIMIT 300"""


def take_sample(root: Path) -> Sample:
    """Of the person's own files, from each folder in turn. Empty if there is no file."""
    own: list[list[Path]] = []
    stock: list[Path] = []
    for folder, names in islice(_listings(root, _MOST_ENTRIES), _MOST_FOLDERS):
        inside = folder.relative_to(root)
        stock += [folder / name for name in names if is_stock(inside / name)]
        own.append([folder / name for name in names if not is_stock(inside / name)])
    in_turn = (files[at] for at in range(SIZE) for files in own if at < len(files))
    marks = filter(None, (_mark(file, _OPENING_BYTES) for file in in_turn))
    # What `init` and Obsidian start a vault with is the same in all, but for when it was made.
    by_time = filter(None, (_mark(file, _BY_TIME) for file in stock))
    return sorted(islice(marks, SIZE)) or sorted(islice(by_time, SIZE))


def is_stock(path: Path | str) -> bool:
    """Whether `init` or Obsidian starts every vault with such a file."""
    *folders, name = Path(path).parts
    return name == "Welcome.md" or (folders[:1] == ["Agent"] and _PERSONAL.isdisjoint(folders))


class Contents:
    """A folder's files, to hold against samples."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._by_name: dict[str, list[Path]] = {}
        listed = ((folder, name) for folder, names in _listings(root, None) for name in names)
        for folder, name in islice(listed, _MOST_COMPARED):
            self._by_name.setdefault(_name_hash(name), []).append(folder / name)

    def named(self, name: str) -> list[Path]:
        return self._by_name.get(_name_hash(name), [])

    def resemble(self, sample: Sample, in_its_place: bool) -> bool:
        """Less is asked of a folder that stands where the sampled one stood."""
        if not sample:
            return in_its_place
        named = [mark for mark in sample if mark[0] in self._by_name]
        same = sum(
            any(_mark(file, mark[1]) == mark for file in self._by_name[mark[0]]) for mark in named
        )
        if not in_its_place:
            return 2 * same >= len(sample)
        return 4 * same >= len(sample) or len(named) >= max(_TELLING_NAMES, len(sample) * 3 / 4)

    def distance(self, sample: Sample) -> tuple[int, int]:
        """Less for the nearer of two that it resembles: fewer files lacking, then more found."""
        found = sum(mark[0] in self._by_name for mark in sample)
        return len(sample) - found, -found


def _listings(root: Path, most: int | None) -> Iterator[tuple[Path, list[str]]]:
    """Each visible folder with its files' names, breadth first."""
    waiting = deque([root])
    while waiting:
        folder = waiting.popleft()
        with suppress(OSError):
            with os.scandir(folder) as listing:
                entries = [entry for entry in islice(listing, most) if entry.name[0] != "."]
            entries.sort(key=lambda entry: entry.name)
            waiting += (Path(e.path) for e in entries if e.is_dir(follow_symlinks=False))
            yield folder, [e.name for e in entries if e.is_file(follow_symlinks=False)]


def _mark(file: Path, length: int) -> tuple[str, int, str] | None:
    with suppress(OSError):
        status = file.stat()
        if length == _BY_TIME:
            return _name_hash(file.name), length, _hash(b"%d" % status.st_mtime_ns)
        # Reading a cloud drive's placeholder would download it, so only notes are read.
        if file.suffix != ".md":
            return _name_hash(file.name), 0, _hash(b"%d" % status.st_size)
        with file.open("rb") as stream:
            if opening := stream.read(length):
                return _name_hash(file.name), len(opening), _hash(opening)
    return None


def _name_hash(name: str) -> str:
    return _hash(os.fsencode(unicodedata.normalize("NFC", name)))


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:10]


# What a data folder's journal wrote, which its vault holds and others of its starter do not.


class _Write(NamedTuple):
    path: str
    is_move: bool
    time: float
    lines: set[bytes]  # that were new to the note

    def is_in(self, contents: Contents) -> bool:
        if self.is_move:
            return (contents.root / self.path).is_file()
        for file in contents.named(Path(self.path).name) if self.lines else ():
            with suppress(OSError):
                if self.lines <= _lines(file.read_bytes()):
                    return True
        return False


def proven_until(data: Path, contents: Contents) -> float:
    """When the latest write was made that these notes hold, apart from `init`'s. Else 0."""
    own = (write for write in _writes(data) if not is_stock(write.path))
    return next((write.time for write in own if write.is_in(contents)), 0)


def may_belong(data: Path, contents: Contents) -> bool:
    """Whether notes that look like its vault's may have it. What is private takes proof."""
    writes = _writes(data)
    if telling := [write for write in writes if not is_stock(write.path)] or writes:
        return any(write.is_in(contents) for write in telling)
    return not last_used(data)


def last_used(data: Path) -> float:
    """When it was last given something private. 0 if it holds nothing of the kind."""
    times = [time for (time,) in _rows(data, "SELECT time FROM steps ORDER BY id DESC LIMIT 1")]
    for name in _PRIVATE:
        with suppress(OSError):
            files = filter(Path.is_file, (data / name, *(data / name).rglob("*")))
            times += (status.st_mtime for status in map(Path.stat, files) if status.st_size)
    return max(times, default=0)


def _writes(data: Path) -> list[_Write]:
    """The latest first. A line that was only put back may be the starter's, so it is left out."""
    earlier: dict[str, set[bytes]] = {}
    writes = []
    for path, is_move, time, *blobs in reversed(_rows(data, _LATEST)):
        with suppress(zlib.error):
            before, after = (_lines(zlib.decompress(blob) if blob else b"") for blob in blobs)
            earlier.setdefault(path, set()).update(before)
            writes.append(_Write(path, is_move, time, after - earlier[path]))
    return writes[::-1]


def _lines(text: bytes) -> set[bytes]:
    return {line.strip() for line in text.splitlines()} - {b""}


def _rows(data: Path, query: str) -> list[Any]:
    import sqlite3

    address = f"{(data / 'journal.sqlite').absolute().as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as journal:
        return journal.execute(query).fetchall()
    return []
