"""A scripted model on loopback. It speaks Chat Completions, Responses, Anthropic and Ollama.

with ModelServer() as server:
    config.path.write_text(server.config("chat"))  # the model is now lab/any-id
    server.script(Reply(calls=[("search", {"query": "tea"})]), "You like oolong.")
"""

import json
import select
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Event, Lock, Thread
from typing import Any, Self

from vaultos.testing.exchange import BEDROCK_ROUTE, Json, Received, Reply
from vaultos.testing.service_errors import error_body, fault
from vaultos.testing.streams import HALFWAY, encode, error_event, events
from vaultos.testing.validation import rejection_reason

__all__ = ["APIS", "ModelServer", "Received", "Reply"]

APIS = ("chat", "responses", "anthropic")

_ROUTES = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/v1/messages": "anthropic",
    "/api/chat": "ollama",
    ":streamRawPredict": "anthropic",
    BEDROCK_ROUTE: "anthropic",
}
_POLL = 0.01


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
        request.rejected = rejection_reason(request)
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
            marks = [index for index, event in enumerate(events) if event is HALFWAY]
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
