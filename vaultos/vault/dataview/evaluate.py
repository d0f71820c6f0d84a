"""Compiles an expression's tree to a function of a row."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from vaultos.vault.dataview import literals
from vaultos.vault.dataview.functions import FUNCTIONS
from vaultos.vault.dataview.mistakes import pointed
from vaultos.vault.dataview.operators import OPERATORS, made, member
from vaultos.vault.dataview.pages import FILE_FIELDS, File, Pages
from vaultos.vault.dataview.syntax import Mistake
from vaultos.vault.dataview.values import Extended, type_of
from vaultos.vault.engine.limits import WrongValue
from vaultos.vault.engine.result import nearest
from vaultos.vault.engine.tree import Node, member_of

Fields = Mapping[str, Any]
Compiled = Callable[[Fields], Any]

# What other languages call a function, and what to write here.
_OTHER_NAMES = {
    "avg mean": "average(list)",
    "count len size": "length(list); after GROUP BY, length(rows)",
    "if iif": "choice(condition, a, b)",
    "coalesce ifnull": "default(value, other)",
    "now today curdate": "date(today) or date(now)",
    "year month day": "a date's field, such as file.day.month",
    "concat": "+ between texts",
    "distinct": "unique(list)",
    "duration": "dur(7 days)",
    "format strftime date_format": 'dateformat(date, "yyyy-MM-dd")',
    "includes like": "contains(whole, part)",
    "not": "! before the bracket",
    "abs": "max(x, 0 - x)",
    "trim": r'regexreplace(text, "^\s+|\s+$", "")',
}
_INSTEAD = {name: advice for names, advice in _OTHER_NAMES.items() for name in names.split()}


class Compiler:
    """Compiles the expressions of one query. An unknown function is refused at once."""

    def __init__(self, pages: Pages, text: str) -> None:
        self.pages = pages
        self.text = text
        self.consulted: set[str] = set()  # by the parts that are the same for every row

    def compile(self, node: Node, bound: frozenset[str] = frozenset()) -> Compiled:
        """`bound` names the parameters of the lambdas around the node."""
        compiled = self._compile(node, bound)
        if node.children and all(_is_constant(each, bound) for each in node.walk()):
            return self._once(compiled)
        return compiled

    def _compile(self, node: Node, bound: frozenset[str]) -> Compiled:
        pages = self.pages
        if node.kind == "name":
            return self._name(node.value, bound)
        if node.kind in ("literal", "date", "duration", "link"):
            value = self._literal(node)
            return lambda row: value
        if node.kind == "lambda":
            return self._lambda(node, bound)
        parts = [self.compile(child, bound) for child in node.children]
        match node.kind:
            case "list":
                return lambda row: made(pages, [part(row) for part in parts])
            case "object":
                keys = node.value
                return lambda row: dict(
                    zip(keys, made(pages, [part(row) for part in parts]), strict=True)
                )
            case "unary":
                return lambda row: not parts[0](row)
            case "binary":
                operator, (left, right) = OPERATORS[node.value], parts
                return lambda row: operator(pages, left(row), right(row))
            case "index":
                return self._index(node, *parts)
            case "call":
                return self._count_of_links(node, bound) or self._call(node.value, parts)
        return self._apply(node, parts)

    def _literal(self, node: Node) -> Any:
        pages, text = self.pages, node.value
        if node.kind == "literal":
            return text
        if node.kind == "link":
            return literals.parse_link(text, pages.resolve_here)
        if node.kind == "duration":
            return literals.parse_duration(text)
        if found := literals.named_date(text, pages.now) or literals.parse_date(text, pages.zone):
            return found
        raise self._mistake(re.escape(text), f"{text} is not a date")

    def _name(self, name: str, bound: frozenset[str]) -> Compiled:
        if name == "this" and name not in bound:
            this = self.pages.page(self.pages.this) if self.pages.this else None
            return lambda row: this or {}
        if name == "row" and name not in bound:
            return lambda row: row
        return lambda row: row.get(name)

    def _index(self, node: Node, whole: Compiled, key: Compiled) -> Compiled:
        pages, name = self.pages, node.children[1].value
        if node.children[1].kind != "literal" or name not in FILE_FIELDS:
            return lambda row: member(pages, whole(row), key(row))
        field = FILE_FIELDS[name]

        def of_file(row: Fields) -> Any:
            value = whole(row)
            return field(value.page) if type(value) is File else member(pages, value, name)

        return of_file

    def _lambda(self, node: Node, bound: frozenset[str]) -> Compiled:
        names, step = node.value, self.pages.budget.step
        body = self.compile(node.children[0], bound | set(names))
        cost = 1 + sum(1 for _ in node.walk()) // 8

        def closure(row: Fields) -> Any:
            def call(*arguments: Any) -> Any:
                step(cost)
                scope = row
                for name, value in zip(names, arguments, strict=False):
                    scope = Extended(scope, name, value)
                return body(scope)

            return call

        return closure

    def _call(self, name: str, parts: list[Compiled]) -> Compiled:
        pages, place = self.pages, rf"(?<![\w.-]){re.escape(name)}\("
        if not (function := FUNCTIONS.get(name)):
            raise self._mistake(place, f"there is no function {name}()", _instead_of(name))
        if not function.takes(len(parts)):
            problem = f"{name}() cannot take {len(parts)} argument{'s' * (len(parts) != 1)}"
            raise self._mistake(place, problem, f"Write {function.usage()}")
        call = function.call
        match parts:
            case [only]:
                return lambda row: call(pages, only(row))
            case [first, second]:
                return lambda row: call(pages, first(row), second(row))
        return lambda row: call(pages, *[part(row) for part in parts])

    def _count_of_links(self, node: Node, bound: frozenset[str]) -> Compiled | None:
        """`length(file.outlinks)`, for which no link needs to be resolved."""
        if node.value != "length" or [member_of(c, "file") for c in node.children] != ["outlinks"]:
            return None
        in_general = self._call("length", [self.compile(node.children[0], bound)])

        def count(row: Fields) -> Any:
            file = row.get("file")
            return len(file.page.metadata.links) if type(file) is File else in_general(row)

        return count

    def _apply(self, node: Node, parts: list[Compiled]) -> Compiled:
        """A call of what an expression gives, such as a lambda in brackets."""
        called = node.children[0]
        name = called.children[1].value if called.kind == "index" else None
        if name and f".{name}(" in self.text and called.children[0].kind != "object":
            advice = f"Write {name}(value, ...)" if name in FUNCTIONS else _instead_of(name)
            raise self._mistake(rf"\.{re.escape(name)}\(", "values have no methods", advice)

        def apply(row: Fields) -> Any:
            function, *arguments = [part(row) for part in parts]
            if type_of(function) != "function":
                raise WrongValue(f"a value of type {type_of(function)} cannot be called")
            return function(*arguments)

        return apply

    def _once(self, compiled: Compiled) -> Compiled:
        known: list[Any] = []

        def once(row: Fields) -> Any:
            if not known:
                known.append(compiled(row))
                self.consulted |= self.pages.consulted
            return known[0]

        return once

    def _mistake(self, pattern: str, problem: str, advice: str = "") -> Mistake:
        found = re.search(pattern, self.text)
        return Mistake(pointed(self.text, found.start() if found else 0, problem, advice))


def _is_constant(node: Node, bound: frozenset[str]) -> bool:
    if node.kind == "name":
        return node.value == "this" and "this" not in bound
    return node.kind != "lambda"


def _instead_of(name: str) -> str:
    if name.lower() in _INSTEAD:
        return f"Use {_INSTEAD[name.lower()]}"
    if close := nearest(name, FUNCTIONS):
        return f"The nearest is {FUNCTIONS[close].usage()}"
    return f"The functions are {', '.join(sorted(FUNCTIONS))}"
