"""What the loop depends on besides the model: tools, limits, memory and the person."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from vaultos.agent.events import ToolFinished
from vaultos.agent.messages import Context, Message, ToolCall, ToolResult, ToolSpec


class Paused(BaseException):
    """Raised in a tool call that must wait for an answer. The turn ends with the call unanswered.

    Like a cancellation it is no Exception, so that a tool's error handling lets it pass.
    """


class Tools(Protocol):
    """The tools of one turn, as the loop sees them."""

    @property
    def specs(self) -> tuple[ToolSpec, ...]: ...

    def may_overlap(self, call: ToolCall) -> bool:
        """Whether it may run beside others, as a read may."""

    async def run(self, call: ToolCall) -> ToolFinished:
        """Run a call. A failure comes back as an error result."""

    def recover(self, call: ToolCall) -> ToolResult:
        """What became of a call whose result was never recorded. It is not run again."""


class MemoryProvider(Protocol):
    """A source of recalled context, which is also shown each finished turn."""

    async def prefetch(
        self, text: str, history: Sequence[Message], tokens: int
    ) -> Sequence[Context]:
        """What to attach to the person's message `text`, in at most `tokens`."""

    async def sync_turn(self, session: str, turn: Sequence[Message]) -> None:
        """Called with a turn's messages once its reply is complete."""


class Compactor(Protocol):
    """Summarises the messages that no longer fit in the context window."""

    async def summarise(self, earlier: str, messages: Sequence[Message], tokens: int) -> str:
        """One summary, of at most `tokens`, for an earlier summary and the messages after it."""


@dataclass(frozen=True)
class Approval:
    """A request for the person to allow something."""

    kind: Literal["change", "permissions", "reminder", "command", "fetch", "tool", "send"]
    title: str
    reason: str  # why this needs asking
    detail: str  # the diff, command, address or message, in full
    overview: str = ""  # of a change to many files: its counts, to show before the diff
    beyond_scope: bool = False  # the diff has notes that the profile may not read
    receiver: str = ""  # of a request that is handed over: the profile that gets it

    @property
    def is_diff(self) -> bool:
        return self.kind in ("change", "permissions")

    @property
    def becomes_proposal(self) -> bool:
        """Whether it waits as a proposal if nobody answers."""
        return self.is_diff or self.kind == "reminder"


class Person(Protocol):
    """The person at an authenticated front end, who can be asked. Jobs and pipes have none."""

    async def approve(self, request: Approval) -> bool | None:
        """Ask for approval. None means that no answer came, as if there were nobody to ask."""

    async def answer(self, question: str, choices: Sequence[str]) -> str: ...


Limit = Literal["max_steps", "budget"]


class Limits(Protocol):
    """The limits on a turn's steps and cost."""

    async def take_step(self) -> Limit | None:
        """Count one more model call, or name the limit that forbids it."""
