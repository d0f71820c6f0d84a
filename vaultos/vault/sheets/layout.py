"""Finds the table in a sheet: its header and its rows, without titles, totals and footnotes."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import median_high

from vaultos.errors import UsageError, VaultosError
from vaultos.vault.sheets.dates import read_date
from vaultos.vault.sheets.grid import Cell, Sheet, text_of
from vaultos.vault.sheets.numbers import is_unit, read_number
from vaultos.vault.sheets.rows import (
    TOP_ROWS,
    Row,
    filled_rows,
    holds_values,
    is_value,
    name_rows,
)
from vaultos.vault.sheets.totals import find_totals

_YEARS = range(1900, 2100)


@dataclass
class Layout:
    """A sheet's table."""

    names: dict[int, str]  # of the columns that are in use, by position; each is unique
    rows: list[Row]
    warnings: list[str] = field(default_factory=list)
    may_be_totals: list[Row] = field(default_factory=list)  # among `rows`

    def cells(self, column: int) -> list[Cell]:
        return [row.cells[column] if column < len(row.cells) else "" for row in self.rows]


def find_table(sheet: Sheet, header_row: int | None = None) -> Layout:
    """The sheet's table. `header_row` overrides the search for the header; 0 means none."""
    rows = filled_rows(sheet)
    header = find_header(rows) if header_row is None else _numbered(rows, header_row)
    start = rows.index(header) + 1 if header else 0
    above, body = rows[: max(start - 1, 0)], rows[start:]
    if header and sheet.is_delimited:
        check_widths(header, body)
    layout = Layout(_names(header, above, body), body)
    if above:
        layout.warnings.append(f"Left out above the header: {name_rows(above)}.")
    if header:
        _leave_out(layout, "units or a repeated header", _more_headers(header, body))
    elif rows and header_row is None:
        layout.warnings.append(
            f"The columns are named by letter, because {rows[0]} looks like data. "
            f"If it is the header, set header to {rows[0].number}."
        )
    _leave_out(layout, "a footnote", _footnotes(layout))
    totals, doubtful = find_totals(layout.rows, list(layout.names))
    _leave_out(layout, "totals, which would be counted twice", totals)
    if doubtful:
        layout.may_be_totals = doubtful
        layout.warnings.append(
            f"Counted as data, but may be totals of other rows: {name_rows(doubtful)}. "
            f"To leave one out, add WHERE rowid <> {doubtful[0].number}."
        )
    return layout


def find_header(rows: list[Row]) -> Row | None:
    """The row that names the columns. None if the table starts with data."""
    top = rows[:TOP_ROWS]
    if not top:
        return None
    usual = median_high(len(row.filled) for row in top[len(top) // 2 :])
    at = next((at for at in range(len(top)) if not _is_preamble(top, at, usual)), 0)
    if not _is_data(top[at], top[at + 1 :]):
        return top[at]
    # What was taken for a title may be a header with an empty corner.
    is_header = at and top[at - 1].cell(0) == "" and _labels_values(top[at - 1], top[at:])
    return top[at - 1] if is_header else None


def check_widths(header: Row, rows: list[Row]) -> None:
    """Refuse a CSV row that runs past the header: an unquoted delimiter has shifted its cells."""
    width = len(header.cells)
    for row in rows:
        if len(row.cells) > width and any(row.cells[width:]):
            raise VaultosError(
                f"There are {len(row.cells)} cells in {row}, but {width} in the header, {header}. "
                'Put quotes around a value that holds the delimiter, as in "1,200", or name the '
                "extra column in the header."
            )


def _numbered(rows: list[Row], number: int) -> Row | None:
    found = next((row for row in rows if row.number == number), None)
    if number and not found:
        raise UsageError(f"Row {number} is empty. Give the header's row, or 0 if there is none.")
    return found


def _is_preamble(top: list[Row], at: int, usual: int) -> bool:
    """Whether the row is a title, a detail of the export, or names groups of columns."""
    filled = top[at].filled
    if len(filled) * 2 <= usual and len(filled) <= 2:
        return True
    # A pair, such as "Account, 1234", may stand some way above the header.
    for later in range(at + 1, len(top) - 1 if len(filled) <= 2 else min(at + 2, len(top) - 1)):
        row = top[later]
        is_labels = not any(map(is_value, row.filled))
        if is_labels and len(row.filled) > len(filled) and _labels_values(row, top[later + 1 :]):
            return True
        if len(row.filled) > max(len(filled), 2):
            break
    return len(filled) == 2 and [text_of(cell).endswith(":") for cell in filled] == [True, False]


def _labels_values(row: Row, below: list[Row]) -> bool:
    """Whether the row has text above a column of numbers or dates."""
    return any(
        row.cell(column) != "" and not is_value(row.cell(column)) and holds_values(below, column)
        for column in range(len(row.cells))
    )


def _is_data(row: Row, below: list[Row]) -> bool:
    """Whether the row is like those below. A header may hold years, or dates above numbers."""
    columns = [at for at in range(len(row.cells)) if is_value(row.cell(at))]
    if not columns or not below or _labels_values(row, below):
        return False
    return any(_kind(row.cell(at)) == _kind(below[0].cell(at)) for at in columns)


def _kind(cell: Cell) -> str:
    if number := read_number(cell):
        return "year" if number.by_point in _YEARS and text_of(cell).isdigit() else "number"
    return "date" if read_date(cell) else "text"


def _names(header: Row | None, above: list[Row], body: list[Row]) -> dict[int, str]:
    """The columns' names. A missing one is a letter; a repeated one gains its group or a number."""
    width = max({len(row.cells) for row in ([*body, header] if header else body)}, default=0)
    given = [_name(header.cell(at)) if header else "" for at in range(width)]
    counts = Counter(name.lower() for name in given)
    has_groups = header and above and above[-1].number == header.number - 1
    names: dict[int, str] = {}
    taken, group = set[str](), ""
    for at, name in enumerate(given):
        if has_groups and len(above[-1].filled) > 1:
            group = _name(above[-1].cell(at)) or group
        if not name and all(row.cell(at) == "" for row in body):
            continue
        if name and counts[name.lower()] > 1:
            name = f"{group} {name}".strip()
        names[at] = unique_name(name or _letters(at), taken)
    return names


def unique_name(name: str, taken: set[str]) -> str:
    """The name, numbered if `taken` has it in lower case. `taken` gains the result."""
    found, number = name, 1
    while found.lower() in taken:
        number += 1
        found = f"{name} {number}"
    taken.add(found.lower())
    return found


def _name(cell: Cell) -> str:
    return " ".join(text_of(cell).split())


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def _leave_out(layout: Layout, what: str, rows: list[Row]) -> None:
    if rows:
        numbers = {row.number for row in rows}
        layout.rows = [row for row in layout.rows if row.number not in numbers]
        layout.warnings.append(f"Left out as {what}: {name_rows(rows)}.")


def _more_headers(header: Row, body: list[Row]) -> list[Row]:
    units = [row for row in body[:1] if _is_units(row, body[1:TOP_ROWS])]
    return units + [row for row in body if row.cells == header.cells and len(header.filled) > 1]


def _is_units(row: Row, below: list[Row]) -> bool:
    """Whether it holds nothing but units, or texts that each stand above numbers or dates."""
    filled = {at: cell for at in range(len(row.cells)) if (cell := row.cell(at)) != ""}
    return _labels_values(row, below) and all(
        is_unit(cell) or (not is_value(cell) and holds_values(below, at))
        for at, cell in filled.items()
    )


def _footnotes(layout: Layout) -> list[Row]:
    """The last rows, if each is one text and an empty row or a code fence ends the table."""
    rows, start = layout.rows, len(layout.rows)
    while start and len(filled := rows[start - 1].filled) == 1 and not is_value(filled[0]):
        start -= 1
    for at in range(start, len(rows)) if start else ():
        if rows[at].number > rows[at - 1].number + 1 or rows[at].cells == ["```"]:
            return rows[at:]
    return []
