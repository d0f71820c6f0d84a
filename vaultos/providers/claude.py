"""The Anthropic Messages wire format, for Anthropic, Bedrock, Vertex and compatible servers."""

import json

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
)
from vaultos.agent.model import Request
from vaultos.providers.settings import ModelSettings
from vaultos.providers.wire import Ending, OnDelta, RawReply, parse_arguments, to_base64

PATH = "/v1/messages"

_CACHE = {"type": "ephemeral"}
_ENDINGS: dict[str, Ending] = {
    "end_turn": "done",
    "stop_sequence": "done",
    "tool_use": "done",
    "max_tokens": "length",
    "refusal": "refusal",
    "pause_turn": "pause",
    "model_context_window_exceeded": "overflow",
}


def body(settings: ModelSettings, request: Request) -> Json:
    result: Json = {"model": settings.id, "stream": True, "max_tokens": request.max_tokens}
    if settings.effort == "none":
        result["thinking"] = {"type": "disabled"}
    elif settings.effort:
        result["thinking"] = {"type": "adaptive"}
        result["output_config"] = {"effort": settings.effort}
    if request.tools:
        result["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    if request.system.strip():
        # Its own cache breakpoint, so that the next conversation finds the prompt cached too.
        result["system"] = [{"type": "text", "text": request.system, "cache_control": _CACHE}]
    turns: list[Json] = []
    for message in request.messages:
        role = "assistant" if isinstance(message, AssistantMessage) else "user"
        after_result = turns and turns[-1]["content"][-1]["type"] == "tool_result"
        if isinstance(message, ToolResult) and after_result:
            turns[-1]["content"] += _blocks(message)
        else:
            turns.append({"role": role, "content": _blocks(message)})
    # A request without a cache key has no follow-up, so caching it would only cost more.
    if request.cache_key and settings.spec.cloud:  # Bedrock and Vertex need it on the block
        turns[-1]["content"][-1]["cache_control"] = _CACHE
    elif request.cache_key:
        result["cache_control"] = _CACHE
    result["messages"] = turns
    return result


def _blocks(message: Message) -> list[Json]:
    if isinstance(message, AssistantMessage):
        return [block for part in message.parts if (block := _block(part))]
    images = [_image(image) for image in message.images]
    if isinstance(message, ToolResult):
        content = [{"type": "text", "text": message.text}, *images]
        result: Json = {"type": "tool_result", "tool_use_id": message.call_id, "content": content}
        return [{**result, "is_error": True} if message.is_error else result]
    return [*images, {"type": "text", "text": message.content}]


def _block(part: Part) -> Json | None:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, ToolCall):
        arguments = parse_arguments(part.arguments)
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
    if "redacted" in part.data:
        return {"type": "redacted_thinking", "data": part.data["redacted"]}
    if "signature" in part.data:
        return {"type": "thinking", "thinking": part.text, "signature": part.data["signature"]}
    return None


def _image(image: Image) -> Json:
    source = {"type": "base64", "media_type": image.media_type, "data": to_base64(image)}
    return {"type": "image", "source": source}


class _StreamReader:
    """Assembles a reply from streamed events."""

    def __init__(self, emit: OnDelta) -> None:
        self._emit = emit
        self._blocks: dict[int, Json] = {}
        self._open: set[int] = set()
        self._counts: Json = {}
        self._reason = ""

    def feed(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_start":
            self._blocks[event["index"]] = dict(event["content_block"])
            self._open.add(event["index"])
        elif kind == "content_block_stop":
            self._open.discard(event["index"])
        elif kind == "content_block_delta":
            block, delta = self._blocks[event["index"]], event["delta"]
            for key in ("text", "thinking", "signature", "partial_json"):
                if delta.get(key):
                    block[key] = (block.get(key) or "") + delta[key]
            if delta.get("text"):
                self._emit(TextDelta(delta["text"]))
            elif delta.get("thinking"):
                self._emit(ReasoningDelta(delta["thinking"]))
        elif kind in ("message_start", "message_delta"):
            counts = event.get("message", event).get("usage") or {}
            self._counts.update((key, count) for key, count in counts.items() if count)
            self._reason = event.get("delta", {}).get("stop_reason") or self._reason

    def finish(self) -> RawReply:
        parts = [part for block in self._blocks.values() if (part := _part(block))]
        ending = _ENDINGS.get(self._reason, "cut")
        calls = [part for part in parts if isinstance(part, ToolCall)]
        broken = any(parse_arguments(call.arguments) is None for call in calls)
        if ending == "done" and calls and (self._open or (broken and self._reason != "tool_use")):
            ending = "cut"
        read = self._counts.get("cache_read_input_tokens", 0)
        written = self._counts.get("cache_creation_input_tokens", 0)
        total = self._counts.get("input_tokens", 0) + read + written
        usage = Usage(total, self._counts.get("output_tokens", 0), read, written, None)
        return RawReply(parts, ending, usage if self._counts else None)


def reader(emit: OnDelta) -> _StreamReader:
    return _StreamReader(emit)


def _part(block: Json) -> Part | None:
    match block["type"]:
        case "text" if block.get("text"):
            return Text(block["text"])
        case "thinking":
            data = {"signature": block["signature"]} if block.get("signature") else {}
            return Reasoning(block.get("thinking") or "", data)
        case "redacted_thinking":
            return Reasoning("", {"redacted": block["data"]})
        case "tool_use":
            arguments = block.get("partial_json") or json.dumps(block.get("input") or {})
            return ToolCall(block.get("id") or "", block["name"], arguments)
    return None
