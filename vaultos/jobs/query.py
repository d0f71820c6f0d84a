"""A job's `query`: a Base, the tasks that are due, or a keyword search. It needs no model."""

import re
from dataclasses import dataclass

from vaultos.index.types import Index, SearchRequest
from vaultos.vault import paths
from vaultos.vault.vault import Vault

MAX_RESULTS = 30


@dataclass(frozen=True)
class QueryResult:
    """One result of a query."""

    path: str
    line: str  # for the model


def run_query(vault: Vault, index: Index, query: str) -> tuple[list[QueryResult], int]:
    """Return the first results within the vault's scope, and how many there are in all."""
    if re.fullmatch(r"!?\[\[.*\]\]|[^:]*\.base(#.*)?", query, re.IGNORECASE):
        from vaultos.vault.bases import evaluate_base

        rows = evaluate_base(vault, query).rows
        return [QueryResult(row.path, row.path) for row in rows[:MAX_RESULTS]], len(rows)
    if due := re.fullmatch(r"(?:tasks )?due[: ] *(\S+)", query, re.IGNORECASE):
        from vaultos.vault.tasks import find_tasks

        tasks = find_tasks(vault, due=due[1])
        return [QueryResult(task.path, str(task)) for task in tasks[:MAX_RESULTS]], len(tasks)
    # Search by keyword, since a semantic search always finds something. Leave out Agent/, where the
    # job's own note holds every word of the query.
    request = SearchRequest(query, MAX_RESULTS, "keyword", vault.scope, without=(paths.AGENT,))
    results = index.search(request)
    found = [QueryResult(hit.path, f"{hit.path}: {hit.snippet}") for hit in results.hits]
    return found, max(results.total, len(found))
