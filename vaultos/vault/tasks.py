"""The vault's tasks, with the dates, priorities and recurrence of the Tasks plugin."""

import logging
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from vaultos.errors import EditRefused, NotFound, UsageError
from vaultos.vault import paths
from vaultos.vault.graph import Graph
from vaultos.vault.settings import local_now
from vaultos.vault.syntax import inline
from vaultos.vault.syntax.blocks import Task
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

STATUSES = ("open", "done", "cancelled", "all")
PRIORITIES = ("highest", "high", "medium", "normal", "low", "lowest")

_PRIORITY_SIGNS = {"🔺": "highest", "⏫": "high", "🔼": "medium", "🔽": "low", "⏬": "lowest"}
_DATE_SIGNS = {
    **dict.fromkeys("📅📆🗓", "due"),
    **dict.fromkeys("⏳⌛", "scheduled"),
    "🛫": "start",
    "➕": "created",
    "✅": "completed",
    "❌": "cancelled",
}
_DATAVIEW_KEYS = {
    **{name: name for name in (*_DATE_SIGNS.values(), "priority")},
    "completion": "completed",
    "repeat": "recurrence",
}
_FIELD = re.compile(
    rf"""(?P<code>`[^`]{{1,500}}+`|\[\[[^\]]{{1,500}}+\]\])
    | (?P<date_sign>[{"".join(_DATE_SIGNS)}])\ufe0f?\s{{0,9}}
      (?:\[\[)?(?P<date>\d{{4}}-\d\d-\d\d)(?:\]\])?
    | (?P<priority>[{"".join(_PRIORITY_SIGNS)}])\ufe0f?
    | 🔁\ufe0f?\s{{0,9}}(?P<recurrence>[A-Za-z0-9,!\ ]{{1,200}})
    | [\[(]\ ?(?P<key>{"|".join(_DATAVIEW_KEYS)})::
      (?P<value>\ ?\[\[[\d-]{{10}}\]\]|[^\[\]()]{{0,200}}+)[\])],?""",
    re.VERBOSE | re.IGNORECASE,
)
_BOX = re.compile(r"\[.\]")
_BLOCK_ID = re.compile(r" \^[A-Za-z0-9-]+$")
_PLUGIN_STATUSES = {"TODO": "open", "IN_PROGRESS": "open", "ON_HOLD": "open", "DONE": "done"}


@dataclass(frozen=True)
class TaskItem:
    """One task, with the fields of the Tasks plugin. Dates are YYYY-MM-DD."""

    path: str
    line: int
    status: str  # open, done or cancelled
    mark: str  # the character in the brackets
    text: str  # as written
    description: str  # without the fields below
    heading: str = ""
    tags: list[str] = field(default_factory=list)
    priority: str = "normal"
    due: str | None = None
    scheduled: str | None = None
    start: str | None = None
    created: str | None = None
    completed: str | None = None
    cancelled: str | None = None
    recurrence: str | None = None
    overdue: bool = False
    has_invalid_date: bool = False  # such as 30 February; it stays in the description

    def __str__(self) -> str:
        dates = {
            "overdue since" if self.overdue else "due": self.due,
            "scheduled": self.scheduled,
            "starts": self.start,
            "done": self.completed,
            "cancelled": self.cancelled,
        }
        details = [f"{label} {day}" for label, day in dates.items() if day]
        details += [f"{self.priority} priority"] if self.priority != "normal" else []
        details += [self.recurrence] if self.recurrence else []
        suffix = f" ({', '.join(details)})" if details else ""
        return f"[{self.mark}] {self.description}{suffix}  {self.path}:{self.line}"


def find_tasks(
    vault: Vault,
    *,
    status: str = "open",
    due: str = "",
    overdue: bool = False,
    tags: Sequence[str] = (),
    folder: str = "",
    today: date | None = None,
) -> list[TaskItem]:
    """The tasks that match: open ones most urgent first, and finished ones latest first.

    `due` is the last day wanted: today, tomorrow, week, a count such as 3d or 2w, or YYYY-MM-DD. A
    task must have all `tags`, on its line or in its note's `tags` property. `folder` may also name
    one note.
    """
    if status not in STATUSES:
        raise UsageError(f"A task's status is one of {', '.join(STATUSES)}, not '{status}'.")
    today = today or local_now(vault).date()
    last_day = _last_day(due, today).isoformat() if due else ""
    graph = Graph(vault)
    statuses = status_marks(vault)
    found = [
        task
        for note in _notes_with_tasks(graph, folder)
        for task in _tasks_in(note, statuses, today)
        if status in ("all", task.status)
        and all(inline.has_tag([*task.tags, *note.property_tags], tag) for tag in tags)
    ]
    graph.warn_of_unreadable()
    if invalid := [f"{task.path}:{task.line}" for task in found if task.has_invalid_date]:
        others = f" and in {len(invalid) - 1} more" if invalid[1:] else ""
        log.warning("A task's date is not a valid YYYY-MM-DD, at %s%s.", invalid[0], others)
    if last_day:
        found = [task for task in found if task.due and task.due <= last_day]
    return sorted((task for task in found if task.overdue or not overdue), key=_urgency)


def _last_day(due: str, today: date) -> date:
    word = due.strip().lower()
    word = {"today": "0d", "tomorrow": "1d", "week": "1w"}.get(word, word)
    if count := re.fullmatch(r"(\d{1,4}) ?(d|days?|w|weeks?)", word):
        return today + timedelta(days=int(count[1]) * (7 if count[2][0] == "w" else 1))
    try:
        return date.fromisoformat(word)
    except ValueError:
        raise UsageError(
            f"'{due}' is not a day. Give today, tomorrow, week, 3d, 2w or YYYY-MM-DD."
        ) from None


def status_marks(vault: Vault) -> dict[str, str]:
    """The status of each checkbox character, with the Tasks plugin's. Any other means done."""
    statuses = {" ": "open", "/": "open", "-": "cancelled"}
    settings = vault.obsidian.file("plugins/obsidian-tasks-plugin/data").get("statusSettings")
    custom = settings.get("customStatuses") if isinstance(settings, dict) else None
    for entry in custom if isinstance(custom, list) else []:
        if isinstance(entry, dict):
            meaning = _PLUGIN_STATUSES.get(str(entry.get("type")), "cancelled")
            statuses[str(entry.get("symbol"))] = meaning
    return statuses


def _notes_with_tasks(graph: Graph, folder: str) -> Iterator[Note]:
    folder = paths.clean(folder)
    inside = [path for path in graph.files if paths.is_within(path, folder)]
    if folder and not inside:
        if not (named := graph.resolver.resolve(folder)):
            raise NotFound(f"There is no folder or note '{folder}'. Give its path in the vault.")
        inside = [named]
    obsidian = graph.vault.obsidian
    inside = [path for path in inside if not paths.is_record(path)]
    usual = [
        path
        for path in inside
        if not (obsidian.is_template(path) or obsidian.is_excluded(path))
        and not paths.is_skill_or_job(path)
    ]
    # Someone who names an excluded folder means to see it.
    for path in usual or (inside if folder else []):
        if (note := graph.note(path)) and _BOX.search(note.text):
            yield note


def _tasks_in(note: Note, statuses: dict[str, str], today: date) -> Iterator[TaskItem]:
    heading_lines = [heading.line for heading in note.headings]
    for task in note.tasks:
        if not task.text or inline.has_placeholder(task.text) or note.in_comment(task.line):
            continue
        description, fields = _read_fields(task.text)
        status = statuses.get(task.status, "done")
        above = bisect_left(heading_lines, task.line)
        yield TaskItem(
            path=note.path,
            line=task.line,
            status=status,
            mark=task.status,
            text=task.text,
            description=description,
            heading=note.headings[above - 1].text if above else "",
            tags=[tag.name for tag in inline.scan(task.text) if isinstance(tag, inline.Tag)],
            overdue=status == "open" and fields.get("due", "9999") < today.isoformat(),
            **fields,
        )


def _read_fields(text: str) -> tuple[str, dict[str, Any]]:
    """The text without its fields, and the fields. One that makes no sense stays in the text."""
    fields: dict[str, Any] = {}

    def take(found: re.Match[str]) -> str:
        if found["code"]:
            return found[0]
        if found["date"]:
            name, value = _DATE_SIGNS[found["date_sign"]], found["date"]
        elif found["priority"]:
            name, value = "priority", _PRIORITY_SIGNS[found["priority"]]
        elif found["recurrence"]:
            name, value = "recurrence", found["recurrence"].strip()
        else:
            name, value = _DATAVIEW_KEYS.get(found["key"].lower(), ""), found["value"].strip(" []")
        if name == "priority" and (value := value.lower()) not in PRIORITIES:
            return found[0]
        if not name or not value:
            return found[0]
        if name in _DATE_SIGNS.values():
            try:
                value = date.fromisoformat(value[:10]).isoformat()
            except ValueError:
                fields["has_invalid_date"] = True
                return found[0]
        fields.setdefault(name, value)
        return " "

    return " ".join(_FIELD.sub(take, _BLOCK_ID.sub("", text)).split()), fields


def _urgency(task: TaskItem) -> tuple[bool, int, int, str, int]:
    if task.status == "open":
        day = task.due or task.scheduled or task.start
        order = date.fromisoformat(day).toordinal() if day else date.max.toordinal()
    else:
        day = task.completed or task.cancelled
        order = -date.fromisoformat(day).toordinal() if day else 0
    return task.status != "open", order, PRIORITIES.index(task.priority), task.path, task.line


def find_task(note: Note, task: str | int, as_asked: set[Task]) -> Task:
    """The one task on this line, or with this text. Those not already `as_asked` are preferred."""
    if isinstance(task, int):
        found = [each for each in note.tasks if each.line == task]
    else:
        wanted = paths.fold(re.sub(r"^([-*+] )?\[.\] ", "", task.strip()))
        found = [each for each in note.tasks if wanted and wanted in paths.fold(each.text)]
        found = [each for each in found if paths.fold(each.text) == wanted] or found
        found = [each for each in found if each not in as_asked] or found[:1]
    if len(found) == 1:
        return found[0]
    listed = "; ".join(f"line {each.line}: {each.text[:80]}" for each in (found or note.tasks)[:10])
    problem = "several such tasks. Give one's line" if found else "no such task"
    raise EditRefused(f"{note.path} has {problem}." + (f" Its tasks: {listed}" if listed else ""))
