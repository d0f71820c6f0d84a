"""Finds a file that was moved or renamed outside vaultos, by a fingerprint taken earlier."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from vaultos.config.identity.folder_ids import FolderId, folder_id
from vaultos.errors import VaultosError
from vaultos.vault import paths
from vaultos.vault.paths import FileInfo
from vaultos.vault.vault import Vault

_LINES = 3  # lines sampled; of each, the first and the last words are hashed
_WORDS = 3
_MAX_BYTES = 200 * 2**20  # as a transcript may be
# Templates and transcripts are full of these: headings, quotations, properties, open tasks.
_STRUCTURE = re.compile(rb"[#>|]|[\w -]{1,30}:(?: |$)|[-*+](?: \[ \]|$)")
_FORMAT = re.compile(r"([0-9a-f]*)-([0-9a-f]+)-([0-9a-f]+)-([0-9a-f]+)-([0-9a-f.]*)")


class Fingerprint(NamedTuple):
    """What identifies a file apart from its path: hashes of its content, and its inode.

    A rename keeps all of it. An edit keeps most of the line hashes, and if made in place, the
    inode.
    """

    whole: str = ""  # a hash of the text or, for any other kind of file, of its size
    modified: int = 0  # the modification time, in seconds
    inode: int = 0
    created: int = 0  # the creation time, since inodes are reused
    line_hashes: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = ".".join(self.line_hashes)
        return f"{self.whole}-{self.modified:x}-{self.inode:x}-{self.created:x}-{lines}"


def fingerprint(vault: Vault, path: str) -> str:
    """The file's `Fingerprint` as a string. Empty if there is no such file."""
    vault = Vault(vault.root)
    try:
        file, data = vault.locate(path), _content(vault, path)
        modified = max(int(file.stat().st_mtime), 0)
    except (VaultosError, OSError):
        return ""
    id = folder_id(file) or FolderId(0, 0, 0)
    line_hashes = _sampled_line_hashes(data) if paths.is_text(path) else ()
    return str(Fingerprint(_hash(data), modified, id.inode, id.created_ns, line_hashes))


def fingerprint_of_text(text: str) -> str:
    """The fingerprint of a note of which only this part is known."""
    return str(Fingerprint(line_hashes=_sampled_line_hashes(text.encode(errors="replace"))))


class MoveFinder:
    """Finds where a file is now, from its old path and its fingerprint.

    It keeps its listing of the vault, so make one for each turn or search.
    """

    def __init__(self, vault: Vault) -> None:
        self._vault = Vault(vault.root)

    def current_paths(self, path: str, fingerprint: str) -> list[str]:
        """The paths at which the file may be now. Empty if it was deleted, or changed too much.

        Without a fingerprint, only its name is used.
        """
        was, is_here = _parsed(fingerprint), self._vault.can_read(path)
        if not (was.whole or was.line_hashes):
            return [path] if is_here else self.named(path)
        if is_here and (self._is_same_file(path, was) or self._share(path, was) >= 0.5):
            return [path]
        if is_here and not was.line_hashes:
            return [path]
        if found := [other for other in self._files if self._is_same_file(other, was)]:
            return found
        shares = self._shares(path, was)
        most = max(shares.values(), default=0)
        found = [other for other, share in shares.items() if share == most > 0.5]
        named = [other for other in self.named(path) if shares.get(other, 0) >= 0.5]
        return named or (found if len(found) == 1 or most > 1 else [])

    def has_changed(self, path: str, fingerprint: str) -> bool:
        """Whether some of the text that the file held may no longer be in it."""
        was = _parsed(fingerprint)
        return bool(was.line_hashes) and self._share(path, was) < 1

    def possible_copies(self, path: str, fingerprint: str) -> list[str]:
        """Other files that may hold its text now."""
        was = _parsed(fingerprint)
        own = self._share(path, was)
        return [x for x, share in self._shares(path, was).items() if share >= 0.5 and share > own]

    def named(self, path: str) -> list[str]:
        """The files with the same name, in any folder."""
        return self._by_name.get(paths.fold(paths.name_of(path)), [])

    def _is_same_file(self, path: str, was: Fingerprint) -> bool:
        with suppress(OSError, ValueError):
            status = os.stat(file := os.path.join(self._vault.root, path))
            if was.created and status.st_ino == was.inode:
                return bool((id := folder_id(Path(file))) and id.created_ns == was.created)
        return False

    def _shares(self, path: str, was: Fingerprint) -> dict[str, float]:
        """`_share` for each file that was modified since the fingerprint was taken.

        An older file cannot be the edited one: it is a template or a duplicate.
        """
        shares = {}
        for other, info in self._files.items():
            # Records quote notes, and are the largest files by far.
            if info.mtime_ns >= was.modified * 10**9 and (
                paths.is_record(path) or not paths.is_record(other)
            ):
                shares[other] = _share(_known_hashes(self._vault.root, other, info), was)
        return shares

    def _share(self, path: str, was: Fingerprint) -> float:
        return _share(_hashes(self._vault, path), was)

    @cached_property
    def _files(self) -> dict[str, FileInfo]:
        return self._vault.scan().files

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self._files:
            found.setdefault(paths.fold(paths.name_of(path)), []).append(path)
        return found


def _parsed(text: str) -> Fingerprint:
    if not (found := _FORMAT.fullmatch(text)):
        return Fingerprint()
    modified, inode, created = (int(found[number], 16) for number in (2, 3, 4))
    return Fingerprint(found[1], modified, inode, created, tuple(filter(None, found[5].split("."))))


def _share(hashes: tuple[str, str], was: Fingerprint) -> float:
    """The share of the fingerprint's line hashes that a file has; 2 if it is identical."""
    if was.whole and hashes[0] == was.whole:
        return 2
    return sum(mark in hashes[1] for mark in was.line_hashes) / max(len(was.line_hashes), 1)


@lru_cache(maxsize=100_000)
def _known_hashes(root: Path, path: str, version: FileInfo) -> tuple[str, str]:
    return _hashes(Vault(root), path)


def _hashes(vault: Vault, path: str) -> tuple[str, str]:
    """The hash of the whole file, and the line hashes of all its lines in one string."""
    try:
        data = _content(vault, path)
    except (VaultosError, OSError):
        return "", ""
    return _hash(data), ".".join(_line_hashes(data.splitlines() if paths.is_text(path) else ()))


def _content(vault: Vault, path: str) -> bytes:
    """The bytes to hash. A file that is not text may be large, so its size and type stand in."""
    if paths.is_text(path):
        return vault.read_bytes(path, _MAX_BYTES)
    return f"{vault.locate(path).stat().st_size}{Path(path).suffix}".encode()


def _sampled_line_hashes(data: bytes) -> tuple[str, ...]:
    """The line hashes of the longest lines of prose, or of any lines if there is no prose."""
    lines = set(map(bytes.strip, data.splitlines())) - {b"", b"---"}
    prose = [line for line in lines if not _STRUCTURE.match(line)]
    return _line_hashes(sorted(prose or lines, key=lambda line: (-len(line), line))[:_LINES])


def _line_hashes(lines: Iterable[bytes]) -> tuple[str, ...]:
    split = filter(None, map(bytes.split, lines))
    return tuple(_hash(b" ".join(end)) for x in split for end in (x[:_WORDS], x[-_WORDS:]))


def _hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=4).hexdigest()
