"""Ticks and unticks a task in a note's text, with its done date and its next occurrence.

The plugin writes the whole line anew. Here only the fields that change are touched.
"""

import re
from dataclasses import dataclass, field
from datetime import date

from vaultos.errors import EditRefused
from vaultos.vault import paths
from vaultos.vault.syntax.blocks import Task
from vaultos.vault.syntax.lists import list_items
from vaultos.vault.syntax.note import LINE_END, Note
from vaultos.vault.tasks.fields import (
    BLOCK_ID,
    Field,
    day_of,
    find_fields,
    read_by_plugin,
    written_date,
)
from vaultos.vault.tasks.item import day_in_name
from vaultos.vault.tasks.recurrence import parse_rule
from vaultos.vault.tasks.settings import STATUS_TYPES, Settings

_PLANNED = ("due", "scheduled", "start")  # the first of them that a task has leads its series
_UNREADABLE = "its rule is not one that Tasks reads, such as 'every 2 weeks on Friday'"


@dataclass
class Ticked:
    """A note's text after a tick, and what the person should be told."""

    text: str
    outcome: str = ""  # beyond the tick itself
    warnings: list[str] = field(default_factory=list)

    def ends_series(self, reason: str) -> None:
        self.warnings.append(f"The task's next occurrence was not added: {reason}.")


def is_as_asked(task: Task, done: bool, settings: Settings) -> bool:
    return STATUS_TYPES[settings.status(task.status).type] == ("done" if done else "open")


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


def tick(note: Note, task: Task, done: bool, settings: Settings, today: date) -> Ticked:
    """Tick or untick a task that is not yet so."""
    start = note.offset_of(task.line)
    line_end = LINE_END.search(note.text, start)
    end = line_end.start() if line_end else len(note.text)
    box = note.text.index("[", start)
    prefix, body = note.text[start:box], note.text[box + 3 : end]
    done_mark = settings.next_of_type(task.status, "DONE") or "x"
    mark = done_mark if done else _open(task.status, settings)
    fields = find_fields(body)
    ticked = Ticked("")
    if not _is_for_plugin(body, fields, done, settings):
        if done and not settings.admits(body) and _first(fields, "recurrence"):
            ticked.ends_series(f"the line lacks the global filter {settings.global_filter}")
        elif done and "🔁" in body:
            ticked.ends_series(_UNREADABLE)
        ticked.text = f"{note.text[:start]}{prefix}[{mark}]{note.text[box + 3 :]}"
        return ticked

    form = settings.format or _format_of(fields)
    own = _rewritten(body, dict.fromkeys(_closing_dates(body, fields), ""))
    if done and settings.sets_done:
        own = _appended(own, written_date("completed", today, form))
    lines = [f"{prefix}[{mark}]{own}"]
    if done:
        following = _next_body(note.path, body, settings, today, ticked)
        next_line = f"{prefix}[{_open(mark, settings)}]{following}"
        if _is_deleted(note, task, fields, ticked):
            lines.clear()
        if following is not None and next_line not in _neighbours(note, task):
            lines.insert(len(lines) if settings.recurs_below else 0, next_line)
    if not lines and line_end:
        end = line_end.end()
    newline = line_end or LINE_END.search(note.text)
    text = (newline[0] if newline else "\n").join(lines)
    ticked.text = note.text[:start] + text + note.text[end:]
    return ticked


def _is_for_plugin(body: str, fields: list[Field], done: bool, settings: Settings) -> bool:
    """Without the plugin, a tick is plain unless the task recurs, or an untick leaves a ✅ date."""
    if settings.installed:
        return bool(body.strip()) and settings.admits(body)
    if not done and any(each.name == "completed" and each.format == "emoji" for each in fields):
        return True
    return any(each.name == "recurrence" and parse_rule(each.value) for each in fields)


def _closing_dates(body: str, fields: list[Field]) -> list[Field]:
    """The task's own done and cancelled dates. One within a sentence is part of its words."""
    trailing = read_by_plugin(BLOCK_ID.sub("", body.rstrip()), fields, "")
    return [each for each in trailing if each.name in ("completed", "cancelled")]


def _open(symbol: str, settings: Settings) -> str:
    """The open status that follows this one."""
    following = settings.next_of_type(symbol, "TODO")
    return following or settings.next_of_type(symbol, "IN_PROGRESS") or " "


def _format_of(fields: list[Field]) -> str:
    return "dataview" if {each.format for each in fields} == {"dataview"} else "emoji"


def _first(fields: list[Field], name: str) -> Field | None:
    return next((each for each in fields if each.name == name), None)


def _next_body(path: str, body: str, settings: Settings, today: date, ticked: Ticked) -> str | None:
    """The text of the next occurrence, if there is one. What came of it is noted in `ticked`."""
    fields = find_fields(body)
    written = _first(fields, "recurrence")
    if not written or not (rule := parse_rule(written.value)):
        if written or "🔁" in body:
            ticked.ends_series(_UNREADABLE)
        return None
    if rule.unread:
        ticked.warnings.append(f"The rule '{written.value}' was read as '{rule}'.")
    planned = [found for name in _PLANNED if (found := _first(fields, name))]
    days = {each: day for each in planned if (day := day_of(each))}
    if wrong := [each.value for each in planned if each not in days]:
        ticked.ends_series(f"'{wrong[0]}' is not a date")
        return None

    dropped = ["id", "depends_on", "created"]
    if settings.drops_scheduled and any(each.name != "scheduled" for each in planned):
        dropped.append("scheduled")
    changes = {each: "" for each in fields if each.name in dropped}
    changes |= dict.fromkeys(_closing_dates(body, fields), "")
    days = {each: day for each, day in days.items() if each not in changes}
    named = None if planned else day_in_name(path, settings)
    leading = next(iter(days.values()), date.fromisoformat(named) if named else None)
    following = rule.after(today if rule.when_done or not leading else leading)
    if not following:
        ticked.ends_series(f"'{written.value}' has no later day")
        return None
    for each, day in days.items():
        ordinal = day.toordinal() + (following - (leading or day)).days
        moved = date.fromordinal(min(max(ordinal, 1), date.max.toordinal()))
        changes[each] = body[each.start : each.end].replace(each.value[:10], moved.isoformat(), 1)

    form = settings.format or _format_of(fields)
    trimmed = body.rstrip()
    body = _rewritten(BLOCK_ID.sub("", trimmed), changes) + body[len(trimmed) :]
    if settings.sets_created:
        dates = [each.start for each in find_fields(body) if each.name in _PLANNED]
        body = _appended(body, written_date("created", today, form), *dates[:1])
    if named:
        body = _appended(body, written_date("scheduled", following, form))
    name = next((each.name for each in days), "scheduled").replace("start", "to start")
    ticked.outcome = f"the next is {name} on {following}" if leading else "the next has no date"
    return body


def _is_deleted(note: Note, task: Task, fields: list[Field], ticked: Ticked) -> bool:
    """Whether `🏁 delete` removes the line. It does not if that would strand the lines below."""
    action = _first(fields, "on_completion")
    if not action or action.value.lower() != "delete":
        return False
    for item in list_items(note):
        if item.parent == task.line or item.line == task.line < item.end_line:
            ticked.warnings.append("The task was not deleted on completion: it has lines below it.")
            return False
    ticked.outcome = "; ".join(filter(None, ["it is deleted, as its line asks", ticked.outcome]))
    return True


def _neighbours(note: Note, task: Task) -> list[str]:
    """The lines above and below. After an untick, the next occurrence is already one of them."""
    lines = LINE_END.split(note.text)
    return lines[max(task.line - 2, 0) : task.line - 1] + lines[task.line : task.line + 1]


def _rewritten(body: str, changes: dict[Field, str]) -> str:
    """The text with those fields replaced. One that is removed takes the space before it along."""
    for each in sorted(changes, key=lambda each: -each.start):
        before, after = body[: each.start], body[each.end :]
        if not changes[each] and not after[:1].strip():
            before = before.rstrip(" \t")
        body = before + changes[each] + after
    return body


def _appended(body: str, addition: str, before: int | None = None) -> str:
    """The text with a field at its end, ahead of any block id, or else `before` that offset."""
    at = len(BLOCK_ID.sub("", body[:before].rstrip()).rstrip())
    return body[:at] + addition + body[at:]
