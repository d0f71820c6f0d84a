"""The types that a conversation is made of.

They are the same for every provider. A part's `data` is for the provider's own use.
"""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
Stop = Literal["end", "calls", "length", "refusal", "interrupted"]

_OWN_TAG = re.compile(r"<(?=\s*+/?\s*+(?:context|now)\b)", re.IGNORECASE)


@dataclass(frozen=True)
class Usage:
    """The tokens and the cost of one or more model calls."""

    input_tokens: int = 0  # all of them, cached or not
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = 0.0  # None when a price is unknown

    def __add__(self, other: "Usage") -> "Usage":
        mine, theirs = self.cost_usd, other.cost_usd
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            None if mine is None or theirs is None else mine + theirs,
        )


@dataclass(frozen=True)
class Image:
    """An image in a message. A transcript keeps only its vault path; the bytes are read to send."""

    path: str
    media_type: str = field(default="", compare=False)
    content: bytes = field(default=b"", compare=False, repr=False)


@dataclass(frozen=True)
class Context:
    """Data attached to a person's message: a recalled passage, a notice, a summary."""

    kind: str
    text: str
    label: str = ""  # for a passage, the link that cites it
    sources: tuple[str, ...] = ()  # the vault paths that the text came from
    outside: bool = False  # it holds a web page, a forwarded message or the like
    session: str = ""  # the transcript of the run that wrote it, until a turn has checked that
    reply: str = ""  # the digest of its reply in that transcript; empty for the last one

    @property
    def content(self) -> str:
        """The text that a model is sent, in a `<context>` tag that it cannot close or forge."""
        inner = _OWN_TAG.sub("&lt;", f"{self.label}\n{self.text}" if self.label else self.text)
        return f'<context kind="{self.kind}">\n{inner}\n</context>'


@dataclass(frozen=True)
class Aside:
    """What the person saw in a turn, and no model is sent. It is kept on the message before it."""

    kind: str  # notice, question, approval, ending, error or command
    text: str
    details: Json = field(default_factory=dict)

    @property
    def is_command(self) -> bool:
        """Whether it is a slash command, which may be added long after its message."""
        return self.kind == "command"


@dataclass(frozen=True)
class UserMessage:
    """A message to the agent, with the context and images attached to it."""

    text: str
    context: tuple[Context, ...] = ()
    images: tuple[Image, ...] = ()
    at: str = ""  # the local time, as the model reads it
    typed: bool = True  # False if the person did not write it, as a job's prompt or a delegate's
    # By path, what each source held then, so that it is known again after a move.
    fingerprints: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    daily_note: str = ""  # the path of that day's note
    asides: tuple[Aside, ...] = field(default=(), compare=False, repr=False)

    @property
    def content(self) -> str:
        """The text that a model is sent."""
        today = f". Today's note: {_OWN_TAG.sub('&lt;', self.daily_note)}" * bool(self.daily_note)
        clock = f"<now>{self.at}{today}</now>" if self.at else ""
        return "\n".join(filter(None, [*(item.content for item in self.context), clock, self.text]))


@dataclass(frozen=True)
class Text:
    """A part of a reply that is shown to the person."""

    text: str
    data: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Reasoning:
    """A part of a reply that holds the model's thinking.

    It is sent back only to the model that made it, and only under the same prefix.
    """

    text: str
    data: Json = field(default_factory=dict)


@dataclass(frozen=True)
class ToolCall:
    """A part of a reply that asks for a tool to be run."""

    id: str
    name: str
    arguments: str  # JSON as the model wrote it, valid or not
    data: Json = field(default_factory=dict)


Part = Text | Reasoning | ToolCall


@dataclass(frozen=True)
class AssistantMessage:
    """One reply of the model."""

    parts: tuple[Part, ...]
    model: str = ""  # provider/id
    stop: Stop = "end"
    usage: Usage = Usage()
    digest: str = ""  # of all that was sent, and this reply; a later edit changes it
    turn: str = ""  # the id under which the journal keeps what its calls change
    asides: tuple[Aside, ...] = field(default=(), compare=False, repr=False)

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]


@dataclass(frozen=True)
class ToolResult:
    """The output of one tool call."""

    call_id: str
    name: str
    text: str
    is_error: bool = False
    sources: tuple[str, ...] = ()
    images: tuple[Image, ...] = ()
    outside: bool = False
    urls: tuple[str, ...] = ()  # addresses that a web search returned
    fingerprints: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    # The paths that the call deleted or moved away. A transcript has them among the fingerprints.
    removed: tuple[str, ...] = field(default=(), compare=False, repr=False)
    asides: tuple[Aside, ...] = field(default=(), compare=False, repr=False)


Message = UserMessage | AssistantMessage | ToolResult


@dataclass(frozen=True)
class ToolSpec:
    """A tool as the model is told of it."""

    name: str
    description: str
    parameters: Json


@dataclass(frozen=True)
class Prefix:
    """What precedes the messages in a request: the system prompt, the tools and any summary.

    It holds until the next `Prefix`, and stays byte-identical so that providers can cache it. Its
    counts look back from its own place, so deleting older turns by hand does not shift them.
    """

    reason: str
    model: str
    system: str
    tools: tuple[ToolSpec, ...] = ()
    summary: Context | None = None  # stands for the messages that are not kept
    kept: int | None = None  # how many earlier messages are still sent; None is all
    whole: int | None = None  # how many of those still have their tool output and recall


@dataclass(frozen=True)
class Rewind:
    """An entry that takes back the turn before it. That turn stays stored, but is not sent."""


Entry = Message | Prefix | Rewind
