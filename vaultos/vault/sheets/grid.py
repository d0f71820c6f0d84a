"""`Sheet`: a table's cells as its file holds them, before any header or type is recognised."""

from dataclasses import dataclass
from decimal import Decimal

from vaultos.errors import Unreadable

MAX_BYTES = 50 * 1024 * 1024
MAX_CELLS = 5_000_000
MAX_COLUMNS = 1000
SIZE_ADVICE = "Split it up, or clear the cells far from its table."

# Only a workbook holds numbers. Its dates are ISO text, and an empty cell is "".
Cell = str | int | float


class Money(float):
    """A workbook's number whose format shows a currency."""

    currency: str


@dataclass(frozen=True)
class Sheet:
    """One grid of cells. Its rows may be empty, and may differ in length."""

    name: str  # empty for a CSV file
    rows: list[list[Cell]]
    first_row: int = 1  # the number by which a person finds `rows[0]`
    is_hidden: bool = False
    is_delimited: bool = False  # a stray delimiter can then shift a row's cells


def text_of(cell: Cell) -> str:
    return cell if isinstance(cell, str) else f"{Decimal(repr(cell)):f}".removesuffix(".0")


def check_size(path: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise Unreadable(
            f"spans {rows:,} rows and {columns:,} columns. The most is {MAX_COLUMNS:,} columns "
            f"and {MAX_CELLS:,} cells. {SIZE_ADVICE}",
            path,
        )
