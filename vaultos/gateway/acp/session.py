"""One thread in the editor: its session, its running prompts, and which transcript it is in."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import acp
from acp import schema

from vaultos.errors import Conflict, VaultosError
from vaultos.gateway.acp.attached import DOOR, Block, read_prompt
from vaultos.gateway.acp.view import View
from vaultos.gateway.hub import Hub
from vaultos.profiles.profile import load_profile
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands import switching
from vaultos.runtime.commands.table import commands_of, with_skills
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.session.events import CommandOutput, SessionEvent
from vaultos.runtime.session.session import Session
from vaultos.runtime.session.user_input import UserInput
from vaultos.vault.paths import title_of

_STOP_REASONS: dict[str, schema.StopReason] = {
    "length": "max_tokens",
    "refusal": "refusal",
    "interrupted": "cancelled",
    "max_steps": "max_turn_requests",
    "budget": "max_turn_requests",
    "repeating": "max_turn_requests",
}


class EditorThread:
    """What the protocol calls a session. Its id stays through /new, /resume and /branch."""

    def __init__(self, hub: Hub, editor: acp.Client, id: str, agent: Agent) -> None:
        self._hub, self.id, self.agent = hub, id, agent
        commands = commands_of(agent.extensions)
        self.session = Session(agent, self._show, commands=commands, attended=True)
        self.view = View(editor, id, hub.vault, self.cancel)
        self._cancels = 0  # so that a prompt knows whether one came since it began
        self._stopping: asyncio.Task[None] | None = None  # ends with the latest cancelled turn
        self._reading = asyncio.Lock()  # keeps prompts in their order
        self._quiet: UserInput | None = None  # one whose output is not shown
        self._place = [agent.profile.name, ""]
        self._commands: list[schema.AvailableCommand] = []

    async def modes(self) -> schema.SessionModeState:
        """The profiles, which the editor offers as modes."""
        return await asyncio.to_thread(self._modes)

    def _modes(self) -> schema.SessionModeState:
        agent, modes = self.agent, []
        for name in switching.profiles(agent):
            try:
                about = load_profile(agent.vault, agent.config, name).description
            except VaultosError as error:
                about = f"Cannot be used: {error}"
            modes.append(schema.SessionMode(id=name, name=name, description=about))
        return schema.SessionModeState(current_mode_id=agent.profile.name, available_modes=modes)

    async def read_commands(self) -> bool:
        """Read the commands and skills again. Returns whether they have changed."""
        found = list(self.session.commands.values())
        with suppress(VaultosError):  # the next prompt says what is wrong with the profile
            found = await asyncio.to_thread(with_skills, self.agent, self.session.commands)
        commands = [_command(each.name, each.description, each.argument) for each in found]
        before, self._commands = self._commands, commands
        return commands != before

    def announce(self) -> None:
        """Tell the editor of the commands and skills."""
        self.view.send(schema.AvailableCommandsUpdate(available_commands=self._commands))

    def note_place(self) -> None:
        """An editor keeps only the id, which it got before there was a transcript."""
        profile, path = place = [self.agent.profile.name, self.agent.session]
        if place == self._place:
            return
        self._hub.state(DOOR).set(self.id, place)
        if profile != self._place[0]:
            self.view.send(schema.CurrentModeUpdate(current_mode_id=profile))
        if path:
            self.view.send(schema.SessionInfoUpdate(title=title_of(path)))
        self._place = place

    def check_idle(self) -> None:
        if self.session.active:
            raise Conflict("A turn is still running. Wait for it, or stop it.")

    async def switch(self, profile: str) -> None:
        self.check_idle()
        message = UserInput(Prompt(f"/profile {profile}"))
        # A word is due only if the thread still shows what the new profile has not heard.
        is_news = self.agent.session and profile.lower() != self.agent.profile.name.lower()
        self._quiet = None if is_news else message
        try:
            await self.session.ask(message)
        finally:
            await self._settle()

    async def prompt(self, blocks: Sequence[Block]) -> schema.StopReason:
        """It stays open for the delegates: the protocol lets an agent speak only during one."""
        cancels = self._cancels
        try:
            async with self._reading:
                if self._stopping:  # or the cancelled prompt would stay open through this one
                    await asyncio.wait([self._stopping])
                prompt, left_out = await asyncio.to_thread(self._read, blocks)
            for reason in left_out:
                self.view.show(reason)
            answers = await self.session.ask(UserInput(prompt)) if cancels == self._cancels else []
        except Exception:
            if cancels == self._cancels:
                raise
        finally:
            await self._settle()
        if cancels != self._cancels:
            return "cancelled"
        return _STOP_REASONS.get(answers[-1].ending, "end_turn") if answers else "end_turn"

    def cancel(self) -> None:
        self._cancels += 1
        self.session.stop()
        self._stopping = asyncio.create_task(self.session.wait())

    def _read(self, blocks: Sequence[Block]) -> tuple[Prompt, list[str]]:
        hub = self._hub
        profile = load_profile(hub.vault, hub.config, self.agent.profile.name)  # as SOUL.md is now
        return read_prompt(hub, profile, blocks)

    def _show(self, event: SessionEvent) -> None:
        self.note_place()  # at once, so that a first turn that is killed can still be loaded
        if not (isinstance(event, CommandOutput) and self._quiet and event.message is self._quiet):
            self.view.hear(event)

    async def _settle(self) -> None:
        if not self.session.working:
            self.view.end_prompt()
        if await self.read_commands():
            self.announce()
        await self.view.flush()


def _command(name: str, description: str, argument: str) -> schema.AvailableCommand:
    hint = schema.UnstructuredCommandInput(hint=argument.strip("[]"))
    takes = schema.AvailableCommandInput(hint) if argument else None
    return schema.AvailableCommand(name=name, description=description, input=takes)
