"""Durations, and their arithmetic with dates, as in Luxon, the date library that Dataview uses."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from vaultos.vault.engine.values import shifted, to_fixed

_DAY = 86_400_000
_MILLISECONDS = {
    "years": 365 * _DAY,
    "months": 30 * _DAY,
    "weeks": 7 * _DAY,
    "days": _DAY,
    "hours": 3_600_000,
    "minutes": 60_000,
    "seconds": 1000,
    "milliseconds": 1,
}
UNITS = tuple(_MILLISECONDS)
# How many of the second unit make one of the first. They do not agree with each other: a month is
# 30 days, but also 4 weeks.
_RATIOS: dict[tuple[str, str], float] = {
    **{(a, b): _MILLISECONDS[a] // _MILLISECONDS[b] for a in UNITS for b in UNITS},
    ("years", "months"): 12,
}


@dataclass(frozen=True, slots=True)
class Duration:
    """A length of time. It keeps the units that it was given in."""

    amounts: dict[str, float]

    def __bool__(self) -> bool:
        return bool(self.milliseconds)

    @property
    def milliseconds(self) -> float:
        return sum(amount * _MILLISECONDS[unit] for unit, amount in self.amounts.items())

    def has_same_amounts(self, other: "Duration") -> bool:
        return all(self.amounts.get(unit, 0) == other.amounts.get(unit, 0) for unit in UNITS)

    def plus(self, other: "Duration") -> "Duration":
        units = {*self.amounts, *other.amounts}
        mine, theirs = self.amounts.get, other.amounts.get
        return Duration({unit: mine(unit, 0) + theirs(unit, 0) for unit in UNITS if unit in units})

    def times(self, factor: float) -> "Duration":
        return Duration({unit: amount * factor for unit, amount in self.amounts.items()})

    def divided(self, divisor: float) -> "Duration":
        return Duration({unit: amount / divisor for unit, amount in self.amounts.items()})

    def total(self, unit: str) -> float:
        return self.in_units([unit]).amounts[unit]

    def in_units(self, wanted: Iterable[str]) -> "Duration":
        """The same length in these units alone. Only the smallest has a fraction."""
        chosen = set(wanted)
        amounts: dict[str, float] = {}
        waiting: dict[str, float] = {}
        for unit in UNITS:
            if unit in chosen:
                amount = sum(_RATIOS[larger, unit] * rest for larger, rest in waiting.items())
                amount += self.amounts.get(unit, 0)
                amounts[unit] = math.trunc(amount)
                waiting = {unit: (amount * 1000 - amounts[unit] * 1000) / 1000}
            elif unit in self.amounts:
                waiting[unit] = self.amounts[unit]
        for smallest in list(amounts)[-1:]:
            for unit, rest in waiting.items():
                amounts[smallest] += rest / _RATIOS[smallest, unit]
        return Duration(amounts)._carried()

    def normalized(self) -> "Duration":
        return self.in_units(UNITS)._carried()

    def _carried(self) -> "Duration":
        """With each unit's excess carried up, and each unit's fraction carried down."""
        amounts = dict(self.amounts)
        sign = -1 if self.milliseconds < 0 else 1
        pairs = list(pairwise(amounts))
        for larger, smaller in reversed(pairs):
            carry = math.floor(amounts[smaller] * sign / _RATIOS[larger, smaller]) * sign
            amounts[larger] += carry
            amounts[smaller] -= carry * _RATIOS[larger, smaller]
        for larger, smaller in pairs:
            fraction = math.fmod(amounts[larger], 1)
            amounts[larger] -= fraction
            amounts[smaller] += fraction * _RATIOS[larger, smaller]
        return Duration(amounts)

    def __str__(self) -> str:
        """Such as "1 week, 2 days". No time at all is an empty text."""
        amounts = self.normalized().amounts
        return ", ".join(_in_words(amount, unit) for unit, amount in amounts.items() if amount)


def _in_words(amount: float, unit: str) -> str:
    count = f"{float(to_fixed(amount, 3)):,.3f}".rstrip("0").rstrip(".")
    return f"{count} {unit[:-1] if count in ('1', '-1') else unit}"


def later(when: datetime, duration: Duration) -> datetime:
    """The date plus the duration. Whole days and larger units count on the calendar."""
    whole = {unit: math.trunc(duration.amounts.get(unit, 0)) for unit in UNITS[:4]}
    rest = sum(
        (amount - whole.get(unit, 0)) * _MILLISECONDS[unit]
        for unit, amount in duration.amounts.items()
    )
    months, days = whole["years"] * 12 + whole["months"], whole["weeks"] * 7 + whole["days"]
    return shifted(when, months, days, rest)


def between(end: datetime, start: datetime) -> Duration:
    """The time from `start` to `end`: whole months and days on the calendar, and then the rest."""
    if end.timestamp() < start.timestamp():
        return _forward(start, end).times(-1).normalized()
    return _forward(end, start).normalized()


def _forward(end: datetime, start: datetime) -> Duration:
    months = (end.year - start.year) * 12 + end.month - start.month
    while (reached := shifted(start, months, 0, 0)) > end:
        months -= 1
    days = (end.date() - reached.date()).days
    while (reached := shifted(start, months, days, 0)) > end:
        days -= 1
    rest = round((end.timestamp() - reached.timestamp()) * 1000)
    return Duration({"months": months, "days": days, "milliseconds": rest})
