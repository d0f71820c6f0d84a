"""The methods of the Agent Client Protocol, served on stdio until the editor disconnects."""

import asyncio
import logging
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, cast
from uuid import uuid4

import acp
from acp import schema
from acp.connection import StreamDirection, StreamEvent

from vaultos import __version__
from vaultos.config import Config
from vaultos.errors import NotFound, UsageError, VaultosError, describe
from vaultos.gateway.acp.agent_client import Block
from vaultos.gateway.acp.listing import list_page
from vaultos.gateway.acp.prompts import DOOR
from vaultos.gateway.acp.session import EditorThread
from vaultos.gateway.acp.stdio import Stdio
from vaultos.gateway.services import Services, open_services
from vaultos.runtime.session.pool import SessionPool
from vaultos.threads import allow_many_threads
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

_CODES: dict[type, int] = {UsageError: -32602, NotFound: -32002}
_FAILED = -32603


class AcpAgent:
    """The protocol's agent side. The SDK calls its methods by name, with a request's fields."""

    _editor: acp.Client

    def __init__(self, services: Services, profile: str | None, model: str | None) -> None:
        self._services, self._profile, self._model = services, profile, model
        self._client = ""  # the name that the editor gives itself
        # The editor says when a thread is over.
        self.pool: SessionPool[str, EditorThread] = SessionPool(retires=False)

    def on_connect(self, conn: acp.Client) -> None:
        self._editor = conn

    def observe(self, event: StreamEvent) -> None:
        """Send a session's commands once the response that names the session has gone out.

        An editor drops any update that comes before that.
        """
        result = event.message.get("result")
        is_reply = event.direction == StreamDirection.OUTGOING and isinstance(result, dict)
        if is_reply and result and (thread := self.pool.find(result.get("sessionId", ""))):
            thread.send_commands()

    async def initialize(
        self, client_info: schema.Implementation | None = None, **_: Any
    ) -> schema.InitializeResponse:
        self._client = client_info.name if client_info else ""
        abilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
            session_capabilities=schema.SessionCapabilities(
                list=schema.SessionListCapabilities(),
                resume=schema.SessionResumeCapabilities(),
                close=schema.SessionCloseCapabilities(),
            ),
        )
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=abilities,
            auth_methods=[],
            agent_info=schema.Implementation(name="vaultos", version=__version__),
        )

    async def new_session(
        self, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        with self._as_request_errors():
            self._ignore_mcp_servers(mcp_servers)
            id = uuid4().hex
            thread = self.pool.add(id, await self._new_thread(id, self._profile))
            self._services.state(DOOR).set(id, [thread.agent.profile.name, ""])
            return schema.NewSessionResponse(session_id=id, modes=await thread.modes())

    async def load_session(
        self, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        with self._as_request_errors():
            self._ignore_mcp_servers(mcp_servers)
            thread = await self._reopen(session_id)
            thread.view.replay(await thread.session.history())
            await thread.view.flush()
            return schema.LoadSessionResponse(modes=await thread.modes())

    async def resume_session(
        self, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        with self._as_request_errors():
            self._ignore_mcp_servers(mcp_servers)
            thread = await self._reopen(session_id)
            return schema.ResumeSessionResponse(modes=await thread.modes())

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        """List the vault's conversations, whichever folder the editor has open."""
        with self._as_request_errors():
            return await asyncio.to_thread(
                list_page, self._services, cwd or str(self._services.root), cursor
            )

    async def set_session_mode(
        self, session_id: str, mode_id: str, **_: Any
    ) -> schema.SetSessionModeResponse:
        with self._as_request_errors():
            await self._find_thread(session_id).switch(mode_id)
            return schema.SetSessionModeResponse()

    async def prompt(self, session_id: str, prompt: list[Block], **_: Any) -> schema.PromptResponse:
        with self._as_request_errors():
            return schema.PromptResponse(
                stop_reason=await self._find_thread(session_id).prompt(prompt)
            )

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self.pool.find(session_id):
            thread.cancel()

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        with self._as_request_errors():
            if thread := self.pool.take(session_id):
                thread.cancel()
                await thread.session.close()
            return schema.CloseSessionResponse()

    async def _new_thread(self, id: str, profile: str | None) -> EditorThread:
        agent = await asyncio.to_thread(self._services.agent, profile, DOOR, model=self._model)
        thread = EditorThread(self._services, self._editor, id, agent, self._client)
        await thread.read_commands()
        return thread

    def _find_thread(self, id: str) -> EditorThread:
        if not (thread := self.pool.find(id)):
            raise NotFound("That conversation is not open. Load it, or start a new one.")
        return thread

    async def _reopen(self, id: str) -> EditorThread:
        if thread := self.pool.find(id):
            thread.check_idle()
        else:
            if not (position := self._services.state(DOOR).get(id)):
                raise NotFound("This device knows no such conversation. Choose one from the list.")
            thread = await self._new_thread(id, position[0])
            try:
                if position[1]:
                    await thread.agent.resume(position[1])
            except BaseException:
                await thread.session.close()
                raise
            self.pool.add(id, thread)
        thread.save_position()
        await thread.read_commands()
        thread.send_commands()
        return thread

    def _ignore_mcp_servers(self, servers: Sequence[Any] | None) -> None:
        """Warn that the editor's MCP servers are not used.

        A project's settings can name them, and a cloned project must not choose what runs on this
        device.
        """
        if servers:
            names = ", ".join(server.name for server in servers)
            where = self._services.config.path
            log.warning(
                "The editor's MCP servers (%s) are not used. Set yours in %s.", names, where
            )

    @contextmanager
    def _as_request_errors(self) -> Iterator[None]:
        """Raise any error with its explanation as the message, which is all that editors show."""
        try:
            yield
        except Exception as error:
            message = describe(error)
            with suppress(VaultosError):  # config.toml itself may be what is wrong
                message = self._services.config.redact(message)
            raise acp.RequestError(_CODES.get(type(error), _FAILED), message) from error


async def serve_editor(
    vault: Vault, config: Config, profile: str | None, model: str | None
) -> None:
    stdio = Stdio()  # before any plugin is loaded
    signal.signal(signal.SIGTERM, lambda *_: stdio.end())
    allow_many_threads()
    with open_services(vault, config) as services:
        acp_agent = AcpAgent(services, profile, model)
        try:
            # The SDK answers "method not found" for the methods that AcpAgent lacks.
            await acp.run_agent(cast(acp.Agent, acp_agent), stdio, observers=[acp_agent.observe])
        finally:
            await acp_agent.pool.close(review=True)
