"""Checks an expression's tree, and compiles it to a function of a row."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from vaultos.vault.bases import values
from vaultos.vault.bases.functions import (
    COSTLY,
    FIELDS,
    GLOBALS,
    METHODS,
    Call,
    FileValues,
    Function,
    plain,
)
from vaultos.vault.bases.values import MILLISECONDS, Date, Duration, File, as_text, checked, truthy
from vaultos.vault.engine import limits
from vaultos.vault.engine.limits import QueryError, WrongValue
from vaultos.vault.engine.result import did_you_mean
from vaultos.vault.engine.tree import Node, member_of
from vaultos.vault.engine.values import Link

_DATE_FIELDS = ("year", "month", "day", "hour", "minute", "second")
_VARIABLES = ("value", "index", "acc", "values")
# These evaluate their own arguments, so only how many they take is here.
_LAZY: dict[str, dict[str, tuple[int, ...]]] = {
    "call": {"if": (2, 3)},
    "method": {"filter": (1,), "map": (1,), "reduce": (1, 2)},
}


Variables = Mapping[str, Any]
Compiled = Callable[[str, Variables], Any]  # takes the path of the row's file


def check(tree: Node) -> None:
    """Refuse an unknown function even where no row would reach it."""
    for node in tree.walk():
        if node.kind in ("call", "method"):
            _check_call(node)
        elif (field := member_of(node, "file")) and field not in FIELDS:
            raise QueryError(f"file.{field} is not supported{did_you_mean(field, list(FIELDS))}")


def _check_call(node: Node) -> None:
    name, lazy = node.value, _LAZY[node.kind]
    tables = [GLOBALS] if node.kind == "call" else METHODS.values()
    known = {name: function for table in tables for name, function in table.items()}
    if name not in known and name not in lazy:
        raise QueryError(
            f"the function {name}() is not supported{did_you_mean(name, [*known, *lazy])}"
        )
    count = len(node.children) - (node.kind == "method")
    if not (count in lazy[name] if name in lazy else _accepts(known[name], len(node.children))):
        raise QueryError(f"{name}() cannot take {count} argument{'s' * (count != 1)}")


def _accepts(function: Function, count: int) -> bool:
    try:
        inspect.signature(function).bind("call", *range(count))
    except TypeError:
        return False
    return True


class Evaluator:
    """Compiles expression trees for one query, and caches the values of its formulas."""

    def __init__(self, files: FileValues, formulas: "Mapping[str, Node]", this: str) -> None:
        self.files = files
        self.formulas = formulas
        self.this = this
        self.consulted_for_this: set[str] = set()  # by its formulas, which every row may use
        self._compiled: dict[str, Compiled] = {}
        self._known: dict[tuple[str, str], Any] = {}
        self._depth = 0

    def _charged(self, tree: Node) -> Compiled:
        """Like `compile`, but each call is charged to the budget. For what a row may repeat."""
        compiled, step, cost = self.compile(tree), self.files.budget.step, len(list(tree.walk()))

        def charged(path: str, variables: Variables) -> Any:
            step(cost)
            return compiled(path, variables)

        return charged

    def compile(self, node: Node) -> Compiled:
        match node.kind, node.value:
            case "literal", _:
                value = values.checked(node.value)
                return lambda path, variables: value
            case "name", _:
                return self._name(node.value)
            case "index", _:
                return self._index(node)
            case "method", "filter" | "map" | "reduce":
                return self._loop(node)
        parts = [self.compile(child) for child in node.children]
        match node.kind, node.value:
            case "binary", "&&":
                left, right = parts
                return lambda p, v: truthy(left(p, v)) and truthy(right(p, v))
            case "binary", "||":
                left, right = parts
                return lambda p, v: truthy(left(p, v)) or truthy(right(p, v))
            case "binary", "==":
                left, right = parts
                return lambda p, v: values.equal(left(p, v), right(p, v))
            case "binary", sign:
                return lambda p, v: checked(values.binary(sign, parts[0](p, v), parts[1](p, v)))
            case "unary", sign:
                return lambda p, v: checked(values.unary(sign, parts[0](p, v)))
            case "call", "if":
                test, yes, no = [*parts, self.compile(Node("literal", None))][:3]
                return lambda p, v: (yes if truthy(test(p, v)) else no)(p, v)
        return self._applied(node, _all_of(parts))

    def _applied(self, node: Node, arguments: Compiled) -> Compiled:
        files, name = self.files, node.value
        match node.kind:
            case "list":
                return lambda p, v: checked(arguments(p, v))
            case "object":
                return lambda p, v: checked(dict(zip(name, arguments(p, v), strict=True)))
            case "call":
                return lambda p, v: checked(GLOBALS[name](Call(files, p), *arguments(p, v)))
        if name == "unique":  # it cannot grow, so a summary may give it a column of any length
            return lambda p, v: _method(Call(files, p), name, *arguments(p, v))
        return lambda p, v: checked(_method(Call(files, p), name, *arguments(p, v)))

    def _name(self, name: str) -> Compiled:
        if name == "file":
            return lambda path, variables: File(path)
        if name in _VARIABLES:
            return lambda p, v: v[name] if name in v else self._named(name, p)
        if name in ("this", "note"):
            return lambda path, variables: self._named(name, path)
        return lambda path, variables: self.files.property(path, name)

    def _named(self, name: str, path: str) -> Any:
        if name in ("file", "this"):
            return File(path if name == "file" else self.this)
        if name == "note":
            return self.files.field(path, "properties")
        return self.files.property(path, name)

    def _index(self, node: Node) -> Compiled:
        files, (whole, key) = self.files, node.children
        if field := member_of(node, "file"):
            if field in COSTLY:
                return lambda path, variables: files.field(path, field)
            return lambda path, variables: FIELDS[field](files, path)
        if name := member_of(node, "note"):
            return lambda path, variables: files.property(path, name)
        if member_of(whole, "file") == "links" and key == Node("literal", "length"):
            return lambda path, variables: files.link_count(path)
        key_of = self.compile(key)
        owner = whole.value if whole.kind == "name" else ""
        if owner == "formula":
            return lambda p, v: self._formula(as_text(key_of(p, v)), p)
        if member_of(whole, "this") == "formula":
            return lambda p, v: self._formula(as_text(key_of(p, v)), self.this)
        if owner == "this":
            return lambda p, v: self._named(as_text(key_of(p, v)), self.this)
        if owner == "note":
            return lambda p, v: files.property(p, as_text(key_of(p, v)))
        whole_of = self.compile(whole)
        return lambda p, v: checked(self._member(whole_of(p, v), key_of(p, v)))

    def _member(self, whole: Any, key: Any) -> Any:
        if whole is None or key is None:
            return None
        if isinstance(whole, list | str) and values.is_number(key):
            return whole[int(key)] if -len(whole) <= key < len(whole) else None
        name = as_text(key)
        if isinstance(whole, dict):
            return whole.get(name)
        if isinstance(whole, File):
            return self.files.field(whole.path, name)
        if isinstance(whole, list | str | Link) and name == "length":
            return len(plain(whole) if isinstance(whole, Link) else whole)
        if isinstance(whole, Date) and name in _DATE_FIELDS:
            return getattr(whole.when, name)
        if isinstance(whole, Date) and name == "millisecond":
            return whole.when.microsecond // 1000
        if isinstance(whole, Duration) and name in MILLISECONDS:
            return whole.total(name)
        raise WrongValue(f"a value of type {values.type_of(whole)} has no field '{name[:40]}'")

    def _formula(self, name: str, path: str) -> Any:
        if (name, path) not in self._known:
            if name not in self._compiled:
                self._compiled[name] = self._charged(self.formulas[name])
            self._depth += 1
            try:
                limits.check_nesting(self._depth)
                value = self._compiled[name](path, {})
            finally:
                self._depth -= 1
            self.files.budget.keep(values.size_of(value))
            self._known[name, path] = value
            if path == self.this:
                self.consulted_for_this |= self.files.consulted
        return self._known[name, path]

    def _loop(self, node: Node) -> Compiled:
        whole, expression, *start = node.children
        items_of, each = self.compile(whole), self._charged(expression)
        first = self.compile(start[0] if start else Node("literal", None))

        def loop(path: str, outer: Variables) -> Any:
            if (items := items_of(path, outer)) is None:
                return None
            total = first(path, outer)
            results, size = [], 0
            for index, item in enumerate(values.as_list(items)):
                variables = {**outer, "value": item, "index": index}
                if node.value == "reduce":
                    total = each(path, {**variables, "acc": total})
                    continue
                result = each(path, variables)
                if node.value == "map":
                    limits.check_size(size := size + values.size_of(result))
                    results.append(result)
                elif truthy(result):
                    results.append(item)
            if node.value == "reduce":
                return total
            return checked(results) if node.value == "map" else results

        return loop


def _all_of(parts: list[Compiled]) -> Compiled:
    """A function that gives the values of all the parts, as a list."""

    def within_limits(path: str, variables: Variables) -> list[Any]:
        found, size = [], 0
        for part in parts:
            found.append(part(path, variables))
            limits.check_size(size := size + values.size_of(found[-1]))
        return found

    match parts:
        case [only]:
            return lambda p, v: [only(p, v)]
        case [first, second]:
            return lambda p, v: [first(p, v), second(p, v)]
        case [first, second, third]:
            return lambda p, v: [first(p, v), second(p, v), third(p, v)]
    return within_limits


def _method(call: Call, name: str, receiver: Any, *arguments: Any) -> Any:
    kind = values.type_of(receiver)
    if function := METHODS["any"].get(name) or METHODS.get(kind, {}).get(name):
        return function(call, receiver, *arguments)
    if receiver is None:
        return None
    if isinstance(receiver, Link) and name in METHODS["string"]:
        return METHODS["string"][name](call, receiver.target, *arguments)
    if isinstance(receiver, Duration) and name in METHODS["number"]:
        return METHODS["number"][name](call, receiver.total(), *arguments)
    raise WrongValue(f"a value of type {kind} has no function {name}()")
