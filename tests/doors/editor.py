"""The driver for `vaultos acp`: an editor made of the official client."""

import asyncio
import socket

import acp
from acp import schema

from tests.doors.door import Door
from tests.gateway.acp.editor import Editor


class _Editor(Editor):
    """It leaves a request for permission open until the test answers it."""

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        self.choice = asyncio.get_running_loop().create_future()
        kind = await self.choice
        chosen = next(option.option_id for option in options if option.kind == kind)
        outcome = schema.AllowedOutcome(outcome="selected", option_id=chosen)
        return schema.RequestPermissionResponse(outcome=outcome)


class Acp(Door):
    says_on_stop = "cancelled"

    def __init__(self, *parts):
        super().__init__(*parts)
        self._id, self._endings = None, []

    async def start(self):
        ours, theirs = socket.socketpair()
        with theirs:
            self.launch("acp", stdin=theirs.fileno(), stdout=theirs.fileno())
        reader, self._writer = await asyncio.open_connection(sock=ours)
        self._editor = editor = _Editor(self.vault.root)
        editor.agent = acp.connect_to_agent(editor, self._writer, reader)
        await editor.agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        if self._id:
            await editor.load(self._id)
        else:
            self._id = await editor.new()

    async def say(self, text):
        self.spawn(self._prompt(text))

    def shown(self):
        asked = [call.model_dump_json() for call in self._editor.asked]
        return "\n".join([self._editor.text(self._id), *asked, *self._endings])

    async def stop(self):
        await self._editor.agent.cancel(session_id=self._id)

    async def choose(self, yes):
        if not self._editor.choice.cancelled():  # or the agent has withdrawn the request
            self._editor.choice.set_result("allow_once" if yes else "reject_once")

    async def ask_elsewhere(self, text):
        await self._editor.say(id := await self._editor.new(), text)
        return await self.until(lambda: self._editor.text(id))

    async def end(self):
        await self._hang_up()
        await self.until(self.process.has_ended)

    async def kill(self):
        await super().kill()
        await self._hang_up()

    async def _prompt(self, text):
        try:
            self._endings.append(await self._editor.say(self._id, text))
        except acp.RequestError as error:
            self._endings.append(f"Error: {error}")

    async def _hang_up(self):
        await self._editor.agent.close()
        self._writer.close()
