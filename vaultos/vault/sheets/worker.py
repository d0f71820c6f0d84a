"""The child process that answers one `TableRequest`.

Its stdin is the request as a line of JSON, and then the file. Its stdout is JSON.
"""

import gc
import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress

from vaultos.errors import Unreadable, UsageError, VaultosError
from vaultos.vault import paths
from vaultos.vault.sheets.columns import Column, Columns
from vaultos.vault.sheets.delimited import read_delimited
from vaultos.vault.sheets.grid import Sheet
from vaultos.vault.sheets.layout import Layout, find_table
from vaultos.vault.sheets.request import PREVIEW_ROWS, TableRequest, TableResult
from vaultos.vault.sheets.workbook import Workbook, is_workbook

MAX_MEMORY_BYTES = 2 * 1024**3

_CURRENCY_NAME = re.compile(r"currency|ccy|währung|devise|moneda|valuta", re.IGNORECASE)
_MOST_SHEETS_NAMED = 50


def answer(request: TableRequest, data: bytes) -> TableResult:
    sheet, warnings = _choose_sheet(request, data)
    try:
        is_note = paths.is_text(request.path) and request.header is None
        layout = find_table(sheet, sheet.first_row if is_note else request.header)
        if not layout.names:
            raise Unreadable("has no table: it is empty.", request.path)
        warnings += layout.warnings
        run = _query if request.sql else _preview
        return run(request, sheet, layout, warnings)
    except VaultosError as error:  # a warning often holds the cause
        kind = UsageError if isinstance(error, UsageError) else VaultosError
        raise kind(" ".join([str(error), *warnings])) from error


def _choose_sheet(request: TableRequest, data: bytes) -> tuple[Sheet, list[str]]:
    """The sheet that was asked for, else the first that shows cells, and a warning of the rest."""
    if paths.is_delimited(request.path):
        return read_delimited(request.path, data), []
    read: Callable[[int], Sheet]
    if is_workbook(request.path):
        book = Workbook(request.path, data)
        noun, names, hidden = "sheet", book.names, book.hidden
        read = lambda at: book.sheet(names[at])  # noqa: E731
    else:
        from vaultos.vault.sheets.markdown import read_tables
        from vaultos.vault.syntax.note import Note

        tables = read_tables(Note.from_bytes(request.path, data))
        noun, names, hidden, read = "table", [t.name for t in tables], set(), tables.__getitem__
    if not names:
        raise Unreadable(f"has no {noun}.", request.path)
    labels = [f"{at} '{name}'{' (hidden)' * (name in hidden)}" for at, name in enumerate(names, 1)]
    known = f"Its {len(names)} {noun}s: {', '.join(labels[:_MOST_SHEETS_NAMED])}."
    wanted = paths.fold(request.sheet.strip())
    if not wanted:
        fitting = sorted(range(len(names)), key=lambda at: names[at] in hidden)
    else:
        fitting = [at for at, name in enumerate(names) if paths.fold(name.strip()) == wanted]
        fitting = fitting or [at for at in range(len(names)) if str(at + 1) == wanted]
    if not fitting:
        raise UsageError(f"{request.path} has no {noun} '{request.sheet}'. {known}")
    for at in fitting:
        if (sheet := read(at)).rows:
            break
    choice = f"This is {noun} {labels[at]} of the file. {known} Set sheet to a name or a number."
    return sheet, [choice] if len(fitting) > 1 else []


def _preview(
    request: TableRequest, sheet: Sheet, layout: Layout, warnings: list[str]
) -> TableResult:
    columns = _with_units(Columns(layout, request.decimal, request.dates), list(layout.names))
    warnings += [
        text for each in columns for text in (each.doubt, each.mixture, each.warning) if text
    ]
    first = zip(*(each.values[:PREVIEW_ROWS] for each in columns), strict=True)
    rows = [[int(v) if isinstance(v, float) and v.is_integer() else v for v in r] for r in first]
    names, types = [each.name for each in columns], list(map(_described, columns))
    return TableResult(request.path, sheet.name, names, rows, len(layout.rows), warnings, types)


def _query(request: TableRequest, sheet: Sheet, layout: Layout, warnings: list[str]) -> TableResult:
    from vaultos.vault.sheets.database import NotANumber, select
    from vaultos.vault.sheets.statement import Statement

    statement = Statement(request.sql, request.now)
    if layout.may_be_totals and statement.adds_up and not statement.chooses_rows:
        raise VaultosError("The sum may count rows twice. To count every row, add WHERE rowid > 0.")
    # Typing a column is most of the work, so only those that the SQL may read are typed.
    needed = [
        at
        for at, name in layout.names.items()
        if statement.has_star
        or any(each.startswith(name.lower()) for each in statement.identifiers)
    ]
    reader = Columns(layout, request.decimal, request.dates)
    columns = _with_units(reader, needed)
    for column in columns:
        if column.name.lower() in statement.columns:
            if column.doubt:
                raise VaultosError(column.doubt)
            if column.units and column.units.name.lower() not in statement.columns:
                raise VaultosError(column.mixture)
        if statement.has_star or column.name.lower() in statement.columns:
            warnings += filter(None, [column.doubt, column.warning])
    for at, name in layout.names.items() if statement.adds_up else ():
        is_ignored = _CURRENCY_NAME.fullmatch(name) and name.lower() not in statement.columns
        if is_ignored and len({str(cell).strip().upper() for cell in layout.cells(at)} - {""}) > 1:
            warnings.append(f'The rows differ in "{name}". To add up money, group by it.')
    numbers = [row.number for row in layout.rows]
    columns = columns or [Column(next(iter(layout.names.values())), "text", [None] * len(numbers))]
    try:
        found = select(statement, columns, numbers, [*layout.names.values()], request.most_rows)
    except NotANumber as error:
        if any(each.type == "number" and each.warning for each in columns):
            raise
        advice = "Filter such rows out. For days between dates, use julianday(a) - julianday(b)."
        raise VaultosError(f"{error} {advice}") from error
    return TableResult(request.path, sheet.name, *found, warnings)


def _with_units(reader: Columns, positions: list[int]) -> list[Column]:
    columns = map(reader.read, positions)
    return [each for column in columns for each in (column, column.units) if each]


def _described(column: Column) -> str:
    if column.unit == "%":
        return "number (5% is 0.05)"
    return f"{column.type} ({column.unit})" if column.unit else column.type


def main() -> None:
    if sys.platform == "linux":  # elsewhere only SQLite's memory is limited
        import resource

        with suppress(ValueError):  # the limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    gc.disable()  # it would walk the rows again and again, and this process is short-lived
    request = TableRequest(**json.loads(sys.stdin.buffer.readline()))
    try:
        reply = {"result": vars(answer(request, sys.stdin.buffer.read()))}
    except VaultosError as error:
        reply = {"error": {"message": str(error), "is_usage": isinstance(error, UsageError)}}
    sys.stdout.write(json.dumps(reply))
    sys.stdout.flush()
    os._exit(0)  # there is nothing to close, and taking sqlglot's classes apart is slow


if __name__ == "__main__":
    main()
