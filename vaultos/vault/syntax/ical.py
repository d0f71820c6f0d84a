"""Reads iCalendar (.ics) bytes: the events as written, or their occurrences in a span of days.

icalendar keeps one table of custom time zones for the whole process, and a file can define a zone
that takes hours to compute. So call this in a child process, for one file at a time.
"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

from vaultos.encoding import decode_leniently
from vaultos.errors import Unreadable

MAX_BYTES = 20 * 2**20

_MAX_STEPS = 2_000_000  # to expand one series; a daily event of 50 years needs fewer
_DAY = timedelta(days=1)
_FOLD = re.compile(rb"\r?\n[ \t]")
_LINE_END = re.compile(r"[\r\n](?![\r\n \t])")  # one that is no fold
_UID = re.compile(r"^UID[:;].*", re.MULTILINE | re.IGNORECASE)
_REPEATS = re.compile(r"^(?:RRULE|RDATE|RECURRENCE-ID)", re.MULTILINE | re.IGNORECASE)
_START_OR_END = re.compile(r"^DT(?:START|END)\b.*:(\d{8})(?:T\d{6}Z?)?$", re.MULTILINE)
_TIMING = ("DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID")


@dataclass(frozen=True)
class Event:
    """An event, or one occurrence of it. All of its text is outside text."""

    title: str
    start: datetime | date  # a date if it lasts all day
    end: datetime | date  # exclusive, so the day after its last
    place: str = ""
    description: str = ""
    people: tuple[str, ...] = ()
    status: str = ""  # tentative, cancelled or empty
    uid: str = ""
    is_private: bool = False
    repeats: str = ""  # its rule and exceptions, as written

    @property
    def is_all_day(self) -> bool:
        return not isinstance(self.start, datetime)

    @property
    def when(self) -> str:
        """Such as "Mon 2027-03-01 09:00-09:30", or "Mon 2027-03-01 to Wed 2027-03-03, all day"."""
        if not isinstance(self.start, datetime) or not isinstance(self.end, datetime):
            days = dict.fromkeys([self.start, self.end - _DAY])
            return " to ".join(f"{day:%a %Y-%m-%d}" for day in days) + ", all day"
        start = f"{self.start:%a %Y-%m-%d %H:%M}"
        if self.end.date() != self.start.date():
            return f"{start} to {self.end:%a %Y-%m-%d %H:%M}"
        return start if self.end == self.start else f"{start}-{self.end:%H:%M}"


@dataclass
class Calendar:
    """The events of one file, and a sentence on each that could not be read."""

    name: str = ""
    events: list[Event] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def as_text(self) -> str:
        """A paragraph for each event, to read and to search."""
        return "\n\n".join(filter(None, [self.name, *self.problems, *map(_paragraph, self.events)]))


class _RunsAway(BaseException):
    """A rule needs too many steps. It is no Exception, so that no library swallows it."""


def read_calendar(data: bytes) -> Calendar:
    """The events as written, with their rules not expanded. Raises Unreadable."""
    found = Calendar()
    for _, series in _all_series(_lines(data), found):
        with _noting_failure(series, found):
            found.events += [_event(each, series[0]) for each in series]
    return found


def occurrences(data: bytes, first: date, last: date, zone: tzinfo) -> Calendar:
    """What takes place from `first` to `last` in `zone`, with its times in that zone.

    A time that names no zone is taken to be in it. Raises Unreadable.
    """
    import recurring_ical_events

    found = Calendar()
    start, end = (datetime.combine(day, time.min, zone) for day in (first, last + _DAY))
    for calendar, series in _all_series(_without_distant(_lines(data), first, last), found):
        if str(calendar.get("METHOD", "")).upper() in ("CANCEL", "REPLY", "COUNTER"):
            continue  # a mail's attachment, which is about an event and is not one
        alone = calendar.copy()  # without its components
        alone.subcomponents = series
        with _noting_failure(series, found):
            for each in series:
                _check_lines(each)
                _include_last_day(each, zone)
                _drop_early_end(each)
            with _limited_steps():
                # A day wider, as the library compares times without a zone in its own way.
                near = recurring_ical_events.of(alone).between(start - _DAY, end + _DAY)
                near = [each for each in near if not _is_declined(each, calendar)]
                events = [_in_zone(_event(each, series[0]), zone) for each in near]
            events = [e for e in events if e.status != "cancelled" and _overlaps(e, start, end)]
            found.events += events
            if events and (unknown := _unknown_zone(series)):
                found.problems.append(
                    f"The time of {_named(series)} may be wrong: its zone '{unknown}' is unknown."
                )
    return found


def _all_series(text: str, found: Calendar) -> Iterator[tuple[Any, list[Any]]]:
    """Each event, followed by its changed occurrences, with the calendar that holds them."""
    for calendar in _parse(text):
        found.name = found.name or _text(calendar, "X-WR-CALNAME") or _text(calendar, "NAME")
        by_uid = defaultdict(list)
        for component in calendar.walk("VEVENT"):
            by_uid[_text(component, "UID") or id(component)].append(component)
        for series in by_uid.values():
            series.sort(key=lambda each: "RECURRENCE-ID" in each)
            versions = {_text(each, "SEQUENCE") for each in series}
            if len(versions) == 1 and "RECURRENCE-ID" not in series[-1]:
                yield from ((calendar, [each]) for each in series)  # some programs reuse one UID
            else:
                yield calendar, series


def _lines(data: bytes) -> str:
    """The file's text, with plain line ends."""
    if len(data) > MAX_BYTES:
        raise Unreadable(f"is larger than {MAX_BYTES // 2**20} MB. Export fewer years.")
    # Lines are joined before decoding, since some programs fold them inside a character.
    text = decode_leniently(_FOLD.sub(b"", data)).strip("\ufeff\0\x1a \t\r\n")
    if not text[:15].upper().startswith("BEGIN:VCALENDAR"):
        raise Unreadable("is not an iCalendar file: it does not start with BEGIN:VCALENDAR.")
    if "END:VCALENDAR" not in text[-1000:].upper():
        raise Unreadable("is cut short: it does not end with END:VCALENDAR. Export it again.")
    return "\n".join(line.rstrip() for line in _LINE_END.split(text))


def _without_distant(text: str, first: date, last: date) -> str:
    """Drop the single events that are plainly on other days, as parsing years of them is slow."""
    low, high = (day.isoformat().replace("-", "") for day in (first - 2 * _DAY, last + 2 * _DAY))
    uids = Counter(_UID.findall(text))

    def is_distant(event: str) -> bool:
        days = _START_OR_END.findall(event)
        is_single = not _REPEATS.search(event) and all(uids[u] == 1 for u in _UID.findall(event))
        return is_single and len(days) == 2 and (max(days) < low or min(days) > high)

    head, *rest = text.split("\nBEGIN:VEVENT\n")
    kept = [head]
    for event, end, after in (each.partition("\nEND:VEVENT") for each in rest):
        kept.append(after if end and is_distant(event) else f"\nBEGIN:VEVENT\n{event}{end}{after}")
    return "".join(kept)


def _parse(text: str) -> list[Any]:
    import icalendar
    from icalendar.timezone import tzp

    tzp.use_zoneinfo()  # forgets the last file's zones, whose names this one may reuse
    try:
        # As bytes, because the library takes a string for a file's path if it can.
        calendars = icalendar.Calendar.from_ical(text.encode(), multiple=True)
    except Exception as error:  # it raises many kinds
        raise Unreadable(f"is a damaged calendar ({_cause(error)}). Export it again.") from error
    if not calendars:
        raise Unreadable("is a damaged calendar: a BEGIN has no END. Export it again.")
    return list(calendars)


@contextmanager
def _noting_failure(series: list[Any], found: Calendar) -> Iterator[None]:
    """Turn a failure into a problem of the calendar, so that one event cannot hide the others."""
    try:
        yield
    except _RunsAway:
        found.problems.append(f"Left out {_named(series)}: its rule repeats too often, or never.")
    except Exception as error:  # the libraries raise many kinds
        broken = [name for each in series for name, _ in each.errors if name in _TIMING]
        cause = f"its {broken[0]} is not valid" if broken else _cause(error)
        found.problems.append(f"Left out {_named(series)}: {cause}.")


@contextmanager
def _limited_steps() -> Iterator[None]:
    """Raise _RunsAway in the block after too many calls.

    dateutil cannot be given a limit, and searches to the year 9999 for a 30 February.
    """
    steps, before = 0, sys.getprofile()

    def count(*_: object) -> None:
        nonlocal steps
        steps += 1
        if steps > _MAX_STEPS:
            raise _RunsAway

    sys.setprofile(count)
    try:
        yield
    finally:
        sys.setprofile(before)


def _check_lines(component: Any) -> None:
    """The library skips a line that it cannot split, which may have been a rule."""
    for name, error in component.errors:
        if not name and any(f"'{each}" in error for each in _TIMING):
            raise ValueError("a line about its time is damaged")


def _include_last_day(component: Any, zone: tzinfo) -> None:
    """Mend an UNTIL that is not of its start's kind, where the library would stop too soon."""
    for rule in _all(component, "RRULE"):
        start, until = component.start, rule.get("UNTIL", [date.max])[0]
        if until.year == date.max.year:
            continue
        if isinstance(start, datetime):
            end = datetime.combine(until, time(23, 59, 59)) if type(until) is date else until
            end = end.replace(tzinfo=end.tzinfo or start.tzinfo)
            rule["UNTIL"] = [end.astimezone(UTC) if end.tzinfo else end]
        elif isinstance(until, datetime) and (local := until.astimezone(zone)).time() == time.min:
            rule["UNTIL"] = [local.date()]  # Outlook gives the last day's midnight, in UTC


def _drop_early_end(component: Any) -> None:
    """The library would swap an end that is before the start, and so give a wrong start."""
    with suppress(KeyError, TypeError):  # it has no end, or one of another kind
        if component["DTEND"].dt < component["DTSTART"].dt:
            del component["DTEND"]


def _is_declined(component: Any, calendar: Any) -> bool:
    """Whether the calendar's owner has declined it. Google names a calendar by their address."""
    owner = f"mailto:{_text(calendar, 'X-WR-CALNAME')}".lower()
    return any(each.lower() == owner and _declines(each) for each in _all(component, "ATTENDEE"))


def _declines(attendee: Any) -> bool:
    return str(attendee.params.get("PARTSTAT", "")).upper() == "DECLINED"


def _event(component: Any, main: Any) -> Event:
    if "DTSTART" not in component:
        raise ValueError("it has no start")
    start = component["DTSTART"].dt
    if "DTEND" in component:
        end = component["DTEND"].dt
    else:
        end = start + component["DURATION"].dt if "DURATION" in component else start
    is_timed = isinstance(start, datetime) and isinstance(end, datetime)
    # Outlook writes an all-day event from midnight to midnight in its author's zone.
    if not is_timed or _text(component, "X-MICROSOFT-CDO-ALLDAYEVENT").upper() == "TRUE":
        start, end = _day(start), max(_day(end), _day(start) + _DAY)
    status = _text(component, "STATUS").lower()
    people = map(_person, [*_all(component, "ORGANIZER"), *_all(component, "ATTENDEE")])
    rules = (
        f"{name} {value.to_ical().decode()}"
        for name in ("RRULE", "RDATE", "EXDATE")
        for value in _all(component, name)
    )
    # Outlook leaves out of a moved occurrence what has not changed.
    described = component if "SUMMARY" in component else main
    return Event(
        title=_text(described, "SUMMARY") or "(no title)",
        start=start,
        end=end,
        place=_text(component, "LOCATION") or _text(described, "LOCATION"),
        description=_text(component, "DESCRIPTION") or _text(described, "DESCRIPTION"),
        people=tuple(dict.fromkeys(people)),
        status=status if status in ("tentative", "cancelled") else "",
        uid=_text(component, "UID"),
        is_private=_is_private(component) or _is_private(main),
        repeats=", ".join(rules),
    )


def _in_zone(event: Event, zone: tzinfo) -> Event:
    if not isinstance(event.start, datetime) or not isinstance(event.end, datetime):
        return event
    # By way of UTC, which moves a time that the clocks skip to one that exists.
    start, end = (
        each.replace(tzinfo=each.tzinfo or zone).astimezone(UTC).astimezone(zone)
        for each in (event.start, event.end)
    )
    return replace(event, start=start, end=end)


def _overlaps(event: Event, start: datetime, end: datetime) -> bool:
    if event.is_all_day:
        return event.start < end.date() and start.date() < event.end
    return event.start < end and (start < event.end or start == event.start)


def _unknown_zone(series: list[Any]) -> str:
    """The name of a zone that neither the file nor the system defines."""
    for start in (each["DTSTART"] for each in series):
        if isinstance(start.dt, datetime) and not start.dt.tzinfo and "TZID" in start.params:
            return str(start.params["TZID"])[:60]
    return ""


def _paragraph(event: Event) -> str:
    when = event.when
    if isinstance(event.start, datetime) and isinstance(event.end, datetime) and event.start.tzinfo:
        from icalendar.timezone import tzid_from_dt

        zone = tzid_from_dt(event.start) or f"{event.start:%z}"
        when = f"{_in_zone(event, event.start.tzinfo).when} ({zone})"
    rows = {
        "First" if event.repeats else "When": when,
        "Repeats": event.repeats,
        "Status": event.status,
        "Where": event.place,
        "With": ", ".join(event.people),
    }
    lines = (f"{name}: {value}" for name, value in rows.items() if value)
    return "\n".join(filter(None, [event.title, *lines, event.description]))


def _all(component: Any, name: str) -> list[Any]:
    values = component.get(name, [])
    return values if isinstance(values, list) else [values]


def _text(component: Any, name: str) -> str:
    return str(next(iter(_all(component, name)), "")).strip()


def _person(address: Any) -> str:
    mail, name = re.sub("(?i)^mailto:", "", str(address)), address.params.get("CN", "")
    person = f"{name} ({mail})" if name and name != mail else mail
    return person + " (declined)" * _declines(address)


def _day(moment: date) -> date:
    return moment.date() if isinstance(moment, datetime) else moment


def _is_private(component: Any) -> bool:
    return _text(component, "CLASS").upper() in ("PRIVATE", "CONFIDENTIAL")


def _named(series: list[Any]) -> str:
    if any(map(_is_private, series)):
        return "a private event"
    return f"the event '{_text(series[0], 'SUMMARY')[:60] or '(no title)'}'"


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError) and "DTSTART" in str(error):
        return "it has no start"
    return " ".join(str(error).split())[:120].rstrip(".") or type(error).__name__
