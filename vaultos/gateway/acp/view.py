"""One session as the editor sees it: events become updates, and approvals become requests."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Literal
from uuid import uuid4

import acp
from acp import schema

from vaultos.agent import events
from vaultos.agent.messages import ToolCall, ToolResult
from vaultos.agent.protocols import Approval
from vaultos.errors import VaultosError
from vaultos.gateway.acp import agent_client, calls, updates
from vaultos.runtime.answer import Answer
from vaultos.runtime.session.events import (
    Closed,
    CommandOutput,
    Received,
    SessionEvent,
    TurnEnded,
    TurnStarted,
)
from vaultos.runtime.session.questions import NO, YES, Answered, Asked, Question
from vaultos.tools.approval.legible import legible
from vaultos.tools.planning import checklist_of
from vaultos.vault import paths
from vaultos.vault.syntax.active_content import StreamSanitizer, sanitize
from vaultos.vault.vault import Vault

_ASK_IN_REPLY = "The person must type the answer. End your turn with the question as your reply."
_APPROVAL_KINDS: dict[str, schema.ToolKind] = {
    "command": "execute",
    "fetch": "fetch",
    "tool": "other",
    "send": "other",
}


class EditorView:
    """Renders a session's events for the editor, live or read from a transcript."""

    def __init__(
        self, editor: acp.Client, id: str, vault: Vault, stop: Callable[[], None], client: str = ""
    ) -> None:
        self._is_plugin = client == agent_client.NAME
        self._editor, self._id, self._vault, self._stop = editor, id, vault, stop
        self._updates: asyncio.Queue[Any] = asyncio.Queue()
        self._sender = asyncio.create_task(self._send_all())
        self._asking: asyncio.Task[None] | None = None
        # Model servers reuse call ids, so the editor gets ids of our own.
        self._running: list[tuple[ToolCall, str]] = []
        self._last: Literal["", "reply", "paragraph"] = ""  # what the open message ends with
        self._reply, self._thought = StreamSanitizer(), StreamSanitizer()

    def send(self, update: Any) -> None:
        """Queue an update, or a function that reads the vault to make one."""
        self._updates.put_nowait(update)

    async def flush(self) -> None:
        """Wait until the editor has every update, or the view is closed."""
        sent = asyncio.ensure_future(self._updates.join())
        try:
            await asyncio.wait([sent, self._sender], return_when=asyncio.FIRST_COMPLETED)
        finally:
            sent.cancel()

    def close(self) -> None:
        self._sender.cancel()

    def show(self, event: SessionEvent) -> None:
        match event:
            case events.TextDelta(text):
                self._write(thought=self._thought.end())
                self._write(
                    reply_text=self._reply.feed("\n\n" * (self._last == "paragraph") + text)
                )
                self._last = "reply"
            case events.ReasoningDelta(text):
                self._write(
                    reply_text=self._reply.end()
                )  # an editor may begin a new message after this
                self._write(thought=self._thought.feed(text))
            case events.Recalled(context):
                self._show_recall(list(dict.fromkeys(p for item in context for p in item.sources)))
            case events.Retrying(reason):
                self.show_paragraph(reason + " The reply starts over." * (self._last == "reply"))
            case events.ToolStarted(call):
                self._running.append((call, self._start(call)))
            case events.ToolFinished(call, result, diff):
                self._finish(call, result, diff)
            case events.Notice(text) | CommandOutput(text):
                self.show_paragraph(text)
            case TurnStarted() if self._last:
                self._last = "paragraph"  # so that its reply is a new paragraph
            case TurnEnded(answer):
                self._end_turn(answer)
            case Asked(question):
                self._asking = asyncio.create_task(self._ask_question(question))
            case Answered(question, _, timed_out) if self._asking:
                self._asking.cancel()
                self.show_paragraph(question.without_answer * timed_out)
            case Closed():
                self.close()

    def show_paragraph(self, markdown: str) -> None:
        """Show Markdown as a paragraph of its own."""
        if markdown.strip():
            self._write(reply_text=self._reply.feed("\n\n" * bool(self._last) + markdown))
            self._end_text()
            self._last = "paragraph"

    def end_prompt(self) -> None:
        """End the open message, so that the next text begins a new one."""
        self._end_text()
        self._reply, self._thought, self._last = StreamSanitizer(), StreamSanitizer(), ""

    def replay(self, history: Iterable[SessionEvent]) -> None:
        """Show past events, including the person's messages, which an editor shows itself live."""
        for event in history:
            if isinstance(event, Received):
                self.end_prompt()
                for chunk in updates.user_chunks(event, self._vault):
                    self.send(chunk)
            self.show(event)
        self.end_prompt()

    def _end_turn(self, answer: Answer | None) -> None:
        self._end_text()
        for _, id in self._running:  # a call that was cut off must not spin for ever
            self.send(updates.status(id, "failed"))
        self._running = []
        if not answer:
            return
        cited = dict.fromkeys(citation.path for citation in answer.citations if citation.path)
        if cited:  # an editor cannot follow a wikilink
            self.show_paragraph(
                "Sources: " + ", ".join(updates.link(path, self._vault) for path in cited)
            )
        for warning in answer.warnings if answer.ending != "interrupted" else ():
            self.show_paragraph(warning)

    async def _ask_question(self, question: Question) -> None:
        """Ask a question with buttons, since the protocol has no way to type during a turn."""
        if request := question.approval:
            chosen = await self._ask_approval(request)
            question.answer(None if chosen is None else YES if chosen == "allow" else NO)
            return
        offered = {str(number): choice for number, choice in enumerate(question.choices, 1)}
        options = [
            schema.PermissionOption(option_id=id, name=legible(choice), kind="allow_once")
            for id, choice in offered.items()
        ]
        other = schema.PermissionOption(option_id="0", name="Something else", kind="reject_once")
        whole = [calls.verbatim(legible(question.text))] if self._is_plugin else []
        chosen = (
            await self._ask(question.text, "other", whole, [*options, other]) if offered else None
        )
        if chosen in offered:
            question.answer(offered[chosen])
        else:
            question.refuse(_ASK_IN_REPLY)

    async def _ask_approval(self, request: Approval) -> str | None:
        if request.is_diff:
            detail = calls.diff_content(request.detail, self._vault)
        else:
            detail = [calls.verbatim(legible(request.detail))]
        above = "\n\n".join(filter(None, [request.reason, request.overview]))
        content = [calls.verbatim(legible(above)), *detail]
        options = [
            schema.PermissionOption(option_id="allow", name="Allow", kind="allow_once"),
            schema.PermissionOption(option_id="reject", name="Reject", kind="reject_once"),
        ]
        key = "command" if request.kind == "command" else "detail"
        raw_input = {"reason": legible(above), key: legible(request.detail)}
        kind = _APPROVAL_KINDS.get(request.kind, "edit")
        return await self._ask(request.title, kind, content, options, raw_input)

    async def _ask(
        self,
        title: str,
        kind: schema.ToolKind,
        content: list[calls.Content],
        options: list[schema.PermissionOption],
        raw_input: dict[str, str] | None = None,
    ) -> str | None:
        """Return the chosen option: "" if the turn was cancelled, None if the editor cannot ask."""
        title = sanitize(legible(" ".join(title.split())))
        # Among several calls, or in a delegate, it is unknown which call asks. The question then
        # gets a tool call of its own in the editor.
        is_known = len(self._running) == 1 and not calls.is_delegation(self._running[0][0])
        id = self._running[0][1] if is_known else uuid4().hex
        if not is_known:
            self.send(
                schema.ToolCallStart(tool_call_id=id, title=title, kind=kind, status="pending")
            )
        about = schema.ToolCallUpdate(
            tool_call_id=id, title=title, status="pending", content=content
        )
        if self._is_plugin:
            about.content = agent_client.as_diffs(content, self._vault)
            about.raw_input = raw_input
        chosen = None
        try:
            await self.flush()
            reply = await self._editor.request_permission(self._id, about, options)
            chosen = reply.outcome.option_id if reply.outcome.outcome == "selected" else ""
        except (acp.RequestError, ConnectionError, ValueError):
            return None
        finally:
            accepting = [option.option_id for option in options if option.kind == "allow_once"]
            done: schema.ToolCallStatus = "completed" if chosen in accepting else "failed"
            if not is_known or id in (each for _, each in self._running):
                self.send(updates.status(id, "in_progress" if is_known else done))
        if not chosen:
            self._stop()
        return chosen

    def _write(self, reply_text: str = "", thought: str = "") -> None:
        if thought:
            self.send(updates.thought_chunk(thought))
        if reply_text:
            self.send(updates.reply_chunk(reply_text))

    def _end_text(self) -> None:
        self._write(self._reply.end(), self._thought.end())

    def _start(self, call: ToolCall) -> str:
        self._end_text()
        id, self._last = uuid4().hex, ""
        self.send(partial(calls.start_update, id, call, self._vault))
        return id

    def _finish(self, call: ToolCall, result: ToolResult, diff: str) -> None:
        if running := next((each for each in self._running if each[0] is call), None):
            self._running.remove(running)
        id = running[1] if running else self._start(call)  # a delegate's change has no start
        content = calls.diff_content(diff, self._vault) or [calls.verbatim(result.text)]
        self.send(
            lambda: schema.ToolCallProgress(
                tool_call_id=id,
                status="failed" if result.is_error else "completed",
                content=content,
                locations=calls.locations_of(result.sources, self._vault) or None,
            )
        )
        if not result.is_error and (checklist := checklist_of(call)) is not None:
            self.send(updates.plan(checklist))

    def _show_recall(self, sources: list[str]) -> None:
        self._end_text()
        names = ", ".join(paths.title_of(path) for path in sources)
        self.send(
            lambda: schema.ToolCallStart(
                tool_call_id=uuid4().hex,
                title=legible(f"recall {names or 'from memory'}"),
                kind="search",
                status="completed",
                locations=calls.locations_of(sources, self._vault),
            )
        )
        self._last = ""

    async def _send_all(self) -> None:
        while True:
            update = await self._updates.get()
            with suppress(VaultosError, OSError, ValueError):
                update = await asyncio.to_thread(update) if callable(update) else update
                await self._editor.session_update(self._id, update)
            self._updates.task_done()
