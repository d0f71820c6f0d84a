"""`/mcp`: the note tools over Streamable HTTP, with a server for each key and profile."""

import asyncio
from functools import partial
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from vaultos.gateway.http.limits import KeyLimits
from vaultos.gateway.http.settings import Key
from vaultos.gateway.mcp import build_server
from vaultos.gateway.services import Services

_MAX_SESSIONS = 1000
_IDLE_SECONDS = 24 * 3600


class McpServers:
    """An ASGI app that passes each request to the MCP server of its key and profile."""

    def __init__(self, services: Services, max_body_bytes: int) -> None:
        self._services, self._max_body_bytes = services, max_body_bytes
        self._managers: dict[tuple[Key, str], asyncio.Future[StreamableHTTPSessionManager]] = {}
        self._opening = asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        wanted = request.path_params.get("profile", "")
        profile = await asyncio.to_thread(request.user.profile, self._services.vault, "mcp", wanted)
        manager = await self._manager(request.user, profile)
        await manager.handle_request(scope, receive, send)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _manager(self, key: Key, profile: str) -> StreamableHTTPSessionManager:
        async with self._opening:
            if (key, profile) not in self._managers:
                await self._open(key, profile)
        return await self._managers[key, profile]

    async def _open(self, key: Key, profile: str) -> None:
        services = self._services
        server = await asyncio.to_thread(
            build_server,
            services.vault,
            services.config,
            services.index,
            profile,
            client_of=_client_of,
            objection=KeyLimits(services, key).objection,
        )
        server.add_request_handler(
            "server/discover", types.RequestParams, partial(_discover, server)
        )
        manager = StreamableHTTPSessionManager(
            server,
            json_response=True,
            session_idle_timeout=_IDLE_SECONDS,
            max_request_body_size=self._max_body_bytes,
            max_sessions=_MAX_SESSIONS,
        )
        self._managers[key, profile] = ready = asyncio.get_running_loop().create_future()

        async def keep_running() -> None:
            async with manager.run():
                ready.set_result(manager)
                await asyncio.Event().wait()

        self._tasks.append(asyncio.create_task(keep_running()))


def _client_of(context: ServerRequestContext[Any, Request]) -> str:
    if not (request := context.request):
        return ""
    return request.headers.get("mcp-session-id") or request.query_params.get("client", "")


async def _discover(
    server: Server[Any], context: ServerRequestContext[Any, Request], params: object
) -> types.DiscoverResult:
    """Describe the server.

    The stateless protocol cannot tell clients apart, so one without a name is offered only the
    versions that open a session.
    """
    versions = MODERN_PROTOCOL_VERSIONS if _client_of(context) else HANDSHAKE_PROTOCOL_VERSIONS
    return types.DiscoverResult(
        supported_versions=list(versions),
        capabilities=server.get_capabilities(protocol_version=context.protocol_version),
        instructions=server.instructions,
    )
