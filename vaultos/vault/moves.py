"""Follows a file that was moved or renamed behind our back, by a fingerprint of what it held."""

import hashlib
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from vaultos.errors import VaultosError
from vaultos.vault import paths
from vaultos.vault.vault import FileInfo, Vault

_LINES = 4  # that make a fingerprint. A note with half of them is still the same note.


def fingerprint(vault: Vault, path: str) -> str:
    """Hashes of a note's longest lines, or of another file's size. Empty if there is no file."""
    try:
        return ".".join(_hashes(vault.scoped(None), path)[:_LINES])
    except (VaultosError, OSError):
        return ""


class Moves:
    """It keeps its listing of the vault, so make one for each turn or search."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault.scoped(None)

    def places(self, path: str, fingerprint: str) -> list[str]:
        """Where the file may be now; nowhere if it was deleted, or changed past knowing.

        Without a fingerprint, only its name can tell.
        """
        wanted = list(filter(None, fingerprint.split(".")))
        here = [path] if self._vault.can_read(path) else []
        if here and (not wanted or self._holds_any(path, wanted)):
            return here
        # It may have been rewritten, or another file may have taken its name.
        found = self._holding(wanted, path) if wanted else self.named(path)
        named = set(found).intersection(self.named(path))
        return here + (sorted(named) or (found if len(found) == 1 else []))

    def named(self, path: str) -> list[str]:
        """The files with the same name, in any folder."""
        return self._by_name.get(paths.fold(paths.name_of(path)), [])

    def _holds_any(self, path: str, wanted: list[str]) -> bool:
        with suppress(VaultosError, OSError):
            return not set(wanted).isdisjoint(_hashes(self._vault, path))
        return True

    def _holding(self, wanted: list[str], path: str) -> list[str]:
        counts = {}
        for other, info in self._files.items():
            # Records quote notes, and are the largest files by far.
            if paths.is_record(path) or not paths.is_record(other):
                held = _all_hashes(self._vault.root, other, info)
                counts[other] = sum(each in held for each in wanted)
        most = max(counts.values(), default=0)
        return [other for other, count in counts.items() if count == most >= len(wanted) / 2]

    @cached_property
    def _files(self) -> dict[str, FileInfo]:
        return self._vault.scan().files

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self._files:
            found.setdefault(paths.fold(paths.name_of(path)), []).append(path)
        return found


@lru_cache(maxsize=100_000)
def _all_hashes(root: Path, path: str, version: FileInfo) -> str:
    try:
        return ".".join(_hashes(Vault(root), path))
    except (VaultosError, OSError):
        return ""


def _hashes(vault: Vault, path: str) -> list[str]:
    """The most telling first. Quoted lines come last, since every transcript quotes the same."""
    if not paths.is_text(path):
        return [_hash(f"{vault.locate(path).stat().st_size}{Path(path).suffix}".encode())]
    lines = set(map(bytes.strip, vault.read_bytes(path).splitlines())) - {b"", b"---"}
    ordered = sorted(lines or [b""], key=lambda line: (line[:1] == b">", -len(line), line))
    return list(map(_hash, ordered))


def _hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=5).hexdigest()
