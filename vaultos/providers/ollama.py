"""Ollama's own wire format.

Unlike its Chat Completions route, this one takes a window, can refuse a prompt that does not fit,
and leaves the model's sampling settings alone.
"""

import json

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
from vaultos.providers.settings import ModelSettings
from vaultos.providers.wire import Ending, OnDelta, RawReply, parse_arguments, to_base64

PATH = "/api/chat"

_EFFORTS: dict[str, str | bool] = {"none": False, "minimal": "low", "xhigh": "high"}


def body(settings: ModelSettings, request: Request) -> Json:
    options = {"num_ctx": settings.context_window}
    if request.max_tokens:
        options["num_predict"] = request.max_tokens
    result: Json = {"model": settings.id, "stream": True, "options": options}
    # By default it drops the oldest messages to fit the prompt, and again to fit the reply.
    result |= {"truncate": False, "shift": False}
    if settings.effort:
        result["think"] = _EFFORTS.get(settings.effort, settings.effort)
    if request.tools:
        result["tools"] = [{"type": "function", "function": vars(tool)} for tool in request.tools]
    system = [{"role": "system", "content": request.system}] if request.system else []
    result["messages"] = [*system, *map(_message, request.messages)]
    return result


def _message(message: Message) -> Json:
    if isinstance(message, AssistantMessage):
        result: Json = {"role": "assistant", "content": message.text}
        if thinking := "".join(p.text for p in message.parts if isinstance(p, Reasoning)):
            result["thinking"] = thinking
        for call in message.calls:
            function = {"name": call.name, "arguments": parse_arguments(call.arguments)}
            result.setdefault("tool_calls", []).append({"id": call.id, "function": function})
        return result
    if isinstance(message, ToolResult):
        result = {"role": "tool", "content": message.text}
        result |= {"tool_name": message.name, "tool_call_id": message.call_id}
    else:
        result = {"role": "user", "content": message.content}
    if message.images:
        result["images"] = [to_base64(image) for image in message.images]
    return result


class _StreamReader:
    """Assembles a reply from streamed lines. Each call comes whole."""

    def __init__(self, emit: OnDelta) -> None:
        self._emit = emit
        self._text = self._thinking = ""
        self._calls: list[ToolCall] = []
        self._ending: Ending = "cut"
        self._usage: Usage | None = None

    def feed(self, event: Json) -> None:
        message = event.get("message") or {}
        if thinking := message.get("thinking"):
            self._thinking += thinking
            self._emit(ReasoningDelta(thinking))
        if text := message.get("content"):
            self._text += text
            self._emit(TextDelta(text))
        for call in message.get("tool_calls") or []:
            function = call["function"]
            arguments = json.dumps(function.get("arguments") or {}, ensure_ascii=False)
            self._calls.append(ToolCall(call.get("id") or "", function["name"], arguments))
        if event.get("done"):
            self._ending = "length" if event.get("done_reason") == "length" else "done"
            read, written = event.get("prompt_eval_count") or 0, event.get("eval_count") or 0
            self._usage = Usage(read, written, cost_usd=None)

    def finish(self) -> RawReply:
        parts: list[Part] = [Reasoning(self._thinking)] if self._thinking else []
        parts += [Text(self._text)] if self._text else []
        return RawReply([*parts, *self._calls], self._ending, self._usage)


def reader(emit: OnDelta) -> _StreamReader:
    return _StreamReader(emit)
