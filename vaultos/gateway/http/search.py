"""`/v1/search`: searches the vault within a profile's scope."""

import asyncio
from dataclasses import asdict
from datetime import date
from typing import Annotated

from pydantic import BeforeValidator, Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from vaultos.errors import ConfigError, UsageError
from vaultos.fields import Fields
from vaultos.gateway.http.errors import json_object
from vaultos.gateway.services import Services
from vaultos.index.results import public_fields
from vaultos.index.types import Mode, SearchRequest
from vaultos.profiles.profile import load_profile
from vaultos.schema import Table

MAX_HITS = 100

# Not pydantic's own parser, which would take 20260331 for a Unix time.
_ISO_DATE = BeforeValidator(date.fromisoformat)
_A_DATE = "a date such as 2026-03-31"


class Parameters(Table):
    """A search, from the query string or a JSON body. `q` and `n` are short forms."""

    profile: str = ""
    q: str = ""
    query: str = ""
    n: int | None = Field(None, ge=1, le=MAX_HITS)
    limit: int = Field(10, ge=1, le=MAX_HITS)
    offset: int = Field(0, ge=0)
    mode: Mode = "hybrid"
    since: Annotated[date | None, _ISO_DATE] = Field(None, description=_A_DATE)
    until: Annotated[date | None, _ISO_DATE] = Field(None, description=_A_DATE)


async def search(services: Services, request: Request) -> Response:
    body = await json_object(request) if request.method == "POST" else {}
    try:
        given = Parameters.read(Fields({**request.query_params, **body}, "The request"))
    except ConfigError as error:
        raise UsageError(str(error)) from error
    if not (query := given.q or given.query):
        raise UsageError("Give a query, as in /v1/search?q=green+tea.")
    since, until = (day.isoformat() if day else "" for day in (given.since, given.until))
    limit, mode, offset = given.n or given.limit, given.mode, given.offset

    def find() -> Response:
        config, name = (
            services.config,
            request.user.profile(services.vault, "search", given.profile),
        )
        scope = load_profile(services.vault, config, name).scope
        found = services.index.search(
            SearchRequest(query, limit, mode, scope, since=since, until=until, offset=offset)
        )
        hits = [{**asdict(hit), "snippet": config.redact(hit.snippet)} for hit in found.hits]
        return JSONResponse(
            list(map(public_fields, hits)), 200, {"X-Total-Count": str(found.total)}
        )

    return await asyncio.to_thread(find)
