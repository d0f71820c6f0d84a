"""When a job is due. Slots follow from the schedule alone, so every device finds the same ones."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import count

from cronsim import CronSim, CronSimError

from vaultos.errors import ConfigError

LONGEST = 200  # characters
MOST = 50  # schedules in one job

_FORMS = "Write it like `weekdays at 07:30`, `every 2h`, `0 7 * * *` or `2027-04-09T18:00`."
_YEARS = range(1970, 3000)
_LONGEST_INTERVAL = timedelta(3660)
_MONDAY = date(2024, 1, 1)  # intervals are counted from here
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
_CLOCK = r"(?:(\d\d?)(?:[:.](\d\d)(?::\d\d)?)? ?(?:([ap])\.?m\.?)?|noon|midnight)"
_CLOCKS = re.compile(rf"(?:^|,? (?:at )?|^at )({_CLOCK}(?:(?:, ?| and |, and ){_CLOCK})*)$")
_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y"]


@dataclass(frozen=True)
class Cron:
    expression: str

    def after(self, moment: datetime, zone: tzinfo) -> datetime | None:
        slots = (slot.astimezone(UTC) for slot in CronSim(self.expression, moment.astimezone(zone)))
        # From within an hour that comes twice, cronsim offers times of its first pass.
        return next((slot for slot in slots if slot > moment), None)


@dataclass(frozen=True)
class Interval:
    """Time as it passes, whatever the clocks do."""

    span: timedelta

    def after(self, moment: datetime, zone: tzinfo) -> datetime | None:
        start = instant(_MONDAY, time(), zone)
        return start + ((moment - start) // self.span + 1) * self.span


@dataclass(frozen=True)
class EveryFewDays:
    days: int
    clock: time

    def after(self, moment: datetime, zone: tzinfo) -> datetime | None:
        passed = (moment.astimezone(zone).date() - _MONDAY).days // self.days
        days = (_MONDAY + timedelta(number * self.days) for number in count(passed))
        return next(slot for day in days if (slot := instant(day, self.clock, zone)) > moment)


@dataclass(frozen=True)
class Once:
    slot: datetime

    def after(self, moment: datetime, zone: tzinfo) -> datetime | None:
        return self.slot if self.slot > moment else None


Rule = Cron | Interval | EveryFewDays | Once


@dataclass(frozen=True)
class Schedule:
    """Slots are in UTC: Python compares two times of one zone by their clock faces."""

    text: str
    zone: tzinfo
    rules: tuple[Rule, ...] = ()

    @property
    def once(self) -> datetime | None:
        """Its slot, if it is one date."""
        only = self.rules[0] if len(self.rules) == 1 else None
        return only.slot if isinstance(only, Once) else None

    def after(self, moment: datetime) -> datetime | None:
        slots = (rule.after(moment.astimezone(UTC), self.zone) for rule in self.rules)
        return min(filter(None, slots), default=None)

    def between(self, start: datetime, end: datetime) -> Iterator[datetime]:
        """After `start`, up to and with `end`."""
        while (slot := self.after(start)) and slot <= end:
            yield (start := slot)


def parse_schedule(texts: Sequence[str], zone: tzinfo) -> Schedule:
    if len(texts) > MOST or any(len(text) > LONGEST for text in texts):
        raise ConfigError(f"Give at most {MOST} schedules, of up to {LONGEST} characters each.")
    rules = (rule for text in texts for rule in _rules(text, zone))
    return Schedule("; ".join(texts), zone, tuple(rules))


def _rules(written: str, zone: tzinfo) -> list[Rule]:
    text = plain(written).strip("`")
    text = _CRON_NAMES.get(text, text)
    if (slot := moment(text, zone)) and slot.year in _YEARS:
        return [Once(slot)]
    if _CRON.fullmatch(text):
        return [_cron(text)]
    words, clocks = split_clocks(text)
    span = duration(words[6:]) if words.startswith("every ") else None
    if span and span <= _LONGEST_INTERVAL:
        if not span.seconds and (clocks or re.search(r"[dw]", words[6:])):
            return [EveryFewDays(span.days, clock) for clock in clocks or [MORNING]]
        if span.seconds % 60:
            raise ConfigError(f"The schedule '{written}' must be a whole number of minutes.")
        if not clocks:
            return [Interval(span)]
    is_vague = not text or text.isdigit()  # 7 could be a time of day or an interval
    if not is_vague and (days := _days(re.sub(r"^(every|each|on|weekly on) ", "", words))):
        return [Cron(f"{clock.minute} {clock.hour} {days}") for clock in clocks or [MORNING]]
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
        if not next(CronSim(text, datetime.combine(_MONDAY, time())), None):
            raise CronSimError("no day matches it")
    except CronSimError as error:
        raise ConfigError(
            f"The schedule '{text}' is not valid cron: {str(error).lower()}. {_FORMS}"
        ) from error
    return Cron(text)


def _days(words: str) -> str:
    """The last three fields of cron; empty if these words name no days."""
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


# Durations, times of day and dates, as people write them. Each is None if the text is not one.


_DATES += ["%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y"]


def plain(text: str) -> str:
    return " ".join(text.lower().replace("–", "-").split())


def duration(text: str) -> timedelta | None:
    """Such as `2h`, `90 minutes`, `1h 30m` or `an hour`."""
    text = re.sub(r"^(an? )?(?=[a-z])", "1 ", plain(text))
    amounts = _AMOUNT.findall(text)
    if not amounts or _AMOUNT.sub("", text) or any(unit not in _UNITS for _, unit in amounts):
        return None
    return timedelta(seconds=sum(float(count) * _UNITS[unit] for count, unit in amounts))


def weekday(word: str) -> int | None:
    """Monday is 0."""
    stem = word.removesuffix("s")
    return next((n for n, day in enumerate(DAYS) if stem[2:] and day.startswith(stem)), None)


def split_clocks(text: str) -> tuple[str, list[time]]:
    """The words ahead of a closing `at 8 and 20:30`, and those times."""
    if found := _CLOCKS.search(text):
        with suppress(ValueError):
            return text[: found.start()], list(map(_clock, re.finditer(_CLOCK, found[1])))
    return text, []


def instant(day: date, clock: time, zone: tzinfo) -> datetime:
    """In UTC. A time that comes twice is the first; one that is skipped is the next that exists."""
    wall = datetime.combine(day, clock, zone)
    while wall != wall.astimezone(UTC).astimezone(zone):
        wall += timedelta(minutes=1)
    return wall.astimezone(UTC)


def moment(text: str, zone: tzinfo) -> datetime | None:
    """One date, to the minute. 01/02/2027 is none, since it reads two ways."""
    text = re.sub(r"\[\[|\]\]|(?<=\d)(st|nd|rd|th)\b", "", plain(text))
    with suppress(ValueError, OverflowError):
        if re.match(r"\d{4}-\d\d-\d\d[t ]\d\d:", text):
            exact = datetime.fromisoformat(text.upper()).replace(second=0, microsecond=0)
            if exact.tzinfo:
                return exact.astimezone(UTC)
            return instant(exact.date(), exact.time(), zone)
    first, _, rest = text.removeprefix("on ").replace(",", " ").partition(" ")
    text = plain(rest if weekday(first) is not None else f"{first} {rest}")
    words, clocks = split_clocks(text)
    for form in _DATES if len(clocks) <= 1 else ():
        with suppress(ValueError, OverflowError):
            return instant(datetime.strptime(words, form), clocks[0] if clocks else MORNING, zone)
    return None


def from_now(text: str, now: datetime) -> datetime | None:
    """Such as `in 20m`, `tomorrow at 8`, `friday` or `17:30`: the next such time."""
    text, zone = plain(text), now.tzinfo or UTC
    if text.startswith("in ") and (span := duration(text[3:])):
        # Days are counted on the wall clock, and hours as they pass.
        later = (now.astimezone(UTC) if span.seconds else now) + span + timedelta(seconds=59)
        return later.replace(second=0, microsecond=0).astimezone(UTC)
    words, clocks = split_clocks(text)
    word = re.sub(r"^(on|this|next) ", "", words)
    if word in ("", "today", "tomorrow"):
        offsets = {"": [0, 1], "today": [0], "tomorrow": [1]}[word]
    elif (day := weekday(word)) is not None and not word.endswith("days"):
        ahead = (day - now.weekday()) % 7
        offsets = [ahead or 7] if words.startswith("next") else [ahead, ahead + 7]
    else:
        return None
    if not text or clocks[1:]:
        return None
    clock = clocks[0] if clocks else MORNING
    options = [instant(now.date() + timedelta(offset), clock, zone) for offset in offsets]
    return next((option for option in options if option > now), options[-1])


def _clock(found: re.Match[str]) -> time:
    if not found[1]:
        return time(12 if found[0] == "noon" else 0)
    hour = int(found[1])
    if found[3]:
        if not 1 <= hour <= 12:
            raise ValueError(found[0])
        hour = hour % 12 + 12 * (found[3] == "p")
    return time(hour, int(found[2] or 0))
