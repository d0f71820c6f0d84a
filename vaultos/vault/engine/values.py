"""The values and the arithmetic on which Bases and Dataview agree."""

import calendar
import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal


@dataclass(slots=True)
class Link:
    """A link as a value."""

    target: str  # as written
    path: str | None  # None if it leads nowhere
    shown: str = ""
    subpath: str = ""
    embed: bool = False

    def __str__(self) -> str:
        if not (self.shown or self.subpath or self.embed or ":" in self.target):
            return f"[[{self.target}]]"
        if "://" in self.target:
            return f"[{self.shown}]({self.target})" if self.shown else self.target
        subpath = f"#{self.subpath}" if self.subpath else ""
        return f"{'!' * self.embed}[[{self.target}{subpath}{'|' * bool(self.shown)}{self.shown}]]"


def midnight(when: datetime) -> datetime:
    return when.replace(hour=0, minute=0, second=0, microsecond=0)


def shifted(when: datetime, months: int, days: float, milliseconds: float) -> datetime:
    """Add months and days on the calendar, then time on the clock. A month is never overrun."""
    if months:
        year, month = divmod(when.year * 12 + when.month - 1 + months, 12)
        day = min(when.day, calendar.monthrange(year, month + 1)[1])
        when = when.replace(year=year, month=month + 1, day=day)
    later = (when + timedelta(days)).astimezone(UTC) + timedelta(milliseconds=milliseconds)
    return later.astimezone(when.tzinfo)


def iso(when: datetime, has_time: bool) -> str:
    return (
        f"{when.date()}T{when.time().isoformat('seconds')}" if has_time else when.date().isoformat()
    )


def plain_number(value: float) -> float:
    """The number as JavaScript would write it: a whole one has no point."""
    return int(value) if value.is_integer() and abs(value) < 1e21 else value


def round_half_up(value: float) -> int:
    return math.floor(value + 0.5)


def to_fixed(value: float | Decimal, digits: int) -> str:
    unit = Decimal(10) ** -digits
    return f"{Decimal(value).quantize(unit, ROUND_HALF_UP, Context(prec=500)):f}"
