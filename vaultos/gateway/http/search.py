"""`/v1/search`."""

import asyncio
from dataclasses import asdict
from datetime import date
from typing import get_args

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from vaultos.errors import ConfigError, UsageError
from vaultos.fields import Fields
from vaultos.gateway.http.errors import json_object
from vaultos.gateway.hub import Hub
from vaultos.index.results import public_fields
from vaultos.index.types import Mode, SearchRequest
from vaultos.profiles.profile import load_profile

MOST_HITS = 100


async def search(hub: Hub, request: Request) -> Response:
    body = await json_object(request) if request.method == "POST" else {}
    given = Fields({**request.query_params, **body}, "The request")
    try:
        wanted, query = given.text("profile"), given.text("q") or given.text("query")
        limit = given.integer("n", given.integer("limit", 10, 1), 1)
        offset = given.integer("offset", 0, 0)
        mode: Mode = given.choice("mode", get_args(Mode), "hybrid")
        since, until = _day(given, "since"), _day(given, "until")
    except ConfigError as error:
        raise UsageError(str(error)) from error
    if not query:
        raise UsageError("Give a query, as in /v1/search?q=green+tea.")
    if limit > MOST_HITS:
        raise UsageError(f"'n' can be {MOST_HITS} at most.")
    name = request.user.profile(hub.vault, "search", wanted)

    def find() -> Response:
        config = hub.config
        scope = load_profile(hub.vault, config, name).scope
        found = hub.index.search(
            SearchRequest(query, limit, mode, scope, since=since, until=until, offset=offset)
        )
        hits = [{**asdict(hit), "snippet": config.redact(hit.snippet)} for hit in found.hits]
        return JSONResponse(
            list(map(public_fields, hits)), 200, {"X-Total-Count": str(found.total)}
        )

    return await asyncio.to_thread(find)


def _day(given: Fields, key: str) -> str:
    try:
        return date.fromisoformat(text).isoformat() if (text := given.text(key)) else ""
    except ValueError:
        given.refuse(key, "a date such as 2026-03-31")
