"""The memory ledger: which facts were saved, and which turns the review has read.

It is kept in the vault, so that it outlives the device's folders. Each device writes its own note
for each month, so that sync cannot conflict.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

from vaultos.agent.messages import Json
from vaultos.agent.transcript.markup import MARK, comment
from vaultos.config import Config
from vaultos.errors import Conflict
from vaultos.memory.facts import read_if_there
from vaultos.memory.words import digest, normalised, word_digests
from vaultos.profiles.profile import Profile
from vaultos.vault import paths
from vaultos.vault.journal.files import write_file
from vaultos.vault.paths import FileInfo
from vaultos.vault.settings import local_now
from vaultos.vault.vault import Vault

Part = Literal["Facts", "Turns"]
Version = tuple[Path, tuple[tuple[str, FileInfo], ...]]

_INTRODUCTION = (
    "vaultos notes here which turns it has reviewed and which facts it has saved, so that a fact "
    "that you delete stays deleted. The lines are hidden in reading view.\n"
)
_ATTEMPTS = 20
_LARGEST_NOTE = 1_000_000  # bytes; then another note is begun

_COMMON_WORD_FACTS = 50  # a word in more facts, such as the person's name, identifies none


class Ledger:
    """One part of a profile's ledger: rows of JSON, appended to notes as comments.

    Facts and turns are separate parts, so that a new turn does not invalidate the cached facts.
    """

    def __init__(
        self, vault: Vault, config: Config, profile: Profile, part: Part = "Facts"
    ) -> None:
        self._vault, self._config = Vault(vault.root), config
        self._folder = f"{profile.folder}/Runs/Memory/{part}"

    def add(self, *added: Json) -> None:
        if not added:
            return
        lines = "".join(f"\n{comment(row)}\n" for row in added).encode()
        for attempts_left in reversed(range(_ATTEMPTS)):
            path = self._current()
            note = read_if_there(self._vault, path)
            before = note.encode() if note else None
            try:
                write_file(self._vault, path, (before or _INTRODUCTION.encode()) + lines, before)
                return
            except Conflict:
                if not attempts_left:
                    raise

    def version(self) -> Version:
        """The listing of its notes, which changes when they do and so serves as a cache key."""
        return self._vault.root, tuple(sorted(self._vault.scan(self._folder).files.items()))

    def _current(self) -> str:
        device = re.sub(r"[^\w-]+", "-", self._config.device)[:60]
        stem = f"{self._folder}/{local_now(self._vault):%Y-%m} {device}"
        path, number = f"{stem}.md", 1
        while (file := self._vault.locate(path)).exists() and file.stat().st_size > _LARGEST_NOTE:
            number += 1
            path = f"{stem} {number}.md"
        return path


def rows(version: Version, kind: str) -> Iterator[Json]:
    root, files = version
    for path, info in files:
        if paths.is_note(path):
            yield from (row for row in _read(root, path, info) if row.get("kind") == kind)


def list_in(row: Json, key: str) -> list[str]:
    """The list of strings under a key of a row; empty if a hand edit has broken it."""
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


@dataclass
class SavedFact:
    """What the ledger knows of a fact that was saved. It holds hashes, never the text."""

    id: str
    words: frozenset[str]  # digests
    paths: set[str] = field(default_factory=set)  # every note that has held it
    turns: set[str] = field(default_factory=set)  # those in which it was told
    times: int = 0  # a fact can be forgotten, saved anew, and forgotten again

    @property
    def mark(self) -> str:
        """The key by which a transcript records that it withholds this fact."""
        return f"{self.id}.{self.times}"


def saved_row(fact: str, path: str, turns: Iterable[str] = ()) -> Json:
    """The ledger row that says that this note now holds this fact."""
    row = {"kind": "saved", "id": digest(normalised(fact)), "path": path}
    return {**row, "words": sorted(word_digests(fact)), "turns": sorted(filter(None, turns))}


@dataclass(frozen=True)
class SavedFacts:
    """All of a profile's saved facts, indexed."""

    by_id: dict[str, SavedFact]
    by_key: dict[str, list[SavedFact]]  # by each of its turns, and the words that set it apart

    def sharing(self, words: frozenset[str], share: float) -> Iterator[SavedFact]:
        """The facts that have at least this share of their words among `words`.

        A match on common words alone does not count.
        """
        found = {fact.id: fact for word in words for fact in self.by_key.get(word, ())}
        return (t for t in found.values() if len(t.words & words) >= share * len(t.words))


@lru_cache(maxsize=8)
def read_saved_facts(version: Version) -> SavedFacts:
    by_id: dict[str, SavedFact] = {}
    for row in rows(version, "saved"):
        if (id := str(row.get("id"))) not in by_id:
            by_id[id] = SavedFact(id, frozenset(list_in(row, "words")))
        by_id[id].paths.add(str(row.get("path")))
        by_id[id].turns.update(list_in(row, "turns"))
        by_id[id].times += 1
    by_key = defaultdict(list)
    counts = Counter(word for fact in by_id.values() for word in fact.words)
    for fact in by_id.values():
        rare = [word for word in fact.words if counts[word] <= _COMMON_WORD_FACTS]
        for key in (*(rare or fact.words), *fact.turns):
            by_key[key].append(fact)
    return SavedFacts(by_id, dict(by_key))
