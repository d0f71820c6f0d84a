"""Sends what waits in a gateway's outbox."""

import asyncio
import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress

from vaultos.errors import VaultosError
from vaultos.gateway.adapter import RetryLater, Undeliverable
from vaultos.gateway.backoff import retry_delay
from vaultos.gateway.chat import citations
from vaultos.gateway.chat.addressing import allowed_profiles
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.chat.split import split, units
from vaultos.gateway.messages import Outgoing, OutgoingFile, Purpose
from vaultos.gateway.outbox import QueuedMessage
from vaultos.runtime.commands.command import escaped
from vaultos.runtime.failures import explain
from vaultos.tools.files import why_not_sent
from vaultos.vault.syntax.active_content import sanitize

log = logging.getLogger(__name__)

POLL_SECONDS = 2.0  # how often to check for messages that another process has queued
MAX_FAILURES = 20  # of one part while the gateway is connected, which takes about an hour
MAX_FILE_FAILURES = 8  # fewer, since each costs an upload, and the chat's replies wait behind it
_SEND_SECONDS = 120
_SLOWEST_UPLOAD = 50_000  # bytes a second


class OutboxWorker:
    """Splits queued messages to fit the platform, and hands them to the adapter, with retries.

    Each chat's messages go in order, and no chat waits for another.
    """

    def __init__(self, channel: Channel, record_shown: Callable[[str, str], bool]) -> None:
        self._channel = channel
        # Called with a question's key and its part's key before that part is sent. If it returns
        # False, the question has closed and is dropped.
        self._record_shown = record_shown
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        while True:
            self._channel.has_queued.clear()
            self._tasks = {chat: task for chat, task in self._tasks.items() if not task.done()}
            try:
                for chat in self._channel.outbox.chats():
                    if chat not in self._tasks:
                        self._tasks[chat] = self._channel.spawn(self._drain(chat))
            except VaultosError as error:
                log.error("%s", error)
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._channel.has_queued.wait()

    async def _drain(self, chat: str) -> None:
        outbox = self._channel.outbox
        while queued := outbox.next(chat):
            try:
                await (self._send_file if queued.file else self._send)(queued)
            except Undeliverable as error:
                cause = self._channel.redact(str(error))
                log.error("%s: a message to %s was not sent: %s", self._channel.name, chat, cause)
                outbox.mark_failed(queued, cause)
                if not queued.key.startswith("unsent:"):
                    what = f"The file {escaped(queued.text)}" if queued.file else "A message to you"
                    text = f"{what} could not be sent: {cause}"
                    self._channel.queue_message(queued.chat, text, f"unsent:{queued.key}")
            else:
                outbox.mark_sent(queued)
            if queued.file:
                await asyncio.to_thread(outbox.delete_file, queued)

    async def _send(self, queued: QueuedMessage) -> None:
        channel = self._channel
        signature = _signature(queued)
        # The room is left in any case, so that the parts are the same if the settings change.
        parts = split(sanitize(queued.text), channel.adapter.limit - units(signature))
        if bool(signature) and await asyncio.to_thread(self._is_signed, queued):
            parts = [signature + part for part in parts]
        is_receipt = queued.purpose == "receipt"
        purpose = _purpose_of(queued)
        last_buttons = queued.buttons
        may_cite = purpose in ("reply", "delivery") and queued.profile and "[" in queued.text
        if may_cite and channel.adapter.opens_notes and not last_buttons:
            last_buttons = await asyncio.to_thread(citations.buttons_for, channel, queued)
        for number in range(queued.parts_sent, len(parts)):
            key = self._part_key(queued, number)
            if purpose == "question" and not self._record_shown(queued.key, key):
                return
            has_buttons = channel.adapter.has_buttons and number == len(parts) - 1
            buttons = last_buttons if has_buttons else ()
            about = (purpose, queued.reply_to, number, buttons, is_receipt and len(parts) == 1)
            channel.sent.add(key, queued)
            await self._send_part(Outgoing(queued.chat, parts[number], key, *about))
            if number < len(parts) - 1:
                channel.outbox.mark_parts_sent(queued, number + 1)

    async def _send_file(self, queued: QueuedMessage) -> None:
        channel, key = self._channel, self._part_key(queued, 0)
        try:
            file = await asyncio.to_thread(channel.outbox.read_file, queued)
        except OSError as error:
            raise Undeliverable(f"Its copy cannot be read ({error.strerror}). Ask again.") from None
        if problem := why_not_sent(channel.name, channel.adapter.file_limit, len(file.data)):
            raise Undeliverable(problem)
        is_signed = await asyncio.to_thread(self._is_signed, queued)
        caption = _signature(queued).strip() if is_signed else ""
        message = Outgoing(queued.chat, caption, key, _purpose_of(queued), queued.reply_to)
        channel.sent.add(key, queued)
        await self._send_part(message, file, is_voice=queued.purpose == "voice")

    def _part_key(self, queued: QueuedMessage, number: int) -> str:
        name = f"{self._channel.name}\0{queued.chat}\0{queued.key}\0{number}"
        return hashlib.sha256(name.encode()).hexdigest()[:32]

    def _is_signed(self, queued: QueuedMessage) -> bool:
        """Whether a message names its profile. That of the gateway goes unnamed."""
        if queued.purpose in ("receipt", "confirmation"):
            return False
        try:
            return queued.profile != allowed_profiles(self._channel)[0]
        except VaultosError:
            return True

    async def _send_part(
        self, message: Outgoing, file: OutgoingFile | None = None, is_voice: bool = False
    ) -> None:
        failures, most = 0, MAX_FILE_FAILURES if file else MAX_FAILURES
        most = 2 if is_voice else most  # its text has arrived
        seconds = _SEND_SECONDS + (len(file.data) / _SLOWEST_UPLOAD if file else 0)
        while True:
            try:
                async with self._channel.connected() as adapter, asyncio.timeout(seconds):
                    if file:
                        send = adapter.send_voice if is_voice else adapter.send_file
                        return await send(message, file)
                    return await adapter.send(message)
            except Undeliverable:
                raise
            except Exception as error:
                failures += not isinstance(error, RetryLater)
                if failures >= most:
                    raise Undeliverable(explain(error)) from error
                pause = retry_delay(error, failures)
                log.warning(
                    "%s: sending again in %.0f s: %s", self._channel.name, pause, explain(error)
                )
                await asyncio.sleep(pause)


def _purpose_of(queued: QueuedMessage) -> Purpose:
    if queued.purpose == "receipt":
        return "confirmation"
    return "reply" if queued.purpose == "voice" else queued.purpose


def _signature(queued: QueuedMessage) -> str:
    return f"**{escaped(queued.profile)}:**\n\n" if queued.profile else ""
