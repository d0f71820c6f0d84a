"""A conversation as the page shows it: a list of items, each with the version of its last change.

A page that connects late, or reconnects, is sent only the items that it lacks.
"""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from vaultos.agent.events import (
    Notice,
    ReasoningDelta,
    Retrying,
    TextDelta,
    ToolFinished,
    ToolStarted,
)
from vaultos.agent.messages import Context, ToolCall, ToolResult
from vaultos.errors import describe
from vaultos.gateway.cockpit.message_notes import MENTION, OPEN_NOTE, SELECTION
from vaultos.runtime.answer import Answer
from vaultos.runtime.session.events import (
    Closed,
    CommandOutput,
    Finished,
    Idle,
    Reached,
    Received,
    SessionEvent,
    Switched,
    TurnEnded,
)
from vaultos.runtime.session.questions import Answered, Asked, Question
from vaultos.runtime.session.user_input import UserInput
from vaultos.tools.approval.legible import legible
from vaultos.tools.toolbox import name_and_arguments

TimelineItem = dict[str, Any]

_MAX_SUBJECT_LENGTH = 160  # characters
_MAX_ERROR_LENGTH = 400
_MAX_QUOTE_LENGTH = 300


class Timeline:
    """Renders a session's events as items, live or read from a transcript.

    An item keeps its `id`. Its `place` in the list changes while it is a message that waits.
    """

    def __init__(self) -> None:
        self.items: list[TimelineItem] = []
        self.version = 0
        self.reset_at = 0  # the version at which the list was last emptied
        self._changed = asyncio.Event()
        self._streaming: TimelineItem | None = None
        self._calls: dict[str, TimelineItem] = {}
        self._questions: dict[str, TimelineItem] = {}  # the open one, by its id
        self._waiting: dict[UserInput, TimelineItem] = {}  # they stay last, until they are reached
        self._turn = ""  # the running turn's id in the journal, once it has called a tool
        self._error: Exception | None = None  # the last that was shown
        self.is_closed = False

    def _add(self, kind: str, waiting: UserInput | None = None, **values: object) -> TimelineItem:
        item: TimelineItem = {"id": len(self.items), "kind": kind, **values}
        if waiting:
            self._waiting[waiting] = item
        self._place(item, len(self.items) - (0 if waiting else len(self._waiting)))
        return item

    def _place(self, item: TimelineItem, at: int) -> None:
        self.items.insert(at, item)
        for place, moved in enumerate(self.items[at:], at):
            self._change(moved, place=place)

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

    def set_states(self, states: Mapping[str, str]) -> None:
        """Mark which turns are undone, by their ids. An undo is no event of the session."""
        for item in self.items:
            if item["kind"] == "end" and item.get("state") != states.get(item["turn"]):
                self._change(item, state=states.get(item["turn"]))

    def show(self, event: SessionEvent) -> None:
        match event:
            case Received(text, images, context, waiting):
                if not (waiting or text.startswith("/")):  # a command may interject
                    self._end_text()
                self._add("person", waiting, text=text, images=list(images), notes=_notes(context))
            case Reached(message) if message in self._waiting:
                self._end_text()
                item = self.items.pop(self._waiting.pop(message)["place"])
                self._place(item, len(self.items) - len(self._waiting))
            case TextDelta(text) if text:
                self._write("reply", text)
            case ReasoningDelta(text) if text:
                self._write("thought", text)
            case Retrying(reason):
                if self._streaming:
                    self._change(self._streaming, text="")
                self._end_text()
                self._add("notice", text=reason)
            case ToolStarted(call, turn):
                self._end_text()
                self._turn = turn
                self._start(call)
            case ToolFinished(_, result):
                self._finish(result)
            case Notice(text):
                self._add("notice", text=text)
            case Asked(question):
                self._questions[question.id] = self._ask(question)
            case Answered(question, reply):
                asked = self._questions.pop(question.id, None) or self._ask(question)
                self._change(asked, open=False, answer=reply or "")
            case TurnEnded(answer, error):
                self._end_turn(answer, error)
            case CommandOutput(text, is_recap=False):
                self._add("output", text=text)
            case Switched(history):
                self._replace_with(history)
            case Finished():
                self._end_work(event)
            case Closed():
                self.is_closed = True
                self._bump_version()
            case Idle():
                self._bump_version()  # so that a page learns that the work is over

    def _replace_with(self, history: Sequence[SessionEvent]) -> None:
        self._bump_version()
        self.items, self.reset_at, self._streaming, self._calls = [], self.version, None, {}
        waiting, self._waiting = self._waiting, {}
        for earlier in history:
            self.show(earlier)
        for message in waiting:
            prompt = message.prompt
            self.show(Received(prompt.text, prompt.images, prompt.context, message))

    def _end_text(self) -> None:
        if self._streaming:
            self._change(self._streaming, streaming=False)
        self._streaming = None

    def _end_turn(self, answer: Answer | None, error: Exception | None) -> None:
        self._end_text()
        for item in self._calls.values():
            self._change(item, state="stopped" if answer or error else "unfinished")
        if error:
            self._add("error", text=describe(error))
        for warning in answer.warnings if answer else ():
            self._add("notice", text=warning)
        if answer or self._turn:  # a turn that failed may have changes to undo
            text, sources = (answer.text, answer.sources) if answer else ("", [])
            self._add("end", text=text, sources=sources, turn=self._turn)
        self._calls, self._turn, self._error = {}, "", error

    def _end_work(self, finished: Finished) -> None:
        if finished.error and finished.error is not self._error:
            self._add("error", text=describe(finished.error))
        texts = (message.prompt.text for message in finished.unrecorded)
        if unsent := "\n".join(text for text in texts if not text.startswith("/")):
            self._add("notice", text="That was not sent, so it is back in the box.", unsent=unsent)
        self._bump_version()

    def _ask(self, question: Question) -> TimelineItem:
        if not (request := question.approval):
            return self._add("question", open=True, text=question.text, choices=[*question.choices])
        shown = {"text": request.title, "reason": request.reason}
        shown["diff" if request.is_diff else "detail"] = request.detail
        if request.overview:
            shown["overview"] = request.overview
        texts = {name: legible(text) for name, text in shown.items()}
        about = {"permissions": request.kind == "permissions", "change": request.becomes_proposal}
        # The journal has the diff once it is applied, under the call that asked.
        call = {"turn": self._turn, "call": next(iter(self._calls), "")}
        return self._add("approval", None, open=True, **about, **call, **texts)

    def _write(self, kind: str, text: str) -> None:
        if self._streaming and self._streaming["kind"] == kind:
            self._change(self._streaming, text=self._streaming["text"] + text)
        else:
            self._end_text()
            self._streaming = self._add(kind, text=text, streaming=True)

    def _start(self, call: ToolCall) -> None:
        name, arguments = name_and_arguments(call)
        subject = " ".join(str(next(iter(arguments.values()), "")).split())[:_MAX_SUBJECT_LENGTH]
        self._calls[call.id] = self._add(
            "tool", name=name, text=subject, state="running", turn=self._turn, call=call.id
        )

    def _finish(self, result: ToolResult) -> None:
        if item := self._calls.pop(result.call_id, None):
            error, state = (
                (result.text[:_MAX_ERROR_LENGTH], "failed") if result.is_error else ("", "done")
            )
            self._change(item, state=state, error=error, sources=result.sources)
            for later in self.items[item["place"] :]:
                if later["kind"] == "approval":  # the journal now has its diff
                    self._change(later)


def _notes(context: Sequence[Context]) -> list[dict[str, str]]:
    """The notes that were attached to a message, and the start of a selection."""
    shown = (item for item in context if item.kind in (OPEN_NOTE, SELECTION, MENTION, "attachment"))
    return [
        {"path": path, "quote": item.text[:_MAX_QUOTE_LENGTH] * (item.kind == SELECTION)}
        for item in shown
        for path in item.sources
    ]
