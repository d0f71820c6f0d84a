"""Passes on each Discord or Slack message once, whether it was pushed or was missed.

Both push messages over a socket, and neither keeps them for a bot that is away. What was missed
is read from the chats' history.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace

from vaultos.gateway.adapter import Link
from vaultos.gateway.messages import Incoming

# History is read from this long before the connection was last known to be good. That covers a
# socket that died unnoticed, and a device's clock that runs ahead.
MARGIN_SECONDS = 600
_ASLEEP_SECONDS = 180  # a longer gap between heartbeats means that the device slept
_CHECKPOINT_SECONDS = 20  # between two writes of the checkpoint


@dataclass(frozen=True)
class Revision:
    """A message as it was first sent, or as it stood after an edit."""

    message: Incoming  # under its original id, even if it was edited
    edited_at: float = 0  # Unix time; 0 if it was not edited

    @property
    def changed_at(self) -> float:
        return max(self.message.time.timestamp(), self.edited_at)


class Feed:
    """Merges pushed messages with those from history, and passes each revision on once.

    The gateway's state holds a checkpoint, `since`, before which all has been read, and a `seen:`
    entry for each message that changed after it.
    """

    def __init__(self, link: Link, history: Callable[[float], AsyncIterator[Revision]]) -> None:
        """`history` gives what was sent or edited since a time, oldest first in each chat."""
        self._link, self._state, self._history = link, link.state, history
        self._last_heartbeat = self._last_checkpoint = 0.0
        if self._state.get("since") is None:  # messages from before the first start are ignored
            self._state.set("since", time.time())

    async def catch_up(self) -> None:
        """Read the history. Call it on each new connection, before any message that came on it."""
        self._link.polled()
        started, ticks = time.time(), time.monotonic()
        async for revision in self._history(self._state.get("since")):
            await self.receive(revision)
        # This is the present time, unless the device slept meanwhile.
        self._last_heartbeat = started + time.monotonic() - ticks

    async def heartbeat(self) -> None:
        """Record that the socket works, and that every message from it has been received.

        If the device has slept, the socket may be stale, so the history is read again.
        """
        now = time.time()
        if not self._last_heartbeat:
            return
        if now - self._last_heartbeat > _ASLEEP_SECONDS:
            await self.catch_up()
        else:
            self._link.polled()
            self._last_heartbeat = now
        if abs(now - self._last_checkpoint) > _CHECKPOINT_SECONDS:
            self._last_checkpoint = now
            await asyncio.to_thread(self._save_checkpoint, now - MARGIN_SECONDS)

    async def receive(self, revision: Revision) -> None:
        """Pass a revision on. When this returns it is on disk, or was a repeat, or was refused."""
        message, since = revision.message, self._state.get("since")
        sent, key = message.time.timestamp(), f"seen:{message.chat.id}:{message.id}"
        changed, seen = revision.changed_at, self._state.get(key)
        if changed <= (seen or 0) or (revision.edited_at and changed < since):
            return
        # A message that was edited before we first saw it, perhaps to add our name, counts as new.
        if revision.edited_at and (seen or sent < since):
            message = replace(message, id=f"{message.id}:{changed:.6f}", edit_of=message.id)
        await self._link.receive(message)
        # A refused message is recorded too, so that it does not return once its sender is paired.
        await asyncio.to_thread(self._state.set, key, changed)

    def _save_checkpoint(self, since: float) -> None:
        known = self._state.all()
        if since > known["since"]:
            with self._link.hub.store.transaction():
                self._state.set("since", since)
                for key, changed in known.items():
                    if key.startswith("seen:") and changed < since:
                        self._state.delete(key)
