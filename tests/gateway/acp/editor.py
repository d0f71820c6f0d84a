"""An editor made of the official client, which runs the real `vaultos acp`."""

import asyncio
import os
from contextlib import asynccontextmanager

import acp
from acp import schema

from tests.warm import vaultos_command


def text(words):
    return schema.TextContentBlock(text=words)


def link(uri):
    return schema.ResourceContentBlock(name="a file", uri=uri)


def embedded(uri, words):
    resource = schema.TextResourceContents(uri=uri, text=words)
    return schema.EmbeddedResourceContentBlock(resource=resource)


def image(data, uri=None):
    return schema.ImageContentBlock(data=data, mime_type="image/png", uri=uri)


class Editor:
    """An ACP client that records the updates and questions that it is sent."""

    def __init__(self, root):
        self.root = root
        self.updates, self.asked, self.choices = [], [], []
        self.agent = self.process = self.hello = None

    async def session_update(self, session_id, update, **_):
        self.updates.append((session_id, update))

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append((tool_call, options))
        choice = self.choices.pop(0)
        if isinstance(choice, Exception):
            raise choice
        if choice is None:
            await self.agent.cancel(session_id=session_id)
            outcome = schema.DeniedOutcome(outcome="cancelled")
        else:
            option = next(option for option in options if option.name == choice)
            outcome = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)

    async def new(self, servers=()):
        reply = await self.agent.new_session(cwd=str(self.root), mcp_servers=list(servers))
        return reply.session_id

    async def load(self, id):
        return await self.agent.load_session(cwd=str(self.root), session_id=id, mcp_servers=[])

    async def say(self, id, *blocks):
        blocks = [text(b) if isinstance(b, str) else b for b in blocks]
        return (await self.agent.prompt(session_id=id, prompt=blocks)).stop_reason

    def of(self, id, kind):
        return [u for session, u in self.updates if session == id and u.session_update == kind]

    def text(self, id, kind="agent_message_chunk"):
        return "".join(u.content.text for u in self.of(id, kind) if u.content.type == "text")

    def calls(self, id):
        """Each tool call as it stands after its updates, without those of recall."""
        calls = {u.tool_call_id: u.model_copy() for u in self.of(id, "tool_call")}
        for update in self.of(id, "tool_call_update"):
            for field in ("status", "content", "locations"):
                if (value := getattr(update, field)) is not None:
                    setattr(calls[update.tool_call_id], field, value)
        return [call for call in calls.values() if not call.title.startswith("recall")]


@asynccontextmanager
async def editor_on(vault, *arguments, name="editor"):
    editor, log = Editor(vault.root), vault.root.parent / "acp.log"
    command = (*vaultos_command(), "acp", "--vault", str(vault.root), *arguments)
    with log.open("wb") as errors:
        options = {"stderr": errors, "limit": 2**24, "shutdown_timeout": 60}
        spawned = acp.spawn_agent_process(
            editor, *command, env=os.environ, transport_kwargs=options
        )
        async with asyncio.timeout(240), spawned as (editor.agent, editor.process):
            editor.hello = await editor.agent.initialize(
                protocol_version=acp.PROTOCOL_VERSION,
                client_info=schema.Implementation(name=name, version="1"),
            )
            yield editor
    editor.errors = log.read_text()
    assert "Traceback" not in editor.errors, editor.errors
