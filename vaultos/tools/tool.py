"""The types that define a tool: `Tool`, `Toolset`, `Output` and `ToolContext`.

A tool is a typed function. Its docstring and signature are all that the model is told.
"""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any, Protocol, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from vaultos.agent.history import has_outside_text
from vaultos.agent.hooks import Hooks
from vaultos.agent.messages import (
    AssistantMessage,
    Entry,
    Image,
    Json,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from vaultos.agent.protocols import Approval, Person
from vaultos.config import Config
from vaultos.errors import UsageError
from vaultos.index.types import Index
from vaultos.profiles.profile import Profile
from vaultos.vault.edits.plan import Plan
from vaultos.vault.journal import Turn
from vaultos.vault.vault import Vault

_WIKILINK = re.compile(r"\[\[[^\[\]\n]{1,1000}\]\]")

# A door's own reason why a plan needs approval in every mode; empty if it has none. It may block.
Objection = Callable[[Plan], str]


@dataclass(frozen=True)
class Output:
    """What a tool call returns."""

    text: str  # for the model
    sources: tuple[str, ...] = ()  # every vault path whose text or name is in it
    diff: str = ""  # for the person
    images: tuple[Image, ...] = ()
    outside: bool = False  # it holds text from outside the vault
    urls: tuple[str, ...] = ()  # addresses that may now be fetched without asking
    is_error: bool = False
    removed: tuple[str, ...] = ()  # the vault paths that the call deleted or moved away
    notice: str = ""  # shown to the person, whatever the model goes on to say


@dataclass(frozen=True)
class DelegateOutput(Output):
    """The output of a delegate, with the two parts of its text also given apart."""

    report: str = ""
    transcript: str = ""  # the path of the delegate's transcript; empty if none is kept


@dataclass(frozen=True)
class Tool:
    """A function that a model can call, with its description. Make one with `@tool()`."""

    spec: ToolSpec
    run: Callable[["ToolContext", Json], Awaitable[Output]]
    read_only: bool = False
    destructive: bool = False
    concurrent: bool = False  # it may run at the same time as others, although it can write
    # A short form, such as `undo()`. With one, a tool on demand can be called without list_tools.
    usage: str = ""

    @property
    def name(self) -> str:
        return self.spec.name


@dataclass(frozen=True)
class Toolset:
    """A named group of tools, which a profile is given or denied as a whole."""

    name: str
    description: str  # a few words: the prompt carries them for a toolset on demand
    tools: Sequence[Tool] = ()
    on_demand: bool = False  # described by list_tools and called through use_tool
    load: Callable[["ToolContext"], Awaitable[Sequence[Tool]]] | None = None  # finds more tools
    off_by_default: bool = False  # until `tools` in config.toml names it
    required_property: str = ""  # of SOUL.md, without which it is not offered
    is_for: Callable[[Profile], bool] = lambda profile: True  # false where it could not work


def tool(
    read_only: bool = False, destructive: bool = False, concurrent: bool = False, usage: str = ""
) -> Callable[[Callable[..., Any]], Tool]:
    """Make a `Tool` of `def name(context, argument: type, ...) -> Output | str`.

    A function that is not async runs in a thread.
    """

    def build(function: Callable[..., Any]) -> Tool:
        arguments_type = _arguments_type(function)
        description = " ".join((function.__doc__ or "").split())
        schema = _compact_schema(arguments_type.model_json_schema())

        async def run(context: "ToolContext", arguments: Json) -> Output:
            values = dict(_validate(arguments_type, arguments, schema))
            if inspect.iscoroutinefunction(function):
                output = await function(context, **values)
            else:
                output = await asyncio.to_thread(function, context, **values)
            return output if isinstance(output, Output) else Output(output)

        spec = ToolSpec(function.__name__, description, schema)
        return Tool(spec, run, read_only, destructive, concurrent, usage)

    return build


def _arguments_type(function: Callable[..., Any]) -> type[BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    _, *parameters = inspect.signature(function).parameters.values()
    fields: dict[str, Any] = {
        p.name: (hints[p.name], ... if p.default is p.empty else p.default) for p in parameters
    }
    settings = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    return create_model(function.__name__, __config__=settings, **fields)


def _validate(arguments_type: type[BaseModel], arguments: Json, schema: Json) -> BaseModel:
    required = schema.get("required", ())
    # Some models send null for whatever they leave out, even under a name of their own.
    given = {name: v for name, v in arguments.items() if v is not None or name in required}
    try:
        return arguments_type.model_validate(given)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        way_out = f"Nothing was done. Call it again with: {', '.join(schema['properties'])}."
        raise UsageError(f"Bad arguments. {'; '.join(problems)}. {way_out}") from error


def _compact_schema(schema: Json) -> Json:
    """The schema without titles, empty defaults and `or null`, which only cost tokens."""
    options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        schema = {**options[0], **{k: v for k, v in schema.items() if k != "anyOf"}}
    result = {k: v for k, v in schema.items() if k not in ("title", "additionalProperties")}
    if not result.get("default", True):
        del result["default"]
    for key in ("properties", "$defs"):
        if key in result:
            result[key] = {name: _compact_schema(inner) for name, inner in result[key].items()}
    return result


@dataclass
class ToolState:
    """What tools keep between calls, for as long as a conversation is open in this process."""

    last_read: dict[str, bytes] = field(default_factory=dict)  # each note as the model last read it
    by_toolset: dict[str, Any] = field(default_factory=dict)  # such as connections
    cleanup: AsyncExitStack = field(default_factory=AsyncExitStack)


def is_key_of(call_id: str, key: str) -> bool:
    """Whether a `write_key` is that of this call, or of a call by the delegate that it began."""
    return f"{key.split(':', 2)[-1]}:".startswith(f"{call_id}:")


class DelegateRunner(Protocol):
    """Starts delegates on behalf of the agent whose turn this is."""

    async def delegate(
        self, context: "ToolContext", goal: str, toolsets: Sequence[str] | None, background: bool
    ) -> DelegateOutput: ...


class Handovers(Protocol):
    """A door's way of carrying a request to another profile, and its answer to the person."""

    def profiles(self) -> list[str]:
        """The folded names of the profiles that the door can reach. It reads the vault."""

    def submit(self, profile: str, request: str) -> None:
        """Store an approved request, if the door has a queue. It is called in a thread."""

    async def finish(self, profile: str, request: str) -> None:
        """Have a submitted request answered, if no queue sees to that."""


@dataclass(frozen=True)
class Destination:
    """A chat that a file can be sent to."""

    target: str
    is_shared: bool  # read by somebody who is neither the owner nor the one who asks
    limit: int | None  # the bytes of its largest file; 0 if it takes none, None if unknown


class FileSender(Protocol):
    """A door's way of sending a file. Its calls block."""

    def destinations(self) -> list[Destination]: ...

    def send(self, target: str, path: str, name: str, data: bytes, key: str) -> None:
        """Queue what was read from `path` under this name, once for each `key`."""


class AbsentOwner(Protocol):
    """The owner of an unattended run, who may answer hours later. Asking raises `Paused`."""

    def person_for(self, call_id: str) -> Person:
        """Who this call asks. It is run again when the answer has come, and is then given it."""

    def wait_for_proposal(self, call_id: str, request: Approval, proposal_id: str) -> None:
        """Pause until the proposal is decided, which gives the call its result.

        It returns if the owner cannot be asked.
        """


@dataclass(frozen=True)
class ToolContext:
    """All that a tool may use. `Agent` makes one for each turn, `vaultos mcp` for each call."""

    vault: Vault  # under the profile's scope; a Draft in a dry run
    config: Config
    profile: Profile
    index: Index  # pass `vault.scope` with every request
    turn: Turn  # writes are journalled under it; `turn.session` is the transcript's path
    person: Person | None = None
    hooks: Hooks = field(default_factory=Hooks)
    state: ToolState = field(default_factory=ToolState)
    history: Sequence[Entry] = ()  # the whole conversation so far, growing as the turn goes on
    parent: "ToolContext | None" = None  # of a delegate or a review
    delegates: DelegateRunner | None = None
    output_tokens: int = 12_000  # longer output is cut, so page within it
    compact: bool = False  # the model's window is small, so the prompt is kept short
    call_id: str = ""
    target: str = ""  # the delivery target of the chat that this turn answers, if any
    handovers: Handovers | None = None
    file_sender: FileSender | None = None
    owner: AbsentOwner | None = None  # in place of a `person`, in a run that can pause
    granted_urls: frozenset[str] = frozenset()  # that the device lets this job fetch
    objection: Objection | None = None

    @property
    def reply(self) -> AssistantMessage:
        """The model's message that made this call, or an empty one if no model did."""
        replies = (entry for entry in reversed(self.history) if isinstance(entry, AssistantMessage))
        own = (reply for reply in replies if any(c.id == self.call_id for c in reply.calls))
        return next(own, AssistantMessage(()))

    @property
    def write_key(self) -> str:
        """The key of this call in the journal, which keeps its write from being repeated.

        A call id or a transcript's path would not do: servers reuse call ids, and a transcript can
        be renamed or branched.
        """
        if not self.call_id:
            return ""
        reply, above = self.reply, self.parent.write_key if self.parent else ""
        return f"{above or reply.turn or self.turn.session}:{reply.digest}:{self.call_id}"

    @property
    def has_read_outside_text(self) -> bool:
        if has_outside_text(self.history):
            return True
        return bool(self.parent and self.parent.has_read_outside_text)

    @property
    def typed_text(self) -> list[str]:
        """The messages that the person wrote. A delegate's goal is a model's, and is left out.

        So are the names of linked notes, which are picked from a list, and may be a web page's.
        """
        if self.parent:
            return self.parent.typed_text
        typed = (e.text for e in self.history if isinstance(e, UserMessage) and e.typed)
        return [_WIKILINK.sub("[[]]", text) for text in typed]

    @property
    def typed_urls(self) -> set[str]:
        from vaultos.tools.addresses import addresses_in

        return addresses_in("\n".join(self.typed_text))

    @property
    def found_urls(self) -> set[str]:
        """The addresses that tool results have cleared for fetching, such as search results."""
        results = (entry for entry in self.history if isinstance(entry, ToolResult))
        own = {url for result in results for url in result.urls}
        return own | self.parent.found_urls if self.parent else own

    @property
    def person_to_ask(self) -> Person | None:
        return self.owner.person_for(self.call_id) if self.owner else self.person

    async def approve(self, request: Approval) -> bool | None:
        """Ask the person for approval. None means that nobody is there, or nobody answered.

        In a job the call may pause here, and be run again from its start. So ask before doing
        anything, and make the same request each time.
        """
        # A change waits for an absent owner as a proposal, which keeps its plan.
        person = self.person if request.is_diff else self.person_to_ask
        if not person:
            return None
        keywords = {
            "command": request.detail,
            "description": request.title,
            "pattern_key": request.kind,
            "session_key": self.turn.session,
            "surface": self.turn.origin,
        }
        await self.hooks.call("pre_approval_request", **keywords)
        approved = await person.approve(request)
        choice = "once" if approved else "timeout" if approved is None else "deny"
        await self.hooks.call("post_approval_response", choice=choice, **keywords)
        return approved
