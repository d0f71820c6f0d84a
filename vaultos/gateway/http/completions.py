"""`/v1/models` and `/v1/chat/completions`."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from vaultos.agent.messages import Usage
from vaultos.gateway.adapter import Link
from vaultos.gateway.http.errors import HttpError, as_http_error, json_object
from vaultos.gateway.http.reply import Reply
from vaultos.gateway.http.request import ChatRequest, read_chat_request
from vaultos.gateway.http.sessions import ChatSessions
from vaultos.gateway.http.turn import answer_side_request
from vaultos.runtime.answer import Answer

MAX_TURNS = 100  # at once
KEEPALIVE_SECONDS = 10.0  # a silent stream gets a comment this often, so that no proxy drops it

_FINISH_REASONS = {"length": "length", "max_steps": "length", "refusal": "content_filter"}

Json = dict[str, Any]


class Completions:
    """The OpenAI-compatible routes, in which each profile is a model."""

    def __init__(self, link: Link) -> None:
        self._link, self._services = link, link.hub
        self._side_request_prefixes = link.settings.texts("side_requests") or []
        self._turns: set[asyncio.Task[Answer]] = set()
        self._is_closed = False
        self._sessions = ChatSessions(link.hub, link.name)

    def models(self, request: Request) -> Response:
        names = request.user.profiles(self._services.vault) if "chat" in request.user.uses else []
        return JSONResponse({"object": "list", "data": [_model(name) for name in names]})

    def model(self, request: Request) -> Response:
        wanted = request.path_params["name"]
        return JSONResponse(_model(request.user.profile(self._services.vault, "chat", wanted)))

    async def complete(self, request: Request) -> Response:
        chat_request = read_chat_request(await json_object(request), request.headers)
        profile = await asyncio.to_thread(
            request.user.profile, self._services.vault, "chat", chat_request.model
        )
        # "Stop" and then "regenerate" must find the stopped turn on record.
        if stopping := [turn for turn in self._turns if turn.cancelling()]:
            await asyncio.wait(stopping, timeout=KEEPALIVE_SECONDS)
        reply = Reply(
            self._services.config, chat_request.stream, chat_request.exchanges[-1].reply_text
        )
        turn = self._start(request, chat_request, profile, reply)
        head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time())}
        head["model"] = profile
        if not chat_request.stream:
            await asyncio.wait([turn])
            answer = _result_of(turn)
            message = {"role": "assistant", "content": reply.text, "refusal": None}
            whole = {**head, "object": "chat.completion", "usage": _usage(answer.usage)}
            return JSONResponse({**whole, **self._final_fields(answer, message=message)})
        # A failure before the first word can still have its own status.
        if (first := await _next_delta(reply)) is None:
            _result_of(turn)
        head["object"] = "chat.completion.chunk"
        events = self._events(turn, reply, first, head, chat_request.with_usage)
        headers = {"x-accel-buffering": "no"}
        return StreamingResponse(events, media_type="text/event-stream", headers=headers)

    async def close(self) -> None:
        self._is_closed = True
        for turn in self._turns:
            turn.cancel()
        await asyncio.gather(*self._turns, return_exceptions=True)
        await self._sessions.pool.close()

    def _start(
        self, request: Request, chat_request: ChatRequest, profile: str, reply: Reply
    ) -> asyncio.Task[Answer]:
        """Start the turn in a task of its own, which is cancelled if the client disconnects."""
        if self._is_closed:
            raise _stopped()
        if len(self._turns) >= MAX_TURNS:
            message = f"{MAX_TURNS} turns are running. Try again when one has ended."
            raise HttpError(429, "rate_limit_exceeded", message, {"retry-after": "5"})
        if chat_request.is_side_request(self._side_request_prefixes):
            work = answer_side_request(
                self._services, self._link.name, profile, chat_request, reply
            )
        else:
            work = self._sessions.answer(chat_request, request.user, profile, reply)

        async def cancel_on_disconnect() -> None:
            await request.receive()  # after the body, only the disconnection comes
            turn.cancel()

        def on_done(_: object) -> None:
            self._turns.discard(turn)
            watcher.cancel()
            reply.deltas.put_nowait(None)

        turn, watcher = asyncio.create_task(work), asyncio.create_task(cancel_on_disconnect())
        self._turns.add(turn)
        turn.add_done_callback(on_done)
        return turn

    async def _events(
        self,
        turn: asyncio.Task[Answer],
        reply: Reply,
        delta: dict[str, str] | None,
        head: Json,
        with_usage: bool,
    ) -> AsyncIterator[str]:
        yield _event({**head, "choices": [_choice(delta={"role": "assistant", "content": ""})]})
        while delta is not None:
            yield _event({**head, "choices": [_choice(delta=delta)]}) if delta else ": working\n\n"
            delta = await _next_delta(reply)
        try:
            answer = _result_of(turn)
        except Exception as error:
            yield _event(as_http_error(error, self._services.config).body())
            return
        yield _event({**head, **self._final_fields(answer, delta={})})
        if with_usage:
            yield _event({**head, "choices": [], "usage": _usage(answer.usage)})
        yield "data: [DONE]\n\n"

    def _final_fields(self, answer: Answer, **content: object) -> Json:
        details = answer.as_json()
        own = {name: details[name] for name in ("session", "sources", "changes", "ending")}
        return {
            "choices": [_choice(_FINISH_REASONS.get(answer.ending, "stop"), **content)],
            "vaultos": own,
        }


async def _next_delta(reply: Reply) -> dict[str, str] | None:
    """Return the next delta: {} after a silence, and None at the end."""
    try:
        async with asyncio.timeout(KEEPALIVE_SECONDS):
            return await reply.deltas.get()
    except TimeoutError:
        return {}


def _result_of(turn: asyncio.Task[Answer]) -> Answer:
    if turn.cancelled():
        raise _stopped()
    return turn.result()


def _stopped() -> HttpError:
    return HttpError(503, "stopped", "vaultos was stopped. Ask again when it runs.")


def _model(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "vaultos"}


def _choice(finish: str | None = None, **content: object) -> Json:
    return {"index": 0, **content, "logprobs": None, "finish_reason": finish}


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read_tokens},
    }


def _event(values: Json) -> str:
    return f"data: {json.dumps(values)}\n\n"
