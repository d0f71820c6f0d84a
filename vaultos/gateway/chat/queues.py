"""One chat gateway's queues and its adapter, as the parts of the core share them."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from vaultos.errors import VaultosError
from vaultos.fields import Fields
from vaultos.gateway.adapter import LARGEST_ATTACHMENT, Adapter, Undeliverable
from vaultos.gateway.chat.inbox import Inbox, Item
from vaultos.gateway.delivery import gateway_settings
from vaultos.gateway.failures import pause_after
from vaultos.gateway.messages import Attachment, Button, Chat
from vaultos.gateway.outbox import Outbox, StoredPurpose
from vaultos.gateway.people import People
from vaultos.profiles.profile import default_profile
from vaultos.runtime.failures import explain

log = logging.getLogger(__name__)

_FETCH_ATTEMPTS = 3
_FETCH_SECONDS = 300


class Line:
    """It outlasts the adapter, so a turn goes on while its gateway is restarted."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.hub, self.name = adapter, adapter.link.hub, adapter.link.name
        self.inbox = Inbox(self.hub.store, self.name)
        self.outbox = Outbox(self.hub.store, self.name)
        self.posted = asyncio.Event()
        self.calls = 0  # to the adapter, in flight
        self._config = self.hub.config
        self._config.redact("")  # reads the secrets now
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def settings(self) -> Fields:
        """As they are now: taking somebody out of `allow` needs no restart."""
        return gateway_settings(self.hub.config, self.hub.vault, self.name)

    @property
    def people(self) -> People:
        return People(self.hub.store, self.name, self.settings, self.adapter.canonical)

    @property
    def profile(self) -> str:
        return self.settings.text("profile") or default_profile(self.hub.vault)

    @property
    def captures(self) -> bool:
        mode = self.settings.choice("mode", ("chat", "capture"), self.adapter.default_mode)
        return mode == "capture"

    def redact(self, text: str) -> str:
        """While config.toml has a mistake, by what it last said, or no reply could be queued."""
        with suppress(VaultosError):
            text = (config := self.hub.config).redact(text)
            self._config = config
        return self._config.redact(text)

    def post(
        self,
        chat: Chat,
        text: str,
        key: str,
        purpose: StoredPurpose = "reply",
        reply_to: str = "",
        buttons: Sequence[Button] = (),
    ) -> None:
        if text.strip():
            self.outbox.add(chat, self.redact(text), key, purpose, reply_to, buttons)
            self.posted.set()

    def tell(self, item: Item, text: str, step: str, purpose: StoredPurpose = "reply") -> None:
        """Say something about a message, once for each `step`."""
        message = item.message
        self.post(
            message.chat, text, f"{step}:{message.id}", purpose, message.edit_of or message.id
        )

    def finish(
        self, items: Sequence[Item], text: str = "", purpose: StoredPurpose = "reply"
    ) -> None:
        """The reply is queued and the messages are struck off as one, so no crash parts them."""
        with self.hub.store.transaction():
            self.tell(items[-1], text, "done", purpose)
            for item in items:
                self.inbox.finish(item)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Adapter]:
        while not self.adapter.link.connected.is_set():
            await self.adapter.link.connected.wait()
        self.calls += 1
        try:
            yield self.adapter
        finally:
            self.calls -= 1

    async def fetch(self, attachment: Attachment) -> bytes:
        too_large = f"{attachment.name} is larger than {LARGEST_ATTACHMENT // 2**20} MB."
        if attachment.size > LARGEST_ATTACHMENT:
            raise Undeliverable(too_large)
        data = await self._download(attachment) if attachment.ref else attachment.data
        if len(data) > LARGEST_ATTACHMENT:
            raise Undeliverable(too_large)
        return data

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def cancel_all(self) -> None:
        while tasks := list(self._tasks):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _download(self, attachment: Attachment) -> bytes:
        failures = 0
        while True:
            try:
                async with self.connected() as adapter, asyncio.timeout(_FETCH_SECONDS):
                    return attachment.data or await adapter.fetch(attachment)
            except Undeliverable:
                raise
            except Exception as error:
                if (failures := failures + 1) == _FETCH_ATTEMPTS:
                    cause = self.redact(explain(error))
                    raise VaultosError(f"Cannot download {attachment.name}: {cause}") from error
                await asyncio.sleep(pause_after(error, failures))

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("%s: %s", self.name, explain(error))
