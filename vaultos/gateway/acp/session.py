"""One thread in the editor: an agent, its running prompt, and which transcript it is in."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import acp
from acp import schema

from vaultos.agent.events import Event
from vaultos.errors import Conflict, VaultosError
from vaultos.gateway.acp.attached import DOOR, Block, read_prompt
from vaultos.gateway.acp.view import View
from vaultos.gateway.hub import Hub
from vaultos.profiles.profile import load_profile
from vaultos.runtime.commands import switching
from vaultos.runtime.commands.table import commands_of, is_command, run_command
from vaultos.skills.catalog import Catalog
from vaultos.vault.paths import title_of

_STOP_REASONS: dict[str, schema.StopReason] = {
    "length": "max_tokens",
    "refusal": "refusal",
    "interrupted": "cancelled",
    "max_steps": "max_turn_requests",
    "budget": "max_turn_requests",
    "repeating": "max_turn_requests",
}


class Session:
    def __init__(
        self, hub: Hub, editor: acp.Client, id: str, profile: str | None, model: str | None
    ) -> None:
        self._hub, self.id = hub, id
        self.agent = hub.agent(profile, DOOR, model=model)
        self.view = self.agent.person = View(editor, id, hub.vault, self.cancel)
        self._job: asyncio.Task[schema.StopReason] | None = None
        self._is_cancelled = False
        self._place = [self.agent.profile.name, ""]
        self._commands: list[schema.AvailableCommand] = []

    def modes(self) -> schema.SessionModeState:
        agent, modes = self.agent, []
        for name in switching.profiles(agent):
            try:
                about = load_profile(agent.vault, agent.config, name).description
            except VaultosError as error:
                about = f"Cannot be used: {error}"
            modes.append(schema.SessionMode(id=name, name=name, description=about))
        return schema.SessionModeState(current_mode_id=agent.profile.name, available_modes=modes)

    def announce(self, again: bool = False) -> None:
        """Tell the editor of the commands and skills, if they are not what it last heard."""
        table = commands_of(self.agent)
        found = [(c.name, c.description, c.argument) for c in table.values()]
        with suppress(VaultosError):  # the next prompt says what is wrong with the profile
            profile = load_profile(self.agent.vault, self.agent.config, self.agent.profile.name)
            own = Catalog(self.agent.vault.scoped(profile.scope), profile.name).by_name.values()
            found += [(s.name, s.description, "[text]") for s in own if s.name not in table]
        commands = [_command(*each) for each in found]
        if again or commands != self._commands:
            self._commands = commands
            self.view.send(schema.AvailableCommandsUpdate(available_commands=commands))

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
        if self._job:
            raise Conflict("A turn is still running. Wait for it, or stop it.")

    async def switch(self, profile: str) -> None:
        self.check_idle()
        had_begun, before = bool(self.agent.session), self.agent.profile.name
        said = (await run_command(self.agent, f"/profile {profile}")).text
        if had_begun and self.agent.profile.name != before:
            self.view.show(said)  # the thread still shows what this profile has not heard
        await self._settle()

    async def prompt(self, blocks: Sequence[Block]) -> schema.StopReason:
        while self._job and self._is_cancelled:
            await asyncio.sleep(0.01)
        if self._job:
            return await self._beside(blocks)
        self._is_cancelled = False
        self._job = job = asyncio.create_task(self._answer(blocks))
        try:
            await asyncio.wait([job])
        except asyncio.CancelledError:  # the request was withdrawn, or the editor has gone
            self.cancel()
            await asyncio.wait([job])
            raise
        finally:
            try:
                await self._settle()
            finally:
                self._job = None
        if job.cancelled():
            return "cancelled"
        error = job.exception()
        return "cancelled" if self._is_cancelled and error else job.result()

    def cancel(self) -> None:
        if self._job and not self._is_cancelled:
            self._is_cancelled = True
            if not self.agent.busy:  # a slow command, or the wait for a delegate
                self._job.cancel()
            self.agent.interrupt()

    async def close(self) -> None:
        self.cancel()
        while self._job:
            await asyncio.sleep(0.01)
        try:
            await self.agent.close()
        finally:
            self.view.close()

    async def _answer(self, blocks: Sequence[Block]) -> schema.StopReason:
        agent, hub = self.agent, self._hub
        profile = load_profile(hub.vault, hub.config, agent.profile.name)  # as SOUL.md is now
        prompt = await asyncio.to_thread(read_prompt, hub, profile, blocks)
        for reason in prompt.left_out:
            self.view.show(reason)
        result = await run_command(agent, prompt.text, self._hear)
        self.view.show(result.text)
        if result.send is None:
            return "end_turn"
        images, context = [*result.images, *prompt.images], [*result.context, *prompt.context]
        answer = await agent.ask(result.send, self._hear, images, context)
        self.view.conclude(answer)
        # The protocol lets an agent speak only during a prompt, so that waits for the delegates.
        while answer.ending != "interrupted" and not self._is_cancelled:
            if not await agent.wait_for_report():
                break
            self.view.part()
            answer = await agent.ask("", self._hear)
            self.view.conclude(answer)
        return "cancelled" if self._is_cancelled else _STOP_REASONS.get(answer.ending, "end_turn")

    async def _beside(self, blocks: Sequence[Block]) -> schema.StopReason:
        """A second prompt during a turn steers it, or is one of the commands that may run then."""
        texts = [block.text for block in blocks if isinstance(block, schema.TextContentBlock)]
        text = "\n".join(texts)
        if len(texts) < len(blocks) or not self.agent.busy or not text.strip():
            self.check_idle()
        if is_command(self.agent, text):
            self.view.show((await run_command(self.agent, text, self._hear)).text)
            await self.view.flush()
        elif not self.agent.steer(text):
            self.check_idle()
        return "end_turn"

    def _hear(self, event: Event) -> None:
        self.note_place()  # at once, so that a first turn that is killed can still be loaded
        self.view.hear(event)

    async def _settle(self) -> None:
        self.view.end_turn()
        self.note_place()
        self.announce()
        await self.view.flush()


def _command(name: str, description: str, argument: str) -> schema.AvailableCommand:
    hint = schema.UnstructuredCommandInput(hint=argument.strip("[]"))
    takes = schema.AvailableCommandInput(hint) if argument else None
    return schema.AvailableCommand(name=name, description=description, input=takes)
