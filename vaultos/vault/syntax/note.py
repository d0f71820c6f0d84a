"""One note, read as Obsidian reads it. Each part is parsed when it is first asked for."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from vaultos.errors import Unreadable
from vaultos.vault import paths
from vaultos.vault.syntax import blocks, frontmatter, inline
from vaultos.vault.syntax.blocks import Block, Fence, Heading, ItemSpan, Structure, Task
from vaultos.vault.syntax.inline import Link, Tag

BOM = "\ufeff"
LINE_END = re.compile(r"\r\n|\n|\r")

_WIDE = re.compile(rb"(?<!\0)\0{1,3}(?!\0)")
_COMMENT_MARK = re.compile(r"`[^`]{1,500}+`|%%")
_NOT_IN_ANCHOR = re.compile(r"""[!"#$%&()*+,.:;<=>?@^`{|}~/\[\]\\\s]+""")


class Note:
    """A note's text, with its properties, links, tags, headings and tasks.

    `text` keeps the file's line ends and drops its BOM. Lines count from 1.
    """

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.bom = BOM if text.startswith(BOM) else ""
        self.text = text[len(self.bom) :]
        self._stored: bytes | None = None  # the bytes of a CSV file, which need not be UTF-8

    @classmethod
    def from_bytes(cls, path: str, data: bytes) -> "Note":
        if paths.is_delimited(path):
            from vaultos.encoding import decode_leniently

            file = cls(path, decode_leniently(data))
            file._stored = data
            return file
        # Without its mark, UTF-16 is often valid UTF-8, with a NUL in every space and Latin letter.
        if b"\0" in data and len(_WIDE.findall(data, 0, 2000)) >= max(len(data[:2000]) // 50, 2):
            raise Unreadable("is UTF-16, not UTF-8 text. Save it as UTF-8.", path)
        try:
            return cls(path, data.decode("utf-8"))
        except UnicodeDecodeError as error:
            raise Unreadable("is not UTF-8 text. Save it as UTF-8.", path) from error

    def encode(self, text: str | None = None) -> bytes:
        """The file's bytes, or what they would be with `text` in place of its own."""
        if text is None and self._stored is not None:
            return self._stored
        return (self.bom + (self.text if text is None else text)).encode("utf-8")

    @property
    def title(self) -> str:
        return paths.title_of(self.path)

    @property
    def is_parsed(self) -> bool:
        """Whether its blocks have been parsed by now, which is most of the cost of any part."""
        return "_structure" in vars(self)

    @cached_property
    def newline(self) -> str:
        found = LINE_END.search(self.text)
        return found.group() if found else "\n"

    @cached_property
    def front_matter(self) -> frontmatter.FrontMatter:
        return frontmatter.read(self.text)

    @property
    def properties(self) -> dict[str, Any]:
        return self.front_matter.values

    def get(self, key: str) -> Any:
        """A property, whatever the case of its name."""
        if key in self.properties:
            return self.properties[key]
        return next((v for k, v in self.properties.items() if k.lower() == key.lower()), None)

    @property
    def private(self) -> bool:
        return frontmatter.is_private(self.text, self.front_matter)

    @property
    def body(self) -> str:
        return self.text[self.front_matter.body_start :]

    @cached_property
    def body_line(self) -> int:
        return len(LINE_END.findall(self.text, 0, self.front_matter.body_start)) + 1

    @cached_property
    def aliases(self) -> list[str]:
        return self._list_property("aliases")

    @cached_property
    def tags(self) -> list[str]:
        """The tags of the properties and the body: without `#`, each once, as first spelled."""
        in_body = self._inline if "#" in self.body else []
        unique: dict[str, str] = {}
        for name in [*self.property_tags, *(f.name for f in in_body if isinstance(f, Tag))]:
            unique.setdefault(paths.fold(name), name)
        return list(unique.values())

    @cached_property
    def property_tags(self) -> list[str]:
        listed = [tag for item in self._list_property("tags") for tag in re.split(r"[,\s]+", item)]
        return list(filter(inline.is_tag, (tag.removeprefix("#") for tag in listed)))

    @cached_property
    def links(self) -> list[Link]:
        """Links and embeds, those in properties first."""
        return [*self._property_links(), *(f for f in self._inline if isinstance(f, Link))]

    @cached_property
    def link_definitions(self) -> list[Link]:
        """The targets of reference-style links. Obsidian opens them, but its graph omits them."""
        return [
            link
            for first, last in (self._structure.prose if "]:" in self.text else ())
            for link in inline.definitions(
                self.text, self.offset_of(first), self.offset_of(last + 1)
            )
        ]

    @property
    def headings(self) -> list[Heading]:
        return self._structure.headings

    @property
    def blocks(self) -> list[Block]:
        return self._structure.blocks

    @property
    def block_ids(self) -> dict[str, Block]:
        return self._structure.block_ids

    @property
    def tasks(self) -> list[Task]:
        return self._structure.tasks

    @property
    def item_spans(self) -> list[ItemSpan]:
        return self._structure.items

    @property
    def fences(self) -> list[Fence]:
        return self._structure.fences

    @property
    def table_rows(self) -> list[int]:
        return self._structure.table_rows

    @property
    def prose(self) -> list[tuple[int, int]]:
        """The line ranges of paragraphs, headings and table rows."""
        return self._structure.prose

    @property
    def markup(self) -> list[tuple[int, int]]:
        """The line ranges that are Markdown text or HTML, and so neither code nor math."""
        return sorted([*self._structure.prose, *self._structure.html])

    @property
    def line_count(self) -> int:
        return len(self._line_starts) - (self._line_starts[-1] == len(self.text))

    def offset_of(self, line: int) -> int:
        """The offset at which a line starts; past the last line, the end of the text."""
        return self._line_starts[line - 1] if line <= len(self._line_starts) else len(self.text)

    def line_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def lines(self, first: int, last: int) -> str:
        return self.text[self.offset_of(first) : self.offset_of(last + 1)]

    def section_end(self, heading: Heading) -> int:
        """The last line before the next heading of the same or a higher level."""
        return self._section_ends[heading.line]

    def find_headings(self, subpath: str) -> list[Heading]:
        """Every heading that `Heading` or `Parent#Child` names. A link goes to the first."""
        whole = list(self._anchors.get(anchor_key(subpath), ()))
        parts = [anchor_key(part) for part in subpath.split("#") if part.strip()]
        if whole or len(parts) < 2:
            return whole
        found = self._anchors.get(parts[0], [])
        for part in parts[1:]:
            named = self._anchors.get(part, [])
            lines = [heading.line for heading in named]
            spans = ((parent.line, self.section_end(parent)) for parent in found)
            inside = (named[bisect_right(lines, a) : bisect_right(lines, b)] for a, b in spans)
            found = list(dict.fromkeys(heading for children in inside for heading in children))
        return found

    def find_lines(self, subpath: str) -> tuple[int, int] | None:
        """The first and last line of the section or block that a link's subpath names."""
        if subpath.startswith("^"):
            block = self.block_ids.get(subpath[1:].lower())
            return (block.line, block.end_line) if block else None
        headings = self.find_headings(subpath)
        return (headings[0].line, self.section_end(headings[0])) if headings else None

    def has_anchor(self, subpath: str) -> bool:
        """Whether a link's subpath names a heading, a block or a footnote."""
        if subpath.startswith("[^"):
            return f"{subpath}:" in self.text
        return self.find_lines(subpath) is not None

    def in_comment(self, line: int) -> bool:
        """Whether the line starts inside a %% comment."""
        return bisect_left(self._comment_marks, self.offset_of(line)) % 2 == 1

    @property
    def comments(self) -> list[tuple[int, int]]:
        """Where each %% comment starts and ends, with its marks."""
        marks = self._comment_marks
        return [(start, end + 2) for start, end in zip(marks[::2], marks[1::2], strict=True)]

    @cached_property
    def _anchors(self) -> dict[str, list[Heading]]:
        anchors: dict[str, list[Heading]] = {}
        for heading in self.headings:
            anchors.setdefault(anchor_key(heading.text), []).append(heading)
        return anchors

    @cached_property
    def _section_ends(self) -> dict[int, int]:
        ends = dict.fromkeys((heading.line for heading in self.headings), self.line_count)
        unclosed: list[Heading] = []
        for heading in self.headings:
            while unclosed and unclosed[-1].level >= heading.level:
                ends[unclosed.pop().line] = heading.line - 1
            unclosed.append(heading)
        return ends

    @cached_property
    def _comment_marks(self) -> list[int]:
        marks = [
            found.start()
            for first, last in (self._structure.prose if "%%" in self.text else ())
            for found in _COMMENT_MARK.finditer(
                self.text, self.offset_of(first), self.offset_of(last + 1)
            )
            if found[0] == "%%"
        ]
        return marks[: len(marks) // 2 * 2]

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in LINE_END.finditer(self.text))]

    @cached_property
    def _structure(self) -> Structure:
        return blocks.parse(self.body, self.body_line, self.path)

    @cached_property
    def _inline(self) -> list[Link | Tag]:
        return [
            found
            for first, last in self._structure.prose
            for found in inline.scan(self.text, self.offset_of(first), self.offset_of(last + 1))
        ]

    def _property_links(self) -> Iterator[Link]:
        offset = self.front_matter.start
        for text in self.front_matter.document.texts:
            if link := inline.whole_link(text.value):
                yield link._replace(start=offset + text.start, end=offset + text.end, key=text.key)

    def _list_property(self, key: str) -> list[str]:
        # Obsidian now wants a list, but years of notes hold `tags: a, b`.
        value = self.get(key)
        items = value.split(",") if isinstance(value, str) else value
        texts = (
            (item for item in items if isinstance(item, str | int))
            if isinstance(items, list)
            else ()
        )
        return [str(item).strip() for item in texts if str(item).strip()]


def anchor_key(heading: str) -> str:
    """The form in which headings are compared: without case, punctuation or extra spaces."""
    return _NOT_IN_ANCHOR.sub(" ", paths.fold(heading)).strip()


def anchor_text(heading: str) -> str:
    """A heading as it can stand in a wikilink."""
    return " ".join(re.sub(r"[#|^\\\[\]]|%%", " ", heading).split())
