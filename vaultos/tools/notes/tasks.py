"""The tool `tasks`, of the toolset `query`."""

from typing import Any, Literal

from vaultos.tools import read_tracking
from vaultos.tools.paging import paged_rows
from vaultos.tools.tool import Output, ToolContext, tool
from vaultos.vault.tasks import find_tasks, run_query


@tool(read_only=True, usage="tasks(folder, tag, due, scheduled, completed: 'last week')")
def tasks(
    context: ToolContext,
    status: Literal["open", "done", "cancelled", "all"] | None = None,
    due: str = "",
    overdue: bool = False,
    tag: str = "",
    folder: str = "",
    scheduled: str = "",
    start: str = "",
    created: str = "",
    completed: str = "",
    cancelled: str = "",
    query: str = "",
    this: str = "",
    page: int = 1,
) -> Output:
    """Tasks, by default the open ones, most urgent first. Each date takes a day or a range: today,
    last week, next 7 days, 2027-03, DAY..DAY. For `due`, a day is the last one wanted. `folder` may
    be one note. `query` is in the Tasks plugin's language, as if in the note `this`."""
    dates = {"scheduled": scheduled, "start": start, "created": created}
    dates |= {"completed": completed, "cancelled": cancelled}
    wanted: dict[str, Any] = {"status": status or "", "due": due, "overdue": overdue}
    wanted |= {"tags": tag.split(), "folder": folder}
    wanted["dates"] = {name: words for name, words in dates.items() if words}
    also: list[str] = []
    if query.strip():
        result = run_query(context.vault, query, this, narrowed=wanted)
        found, rows = result.tasks, list(result.lines())
        header = "\n".join([*result.explanation, *result.warnings, f"Found: {result.count()}"])
        listed = {task.path for task in found}
        also = [path for path in result.sources if path not in listed]
        also += result.sources[:1] if this else []  # the query's own note comes first
        also += result.warned_of
    else:
        found = find_tasks(context.vault, **wanted)
        rows = [(str(task), [task.path]) for task in found]
        header = f"Tasks found: {len(found)}"
    for task in found:
        read_tracking.remember_task(context, task.path, task.line, task.text)
    output = paged_rows(context, header, rows, page)
    return Output(output.text, (*output.sources, *also))
