"""What a data folder's undo journal says about which notes are its vault's.

Vaults that began from one starter have the same sample. Only the true one holds the lines that
vaultos wrote there. The journal is read directly, as `vault.journal` is a layer above this one.
"""

import zlib
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from vaultos.config.identity.samples import Contents, is_starter_file

_PRIVATE_DATA = ("Agent", "proposals", "job-chats", "chat-history")  # besides the journal
_LATEST_WRITES = """SELECT path, moved_from != '', time, before, after
    FROM changes JOIN steps ON steps.id = step
    WHERE NOT undoes AND path LIKE '%.md' ORDER BY changes.rowid DESC LIMIT 300"""


class _Write(NamedTuple):
    """One change to a note, as the journal recorded it."""

    path: str
    is_move: bool
    time: float
    new_lines: set[bytes]

    def is_in(self, contents: Contents) -> bool:
        if self.is_move:
            return (contents.root / self.path).is_file()
        for file in contents.named(Path(self.path).name) if self.new_lines else ():
            with suppress(OSError):
                if self.new_lines <= _lines(file.read_bytes()):
                    return True
        return False


def latest_write_in(data_folder: Path, contents: Contents) -> float:
    """The time of the journal's latest write that these notes hold, apart from `init`'s. Else 0."""
    own = (write for write in _writes(data_folder) if not is_starter_file(write.path))
    return next((write.time for write in own if write.is_in(contents)), 0)


def may_belong(data_folder: Path, contents: Contents) -> bool:
    """Whether the data folder may be given to notes that look like its vault's.

    They must hold one of its writes. If it has made none, it must hold nothing private.
    """
    writes = _writes(data_folder)
    if evidence := [write for write in writes if not is_starter_file(write.path)] or writes:
        return any(write.is_in(contents) for write in evidence)
    return not last_used(data_folder)


def last_used(data_folder: Path) -> float:
    """When something private was last stored in the data folder; 0 if it holds nothing such."""
    latest_step = _rows(data_folder, "SELECT time FROM steps ORDER BY id DESC LIMIT 1")
    times = [time for (time,) in latest_step]
    for name in _PRIVATE_DATA:
        with suppress(OSError):
            files = filter(Path.is_file, (data_folder / name, *(data_folder / name).rglob("*")))
            times += (status.st_mtime for status in map(Path.stat, files) if status.st_size)
    return max(times, default=0)


def _writes(data_folder: Path) -> list[_Write]:
    """The latest first. A line that was only put back may be the starter's, so it is not new."""
    earlier: dict[str, set[bytes]] = {}
    writes = []
    for path, is_move, time, *blobs in reversed(_rows(data_folder, _LATEST_WRITES)):
        with suppress(zlib.error):
            before, after = (_lines(zlib.decompress(blob) if blob else b"") for blob in blobs)
            earlier.setdefault(path, set()).update(before)
            writes.append(_Write(path, is_move, time, after - earlier[path]))
    return writes[::-1]


def _lines(text: bytes) -> set[bytes]:
    return {line.strip() for line in text.splitlines()} - {b""}


def _rows(data_folder: Path, query: str) -> list[Any]:
    """No rows if the journal is missing or damaged."""
    import sqlite3

    address = f"{(data_folder / 'journal.sqlite').absolute().as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as journal:
        return journal.execute(query).fetchall()
    return []
