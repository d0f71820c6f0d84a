"""A conversation as the page shows it: a list of items, each stamped with when it last changed.

So a page that connects late, or again, is sent what it lacks and nothing is replayed.
"""

import asyncio
from collections.abc import Sequence
from typing import Any

from vaultos.agent import history
from vaultos.agent.events import (
    Event,
    Notice,
    ReasoningDelta,
    Retrying,
    TextDelta,
    ToolFinished,
    ToolStarted,
)
from vaultos.agent.messages import AssistantMessage, Entry, ToolCall, ToolResult, UserMessage
from vaultos.tools.approval.legible import legible
from vaultos.tools.toolbox import meaning_of

Item = dict[str, Any]

_SUBJECT = 160  # characters
_ERROR = 400


class Timeline:
    def __init__(self) -> None:
        self.items: list[Item] = []
        self.version = 0
        self.began = 0  # the version at which the list was last emptied
        self._moved = asyncio.Event()
        self._arriving: Item | None = None
        self._calls: dict[str, Item] = {}

    def add(self, kind: str, **values: object) -> Item:
        self.items.append(item := {"id": len(self.items), "kind": kind})
        self.change(item, **values)
        return item

    def change(self, item: Item, **values: object) -> None:
        self.touch()
        item.update(values, version=self.version)

    def touch(self) -> None:
        self.version += 1
        self._moved.set()
        self._moved = asyncio.Event()

    async def moved_past(self, version: int) -> None:
        while self.version <= version:
            await self._moved.wait()

    def hear(self, event: Event) -> None:
        match event:
            case TextDelta(text) if text:
                self._write("reply", text)
            case ReasoningDelta(text) if text:
                self._write("thought", text)
            case Retrying(reason):
                if self._arriving:
                    self.change(self._arriving, text="")
                self.end_text()
                self.add("notice", text=reason)
            case ToolStarted(call):
                self.end_text()
                self._start(call)
            case ToolFinished(_, result, diff):
                self._finish(result, diff)
            case Notice(text):
                self.add("notice", text=text)

    def end_text(self) -> None:
        if self._arriving:
            self.change(self._arriving, arriving=False)
        self._arriving = None

    def end_turn(self) -> None:
        self.end_text()
        while self._calls:
            self.change(self._calls.popitem()[1], state="stopped")

    def load(self, entries: Sequence[Entry]) -> None:
        """In place of all that it holds."""
        self.touch()
        self.items, self.began, self._arriving, self._calls = [], self.version, None, {}
        sources: list[str] = []
        for entry in history.standing(entries):
            if isinstance(entry, UserMessage):
                sources += [path for item in entry.context for path in item.sources]
                if entry.text or entry.images:
                    self.add("person", text=entry.text, images=[i.path for i in entry.images])
            elif isinstance(entry, ToolResult):
                sources += entry.sources
                self._finish(entry, "")
            elif isinstance(entry, AssistantMessage):
                if entry.text.strip():
                    self.add("reply", text=entry.text)
                for call in entry.calls:
                    self._start(call)
                if not entry.calls:
                    found, sources = list(dict.fromkeys(sources)), []
                    self.add("end", text=entry.text, sources=found, turn=entry.turn)
        self.end_turn()

    def _write(self, kind: str, text: str) -> None:
        if self._arriving and self._arriving["kind"] == kind:
            self.change(self._arriving, text=self._arriving["text"] + text)
        else:
            self.end_text()
            self._arriving = self.add(kind, text=text, arriving=True)

    def _start(self, call: ToolCall) -> None:
        name, arguments = meaning_of(call)
        subject = " ".join(str(next(iter(arguments.values()), "")).split())[:_SUBJECT]
        self._calls[call.id] = self.add("tool", name=name, text=subject, state="running")

    def _finish(self, result: ToolResult, diff: str) -> None:
        if item := self._calls.pop(result.call_id, None):
            error, state = (result.text[:_ERROR], "failed") if result.is_error else ("", "done")
            self.change(item, state=state, error=error, diff=legible(diff))
