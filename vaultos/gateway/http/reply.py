"""A turn's events, as the text that a client shows."""

import asyncio

from vaultos.agent.events import (
    Notice,
    ReasoningDelta,
    Retrying,
    TextDelta,
    ToolFinished,
    ToolStarted,
)
from vaultos.config import Config
from vaultos.gateway.chat.streaming import safe_length
from vaultos.runtime.answer import Answer
from vaultos.runtime.commands.command import paragraphs
from vaultos.runtime.session.events import CommandOutput, SessionEvent, TurnStarted
from vaultos.vault.syntax.active_content import InertStream

CONTENT, REASONING = "content", "reasoning_content"

_STARTS_AGAIN = "*(That broke off, so the reply starts again.)*"


class Reply:
    def __init__(self, config: Config, is_streamed: bool, begun: str = "") -> None:
        """`begun` is the start of the reply, if the client asks to have it continued."""
        self.text = ""  # all that the client is given as content
        self.changed = False  # whether a tool has changed a note
        self.deltas: asyncio.Queue[dict[str, str] | None] = asyncio.Queue()  # None ends them
        self._config, self._secrets = config, config.known_secrets()
        self._is_streamed = is_streamed
        self._held = {CONTENT: "", REASONING: ""}
        self._inert = {CONTENT: InertStream(), REASONING: InertStream()}
        if not self._inert[CONTENT].feed(begun).endswith(begun.rpartition("\n")[2]):
            self._inert[CONTENT].end()  # it stops at a mark that the next words could complete
        self._has_content = False
        self._notices: list[str] = []
        self._in_paragraph = False

    def hear(self, event: SessionEvent) -> None:
        match event:
            case Notice(text):
                self._notices.append(text)
            case CommandOutput(text):
                self._write(text)
            case TurnStarted():
                self.pause()
            case ToolFinished(diff=diff):
                self.changed |= bool(diff)
            case _ if not self._is_streamed:
                pass
            case TextDelta(text):
                self._write(text)
            case ReasoningDelta(text):
                self._send(REASONING, text)
            case ToolStarted(call):
                self.pause()
                self._send(REASONING, f"\n\nUsing {call.name}.\n\n")
            case Retrying() if self._in_paragraph:
                self._held[CONTENT] = ""
                self.pause()
                self._write(_STARTS_AGAIN)
                self.pause()

    def pause(self) -> None:
        """What comes next is a new paragraph."""
        self._in_paragraph = False

    def finish(self, answer: Answer) -> None:
        unsent = "" if self._is_streamed and self._has_content else answer.text.strip()
        self.pause()
        self._write(paragraphs(unsent, *self._notices, *answer.warnings))
        for field in self._held:
            self._send(field, "", is_last=True)

    def _write(self, text: str) -> None:
        if text:
            is_new = not self._in_paragraph and self._has_content
            self._in_paragraph = self._has_content = True
            self._send(CONTENT, f"\n\n{text}" if is_new else text)

    def _send(self, field: str, more: str, is_last: bool = False) -> None:
        """Without secrets, and inert. What could be the start of a secret waits for the rest."""
        text = self._config.redact(self._held[field] + more)
        cut = len(text) if is_last else safe_length(text, self._secrets)
        ready, self._held[field] = self._inert[field].feed(text[:cut]), text[cut:]
        ready += self._inert[field].end() if is_last else ""
        if ready:
            self.text += ready if field == CONTENT else ""
            self.deltas.put_nowait({field: ready})
