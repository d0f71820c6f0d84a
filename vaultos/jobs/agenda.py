"""The agenda of a day or a range: events, tasks, birthdays and reminders, with their totals."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any, NamedTuple

from vaultos.calendars.reading import Events, span_of
from vaultos.errors import UsageError
from vaultos.jobs.job import job_paths, read_job
from vaultos.vault import paths
from vaultos.vault.anniversaries import Anniversary, find_anniversaries
from vaultos.vault.graph import Graph
from vaultos.vault.periodic import period_path
from vaultos.vault.settings import local_now
from vaultos.vault.tasks import TaskItem, find_tasks
from vaultos.vault.tasks.days import Span
from vaultos.vault.vault import Vault

MAX_TEXT_LENGTH = 160
MAX_COUNTED_SLOTS = 50

TITLES = {
    "overdue": "Overdue",
    "due": "Due",
    "scheduled": "Scheduled",
    "starting": "Starting",
    "daily_note": "Open in the day's note",
    "scheduled_earlier": "Scheduled earlier, still open",
    "anniversaries": "Birthdays and anniversaries",
    "reminders": "Reminders",
    "jobs": "Other jobs",
}
_REMINDER = "remind me"


class Entry(NamedTuple):
    """One line of the agenda."""

    when: str  # a day, or for a job a local time
    text: str
    path: str
    task: TaskItem | None = None

    def __str__(self) -> str:
        if task := self.task:
            return f"- [{task.mark}] {self.text}{task.details()}  {task.path}:{task.line}"
        return f"- {date.fromisoformat(self.when[:10]):%a} {self.when} {self.text}  {self.path}"

    def to_json(self) -> dict[str, Any]:
        line = self.task.line if self.task else None
        return {"when": self.when, "text": self.text, "path": self.path, "line": line}


class Section(NamedTuple):
    """The first entries of one kind, and how many there are."""

    entries: list[Entry]
    total: int


@dataclass
class Agenda:
    """What is on in a span of days."""

    span: Span
    sections: dict[str, Section]
    events: Events
    limit: int  # of the events shown; 0 for all
    next_anniversary: Entry | None = None  # if the span has none
    warnings: list[str] = field(default_factory=list)
    warned_of: list[str] = field(default_factory=list)  # the notes that the warnings name

    @property
    def title(self) -> str:
        return "Agenda for " + " to ".join(f"{day:%A} {day}" for day in dict.fromkeys(self.span))

    def lines(self) -> Iterator[tuple[str, list[str]]]:
        """Each line below the title, with the notes that it is from."""
        yield from self.events.lines(self.limit)
        for name, (entries, total) in self.sections.items():
            if total:
                count = f"{len(entries)} of {total}" if len(entries) < total else total
                yield f"{TITLES[name]} ({count}):", []
                yield from ((str(entry), [entry.path]) for entry in entries)
        if not any(total for _, total in self.sections.values()):
            yield "No dated tasks, birthdays or reminders.", []
        if entry := self.next_anniversary:
            yield f"Next birthday or anniversary:\n{entry}", [entry.path]
        is_cut = any(len(entries) < total for entries, total in self.sections.values())
        if is_cut or 0 < self.limit < len(self.events.items):
            yield "Raise the limit to see the rest.", []

    def __str__(self) -> str:
        return "\n".join([self.title, *(line for line, _ in self.lines())])

    def to_json(self) -> dict[str, Any]:
        return {
            "first": self.span.first.isoformat(),
            "last": self.span.last.isoformat(),
            "events": self.events.to_json(self.limit),
            **{
                name: {"total": total, "items": [entry.to_json() for entry in entries]}
                for name, (entries, total) in self.sections.items()
            },
            "next_anniversary": self.next_anniversary and self.next_anniversary.to_json(),
            "warnings": self.warnings,
        }


def make_agenda(
    vault: Vault,
    days: str = "today",
    limit: int = 10,
    profile: str | None = None,
    now: datetime | None = None,
    events: Events | None = None,
) -> Agenda:
    """The agenda, with at most `limit` entries of each kind (0 for all), and `profile`'s jobs."""
    now = now or local_now(vault)
    span = span_of(days, now.date())
    if limit < 0:
        raise UsageError("The limit is a count from 1, or 0 for all.")
    graph = Graph(vault)
    entries: dict[str, list[Entry]] = {name: [] for name in TITLES}
    daily_note = period_path(vault, "day", span.first) if span.first == span.last else ""
    tasks = find_tasks(vault, today=now.date(), graph=graph, quiet=True)
    for task in tasks:
        place = _place(task, span, now.date())
        if not place and task.path == daily_note and not task.planned_days:
            place = "daily_note", span.first.isoformat()
        if place:
            entries[place[0]].append(Entry(place[1], _clipped(task.description), task.path, task))
    yearly, unread = find_anniversaries(graph)
    entries["anniversaries"] = [_entry(each, day) for each in yearly for day in each.days_in(span)]
    broken = []
    for name, entry in _job_entries(vault, profile, span, now):
        if name:
            entries[name].append(entry)
        else:
            broken.append(entry.path)

    agenda = Agenda(span, {}, events or Events(), limit)
    for name, found in entries.items():
        found.sort(key=lambda entry: -entry.task.urgency if entry.task else 0)
        # What slipped lately matters more than what slipped a year ago.
        found.sort(key=lambda entry: entry.when, reverse=name in ("overdue", "scheduled_earlier"))
        agenda.sections[name] = Section(found[: limit or None], len(found))
    if not entries["anniversaries"]:
        coming = [_entry(each, day) for each in yearly if (day := each.next_from(span.last))]
        agenda.next_anniversary = _first_of(coming)
    misdated = dict.fromkeys(task.path for task in tasks if task.has_invalid_date)
    _warn(agenda, list(misdated), "Perhaps left out, as a task's date is not valid")
    _warn(agenda, unread, "Left out, as a birthday or anniversary is not YYYY-MM-DD or MM-DD")
    _warn(agenda, broken, "Left out, as the job has a mistake and will not run")
    _warn(agenda, list(graph.unreadable), "Left out, as the note cannot be read")
    return agenda


def _place(task: TaskItem, span: Span, today: date) -> tuple[str, str] | None:
    """The one section that an open task belongs in, and its day there."""
    holds_today = span.first <= today <= span.last
    if task.due and task.overdue and holds_today:
        return "overdue", task.due
    for name, day in (("due", task.due), ("scheduled", task.scheduled), ("starting", task.start)):
        if day and span.holds(day):
            return name, day
    if holds_today and task.scheduled and task.scheduled < span.first.isoformat():
        return "scheduled_earlier", task.scheduled
    return None


def _entry(anniversary: Anniversary, day: date) -> Entry:
    text = f"{paths.title_of(anniversary.path)}: {anniversary.kind}"
    if anniversary.year and (years := day.year - anniversary.year):
        text += f", {years} year{'s' * (years != 1)}"
    if day.day != anniversary.day:
        text += " (29 February)"
    return Entry(day.isoformat(), _clipped(text), anniversary.path)


def _first_of(entries: list[Entry]) -> Entry | None:
    """The earliest entry, which says how many others share its day."""
    if not entries:
        return None
    first = min(entries, key=lambda entry: entry.when)
    others = sum(entry.when == first.when for entry in entries) - 1
    return first._replace(text=f"{first.text}, and {others} more that day") if others else first


def _job_entries(
    vault: Vault, profile: str | None, span: Span, now: datetime
) -> Iterator[tuple[str, Entry]]:
    """Each job with a slot in the span, and its section. One with a mistake has no section."""
    for path in job_paths(vault, profile):
        job = read_job(vault, path)
        if not job.enabled:
            continue
        if job.problem:
            yield "", Entry("", "", path)
            continue
        if span.last.year == date.max.year or span.first.year == date.min.year:
            continue  # a time zone could push these off the calendar
        start = datetime.combine(span.first, time.min, now.tzinfo) - timedelta(seconds=1)
        end = datetime.combine(span.last, time.max, now.tzinfo)
        if not (slots := list(islice(job.schedule.between(start, end), MAX_COUNTED_SLOTS + 1))):
            continue
        is_reminder = job.is_reminder or job.prompt.lower().startswith(_REMINDER)
        reminder = job.prompt.partition("do nothing else:")[2] or job.prompt
        text = _clipped(" ".join(reminder.split()) if is_reminder else job.name)
        if len(slots) > 1:
            count = len(slots) if len(slots) <= MAX_COUNTED_SLOTS else f"over {MAX_COUNTED_SLOTS}"
            text += f" ({count} times: {_clipped(job.schedule.text)})"
        when = f"{slots[0].astimezone(now.tzinfo):%Y-%m-%d %H:%M}"
        yield "reminders" if is_reminder else "jobs", Entry(when, text, path)


def _warn(agenda: Agenda, notes: list[str], problem: str) -> None:
    if notes:
        others = f" and {len(notes) - 1} more" if notes[1:] else ""
        agenda.warnings.append(f"{problem}: {notes[0]}{others}.")
        agenda.warned_of.append(notes[0])


def _clipped(text: str) -> str:
    return text if len(text) <= MAX_TEXT_LENGTH else text[: MAX_TEXT_LENGTH - 1] + "…"
