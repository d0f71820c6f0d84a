"""The cockpit by itself, on loopback, as `vaultos open` serves it.

Its key is in no address. An address holds a ticket, which the page trades for the key, once. So
what stays in a browser's history, a terminal or a list of processes is worthless.
"""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.gateway.cockpit.app import Cockpit
from vaultos.gateway.cockpit.context import USE
from vaultos.gateway.http.errors import Refusal, json_object, refusal_of
from vaultos.gateway.http.guard import Guard, Rules, is_same, presented_key
from vaultos.gateway.http.server import running, url_of
from vaultos.gateway.http.settings import Key
from vaultos.gateway.hub import Hub, open_hub
from vaultos.threads import allow_many_threads
from vaultos.vault.vault import Vault

_RULES = Rules(per_minute=6000, open_per_minute=1200)
_ENTER = "/api/enter"


class Entrance:
    def __init__(self, url: str) -> None:
        self.url = url
        self._key = Key("", secrets.token_urlsafe(32), None, (USE,))
        self._tickets: dict[str, Callable[[], None]] = {}

    def address(self, when_used: Callable[[], None] = lambda: None) -> str:
        """One that works once. A browser sends what follows `#` to no server."""
        self._tickets[ticket := secrets.token_urlsafe(18)] = when_used
        return f"{self.url}/#ticket={ticket}"

    def identify(self, request: Request) -> Key | None:
        return self._key if is_same(presented_key(request), self._key.secret) else None

    async def enter(self, request: Request) -> Response:
        given = str((await json_object(request)).get("ticket"))
        for ticket in self._tickets:
            if is_same(given, ticket):
                self._tickets.pop(ticket)()
                return JSONResponse({"key": self._key.secret})
        raise Refusal(401, "spent_ticket", "That address has been used. Each works once.")


@asynccontextmanager
async def serving_cockpit(
    vault: Vault, config: Config, listener: socket.socket
) -> AsyncIterator[Entrance]:
    async def refuse(request: Request, error: Exception) -> Response:
        return refusal_of(error, config).response()

    def is_open(request: Request) -> bool:
        return cockpit.is_public(request) or request.scope["path"] == _ENTER

    allow_many_threads()
    with open_hub(vault, config) as hub:
        cockpit, entrance = Cockpit(hub), Entrance(url_of(listener))
        routes = [*cockpit.routes(), Route(_ENTER, entrance.enter, methods=["POST"])]
        kinds = (VaultosError, HTTPException, OSError, Exception)
        app = Starlette(routes=routes, exception_handlers=dict.fromkeys(kinds, refuse))
        async with running(Guard(app, _RULES, entrance.identify, is_open), listener):
            starting = asyncio.create_task(_start_index(hub))
            try:
                yield entrance
            finally:
                starting.cancel()
                await cockpit.close()


async def _start_index(hub: Hub) -> None:
    with suppress(VaultosError):  # the first search reports it
        await asyncio.to_thread(hub.index.status)  # starts the service ahead of that search
