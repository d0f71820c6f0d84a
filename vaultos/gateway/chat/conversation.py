"""One chat or topic as a door: its messages go to a Session, whose events become replies."""

import asyncio
import logging
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

from vaultos.agent.events import Notice
from vaultos.errors import VaultosError
from vaultos.gateway.chat import commands
from vaultos.gateway.chat.agent import ChatAgent
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.chat.inbox import InboxItem
from vaultos.gateway.chat.prompts import build_prompt, may_steer
from vaultos.gateway.chat.questions import ChatQuestions
from vaultos.gateway.chat.turn_progress import TurnProgress
from vaultos.gateway.chat.voice import speak_reply
from vaultos.gateway.messages import Chat
from vaultos.gateway.outbox import Origin, RecentDeliveries
from vaultos.runtime.agent import Agent
from vaultos.runtime.answer import Answer
from vaultos.runtime.commands.command import paragraphs
from vaultos.runtime.failures import explain
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.session.events import (
    CommandOutput,
    Finished,
    Idle,
    SessionEvent,
    TurnEnded,
    TurnStarted,
)
from vaultos.runtime.session.questions import Answered, Asked
from vaultos.runtime.session.session import Session
from vaultos.runtime.session.user_input import Checkpoint, UserInput
from vaultos.schema import from_stored
from vaultos.tools.tool import Handovers

log = logging.getLogger(__name__)

ALBUM_SECONDS = 1.5  # to wait for the rest of an album, or of a batch of forwarded messages
RETRY_SECONDS = 10.0  # between tries to queue a reply, as on a full disk


class OpenChat:
    """One profile's session in a chat, and the inbox items that it has yet to finish."""

    def __init__(self, channel: Channel, chat: Chat, profile: str, handovers: Handovers) -> None:
        self._channel, self._chat = channel, chat
        self._agent = ChatAgent(channel, chat, profile, handovers)
        self.questions = ChatQuestions(channel, chat, profile)
        self.session = Session(
            self._agent.open,
            self._on_event,
            commands=commands.command_table(channel),
            attended=True,
            seconds=self.questions.timeout_seconds,
        )
        self._items: dict[UserInput, InboxItem] = {}
        self._outputs: dict[UserInput | None, list[CommandOutput]] = {}  # sent when they finish
        self._notices: list[str] = []
        self._turn_progress: TurnProgress | None = None

    def add(self, item: InboxItem) -> None:
        """Send a received message to the session."""
        incoming = item.message
        self._agent.is_group = incoming.group
        has_notice = "unquoted" in item.progress or "handed" in item.progress
        message = UserInput(
            Prompt(incoming.text),
            literal=bool(incoming.forwarded) or "prompt" in item.progress,  # its command has run
            may_steer=may_steer(self._channel, incoming) and not has_notice,
            load=partial(self._load, item),
            checkpoint=Checkpoint(item.progress, partial(self._save, item)),
        )
        self._items[message] = item
        if self.session.send(message) != "at once" and self.session.question:
            how = " in writing" if incoming.attachments else ""
            text = f"I will read that next. First answer me{how}, or /stop."
            key = f"wait:{incoming.album or incoming.id}"
            self._channel.queue_message(
                self._chat, text, key, reply_to=item.reply_to, profile=item.answered_by
            )

    def _on_event(self, event: SessionEvent) -> None:
        match event:
            case CommandOutput(message=message):
                self._outputs.setdefault(message, []).append(event)
            case TurnStarted(messages):
                self.questions.reply_to = self._items[messages[0]].reply_to if messages else ""
                if messages and (outputs := self._outputs.pop(messages[0], [])):
                    text = paragraphs(*(output.text for output in outputs))
                    self._channel.queue_reply(self._items[messages[0]], text, "command")
                self._turn_progress = TurnProgress(self._channel, self._chat, self.session)
            case TurnEnded() if self._turn_progress:
                self._turn_progress.end()
            case Notice(text):
                self._notices.append(text)
            case Asked(question):
                self.questions.show(question)
            case Answered():
                self.questions.close(event)
            case Finished():
                self._finish(event)
            case Idle():
                self._agent.save()
            case _ if self._turn_progress:
                self._turn_progress.show(event)

    def _finish(self, finished: Finished) -> None:
        """Queue the reply, save the chat's state and mark its messages handled, all at once."""
        channel, items = self._channel, [self._items.pop(each) for each in finished.messages]
        outputs = [o for each in (*finished.messages, None) for o in self._outputs.pop(each, [])]
        texts = [output.text for output in outputs]
        texts += [answer.full_text for answer in finished.answers]
        if finished.error:
            texts.append(f"That failed: {explain(finished.error)}")
            log.warning("%s: %s", channel.name, texts[-1])
        if not self.session.has_current:  # otherwise they belong to the turn that still runs
            texts[:0] = [*self._agent.take_notices(), *self._notices]
            self._notices = []
        origin = _origin(finished.answers, outputs)
        try:
            with channel.services.store.transaction():
                if not self.session.has_current:
                    self._agent.save()
                self._queue_reply(items, paragraphs(*texts), origin)
        except VaultosError as error:
            log.error("%s: a reply waits: %s", channel.name, error)
            channel.spawn(self._queue_reply_later(items, paragraphs(*texts), origin))
        else:
            said = paragraphs(*(answer.text for answer in finished.answers))
            channel.spawn(speak_reply(channel, items, said))

    def _queue_reply(self, items: list[InboxItem], text: str, origin: Origin | None) -> None:
        if items:
            self._channel.mark_handled(items, text, origin=origin)
        else:
            key, profile = secrets.token_hex(8), self._agent.profile
            self._channel.queue_message(self._chat, text, key, profile=profile, origin=origin)

    async def _queue_reply_later(
        self, items: list[InboxItem], text: str, origin: Origin | None
    ) -> None:
        while True:
            await asyncio.sleep(RETRY_SECONDS)
            with suppress(VaultosError):
                return self._queue_reply(items, text, origin)

    def _save(self, item: InboxItem) -> None:
        with self._channel.services.store.transaction():
            self._channel.inbox.save(item)
            self._agent.save()

    async def _load(self, item: InboxItem, agent: Agent, from_command: Prompt | None) -> Prompt:
        """Build the prompt for a message, or read it back after a restart.

        It is stored with the inbox item, so that a restart downloads and runs nothing again.
        `from_command` is the prompt that a slash command has made of the message, if any.
        """
        channel, progress, first = self._channel, item.progress, item.message
        if "prompt" in progress:
            self.session.join_waiting(lambda later: self._items[later].seq in progress["with"])
            return from_stored(Prompt, progress["prompt"])
        if from_command and not (first.attachments or first.quoted):
            items, prompt = [item], from_command
        else:
            items = await self._with_companions(item)
            prompt = await build_prompt(channel, agent.profile, items)
            if from_command:  # as with a skill and a photo
                prompt = from_command.with_attached(prompt)
        with channel.services.store.transaction():
            sent = RecentDeliveries(channel.services.store, channel.name, agent.profile.name).take(
                first
            )
            prompt = replace(prompt, context=[*sent, *prompt.context])
            progress |= {"prompt": asdict(prompt), "with": [each.seq for each in items]}
            self._save(item)
        return prompt

    async def _with_companions(self, item: InboxItem) -> list[InboxItem]:
        """Return this item, and the waiting ones of the same album or forwarded along with it."""
        first = item.message

        def belongs(message: UserInput) -> bool:
            later = self._items[message].message
            is_album = first.album and later.album == first.album
            return bool(is_album or (first.forwarded and later.forwarded))

        if first.album or first.forwarded:
            await asyncio.sleep(ALBUM_SECONDS)
        return [item, *(self._items[each] for each in self.session.join_waiting(belongs))]


def _origin(answers: Sequence[Answer], outputs: Sequence[CommandOutput]) -> Origin | None:
    """What a later quotation of the reply that holds these is checked against."""
    if not answers:
        is_known = outputs and all(output.sources for output in outputs)
        return Origin(tuple(p for output in outputs for p in output.sources)) if is_known else None
    answer = answers[-1]
    if not answer.digest:  # as when no model is set
        return Origin(answer.draws_on or tuple(answer.sources))
    return Origin(answer.draws_on, answer.session, answer.digest)
