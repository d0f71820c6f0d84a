"""Runs one view of a Base: filter, sort, limit, group and summarise."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from vaultos.errors import NotFound
from vaultos.vault import paths
from vaultos.vault.bases import definition, values
from vaultos.vault.bases.definition import BaseError, Formulas, Order, View, summaries_of
from vaultos.vault.bases.evaluate import Compiled, Evaluator
from vaultos.vault.bases.functions import FileValues
from vaultos.vault.engine.limits import QueryError, WrongValue
from vaultos.vault.engine.result import Faults, Result, cell, table
from vaultos.vault.engine.rows import find_file
from vaultos.vault.engine.tree import Node
from vaultos.vault.graph import Graph
from vaultos.vault.settings import local_now
from vaultos.vault.vault import Vault


@dataclass(frozen=True)
class Column:
    """One column of a result."""

    id: str  # file.name, formula.total, or a property's name
    title: str
    summary: str = ""  # the name of its summary


@dataclass(frozen=True)
class BaseRow:
    """One file's row in a result."""

    path: str
    values: dict[str, Any]  # by column id


@dataclass(frozen=True)
class Group:
    """A run of rows that share the value of the view's `groupBy`."""

    value: Any
    count: int  # rows follow each other in the order of their groups
    summaries: dict[str, Any]


@dataclass(frozen=True)
class BaseResult(Result[Column, BaseRow]):
    """The rows of one view."""

    path: str
    view: str
    views: list[str]
    this: str
    group_by: Column | None
    groups: list[Group]
    summaries: dict[str, Any]  # by column id

    def to_json(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "view": self.view,
            "views": self.views,
            "this": self.this,
            "columns": [asdict(column) for column in self.columns],
            "rows": [{"path": row.path, "values": row.values} for row in self.rows],
            "total": self.total,
            "group_by": asdict(self.group_by) if self.group_by else None,
            "groups": [asdict(group) for group in self.groups],
            "summaries": self.summaries,
            "warnings": self.warnings,
        }

    def sections(self) -> list[tuple[str, list[BaseRow], dict[str, Any]]]:
        """Each group's title, rows and summaries. Without groups, one with no title."""
        if not self.group_by or not self.rows:
            return [("", self.rows, self.summaries)]
        sections, at = [], 0
        for group in self.groups:
            title = f"{self.group_by.title}: {cell(group.value) or '(none)'}"
            sections.append((title, self.rows[at : at + group.count], group.summaries))
            at += group.count
        return sections

    def describe(self, summaries: dict[str, Any]) -> str:
        columns = (column for column in self.columns if column.id in summaries)
        return "; ".join(f"{c.summary} of {c.title}: {cell(summaries[c.id])}" for c in columns)

    def footer(self) -> str:
        count = f"{self.count()} in the view '{self.view}'"
        return "; ".join(filter(None, [count, self.describe(self.summaries)]))

    def __str__(self) -> str:
        """The result as Markdown tables."""
        parts = []
        for title, rows, summaries in self.sections():
            titles = ["path", *(column.title for column in self.columns)]
            text = table(titles, ([row.path, *row.values.values()] for row in rows)) if rows else ""
            parts += [f"## {title}", text, self.describe(summaries)] if title else [text]
        return "\n\n".join(filter(None, [*parts, self.footer()]))


def evaluate_base(
    vault: Vault,
    path: str,
    view: str = "",
    this: str = "",
    *,
    now: datetime | None = None,
    graph: Graph | None = None,
) -> BaseResult:
    """Evaluate one view of a Base.

    `path` names a `.base` file or a note that holds a Base, and may end in `#View`. `view` is a
    name or a number; the default is the first. `this` defaults to `path`.
    """
    graph = graph or Graph(vault)
    name, _, named_view = path.strip().removeprefix("!").strip("[]").partition("#")
    path = _find(graph, [f"{name}.base", name] if "." not in name else [name, f"{name}.base"])
    views = definition.views_in(graph, path)
    chosen = definition.choose(views, view or named_view, path)
    return evaluate_view(graph, path, views, chosen, _find(graph, [this]) if this else path, now)


def evaluate_view(
    graph: Graph, path: str, views: list[View], chosen: View, this: str, now: datetime | None = None
) -> BaseResult:
    """Evaluate one of the views that the file at `path` holds."""
    files = FileValues(graph, now or local_now(graph.vault))
    try:
        result = _Query(files, chosen, this).run(path, [view.name for view in views])
    except (QueryError, RecursionError) as error:
        problem = error if isinstance(error, QueryError) else "its formulas are nested too deep"
        raise BaseError(f"{chosen.source}, view '{chosen.name}': {problem}.") from error
    graph.warn_of_unreadable()
    return result


def _find(graph: Graph, names: list[str]) -> str:
    if found := find_file(graph, *names):
        return found
    raise NotFound(f"There is no Base or note '{min(names, key=len)}'. Check its path.")


class _Query:
    """One evaluation of one view."""

    def __init__(self, files: FileValues, view: View, this: str) -> None:
        self.files, self.view = files, view
        formulas = Formulas(definition.table(view.base, "formulas"))
        self.evaluator = Evaluator(files, formulas, this)
        condition = view.filter(formulas)
        self.filter = self.evaluator.compile(condition)
        self.summaries = {
            column: (name, self.evaluator.compile(tree))
            for column, (name, tree) in summaries_of(view, formulas).items()
        }
        self.columns = list(dict.fromkeys([*view.columns(), *self.summaries]))
        self.sort = view.orders("sort")
        self.group_by = next(iter(view.orders("groupBy")), None)
        ordered = [order.column for order in (*self.sort, self.group_by) if order]
        self.cells = {
            c: self.evaluator.compile(definition.column_tree(c, formulas))
            for c in ("file.name", *self.columns, *ordered)
        }
        used = (node for tree in (condition, *formulas.used()) for node in tree.walk())
        self.uses_this = Node("name", "this") in used
        self.consulted: dict[str, set[str]] = defaultdict(set)  # by row
        self.known: dict[str, dict[str, Any]] = defaultdict(dict)  # by column, then row
        self.faults = Faults()

    def run(self, path: str, views: list[str]) -> BaseResult:
        rows = self.matching()
        for order in reversed([*self.sort, Order("file.name", False)]):
            rows = _sorted(rows, self.values_in(order.column, rows), order.descending)
        total, rows = len(rows), rows[: self.view.limit()]
        groups = self.grouped(rows, self.group_by) if self.group_by else []
        if self.group_by:
            rows = [row for _, members in groups for row in members]
        return BaseResult(
            path=path,
            view=self.view.name,
            views=views,
            this=self.evaluator.this,
            columns=[self.column(column) for column in self.columns],
            rows=self.rows(rows),
            total=total,
            group_by=self.column(self.group_by.column) if self.group_by else None,
            groups=[
                Group(values.to_json(value), len(members), self.summarise(members))
                for value, members in groups
            ],
            summaries=self.summarise(rows),
            warnings=self.warnings(),
            paths=rows,
            sources=self.sources(path, rows),
        )

    def matching(self) -> list[str]:
        graph = self.files.graph
        shown = [path for path in graph.files if not graph.vault.obsidian.is_excluded(path)]
        passed = self.evaluate("the filter", self.filter, shown)
        return [path for path, value in zip(shown, passed, strict=True) if values.truthy(value)]

    def grouped(self, rows: list[str], order: Order) -> list[tuple[Any, list[str]]]:
        by_value: dict[object, tuple[Any, list[str]]] = {}
        for row, value in zip(rows, self.values_in(order.column, rows), strict=True):
            value = None if values.is_empty(value) else value
            by_value.setdefault(values.identity(values.as_list(value)), (value, []))[1].append(row)
        groups = list(by_value.values())
        groups = _sorted(groups, [value for value, _ in groups], order.descending)
        if not isinstance(listed := self.view.settings.get("groupOrder"), list):
            return groups
        places = (
            (next((at for at, wanted in enumerate(listed) if values.equal(g[0], wanted)), -1), g)
            for g in groups
        )
        return [group for at, group in sorted(places, key=lambda pair: pair[0]) if at >= 0]

    def column(self, column: str) -> Column:
        summary = self.summaries[column][0] if column in self.summaries else ""
        return Column(column, self.view.title(column), summary)

    def rows(self, rows: list[str]) -> list[BaseRow]:
        columns = [map(values.to_json, self.values_in(column, rows)) for column in self.columns]
        return [
            BaseRow(path, dict(zip(self.columns, cells, strict=True)))
            for path, *cells in zip(rows, *columns, strict=True)
        ]

    def summarise(self, rows: list[str]) -> dict[str, Any]:
        found = {}
        for column, (name, summary) in self.summaries.items():
            label, cells = f"the summary {name}", self.values_in(column, rows)
            [value] = self.evaluate(label, summary, [self.evaluator.this], values=cells)
            found[column] = values.to_json(value)
        return found

    def values_in(self, column: str, rows: list[str]) -> list[Any]:
        known = self.known[column]
        due = [path for path in rows if path not in known]
        known.update(zip(due, self.evaluate(column, self.cells[column], due), strict=True))
        return [known[path] for path in rows]

    def evaluate(
        self, label: str, compiled: Compiled, rows: list[str], **variables: Any
    ) -> Iterator[Any]:
        """The expression's value for each row. Where a value does not fit, it is empty."""
        consulted, start_row = self.files.consulted, self.files.budget.start_row
        for path in rows:
            start_row()
            value = None
            try:
                value = compiled(path, variables)
            except WrongValue as error:
                self.faults.add(f"{label}: {error}", path)
            except (ArithmeticError, ValueError, OSError):
                self.faults.add(f"{label}: a number or a date is out of range", path)
            consulted.discard(path)
            if consulted:
                self.consulted[path] |= consulted
                consulted.clear()
            yield value

    def sources(self, path: str, rows: list[str]) -> list[str]:
        named = [path, self.view.source, self.evaluator.this, *rows, *self.faults.named()]
        followed = {other for row in named for other in self.consulted.get(row, ())}
        followed |= self.evaluator.consulted_for_this
        return list(dict.fromkeys([*named, *sorted(followed)]))

    def warnings(self) -> list[str]:
        warnings = self.faults.warnings()
        if self.uses_this and not paths.is_note(self.evaluator.this):
            warnings.append(
                f"this view uses `this`, which is now {self.evaluator.this}. "
                "Name a note with --this to see what the view shows there."
            )
        return warnings


def _sorted(items: list[Any], keys: list[Any], descending: bool) -> list[Any]:
    """Sort the items by their values. Empty values come last in either direction."""
    filled = [at for at, key in enumerate(keys) if not values.is_empty(key)]
    filled.sort(key=lambda at: values.sort_key(keys[at]), reverse=descending)
    empty = (
        [at for at, key in enumerate(keys) if values.is_empty(key)]
        if len(filled) < len(keys)
        else []
    )
    return [items[at] for at in filled + empty]
