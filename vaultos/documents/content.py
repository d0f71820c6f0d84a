"""A document's text, as the index, the tools and the wiki all get it."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from vaultos.encoding import well_formed
from vaultos.errors import Unreadable, VaultosError

MAX_BYTES = 100 * 2**20  # of a file
MAX_TEXT = 10 * 2**20  # characters

_CONTROLS = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\ufffe\uffff]")
_LINE_ENDS = re.compile("\r\n?|[\x0b\x0c\x85\u2028\u2029]")


class ParserUnavailable(VaultosError):
    """A document could not be parsed, through no fault of the file."""


class Section(msgspec.Struct, omit_defaults=True):
    """A page, a slide, a sheet, or the text under one heading."""

    text: str
    heading: str = ""
    level: int = 1  # of the heading
    page: int | None = None
    is_rows: bool = False  # if so, line N of the text is row N of a sheet
    is_ocr: bool = False

    @property
    def anchor(self) -> str:
        """What follows the `#` in a link to it."""
        return f"page={self.page}" if self.page else self.heading

    def shown(self) -> str:
        """The text under its page or heading, as a model reads it."""
        title = f"{'#' * self.level} {self.heading}" if self.heading else ""
        title = f"#{self.anchor}" if self.page else title
        lines = self.text.split("\n")
        if self.is_rows:
            lines = [f"{number}: {row}" for number, row in enumerate(lines, 1) if row]
        caution = "[Read by OCR, which can mistake a character.]" * self.is_ocr
        return "\n".join([*filter(None, [title, caution]), *lines]).rstrip()


class Content(msgspec.Struct, omit_defaults=True):
    """What was read from one document."""

    sections: list[Section] = []
    scans: list[int] = []  # pages that are pictures, and that OCR has yet to read
    problem: str = ""  # why it could not be read, to follow its name
    title: str = ""
    author: str = ""

    def shown(self) -> str:
        return "\n\n".join(section.shown() for section in self.sections)


def tidied(sections: Iterable[Section]) -> Iterator[Section]:
    """The sections that hold anything, without control characters. Refuses too much text."""
    size = 0
    for section in sections:
        section.text, section.heading = _tidy(section.text).rstrip(), one_line(section.heading)
        if (size := size + len(section.text) + len(section.heading)) > MAX_TEXT:
            advice = "Query it as a table, or split it up." if section.is_rows else "Split it up."
            raise Unreadable(f"holds more than {MAX_TEXT // 2**20} MB of text. {advice}")
        if section.text or section.heading:
            yield section


def one_line(text: str) -> str:
    return " ".join(_tidy(text).split())


def table_row(cells: Iterable[str]) -> str:
    return " | ".join(map(one_line, cells)).rstrip("| ")


def _tidy(text: str) -> str:
    return _CONTROLS.sub("", _LINE_ENDS.sub("\n", well_formed(text)))
