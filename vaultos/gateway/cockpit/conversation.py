"""One conversation in the cockpit: its session, and the timeline that pages read."""

import asyncio
from collections.abc import Sequence

from vaultos.agent.messages import Context
from vaultos.errors import Conflict, UsageError
from vaultos.gateway.cockpit.timeline import Timeline
from vaultos.gateway.http.settings import Key
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.table import commands_of, is_command
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.session.events import SessionEvent
from vaultos.runtime.session.questions import Asked
from vaultos.runtime.session.session import Session
from vaultos.runtime.session.user_input import UserInput


class CockpitChat:
    """An open conversation. It goes on with no page watching, so a phone may fall asleep."""

    def __init__(self, agent: Agent, key: Key) -> None:
        self.agent, self.key = agent, key
        self.timeline = Timeline()
        commands = commands_of(agent.extensions)
        # These ignore the key's limits; the page's own routes check them.
        if key.allowed_profiles is not None:
            commands = {name: each for name, each in commands.items() if not each.owner_only}
        self.session = Session(agent, self._on_event, commands=commands, attended=True)

    @property
    def status(self) -> str:
        """One of "asking", "working" and "", for the list of conversations."""
        return "asking" if self.session.question else "working" * self.session.active

    async def send(self, text: str) -> None:
        """Send a message, or answer the open question if the text is an answer to it."""
        if not text.strip():
            raise UsageError("The message is empty.")
        question = self.session.question
        reply = question.read(text) if question else ""
        is_answer = bool(reply) and not await asyncio.to_thread(self._is_command, text)
        if not (question and is_answer and question.answer(reply)):
            self.session.send(UserInput(Prompt(text)))

    def check_takes_images(self, text: str) -> None:
        """Raise if images cannot be sent now. Call it first, so that a refusal saves nothing."""
        if not self.agent.model_name:
            raise UsageError("An image needs a model, and none is set. Run `vaultos init`.")
        if self.session.working:
            raise Conflict("An image cannot join a running turn. Wait for it, or stop it.")
        if self._is_command(text):
            raise UsageError("An image cannot go with a command. Remove one or the other.")

    def send_images(self, text: str, images: Sequence[str]) -> None:
        text = text.strip() or "(image)"  # a turn needs text, which also names its transcript
        saved = [Context("attachment", f"Saved as {path}", outside=True) for path in images]
        self.session.send(UserInput(Prompt(text, images, saved), literal=True))

    def reply(self, item: int, text: str) -> None:
        if not self.session.answer(self.timeline.question_at(item), text):
            raise Conflict("That question is no longer open.")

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
