"""One conversation in the cockpit: its session, and the timeline that pages read."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress

from vaultos.agent.messages import Context
from vaultos.errors import Conflict, NotFound, UsageError, VaultosError
from vaultos.gateway.cockpit.message_notes import AttachedNotes, Editor
from vaultos.gateway.cockpit.timeline import Timeline
from vaultos.gateway.http.settings import Key
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.table import commands_of, is_command, split_command
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.session.events import Finished, SessionEvent
from vaultos.runtime.session.questions import Asked
from vaultos.runtime.session.session import Session
from vaultos.runtime.session.user_input import UserInput
from vaultos.runtime.store import State
from vaultos.runtime.transcripts import transcript_lock
from vaultos.vault.journal import Journal


class CockpitChat:
    """An open conversation. It goes on with no page watching, so a phone may fall asleep."""

    def __init__(self, agent: Agent, key: Key, models: State) -> None:
        """`models` keeps what /model chose in each transcript, for when it is opened again."""
        self.agent, self.key, self._models = agent, key, models
        agent.model = models.get(agent.session, "")
        agent.keeps_passages = True
        self.timeline = Timeline()
        self._in_order = asyncio.Lock()
        self._open_note = ""  # in Obsidian, at the last message
        commands = commands_of(agent.extensions)
        # These ignore the key's limits; the page's own routes check them.
        if key.allowed_profiles is not None:
            commands = {name: each for name, each in commands.items() if not each.owner_only}
        self.session = Session(
            agent, self._on_event, commands=commands, attended=True, keeps_commands=True
        )

    @property
    def status(self) -> str:
        """One of "asking", "working" and "", for the list of conversations."""
        return "asking" if self.session.question else "working" * self.session.active

    async def send(self, text: str, editor: Editor, images: Sequence[str] = ()) -> None:
        """Send a message, or answer the open question if the text is an answer to it."""
        if not (text.strip() or images):
            raise UsageError("The message is empty.")
        async with self._in_order:
            question = self.session.question
            reply = question.read(text) if question and not images else ""
            is_answer = bool(reply) and not await asyncio.to_thread(self._is_command, text)
            if not (question and is_answer and question.answer(reply)):
                await self._catch_up()
                self.session.send(await asyncio.to_thread(self._message, text, editor, images))

    async def refresh(self) -> None:
        """Take in what has happened elsewhere: a model was set, a turn was added or undone."""
        async with self._in_order:
            await self._catch_up()
        if turns := [item["turn"] for item in self.timeline.items if item["kind"] == "end"]:
            self.timeline.set_states(await asyncio.to_thread(self._states, turns))

    def check_takes_images(self, text: str) -> None:
        """Raise if images cannot be sent now. Call it first, so that a refusal saves nothing."""
        if not self.agent.model_name:
            raise UsageError("An image needs a model, and none is set. Run `vaultos init`.")
        if self.session.working:
            raise Conflict("An image cannot join a running turn. Wait for it, or stop it.")
        if self._is_command(text):
            raise UsageError("An image cannot go with a command. Remove one or the other.")

    def reply(self, item: int, text: str) -> None:
        if not self.session.answer(self.timeline.question_at(item), text):
            raise Conflict("That question is no longer open.")

    async def _catch_up(self) -> None:
        if self.key.allowed_profiles is not None and await asyncio.to_thread(self._is_private):
            raise NotFound("That conversation has been closed. Open it again.")
        if not self.session.working:
            with suppress(VaultosError):  # the next turn says what is wrong
                await asyncio.to_thread(self.agent.refresh)
                await self.session.catch_up()

    def _is_private(self) -> bool:
        with suppress(VaultosError):
            return bool(self.agent.transcript and self.agent.transcript.note().private)
        return False

    def _states(self, turns: Sequence[str]) -> Mapping[str, str]:
        return Journal(self.agent.vault, self.agent.config).states(filter(None, turns))

    def _message(self, text: str, editor: Editor, images: Sequence[str]) -> UserInput:
        is_for_model = split_command(text)[0] not in self.session.commands
        if is_for_model and self.agent.session and not self.session.working:
            # Refused now if the terminal has a turn running, so that the words return to the box.
            with transcript_lock(self.agent.vault, self.agent.config, self.agent.session):
                pass
        context = [Context("attachment", f"Saved as {path}", outside=True) for path in images]
        notices: list[str] = []
        if is_for_model and self.agent.model_name and (editor.path or "[" in text):
            notes = AttachedNotes(self.agent)
            # With nothing attached, a message can steer the running turn, which knows that note.
            is_known = self.session.working and editor.path == self._open_note
            if editor.path and (editor.selection.strip() or not is_known):
                notes.add_editor(editor)
            notes.add_mentions(text)
            context, notices, self._open_note = context + notes.context, notes.notices, editor.path
        text = text if text.strip() else "(image)"  # a turn needs text, which names its transcript
        return UserInput(Prompt(text, images, context), literal=bool(images), notices=notices)

    def _is_command(self, text: str) -> bool:
        return is_command(self.agent, text, self.session.commands)

    def _on_event(self, event: SessionEvent) -> None:
        if isinstance(event, Asked) and self.key.allowed_profiles is not None:
            request = event.question.approval
            if request and request.becomes_proposal:
                # Its diff may reach past the key's scope. Left unanswered it becomes a proposal,
                # whose routes check that.
                event.question.answer(None)
                return
        self.timeline.show(event)
        session, model = self.agent.session, self.agent.model
        if isinstance(event, Finished) and session and self._models.get(session, "") != model:
            self._models.set(session, model)
