"""What a platform implements. It starts, stops, receives and sends; the core does all the rest.

A kind is a factory that is given a `Link` and returns a `Gateway`; usually it is the class itself.
The built-in ones are rows in `kinds.py`, and a plugin adds one with `ctx.register_gateway`.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Protocol

from vaultos.errors import ConfigError, VaultosError
from vaultos.fields import Fields
from vaultos.gateway.hub import Hub
from vaultos.gateway.messages import Attachment, Chat, Incoming, Outgoing
from vaultos.profiles.profile import default_profile
from vaultos.runtime.store import State

LARGEST_ATTACHMENT = 50 * 2**20

_RECORD_SECONDS = 20  # between two records of a good poll
_CONFIRMATIONS_KEPT = 500


class RetryLater(VaultosError):
    """The platform asks for a pause. Raise it from `run`, `send` or `fetch`."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class Undeliverable(VaultosError):
    """Trying again cannot help: the chat is gone, or the file is too large.

    Any other exception counts as passing, and the core tries again after a growing pause.
    """


class Gateway(ABC):
    """A door that `serve` keeps running. One that is no chat, such as HTTP, uses `link.hub`.

    Read `link.settings` in `__init__`, and raise ConfigError there. After any failure the core
    closes the gateway, waits, reads config.toml again and makes a new one.
    """

    def __init__(self, link: "Link") -> None:
        self.link = link

    @abstractmethod
    async def run(self) -> None:
        """Work until cancelled. Call `link.polled()` once connected, and after each good poll."""

    async def close(self) -> None:  # noqa: B027
        """Release connections, once `run` and every other call has ended."""


class Adapter(Gateway):
    """A chat platform. `run` gives each message to `link.receive`, and each press to `link.press`.

    Nothing is sent or fetched before the first `link.polled()`. Calls for one chat come one at a
    time, in order; those for different chats may overlap.
    """

    limit = 4000  # of one message, in UTF-16 units of Markdown
    has_buttons = False  # without them, the person is asked to reply yes or no
    offers_pairing = True  # False where answering a stranger does harm, as in mail
    is_outside = False  # True if all its text is outside text, as mail is: none counts as typed
    default_mode = "chat"

    @abstractmethod
    async def send(self, message: Outgoing) -> None:
        """Return once the platform has taken it. If it refuses the markup, send plain text."""

    async def fetch(self, attachment: Attachment) -> bytes:
        """Download by `attachment.ref`. Refuse more than LARGEST_ATTACHMENT with Undeliverable."""
        raise Undeliverable(f"This gateway cannot download {attachment.name}.")

    async def typing(self, chat: Chat) -> None:
        """Show that a turn runs. Called every four seconds; a failure is ignored."""

    async def draft(self, chat: Chat, id: int, text: str) -> None:
        """Show the reply so far: Markdown within the limit. A failure is ignored.

        Called at most once a second, with one positive `id` for each turn. `send` follows.
        """

    @staticmethod
    def canonical(person: str) -> str:
        """An entry of `allow` as `Incoming.sender` would spell it."""
        return person


async def read_attachment(chunks: AsyncIterator[bytes], name: str) -> bytes:
    """For `fetch`. It stops at the limit, whatever size the platform had stated."""
    data = bytearray()
    async for chunk in chunks:
        data += chunk
        if len(data) > LARGEST_ATTACHMENT:
            raise Undeliverable(f"{name} is over {LARGEST_ATTACHMENT // 2**20} MB.")
    return bytes(data)


# What the core gives a gateway.


class Receiver(Protocol):
    async def receive(self, message: Incoming) -> bool: ...

    async def press(self, sender: str, chat: Chat, data: str) -> str: ...

    def allows(self, sender: str) -> bool: ...


class Link:
    receiver: Receiver  # set before an Adapter runs

    def __init__(self, hub: Hub, name: str, settings: Fields) -> None:
        self.hub, self.name = hub, name
        self.settings = settings  # its [gateways.NAME]
        self.state = State(hub.store, f"gateway:{name}")  # for offsets and the like
        self.connected = asyncio.Event()
        self._recorded = 0.0

    @property
    def profile(self) -> str:
        return self.settings.text("profile") or default_profile(self.hub.vault)

    def secret(self, key: str, default: str = "") -> str:
        """The value of the variable that a setting such as `token_env` names."""
        config, variable = self.hub.config, self.settings.text(key, default)
        if not variable:
            raise ConfigError(f"{self.settings.where} needs '{key}', the name of a variable.")
        if not variable.isidentifier():  # it may be the secret itself, so it is not shown
            raise ConfigError(
                f"{self.settings.where}: '{key}' takes the name of a variable. "
                f"Put the secret itself in {config.env_path}."
            )
        if not (value := config.secret(variable)):
            raise ConfigError(f"Set {variable}, in the environment or in {config.env_path}.")
        return value

    async def receive(self, message: Incoming) -> bool:
        """Hand over a message, whoever sent it. Once this returns, acknowledge it to the platform.

        It is then on disk, or was a repeat, or was refused (False). This waits for no turn and no
        capture. If it raises, the message is not stored: let `run` fail without acknowledging.
        """
        return await self.receiver.receive(message)

    async def press(self, sender: str, chat: Chat, data: str) -> str:
        """Hand over a button's press. Returns a few plain words to show; none for a stranger."""
        return await self.receiver.press(sender, chat, data)

    def allows(self, sender: str) -> bool:
        """For what is no message, such as an invitation to a room."""
        return self.receiver.allows(sender)

    def record_sent(self, message: Outgoing, id: str) -> None:
        """Note the platform's id for a message that it has taken, for `is_confirmation`."""
        if message.purpose == "confirmation":
            # Raising would have the message sent again. Several threads may be here at once.
            with suppress(VaultosError), self.hub.store.transaction():
                ids = [*self.state.get("confirmations", []), id]
                self.state.set("confirmations", ids[-_CONFIRMATIONS_KEPT:])

    def is_confirmation(self, id: str) -> bool:
        """Whether this id is of a recent confirmation of a capture. A reply need not quote one."""
        return id in self.state.get("confirmations", [])

    def polled(self) -> None:
        """The platform has just answered, or the port is open. `status` shows the time."""
        self.connected.set()
        if abs(time.time() - self._recorded) > _RECORD_SECONDS:
            self._recorded = time.time()
            State(self.hub.store, "health").set(self.name, {"polled": self._recorded})
