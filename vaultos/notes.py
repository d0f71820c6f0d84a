"""`Notes`: the Python API for searching and editing a vault, with no agent and no model."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Self

from vaultos.config import Config
from vaultos.index.connect import open_index
from vaultos.index.types import Hit, Index, Mode, SearchRequest
from vaultos.vault import edits
from vaultos.vault.edits.move import move
from vaultos.vault.edits.plan import Plan
from vaultos.vault.journal import Journal, Turn, UndoResult
from vaultos.vault.recovery import finish_interrupted
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)


class Notes:
    """A whole vault, to search and edit as its owner's commands do.

    A `note` is a path or a link name. Each edit is journalled, and returns its id in the history,
    which is empty if it changed nothing.
    """

    def __init__(self, vault: Path | str, config: Config | None = None) -> None:
        self.config = config or Config()
        self.root = self.config.find_vault(Path(vault))
        finish_interrupted(Vault(self.root), self.config)
        self._index: Index | None = None

    @property
    def index(self) -> Index:
        self._index = self._index or open_index(Vault(self.root), self.config, service=False)
        return self._index

    def search(self, query: str, limit: int = 10, mode: Mode = "hybrid") -> list[Hit]:
        results = self.index.search(SearchRequest(query, limit, mode))
        for warning in results.warnings:
            log.warning("%s", warning)
        return results.hits

    def read(self, note: str) -> Note:
        vault = Vault(self.root)
        return vault.read(vault.find(note))

    def create(self, path: str, content: str) -> str:
        return self._edit(f"create {path}", lambda vault: edits.create(vault, path, content))

    def append(self, note: str, text: str, heading: str = "") -> str:
        return self._edit(f"append {note}", lambda v: edits.append(v, v.find(note), text, heading))

    def replace(self, note: str, old: str, new: str) -> str:
        """Replace `old`, which must occur in the note exactly once."""
        return self._edit(f"edit {note}", lambda v: edits.replace_text(v, v.find(note), old, new))

    def set(self, note: str, key: str, value: object) -> str:
        return self._edit(f"set {note}", lambda v: edits.set_property(v, v.find(note), key, value))

    def tick(self, note: str, task: str | int, done: bool = True) -> str:
        """Tick or untick the task on that line, or the one whose text holds `task`."""
        return self._edit(f"tick {note}", lambda v: edits.tick_task(v, v.find(note), task, done))

    def move(self, note: str, to: str) -> str:
        """Move or rename a note, and update the links to it."""
        return self._edit(f"move {note}", lambda vault: move(vault, vault.find(note), to))

    def delete(self, note: str) -> str:
        return self._edit(f"delete {note}", lambda vault: edits.delete(vault, vault.find(note)))

    def undo(self, id: str) -> UndoResult:
        return Journal(Vault(self.root), self.config).undo(id)

    def close(self) -> None:
        if self._index:
            self._index.close()
        self._index = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def _edit(self, label: str, planner: Callable[[Vault], Plan]) -> str:
        vault, turn = Vault(self.root), Turn(f"python: {label}", "command")
        plan = Journal(vault, self.config).perform(lambda: planner(vault), turn)
        for warning in plan.warnings:
            log.warning("%s", warning)
        return turn.id if plan.changes else ""
