"""Which properties, inline fields, tags and folders a vault has, with counts and common values."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from vaultos.errors import NotFound
from vaultos.vault import paths
from vaultos.vault.dataview.literals import canonical, parse_duration
from vaultos.vault.graph import Graph
from vaultos.vault.metadata import Metadata
from vaultos.vault.syntax import inline, yaml12
from vaultos.vault.vault import Vault

Part = Literal["properties", "fields", "tags", "folders"]
Redact = Callable[[str], str]

_ROWS_SHOWN: dict[Part, int] = {"properties": 30, "fields": 20, "tags": 40, "folders": 15}
_VALUES_SHOWN = 5
_VALUE_LENGTH = 40
_NAME_LENGTH = 100
_TITLES: dict[Part, str] = {
    "properties": "Properties",
    "fields": "Inline fields",
    "tags": "Tags",
    "folders": "Folders",
}
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d[\d:.+Z-]*)?")
_PLAIN_NAME = re.compile(r"[^\W\d][\w-]*")
_LINK = re.compile(r"!?\[\[[^\[\]]+\]\]")


class Row(NamedTuple):
    """A line of the schema, and notes that show all that it quotes."""

    text: str
    sources: list[str]


@dataclass
class Key:
    """A property or an inline field, and what the notes hold under it."""

    name: str  # as first spelled
    example: str  # the path of a note that has it
    notes: int = 0
    on_tasks: bool = False  # a field of tasks, which a query reads from the task and not its note
    types: Counter[str] = field(default_factory=Counter)
    values: Counter[object] = field(default_factory=Counter)  # a list counts by its items
    _found_in: dict[object, str] = field(default_factory=dict)

    def add(self, path: str, values: Iterable[object]) -> None:
        """Count one note's values."""
        self.notes += 1
        for value in values:
            self.types[_type_of(value)] += 1
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, dict):
                    item = "{" + ", ".join(item) + "}"
                if item not in (None, "") and not isinstance(item, list):
                    item = str(item).lower() if isinstance(item, bool) else item  # True == 1
                    self.values[item] += 1
                    self._found_in.setdefault(item, path)

    @property
    def type(self) -> str:
        """The commonest type of its values."""
        return next((kind for kind, _ in self.types.most_common() if kind != "empty"), "empty")

    @property
    def range(self) -> list[object]:
        """The least and greatest value, of numbers or dates."""
        if self.type == "number":
            numbers = [value for value in self.values if isinstance(value, int | float)]
            return [min(numbers), max(numbers)]
        if self.type in ("date", "datetime"):
            dates = [value for value in map(str, self.values) if _DATE.fullmatch(value)]
            return [min(dates), max(dates)]
        return []

    def as_json(self) -> dict[str, object]:
        common = self.values.most_common(_VALUES_SHOWN)
        return {
            "name": self.name,
            "type": self.type,
            "types": dict(self.types.most_common()),
            "count": self.notes,
            "on_tasks": self.on_tasks,
            "distinct": len(self.values),
            "values": [{"value": value, "count": count} for value, count in common],
            "range": self.range or None,
        }

    def row(self, redact: Redact) -> Row:
        kinds = [kind for kind, _ in self.types.most_common() if kind != "empty"] or ["empty"]
        name = _one_line(self.name, _NAME_LENGTH)
        if not _PLAIN_NAME.fullmatch(name) and _PLAIN_NAME.fullmatch(spelled := canonical(name)):
            name += f", in a query {spelled}"
        text = f"- {name} ({' or '.join(kinds)}"
        text += f"{', on tasks' * self.on_tasks}; {self.notes:,})"
        common = self.values.most_common(_VALUES_SHOWN)
        if len(self.values) > _VALUES_SHOWN and (quoted := self.range):
            text += f": {quoted[0]} to {quoted[1]}"
        else:
            if len(self.values) > _VALUES_SHOWN and common[0][1] == 1:
                common = common[:2]  # all differ, so these are only examples
            quoted = [value for value, _ in common]
            listed = [f"{self._shown(value, redact)} {count:,}" for value, count in common]
            if others := len(self.values) - len(common):
                listed.append(f"{others:,} more")
            text += f": {', '.join(listed)}" * bool(listed)
        return Row(text, [self.example, *(self._found_in[value] for value in quoted)])

    def _shown(self, value: object, redact: Redact) -> str:
        if isinstance(value, str) and _type_of(value) == "text" and self.type != "checkbox":
            return yaml12.quoted(_one_line(redact(value), _VALUE_LENGTH))
        return _one_line(redact(str(value)), _NAME_LENGTH)


@dataclass
class Group:
    """A tag or a folder, and how many notes it has."""

    name: str  # as first spelled
    example: str  # the path of one of them
    notes: int = 0  # counting those nested below it
    own: int = 0  # not counting those


@dataclass
class Schema:
    """What the notes of a vault or folder have. Each list has the commonest first."""

    folder: str
    notes: int
    properties: list[Key]
    fields: list[Key]
    tags: list[Group]
    folders: list[Group]
    unreadable: list[str]  # the notes, or their properties, that could not be counted

    def as_json(self) -> dict[str, object]:
        return {
            "notes": self.notes,
            "properties": [key.as_json() for key in self.properties],
            "fields": [key.as_json() for key in self.fields],
            "tags": [{"tag": tag.name, "count": tag.notes} for tag in self.tags],
            "folders": [{"folder": each.name, "count": each.notes} for each in self.folders],
            "unreadable": self.unreadable,
        }

    @property
    def header(self) -> str:
        place = self.folder or f"the vault, outside {paths.AGENT}/"
        text = f"Notes in {place}: {self.notes:,}. Each name and value is followed by its count."
        if self.unreadable:
            text += f" Unreadable, or with invalid YAML: {len(self.unreadable):,}."
        return text

    def rows(
        self, only: Part | None = None, option: str = "only=", redact: Redact = str
    ) -> Iterator[Row]:
        """The commonest of each part, or all of one part. `option` is how a caller asks for that.

        A long value is cut after `redact`, because half of a secret would not be recognised.
        """
        parts = {
            "properties": (key.row(redact) for key in self.properties),
            "fields": (key.row(redact) for key in self.fields),
            "tags": (_group_row("#" + tag.name, tag) for tag in self.tags),
            "folders": (_group_row(f'"{each.name}"', each) for each in self.folders),
        }
        for part in [only] if only else _TITLES:
            total = len(getattr(self, part))
            shown = total if only else min(total, _ROWS_SHOWN[part])
            count = f"{shown} of {total:,}; {option}{part} lists all" if shown < total else total
            yield Row(f"{_TITLES[part]} ({count})", [])
            yield from (row for row, _ in zip(parts[part], range(shown), strict=False))


def read_schema(vault: Vault, folder: str = "") -> Schema:
    """The schema of a folder, or of the vault without the agent's own notes."""
    folder, graph = paths.clean(folder.strip()), Graph(vault)
    notes = _notes_in(graph, folder)
    if not paths.is_within(folder, paths.AGENT):
        notes = [note for note in notes if not paths.is_within(note.path, paths.AGENT)]
    properties: dict[object, Key] = {}
    fields: dict[object, Key] = {}
    for note in notes:
        _count(properties, note.path, note.properties.items())
        _count(fields, note.path, ((key, _field_value(text)) for key, text in note.fields))
        of_tasks = (each for task in note.tasks for each in task.fields)
        _count(fields, note.path, ((key, _field_value(text)) for key, text in of_tasks), True)
    unreadable = [*graph.unreadable, *(note.path for note in notes if note.properties_error)]
    tags = _groups((note.path, note.tags) for note in notes)
    folders = _groups((note.path, [paths.folder_of(note.path)]) for note in notes)
    return Schema(
        folder,
        len(notes),
        sorted(properties.values(), key=lambda key: -key.notes),
        sorted(fields.values(), key=lambda key: -key.notes),
        sorted(tags, key=lambda tag: -tag.notes),
        sorted(folders, key=lambda each: -each.notes),
        sorted(path for path in unreadable if paths.is_within(path, folder)),
    )


def list_tags(vault: Vault, folder: str = "") -> list[Group]:
    """Every tag, in order of name, each followed by those nested below it."""
    graph = Graph(vault)
    notes = _notes_in(graph, paths.clean(folder.strip()))
    graph.warn_of_unreadable()
    return _groups((note.path, note.tags) for note in notes)


def _notes_in(graph: Graph, folder: str) -> list[Metadata]:
    """The notes that count. Obsidian leaves its excluded files out of such counts too."""
    inside = [path for path in graph.files if not folder or paths.is_within(path, folder)]
    if folder and not inside:
        raise NotFound(f"There is no folder '{folder}'. List the one above it.")
    is_excluded = graph.vault.obsidian.is_excluded
    counted = (path for path in inside if not paths.is_record(path) and not is_excluded(path))
    return [note for note in map(graph.metadata, counted) if note]


def _count(
    keys: dict[object, Key], path: str, pairs: Iterable[tuple[str, object]], on_tasks: bool = False
) -> None:
    in_note: dict[object, list[object]] = {}
    for name, value in pairs:
        if (identity := (paths.fold(name), on_tasks)) not in keys:
            keys[identity] = Key(name, path, on_tasks=on_tasks)
        is_unfilled = isinstance(value, str) and inline.has_placeholder(value)
        in_note.setdefault(identity, []).append(None if is_unfilled else value)
    for each, values in in_note.items():
        keys[each].add(path, values)


def _groups(named: Iterable[tuple[str, list[str]]]) -> list[Group]:
    """Count the notes under each name, and under each name above it: `a` is above `a/b`."""
    groups: dict[str, Group] = {}
    for path, names in named:
        above: dict[str, str] = {}
        for name in filter(None, names):
            above = dict(_with_parents(name)) | above
        for folded, name in above.items():
            if folded not in groups:
                groups[folded] = Group(name, path)
            groups[folded].notes += 1
        for name in filter(None, names):
            groups[paths.fold(name)].own += 1
    return [groups[folded] for folded in sorted(groups, key=lambda name: name.split("/"))]


@lru_cache(maxsize=10_000)
def _with_parents(name: str) -> list[tuple[str, str]]:
    """The name and those above it, each folded and as spelled."""
    names = [name[:at] for at, letter in enumerate(name + "/") if letter == "/" and at]
    return [(paths.fold(each), each) for each in names]


def _group_row(label: str, group: Group) -> Row:
    return Row(f"- {_one_line(label, _NAME_LENGTH)} {group.notes:,}", [group.example])


def _field_value(text: str) -> object:
    value = yaml12.scalar(text)
    return text if value is None else value


def _type_of(value: object) -> str:
    if value is None or value in ("", []):
        return "empty"
    if isinstance(value, str):
        if date := _DATE.fullmatch(value):
            return "datetime" if date["time"] else "date"
        if value[0].isdigit() and parse_duration(value) is not None:
            return "duration"
        return "link" if _LINK.fullmatch(value) else "text"
    return {bool: "checkbox", list: "list", dict: "object"}.get(type(value), "number")


def _one_line(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[:length] + "…"
