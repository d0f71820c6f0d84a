"""A job's `query`: a Base, the tasks that are due, or a keyword search. It needs no model."""

import re
from dataclasses import dataclass

from vaultos.index.types import Index, SearchRequest
from vaultos.vault import paths
from vaultos.vault.vault import Vault

MOST_SHOWN = 30


@dataclass(frozen=True)
class Found:
    path: str
    line: str  # for the model


def run_query(vault: Vault, index: Index, query: str) -> tuple[list[Found], int]:
    """The first results under the vault's scope, and how many there are in all."""
    if re.fullmatch(r"!?\[\[.*\]\]|[^:]*\.base(#.*)?", query, re.IGNORECASE):
        from vaultos.vault.bases import evaluate_base

        rows = evaluate_base(vault, query).rows
        return [Found(row.path, row.path) for row in rows[:MOST_SHOWN]], len(rows)
    if due := re.fullmatch(r"(?:tasks )?due[: ] *(\S+)", query, re.IGNORECASE):
        from vaultos.vault.tasks import find_tasks

        tasks = find_tasks(vault, due=due[1])
        return [Found(task.path, str(task)) for task in tasks[:MOST_SHOWN]], len(tasks)
    # By meaning something is always nearest, and the job's own note holds every word.
    request = SearchRequest(query, MOST_SHOWN, "keyword", vault.scope, without=(paths.AGENT,))
    results = index.search(request)
    found = [Found(hit.path, f"{hit.path}: {hit.snippet}") for hit in results.hits]
    return found, max(results.total, len(found))
