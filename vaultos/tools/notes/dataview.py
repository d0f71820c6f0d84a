"""The tool `query`: Dataview's query language."""

from vaultos.tools import read_tracking
from vaultos.tools.paging import paged_text
from vaultos.tools.tool import Output, ToolContext, tool


@tool(read_only=True, usage="query(text): Dataview, to list, count or average by fields")
def query(context: ToolContext, text: str, this: str = "", page: int = 1) -> Output:
    """Run a Dataview query over properties and inline fields, such as: TABLE average(rows.mood)
    FROM "Daily" WHERE mood AND file.day.month = 3 GROUP BY true. `this` is the note it is in."""
    from vaultos.vault.dataview import run_query

    result = run_query(context.vault, text, this)
    for item in result.items:
        if item.status:
            read_tracking.remember_task(context, item.path, item.line, item.written)
    # The count and the warnings come first, so that the first page has them.
    lines = [*(f"Warning: {warning}" for warning in result.warnings), *result.lines()]
    return paged_text(context, f"Found: {result.footer()}", "\n".join(lines), result.sources, page)
