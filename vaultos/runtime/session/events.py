"""A session's events, and the same events read back from a transcript.

Every door shows a conversation by matching on these. Those within a turn are the agent's own.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from vaultos.agent import history
from vaultos.agent.events import Event, ReasoningDelta, TextDelta, ToolFinished, ToolStarted
from vaultos.agent.messages import (
    AssistantMessage,
    Entry,
    Message,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from vaultos.runtime.answer import Answer
from vaultos.runtime.session.questions import Answered, Asked
from vaultos.runtime.session.user_input import UserInput


@dataclass(frozen=True)
class Received:
    """A message or a command has come from the person."""

    text: str
    images: Sequence[str] = ()


@dataclass(frozen=True)
class CommandOutput:
    """Text from a slash command, or from the session itself."""

    text: str  # Markdown
    message: UserInput | None  # the one that it answers
    is_recap: bool = False  # it says only what the `Switched` before it shows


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

    answer: Answer | None  # None if the turn failed


@dataclass
class Finished:
    """A message, and any that steered its turn, has been dealt with. A report has no message."""

    messages: list[UserInput]
    answers: list[Answer] = field(default_factory=list)
    error: Exception | None = None


@dataclass(frozen=True)
class Idle:
    """Nothing runs or waits, and no report is expected."""


@dataclass(frozen=True)
class Closed:
    """The session's last event. Messages that it had not finished get no `Finished`."""


SessionEvent = (
    Event
    | Received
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


def replay(entries: Sequence[Entry]) -> Iterator[SessionEvent]:
    """A transcript as events, without the turns that were taken back.

    A transcript keeps no diffs, questions or commands, so those are missing.
    """
    turn: list[Message] = []
    for entry in history.without_rewound(entries):
        if isinstance(entry, UserMessage) and (entry.text or entry.images):
            if any(isinstance(each, AssistantMessage) for each in turn):
                yield from _turn(turn)
                turn = []
            yield Received(entry.text, [image.path for image in entry.images])
        if isinstance(entry, UserMessage | AssistantMessage | ToolResult):
            turn.append(entry)
        if isinstance(entry, AssistantMessage) and not entry.calls:
            yield from _turn(turn)
            turn = []
    if any(isinstance(each, AssistantMessage) for each in turn):
        yield from _turn(turn)


def _turn(messages: Sequence[Message]) -> Iterator[SessionEvent]:
    yield TurnStarted()
    calls: dict[str, ToolCall] = {}
    sources: list[str] = []
    for message in messages:
        if isinstance(message, UserMessage):
            sources += [path for item in message.context for path in item.sources]
        elif isinstance(message, ToolResult):
            sources += message.sources
            if message.call_id in calls:
                yield ToolFinished(calls[message.call_id], message)
        else:
            calls |= {call.id: call for call in message.calls}
            yield from _parts(message)
    last = messages[-1]
    if isinstance(last, AssistantMessage) and not last.calls:
        found, turn = list(dict.fromkeys(sources)), last.turn if calls else ""
        yield TurnEnded(Answer(last.text, last.stop, sources=found, model=last.model, turn=turn))
    else:
        yield TurnEnded(None)


def _parts(reply: AssistantMessage) -> Iterator[Event]:
    for part in reply.parts:
        if isinstance(part, ToolCall):
            yield ToolStarted(part)
        elif part.text.strip():
            yield TextDelta(part.text) if isinstance(part, Text) else ReasoningDelta(part.text)
