"""`Row`, and the tests of cells that finding a header and finding totals share."""

import unicodedata
from dataclasses import dataclass

from vaultos.vault.sheets.dates import read_date
from vaultos.vault.sheets.grid import Cell, Sheet, text_of
from vaultos.vault.sheets.numbers import read_number

TOP_ROWS = 50  # a table's shape is judged by these

_MOST_NAMED = 5
_LONGEST_QUOTE = 100


@dataclass(slots=True)
class Row:
    """A row that is not empty, with the number that it has in its file."""

    number: int
    cells: list[Cell]

    @property
    def filled(self) -> list[Cell]:
        return [cell for cell in self.cells if cell != ""]

    def cell(self, column: int) -> Cell:
        return tidy(self.cells[column]) if column < len(self.cells) else ""

    def __str__(self) -> str:
        return f"row {self.number} ({clipped(', '.join(map(text_of, self.filled)))})"


def filled_rows(sheet: Sheet) -> list[Row]:
    numbered = enumerate(sheet.rows, sheet.first_row)
    # `any` is quick, but takes a workbook's 0 for empty.
    return [Row(number, cells) for number, cells in numbered if any(cells) or 0 in cells]


def tidy(cell: Cell) -> Cell:
    """A cell without the differences that cannot be seen."""
    if not isinstance(cell, str):
        return cell
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).replace("\u00a0", " ")
    return cell.strip()


def is_value(cell: Cell) -> bool:
    return bool(read_number(tidy(cell)) or read_date(tidy(cell)))


def holds_values(rows: list[Row], column: int) -> bool:
    cells = [cell for row in rows if (cell := row.cell(column)) != ""]
    return sum(map(is_value, cells)) * 2 > len(cells)


def clipped(text: str) -> str:
    """Text for a message. It is cut at a space, since half of a secret would not be redacted."""
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE].rpartition(" ")[0] + "…"


def name_rows(rows: list[Row]) -> str:
    more = len(rows) - _MOST_NAMED
    return ", ".join(map(str, rows[:_MOST_NAMED])) + (f" and {more:,} more" if more > 0 else "")
