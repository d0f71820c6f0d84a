"""Shows a chat that its turn runs: the typing sign, and the reply so far."""

import asyncio
import secrets
import time
from contextlib import suppress

from vaultos.agent.events import Retrying, TextDelta, ToolStarted
from vaultos.gateway.chat.queues import Line
from vaultos.gateway.chat.split import split
from vaultos.gateway.chat.streaming import safe_length
from vaultos.gateway.messages import Chat
from vaultos.runtime.session.events import SessionEvent
from vaultos.runtime.session.session import Session
from vaultos.vault.syntax.active_content import inert

DRAFT_SECONDS = 1.0
_TYPING_SECONDS = 4.0


class Activity:
    """The typing sign and the drafts of one turn, from when it is made until `end`."""

    def __init__(self, line: Line, chat: Chat, session: Session) -> None:
        self._line, self._chat, self._session = line, chat, session
        self._text = ""
        self._task = line.spawn(self._show())

    def hear(self, event: SessionEvent) -> None:
        if isinstance(event, TextDelta):
            self._text += event.text
        elif isinstance(event, Retrying | ToolStarted):
            self._text = ""

    def end(self) -> None:
        self._task.cancel()

    async def _show(self) -> None:
        id, shown, typed = 1 + secrets.randbelow(2**31 - 1), "", -_TYPING_SECONDS
        while True:
            with suppress(Exception):  # the reply itself is what counts
                async with self._line.connected() as adapter:
                    is_due = time.monotonic() - typed >= _TYPING_SECONDS
                    if is_due and not self._session.question:
                        typed = time.monotonic()
                        await adapter.typing(self._chat)
                    if (text := self._safe_text()).strip() and text != shown:
                        shown = text
                        await adapter.draft(self._chat, id, split(text, adapter.limit)[-1])
            await asyncio.sleep(DRAFT_SECONDS)

    def _safe_text(self) -> str:
        """Without secrets, nor the start of one whose end has yet to come."""
        config = self._line.hub.config
        text = config.redact(self._text)
        return text and inert(text[: safe_length(text, config.known_secrets())])
