"""The queue in which one chat's messages wait to be captured."""

import asyncio
import logging
import time
from collections import deque

from vaultos.errors import UsageError
from vaultos.gateway import kinds
from vaultos.gateway.adapter import Undeliverable
from vaultos.gateway.capture_request import Capture, Confirmation, Unfinished
from vaultos.gateway.chat.addressing import CurrentProfiles
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.chat.inbox import InboxItem
from vaultos.gateway.outbox import Origin, StoredPurpose
from vaultos.runtime.commands.command import paragraphs
from vaultos.runtime.failures import explain

log = logging.getLogger(__name__)

RETRY_SECONDS = 60.0
KEEP_SECONDS = 7 * 24 * 3600
UNFINISHED_DELAYS = (1, 10, 60, 360, 1440)  # times RETRY_SECONDS

_UNQUOTED = "The quotation was left out, as it may be private. Forward or paste it to save it."


class CaptureQueue:
    """Captures one chat's messages in order.

    A capture that fails is set aside and retried later, so it does not hold up the others. One
    whose recording could not be transcribed is saved, and its transcription is retried a few times.
    An edit never overtakes the message that it edits.
    """

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._queue: deque[InboxItem] = deque()
        self._failed: list[InboxItem] = []
        self._running: dict[str, list[InboxItem]] = {}  # by original id: the edits that wait for it
        self._unfinished: dict[str, InboxItem] = {}  # by original id
        self._worker: asyncio.Task[None] | None = None
        self._retry_timer: asyncio.Task[None] | None = None

    def add(self, item: InboxItem) -> None:
        self._queue.append(item)
        self._wake()

    def _wake(self) -> None:
        if not self._worker or self._worker.done():
            self._worker = self._channel.spawn(self._work())

    async def _work(self) -> None:
        while self._queue:
            item = self._queue.popleft()
            if _original_id(item) in self._running:  # an edit must not overtake what it edits
                self._running[_original_id(item)].append(item)
            elif any(_original_id(item) == _original_id(failed) for failed in self._failed):
                self._failed.append(item)
            else:
                if earlier := self._unfinished.pop(_original_id(item), None):
                    self._channel.mark_handled([earlier])  # its edit takes over
                self._running[_original_id(item)], placed = [], asyncio.Event()
                self._channel.spawn(self._run(item, placed))
                await placed.wait()
        if self._failed and (not self._retry_timer or self._retry_timer.done()):
            self._retry_timer = self._channel.spawn(self._retry_failed())

    async def _run(self, item: InboxItem, placed: asyncio.Event) -> None:
        try:
            await self._capture(item, placed)
        finally:
            self._queue.extendleft(reversed(self._running.pop(_original_id(item))))
            placed.set()
        self._wake()

    async def _capture(self, item: InboxItem, placed: asyncio.Event) -> None:
        channel, tries = self._channel, item.progress.get("tries", 0)
        remark = _UNQUOTED if item.progress.get("unquoted") and not tries else ""
        try:
            profile = item.progress.get("profile") or await asyncio.to_thread(
                CurrentProfiles(channel).of, item.message.chat
            )
            about = (channel.services, channel.name, channel.settings, profile)
            request = Capture(
                *about, item.message, channel.fetch, placed.set, tries < len(UNFINISHED_DELAYS)
            )
            capture = await asyncio.to_thread(kinds.load, kinds.CAPTURE)
            saved: Confirmation = await capture(request)
            is_receipt = saved.is_receipt and not remark
            purpose: StoredPurpose = "receipt" if is_receipt else "confirmation"
            channel.mark_handled([item], paragraphs(saved.text, remark), purpose, Origin())
        except Unfinished as unfinished:
            text = paragraphs(str(unfinished), remark)
            channel.queue_reply(item, text, "unfinished", "confirmation", Origin())
            self._schedule_unfinished(item, tries)
        except Exception as error:
            cause = explain(error)
            log.warning("%s: a capture failed: %s", channel.name, cause)
            is_final = isinstance(error, UsageError | Undeliverable)
            if 0 < tries < len(UNFINISHED_DELAYS):  # it is saved, as the sender was told
                self._schedule_unfinished(item, tries)
            elif tries:
                channel.mark_handled([item], f"The recording is kept, but not transcribed. {cause}")
            elif is_final or time.time() - item.received > KEEP_SECONDS:
                channel.mark_handled([item], paragraphs(f"Not saved: {cause}", remark))
            else:
                self._failed.append(item)
                channel.queue_reply(
                    item, f"Not saved yet: {cause}\n\nI will keep trying.", "failed"
                )

    def _schedule_unfinished(self, item: InboxItem, tries: int) -> None:
        item.progress["tries"] = tries + 1
        self._channel.inbox.save(item)
        self._unfinished[_original_id(item)] = item
        self._channel.spawn(self._requeue_later(item, UNFINISHED_DELAYS[tries] * RETRY_SECONDS))

    async def _requeue_later(self, item: InboxItem, seconds: float) -> None:
        await asyncio.sleep(seconds)
        if self._unfinished.get(_original_id(item)) is item:
            del self._unfinished[_original_id(item)]
            self._queue.appendleft(item)  # ahead of any edit of it
            self._wake()

    async def _retry_failed(self) -> None:
        age = time.time() - max(item.received for item in self._failed)
        await asyncio.sleep(min(max(RETRY_SECONDS, age / 10), 30 * RETRY_SECONDS))
        failed, self._failed = self._failed, []
        self._queue.extendleft(reversed(failed))
        self._wake()


def _original_id(item: InboxItem) -> str:
    """Return the id of the message as first sent, which its edits share."""
    return item.message.edit_of or item.message.id
