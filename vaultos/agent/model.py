"""What a model provider implements. Plugins import these names from this module."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from vaultos.agent.events import Emit
from vaultos.agent.messages import AssistantMessage, Message, ToolSpec, Usage
from vaultos.errors import VaultosError

Failure = Literal[
    "rate_limit",
    "overloaded",
    "unreachable",
    "bad_key",
    "no_credit",
    "overflow",
    "refusal",
    "cut",
    "endless",
    "empty",
    "length",
    "bad_request",
]


@dataclass(frozen=True)
class Charge:
    """What one reply used, and so what its provider may bill."""

    model: str  # provider/id
    usage: Usage
    estimate_usd: float | None = None  # on the high side, for a reply that broke off


@dataclass(frozen=True)
class Request:
    """One request to a model.

    Every call in `messages` has its result straight after it, and images hold their bytes.
    """

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    cache_key: str = ""  # the same through one conversation
    max_tokens: int | None = None  # for the reply; None leaves it to the model's settings
    # Told of each reply that is not returned: one that was interrupted, failed or was of no use.
    on_discarded: Callable[[Charge], None] = field(
        default=lambda _: None, compare=False, repr=False
    )


class ModelError(VaultosError):
    """A model's request failed. `kind` says how, the same for every provider."""

    def __init__(self, kind: Failure, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


class Model(Protocol):
    """A language model, as the loop sees it."""

    @property
    def name(self) -> str:
        """The model's name, as provider/id."""

    @property
    def context_window(self) -> int: ...

    async def reply(self, request: Request, emit: Emit) -> AssistantMessage:
        """One whole reply, streamed to `emit` as it comes. It holds no half-received call."""

    async def close(self) -> None: ...
