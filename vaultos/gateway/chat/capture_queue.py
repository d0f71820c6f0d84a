"""One chat's captures, in order. One that fails steps aside, and is tried again later."""

import asyncio
import logging
import time
from collections import deque

from vaultos.errors import UsageError
from vaultos.gateway import kinds
from vaultos.gateway.adapter import Undeliverable
from vaultos.gateway.capture_request import Capture, Confirmation, Unfinished
from vaultos.gateway.chat.inbox import Item
from vaultos.gateway.chat.queues import Line
from vaultos.runtime.failures import explain

log = logging.getLogger(__name__)

RETRY_SECONDS = 60.0
KEEP_SECONDS = 7 * 24 * 3600
UNFINISHED_PAUSES = (1, 10, 60, 360, 1440)  # times RETRY_SECONDS


class Captures:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._queue: deque[Item] = deque()
        self._held: list[Item] = []
        self._running: dict[str, list[Item]] = {}  # by the id first sent: the edits that wait
        self._unfinished: dict[str, Item] = {}  # by the id first sent
        self._worker: asyncio.Task[None] | None = None
        self._timer: asyncio.Task[None] | None = None

    def add(self, item: Item) -> None:
        self._queue.append(item)
        self._wake()

    def _wake(self) -> None:
        if not self._worker or self._worker.done():
            self._worker = self._line.spawn(self._work())

    async def _work(self) -> None:
        while self._queue:
            item = self._queue.popleft()
            if _original(item) in self._running:  # an edit must not overtake what it edits
                self._running[_original(item)].append(item)
            elif any(_original(item) == _original(held) for held in self._held):
                self._held.append(item)
            else:
                if earlier := self._unfinished.pop(_original(item), None):
                    self._line.finish([earlier])  # its edit takes over
                self._running[_original(item)], placed = [], asyncio.Event()
                self._line.spawn(self._run(item, placed))
                await placed.wait()
        if self._held and (not self._timer or self._timer.done()):
            self._timer = self._line.spawn(self._retry())

    async def _run(self, item: Item, placed: asyncio.Event) -> None:
        try:
            await self._capture(item, placed)
        finally:
            self._queue.extendleft(reversed(self._running.pop(_original(item))))
            placed.set()
        self._wake()

    async def _capture(self, item: Item, placed: asyncio.Event) -> None:
        line, tries = self._line, item.progress.get("tries", 0)
        try:
            profile = await asyncio.to_thread(lambda: line.profile)
            about = (line.hub, line.name, line.settings, profile)
            request = Capture(
                *about, item.message, line.fetch, placed.set, tries < len(UNFINISHED_PAUSES)
            )
            capture = await asyncio.to_thread(kinds.load, kinds.CAPTURE)
            saved: Confirmation = await capture(request)
            line.finish([item], saved.text, "receipt" if saved.is_receipt else "confirmation")
        except Unfinished as said:
            line.tell(item, str(said), "unfinished", "confirmation")
            self._leave_unfinished(item, tries)
        except Exception as error:
            cause = explain(error)
            log.warning("%s: a capture failed: %s", line.name, cause)
            is_final = isinstance(error, UsageError | Undeliverable)
            if 0 < tries < len(UNFINISHED_PAUSES):  # it is saved, as the sender was told
                self._leave_unfinished(item, tries)
            elif tries:
                line.finish([item], f"The recording is kept, but not transcribed. {cause}")
            elif is_final or time.time() - item.received > KEEP_SECONDS:
                line.finish([item], f"Not saved: {cause}")
            else:
                self._held.append(item)
                line.tell(item, f"Not saved yet: {cause}\n\nI will keep trying.", "failed")

    def _leave_unfinished(self, item: Item, tries: int) -> None:
        item.progress["tries"] = tries + 1
        self._line.inbox.save(item)
        self._unfinished[_original(item)] = item
        self._line.spawn(self._finish_later(item, UNFINISHED_PAUSES[tries] * RETRY_SECONDS))

    async def _finish_later(self, item: Item, seconds: float) -> None:
        await asyncio.sleep(seconds)
        if self._unfinished.get(_original(item)) is item:
            del self._unfinished[_original(item)]
            self._queue.appendleft(item)  # ahead of any edit of it
            self._wake()

    async def _retry(self) -> None:
        age = time.time() - max(item.received for item in self._held)
        await asyncio.sleep(min(max(RETRY_SECONDS, age / 10), 30 * RETRY_SECONDS))
        held, self._held = self._held, []
        self._queue.extendleft(reversed(held))
        self._wake()


def _original(item: Item) -> str:
    return item.message.edit_of or item.message.id
