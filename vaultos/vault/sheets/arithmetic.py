"""Decimal arithmetic for SQLite, whose own is binary, truncates 1/2, and takes text for 0.

Values stay floats between steps. A float's shortest text is its decimal, up to 15 digits.
"""

import operator
import re
import sqlite3
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal
from functools import partial
from statistics import median_high, median_low

from vaultos.vault.sheets.grid import MAX_CELLS

SCALE = 10**12  # a sum over a window keeps this many parts of 1

# As strftime and substr give. 1.234 may be a cell whose decimal mark is in doubt.
_NUMERIC_TEXT = re.compile(r"-?(?![1-9][0-9]{0,2}\.[0-9]{3}$)[0-9]{1,30}(?:\.[0-9]{1,30})?")
_LARGEST_INTEGER = 2**63 - 1
_MOST_PLACES = 15


class Arithmetic:
    """The functions that a rewritten query calls. They refuse text, and remember which it was."""

    def __init__(self) -> None:
        self.refused: object = None  # sqlite3 does not pass on a function's exception

    def install(self, database: sqlite3.Connection) -> None:
        functions: dict[str, Callable[..., Decimal | None]] = {
            "exact_add": lambda *terms: sum(terms, Decimal(0)),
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
        for name, kind in (("exact_sum", _Sum), ("exact_avg", _Average), ("exact_median", _Median)):
            database.create_aggregate(name, 1, partial(kind, self._decimal))  # type: ignore[arg-type]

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


class _Sum:
    def __init__(self, decimal: Callable[[object], Decimal]) -> None:
        self._decimal, self._total, self._count = decimal, Decimal(0), 0

    def step(self, value: object) -> None:
        if value is not None:
            self._total += Decimal(repr(value)) if type(value) is float else self._decimal(value)
            self._count += 1

    def finalize(self) -> float | None:
        return _stored(self._total) if self._count else None


class _Average(_Sum):
    def finalize(self) -> float | None:
        return _stored(self._total / self._count) if self._count else None


class _Median:
    def __init__(self, decimal: Callable[[object], Decimal]) -> None:
        self._decimal, self._values = decimal, list[float]()

    def step(self, value: object) -> None:
        if len(self._values) > MAX_CELLS:
            raise MemoryError  # SQLite's own limit does not count this list
        if value is not None:
            self._values.append(float(self._decimal(value)))

    def finalize(self) -> float | None:
        if not self._values:
            return None
        low, high = median_low(self._values), median_high(self._values)
        return _stored((self._decimal(low) + self._decimal(high)) / 2)


def _round(value: Decimal, places: Decimal = Decimal(0)) -> Decimal:
    """Round halves away from zero, as spreadsheets do."""
    shift = max(-_MOST_PLACES, min(int(places), _MOST_PLACES))
    return value.scaleb(shift).to_integral_value(ROUND_HALF_UP).scaleb(-shift)


def _stored(value: Decimal | None) -> float | None:
    if value is None:
        return None
    is_whole = value == value.to_integral_value() and abs(value) <= _LARGEST_INTEGER
    return int(value) if is_whole else float(value)
