"""Reads dates as people write them, into the ISO text that SQLite compares and computes with."""

import re
from datetime import date, timedelta
from typing import NamedTuple

from vaultos.vault.sheets.grid import Cell

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_TIME = (
    r"(?:(?:,? |T)(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d(?:\.\d+)?)?"
    r" ?(?P<half>[ap]m)?(?P<zone>Z|UTC|[-+]\d\d:?\d\d)?)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = [
    re.compile(form + _TIME, re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})[-/.年] ?(?P<month>\d\d?)[-/.月] ?(?P<day>\d\d?)日?",
        rf"(?P<day>\d\d?)(?P<either>[-/])(?P<month>\d\d?)(?P=either){_YEAR}",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",  # 1.2.10 is a version
        rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- ](?P<month>[a-z]{{3,9}})[.,]?[- ]{_YEAR}",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
    )
]
_LAST_SHORT_YEAR = 68  # 68 is 2068 and 69 is 1969, as in POSIX
_SERIAL_START = date(1899, 12, 30)
SERIALS = range(25_569, 73_051)  # a spreadsheet's numbers for the days from 1970 to 2099


class Date(NamedTuple):
    """A date's ISO text by each order of day and month. It is None by one that does not fit."""

    day_first: str | None
    month_first: str | None

    @property
    def is_ambiguous(self) -> bool:
        return self.day_first != self.month_first and None not in self

    @property
    def mark(self) -> str:
        """The order that it proves, if any."""
        return "dmy" if self.month_first is None else "mdy" if self.day_first is None else ""

    def value(self, mark: str) -> str | None:
        """Its ISO text. `mark` matters only if it is ambiguous."""
        return self.month_first if (self.mark or mark) == "mdy" else self.day_first


def read_date(cell: Cell) -> Date | None:
    """The date in a cell. A time is kept as the clock showed it, without its zone."""
    if not isinstance(cell, str):
        return None
    for form in _FORMS:
        if found := form.fullmatch(cell):
            break
    else:
        return None
    parts = found.groupdict("")
    year, day, time = int(parts["year"]), parts["day"], _time(parts)
    month = _MONTHS.get(parts["month"].lower(), parts["month"])
    if len(parts["year"]) == 2:
        year += 2000 if year <= _LAST_SHORT_YEAR else 1900
    as_given = _iso(year, month, day, time)
    swapped = _iso(year, day, month, time) if "either" in parts else as_given
    return Date(as_given, swapped) if as_given or swapped else None


def from_serial(days: int) -> str:
    return str(_SERIAL_START + timedelta(days))


def _time(parts: dict[str, str]) -> str:
    if not parts["hour"]:
        return ""
    hour = int(parts["hour"])
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    time = f" {hour:02}:{parts['minute']}{parts['second'] or ':00'}"
    return "" if time == " 00:00:00" else time


def _iso(year: int, month: str, day: str, time: str) -> str | None:
    try:
        return f"{date(year, int(month), int(day))}{time}"
    except ValueError:
        return None
