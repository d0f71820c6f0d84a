"""Finds the rows that total other rows, by their labels and by their arithmetic."""

import math
import re

from vaultos.vault.sheets.grid import text_of
from vaultos.vault.sheets.numbers import is_blank, read_number
from vaultos.vault.sheets.rows import TOP_ROWS, Row, holds_values, is_value

_SMALL_TABLE = 10_000  # cells. In a larger table, only the last is tried as a total with no label.

_WORDS = (
    "total totals totaal totale totalt subtotal sum suma summa summe somme gesamt gesamtsumme "
    "zwischensumme insgesamt razem celkem toplam итого всего 合计 合計 总计 總計 小计 小計 합계"
)
_WORD = _WORDS.replace(" ", "|")
_ALONE = re.compile(rf"(?:grand |sub[- ]|sous-)?(?:{_WORD}) ?:?")
_WITHIN = re.compile(rf"^sum\b|\b(?!sum\b)(?:{_WORD})\b")  # not a lump sum, or dim sum
_STATISTIC = re.compile(r"(?:average|mean|median|min|max|count) ?:?")


def find_totals(rows: list[Row], columns: list[int]) -> tuple[list[Row], list[Row]]:
    """The rows that are totals or subtotals, and those that may as well be data."""
    top = rows[:TOP_ROWS]
    numeric = [
        column
        for column in columns
        if holds_values(top, column) and any(read_number(row.cell(column)) for row in top)
    ]
    # The columns that rows of data fill with a name or a date.
    data = [row for row in top if not _label(row)]
    naming = [
        column
        for column in columns
        if column not in numeric and sum(row.cell(column) != "" for row in data) * 2 > len(data)
    ]
    dated = [column for column in naming if holds_values(data, column)]
    is_small = len(rows) * len(columns) <= _SMALL_TABLE
    suspects = range(len(rows)) if is_small else _suspects(rows, dated)
    sums = _Sums(rows, numeric)
    totals: list[Row] = []
    doubtful: list[Row] = []
    for at in suspects:
        row, is_last = rows[at], at == len(rows) - 1
        label, gaps = _label(row), sum(is_blank(row.cell(column)) for column in naming)
        # "Total" may be a customer, but then its row is as full as any other.
        is_plain = _ALONE.fullmatch(label) and (gaps or _stands_out(row, top, naming, numeric))
        is_statistic = totals and not sums.count(at) and _STATISTIC.fullmatch(_texts(row)[0])
        is_nameless = 0 < gaps == len(naming) and sums.count(at) > 1
        is_named = label and (gaps or (len(naming) == 1 and at > 1))
        # Such as "January", under rows that each have a date, or "Year", under the last month.
        is_undated = (sums.count(at) > 1 or (totals and not sums.count(at))) and any(
            is_blank(row.cell(column)) and sums.is_filled_above(at, column) for column in dated
        )
        is_candidate = is_named or is_nameless or is_undated
        if is_plain or is_statistic or (is_candidate and sums.matches(at)):
            totals.append(row)
            sums.end_section(at)
        elif (
            (label and (gaps or is_last))
            or (is_last and is_nameless)
            or (is_last and totals and not sums.count(at) and (gaps or len(totals) > 1))
            or (is_small and _is_no_chance(sums, at, is_last, bool(gaps)))
        ):
            doubtful.append(row)
    return totals, doubtful


def _is_no_chance(sums: "_Sums", at: int, is_last: bool, has_gaps: bool) -> bool:
    """Whether the row adds up too well for data.

    One column is enough if the row lacks a name, or stands at the foot of three rows.
    """
    needed = 1 if has_gaps or (is_last and sums.count(at) > 2) else 2
    return sums.count(at) > 1 and sums.matches(at) >= needed


def _suspects(rows: list[Row], dated: list[int]) -> list[int]:
    """The positions of a large table's rows that speak of a total or end a run of dates."""
    # Text that starts with a digit is passed over, which leaves few different texts.
    texts = {cell for row in rows for cell in row.cells if isinstance(cell, str) and cell > ":"}
    labels = {text for text in texts if _WITHIN.search(text.lower())}
    found = [at for at, row in enumerate(rows[:-1]) if labels and not labels.isdisjoint(row.cells)]
    for column in dated[:1]:
        has = [column < len(row.cells) and row.cells[column] != "" for row in rows]
        found += (at for at in range(2, len(rows)) if not has[at] and has[at - 1] and has[at - 2])
    return sorted({*found, len(rows) - 1})


def _texts(row: Row) -> list[str]:
    return [text_of(cell).strip().lower() for cell in row.filled if not is_value(cell)] or [""]


def _label(row: Row) -> str:
    """The row's text that speaks of a total, if it has one."""
    return next(filter(_WITHIN.search, _texts(row)), "")


def _stands_out(row: Row, top: list[Row], naming: list[int], numeric: list[int]) -> bool:
    """Whether its label is all that names it, or stands where a number or a date belongs."""
    labelled = [c for c in (*naming, *numeric) if _ALONE.fullmatch(text_of(row.cell(c)).lower())]
    return labelled == naming or any(holds_values(top, column) for column in labelled)


class _Sums:
    """Sums of the rows above a row, without earlier totals. A column is read when it is needed.

    The decimal mark is not settled yet, so there are sums by each.
    """

    def __init__(self, rows: list[Row], columns: list[int]) -> None:
        self._rows = rows
        self._above = {column: [(0.0, 0.0)] for column in columns}  # by the row's position
        self._totals: set[int] = set()
        self._start = 0  # of the section, which follows the last total

    def end_section(self, at: int) -> None:
        self._totals.add(at)
        self._start = at + 1

    def count(self, at: int) -> int:
        """How many rows of its section are above this one."""
        return at - self._start

    def is_filled_above(self, at: int, column: int) -> bool:
        """Whether each row of its section that is above this one has something in the column."""
        above = reversed(range(self._start, at))
        return all(self._rows[each].cell(column) != "" for each in above)

    def matches(self, at: int) -> int:
        """How many of the row's numbers are the sum of its section, or of all above it."""
        return sum(self._adds_up(at, column) for column in self._above)

    def _adds_up(self, at: int, column: int) -> bool:
        if not any(values := self._values(at, column)):
            return False
        sums = self._above[column]
        for earlier in range(len(sums) - 1, at):
            by_point, by_comma = self._values(earlier, column)
            sums.append((sums[-1][0] + by_point, sums[-1][1] + by_comma))
        return any(
            math.isclose(value, total, abs_tol=0.005)
            for value, whole, before in zip(values, sums[at], sums[self._start], strict=True)
            for total in (whole, whole - before)
        )

    def _values(self, at: int, column: int) -> tuple[float, float]:
        number = None if at in self._totals else read_number(self._rows[at].cell(column))
        return (number.value(".") or 0, number.value(",") or 0) if number else (0, 0)
