"""Renders a turn's events as the text of a chat completion."""

import asyncio

from vaultos.agent.events import (
    Notice,
    ReasoningDelta,
    Retrying,
    TextDelta,
    ToolFinished,
    ToolStarted,
    Withdrawn,
)
from vaultos.config import Config
from vaultos.gateway.streaming import safe_length
from vaultos.runtime.answer import Answer
from vaultos.runtime.commands.command import paragraphs
from vaultos.runtime.session.events import CommandOutput, SessionEvent, TurnStarted
from vaultos.vault.syntax.active_content import StreamSanitizer

CONTENT, REASONING = "content", "reasoning_content"

_STARTS_AGAIN = "*(That broke off, so the reply starts again.)*"


class Reply:
    """The reply to one request, as a queue of deltas and as the whole text so far."""

    def __init__(self, config: Config, is_streamed: bool, prefix: str = "") -> None:
        """`prefix` is the start of the reply, if the client asks to have it continued."""
        self.text = ""  # all that the client is given as content
        self.changed = False  # whether a tool has changed a note
        self.deltas: asyncio.Queue[dict[str, str] | None] = asyncio.Queue()  # None ends them
        self._config, self._secrets = config, config.known_secrets()
        self._is_streamed = is_streamed
        self._pending = {CONTENT: "", REASONING: ""}
        self._inert = {CONTENT: StreamSanitizer(), REASONING: StreamSanitizer()}
        if not self._inert[CONTENT].feed(prefix).endswith(prefix.rpartition("\n")[2]):
            self._inert[CONTENT].end()  # it ends in markup that the next text could complete
        self._has_content = False
        self._notices: list[str] = []
        self._in_paragraph = False

    def show(self, event: SessionEvent) -> None:
        match event:
            case Notice(text):
                self._notices.append(text)
            case CommandOutput(text):
                self._write(text)
            case TurnStarted():
                self._end_paragraph()
            case ToolFinished(diff=diff):
                self.changed |= bool(diff)
            case _ if not self._is_streamed:
                pass
            case TextDelta(text):
                self._write(text)
            case ReasoningDelta(text):
                self._send(REASONING, text)
            case ToolStarted(call):
                self._end_paragraph()
                self._send(REASONING, f"\n\nUsing {call.name}.\n\n")
            case Retrying() if self._in_paragraph:
                self._pending[CONTENT] = ""
                self._end_paragraph()
                self._write(
                    f"*({event.reason})*" if isinstance(event, Withdrawn) else _STARTS_AGAIN
                )
                self._end_paragraph()

    def _end_paragraph(self) -> None:
        """Make the next text start a new paragraph."""
        self._in_paragraph = False

    def finish(self, answer: Answer) -> None:
        """Add the text that was not streamed, then notices and warnings, and flush the rest."""
        unsent = "" if self._is_streamed and self._has_content else answer.text.strip()
        self._end_paragraph()
        self._write(paragraphs(unsent, *self._notices, *answer.warnings))
        for field in self._pending:
            self._send(field, "", is_last=True)

    def _write(self, text: str) -> None:
        if text:
            is_new = not self._in_paragraph and self._has_content
            self._in_paragraph = self._has_content = True
            self._send(CONTENT, f"\n\n{text}" if is_new else text)

    def _send(self, field: str, more: str, is_last: bool = False) -> None:
        """Queue text, redacted and inert. What could be the start of a secret is held back."""
        text = self._config.redact(self._pending[field] + more)
        cut = len(text) if is_last else safe_length(text, self._secrets)
        ready, self._pending[field] = self._inert[field].feed(text[:cut]), text[cut:]
        ready += self._inert[field].end() if is_last else ""
        if ready:
            self.text += ready if field == CONTENT else ""
            self.deltas.put_nowait({field: ready})
