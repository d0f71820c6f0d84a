"""The questions that paused runs have put to the owner. They wait on the device, for days."""

import hashlib
import secrets
import time
from dataclasses import dataclass, field, replace

import msgspec

from vaultos.agent.protocols import Approval
from vaultos.errors import NotFound, UsageError
from vaultos.runtime.commands.command import paragraphs
from vaultos.runtime.session.questions import Question
from vaultos.runtime.store import State, Store

WAIT_DAYS = 7  # then the run goes on without an answer
KEY_PREFIX = "waiting:"  # with a question's id, its key in the outbox
CLOSED = "That question is no longer open."

_CHANGED = "This is not the same as what you answered, so I ask again."


@dataclass(frozen=True)
class WaitingQuestion:
    """A question or an approval at which a run has paused. The field names are stored."""

    run: str  # the path of the run's entry
    profile: str
    asker: str  # such as "The job 'Tea'"
    call_id: str
    text: str
    choices: tuple[str, ...] = ()
    approval: Approval | None = None
    proposal: str = ""  # for a change, the id of the proposal that holds its plan
    changed: tuple[str, ...] = ()  # the paths that this change would leave
    removed: tuple[str, ...] = ()  # and those that it would delete or move away
    is_repeat: bool = False  # the call was answered before, but now asks something else
    id: str = field(default_factory=lambda: secrets.token_hex(3))
    asked: float = field(default_factory=lambda: time.time())
    reply: str | None = None

    @property
    def question(self) -> Question:
        return Question(self.text, self.choices, self.approval, self.id)

    @property
    def key(self) -> str:
        return KEY_PREFIX + self.id

    @property
    def digest(self) -> str:
        """A hash of what is asked. An answer counts only for a question with the same one."""
        request = self.approval
        asked = (request.kind, request.title, request.detail) if request else self.choices
        return hashlib.sha256(ascii((self.text, asked)).encode()).hexdigest()

    @property
    def message(self) -> str:
        """The Markdown that the owner is sent."""
        reply = "yes or no" if self.approval else "your answer"
        how = f"Reply to this message with {reply}, or send `/answer {self.id}` and {reply}."
        opening = f"{self.asker} waits for you. {_CHANGED * self.is_repeat}".strip()
        return paragraphs(opening, self.question.markdown, how)

    def has_expired(self, now: float) -> bool:
        return now - self.asked > WAIT_DAYS * 24 * 3600


class WaitingQuestions:
    """This device's waiting questions, at most one for each run. Processes may share them."""

    def __init__(self, store: Store) -> None:
        self._store, self._state = store, State(store, "task:job-questions")

    def all(self) -> list[WaitingQuestion]:
        """Every question whose run has yet to go on, answered or not, oldest first."""
        found = (msgspec.convert(each, WaitingQuestion) for each in self._state.all().values())
        return sorted(found, key=lambda each: each.asked)

    def open(self) -> list[WaitingQuestion]:
        return [each for each in self.all() if each.reply is None]

    def of_run(self, run: str) -> WaitingQuestion | None:
        return msgspec.convert(saved, WaitingQuestion) if (saved := self._state.get(run)) else None

    def find(self, id: str) -> WaitingQuestion:
        """Return the open question with this id, or raise NotFound."""
        for each in self.open():
            if each.id == id.strip().lower():
                return each
        raise NotFound(CLOSED)

    def add(self, waiting: WaitingQuestion) -> None:
        self._state.set(waiting.run, msgspec.to_builtins(waiting))

    def answer(self, id: str, reply: str) -> None:
        """Record a reply, as `Question.read` gives it. Only the first counts."""
        with self._store.transaction():
            waiting = self.find(id)
            if not reply:
                wanted = "yes or no" if waiting.approval else "an answer"
                raise UsageError(f"That question is still open. It needs {wanted}.")
            self.add(replace(waiting, reply=reply))

    def remove(self, run: str) -> None:
        self._state.delete(run)
