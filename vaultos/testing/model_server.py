"""A scripted model on loopback. It speaks Chat Completions, Responses, Anthropic and Ollama.

with ModelServer() as server:
    config.path.write_text(server.config("chat"))  # the model is now lab/any-id
    server.script(Reply(calls=[("search", {"query": "tea"})]), "You like oolong.")
"""

import base64
import hashlib
import json
import re
import select
import socket
import struct
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Event, Lock, Thread
from typing import Any, Literal, Self

__all__ = ["APIS", "ModelServer", "Received", "Reply"]

APIS = ("chat", "responses", "anthropic")

BEDROCK_ROUTE = "/invoke-with-response-stream"

_ROUTES = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/v1/messages": "anthropic",
    "/api/chat": "ollama",
    ":streamRawPredict": "anthropic",
    BEDROCK_ROUTE: "anthropic",
}
_POLL = 0.01

Json = dict[str, Any]
Fault = Literal["rate_limit", "overloaded", "bad_key", "no_credit", "overflow"]

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")

_HALFWAY: Json = {}  # stands between the two halves of each text and call; it is never sent


@dataclass(frozen=True)
class Reply:
    """One scripted answer, sent in whichever format is asked for. `Reply()` is an empty one."""

    text: str = ""
    calls: Sequence[tuple[str, Json | str]] = ()  # a str goes out as it is, valid JSON or not
    reasoning: str = ""
    stop: Literal["", "length", "refusal", "pause"] = ""  # "length" leaves the last call half sent
    usage: tuple[int, int] | None = None  # input and output tokens; by default, by length
    cached: int = 0  # how many of the input tokens came from the cache

    fault: Fault | None = None  # the status and body that the real service gives
    status: int = 200  # any other status is sent with `body`
    body: Json | str = ""
    headers: Mapping[str, str] = field(default_factory=dict)

    cut: bool = False  # the stream ends cleanly, halfway through the last text or call
    drop: bool = False  # the connection breaks there
    error: bool = False  # an error event comes there
    hang: Event | None = None  # the stream waits there until this is set
    hold: Event | None = None  # nothing is sent until this is set
    delay: float = 0  # seconds before anything is sent
    events: Sequence[Json] | None = None  # sent in place of all else, to imitate an odd server


@dataclass
class Received:
    """A request that the server has received."""

    api: str  # chat, responses, anthropic or ollama
    path: str
    headers: dict[str, str]  # names in lower case
    raw: str
    at: float  # time.time() when it arrived
    rejected: str = ""  # why the server found it invalid
    abandoned: Event = field(default_factory=Event)  # set if the client left a hanging reply

    @cached_property
    def body(self) -> Json:
        return dict(json.loads(self.raw))

    @property
    def messages(self) -> list[Json]:
        return list(self.body["input" if self.api == "responses" else "messages"])

    @property
    def is_bedrock(self) -> bool:
        return self.path.endswith(BEDROCK_ROUTE)

    @property
    def key(self) -> str:
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return self.headers.get("x-api-key", bearer)

    @property
    def tokens(self) -> int:
        return len(self.raw) // 4

    def signature(self, before: int | None = None) -> str:
        """The signature for reasoning at this point of the conversation.

        Like a real one, it depends on the model, the prompt, the tools and the earlier messages.
        """
        prefix = [self.body.get(key) for key in ("model", "system", "instructions", "tools")]
        text = json.dumps(_without_cache_control([prefix, self.messages[:before]]))
        return "sig-" + hashlib.sha256(text.encode()).hexdigest()[:32]


class ModelServer:
    """An HTTP server that stands in for a model provider.

    It answers from the script, then from `respond`. A request that the real service would refuse
    gets a 400.
    """

    def __init__(self, context_limit: int | None = None) -> None:
        self.context_limit = context_limit  # in tokens of four characters of the request
        self.respond: Callable[[Received], Reply | str] | None = None
        self.requests: list[Received] = []
        self.pages: dict[str, Json] = {}  # what other routes answer, such as /v1/models
        self.asked: list[str] = []  # the other routes that were requested, in order
        self._script: deque[Reply | str] = deque()
        self._lock = Lock()
        self._listener = _Listener(self)
        self._thread = Thread(target=self._listener.serve_forever, args=(_POLL,), daemon=True)
        self.url = f"http://127.0.0.1:{self._listener.server_address[1]}"

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._listener.closing.set()
        self._listener.shutdown()
        self._listener.server_close()

    def script(self, *replies: Reply | str) -> None:
        self._script.extend(replies)

    def config(
        self, api: str = "chat", name: str = "lab", context_window: int | None = None
    ) -> str:
        """The provider's table for config.toml. More of its keys can be appended."""
        url = self.url if api == "anthropic" else f"{self.url}/v1"
        window = f"context_window = {context_window}\n" if context_window else ""
        return f'[providers.{name}]\napi = "{api}"\nbase_url = "{url}"\n{window}'

    def answer(self, request: Received) -> tuple[Reply, int]:
        """Record a request, and return its reply and its number."""
        request.rejected = _rejection_reason(request)
        reply: Reply | str | None = None
        with self._lock:
            self.requests.append(request)
            number = len(self.requests)
            if request.rejected:
                reply = Reply(status=400, body=error_body(request.api, request.rejected))
            elif self.context_limit and request.tokens > self.context_limit:
                reply = Reply(fault="overflow")
            elif self._script:
                reply = self._script.popleft()
        if reply is None:
            exhausted = Reply(status=400, body=error_body(request.api, "The script has run out."))
            reply = self.respond(request) if self.respond else exhausted
        if isinstance(reply, str):
            return Reply(reply), number
        if reply.fault:
            status, body = fault(reply.fault, request, self.context_limit)
            reply = replace(reply, status=status, body=body)
        return reply, number


class _Listener(ThreadingTCPServer):
    """The TCP server behind a ModelServer."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, model: ModelServer) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model
        self.closing = Event()


class _Handler(BaseHTTPRequestHandler):
    """Serves one connection: routes each request, and sends or streams its reply."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are recorded, not printed."""

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        route, model = self.path.partition("?")[0], self.server.model
        model.asked.append(route)
        missing = Reply(status=404, body=error_body("chat", f"No route {self.path}"))
        self._send(Reply(body=model.pages[route]) if route in model.pages else missing)

    def do_POST(self) -> None:
        arrived = time.time()
        size = int(self.headers.get("content-length", 0))
        raw = self.rfile.read(size)
        if len(raw) < size or self.server.closing.is_set():
            raise ConnectionAbortedError
        route = self.path.partition("?")[0]
        api = next((api for end, api in _ROUTES.items() if route.endswith(end)), None)
        if api is None:
            self.do_GET()
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(api, self.path, headers, raw.decode(), arrived)
        reply, number = self.server.model.answer(request)
        self.server.closing.wait(reply.delay)
        self._wait(reply.hold, request)
        try:
            if reply.status != 200 or reply.body:
                self._send(reply)
            elif reply.events is not None:
                self._stream(reply, request, list(reply.events))
            else:
                self._stream(reply, request, events(reply, request, number))
        except (BrokenPipeError, ConnectionResetError):  # it left before the reply began
            request.abandoned.set()
            raise

    def _start(self, reply: Reply, headers: dict[str, str]) -> None:
        self.send_response(reply.status)
        for name, value in {**headers, **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, reply: Reply) -> None:
        body = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        kind = "text/html" if isinstance(reply.body, str) else "application/json"
        self._start(reply, {"Content-Type": kind, "Content-Length": str(len(body))})
        self.wfile.write(body)

    def _stream(self, reply: Reply, request: Received, events: list[Json]) -> None:
        kind = "application/vnd.amazon.eventstream" if request.is_bedrock else "text/event-stream"
        kind = "application/x-ndjson" if request.api == "ollama" else kind
        self._start(reply, {"Content-Type": kind, "Transfer-Encoding": "chunked"})
        if reply.cut or reply.drop or reply.error or reply.hang:
            marks = [index for index, event in enumerate(events) if event is _HALFWAY]
            halfway = marks[-1] if marks else 1
            self.wfile.write(_chunk(encode(events[:halfway], request)))
            self._wait(reply.hang, request)
            if reply.drop:
                raise ConnectionAbortedError
            events = [error_event(request.api)] if reply.error else events[halfway:]
        done = b"data: [DONE]\n\n" if request.api == "chat" else b""
        rest = b"" if reply.cut else encode(events, request) + done
        self.wfile.write(_chunk(rest) + b"0\r\n\r\n")

    def _wait(self, release: Event | None, request: Received) -> None:
        while release and not release.wait(_POLL):
            if self._client_left():
                request.abandoned.set()
            if request.abandoned.is_set() or self.server.closing.is_set():
                raise ConnectionAbortedError

    def _client_left(self) -> bool:
        try:
            readable = select.select([self.connection], [], [], 0)[0]
            return bool(readable) and not self.connection.recv(1, socket.MSG_PEEK)
        except ConnectionError:
            return True


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data) if data else b""


def _without_cache_control(value: object) -> object:
    if isinstance(value, dict):
        return {
            key: _without_cache_control(item)
            for key, item in value.items()
            if key != "cache_control"
        }
    return [_without_cache_control(item) for item in value] if isinstance(value, list) else value


# What the real services refuse, and the errors that they answer with.


def _rejection_reason(request: Received) -> str:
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


def error_body(api: str, message: str, kind: str = "invalid_request_error") -> Json:
    if api == "ollama":
        return {"error": message}
    if api == "anthropic":
        return {"type": "error", "error": {"type": kind, "message": message}}
    return {"error": {"message": message, "type": kind, "code": kind}}


def fault(kind: Fault, request: Received, limit: int | None) -> tuple[int, Json]:
    """The status and the body with which the real service reports this fault."""
    size = request.tokens
    if request.api == "anthropic":
        sizes = f": {size} tokens > {limit} maximum" if limit else ""
        status, code, message = {
            "rate_limit": (429, "rate_limit_error", "This request would exceed your rate limit."),
            "overloaded": (529, "overloaded_error", "Overloaded"),
            "bad_key": (401, "authentication_error", "invalid x-api-key"),
            "no_credit": (400, "invalid_request_error", "Your credit balance is too low."),
            "overflow": (400, "invalid_request_error", f"prompt is too long{sizes}"),
        }[kind]
    else:
        overflow = "Your input exceeds the context window of this model."
        if request.api == "ollama":
            overflow = "the input length exceeds the context length"
        elif limit and request.api == "chat":
            overflow = (
                f"This model's maximum context length is {limit} tokens. "
                f"However, your messages resulted in {size} tokens."
            )
        status, code, message = {
            "rate_limit": (429, "rate_limit_exceeded", "Rate limit reached for requests."),
            "overloaded": (503, "server_error", "The engine is currently overloaded."),
            "bad_key": (401, "invalid_api_key", f"Incorrect API key provided: {request.key}."),
            "no_credit": (429, "insufficient_quota", "You exceeded your current quota."),
            "overflow": (400, "context_length_exceeded", overflow),
        }[kind]
    return status, error_body(request.api, message, code)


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


# A Reply as the events of each wire format.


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
    return b"".join(frame(event) for event in events if event is not _HALFWAY)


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
            yield _HALFWAY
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
