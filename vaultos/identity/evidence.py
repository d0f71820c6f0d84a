"""What a data folder's journal wrote, which its vault holds and others of its starter do not."""

import zlib
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from vaultos.identity.samples import Contents, is_stock

_PRIVATE = ("Agent", "proposals", "job-chats", "chat-history")  # besides the journal
_LATEST = """SELECT path, moved_from != '', time, before, after
    FROM changes JOIN steps ON steps.id = step
    WHERE NOT undoes AND path LIKE '%.md' ORDER BY changes.rowid DESC LIMIT 300"""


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
