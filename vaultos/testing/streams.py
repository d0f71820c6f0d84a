"""A Reply as the stream events of each wire format, and those events as bytes."""

import base64
import json
import struct
import zlib
from collections.abc import Iterator

from vaultos.testing.exchange import Json, Received, Reply

HALFWAY: Json = {}  # stands between the two halves of each text and call; it is never sent


def events(reply: Reply, request: Received, number: int) -> list[Json]:
    """The reply as the stream events of the request's wire format."""
    calls = [
        (f"call_{number}_{index}", name, given if isinstance(given, str) else json.dumps(given))
        for index, (name, given) in enumerate(reply.calls)
    ]
    if calls and reply.stop == "length":
        call_id, name, arguments = calls.pop()
        calls.append((call_id, name, arguments[: len(arguments) // 2]))
    written = reply.reasoning + reply.text + "".join(name + text for _, name, text in calls)
    usage = reply.usage or (request.tokens, len(written) // 4 + 1)
    write = {
        "chat": _chat_events,
        "responses": _responses_events,
        "anthropic": _anthropic_events,
        "ollama": _ollama_events,
    }[request.api]
    return list(write(reply, request, calls, usage))


def error_event(api: str) -> Json:
    if api == "ollama":
        return {"error": "an error was encountered while running the model: unexpected EOF"}
    if api == "anthropic":
        return {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    error = {"code": "server_error", "message": "The server had an error."}
    if api == "responses":
        return {"type": "response.failed", "response": {"status": "failed", "error": error}}
    return {"error": error}


def encode(events: list[Json], request: Received) -> bytes:
    frame = _bedrock_frame if request.is_bedrock else _server_sent
    frame = _json_line if request.api == "ollama" else frame
    return b"".join(frame(event) for event in events if event is not HALFWAY)


def _json_line(event: Json) -> bytes:
    return f"{json.dumps(event, ensure_ascii=False)}\n".encode()


def _server_sent(event: Json) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _bedrock_frame(event: Json) -> bytes:
    """An event as a frame of AWS's binary stream: lengths, headers, payload and checksums."""
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    headers = b"".join(
        struct.pack("B", len(name)) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in ((b":message-type", b"event"), (b":event-type", b"chunk"))
    )
    prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def _halves(text: str, event: Json, *path: str) -> Iterator[Json]:
    """Two copies of `event`, with half of the text at `path` in each."""
    for index, half in enumerate((text[: len(text) // 2], text[len(text) // 2 :])):
        if index:
            yield HALFWAY
        copy = target = json.loads(json.dumps(event))
        for key in path[:-1]:
            target = target[int(key) if key.isdigit() else key]
        target[path[-1]] = half
        yield copy


def _chat_events(
    reply: Reply, request: Received, calls: list[tuple[str, str, str]], usage: tuple[int, int]
) -> Iterator[Json]:
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": request.body["model"]}

    def chunk(delta: Json, finish: str | None = None) -> Json:
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    at = ("choices", "0", "delta")
    yield chunk({"role": "assistant", "content": ""})
    if reply.reasoning:
        yield from _halves(reply.reasoning, chunk({}), *at, "reasoning_content")
    if reply.text:
        yield from _halves(reply.text, chunk({}), *at, "content")
    for index, (call_id, name, arguments) in enumerate(calls):
        opening = {"id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
        yield chunk({"tool_calls": [{"index": index, **opening}]})
        more = chunk({"tool_calls": [{"index": index, "function": {}}]})
        yield from _halves(arguments, more, *at, "tool_calls", "0", "function", "arguments")
    usual = "tool_calls" if calls else "stop"
    yield chunk({}, {"length": "length", "refusal": "content_filter"}.get(reply.stop, usual))
    counts = {
        "prompt_tokens": usage[0],
        "completion_tokens": usage[1],
        "prompt_tokens_details": {"cached_tokens": reply.cached},
    }
    yield {**head, "choices": [], "usage": counts}


def _ollama_events(
    reply: Reply, request: Received, calls: list[tuple[str, str, str]], usage: tuple[int, int]
) -> Iterator[Json]:
    message = {"role": "assistant", "content": ""}
    line = {"model": request.body["model"], "message": message, "done": False}
    for key, text in (("thinking", reply.reasoning), ("content", reply.text)):
        if text:
            yield from _halves(text, line, "message", key)
    for call_id, name, arguments in calls[:-1] if reply.stop == "length" else calls:
        call = {"id": call_id, "function": {"name": name, "arguments": json.loads(arguments)}}
        yield {**line, "message": {**message, "tool_calls": [call]}}
    reason = "length" if reply.stop == "length" else "stop"
    counts = {"prompt_eval_count": usage[0], "eval_count": usage[1]}
    yield {**line, "done": True, "done_reason": reason, **counts}


def _responses_events(
    reply: Reply, request: Received, calls: list[tuple[str, str, str]], usage: tuple[int, int]
) -> Iterator[Json]:
    items: list[tuple[Json, str, str]] = []
    if reply.reasoning:
        item: Json = {
            "type": "reasoning",
            "summary": [{"type": "summary_text", "text": reply.reasoning}],
            "encrypted_content": request.signature(),
        }
        items.append((item, "reasoning_summary_text", reply.reasoning))
    if reply.text:
        item = {
            "type": "message",
            "role": "assistant",
            "phase": "commentary" if calls else "final_answer",
            "content": [{"type": "output_text", "text": reply.text, "annotations": []}],
        }
        items.append((item, "output_text", reply.text))
    for call_id, name, arguments in calls:
        item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
        items.append((item, "function_call_arguments", arguments))

    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    for index, (item, stream, text) in enumerate(items):
        item["id"] = f"{item['type']}_{len(request.messages)}_{index}"
        opening = {"type": item["type"], "id": item["id"]}
        yield {"type": "response.output_item.added", "output_index": index, "item": opening}
        delta = {"type": f"response.{stream}.delta", "output_index": index}
        yield from _halves(text, delta, "delta")
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.stop)
    status = "incomplete" if reason else "completed"
    response = {
        "status": status,
        "incomplete_details": {"reason": reason} if reason else None,
        "output": [item for item, _, _ in items],
        "usage": {
            "input_tokens": usage[0],
            "output_tokens": usage[1],
            "input_tokens_details": {"cached_tokens": reply.cached},
        },
    }
    yield {"type": f"response.{status}", "response": response}


def _anthropic_events(
    reply: Reply, request: Received, calls: list[tuple[str, str, str]], usage: tuple[int, int]
) -> Iterator[Json]:
    blocks: list[tuple[Json, str, str, str]] = []
    if reply.reasoning:
        block: Json = {"type": "thinking", "thinking": "", "signature": ""}
        blocks.append((block, "thinking_delta", "thinking", reply.reasoning))
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, "text_delta", "text", reply.text))
    for call_id, name, arguments in calls:
        block = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        blocks.append((block, "input_json_delta", "partial_json", arguments))

    counts = {"input_tokens": usage[0] - reply.cached, "cache_read_input_tokens": reply.cached}
    message = {"id": "msg_1", "role": "assistant", "content": [], "usage": counts}
    yield {"type": "message_start", "message": message}
    for index, (block, kind, key, text) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        event = {"type": "content_block_delta", "index": index, "delta": {"type": kind}}
        yield from _halves(text, event, "delta", key)
        if kind == "thinking_delta":
            yield {**event, "delta": {"type": "signature_delta", "signature": request.signature()}}
        yield {"type": "content_block_stop", "index": index}
    stops = {"length": "max_tokens", "refusal": "refusal", "pause": "pause_turn"}
    stop = {"stop_reason": stops.get(reply.stop, "tool_use" if calls else "end_turn")}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": usage[1]}}
    yield {"type": "message_stop"}
