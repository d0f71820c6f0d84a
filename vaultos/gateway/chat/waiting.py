"""Takes the owner's answers to the questions for which jobs and cards wait.

Such a question may be hours old, so a message answers it only by naming it: as a button, as a reply
to it, or with `/answer ID`.
"""

import asyncio

from vaultos.errors import NotFound, VaultosError
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.chat.inbox import InboxItem
from vaultos.gateway.messages import Chat, Incoming
from vaultos.jobs.questions import CLOSED, KEY_PREFIX, WaitingQuestion, WaitingQuestions
from vaultos.runtime.commands.command import bullets, code, escaped, paragraphs
from vaultos.runtime.commands.table import split_command

OWNER_ONLY = "Only the owner can answer a job or a card, in their own chat."

_MAX_LISTED_LENGTH = 200


class WaitingAnswers:
    """One gateway's side of the waiting questions. The scheduler acts on what it records."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._questions = channel, WaitingQuestions(channel.services.store)
        self._in_order = asyncio.Lock()

    def is_open(self, key: str) -> bool:
        return any(each.key == key for each in self._questions.open())

    def is_answer(self, message: Incoming) -> bool:
        is_owner = not message.group and self._channel.people.is_owner(message.sender)
        return is_owner and self._parse(message) is not None

    async def take(self, item: InboxItem) -> None:
        """Handle a stored message that `is_answer`."""
        async with self._in_order:
            channel, asked = self._channel, await asyncio.to_thread(self._asked_here)
        id, text = self._parse(item.message) or ("", "")
        if found := next((each for each in asked if each.id == id.lower()), None):
            item.progress["profile"] = found.profile  # for an afterthought, sent as a reply
        with channel.services.store.transaction():
            reply = self._answer(found, channel.redact(text)) if id else _listing(asked)
            channel.mark_handled([item], "" if item.message.edit_of and reply == CLOSED else reply)

    async def press(self, sender: str, data: str) -> str:
        """Answer by a button, and return its label; "" if it is not one of an open question."""
        if not self._channel.people.is_owner(sender):
            return ""
        for asked in await asyncio.to_thread(self._asked_here):
            for label, own, reply in asked.question.buttons:
                if own == data:
                    try:
                        self._questions.answer(asked.id, reply)
                    except NotFound:
                        return ""
                    return label
        return ""

    def _parse(self, message: Incoming) -> tuple[str, str] | None:
        """Return the question's id and the answer, if the message is meant as one."""
        name, rest = ("", "") if message.forwarded else split_command(message.text)
        if name == "answer":
            id, text = [*rest.split(maxsplit=1), "", ""][:2]
            return id, text
        if name in ("", "ask") and (id := self._id_replied_to(message)):
            return id, "" if message.forwarded else rest if name else message.text
        return None

    def _answer(self, found: WaitingQuestion | None, text: str) -> str:
        """Record an answer, and return what to tell the owner."""
        if not found:
            return CLOSED
        if not text.strip():  # as in a voice message
            return paragraphs("That needs an answer in writing.", found.message)
        try:
            self._questions.answer(found.id, found.question.read(text))
        except VaultosError as error:
            return str(error)
        return f"{found.asker} has your answer."

    def _id_replied_to(self, message: Incoming) -> str:
        sent, chat = self._channel.sent, message.chat
        # In Slack, a reply is a message in the question's thread.
        parent = sent.replied_to(message) or (chat.topic and sent.find(Chat(chat.id), chat.topic))
        is_ours = parent and parent.key.startswith(KEY_PREFIX)
        return parent.key.removeprefix(KEY_PREFIX) if parent and is_ours else ""

    def _asked_here(self) -> list[WaitingQuestion]:
        """Return the open questions of the profiles that may reach the owner on this gateway."""
        channel = self._channel
        return [
            each
            for each in self._questions.open()
            if channel.name in channel.services.delivery(each.profile).owner_chats()
        ]


def _listing(asked: list[WaitingQuestion]) -> str:
    rows = bullets(
        f"{code(each.id)} {escaped(each.asker)}: {escaped(each.text[:_MAX_LISTED_LENGTH])}"
        for each in asked
    )
    return paragraphs(rows, "Send `/answer ID` and your answer.") if asked else "No question waits."
