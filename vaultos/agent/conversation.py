"""The in-memory state of a conversation during one turn, which comes from its transcript alone."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import is_dataclass, replace
from typing import Any, TypeVar
from uuid import uuid4

from vaultos.agent import history
from vaultos.agent.messages import (
    Aside,
    AssistantMessage,
    Entry,
    Image,
    Message,
    Prefix,
    ToolCall,
    ToolResult,
    UserMessage,
)
from vaultos.agent.model import Request
from vaultos.agent.transcript.markup import unescape
from vaultos.agent.transcript.store import Transcript

Added = TypeVar("Added", bound=Entry)


class Conversation:
    """A conversation's entries. It appends to the transcript, and builds the model's requests.

    One is made for each turn, so that it sees hand edits and what has been hidden since.
    """

    def __init__(
        self,
        entries: list[Entry],
        transcript: Transcript | None,
        is_visible: Callable[[str], bool],
        load_image: Callable[[str], Image | None],
        redact: Callable[[str], str],
        turn: str = "",
        with_sources: Callable[[Entry], Entry] = lambda entry: entry,
    ) -> None:
        self._with_sources = with_sources  # adds the current fingerprints of an entry's sources
        self.entries = entries
        self.turn = turn
        self.asides: list[Aside] = []  # they wait for their place, before the next entry
        self._has_message = False  # of this turn, for an aside to follow
        self._transcript = transcript  # None keeps it in memory
        self._is_visible, self._load_image, self._redact = is_visible, load_image, redact
        self._visible: dict[str, bool] = {}
        self._images: dict[str, Image | None] = {}
        # The transcript holds a secret that was pasted in, or has only now been set.
        if transcript and redact(text := unescape(transcript.text)) != text:
            entries[:] = [self._clean(entry) for entry in entries]

    @property
    def prefix(self) -> Prefix | None:
        return history.split(self.entries)[0]

    def add(self, entry: Added) -> Added:
        """Record an entry with secrets redacted, and return it as recorded."""
        added = self._clean(self._with_sources(entry))
        if isinstance(added, AssistantMessage):
            added = self._with_unique_ids(added)
            digest = _digest(self.prefix, [*self.messages(), added])
            added = replace(added, digest=digest, turn=self.turn)
        elif isinstance(added, ToolResult):
            # A source that this turn goes on to move or delete stays visible until the turn ends.
            self._visible.update({path: self._visible.get(path, True) for path in added.sources})
        if self._transcript:
            self.record_asides()
            self._transcript.append(added, self.entries)
        self.entries.append(added)
        self._has_message |= isinstance(added, UserMessage | AssistantMessage)
        return added  # type: ignore[no-any-return]

    def record_asides(self) -> None:
        while self._transcript and self._has_message and self.asides:
            self._transcript.append_aside(self._clean(self.asides.pop(0)))

    def messages(self) -> list[Message]:
        return [self._with_images(m) for m in history.messages_to_send(self.entries, self._sees)]

    def request(self) -> Request:
        prefix = self.prefix or Prefix("", "", "")
        name = self._transcript.path if self._transcript else ""
        key = hashlib.sha256(name.encode()).hexdigest()[:32]
        return Request(prefix.system, self.messages(), prefix.tools, key)

    def unanswered(self) -> list[ToolCall]:
        """The calls of the last reply that have no result, as after a crash or an interruption."""
        _, before, since = history.split(self.entries)
        answered = {entry.call_id for entry in self.entries if isinstance(entry, ToolResult)}
        replies = [m for m in (*before, *since) if isinstance(m, AssistantMessage)]
        return [call for reply in replies[-1:] for call in reply.calls if call.id not in answered]

    def ensure_prefix(self, wanted: Prefix, older: Iterable[str] = ()) -> None:
        """Make `wanted` the prefix, if there is none or the last request cannot be sent as it was.

        `older` are earlier system prompts that may stay in force until something else causes a
        restart.
        """
        wanted, prefix = self._clean(wanted), self.prefix
        if not prefix:
            self.add(wanted)
            return
        causes = {
            "the model changed": prefix.model != wanted.model,
            "the instructions changed": prefix.system != wanted.system
            and prefix.system not in map(self._clean, older),
            "the tools changed": prefix.tools != wanted.tools,
            "the transcript or a source changed": self._was_edited(),
        }
        if reason := next((reason for reason, holds in causes.items() if holds), ""):
            self.restart(replace(wanted, reason=reason))

    def restart(self, wanted: Prefix) -> None:
        """Add a new prefix that keeps the summary and the messages of the old one."""
        prefix, before, since = history.split(self.entries)
        if prefix:
            wanted = replace(
                wanted,
                summary=prefix.summary,
                kept=None if prefix.kept is None else len(before) + len(since),
                whole=None if prefix.whole is None else prefix.whole + len(since),
            )
        self.add(wanted)

    def _was_edited(self) -> bool:
        prefix, _, since = history.split(self.entries)
        sent = [m for m in since if isinstance(m, AssistantMessage)]
        messages = self.messages()
        for at in reversed(range(len(messages))):
            if isinstance(reply := messages[at], AssistantMessage):
                return reply in sent and reply.digest != _digest(prefix, messages[: at + 1])
        return False

    def _sees(self, path: str) -> bool:
        if path not in self._visible:
            self._visible[path] = self._is_visible(path)
        return self._visible[path]

    def _with_images(self, message: Message) -> Message:
        if isinstance(message, AssistantMessage) or not message.images:
            return message
        for image in message.images:
            if image.path not in self._images:
                self._images[image.path] = self._load_image(image.path)
        loaded = (self._images[image.path] for image in message.images)
        return replace(message, images=tuple(filter(None, loaded)))

    def _with_unique_ids(self, reply: AssistantMessage) -> AssistantMessage:
        """The reply with new ids for calls that reuse one.

        Some local servers always send `call_0`.
        """
        replies = (entry for entry in self.entries if isinstance(entry, AssistantMessage))
        used = {"", *(call.id for earlier in replies for call in earlier.calls)}
        parts = []
        for part in reply.parts:
            if isinstance(part, ToolCall):
                part = replace(part, id=f"call_{uuid4().hex[:24]}") if part.id in used else part
                used.add(part.id)
            parts.append(part)
        return replace(reply, parts=tuple(parts))

    def _clean(self, value: Any) -> Any:
        """The value with secrets redacted, and without lone surrogates, which no codec takes."""
        if isinstance(value, str):
            return self._redact(
                value if value.isascii() else value.encode(errors="replace").decode()
            )
        if isinstance(value, tuple | list):
            return type(value)(map(self._clean, value))
        if isinstance(value, dict):
            return {key: self._clean(inner) for key, inner in value.items()}
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{name: self._clean(v) for name, v in vars(value).items()})
        return value


def _digest(prefix: Prefix | None, messages: Sequence[Message]) -> str:
    digest = hashlib.sha256(prefix.system.encode() if prefix else b"")
    for message in messages:
        if isinstance(message, AssistantMessage):
            digest.update(json.dumps([vars(part) for part in message.parts]).encode())
            continue
        text = message.content if isinstance(message, UserMessage) else message.text
        digest.update(f"\0{text}\0".encode())
        for image in message.images:
            digest.update(image.content)
    return digest.hexdigest()[:12]
