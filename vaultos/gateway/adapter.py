"""The base classes of gateways, and the Link through which a gateway reaches the rest of vaultos.

An adapter only connects, receives and sends. Access, queues, retries and replies are handled for it
in `chat/`.

Each `kind` of gateway is a factory, usually the class itself, that takes a `Link` and returns a
`Gateway`. The built-in kinds are listed in `kinds.py`, and a plugin adds one with
`ctx.register_gateway`.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Protocol

from vaultos.errors import VaultosError
from vaultos.fields import Fields
from vaultos.gateway.messages import Attachment, Chat, Incoming, Outgoing, OutgoingFile
from vaultos.gateway.outbox import SentMessages
from vaultos.gateway.services import Services
from vaultos.profiles.profile import default_profile
from vaultos.runtime.store import State

LARGEST_ATTACHMENT = 50 * 2**20

_HEALTH_SECONDS = 20  # a successful poll is saved at most this often
_MAX_CONFIRMATIONS = 500


class RetryLater(VaultosError):
    """The platform asks for a pause. Raise it from `run`, `send` or `fetch`."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class Undeliverable(VaultosError):
    """A permanent failure to send or fetch: the chat is gone, or the file is too large.

    Any other exception counts as temporary, and the call is retried after a growing delay.
    """


class Gateway(ABC):
    """A door that `serve` keeps running, set up by a [gateways.NAME] table in config.toml.

    Read `link.settings` in `__init__`, and raise ConfigError there. After any failure `serve`
    closes the gateway, waits, reads config.toml again and makes a new one. A gateway that is not a
    chat platform, such as HTTP, does its work through `link.hub`.
    """

    def __init__(self, link: "Link") -> None:
        self.link = link

    @abstractmethod
    async def run(self) -> None:
        """Work until cancelled. Call `link.polled()` once connected, and after each good poll."""

    async def close(self) -> None:  # noqa: B027
        """Release connections, once `run` and every other call has ended."""


class Adapter(Gateway):
    """A gateway to a chat platform, such as Telegram.

    `run` passes each message to `link.receive`, and each button press to `link.press`. Nothing is
    sent or fetched before the first `link.polled()`. Calls for one chat come one at a time, in
    order; those for different chats may overlap.
    """

    limit = 4000  # the length of one message, in UTF-16 units of Markdown
    paste_limit = 0  # the length at which its apps cut a long paste into parts; 0 if they do not
    file_limit = 0  # the bytes of the largest file that `send_file` takes; 0 if it takes none
    has_buttons = False  # without them, the person is asked to reply yes or no
    opens_notes = False  # True if cited notes get buttons, which must stay when they are pressed
    has_voice = False  # True if it has `send_voice`
    offers_pairing = True  # False where answering a stranger does harm, as in mail
    is_outside = False  # True if all its text is outside text and none counts as typed, as in mail
    quotes_thread = False  # True if a reply quotes all that went before it, as in mail
    default_mode = "chat"

    @abstractmethod
    async def send(self, message: Outgoing) -> None:
        """Send a message, and return once the platform has accepted it.

        If the platform refuses the markup, send plain text.
        """

    async def send_file(self, message: Outgoing, file: OutgoingFile) -> None:
        """Like `send`, for a file within `file_limit`. The text is a short caption, or empty."""
        raise Undeliverable("This gateway cannot send files.")

    async def send_voice(self, message: Outgoing, file: OutgoingFile) -> None:
        """Like `send_file`, for a spoken reply in MP3 or Ogg Opus."""
        raise Undeliverable("This gateway cannot send voice messages.")

    async def fetch(self, attachment: Attachment) -> bytes:
        """Download by `attachment.ref`. Raise Undeliverable past LARGEST_ATTACHMENT."""
        raise Undeliverable(f"This gateway cannot download {attachment.name}.")

    async def typing(self, chat: Chat) -> None:
        """Show that a turn runs. Called every four seconds; a failure is ignored."""

    async def draft(self, chat: Chat, id: int, text: str) -> None:
        """Show the reply so far: Markdown within the limit. A failure is ignored.

        Called at most once a second, with one positive `id` for each turn. `send` follows.
        """

    @staticmethod
    def canonical(person: str) -> str:
        """Return an entry of `allow` as `Incoming.sender` would spell it."""
        return person


async def read_attachment(chunks: AsyncIterator[bytes], name: str) -> bytes:
    """Collect a download for `fetch`. Stop at the size limit, whatever size the platform stated."""
    data = bytearray()
    async for chunk in chunks:
        data += chunk
        if len(data) > LARGEST_ATTACHMENT:
            raise Undeliverable(f"{name} is over {LARGEST_ATTACHMENT // 2**20} MB.")
    return bytes(data)


class Receiver(Protocol):
    """Where a Link passes incoming messages and button presses. The Router implements it."""

    async def receive(self, message: Incoming) -> bool: ...

    async def press(self, sender: str, chat: Chat, data: str) -> str: ...

    def allows(self, sender: str) -> bool: ...


class Link:
    """A gateway's handle on vaultos: its settings, its saved state, and where its messages go."""

    receiver: Receiver  # set before an Adapter runs

    def __init__(self, services: Services, name: str, settings: Fields) -> None:
        self.hub = services  # the vault, index and plugins; released plugins know it by this name
        self.name = name
        self.settings = settings  # its [gateways.NAME]
        self.state = State(services.store, f"gateway:{name}")  # for offsets and the like
        self.connected = asyncio.Event()
        self._health_saved_at = 0.0

    @property
    def profile(self) -> str:
        return self.settings.text("profile") or default_profile(self.hub.vault)

    def secret(self, key: str, default: str = "") -> str:
        """Return the value of the variable that a setting such as `token_env` names."""
        return self.hub.config.secret_named(self.settings, key, default)

    async def receive(self, message: Incoming) -> bool:
        """Pass on a message, whoever sent it. Once this returns, acknowledge it to the platform.

        By then it is on disk, or was a duplicate, or was refused (False). This does not wait for a
        turn or a capture. If it raises, the message is not stored: let `run` fail without
        acknowledging it.
        """
        return await self.receiver.receive(message)

    async def press(self, sender: str, chat: Chat, data: str) -> str:
        """Pass on a button press. Return a short plain text to show, or "" for a stranger."""
        return await self.receiver.press(sender, chat, data)

    def allows(self, sender: str) -> bool:
        """Whether this person is allowed. Use it for events such as an invitation to a room."""
        return self.receiver.allows(sender)

    def record_sent(self, message: Outgoing, id: str) -> None:
        """Record the platform's id for a message that it has accepted, to recognise replies to it.

        Give it as `Incoming.reply_to` would, after "CHAT:" if it is unique only in its chat.
        """
        # Raising would have the message sent again. Several threads may be here at once.
        with suppress(VaultosError), self.hub.store.transaction():
            SentMessages(self.hub.store, self.name).add_id(message.key, id)
            if message.purpose == "confirmation":
                ids = [*self.state.get("confirmations", []), id]
                self.state.set("confirmations", ids[-_MAX_CONFIRMATIONS:])

    def was_sent(self, chat: Chat, id: str) -> bool:
        """Whether this id was given to `record_sent`."""
        return bool(SentMessages(self.hub.store, self.name).find(chat, id))

    def is_confirmation(self, id: str) -> bool:
        """Whether this is the id of a recent capture confirmation, which a reply need not quote."""
        return id in self.state.get("confirmations", [])

    def polled(self) -> None:
        """Report that the platform has just answered, or the port is open. `status` shows when."""
        self.connected.set()
        if abs(time.time() - self._health_saved_at) > _HEALTH_SECONDS:
            self._health_saved_at = time.time()
            State(self.hub.store, "health").set(self.name, {"polled": self._health_saved_at})
