"""What was saved, and which turns the review has read. It is kept in the vault, so that it
outlives the device's folders, in a note for each device and month, so that sync cannot clash."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal

from vaultos.agent.messages import Json
from vaultos.agent.transcript.escapes import MARK, comment
from vaultos.config import Config
from vaultos.errors import Conflict
from vaultos.memory.facts import read_if_there
from vaultos.profiles.profile import Profile
from vaultos.vault import paths
from vaultos.vault.journal.files import write_file
from vaultos.vault.paths import FileInfo
from vaultos.vault.settings import local_now
from vaultos.vault.vault import Vault

Book = Literal["Facts", "Turns"]
Version = tuple[Path, tuple[tuple[str, FileInfo], ...]]

_OPENING = (
    "vaultos notes here which turns it has reviewed and which facts it has saved, so that a fact "
    "that you delete stays deleted. The lines are hidden in reading view.\n"
)
_ATTEMPTS = 20
_FULL = 1_000_000  # bytes; then another note is begun


class Ledger:
    """Facts and turns are apart, so that a turn does not make the facts be read again."""

    def __init__(
        self, vault: Vault, config: Config, profile: Profile, book: Book = "Facts"
    ) -> None:
        self._vault, self._config = Vault(vault.root), config
        self._folder = f"{profile.folder}/Runs/Memory/{book}"

    def add(self, *added: Json) -> None:
        if not added:
            return
        lines = "".join(f"\n{comment(row)}\n" for row in added).encode()
        for attempts_left in reversed(range(_ATTEMPTS)):
            path = self._current()
            note = read_if_there(self._vault, path)
            before = note.encode() if note else None
            try:
                write_file(self._vault, path, (before or _OPENING.encode()) + lines, before)
                return
            except Conflict:
                if not attempts_left:
                    raise

    def version(self) -> Version:
        """Its notes as they are now."""
        return self._vault.root, tuple(sorted(self._vault.scan(self._folder).files.items()))

    def _current(self) -> str:
        device = re.sub(r"[^\w-]+", "-", self._config.device)[:60]
        stem = f"{self._folder}/{local_now(self._vault):%Y-%m} {device}"
        path, number = f"{stem}.md", 1
        while (file := self._vault.locate(path)).exists() and file.stat().st_size > _FULL:
            number += 1
            path = f"{stem} {number}.md"
        return path


def rows(version: Version, kind: str) -> Iterator[Json]:
    root, files = version
    for path, info in files:
        if paths.is_note(path):
            yield from (row for row in _read(root, path, info) if row.get("kind") == kind)


def texts(row: Json, key: str) -> list[str]:
    """A row's list, whatever a hand edit has made of it."""
    value = row.get(key)
    return [str(item) for item in value] if isinstance(value, list) else []


@lru_cache(maxsize=256)
def _read(root: Path, path: str, version: FileInfo) -> list[Json]:
    found = []
    for line in Vault(root).read_bytes(path).decode(errors="replace").split("\n"):
        if line.startswith(MARK):
            with suppress(ValueError, RecursionError):
                found.append(json.loads(line[len(MARK) :].rstrip().removesuffix("-->")))
    return [row for row in found if isinstance(row, dict)]
