"""Takes the owner's answers to the questions for which jobs and cards wait.

Such a question may be hours old, so a message answers it only by naming it: as a button, as a reply
to it, or with `/answer ID`.
"""

import asyncio

from vaultos.errors import NotFound, UsageError, VaultosError
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.chat.inbox import InboxItem
from vaultos.gateway.chat.prompts import fetch_and_save
from vaultos.gateway.delivery import Target
from vaultos.gateway.messages import Attachment, Chat, Incoming
from vaultos.jobs.questions import CLOSED, KEY_PREFIX, WaitingQuestion, WaitingQuestions
from vaultos.profiles.profile import load_profile
from vaultos.runtime.commands.command import bullets, code, escaped, paragraphs
from vaultos.runtime.commands.table import split_command

OWNER_ONLY = "Only the owner can answer a job or a card, in their own chat."

_UNSAVED = "The file was not saved. To keep it, send it as a message of its own."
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
        channel, message = self._channel, item.message
        id, text = self._parse(message) or ("", "")
        async with self._in_order:
            asked = await asyncio.to_thread(self._asked_here)
            if found := next((each for each in asked if each.id == id.lower()), None):
                item.progress["profile"] = found.profile  # for an afterthought, sent as a reply
                await self._answer(item, found, text)
            elif id and message.edit_of:
                channel.mark_handled([item])
            else:
                reply = CLOSED if id else _listing(asked)
                channel.mark_handled([item], paragraphs(reply, _UNSAVED if _files(message) else ""))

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

    async def _answer(self, item: InboxItem, found: WaitingQuestion, text: str) -> None:
        """Record an answer, with the paths of its files, and tell the owner."""
        channel = self._channel
        saved, failed = await self._save_files(item.message, found.profile)
        reply = found.question.read(channel.redact(text))
        if not found.approval and (reply or saved):
            reply = paragraphs(reply, *saved, *failed)
        with channel.services.store.transaction():
            try:
                if not (reply or text.strip()):  # as in a voice message
                    raise UsageError(paragraphs("That needs an answer in writing.", found.message))
                self._questions.answer(found.id, reply)
                told, step = f"{found.asker} has your answer.", "done"
            except VaultosError as error:
                told, step = str(error), found.key  # so a reply to this answers the question
            channel.queue_reply(item, paragraphs(told, *map(escaped, saved + failed)), step)
            channel.mark_handled([item])

    async def _save_files(self, message: Incoming, name: str) -> tuple[list[str], list[str]]:
        """Save a message's files for a profile. Return a line for each saved, and each failed."""
        channel, saved, failed = self._channel, [], []
        vault, config = channel.services.vault, channel.services.config
        for number, file in enumerate(_files(message)):
            try:
                profile = await asyncio.to_thread(load_profile, vault, config, name)
                path, _ = await fetch_and_save(channel, profile, message, number, file)
                saved.append(f"The attached file is saved as {path}")
            except VaultosError as error:
                failed.append(f"The attached file was not saved: {error}")
        return saved, failed

    def _id_replied_to(self, message: Incoming) -> str:
        sent, chat = self._channel.sent, message.chat
        # In Slack, a reply is a message in the question's thread.
        parent = sent.replied_to(message) or (chat.topic and sent.find(Chat(chat.id), chat.topic))
        is_ours = parent and parent.key.startswith(KEY_PREFIX)
        return parent.key.split(":")[1] if parent and is_ours else ""

    def _asked_here(self) -> list[WaitingQuestion]:
        """Return the open questions of the profiles that may reach the owner on this gateway."""
        channel = self._channel
        return [
            each
            for each in self._questions.open()
            if channel.name in channel.services.delivery(each.profile).owner_chats()
        ]


def may_settle(channel: Channel, target: str, proposal: str) -> bool:
    """Whether a chat may accept or reject a proposal: only the owner's, if a run waits for it."""
    waiting, chat = WaitingQuestions(channel.services.store).open(), Target.parse(target).chat
    if all(each.proposal != proposal for each in waiting):
        return True
    return chat is not None and channel.people.is_owners_chat(chat.id)


def _files(message: Incoming) -> list[Attachment]:
    """A message's attachments, apart from voice messages."""
    return [each for each in message.attachments if each.kind != "voice"]


def _listing(asked: list[WaitingQuestion]) -> str:
    rows = bullets(
        f"{code(each.id)} {escaped(each.asker)}: {escaped(each.text[:_MAX_LISTED_LENGTH])}"
        for each in asked
    )
    return paragraphs(rows, "Send `/answer ID` and your answer.") if asked else "No question waits."
