"""The `http` gateway: its routes, behind the guard, on a socket."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from vaultos.errors import ConfigError, VaultosError
from vaultos.fields import Fields
from vaultos.gateway.adapter import Gateway, Link
from vaultos.gateway.cockpit.app import Cockpit
from vaultos.gateway.delivery import gateway_settings
from vaultos.gateway.http.capture import CaptureRoute
from vaultos.gateway.http.completions import Completions
from vaultos.gateway.http.errors import as_http_error
from vaultos.gateway.http.guard import Guard, is_same_secret, presented_key
from vaultos.gateway.http.mcp import McpServers
from vaultos.gateway.http.search import search
from vaultos.gateway.http.server import listen, running, url_of
from vaultos.gateway.http.settings import Key, address, check_shell, read_guard_settings, read_keys
from vaultos.gateway.http.webhooks import PREFIX, Webhooks, read_webhooks

log = logging.getLogger(__name__)

POLL_SECONDS = 5.0


class HttpGateway(Gateway):
    """The gateway of `kind = "http"`."""

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._host, self._port = address(link.settings)
        self._guard_settings = read_guard_settings(link.settings)
        check_shell(link.hub.config, self._host)
        read_keys(link.hub, link.settings)
        read_webhooks(link.hub, link.settings)
        self._completions = Completions(link)
        self._webhooks = Webhooks(link, self._settings)
        self._mcp = McpServers(link.hub, self._guard_settings.max_body_bytes)
        self._cockpit = Cockpit(link.hub, "/cockpit")
        self._has_cockpit = link.settings.flag("cockpit")

    async def run(self) -> None:
        link, listener = self.link, listen(self._host, self._port)
        guard = Guard(self._app(), self._guard_settings, self._identify, self._is_public)
        async with running(guard, listener):
            try:
                link.state.set("url", url_of(listener))
                log.info("%s: listening on %s", link.name, url_of(listener))
                while True:
                    link.polled()
                    await asyncio.sleep(POLL_SECONDS)
                    self._check_still_safe()
            finally:
                await asyncio.gather(self._completions.close(), self._cockpit.close())

    async def close(self) -> None:
        await self._webhooks.close()
        await self._mcp.close()

    def _app(self) -> Starlette:
        services, completions = self.link.hub, self._completions
        routes = [
            Route("/v1/models", completions.models),
            Route("/v1/models/{name}", completions.model),
            Route("/v1/chat/completions", completions.complete, methods=["POST"]),
            Route("/v1/search", partial(search, services), methods=["GET", "POST"]),
            Route("/v1/capture", CaptureRoute(self.link).capture, methods=["POST"]),
            Route(PREFIX + "{name}", self._webhooks.receive, methods=["POST"]),
            Route("/mcp", self._mcp, methods=["POST", "DELETE"]),
            Route("/mcp/{profile}", self._mcp, methods=["POST", "DELETE"]),
            *(self._cockpit.routes() if self._has_cockpit else ()),
        ]
        kinds = (VaultosError, HTTPException, OSError, Exception)
        return Starlette(
            routes=routes, exception_handlers=dict.fromkeys(kinds, self._error_response)
        )

    async def _error_response(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException) and error.status_code == 404:
            error.detail = "There is no such route. An OpenAI client's base URL ends in /v1."
        return as_http_error(error, self.link.hub.config).response()

    def _settings(self) -> Fields:
        """Return the settings as they are now, so that a key can be revoked at once."""
        services = self.link.hub
        check_shell(config := services.config, self._host)
        return gateway_settings(config, services.vault, self.link.name)

    def _identify(self, request: Request) -> Key | None:
        given, keys = presented_key(request), read_keys(self.link.hub, self._settings())
        matching = [key for key in keys if is_same_secret(given, key.secret)]
        return matching[0] if matching else None

    def _is_public(self, request: Request) -> bool:
        return _is_webhook(request) or (self._has_cockpit and self._cockpit.is_public(request))

    def _check_still_safe(self) -> None:
        """Raise if the settings no longer allow this gateway to listen.

        A config.toml that cannot be parsed refuses new requests, but need not end running turns.
        """
        config, is_readable = self.link.hub.config, False
        with suppress(ConfigError):
            is_readable = bool(config.settings)
        if is_readable:
            self._settings()


def _is_webhook(request: Request) -> bool:
    """Whether this is a webhook, which carries a signature in place of a key."""
    return bool(request.scope["path"].startswith(PREFIX))
