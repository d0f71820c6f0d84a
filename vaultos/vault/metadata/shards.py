"""The cache's files. Each holds the entries of a share of the notes, one section for each part.

A file is a line of JSON that locates its sections, and then the sections. The first lists the
notes with their stat; each other has a line for each of them. A file is only ever replaced whole,
so nothing is locked: of two writers one wins, and what the other had added is parsed again.
"""

import os
import tempfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from vaultos.vault.paths import FileInfo

COUNT = 128  # an edit rewrites one file, and a query opens them all

Key = tuple[str, tuple[int, int, float, int, int, bool]]  # a path and its `FileInfo`
Entry = dict[str, bytes]  # one note's encoded parts, by name

_NOTES = "notes"
_MAX_HEADER_BYTES = 4096


class _Header(NamedTuple):
    """A file's first line."""

    version: str
    sections: dict[str, tuple[int, int, int]]  # offset after this line, length and checksum


_HEADER = msgspec.json.Decoder(_Header)
_KEYS = msgspec.json.Decoder(list[Key])


def number_of(path: str) -> int:
    return zlib.crc32(path.encode(errors="replace")) % COUNT


class Shard:
    """One of the cache's files, seen against a listing of the vault.

    Entries that do not match the listing, are damaged or are another version's seem not to exist.
    """

    def __init__(self, file: str, version: str, files: Mapping[str, FileInfo]) -> None:
        self._file, self._version, self._files = file, version, files
        self._notes = b""  # the first section as last read, which `_paths` was made from
        self._paths: list[str] = []  # empty for a note that has changed or gone

    def is_stale(self) -> bool:
        """Whether it holds something that should go."""
        self._read(_NOTES)
        return "" in self._paths if self._paths else os.path.lexists(self._file)

    def lines(self, name: str) -> Iterable[tuple[str, bytes]]:
        """Each note's encoded part, which is empty if it has not been made."""
        lines = self._read(name).get(name)
        return zip(self._paths, lines, strict=True) if lines else ()

    def add(self, new: Mapping[str, Entry]) -> None:
        """Write the file anew with these parts, and without what is stale. Raises `OSError`."""
        sections = self._read()
        entries = {
            path: {name: lines[at] for name, lines in sections.items()}
            for at, path in enumerate(self._paths)
            if path
        }
        for path, entry in new.items():
            entries.setdefault(path, {}).update(entry)
        if entries:
            _replace(self._file, self._encoded(entries))
        else:
            Path(self._file).unlink(missing_ok=True)

    def _read(self, only: str = "") -> dict[str, list[bytes]]:
        """The lines of every section or of one. They are in the order of `_paths`."""
        try:
            with open(self._file, "rb") as stream:
                return self._sections(stream, only)
        except (OSError, ValueError, KeyError, msgspec.MsgspecError):
            self._notes, self._paths = b"", []
            return {}

    def _sections(self, stream: BinaryIO, only: str) -> dict[str, list[bytes]]:
        header = _HEADER.decode(stream.readline(_MAX_HEADER_BYTES))
        start, size = stream.tell(), os.fstat(stream.fileno()).st_size
        if header.version != self._version:
            raise ValueError("another version wrote it")

        def section(name: str, seed: int) -> bytes:
            offset, length, checksum = header.sections[name]
            if not 0 <= offset <= offset + length <= size:
                raise ValueError("it is cut short")
            stream.seek(start + offset)
            if _checksum(name, data := stream.read(length), seed) != checksum:
                raise ValueError("it is damaged")
            return data

        if (notes := section(_NOTES, 0)) != self._notes:
            listed = self._files.get
            self._paths = [path if listed(path) == was else "" for path, was in _KEYS.decode(notes)]
            self._notes = notes
        seed = header.sections[_NOTES][2]
        names = [name for name in header.sections if name != _NOTES and only in ("", name)]
        return {name: section(name, seed).split(b"\n") for name in names}

    def _encoded(self, entries: dict[str, Entry]) -> bytes:
        notes = msgspec.json.encode([(path, self._files[path]) for path in entries])
        seed = _checksum(_NOTES, notes, 0)
        places, sections, offset = {_NOTES: (0, len(notes), seed)}, [notes], len(notes)
        for name in sorted(set().union(*entries.values())):
            data = b"\n".join(entry.get(name, b"") for entry in entries.values())
            places[name] = offset, len(data), _checksum(name, data, seed)
            sections.append(data)
            offset += len(data)
        return b"".join([msgspec.json.encode(_Header(self._version, places)), b"\n", *sections])


def _checksum(name: str, data: bytes, seed: int) -> int:
    """A part's is seeded with that of the list of notes, which ties its lines to them."""
    return zlib.crc32(data, zlib.crc32(name.encode(), seed))


def _replace(file: str, data: bytes) -> None:
    """Replace the file in one step, for the owner alone. Checksums stand in for a flush."""
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(file), prefix=".", suffix=".tmp")
    try:
        with open(descriptor, "wb") as stream:
            stream.write(data)
        os.replace(draft, file)
    finally:
        Path(draft).unlink(missing_ok=True)
