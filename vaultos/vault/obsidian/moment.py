"""Formats dates by the Moment.js patterns that Obsidian's settings use. Names are in English."""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta

_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_DAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_SHORTHANDS = {
    "LT": "h:mm A",
    "LTS": "h:mm:ss A",
    "L": "MM/DD/YYYY",
    "LL": "MMMM D, YYYY",
    "LLL": "MMMM D, YYYY h:mm A",
    "LLLL": "dddd, MMMM D, YYYY h:mm A",
    "l": "M/D/YYYY",
    "ll": "MMM D, YYYY",
    "lll": "MMM D, YYYY h:mm A",
    "llll": "ddd, MMM D, YYYY h:mm A",
}


def _weekday(when: datetime) -> int:
    return when.isoweekday() % 7


def _saturday(when: datetime) -> date:
    """The last day of the week. It starts on Sunday, and belongs to the year in which it ends."""
    return when.date() + timedelta(days=6 - _weekday(when))


def _week(when: datetime) -> int:
    return (_saturday(when).timetuple().tm_yday - 1) // 7 + 1


def _offset(when: datetime, separator: str) -> str:
    digits = (when if when.tzinfo else when.astimezone()).strftime("%z")
    return digits[:3] + separator + digits[3:5]


def _ordinal(number: int) -> str:
    endings = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{endings.get(number % 10, 'th')}"


# Each number's tokens: bare, padded with zeros to the token's length, and ordinal.
_NUMBERS: dict[str, Callable[[datetime], int]] = {
    "Y YYYY": lambda when: when.year,
    "YY": lambda when: when.year % 100,
    "Q Qo": lambda when: (when.month + 2) // 3,
    "M MM Mo": lambda when: when.month,
    "D DD Do": lambda when: when.day,
    "DDD DDDD DDDo": lambda when: when.timetuple().tm_yday,
    "d do e": _weekday,
    "E": lambda when: when.isoweekday(),
    "w ww wo": _week,
    "gggg": lambda when: _saturday(when).year,
    "gg": lambda when: _saturday(when).year % 100,
    "W WW Wo": lambda when: when.isocalendar().week,
    "GGGG": lambda when: when.isocalendar().year,
    "GG": lambda when: when.isocalendar().year % 100,
    "H HH": lambda when: when.hour,
    "h hh": lambda when: when.hour % 12 or 12,
    "k kk": lambda when: when.hour or 24,
    "m mm": lambda when: when.minute,
    "s ss": lambda when: when.second,
    "S": lambda when: when.microsecond // 100_000,
    "SS": lambda when: when.microsecond // 10_000,
    "SSS": lambda when: when.microsecond // 1000,
    "X": lambda when: int(when.timestamp()),
    "x": lambda when: round(when.timestamp() * 1000),
}
_NUMBER_OF = {token: number for tokens, number in _NUMBERS.items() for token in tokens.split()}
_WORDS: dict[str, Callable[[datetime], str]] = {
    "MMMM": lambda when: _MONTHS[when.month - 1],
    "MMM": lambda when: _MONTHS[when.month - 1][:3],
    "dddd": lambda when: _DAYS[_weekday(when)],
    "ddd": lambda when: _DAYS[_weekday(when)][:3],
    "dd": lambda when: _DAYS[_weekday(when)][:2],
    "A": lambda when: "AM" if when.hour < 12 else "PM",
    "a": lambda when: "am" if when.hour < 12 else "pm",
    "Z": lambda when: _offset(when, ":"),
    "ZZ": lambda when: _offset(when, ""),
}
_NAMES = sorted([*_NUMBER_OF, *_WORDS, *_SHORTHANDS], key=len, reverse=True)
_TOKEN = re.compile(r"\[([^\[\]]*)\]|\\(.)|" + "|".join(_NAMES))


def format_moment(when: datetime, pattern: str) -> str:
    def expand(found: re.Match[str]) -> str:
        token = found.group()
        if found.lastindex:
            return found[found.lastindex]
        if token in _SHORTHANDS:
            return format_moment(when, _SHORTHANDS[token])
        if token in _WORDS:
            return _WORDS[token](when)
        number = _NUMBER_OF[token](when)
        if token.endswith("o"):
            return _ordinal(number)
        return str(number).zfill({"DDD": 1, "DDDD": 3}.get(token, len(token)))

    return _TOKEN.sub(expand, pattern)
