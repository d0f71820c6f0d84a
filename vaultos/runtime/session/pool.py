"""The pool that keeps a door's sessions open between messages, and retires idle ones."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from vaultos.runtime.session.session import Session

log = logging.getLogger(__name__)

IDLE_SECONDS = 15 * 60  # of silence, after which a conversation counts as finished
MAX_OPEN = 64

_TIDY_SECONDS = 30


class HasSession(Protocol):
    """A door's own state for one conversation, such as what its page shows."""

    @property
    def session(self) -> Session: ...


Key = TypeVar("Key", bound=Hashable)
Open = TypeVar("Open", bound=HasSession)


class SessionPool(Generic[Key, Open]):
    """A door's open conversations, by the door's own key.

    One that is idle for long, or the longest idle of too many, is retired: its turns are
    reviewed and its agent is closed. Each door has its own pool, so that none can reach a
    conversation that was opened with another's rights.
    """

    def __init__(self, retires: bool = True) -> None:
        self._retires = retires
        self._open: dict[Key, Open] = {}
        self._used: dict[Key, float] = {}
        self._holders: Counter[Key] = Counter()
        self._tasks: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None

    def __len__(self) -> int:
        return len(self._open)

    def items(self) -> list[tuple[Key, Open]]:
        return list(self._open.items())

    def find(self, key: Key) -> Open | None:
        if key in self._open:
            self._used[key] = time.monotonic()
        return self._open.get(key)

    def add(self, key: Key, opened: Open) -> Open:
        """Add a conversation, and retire any that had this key."""
        self.retire(key)
        self.tidy(room_for=1)
        self._open[key], self._used[key] = opened, time.monotonic()
        return opened

    def take(self, key: Key) -> Open | None:
        """Remove it from the pool, still open."""
        self._used.pop(key, None)
        return self._open.pop(key, None)

    @contextmanager
    def holding(self, key: Key) -> Iterator[None]:
        """Keep a conversation from being retired, as while a page shows it."""
        self._holders[key] += 1
        try:
            yield
        finally:
            self._holders -= Counter([key])
            self.find(key)

    def retire(self, key: Key) -> None:
        """Remove a conversation, and review and close it in the background."""
        if opened := self.take(key):
            if opened.session.agent:
                opened.session.agent.reviewer.begin()
            self._tasks.add(task := asyncio.create_task(_close(opened.session, review=True)))
            task.add_done_callback(self._tasks.discard)

    def tidy(self, room_for: int = 0) -> None:
        """Retire what is due. It calls itself again for as long as the pool is open."""
        if not self._retires:
            return
        now = time.monotonic()
        for key in sorted(self._used, key=self._used.__getitem__):
            if self._holders[key] or self._open[key].session.active:
                self._used[key] = now
            elif now - self._used[key] > IDLE_SECONDS or len(self) + room_for > MAX_OPEN:
                self.retire(key)
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_TIDY_SECONDS, self.tidy)

    async def close(self, review: bool = False) -> None:
        """Close every session. Without `review`, the turns that are due for one stay so."""
        if self._timer:
            self._timer.cancel()
        sessions = [opened.session for opened in self._open.values()]
        self._open, self._used = {}, {}
        for task in () if review else self._tasks:
            task.cancel()
        closing = (_close(session, review) for session in sessions)
        await asyncio.gather(*self._tasks, *closing, return_exceptions=True)


async def _close(session: Session, review: bool) -> None:
    try:
        await session.close(review)
    except Exception as error:
        log.warning("A conversation did not close cleanly: %r", error)
