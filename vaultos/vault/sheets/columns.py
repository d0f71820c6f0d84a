"""Gives each column of a table its type and values, or says what is in doubt."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

from vaultos.vault.sheets.dates import SERIALS, Date, from_serial, read_date
from vaultos.vault.sheets.grid import Cell, Money, text_of
from vaultos.vault.sheets.layout import Layout, unique_name
from vaultos.vault.sheets.numbers import (
    Number,
    even_numbers,
    is_blank,
    is_identifier,
    plain_numbers,
    read_number,
)
from vaultos.vault.sheets.rows import clipped, tidy
from vaultos.vault.sheets.workbook import UNCALCULATED

Value = str | float | None
Reading = TypeVar("Reading", Number, Date)

_SAMPLE = 200  # cells, spread over the column, that decide its type
_MOST_UNITS_NAMED = 6
_BOOLEANS = {"true": 1, "false": 0}
_GUARD = re.compile(r"^'(?=[-+=@])")  # keeps a spreadsheet from running the text as a formula
_NO_VALUE = re.compile(r"#[A-Z][A-Z/0_]+[!?]?|(?i:n/a|nan|null|tb[acd]|\?+)")
_DATE_NAME = re.compile(r"(?:\b|_)(?:date|datum|fecha)(?:\b|_)", re.IGNORECASE)


@dataclass
class Column:
    """A column as the SQL sees it."""

    name: str
    type: Literal["text", "number", "date", "boolean"]
    values: list[Value]
    unit: str = ""
    doubt: str = ""  # why no query may name it, and the way out
    warning: str = ""
    units: "Column | None" = None  # each row's unit, if they differ
    mixture: str = ""  # says so, for a query that ignores `units`


class Columns:
    """Types a table's columns. `decimal` and `dates` settle what the table itself does not."""

    def __init__(self, layout: Layout, decimal: str = "", dates: str = "") -> None:
        self._layout = layout
        self._marks: dict[object, str] = {read_number: decimal, read_date: dates}
        self._taken = {name.lower() for name in layout.names.values()}

    def read(self, position: int) -> Column:
        name, cells = self._layout.names[position], self._cells(position)
        sample = _sample(cells)
        if _mostly(sample, read_number):
            if values := plain_numbers(cells):
                return _bare_numbers(name, values)
            if even := even_numbers(cells):
                values, unit = even
                return Column(name, "number", [*values], unit)
            if not any(map(is_identifier, set(cells))):
                return self._numbers(name, cells)
            return _identifiers(name, cells)
        if _mostly(sample, read_date):
            return self._typed(name, "date", cells, _readings(cells, read_date), read_date)
        if sample and all(not cell or str(cell).lower() in _BOOLEANS for cell in set(cells)):
            return Column(name, "boolean", [_BOOLEANS.get(str(cell).lower()) for cell in cells])
        column = _as_text(name, cells)
        if sample and _DATE_NAME.search(name):
            column.warning = (
                f'"{name}" is text, not dates: it holds {_quoted(sample[0])}. '
                "It sorts and compares by its letters."
            )
        return column

    def _cells(self, position: int) -> list[Cell]:
        return list(map(tidy, self._layout.cells(position)))

    def _numbers(self, name: str, cells: list[Cell]) -> Column:
        readings = _readings(cells, read_number)
        column = self._typed(name, "number", cells, readings, read_number)
        # Equal numbers are one key of `readings`, whatever currency a workbook shows them in.
        found = [read_number(c) if type(c) is Money else readings[c] for c in cells]
        units = Counter(number.unit for number in found if number)
        # A sign typed beside the first amount holds for the rest. A percent sign changes the value.
        if "%" not in units or not any(n.by_point for n in found if n and not n.unit):
            del units[""]
        if len(units) > 1:
            each: list[Value] = [(number.unit or None) if number else None for number in found]
            column.units = Column(unique_name(f"{name} unit", self._taken), "text", each)
            named = ", ".join(unit or "none" for unit, _ in units.most_common(_MOST_UNITS_NAMED))
            column.mixture = (
                f'"{name}" mixes units ({named}), which do not add up. '
                f'Group or filter by "{column.units.name}".'
            )
        elif units:
            column.unit = next(iter(units))
        return column

    def _typed(
        self,
        name: str,
        kind: Literal["number", "date"],
        cells: list[Cell],
        readings: Mapping[Cell, Reading | None],
        read: Callable[[Cell], Reading | None],
    ) -> Column:
        mark = self._marks[read]
        ambiguous = next((cell for cell, r in readings.items() if r and r.is_ambiguous), None)
        if ambiguous is not None and not mark:
            proven = _proven(readings.values()) or self._proven_elsewhere(read)
            if len(proven) != 1:
                column = _as_text(name, cells)
                column.doubt = self._doubt(name, cells, ambiguous)
                return column
            (mark,) = proven
        values: dict[Cell, Value] = {
            cell: reading.value(mark) if reading else None if is_blank(cell) else text_of(cell)
            for cell, reading in readings.items()
        }
        column = Column(name, kind, [values[cell] for cell in cells])
        if strays := {cell for cell, reading in readings.items() if not reading and values[cell]}:
            column.warning = self._strays(column, cells, strays)
        return column

    def _proven_elsewhere(self, read: Callable[[Cell], Reading | None]) -> set[str]:
        """The decimal marks, or the orders of day and month, that the whole table proves."""
        proven: set[str] = set()
        for cells in map(self._cells, self._layout.names):
            if _mostly(_sample(cells), read):
                proven |= _proven(_readings(cells, read).values())
        return proven

    def _doubt(self, name: str, cells: list[Cell], cell: Cell) -> str:
        where = f'In "{name}", {_quoted(cell)} (row {self._row_of(cells, {cell})})'
        if number := read_number(cell):
            return (
                f"{where} may mean {number.by_point:.15g} or {number.by_comma:.15g}. "
                "Set decimal to '.' for the first, or to ',' for the second."
            )
        day_first, month_first = read_date(cell) or ("", "")
        return (
            f"{where} may mean {day_first} or {month_first}. "
            "Set dates to dmy for the first, or to mdy for the second."
        )

    def _strays(self, column: Column, cells: list[Cell], strays: set[Cell]) -> str:
        found = [cell for cell in cells if cell in strays]
        others = f", nor are {len(found) - 1:,} more cells" if len(found) > 1 else ""
        keeps = f"typeof(\"{column.name}\") <> 'text'"
        if column.type == "date":
            keeps = f'date("{column.name}") IS NOT NULL'
        mend = "Correct the file"
        if UNCALCULATED in strays:
            mend = "Its formulas have no stored results: open the workbook and save it"
        return (
            f'In "{column.name}", {_quoted(found[0])} (row {self._row_of(cells, strays)}) is not a '
            f"{column.type}{others}. {mend}, or leave such rows out with WHERE {keeps}."
        )

    def _row_of(self, cells: list[Cell], wanted: set[Cell]) -> int:
        return next(r.number for r, c in zip(self._layout.rows, cells, strict=True) if c in wanted)


def _bare_numbers(name: str, values: list[float | None]) -> Column:
    if _DATE_NAME.search(name) and all(n is None or int(n) in SERIALS for n in values):
        warning = f'"{name}" holds the day numbers of a spreadsheet, which were read as dates.'
        days: list[Value] = [from_serial(int(n)) if n else None for n in values]
        return Column(name, "date", days, warning=warning)
    return Column(name, "number", [*values])


def _identifiers(name: str, cells: list[Cell]) -> Column:
    column = _as_text(name, cells)
    if len({len(str(value)) for value in column.values if value}) > 1:
        example = _quoted(next(filter(is_identifier, cells)))
        column.warning = f'"{name}" is text, to keep the digits of {example}, so 9 sorts after 10.'
    return column


def _as_text(name: str, cells: list[Cell]) -> Column:
    texts = {cell: _GUARD.sub("", text_of(cell)) or None for cell in set(cells)}
    return Column(name, "text", [texts[cell] for cell in cells])


def _sample(cells: list[Cell]) -> list[Cell]:
    filled = [cell for cell in cells if cell != ""]
    return [cell for cell in filled[:: len(filled) // _SAMPLE + 1] if not is_blank(cell)]


def _mostly(sample: list[Cell], read: Callable[[Cell], object]) -> bool:
    """Whether half the cells or more can be read. A column of errors alone is of numbers."""
    telling = [cell for cell in sample if not _NO_VALUE.fullmatch(str(cell))]
    return bool(sample) and sum(read(cell) is not None for cell in telling) * 2 >= len(telling)


def _readings(
    cells: list[Cell], read: Callable[[Cell], Reading | None]
) -> dict[Cell, Reading | None]:
    return {cell: read(cell) for cell in dict.fromkeys(cells)}


def _proven(readings: Iterable[Reading | None]) -> set[str]:
    return {reading.mark for reading in readings if reading} - {""}


def _quoted(cell: Cell) -> str:
    return repr(clipped(text_of(cell)))
