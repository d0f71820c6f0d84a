"""Parses schedules, and computes their slots: the times at which a job is due.

Slots follow from the schedule alone, so every device finds the same ones.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import count

from cronsim import CronSim, CronSimError

from vaultos.errors import ConfigError

MAX_LENGTH = 200  # characters
MAX_SCHEDULES = 50  # schedules in one job

_FORMS = "Write it like `weekdays at 07:30`, `every 2h`, `0 7 * * *` or `2027-04-09T18:00`."
_YEARS = range(1970, 3000)
_MAX_INTERVAL = timedelta(3660)
_EPOCH = date(2024, 1, 1)  # a Monday, from which intervals are counted
_CRON = re.compile(r"[\d*][\d*/,-]* [\d*][\d*/,-]*( \S+){2,4}")
_CRON_NAMES = {
    "@hourly": "0 * * * *",
    "hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_DAY_WORDS = {
    **dict.fromkeys(("", "day", "daily", "everyday"), "* * *"),
    **dict.fromkeys(("weekday", "weekdays"), "* * 1-5"),
    **dict.fromkeys(("weekend", "weekends"), "* * 6,7"),
    **dict.fromkeys(("month", "monthly"), "1 * *"),
    "weekly": "* * 1",
}

MORNING = time(9)  # for a day that comes without a time
DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_UNITS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86400),
    **dict.fromkeys(("w", "week"), 7 * 86400),
}
_AMOUNT = re.compile(r"(\d{1,4}(?:\.\d{1,2})?) ?([a-z]+?)s?(?![a-z]) ?")
_TIME = r"(?:(\d\d?)(?:[:.](\d\d)(?::\d\d)?)? ?(?:([ap])\.?m\.?)?|noon|midnight)"
_TIMES = re.compile(rf"(?:^|,? (?:at )?|^at )({_TIME}(?:(?:, ?| and |, and ){_TIME})*)$")
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y"),
    *("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y"),
)


@dataclass(frozen=True)
class Cron:
    """A rule given by a cron expression."""

    expression: str

    def after(self, moment: datetime, zone: tzinfo) -> datetime | None:
        slots = (slot.astimezone(UTC) for slot in CronSim(self.expression, moment.astimezone(zone)))
        # From within an hour that comes twice, cronsim offers times of its first pass.
        return next((slot for slot in slots if slot > moment), None)


@dataclass(frozen=True)
class Interval:
    """A rule that repeats after a fixed span of real time, whatever daylight saving does."""

    span: timedelta

    def after(self, moment: datetime, zone: tzinfo) -> datetime | None:
        start = _to_utc(_EPOCH, time(), zone)
        return start + ((moment - start) // self.span + 1) * self.span


@dataclass(frozen=True)
class EveryFewDays:
    """A rule that repeats every so many days, at a local time of day."""

    days: int
    clock: time  # the time of day

    def after(self, moment: datetime, zone: tzinfo) -> datetime | None:
        passed = (moment.astimezone(zone).date() - _EPOCH).days // self.days
        days = (_EPOCH + timedelta(number * self.days) for number in count(passed))
        return next(slot for day in days if (slot := _to_utc(day, self.clock, zone)) > moment)


@dataclass(frozen=True)
class Once:
    """A rule with a single slot."""

    slot: datetime

    def after(self, moment: datetime, zone: tzinfo) -> datetime | None:
        return self.slot if self.slot > moment else None


# The scheduler stores the repr of a job's rules, so their class and field names must stay.
Rule = Cron | Interval | EveryFewDays | Once


@dataclass(frozen=True)
class Schedule:
    """A job's rules and time zone.

    Slots are in UTC, because Python compares two times of one zone by their local time, which
    repeats when the clocks go back.
    """

    text: str
    zone: tzinfo
    rules: tuple[Rule, ...] = ()

    @property
    def once(self) -> datetime | None:
        """The only slot, if the schedule is a single date."""
        only = self.rules[0] if len(self.rules) == 1 else None
        return only.slot if isinstance(only, Once) else None

    def after(self, moment: datetime) -> datetime | None:
        slots = (rule.after(moment.astimezone(UTC), self.zone) for rule in self.rules)
        return min(filter(None, slots), default=None)

    def between(self, start: datetime, end: datetime) -> Iterator[datetime]:
        """Yield the slots after `start`, up to and including `end`."""
        while (slot := self.after(start)) and slot <= end:
            yield (start := slot)


def parse_schedule(texts: Sequence[str], zone: tzinfo) -> Schedule:
    if len(texts) > MAX_SCHEDULES or any(len(text) > MAX_LENGTH for text in texts):
        raise ConfigError(
            f"Give at most {MAX_SCHEDULES} schedules, of up to {MAX_LENGTH} characters each."
        )
    rules = (rule for text in texts for rule in _parse_rules(text, zone))
    return Schedule("; ".join(texts), zone, tuple(rules))


def _parse_rules(written: str, zone: tzinfo) -> list[Rule]:
    text = _normalize(written).strip("`")
    text = _CRON_NAMES.get(text, text)
    if (slot := parse_datetime(text, zone)) and slot.year in _YEARS:
        return [Once(slot)]
    if _CRON.fullmatch(text):
        return [_cron(text)]
    words, times = _split_times(text)
    span = parse_duration(words[6:]) if words.startswith("every ") else None
    if span and span <= _MAX_INTERVAL:
        if not span.seconds and (times or re.search(r"[dw]", words[6:])):
            return [EveryFewDays(span.days, time_of_day) for time_of_day in times or [MORNING]]
        if span.seconds % 60:
            raise ConfigError(f"The schedule '{written}' must be a whole number of minutes.")
        if not times:
            return [Interval(span)]
    is_vague = not text or text.isdigit()  # 7 could be a time of day or an interval
    if not is_vague and (days := _days(re.sub(r"^(every|each|on|weekly on) ", "", words))):
        return [
            Cron(f"{time_of_day.minute} {time_of_day.hour} {days}")
            for time_of_day in times or [MORNING]
        ]
    if re.match(r"\d\d?[/-]\d\d?[/-]\d\d", text):
        raise ConfigError(
            f"The schedule '{written}' has an order of day and month that differs by country. "
            "Put the year first, as in `2027-04-09T18:00`."
        )
    raise ConfigError(f"The schedule '{written}' is no date or time that vaultos knows. {_FORMS}")


def _cron(text: str) -> Cron:
    try:
        if len(text.split()) != 5:
            raise CronSimError("it needs five fields: minute, hour, day, month and weekday")
        if not next(CronSim(text, datetime.combine(_EPOCH, time())), None):
            raise CronSimError("no day matches it")
    except CronSimError as error:
        raise ConfigError(
            f"The schedule '{text}' is not valid cron: {str(error).lower()}. {_FORMS}"
        ) from error
    return Cron(text)


def _days(words: str) -> str:
    """Return the last three fields of a cron expression, or "" if these words name no days."""
    if words in _DAY_WORDS:
        return _DAY_WORDS[words]
    numbers: list[int] = []
    for part in re.split(r",? and |, ?| ", re.sub(r" (to|-) ", "-", words)):
        ends = [weekday(word) for word in part.split("-", 1)]
        first, last = ends[0], ends[-1]
        if first is None or last is None:
            return ""
        numbers += [(first + step) % 7 + 1 for step in range((last - first) % 7 + 1)]
    return f"* * {','.join(map(str, numbers))}"


# Durations, times of day and dates, as people write them. Each parser returns None if the text is
# not one.


def _normalize(text: str) -> str:
    return " ".join(text.lower().replace("–", "-").split())


def parse_duration(text: str) -> timedelta | None:
    """Parse a duration such as `2h`, `90 minutes`, `1h 30m` or `an hour`."""
    text = re.sub(r"^(an? )?(?=[a-z])", "1 ", _normalize(text))
    amounts = _AMOUNT.findall(text)
    if not amounts or _AMOUNT.sub("", text) or any(unit not in _UNITS for _, unit in amounts):
        return None
    return timedelta(seconds=sum(float(count) * _UNITS[unit] for count, unit in amounts))


def weekday(word: str) -> int | None:
    """Return the number of the day that a word names. Monday is 0."""
    stem = word.removesuffix("s")
    return next((n for n, day in enumerate(DAYS) if stem[2:] and day.startswith(stem)), None)


def _split_times(text: str) -> tuple[str, list[time]]:
    """Split text that ends like `at 8 and 20:30` into the words before that, and those times."""
    if found := _TIMES.search(text):
        with suppress(ValueError):
            return text[: found.start()], list(map(_parse_time, re.finditer(_TIME, found[1])))
    return text, []


def _to_utc(day: date, time_of_day: time, zone: tzinfo) -> datetime:
    """Convert a local time to UTC.

    A time that comes twice is taken as the first, and one that is skipped as the next that exists.
    """
    wall = datetime.combine(day, time_of_day, zone)
    while wall != wall.astimezone(UTC).astimezone(zone):
        wall += timedelta(minutes=1)
    return wall.astimezone(UTC)


def parse_datetime(text: str, zone: tzinfo) -> datetime | None:
    """Parse one date, to the minute. 01/02/2027 is refused, since it reads two ways."""
    text = re.sub(r"\[\[|\]\]|(?<=\d)(st|nd|rd|th)\b", "", _normalize(text))
    with suppress(ValueError, OverflowError):
        if re.match(r"\d{4}-\d\d-\d\d[t ]\d\d:", text):
            exact = datetime.fromisoformat(text.upper()).replace(second=0, microsecond=0)
            if exact.tzinfo:
                return exact.astimezone(UTC)
            return _to_utc(exact.date(), exact.time(), zone)
    first, _, rest = text.removeprefix("on ").replace(",", " ").partition(" ")
    text = _normalize(rest if weekday(first) is not None else f"{first} {rest}")
    words, times = _split_times(text)
    for form in _DATE_FORMATS if len(times) <= 1 else ():
        with suppress(ValueError, OverflowError):
            return _to_utc(datetime.strptime(words, form), times[0] if times else MORNING, zone)
    return None


def from_now(text: str, now: datetime) -> datetime | None:
    """Return the next time that fits `in 20m`, `tomorrow at 8`, `friday`, `17:30` or the like."""
    text, zone = _normalize(text), now.tzinfo or UTC
    if text.startswith("in ") and (span := parse_duration(text[3:])):
        # Days are counted on the wall clock, and hours as they pass.
        later = (now.astimezone(UTC) if span.seconds else now) + span + timedelta(seconds=59)
        return later.replace(second=0, microsecond=0).astimezone(UTC)
    words, times = _split_times(text)
    word = re.sub(r"^(on|this|next) ", "", words)
    if word in ("", "today", "tomorrow"):
        offsets = {"": [0, 1], "today": [0], "tomorrow": [1]}[word]
    elif (day := weekday(word)) is not None and not word.endswith("days"):
        ahead = (day - now.weekday()) % 7
        offsets = [ahead or 7] if words.startswith("next") else [ahead, ahead + 7]
    else:
        return None
    if not text or times[1:]:
        return None
    time_of_day = times[0] if times else MORNING
    options = [_to_utc(now.date() + timedelta(offset), time_of_day, zone) for offset in offsets]
    return next((option for option in options if option > now), options[-1])


def _parse_time(found: re.Match[str]) -> time:
    if not found[1]:
        return time(12 if found[0] == "noon" else 0)
    hour = int(found[1])
    if found[3]:
        if not 1 <= hour <= 12:
            raise ValueError(found[0])
        hour = hour % 12 + 12 * (found[3] == "p")
    return time(hour, int(found[2] or 0))
