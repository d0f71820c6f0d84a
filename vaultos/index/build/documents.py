"""Parses a note, a transcript, a canvas or a document into the `Document` that is indexed."""

import os
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from vaultos.agent.transcript.store import MAX_BYTES as MAX_TRANSCRIPT_BYTES
from vaultos.agent.transcript.store import entries_of, utterances
from vaultos.documents import ocr
from vaultos.documents.content import MAX_BYTES as MAX_DOCUMENT_BYTES
from vaultos.documents.content import Content
from vaultos.documents.reader import digest
from vaultos.errors import Unreadable, VaultosError
from vaultos.index.build.machine_data import is_plugin_property, written_text
from vaultos.index.build.passages import (
    MAX_HEADING_LENGTH,
    MAX_PASSAGES,
    OutlinedNote,
    Passage,
    passage_title,
    split_passages,
    split_sections,
)
from vaultos.index.dates import date_in
from vaultos.index.text import fold
from vaultos.vault import note_kinds, paths
from vaultos.vault.document_kinds import is_document, kind_of
from vaultos.vault.paths import FileInfo, title_of, to_disk
from vaultos.vault.syntax import inline
from vaultos.vault.syntax.canvas import is_canvas, read_canvas
from vaultos.vault.vault import MAX_NOTE_BYTES, Vault

NO_VECTOR = 0

# Keys of the built-in attributes. The tab keeps them apart from a note's property names.
TAG, TODO, DONE, NAME, LINK = "\ttag", "\ttodo", "\tdone", "\tname", "\tlink"
DAY = "\tday"  # one for each day on which something was said in a transcript
DOOR = "door"  # the one property of a transcript that a query can test

_DATE_KEYS = ("date", "created", "date created", "date_created", "created_at", "creation date")
_PROSE_VALUE = re.compile(r"^(?:description|summary|abstract): ", re.IGNORECASE | re.MULTILINE)
_NAME_WORD = re.compile(r"[^\W_]+[+#]*")

_GROUP = 16  # neighbouring notes, by name, that are compared to find boilerplate
_MIN_SHARING_NOTES = 3
_MIN_SHARED_CHARACTERS = 120  # less is a habit, such as "Went for a run."
# A ticked task is never boilerplate: it records what was done that day.
_TICKED = tuple(f"{bullet} [{mark}]" for bullet in "-*+" for mark in "xX")
_MAX_READ_BYTES = 20_000  # bytes of each note
_MAX_TEMPLATES = 500


def is_transcript(path: str) -> bool:
    return path[:5].lower() == "agent" and paths.is_note(path) and paths.is_transcript(path)


@dataclass
class Document:
    """One file as the index sees it: its passages, and the names and attributes that find it."""

    path: str
    passages: list[Passage]
    # Its other names: aliases, the `title` property and the first heading.
    titles: list[str] = field(default_factory=list)
    headings: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    attributes: list[tuple[str, str | None]] = field(default_factory=list)
    link_texts: list[tuple[str, str]] = field(default_factory=list)  # target and shown text
    date: str = ""
    private: bool = False
    is_transcript: bool = False
    head: bytes = b""  # the first bytes of a transcript, which name its profile

    @property
    def name(self) -> str:
        """The name to index. A transcript has none: its first message says nothing of the rest."""
        return "" if self.is_transcript else display_name(self.path)

    def keys(self, name: str) -> list[int]:
        """The key of each passage's vector, which is a hash of the text that the model reads."""
        if self.is_transcript and (DOOR, "job") in self.attributes:  # runs are many, and alike
            return [NO_VECTOR] * len(self.passages)
        has_body = any(passage.kind == "text" for passage in self.passages)
        keys = [
            NO_VECTOR
            if passage.kind == "properties" and has_body and not _PROSE_VALUE.search(passage.text)
            else digest(f"{passage_title(name, passage)}\n{passage.text}".encode())
            for passage in self.passages
        ]
        if kind_of(self.path) == "table":  # rows are many, and alike: each sheet's first will do
            sheets = [None, *(passage.heading for passage in self.passages)]
            return [NO_VECTOR if sheets[n] == sheets[n + 1] else key for n, key in enumerate(keys)]
        return keys


def display_name(path: str) -> str:
    """The file's title, or for a SKILL.md the skill's name."""
    is_skill = path[-9:].lower() == "/skill.md" and paths.is_skill_or_job(path)
    return paths.name_of(paths.folder_of(path)) if is_skill else title_of(path)


def is_searchable(path: str) -> bool:
    """Whether the index takes it. A picture also needs OCR: see `searchable`."""
    if not (paths.is_text(path) or is_canvas(path) or is_document(path)):
        return False
    in_agent = path[:5].lower() == "agent"
    return not in_agent or not paths.is_agent_internal(path) or is_transcript(path)


def searchable(files: Mapping[str, FileInfo]) -> dict[str, FileInfo]:
    """The files that the index takes on this device."""
    found = {path: info for path, info in files.items() if is_searchable(path)}
    pictures = {path for path in found if not paths.is_note(path) and kind_of(path) == "picture"}
    if pictures and not ocr.is_available():
        return {path: info for path, info in found.items() if path not in pictures}
    return found


def read_file(vault: Vault, path: str) -> bytes:
    if is_transcript(path):
        return vault.read_bytes(path, MAX_TRANSCRIPT_BYTES)
    return vault.read_bytes(path, MAX_DOCUMENT_BYTES if is_document(path) else MAX_NOTE_BYTES)


class Boilerplate:
    """Finds the lines of a note that came from a template.

    These are the lines of the vault's templates, and lines that neighbouring notes share: many
    people copy yesterday's note, or have changed the template since. It caches what it reads, so
    make one for each pass over the vault.
    """

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._names: dict[str, list[str]] = {}
        self._groups: dict[tuple[str, int], set[str]] = {}

    def among(self, path: str, lines: list[str]) -> set[str]:
        """The lines of this note that are boilerplate, stripped of white space."""
        if paths.is_within(path, paths.AGENT) or self._vault.obsidian.is_template(path):
            return set()
        own = {line for line in map(str.strip, lines) if not line.startswith(_TICKED)}
        found = own & self._shared(path) | own & self._of_templates
        return found - {""} if sum(map(len, found)) >= _MIN_SHARED_CHARACTERS else set()

    def _shared(self, path: str) -> set[str]:
        """The lines that several of this note's neighbours have in common."""
        folder = os.path.join(self._vault.root, to_disk(paths.folder_of(path)))
        if folder not in self._names:
            self._names[folder] = []
            with suppress(OSError):
                self._names[folder] = sorted(filter(paths.is_note, os.listdir(folder)))
        names = self._names[folder]
        # The last group overlaps the one before, so that today's note has a full group too.
        start = bisect_left(names, paths.name_of(path)) // _GROUP * _GROUP
        start = max(0, min(start, len(names) - _GROUP))
        if (folder, start) not in self._groups:
            group = names[start : start + _GROUP] if len(names) >= _MIN_SHARING_NOTES else []
            counts = Counter(_lines(os.path.join(folder, name) for name in group))
            self._groups[folder, start] = {x for x, n in counts.items() if n >= _MIN_SHARING_NOTES}
        return self._groups[folder, start]

    @cached_property
    def _of_templates(self) -> set[str]:
        found: list[str] = []
        for entry in self._vault.obsidian.templates:
            with suppress(VaultosError):
                found += [paths.with_md(paths.clean(entry)), *self._vault.scan(entry).files]
        notes = list(filter(paths.is_note, found))[:_MAX_TEMPLATES]
        return set(_lines(str(self._vault.root / to_disk(path)) for path in notes))


def parse(
    path: str, data: bytes, daily_format: str = "", boilerplate: Boilerplate | None = None
) -> Document:
    """Parse a note, a transcript or a canvas."""
    if is_canvas(path):
        document = _canvas(path, data)
    else:
        note = OutlinedNote.from_bytes(path, data)
        assert isinstance(note, OutlinedNote)
        is_chat = is_transcript(path) or (paths.is_note(path) and note_kinds.is_transcript(data))
        document = _transcript(note) if is_chat else _note(note, boilerplate)
        document.head = data[: note_kinds.HEAD_BYTES * is_chat]
    return _completed(document, daily_format)


def from_content(path: str, data: bytes, content: Content, daily_format: str = "") -> Document:
    """The `Document` for what the reader found in a PDF, an Office file or the like."""
    passages = []
    for section in content.sections:
        heading = section.heading[:MAX_HEADING_LENGTH]
        parts = list(split_passages(section.text.split("\n")))
        if not parts or heading != section.heading:
            parts = [*split_passages([section.heading]), *parts]
        passages += [
            Passage(text, line if section.is_rows else 1, heading, heading, section.page)
            for line, text in parts
        ]
    headings = [section.heading for section in content.sections if section.heading]
    # A text file under another name stays as hidden as `Vault` keeps it.
    is_private = note_kinds.is_private(data) or note_kinds.is_transcript(data)
    return _completed(Document(path, passages, headings=headings, private=is_private), daily_format)


def _completed(document: Document, daily_format: str) -> Document:
    path = document.path
    if len(document.passages) > MAX_PASSAGES:
        raise Unreadable(f"{path} has more than {MAX_PASSAGES:,} passages. Split it up.")
    document.passages = document.passages or [Passage("")]
    # A daily note's name beats a `created` property, which tells when the file was made.
    document.date = date_in(title_of(path), daily_format) or document.date or date_in(path)
    document.attributes += [(TAG, fold(tag)) for tag in document.tags]
    document.attributes += [(NAME, name_key(n)) for n in (document.name, *document.titles) if n]
    return document


def name_key(name: str) -> str:
    return " ".join(_NAME_WORD.findall(fold(name)))


def _note(note: OutlinedNote, boilerplate: Boilerplate | None) -> Document:
    if (text := written_text(note)) != note.text:
        note = OutlinedNote(note.path, text)
    properties = {key: list(_values(value)) for key, value in note.properties.items()}
    written = ((k, values) for k, values in properties.items() if not is_plugin_property(k))
    lines = [f"{key}: {', '.join(values)}" for key, values in written if values]
    lines = [line for line in lines if line != f"title: {note.title}"]
    if paths.profile_part(note.path)[1] == "memory":
        # A fact's source is a transcript, whose title is unrelated to most of its facts.
        lines = [line for line in lines if not line.lower().startswith("source: ")]
    if note.front_matter.error:
        lines = note.front_matter.source.splitlines()
    passages = _body(note, boilerplate.among(note.path, note.body_lines) if boilerplate else set())
    passages += [Passage(text, kind="properties") for _, text in split_passages(lines)]
    lead = [h.text for h in note.headings[:1] if h.level == 1]
    by_key = {key.lower(): values for key, values in properties.items()}
    dates = [*(value for key in _DATE_KEYS for value in by_key.get(key, ())), *lead]
    document = Document(
        note.path,
        passages,
        titles=list(dict.fromkeys([*note.aliases, *by_key.get("title", ()), *lead])),
        headings=[heading.text for heading in note.headings[len(lead) :]],
        tags=note.tags,
        date=next(filter(None, map(date_in, dates)), ""),
        private=note.private,
    )
    for key, values in properties.items():
        is_null = note.properties[key] is None
        document.attributes += [(fold(key), None if is_null else fold(v)) for v in values or [""]]
    document.attributes += [(DONE if task.done else TODO, fold(task.text)) for task in note.tasks]
    _add_links(document, note.links)
    return document


def _body(note: OutlinedNote, boilerplate: set[str]) -> list[Passage]:
    """The body's passages: first the person's own text, then boilerplate in separate passages."""
    lines, first = note.body_lines, note.body_line
    if not boilerplate:
        return split_sections(lines, first, note.headings)
    own = ["" if line.strip() in boilerplate else line for line in lines]
    # A template's heading still stands above what was written under it.
    written = [p for p in split_sections(own, first, note.headings) if own[p.line - first]]
    rest = split_passages([line if line.strip() in boilerplate else "" for line in lines], first)
    return written + [Passage(text, line, kind="boilerplate") for line, text in rest]


def _transcript(note: OutlinedNote) -> Document:
    """A document of the messages alone, each under its speaker.

    The rest may quote a hidden note.
    """
    started = next(filter(None, (date_in(str(note.get(k))) for k in ("started", *_DATE_KEYS))), "")
    passages = [
        Passage(text, heading=message.speaker, date=date_in(message.at) or started)
        for message in utterances(entries_of(note))
        for _, text in split_passages(message.text.splitlines())
    ]
    days = sorted({passage.date for passage in passages} - {""})
    attributes = [(DOOR, str(note.get("door") or "")), *((DAY, day) for day in days)]
    return Document(
        note.path,
        passages,
        attributes=[*attributes],
        date=started,
        private=note.private,
        is_transcript=True,
    )


def _canvas(path: str, data: bytes) -> Document:
    canvas = read_canvas(path, data)
    # JSON can spell half a surrogate pair, which nothing can store.
    cards = [
        text.encode(errors="replace").decode() for text in (*canvas.cards, "\n".join(canvas.labels))
    ]
    text = "\n\n".join(cards)
    document = Document(path, [Passage(part) for _, part in split_passages(text.splitlines())])
    found = [item for card in cards for item in inline.scan(card)]
    document.tags = [tag.name for tag in found if isinstance(tag, inline.Tag)]
    _add_links(document, [link for link in found if isinstance(link, inline.Link)])
    document.attributes += [
        (LINK, file.encode(errors="replace").decode()) for file, _ in canvas.files
    ]
    return document


def _add_links(document: Document, links: list[inline.Link]) -> None:
    targets = dict.fromkeys(link.target for link in links if link.target)
    document.attributes += [(LINK, target) for target in targets]
    shown = ((link.target, link.shown.strip()) for link in links if link.target and not link.embed)
    document.link_texts = [
        (target, text)
        for target, text in dict.fromkeys(shown)
        if text and fold(text) != fold(title_of(target))
    ]


def _values(value: object) -> Iterator[str]:
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif value is not None and value != "":
        yield str(value).lower() if isinstance(value, bool) else str(value)


def _lines(files: Iterable[str]) -> Iterable[str]:
    """The distinct lines of each file, one file after another."""
    return chain.from_iterable(set(map(str.strip, _start(file).splitlines())) for file in files)


def _start(file: str) -> str:
    with suppress(OSError, ValueError):
        if os.path.isfile(file):  # opening a pipe would wait for ever
            with open(file, "rb", buffering=0) as stream:
                return stream.read(_MAX_READ_BYTES).decode("utf-8-sig", errors="replace")
    return ""
