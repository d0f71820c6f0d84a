"""The values of expressions, dates and durations among them, and the operators on those."""

import math
import operator
import re
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

from vaultos.vault import paths
from vaultos.vault.engine import limits
from vaultos.vault.engine.limits import Pattern, WrongValue
from vaultos.vault.engine.values import Link, iso, midnight, plain_number, shifted

_NUMERIC = re.compile(r"\s*[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")
_DIGITS = re.compile(r"([0-9]{1,30})")

DAY = 86_400_000
_MONTH = DAY * 146_097 / 4800  # the calendar's average
MILLISECONDS = {
    "years": 12 * _MONTH,
    "months": _MONTH,
    "weeks": 7 * DAY,
    "days": DAY,
    "hours": 3_600_000,
    "minutes": 60_000,
    "seconds": 1000,
    "milliseconds": 1,
}
_UNITS = {
    **{spelling: unit for unit in MILLISECONDS for spelling in (unit, unit[:-1])},
    **dict(zip(("y", "M", "w", "d", "h", "m", "s", "ms"), MILLISECONDS, strict=True)),
}
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)? ?(Z|[-+]\d\d:?\d\d)?)?")
_AMOUNT = re.compile(r"\s*([-+]?[0-9]{1,15}(?:\.[0-9]{1,15})?)\s*([A-Za-z]+)[\s,]*")
# Moment's wording: a unit is used while the rounded count stays below its bound.
_WORDING = (
    ("minutes", 45, "a minute"),
    ("hours", 22, "an hour"),
    ("days", 26, "a day"),
    ("months", 11, "a month"),
    ("years", math.inf, "a year"),
)

_ORDERS = {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge}
_REVERSED = {("+", "duration", "date"), ("*", "number", "duration")}
_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": math.fmod,
}


@dataclass(slots=True)
class File:
    """A file as a value."""

    path: str

    def __str__(self) -> str:
        return self.path


class Tag(str):
    """A tag as a value. It equals a text that differs only in case or in the leading `#`."""


@dataclass(frozen=True)
class Duration:
    """A length of time, counted as in Moment.js.

    Months and days are kept apart from the rest, because their length depends on the date.
    """

    months: float = 0
    days: float = 0
    milliseconds: float = 0
    is_difference: bool = False  # of two dates; older Bases divide it as a count of milliseconds

    def total(self, unit: str = "milliseconds") -> float:
        return (self.months * _MONTH + self.days * DAY + self.milliseconds) / MILLISECONDS[unit]

    def times(self, factor: float) -> "Duration":
        return Duration(self.months * factor, self.days * factor, self.milliseconds * factor)

    def plus(self, other: "Duration") -> "Duration":
        return Duration(
            self.months + other.months,
            self.days + other.days,
            self.milliseconds + other.milliseconds,
        )

    def roughly(self) -> str:
        if abs(self.total("seconds")) < 45:
            return "a few seconds"
        for unit, bound, one in _WORDING:
            if (count := int(abs(self.total(unit)) + 0.5)) < bound:
                return one if count <= 1 else f"{count} {unit}"
        return "forever"

    def __str__(self) -> str:
        if self.months and not self.days and not self.milliseconds:
            unit = "months" if self.months % 12 else "years"
        else:
            units = ("days", "hours", "minutes")
            unit = next((unit for unit in units if abs(self.total(unit)) >= 1), "seconds")
            unit = unit if self.total() else "days"
        count = round(self.total(unit), 2)
        return f"{count:.15g} {unit[:-1] if abs(count) == 1 else unit}"


@dataclass(slots=True)
class Date:
    """A day or a moment, with the arithmetic of Moment.js."""

    when: datetime  # in the person's time zone
    has_time: bool = True

    @property
    def milliseconds(self) -> int:
        return round(self.when.timestamp() * 1000)

    def midnight(self) -> "Date":
        return Date(midnight(self.when), False)

    def plus(self, duration: Duration) -> "Date":
        later = shifted(self.when, round(duration.months), duration.days, duration.milliseconds)
        has_time = self.has_time or bool(duration.milliseconds or duration.days % 1)
        return Date(later, has_time)

    def since(self, other: "Date") -> Duration:
        if self.has_time or other.has_time:
            return Duration(milliseconds=self.milliseconds - other.milliseconds, is_difference=True)
        # Whole days, even across a change of the clocks.
        return Duration(days=(self.when.date() - other.when.date()).days, is_difference=True)

    def relative_to(self, now: "Date") -> str:
        gap = self.since(now)
        return f"in {gap.roughly()}" if gap.total() > 0 else f"{gap.roughly()} ago"

    def __str__(self) -> str:
        return iso(self.when, self.has_time)


_TYPES: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    Tag: "string",
    list: "list",
    dict: "object",
    Date: "date",
    Duration: "duration",
    File: "file",
    Link: "link",
    Pattern: "regexp",
}


def type_of(value: object) -> str:
    return _TYPES[type(value)]


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def truthy(value: object) -> bool:
    return bool(value.total() if isinstance(value, Duration) else value)


def is_empty(value: object) -> bool:
    return value is None or (not value and isinstance(value, str | list | dict))


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def as_number(value: object) -> float | None:
    if isinstance(value, Date):
        return float(value.milliseconds)
    if isinstance(value, Duration):
        return value.total()
    if isinstance(value, int | float) or (isinstance(value, str) and _NUMERIC.fullmatch(value)):
        return float(value)
    return None


def as_text(value: object) -> str:
    if type(value) is str:
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(to_json(value))
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {as_text(item)}" for key, item in value.items()) + "}"
    return str(value)


def to_json(value: object) -> Any:
    if value is None or type(value) in (str, int):
        return value
    if type(value) is Date:
        return iso(value.when, value.has_time)
    if isinstance(value, list):
        return [to_json(item) for item in value]
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, float):
        return plain_number(value)
    return value if isinstance(value, int) else str(value)


def size_of(value: object) -> int:
    """The value's size; raises if it is past the limits. An item held twice counts twice."""
    if value is None or type(value) in (bool, int, float):
        return 0
    size, level, depth = 0, [value], 0
    while level:
        limits.check_nesting(depth := depth + 1)
        below: list[object] = []
        for item in level:
            if isinstance(item, list | dict):
                size += limits.ITEM_SIZE * len(item)
                below += [*item, *item.values()] if isinstance(item, dict) else item
            elif isinstance(item, str | Link | File | Pattern):
                size += len(str(item))
            limits.check_size(size)
        level = below
    return size


def checked(value: Any) -> Any:
    """Check a new value against the limits. An infinite or undefined number becomes empty."""
    if value is None or type(value) in (bool, int, Date):
        return value
    if isinstance(value, str):
        limits.check_size(len(value))
    elif isinstance(value, float | Duration):
        return value if math.isfinite(as_number(value) or 0) else None
    elif isinstance(value, list | dict | Link):
        size_of(value)
    return value


def identity(value: object) -> object:
    """A hashable key that is the same for equal values, such as a file and a link to it."""
    if isinstance(value, File | Link):
        return "file", value.path or (isinstance(value, Link) and paths.fold(value.target))
    if isinstance(value, list):
        return "list", tuple(map(identity, value))
    if isinstance(value, dict):
        return "object", frozenset((key, identity(item)) for key, item in value.items())
    if isinstance(value, Tag):
        return "string", paths.fold(value).lstrip("#")
    if isinstance(value, Date | Duration):
        return type_of(value), as_number(value)
    return type_of(value), value


def equal(left: object, right: object) -> bool:
    """Equality as loose as Obsidian's: a list of one equals its item, and a text what it spells."""
    if type(left) is type(right) is str:
        return left == right
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(equal, left, right))
    for one, other in ((left, right), (right, left)):
        if isinstance(one, list):
            return len(one) == 1 and equal(one[0], other)
    for one, other in ((left, right), (right, left)):
        if isinstance(other, str):
            if isinstance(one, Tag):
                return identity(one) == identity(Tag(other))
            if isinstance(one, Link):
                return other in (one.target, str(one), f"[[{one.target}]]", one.path)
            if isinstance(one, File):
                return other == one.path
    return identity(left) == identity(right) or compare(left, right) == 0


def compare(left: Any, right: Any) -> int | None:
    """Returns -1, 0 or 1; or None if the two have no order, which makes every comparison false."""
    if left is None or right is None:
        return None
    if not (isinstance(left, str) and isinstance(right, str)):
        left, right = _measure(left, right), _measure(right, left)
    if left is None or right is None:
        return None
    return int(left > right) - int(left < right)


def sort_key(value: object) -> tuple[int, Any]:
    """A key that orders values of every type. Texts ignore case, and "2" comes before "10"."""
    if type(value) is str:
        parts: list[Any] = _DIGITS.split(paths.fold(value))
        parts[1::2] = map(int, parts[1::2])
        return 1, parts
    if type(value) is Date:
        return 0, value.milliseconds
    if isinstance(value, list):
        return (2, [sort_key(item) for item in value]) if len(value) != 1 else sort_key(value[0])
    if isinstance(value, int | float | Duration):
        return 0, as_number(value)
    if isinstance(value, Link):
        value = value.shown or paths.name_of(value.target)
    return sort_key(str(as_text(value)))


def _measure(value: object, beside: object) -> float | None:
    if isinstance(value, str) and isinstance(beside, Date):
        value = parse_date(value, beside.when.tzinfo)
    elif isinstance(value, str) and isinstance(beside, Duration):
        value = parse_duration(value)
    elif isinstance(value, Date) and not isinstance(beside, Date | str):
        return None
    return as_number(value)


def parse_date(text: str, zone: tzinfo | None) -> Date | None:
    found = _DATE.fullmatch(text.strip())
    if not found:
        return None
    try:
        when = datetime.fromisoformat(found[0])
        when = when.astimezone(zone) if when.tzinfo else datetime.combine(when, when.time(), zone)
    except (ValueError, OverflowError):
        return None
    return Date(when, bool(found[1]))


def parse_duration(text: str) -> Duration | None:
    """Parse a text such as "2w", "1 day" or "1h 30m"."""
    total, at = Duration(), 0
    while found := _AMOUNT.match(text, at):
        unit = _UNITS.get(found[2]) or _UNITS.get(found[2].lower())
        if not unit:
            return None
        size, at = MILLISECONDS[unit], found.end()
        if size >= _MONTH:
            one = Duration(months=round(size / _MONTH))
        else:
            one = Duration(days=size / DAY) if size >= DAY else Duration(milliseconds=size)
        total = total.plus(one.times(float(found[1])))
    return total if at == len(text) > 0 else None


# Arithmetic and comparison.


def unary(sign: str, value: Any) -> Any:
    if sign == "!":
        return not truthy(value)
    return binary("*", value, -1 if sign == "-" else 1)


def binary(sign: str, left: Any, right: Any) -> Any:
    """Apply a binary operator. Arithmetic on an empty value gives an empty one."""
    if sign in ("==", "!="):
        return equal(left, right) == (sign == "==")
    if sign in _ORDERS:
        order = compare(left, right)
        return order is not None and _ORDERS[sign](order, 0)
    if (timed := _with_time(sign, left, right)) is not None:
        return timed
    if sign == "+" and isinstance(left, list) and isinstance(right, list):
        return left + right
    if sign == "+" and (isinstance(left, str) or isinstance(right, str)):
        if left is None and parse_duration(right):
            return None  # a missing date, not a missing text
        return as_text(left) + as_text(right)
    if left is None or right is None or "" in (left, right):
        return None
    first, second = as_number(left), as_number(right)
    if first is None or second is None or isinstance(left, Date) or isinstance(right, Date):
        raise WrongValue(f"cannot work out {type_of(left)} {sign} {type_of(right)}")
    return None if sign in "/%" and not second else _ARITHMETIC[sign](first, second)


def _with_time(sign: str, left: Any, right: Any) -> Any:
    if (sign, type_of(left), type_of(right)) in _REVERSED:
        left, right = right, left
    if isinstance(right, str) and isinstance(left, Date | Duration):
        as_date = isinstance(left, Date) and sign == "-" and parse_date(right, left.when.tzinfo)
        right = as_date or parse_duration(right) or right
    if isinstance(left, Date) and isinstance(right, Date) and sign == "-":
        return left.since(right)
    if isinstance(left, Date) and is_number(right):
        right = Duration(milliseconds=right)
    if isinstance(left, Date | Duration) and isinstance(right, Duration) and sign in "+-":
        return left.plus(right if sign == "+" else right.times(-1))
    if isinstance(left, Duration) and is_number(right):
        if sign == "*":
            return left.times(right)
        if sign == "/" and right and not left.is_difference:
            return left.times(1 / right)
    return None
