"""Decimal arithmetic for SQLite, whose own is binary, truncates 1/2, and takes text for 0.

Values stay floats between steps. A float's shortest text is its decimal, up to 15 digits.
"""

import operator
import re
import sqlite3
import statistics
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

SCALE = 10**12  # a sum over a window keeps this many parts of 1

_NUMERIC_TEXT = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?")  # as strftime and substr give
_LARGEST_INTEGER = 2**63 - 1
_MOST_PLACES = 15


class Arithmetic:
    """The functions that a rewritten query calls. They refuse text, and remember which it was."""

    def __init__(self) -> None:
        self.refused: object = None  # sqlite3 does not pass on a function's exception

    def install(self, database: sqlite3.Connection) -> None:
        functions: dict[str, Callable[..., Decimal | None]] = {
            "exact_add": operator.add,
            "exact_sub": operator.sub,
            "exact_mul": operator.mul,
            "exact_div": lambda a, b: a / b if b else None,
            "exact_mod": lambda a, b: a % b if b else None,
            "exact_number": lambda a: a,
            "exact_whole": lambda a: Decimal(int(a)),
            "exact_parts": lambda a: (a % 1 * SCALE).to_integral_value(),
            "exact_round": _round,
        }
        for name, function in functions.items():
            database.create_function(name, -1, self._scalar(function), deterministic=True)
        aggregates: dict[str, Callable[[list[Decimal]], Any]] = {
            "exact_sum": sum,
            "exact_avg": lambda values: sum(values) / len(values),
            "exact_median": statistics.median,
        }
        for name, function in aggregates.items():
            database.create_aggregate(name, 1, self._aggregate(function))

    def _decimal(self, value: object) -> Decimal:
        if isinstance(value, (int, float)):
            return Decimal(repr(value))
        if isinstance(value, str) and _NUMERIC_TEXT.fullmatch(value):
            return Decimal(value)
        self.refused = value
        raise ValueError(value)

    def _scalar(self, function: Callable[..., Decimal | None]) -> Callable[..., float | None]:
        def call(*values: object) -> float | None:
            return None if None in values else _stored(function(*map(self._decimal, values)))

        return call

    def _aggregate(self, function: Callable[[list[Decimal]], Any]) -> Any:
        decimal = self._decimal

        class Aggregate(list[Decimal]):
            def step(self, value: object) -> None:
                if value is not None:
                    self.append(decimal(value))

            def finalize(self) -> float | None:
                return _stored(function(self)) if self else None

        return Aggregate


def _round(value: Decimal, places: Decimal = Decimal(0)) -> Decimal:
    """Round halves away from zero, as spreadsheets do."""
    shift = max(-_MOST_PLACES, min(int(places), _MOST_PLACES))
    return value.scaleb(shift).to_integral_value(ROUND_HALF_UP).scaleb(-shift)


def _stored(value: Decimal | None) -> float | None:
    if value is None:
        return None
    is_whole = value == value.to_integral_value() and abs(value) <= _LARGEST_INTEGER
    return int(value) if is_whole else float(value)
