"""One chat or topic as a door: its messages go to a session, and the events come back as posts."""

import asyncio
import logging
import secrets
from dataclasses import asdict, replace
from functools import partial

from vaultos.agent.events import Notice
from vaultos.gateway.chat import commands
from vaultos.gateway.chat.activity import Activity
from vaultos.gateway.chat.agent import ChatAgent
from vaultos.gateway.chat.inbox import Item
from vaultos.gateway.chat.prompts import is_plain, prompt_of
from vaultos.gateway.chat.questions import ChatQuestions
from vaultos.gateway.chat.queues import Line
from vaultos.gateway.delivery import Target
from vaultos.gateway.messages import Chat
from vaultos.gateway.outbox import Delivered
from vaultos.runtime.agent import Agent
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

log = logging.getLogger(__name__)

ALBUM_SECONDS = 1.5  # for the rest of an album, or of what is forwarded with a comment


class OpenChat:
    """A chat's session, and the inbox items that it has yet to finish."""

    def __init__(self, line: Line, chat: Chat) -> None:
        self._line, self._chat = line, chat
        self._agent = ChatAgent(line, Target(line.name, chat))
        self.questions = ChatQuestions(line, chat)
        self.session = Session(
            self._agent.open,
            self._show,
            commands=commands.table_of(line),
            attended=True,
            seconds=self.questions.seconds,
        )
        self._items: dict[UserInput, Item] = {}
        self._outputs: dict[UserInput | None, str] = {}  # of commands, sent when they finish
        self._notices: list[str] = []
        self._activity: Activity | None = None

    def add(self, item: Item) -> None:
        incoming = item.message
        self._agent.is_group = incoming.group
        message = UserInput(
            Prompt(incoming.text),
            literal=bool(incoming.forwarded) or "prompt" in item.progress,  # its command has run
            may_steer=is_plain(self._line, incoming),
            load=partial(self._load, item),
            checkpoint=Checkpoint(item.progress, partial(self._save, item)),
        )
        self._items[message] = item
        if self.session.send(message) == "steering" and self.session.question:
            self._line.tell(item, "I will read that next. First answer me, or /stop.", "wait")

    def _show(self, event: SessionEvent) -> None:
        match event:
            case CommandOutput(text, message):
                self._outputs[message] = paragraphs(self._outputs.get(message, ""), text)
            case TurnStarted(messages):
                self.questions.reply_to = self._items[messages[0]].message.id if messages else ""
                if messages and (output := self._outputs.pop(messages[0], "")):
                    self._line.tell(self._items[messages[0]], output, "command")
                self._activity = Activity(self._line, self._chat, self.session)
            case TurnEnded() if self._activity:
                self._activity.end()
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
            case _ if self._activity:
                self._activity.hear(event)

    def _finish(self, finished: Finished) -> None:
        """The reply, the chat's place and the end of its messages are saved as one."""
        line, items = self._line, [self._items.pop(each) for each in finished.messages]
        texts = [self._outputs.pop(each, "") for each in (*finished.messages, None)]
        texts += [answer.full_text for answer in finished.answers]
        if finished.error:
            texts.append(f"That failed: {explain(finished.error)}")
            log.warning("%s: %s", line.name, texts[-1])
        with line.hub.store.transaction():
            if not self.session.has_current:  # or they belong to the turn that still runs
                texts[:0] = [*self._agent.take_notices(), *self._notices]
                self._notices = []
                self._agent.save()
            if items:
                line.finish(items, paragraphs(*texts))
            else:
                line.post(self._chat, paragraphs(*texts), secrets.token_hex(8))

    def _save(self, item: Item) -> None:
        with self._line.hub.store.transaction():
            self._line.inbox.save(item)
            self._agent.save()

    async def _load(self, item: Item, agent: Agent, made: Prompt | None) -> Prompt:
        """The prompt is kept with the item, so that a restart downloads and runs nothing again."""
        line, progress, first = self._line, item.progress, item.message
        if "prompt" in progress:
            self.session.join_waiting(lambda later: self._items[later].seq in progress["with"])
            return from_stored(Prompt, progress["prompt"])
        if made and not (first.attachments or first.quoted):
            items, prompt = [item], made
        else:
            items = await self._with_the_rest(item)
            prompt = await prompt_of(line, agent.profile, items)
            prompt = made.with_attached(prompt) if made else prompt  # as with a skill and a photo
        with line.hub.store.transaction():
            sent = Delivered(line.hub.store, line.name, agent.profile.name).take(first)
            prompt = replace(prompt, context=[*sent, *prompt.context])
            progress |= {"prompt": asdict(prompt), "with": [each.seq for each in items]}
            self._save(item)
        return prompt

    async def _with_the_rest(self, item: Item) -> list[Item]:
        """An album is one message, and so are several that were forwarded at once."""
        first = item.message

        def belongs(message: UserInput) -> bool:
            later = self._items[message].message
            is_album = first.album and later.album == first.album
            return bool(is_album or (first.forwarded and later.forwarded))

        if first.album or first.forwarded:
            await asyncio.sleep(ALBUM_SECONDS)
        return [item, *(self._items[each] for each in self.session.join_waiting(belongs))]
