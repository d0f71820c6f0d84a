"""Reads the definition of a Base: a `.base` file, or a note's `base` blocks and embedded Bases."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from vaultos.errors import NotFound
from vaultos.vault import paths
from vaultos.vault.bases import syntax
from vaultos.vault.bases.evaluate import check
from vaultos.vault.bases.values import as_list, as_text
from vaultos.vault.engine import limits
from vaultos.vault.engine.limits import QueryError
from vaultos.vault.engine.tree import Node, branch, member_of
from vaultos.vault.graph import Graph
from vaultos.vault.syntax import yaml12
from vaultos.vault.syntax.note import Note

_NUMBERS = 'values.filter(value.isType("number"))'
_DATES = 'values.filter(value.isType("date"))'
_FILLED = "values.filter(!value.isEmpty())"
_BUILT_IN = {
    "average": "values.mean()",
    "median": "values.median()",
    "stddev": "values.stddev()",
    "sum": "values.sum()",
    "min": f"{_NUMBERS}.min()",
    "max": f"{_NUMBERS}.max()",
    "earliest": f"{_DATES}.min()",
    "latest": f"{_DATES}.max()",
    "range": f"if({_DATES}, {_DATES}.max() - {_DATES}.min(), {_NUMBERS}.max() - {_NUMBERS}.min())",
    "checked": 'values.filter(value.isType("boolean") && value).length',
    "unchecked": 'values.filter(value.isType("boolean") && !value).length',
    "empty": "values.filter(value.isEmpty()).length",
    "filled": f"{_FILLED}.length",
    "unique": f"{_FILLED}.unique().length",
}


class BaseError(QueryError):
    """The Base cannot be evaluated."""


class Order(NamedTuple):
    """One key of a view's `sort` or `groupBy`."""

    column: str
    descending: bool


class Formulas(Mapping[str, Node]):
    """A Base's formulas by name.

    Each is parsed when first used, so that a broken one does not stop the views that do not use it.
    """

    def __init__(self, sources: dict[str, Any]) -> None:
        self._sources = sources
        self._trees: dict[str, Node] = {}
        self._open: list[str] = []

    def __getitem__(self, name: str) -> Node:
        if name not in self._sources:
            raise BaseError(f"formula.{name} is not defined under 'formulas'")
        if name in self._open:
            cycle = " -> ".join([*self._open[self._open.index(name) :], name])
            raise BaseError(f"formulas refer to each other in a cycle: {cycle}")
        if name not in self._trees:
            self._open.append(name)
            limits.check_nesting(len(self._open))
            self._trees[name] = self.compile(as_text(self._sources[name]).strip() or "null")
            self._open.pop()
        return self._trees[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)

    def compile(self, source: str) -> Node:
        """The checked tree of an expression, with every formula that it uses checked too."""
        with error_context(f"in `{source[:80]}`"):
            tree = syntax.parse(source)
            check(tree)
        for name in filter(None, [member_of(node, "formula") for node in tree.walk()]):
            self[name]
        return tree

    def used(self) -> list[Node]:
        return list(self._trees.values())


@dataclass(frozen=True)
class View:
    """One view of a Base, with its filters, columns, order and limit."""

    source: str  # the file that defines it
    base: dict[str, Any]
    settings: dict[str, Any]
    name: str

    def filter(self, formulas: Formulas) -> Node:
        both = [self.base.get("filters"), self.settings.get("filters")]
        return _filter({"and": both}, formulas)

    def columns(self) -> list[str]:
        names = [as_text(name) for name in as_list(self.settings.get("order")) if name is not None]
        return list(dict.fromkeys(map(column_id, names))) or ["file.name"]

    def title(self, column: str) -> str:
        for key in ("properties", "display"):  # the second is the older spelling
            for name, entry in table(self.base, key).items():
                title = entry.get("displayName") if isinstance(entry, dict) else entry
                if column_id(name) == column and title:
                    return as_text(title)
        return column.removeprefix("formula.").replace("file.", "file ", 1).removeprefix("note.")

    def orders(self, key: str) -> list[Order]:
        """The sort keys under `key`, which is `sort` or `groupBy`."""
        orders = []
        for entry in as_list(self.settings.get(key)):
            entry = entry if isinstance(entry, dict) else {"property": entry}
            name = as_text(entry.get("property") or entry.get("column"))
            direction = as_text(entry.get("direction") or "ASC").upper()
            if not name or direction not in ("ASC", "DESC"):
                raise BaseError(f"'{key}' needs a property, and a direction of ASC or DESC")
            orders.append(Order(column_id(name), direction == "DESC"))
        return orders

    def limit(self) -> int | None:
        text = as_text(self.settings.get("limit")).strip() or "0"
        if not (text.isdecimal() and len(text) < 10):
            raise BaseError(f"'limit' must be a whole number, not '{text[:40]}'")
        return int(text) or None


@contextmanager
def error_context(place: str) -> Iterator[None]:
    """Prefix any `QueryError` that is raised inside with the place where it occurred."""
    try:
        yield
    except QueryError as error:
        raise BaseError(f"{place}: {error}") from error


def table(settings: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(found := settings.get(key) or {}, dict):
        raise BaseError(f"'{key}' must hold `name: value` lines")
    return found


def column_id(name: str) -> str:
    """A column's canonical name: `note.rating` and `rating` are both `rating`."""
    bare = name.removeprefix("note.")
    return name if bare.startswith(("file.", "formula.", "note.")) else bare


def column_tree(column: str, formulas: Formulas) -> Node:
    """The tree that reads a column. Its name is not parsed: `monthly-uses` is one property."""
    owner, dot, name = column.partition(".")
    if not dot or owner not in ("file", "formula", "note"):
        owner, name = "note", column
    return formulas.compile(f"{owner}[{yaml12.quoted(name)}]")


def views_in(graph: Graph, path: str) -> list[View]:
    if paths.is_base(path):
        return _file_views(graph, path)
    if not paths.is_note(path):
        raise BaseError(f"{path} is not a Base. Give a .base file, or a note that holds one.")
    fences = [fence for fence in graph.vault.read(path).fences if fence.language == "base"]
    found = [(fence.line, parse_views(path, fence.code, fence.line)) for fence in fences]
    for link, line, to in graph.edges(path):
        if link.embed and to and paths.is_base(to):
            views = _file_views(graph, to)
            found.append((line, [choose(views, link.subpath, to)] if link.subpath else views))
    if not found:
        raise BaseError(f"{path} has no `base` code block, and embeds no Base.")
    return [view for _, views in sorted(found, key=lambda pair: pair[0]) for view in views]


def choose(views: list[View], wanted: str, path: str) -> View:
    """The view with this name, or else this number, counting from 1. The default is the first."""
    named = (view for view in views if paths.fold(view.name) == paths.fold(wanted.strip()))
    placed = (view for at, view in enumerate(views, 1) if wanted in ("", str(at)))
    if found := next(named, None) or next(placed, None):
        return found
    names = ", ".join(view.name for view in views)
    raise NotFound(f"{path} has no view '{wanted}'. It has: {names}.")


def _file_views(graph: Graph, path: str) -> list[View]:
    data = graph.vault.read_bytes(path, limits.MAX_BASE_BYTES)
    return parse_views(path, Note.from_bytes(path, data).text, 0)


def parse_views(path: str, source: str, lines_above: int) -> list[View]:
    if len(source) > limits.MAX_BASE_BYTES:
        raise BaseError(f"{path}: a Base may have at most {limits.MAX_BASE_BYTES:,} characters.")
    try:
        base = yaml12.load(source).value or {}
    except yaml12.InvalidYaml as error:
        raise BaseError(f"{path}, line {error.line + lines_above}: {error.problem}.") from error
    views: list[Any] = (as_list(base.get("views")) or [{}]) if isinstance(base, dict) else [None]
    if not all(isinstance(view, dict) for view in views):
        raise BaseError(f"{path}: a Base and each of its views must be `key: value` lines.")
    return [View(path, base, view, as_text(view.get("name")) or "Table") for view in views]


def _filter(entry: object, formulas: Formulas) -> Node:
    if isinstance(entry, list):
        entry = {"and": entry}
    if not isinstance(entry, dict):
        return formulas.compile(as_text(entry).strip() or "true")
    groups = []
    for key, entries in entry.items():
        if key not in ("and", "or", "not"):
            raise BaseError(
                f"a filter group is 'and', 'or' or 'not', not '{key}'. "
                "Put an expression that holds a colon in quotes"
            )
        if parts := [_filter(part, formulas) for part in as_list(entries)]:
            group = _joined("&&" if key == "and" else "||", parts)
            groups.append(branch("unary", "!", group) if key == "not" else group)
    return _joined("&&", groups) if groups else Node("literal", True)


def _joined(operator: str, parts: list[Node]) -> Node:
    """Join the parts in a balanced tree, so that a long list of filters is not too deep."""
    if len(parts) == 1:
        return parts[0]
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    return branch("binary", operator, *(_joined(operator, half) for half in halves))


def summaries_of(view: View, formulas: Formulas) -> dict[str, tuple[str, Node]]:
    """For each summarised column, the summary's name and its formula."""
    custom = table(view.base, "summaries")
    found = {}
    for column, value in table(view.settings, "summaries").items():
        name = as_text(value)
        source = as_text(custom.get(name)) or _BUILT_IN.get(name.lower())
        if not source:
            known = ", ".join([*custom, *map(str.title, _BUILT_IN)])
            raise BaseError(f"the summary '{name}' is not supported. Choose from {known}")
        found[column_id(column)] = name, formulas.compile(source)
    return found
