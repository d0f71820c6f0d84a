"""Birthdays and anniversaries, from notes' properties and inline fields."""

import calendar
import re
from collections.abc import Iterator
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from vaultos.vault import paths
from vaultos.vault.graph import Graph
from vaultos.vault.tasks.days import MONTHS, Span
from vaultos.vault.tasks.listing import is_everyday_note

_BIRTH_KEYS = ("born", "dob", "bday", "birthdate", "birth date", "date of birth")
_KEY_WORDS = re.compile(
    r"(.+ )?(birthday|anniversary|wedding (day|date)|geburtstag|anniversaire|cumpleaños)( date)?"
)
_UNKNOWN_YEARS = (0, 1604)  # as address books export them
_LEAP_YEAR = 2000


class Anniversary(NamedTuple):
    """A day that comes every year."""

    path: str
    kind: str  # the name of its property, such as "birthday"
    year: int | None
    month: int
    day: int

    def next_from(self, first: date) -> date | None:
        """Its first day on or after `first`. In a common year, 29 February falls on the 28th."""
        for year in range(max(first.year, self.year or 0), date.max.year + 1):
            day = date(year, self.month, min(self.day, calendar.monthrange(year, self.month)[1]))
            if day >= first:
                return day
        return None

    def days_in(self, span: Span) -> Iterator[date]:
        for year in range(span.first.year, span.last.year + 1):
            day = self.next_from(max(span.first, date(year, 1, 1)))
            if day and day.year == year and day <= span.last:
                yield day


def find_anniversaries(graph: Graph) -> tuple[list[Anniversary], list[str]]:
    """All of them, and the notes in which one is not a date."""
    found, unread = [], []
    for path in graph.files:
        if not (metadata := graph.metadata(path)):
            continue
        named = [
            (kind, each)
            for key, value in (*metadata.properties.items(), *metadata.fields)
            if (kind := _kind(key))
            for each in (value if isinstance(value, list) else [value])
        ]
        if not named or paths.is_record(path) or not is_everyday_note(graph.vault, path):
            continue
        for kind, value in named:
            if parts := _read_day(str(value)):
                found.append(Anniversary(path, kind, *parts))
            elif re.search(r"\d\D+\d", str(value)):  # not a blank, a year alone or a place
                unread.append(path)
    return list(dict.fromkeys(found)), list(dict.fromkeys(unread))


@lru_cache(maxsize=4096)
def _kind(key: str) -> str:
    words = " ".join(re.findall(r"[^\W_]+", paths.fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", key))))
    return "birthday" if words in _BIRTH_KEYS else words if _KEY_WORDS.fullmatch(words) else ""


def _read_day(text: str) -> tuple[int | None, int, int] | None:
    """The year, month and day. None if they cannot be told, as in 03/09/1984."""
    text = text.lower().partition("|")[0].strip("[]'\" ")
    numbers = re.findall("[0-9]+", text)
    year = next((int(number) for number in numbers if len(number) == 4), None)
    small = [int(number) for number in numbers if len(number) < 3]
    words = re.findall("[a-z]{3,}", text)
    named = [at for at, name in enumerate(MONTHS, 1) if any(map(name.startswith, words))]
    if named and small:
        month, day = named[0], small[0]
    elif found := re.search(r"(?:[0-9x?]{4}[-/.]|^--|^(?=\d\d-\d\d$))(\d\d?)[-/.](\d\d?)", text):
        month, day = int(found[1]), int(found[2])
    elif len(small) < 2:
        return None
    elif re.match(r"\d\d?\. ?\d", text) or small[0] > 12:
        day, month = small[:2]
    elif small[1] > 12 or small[0] == small[1]:
        month, day = small[:2]
    else:
        return None
    try:
        date(_LEAP_YEAR, month, day)
    except ValueError:
        return None
    return None if year in _UNKNOWN_YEARS else year, month, day
