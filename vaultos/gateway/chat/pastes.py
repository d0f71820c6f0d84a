"""Joins the parts into which a chat app cuts a long paste."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.chat.inbox import InboxItem, Progress
from vaultos.gateway.chat.split import units
from vaultos.gateway.messages import Chat, Incoming

WAIT_SECONDS = 2.0  # for the next part

_GAP_SECONDS = 3  # between two parts by the platform's clock, which also holds for a backlog
_DROPPED_LENGTH = 32  # the most that a cut is taken to have lost, in white space or a mention


class Pastes:
    """Holds a message that may be one part of a paste, and adds the next parts to its text.

    The text so far is in the inbox, marked by `progress["open"]`, so a restart goes on with it.
    """

    def __init__(
        self, channel: Channel, lock: asyncio.Lock, pass_on: Callable[[InboxItem], None]
    ) -> None:
        self._channel, self._lock, self._pass_on = channel, lock, pass_on
        self._held: dict[tuple[Chat, str], tuple[InboxItem, asyncio.Task[None]]] = {}

    def opening(self, message: Incoming) -> Progress:
        """Return the progress that marks a message, as received, as one that may be continued."""
        limit, length = self._channel.adapter.paste_limit, _length(message)
        # An app looks for a good place to cut in the second half, and drops the white space there.
        if not (limit and length >= limit // 2 and _is_plain(message)):
            return {}
        return {"open": {"at": message.time.timestamp(), "room": limit - length}}

    def continued_by(self, message: Incoming) -> InboxItem | None:
        """Return the held message of which this is the next part, if any."""
        if not (held := self._held.get(_key(message))) or not _is_plain(message):
            return None
        item, last = held[0], held[0].progress["open"]
        is_soon = message.time.timestamp() - last["at"] <= _GAP_SECONDS
        # A phone that regains its signal sends several at once. An app cuts only what does not fit.
        was_cut = _length(message) + _DROPPED_LENGTH > last["room"]
        is_same_reply = message.reply_to in ("", item.message.reply_to)
        return item if is_soon and was_cut and is_same_reply else None

    def hold(self, item: InboxItem) -> None:
        """Pass an item on, or keep it for a while if it is open."""
        if held := self._held.pop(_key(item.message), None):
            held[1].cancel()
        if "open" in item.progress:
            timer = self._channel.spawn(self._release_later(item.message))
            self._held[_key(item.message)] = item, timer
        else:
            self._pass_on(item)

    def join(self, item: InboxItem, part: Incoming) -> None:
        """Add a part to the held item, and mark that part as handled, in one transaction."""
        inbox = self._channel.inbox
        text = item.message.text + ("\n" if item.progress["open"]["room"] else "") + part.text
        progress = _closed(item.progress) | {"parts": True}
        whole = replace(item, message=replace(item.message, text=text))
        whole.progress = progress | self.opening(part)
        with self._channel.services.store.transaction():
            if not (added := inbox.add(part, progress | {"digest": part.digest})):
                return
            inbox.mark_handled(added)
            inbox.save_text(whole)
        self.hold(whole)

    def release(self, message: Incoming) -> None:
        """Pass on what is held of this sender in this chat."""
        if held := self._held.get(_key(message)):
            item = replace(held[0], progress=_closed(held[0].progress))
            self._channel.inbox.save(item)
            self.hold(item)

    async def _release_later(self, message: Incoming) -> None:
        connected = self._channel.adapter.link.connected
        while True:  # the next part cannot arrive while the gateway is down
            await connected.wait()
            await asyncio.sleep(WAIT_SECONDS)
            if connected.is_set():
                break
        async with self._lock:
            self.release(message)


def _key(message: Incoming) -> tuple[Chat, str]:
    return message.chat, message.sender


def _length(message: Incoming) -> int:
    return message.typed_length or units(message.text)


def _is_plain(message: Incoming) -> bool:
    return not (message.attachments or message.forwarded or message.edit_of)


def _closed(progress: Progress) -> Progress:
    return {key: value for key, value in progress.items() if key != "open"}
