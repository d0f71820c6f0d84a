"""What an expression can call or read: functions, and each file's fields and typed properties."""

import html
import math
import posixpath
import random
import re
import statistics
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from vaultos.vault import paths
from vaultos.vault.bases import values
from vaultos.vault.bases.values import (
    Date,
    Duration,
    File,
    Tag,
    as_list,
    as_text,
    parse_date,
    parse_duration,
)
from vaultos.vault.engine import limits
from vaultos.vault.engine.limits import Pattern, WrongValue
from vaultos.vault.engine.rows import Rows
from vaultos.vault.engine.values import Link, round_half_up, to_fixed
from vaultos.vault.graph import Graph
from vaultos.vault.metadata import Metadata
from vaultos.vault.obsidian.moment import format_moment
from vaultos.vault.syntax import inline

Function = Callable[..., Any]

COSTLY = ("properties", "tags", "links", "embeds", "backlinks")  # the fields that are cached


class FileValues(Rows):
    """The vault as expressions see it: each file's fields and typed properties, cached."""

    def __init__(self, graph: Graph, now: datetime) -> None:
        super().__init__(graph, now)
        self._fields: dict[tuple[str, str], Any] = {}

    def field(self, path: str, name: str) -> Any:
        if name not in FIELDS:
            raise WrongValue(f"a file has no field '{name}'")
        self.consulted.add(path)
        if name not in COSTLY:
            return FIELDS[name](self, path)
        if (path, name) not in self._fields:
            self._fields[path, name] = FIELDS[name](self, path)
        if name == "backlinks":
            self.backlinks(path)
        return self._fields[path, name]

    def metadata(self, path: str) -> Metadata | None:
        """What is known of a note. The current row has then drawn on it."""
        self.consulted.add(path)
        return self.graph.metadata(path)

    def property(self, path: str, key: str) -> Any:
        self.consulted.add(path)
        if not (note := self.graph.metadata(path)):
            return None
        if key not in note.properties:
            if (lower := key.lower()) not in map(str.lower, note.properties):
                return None
            key = next(own for own in note.properties if own.lower() == lower)
        return values.checked(self._property(note, key))

    def link_count(self, path: str) -> int:
        """The same as the length of `file.links`, but no link is resolved."""
        note = self.metadata(path)
        return len(note.links if note else self.graph.edges(path))

    def link(self, value: object, source: str) -> Link:
        """Make a link from a file, a link, a path, a link name or a [[link]]."""
        if isinstance(value, Link):
            return value
        if isinstance(value, File):
            return self.link_to(value.path)
        text = as_text(value).strip()
        if "://" in text:
            return Link(text, None)
        found = inline.whole_link(text) or inline.whole_link(f"[[{text}]]")
        return self._resolved(found, source) if found else Link(text, None)

    def _resolved(self, link: inline.Link, source: str) -> Link:
        path = self.resolve(link.target, source)
        return Link(link.target, path, link.shown, link.subpath)

    def _properties(self, path: str) -> dict[str, Any]:
        note = self.graph.metadata(path)
        return {key: self._property(note, key) for key in note.properties} if note else {}

    def _property(self, note: Metadata, key: str) -> Any:
        if key.lower() == "tags":
            return [Tag(tag) for tag in note.property_tags]
        declared = self.graph.vault.obsidian.property_type(key)
        value = self._typed(note.properties[key], note.path, declared)
        is_list = declared in ("multitext", "aliases") and value is not None
        return as_list(value) if is_list else value

    def _typed(self, value: object, path: str, declared: str) -> object:
        if isinstance(value, list):
            return [self._typed(item, path, declared) for item in value]
        if isinstance(value, dict):
            return {key: self._typed(item, path, "") for key, item in value.items()}
        if not isinstance(value, str):
            return value
        if "[" in value and (link := inline.whole_link(value)):
            return self._resolved(link, path)
        may_be_date = declared != "text" and "-" in value
        return (may_be_date and parse_date(value, self.zone)) or value

    def _tags(self, path: str) -> list[Tag]:
        note = self.graph.metadata(path)
        return [Tag(f"#{tag}") for tag in note.tags] if note else []

    def _links(self, path: str, only_embeds: bool = False) -> list[Link]:
        return [
            Link(link.target, to, link.shown, link.subpath)
            for link, _, to in self.graph.edges(path)
            if link.embed or not only_embeds
        ]

    def _backlinks(self, path: str) -> list[Link]:
        return [self.link_to(source) for source in self.backlinks(path)]


class Call(NamedTuple):
    """The context of a function call, and its first argument. A method's second is its receiver."""

    files: FileValues
    path: str  # the row's, from which link names resolve


def number(value: object) -> float:
    if (found := values.as_number(value)) is None:
        raise WrongValue(f"'{as_text(value)[:40]}' is not a number")
    return found


def numbers(items: list[Any]) -> list[float]:
    return [item for item in items if values.is_number(item)]


def unique(items: list[Any]) -> list[Any]:
    first: dict[object, object] = {}
    for item in items:
        first.setdefault(values.identity(item), item)
    return list(first.values())


def _date(call: Call, value: object) -> Date | None:
    if isinstance(value, Date) or values.is_empty(value):
        return value if isinstance(value, Date) else None
    text = paths.name_of(value.target) if isinstance(value, Link) else as_text(value)
    if found := parse_date(text, call.files.zone):
        return found
    raise WrongValue(f"'{text[:40]}' is not a date such as 2031-04-09 or 2031-04-09 08:15:00")


def _duration(call: Call, value: object) -> Duration | None:
    found = value if isinstance(value, Duration) else parse_duration(as_text(value))
    if found or values.is_empty(value):
        return found
    raise WrongValue(f"'{as_text(value)[:40]}' is not a duration such as 2w or 1 day")


def _link(call: Call, value: object, shown: object = None) -> Link | None:
    if values.is_empty(value):
        return None
    link = call.files.link(value, call.path)
    return link if shown is None else replace(link, shown=as_text(shown))


def _file(call: Call, value: object) -> File | None:
    link = _link(call, value)
    return File(link.path) if link and link.path else None


def _has_link(call: Call, source: File | Link, other: object) -> bool:
    wanted = values.identity(_link(call, other))
    links = call.files.field(source.path, "links") if source.path else []
    return any(values.identity(link) == wanted for link in links)


def _extreme(choose: Function, items: tuple[object, ...] | list[object]) -> object:
    present = [item for group in items for item in as_list(group) if not values.is_empty(item)]
    return choose(
        (i if isinstance(i, Date) else number(i) for i in present), key=number, default=None
    )


def _contains(call: Call, whole: object, part: object) -> bool:
    call.files.budget.step()
    if isinstance(whole, Link) and isinstance(part, Link | File):
        return values.equal(whole, part)
    if not isinstance(whole, list):
        return part is not None and plain(part) in plain(whole)
    for item in whole:
        call.files.budget.step()
        nested = isinstance(item, Tag) and isinstance(part, str) and inline.has_tag([item], part)
        if nested or values.equal(item, part):
            return True
    return False


def _contains_each(combine: Function) -> Function:
    """Make `containsAll` or `containsAny`. A list among the arguments stands for its items."""
    return lambda call, whole, *parts: combine(
        _contains(call, whole, part)
        for group in parts
        for part in (group if isinstance(group, list) else [group])
    )


def plain(value: object) -> str:
    """The value as string functions see it. For a link, that is its target."""
    return value.target if isinstance(value, Link) else as_text(value)


def _replace(call: Call, text: str, pattern: object, replacement: object) -> str:
    new = as_text(replacement)
    if isinstance(pattern, Pattern):
        return pattern.replace(text, new)
    limits.check_size(text.count(as_text(pattern)) * len(new))
    return text.replace(as_text(pattern), new)


def _repeat(call: Call, text: str, count: object) -> str:
    limits.check_size(len(text) * number(count))
    return text * int(number(count))


def _split(call: Call, text: str, separator: object, count: object = None) -> list[str]:
    if isinstance(separator, Pattern):
        parts = separator.split(text)
    else:
        parts = text.split(as_text(separator)) if as_text(separator) else list(text)
    return parts if count is None else parts[: int(number(count))]


def _slice(call: Call, whole: Any, start: object, end: object = None) -> Any:
    return whole[int(number(start)) : None if end is None else int(number(end))]


def _join(call: Call, items: list[object], separator: object = ",") -> str:
    limits.check_size(len(items) * len(as_text(separator)))
    return as_text(separator).join(map(as_text, items))


def _round(call: Call, value: float, digits: object = 0) -> float:
    scale = 10.0 ** int(number(digits))
    return round_half_up(value * scale) / scale


def _to_fixed(call: Call, value: float, digits: object = 0) -> str:
    if not 0 <= number(digits) <= 100:
        raise WrongValue("toFixed() takes 0 to 100 digits")
    return to_fixed(value, int(number(digits)))


def _statistic(measure: Function) -> Function:
    return lambda call, items: float(measure(found)) if (found := numbers(items)) else None


def _has_property(call: Call, file: File, name: object) -> bool:
    note = call.files.metadata(file.path)
    return as_text(name).lower() in map(str.lower, note.properties if note else ())


def _has_tag(call: Call, file: File, *wanted: object) -> bool:
    if not (note := call.files.metadata(file.path)) or not note.tags:
        return False
    return any(
        inline.has_tag(note.tags, as_text(tag)) for group in wanted for tag in as_list(group)
    )


def _extension(path: str) -> str:
    return "md" if paths.is_note(path) else posixpath.splitext(path)[1][1:].lower()


GLOBALS: dict[str, Function] = {
    "date": _date,
    "duration": _duration,
    "escapeHTML": lambda call, text: html.escape(as_text(text)),
    "file": _file,
    "link": _link,
    "list": lambda call, value: as_list(value),
    "max": lambda call, first, *rest: _extreme(max, (first, *rest)),
    "min": lambda call, first, *rest: _extreme(min, (first, *rest)),
    "now": lambda call: Date(call.files.now),
    "number": lambda call, value: None if values.is_empty(value) else number(value),
    "random": lambda call: random.random(),
    "today": lambda call: Date(call.files.now).midnight(),
    # These only change how Obsidian draws a value.
    "html": lambda call, value: value,
    "icon": lambda call, value: value,
    "image": lambda call, value: value,
    # From the first release of Bases, and still found in vaults.
    "empty": lambda call, value: values.is_empty(value),
    "not": lambda call, value: not values.truthy(value),
}

_CONTAINS: dict[str, Function] = {
    "contains": _contains,
    "containsAll": _contains_each(all),
    "containsAny": _contains_each(any),
}

METHODS: dict[str, dict[str, Function]] = {
    "any": {
        "isEmpty": lambda call, value: values.is_empty(value),
        "isTruthy": lambda call, value: values.truthy(value),
        "isType": lambda call, value, name: values.type_of(value) == as_text(name).lower(),
        "toString": lambda call, value: as_text(value),
    },
    "string": {
        **_CONTAINS,
        "endsWith": lambda call, text, end: end is not None and text.endswith(plain(end)),
        "lower": lambda call, text: text.lower(),
        "repeat": _repeat,
        "replace": _replace,
        "reverse": lambda call, text: text[::-1],
        "slice": _slice,
        "split": _split,
        "startsWith": lambda call, text, start: start is not None and text.startswith(plain(start)),
        "title": lambda call, text: re.sub(r"\S+", lambda word: word[0].capitalize(), text),
        "trim": lambda call, text: text.strip(),
    },
    "number": {
        "abs": lambda call, value: abs(value),
        "ceil": lambda call, value: float(math.ceil(value)),
        "floor": lambda call, value: float(math.floor(value)),
        "round": _round,
        "toFixed": _to_fixed,
    },
    "date": {
        "date": lambda call, day: day.midnight(),
        "format": lambda call, day, pattern: format_moment(day.when, as_text(pattern)),
        "relative": lambda call, day: day.relative_to(Date(call.files.now)),
        "time": lambda call, day: day.when.strftime("%H:%M:%S"),
    },
    "list": {
        **_CONTAINS,
        "flat": lambda call, items: [
            inner for item in items for inner in (item if isinstance(item, list) else [item])
        ],
        "join": _join,
        "max": lambda call, items: _extreme(max, items),
        "mean": _statistic(statistics.fmean),
        "median": _statistic(statistics.median),
        "min": lambda call, items: _extreme(min, items),
        "reverse": lambda call, items: items[::-1],
        "slice": _slice,
        "sort": lambda call, items: sorted(items, key=values.sort_key),
        "stddev": _statistic(statistics.pstdev),
        "sum": lambda call, items: math.fsum(numbers(items)),
        "unique": lambda call, items: unique(items),
    },
    "link": {**_CONTAINS, "asFile": _file, "linksTo": _has_link},
    "file": {
        "asFile": _file,
        "asLink": _link,
        "hasLink": _has_link,
        "hasProperty": _has_property,
        "hasTag": _has_tag,
        "inFolder": lambda call, file, folder: paths.is_within(
            paths.folder_of(file.path), as_text(folder).strip("/")
        ),
    },
    "object": {
        "keys": lambda call, members: list(members),
        "values": lambda call, members: list(members.values()),
    },
    "regexp": {"matches": lambda call, pattern, text: pattern.matches(plain(text))},
}


FIELDS: dict[str, Callable[[FileValues, str], Any]] = {
    "file": lambda files, path: File(path),
    # Obsidian leaves `.md` off a note's name, and keeps any other extension.
    "name": lambda files, path: paths.title_of(path),
    "basename": lambda files, path: posixpath.splitext(paths.name_of(path))[0],
    "fullname": lambda files, path: paths.name_of(path),
    "path": lambda files, path: path,
    "folder": lambda files, path: paths.folder_of(path) or "/",
    "ext": lambda files, path: _extension(path),
    "size": lambda files, path: files.graph.files[path].size,
    "ctime": lambda files, path: Date(files.created(path)),
    "mtime": lambda files, path: Date(files.modified(path)),
    "properties": FileValues._properties,
    "tags": FileValues._tags,
    "links": FileValues._links,
    "embeds": lambda files, path: files._links(path, only_embeds=True),
    "backlinks": FileValues._backlinks,
}
