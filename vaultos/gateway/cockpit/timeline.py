"""A conversation as the page shows it: a list of items, each with the version of its last change.

A page that connects late, or reconnects, is sent only the items that it lacks.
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

TimelineItem = dict[str, Any]

_MAX_SUBJECT_LENGTH = 160  # characters
_MAX_ERROR_LENGTH = 400


class Timeline:
    """Renders a session's events as items, live or read from a transcript."""

    def __init__(self) -> None:
        self.items: list[TimelineItem] = []
        self.version = 0
        self.reset_at = 0  # the version at which the list was last emptied
        self._changed = asyncio.Event()
        self._streaming: TimelineItem | None = None
        self._calls: dict[str, TimelineItem] = {}
        self._questions: dict[str, TimelineItem] = {}  # the open one, by its id
        self.is_closed = False

    def _add(self, kind: str, **values: object) -> TimelineItem:
        self.items.append(item := {"id": len(self.items), "kind": kind})
        self._change(item, **values)
        return item

    def _change(self, item: TimelineItem, **values: object) -> None:
        self._bump_version()
        item.update(values, version=self.version)

    def _bump_version(self) -> None:
        self.version += 1
        self._changed.set()
        self._changed = asyncio.Event()

    async def wait_past(self, version: int) -> None:
        while self.version <= version:
            await self._changed.wait()

    def question_at(self, item: int) -> str:
        """Return the id of the open question that this item shows, or "" if it shows none."""
        return next((id for id, each in self._questions.items() if each["id"] == item), "")

    def show(self, event: SessionEvent) -> None:
        match event:
            case Received(text, images):
                self._add("person", text=text, images=list(images))
            case TextDelta(text) if text:
                self._write("reply", text)
            case ReasoningDelta(text) if text:
                self._write("thought", text)
            case Retrying(reason):
                if self._streaming:
                    self._change(self._streaming, text="")
                self._end_text()
                self._add("notice", text=reason)
            case ToolStarted(call):
                self._end_text()
                self._start(call)
            case ToolFinished(_, result, diff):
                self._finish(result, diff)
            case Notice(text):
                self._add("notice", text=text)
            case Asked(question):
                self._questions[question.id] = self._ask(question)
            case Answered(question, reply) if question.id in self._questions:
                self._change(self._questions.pop(question.id), open=False, answer=reply or "")
            case TurnEnded(answer):
                self._end_turn(answer)
            case CommandOutput(text, is_recap=False):
                self._add("output", text=text)
            case Switched(history):
                self._bump_version()
                self.items, self.reset_at, self._streaming, self._calls = [], self.version, None, {}
                for earlier in history:
                    self.show(earlier)
            case Finished(error=error) if error:
                self._add("error", text=describe(error))
            case Closed():
                self.is_closed = True
                self._bump_version()
            case Finished() | Idle():
                self._bump_version()  # so that a page learns that the work is over

    def _end_text(self) -> None:
        if self._streaming:
            self._change(self._streaming, streaming=False)
        self._streaming = None

    def _end_turn(self, answer: Answer | None) -> None:
        self._end_text()
        while self._calls:
            self._change(self._calls.popitem()[1], state="stopped")
        if answer:
            for warning in answer.warnings:
                self._add("notice", text=warning)
            self._add("end", text=answer.text, sources=answer.sources, turn=answer.turn)

    def _ask(self, question: Question) -> TimelineItem:
        if not (request := question.approval):
            return self._add("question", open=True, text=question.text, choices=[*question.choices])
        shown = {"text": request.title, "reason": request.reason}
        shown["diff" if request.is_diff else "detail"] = request.detail
        if request.overview:
            shown["overview"] = request.overview
        texts = {name: legible(text) for name, text in shown.items()}
        return self._add("approval", open=True, permissions=request.kind == "permissions", **texts)

    def _write(self, kind: str, text: str) -> None:
        if self._streaming and self._streaming["kind"] == kind:
            self._change(self._streaming, text=self._streaming["text"] + text)
        else:
            self._end_text()
            self._streaming = self._add(kind, text=text, streaming=True)

    def _start(self, call: ToolCall) -> None:
        name, arguments = name_and_arguments(call)
        subject = " ".join(str(next(iter(arguments.values()), "")).split())[:_MAX_SUBJECT_LENGTH]
        self._calls[call.id] = self._add("tool", name=name, text=subject, state="running")

    def _finish(self, result: ToolResult, diff: str) -> None:
        if item := self._calls.pop(result.call_id, None):
            error, state = (
                (result.text[:_MAX_ERROR_LENGTH], "failed") if result.is_error else ("", "done")
            )
            self._change(item, state=state, error=error, diff=legible(diff))
