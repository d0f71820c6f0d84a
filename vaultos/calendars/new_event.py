"""An event to add: checking it, showing it to the person, and writing it as iCalendar."""

import hashlib
import re
import uuid
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any, Literal
from zoneinfo import ZoneInfo

from vaultos.errors import Conflict, EditRefused, UsageError
from vaultos.vault.edits import checks
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.syntax import ical
from vaultos.vault.vault import Vault

Repeat = Literal["never", "daily", "weekdays", "weekly", "fortnightly", "monthly", "yearly"]

_RULES: dict[Repeat, dict[str, object]] = {
    "daily": {"FREQ": "DAILY"},
    "weekdays": {"FREQ": "WEEKLY", "BYDAY": ["MO", "TU", "WE", "TH", "FR"]},
    "weekly": {"FREQ": "WEEKLY"},
    "fortnightly": {"FREQ": "WEEKLY", "INTERVAL": 2},
    "monthly": {"FREQ": "MONTHLY"},
    "yearly": {"FREQ": "YEARLY"},
}
_USUAL_LENGTH = timedelta(hours=1)
_DAY = timedelta(days=1)
_YEARS = range(1900, 2200)


@dataclass(frozen=True)
class NewEvent:
    """An event with no guests, so that no server mails an invitation."""

    event: ical.Event
    repeat: Repeat = "never"
    until: date | None = None

    def __post_init__(self) -> None:
        start = self.event.start
        if not self.event.title:
            raise UsageError("Give the event a title.")
        if self.until and (self.repeat == "never" or self.until.toordinal() < start.toordinal()):
            raise UsageError("`until` is the last day of a `repeat`, and not before the start.")
        if self.repeat == "weekdays" and start.weekday() > 4:
            raise UsageError("An event on weekdays must start on one.")

    def shown(self) -> str:
        """All that is stored of it."""
        event, until = self.event, f", until {self.until}" if self.until else ""
        zone = f" ({event.start.tzinfo})" if isinstance(event.start, datetime) else ""
        skips = self.repeat == "monthly" and event.start.day > 28
        repeats = self.repeat + ", but not in a month without that day" * skips + until
        rows = {
            "Title": event.title,
            "When": event.when + zone,
            "Repeats": repeats if self.repeat != "never" else "",
            "Where": event.place,
        }
        lines = [f"{name}: {value}" for name, value in rows.items() if value]
        return "\n".join([*lines, "", event.description]).rstrip()

    @property
    def uid(self) -> str:
        """The same for the same event, so that a calendar takes it only once."""
        return str(uuid.UUID(bytes=hashlib.sha256(self.shown().encode()).digest()[:16], version=4))

    def as_file(self) -> str:
        return _file(self.components())

    def components(self, existing: str = "") -> str:
        """Its VEVENT, after a VTIMEZONE if it needs one that the `existing` file lacks."""
        import icalendar

        start, end, zone = self.event.start, self.event.end, None
        if isinstance(start, datetime) and isinstance(end, datetime):
            if self.repeat == "never":
                start, end = start.astimezone(UTC), end.astimezone(UTC)
            elif isinstance(start.tzinfo, ZoneInfo) and start.tzinfo.key not in (None, "local"):
                zone = start.tzinfo  # it keeps its hour when the clocks change
            else:
                raise UsageError("A repeating event needs a `timezone`, such as Europe/London.")
        values: dict[str, Any] = {
            "UID": self.uid,
            "DTSTAMP": datetime.now(UTC),
            "DTSTART": start,
            "DTEND": end,
            "RRULE": self._rule(),
            "SUMMARY": self.event.title,
            "LOCATION": self.event.place,
            "DESCRIPTION": self.event.description,
        }
        component = icalendar.Event()
        for name, value in values.items():
            if value:
                component.add(name, value)
        parts: list[Any] = [component]
        if zone and f"TZID:{zone.key}" not in existing.splitlines():
            parts.insert(0, icalendar.Timezone.from_tzinfo(zone))
        return "".join(part.to_ical().decode() for part in parts)

    def _rule(self) -> dict[str, object]:
        rule, start = dict(_RULES.get(self.repeat, {})), self.event.start
        if self.until and isinstance(start, datetime):
            rule["UNTIL"] = datetime.combine(self.until, time(23, 59), start.tzinfo).astimezone(UTC)
        elif self.until:
            rule["UNTIL"] = self.until
        return rule


def read_times(start: str, end: str, zone: tzinfo) -> tuple[date, date]:
    """Two times, or two days of which the second is the one after the last."""
    first = read_moment(start, zone)
    if re.fullmatch(r"\d\d?:\d\d", end.strip()) and isinstance(first, datetime):
        end = f"{first.date()} {end.strip()}"
    last = read_moment(end, zone) if end.strip() else None
    if last and isinstance(first, datetime) != isinstance(last, datetime):
        raise UsageError("Give both `start` and `end` a time, or neither.")
    if isinstance(first, datetime):
        last = last or (first.astimezone(UTC) + _USUAL_LENGTH).astimezone(zone)
    else:
        last = (last or first) + _DAY
    if last < first or (last == first and not isinstance(first, datetime)):
        raise UsageError("The event ends before it starts.")
    return first, last


def read_moment(text: str, zone: tzinfo) -> date:
    text = re.sub(r"(?<=[ T])(?=\d:)", "0", text.strip())
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = datetime.min
    if moment.year not in _YEARS:
        raise UsageError(f"'{text}' is no date. Write YYYY-MM-DD HH:MM, or YYYY-MM-DD for all day.")
    if len(text) <= len("YYYY-MM-DD"):
        return moment.date()
    local = moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC).astimezone(zone)
    if not moment.tzinfo and local.replace(tzinfo=None) != moment:
        raise UsageError(f"There is no {text} in {zone}: the clocks go forward then.")
    return local


def plan_adding(vault: Vault, path: str, new: NewEvent) -> Plan:
    """Add the event to the end of an .ics file, which is created if need be."""
    summary = f"Add the event '{new.event.title}' to {path}"
    if not vault.can_read(path):
        return Plan(summary, (Change(checks.new_path(vault, path), None, new.as_file().encode()),))
    path = vault.spelled(path)
    before = vault.read_bytes(path, ical.MAX_BYTES)
    try:
        existing = re.sub(rb"\r?\n[ \t]", b"", before).decode()
    except UnicodeDecodeError:
        raise EditRefused(f"{path} is not UTF-8, so adding to it could damage it.") from None
    if new.uid in existing:
        raise Conflict(f"{path} already has this event, so it was not added again.")
    added, at = new.components(existing), before.upper().rfind(b"\nEND:VCALENDAR") + 1
    if not existing.strip():
        return Plan(summary, (Change(path, before, _file(added).encode(), exact=True),))
    if not at:
        raise EditRefused(f"{path} is not a whole calendar: it has no END:VCALENDAR.")
    if not before[:at].endswith(b"\r\n"):
        added = added.replace("\r\n", "\n")
    return Plan(summary, (Change(path, before, before[:at] + added.encode() + before[at:]),))


def _file(components: str) -> str:
    head = "BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:-//vaultos//EN\r\n"
    return f"{head}{components}END:VCALENDAR\r\n"
