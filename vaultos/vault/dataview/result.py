"""The result of a Dataview query, as JSON and as Markdown."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from vaultos.vault.engine.result import Result, cell, table

TASK_COLUMNS = ("line", "status", "text")  # after those of the groups and the file


class ShownItem(NamedTuple):
    """A task that a query found, or an item below one."""

    path: str
    line: int  # counting from 1
    status: str  # empty for an item with no checkbox
    text: str
    written: str  # the text on its first line in the note
    depth: int
    group: str

    def __str__(self) -> str:
        box = f"[{self.status}] " * bool(self.status)
        return f"{'  ' * self.depth}- {box}{cell(self.text)} ({self.path}:{self.line})"


@dataclass(frozen=True)
class QueryResult(Result[str, list[Any]]):
    """A Dataview query's columns and rows. Each row is a list of plain values."""

    kind: str  # TABLE, LIST, TASK or CALENDAR
    # What a TASK query shows: as in Dataview, each task with all the items below it.
    items: list[ShownItem] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        return {"columns": self.columns, "rows": self.rows, "total": self.total}

    def footer(self) -> str:
        return self.count("task" if self.kind == "TASK" else "row")

    def lines(self) -> list[str]:
        """The rows as lines of Markdown: a table, a list or a list of tasks."""
        if self.kind == "TASK":
            return list(self._task_lines())
        if self.kind == "LIST":
            return ["- " + ": ".join(map(cell, row)) for row in self.rows]
        return table(self.columns, self.rows).split("\n") if self.rows and self.columns else []

    def _task_lines(self) -> Iterator[str]:
        for group, items in groupby(self.items, lambda item: item.group):
            if group:
                yield f"## {group}"
            yield from map(str, items)

    def __str__(self) -> str:
        return "\n\n".join(filter(None, ["\n".join(self.lines()), self.footer()]))
