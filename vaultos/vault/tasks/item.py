"""One task, and how it is read from a note's list item."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

from vaultos.vault import paths
from vaultos.vault.obsidian import moment
from vaultos.vault.syntax.lists import ListItem
from vaultos.vault.tasks.fields import BLOCK_ID, DATES, Field, day_of, find_fields, read_by_plugin
from vaultos.vault.tasks.settings import STATUS_TYPES, Settings

_PRIORITY_SCORES = {
    "highest": 9.0,
    "high": 6.0,
    "medium": 3.9,
    "normal": 1.95,
    "low": 0.0,
    "lowest": -1.8,
}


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
    invalid_dates: tuple[str, ...] = ()  # the names of those fields
    status_name: str = ""
    status_type: str = ""
    id: str | None = None
    depends_on: tuple[str, ...] = ()
    on_completion: str | None = None
    parent: int = 0  # the line of the list item above it
    urgency: float = 0.0

    def __str__(self) -> str:
        return f"[{self.mark}] {self.description}{self.details()}  {self.path}:{self.line}"

    def details(self) -> str:
        """Its dates, priority and recurrence in brackets, with a space before them."""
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
        return f" ({', '.join(details)})" if details else ""

    @property
    def planned_days(self) -> list[str]:
        """Its start, scheduled and due dates: the days on which the plugin says it "happens"."""
        return [day for day in (self.start, self.scheduled, self.due) if day]


def first_line(item: ListItem) -> str:
    return item.text.partition("\n")[0]


def read_task(
    path: str, item: ListItem, settings: Settings, today: date, strict: bool = False
) -> TaskItem:
    """The task of a list item. If `strict`, it has only the fields that the plugin would read."""
    text = first_line(item)
    body = BLOCK_ID.sub("", text)
    fields = find_fields(body)
    if strict:
        fields = read_by_plugin(body, fields, settings.format)
    description, values = _without_fields(body, fields)
    if settings.hides_global_filter and settings.global_filter:
        description = " ".join(w for w in description.split() if w != settings.global_filter)
    if settings.dates_from_names and not any(f.name in DATES[:3] for f in fields):
        values["scheduled"] = day_in_name(path, settings)
    status = settings.status(item.status)
    is_open = STATUS_TYPES[status.type] == "open"
    return TaskItem(
        path=path,
        line=item.line,
        status=STATUS_TYPES[status.type],
        mark=item.status,
        text=text,
        description=description,
        heading=item.section,
        tags=list(item.tags),
        overdue=is_open and "due" in values and values["due"] < today.isoformat(),
        has_invalid_date="invalid_dates" in values,
        status_name=status.name,
        status_type=status.type,
        parent=item.parent,
        urgency=_urgency(values, today),
        **values,
    )


def _without_fields(text: str, fields: list[Field]) -> tuple[str, dict[str, Any]]:
    """The text without its fields, and their values. A date that makes no sense stays in it."""
    values: dict[str, Any] = {}
    pieces, at = [], 0
    for each in fields:
        value: object = each.value
        if each.name in DATES:
            if not (day := day_of(each)):
                values["invalid_dates"] = (*values.get("invalid_dates", ()), each.name)
                continue
            value = day.isoformat()
        elif each.name == "depends_on":
            value = tuple(each.value.replace(",", " ").split())
        values.setdefault(each.name, value)
        pieces.append(text[at : each.start])
        at = each.end
    return " ".join(" ".join([*pieces, text[at:]]).split()), values


def day_in_name(path: str, settings: Settings) -> str | None:
    """The day that a note's name gives to its undated tasks, if the settings ask for that."""
    if not settings.dates_from_names:
        return None
    folders, name = settings.name_folders, paths.title_of(path)
    if folders and not any(paths.is_within(paths.folder_of(path), each) for each in folders):
        return None
    if pattern := settings.name_format:
        with suppress(ValueError):
            when = moment.parse_moment(name, pattern, datetime.now(), settings.name_locale)
            spelled = moment.format_moment(when, pattern, settings.name_locale)
            if paths.fold(spelled) == paths.fold(name):
                return when.date().isoformat()
    if found := re.search(r"\d{4}-\d\d-\d\d", name) or re.search(r"\d{8}", name):
        with suppress(ValueError):
            return date.fromisoformat(found[0]).isoformat()
    return None


def _urgency(values: dict[str, Any], today: date) -> float:
    """The plugin's score. A due date counts from two weeks before it to one week after."""
    score = _PRIORITY_SCORES[values.get("priority", "normal")]
    if due := values.get("due"):
        days_late = min(max((today - date.fromisoformat(due)).days, -14), 7)
        score += 12 * (0.2 + 0.8 * (days_late + 14) / 21)
    if (scheduled := values.get("scheduled")) and scheduled <= today.isoformat():
        score += 5
    if (start := values.get("start")) and start > today.isoformat():
        score -= 3
    return round(score, 5)
