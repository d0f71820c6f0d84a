"""What a query reads from a task, by the names that its language uses."""

from collections.abc import Callable
from unicodedata import normalize

from vaultos.vault import paths
from vaultos.vault.tasks.fields import TAG
from vaultos.vault.tasks.item import TaskItem
from vaultos.vault.tasks.recurrence import parse_rule
from vaultos.vault.tasks.statements import file_parts

# Each date's field in `TaskItem`.
DATE_FIELDS = {
    **{name: name for name in ("due", "scheduled", "start", "created", "cancelled")},
    "done": "completed",
}


def days_of(task: TaskItem, name: str) -> list[str]:
    """The task's valid dates of that name. Only `happens` can have several."""
    if name == "happens":
        return task.planned_days
    day = getattr(task, DATE_FIELDS[name])
    return [day] if day else []


def is_invalid(task: TaskItem, name: str) -> bool:
    return DATE_FIELDS.get(name) in task.invalid_dates


def rule_of(task: TaskItem) -> str:
    """Its recurrence in the plugin's wording. Empty if it has none that the plugin understands."""
    return str(parse_rule(task.recurrence) or "") if task.recurrence else ""


def tags_of(task: TaskItem, global_filter: str) -> list[str]:
    return [tag for tag in TAG.findall(normalize("NFC", task.description)) if tag != global_filter]


def text_readers(global_filter: str) -> dict[str, Callable[[TaskItem], str]]:
    """How to read each text of a task. The global filter is no part of its description."""
    return {
        "description": lambda task: task.description.replace(global_filter, "", 1).strip(),
        "heading": lambda task: task.heading,
        "path": lambda task: task.path,
        "root": lambda task: file_parts(task.path)["root"],
        "folder": lambda task: paths.folder_of(task.path) + "/",
        "filename": lambda task: paths.name_of(task.path),
        "status.name": lambda task: task.status_name,
        "recurrence": rule_of,
        "id": lambda task: task.id or "",
    }
