"""`/mcp`: the note tools over Streamable HTTP, with a server for each key and profile."""

import asyncio
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from vaultos.gateway.mcp import build_server
from vaultos.gateway.services import Services

_MAX_SESSIONS = 1000
_IDLE_SECONDS = 24 * 3600
_NO_NAME = "Open a session with `initialize`, or add ?client=NAME to the address."


class McpServers:
    """An ASGI app that passes each request to the MCP server of its key and profile."""

    def __init__(self, services: Services, max_body_bytes: int) -> None:
        self._services, self._max_body_bytes = services, max_body_bytes
        self._managers: dict[tuple[str, str], asyncio.Future[StreamableHTTPSessionManager]] = {}
        self._opening = asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        wanted = request.path_params.get("profile", "")
        profile = await asyncio.to_thread(request.user.profile, self._services.vault, "mcp", wanted)
        # The stateless protocol cannot tell clients apart. A client that is refused here falls back
        # to opening a session.
        if request.headers.get("mcp-method") == "server/discover" and not _name_of(request):
            await _no_discovery()(scope, receive, send)
        else:
            manager = await self._manager(request.user.name, profile)
            await manager.handle_request(scope, receive, send)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _manager(self, key: str, profile: str) -> StreamableHTTPSessionManager:
        async with self._opening:
            if (key, profile) not in self._managers:
                await self._open(key, profile)
        return await self._managers[key, profile]

    async def _open(self, key: str, profile: str) -> None:
        services = self._services
        server = await asyncio.to_thread(
            build_server,
            services.vault,
            services.config,
            services.index,
            profile,
            client_of=_client_of,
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
    return _name_of(context.request) if context.request else ""


def _name_of(request: Request) -> str:
    return request.headers.get("mcp-session-id") or request.query_params.get("client", "")


def _no_discovery() -> Response:
    error = {"code": types.METHOD_NOT_FOUND, "message": _NO_NAME}
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)
