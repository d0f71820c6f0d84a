"""The vault's tasks, picked by status, dates, tags and folder."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from functools import cache

from vaultos.errors import NotFound, UsageError
from vaultos.vault import paths
from vaultos.vault.graph import Graph
from vaultos.vault.metadata import parts
from vaultos.vault.settings import local_now
from vaultos.vault.syntax import inline
from vaultos.vault.syntax.lists import ListItem
from vaultos.vault.tasks.days import Span, parse_span
from vaultos.vault.tasks.fields import PRIORITIES
from vaultos.vault.tasks.item import TaskItem, first_line, read_task
from vaultos.vault.tasks.settings import STATUS_TYPES, Settings, read_settings
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

STATUSES = ("open", "done", "cancelled", "all")

_PAST_DATES = ("created", "completed", "cancelled")
_LAST_DAY = re.compile(r"today|tomorrow|week|\d{1,4} ?(d|days?|w|weeks?)|\d{4}-?\d\d-?\d\d")


def find_tasks(
    vault: Vault,
    *,
    status: str = "",
    due: str = "",
    overdue: bool = False,
    tags: Sequence[str] = (),
    folder: str = "",
    dates: Mapping[str, str] | None = None,
    today: date | None = None,
    graph: Graph | None = None,
    quiet: bool = False,
) -> list[TaskItem]:
    """The tasks that match: open ones most urgent first, and finished ones latest first.

    `due` is the last day wanted (today, tomorrow, week, 3d, 2w or YYYY-MM-DD) or a range, such as
    `next week`. `dates` gives a day or a range for scheduled, start, happens, created, completed or
    cancelled. `status` is open by default, unless one of the last two is given. A task must have
    all `tags`, on its line or in its note's `tags` property. `folder` may also name one note.
    Unreadable notes and invalid dates are logged, unless `quiet`.
    """
    dates = {name: words for name, words in (dates or {}).items() if words}
    implied = {"completed": "done", "cancelled": "cancelled"}
    status = status or next((implied[name] for name in dates if name in implied), "open")
    if status not in STATUSES:
        raise UsageError(f"A task's status is one of {', '.join(STATUSES)}, not '{status}'.")
    today = today or local_now(vault).date()
    spans = {name: _span(name, words, today) for name, words in {**dates, "due": due}.items()}
    graph = graph or Graph(vault)
    settings = read_settings(vault)
    found = [
        read_task(path, item, settings, today)
        for path, item in _checkboxes(graph, settings, status, folder)
        if not tags or _has_tags(graph, path, item, tags)
    ]
    if not quiet:
        _warn(graph, found)
    for name, span in spans.items():
        if span:
            found = [task for task in found if _is_in(span, task, name)]
    return sorted((task for task in found if task.overdue or not overdue), key=_order)


def checkboxes(
    graph: Graph, settings: Settings, status: str, wanted: Callable[[str], bool]
) -> Iterator[tuple[str, ListItem]]:
    """The list items that are tasks of that status, in the notes that are `wanted`.

    The agent's records have none.
    """

    @cache
    def has_status(mark: str) -> bool:
        return status in ("all", STATUS_TYPES[settings.status(mark).type])

    for path in filter(paths.is_note, graph.files):
        if not (items := graph.part(parts.TASKS, path)):
            continue
        items = [item for item in items if has_status(item.status) and not item.in_comment]
        if items and not paths.is_record(path) and wanted(path):
            yield from ((path, item) for item in items if settings.admits(first_line(item)))


def is_everyday_note(vault: Vault, path: str) -> bool:
    """Whether it is none of a template, an excluded file, a skill and a job."""
    obsidian = vault.obsidian
    return not (
        obsidian.is_template(path) or obsidian.is_excluded(path) or paths.is_skill_or_job(path)
    )


def _warn(graph: Graph, tasks: list[TaskItem]) -> None:
    graph.warn_of_unreadable()
    if invalid := [f"{task.path}:{task.line}" for task in tasks if task.has_invalid_date]:
        others = f" and in {len(invalid) - 1} more" if invalid[1:] else ""
        log.warning("A task's date is not a valid YYYY-MM-DD, at %s%s.", invalid[0], others)


def _checkboxes(
    graph: Graph, settings: Settings, status: str, folder: str
) -> Iterator[tuple[str, ListItem]]:
    named = _named_notes(graph, folder) if (folder := paths.clean(folder)) else None

    def wanted(path: str) -> bool:
        return is_everyday_note(graph.vault, path) if named is None else path in named

    for path, item in checkboxes(graph, settings, status, wanted):
        if (text := first_line(item)) and not inline.has_placeholder(text):
            yield path, item


def _named_notes(graph: Graph, folder: str) -> set[str]:
    inside = {path for path in graph.files if paths.is_within(path, folder)}
    if not inside:
        if not (named := graph.resolver.resolve(folder)):
            raise NotFound(f"There is no folder or note '{folder}'. Give its path in the vault.")
        inside = {named}
    inside = {path for path in inside if not paths.is_record(path)}
    # Someone who names an excluded folder means to see it.
    return {path for path in inside if is_everyday_note(graph.vault, path)} or inside


def _has_tags(graph: Graph, path: str, item: ListItem, tags: Sequence[str]) -> bool:
    metadata = graph.metadata(path)
    present = [*item.tags, *(metadata.property_tags if metadata else ())]
    return all(inline.has_tag(present, tag) for tag in tags)


def _span(name: str, words: str, today: date) -> Span | None:
    if name not in ("due", "scheduled", "start", "happens", *_PAST_DATES):
        raise UsageError(f"A task has no date '{name}'.")
    if not words:
        return None
    span = parse_span(words, today, "past" if name in _PAST_DATES else "future")
    is_last_day = name == "due" and _LAST_DAY.fullmatch(words.strip().lower())
    return Span(last=span.last) if is_last_day else span


def _is_in(span: Span, task: TaskItem, name: str) -> bool:
    return any(map(span.holds, task.planned_days if name == "happens" else [getattr(task, name)]))


def _order(task: TaskItem) -> tuple[bool, int, int, str, int]:
    if task.status == "open":
        day = task.due or task.scheduled or task.start
        order = date.fromisoformat(day).toordinal() if day else date.max.toordinal()
    else:
        day = task.completed or task.cancelled
        order = -date.fromisoformat(day).toordinal() if day else 0
    return task.status != "open", order, PRIORITIES.index(task.priority), task.path, task.line
