"""The Channel: what the parts of one chat gateway share."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from vaultos.errors import VaultosError
from vaultos.fields import Fields
from vaultos.gateway.adapter import LARGEST_ATTACHMENT, Adapter, Undeliverable
from vaultos.gateway.backoff import retry_delay
from vaultos.gateway.chat.inbox import Inbox, InboxItem
from vaultos.gateway.delivery import gateway_settings
from vaultos.gateway.messages import Attachment, Button, Chat
from vaultos.gateway.outbox import Origin, Outbox, SentMessages, StoredPurpose
from vaultos.gateway.people import People
from vaultos.runtime.failures import explain

log = logging.getLogger(__name__)

_FETCH_ATTEMPTS = 3
_FETCH_SECONDS = 300


class Channel:
    """One chat gateway's inbox, outbox, settings, background tasks and current adapter.

    It outlasts the adapter, so a turn goes on while its gateway is restarted.
    """

    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.services, self.name = adapter, adapter.link.hub, adapter.link.name
        self.inbox = Inbox(self.services.store, self.name)
        self.outbox = Outbox(self.services.store, self.name)
        self.sent = SentMessages(self.services.store, self.name)
        self.has_queued = asyncio.Event()
        self.calls_in_flight = 0  # to the adapter
        self._config = self.services.config
        self._config.redact("")  # reads the secrets now
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def settings(self) -> Fields:
        """The gateway's settings as they are now, so that a change to `allow` needs no restart."""
        return gateway_settings(self.services.config, self.services.vault, self.name)

    @property
    def people(self) -> People:
        return People(self.services.store, self.name, self.settings, self.adapter.canonical)

    @property
    def is_capture_mode(self) -> bool:
        mode = self.settings.choice("mode", ("chat", "capture"), self.adapter.default_mode)
        return mode == "capture"

    def redact(self, text: str) -> str:
        """Remove secrets from a text.

        While config.toml has a mistake, the last good one is used, or no reply could be queued.
        """
        with suppress(VaultosError):
            text = (config := self.services.config).redact(text)
            self._config = config
        return self._config.redact(text)

    def queue_message(
        self,
        chat: Chat,
        text: str,
        key: str,
        purpose: StoredPurpose = "reply",
        reply_to: str = "",
        buttons: Sequence[Button] = (),
        profile: str = "",
        origin: Origin | None = None,
    ) -> None:
        """Put a message for a chat in the outbox, once for each `key`. Empty text is dropped."""
        if text.strip():
            text = self.redact(text)
            self.outbox.add(chat, text, key, purpose, reply_to, buttons, profile, origin=origin)
            self.has_queued.set()

    def queue_reply(
        self,
        item: InboxItem,
        text: str,
        step: str,
        purpose: StoredPurpose = "reply",
        origin: Origin | None = None,
    ) -> None:
        """Queue a reply to a received message, once for each `step` of its handling."""
        message, profile = item.message, item.answered_by
        key, reply_to = f"{step}:{message.id}", item.reply_to
        self.queue_message(message.chat, text, key, purpose, reply_to, (), profile, origin)

    def mark_handled(
        self,
        items: Sequence[InboxItem],
        text: str = "",
        purpose: StoredPurpose = "reply",
        origin: Origin | None = None,
    ) -> None:
        """Queue the final reply to these messages, if there is one, and mark them as handled.

        It is one transaction, so that a crash cannot do one without the other.
        """
        with self.services.store.transaction():
            self.queue_reply(items[-1], text, "done", purpose, origin)
            for item in items:
                self.inbox.mark_handled(item)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Adapter]:
        """Wait until the adapter is connected, and yield it for a call."""
        while not self.adapter.link.connected.is_set():
            await self.adapter.link.connected.wait()
        self.calls_in_flight += 1
        try:
            yield self.adapter
        finally:
            self.calls_in_flight -= 1

    async def fetch(self, attachment: Attachment) -> bytes:
        """Return an attachment's bytes. A download that fails is retried."""
        too_large = f"{attachment.name} is larger than {LARGEST_ATTACHMENT // 2**20} MB."
        if attachment.size > LARGEST_ATTACHMENT:
            raise Undeliverable(too_large)
        data = await self._download(attachment) if attachment.ref else attachment.data
        if len(data) > LARGEST_ATTACHMENT:
            raise Undeliverable(too_large)
        return data

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a background task, which `cancel_all` ends. Its failure is logged."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)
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
                await asyncio.sleep(retry_delay(error, failures))

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("%s: %s", self.name, explain(error))
