"""Runs a Dataview query: finds its rows, passes them through each clause, and fills its columns."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from vaultos.errors import NotFound
from vaultos.vault import paths
from vaultos.vault.dataview import sources
from vaultos.vault.dataview.advice import warnings_for
from vaultos.vault.dataview.evaluate import Compiled, Compiler, Fields
from vaultos.vault.dataview.operators import OPERATORS
from vaultos.vault.dataview.pages import Item, Pages, Task
from vaultos.vault.dataview.result import TASK_COLUMNS, QueryResult, ShownItem
from vaultos.vault.dataview.syntax import Clause, Mistake, Query, Term, parse
from vaultos.vault.dataview.values import Extended, sort_key, to_json, type_of
from vaultos.vault.engine import limits
from vaultos.vault.engine.limits import ITEM_SIZE, QueryError, WrongValue
from vaultos.vault.engine.result import MAX_WARNINGS, Faults, cell
from vaultos.vault.engine.rows import find_file
from vaultos.vault.engine.tree import Node
from vaultos.vault.graph import Graph
from vaultos.vault.settings import local_now
from vaultos.vault.vault import Vault

_STEPS_PER_MEMBER = 200  # that a group may take beyond a single row's
_ROW_SIZE = 50  # what a row that FLATTEN makes counts as, in characters
_NULL_IS_LESS = (
    "rows that lack a value were kept, since null is less than everything. "
    "To leave them out, write WHERE field AND field < ..."
)


def run_query(
    vault: Vault,
    text: str,
    this: str = "",
    graph: Graph | None = None,
    *,
    now: datetime | None = None,
) -> QueryResult:
    """Run a TABLE, LIST, TASK or CALENDAR query. `this` names the note that it stands in.

    Give a `graph` of the same vault to share it among several queries.
    """
    try:
        query = parse(text)
        own_graph = graph or Graph(vault)
        if this and not (found := find_file(own_graph, this)):
            raise NotFound(f"There is no note '{this}' for `this`. Check its path.")
        result = _Run(query, Pages(own_graph, now or local_now(vault), this and found)).result()
    except Mistake:
        raise
    except (QueryError, RecursionError) as error:
        problem = error if isinstance(error, QueryError) else "it is nested too deep"
        quoted = error.sources if isinstance(error, QueryError) else ()
        raise QueryError(f"The query cannot be run: {problem}.", quoted) from None
    if graph is None:
        own_graph.warn_of_unreadable()
    return result


class Group(NamedTuple):
    """The rows that share one value of GROUP BY."""

    key: Any
    rows: list["Row"]
    size: int  # of all the rows within it, however deep


class Row:
    """A note, a task or a group on its way through the clauses."""

    __slots__ = ("consulted", "fields", "group", "path")

    def __init__(
        self, fields: Fields, path: str, group: Group | None = None, consulted: tuple[str, ...] = ()
    ) -> None:
        self.fields = fields
        self.path = path  # for a group, that of its first row
        self.group = group
        self.consulted = consulted  # the other notes that have given it a value


def _within(rows: list[Row]) -> Iterator[Row]:
    """The rows and all that their groups hold. A group that FLATTEN has repeated counts once."""
    seen = set()
    for row in rows:
        yield row
        if row.group and id(row.group) not in seen:
            seen.add(id(row.group))
            yield from _within(row.group.rows)


class _Run:
    """One run of one query."""

    def __init__(self, query: Query, pages: Pages) -> None:
        self.query, self.pages, self.budget = query, pages, pages.budget
        self.compiler = Compiler(pages, query.text)
        self.faults = Faults()
        self.quoted: dict[str, list[str]] = {}  # by problem, the notes that its first row drew on
        self.group_names: list[str] = []  # the outermost first

    def result(self) -> QueryResult:
        query, pages = self.query, self.pages
        steps = [self.step(clause) for clause in query.clauses]
        columns = [self.compiler.compile(term.tree) for term in query.columns]
        selected = sources.select(pages, query.source)
        named = [pages.this, *pages.consulted]
        rows = self.first_rows(selected)
        uncut: list[Row] | None = None  # the rows before the closing LIMIT
        for clause, step in zip(query.clauses, steps, strict=True):
            if clause.keyword == "LIMIT":
                uncut = rows if uncut is None else uncut
            elif clause.keyword != "SORT":
                uncut = None
            rows = step(rows)
        cut = self.count(uncut) - self.count(rows) if uncut else 0
        items: list[ShownItem] = []
        if query.kind == "TASK":
            titles, table = self.task_table(rows, items)
        else:
            titles, rows, table = self.table(rows, columns)
        pages.consulted.clear()
        advice = list(warnings_for(query, pages, selected))
        drawn = list(_within(rows))
        found = list(dict.fromkeys(row.path for row in drawn))
        followed = {path for row in drawn for path in row.consulted}
        followed |= self.compiler.consulted | pages.consulted
        followed.update(*list(self.quoted.values())[:MAX_WARNINGS])
        named += [*found, *self.faults.named(), *sorted(followed)]
        return QueryResult(
            columns=titles,
            rows=table,
            total=len(table) + cut,
            warnings=[*dict.fromkeys(advice), *pages.remarks, *self.faults.warnings()],
            paths=found,
            sources=list(dict.fromkeys(filter(None, named))),
            kind=query.kind,
            items=items,
        )

    def first_rows(self, selected: list[str]) -> list[Row]:
        rows = []
        for path in selected:
            page = self.pages.page(path)
            if self.query.kind == "TASK":
                tasks = page.list_items(only_tasks=True) if page is not None else ()
                rows += [Row(Task(item), path) for item in tasks]
            elif page is not None:
                rows.append(Row(page, path))
            elif not paths.is_note(path):
                rows += [Row(line, path) for line in sources.csv_rows(self.pages, path)]
        return rows

    def count(self, rows: list[Row]) -> int:
        """How many rows of the result these make. A TASK query has one for each task."""
        if self.query.kind != "TASK":
            return len(rows)
        return sum(row.group.size if row.group else 1 for row in rows)

    def each(
        self, label: str, rows: list[Row], work: Callable[[Row], Any], keeps: bool = True
    ) -> Iterator[tuple[Row, Any]]:
        """Each row with what `work` gives for it.

        As in Dataview, a row for which it fails is left out, and the query fails if all do.
        """
        budget, consulted = self.budget, self.pages.consulted
        consulted.clear()
        problems = []
        for row in rows:
            budget.start_row(row.group.size * _STEPS_PER_MEMBER if row.group else 0)
            try:
                value = work(row)
            except (WrongValue, ArithmeticError, ValueError, OSError) as error:
                problem = (
                    error if isinstance(error, WrongValue) else "a number or a date is out of range"
                )
                problems.append(str(problem))
                self.faults.add(f"{label} left out a row: {problem}", row.path)
                if str(problem) not in self.quoted:
                    drawn = (
                        path for each in _within([row]) for path in (each.path, *each.consulted)
                    )
                    self.quoted[str(problem)] = [*drawn, *consulted, *self.compiler.consulted]
                consulted.clear()
                continue
            if consulted:
                budget.keep(len(consulted) + len(row.consulted))
                row.consulted = tuple(consulted.union(row.consulted))
                consulted.clear()
            if keeps and budget.steps:
                budget.keep(budget.steps * ITEM_SIZE)
            yield row, value
        if rows and len(problems) == len(rows):
            quoted = [path for path in (self.pages.this, *self.quoted[problems[0]]) if path]
            raise QueryError(f"{label} fails for every row: {problems[0]}", quoted)

    def step(self, clause: Clause) -> Callable[[list[Row]], list[Row]]:
        term = clause.terms[0]
        label = f"`{clause.keyword} {', '.join(each.name for each in clause.terms)[:60]}`"
        if clause.keyword == "WHERE":
            return self.where(label, term.tree)
        values = [self.compiler.compile(each.tree) for each in clause.terms]
        match clause.keyword:
            case "SORT":
                return lambda rows: self.sort(label, clause.terms, values, rows)
            case "GROUP BY":
                return lambda rows: self.group(label, term.name, values[0], rows)
            case "FLATTEN":
                return lambda rows: self.flatten(label, term.name, values[0], rows)
        return lambda rows: self.limit(label, values[0], rows)

    def where(self, label: str, tree: Node) -> Callable[[list[Row]], list[Row]]:
        lacking: list[bool] = []  # whether the current row passed a test by having no value
        tests = [self.test(part, lacking) for part in _conjuncts(tree)]

        def passes(row: Row) -> bool:
            lacking.clear()
            for test in tests:
                if not test(row.fields):
                    return False
            if lacking:
                self.pages.remarks[_NULL_IS_LESS] = None
            return True

        return lambda rows: [row for row, kept in self.each(label, rows, passes, False) if kept]

    def test(self, node: Node, lacking: list[bool]) -> Compiled:
        """One condition of WHERE. A comparison takes note of operands that mislead."""
        if node.kind != "binary" or node.value not in ("<", "<=", ">", ">=", "="):
            return self.compiler.compile(node)
        pages, operator = self.pages, OPERATORS[node.value]
        left, right = map(self.compiler.compile, node.children)

        def comparison(fields: Fields) -> Any:
            first, second = left(fields), right(fields)
            if type(first) is not type(second):
                if first is None and node.value[0] == "<":
                    lacking.append(True)
                elif type(first) is datetime and node.children[1].kind == "literal" and second:
                    kind = type_of(second)
                    pages.remarks[f"a date is compared with a {kind}: write it as date(...)"] = None
            return operator(pages, first, second)

        return comparison

    def sort(
        self, label: str, terms: list[Term], values: list[Compiled], rows: list[Row]
    ) -> list[Row]:
        def keys(row: Row) -> list[Any]:
            return [sort_key(value(row.fields), self.budget) for value in values]

        keyed = list(self.each(label, rows, keys))
        for at, term in reversed(list(enumerate(terms))):
            keyed.sort(key=lambda pair: pair[1][at], reverse=term.descending)
        return [row for row, _ in keyed]

    def group(self, label: str, name: str, value: Compiled, rows: list[Row]) -> list[Row]:
        def keyed(row: Row) -> tuple[Any, Any]:
            key = value(row.fields)
            return sort_key(key, self.budget), key

        found: dict[Any, tuple[Any, list[Row]]] = {}
        for row, (order, key) in self.each(label, rows, keyed):
            found.setdefault(order, (key, []))[1].append(row)
        self.group_names.insert(0, name)
        groups = []
        for key, members in map(found.__getitem__, sorted(found)):
            fields = {"key": key, "rows": [row.fields for row in members], name: key}
            size = sum(row.group.size if row.group else 1 for row in members)
            groups.append(
                Row(fields, members[0].path, Group(key, members, min(size, limits.MAX_ROWS)))
            )
        return groups

    def flatten(self, label: str, name: str, value: Compiled, rows: list[Row]) -> list[Row]:
        lists, count = [], 0
        for row, found in self.each(label, rows, lambda row: value(row.fields)):
            lists.append((row, found if isinstance(found, list) else [found]))
            limits.check_rows(count := count + len(lists[-1][1]), f"{label} makes")
        self.budget.keep(count * _ROW_SIZE)
        return [
            Row(Extended(row.fields, name, item), row.path, row.group, row.consulted)
            for row, items in lists
            for item in items
        ]

    def limit(self, label: str, value: Compiled, rows: list[Row]) -> list[Row]:
        def amount(row: Row) -> int:
            if type_of(count := value(row.fields)) != "number":
                raise QueryError(f"{label} needs a number, not a value of type {type_of(count)}")
            return int(count)

        [(_, count)] = self.each(label, [Row({}, "")], amount)
        return rows[:count]

    def id_title(self) -> str:
        return self.pages.setting("tableIdColumnName", "File")

    def table(
        self, rows: list[Row], columns: list[Compiled]
    ) -> tuple[list[str], list[Row], list[list[Any]]]:
        """The titles, the rows that could be worked out, and their values."""
        query, budget = self.query, self.budget
        is_calendar = query.kind == "CALENDAR"
        shows_id = query.shows_id or (query.kind == "LIST" and not columns)

        def values(row: Row) -> list[Any]:
            fields = row.fields
            found = [column(fields) for column in columns]
            if is_calendar and not isinstance(found[0], datetime | None):
                raise WrongValue(f"a value of type {type_of(found[0])} is not a date")
            if shows_id:
                found.insert(0, row.group.key if row.group else self.pages.link_to(row.path))
            return [to_json(value, budget) for value in found]

        filled = list(self.each(query.kind, rows, values))
        if is_calendar:
            filled = [(row, found) for row, found in filled if found[1]]
        titles = [*self.group_names, self.id_title()][:shows_id] + [t.name for t in query.columns]
        return titles, [row for row, _ in filled], [found for _, found in filled]

    def task_table(
        self, rows: list[Row], items: list[ShownItem]
    ) -> tuple[list[str], list[list[Any]]]:
        """The titles, and a row for each task. What is to be shown is added to `items`."""
        limits.check_rows(self.count(rows))
        table = []
        for keys, members in self.task_groups(rows, []):
            title = " > ".join(cell(key) or "(none)" for key in keys)
            tasks = [(_item_of(row.fields), row.fields.get("visual")) for row in members]
            found = {(task.page.path, task.item.line) for task, _ in tasks}
            shown = set()
            for task, visual in tasks:
                path, item = task.page.path, task.item
                text = visual if isinstance(visual, str) else item.text
                self.budget.keep(len(text) + _ROW_SIZE)
                table.append([*keys, str(self.pages.link_to(path)), item.line, item.status, text])
                if (path, item.line) not in shown and not _has_ancestor(task, found):
                    shown.add((path, item.line))
                    items += self.shown(task, text, 0, title)
        return [*self.group_names, self.id_title(), *TASK_COLUMNS], table

    def task_groups(
        self, rows: list[Row], keys: list[Any]
    ) -> Iterator[tuple[list[Any], list[Row]]]:
        if not rows or not rows[0].group:
            yield keys, rows
        for group in filter(None, (row.group for row in rows)):
            self.budget.start_row()
            yield from self.task_groups(group.rows, [*keys, to_json(group.key, self.budget)])

    def shown(self, item: Item, text: str, depth: int, group: str) -> Iterator[ShownItem]:
        self.budget.keep(len(text) + _ROW_SIZE)
        own = item.item
        yield ShownItem(item.page.path, own.line, own.status, text, own.first_line, depth, group)
        for child in item.children():
            yield from self.shown(child, child.item.text, depth + 1, group)


def _conjuncts(node: Node) -> list[Node]:
    if node.kind == "binary" and node.value == "&":
        return [part for child in node.children for part in _conjuncts(child)]
    return [node]


def _item_of(fields: Fields) -> Item:
    while isinstance(fields, Extended):
        fields = fields.base
    assert isinstance(fields, Task)
    return fields.item


def _has_ancestor(task: Item, found: set[tuple[str, int]]) -> bool:
    line = task.item.parent
    while line and (task.page.path, line) not in found:
        line = task.page.parent_of(line)
    return bool(line)
