"""Shows a chat that a turn is running, by the typing indicator and drafts of the reply."""

import asyncio
import secrets
import time
from contextlib import suppress

from vaultos.agent.events import Retrying, TextDelta, ToolStarted
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.chat.split import split
from vaultos.gateway.messages import Chat
from vaultos.gateway.streaming import safe_length
from vaultos.runtime.session.events import SessionEvent
from vaultos.runtime.session.session import Session
from vaultos.vault.syntax.active_content import sanitize

DRAFT_SECONDS = 1.0
_TYPING_SECONDS = 4.0


class TurnProgress:
    """Sends the typing indicator and the drafts of one turn, from its creation until `end`."""

    def __init__(self, channel: Channel, chat: Chat, session: Session) -> None:
        self._channel, self._chat, self._session = channel, chat, session
        self._text = ""
        self._task = channel.spawn(self._run())

    def show(self, event: SessionEvent) -> None:
        if isinstance(event, TextDelta):
            self._text += event.text
        elif isinstance(event, Retrying | ToolStarted):
            self._text = ""

    def end(self) -> None:
        self._task.cancel()

    async def _run(self) -> None:
        id, shown, typing_sent_at = 1 + secrets.randbelow(2**31 - 1), "", -_TYPING_SECONDS
        while True:
            with suppress(Exception):  # a failure here must not affect the reply
                async with self._channel.connected() as adapter:
                    is_due = time.monotonic() - typing_sent_at >= _TYPING_SECONDS
                    if is_due and not self._session.question:
                        typing_sent_at = time.monotonic()
                        await adapter.typing(self._chat)
                    if (text := self._safe_text()).strip() and text != shown:
                        shown = text
                        await adapter.draft(self._chat, id, split(text, adapter.limit)[-1])
            await asyncio.sleep(DRAFT_SECONDS)

    def _safe_text(self) -> str:
        """Return the draft without secrets, and without an ending that could start one."""
        config = self._channel.services.config
        text = config.redact(self._text)
        return text and sanitize(text[: safe_length(text, config.known_secrets())])
