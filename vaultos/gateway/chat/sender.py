"""Empties a gateway's outbox: in order for each chat, and no chat waits for another."""

import asyncio
import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress

from vaultos.errors import VaultosError
from vaultos.gateway.adapter import RetryLater, Undeliverable
from vaultos.gateway.chat.queues import Line
from vaultos.gateway.chat.split import split
from vaultos.gateway.failures import pause_after
from vaultos.gateway.messages import Outgoing
from vaultos.gateway.outbox import Letter
from vaultos.runtime.failures import explain
from vaultos.vault.syntax.active_content import inert

log = logging.getLogger(__name__)

LOOK_SECONDS = 2.0  # for what another process has queued
MOST_FAILURES = 20  # of one part while the gateway is connected, which takes about an hour
_SEND_SECONDS = 120


class Sender:
    def __init__(self, line: Line, is_open: Callable[[str, str], bool]) -> None:
        self._line = line
        self._is_open = is_open  # told a question's key, and its part's, before that is shown
        self._lanes: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        while True:
            self._line.posted.clear()
            self._lanes = {chat: task for chat, task in self._lanes.items() if not task.done()}
            try:
                for chat in self._line.outbox.chats():
                    if chat not in self._lanes:
                        self._lanes[chat] = self._line.spawn(self._empty(chat))
            except VaultosError as error:
                log.error("%s", error)
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_SECONDS):
                    await self._line.posted.wait()

    async def _empty(self, chat: str) -> None:
        outbox = self._line.outbox
        while letter := outbox.next(chat):
            try:
                await self._send(letter)
            except Undeliverable as error:
                cause = self._line.redact(str(error))
                log.error("%s: a message to %s was not sent: %s", self._line.name, chat, cause)
                outbox.failed(letter, cause)
                if not letter.key.startswith("unsent:"):
                    text = f"A message to you could not be sent: {cause}"
                    self._line.post(letter.chat, text, f"unsent:{letter.key}")
            else:
                outbox.sent(letter)

    async def _send(self, letter: Letter) -> None:
        line = self._line
        parts = split(inert(letter.text), line.adapter.limit)
        is_receipt = letter.purpose == "receipt"
        purpose = "confirmation" if letter.purpose == "receipt" else letter.purpose
        for number in range(letter.parts_sent, len(parts)):
            name = f"{line.name}\0{letter.chat}\0{letter.key}\0{number}"
            key = hashlib.sha256(name.encode()).hexdigest()[:32]
            if letter.key.startswith("question:") and not self._is_open(letter.key, key):
                return
            buttons = letter.buttons if number == len(parts) - 1 else ()
            about = (purpose, letter.reply_to, number, buttons, is_receipt and len(parts) == 1)
            await self._send_part(Outgoing(letter.chat, parts[number], key, *about))
            if number < len(parts) - 1:
                line.outbox.part_sent(letter, number + 1)

    async def _send_part(self, message: Outgoing) -> None:
        failures = 0
        while True:
            try:
                async with self._line.connected() as adapter, asyncio.timeout(_SEND_SECONDS):
                    return await adapter.send(message)
            except Undeliverable:
                raise
            except Exception as error:
                failures += not isinstance(error, RetryLater)
                if failures >= MOST_FAILURES:
                    raise Undeliverable(explain(error)) from error
                pause = pause_after(error, failures)
                log.warning(
                    "%s: sending again in %.0f s: %s", self._line.name, pause, explain(error)
                )
                await asyncio.sleep(pause)
