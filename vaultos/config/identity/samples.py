"""A sample of a vault's files, as hashes, by which the vault is recognised in another folder."""

import hashlib
import os
import unicodedata
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

SAMPLE_SIZE = 32

_OPENING_BYTES = 4096
_MAX_FOLDERS, _MAX_ENTRIES = 40, 200  # looked at in taking a sample
_MAX_COMPARED = 200_000
_CONVINCING_NAMES = 8  # two vaults may share fewer file names by chance
_BY_TIME = -1
_PERSONAL_FOLDERS = {"Memory", "Sessions", "Proposals"}


class SampledFile(NamedTuple):
    """One file of a sample. It still matches after a move within the vault, or an append."""

    name_hash: str
    length: int  # how many of its first bytes were hashed; 0 for its size, _BY_TIME for its mtime
    content_hash: str


Sample = list[SampledFile]


def take_sample(root: Path) -> Sample:
    """Sample the person's own files, one from each folder in turn. Empty if there is no file."""
    own: list[tuple[Path, list[str]]] = []
    starters: list[Path] = []
    for folder, names in islice(_listings(root, _MAX_ENTRIES), _MAX_FOLDERS):
        inside = folder.relative_to(root).parts
        starters += [folder / name for name in names if _is_starter(inside, name)]
        own.append((folder, [name for name in names if not _is_starter(inside, name)]))
    in_turn = (
        folder / names[at] for at in range(SAMPLE_SIZE) for folder, names in own if at < len(names)
    )
    by_content = filter(None, (_sample_file(file, _OPENING_BYTES) for file in in_turn))
    # A new vault has only starter files, which differ from another's only in when they were made.
    by_time = filter(None, (_sample_file(file, _BY_TIME) for file in starters))
    return sorted(islice(by_content, SAMPLE_SIZE)) or sorted(islice(by_time, SAMPLE_SIZE))


def is_starter_file(path: Path | str) -> bool:
    """Whether `init` or Obsidian starts every vault with such a file."""
    *folders, name = Path(path).parts
    return _is_starter(tuple(folders), name)


def _is_starter(folders: tuple[str, ...], name: str) -> bool:
    is_from_init = folders[:1] == ("Agent",) and _PERSONAL_FOLDERS.isdisjoint(folders)
    return is_from_init or name == "Welcome.md"


class Contents:
    """The files that a folder holds now, indexed by name, to compare with samples."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._by_name: dict[str, list[Path]] = {}
        listed = ((folder, name) for folder, names in _listings(root, None) for name in names)
        for folder, name in islice(listed, _MAX_COMPARED):
            self._by_name.setdefault(_name_hash(name), []).append(folder / name)

    def named(self, name: str) -> list[Path]:
        return self._by_name.get(_name_hash(name), [])

    def resemble(self, sample: Sample, at_same_path: bool) -> bool:
        """Whether these look like the sampled vault's files: half of the sample must match.

        At the path where the sample was taken, a quarter is enough, or most of the names alone.
        """
        if not sample:
            return at_same_path
        same_name = [each for each in sample if each.name_hash in self._by_name]
        matching = sum(map(self._has, same_name))
        if not at_same_path:
            return matching >= len(sample) / 2
        enough_names = max(_CONVINCING_NAMES, len(sample) * 3 / 4)
        return matching >= len(sample) / 4 or len(same_name) >= enough_names

    def distance(self, sample: Sample) -> tuple[int, int]:
        """A sort key that puts the closer sample first: fewer names missing, then more found."""
        found = sum(each.name_hash in self._by_name for each in sample)
        return len(sample) - found, -found

    def _has(self, sampled: SampledFile) -> bool:
        files = self._by_name[sampled.name_hash]
        return any(_sample_file(file, sampled.length) == sampled for file in files)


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


def _sample_file(file: Path, length: int) -> SampledFile | None:
    """None for an empty note, or a file that cannot be read."""
    with suppress(OSError):
        name, status = _name_hash(file.name), file.stat()
        if length == _BY_TIME:
            return SampledFile(name, length, _hash(b"%d" % status.st_mtime_ns))
        # Reading a cloud drive's placeholder would download it, so only notes are read.
        if file.suffix != ".md":
            return SampledFile(name, 0, _hash(b"%d" % status.st_size))
        with file.open("rb") as stream:
            if opening := stream.read(length):
                return SampledFile(name, len(opening), _hash(opening))
    return None


def _name_hash(name: str) -> str:
    return _hash(os.fsencode(unicodedata.normalize("NFC", name)))


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:10]
