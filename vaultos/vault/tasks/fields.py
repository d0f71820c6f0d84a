"""The fields on a task's line, in the plugin's two formats: `📅 2027-01-31` and `[due:: …]`."""

import re
from datetime import date
from typing import NamedTuple

PRIORITIES = ("highest", "high", "medium", "normal", "low", "lowest")
DATES = ("due", "scheduled", "start", "created", "completed", "cancelled")

BLOCK_ID = re.compile(r" \^[A-Za-z0-9-]+$")
TAG = re.compile(r"""(?<!\S)#[^\s!@#$%^&*(),.?":{}|<>]+""")  # looser than Obsidian's own

_PRIORITY_SIGNS = {"🔺": "highest", "⏫": "high", "🔼": "medium", "🔽": "low", "⏬": "lowest"}
_DATE_SIGNS = {
    **dict.fromkeys("📅📆🗓", "due"),
    **dict.fromkeys("⏳⌛", "scheduled"),
    "🛫": "start",
    "➕": "created",
    "✅": "completed",
    "❌": "cancelled",
}
_KEYS = {
    **{name: name for name in (*DATES, "priority", "id")},
    "completion": "completed",
    "repeat": "recurrence",
    "dependson": "depends_on",
    "oncompletion": "on_completion",
}
_ID = "[A-Za-z0-9_-]{1,200}"
_FIELD = re.compile(
    rf"""`[^`]{{1,500}}`|\[\[[^\]]{{1,500}}\]\]
    | (?P<sign>[{"".join(_DATE_SIGNS)}])\ufe0f?\s{{0,9}}
      (?:\[\[)?(?P<date>\d{{4}}-\d\d-\d\d)(?:\]\])?
    | (?P<priority>[{"".join(_PRIORITY_SIGNS)}])\ufe0f?
    | 🔁\ufe0f?\s{{0,9}}(?P<recurrence>[A-Za-z0-9,!\ ]{{0,199}}[A-Za-z0-9,!])
    | 🆔\ufe0f?\ {{0,9}}(?P<id>{_ID})
    | ⛔\ufe0f?\ {{0,9}}(?P<depends_on>{_ID}(?:\ {{0,9}},\ {{0,9}}{_ID}){{0,200}})
    | 🏁\ufe0f?\ {{0,9}}(?P<on_completion>(?i:delete|keep)\b)
    | [\[(]\ ?(?P<key>(?ai:{"|".join(_KEYS)}))::
      (?P<value>\ ?\[\[[\d-]{{10}}\]\]|[^\[\]()]{{0,200}})[\])],?""",
    re.VERBOSE,
)
_MAY_HOLD_FIELD = re.compile(f"::|[{''.join([*_DATE_SIGNS, *_PRIORITY_SIGNS])}🔁🆔⛔🏁]")
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_STRICT_DATE = re.compile(rf".\ufe0f? *{_DAY.pattern}|. *[a-z]+:: *{_DAY.pattern} *.,?")


class Field(NamedTuple):
    """One field, and its place in the task's text."""

    name: str  # as in `TaskItem`
    value: str
    format: str  # emoji or dataview
    start: int
    end: int


def find_fields(text: str) -> list[Field]:
    """The fields of either format, wherever they stand, except in code and links."""
    if not _MAY_HOLD_FIELD.search(text):
        return []
    fields = []
    for found in _FIELD.finditer(text):
        name, form = found.lastgroup, "emoji"
        if name is None:
            continue
        value = found[name].strip(" []")
        if name == "date":
            name = _DATE_SIGNS[found["sign"]]
        elif name == "priority":
            value = _PRIORITY_SIGNS[value]
        elif name == "value":
            name, form = _KEYS[found["key"].lower()], "dataview"
            if name in ("priority", "on_completion"):
                value = value.lower()
        if value and (name != "priority" or value in PRIORITIES):
            fields.append(Field(name, value, form, *found.span()))
    return fields


def read_by_plugin(text: str, fields: list[Field], form: str) -> list[Field]:
    """Those that the plugin reads: exactly spelled, in its format, and followed only by tags."""
    end, count = len(text), 0
    for field in reversed(fields):
        if TAG.sub("", text[field.end : end]).strip() or form not in ("", field.format):
            break
        if field.name in DATES and not _STRICT_DATE.fullmatch(text, field.start, field.end):
            break
        end, count = field.start, count + 1
    return fields[len(fields) - count :]


def day_of(field: Field) -> date | None:
    """A date field's day. None if there is no such day."""
    try:
        return date.fromisoformat(field.value[:10])
    except ValueError:
        return None


def written_date(name: str, day: date, form: str) -> str:
    """A date field as the plugin writes it, with the space before it."""
    if form == "dataview":
        return f"  [{'completion' if name == 'completed' else name}:: {day}]"
    sign = next(sign for sign, meaning in _DATE_SIGNS.items() if meaning == name)
    return f" {sign} {day}"
