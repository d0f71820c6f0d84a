"""The client's connection to one MCP server."""

import asyncio
import logging
import os
import re
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any, Literal, TextIO, TypeVar, cast

import httpx2
import mcp_types
from mcp import Client, StdioServerParameters
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)

from vaultos import __version__
from vaultos.agent.messages import Json
from vaultos.config import Config
from vaultos.config.redaction import REDACTED, is_credential
from vaultos.errors import ConfigError, VaultosError
from vaultos.tools.mcp.oauth import Account
from vaultos.tools.mcp.settings import ServerSettings

Result = TypeVar("Result")

MAX_PAGES = 100

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_CONNECTION_LOST = (ConnectionClosedError, SessionNotFoundError)

# The SDK logs tracebacks that quote whatever a server sent. Failures reach the caller anyway.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)


class Connection:
    """A connection to one MCP server. It connects on first use, and again after a loss."""

    def __init__(self, name: str, settings: ServerSettings, config: Config) -> None:
        if bool(settings.command) == bool(settings.url):
            raise ConfigError(f"{settings.where}: set either 'command' or 'url'.")
        self.name, self.settings, self._config = name, settings, config
        self.account = Account(name, settings, config) if settings.may_sign_in else None
        self._secrets: set[str] = set()
        self._lock = asyncio.Lock()
        self._client: Client | None = None
        self._task: asyncio.Task[None] | None = None
        self._stop = asyncio.Event()
        self._failure_detail = ""  # of a server that failed: its stderr, or its HTTP status

    async def list_tools(self) -> list[mcp_types.Tool]:
        return await self._request(self._list_all, "list")

    async def call(self, name: str, arguments: Json, read_only: bool) -> mcp_types.CallToolResult:
        if not read_only:
            # Find a dead connection now. Afterwards, nobody can tell whether the call arrived.
            await self._request(Client.list_tools, "list")
        return await self._request(
            lambda c: c.call_tool(name, arguments), "read" if read_only else "write"
        )

    async def close(self) -> None:
        async with self._lock:
            await self._disconnect()

    def redact(self, text: str) -> str:
        tokens = self.account.store.seen if self.account else ()
        for secret in sorted(self._secrets.union(tokens), key=len, reverse=True):
            text = text.replace(secret, REDACTED)
        return self._config.redact(text)

    async def _list_all(self, client: Client) -> list[mcp_types.Tool]:
        tools, cursor = [], None
        for _ in range(MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                return tools
        raise self._error(f"lists more than {MAX_PAGES} pages of tools.")

    async def _request(
        self,
        request: Callable[[Client], Awaitable[Result]],
        kind: Literal["list", "read", "write"],
        is_repeat: bool = False,
    ) -> Result:
        client = await self._connected()
        seconds = self.settings.connect_timeout if kind == "list" else self.settings.timeout
        caution = (
            " It may have had its effect: check before repeating it." if kind == "write" else ""
        )
        try:
            async with asyncio.timeout(seconds):
                return await request(client)
        except (TimeoutError, RequestTimeoutError) as error:
            if kind == "list":  # it is stuck; after a slow call, it may keep its state
                await self._drop(client)
            raise self._error(f"did not answer within {seconds:g} s.{caution}") from error
        except OAuthError as error:
            raise self._oauth_error(error) from error
        except _CONNECTION_LOST as error:
            await self._drop(client)
            if is_repeat or kind == "write":
                raise self._error(f"closed the connection.{caution}") from error
        except (MCPError, ValueError, RuntimeError) as error:
            raise self._error(f"failed: {error}.{caution}") from error
        return await self._request(request, kind, is_repeat=True)

    async def _connected(self) -> Client:
        async with self._lock:
            if self._client and self._task and not self._task.done():
                return self._client
            await self._disconnect()
            self._stop, self._failure_detail = asyncio.Event(), ""
            ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
            self._task = task = asyncio.create_task(self._keep_open(ready, self._stop))
            try:
                either: list[asyncio.Future[Any]] = [ready, task]
                await asyncio.wait(
                    either,
                    timeout=self.settings.connect_timeout,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                if ready.done():
                    self._client = ready.result()
                    return self._client
                failure = task.exception() if task.done() else None
            finally:
                if not self._client:
                    await self._disconnect()
        while isinstance(failure, BaseExceptionGroup):
            failure = failure.exceptions[0]
        if isinstance(failure, VaultosError):
            raise failure
        if isinstance(failure, OAuthError):
            raise self._oauth_error(failure) from failure
        cause = (
            f"no answer within {self.settings.connect_timeout:g} s" if failure is None else failure
        )
        raise self._error(
            f"could not be reached: {str(cause) or repr(cause)}. Check {self.settings.where}."
            f"\n{self._failure_detail}"
        )

    async def _keep_open(self, ready: "asyncio.Future[Client]", stop: asyncio.Event) -> None:
        """Open the connection, and hold it open until `stop` is set.

        It has a task of its own, because the SDK's context must be left by the task that entered
        it.
        """
        async with AsyncExitStack() as stack:
            transport = await (self._http if self.settings.url else self._stdio)(stack)
            about = mcp_types.Implementation(name="vaultos", version=__version__)
            # Accept a result that breaks its schema: nothing else says what the call did.
            client = Client(transport, client_info=about, cache=None, validate_tool_results=False)
            ready.set_result(await stack.enter_async_context(client))
            await stop.wait()

    async def _drop(self, client: Client) -> None:
        async with self._lock:
            if self._client is client:
                await self._disconnect()

    async def _disconnect(self) -> None:
        if task := self._task:
            if not self._client and not self._stop.is_set():
                task.cancel()
            self._client = None
            self._stop.set()
            # Not `await task`: cancelling the caller must not cut the server's shutdown short.
            await asyncio.wait([task])
            self._task = None
            if not task.cancelled():
                task.exception()  # how a lost connection ended is of no further use

    async def _stdio(self, stack: AsyncExitStack) -> Any:
        parameters = StdioServerParameters(
            command=os.path.expanduser(self.settings.command),
            args=[os.path.expanduser(argument) for argument in self.settings.args],
            env=self._expanded(self.settings.env),
            cwd=os.path.expanduser(self.settings.cwd),
        )
        errors = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

        @stack.callback
        def keep_stderr() -> None:
            errors.seek(max(errors.seek(0, os.SEEK_END) - 20_000, 0))
            self._failure_detail = self.redact(errors.read().decode(errors="replace"))[-500:]

        return stdio_client(parameters, errlog=cast(TextIO, errors))

    async def _http(self, stack: AsyncExitStack) -> Any:
        url, headers = self.settings.url, self._expanded(self.settings.headers)
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise ConfigError(f"{self.settings.where}: each header must be one line of ASCII.")
        auth = self.account.auth if self.account else None
        if self.settings.transport == "sse":
            return sse_client(url, headers, timeout=self.settings.connect_timeout, auth=auth)

        async def keep_status(response: httpx2.Response) -> None:
            if response.is_error:
                self._failure_detail = (
                    f"It answered {response.status_code} {response.reason_phrase}."
                )

        http = httpx2.AsyncClient(
            headers=headers,
            auth=auth,
            timeout=max(self.settings.timeout, self.settings.connect_timeout) + 5,
            event_hooks={"response": [keep_status]},
        )
        await stack.enter_async_context(http)
        return streamable_http_client(url, http_client=http, keep_open_on_network_error=True)

    def _expanded(self, table: dict[str, object]) -> dict[str, str]:
        """A table of the settings, with each ${NAME} replaced from the environment or .env."""

        def secret(match: re.Match[str]) -> str:
            if not (value := self._config.secret(match[1])):
                raise ConfigError(
                    f"{self.settings.where} needs {match[1]}. Set it in {self._config.env_path}."
                )
            if is_credential(value) and match[1] not in DEFAULT_INHERITED_ENV_VARS:
                self._secrets.add(value)
            return value

        texts = {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in table.items()}
        return {name: _VARIABLE.sub(secret, text) for name, text in texts.items()}

    def _oauth_error(self, error: OAuthError) -> VaultosError:
        assert self.account
        return self._error(self.account.explain(error))

    def _error(self, text: str) -> VaultosError:
        if url := self.settings.url:  # some services put a key in it
            text = text.replace(url, "its address")
        return VaultosError(self.redact(f"The MCP server '{self.name}' {text}".strip()))
