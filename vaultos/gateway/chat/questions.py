"""Sends a session's questions to a chat, and recognises the messages that answer them."""

import time
from dataclasses import dataclass, field

from vaultos.gateway.chat.addressing import CurrentProfiles
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.messages import Button, Chat, Incoming
from vaultos.runtime.commands.command import paragraphs
from vaultos.runtime.session.questions import Answered, Question, wait_seconds

_CLOCK_SKEW_SECONDS = 2  # some platforms count whole seconds, and no two clocks agree
_AGAIN = "Your answer was to something earlier, so it did not count. This is still open:"


@dataclass
class _OpenQuestion:
    """An open question, and the messages that carry it."""

    question: Question
    text: str
    shown_at: float = 0  # a "yes" from before this time was meant for something else
    part_keys: list[str] = field(default_factory=list)  # the `Outgoing.key` of each message
    is_overtaken: bool = False  # a job has asked since, so a bare "yes" may be meant for that

    @property
    def key(self) -> str:
        return f"question:{self.question.id}"

    @property
    def buttons(self) -> dict[Button, str]:
        """The buttons, each with the reply that it gives."""
        return {Button(label, data): reply for label, data, reply in self.question.buttons}

    def is_addressed_by(self, message: Incoming) -> bool:
        """Whether a message was meant for this question.

        An answer can be delayed, and arrive when another question is open.
        """
        if message.reply_to_key:
            return any(key.startswith(message.reply_to_key) for key in self.part_keys)
        if self.is_overtaken and self.question.approval and not message.reply_to:
            return False
        return message.time.timestamp() > self.shown_at - _CLOCK_SKEW_SECONDS


class ChatQuestions:
    """Asks one chat a session's questions. It is given only what an allowed person sent."""

    def __init__(self, channel: Channel, chat: Chat, profile: str) -> None:
        self._channel, self._chat, self._profile = channel, chat, profile
        self._open: _OpenQuestion | None = None
        self.reply_to = ""  # the id of the message whose turn is running

    def timeout_seconds(self) -> float:
        own = self._channel.settings.number("approval_seconds")
        return wait_seconds(self._channel.services.config) if own is None else own

    def show(self, question: Question) -> None:
        if not question.fits_a_chat:
            question.answer(None)
            return
        if question.approval:
            how = "" if self._channel.adapter.has_buttons else "Reply yes or no."
        else:
            how = "Start your answer with /ask." if self._channel.is_capture_mode else ""
            if CurrentProfiles(self._channel).last_known(self._chat) != self._profile:
                how = f"Answer with a reply to this message. {how}".strip()
        text = paragraphs(question.markdown, how)
        self._open = _OpenQuestion(question, text)
        self._queue(self._open, text)

    def close(self, event: Answered) -> None:
        self._open, question = None, event.question
        if event.timed_out:
            is_proposal = bool(question.approval and question.approval.becomes_proposal)
            text = question.without_answer + " See /proposals." * is_proposal
            self._channel.queue_message(
                self._chat,
                text,
                f"late:{question.id}",
                "reply",
                self.reply_to,
                profile=self._profile,
            )

    def record_shown(self, key: str, part_key: str) -> bool:
        """Record that a part of a question is about to be sent. Return False if it has closed."""
        if not self._open or not key.startswith(self._open.key):
            return False
        self._open.shown_at = self._open.shown_at or time.time()
        self._open.part_keys.append(part_key)
        self._open.is_overtaken = False
        return True

    def record_other_question(self) -> None:
        """Record that a job's question is about to be sent, after any that is open here."""
        if self._open:
            self._open.is_overtaken = True

    def try_answer(self, message: Incoming, is_chat: bool) -> bool:
        """Take a message as the answer to the open question, and return whether it was one.

        A message that would be captured (`is_chat` is False) can only be a yes or no to an
        approval.
        """
        current = self._open
        if not current or not current.shown_at or current.question.reply.done():
            return False
        reply, is_addressed = current.question.read(message.text), current.is_addressed_by(message)
        is_command = message.text.lstrip().startswith("/")
        if not current.question.approval and (not is_chat or is_command or not is_addressed):
            return False
        if reply and is_addressed:
            current.question.answer(reply)
        elif reply:
            self._queue(current, paragraphs(_AGAIN, current.text), f":{message.id}")
        return bool(reply)

    def press(self, data: str) -> str:
        """Answer by a button, and return its label; "" if it is not one of the open question."""
        if current := self._open:
            for button, reply in current.buttons.items():
                if button.data == data and current.question.answer(reply):
                    return button.label
        return ""

    def _queue(self, current: _OpenQuestion, text: str, key_suffix: str = "") -> None:
        buttons = list(current.buttons) if self._channel.adapter.has_buttons else []
        self._channel.queue_message(
            self._chat,
            text,
            current.key + key_suffix,
            "question",
            self.reply_to,
            buttons,
            self._profile,
        )
