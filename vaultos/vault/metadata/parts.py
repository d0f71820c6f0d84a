"""The parts into which the cache divides what it knows of a note. Each is loaded on its own."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from vaultos.errors import Unreadable
from vaultos.vault import note_kinds, paths
from vaultos.vault.syntax import fields, inline
from vaultos.vault.syntax.blocks import Heading
from vaultos.vault.syntax.fields import Field
from vaultos.vault.syntax.inline import Link
from vaultos.vault.syntax.lists import ListItem, list_items, note_fields
from vaultos.vault.syntax.note import Note
from vaultos.vault.syntax.resolve import names_tried

T = TypeVar("T")

READS_FOLDERS = "\t"  # among a note's link names, if a query in it names a folder or tests paths

_BOX = re.compile(r"[-*+.)][\s>]+\[.\](?!\S)")  # after a list item's marker


class Source:
    """A file's bytes, parsed no further than its parts need."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path, self.data = path, data

    @cached_property
    def note(self) -> Note:
        return Note.from_bytes(self.path, self.data)

    @property
    def is_parsed(self) -> bool:
        return "note" in vars(self) and self.note.is_parsed

    @cached_property
    def items(self) -> list[ListItem]:
        return list_items(self.note)

    @cached_property
    def may_have_tasks(self) -> bool:
        return bool(_BOX.search(self.note.text))

    @cached_property
    def may_have_fields(self) -> bool:
        return fields.may_hold_any(self.note.text)


class Part(Generic[T]):
    """One thing that is known of each file. It must follow from the file's path and bytes alone."""

    def __init__(
        self,
        name: str,
        kind: Any,
        make: Callable[[Source], T],
        empty: T,
        applies: Callable[[str], bool] = paths.is_note,
        is_prose: bool = False,
    ) -> None:
        """`kind` is the value's type. `is_prose` says that it holds sentences of the note."""
        self.name, self.make, self.empty = name, make, empty
        self.applies, self.is_prose = applies, is_prose
        self.decode: Callable[[bytes], T] = msgspec.json.Decoder(kind).decode


class Status(NamedTuple):
    """Whether a text file can be read, and by whom."""

    problem: str = ""  # why it cannot be read as a note
    is_private: bool = False
    is_transcript: bool = False


def _status(source: Source) -> Status:
    problem = ""
    try:
        _ = source.note
    except Unreadable as error:
        problem = error.problem
    data = source.data
    return Status(problem, note_kinds.is_private(data), note_kinds.is_transcript(data))


def _links(source: Source) -> list[tuple[Link, int]]:
    note = source.note
    return [(link, note.line_at(link.start)) for link in note.links] if "[" in note.text else []


def _tasks(source: Source) -> list[ListItem]:
    return [item for item in source.items if item.status] if source.may_have_tasks else []


def _fields(source: Source) -> list[Field]:
    return note_fields(source.note, source.items) if source.may_have_fields else []


def _link_names(source: Source) -> str:
    """The names of all files that the note could refer to, in any way, each between slashes.

    It errs towards too many, and so need not parse the blocks of most notes.
    """
    from vaultos.vault.syntax.references import path_tests, references, sources

    note = source.note
    values = (text.value for text in note.front_matter.document.texts if "[" in text.value)
    links = [*note.link_definitions, *(each.link for each in references(note))]
    targets = [target for text in (note.body, *values) for target in inline.possible_targets(text)]
    targets += (link.target for link in links)
    folders = ["/" + each.link.target.strip("/") for each in sources(note)]
    names = {name for target in targets + folders for name in names_tried(target, note.path)}
    if folders or any(path_tests(note)):
        names.add(READS_FOLDERS)
    return f"/{'/'.join(sorted(names))}/" if names else ""


def _has_queries(source: Source) -> bool:
    from vaultos.vault.syntax.tags import all_queries

    return any(all_queries(source.note))


STATUS = Part("status", Status, _status, Status(), applies=paths.is_text)

PROPERTIES: Part[dict[str, Any]] = Part("properties", dict, lambda s: s.note.properties, {})
PROPERTIES_ERROR = Part("properties error", str, lambda s: s.note.front_matter.error, "")
ALIASES: Part[list[str]] = Part("aliases", list[str], lambda s: s.note.aliases, [])
PROPERTY_TAGS: Part[list[str]] = Part("property tags", list, lambda s: s.note.property_tags, [])

TAGS: Part[list[str]] = Part("tags", list[str], lambda s: s.note.tags, [])
LINKS: Part[list[tuple[Link, int]]] = Part("links", list[tuple[Link, int]], _links, [])
LINK_NAMES = Part("link names", str, _link_names, "")
HAS_QUERIES = Part("has queries", bool, _has_queries, False)
HEADINGS: Part[list[Heading]] = Part("headings", list[Heading], lambda s: s.note.headings, [])
ITEMS: Part[list[ListItem]] = Part("items", list[ListItem], lambda s: s.items, [], is_prose=True)
TASKS: Part[list[ListItem]] = Part("tasks", list[ListItem], _tasks, [], is_prose=True)
FIELDS: Part[list[Field]] = Part("fields", list[Field], _fields, [], is_prose=True)

OF_FRONT_MATTER: tuple[Part[Any], ...] = (PROPERTIES, PROPERTIES_ERROR, ALIASES, PROPERTY_TAGS)
OF_BODY: tuple[Part[Any], ...] = (
    TAGS,
    LINKS,
    LINK_NAMES,
    HAS_QUERIES,
    HEADINGS,
    ITEMS,
    TASKS,
    FIELDS,
)


def made_with(made: Part[Any], source: Source) -> list[Part[Any]]:
    """The other parts that cost little more, now that this one has been made."""
    every = OF_FRONT_MATTER + OF_BODY
    others = [*every] if source.is_parsed else [*OF_FRONT_MATTER] if made in every else []
    if others and not source.is_parsed:  # those that are plainly empty spare a second reading
        others += [] if source.may_have_tasks else [TASKS]
        others += [] if source.may_have_fields else [FIELDS]
    return [part for part in others if part is not made]
