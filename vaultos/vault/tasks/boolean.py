"""Boolean combinations of filters, such as `(due today) OR NOT (has tags)`."""

import re
from collections.abc import Callable
from typing import NamedTuple

from vaultos.vault.tasks.item import TaskItem
from vaultos.vault.tasks.statements import QueryError

MAX_NESTING = 30

_CLOSERS = {"(": ")", "[": "]", "{": "}", '"': '"'}
_OPERATORS = ("OR", "AND", "XOR")  # from the loosest to the tightest
_ADVICE = (
    "Write it as `(filter) AND NOT (filter)`, with AND, OR, XOR and NOT in capitals. If a filter "
    "ends in a bracket, put every filter in [ ] or { } instead"
)


class Filter(NamedTuple):
    """A test of a task, and what it means in plain words."""

    matches: Callable[[TaskItem], bool]
    meaning: str


def is_combination(text: str) -> bool:
    return bool(re.match(r'(NOT\s*)*[(\[{"]', text))


def parse_combination(text: str, parse_filter: Callable[[str], Filter]) -> Filter:
    tokens = _tokens(text, parse_filter)
    combined = _expression(tokens, 0, 0)
    if tokens:
        raise QueryError(f"its brackets do not match. {_ADVICE}")
    return combined


def _tokens(text: str, parse_filter: Callable[[str], Filter]) -> list[str | Filter]:
    """Operators, brackets and filters. A filter ends only at a bracket before an operator."""
    opener = text.lstrip("NOT \t")[0]
    closer = _CLOSERS[opener]
    left, right = re.escape(opener), re.escape(closer)
    parts = re.split(rf"(?<={right})\s*(AND|OR|XOR)\s*(?=(?:NOT\s*)*{left})", text)
    tokens: list[str | Filter] = []
    for at, part in enumerate(parts):
        if at % 2:
            tokens.append(part)
            continue
        opening = re.match(rf"(?:(?:NOT\s*)*{left}\s*)*", part)
        start = opening.end() if opening else 0
        inner = part[start:].rstrip(f"{closer} \t")
        if re.search(rf"{right}\s*((AND|OR|XOR|NOT)\b.*|(and|x?or)( not)?\s*){left}", inner):
            raise QueryError(f"its operators cannot be read. {_ADVICE}")
        tokens += ["(" if t == opener else t for t in re.findall(f"NOT|{left}", part[:start])]
        tokens.append(parse_filter(inner))
        tokens += ")" * part[start + len(inner) :].count(closer)
    return tokens


def _expression(tokens: list[str | Filter], level: int, depth: int) -> Filter:
    if level == len(_OPERATORS):
        return _operand(tokens, depth)
    operator = _OPERATORS[level]
    operands = [_expression(tokens, level + 1, depth)]
    while tokens and tokens[0] == operator:
        del tokens[0]
        operands.append(_expression(tokens, level + 1, depth))
    if len(operands) == 1:
        return operands[0]
    tests = [operand.matches for operand in operands]

    def matches(task: TaskItem) -> bool:
        results = (test(task) for test in tests)
        if operator == "XOR":
            return sum(results) % 2 == 1
        return all(results) if operator == "AND" else any(results)

    return Filter(matches, f" {operator} ".join(f"({operand.meaning})" for operand in operands))


def _operand(tokens: list[str | Filter], depth: int) -> Filter:
    if depth > MAX_NESTING:
        raise QueryError(f"it is nested more than {MAX_NESTING} deep")
    token = tokens.pop(0) if tokens else ""
    if isinstance(token, Filter):
        return token
    if token == "NOT":
        inner = _operand(tokens, depth + 1)
        return Filter(lambda task: not inner.matches(task), f"NOT ({inner.meaning})")
    if token == "(":
        inner = _expression(tokens, 0, depth + 1)
        if tokens and tokens.pop(0) == ")":
            return inner
    raise QueryError(f"its brackets do not match. {_ADVICE}")
