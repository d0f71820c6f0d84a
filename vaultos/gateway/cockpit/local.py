"""The cockpit by itself, on loopback, as `vaultos open` serves it.

Its key never appears in a URL. The URL holds a ticket, which the page trades for the key, once. So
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
from vaultos.gateway.http.errors import HttpError, as_http_error, json_object
from vaultos.gateway.http.guard import (
    OBSIDIAN_ORIGINS,
    Guard,
    GuardSettings,
    is_same_secret,
    presented_key,
)
from vaultos.gateway.http.server import running, url_of
from vaultos.gateway.http.settings import Key
from vaultos.gateway.services import Services, open_services
from vaultos.threads import allow_many_threads
from vaultos.vault.vault import Vault

_GUARD_SETTINGS = GuardSettings(origins=OBSIDIAN_ORIGINS, per_minute=6000, public_per_minute=1200)
_LOGIN_PATH = "/api/enter"


class TicketLogin:
    """Issues single-use tickets, and trades each for the cockpit's key."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._key = Key("", secrets.token_urlsafe(32), None, (USE,))
        self._tickets: dict[str, Callable[[], None]] = {}

    @property
    def secret(self) -> str:
        """The key itself, for the Obsidian plugin, which gets it through a pipe."""
        return self._key.secret

    def ticket_url(self, when_used: Callable[[], None] = lambda: None) -> str:
        """Return a URL that logs in once. The ticket follows `#`, which no server is sent."""
        self._tickets[ticket := secrets.token_urlsafe(18)] = when_used
        return f"{self.url}/#ticket={ticket}"

    def identify(self, request: Request) -> Key | None:
        return self._key if is_same_secret(presented_key(request), self._key.secret) else None

    async def redeem(self, request: Request) -> Response:
        given = str((await json_object(request)).get("ticket"))
        for ticket in self._tickets:
            if is_same_secret(given, ticket):
                self._tickets.pop(ticket)()
                return JSONResponse({"key": self._key.secret})
        raise HttpError(401, "spent_ticket", "That address has been used. Each works once.")


@asynccontextmanager
async def serving_cockpit(
    vault: Vault, config: Config, listener: socket.socket
) -> AsyncIterator[TicketLogin]:
    async def error_response(request: Request, error: Exception) -> Response:
        return as_http_error(error, config).response()

    def is_public(request: Request) -> bool:
        return cockpit.is_public(request) or request.scope["path"] == _LOGIN_PATH

    allow_many_threads()
    with open_services(vault, config) as services:
        cockpit, login = Cockpit(services, is_local=True), TicketLogin(url_of(listener))
        routes = [*cockpit.routes(), Route(_LOGIN_PATH, login.redeem, methods=["POST"])]
        kinds = (VaultosError, HTTPException, OSError, Exception)
        app = Starlette(routes=routes, exception_handlers=dict.fromkeys(kinds, error_response))
        async with running(Guard(app, _GUARD_SETTINGS, login.identify, is_public), listener):
            starting = asyncio.create_task(_start_index(services))
            try:
                yield login
            finally:
                starting.cancel()
                await cockpit.close()


async def _start_index(services: Services) -> None:
    with suppress(VaultosError):  # the first search reports it
        await asyncio.to_thread(services.index.status)  # starts the service ahead of that search
