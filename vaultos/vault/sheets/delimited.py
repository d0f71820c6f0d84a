"""Reads CSV and TSV files, whatever their encoding and delimiter."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from vaultos.encoding import decode_leniently
from vaultos.errors import Unreadable
from vaultos.vault.sheets.grid import MAX_CELLS, Cell, Sheet, check_size

_DELIMITERS = "\t;|,"  # on a tie the first wins: the commas beside semicolons are decimal commas
_DECLARED = re.compile(r'"?sep=([^"\r\n])"?(?=[\r\n]|$)', re.IGNORECASE)  # Excel's first line
_NUMBER = re.compile(r"(?:-?[0-9.]+(?:,[0-9]+)?)?")
_SAMPLE_CHARACTERS, _SAMPLE_ROWS = 64_000, 50


def delimiter_of(path: str, text: str) -> str:
    """The delimiter that the file declares, else the one that gives most rows the same width.

    `csv.Sniffer` is misled by a title, and by decimal commas.
    """
    if declared := _DECLARED.match(text):
        return declared[1]
    sample = text[:_SAMPLE_CHARACTERS]
    first, *rest = sample.splitlines()[:_SAMPLE_ROWS] or [""]
    if "," not in first and any("," in line for line in rest) and all(map(_NUMBER.fullmatch, rest)):
        return ";"  # one column, of numbers with commas

    def even_rows(delimiter: str) -> int:
        rows = csv.reader(_lines(sample), delimiter=delimiter, skipinitialspace=True)
        widths = Counter(len(row) for row in islice(rows, _SAMPLE_ROWS) if len(row) > 1)
        return max(widths.values(), default=0)

    best = max(_DELIMITERS, key=even_rows)
    return best if even_rows(best) else "\t" if path.lower().endswith(".tsv") else ","


def read_rows(path: str, text: str, delimiter: str) -> list[list[str]]:
    """The rows of cells. Quotes must balance, since a stray one would swallow the rows after it."""
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    try:
        rows.extend(islice(reader, MAX_CELLS + 1))
    except csv.Error as error:
        raise Unreadable(
            f"cannot be read from row {len(rows) + 1:,} on: {error}. "
            'Close the quotes of that row, and write a quote within quotes as "".',
            path,
        ) from error
    check_size(path, len(rows), max(map(len, rows), default=0))
    return rows


def read_delimited(path: str, data: bytes) -> Sheet:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise Unreadable("is a workbook, not text. End its name with .xlsx or .xls.", path)
    return read_text(path, decode_leniently(data).removeprefix("\ufeff"))


def read_text(path: str, text: str) -> Sheet:
    text = text.replace("\0", "")  # exports of fixed width pad with NULs
    delimiter = delimiter_of(path, text)
    if declared := _DECLARED.match(text):
        text = text[declared.end() :]
    rows: list[list[Cell]] = read_rows(path, text, delimiter)  # type: ignore[assignment]
    return Sheet("", rows, is_delimited=True)


def _lines(text: str) -> Iterator[str]:
    return io.StringIO(text, newline="")
