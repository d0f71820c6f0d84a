"""The Chat Completions wire format, with the deviations of the many compatible servers."""

import json
from dataclasses import dataclass, field

from vaultos.agent.events import ReasoningDelta, TextDelta
from vaultos.agent.messages import (
    AssistantMessage,
    Image,
    Json,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from vaultos.agent.model import Request
from vaultos.providers.settings import ModelSettings, ProviderSpec
from vaultos.providers.wire import (
    Ending,
    OnDelta,
    RawReply,
    data_url,
    decoded_once,
    parse_arguments,
)

PATH = "/chat/completions"

# What Gemini documents for a call that it did not make itself.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_ENDINGS: dict[str, Ending] = {
    "": "cut",
    "error": "cut",
    "abort": "cut",
    "insufficient_system_resource": "cut",
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
}


def body(settings: ModelSettings, request: Request) -> Json:
    spec = settings.spec
    result: Json = {"model": settings.id, "stream": True}
    if spec.asks_for_usage:
        result["stream_options"] = {"include_usage": True}
    if request.max_tokens:
        result[spec.limit_field] = request.max_tokens
    if settings.effort:
        result["reasoning_effort"] = settings.effort
    if spec.cache_key_field and request.cache_key:
        result[spec.cache_key_field] = request.cache_key
    if spec.marks_claude_cache and settings.id.startswith("anthropic/"):
        result["cache_control"] = {"type": "ephemeral"}
    if spec.compresses_prompts:
        result["plugins"] = [{"id": "context-compression", "enabled": False}]
    if request.tools:
        result["tools"] = [{"type": "function", "function": vars(tool)} for tool in request.tools]
    result["messages"] = _messages(request, spec)
    return result


def _messages(request: Request, spec: ProviderSpec) -> list[Json]:
    result: list[Json] = [{"role": "system", "content": request.system}] if request.system else []
    images: list[Image] = []  # a tool message holds only text, so these follow the step's last

    def add_user(text: str, shown: list[Image]) -> None:
        last = result[-1] if result else {"role": ""}
        if last["role"] == "tool" and spec.answers_tools_first:
            result.append({"role": "assistant", "content": "(paused)"})
        if last["role"] == "user" and isinstance(last["content"], str):
            text = (
                f"{result.pop()['content']}\n\n{text}"  # many chat templates need alternating roles
            )
        parts = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in shown]
        content = [{"type": "text", "text": text}, *parts] if parts else text
        result.append({"role": "user", "content": content})

    for message, following in zip(request.messages, [*request.messages[1:], None], strict=False):
        if isinstance(message, AssistantMessage):
            result.append(_assistant(message, spec))
        elif isinstance(message, ToolResult):
            result.append(
                {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
            )
            images += message.images
            if images and not isinstance(following, ToolResult):
                add_user("Images from the tools: " + ", ".join(i.path for i in images), images)
                images = []
        else:
            add_user(message.content, list(message.images))
    return result


def _assistant(message: AssistantMessage, spec: ProviderSpec) -> Json:
    result: Json = {"role": "assistant", "content": message.text}
    for part in message.parts:
        if isinstance(part, Reasoning) and "details" in part.data:
            result["reasoning_details"] = part.data["details"]
        elif isinstance(part, Reasoning) and part.data.get("field") == "reasoning_content":
            result["reasoning_content"] = part.text
        elif isinstance(part, Reasoning) and part.data.get("field") == "content":
            thought = {"type": "thinking", "thinking": [{"type": "text", "text": part.text}]}
            said = [{"type": "text", "text": message.text}] if message.text else []
            result["content"] = [thought, *said]
    if spec.needs_reasoning:
        result.setdefault("reasoning_content", "")
    for index, call in enumerate(message.calls):
        function = {"name": call.name, "arguments": call.arguments}
        sent: Json = {"id": call.id, "type": "function", "function": function}
        if "extra_content" in call.data:
            sent["extra_content"] = call.data["extra_content"]
        elif spec.needs_signature and index == 0:
            sent["extra_content"] = _UNSIGNED
        result.setdefault("tool_calls", []).append(sent)
    return result


@dataclass
class _Call:
    """A tool call, as far as it has been streamed."""

    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""
    data: Json = field(default_factory=dict)


class _StreamReader:
    """Assembles a reply from streamed chunks."""

    def __init__(self, emit: OnDelta) -> None:
        self._emit = emit
        self._text = self._reasoning = self._reason = ""
        self._reasoning_data: Json = {}
        self._calls: list[_Call] = []
        self._refused = False
        self._usage: Usage | None = None

    def feed(self, event: Json) -> None:
        if counts := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self._usage = _usage(counts)
            if not event.get("choices"):  # the closing count, from a server that gave no reason
                self._reason = self._reason or "stop"
        for choice in (event.get("choices") or [])[:1]:
            self._reason = choice.get("finish_reason") or self._reason
            delta = choice.get("delta") or choice.get("message") or {}
            for name in ("reasoning_content", "reasoning"):
                if delta.get(name):
                    self._reasoning_data["field"] = name
                    self._think(delta[name])
                    break
            if delta.get("reasoning_details") is not None:  # even an empty list must go back
                details = self._reasoning_data.setdefault("details", [])
                for detail in delta["reasoning_details"]:
                    _add_detail(details, detail)
            self._refused |= bool(delta.get("refusal"))
            self._write(delta.get("content") or delta.get("refusal") or "")
            for piece in delta.get("tool_calls") or []:
                self._add_to_call(piece)

    def finish(self) -> RawReply:
        parts: list[Part] = []
        if self._reasoning or self._reasoning_data:
            parts.append(Reasoning(self._reasoning, self._reasoning_data))
        if self._text:
            parts.append(Text(self._text))
        parts += [ToolCall(c.id, c.name, c.arguments or "{}", c.data) for c in self._calls]
        ending = _ENDINGS.get(self._reason.partition(":")[0], "done")
        # Some servers end every reply with "stop", so there only whole JSON shows a whole call.
        unsure = ending == "done" and self._reason != "tool_calls"
        written = (decoded_once(call.arguments or "{}") for call in self._calls)
        if unsure and any(parse_arguments(arguments) is None for arguments in written):
            ending = "cut"
        return RawReply(parts, "refusal" if self._refused else ending, self._usage)

    def _think(self, text: str) -> None:
        self._reasoning += text
        self._emit(ReasoningDelta(text))

    def _write(self, content: str | list[Json]) -> None:
        if isinstance(content, list):  # Mistral's reasoning models
            for chunk in content:
                for thought in chunk.get("thinking") or []:
                    self._reasoning_data["field"] = "content"
                    self._think(thought.get("text", ""))
                self._write(chunk.get("text", ""))
        elif content:
            self._text += content
            self._emit(TextDelta(content))

    def _add_to_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        call_id, name = piece.get("id") or "", function.get("name") or ""
        call = self._call_for(piece.get("index"), call_id, name)
        call.id, call.name = call.id or call_id, call.name or name
        arguments = function.get("arguments") or ""
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
        if piece.get("extra_content"):
            call.data["extra_content"] = piece["extra_content"]

    def _call_for(self, index: int | None, call_id: str, name: str) -> _Call:
        """The call that a chunk belongs to. Servers omit indexes or ids, or repeat one for all."""
        call = next((c for c in reversed(self._calls) if index in (None, c.index)), None)
        if call and name and call.name:
            renamed = name != call.name or (call_id and call.id and call_id != call.id)
            repeated = call_id and call_id == call.id and index is not None
            if renamed or (not repeated and parse_arguments(call.arguments) is not None):
                call = None
        if call is None:
            self._calls.append(call := _Call(index))
        return call


def reader(emit: OnDelta) -> _StreamReader:
    return _StreamReader(emit)


def _add_detail(details: list[Json], piece: Json) -> None:
    """Join a piece to its reasoning block. OpenRouter streams them, and wants them back whole."""
    last = details[-1] if details else {}
    same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
    if not details or not same or piece.get("type") == "reasoning.encrypted":
        details.append(dict(piece))
        return
    for key, value in piece.items():
        if value:
            last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value


def _usage(counts: Json) -> Usage:
    details = counts.get("prompt_tokens_details") or {}
    read = counts.get("prompt_tokens") or 0
    # Gemini and xAI count reasoning in the total alone.
    written = max(counts.get("completion_tokens") or 0, (counts.get("total_tokens") or 0) - read)
    cost = counts.get("cost")
    return Usage(
        read,
        written,
        details.get("cached_tokens") or counts.get("prompt_cache_hit_tokens") or 0,
        details.get("cache_write_tokens") or 0,
        float(cost) if isinstance(cost, int | float) else None,
    )
