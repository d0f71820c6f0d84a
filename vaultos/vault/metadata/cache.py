"""`MetadataCache`: the parts of a vault's notes, parsed once and kept on the device."""

import hashlib
import importlib.util
import logging
import os
import random
import sys
import threading
import time
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from vaultos.config import Config
from vaultos.config.files import sweep_drafts
from vaultos.errors import NotFound, Unreadable, VaultosError
from vaultos.vault import mount, paths
from vaultos.vault.folder import VaultFolder
from vaultos.vault.metadata import parts, shards
from vaultos.vault.metadata.parts import STATUS, Part, Source, Status
from vaultos.vault.metadata.shards import Entry, Shard
from vaultos.vault.paths import FileInfo

log = logging.getLogger(__name__)

T = TypeVar("T")

FOLDER = "metadata"  # in the vault's cache folder
# A query that lacks more notes than this has all parsed at once, which rewrites each file once.
FEW_NOTES = 200
# The code that decides what a part holds. A change to any of it starts the cache afresh.
PARSERS = (
    *("syntax/*.py", "metadata/*.py"),
    *("paths.py", "note_kinds.py", "hiding.py", "sync_copies.py", "duplicates.py", "lint.py"),
)

_MANY_NOTES = 5000  # reading this many takes long enough to say so
_NOT_KEPT = b"-"  # in place of a part that is made anew at each use
_filling = threading.local()  # its `seconds`: how long this thread has spent on filling the cache


def query_clock() -> float:
    """A monotonic clock that stands still while the cache is filled, for a query's time limit."""
    return time.monotonic() - float(getattr(_filling, "seconds", 0))


class MetadataCache:
    """The parts of the files in one listing of a whole vault, for one query on one thread.

    An entry counts only while its file has the size, times and inode that it had when it was read.
    What is kept is the same for every reader, so ask only about files that yours may see.
    """

    def __init__(
        self,
        vault: VaultFolder,
        files: Mapping[str, FileInfo],
        read: Callable[[str], bytes],
        max_bytes: int,
        redacts: bool = False,
    ) -> None:
        """`read` applies the reader's scope. It serves for each file whose stat is no proof.

        If it `redacts`, no part holds a secret: once a query has cut or changed one, it would not
        be recognised.
        """
        self.unreadable: dict[str, Unreadable] = {}  # by path, of the files asked about so far
        self._vault, self._files, self._read, self._max_bytes = vault, files, read, max_bytes
        self._started_ns = time.time_ns()
        self._config = mount.device_of(vault.root)
        self._redactor = (self._config or Config()) if redacts else None
        self._columns: dict[Part[Any], dict[str, bytes]] = defaultdict(dict)  # as far as loaded
        self._loaded: set[tuple[Part[Any], int]] = set()  # each a part and a shard's number
        self._misses: dict[Part[Any], int] = defaultdict(int)
        self._filled: set[Part[Any]] = set()
        self._sources: dict[str, Source | None] = {}
        self._secrets: dict[str, bool] = {}  # whether each source holds one

    def get(self, part: Part[T], path: str) -> T | None:
        """One part of a listed file. None if the file has gone or cannot be read."""
        line = self._columns[part].get(path)
        if line and line != _NOT_KEPT:
            return part.decode(line)
        if (value := self.kept(part, path)) is not None:
            return value
        if path in self.unreadable and part in parts.OF_BODY:  # finding that out again is slow
            return None
        try:
            if not (source := self._source(path)):
                return None
            value = part.make(source)
        except Unreadable as error:
            self.unreadable[path] = error
            return None
        return _with_texts(value, self.redact) if self._has_secret(source) else value

    def redact(self, text: str) -> str:
        """The text as this reader may have it."""
        return self._redactor.redact(text) if self._redactor else text

    def kept(self, part: Part[T], path: str) -> T | None:
        """Like `get`, but None also for a part that cannot be kept, as of a file just written."""
        column = self._columns[part]
        if path not in column:
            self._load(part, shards.number_of(path))
        if not column.get(path) and self._can_keep(part, path) and part not in self._filled:
            self._misses[part] += 1
            if self._misses[part] > FEW_NOTES:
                self.fill(part)
            else:
                self._make(part, [path])
        line = column.get(path)
        return part.decode(line) if line and line != _NOT_KEPT else None

    def status(self, path: str) -> Status | None:
        """Whether a text file can be read, and by whom, if that is kept."""
        return self.kept(STATUS, path)

    def without(self, part: Part[str], text: str) -> set[str]:
        """The files of which it is known, without decoding, that this part lacks the text."""
        encoded = _as_stored(text)
        lines = self._whole_column(part).items()
        return {path for path, line in lines if line[:1] == b'"' and encoded not in line}

    def fill(self, part: Part[Any]) -> None:
        """Make and keep this part of every file that lacks it."""
        self._filled.add(part)
        column, due = self._whole_column(part), defaultdict(list)
        for path in self._files:
            if not column.get(path) and self._can_keep(part, path):
                due[shards.number_of(path)].append(path)
        is_long = part is not STATUS and sum(map(len, due.values())) > _MANY_NOTES
        if is_long and sys.stderr and sys.stderr.isatty():
            log.warning("Reading the vault's notes. This takes a while, but only the first time.")
        started = query_clock()
        # In a random order, processes that start together share the work.
        for number in random.sample(list(due), len(due)):
            column.update(self._stored(part, number))
            self._make(part, [path for path in due[number] if not column.get(path)])
        _filling.seconds = time.monotonic() - started

    def _make(self, part: Part[Any], due: list[str]) -> None:
        """Make and keep a part of some files, which are all of one shard."""
        if new := {path: entry for path in due if (entry := self._entry(part, path))}:
            for loaded, column in self._columns.items():
                name = loaded.name
                column.update((path, entry[name]) for path, entry in new.items() if name in entry)
            self._save(self._shards[shards.number_of(due[0])], new)

    def _whole_column(self, part: Part[Any]) -> dict[str, bytes]:
        for number in range(shards.COUNT):
            self._load(part, number)
        return self._columns[part]

    def _load(self, part: Part[Any], number: int) -> None:
        if not self._loaded:
            self._erase_stale()
        if self._shards and (part, number) not in self._loaded:
            self._columns[part].update(self._stored(part, number))
        self._loaded.add((part, number))

    def _stored(self, part: Part[Any], number: int) -> dict[str, bytes]:
        """A shard's entries. One may hold a secret that was set after its note was parsed."""
        lines = dict(self._shards[number].lines(part.name))
        whole = b"".join(lines.values()) if self._encoded_secrets else b""
        for secret in (each for each in self._encoded_secrets if each in whole):
            lines |= {path: _NOT_KEPT for path, line in lines.items() if secret in line}
        return lines

    @cached_property
    def _encoded_secrets(self) -> list[bytes]:
        """The secrets that this reader must not get, as an entry would spell them."""
        return list(map(_as_stored, self._redactor.known_secrets())) if self._redactor else []

    def _erase_stale(self) -> None:
        for shard in self._shards:
            if shard.is_stale() and self._is_writable:
                self._save(shard, {})

    def _can_keep(self, part: Part[Any], path: str) -> bool:
        info = self._files.get(path)
        return bool(info and part.applies(path) and self._is_settled(info)) and self._is_writable

    def _is_settled(self, info: FileInfo) -> bool:
        return info.is_settled(self._started_ns) and info.size <= self._max_bytes

    def _source(self, path: str) -> Source | None:
        if path not in self._sources:
            self._sources[path] = None
            with suppress(NotFound):
                data = self._as_listed(path)
                self._sources[path] = Source(path, self._read(path) if data is None else data)
        return self._sources[path]

    def _has_secret(self, source: Source) -> bool:
        if self._redactor and source.path not in self._secrets:
            text = source.data.decode(errors="replace")
            self._secrets[source.path] = self.redact(text) != text
        return self._secrets.get(source.path, False)

    def _as_listed(self, path: str) -> bytes | None:
        """The file's bytes, if it is certain that they are what the listing saw."""
        info = self._files.get(path)
        if not info or not self._is_settled(info):
            return None
        with suppress(OSError, VaultosError):
            file = f"{self._vault.root}/{path}" if path.isascii() else self._vault.locate(path)
            with open(file, "rb", buffering=0) as stream:
                data = stream.read(info.size + 1)
            if len(data) == info.size and paths.file_info(os.stat(file), info.is_link) == info:
                return data
        return None

    def _entry(self, wanted: Part[Any], path: str) -> Entry:
        """The wanted part, encoded, with those that then cost little. Empty if none can be kept."""
        if (data := self._as_listed(path)) is None:
            return {}
        source = Source(path, data)
        values = {STATUS: STATUS.make(source)}
        try:
            if wanted is not STATUS:
                values[wanted] = wanted.make(source)
            values |= {part: part.make(source) for part in parts.made_with(wanted, source)}
            withheld = self._withheld(source, values)
            return {
                part.name: _NOT_KEPT if part in withheld else msgspec.json.encode(value)
                for part, value in values.items()
            }
        except (Unreadable, UnicodeError):  # the reader meets the same error, and reports it
            return {wanted.name: _NOT_KEPT}

    def _withheld(self, source: Source, values: dict[Part[Any], Any]) -> list[Part[Any]]:
        """The parts whose words must not be stored: the cache keeps no more than the index does."""
        assert self._config
        worded = [part for part, value in values.items() if part is not STATUS and value]
        if not worded:
            return []
        text, status = source.data.decode(errors="replace"), values[STATUS]
        if self._config.redact(text) != text:
            return worded
        if status.is_private and not self._is_indexed(source.path):
            return worded
        is_record = status.is_transcript or paths.is_record(source.path)
        return [part for part in worded if is_record and part.is_prose]

    def _is_indexed(self, path: str) -> bool:
        is_left_out = paths.is_agent_internal(path) or self._vault.obsidian.is_excluded(path)
        return not is_left_out

    def _save(self, shard: Shard, new: dict[str, Entry]) -> None:
        try:
            shard.add(new)
        except OSError as error:
            log.info("The metadata cache cannot be written: %s", error)

    @cached_property
    def _folder(self) -> Path | None:
        with suppress(VaultosError, OSError):
            if self._config:
                return self._config.index_folder(self._vault.root) / FOLDER
        return None

    @cached_property
    def _is_writable(self) -> bool:
        with suppress(OSError, VaultosError):
            if self._config and self._config.makes_folders and self._folder and self._shards:
                self._config.known_secrets()  # if these cannot be read, none can be kept out
                self._folder.mkdir(mode=0o700, exist_ok=True)
                sweep_drafts(self._folder)
                return os.access(self._folder, os.W_OK)
        return False

    @cached_property
    def _shards(self) -> list[Shard]:
        """There are none without a folder, or while Obsidian's settings cannot be read."""
        with suppress(OSError, VaultosError):
            if self._folder:
                excluded = self._vault.obsidian.file("app").get("userIgnoreFilters")
                version = hashlib.sha256(f"{_code_version()}{excluded!a}".encode()).hexdigest()
                files = (f"{self._folder}/{number}" for number in range(shards.COUNT))
                return [Shard(file, version, self._files) for file in files]
        return []


def _as_stored(text: str) -> bytes:
    return msgspec.json.encode(text.encode(errors="replace").decode())[1:-1]


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A part's value with each text in it changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): _with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        make = getattr(value, "_make", type(value))  # a named tuple has its own
        return make(_with_texts(item, change) for item in value)
    return value


@cache
def _code_version() -> str:
    """A hash of the parsers' source, with the versions of what they build on."""
    package = Path(paths.__file__).parent
    files = [file for pattern in PARSERS for file in sorted(package.glob(pattern))]
    if not files:
        raise FileNotFoundError("vaultos is installed without its source")
    markdown = importlib.util.find_spec("markdown_it")  # importing it would take longer
    files += [Path(markdown.origin)] if markdown and markdown.origin else []
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files))
    return f"{digest.hexdigest()} {yaml.__version__} {unicodedata.unidata_version}"
