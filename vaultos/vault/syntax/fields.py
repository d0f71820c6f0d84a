"""Finds Dataview's inline fields: `key:: value`, `[key:: value]` and `(key:: value)`."""

import re
from typing import NamedTuple

MAX_LINE_LENGTH = 32_768  # Dataview passes over a longer line

_CLOSERS = {"[": "]", "(": ")"}
_OPENING = {opener: re.compile(rf"\{opener}((?>(?!::)[^\[\]()])*+)::") for opener in _CLOSERS}
_BRACKET = re.compile(r"\\.|[\[\]()]", re.DOTALL)
_EMOJI = "\u00a9\u00ae\u200d\u203c\u2049\u20e3\u2122\u2139\u2194-\u2b55\ufe0f\U0001f000-\U0001faff"
# Whatever marks open the line, such as `> **`, are no part of the key.
_WHOLE_LINE_KEY = re.compile(rf"\W*+([\w\s/\u0300-\u036f{_EMOJI}-]*+)[_*~`]*+")
_DATE_SIGNS = {
    "created": "➕",
    "start": "🛫",
    "scheduled": "⏳⌛",
    "due": "📅📆🗓",
    "completion": "✅",
}
_KEY_OF_SIGN = {sign: key for key, signs in _DATE_SIGNS.items() for sign in signs}
_SIGNED_DATE = re.compile(rf"([{''.join(_KEY_OF_SIGN)}])\ufe0f?\s*+(\d{{4}}-\d\d-\d\d)")


class Field(NamedTuple):
    """An inline field, with its key and value as written."""

    key: str
    value: str


def may_hold_any(text: str) -> bool:
    """False if the text surely has no field, which can be told without parsing its blocks."""
    return "::" in text or any(sign in text for sign in _KEY_OF_SIGN)


def in_line(line: str) -> list[Field]:
    """The bracketed fields of a line, or else the one field that is the whole line."""
    if len(line) > MAX_LINE_LENGTH:
        return []
    return [field for _, field in _bracketed(line)] or _whole_line(line)


def in_list_item(text: str, is_task: bool) -> list[Field]:
    """An item's fields, with dates such as `📅 2027-01-31`. A task is never one whole field."""
    if len(text) > MAX_LINE_LENGTH:
        return []
    found = [field for _, field in sorted([*_bracketed(text), *_signed_dates(text)])]
    return found if found or is_task else _whole_line(text)


def _bracketed(line: str) -> list[tuple[int, Field]]:
    """Each field in brackets, with its offset. One inside another is part of that one's value."""
    if "::" not in line:
        return []
    ends = _closing_offsets(line)
    openings = (found for pattern in _OPENING.values() for found in pattern.finditer(line))
    fields, taken_to = [], 0
    for found in sorted(openings, key=lambda found: found.start()):
        if found.start() >= taken_to and (end := ends.get(found.start())):
            fields.append((found.start(), Field(found[1].strip(), line[found.end() : end].strip())))
            taken_to = end
    return fields


def _closing_offsets(line: str) -> dict[int, int]:
    """Where the bracket that opens at each offset is closed. Each kind nests on its own."""
    ends = {}
    unclosed: dict[str, list[int]] = {"]": [], ")": []}
    for found in _BRACKET.finditer(line):
        if found[0] in _CLOSERS:
            unclosed[_CLOSERS[found[0]]].append(found.start())
        elif unclosed.get(found[0]):
            ends[unclosed[found[0]].pop()] = found.start()
    return ends


def _whole_line(line: str) -> list[Field]:
    key, separator, value = line.partition("::")
    found = _WHOLE_LINE_KEY.fullmatch(key.strip()) if separator else None
    return [Field(found[1], value.strip())] if found else []


def _signed_dates(text: str) -> list[tuple[int, Field]]:
    """The first date of each kind, with its offset."""
    dates: dict[str, tuple[int, Field]] = {}
    for found in _SIGNED_DATE.finditer(text):
        key = _KEY_OF_SIGN[found[1]]
        dates.setdefault(key, (found.start(), Field(key, found[2])))
    return list(dates.values())
