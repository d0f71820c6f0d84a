"""The answer to a Tasks query, as Markdown and as plain values."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from vaultos.vault.syntax.lists import ListItem
from vaultos.vault.tasks.fields import TAG
from vaultos.vault.tasks.item import TaskItem, first_line
from vaultos.vault.tasks.values import DATE_FIELDS

# The parts that `hide` and `show` name, each with the field of `TaskItem` that it hides, if any.
LAYOUT_PARTS = {
    **{f"{name} date": each for name, each in DATE_FIELDS.items()},
    "recurrence rule": "recurrence",
    **dict.fromkeys(("priority", "tags", "urgency", "tree", "id", "depends on"), ""),
    **dict.fromkeys(("on completion", "backlink", "nested backlink", "task count"), ""),
    **dict.fromkeys(("edit button", "postpone button", "toolbar", "group count"), ""),
}


class Group(NamedTuple):
    """The tasks under one heading. It has a title for each `group by` line."""

    titles: tuple[str, ...]
    tasks: list[TaskItem]
    total: int  # before `limit groups`


@dataclass
class TasksResult:
    """The tasks that a query found, in its order."""

    tasks: list[TaskItem]  # those that are shown, each once
    groups: list[Group]
    total: int  # before any limit
    warnings: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    warned_of: list[str] = field(default_factory=list)  # the sources that the warnings name
    has_global_query: bool = False
    explanation: list[str] = field(default_factory=list)
    layout: dict[str, bool] = field(default_factory=dict)  # what `show` and `hide` lines said
    # For `show tree`: the list items below each task, by its path and line, with their depth.
    children: dict[tuple[str, int], list[tuple[int, ListItem]]] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return [each.name for each in fields(TaskItem)]

    @property
    def rows(self) -> list[list[Any]]:
        return [list(vars(task).values()) for task in self.tasks]

    def to_json(self) -> list[dict[str, Any]]:
        """The tasks, each with the titles of the groups that it is in."""
        titles: dict[tuple[str, int], list[tuple[str, ...]]] = {}
        for group in self.groups:
            for task in group.tasks if group.titles else ():
                titles.setdefault((task.path, task.line), []).append(group.titles)
        return [{**vars(t), "groups": titles.get((t.path, t.line), [])} for t in self.tasks]

    def count(self) -> str:
        shown = f"{len(self.tasks)} of " if len(self.tasks) < self.total else ""
        within = ", within the global query" if self.has_global_query else ""
        return f"{shown}{self.total} task{'' if self.total == 1 else 's'}{within}"

    def lines(self) -> Iterator[tuple[str, list[str]]]:
        """Each heading and task as a line of Markdown, with the notes that it is from."""
        above: tuple[str, ...] = ()
        for group in self.groups:
            for level, title in enumerate(group.titles, 1):
                if group.titles[:level] != above[:level]:
                    is_cut = level == len(group.titles) and len(group.tasks) < group.total
                    count = f" ({len(group.tasks)} of {group.total})" if is_cut else ""
                    heading = f"{'#' * min(level + 3, 6)} {title}{count}"
                    yield heading, [task.path for task in group.tasks[:1]]
            above = group.titles
            yield from self._task_lines(group.tasks)

    def __str__(self) -> str:
        return "\n".join([*self.explanation, *(line for line, _ in self.lines()), self.count()])

    def _task_lines(self, tasks: list[TaskItem]) -> Iterator[tuple[str, list[str]]]:
        nested = {
            (task.path, item.line)
            for task in tasks
            for _, item in self.children.get((task.path, task.line), ())
        }
        for task in tasks:
            if (task.path, task.line) in nested:
                continue
            yield f"- {self._shown(task)}", [task.path]
            for depth, item in self.children.get((task.path, task.line), ()):
                box = f"[{item.status}] " if item.status else ""
                yield f"{'  ' * depth}- {box}{first_line(item)}", [task.path]

    def _shown(self, task: TaskItem) -> str:
        """The task's line. Its place is never hidden, since a reader needs it to cite or tick."""
        hidden = [part for part, is_shown in self.layout.items() if not is_shown]
        changes: dict[str, Any] = {LAYOUT_PARTS[p]: None for p in hidden if LAYOUT_PARTS[p]}
        if "priority" in hidden:
            changes["priority"] = "normal"
        description = task.description
        if "tags" in hidden:
            description = " ".join(TAG.sub("", description).split())
        extras = {
            "id": task.id,
            "depends on": ", ".join(task.depends_on),
            "urgency": f"{task.urgency:.2f}" if self.layout.get("urgency") else "",
        }
        details = (replace(task, **changes) if changes else task).details()
        details += "".join(f" ({k} {v})" for k, v in extras.items() if v and k not in hidden)
        return f"[{task.mark}] {description}{details}  {task.path}:{task.line}"
