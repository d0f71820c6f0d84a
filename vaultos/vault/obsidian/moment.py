"""Dates as Moment.js writes, reads and shifts them. Obsidian's settings use its patterns."""

import calendar
import re
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from vaultos.vault.obsidian.locales import ENGLISH, Locale

_ISO = (1, 4)  # the `week_start` and `year_start` of ISO's weeks
_MONTHS_IN = {"year": 12, "quarter": 3, "month": 1}
_AFTER_DAY = re.compile(r"D[oD]?(?:\[[^\[\]]*\]|\s)+MMM")


def _weekday(when: date, week_start: int = 0) -> int:
    return (when.isoweekday() - week_start) % 7


def _first_week(year: int, week_start: int, year_start: int) -> date:
    """The day on which the year's first week starts."""
    held = date(year, 1, 1) + timedelta(6 + week_start - year_start)
    return held - timedelta(_weekday(held, week_start))


def _week(when: datetime, locale: Locale) -> tuple[int, int]:
    """The year that the locale's week belongs to, and its number."""
    # The calendar repeats every 400 years, and the first and last years lack a neighbour.
    day = date(2000 + when.year % 400, when.month, when.day)
    for step in (1, 0, -1):
        first = _first_week(day.year + step, locale.week_start, locale.year_start)
        if first <= day:
            break
    return when.year + step, (day - first).days // 7 + 1


def _offset(when: datetime, separator: str) -> str:
    digits = (when if when.tzinfo else when.astimezone()).strftime("%z")
    return digits[:3] + separator + digits[3:5]


# Each number's tokens: bare, padded with zeros to the token's length, and ordinal.
_NUMBERS: dict[str, Callable[[datetime, Locale], int]] = {
    "Y YYYY": lambda when, _: when.year,
    "YY": lambda when, _: when.year % 100,
    "Q Qo": lambda when, _: (when.month + 2) // 3,
    "M MM Mo": lambda when, _: when.month,
    "D DD Do": lambda when, _: when.day,
    "DDD DDDD DDDo": lambda when, _: when.timetuple().tm_yday,
    "d do": lambda when, _: _weekday(when),
    "e": lambda when, locale: _weekday(when, locale.week_start),
    "E": lambda when, _: when.isoweekday(),
    "w ww wo": lambda when, locale: _week(when, locale)[1],
    "gggg": lambda when, locale: _week(when, locale)[0],
    "gg": lambda when, locale: _week(when, locale)[0] % 100,
    "W WW Wo": lambda when, _: when.isocalendar().week,
    "GGGG": lambda when, _: when.isocalendar().year,
    "GG": lambda when, _: when.isocalendar().year % 100,
    "H HH": lambda when, _: when.hour,
    "h hh": lambda when, _: when.hour % 12 or 12,
    "k kk": lambda when, _: when.hour or 24,
    "m mm": lambda when, _: when.minute,
    "s ss": lambda when, _: when.second,
    "S": lambda when, _: when.microsecond // 100_000,
    "SS": lambda when, _: when.microsecond // 10_000,
    "SSS": lambda when, _: when.microsecond // 1000,
    "X": lambda when, _: int(when.timestamp()),
    "x": lambda when, _: round(when.timestamp() * 1000),
}
_NUMBER_OF = {token: number for tokens, number in _NUMBERS.items() for token in tokens.split()}
_FIELD_OF = {token: tokens.split()[0] for tokens in _NUMBERS for token in tokens.split()}
_NAMES = ("MMMM", "MMM", "dddd", "ddd", "dd")
_WORDS: dict[str, Callable[[datetime], str]] = {
    "A": lambda when: "AM" if when.hour < 12 else "PM",
    "a": lambda when: "am" if when.hour < 12 else "pm",
    "Z": lambda when: _offset(when, ":"),
    "ZZ": lambda when: _offset(when, ""),
}
_SHORTHANDS = ("LT", "LTS", "L", "LL", "LLL", "LLLL", "l", "ll", "lll", "llll")
_TOKENS = sorted([*_NUMBER_OF, *_NAMES, *_WORDS, *_SHORTHANDS], key=len, reverse=True)
_PART = re.compile(rf"\[([^\[\]]*)\]|\\(.)|(?P<token>{'|'.join(_TOKENS)})|(.)", re.DOTALL)


class _Part(NamedTuple):
    """A token of a pattern, or else literal text."""

    token: str
    text: str = ""
    names: tuple[str, ...] = ()  # for a month or a weekday, all that it can be


@lru_cache(maxsize=256)
def _parts(pattern: str, locale: Locale) -> tuple[_Part, ...]:
    return tuple(_split(pattern, locale))


def _split(pattern: str, locale: Locale) -> Iterator[_Part]:
    minds_dot = locale.language in ("ru", "uk", "ca")  # they do not inflect after "5."
    after_day = bool(_AFTER_DAY.search(pattern if minds_dot else pattern.replace(".", "")))
    short = locale.short_months_after_day if after_day else locale.short_months
    if "-MMM-" in pattern and locale.language in ("es", "nl"):
        short = tuple(name.rstrip(".") for name in short)
    names = {
        "MMMM": locale.months_after_day if after_day else locale.months,
        "MMM": short,
        "dddd": locale.days,
        "ddd": locale.short_days,
        "dd": locale.shortest_days,
    }
    for found in _PART.finditer(pattern):
        if not (token := found["token"]):
            yield _Part("", found[found.lastindex or 0])
        elif token in _SHORTHANDS:
            yield from _split(locale.shorthand(token), locale)
        else:
            yield _Part(token, names=names.get(token, ()))


def _width(token: str) -> int:
    return {"DDD": 1, "DDDD": 3}.get(token, len(token))


def _is_worded(part: _Part) -> bool:
    return bool(part.names) or part.token.endswith("o")


def _written(part: _Part, when: datetime, locale: Locale) -> str:
    token = part.token
    if not token:
        return part.text
    if part.names:
        return part.names[when.month - 1 if token[0] == "M" else _weekday(when)]
    if token in _WORDS:
        return _WORDS[token](when)
    number = _NUMBER_OF[token](when, locale)
    return (
        locale.ordinal(number, token) if token.endswith("o") else str(number).zfill(_width(token))
    )


def format_moment(when: datetime, pattern: str, locale: Locale = ENGLISH) -> str:
    return "".join(_written(part, when, locale) for part in _parts(pattern, locale))


def fields_of(pattern: str) -> set[str]:
    """What a pattern writes, each by its shortest token: `YYYY-MMM` gives `Y` and `M`."""
    return {_FIELD_OF.get(token, token[0]) for token, *_ in _parts(pattern, ENGLISH) if token}


def has_words(pattern: str) -> bool:
    """Whether it writes names or ordinals, which differ by language."""
    return any(map(_is_worded, _parts(pattern, ENGLISH)))


def shape_of(pattern: str, when: datetime | None = None, locale: Locale = ENGLISH) -> str:
    """A regular expression for what the pattern writes in any language, at `when` or at any time.

    Each name and ordinal is a group.
    """

    def shape(part: _Part) -> str:
        if _is_worded(part):
            return "([^/]{1,20}?)"
        if part.token and not when:
            return "[^/]{2,6}" if part.token in _WORDS else r"\d{1,13}"
        return re.escape(_written(part, when, locale) if when else part.text)

    return "".join(map(shape, _parts(pattern, locale)))


def parse_moment(text: str, pattern: str, now: datetime, locale: Locale = ENGLISH) -> datetime:
    """The time that the text spells in this pattern. Raises `ValueError` if it spells none.

    It is as forgiving as Moment: separators may differ, and other text may come before or after.
    What the pattern leaves out is taken from `now`, or is the first of its kind.
    """
    fields: dict[str, int] = {}
    for part in _parts(pattern, locale):
        token = part.token
        if not token:
            text = text.removeprefix(part.text)
        elif found := re.search(_reader(part), text, re.IGNORECASE):
            text = text[found.end() :]
            if part.names:
                index = [name.lower() for name in part.names].index(found[0].lower())
                fields[token[0]] = index + (token[0] == "M")
            elif token in ("A", "a"):
                fields["A"] = 12 * (found[0].lower() == "pm")
            elif token in ("YY", "gg", "GG"):
                century = 1900 if int(found[0]) > 68 else 2000
                fields["Y" if token == "YY" else token * 2] = century + int(found[0])
            elif token not in _WORDS:
                fields[_FIELD_OF[token]] = int(found[0])
    if not fields:
        raise ValueError(f"no date in the pattern {pattern}")
    try:
        return _assembled(fields, now, locale)
    except (OverflowError, OSError) as error:
        raise ValueError("the date is out of range") from error


def _reader(part: _Part) -> str:
    if part.names:
        return "|".join(map(re.escape, sorted(part.names, key=len, reverse=True)))
    if part.token in _WORDS:
        return "[ap]m" if part.token in "Aa" else r"Z|[+-]\d\d:?\d\d"
    field = _FIELD_OF[part.token]
    most = {"Y": 4, "gggg": 4, "GGGG": 4, "DDD": 3, "SSS": 3, "Q": 1, "X": 13, "x": 16}.get(
        field, 2
    )
    return f"[0-9]{{1,{most}}}"


def _assembled(fields: dict[str, int], now: datetime, locale: Locale) -> datetime:
    if "X" in fields or "x" in fields:
        return datetime.fromtimestamp(fields.get("X") or fields.get("x", 0) / 1000, now.tzinfo)
    year, month = fields.get("Y", now.year), fields.get("M", fields.get("Q", 1) * 3 - 2)
    has_month = "M" in fields or "Q" in fields
    if "DDD" in fields:
        day = date(year, 1, 1) + timedelta(fields["DDD"] - 1)
    elif not has_month and "D" not in fields and fields.keys() & {"w", "W", "gggg", "GGGG"}:
        day = _day_in_week(fields, year, locale)
    elif has_month or "Y" in fields:
        day = date(year, month, fields.get("D", 1))
    else:
        day = date(year, now.month, fields.get("D", now.day))
    if "d" in fields and fields["d"] != _weekday(day):
        raise ValueError("the weekday does not fit the date")
    hour = fields["h"] % 12 + fields["A"] if fields.keys() >= {"h", "A"} else fields.get("h", 0)
    time = fields.get("H", hour), fields.get("m", 0), fields.get("s", 0)
    return datetime(day.year, day.month, day.day, *time, tzinfo=now.tzinfo)


def _day_in_week(fields: dict[str, int], year: int, locale: Locale) -> date:
    is_iso = bool(fields.keys() & {"W", "GGGG", "E"})
    rule = _ISO if is_iso else (locale.week_start, locale.year_start)
    year = fields.get("GGGG" if is_iso else "gggg", year)
    start = _first_week(year, *rule) + timedelta(weeks=fields.get("W" if is_iso else "w", 1) - 1)
    if not _first_week(year, *rule) <= start < _first_week(year + 1, *rule):
        raise ValueError("the year has no such week")
    weekday = fields.get("d", fields.get("E", rule[0] + fields.get("e", 0)))
    return start + timedelta((weekday - rule[0]) % 7)


def shifted(when: datetime, count: int, unit: str) -> datetime:
    """The time `count` units later. A day that the new month lacks becomes its last."""
    if unit not in _MONTHS_IN:
        return when + timedelta(**{f"{unit}s": count})
    year, month = divmod(when.year * 12 + when.month - 1 + count * _MONTHS_IN[unit], 12)
    return when.replace(year, month + 1, min(when.day, calendar.monthrange(year, month + 1)[1]))


def start_of(when: datetime, unit: str, week_start: int = 0) -> datetime:
    """The midnight that begins the day, week, month, quarter or year."""
    day = when.replace(hour=0, minute=0, second=0, microsecond=0)
    if unit in _MONTHS_IN:
        return day.replace(month=day.month - (day.month - 1) % _MONTHS_IN[unit], day=1)
    return day - timedelta(_weekday(day, week_start) if unit == "week" else 0)
