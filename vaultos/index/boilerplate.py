"""Which of a note's lines came from a template.

They are the lines of the vault's templates, and those that the notes beside it hold too: many
people copy yesterday's note, or have changed the template since.
"""

import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import chain

from vaultos.errors import VaultosError
from vaultos.vault import paths
from vaultos.vault.paths import to_disk
from vaultos.vault.vault import Vault

_GROUP = 16  # notes that are compared, in the order of their names
_LEAST_HOLDERS = 3
_LEAST_SHARED = 120  # characters. Less is a habit, such as "Went for a run."
_TICKED = tuple(f"{bullet} [{mark}]" for bullet in "-*+" for mark in "xX")  # it was done that day
_MOST_READ = 20_000  # bytes of each note
_MOST_TEMPLATES = 500


class Boilerplate:
    """For one pass over a vault: it keeps what it has read."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._names: dict[str, list[str]] = {}
        self._groups: dict[tuple[str, int], set[str]] = {}

    def among(self, path: str, lines: list[str]) -> set[str]:
        """Those of the note's lines, stripped, that are boilerplate."""
        if paths.is_within(path, paths.AGENT) or self._vault.obsidian.is_template(path):
            return set()
        own = {line for line in map(str.strip, lines) if not line.startswith(_TICKED)}
        found = own & self._shared(path) | own & self._of_templates
        return found - {""} if sum(map(len, found)) >= _LEAST_SHARED else set()

    def _shared(self, path: str) -> set[str]:
        folder = os.path.join(self._vault.root, to_disk(paths.folder_of(path)))
        if folder not in self._names:
            self._names[folder] = []
            with suppress(OSError):
                self._names[folder] = sorted(filter(paths.is_note, os.listdir(folder)))
        names = self._names[folder]
        # The last group overlaps the one before, so that today's note has company.
        start = bisect_left(names, paths.name_of(path)) // _GROUP * _GROUP
        start = max(0, min(start, len(names) - _GROUP))
        if (folder, start) not in self._groups:
            group = names[start : start + _GROUP] if len(names) >= _LEAST_HOLDERS else []
            counts = Counter(_lines(os.path.join(folder, name) for name in group))
            self._groups[folder, start] = {x for x, n in counts.items() if n >= _LEAST_HOLDERS}
        return self._groups[folder, start]

    @cached_property
    def _of_templates(self) -> set[str]:
        found: list[str] = []
        for entry in self._vault.obsidian.templates:
            with suppress(VaultosError):
                found += [paths.with_md(paths.clean(entry)), *self._vault.scan(entry).files]
        notes = list(filter(paths.is_note, found))[:_MOST_TEMPLATES]
        return set(_lines(str(self._vault.root / to_disk(path)) for path in notes))


def _lines(files: Iterable[str]) -> Iterable[str]:
    """Each file's lines, each once."""
    return chain.from_iterable(set(map(str.strip, _start(file).splitlines())) for file in files)


def _start(file: str) -> str:
    with suppress(OSError, ValueError):
        if os.path.isfile(file):  # opening a pipe would wait for ever
            with open(file, "rb", buffering=0) as stream:
                return stream.read(_MOST_READ).decode("utf-8-sig", errors="replace")
    return ""
