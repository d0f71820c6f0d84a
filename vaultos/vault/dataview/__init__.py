"""Dataview's query language, run without Obsidian."""

from vaultos.vault.dataview.query import run_query
from vaultos.vault.dataview.result import QueryResult
from vaultos.vault.engine.limits import QueryError

__all__ = ["QueryError", "QueryResult", "run_query"]
