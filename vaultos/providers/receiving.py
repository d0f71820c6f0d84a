"""Receiving one reply: reading its stream to the end, and checking that it can be used."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import replace

from vaultos.agent.messages import Json, Part, Stop, ToolCall
from vaultos.agent.model import ModelError
from vaultos.encoding import well_formed
from vaultos.providers.wire import Delta, OnDelta, RawReply, StreamReader, decoded_once

# No model's reply comes near these. A server that loops, or only sends keep-alives, does.
TIMEOUTS_PER_REPLY = 6
MAX_EVENTS = 300_000
MAX_CHARACTERS = 2_000_000

MALFORMED = (LookupError, TypeError, AttributeError)  # what a reader raises at an odd event


async def receive(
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
    except MALFORMED as error:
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
        except MALFORMED as error:
            raise ModelError("cut", f"it sent a malformed event ({error!r})") from None
        while deltas:
            delta = deltas.pop(0)
            characters += len(delta.text)
            emit(replace(delta, text=well_formed(delta.text)))
        if characters > MAX_CHARACTERS:
            raise ModelError("endless", f"it was cut off after {MAX_CHARACTERS:,} characters")
        if (count := count + 1) > MAX_EVENTS:
            raise ModelError("endless", f"it was cut off after {MAX_EVENTS:,} events")


def accept(raw: RawReply) -> tuple[list[Part], Stop]:
    """The parts to keep and the reason for stopping, or a ModelError if the reply is unusable.

    Tool calls are kept only from a reply that is complete.
    """
    texts = raw.texts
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


def repair(parts: list[Part]) -> tuple[Part, ...]:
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
