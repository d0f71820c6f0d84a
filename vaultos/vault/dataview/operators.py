"""Dataview's operators, and the members that `.` and `[]` reach."""

import math
import operator
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

from vaultos.vault.dataview import durations
from vaultos.vault.dataview.pages import Pages
from vaultos.vault.dataview.values import Record, as_text, compare, equal, type_of
from vaultos.vault.engine import limits
from vaultos.vault.engine.limits import ITEM_SIZE, WrongValue

Operator = Callable[[Pages, Any, Any], Any]
Sized = TypeVar("Sized", str, list[Any])

_DATE_MEMBERS: dict[str, Callable[[datetime], int]] = {
    **{
        name: operator.attrgetter(name)
        for name in ("year", "month", "day", "hour", "minute", "second")
    },
    "millisecond": lambda when: when.microsecond // 1000,
    "weekday": datetime.isoweekday,
    # Dataview's names mislead: these are the week of the year, and roughly that of the month.
    "weekyear": lambda when: when.isocalendar().week,
    "week": lambda when: when.day // 7 + 1,
}
_ROUGH = (
    "Dataview counts 4 weeks as a month, and a month as 30 days, so the days of a long duration "
    'are rough. For exact days: round((number(dateformat(a, "X")) - number(dateformat(b, "X"))) '
    "/ 86400)"
)


def made(pages: Pages, value: Sized) -> Sized:
    """Charge a new text or list to the budget."""
    if isinstance(value, str):
        limits.check_size(len(value))
        pages.budget.step(len(value) // ITEM_SIZE)
    else:
        pages.budget.step(len(value))
    return value


def text_of(pages: Pages, value: object) -> str:
    return made(pages, as_text(value, pages.style, pages.budget))


def _divide(left: float, right: float) -> float:
    if right:
        return left / right
    return math.copysign(math.inf, left) if left and left == left else math.nan


def _repeat(pages: Pages, text: str, count: float) -> str:
    limits.check_size(len(text) * count)
    return made(pages, text * int(count)) if text else ""


def _nothing(pages: Pages, left: object, right: object) -> None:
    return None


_ARITHMETIC: dict[str, Operator] = {
    "number + number": lambda _, a, b: float(a) + b,
    "number - number": lambda _, a, b: float(a) - b,
    "number * number": lambda _, a, b: float(a) * b,
    "number / number": lambda _, a, b: _divide(a, b),
    "number % number": lambda _, a, b: math.fmod(a, b) if b and math.isfinite(a) else math.nan,
    "string * number": _repeat,
    "number * string": lambda pages, a, b: _repeat(pages, b, a),
    "date - date": lambda _, a, b: durations.between(a, b),
    "date + duration": lambda _, a, b: durations.later(a, b),
    "duration + date": lambda _, a, b: durations.later(b, a),
    "date - duration": lambda _, a, b: durations.later(a, b.times(-1)),
    "duration + duration": lambda _, a, b: a.plus(b).normalized(),
    "duration - duration": lambda _, a, b: a.plus(b.times(-1)).normalized(),
    "duration * number": lambda _, a, b: a.times(b).normalized(),
    "number * duration": lambda _, a, b: b.times(a).normalized(),
    "duration / number": lambda _, a, b: a.divided(b).normalized(),
    "array + array": lambda pages, a, b: made(pages, a + b),
    "object + object": lambda pages, a, b: dict(made(pages, [*a.items(), *b.items()])),
    **{f"null {sign} null": _nothing for sign in "+-*/%"},
    **dict.fromkeys(("date + null", "date - null", "null + date", "null - date"), _nothing),
}


def _arithmetic(sign: str) -> Operator:
    forms = {tuple(form.split()[::2]): does for form, does in _ARITHMETIC.items() if sign in form}

    def apply(pages: Pages, left: Any, right: Any) -> Any:
        kinds = type_of(left), type_of(right)
        if does := forms.get(kinds):
            return does(pages, left, right)
        if sign == "+" and "string" in kinds:
            return made(pages, text_of(pages, left) + text_of(pages, right))
        advice = ""
        if "null" in kinds:
            advice = " (for a missing field, use WHERE field, default(field, 0) or nonnull(list))"
        elif "date" in kinds:
            advice = " (write a date as date(2031-04-09), and a duration as dur(7 days))"
        raise WrongValue(f"cannot work out {kinds[0]} {sign} {kinds[1]}{advice}")

    return apply


OPERATORS: dict[str, Operator] = {
    **{sign: _arithmetic(sign) for sign in "+-*/%"},
    "=": lambda pages, a, b: equal(a, b, pages.budget),
    "!=": lambda pages, a, b: not equal(a, b, pages.budget),
    "<": lambda pages, a, b: compare(a, b, pages.budget) < 0,
    "<=": lambda pages, a, b: compare(a, b, pages.budget) <= 0,
    ">": lambda pages, a, b: compare(a, b, pages.budget) > 0,
    ">=": lambda pages, a, b: compare(a, b, pages.budget) >= 0,
    "&": lambda _, a, b: bool(a and b),
    "|": lambda _, a, b: bool(a or b),
}


def member(pages: Pages, whole: Any, key: Any) -> Any:
    """`whole[key]`. A name reaches through a link, and into every item of a list."""
    kind = type_of(whole)
    if not isinstance(key, str):
        return _numbered(whole, key)
    if kind == "object":
        found = whole.get(key)
        return made(pages, found) if type(found) is list and isinstance(whole, Record) else found
    if kind == "link":
        page = pages.follow(whole)
        return page.get(key) if page else None
    if kind == "array":
        pages.budget.step(len(whole))
        return [member(pages, item, key) for item in whole if not isinstance(item, str)]
    if kind == "date":
        return _DATE_MEMBERS[key](whole) if key in _DATE_MEMBERS else None
    if kind == "duration":
        return _duration_member(pages, whole, key)
    if kind == "string":
        raise WrongValue(f"a text has no field '{key[:40]}'")
    return None


def _numbered(whole: Any, key: Any) -> Any:
    if key is None:
        return None
    if type_of(key) != "number":
        raise WrongValue(f"an index must be a text or a number, not of type {type_of(key)}")
    if isinstance(whole, list | str):
        return whole[int(key)] if 0 <= key < len(whole) and key == int(key) else None
    if type_of(whole) in ("object", "link", "date", "duration"):
        raise WrongValue(f"a value of type {type_of(whole)} has no numbered items")
    return None


def _duration_member(pages: Pages, duration: durations.Duration, key: str) -> float | None:
    unit = key.removesuffix("s") + "s"
    if unit not in durations.UNITS:
        return None
    if unit == "days" and (duration.amounts.get("months") or duration.amounts.get("years")):
        pages.remarks[_ROUGH] = None
    return duration.total(unit)
