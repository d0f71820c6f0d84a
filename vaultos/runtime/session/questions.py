"""Approvals and questions that wait for the person, and their time-out."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from vaultos.agent.protocols import Approval
from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.runtime.commands.command import code, paragraphs
from vaultos.tools.approval.overview import start_of
from vaultos.vault.syntax.blocks import fenced

WAIT_SECONDS = 600  # unless `approval_seconds` says otherwise
YES, NO = "yes", "no"
SAMPLE_LENGTH = 1500  # of the diff of a change to many files, which its overview sums up
MAX_SHOWN_LENGTH = 20_000  # characters; nobody could judge more in a chat

_WORDS = {YES: YES, "y": YES, "approve": YES, NO: NO, "n": NO, "deny": NO}


@dataclass(frozen=True, eq=False)
class Question:
    """An approval, whose reply is YES or NO, or a question from the model."""

    text: str
    choices: Sequence[str] = ()
    approval: Approval | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(8))

    @cached_property
    def reply(self) -> asyncio.Future[str | None]:
        return asyncio.Future()

    @property
    def fits_a_chat(self) -> bool:
        """Whether `markdown` is short enough to be judged."""
        request = self.approval
        if not request or (request.overview and request.kind == "change"):
            return True
        return len(request.detail) <= MAX_SHOWN_LENGTH

    @property
    def markdown(self) -> str:
        """The question as a chat shows it."""
        if request := self.approval:
            title = f"**May I?** {code(request.title)}"
            return paragraphs(title, request.reason, _details(request))
        rows = (f"{number}. {choice}" for number, choice in enumerate(self.choices, 1))
        return paragraphs(self.text, "\n".join(rows))

    @property
    def buttons(self) -> list[tuple[str, str, str]]:
        """The label, the data and the reply of each button."""
        offered = [("Yes", YES), ("No", NO)] if self.approval else []
        offered += [(choice, choice) for choice in self.choices]
        return [(label[:60], f"{self.id}:{at}", reply) for at, (label, reply) in enumerate(offered)]

    @property
    def without_answer(self) -> str:
        """What to tell the person when it has timed out."""
        if not self.approval:
            return "No answer came. I go on without one."
        if self.approval.becomes_proposal:
            return "No answer came. The change waits as a proposal."
        return "No answer came. It was not done."

    def read(self, typed: str) -> str:
        """The reply that typed words stand for. Empty if they are no reply to an approval."""
        if self.approval:
            return _WORDS.get(typed.strip().lower().strip("/.!*_ "), "")
        numbered = {str(number): choice for number, choice in enumerate(self.choices, 1)}
        return numbered.get(typed.strip(), typed.strip())

    def answer(self, reply: str | None) -> bool:
        """Give the reply; None is as if there were nobody to ask. False if it was not open."""
        if is_open := not self.reply.done():
            self.reply.set_result(reply)
        return is_open

    def refuse(self, reason: str) -> None:
        """Fail the question, for a door that cannot show it. The model is told the reason."""
        if not self.reply.done():
            self.reply.set_exception(VaultosError(reason))


def _details(request: Approval) -> str:
    if not request.overview:
        return fenced(request.detail, "diff" * request.is_diff) if request.detail else ""
    # A change of permissions is approved only after all of it was shown.
    if request.kind == "permissions" or len(request.detail) <= SAMPLE_LENGTH:
        return paragraphs(fenced(request.overview), fenced(request.detail, "diff"))
    sample = fenced(start_of(request.detail, SAMPLE_LENGTH), "diff")
    more = "That is only the start of the diff. Left unanswered, it waits whole as a proposal."
    return paragraphs(fenced(request.overview), sample, more)


@dataclass(frozen=True)
class Asked:
    """The event of a question that now waits for the person."""

    question: Question


@dataclass(frozen=True)
class Answered:
    """The event of a closed question. With no reply, it timed out, was skipped or was stopped."""

    question: Question
    reply: str | None
    timed_out: bool = False


class Questions:
    """The `Person` that every door gives an agent. It has one question open at a time."""

    def __init__(self, emit: Callable[[Asked | Answered], None], seconds: Callable[[], float]):
        self._emit, self._seconds = emit, seconds
        self._one_at_a_time = asyncio.Lock()
        self.open: Question | None = None
        self.is_away = False  # one timed out, so the turn does not wait for another

    async def approve(self, request: Approval) -> bool | None:
        reply = await self._ask(Question(request.title, approval=request))
        return None if reply is None else reply == YES

    async def answer(self, question: str, choices: Sequence[str]) -> str:
        return await self._ask(Question(question, choices)) or ""

    async def _ask(self, question: Question) -> str | None:
        async with self._one_at_a_time:
            if self.is_away:
                return None
            seconds, reply = self._seconds(), None
            self.open = question
            try:
                self._emit(Asked(question))
                # Before Python 3.12, `wait_for` loses a stop that comes along with the reply.
                await asyncio.wait([question.reply], timeout=seconds)
                if question.reply.done():
                    reply = question.reply.result()
                else:
                    self.is_away = True
            finally:
                question.reply.cancel()
                self.open = None
                self._emit(Answered(question, reply, self.is_away))
            return reply


def wait_seconds(config: Config) -> float:
    """How long a question waits for the person."""
    seconds = config.settings.number("approval_seconds")
    return WAIT_SECONDS if seconds is None else seconds
