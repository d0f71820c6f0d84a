"""The events of a running turn, which every front end reads.

Events only report. Hooks are what can change the outcome.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from vaultos.agent.messages import Context, ToolCall, ToolResult


@dataclass(frozen=True)
class Recalled:
    """Recall has attached this context to the person's message."""

    context: tuple[Context, ...]


@dataclass(frozen=True)
class TextDelta:
    """The next piece of the reply's text."""

    text: str


@dataclass(frozen=True)
class ReasoningDelta:
    """The next piece of the model's reasoning."""

    text: str


@dataclass(frozen=True)
class Retrying:
    """The model is asked again. Discard what has been streamed of this reply."""

    reason: str


@dataclass(frozen=True)
class Withdrawn(Retrying):
    """The `text` streamed so far has proved to be the model's thinking. The answer follows."""

    text: str


@dataclass(frozen=True)
class ToolStarted:
    """A tool call is about to run."""

    call: ToolCall
    turn: str = field(default="", compare=False)  # the journal keeps its changes under this id


@dataclass(frozen=True)
class ToolFinished:
    """A tool call has ended, with a result or an error."""

    call: ToolCall
    result: ToolResult
    diff: str = ""  # what it changed, for the person
    notice: str = ""  # the loop passes it on as a Notice


@dataclass(frozen=True)
class Notice:
    """Something for the person to know that is not part of the reply."""

    text: str
    is_kept: bool = True  # in the transcript. False for what would not stay true.


Event = Recalled | TextDelta | ReasoningDelta | Retrying | ToolStarted | ToolFinished | Notice
Emit = Callable[[Event], None]


def ignore(event: Event) -> None:
    """An `Emit` that drops every event, for a run that nobody watches."""
