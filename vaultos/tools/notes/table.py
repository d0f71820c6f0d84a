"""The tool `table`: SQL over a CSV file, a workbook's sheet or a note's table."""

import asyncio
from dataclasses import replace

from vaultos.errors import VaultosError
from vaultos.tools.notes.read import find_with_subpath
from vaultos.tools.paging import paged_text
from vaultos.tools.tool import Output, ToolContext, tool
from vaultos.vault import paths
from vaultos.vault.engine.result import table as markdown
from vaultos.vault.sheets.query import query_table
from vaultos.vault.sheets.request import TableRequest, TableResult

_MOST_ROWS = 1000
_HOW = (
    "Call again with sql, such as SELECT count(*) FROM t. It is SQLite's; dates are YYYY-MM-DD, "
    "and arithmetic is exact (7/2 is 3.5)."
)


@tool(read_only=True, usage="table(path, sql): sum a CSV or sheet")
async def table(
    context: ToolContext,
    path: str,
    sql: str = "",
    sheet: str = "",
    header: int | None = None,
    decimal: str = "",
    dates: str = "",
    page: int = 1,
) -> Output:
    """Run an SQLite SELECT over a CSV, a workbook's sheet or a note's table, which is named t. Use
    it for every sum. Without sql: the columns and first rows. sheet: a name, heading or number.
    Only if a result asks: header (its row), decimal (. or ,), dates (dmy or mdy)."""
    path, heading = await asyncio.to_thread(find_with_subpath, context, path)
    request = TableRequest(path, sql, sheet or heading, header, decimal, dates, _MOST_ROWS)
    try:
        result = await query_table(context.vault, request)
        output = await asyncio.to_thread(_output, context, result, page)
    except VaultosError as error:  # it may quote the file
        output = Output(str(error), (path,), is_error=True)
    return replace(output, outside=not paths.is_text(path))


def _output(context: ToolContext, result: TableResult, page: int) -> Output:
    place = f"{result.path}#{result.sheet}" if result.sheet else result.path
    lines = [f"Warning: {warning}" for warning in result.warnings]
    lines += [result.schema(), _HOW] if result.types else []
    lines.append(markdown(result.columns, result.texts()))
    return paged_text(context, f"{place}: {result.count()}", "\n".join(lines), [result.path], page)
