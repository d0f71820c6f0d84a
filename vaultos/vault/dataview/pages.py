"""Notes and their list items as a query sees them, with their own and their implicit fields."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from vaultos.errors import ConfigError
from vaultos.vault import paths
from vaultos.vault.dataview import literals
from vaultos.vault.dataview.literals import canonical
from vaultos.vault.dataview.values import Record, Style
from vaultos.vault.engine.limits import Pattern
from vaultos.vault.engine.rows import Rows
from vaultos.vault.engine.values import Link, midnight
from vaultos.vault.graph import Graph
from vaultos.vault.metadata import Metadata
from vaultos.vault.periodic import PeriodicNotes
from vaultos.vault.syntax.lists import ListItem

SETTINGS = "plugins/dataview/data"


class Pages(Rows):
    """The vault's notes for one query, with all else that its expressions can reach."""

    def __init__(self, graph: Graph, now: datetime, this: str) -> None:
        super().__init__(graph, now.replace(microsecond=now.microsecond // 1000 * 1000))
        self.this = this  # empty if the query is in no note
        self.remarks: dict[str, None] = {}  # warnings about the query as a whole, each once
        self.patterns: dict[str, Pattern] = {}
        self.regex_seconds = 0.0
        self._pages: dict[str, Page | None] = {}

    def page(self, path: str) -> "Page | None":
        if path not in self._pages:
            metadata = self.graph.metadata(path)
            self._pages[path] = Page(self, path, metadata) if metadata else None
        return self._pages[path]

    def follow(self, link: Link) -> "Page | None":
        """The note that a link leads to. The current row has then drawn on it."""
        if page := self.page(link.path) if link.path else None:
            self.consulted.add(page.path)
        return page

    def resolve_here(self, target: str) -> str | None:
        return self.resolve(target, self.this)

    def setting(self, key: str, default: str) -> str:
        try:
            value = self.graph.vault.obsidian.file(SETTINGS).get(key)
        except ConfigError:
            return default
        return value if isinstance(value, str) else default

    @cached_property
    def style(self) -> Style:
        usual = Style()
        return Style(
            self.setting("renderNullAs", usual.null),
            self.setting("defaultDateFormat", usual.date),
            self.setting("defaultDateTimeFormat", usual.date_time),
            lambda: self._locale,
        )

    @cached_property
    def _locale(self) -> str:
        """The language of month and day names, as Babel calls it."""
        import babel

        name = PeriodicNotes(self.graph.vault).locale.name
        try:
            return name if name == "en" else str(babel.Locale.parse(name, sep="-"))
        except (babel.UnknownLocaleError, ValueError):
            return name.partition("-")[0]

    @cached_property
    def bookmarked(self) -> set[str]:
        def files(items: object) -> Iterator[str]:
            for item in items if isinstance(items, list) else ():
                if isinstance(item, dict):
                    yield from files(item.get("items"))
                    if item.get("type") == "file":
                        yield str(item.get("path"))

        return set(files(self.graph.vault.obsidian.file("bookmarks").get("items")))


class Page(Record):
    """A note: its properties and inline fields, and `file`."""

    __slots__ = ("_children", "_parents", "_values", "metadata", "pages", "path")

    def __init__(self, pages: Pages, path: str, metadata: Metadata) -> None:
        self.pages = pages
        self.path = path
        self.metadata = metadata
        self._values: dict[str, Any] = {}
        self._children: dict[int, list[Item]] | None = None
        self._parents: dict[int, int] | None = None

    def get(self, key: str, default: Any = None) -> Any:
        values = self._values
        if key not in values:
            values[key] = File(self) if key == "file" else self._field(key)
        return values[key]

    def names(self) -> list[str]:
        return _with_canonical(["file", *self.written_names()])

    def place(self) -> object:
        return self.path

    def written_names(self) -> list[str]:
        names, fields = list(self.metadata.properties), self.metadata.fields
        return names + [field.key for field in fields] if fields else names

    def resolve(self, target: str) -> str | None:
        return self.pages.resolve(target, self.path)

    def _field(self, key: str) -> Any:
        properties, fields, zone = self.metadata.properties, self.metadata.fields, self.pages.zone
        if not fields:
            if key in properties:
                return literals.property_value(properties[key], zone, self.resolve)
            if key.isascii() and key not in map(canonical, properties):
                return None
        keys = _meant(key, self.written_names())
        found = [
            literals.property_value(properties[k], zone, self.resolve)
            for k in keys
            if k in properties
        ]
        found += [literals.inline_value(v, zone, self.resolve) for k, v in fields if k in keys]
        return _one_or_all(found)

    def list_items(self, only_tasks: bool = False) -> list["Item"]:
        found = self.metadata.tasks if only_tasks else self.metadata.items
        # Obsidian sees no list inside a comment.
        return [Item(self, item) for item in found if not item.in_comment]

    def children(self, line: int) -> list["Item"]:
        """The items directly below the one at this line."""
        if self._children is None:
            self._children = {}
            for each in self.list_items():
                self._children.setdefault(each.item.parent, []).append(each)
        return self._children.get(line, [])

    def parent_of(self, line: int) -> int:
        if self._parents is None:
            self._parents = {item.line: item.parent for item in self.metadata.items}
        return self._parents.get(line, 0)

    def links(self, first: int = 0, last: float = float("inf")) -> list[Link]:
        """The links on these lines."""
        return [
            Link(link.target, self.resolve(link.target), link.shown, link.subpath, link.embed)
            for link, line in self.metadata.links
            if first <= line <= last
        ]


def _meant(key: str, written: Sequence[str]) -> list[str]:
    """The names as written that a query's name means: itself, or else those that simplify to it."""
    if key in written:
        return [key]
    found = [name for name in written if canonical(name) == key]
    if not found and not key.isascii():
        found = [name for name in written if unicodedata.normalize("NFC", name) == key]
    return list(dict.fromkeys(found))


def _with_canonical(names: list[str]) -> list[str]:
    return list(dict.fromkeys([*names, *filter(None, map(canonical, names))]))


def _one_or_all(values: list[Any]) -> Any:
    """A field that is given more than once is a list."""
    return values[0] if len(values) == 1 else values or None


class File(Record):
    """A note's implicit fields."""

    __slots__ = ("page",)

    def __init__(self, page: Page) -> None:
        self.page = page

    def get(self, key: str, default: Any = None) -> Any:
        field = FILE_FIELDS.get(key)
        return field(self.page) if field else None

    def names(self) -> list[str]:
        return [name for name in FILE_FIELDS if name != "day" or _day(self.page)]

    def place(self) -> object:
        return self.page.path


def _listed(page: Page, key: str) -> list[str]:
    """The items of a property under its old, singular name, which Dataview still reads."""
    properties = page.metadata.properties
    if not (value := properties.get(key) or properties.get(key.title())):
        return []
    items = value if isinstance(value, list) else str(value).split(",")
    return [str(item).strip() for item in items if item]


def exact_tags(page: Page) -> list[str]:
    tags = ["#" + tag for tag in page.metadata.tags]
    if old := _listed(page, "tag"):
        words = " ".join(old).split()
        return list(dict.fromkeys([*tags, *("#" + word.lstrip("#") for word in words)]))
    return tags


def _tags(page: Page) -> list[str]:
    """The tags with their parents: #a/b also gives #a."""
    tags = exact_tags(page)
    if "/" not in "".join(tags):
        return tags
    found = {}
    for tag in tags:
        while tag:
            found[tag] = True
            tag = tag.rpartition("/")[0]
    return list(found)


def _day(page: Page) -> datetime | None:
    """The date in a field named `date` or `day`, or else in the note's name."""
    zone = page.pages.zone
    for key in page.written_names():
        if key.lower() in ("date", "day"):
            value = page.get(key)
            value = value[0] if isinstance(value, list) and value else value
            if isinstance(value, datetime):
                return value
    return literals.day_in(paths.name_of(page.path), zone)


def _inlinks(page: Page) -> list[Link]:
    sources = filter(paths.is_note, page.pages.backlinks(page.path))
    return [page.pages.link_to(source) for source in sources]


FILE_FIELDS: dict[str, Callable[[Page], Any]] = {
    "path": lambda page: page.path,
    "folder": lambda page: paths.folder_of(page.path),
    "name": lambda page: paths.title_of(page.path),
    "link": lambda page: page.pages.link_to(page.path),
    "outlinks": Page.links,
    "inlinks": _inlinks,
    "etags": exact_tags,
    "tags": _tags,
    "aliases": lambda page: [*page.metadata.aliases, *_listed(page, "alias")],
    "lists": Page.list_items,
    "tasks": lambda page: page.list_items(only_tasks=True),
    "ctime": lambda page: page.pages.created(page.path),
    "cday": lambda page: midnight(page.pages.created(page.path)),
    "mtime": lambda page: page.pages.modified(page.path),
    "mday": lambda page: midnight(page.pages.modified(page.path)),
    "size": lambda page: page.pages.graph.files[page.path].size,
    "starred": lambda page: page.path in page.pages.bookmarked,
    "frontmatter": lambda page: page.metadata.properties,
    "ext": lambda page: page.path[-2:],
    "day": _day,
}


class Item(Record):
    """A list item or a task. Its lines count from 0, as in Dataview."""

    __slots__ = ("item", "page")

    def __init__(self, page: Page, item: ListItem) -> None:
        self.page = page
        self.item = item

    def get(self, key: str, default: Any = None) -> Any:
        item = self.item
        if key in ITEM_FIELDS:
            return ITEM_FIELDS[key](self)
        if item.status and key in TASK_FIELDS:
            return TASK_FIELDS[key](self)
        if not item.fields:
            return default
        if item.status and key in TASK_DATES:
            for name in TASK_DATES[key]:
                if found := self._values([name]):
                    return found[0]
        found = self._values(_meant(key, [field.key for field in item.fields]))
        return _one_or_all(found) if found else default

    def names(self) -> list[str]:
        written = _with_canonical([field.key for field in self.item.fields])
        if not self.item.status:
            return list(dict.fromkeys([*ITEM_FIELDS, *written]))
        dates = [key for key, names in TASK_DATES.items() if set(names) & set(written)]
        return list(dict.fromkeys([*ITEM_FIELDS, *written, *TASK_FIELDS, *dates]))

    def place(self) -> object:
        return self.page.path, self.item.line

    def children(self) -> list["Item"]:
        return self.page.children(self.item.line)

    def descendants(self) -> Iterator["Item"]:
        for child in self.children():
            yield child
            yield from child.descendants()

    def link(self, subpath: str) -> Link:
        whole = self.page.pages.link_to(self.page.path)
        return Link(whole.target, whole.path, subpath=subpath)

    def _values(self, keys: list[str]) -> list[Any]:
        zone, resolve = self.page.pages.zone, self.page.resolve
        return [literals.inline_value(v, zone, resolve) for k, v in self.item.fields if k in keys]


class Task(Record):
    """A row of a TASK query: a task, which inherits the fields of its note that it lacks."""

    __slots__ = ("item",)

    def __init__(self, item: Item) -> None:
        self.item = item

    def get(self, key: str, default: Any = None) -> Any:
        value = self.item.get(key, self)
        return self.item.page.get(key) if value is self else value

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.item, *self.item.page]))


def _section(item: Item) -> Link:
    return item.link(literals.plain_heading(item.item.section))


def _position(item: Item) -> dict[str, Any]:
    return {"start": {"line": item.item.line - 1}, "end": {"line": item.item.end_line - 1}}


def _is_done(item: Item) -> bool:
    return item.item.status in ("x", "X")


ITEM_FIELDS: dict[str, Callable[[Item], Any]] = {
    "symbol": lambda it: it.item.marker,
    "link": lambda it: it.link(f"^{it.item.block_id}") if it.item.block_id else _section(it),
    "section": _section,
    "text": lambda it: it.item.text,
    "tags": lambda it: list(dict.fromkeys(f"#{tag}" for tag in it.item.tags)),
    "line": lambda it: it.item.line - 1,
    "lineCount": lambda it: it.item.end_line - it.item.line + 1,
    "list": lambda it: it.item.list_line - 1,
    "outlinks": lambda it: it.page.links(it.item.line, it.item.end_line),
    "path": lambda it: it.page.path,
    "children": Item.children,
    "task": lambda it: bool(it.item.status),
    "annotated": lambda it: bool(it.item.fields),
    "position": _position,
    "parent": lambda it: it.item.parent - 1 if it.item.parent else None,
    "blockId": lambda it: it.item.block_id or None,
    # Older names.
    "subtasks": Item.children,
    "real": lambda it: bool(it.item.status),
    "header": _section,
}
TASK_FIELDS: dict[str, Callable[[Item], Any]] = {
    "status": lambda it: it.item.status,
    "checked": lambda it: it.item.status != " ",
    "completed": _is_done,
    "fullyCompleted": lambda it: all(_is_done(i) for i in (it, *it.descendants()) if i.item.status),
}
# A task's dates, each with the fields that can give it.
TASK_DATES = {
    "created": ("created", "ctime", "cday"),
    "due": ("due", "duetime", "dueday"),
    "completion": ("completed", "completion", "comptime", "compday"),
    "start": ("start",),
    "scheduled": ("scheduled",),
}
