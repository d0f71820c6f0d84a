"""The checks that real services make of a request, for each wire format."""

import json
import re
from collections.abc import Iterator

from vaultos.testing.exchange import Received

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


def rejection_reason(request: Received) -> str:
    """Why the real service would refuse the request; empty if it would not."""
    check = {
        "chat": _chat_problems,
        "responses": _responses_problems,
        "anthropic": _anthropic_problems,
        "ollama": _ollama_problems,
    }[request.api]
    try:
        if not (request.is_bedrock or request.body["stream"]) or not request.messages:
            return "A request must stream, and hold a message."
        return next(check(request), "")
    except (KeyError, TypeError, ValueError) as error:
        return f"Malformed request: {error!r}"


def _chat_problems(request: Received) -> Iterator[str]:
    waiting: list[str] = []
    for message in request.messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                yield "A message with role 'tool' must answer a preceding 'tool_calls'."
            if not isinstance(message["content"], str):
                yield "A message with role 'tool' can only hold text."
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            break
        if not message.get("content") and not message.get("tool_calls"):
            yield f"A {message['role']} message must not be empty."
        for call in message.get("tool_calls", []):
            if not 0 < len(call["id"]) <= 40 or call["id"] in waiting:
                yield f"Invalid or repeated tool call id: {call['id']}"
            if not _NAME.fullmatch(call["function"]["name"]):
                yield "Invalid function name."
            json.loads(call["function"]["arguments"])
            waiting.append(call["id"])
    if waiting:
        yield f"These tool_call_ids did not have response messages: {waiting}"


def _ollama_problems(request: Received) -> Iterator[str]:
    if request.body.get("think", True) not in (True, False, "low", "medium", "high", "max"):
        yield f'invalid think value: "{request.body["think"]}"'
    for message in request.messages:
        for call in message.get("tool_calls", []):
            if not isinstance(call["function"]["arguments"], dict):
                yield "Value looks like object, but can't find closing '}' symbol"


def _responses_problems(request: Received) -> Iterator[str]:
    if request.body.get("store") is not False:
        yield "'store' must be false, or the service keeps the conversation."
    items, waiting = request.messages, []
    for index, item in enumerate(items):
        kind = item.get("type", "message")
        if kind == "function_call":
            if not 0 < len(item["call_id"]) <= 64 or not _NAME.fullmatch(item["name"]):
                yield "Invalid call_id or function name."
            waiting.append(item["call_id"])
        elif kind == "function_call_output":
            if item["call_id"] not in waiting:
                yield f"No tool call found for function call output {item['call_id']}."
            waiting.remove(item["call_id"])
        elif kind == "reasoning":
            if item.get("encrypted_content") != request.signature(index):
                yield f"The encrypted content for item {item['id']} could not be verified."
            if index + 1 == len(items) or items[index + 1].get("role") == "user":
                yield "An item of type 'reasoning' was provided without its following item."
        elif not item["content"]:
            yield "A message must not be empty."
    if waiting:
        yield f"No tool output found for function call {waiting[0]}."


def _anthropic_problems(request: Received) -> Iterator[str]:
    if request.body["max_tokens"] < 1 or request.messages[0]["role"] != "user":
        yield "max_tokens must be positive, and the first message must use the user role."
    waiting: list[str] = []
    seen: set[str] = set()
    for index, message in enumerate(request.messages):
        blocks = message["content"]
        blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
        answers = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        leading = [block.get("tool_use_id", "") for block in blocks[: len(waiting)]]
        if not sorted(answers) == sorted(leading) == sorted(waiting):
            yield f"messages.{index}: each tool_use needs its tool_result immediately after."
        if not blocks or blocks[-1]["type"] == "thinking":
            yield f"messages.{index}: content must not be empty, or end with `thinking`."
        waiting = []
        for block in blocks:
            for inner in (block, *block.get("content", [])):
                if isinstance(inner, dict) and inner.get("text", "x").strip() == "":
                    yield f"messages.{index}: text blocks must contain non-whitespace text."
            if block["type"] == "thinking" and block["signature"] != request.signature(index):
                yield f"messages.{index}: Invalid `signature` in `thinking` block."
            if block["type"] == "tool_use":
                if block["id"] in seen or not _NAME.fullmatch(block["id"]):
                    yield f"messages.{index}: tool_use ids must be unique and match the pattern."
                if not isinstance(block["input"], dict):
                    yield f"messages.{index}: tool_use input should be a valid dictionary."
                seen.add(block["id"])
                waiting.append(block["id"])
    if waiting:
        yield f"tool_use ids were found without tool_result blocks: {waiting}"
