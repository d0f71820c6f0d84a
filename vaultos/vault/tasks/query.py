"""Runs a query in the Tasks plugin's language: one instruction on each line."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from typing import Any

from vaultos.errors import NotFound, VaultosError
from vaultos.vault import paths
from vaultos.vault.engine.limits import MAX_SECONDS
from vaultos.vault.graph import Graph
from vaultos.vault.metadata import Metadata
from vaultos.vault.metadata.cache import query_clock
from vaultos.vault.periodic import find_note
from vaultos.vault.settings import local_now
from vaultos.vault.syntax.lists import ListItem
from vaultos.vault.tasks.boolean import Filter
from vaultos.vault.tasks.filters import Filters
from vaultos.vault.tasks.item import TaskItem, read_task
from vaultos.vault.tasks.listing import checkboxes, find_tasks
from vaultos.vault.tasks.ordering import (
    DEFAULT_ORDER,
    Grouper,
    Heading,
    Sorter,
    parse_grouper,
    parse_sorter,
)
from vaultos.vault.tasks.result import LAYOUT_PARTS, Group, TasksResult
from vaultos.vault.tasks.settings import Settings, read_settings
from vaultos.vault.tasks.statements import (
    MAX_QUERY_LENGTH,
    Expander,
    QueryError,
    Statement,
    file_defaults,
)
from vaultos.vault.vault import Vault

MAX_GROUP_LEVELS = 10
MAX_GROUPED_ROWS = 1_000_000

_MOST_NAMED = 3  # of the notes that cannot be read
_WRITTEN_BREAK = re.compile(r"\\n ?(not|done|due|happens|path|tags?|sort|group|limit|hide)\b")
_IGNORE_GLOBAL = "ignore global query"


def run_query(
    vault: Vault,
    text: str,
    this: str = "",
    graph: Graph | None = None,
    *,
    narrowed: Mapping[str, Any] | None = None,
    today: date | None = None,
) -> TasksResult:
    """Run a query as if it stood in a `tasks` block of the note `this`.

    `narrowed` holds arguments of `find_tasks`, which the tasks must match too. A query that cannot
    be run raises `QueryError`.
    """
    graph = graph or Graph(vault)
    today = today or local_now(vault).date()
    # A query is the plugin's own, so it has the plugin's defaults even where that is not installed.
    settings = replace(read_settings(vault), installed=True)
    note = _query_note(graph, this) if this else None
    query = _Query(settings, today, note.path if note else "")
    shared, own = _statements(text, settings, note)
    for statement in (*shared, *own):
        query.add(statement)

    # Most tasks are done and most queries want the rest, so spare reading the others.
    status = "open" if any(each.text.lower() == "not done" for each in (*shared, *own)) else "all"
    items = list(checkboxes(graph, settings, status, lambda path: not paths.is_skill_or_job(path)))
    tasks = [read_task(path, item, settings, today, strict=True) for path, item in items]
    query.filters.tasks = tasks
    places = None
    if narrowed and any(narrowed.values()):
        wanted = {**narrowed, "status": narrowed.get("status") or "all", "quiet": True}
        places = {(t.path, t.line) for t in find_tasks(vault, today=today, graph=graph, **wanted)}
    found, missed = [], []
    for task, (path, item) in zip(tasks, items, strict=True):
        if places is not None and (path, task.line) not in places:
            continue
        if query.matches(task):
            found.append(task)
        elif _may_hold_fields(task) and query.matches(read_task(path, item, settings, today)):
            missed.append(task)

    result = query.arrange(found)
    result.has_global_query = bool(shared)
    sources = [note.path] if note else []
    sources += [task.path for task in result.tasks]
    if query.filters.reads_dependencies:
        sources += [other.path for task in result.tasks for other in query.filters.related(task)]
    if missed:
        result.warnings.append(_unread_fields(missed))
        result.warned_of.append(missed[0].path)
    for path, error in list(graph.unreadable.items())[:_MOST_NAMED]:
        result.warnings.append(str(error))
        result.warned_of.append(path)
    if len(graph.unreadable) > _MOST_NAMED:
        result.warnings.append(f"In all, {len(graph.unreadable)} notes cannot be read.")
    result.sources = list(dict.fromkeys([*sources, *result.warned_of]))
    if result.layout.get("tree"):
        result.children = _children(graph, result.tasks)
    return result


def starts_with_filter(text: str) -> bool:
    """Whether the text's first line is plainly a filter, and so not words to search for."""
    lines = text.strip().splitlines()
    if len(text.split()) < 2 or len(text) > MAX_QUERY_LENGTH:
        return False
    filters = Filters(date.today(), "", "")
    try:
        filters.parse(lines[0].strip())
    except VaultosError:
        return False
    return not filters.remarks


class _Query:
    """The instructions of one query."""

    def __init__(self, settings: Settings, today: date, this: str) -> None:
        self.filters = Filters(today, settings.global_filter, this)
        self._global_filter = settings.global_filter
        self._today = today
        self._deadline = query_clock() + MAX_SECONDS
        self._tests: list[tuple[Statement, Filter]] = []
        self._sorters: list[Sorter] = []
        self._groupers: list[Grouper] = []
        self._limit: int | None = None
        self._group_limit: int | None = None
        self._skipped: set[str] = set()  # sort or group, if such a line was JavaScript
        self._layout: dict[str, bool] = {}
        self._explains = False
        self._meanings: list[str] = []
        self._warnings: list[str] = []

    def add(self, statement: Statement) -> None:
        try:
            self._add(statement)
        except VaultosError as error:
            raise statement.error(error) from None
        self._warnings += [f"{statement}: {remark}." for remark in self.filters.remarks]
        self.filters.remarks.clear()

    def _add(self, statement: Statement) -> None:
        words = " ".join(statement.text.lower().split())
        if _WRITTEN_BREAK.search(words) and not re.search("regex|function", words):
            raise QueryError("put a real line break between instructions, not the characters \\n")
        if words.startswith(("short", "full", "view list", _IGNORE_GLOBAL)):
            return  # short mode hides dates behind tooltips, which text does not have
        if words.startswith("explain"):
            self._explains = True
        elif found := re.match(r"(hide|show) (.*)", words):
            self._layout[_layout_part(found[2])] = found[1] == "show"
        elif found := re.match(r"(sort|group|view columns) by (.+)", words):
            self._add_order(statement, found[1], found[2])
        elif words.startswith("limit"):
            if not (found := re.match(r"limit (groups )?(?:to )?([0-9]{1,9})\b", words)):
                raise QueryError("write `limit 20`, or `limit groups 5` for each group")
            if found[1]:
                self._group_limit = int(found[2])
            else:
                self._limit = int(found[2])
            self._meanings.append(words)
        else:
            test = self.filters.parse(statement.text)
            self._tests.append((statement, test))
            self._meanings.append(test.meaning)

    def _add_order(self, statement: Statement, verb: str, words: str) -> None:
        kind = "sort" if verb == "sort" else "group"
        if words.startswith("function"):
            self._skipped.add(kind)
            self._warnings.append(
                f"{statement}: this is JavaScript and was not run, so the tasks are not "
                f"{kind}ed by it."
            )
            return
        if kind == "sort":
            self._sorters.append(parse_sorter(words, self._global_filter, self._today))
        elif len(self._groupers) == MAX_GROUP_LEVELS:
            raise QueryError(f"a query can have at most {MAX_GROUP_LEVELS} levels of groups")
        else:
            at = len(self._groupers) if verb == "group" else 0  # columns hold the other groups
            self._groupers.insert(at, parse_grouper(words, self._global_filter))
        if unread := set(words.split()[1:]) - {"reverse", "date", "asc", "ascending", *"123456789"}:
            self._warnings.append(
                f"{statement}: as in the plugin, '{min(unread)}' is ignored. A line names one "
                "field, and `reverse` turns it round."
            )
        self._meanings.append(f"{kind} by {words}")

    def matches(self, task: TaskItem) -> bool:
        self._check_time()
        for statement, test in self._tests:
            try:
                if not test.matches(task):
                    return False
            except VaultosError as error:
                raise statement.error(error) from None
        return True

    def arrange(self, tasks: list[TaskItem]) -> TasksResult:
        """Sort, limit and group the tasks."""
        defaults = [parse_sorter(name, self._global_filter, self._today) for name in DEFAULT_ORDER]
        for sorter in reversed([*self._sorters, *defaults]):
            self._check_time()
            tasks.sort(key=sorter.key, reverse=sorter.reverse)
        limit = None if "sort" in self._skipped else self._limit
        group_limit = None if self._skipped else self._group_limit
        if (limit, group_limit) != (self._limit, self._group_limit):
            self._warnings.append("A limit was not applied, as it would keep the wrong tasks.")
        groups = [
            Group(titles, members[: group_limit if titles else None], len(members))
            for titles, members in self._grouped(tasks[:limit])
        ]
        shown = {(task.path, task.line): task for group in groups for task in group.tasks}
        return TasksResult(
            list(shown.values()),
            groups,
            len(tasks),
            self._warnings,
            explanation=self._explanation() if self._explains else [],
            layout=self._layout,
        )

    def _grouped(self, tasks: list[TaskItem]) -> list[tuple[tuple[str, ...], list[TaskItem]]]:
        groups: list[tuple[tuple[str, ...], list[TaskItem]]] = [((), tasks)]
        for grouper in self._groupers:
            divided, rows = [], 0
            for titles, members in groups:
                under: dict[Heading, list[TaskItem]] = defaultdict(list)
                for task in members:
                    for heading in grouper.headings(task):
                        under[heading].append(task)
                        rows += 1
                    if rows > MAX_GROUPED_ROWS:
                        raise QueryError(
                            f"The groups hold more than {MAX_GROUPED_ROWS:,} rows. Group by less."
                        )
                for heading in sorted(under, reverse=grouper.reverse):
                    divided.append(((*titles, heading.title), under[heading]))
            groups = divided
        return groups

    def _explanation(self) -> list[str]:
        lines = [f"the line holds {self._global_filter}"] if self._global_filter else []
        lines += self._meanings
        return ["This query means:", *(f"  {line}" for line in lines or ["all tasks"]), ""]

    def _check_time(self) -> None:
        if query_clock() > self._deadline:
            raise QueryError(f"The query takes more than {MAX_SECONDS} seconds. Simplify it.")


def _query_note(graph: Graph, this: str) -> Metadata:
    path = find_note(graph.vault, this)
    if not (note := graph.metadata(path)):
        raise graph.unreadable.get(path) or NotFound(f"'{this}' is not a note. Give a note's path.")
    return note


def _statements(
    text: str, settings: Settings, note: Metadata | None
) -> tuple[list[Statement], list[Statement]]:
    """The global query's statements, and those of the note's properties and the query itself."""
    expander = Expander(settings.presets, note)
    own = expander.statements(file_defaults(note), " of the note's TQ_ properties") if note else []
    own += expander.statements(text)
    if any(statement.text.lower().startswith(_IGNORE_GLOBAL) for statement in own):
        return [], own
    origin = f" of the global query (skip it with `{_IGNORE_GLOBAL}`)"
    return expander.statements(settings.global_query, origin), own


def _layout_part(words: str) -> str:
    for part in LAYOUT_PARTS:
        if words.startswith(part):
            return part
    raise QueryError(f"it can hide or show only {', '.join(sorted(LAYOUT_PARTS))}")


def _may_hold_fields(task: TaskItem) -> bool:
    return not task.description.isascii() or "::" in task.description


def _unread_fields(missed: list[TaskItem]) -> str:
    others = f" and {len(missed) - 1} more" if missed[1:] else ""
    return (
        f"Left out, as in the plugin: {missed[0].path}:{missed[0].line}{others}. It reads fields "
        "only at the end of a line, in the format of its settings, and with plain dates."
    )


def _children(
    graph: Graph, tasks: list[TaskItem]
) -> dict[tuple[str, int], list[tuple[int, ListItem]]]:
    children = defaultdict(list)
    places = {(task.path, task.line) for task in tasks}
    for path in {task.path for task in tasks}:
        metadata = graph.metadata(path)
        ancestors: dict[int, list[int]] = {}  # the nearest first
        for item in metadata.items if metadata else ():
            ancestors[item.line] = [item.parent, *ancestors.get(item.parent, ())]
            for depth, line in enumerate(ancestors[item.line], 1):
                if (path, line) in places and not item.in_comment:
                    children[path, line].append((depth, item))
    return dict(children)
