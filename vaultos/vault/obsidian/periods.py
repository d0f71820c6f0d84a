"""Reads the words that name a period, such as `today`, `last week` or `2027-03`."""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import NamedTuple, cast

from vaultos.errors import UsageError
from vaultos.vault.obsidian.locales import ENGLISH
from vaultos.vault.obsidian.moment import shifted
from vaultos.vault.obsidian.settings import PERIODS, Period

WEEKDAYS = [name.lower() for name in ENGLISH.days]

_DAYS_AWAY = {"today": 0, "yesterday": -1, "tomorrow": 1}
_STEPS = {"this": 0, "last": -1, "next": 1}
_UNIT = "|".join(PERIODS)
_YEAR = r"(?P<year>(?:19|2[01])[0-9]{2})"
_FORMS = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<word>{'|'.join(_DAYS_AWAY)})",
        rf"(?P<step>this|last|next) (?P<unit>{_UNIT})",
        rf"(?P<step>last|next) (?P<weekday>{'|'.join(WEEKDAYS)})",
        rf"(?P<ago>[0-9]{{1,2}}) (?P<unit>{_UNIT})s? ago",
        rf"(?:(?P<unit>{_UNIT}) of )?{_YEAR}-(?P<month>[0-9]{{2}})-(?P<day>[0-9]{{2}})",
        rf"{_YEAR}(?:-(?P<month>0[1-9]|1[0-2])|-q(?P<quarter>[1-4])|-w(?P<week>[0-9]{{1,2}}))?",
    )
]


class Occasion(NamedTuple):
    """One day, week, month, quarter or year, known by any day in it."""

    period: Period
    day: date


def is_period(words: str) -> bool:
    return bool(_parts(words))


def read_period(
    words: str, today: date, day_in_week: Callable[[int, int], date]
) -> Occasion | None:
    """The period that the words name, if they name one.

    `day_in_week` gives a day of a year's numbered week, since vaults count weeks differently.
    """
    if not (parts := _parts(words)):
        return None
    period = cast(Period, parts.get("unit", "day"))
    if "word" in parts:
        return Occasion("day", today + timedelta(_DAYS_AWAY[parts["word"]]))
    if "weekday" in parts:
        step = _STEPS[parts["step"]]
        away = (WEEKDAYS.index(parts["weekday"]) - today.isoweekday()) * step % 7 or 7
        return Occasion("day", today + timedelta(away * step))
    if "year" not in parts:
        count = -int(parts["ago"]) if "ago" in parts else _STEPS[parts["step"]]
        return Occasion(period, shifted(datetime.combine(today, time()), count, period).date())
    year = int(parts["year"])
    try:
        if "week" in parts:
            return Occasion("week", day_in_week(year, int(parts["week"])))
        if "day" in parts:
            return Occasion(period, date(year, int(parts["month"]), int(parts["day"])))
    except ValueError as error:
        raise UsageError(f"The calendar has no '{words.strip()}'. Check the date.") from error
    if "quarter" in parts:
        return Occasion("quarter", date(year, int(parts["quarter"]) * 3 - 2, 1))
    return Occasion(
        "month" if "month" in parts else "year", date(year, int(parts.get("month", 1)), 1)
    )


def _parts(words: str) -> dict[str, str]:
    words = re.sub("['’]s note$", "", " ".join(words.lower().split()))
    found = next(filter(None, (form.fullmatch(words) for form in _FORMS)), None)
    return {name: text for name, text in found.groupdict().items() if text} if found else {}
