"""A conversation as the page shows it: a list of items, each stamped with when it last changed.

So a page that connects late, or again, is sent what it lacks and nothing is replayed.
"""

import asyncio
from typing import Any

from vaultos.agent.events import (
    Notice,
    ReasoningDelta,
    Retrying,
    TextDelta,
    ToolFinished,
    ToolStarted,
)
from vaultos.agent.messages import ToolCall, ToolResult
from vaultos.errors import describe
from vaultos.runtime.answer import Answer
from vaultos.runtime.session.events import (
    Closed,
    CommandOutput,
    Finished,
    Idle,
    Received,
    SessionEvent,
    Switched,
    TurnEnded,
)
from vaultos.runtime.session.questions import Answered, Asked, Question
from vaultos.tools.approval.legible import legible
from vaultos.tools.toolbox import name_and_arguments

Item = dict[str, Any]

_SUBJECT = 160  # characters
_ERROR = 400


class Timeline:
    """Renders a session's events as items, live or read from a transcript."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.version = 0
        self.began = 0  # the version at which the list was last emptied
        self._moved = asyncio.Event()
        self._arriving: Item | None = None
        self._calls: dict[str, Item] = {}
        self._questions: dict[str, Item] = {}  # the open one, by its id
        self.is_closed = False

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

    def question_at(self, item: int) -> str:
        """The id of the open question that this item shows; empty if it shows none."""
        return next((id for id, each in self._questions.items() if each["id"] == item), "")

    def hear(self, event: SessionEvent) -> None:
        match event:
            case Received(text, images):
                self.add("person", text=text, images=list(images))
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
            case Asked(question):
                self._questions[question.id] = self._ask(question)
            case Answered(question, reply) if question.id in self._questions:
                self.change(self._questions.pop(question.id), open=False, answer=reply or "")
            case TurnEnded(answer):
                self._end_turn(answer)
            case CommandOutput(text, is_recap=False):
                self.add("output", text=text)
            case Switched(history):
                self.touch()
                self.items, self.began, self._arriving, self._calls = [], self.version, None, {}
                for earlier in history:
                    self.hear(earlier)
            case Finished(error=error) if error:
                self.add("error", text=describe(error))
            case Closed():
                self.is_closed = True
                self.touch()
            case Finished() | Idle():
                self.touch()  # so that a page learns that the work is over

    def end_text(self) -> None:
        if self._arriving:
            self.change(self._arriving, arriving=False)
        self._arriving = None

    def _end_turn(self, answer: Answer | None) -> None:
        self.end_text()
        while self._calls:
            self.change(self._calls.popitem()[1], state="stopped")
        if answer:
            for warning in answer.warnings:
                self.add("notice", text=warning)
            self.add("end", text=answer.text, sources=answer.sources, turn=answer.turn)

    def _ask(self, question: Question) -> Item:
        if not (request := question.approval):
            return self.add("question", open=True, text=question.text, choices=[*question.choices])
        shown = {"text": request.title, "reason": request.reason}
        shown["diff" if request.is_diff else "detail"] = request.detail
        texts = {name: legible(text) for name, text in shown.items()}
        return self.add("approval", open=True, permissions=request.kind == "permissions", **texts)

    def _write(self, kind: str, text: str) -> None:
        if self._arriving and self._arriving["kind"] == kind:
            self.change(self._arriving, text=self._arriving["text"] + text)
        else:
            self.end_text()
            self._arriving = self.add(kind, text=text, arriving=True)

    def _start(self, call: ToolCall) -> None:
        name, arguments = name_and_arguments(call)
        subject = " ".join(str(next(iter(arguments.values()), "")).split())[:_SUBJECT]
        self._calls[call.id] = self.add("tool", name=name, text=subject, state="running")

    def _finish(self, result: ToolResult, diff: str) -> None:
        if item := self._calls.pop(result.call_id, None):
            error, state = (result.text[:_ERROR], "failed") if result.is_error else ("", "done")
            self.change(item, state=state, error=error, diff=legible(diff))
