"""A session's questions as chat messages, and telling which message answers one."""

import time
from dataclasses import dataclass, field

from vaultos.gateway.chat.queues import Line
from vaultos.gateway.messages import Button, Chat, Incoming
from vaultos.runtime.commands.command import code, paragraphs
from vaultos.runtime.session.questions import NO, YES, Answered, Question, wait_seconds
from vaultos.vault.syntax.blocks import fenced

LONGEST_SHOWN = 20_000  # characters; nobody could judge more in a chat

_CLOCK_SECONDS = 2  # some platforms count whole seconds, and no two clocks agree
_AGAIN = "Your answer was to something earlier, so it did not count. This is still open:"


@dataclass
class _Posted:
    """An open question, and the messages that carry it."""

    question: Question
    text: str
    shown: float = 0  # when; before that, a "yes" was meant for something else
    sent_as: list[str] = field(default_factory=list)  # the `Outgoing.key` of each message

    @property
    def key(self) -> str:
        return f"question:{self.question.id}"

    @property
    def buttons(self) -> dict[Button, str]:
        """With the reply that each gives."""
        question = self.question
        offered = [("Yes", YES), ("No", NO)] if question.approval else []
        offered += [(choice, choice) for choice in question.choices]
        return {
            Button(label[:60], f"{question.id}:{at}"): reply
            for at, (label, reply) in enumerate(offered)
        }

    def is_meant_by(self, message: Incoming) -> bool:
        """An answer can be slow, and arrive when another question is open."""
        if message.reply_to_key:
            return any(key.startswith(message.reply_to_key) for key in self.sent_as)
        return message.time.timestamp() > self.shown - _CLOCK_SECONDS


class ChatQuestions:
    """Puts questions to one chat. It is given only what an allowed person sent."""

    def __init__(self, line: Line, chat: Chat) -> None:
        self._line, self._chat = line, chat
        self._open: _Posted | None = None
        self.reply_to = ""  # the id of the message whose turn is running

    def seconds(self) -> float:
        own = self._line.settings.number("approval_seconds")
        return wait_seconds(self._line.hub.config) if own is None else own

    def show(self, question: Question) -> None:
        if not (request := question.approval):
            rows = (f"{number}. {choice}" for number, choice in enumerate(question.choices, 1))
            how = "Start your answer with /ask." if self._line.captures else ""
            text = paragraphs(question.text, "\n".join(rows), how)
        elif len(request.detail) > LONGEST_SHOWN:
            question.answer(None)
            return
        else:
            text = paragraphs(
                f"**May I?** {code(request.title)}",
                request.reason,
                fenced(request.detail, "diff" * request.is_diff) if request.detail else "",
                "" if self._line.adapter.has_buttons else "Reply yes or no.",
            )
        self._open = _Posted(question, text)
        self._post(self._open, text)

    def close(self, event: Answered) -> None:
        self._open, question = None, event.question
        if event.timed_out:
            is_proposal = bool(question.approval and question.approval.is_diff)
            text = question.without_answer + " See /proposals." * is_proposal
            self._line.post(self._chat, text, f"late:{question.id}", "reply", self.reply_to)

    def showing(self, key: str, sent_as: str) -> bool:
        """The sender is about to show this question. False if it is no longer open."""
        if not self._open or not key.startswith(self._open.key):
            return False
        self._open.shown = self._open.shown or time.time()
        self._open.sent_as.append(sent_as)
        return True

    def hear(self, message: Incoming, is_chat: bool) -> bool:
        """Whether it was taken as an answer. Of a capture, only a yes or a no can be."""
        posted = self._open
        if not posted or not posted.shown or posted.question.reply.done():
            return False
        reply, is_meant = posted.question.read(message.text), posted.is_meant_by(message)
        is_command = message.text.lstrip().startswith("/")
        if not posted.question.approval and (not is_chat or is_command or not is_meant):
            return False
        if reply and is_meant:
            posted.question.answer(reply)
        elif reply:
            self._post(posted, paragraphs(_AGAIN, posted.text), f":{message.id}")
        return bool(reply)

    def press(self, data: str) -> str:
        """The label of the button; empty if it is not one of the open question."""
        if posted := self._open:
            for button, reply in posted.buttons.items():
                if button.data == data and posted.question.answer(reply):
                    return button.label
        return ""

    def _post(self, posted: _Posted, text: str, repeat: str = "") -> None:
        buttons = list(posted.buttons) if self._line.adapter.has_buttons else []
        self._line.post(self._chat, text, posted.key + repeat, "question", self.reply_to, buttons)
