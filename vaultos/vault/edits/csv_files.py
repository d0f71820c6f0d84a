"""Fits new text to a CSV or TSV file: its delimiter, its width and its encoding.

A spreadsheet runs a cell that starts like a formula, so a new one gains a leading apostrophe.
"""

import codecs
import csv
import io
from collections.abc import Iterator
from typing import NamedTuple

from vaultos.encoding import detect_encoding, encode_like
from vaultos.errors import EditRefused, Unreadable, VaultosError
from vaultos.vault.edits import checks
from vaultos.vault.sheets.dates import read_date
from vaultos.vault.sheets.delimited import delimiter_of, read_rows, read_text
from vaultos.vault.sheets.grid import Cell
from vaultos.vault.sheets.layout import check_widths, find_header
from vaultos.vault.sheets.numbers import is_blank, read_number
from vaultos.vault.sheets.rows import TOP_ROWS, Row, filled_rows, holds_values, tidy
from vaultos.vault.syntax.note import BOM, Note

_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_UNREADABLE = "unreadable"
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class _Record(NamedTuple):
    """One row, which may span lines."""

    cells: list[str]
    text: str  # as written, without its line end
    ending: str


def fitted(file: Note, content: str) -> str:
    """The whole new content of a file, with the delimiter that it has, or its name promises."""
    if not file.text.strip() and not file.path.lower().endswith(".tsv"):
        return content
    given, wanted = delimiter_of(file.path, content), delimiter_of(file.path, file.text)
    if given == wanted:
        return content
    rows = (row for row in _rows(file.path, content, given) if row[:1] != ["sep="])
    return "".join(_line(row, wanted) + file.newline for row in rows)


def appended(file: Note, text: str) -> str:
    """The file's text with more rows, which may come with its own delimiter or another."""
    if not file.text.strip():
        return fitted(file, text.strip("\r\n") + "\n")
    delimiter = delimiter_of(file.path, file.text)
    known = filled_rows(read_text(file.path, file.text))
    header = find_header(known)
    first = header or (known[0] if known else Row(1, []))
    least, width = _named_width(first), len(first.cells)
    for given in (delimiter, ",", "\t", ";"):
        try:
            rows = [row for row in read_rows(file.path, text, given) if any(row)]
        except Unreadable:
            continue
        if rows and all(least <= len(row) <= width for row in rows):
            break
    else:
        raise EditRefused(
            f"Each row of {file.path} has {width} cells, parted by {delimiter!r}, like {first}. "
            'Give that many, and put quotes around a value that holds the delimiter: "1,200".'
        )
    if header and list(map(tidy, rows[0])) == list(map(tidy, header.cells)):
        del rows[0]
    ending = "" if file.text.endswith(("\n", "\r")) or not rows else file.newline
    return file.text + ending + "".join(_line(row, delimiter) + file.newline for row in rows)


def encoded(file: Note, text: str) -> bytes:
    """The bytes for a file's new text. Rows that it had already keep theirs."""
    text = text.removeprefix(BOM)
    faults = dict(_faults(file.path, text))
    old = dict(_faults(file.path, file.text)) if faults else {}
    for kind, fault in faults.items():
        if kind not in old and _UNREADABLE not in old:  # a broken file may be mended in steps
            raise EditRefused(f"Nothing was written. {fault}")
    text = _with_formulas_as_text(file, text)
    data, original = checks.encode(file.path, text), file.encode()
    if not original:  # without the mark, Excel takes UTF-8 for a code page
        return data if data.isascii() else codecs.BOM_UTF8 + data
    if original == file.text.encode():
        return data
    return _in_encoding_of(file, text)


def _in_encoding_of(file: Note, text: str) -> bytes:
    original = file.encode()
    encoding = detect_encoding(original)
    try:
        same, data = (
            encode_like(original, each) if original.startswith(_MARKS) else each.encode(encoding)
            for each in (file.text, text)
        )
        if same == original:
            return data
    except UnicodeError:
        pass
    raise EditRefused(
        f"{file.path} seems to be in {encoding}, which cannot hold all of its new text. "
        "Use plainer letters, or save the file as UTF-8 first."
    )


def _faults(path: str, text: str) -> Iterator[tuple[str, str]]:
    """Why the text would be misread as a table: a key for each kind of fault, and a message."""
    try:
        rows = filled_rows(read_text(path, text))
        if not (header := find_header(rows)):
            return
        body = rows[rows.index(header) + 1 :]
        check_widths(header, body)
    except VaultosError as error:
        yield _UNREADABLE, str(error)
        return
    least = _named_width(header)
    if short := next((row for row in body if 1 < len(row.cells) < least), None):
        yield "short", f"There are {len(short.cells)} cells in {short}, but {least} in {header}."
    for column in (at for at in range(least) if holds_values(body[:TOP_ROWS], at)):
        examples: dict[str, Cell] = {}  # by the mark or the order that each proves
        for cell in dict.fromkeys(row.cell(column) for row in body):
            if reading := read_number(cell) or read_date(cell):
                examples.setdefault(reading.mark, cell)
        for marks in ((".", ","), ("dmy", "mdy")):
            if all(mark in examples for mark in marks):
                name, first, second = header.cell(column), *(examples[mark] for mark in marks)
                mixed = f'"{name}" would hold both {first!r} and {second!r}.'
                yield f"mixed {name}", f"{mixed} Write the new value as the file writes the others."


def _named_width(header: Row) -> int:
    """The cells that a row must have. Many programs end each line with a delimiter."""
    return max((at + 1 for at, cell in enumerate(header.cells) if cell), default=0)


def _with_formulas_as_text(file: Note, text: str) -> str:
    """The text with an apostrophe before each formula that the file did not hold."""
    delimiter = delimiter_of(file.path, text)
    old = _records(file, file.text, delimiter_of(file.path, file.text))
    known = {cell for record in old for cell in record.cells}
    pieces = []
    for cells, written, ending in _records(file, text, delimiter):
        safe = [f"'{c}" if c not in known and _is_formula(c) else c for c in cells]
        pieces += [written if safe == cells else _line(safe, delimiter), ending]
    return "".join(pieces)


def _is_formula(cell: str) -> bool:
    cell = cell.strip().lstrip('"')  # some programs see quotes that follow a space
    return cell.startswith(_FORMULA_STARTS) and not (read_number(cell) or is_blank(cell))


def _records(file: Note, text: str, delimiter: str) -> Iterator[_Record]:
    """Unlike `read_rows`, it bears with stray quotes, so that a broken file can be mended."""
    lines, at = list(io.StringIO(text, newline="")), 0
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        for cells in reader:
            whole, at = "".join(lines[at : reader.line_num]), reader.line_num
            written = whole.rstrip("\r\n")
            yield _Record(cells, written, whole[len(written) :])
    except csv.Error as error:
        raise EditRefused(f"{file.path} cannot be edited at line {at + 1}: {error}.") from error


def _rows(path: str, text: str, delimiter: str) -> list[list[str]]:
    try:
        return read_rows(path, text, delimiter)
    except Unreadable as error:
        raise EditRefused(f"Nothing was written. {error}") from error


def _line(cells: list[str], delimiter: str) -> str:
    csv.writer(stream := io.StringIO(), delimiter=delimiter).writerow(cells)
    return stream.getvalue().removesuffix("\r\n")
