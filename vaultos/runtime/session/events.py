"""A session's events. replay.py reads the same events back from a transcript.

Every door shows a conversation by matching on these. Those within a turn are the agent's own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from vaultos.agent.events import Event
from vaultos.agent.messages import Context
from vaultos.runtime.answer import Answer
from vaultos.runtime.session.questions import Answered, Asked
from vaultos.runtime.session.user_input import UserInput


@dataclass(frozen=True)
class Received:
    """A message or a command has come from the person."""

    text: str
    images: Sequence[str] = ()
    context: Sequence[Context] = ()
    waiting: UserInput | None = None  # set if other work comes first. A `Reached` then follows.


@dataclass(frozen=True)
class Reached:
    """A message that waited has been read, begun or dropped. This is its place among the events."""

    message: UserInput


@dataclass(frozen=True)
class CommandOutput:
    """Text from a slash command, or from the session itself."""

    text: str  # Markdown
    message: UserInput | None  # the one that it answers
    is_recap: bool = False  # it says only what the `Switched` before it shows
    sources: tuple[str, ...] = ()  # as in `Result`


@dataclass(frozen=True)
class Switched:
    """The conversation's history was replaced, as by /new, /resume or /retry."""

    history: Sequence["SessionEvent"]


@dataclass(frozen=True)
class TurnStarted:
    """A turn begins. The agent's own events follow, up to `TurnEnded`."""

    messages: Sequence[UserInput] = ()  # none when a delegate's report is answered


@dataclass(frozen=True)
class TurnEnded:
    """A turn is over, whether it finished, failed or was stopped."""

    answer: Answer | None  # None if the turn failed, or a transcript does not have its end
    error: Exception | None = None  # the same as in the `Finished` that follows


@dataclass
class Finished:
    """A message, and any that steered its turn, has been dealt with. A report has no message."""

    messages: list[UserInput]
    answers: list[Answer] = field(default_factory=list)
    error: Exception | None = None
    unrecorded: Sequence[UserInput] = ()  # those dropped, stopped or refused before a turn had them


@dataclass(frozen=True)
class Idle:
    """Nothing runs or waits, and no report is expected."""


@dataclass(frozen=True)
class Closed:
    """The session's last event. Messages that it had not finished get no `Finished`."""


SessionEvent = (
    Event
    | Received
    | Reached
    | CommandOutput
    | Switched
    | TurnStarted
    | Asked
    | Answered
    | TurnEnded
    | Finished
    | Idle
    | Closed
)
Listener = Callable[[SessionEvent], None]
