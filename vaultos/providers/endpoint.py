"""`Endpoint`: one attempt at a reply from one model, and the checks on what comes back."""

import asyncio
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import replace

from vaultos.agent import tokens
from vaultos.agent.events import Emit, Notice, Retrying
from vaultos.agent.messages import AssistantMessage, Json, Part, Stop, Text, ToolCall, Usage
from vaultos.agent.model import Charge, ModelError, Request
from vaultos.encoding import well_formed
from vaultos.providers import chat, claude, discovery, ollama, responses
from vaultos.providers.connection import Connection, OllamaConnection, load_sdk
from vaultos.providers.failures import ProviderError
from vaultos.providers.reply_text import ReplyText
from vaultos.providers.settings import ApiKey, ModelSettings
from vaultos.providers.spend import FREE, ListPrice, unfinished_charge
from vaultos.providers.toolless import no_tools_notice, without_tools
from vaultos.providers.wire import (
    Delta,
    OnDelta,
    RawReply,
    Rejections,
    StreamReader,
    WireFormat,
    decoded_once,
    prepare_history,
)
from vaultos.threads import uninterrupted

_WIRE_FORMATS: dict[str, WireFormat] = {
    "chat": chat,
    "responses": responses,
    "anthropic": claude,
    "ollama": ollama,
}
_LONGEST_REPLY = 32_000
_LONGEST_RETRIED_REPLY = 64_000
_SMALL_WINDOW = 32_000
_MAX_PAUSES = 5
_IDLE_SECONDS = 600  # after which a server may have loaded the model anew, with another window
# No model's reply comes near these. A server that loops, or only sends keep-alives, does.
TIMEOUTS_PER_REPLY = 6
MAX_EVENTS = 300_000
MAX_CHARACTERS = 2_000_000
_MALFORMED = (LookupError, TypeError, AttributeError)


class Endpoint:
    """One model at one provider. It remembers what the provider has rejected, and leaves it out."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self._connections: dict[ApiKey, Connection | OllamaConnection] = {}
        self._info: discovery.ModelInfo | None = None
        self._info_expires = 0.0
        self._rejections = Rejections()
        # Of its thinking. The hosted services send that apart; of other servers we do not know.
        self._omits_opening_tag = False if settings.spec.price_list_name else None
        self._server_flags = ""  # that the server says it needs for tools
        self._told_of_no_tools: set[str] = set()  # the conversations, by their cache keys

    async def discover(self) -> None:
        """Ask the server about the model, unless what it last said still holds."""
        if self.settings.spec.server is None or time.monotonic() < self._info_expires:
            return
        info = await uninterrupted(discovery.describe, self.settings)
        self._info_expires = time.monotonic() + _IDLE_SECONDS
        if info and info != self._info:
            api, self._info = self.settings.spec.api, info
            self.settings = discovery.apply(self.settings, info)
            if self.settings.spec.api != api:
                await self.close()

    async def attempt(self, request: Request, key: ApiKey, emit: Emit) -> AssistantMessage:
        await self.discover()
        try:
            reply = await self._attempt(request, key, emit)
        except ModelError:
            self._info_expires = 0.0  # the server may be starting, or have been restarted
            raise
        is_settled = not (self._info and self._info.provisional)
        self._info_expires = time.monotonic() + _IDLE_SECONDS if is_settled else 0.0
        return reply

    async def _attempt(self, request: Request, key: ApiKey, emit: Emit) -> AssistantMessage:
        self._tell_of_images(request, emit)
        may_grow = not (request.max_tokens or self.settings.max_tokens)
        while True:
            sent = request if self.settings.tools else self._without_tools(request, emit)
            try:
                raw = await self._raw_reply(sent, key, emit)
            except ProviderError as error:
                if limit := self._shorter_limit(error, sent):
                    request, may_grow = replace(request, max_tokens=limit), False
                if not self._work_around(error, sent, emit) and not limit:
                    raise
                continue
            if self._was_crowded_out(raw):
                request.on_discarded(Charge(self.settings.name, raw.usage or Usage()))
                emit(Retrying(f"The conversation left {self.settings.name} no room to reply."))
                raise ModelError("overflow", "the prompt left no room for a reply")
            if not (may_grow and (limit := self._longer_limit(raw, sent))):
                break
            request.on_discarded(Charge(self.settings.name, raw.usage or Usage()))
            emit(Retrying(f"{self.settings.name} ran out of room. Trying again with more."))
            request, may_grow = replace(request, max_tokens=limit), False
        usage = raw.usage or Usage()
        try:
            parts, stop = _accept(raw)
        except ModelError:
            request.on_discarded(Charge(self.settings.name, usage))
            raise
        return AssistantMessage(_repair(parts), self.settings.name, stop, usage)

    async def close(self) -> None:
        connections, self._connections = self._connections, {}
        for connection in connections.values():
            if connection.loop is asyncio.get_running_loop():
                await connection.close()

    def _work_around(self, error: ProviderError, request: Request, emit: Emit) -> bool:
        """Note what the error objects to. True if the request is worth sending again without it."""
        name = self.settings.name
        if error.window and error.window < self.settings.context_window:
            self.settings = replace(self.settings, context_window=error.window)
        if error.about_reasoning and self._rejections.add_signatures(request.messages, name):
            emit(Retrying(f"{name} refused its earlier reasoning. Trying again without it."))
            return True
        if error.about_images and self._rejections.add_images(request.messages):
            emit(Notice(f"{name} refused an image, so it answers without seeing any."))
            return True
        if error.about_memory and (smaller := self._window_for_less_memory()):
            self.settings = replace(self.settings, context_window=smaller)
            emit(Retrying(f"{name} is short of memory. Trying a window of {smaller:,} tokens."))
            return True
        if error.about_tools and request.tools:
            self.settings = replace(self.settings, tools=False)
            self._server_flags = error.server_flags
            return True
        return False

    def _tell_of_images(self, request: Request, emit: Emit) -> None:
        is_news = not self.settings.images and "images" not in self.settings.explicit
        if is_news and self._rejections.add_images(request.messages):
            emit(Notice(f"{self.settings.name} takes no images, so it answers without them."))

    def _check_fits(self, request: Request) -> None:
        """Refuse a request that the server might cut without saying so."""
        window, size = self.settings.context_window, tokens.count_request(request)
        if self.settings.spec.server in ("ollama", "lmstudio") and size > window:
            raise ModelError("overflow", f"about {size:,} tokens, in a window of {window:,}")

    def _without_tools(self, request: Request, emit: Emit) -> Request:
        if request.tools and request.cache_key not in self._told_of_no_tools:
            self._told_of_no_tools.add(request.cache_key)
            emit(Notice(no_tools_notice(self.settings.name, self._server_flags)))
        return without_tools(request)

    def _window_for_less_memory(self) -> int | None:
        """A smaller window to ask Ollama for, if the present one was our choice."""
        settings, least = self.settings, discovery.USUAL_LOCAL_WINDOW
        is_ours = settings.spec.api == "ollama" and "context_window" not in settings.explicit
        if is_ours and settings.context_window > least:
            return max(settings.context_window // 2, least)
        return None

    def _shorter_limit(self, error: ProviderError, request: Request) -> int | None:
        """A `max_tokens` to try, if the prompt fits the window and only the two together do not."""
        refused = self._reply_limit(request)
        if not (refused and error.about_reply_limit and error.window):
            return None
        limit = error.window - (error.prompt_tokens or tokens.count_request(request))
        limit = limit if limit < refused else refused // 2
        return limit if limit > error.window // 16 else None

    def _was_crowded_out(self, raw: RawReply) -> bool:
        """Whether a local model's reply was cut short as the prompt nearly filled its window."""
        window, usage = self.settings.context_window, raw.usage or Usage()
        is_full = usage.input_tokens + usage.output_tokens >= window - window // 64
        is_local = self.settings.price is FREE
        return (
            is_local and raw.ending == "length" and is_full and usage.input_tokens > window * 7 // 8
        )

    def _longer_limit(self, raw: RawReply, request: Request) -> int | None:
        """A `max_tokens` to try, if ours ended the reply before it had any words."""
        if raw.ending != "length" or _texts(raw) or not (used := self._reply_limit(request)):
            return None
        limit = self._reply_limit(replace(request, max_tokens=_LONGEST_RETRIED_REPLY))
        return limit if limit and limit > used else None

    async def _raw_reply(self, request: Request, key: ApiKey, emit: Emit) -> RawReply:
        """The model's reply. One that it pauses is sent back as it is, for it to continue."""
        connection = await self._connection(key)
        parts: list[Part] = []
        spent = Usage()
        for _ in range(_MAX_PAUSES):
            so_far = [AssistantMessage(tuple(parts), self.settings.name)] if parts else []
            messages = prepare_history(
                [*request.messages, *so_far], self.settings, self._rejections
            )
            sent = replace(request, messages=messages)
            sent = replace(sent, max_tokens=self._reply_limit(sent))
            self._check_fits(sent)
            try:
                raw = await self._exchange(connection, sent, emit)
            except BaseException:
                if parts:
                    request.on_discarded(Charge(self.settings.name, spent))
                raise
            parts += raw.parts
            spent += self._priced(raw, sent)
            if raw.ending != "pause":
                break
        return RawReply(parts, raw.ending, spent)

    async def _connection(self, key: ApiKey) -> Connection | OllamaConnection:
        loop = asyncio.get_running_loop()
        if key not in self._connections:
            await asyncio.to_thread(load_sdk, self.settings.spec.api)
            if isinstance(self.settings.price, ListPrice):
                loop.run_in_executor(None, self.settings.price.load)  # while the model thinks
        if key not in self._connections or self._connections[key].loop is not loop:
            kind = OllamaConnection if self.settings.spec.api == "ollama" else Connection
            self._connections[key] = kind(self.settings, key)
        return self._connections[key]

    async def _exchange(
        self, connection: Connection | OllamaConnection, request: Request, emit: Emit
    ) -> RawReply:
        wire = _WIRE_FORMATS[self.settings.spec.api]
        deltas: list[Delta] = []  # emitted below, so that a listener's error stays its own
        reader = wire.reader(deltas.append)
        text = ReplyText(request, emit, self._omits_opening_tag)
        events = connection.events(wire.PATH, wire.body(self.settings, request))
        began = time.monotonic()
        try:
            raw = await _receive(events, reader, deltas, text.feed, self.settings.timeout)
        except BaseException as error:
            self._charge_unfinished(request, reader, error, time.monotonic() - began)
            raise
        raw = text.finish(raw)
        self._omits_opening_tag = text.thinking.omits_opening
        return raw

    def _charge_unfinished(
        self, request: Request, reader: StreamReader, error: BaseException, seconds: float
    ) -> None:
        """Report a reply that broke off, unless the model never began it."""
        settings, so_far = self.settings, RawReply([], "cut", None)
        with suppress(*_MALFORMED):
            so_far = reader.finish()
        was_refused = isinstance(error, ModelError) and error.kind not in ("cut", "endless")
        if was_refused and not (so_far.parts or so_far.usage or seconds >= settings.timeout):
            return
        seen, written = so_far.usage or Usage(), AssistantMessage(tuple(so_far.parts))
        seen = replace(seen, output_tokens=max(seen.output_tokens, tokens.count_message(written)))
        request.on_discarded(
            unfinished_charge(settings.name, settings.price, request, seen, seconds)
        )

    def _reply_limit(self, request: Request) -> int | None:
        """The `max_tokens` to send: none to a large model, and what fits in a small window."""
        settings, window = self.settings, self.settings.context_window
        limit = min(filter(None, (request.max_tokens, settings.max_tokens)), default=None)
        if limit is None and window >= _SMALL_WINDOW and settings.spec.api != "anthropic":
            return None
        room = max(window - tokens.count_request(request), window // 16)
        return min(limit or min(window // 4, _LONGEST_REPLY), room)

    def _priced(self, raw: RawReply, request: Request) -> Usage:
        usage, price = raw.usage, self.settings.price
        if usage is None:
            written = tokens.count_message(AssistantMessage(tuple(raw.parts)))
            usage = Usage(tokens.count_request(request), written, cost_usd=None)
        if price and usage.cost_usd is None:
            return replace(usage, cost_usd=price.of(usage))
        return usage


async def _receive(
    events: AsyncGenerator[Json, None],
    reader: StreamReader,
    deltas: list[Delta],
    emit: OnDelta,
    timeout: float,
) -> RawReply:
    """The reply that the events make up, or a ModelError if they do not reach its end."""
    seconds = TIMEOUTS_PER_REPLY * timeout
    try:
        async with asyncio.timeout(seconds) as limit, aclosing(events):
            await _read(events, reader, deltas, emit)
    except TimeoutError:
        if not limit.expired():
            raise
        cause = f"it was cut off after {seconds:g} s, {TIMEOUTS_PER_REPLY} times its timeout"
        raise ModelError("endless", cause) from None
    try:
        raw = reader.finish()
    except _MALFORMED as error:
        raise ModelError("cut", f"it sent a malformed reply ({error!r})") from None
    if raw.ending == "cut":
        raise ModelError("cut", "")
    return raw


async def _read(
    events: AsyncIterator[Json], reader: StreamReader, deltas: list[Delta], emit: OnDelta
) -> None:
    count = characters = 0
    async for event in events:
        try:
            reader.feed(event)
        except _MALFORMED as error:
            raise ModelError("cut", f"it sent a malformed event ({error!r})") from None
        while deltas:
            delta = deltas.pop(0)
            characters += len(delta.text)
            emit(replace(delta, text=well_formed(delta.text)))
        if characters > MAX_CHARACTERS:
            raise ModelError("endless", f"it was cut off after {MAX_CHARACTERS:,} characters")
        if (count := count + 1) > MAX_EVENTS:
            raise ModelError("endless", f"it was cut off after {MAX_EVENTS:,} events")


def _accept(raw: RawReply) -> tuple[list[Part], Stop]:
    """The parts to keep and the reason for stopping, or a ModelError if the reply is unusable.

    Tool calls are kept only from a reply that is complete.
    """
    texts = _texts(raw)
    match raw.ending:
        case "pause":
            raise ModelError("cut", "")
        case "overflow":
            raise ModelError("overflow", "")
        case "refusal" if not texts:
            raise ModelError("refusal", "")
        case "length" if not texts and not any(isinstance(p, ToolCall) for p in raw.parts):
            raise ModelError("length", "")
        case "length" | "refusal":
            return texts, raw.ending
    if any(isinstance(part, ToolCall) for part in raw.parts):
        return raw.parts, "calls"
    if not texts:
        raise ModelError("empty", "")
    return raw.parts, "end"


def _texts(raw: RawReply) -> list[Part]:
    return [part for part in raw.parts if isinstance(part, Text) and part.text.strip()]


def _repair(parts: list[Part]) -> tuple[Part, ...]:
    """Give each call a unique id and plain arguments, and join emoji that the stream split."""
    result: list[Part] = []
    seen = {""}
    for part in parts:
        if isinstance(part, ToolCall):
            call_id = f"call_{secrets.token_hex(6)}" if part.id in seen else part.id
            seen.add(call_id)
            arguments = well_formed(decoded_once(part.arguments))
            result.append(replace(part, id=call_id, arguments=arguments))
        else:
            result.append(replace(part, text=well_formed(part.text)))
    return tuple(result)
