"""Reads the Markdown tables of a note as sheets."""

import re
from itertools import groupby

from vaultos.vault.sheets.grid import Cell, Sheet
from vaultos.vault.syntax.note import Note

_QUOTE_MARKS = re.compile(r"^[ \t>]*")
_BAR = re.compile(r"(?<!\\)\|")
_WIKILINK = re.compile(r"\[\[([^\[\]|]*)(?:\|([^\[\]]*))?\]\]")
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()]*\)")
_EMPHASIS = re.compile(r"(\*{1,3}|_{1,3}|==|`)(.+)\1")
_ESCAPE = re.compile(r"\\([$*_#|-])")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_BLOCK_ID = re.compile(r"\^[\w-]+")


def read_tables(note: Note) -> list[Sheet]:
    """Each table, named by the heading above it. Its rows are numbered by their lines."""
    # The rule under a header is not among the rows, and so a header stands alone.
    runs = groupby(enumerate(note.table_rows), lambda each: each[1] - each[0])
    tables: list[tuple[int, int]] = []
    for _, run in runs:
        first, *rest = (line for _, line in run)
        if tables and tables[-1] == (first - 2, first - 2) and _is_rule(note, first - 1):
            tables[-1] = (first - 2, max([first, *rest]))
        else:
            tables.append((first, first))
    return [_sheet(note, first, last) for first, last in tables if not note.in_comment(first)]


def _is_rule(note: Note, line: int) -> bool:
    return "-" in note.lines(line, line)


def _sheet(note: Note, first: int, last: int) -> Sheet:
    rows = [_cells(note.lines(line, line)) for line in range(first, last + 1)]
    rows[1:2] = [[]]
    above = [heading.text for heading in note.headings if heading.line < first]
    return Sheet(above[-1] if above else note.title, rows, first, is_delimited=True)


def _cells(line: str) -> list[Cell]:
    line = _QUOTE_MARKS.sub("", line).strip()
    if _BLOCK_ID.fullmatch(line):
        return []
    parts = _BAR.split(line.removeprefix("|"))
    return [_plain(part.strip()) for part in (parts if parts[-1] else parts[:-1])]


def _plain(text: str) -> str:
    """A cell's text as it is shown. A link to a daily note gives its date."""
    text = _ESCAPE.sub(r"\1", text)
    text = _WIKILINK.sub(lambda m: m[1] if _DAY.fullmatch(m[1]) else m[2] or m[1], text)
    text = _LINK.sub(r"\1", text)
    return found[2] if (found := _EMPHASIS.fullmatch(text)) else text
