"""Recurrence rules such as `every 2 weeks on Friday when done`. dateutil works out the days."""

import re
from dataclasses import dataclass, field
from datetime import date, datetime, time
from functools import lru_cache

from vaultos.vault.tasks.days import MONTHS, WEEKDAYS, query_span

_UNITS = ("year", "month", "week", "day", "hour", "minute")  # in the order of dateutil's constants
_ORDINALS = {"first": 1, "second": 2, "third": 3, "last": -1}
_WORKDAYS = [(day, 0) for day in range(5)]
_CALENDAR_CYCLE = 400  # years


@dataclass
class Rule:
    """A recurrence rule. A negative place counts from the end of the month or year."""

    unit: str = ""
    interval: int = 1
    weekdays: list[tuple[int, int]] = field(default_factory=list)  # each with its place, or 0
    month_days: list[int] = field(default_factory=list)
    months: list[int] = field(default_factory=list)
    weeks: list[int] = field(default_factory=list)
    count: int | None = None
    until: date | None = None
    when_done: bool = False
    unread: str = ""  # words at its end, which the plugin skips

    def after(self, day: date) -> date | None:
        """The next day of a series that includes `day`. None if there is none."""
        try:
            following = self._after(day)
        except (ValueError, OverflowError):
            return None
        is_over = self.count == 1 or (following and self.until and following > self.until)
        return None if is_over else following

    def _after(self, day: date) -> date | None:
        from dateutil import relativedelta, rrule

        if self.unit in ("month", "year") and not (
            self.weekdays or self.month_days or self.months or self.weeks
        ):  # rrule would skip a month that lacks the day, where the plugin takes its last
            months = self.interval * (12 if self.unit == "year" else 1)
            return day + relativedelta.relativedelta(months=months)
        # rrule looks for an impossible day until the year 9999, so start near there.
        shift = max(9900 - day.year, 0) // _CALENDAR_CYCLE * _CALENDAR_CYCLE
        start = datetime(day.year + shift, day.month, day.day)
        found = rrule.rrule(
            _UNITS.index(self.unit),  # type: ignore[arg-type]
            start,
            self.interval,
            wkst=rrule.MO,
            byweekday=[rrule.weekday(each, place or None) for each, place in self.weekdays] or None,
            bymonthday=self.month_days or None,
            bymonth=self.months or None,
            byweekno=self.weeks or None,
        ).after(datetime.combine(start, time.max))
        return date(found.year - shift, found.month, found.day) if found else None

    def __str__(self) -> str:
        """The rule as the plugin words it, which is the text that queries search and group by."""
        months = _listed([MONTHS[month - 1].title() for month in sorted(self.months)])
        unit = f"{self.interval} {self.unit}s" if self.interval > 1 else self.unit
        if self.unit == "week" and self.weekdays == _WORKDAYS and self.interval == 1:
            return "every weekday" + " when done" * self.when_done
        if months and self.unit in ("month", "year"):
            words = ["every", f"{unit} {months}" if self.interval > 1 else months]
        else:
            words = ["every", unit, f"in {months}" if months else ""]
        plain = [WEEKDAYS[day].title() for day, place in sorted(self.weekdays) if not place]
        placed = [f"{_nth(at)} {WEEKDAYS[day].title()}" for day, at in self.weekdays if at]
        placed += map(_nth, sorted(self.month_days, key=lambda day: (day < 0, abs(day))))
        words += [
            f"on {'weekdays' if self.weekdays == _WORKDAYS else ', '.join(plain)}" if plain else "",
            f"on the {_listed(placed)}" if placed else "",
            f"in week {_listed(list(map(str, self.weeks)))}" if self.weeks else "",
            f"until {self.until}" if self.until else "",
            f"for {self.count} times" if self.count else "",
            "when done" if self.when_done else "",
        ]
        return " ".join(filter(None, words))


@lru_cache(maxsize=1024)
def parse_rule(text: str) -> Rule | None:
    """The rule that the text states. None if the plugin would not understand it."""
    text = " ".join(text.lower().split())
    words = re.findall(r"\w+|[^\w\s]", text.removesuffix(" when done"))
    rule = Rule(when_done=text.endswith(" when done"))
    if not _take(words, "every"):
        return None
    rule.interval = _take_number(words) or 1
    if not words:
        return None
    if (unit := words[0].removesuffix("s")) in _UNITS:
        rule.unit = unit
        del words[0]
    elif unit in ("weekday", "weekend") or _index(words[0], WEEKDAYS) is not None:
        rule.unit = "week"
    elif _index(words[0], MONTHS) is not None:
        rule.unit = "year"
    else:
        return None
    if rule.unit in ("year", "month", "week"):
        _take_days(words, rule)
    if _take(words, "at"):  # a task has no time of day
        while _take_number(words) or _take(words, ",", "and"):
            pass
    if _take(words, "until", "til"):
        if not (until := query_span(" ".join(words).replace(" ,", ","), date.today())):
            return None
        rule.until, words = until[0].last, []
    elif _take(words, "for"):
        if not (count := _take_number(words)):
            return None
        rule.count = count
        _take(words, "time", "times")
    rule.unread = " ".join(words)
    return rule


def _take_days(words: list[str], rule: Rule) -> None:
    while words:
        if _take(words, "on", "in", "the", ",", "and", "or"):
            continue
        place = _take_place(words)
        word = words[0] if words else ""
        if (weekday := _index(word, WEEKDAYS)) is not None:
            rule.weekdays.append((weekday, place))
        elif place:
            rule.month_days.append(place)
            _take(words, "day", "days")
            if words[:1] == ["weekday"]:  # the plugin stops reading at "the last weekday"
                return
            continue
        elif word in ("weekday", "weekdays"):
            rule.weekdays += _WORKDAYS
        elif (month := _index(word, MONTHS)) is not None:
            rule.months.append(month + 1)
        elif word in ("week", "weeks") and rule.unit == "year":
            del words[0]
            while (week := _take_number(words)) or _take(words, ",", "and"):
                rule.weeks += [week] if week else []
            continue
        else:
            return
        del words[0]


def _take(words: list[str], *wanted: str) -> bool:
    return bool(words and words[0] in wanted and words.pop(0))


def _take_number(words: list[str]) -> int:
    return int(words.pop(0)) if words and re.fullmatch("[1-9][0-9]{0,5}", words[0]) else 0


def _take_place(words: list[str]) -> int:
    """`2nd`, `last` or `3rd last`, as a number. 0 for any other word."""
    found = re.fullmatch("([1-9][0-9]?)(st|nd|rd|th)", words[0])
    place = int(found[1]) if found else _ORDINALS.get(words[0], 0)
    if place:
        del words[0]
    return -place if place > 0 and _take(words, "last") else place


def _index(word: str, names: tuple[str, ...]) -> int | None:
    """Which name the word is, in full, cut short or in the plural."""
    shortest = 2 if names is WEEKDAYS else 3
    for at, name in enumerate(names):
        if len(word) >= shortest and f"{name}s".startswith(word):
            return at
    return None


def _nth(place: int) -> str:
    if place < 0:
        return "last" if place == -1 else f"{_nth(-place)} last"
    endings = {} if place in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{place}{endings.get(place % 10, 'th')}"


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
