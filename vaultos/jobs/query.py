"""A job's `query`: Dataview, a Base, a query of tasks, or a keyword search. It needs no model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from vaultos.errors import VaultosError
from vaultos.index.types import Index, SearchRequest
from vaultos.vault import paths
from vaultos.vault.vault import Vault

MAX_RESULTS = 30

_KINDS = "TABLE|LIST|TASK|CALENDAR"


@dataclass(frozen=True)
class QueryResult:
    """One result of a query."""

    line: str  # for the model
    sources: Sequence[str]


def run_query(vault: Vault, index: Index, query: str) -> tuple[list[QueryResult], int]:
    """Return the first results within the vault's scope, and how many there are in all."""
    if _is_dataview(query):
        return _dataview_results(vault, query)
    if re.fullmatch(r"!?\[\[.*\]\]|[^:]*\.base(#.*)?", query, re.IGNORECASE):
        from vaultos.vault.bases import evaluate_base

        rows = evaluate_base(vault, query).rows
        return [QueryResult(row.path, [row.path]) for row in rows[:MAX_RESULTS]], len(rows)
    if due := re.fullmatch(r"(?:tasks )?due[: ] *(\S+)", query, re.IGNORECASE):
        from vaultos.vault.tasks import find_tasks

        tasks = find_tasks(vault, due=due[1])
        return [QueryResult(str(task), [task.path]) for task in tasks[:MAX_RESULTS]], len(tasks)
    if (text := _tasks_query(query)) is not None:
        return _run_tasks(vault, text)
    # Search by keyword, since a semantic search always finds something. Leave out Agent/, where the
    # job's own note holds every word of the query.
    request = SearchRequest(query, MAX_RESULTS, "keyword", vault.scope, without=(paths.AGENT,))
    results = index.search(request)
    found = [QueryResult(f"{hit.path}: {hit.snippet}", [hit.path]) for hit in results.hits]
    return found, max(results.total, len(found))


def _tasks_query(query: str) -> str | None:
    """The text of a Tasks query: one that starts with a filter, with `tasks:` or with a fence."""
    from vaultos.vault.tasks.query import starts_with_filter

    if marked := re.match(r"(```|~~~)tasks\s|tasks:\s", query, re.IGNORECASE):
        return query[marked.end() :].rstrip().removesuffix(marked[1] or "")
    return query if starts_with_filter(query) else None


def _run_tasks(vault: Vault, text: str) -> tuple[list[QueryResult], int]:
    from vaultos.vault import tasks

    result = tasks.run_query(vault, text)
    found = [QueryResult(str(task), [task.path]) for task in result.tasks[:MAX_RESULTS]]
    if found and result.warnings:
        warnings = "\n".join(result.warnings)
        found[0] = QueryResult(f"{warnings}\n{found[0].line}", found[0].sources)
    return found, result.total


def _is_dataview(query: str) -> bool:
    """Whether it is a Dataview query. Words such as "table tennis" are a search."""
    if re.match(rf"\s*({_KINDS})(\s|$)", query):
        return True
    if not re.match(rf"(?is)\s*({_KINDS})\s.*\b(FROM|WHERE|SORT|GROUP|FLATTEN|LIMIT)\s", query):
        return False
    from vaultos.vault.dataview.syntax import parse

    try:
        return bool(parse(query))
    except (VaultosError, RecursionError):
        return False


def _dataview_results(vault: Vault, query: str) -> tuple[list[QueryResult], int]:
    from vaultos.vault import dataview
    from vaultos.vault.engine.result import cell

    result = dataview.run_query(vault, query)
    lines = [
        "; ".join(
            f"{title}: {cell(value)}" for title, value in zip(result.columns, row, strict=True)
        )
        for row in result.rows[:MAX_RESULTS]
    ]
    if lines:
        lines += [f"Warning: {warning}" for warning in result.warnings]
    return [QueryResult(line, result.sources) for line in lines], result.total
