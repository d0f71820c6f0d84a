"""One thread in the editor: its session, its running prompts, and which transcript it is in."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import acp
from acp import schema

from vaultos.errors import Conflict, VaultosError
from vaultos.gateway.acp.agent_client import Block
from vaultos.gateway.acp.prompts import DOOR, read_prompt
from vaultos.gateway.acp.view import EditorView
from vaultos.gateway.services import Services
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
    """One conversation in the editor, which the protocol calls a session.

    Its id stays the same through /new, /resume and /branch.
    """

    def __init__(
        self, services: Services, editor: acp.Client, id: str, agent: Agent, client: str
    ) -> None:
        self._client = client
        self._services, self.id, self.agent = services, id, agent
        commands = commands_of(agent.extensions)
        self.session = Session(agent, self._on_event, commands=commands, attended=True)
        self.view = EditorView(editor, id, services.vault, self.cancel, client)
        self._cancels = 0  # so that a prompt knows whether one came since it began
        self._stopping: asyncio.Task[None] | None = None  # ends with the latest cancelled turn
        self._reading = asyncio.Lock()  # keeps prompts in their order
        self._silent_command: UserInput | None = None  # its output is not shown
        self._position = [agent.profile.name, ""]
        self._commands: list[schema.AvailableCommand] = []

    async def modes(self) -> schema.SessionModeState:
        """Return the profiles, which the editor offers as modes."""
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

    def send_commands(self) -> None:
        """Tell the editor of the commands and skills."""
        self.view.send(schema.AvailableCommandsUpdate(available_commands=self._commands))

    def save_position(self) -> None:
        """Store which profile and transcript this id stands for, and tell the editor of a change.

        An editor keeps only the id, which it got before there was a transcript.
        """
        profile, path = position = [self.agent.profile.name, self.agent.session]
        if position == self._position:
            return
        self._services.state(DOOR).set(self.id, position)
        if profile != self._position[0]:
            self.view.send(schema.CurrentModeUpdate(current_mode_id=profile))
        if path:
            self.view.send(schema.SessionInfoUpdate(title=title_of(path)))
        self._position = position

    def check_idle(self) -> None:
        if self.session.active:
            raise Conflict("A turn is still running. Wait for it, or stop it.")

    async def switch(self, profile: str) -> None:
        self.check_idle()
        message = UserInput(Prompt(f"/profile {profile}"))
        # Show the command's output only if the thread still displays a conversation that the new
        # profile has not seen.
        should_show = self.agent.session and profile.lower() != self.agent.profile.name.lower()
        self._silent_command = None if should_show else message
        try:
            await self.session.ask(message)
        finally:
            await self._finish_prompt()

    async def prompt(self, blocks: Sequence[Block]) -> schema.StopReason:
        """Run a prompt, and return why it stopped.

        It also waits for delegates, because the protocol lets an agent speak only during a prompt.
        """
        cancels = self._cancels
        try:
            async with self._reading:
                if self._stopping:  # or the cancelled prompt would stay open through this one
                    await asyncio.wait([self._stopping])
                prompt, left_out = await asyncio.to_thread(self._read, blocks)
            for reason in left_out:
                self.view.show_paragraph(reason)
            answers = await self.session.ask(UserInput(prompt)) if cancels == self._cancels else []
        except Exception:
            if cancels == self._cancels:
                raise
        finally:
            await self._finish_prompt()
        if cancels != self._cancels:
            return "cancelled"
        return _STOP_REASONS.get(answers[-1].ending, "end_turn") if answers else "end_turn"

    def cancel(self) -> None:
        self._cancels += 1
        self.session.stop()
        self._stopping = asyncio.create_task(self.session.wait())

    def _read(self, blocks: Sequence[Block]) -> tuple[Prompt, list[str]]:
        services = self._services
        profile = load_profile(
            services.vault, services.config, self.agent.profile.name
        )  # as SOUL.md is now
        return read_prompt(services, profile, blocks, self._client)

    def _on_event(self, event: SessionEvent) -> None:
        self.save_position()  # at once, so that a first turn that is killed can still be loaded
        if not (
            isinstance(event, CommandOutput)
            and self._silent_command
            and event.message is self._silent_command
        ):
            self.view.show(event)

    async def _finish_prompt(self) -> None:
        if not self.session.working:
            self.view.end_prompt()
        if await self.read_commands():
            self.send_commands()
        await self.view.flush()


def _command(name: str, description: str, argument: str) -> schema.AvailableCommand:
    hint = schema.UnstructuredCommandInput(hint=argument.strip("[]"))
    takes = schema.AvailableCommandInput(hint) if argument else None
    return schema.AvailableCommand(name=name, description=description, input=takes)
