"""What is asked of the worker, and what it answers."""

from dataclasses import dataclass, field
from typing import Any

MAX_ROWS = 100_000
PREVIEW_ROWS = 5


@dataclass(frozen=True)
class TableRequest:
    """A question about one file's table."""

    path: str
    sql: str = ""  # without it, the answer is the columns and the first rows
    sheet: str = ""  # a sheet's name, the heading above a note's table, or the number of either
    header: int | None = None  # the header's row, or 0 for none; by default it is looked for
    decimal: str = ""  # "." or ",", for numbers such as 1.234
    dates: str = ""  # "dmy" or "mdy", for dates such as 03/04/2026
    most_rows: int = MAX_ROWS
    now: str = ""  # the time in the vault's zone, for the SQL's 'now'


@dataclass(frozen=True)
class TableResult:
    """The answer. Values are ready for JSON, and dates are ISO text."""

    path: str
    sheet: str
    columns: list[str]
    rows: list[list[Any]]
    total: int  # of the query's rows, or with no SQL of the table's
    warnings: list[str]
    types: list[str] = field(default_factory=list)  # of the columns, with no SQL

    def count(self) -> str:
        shown = f"{len(self.rows):,} of " if len(self.rows) < self.total else ""
        onward = ". For the rest, add LIMIT and OFFSET" if shown and not self.types else ""
        return f"{shown}{self.total:,} row{'s' * (self.total != 1)}{onward}"

    def schema(self) -> str:
        pairs = zip(self.columns, self.types, strict=True)
        return "Columns of t: " + ", ".join(f'"{name}" {kind}' for name, kind in pairs)

    def texts(self) -> list[list[str]]:
        """The rows as text, with every digit."""
        return [["" if value is None else str(value) for value in row] for row in self.rows]
