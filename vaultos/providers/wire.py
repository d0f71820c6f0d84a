"""What the wire formats share, and repairing a history so that any provider accepts it."""

import base64
import hashlib
import json
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from vaultos.agent.events import ReasoningDelta, TextDelta
from vaultos.agent.messages import (
    AssistantMessage,
    Image,
    Json,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from vaultos.agent.model import Request
from vaultos.providers.settings import ModelSettings

Delta = TextDelta | ReasoningDelta
OnDelta = Callable[[Delta], None]
Ending = Literal["done", "length", "refusal", "pause", "overflow", "cut"]

_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_SHORT_ID = re.compile(r"[a-zA-Z0-9]{9}")
_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass(frozen=True)
class RawReply:
    """A reply as the provider sent it, which may be incomplete or empty."""

    parts: list[Part]
    ending: Ending
    usage: Usage | None  # with a cost only if the provider named one

    @property
    def texts(self) -> list[Part]:
        return [part for part in self.parts if isinstance(part, Text) and part.text.strip()]


class StreamReader(Protocol):
    """Assembles a reply from the events of its stream."""

    def feed(self, event: Json) -> None: ...

    def finish(self) -> RawReply: ...


class WireFormat(Protocol):
    """A wire format. Each is a module with these names."""

    PATH: str

    def body(self, settings: ModelSettings, request: Request) -> Json:
        """The request's JSON. Its messages have been through `prepare_history`."""

    def reader(self, emit: OnDelta) -> StreamReader: ...


@dataclass
class Rejections:
    """The reasoning and images that a provider has rejected.

    They stay out of all later requests, so that those share a prefix for the cache.
    """

    signatures: set[str] = field(default_factory=set)
    images: set[tuple[str, int]] = field(default_factory=set)  # path and size

    def add_signatures(self, messages: Sequence[Message], model: str) -> bool:
        """Add the signed reasoning of that model's messages. True if any is new."""
        before = len(self.signatures)
        for message in messages:
            if isinstance(message, AssistantMessage) and message.model == model:
                self.signatures.update(_signatures(message))
        return len(self.signatures) > before

    def add_images(self, messages: Sequence[Message]) -> bool:
        before = len(self.images)
        for message in messages:
            if not isinstance(message, AssistantMessage):
                self.images.update((image.path, len(image.content)) for image in message.images)
        return len(self.images) > before


def prepare_history(
    messages: Sequence[Message], settings: ModelSettings, rejections: Rejections
) -> list[Message]:
    """The messages as this model's provider accepts them.

    Other models' reasoning, results without a call and images that it cannot take are left out, and
    call ids are made valid. A message's form depends only on those before it, so the cache holds.
    """
    id_form = _SHORT_ID if settings.spec.short_call_ids else _ID
    result: list[Message] = []
    used: set[str] = set()
    waiting: list[tuple[str, str]] = []  # each open call's id, as recorded and as sent
    for message in messages:
        if isinstance(message, AssistantMessage):
            signed = message.model == settings.name
            if signed and rejections.signatures:
                signed = rejections.signatures.isdisjoint(_signatures(message))
            parts, waiting = _parts(message, signed), []
            for index, part in enumerate(parts):
                if isinstance(part, ToolCall):
                    parts[index] = call = _call(part, id_form, used)
                    waiting.append((part.id, call.id))
            if parts and not result:
                result.append(UserMessage("(continued)"))
            if parts:
                result.append(AssistantMessage(tuple(parts)))
            continue
        if isinstance(message, ToolResult):
            pair = next((pair for pair in waiting if pair[0] == message.call_id), None)
            if pair is None:
                continue
            waiting.remove(pair)
            if pair[1] != message.call_id:
                message = replace(message, call_id=pair[1])
        result.append(_with_content(message, settings, rejections))
    return result


def parse_arguments(text: str) -> Json | None:
    """A call's arguments, if they are a JSON object that can be sent again: no NaN or 1e999."""

    def finite(number: str) -> float:
        if not math.isfinite(float(number)):
            raise ValueError(number)
        return float(number)

    try:
        value = json.loads(text, parse_float=finite, parse_constant=finite)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def decoded_once(arguments: str) -> str:
    """The arguments as an object's JSON, if a model has encoded that again as a string."""
    with suppress(ValueError):
        if arguments.lstrip().startswith('"'):
            return str(json.loads(arguments))
    return arguments


def to_base64(image: Image) -> str:
    return base64.b64encode(image.content).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{to_base64(image)}"


def _signatures(message: AssistantMessage) -> list[str]:
    """One digest of all its provider data, or none if it has none."""
    data = [part.data for part in message.parts if part.data]
    return [hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()] if data else []


def _parts(message: AssistantMessage, signed: bool) -> list[Part]:
    parts = [part for part in message.parts if not isinstance(part, Text) or part.text.strip()]
    if not signed:
        parts = [
            replace(part, data={}) if part.data else part
            for part in parts
            if not isinstance(part, Reasoning)
        ]
    # Providers refuse reasoning that led to nothing.
    return parts if any(not isinstance(part, Reasoning) for part in parts) else []


def _call(call: ToolCall, id_form: re.Pattern[str], used: set[str]) -> ToolCall:
    call_id = call.id
    while call_id in used or not id_form.fullmatch(call_id):
        call_id = hashlib.sha256(f"{len(used)} {call_id!a}".encode()).hexdigest()[:9]
    used.add(call_id)
    arguments = call.arguments
    if parse_arguments(arguments) is None:
        arguments = json.dumps({"invalid_json": arguments}) if arguments.strip() else "{}"
    name = _NOT_IN_A_NAME.sub("_", call.name)[:64] or "unnamed"
    return ToolCall(call_id, name, arguments, call.data)


def _with_content(
    message: UserMessage | ToolResult, settings: ModelSettings, rejections: Rejections
) -> Message:
    shown = [
        image
        for image in message.images
        if settings.images
        and image.content
        and image.media_type in _IMAGE_TYPES
        and (image.path, len(image.content)) not in rejections.images
    ]
    if len(shown) < len(message.images):
        left_out = [f"[Image not shown: {i.path}]" for i in message.images if i not in shown]
        return replace(message, text="\n".join([message.text, *left_out]), images=tuple(shown))
    if message.text.strip() or (isinstance(message, UserMessage) and message.content.strip()):
        return message
    return replace(message, text="(image)" if shown else "(empty)")
