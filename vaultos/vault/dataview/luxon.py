"""Writes and reads dates and durations by Luxon's patterns, which differ from Moment's."""

import math
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any

from vaultos.vault.dataview.durations import Duration
from vaultos.vault.dataview.literals import parse_zone
from vaultos.vault.engine.values import to_fixed

_TOKEN = re.compile(r"'([^']*)'?|(.)\2*", re.DOTALL)

# Each number's tokens. One is padded with zeros to its own length, unless _WIDTHS says otherwise.
_NUMBERS: dict[str, Callable[[datetime], int]] = {
    "S SSS u": lambda when: when.microsecond // 1000,
    "uu": lambda when: when.microsecond // 10_000,
    "uuu": lambda when: when.microsecond // 100_000,
    "s ss": lambda when: when.second,
    "m mm": lambda when: when.minute,
    "h hh": lambda when: when.hour % 12 or 12,
    "H HH": lambda when: when.hour,
    "d dd": lambda when: when.day,
    "c E": lambda when: when.isoweekday(),
    "L LL M MM": lambda when: when.month,
    "y yyyy yyyyyy": lambda when: when.year,
    "yy": lambda when: when.year % 100,
    "kk": lambda when: when.isocalendar().year % 100,
    "kkkk": lambda when: when.isocalendar().year,
    "W WW": lambda when: when.isocalendar().week,
    "o ooo": lambda when: when.timetuple().tm_yday,
    "q qq": lambda when: (when.month + 2) // 3,
    "X": lambda when: math.floor(when.timestamp()),
    "x": lambda when: round(when.timestamp() * 1000),
}
_NUMBER_OF = {token: number for tokens, number in _NUMBERS.items() for token in tokens.split()}
_WIDTHS = {"u": 3, "uuu": 1}
_NAME_WIDTHS = {3: "abbreviated", 4: "wide", 5: "narrow"}
# Tokens that CLDR's patterns have too, and their spelling there.
_CLDR = {"a": "a", "G": "G", "GG": "GGGG", "GGGGG": "GGGGG", "ZZZZZ": "zzzz"}
_DATE_LENGTHS = {1: "short", 2: "medium", 3: "long", 4: "full"}
_DURATION_UNITS = {
    "y": "years",
    "M": "months",
    "w": "weeks",
    "d": "days",
    "h": "hours",
    "m": "minutes",
    "s": "seconds",
    "S": "milliseconds",
}


@lru_cache(maxsize=64)
def _tokens(pattern: str) -> list[tuple[str, bool]]:
    """Each run of one character, or text in single quotes, and whether it was in quotes."""
    found = _TOKEN.finditer(pattern)
    return [(each[0], False) if each[1] is None else (each[1], True) for each in found]


def format_date(when: datetime, pattern: str, locale: str) -> str:
    parts = [text if quoted else _part(when, text, locale) for text, quoted in _tokens(pattern)]
    return "".join(parts)


def _part(when: datetime, token: str, locale: str) -> str:
    if token in _NUMBER_OF:
        return str(_NUMBER_OF[token](when)).zfill(_WIDTHS.get(token, len(token)))
    letter, length = token[0], len(token)
    if letter in "LMcE" and length in _NAME_WIDTHS:
        return _names(token, locale)[when.month if letter in "LM" else when.weekday()]
    if token in _CLDR:
        return _cldr(when, _CLDR[token], locale)
    if letter in "DtTfF" and length <= 4:
        return _localized(when, letter, length, locale)
    if letter == "Z" and length <= 4:
        return _zone(when, length)
    if token == "z":
        return getattr(when.tzinfo, "key", "") or f"UTC{_zone(when, 1)}".removesuffix("+0")
    return token


@lru_cache(maxsize=64)
def _names(token: str, locale: str) -> dict[int, str]:
    from babel import Locale

    known = Locale.parse(locale)
    names = known.months if token[0] in "LM" else known.days
    return dict(names["stand-alone" if token[0] in "Lc" else "format"][_NAME_WIDTHS[len(token)]])


def _cldr(when: datetime, pattern: str, locale: str) -> str:
    from babel.dates import format_datetime

    return format_datetime(when, pattern, locale=locale).replace("\u202f", " ")


def _zone(when: datetime, length: int) -> str:
    offset = when.strftime("%z")
    sign, hours, minutes = offset[0], offset[1:3], offset[3:5]
    narrow = f"{sign}{int(hours)}" + f":{minutes}" * (minutes != "00")
    name = when.tzname() or ""
    # In English, only the zones of the United States have short names.
    is_named = re.fullmatch("UTC|(?:[ECMPAH]|AK)[SD]T", name) and (sign == "-" or name == "UTC")
    short = name if is_named else f"GMT{narrow}".removesuffix("+0")
    return [narrow, f"{sign}{hours}:{minutes}", offset[:5], short][length - 1]


def _localized(when: datetime, letter: str, length: int, locale: str) -> str:
    """One of the tokens that stand for a whole date or time, in the language's own form."""
    day, time = _localized_patterns(letter, length, locale)
    zone = "" if length < 3 or letter == "D" else _part(when, "Z" * (length + 1), locale)
    return f"{_cldr(when, day.replace('{0}', time), locale)} {zone}".rstrip()


@lru_cache(maxsize=64)
def _localized_patterns(letter: str, length: int, locale: str) -> tuple[str, str]:
    """The CLDR pattern of the whole, with {0} for the time, and that of the time."""
    from babel import Locale

    known, size = Locale.parse(locale), _DATE_LENGTHS[length]
    day = known.datetime_skeletons["yMd"] if length == 1 else known.date_formats[size]
    has_seconds = letter == "F" or (letter in "tT" and length > 1)
    time = known.time_formats["medium" if has_seconds else "short"].pattern
    if letter == "T":
        time = known.datetime_skeletons["Hms" if has_seconds else "Hm"].pattern
    both = "{1} 'at' {0}" if length > 2 and known.language == "en" else known.datetime_formats[size]
    whole = {"D": "{1}", "t": "{0}", "T": "{0}"}.get(letter, str(both))
    return whole.replace("{1}", day.pattern), time


def format_duration(duration: Duration, pattern: str) -> str:
    tokens = [
        (text, None if quoted else _DURATION_UNITS.get(text[0]))
        for text, quoted in _tokens(pattern)
    ]
    amounts = duration.in_units(unit for _, unit in tokens if unit).amounts
    return "".join(_padded(amounts[unit], len(text)) if unit else text for text, unit in tokens)


def _padded(amount: float, width: int) -> str:
    whole = math.floor(float(to_fixed(amount, 9)))
    return "-" * (whole < 0) + str(abs(whole)).zfill(width)


# What each token reads, and the digits that it takes.
_READ = {
    token: (part, digits)
    for part, tokens in {
        "year": {"y": "1,6", "yy": "2,4", "yyyy": "4", "yyyyy": "4,6", "yyyyyy": "6"},
        "month": {"M": "1,2", "MM": "2", "L": "1,2", "LL": "2"},
        "day": {"d": "1,2", "dd": "2"},
        "ordinal": {"o": "1,3", "ooo": "3"},
        "quarter": {"q": "1,2", "qq": "2"},
        "week_year": {"kk": "2,4", "kkkk": "4"},
        "week": {"W": "1,2", "WW": "2"},
        "weekday": {"E": "1", "c": "1"},
        "hour": {"H": "1,2", "HH": "2", "h": "1,2", "hh": "2"},
        "minute": {"m": "1,2", "mm": "2"},
        "second": {"s": "1,2", "ss": "2"},
        "millisecond": {"S": "1,3", "SSS": "3"},
        "fraction": {"u": "1,9", "uu": "1,2", "uuu": "1"},
    }.items()
    for token, digits in tokens.items()
}
_READ_ZONE = {
    "Z": r"[-+]\d{1,2}(?::\d\d)?",
    "ZZ": r"[-+]\d{1,2}(?::\d\d)?",
    "ZZZ": r"[-+]\d{1,2}(?:\d\d)?",
    "z": r"[a-z_+/-]{1,256}",
}
_READ_WHOLE = {
    "D": "M/d/y",
    "DD": "MMM d, y",
    "DDD": "MMMM d, y",
    "DDDD": "EEEE, MMMM d, y",
    "t": "h:mm a",
    "tt": "h:mm:ss a",
    "T": "H:mm",
    "TT": "H:mm:ss",
    "f": "M/d/y, h:mm a",
    "ff": "MMM d, y, h:mm a",
    "F": "M/d/y, h:mm:ss a",
    "FF": "MMM d, y, h:mm:ss a",
}


def read_date(text: str, pattern: str, now: datetime, locale: str) -> datetime | None:
    """The date that the text spells in this pattern, if it does."""
    tokens = [
        each
        for token, quoted in _tokens(pattern)
        for each in (
            _tokens(_READ_WHOLE[token])
            if not quoted and token in _READ_WHOLE
            else [(token, quoted)]
        )
    ]
    parts: dict[str, Any] = {}
    source = "".join(f"({re.escape(t) if quoted else _reader(t, locale)})" for t, quoted in tokens)
    # The runs of digits are short, but many in a row could be split in very many ways.
    if len(tokens) > 40 or not (found := _fullmatch(source, text)):
        return None
    for (token, quoted), value in zip(tokens, found, strict=True):
        if not quoted:
            parts |= _read_part(token, value, locale)
    try:
        return _assembled(parts, now)
    except (ValueError, OverflowError, KeyError, OSError):
        return None


def _fullmatch(source: str, text: str) -> tuple[str, ...]:
    import regex

    try:
        found = regex.fullmatch(source, text, regex.IGNORECASE, timeout=0.25)
    except TimeoutError:
        return ()
    return found.groups() if found else ()


def _is_name(token: str) -> bool:
    return token[0] in "LMcE" and len(token) in (3, 4)


def _reader(token: str, locale: str) -> str:
    if token in _READ:
        return f"[0-9]{{{_READ[token][1]}}}"
    if _is_name(token):
        return "|".join(
            re.escape(name).replace(r"\.", r"\.?") for name in _names(token, locale).values()
        )
    return {"a": "am|pm", " ": r"[^\S\n\r]", **_READ_ZONE}.get(token) or re.escape(token)


def _read_part(token: str, text: str, locale: str) -> dict[str, Any]:
    if _is_name(token):
        numbers = {name.lower().rstrip("."): at for at, name in _names(token, locale).items()}
        number = numbers.get(text.lower().rstrip("."), -1)
        return {"month": number} if token[0] in "LM" else {"weekday": number + 1}
    if token in _READ_ZONE:
        return {"zone": text}
    if token not in _READ:
        return {"is_pm": text.lower() == "pm"} if token == "a" else {}
    part, number = _READ[token][0], int(text)
    if token in ("yy", "kk") and number < 100:
        number += 1900 if number > 60 else 2000
    if part == "quarter":
        return {"month": number * 3 - 2}
    return {"millisecond": int(text.ljust(3, "0")[:3])} if part == "fraction" else {part: number}


def _assembled(parts: dict[str, Any], now: datetime) -> datetime | None:
    """The date with these parts. Larger ones that are missing are as now; smaller ones, least."""
    order = {"year": now.year, "month": now.month, "day": now.day}
    if "ordinal" in parts:
        order = {"year": now.year, "ordinal": 1}
    elif {"week", "week_year"} & set(parts) or ("weekday" in parts and not set(order) & set(parts)):
        order = dict(zip(("week_year", "week", "weekday"), now.isocalendar(), strict=True))
    clock = {"hour": now.hour, "minute": now.minute, "second": now.second, "millisecond": 0}
    numbers, is_begun = [], False
    for part, current in (order | clock).items():
        is_begun = is_begun or part in parts
        numbers.append(parts.get(part, int(part in order) if is_begun else current))
    *calendar, hour, minute, second, millisecond = numbers
    if "ordinal" in order:
        day = date(calendar[0], 1, 1) + timedelta(calendar[1] - 1)
    else:
        day = date.fromisocalendar(*calendar) if "week" in order else date(*calendar)
    if day.isoweekday() != parts.get("weekday", day.isoweekday()):
        return None
    if "is_pm" in parts and hour <= 12:
        hour = hour % 12 + 12 * parts["is_pm"]
    zone = parse_zone(parts["zone"]) if "zone" in parts else now.tzinfo
    when = datetime(day.year, day.month, day.day, hour, minute, second, millisecond * 1000, zone)
    return when.astimezone(now.tzinfo)
