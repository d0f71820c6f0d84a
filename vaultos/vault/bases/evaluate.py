"""Checks an expression's tree, and evaluates it for a row."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from vaultos.vault.bases import values
from vaultos.vault.bases.functions import (
    FIELDS,
    GLOBALS,
    METHODS,
    Call,
    FileValues,
    Function,
    plain,
)
from vaultos.vault.bases.values import MILLISECONDS, Date, Duration, File
from vaultos.vault.engine import limits
from vaultos.vault.engine.limits import QueryError, WrongValue
from vaultos.vault.engine.result import did_you_mean
from vaultos.vault.engine.tree import Node, member_of
from vaultos.vault.engine.values import Link

_DATE_FIELDS = ("year", "month", "day", "hour", "minute", "second")
# These evaluate their own arguments, so only how many they take is here.
_LAZY: dict[str, dict[str, tuple[int, ...]]] = {
    "call": {"if": (2, 3)},
    "method": {"filter": (1,), "map": (1,), "reduce": (1, 2)},
}


class Row(NamedTuple):
    """The file that an expression is evaluated for, with the variables in force."""

    path: str
    variables: Mapping[str, Any] = {}  # value, index and acc; in a summary, values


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
    """Evaluates expression trees within one query's budget, and caches formula values."""

    def __init__(self, files: FileValues, formulas: "Mapping[str, Node]", this: str) -> None:
        self.files = files
        self.formulas = formulas
        self.this = this
        self.budget = files.budget
        self._known: dict[tuple[str, str], Any] = {}
        self._depth = 0

    def value(self, node: Node, row: Row) -> Any:
        self.budget.step()
        self._depth += 1
        try:
            limits.check_nesting(self._depth)
            value = self._value(node, row)
            return value if _cannot_grow(node, row) else values.checked(value)
        except (ArithmeticError, ValueError, OSError) as error:
            raise WrongValue("a number or a date is out of range") from error
        finally:
            self._depth -= 1

    def _value(self, node: Node, row: Row) -> Any:
        match node.kind, node.value:
            case "literal", _:
                return node.value
            case "name", _:
                return self._name(node.value, row)
            case "index", _:
                return self._index(node.children[0], self.value(node.children[1], row), row)
            case "binary", "&&" | "||":
                first = values.truthy(self.value(node.children[0], row))
                if first == (node.value == "||"):
                    return first
                return values.truthy(self.value(node.children[1], row))
            case "call", "if":
                condition, *results = node.children
                chosen = results[0 if values.truthy(self.value(condition, row)) else 1 :]
                return self.value(chosen[0], row) if chosen else None
            case "method", "filter" | "map" | "reduce":
                return self._loop(node, row)
        return self._apply(node, self._arguments(node, row), row)

    def _arguments(self, node: Node, row: Row) -> list[Any]:
        arguments, size = [], 0
        for child in node.children:
            arguments.append(self.value(child, row))
            if len(node.children) > 3:
                limits.check_size(size := size + values.size_of(arguments[-1]))
        return arguments

    def _apply(self, node: Node, arguments: list[Any], row: Row) -> Any:
        call = Call(self.files, self.budget, row.path)
        match node.kind:
            case "list":
                return arguments
            case "object":
                return dict(zip(node.value, arguments, strict=True))
            case "unary":
                return values.unary(node.value, *arguments)
            case "binary":
                return values.binary(node.value, *arguments)
            case "call":
                return GLOBALS[node.value](call, *arguments)
        return _method(call, node.value, *arguments)

    def _name(self, name: str, row: Row) -> Any:
        if name in row.variables:
            return row.variables[name]
        if name in ("file", "this"):
            return File(row.path if name == "file" else self.this)
        if name == "note":
            return self.files.field(row.path, "properties")
        return self.files.property(row.path, name)

    def _index(self, whole: Node, key: Any, row: Row) -> Any:
        name = whole.value if whole.kind == "name" else ""
        if name == "formula":
            return self._formula(values.as_text(key), row.path)
        if member_of(whole, "this") == "formula":
            return self._formula(values.as_text(key), self.this)
        if name == "this":
            return self._name(values.as_text(key), Row(self.this))
        if name == "note":
            return self.files.property(row.path, values.as_text(key))
        return self._member(self.value(whole, row), key)

    def _member(self, whole: Any, key: Any) -> Any:
        if whole is None or key is None:
            return None
        if isinstance(whole, list | str) and values.is_number(key):
            return whole[int(key)] if -len(whole) <= key < len(whole) else None
        name = values.as_text(key)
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
            value = self.value(self.formulas[name], Row(path))
            self.budget.keep(values.size_of(value))
            self._known[name, path] = value
        return self._known[name, path]

    def _loop(self, node: Node, row: Row) -> Any:
        whole, expression, *start = node.children
        items = self.value(whole, row)
        if items is None:
            return None
        total = self.value(start[0], row) if start else None
        results, size = [], 0
        for index, item in enumerate(values.as_list(items)):
            variables = {**row.variables, "value": item, "index": index}
            if node.value == "reduce":
                total = self.value(expression, Row(row.path, {**variables, "acc": total}))
                continue
            result = self.value(expression, Row(row.path, variables))
            if node.value == "map":
                limits.check_size(size := size + values.size_of(result))
                results.append(result)
            elif values.truthy(result):
                results.append(item)
        return total if node.value == "reduce" else results


def _cannot_grow(node: Node, row: Row) -> bool:
    """Whether the value needs no size check. This lets a summary take a column of any length."""
    if node.kind == "name":
        return node.value in row.variables
    return node.kind == "method" and node.value in ("filter", "unique")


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
