"""Approvals and questions in a chat. The core passes on only what an allowed person sent."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from vaultos.agent.protocols import Approval
from vaultos.gateway.chat.queues import Line
from vaultos.gateway.messages import Button, Chat, Incoming
from vaultos.runtime.commands.command import code, paragraphs
from vaultos.vault.syntax.blocks import fenced

WAIT_SECONDS = 600  # unless `approval_seconds` says otherwise
LONGEST_SHOWN = 20_000  # characters; nobody could judge more in a chat

_CLOCK_SECONDS = 2  # some platforms count whole seconds, and no two clocks agree
_AGAIN = "Your answer was to something earlier, so it did not count. This is still open:"
_WORDS = {"yes": "Yes", "y": "Yes", "approve": "Yes", "no": "No", "n": "No", "deny": "No"}


@dataclass
class _Question:
    choices: Sequence[str]
    is_approval: bool
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    text: str = ""
    shown: float = 0  # when; before that, a "yes" was meant for something else
    sent_as: list[str] = field(default_factory=list)  # the `Outgoing.key` of each message
    reply: asyncio.Future[str] = field(default_factory=asyncio.Future)

    def is_meant_by(self, message: Incoming) -> bool:
        """An answer can be slow, and arrive when another question is open."""
        if message.reply_to_key:
            return any(key.startswith(message.reply_to_key) for key in self.sent_as)
        return message.time.timestamp() > self.shown - _CLOCK_SECONDS


class Questions:
    """The `Person` of one chat."""

    def __init__(self, line: Line, chat: Chat) -> None:
        self._line, self._chat = line, chat
        self._one_at_a_time = asyncio.Lock()
        self._open: _Question | None = None
        self.reply_to = ""
        self.away = False  # a question timed out, so the turn does not wait for another

    @property
    def waiting(self) -> bool:
        return bool(self._open and not self._open.reply.done())

    async def approve(self, request: Approval) -> bool | None:
        if len(request.detail) > LONGEST_SHOWN:
            return None
        is_diff = request.kind in ("change", "permissions")
        text = paragraphs(
            f"**May I?** {code(request.title)}",
            request.reason,
            fenced(request.detail, "diff" * is_diff) if request.detail else "",
            "" if self._line.adapter.has_buttons else "Reply yes or no.",
        )
        then = "The change waits as a proposal: see /proposals." if is_diff else "It was not done."
        reply = await self._ask(text, _Question(("Yes", "No"), True), then)
        return None if reply is None else reply == "Yes"

    async def answer(self, question: str, choices: Sequence[str]) -> str:
        rows = "\n".join(f"{number}. {choice}" for number, choice in enumerate(choices, 1))
        how = "Start your answer with /ask." if self._line.captures else ""
        text = paragraphs(question, rows, how)
        return await self._ask(text, _Question(choices, False), "I go on without one.") or ""

    def showing(self, key: str, sent_as: str) -> bool:
        """The sender is about to show this question. False if it is no longer open."""
        if not self._open or not key.startswith(f"question:{self._open.id}"):
            return False
        self._open.shown = self._open.shown or time.time()
        self._open.sent_as.append(sent_as)
        return True

    def hear(self, message: Incoming, is_chat: bool) -> bool:
        """Whether it was taken as an answer. Of a capture, only a yes or a no can be."""
        question, word = self._open, message.text.strip()
        if not question or not question.shown or question.reply.done():
            return False
        if question.is_approval:
            word = _WORDS.get(word.lower().strip("/.!*_ "), "")
        elif not is_chat or word.startswith("/") or not question.is_meant_by(message):
            return False
        else:
            numbered = {str(number): each for number, each in enumerate(question.choices, 1)}
            word = numbered.get(word, word)
        if word and question.is_meant_by(message):
            question.reply.set_result(word)
        elif word:
            self._post(question, paragraphs(_AGAIN, question.text), f":{message.id}")
        return bool(word)

    def press(self, data: str) -> str:
        """The choice that was made; empty if the button is not one of the open question."""
        question = self._open
        if not question or question.reply.done():
            return ""
        buttons = {f"{question.id}:{at}": each for at, each in enumerate(question.choices)}
        if data in buttons:
            question.reply.set_result(buttons[data])
        return buttons.get(data, "")

    def _post(self, question: _Question, text: str, repeat: str = "") -> None:
        choices = question.choices if self._line.adapter.has_buttons else ()
        buttons = [Button(each[:60], f"{question.id}:{at}") for at, each in enumerate(choices)]
        key = f"question:{question.id}{repeat}"
        self._line.post(self._chat, text, key, "question", self.reply_to, buttons)

    async def _ask(self, text: str, question: _Question, then: str) -> str | None:
        line, key = self._line, f"question:{question.id}"
        async with self._one_at_a_time:
            if self.away:
                return None
            self._open, question.text = question, text
            try:
                self._post(question, text)
                seconds = line.settings.number("approval_seconds")
                async with asyncio.timeout(WAIT_SECONDS if seconds is None else seconds):
                    return await question.reply
            except TimeoutError:
                self.away = True
                line.post(
                    self._chat, f"No answer came. {then}", f"late:{key}", "reply", self.reply_to
                )
                return None
            finally:
                self._open = None
