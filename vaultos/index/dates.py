"""Finds dates in a note's name or properties, and spans of time in a query."""

import calendar
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache
from typing import NamedTuple

from vaultos.errors import UsageError
from vaultos.index.text import fold

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_COUNTS = ["a", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_UNIT_DAYS = {"day": 1, "week": 7, "month": 31, "year": 366}

# The languages whose month names are known. Dates in East Asian ones are numbers.
_LOCALES = """ar bg ca cs da de de_AT el es et fi fr he hi hr hu id it lt lv nb nl pl pt ro ru sk
    sl sr sr_Latn sv ta tr uk"""
_OTHER_SPELLINGS = {"maerz": 3, "mrz": 3, "setiembre": 9}
# Short month names that are more often something else: "iPad 10 gen 2022", "Lego set 12 2024".
_ALSO_WORDS = {"ago", "bal", "des", "dub", "gen", "led", "mag", "out", "pro", "set", "sub", "uno"}

_MONTH = (
    r"\b(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_YEAR = r"(?<!\d)(?P<year>(?:19|20)\d\d)"
_DAY = r"(?<!\d)(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_COUNT = rf"(?P<count>\d{{1,3}}|one|{'|'.join(_COUNTS)})"
_UNIT = r"(?P<unit>day|week|month|year)"


def _compile(*patterns: str) -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.IGNORECASE | re.ASCII) for pattern in patterns]


_DAYS = _compile(
    rf"{_YEAR} ?[-_./年년] ?(?P<month>\d\d?) ?[-_./月월] ?(?P<day>\d\d?)(?!\d)",
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?:\d{{4}}|\d{{6}})?(?!\d)",
    rf"{_DAY}(?: of)?[ -]{_MONTH},?[ -]?{_YEAR}\b",
    rf"{_MONTH} {_DAY},? ?{_YEAR}\b",
)
_NUMERIC = re.compile(rf"(?<!\d)(\d\d?)[-_.](\d\d?)[-_.]{_YEAR}(?!\d)")
_CALENDAR = _compile(
    rf"{_MONTH},? (?:of )?{_YEAR}\b",
    rf"{_YEAR}(?:-| ?[年년] ?)(?P<month>\d\d?)(?![\d-])",
    rf"{_DAY}(?: of)? {_MONTH}",
    rf"{_MONTH} {_DAY}",
    r"(?<!\d)(?P<month>\d\d?) ?[月월](?: ?(?P<day>\d\d?) ?[日号일])?",
    rf"\b(?P<which>last|this|in|during|of|from|early|late|mid)[ -]{_MONTH}",
    rf"\b(?:in|during|of|from) {_YEAR}\b(?!-)",
    rf"{_YEAR} ?[年년]",
)
# Any word may be a month in some language. Babel is asked only where one stands as a month would.
_NAMED_MONTH = r"(?:de |d['\u2019])?(?P<name>[^\s\d!-@\[-`]{2,15})(?P<dot>\.)?"
_FOREIGN_DAY = r"(?<![a-z\d:])(?<!\d\.)(?P<day>\d\d?)(?:\.|er|º|°|:[ae]|-?го)?"
_FOREIGN_DAYS = _compile(
    rf"{_FOREIGN_DAY}[ _-]?{_NAMED_MONTH},?[ _-]?(?:del? )?{_YEAR}(?!\d)",
    rf"{_YEAR}(?:\.| m\.)?[ _-]{_NAMED_MONTH}[ _-](?P<day>\d\d?)(?![a-z\d:])",
    rf"{_YEAR}\. gada (?P<day>\d\d?)\. {_NAMED_MONTH}",
    rf"(?<!\S){_NAMED_MONTH} (?P<day>\d\d?),? {_YEAR}(?!\d)",
)
_FOREIGN = _compile(
    rf"(?<!\S){_NAMED_MONTH} (?:del? )?{_YEAR}(?![\d-])",
    rf"{_FOREIGN_DAY} {_NAMED_MONTH}(?![^\s.,?!])",
)
_DIGIT = re.compile(r"\d")
_COMPARISON = re.compile(r"([<>]=?)(.+)")
_LAST_DAYS = re.compile(r"(\d{1,4})([dw])")
_RELATIVE = _compile(
    rf"\b(?:last|past) {_COUNT} {_UNIT}s\b",
    rf"\b{_COUNT} {_UNIT}s? (?P<ago>ago)\b",
    rf"\b(?P<which>last|this) (?:{_UNIT}|(?P<weekend>weekend))\b",
    rf"\b(?P<which>last|on|this) (?P<weekday>{'|'.join(_WEEKDAYS)})\b",
)
_NAMED = {
    "today": ("day", 0),
    "yesterday": ("day", 1),
    "last night": ("day", 1),
    "今天": ("day", 0),
    "昨天": ("day", 1),
    "前天": ("day", 2),
    "本周": ("week", 0),
    "这周": ("week", 0),
    "上周": ("week", 1),
    "这个月": ("month", 0),
    "上个月": ("month", 1),
    "今年": ("year", 0),
    "去年": ("year", 1),
    "今日": ("day", 0),
    "昨日": ("day", 1),
    "今週": ("week", 0),
    "先週": ("week", 1),
    "今月": ("month", 0),
    "先月": ("month", 1),
    "오늘": ("day", 0),
    "어제": ("day", 1),
    "이번 주": ("week", 0),
    "지난주": ("week", 1),
    "이번 달": ("month", 0),
    "지난달": ("month", 1),
    "올해": ("year", 0),
    "작년": ("year", 1),
}
# 目前天气 holds no 前天, and 今日本 no 今日.
_NAME = _compile(rf"(?<![a-z])(?:{'|'.join(_NAMED)})(?![a-z])(?<![目当之以]前天)(?!(?<=日)本)")[0]


class Span(NamedTuple):
    """A range of days, both ends included."""

    first: date
    last: date

    def days_from(self, day: date) -> int:
        return max((self.first - day).days, (day - self.last).days, 0)


def date_in(text: str, daily_format: str = "") -> str:
    """The first full date in the text, as ISO; else empty.

    `daily_format`, the format of daily notes' names, says whether 03-04-2027 is in March.
    """
    if daily_format and not daily_format.startswith("YYYY-MM-DD"):
        with suppress(ValueError):
            return _day_named(text, daily_format).isoformat()
    text = _with_plain_digits(text)
    if "19" not in text and "20" not in text:
        return ""
    for pattern in (*_DAYS, *_FOREIGN_DAYS):
        for found in pattern.finditer(text):
            if span := _calendar_span(found, date.min):
                return span.first.isoformat()
    if daily_format[:1] in ("D", "M") and (numeric := _NUMERIC.search(text)):
        day, month = numeric.group(1, 2) if daily_format[0] == "D" else numeric.group(2, 1)
        return date_in(f"{numeric['year']}-{month}-{day}")
    return ""


def spans_in(query: str, today: date) -> Iterator[tuple[Span, str]]:
    """Each span of time that a query names, with the words that name it."""
    rest = _with_plain_digits(query)
    for pattern in (*_DAYS, *_FOREIGN_DAYS, *_CALENDAR, *_RELATIVE, _NAME, *_FOREIGN):
        for found in pattern.finditer(rest):
            if pattern is _NAME:
                span: Span | None = _period(*_NAMED[found[0].lower()], today)
            elif pattern in _RELATIVE:
                span = _relative_span(found, today)
            else:
                span = _calendar_span(found, today)
            if span:
                rest = rest.replace(found[0], " " * len(found[0]))
                yield span, query[found.start() : found.end()]


def span_of(text: str, today: date) -> Span:
    """The time that `modified:` names: 7d, 2027-04, >=2027-04-09, today, "last week"."""
    start, is_range, stop = text.partition("..")
    if is_range and start and stop:
        return Span(span_of(start, today).first, span_of(stop, today).last)
    sign, time = found.groups() if (found := _COMPARISON.fullmatch(text)) else ("", text)
    if last := _LAST_DAYS.fullmatch(time):
        spans = [Span(today - timedelta(int(last[1]) * (7 if last[2] == "w" else 1)), today)]
    else:
        spelled = re.sub(r"(?<=[a-z])[-_](?=[a-z])", " ", time)
        spans = [span for each in (spelled, f"in {spelled}") for span, _ in spans_in(each, today)]
    if not spans or is_range or (sign and last):  # is ">7d" older or newer?
        raise UsageError(
            f"modified:{text} names no time. Write modified:7d, modified:today, "
            'modified:"last week", modified:2027-04, modified:>=2027-04-09 or '
            "modified:2027-04-01..2027-04-09. For older notes, write -modified:7d."
        )
    (first, end), day = spans[0], timedelta(1)
    earliest, latest = date(1970, 1, 2), date(2999, 1, 1)
    return {
        ">": Span(end + day, latest),
        ">=": Span(first, latest),
        "<": Span(earliest, first - day),
        "<=": Span(earliest, end),
    }.get(sign, spans[0])


def _day_named(name: str, daily_format: str) -> date:
    """The day whose daily note has exactly this name. Raises `ValueError` if there is none."""
    from vaultos.vault.obsidian import moment

    fields = moment.fields_of(daily_format)
    if fields & {"Y", "YY"} and (fields >= {"M", "D"} or "DDD" in fields):
        when = moment.parse_moment(name, daily_format, datetime.min)
        if moment.format_moment(when, daily_format) == name:
            return when.date()
    raise ValueError(name)


def _with_plain_digits(text: str) -> str:
    return text if text.isascii() else _DIGIT.sub(lambda digit: str(int(digit[0])), text)


@cache
def _month_names(width: str) -> dict[str, set[int]]:
    """Folded month names, each with the months that it means in one language or another."""
    from babel import Locale

    meanings = {name: {number} for name, number in _OTHER_SPELLINGS.items()}
    for locale in ("en", *_LOCALES.split()):
        for widths in Locale.parse(locale).months.values():
            for number, name in widths[width].items():
                bare = re.sub("^de |^d\u2019|\\.$", "", fold(name))
                meanings.setdefault(bare, set()).add(number)
                if locale == "he":  # with the "in" that a date has
                    meanings[f"ב{bare}"] = {number}
    return meanings


def _named_month(found: re.Match[str], is_whole_date: bool) -> int | None:
    name = fold(found["name"])
    if name == "listopada":  # Croatian, which puts a dot after the day, or Polish
        return 10 if re.match(r"\d+\.", found[0]) else 11
    numbers = _month_names("wide").get(name, set())
    # Without both numbers, any short form is more often a word.
    if not numbers and is_whole_date:
        opens_the_text = found.start("day") == 0
        if name not in _ALSO_WORDS or found["dot"] or opens_the_text or found["day"][0] == "0":
            numbers = _month_names("abbreviated").get(name, set())
    return min(numbers) if len(numbers) == 1 else None


def _calendar_span(found: re.Match[str], today: date) -> Span | None:
    parts = {name: value.lower() for name, value in found.groupdict().items() if value}
    if "name" in parts:
        if not (number := _named_month(found, "day" in parts and "year" in parts)):
            return None
        parts["month"] = str(number)
    if "month" not in parts:
        return _period("year", 0, date(int(parts["year"]), 1, 1))
    name = parts["month"]
    month = int(name) if name.isdigit() else _MONTHS.index(name[:3]) + 1
    # With no year, it is the latest such month that has begun.
    is_ahead = month > today.month or (month == today.month and parts.get("which") == "last")
    year = int(parts.get("year", today.year - (is_ahead and parts.get("which") != "this")))
    try:
        first = date(year, month, int(parts.get("day", 1)))
    except ValueError:
        return None
    return _period("day" if "day" in parts else "month", 0, first)


def _relative_span(found: re.Match[str], today: date) -> Span:
    parts = {name: value.lower() for name, value in found.groupdict().items() if value}
    if "weekday" in parts:
        back = (today.weekday() - _WEEKDAYS.index(parts["weekday"])) % 7
        return _period("day", back or 7 * (parts["which"] == "last"), today)
    if "count" not in parts:
        span = _period(parts.get("unit", "week"), int(parts["which"] == "last"), today)
        return Span(span.last - timedelta(1), span.last) if "weekend" in parts else span
    word = parts["count"].replace("one", "a")
    count = int(word) if word.isdigit() else _COUNTS.index(word) + 1
    if "ago" in parts:
        return _period(parts["unit"], count, today)
    return Span(today - timedelta(count * _UNIT_DAYS[parts["unit"]]), today)


def _period(unit: str, back: int, today: date) -> Span:
    """The day, week, month or year that lies `back` before the one that holds `today`."""
    if unit == "day":
        return Span(today - timedelta(back), today - timedelta(back))
    if unit == "week":
        monday = today - timedelta(today.weekday() + 7 * back)
        return Span(monday, monday + timedelta(6))
    if unit == "year":
        return Span(date(today.year - back, 1, 1), date(today.year - back, 12, 31))
    year, month = divmod(today.year * 12 + today.month - 1 - back, 12)
    days = calendar.monthrange(year, month + 1)[1]
    return Span(date(year, month + 1, 1), date(year, month + 1, days))
