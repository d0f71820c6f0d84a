"""Plans an edit for the notes that a Dataview source or query finds."""

import re
from collections.abc import Callable
from dataclasses import replace

from vaultos.errors import UsageError
from vaultos.vault import paths
from vaultos.vault.edits.plan import Plan
from vaultos.vault.graph import Graph
from vaultos.vault.vault import Vault

_QUERY = re.compile(r"\s*(?://.*\s+)*(?:```|(?:table|list|task|calendar)\b)", re.IGNORECASE)
_CLAUSE = re.compile(r"\s*(?:from|where)\b", re.IGNORECASE)
_SOURCE = re.compile(r"""[\s(!-]*(?:[#"]|\[\[|outgoing\()""", re.IGNORECASE)


def plan_for(vault: Vault, query: str, planner: Callable[[list[str]], Plan]) -> Plan:
    """The planner's plan for the notes that the query finds, with the query's own warnings."""
    from vaultos.vault.dataview import run_query

    graph = Graph(vault)
    result = run_query(vault, _whole_query(query), graph=graph)
    found = [path for path in result.paths if paths.is_note(path) and not paths.is_record(path)]
    plan = planner(found)
    unread = {path: str(error) for path, error in graph.unreadable.items()}
    remarks = tuple(f"The query: {warning.removesuffix('.')}." for warning in result.warnings)
    if not plan.changes:  # then only the summary is read, and these may say why
        summary = ". ".join([plan.summary, *(remark[:-1] for remark in remarks)])
        plan, remarks = replace(plan, summary=summary), ()
    return replace(
        plan,
        warnings=remarks + plan.warnings,
        skipped=tuple(sorted((unread | dict(plan.skipped)).items())),
        sources=(*plan.sources, *result.sources),
    )


def _whole_query(text: str) -> str:
    if _QUERY.match(text):
        return text
    if _CLAUSE.match(text):
        return f"LIST {text}"
    if _SOURCE.match(text):
        return f"LIST FROM {text}"
    raise UsageError(
        'Give a Dataview source, such as #book or "Books" with its quotes, or a query, such as '
        'FROM #book WHERE status = "read". LIST alone finds every note.'
    )
