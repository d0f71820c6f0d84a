"""`Endpoint`: one attempt at a reply from one model, adapted to what its server has said."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from vaultos.agent import tokens
from vaultos.agent.events import Emit, Notice, Retrying
from vaultos.agent.messages import AssistantMessage, Part, Usage
from vaultos.agent.model import Charge, ModelError, Request
from vaultos.providers import chat, claude, discovery, ollama, responses
from vaultos.providers.connection import Connection, OllamaConnection, load_sdk
from vaultos.providers.failures import ProviderError
from vaultos.providers.receiving import MALFORMED, accept, receive, repair
from vaultos.providers.reply_limits import longer_limit, reply_limit, shorter_limit, was_crowded_out
from vaultos.providers.reply_text import ReplyText
from vaultos.providers.settings import ApiKey, ModelSettings
from vaultos.providers.spend import ListPrice, unfinished_charge
from vaultos.providers.toolless import no_tools_notice, without_tools
from vaultos.providers.wire import (
    Delta,
    RawReply,
    Rejections,
    StreamReader,
    WireFormat,
    prepare_history,
)
from vaultos.threads import uninterrupted

_WIRE_FORMATS: dict[str, WireFormat] = {
    "chat": chat,
    "responses": responses,
    "anthropic": claude,
    "ollama": ollama,
}
_MAX_PAUSES = 5
_IDLE_SECONDS = 600  # after which a server may have loaded the model anew, with another window
_CUT_IN_SILENCE = ("ollama", "lmstudio")  # servers that may drop part of a prompt


class Endpoint:
    """One model at one provider. It remembers what the provider has rejected, and leaves it out."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = self._configured = settings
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
        # A server that may cut a prompt is asked until it has answered.
        if info or self._info or self.settings.spec.server not in _CUT_IN_SILENCE:
            self._info_expires = time.monotonic() + _IDLE_SECONDS
        if info and info != self._info:
            api, self._info = self.settings.spec.api, info
            self.settings = discovery.apply(self._configured, info)
            if info.thinking is False:
                self._omits_opening_tag = False
            if self.settings.spec.api != api:
                await self.close()

    async def attempt(self, request: Request, key: ApiKey, emit: Emit) -> AssistantMessage:
        await self.discover()
        try:
            reply = await self._attempt(request, key, emit)
        except ModelError:
            self._info_expires = 0.0  # the server may be starting, or have been restarted
            raise
        if self._info and self._info.provisional:
            self._info_expires = 0.0
        elif self._info_expires:
            self._info_expires = time.monotonic() + _IDLE_SECONDS
        return reply

    async def _attempt(self, request: Request, key: ApiKey, emit: Emit) -> AssistantMessage:
        self._tell_of_images(request, emit)
        may_grow = not (request.max_tokens or self.settings.max_tokens)
        while True:
            sent = request if self.settings.tools else self._without_tools(request, emit)
            try:
                raw = await self._raw_reply(sent, key, emit)
            except ProviderError as error:
                if limit := shorter_limit(self.settings, sent, error):
                    request, may_grow = replace(request, max_tokens=limit), False
                if not self._work_around(error, sent, emit) and not limit:
                    raise
                continue
            if was_crowded_out(self.settings, raw):
                request.on_discarded(Charge(self.settings.name, raw.usage or Usage()))
                emit(Retrying(f"The conversation left {self.settings.name} no room to reply."))
                raise ModelError("overflow", "the prompt left no room for a reply")
            if not (may_grow and (limit := longer_limit(self.settings, sent, raw))):
                break
            request.on_discarded(Charge(self.settings.name, raw.usage or Usage()))
            emit(Retrying(f"{self.settings.name} ran out of room. Trying again with more."))
            request, may_grow = replace(request, max_tokens=limit), False
        usage = raw.usage or Usage()
        try:
            parts, stop = accept(raw)
        except ModelError:
            request.on_discarded(Charge(self.settings.name, usage))
            raise
        return AssistantMessage(repair(parts), self.settings.name, stop, usage)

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
        spec, window = self.settings.spec, self.settings.context_window
        if spec.server not in _CUT_IN_SILENCE:
            return
        size = tokens.count_request(request)
        if spec.api != "ollama":  # which refuses by its own count
            size += tokens.count_digits(request)
        if size > window:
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
            sent = replace(sent, max_tokens=reply_limit(self.settings, sent))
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
            raw = await receive(events, reader, deltas, text.feed, self.settings.timeout)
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
        with suppress(*MALFORMED):
            so_far = reader.finish()
        was_refused = isinstance(error, ModelError) and error.kind not in ("cut", "endless")
        if was_refused and not (so_far.parts or so_far.usage or seconds >= settings.timeout):
            return
        seen, written = so_far.usage or Usage(), AssistantMessage(tuple(so_far.parts))
        seen = replace(seen, output_tokens=max(seen.output_tokens, tokens.count_message(written)))
        request.on_discarded(
            unfinished_charge(settings.name, settings.price, request, seen, seconds)
        )

    def _priced(self, raw: RawReply, request: Request) -> Usage:
        usage, price = raw.usage, self.settings.price
        if usage is None or usage == Usage(cost_usd=None):  # some proxies count nothing
            written = tokens.count_message(AssistantMessage(tuple(raw.parts)))
            usage = Usage(tokens.count_request(request), written, cost_usd=None)
        if price and usage.cost_usd is None:
            return replace(usage, cost_usd=price.of(usage))
        return usage
