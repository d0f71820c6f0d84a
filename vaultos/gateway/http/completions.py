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
from vaultos.gateway.http.chats import Chats
from vaultos.gateway.http.errors import Refusal, json_object, refusal_of
from vaultos.gateway.http.reply import Reply
from vaultos.gateway.http.request import Asking, read_asking
from vaultos.gateway.http.turn import answer_aside
from vaultos.runtime.answer import Answer

MOST_TURNS = 100  # at once
QUIET_SECONDS = 10.0  # then a stream gets a comment, so that no proxy gives up on it

_FINISH = {"length": "length", "max_steps": "length", "refusal": "content_filter"}

Json = dict[str, Any]


class Completions:
    def __init__(self, link: Link) -> None:
        self._link, self._hub = link, link.hub
        self._asides = link.settings.texts("side_requests") or []
        self._turns: set[asyncio.Task[Answer]] = set()
        self._is_closed = False
        self._chats = Chats(link.hub, link.name)

    def models(self, request: Request) -> Response:
        names = request.user.profiles(self._hub.vault) if "chat" in request.user.uses else []
        return JSONResponse({"object": "list", "data": [_model(name) for name in names]})

    def model(self, request: Request) -> Response:
        wanted = request.path_params["name"]
        return JSONResponse(_model(request.user.profile(self._hub.vault, "chat", wanted)))

    async def complete(self, request: Request) -> Response:
        asking = read_asking(await json_object(request), request.headers)
        profile = await asyncio.to_thread(
            request.user.profile, self._hub.vault, "chat", asking.model
        )
        # "Stop" and then "regenerate" must find the stopped turn on record.
        if stopping := [turn for turn in self._turns if turn.cancelling()]:
            await asyncio.wait(stopping, timeout=QUIET_SECONDS)
        reply = Reply(self._hub.config, asking.stream, asking.exchanges[-1].said)
        turn = self._start(request, asking, profile, reply)
        head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time())}
        head["model"] = profile
        if not asking.stream:
            await asyncio.wait([turn])
            answer = _outcome(turn)
            message = {"role": "assistant", "content": reply.text, "refusal": None}
            whole = {**head, "object": "chat.completion", "usage": _usage(answer.usage)}
            return JSONResponse({**whole, **self._ending(answer, message=message)})
        # A failure before the first word can still have its own status.
        if (first := await _next(reply)) is None:
            _outcome(turn)
        head["object"] = "chat.completion.chunk"
        events = self._events(turn, reply, first, head, asking.with_usage)
        headers = {"x-accel-buffering": "no"}
        return StreamingResponse(events, media_type="text/event-stream", headers=headers)

    async def close(self) -> None:
        self._is_closed = True
        for turn in self._turns:
            turn.cancel()
        await asyncio.gather(*self._turns, return_exceptions=True)
        await self._chats.pool.close()

    def _start(
        self, request: Request, asking: Asking, profile: str, reply: Reply
    ) -> asyncio.Task[Answer]:
        """In a task of its own, which is stopped if the client leaves."""
        if self._is_closed:
            raise _stopped()
        if len(self._turns) >= MOST_TURNS:
            message = f"{MOST_TURNS} turns are running. Try again when one has ended."
            raise Refusal(429, "rate_limit_exceeded", message, {"retry-after": "5"})
        if asking.is_aside(self._asides):
            work = answer_aside(self._hub, self._link.name, profile, asking, reply)
        else:
            work = self._chats.answer(asking, request.user, profile, reply)

        async def watch() -> None:
            await request.receive()  # after the body, only the disconnection comes
            turn.cancel()

        def ended(_: object) -> None:
            self._turns.discard(turn)
            watcher.cancel()
            reply.deltas.put_nowait(None)

        turn, watcher = asyncio.create_task(work), asyncio.create_task(watch())
        self._turns.add(turn)
        turn.add_done_callback(ended)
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
            delta = await _next(reply)
        try:
            answer = _outcome(turn)
        except Exception as error:
            yield _event(refusal_of(error, self._hub.config).body())
            return
        yield _event({**head, **self._ending(answer, delta={})})
        if with_usage:
            yield _event({**head, "choices": [], "usage": _usage(answer.usage)})
        yield "data: [DONE]\n\n"

    def _ending(self, answer: Answer, **content: object) -> Json:
        details = answer.as_json()
        own = {name: details[name] for name in ("session", "sources", "changes", "ending")}
        return {"choices": [_choice(_FINISH.get(answer.ending, "stop"), **content)], "vaultos": own}


async def _next(reply: Reply) -> dict[str, str] | None:
    """Empty after a silence."""
    try:
        async with asyncio.timeout(QUIET_SECONDS):
            return await reply.deltas.get()
    except TimeoutError:
        return {}


def _outcome(turn: asyncio.Task[Answer]) -> Answer:
    if turn.cancelled():
        raise _stopped()
    return turn.result()


def _stopped() -> Refusal:
    return Refusal(503, "stopped", "vaultos was stopped. Ask again when it runs.")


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
