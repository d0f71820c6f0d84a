"""Turns a request from the socket into a call on the index, and its result into plain data."""

from dataclasses import asdict
from typing import Any

from vaultos.errors import UsageError
from vaultos.index.service.wire import Message
from vaultos.index.types import Index, Progress, Results, SearchRequest
from vaultos.vault.scope import Scope


def carry_out(index: Index, request: Message, progress: Progress) -> object:
    fields = dict(request)
    match fields.pop("do", None):
        case "search":
            scope = _scope(fields.pop("scope", None))
            return _plain(index.search(SearchRequest(scope=scope, **_with_tuples(fields))))
        case "related":
            return _plain(index.related(fields["path"], fields["limit"], _scope(fields["scope"])))
        case "refresh":
            return index.refresh(fields["paths"])
        case "update":
            return asdict(index.update(fields["vectors"], progress))
        case "status":
            return asdict(index.status())
        case unknown:
            raise UsageError(f"The index service has no operation {unknown!r}.")


def _scope(fields: Message | None) -> Scope | None:
    return None if fields is None else Scope(**_with_tuples(fields))


def _with_tuples(fields: Message) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()}


def _plain(results: Results) -> Message:
    return {**vars(results), "hits": [vars(hit) for hit in results.hits]}
