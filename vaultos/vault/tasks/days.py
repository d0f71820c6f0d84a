"""Days and ranges of days, from words such as `tomorrow`, `last week` and `2027-Q1`.

The plugin's reader, chrono, exists only in JavaScript. This one gives the same days for the forms
that people use.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import Literal, NamedTuple

from vaultos.errors import UsageError

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)

# Which Friday or which March is meant, where the words leave it open.
Lean = Literal["past", "nearest", "future"]

_NUMBERS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_COUNTS = {"a": 1, "an": 1, "a couple of": 2, "a few": 3, "several": 7}
_COUNTS |= {word: number for number, word in enumerate(_NUMBERS, 1)}
_NEAR_DAYS = {"yesterday": -1, "last night": -1, "today": 0, "now": 0, "tonight": 0, "tomorrow": 1}
_NEAR_DAYS |= {"day after tomorrow": 2, "day before yesterday": -2}
_NEAR_DAYS |= {f"this {part}": 0 for part in ("morning", "afternoon", "evening")}
_STEPS = {"last": -1, "past": -1, "this": 0, "next": 1}

_COUNT = rf"(?:[0-9]{{1,5}} ?|(?:{'|'.join(_COUNTS)}) )"
_UNIT = "(?:hour|day|week|month|quarter|year)s?"
_AMOUNT = rf"{_COUNT}{_UNIT}(?:,? (?:and )?{_COUNT}{_UNIT}){{0,3}}"
_WEEKDAY = "|".join([*WEEKDAYS, "tues", "thurs", "thur", *(name[:3] for name in WEEKDAYS)])
_MONTH = "|".join([*MONTHS, "sept", *(name[:3] for name in MONTHS)])
_NTH = "[0-9]{1,2}(?:st|nd|rd|th)?"
_YEAR = "[0-9]{4}"

_DAY = rf"""(?<![\w+-])(?:
    (?P<iso>{_YEAR}[-/.][0-9]{{1,2}}[-/.][0-9]{{1,2}})(?:t[0-9:.]+z?)?
  | (?P<slashed>[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.]{_YEAR})
  | (?:(?:{_WEEKDAY}),?\ )?(?P<named>(?:{_NTH}[ -](?:of\ )?(?:{_MONTH})|(?:{_MONTH})\.?\ {_NTH}\b)
      (?:,?[ -]{_YEAR})?)
  | (?P<month>(?:{_MONTH})(?:,?\ {_YEAR})?)
  | (?:(?P<step>last|past|this|next)\ )?(?P<weekday>{_WEEKDAY})
      (?:\ (?:of\ )?(?P<week>last|this|next)\ week)?
  | (?P<near>(?:{"|".join(_NEAR_DAYS).replace(" ", "[ ]")}))
  | (?:(?P<before>in|within|next|last|past|after)\ |(?P<sign>[+-])\ ?)?
      (?P<amount>{_AMOUNT.replace(" ", "[ ]")})
      (?:\ (?P<after>ago|before|earlier|later|after|from))?
)(?![^\W_])"""
_PERIOD = r"\b(last|this|next) (week|month|quarter|year)\b"


class Span(NamedTuple):
    """The days from `first` to `last`, both included."""

    first: date = date.min
    last: date = date.max

    def holds(self, day: str | None) -> bool:
        return day is not None and self.first <= date.fromisoformat(day) <= self.last

    def related(self, relation: str) -> "Span":
        """The days `before`, `after`, `on or before` or `on or after` it. Otherwise, itself."""
        if relation.endswith("or before"):
            return Span(last=self.last)
        if relation.endswith("or after"):
            return Span(first=self.first)
        if relation == "before":
            return Span(last=self.first - timedelta(days=self.first > date.min))
        if relation == "after":
            return Span(first=self.last + timedelta(days=self.last < date.max))
        return self

    def __str__(self) -> str:
        if self.first == self.last:
            return f"on {self.first}"
        if self.first == date.min:
            return f"on or before {self.last}"
        if self.last == date.max:
            return f"on or after {self.first}"
        return f"from {self.first} to {self.last}"


def query_span(words: str, today: date) -> tuple[Span, bool] | None:
    """The days that a query's words name, and whether every word was used.

    Like the plugin, it picks out a period, or else the first one or two days, and skips the rest.
    """
    words = re.sub(r"\bpast (?=[wmy])", "past 1 ", " ".join(words.lower().split()))
    with suppress(ValueError, OverflowError):
        if numbered := _numbered(words):
            return numbered, True
        if period := re.search(_PERIOD, words):
            rest = words.replace(period[0], "")
            return _period(period[2], _moved(today, _STEPS[period[1]], period[2])), _is_filler(rest)
        found = list(_days_in(words, today, "nearest"))[:2]
        if len(found) == 2 and words[found[0][2] : found[1][1]].strip() in ("to", "-"):
            return Span(found[0][0], found[0][0]), False  # as in the plugin
        if found:
            days, rest = sorted(day for day, _, _ in found), words
            for _, start, end in reversed(found):
                rest = rest[:start] + rest[end:]
            misleads = bool(re.match("(next|last|past|within) [0-9]|.+ [+-] ?[0-9]", words))
            return Span(days[0], days[-1]), _is_filler(rest) and not misleads
    return None


def parse_span(words: str, today: date, lean: Lean = "future") -> Span:
    """The days that an option's words name. Every word must be understood."""
    with suppress(ValueError, OverflowError):
        if len(words) < 200 and (span := _span(" ".join(words.lower().split()), today, lean)):
            return span
    raise UsageError(
        f"'{words[:100]}' is not a day or a range. Give one such as today, friday, YYYY-MM-DD, "
        "last week, next 7 days, 2027-03, before today or 2027-03-01..2027-03-15."
    )


def _span(words: str, today: date, lean: Lean) -> Span | None:
    if single := _single(words, today, lean):
        return single
    words = re.sub("^(since|from) (?!.* to )", "on or after ", words)
    words = re.sub("^(by|until) ", "on or before ", words)
    if found := re.fullmatch("((?:on|in) or (?:before|after)|before|after|on|in) (.+)", words):
        span = _single(found[2], today, lean)
        return span.related(found[1]) if span else None
    ends = re.split(
        r" ?\.\. ?| to | and |(?<=-\d\d) (?=\d{4}-)", re.sub("^(from|between) ", "", words)
    )
    if len(ends) != 2 or not any(ends):
        return None
    first, last = (_single(end, today, lean) if end else Span() for end in ends)
    if not first or not last:
        return None
    if first.first > last.last:
        raise UsageError(f"That range ends on {last.last}, before it starts on {first.first}.")
    return Span(first.first, last.last)


def _single(words: str, today: date, lean: Lean) -> Span | None:
    """One day, one period, or a count of days that starts or ends today."""
    words = words.removeprefix("the ")
    if re.fullmatch("[0-9]{8}|[0-9]{4}-w[0-9]{2}-[1-7]", words):
        words = date.fromisoformat(words.upper()).isoformat()
    if numbered := _numbered(words):
        return numbered
    if period := re.fullmatch(_PERIOD, words):
        return _period(period[2], _moved(today, _STEPS[period[1]], period[2]))
    if weekend := re.fullmatch("(?:(last|this|next) )?weekend", words):
        sunday = _period("week", _moved(today, _STEPS[weekend[1] or "this"], "week")).last
        return Span(sunday - timedelta(days=1), sunday)
    words = {"week": "1w", "past week": "past 1 week"}.get(words, words)
    if short := re.fullmatch("([0-9]{1,4}) ?(d|days?|w|weeks?)", words):
        unit = "days" if short[2][0] == "d" else "weeks"
        words = f"{'last' if lean == 'past' else 'next'} {short[1]} {unit}"
    parts = re.fullmatch(_DAY, words, re.VERBOSE)
    found = list(_days_in(words, today, lean))
    if [(start, end) for _, start, end in found] != [(0, len(words))]:
        return None
    day = found[0][0]
    if parts and parts["slashed"]:  # the day or the month may come first
        return None
    if parts and parts["month"]:
        return _period("month", day)
    if parts and parts["before"] in ("next", "last", "past", "within"):
        return Span(*sorted((today, day)))
    return Span(day, day)


def _is_filler(words: str) -> bool:
    return set(re.findall(r"\w+", words)) <= {"the", "date", "is", "on", "in", "between", "and"}


def _numbered(words: str) -> Span | None:
    found = re.fullmatch("([0-9]{4})(?:-(q[1-4]|w[0-9]{2}|[0-9]{2}))?", words)
    if not found:
        return None
    year, part = int(found[1]), found[2]
    if not part:
        return _period("year", date(year, 1, 1))
    if part[0] == "q":
        return _period("quarter", date(year, 3 * int(part[1]), 1))
    if part[0] == "w":
        return _period("week", date.fromisocalendar(year, int(part[1:]), 1))
    return _period("month", date(year, int(part), 1))


def _period(unit: str, day: date) -> Span:
    """The week, month, quarter or year around a day. The plugin's weeks start on Monday."""
    if unit == "week":
        first = day - timedelta(days=day.weekday())
    else:
        months = {"month": 1, "quarter": 3, "year": 12}[unit]
        first = date(day.year, day.month - (day.month - 1) % months, 1)
    return Span(first, date.max if first.year == date.max.year else _moved(first, 1, unit, -1))


def _moved(day: date, count: int, unit: str, days: int = 0) -> date:
    if unit == "hour":
        return day + timedelta(days=round(count / 24))
    if unit in ("day", "week"):
        return day + timedelta(days=count * (7 if unit == "week" else 1) + days)
    from dateutil.relativedelta import relativedelta

    months = {"month": 1, "quarter": 3, "year": 12}[unit]
    return day + relativedelta(months=count * months, days=days)


def _days_in(words: str, today: date, lean: Lean) -> Iterator[tuple[date, int, int]]:
    """Each day that the words name, and where. It raises `ValueError` for an impossible one."""
    matches = list(re.finditer(_DAY, words, re.VERBOSE))
    while matches:
        found = matches.pop(0)
        base, end = today, found.end()
        if found["after"] and matches and matches[0].start() == end + 1:  # 3 days after tomorrow
            anchor = matches.pop(0)
            base, end = _day(anchor, today, lean) or today, anchor.end()
        if day := _day(found, base, lean):
            yield day, found.start(), end


def _day(found: re.Match[str], today: date, lean: Lean) -> date | None:
    if found["iso"]:
        return date(*map(int, re.findall("[0-9]+", found["iso"])))
    if found["slashed"]:
        month, day, year = map(int, re.findall("[0-9]+", found["slashed"]))
        return date(year, month, day) if month <= 12 else date(year, day, month)
    if found["near"]:
        return today + timedelta(days=_NEAR_DAYS[found["near"]])
    if found["weekday"]:
        return _weekday(found["weekday"], found["step"] or found["week"], today, lean)
    if found["named"] or found["month"]:
        return _named_day(found["named"] or found["month"], today, lean)
    direction = found["after"] or found["before"] or found["sign"]
    if not direction:
        return None
    sign = -1 if direction in ("ago", "before", "earlier", "last", "past", "-") else 1
    for count, unit in re.findall(rf"\b({_COUNT})({_UNIT})", found["amount"]):
        today = _moved(today, sign * (_COUNTS.get(count.strip()) or int(count)), unit.rstrip("s"))
    return today


def _weekday(name: str, step: str | None, today: date, lean: Lean) -> date:
    wanted = [each[:3] for each in WEEKDAYS].index(name[:3])
    ahead = (wanted - today.weekday()) % 7
    if step and lean == "nearest":  # the plugin counts in weeks that start on Sunday
        days = (wanted + 1) % 7 - today.isoweekday() % 7 + 7 * _STEPS[step]
    elif step:
        days = {-1: ahead - 7, 0: wanted - today.weekday(), 1: ahead or 7}[_STEPS[step]]
    else:
        goes_back = ahead > {"past": 0, "nearest": 3, "future": 6}[lean]
        days = ahead - 7 * goes_back
    return today + timedelta(days=days)


def _named_day(words: str, today: date, lean: Lean) -> date:
    month = next(at for at, name in enumerate(MONTHS, 1) if name[:3] in words)
    numbers = re.findall("[0-9]+", words)
    day = next((int(number) for number in numbers if len(number) < 4), 0)
    if numbers and len(numbers[-1]) == 4:
        return date(int(numbers[-1]), month, day or 1)
    days = []
    for year in range(today.year - 8, today.year + 9):  # far enough for 29 February
        with suppress(ValueError):
            days.append(date(year, month, day or 1))
    now = today if day else today.replace(day=1)
    if lean != "nearest":
        days = [each for each in days if (each <= now if lean == "past" else each >= now)]
    return min(days, key=lambda each: abs(each - today))
