"""A chat's `Handovers`: the request joins the inbox, as a message for the other profile."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from dataclasses import asdict

from vaultos.errors import VaultosError
from vaultos.gateway.chat import outbox_worker
from vaultos.gateway.chat.addressing import allowed_profiles
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.chat.inbox import InboxItem, Progress
from vaultos.gateway.delivery import handed_requests
from vaultos.gateway.messages import Chat, Incoming
from vaultos.runtime.handover import handed_prompt
from vaultos.threads import threadsafe

log = logging.getLogger(__name__)


class ChatHandovers:
    """Hands requests to the other profiles of one chat. Once stored, one survives a restart."""

    def __init__(self, channel: Channel, chat: Chat, dispatch: Callable[[InboxItem], None]) -> None:
        self._channel, self._chat, self._dispatch = channel, chat, threadsafe(dispatch)

    def profiles(self) -> list[str]:
        return allowed_profiles(self._channel)

    def submit(self, profile: str, request: str) -> None:
        id = f"handover:{secrets.token_hex(8)}"
        progress: Progress = {"route": "chat", "profile": profile, "handed": True}
        progress |= {"prompt": asdict(handed_prompt(request)), "with": []}
        message = Incoming(
            id, "", self._chat, request, group=self._channel.people.is_group(self._chat.id)
        )
        if item := self._channel.inbox.add(message, progress):
            self._dispatch(item)

    async def finish(self, profile: str, request: str) -> None:
        """The other profile answers in its own time."""


async def take_from_runs(channel: Channel, dispatch: Callable[[InboxItem], None]) -> None:
    """Move what jobs and cards hand over into the inbox, until cancelled."""
    store = channel.services.store
    waiting = handed_requests(store, channel.name)
    while True:
        try:
            for key, each in waiting.all().items():
                with store.transaction():
                    waiting.delete(key)
                    handovers = ChatHandovers(channel, Chat(each["chat"]), dispatch)
                    handovers.submit(each["profile"], each["request"])
        except VaultosError as error:
            log.error("%s", error)
        await asyncio.sleep(outbox_worker.POLL_SECONDS)
