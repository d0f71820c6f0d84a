"""The `sort by` and `group by` instructions of the Tasks query language."""

import re
import zlib
from collections.abc import Callable
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple
from unicodedata import combining, normalize

from vaultos.vault import paths
from vaultos.vault.tasks.days import WEEKDAYS
from vaultos.vault.tasks.fields import PRIORITIES
from vaultos.vault.tasks.item import TaskItem
from vaultos.vault.tasks.settings import STATUS_TYPES
from vaultos.vault.tasks.statements import QueryError
from vaultos.vault.tasks.values import (
    DATE_FIELDS,
    days_of,
    is_invalid,
    rule_of,
    tags_of,
    text_readers,
)

DEFAULT_ORDER = ("status.type", "urgency", "due", "priority", "path")

_DATES = (*DATE_FIELDS, "happens")
_TYPES = list(STATUS_TYPES)
_LEADING_MARKUP = re.compile(r"^(?:\[\[?(?:[^\]|]*\|)?([^\]]*)\]\]?|(\*\*?|==|__?)(.+?)\2)")

Key = Callable[[TaskItem], Any]


class Sorter(NamedTuple):
    """One `sort by` line."""

    key: Key
    reverse: bool


class Heading(NamedTuple):
    """A group's title, and what orders it among the others."""

    order: Any
    title: str


class Grouper(NamedTuple):
    """One `group by` line. A task can be under several of its headings."""

    headings: Callable[[TaskItem], list[Heading]]
    reverse: bool


def parse_sorter(words: str, global_filter: str, today: date) -> Sorter:
    """`words` are those after `sort by`."""
    name, *rest = words.split()
    texts = text_readers(global_filter)
    position = next((int(word) for word in rest if re.fullmatch("[1-9][0-9]?", word)), 1)

    def by_tag(task: TaskItem) -> Any:
        tags = tags_of(task, global_filter)
        return not tags, len(tags) < position, natural("".join(tags[position - 1 : position]))

    keys: dict[str, Key] = {
        **{each: _date_key(each) for each in _DATES},
        **{each: _text_key(read) for each, read in texts.items()},
        "description": _text_key(lambda task: _as_shown(texts["description"](task))),
        "status": lambda task: task.status != "open",
        "status.type": lambda task: _TYPES.index(task.status_type),
        "priority": lambda task: PRIORITIES.index(task.priority),
        "urgency": lambda task: -task.urgency,
        "recurring": lambda task: not rule_of(task),
        "tag": by_tag,
        "random": lambda task: zlib.crc32(f"{today} {task.description}".encode(errors="replace")),
    }
    return Sorter(keys[_known(name, list(keys), "sort")], "reverse" in rest)


def parse_grouper(words: str, global_filter: str) -> Grouper:
    """`words` are those after `group by`."""
    name, *rest = words.split()
    texts = text_readers(global_filter)
    titles: dict[str, Callable[[TaskItem], str]] = {
        **{each: texts[each] for each in ("root", "folder", "status.name")},
        "path": lambda task: task.path.removesuffix(".md"),
        "filename": lambda task: paths.title_of(task.path),
        "backlink": _backlink,
        "heading": lambda task: task.heading or "(No heading)",
        "status": lambda task: "Todo" if task.status == "open" else "Done",
        "recurring": lambda task: "Recurring" if rule_of(task) else "Not Recurring",
        "recurrence": lambda task: rule_of(task) or "None",
        "id": lambda task: task.id or "No id",
    }
    name = "tags" if name == "tag" else name
    name = _known(name, [*_DATES, *titles, "status.type", "priority", "urgency", "tags"], "group")

    def headings(task: TaskItem) -> list[Heading]:
        if name in _DATES:
            return [_date_heading(task, name)]
        if name == "status.type":
            return [Heading(_TYPES.index(task.status_type), task.status_type)]
        if name == "priority":
            return [Heading(PRIORITIES.index(task.priority), f"{task.priority.title()} priority")]
        if name == "urgency":
            return [Heading(-round(task.urgency, 2), f"{task.urgency:.2f}")]
        found = tags_of(task, global_filter) if name == "tags" else [titles[name](task)]
        return [Heading(natural(title), title) for title in dict.fromkeys(found or ["(No tags)"])]

    return Grouper(headings, "reverse" in rest)


@lru_cache(maxsize=4096)
def natural(text: str) -> tuple[tuple[int, int, str], ...]:
    """A key that sorts text as people do: signs, numbers by size, then letters of any case."""
    if not text.isascii():
        text = "".join(c for c in normalize("NFD", text) if not combining(c))
    return tuple(
        (1, int(number), "") if number else (2, 0, letters) if letters else (0, sign == "#", sign)
        for number, letters, sign in re.findall(r"([0-9]{1,30})|([^\W\d_]+)|(.)", text.casefold())
    )


def _known(name: str, names: list[str], verb: str) -> str:
    """The plugin reads only the start of the word, so that `sort by tags` sorts by tag."""
    if starts := [each for each in names if name.startswith(each)]:
        return max(starts, key=len)
    raise QueryError(f"tasks cannot be {verb}ed by that. Use one of {', '.join(sorted(names))}")


def _text_key(read: Callable[[TaskItem], str]) -> Key:
    return lambda task: natural(read(task))


def _date_key(name: str) -> Key:
    """Invalid dates come first, and missing ones last."""
    return lambda task: "" if is_invalid(task, name) else min(days_of(task, name), default="none")


def _date_heading(task: TaskItem, name: str) -> Heading:
    order = _date_key(name)(task)
    if order in ("", "none"):
        return Heading(order, f"{'No' if order else 'Invalid'} {name} date")
    return Heading(order, f"{order} {WEEKDAYS[date.fromisoformat(order).weekday()].title()}")


def _as_shown(description: str) -> str:
    return _LEADING_MARKUP.sub(lambda found: found[1] or found[3] or "", description)


def _backlink(task: TaskItem) -> str:
    title = paths.title_of(task.path)
    return title if task.heading in ("", title) else f"{title} > {task.heading}"
