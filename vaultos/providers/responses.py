"""The OpenAI Responses wire format. The provider stores nothing, so each request is complete."""

from collections.abc import Iterator

from vaultos.agent.events import ReasoningDelta, TextDelta
from vaultos.agent.messages import (
    AssistantMessage,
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
from vaultos.providers.failures import ProviderError
from vaultos.providers.settings import ModelSettings
from vaultos.providers.wire import Ending, OnDelta, RawReply, data_url

PATH = "/responses"

_INCOMPLETE: dict[str, Ending] = {"max_output_tokens": "length", "content_filter": "refusal"}


def body(settings: ModelSettings, request: Request) -> Json:
    result: Json = {"model": settings.id, "stream": True, "store": False}
    if request.max_tokens:
        result["max_output_tokens"] = max(request.max_tokens, 16)
    if settings.effort:
        result["reasoning"] = {"effort": settings.effort}
    if settings.spec.cache_key_field and request.cache_key:
        result[settings.spec.cache_key_field] = request.cache_key
    if request.tools:
        # Strict mode would make every optional argument a required one.
        result["tools"] = [{"type": "function", **vars(t), "strict": False} for t in request.tools]
    if request.system:
        result["instructions"] = request.system
    result["input"] = [item for message in request.messages for item in _items(message)]
    return result


def _items(message: Message) -> Iterator[Json]:
    if isinstance(message, AssistantMessage):
        # Ids tie items to the reasoning that led to them, so they go back with it or not at all.
        tied = any("encrypted_content" in part.data for part in message.parts)
        yield from filter(None, (_item(part, tied) for part in message.parts))
        return
    text = message.text if isinstance(message, ToolResult) else message.content
    images = [{"type": "input_image", "image_url": data_url(image)} for image in message.images]
    content = [{"type": "input_text", "text": text}, *images] if images else text
    if isinstance(message, ToolResult):
        yield {"type": "function_call_output", "call_id": message.call_id, "output": content}
    else:
        yield {"role": "user", "content": content}


def _item(part: Part, tied: bool) -> Json | None:
    own_id = {"id": part.data["id"]} if tied and "id" in part.data else {}
    if isinstance(part, Text):
        message: Json = {"role": "assistant", "content": part.text}
        if own_id:
            content = [{"type": "output_text", "text": part.text, "annotations": []}]
            message |= {"type": "message", **own_id, "status": "completed", "content": content}
        return {**message, "phase": part.data["phase"]} if "phase" in part.data else message
    if isinstance(part, ToolCall):
        call = {"call_id": part.id, "name": part.name, "arguments": part.arguments}
        return {"type": "function_call", **own_id, **call}
    if "encrypted_content" not in part.data:
        return None
    return {
        "type": "reasoning",
        **own_id,
        "summary": [{"type": "summary_text", "text": part.text}] if part.text else [],
        "encrypted_content": part.data["encrypted_content"],
    }


class _StreamReader:
    """Assembles a reply from streamed events."""

    def __init__(self, emit: OnDelta) -> None:
        self._emit = emit
        self._items: list[Json] = []
        self._text = ""
        self._response: Json = {}

    def feed(self, event: Json) -> None:
        match event.get("type", "").removeprefix("response."):
            case "output_text.delta" | "refusal.delta" if event["delta"]:
                self._text += event["delta"]
                self._emit(TextDelta(event["delta"]))
            case "reasoning_summary_text.delta" | "reasoning_text.delta" if event["delta"]:
                self._emit(ReasoningDelta(event["delta"]))
            case "output_item.done":
                self._items.append(event["item"])
            case "completed" | "incomplete" as status:
                self._response = {"status": status, **event["response"]}
            case "failed":
                raise ProviderError(None, event["response"].get("error"))
            case "error":
                raise ProviderError(None, event)

    def finish(self) -> RawReply:
        items = self._items or self._response.get("output") or []
        parts = [part for item in items if (part := _part(item))]
        if self._text and not any(isinstance(part, Text) for part in parts):
            parts.append(Text(self._text))
        reason = (self._response.get("incomplete_details") or {}).get("reason", "")
        ending = _INCOMPLETE.get(reason, "cut")
        unfinished = any(item.get("status") == "incomplete" for item in items)
        if self._response.get("status") == "completed":
            ending = "length" if unfinished else "done"
        if any(piece.get("refusal") for item in items for piece in item.get("content") or []):
            ending = "refusal"
        counts = self._response.get("usage")
        return RawReply(parts, ending, _usage(counts) if counts else None)


def reader(emit: OnDelta) -> _StreamReader:
    return _StreamReader(emit)


def _part(item: Json) -> Part | None:
    def kept(*keys: str) -> Json:
        return {key: item[key] for key in keys if item.get(key)}

    match item["type"]:
        case "message":
            pieces = item.get("content") or []
            text = "".join(piece.get("text") or piece.get("refusal") or "" for piece in pieces)
            return Text(text, kept("id", "phase")) if text else None
        case "reasoning":
            pieces = item.get("summary") or item.get("content") or []
            text = "\n\n".join(piece["text"] for piece in pieces)
            return Reasoning(text, kept("id", "encrypted_content"))
        case "function_call":
            arguments = item.get("arguments") or "{}"
            return ToolCall(item.get("call_id") or "", item["name"], arguments, kept("id"))
    return None


def _usage(counts: Json) -> Usage:
    details = counts.get("input_tokens_details") or {}
    return Usage(
        counts.get("input_tokens") or 0,
        counts.get("output_tokens") or 0,
        details.get("cached_tokens") or 0,
        details.get("cache_write_tokens") or 0,
        None,
    )
