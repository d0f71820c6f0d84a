"""Reads the dates, durations, links and other values that fields and queries spell out."""

import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache, reduce
from typing import Any
from zoneinfo import ZoneInfo

from vaultos.vault.dataview.durations import Duration
from vaultos.vault.engine.values import Link, midnight, shifted

Resolve = Callable[[str], str | None]  # from a link's target to its file

EMOJI = "\u00a9\u00ae\u200d\u203c\u2049\u20e3\u2122\u2139\u231a-\u23ff\u25aa-\u27bf\u2934\u2935"
EMOJI += "\u2194-\u21aa\u2b05-\u2b55\ufe0f\U0001f000-\U0001faff"
NUMBER = r"-?[0-9]+(?:\.[0-9]+)?"
TEXT = r'"(?:[^"\\]|\\[\s\S])*"'
TAG = r"""#[^\u2000-\u206f\u2e00-\u2e7f'!"#$%&()*+,.:;<=>?@^`{|}~\[\]\\\s]*"""
LINK = r"!?\[\[[^\[\]]*\]\]"
DATE = (
    r"([0-9]{4})-([0-9]{2})(?:-([0-9]{2})(?:T([0-9]{2})(?::([0-9]{2})(?::([0-9]{2})"
    r"(?:\.([0-9]{3}))?(Z|[-+][0-9]{1,2}(?::[0-9]{2})?|\[[0-9A-Za-z+,./_-]+\])?)?)?)?)?"
)
_UNITS = {
    spelling: unit
    for unit, spellings in {
        "years": "years year yrs yr",
        "months": "months month mos mo",
        "weeks": "weeks week wks wk w",
        "days": "days day d",
        "hours": "hours hour hrs hr h",
        "minutes": "minutes minute mins min m",
        "seconds": "seconds second secs sec s",
    }.items()
    for spelling in spellings.split()
}
_AMOUNT = rf"({NUMBER})\s*({'|'.join(sorted(_UNITS, key=len, reverse=True))})"
DURATION = rf"{_AMOUNT}(?:(?:\s*,)?\s*{_AMOUNT})*"

_DAYS_AWAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
_EDGES = {
    spelling: (edge, period)
    for edge in ("start", "end")
    for period in ("week", "month", "year")
    for spelling in (f"{edge}-of-{period}", f"{edge[0]}o{period[0]}")
}
DATE_WORDS = ("now", *_DAYS_AWAY, *_EDGES)

_WORDS = {"true": True, "True": True, "false": False, "False": False, "null": "null"}  # sic
_DATE = re.compile(DATE)
_DURATION = re.compile(DURATION)
_LINK = re.compile(LINK)
_ATOM = re.compile(
    f"(?P<date>{DATE})|(?P<duration>{DURATION})|(?P<text>{TEXT})|(?P<tag>{TAG})"
    f"|(?P<link>{LINK})|(?P<word>{'|'.join(_WORDS)})|(?P<number>{NUMBER})"
)
_COMMA = re.compile(r"\s*,\s*")
_BAR = re.compile(r"(?<!\\)\|")
_NOT_IN_NAME = re.compile(rf"[^\w{EMOJI}-]")
_DAY_IN_NAME = [re.compile(rf"([0-9]{{4}}){s}([0-9]{{2}}){s}([0-9]{{2}})") for s in ("-", "")]


@lru_cache(maxsize=4096)
def canonical(key: str) -> str:
    """A field's name as a query can spell it: `Due Date` is also `due-date`."""
    return _NOT_IN_NAME.sub("", re.sub(r"\s+", "-", unicodedata.normalize("NFC", key).lower()))


def plain_heading(heading: str) -> str:
    """A heading as Dataview keeps it in a link: without punctuation."""
    return " ".join(_NOT_IN_NAME.sub(" ", heading).split())


def unquote(text: str) -> str:
    """A quoted text's content. Other backslashes stay, for regular expressions."""
    return re.sub(r'\\(["\\])', r"\1", text[1:-1])


def parse_date(text: str, zone: tzinfo | None) -> datetime | None:
    if not (found := _DATE.fullmatch(text)):
        return None
    year, month, day, hour, minute, second, millisecond, own_zone = found.groups()
    try:
        if day and not hour and "00" < day < "29":
            return datetime(int(year), int(month), int(day), 0, 0, 0, 0, zone)
        first = datetime(
            int(year), int(month), 1, tzinfo=parse_zone(own_zone) if own_zone else zone
        )
        # Dataview lets a day or an hour overflow: February 30 is in March.
        seconds = int(hour) * 3600 + int(minute or 0) * 60 + int(second or 0) if hour else 0
        return first + timedelta(int(day or 1) - 1, seconds, int(millisecond or 0) * 1000)
    except (ValueError, OverflowError, KeyError, OSError):
        return None


def parse_zone(text: str) -> tzinfo:
    """The zone that `Z`, an offset or a name means."""
    if text == "Z":
        return UTC
    if text[0] not in "+-":
        return ZoneInfo(text.strip("[]"))
    hours, _, minutes = text[1:].partition(":")
    if len(hours) > 2:
        hours, minutes = hours[:-2], hours[-2:]
    offset = timedelta(hours=int(hours), minutes=int(minutes or 0))
    return timezone(-offset if text[0] == "-" else offset)


def named_date(word: str, now: datetime) -> datetime | None:
    """The date that a word such as `today` or `eom` means. Weeks start on Monday."""
    if word in _DAYS_AWAY:
        return midnight(now) + timedelta(_DAYS_AWAY[word])
    if word not in _EDGES:
        return now if word == "now" else None
    (edge, period), today = _EDGES[word], midnight(now)
    start, months, days = {
        "week": (today - timedelta(today.weekday()), 0, 7),
        "month": (today.replace(day=1), 1, 0),
        "year": (today.replace(month=1, day=1), 12, 0),
    }[period]
    return start if edge == "start" else shifted(start, months, days, -1)


def day_in(name: str, zone: tzinfo | None) -> datetime | None:
    """The day that a name holds as YYYY-MM-DD or YYYYMMDD."""
    found = _DAY_IN_NAME[0].search(name) or _DAY_IN_NAME[1].search(name)
    try:
        return datetime(int(found[1]), int(found[2]), int(found[3]), tzinfo=zone) if found else None
    except ValueError:
        return None


def parse_duration(text: str) -> Duration | None:
    if len(text) > 200 or not _DURATION.fullmatch(text):
        return None
    amounts = re.findall(_AMOUNT, text)
    return reduce(Duration.plus, (Duration({_UNITS[unit]: float(n)}) for n, unit in amounts))


def parse_link(text: str, resolve: Resolve) -> Link:
    address, *shown = _BAR.split(text.removeprefix("!")[2:-2], maxsplit=1)
    target, _, subpath = address.replace("\\|", "|").partition("#")
    return Link(target, resolve(target.strip()), "".join(shown), subpath, text[0] == "!")


def property_value(value: object, zone: tzinfo | None, resolve: Resolve) -> Any:
    """A property's value, in which a text may spell a date, a duration or a link."""
    if isinstance(value, str):
        if value[:1] in "-0123456789":
            found = parse_date(value, zone) or parse_duration(value)
            return value if found is None else found
        return parse_link(value, resolve) if value[-1] == "]" and _LINK.fullmatch(value) else value
    if isinstance(value, list):
        return [property_value(item, zone, resolve) for item in value]
    if isinstance(value, dict):
        return {str(key): property_value(item, zone, resolve) for key, item in value.items()}
    return value


def inline_value(text: str, zone: tzinfo | None, resolve: Resolve) -> Any:
    """An inline field's value: a literal, literals with commas between them, or else its text."""
    items: list[Any] = []
    at = 0
    while found := _ATOM.match(text, at):
        item = _atom(found, zone, resolve)
        if item is None:
            return text
        items.append(item)
        if found.end() == len(text):
            return items if len(items) > 1 else item
        if not (comma := _COMMA.match(text, found.end())):
            return text
        at = comma.end()
    return items if len(items) == 1 and at == len(text) else text or None


def _atom(found: re.Match[str], zone: tzinfo | None, resolve: Resolve) -> Any:
    match found.lastgroup:
        case "number":
            return float(found[0])
        case "date":
            return parse_date(found[0], zone)
        case "duration":
            duration = parse_duration(found[0])
            return None if duration is None else duration.normalized()
        case "text":
            return unquote(found[0])
        case "link":
            return parse_link(found[0], resolve)
        case "word":
            return _WORDS[found[0]]
    return found[0]
