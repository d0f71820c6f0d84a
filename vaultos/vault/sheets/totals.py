"""Finds the rows that total other rows, by their labels and by their arithmetic."""

import math
import re
from collections import defaultdict

from vaultos.vault.sheets.grid import text_of
from vaultos.vault.sheets.numbers import is_blank, read_number
from vaultos.vault.sheets.rows import TOP_ROWS, Row, holds_values, is_value

_SMALL_TABLE = 1000  # rows. In a longer table, only the last is tried as a total with no label.

_WORDS = (
    "total totals totaal totale totalt subtotal sum suma summa summe somme gesamt gesamtsumme "
    "zwischensumme insgesamt razem celkem toplam итого всего 合计 合計 总计 總計 小计 小計 합계"
)
_WORD = _WORDS.replace(" ", "|")
_ALONE = re.compile(rf"(?:grand |sub[- ]|sous-)?(?:{_WORD}) ?:?")
_WITHIN = re.compile(rf"\b(?:{_WORD})\b")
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
    naming = [
        column
        for column in columns
        if column not in numeric and sum(row.cell(column) != "" for row in top) * 2 > len(top)
    ]
    suspects = _suspects(rows, naming)
    sums = _Sums(numeric)
    totals: list[Row] = []
    doubtful: list[Row] = []
    for at, row in enumerate(rows[: max(suspects, default=-1) + 1]):
        if at in suspects:
            follows_total = bool(totals) and totals[-1] is rows[at - 1]
            label, matches = _label(row), sums.matches(row)
            gaps = sum(is_blank(row.cell(column)) for column in naming)
            # "Total" may be a customer, but then its row is as full as any other.
            is_plain = _ALONE.fullmatch(label) and (gaps or _stands_out(row, top, naming, numeric))
            adds_up = matches and (label or (0 < gaps == len(naming) and sums.count > 1))
            if is_plain or adds_up or (follows_total and _STATISTIC.fullmatch(_texts(row)[0])):
                totals.append(row)
                sums.start_section()
                continue
            is_last = at == len(rows) - 1
            is_no_chance = sums.count > 1 and matches + (is_last and sums.count > 2) > 1
            if is_no_chance or (label and (gaps or is_last)):
                doubtful.append(row)
        sums.add(row)
    return totals, doubtful


def _suspects(rows: list[Row], naming: list[int]) -> set[int]:
    """The positions of the rows that are worth a closer look."""
    if len(rows) <= _SMALL_TABLE:
        return set(range(len(rows)))
    # Text that starts with a digit is passed over, which leaves few different texts.
    texts = {cell for _, cells in rows for cell in cells if isinstance(cell, str) and cell > ":"}
    labels = {text for text in texts if _WITHIN.search(text.lower())}
    found = {at for at, row in enumerate(rows) if labels and not labels.isdisjoint(row.cells)}
    if found or any(is_blank(rows[-1].cell(column)) for column in naming):
        found.add(len(rows) - 1)
    return found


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
    """Running sums of the numeric columns: of all rows, and of those since the last total.

    The decimal mark is not settled yet, so there are sums by each.
    """

    def __init__(self, columns: list[int]) -> None:
        self._columns = columns
        self._all: dict[tuple[int, str], float] = defaultdict(float)
        self._before: dict[tuple[int, str], float] = {}  # as they were when the section began
        self.count = 0  # of the rows in the section

    def add(self, row: Row) -> None:
        for key, value in self._values(row):
            self._all[key] += value
        self.count += 1

    def start_section(self) -> None:
        self._before, self.count = dict(self._all), 0

    def matches(self, row: Row) -> int:
        """How many of the row's numbers are the sum of those above."""
        return len(
            {
                key[0]
                for key, value in self._values(row)
                for total in (self._all[key], self._all[key] - self._before.get(key, 0))
                if value and math.isclose(value, total, abs_tol=0.005)
            }
        )

    def _values(self, row: Row) -> list[tuple[tuple[int, str], float]]:
        numbers = ((column, read_number(row.cell(column))) for column in self._columns)
        return [((at, mark), n.value(mark) or 0) for at, n in numbers if n for mark in ".,"]
