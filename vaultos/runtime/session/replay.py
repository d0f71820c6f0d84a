"""Reads a transcript back as a session's events, and makes asides of those that it would lack."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from vaultos.agent import history
from vaultos.agent.events import Notice, ReasoningDelta, TextDelta, ToolFinished, ToolStarted
from vaultos.agent.messages import (
    Aside,
    AssistantMessage,
    Entry,
    Message,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from vaultos.agent.protocols import Approval
from vaultos.errors import VaultosError
from vaultos.runtime.answer import Answer, check_citations
from vaultos.runtime.session.events import (
    CommandOutput,
    Received,
    SessionEvent,
    TurnEnded,
    TurnStarted,
)
from vaultos.runtime.session.questions import MAX_SHOWN_LENGTH, YES, Answered, Question
from vaultos.vault.folder import Listing
from vaultos.vault.vault import Vault

_ENDS = ("ending", "error")


def aside_of(event: SessionEvent) -> Aside | None:
    """What a transcript must keep of an event, which its messages do not tell."""
    match event:
        case Notice(text, is_kept=True):
            return Aside("notice", text)
        case Answered(Question(approval=Approval() as request), reply):
            details = {"kind": request.kind, "reason": request.reason, "reply": reply}
            # The journal has a diff that was allowed. In a transcript it would outlive its note.
            is_kept = not (request.is_diff and reply == YES) and not request.beyond_scope
            if is_kept and len(request.detail) <= MAX_SHOWN_LENGTH:
                details |= {"detail": request.detail, "overview": request.overview}
            return Aside("approval", request.title, details)
        case Answered(question, reply):
            return Aside(
                "question", question.text, {"choices": [*question.choices], "reply": reply}
            )
    return None


def command_aside(
    typed: str, notices: Sequence[str], output: str, redact: Callable[[str], str]
) -> Aside:
    """What a transcript keeps of a slash command."""
    details = {"command": redact(typed), "notices": list(map(redact, notices))}
    return Aside("command", redact(output), details)


def replay(entries: Sequence[Entry], vault: Vault) -> Iterator[SessionEvent]:
    """A transcript as events, without the turns that were taken back. It reads the vault.

    A question comes only as `Answered`, so that no door asks it again. A call's diff is in the
    journal, under the turn that its `ToolStarted` names.
    """
    messages = [each for each in history.without_rewound(entries) if isinstance(each, Message)]
    reader = _TurnReader(vault)
    for turn in _turns(messages):
        yield from reader.events(list(map(history.without_commands, turn)))
        for aside in (each for message in turn for each in message.asides):
            if aside.is_command:
                yield from _command_events(aside)


def _command_events(aside: Aside) -> Iterator[SessionEvent]:
    yield Received(str(aside.details.get("command", "")))
    if isinstance(notices := aside.details.get("notices"), list):
        yield from (Notice(str(text)) for text in notices)
    if aside.text:
        yield CommandOutput(aside.text, None)


def _turns(messages: Sequence[Message]) -> Iterator[list[Message]]:
    """Split the messages into turns, each with the messages that steered it."""
    turn: list[Message] = []
    for at, message in enumerate(messages):
        if turn and _begins_another(turn, messages, at):
            yield turn
            turn = []
        turn.append(message)
    if turn:
        yield turn


def _begins_another(turn: Sequence[Message], messages: Sequence[Message], at: int) -> bool:
    if _end_of(turn[-1]):
        return True
    message = messages[at]
    reply = next((each for each in reversed(turn) if isinstance(each, AssistantMessage)), None)
    if isinstance(message, AssistantMessage):
        return bool(reply and (reply.turn != message.turn or not (reply.turn or reply.calls)))
    if isinstance(message, ToolResult) or not message.text:
        return False
    # Only the message that begins a turn has a time. One without steered, if the turn went on.
    for later in messages[at:]:
        if isinstance(later, AssistantMessage):
            return not later.turn or bool(reply and reply.turn != later.turn)
        if isinstance(later, ToolResult) or later.at or _end_of(later):
            return isinstance(later, ToolResult) or bool(later.at)
    return True


def _end_of(message: Message) -> Aside | None:
    return next((aside for aside in message.asides if aside.kind in _ENDS), None)


class _TurnReader:
    """Makes each turn's events, with citations checked against the vault as it is now."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._calls: dict[str, ToolStarted] = {}  # those of the turn with no result so far
        self._started: set[str] = set()

    @cached_property
    def _listing(self) -> Listing:
        return self._vault.scan()

    def events(self, turn: Sequence[Message]) -> Iterator[SessionEvent]:
        self._calls, self._started, has_begun = {}, set(), False
        for message in turn:
            if isinstance(message, UserMessage) and (message.text or message.images):
                images = [image.path for image in message.images]
                yield Received(message.text, images, message.context)
            if not has_begun and (isinstance(message, AssistantMessage) or message.asides):
                has_begun = True
                yield TurnStarted()
            if isinstance(message, AssistantMessage):
                yield from self._reply(message)
            elif isinstance(message, ToolResult) and message.call_id in self._calls:
                yield from self._start(message.call_id)
                yield ToolFinished(self._calls.pop(message.call_id).call, message)
            for aside in message.asides:
                if aside.kind != "notice" or isinstance(message, AssistantMessage):
                    yield from self._start(*list(self._calls)[:1])  # it came while that one ran
                yield from _events_of(aside)
        if has_begun:
            yield from self._start(*self._calls)
            yield self._ending(turn)

    def _reply(self, reply: AssistantMessage) -> Iterator[SessionEvent]:
        for part in reply.parts:
            if isinstance(part, ToolCall):
                self._calls[part.id] = ToolStarted(part, reply.turn)
            elif part.text.strip():
                yield TextDelta(part.text) if isinstance(part, Text) else ReasoningDelta(part.text)

    def _start(self, *call_ids: str) -> Iterator[ToolStarted]:
        yield from (self._calls[id] for id in call_ids if id not in self._started)
        self._started.update(call_ids)

    def _ending(self, turn: Sequence[Message]) -> TurnEnded:
        replies = [each for each in turn if isinstance(each, AssistantMessage)]
        last, end = replies[-1] if replies else AssistantMessage(()), _end_of(turn[-1])
        if end and end.kind == "error":
            return TurnEnded(None, VaultosError(end.text))
        if last.calls and not end:  # it was killed, or still runs in another process
            return TurnEnded(None)
        ending: Any = str(end.details.get("ending")) if end else last.stop
        text = next((each.text for each in reversed(replies) if each.text.strip()), "")
        called = last.turn if any(reply.calls for reply in replies) else ""
        answer = Answer(
            text, ending, sources=history.sources_in(turn), model=last.model, turn=called
        )
        if last.model and "[" in text:  # the links in a search's passages are no citations
            citations = check_citations(self._vault, text, self._listing)
            cited = [each.path for each in citations if each.path]
            sources = list(dict.fromkeys([*cited, *answer.sources]))
            answer = replace(answer, sources=sources, citations=citations)
        return TurnEnded(answer)


def _events_of(aside: Aside) -> Iterator[SessionEvent]:
    # A hand edit may have left anything in the details.
    texts: dict[str, Any] = {k: v for k, v in aside.details.items() if isinstance(v, str)}
    if aside.kind == "notice":
        yield Notice(aside.text)
    elif aside.kind == "question":
        choices = aside.details.get("choices")
        offered = list(map(str, choices)) if isinstance(choices, list) else []
        yield Answered(Question(aside.text, offered), texts.get("reply"))
    elif aside.kind == "approval":
        shown = (texts.get(name, "") for name in ("reason", "detail", "overview"))
        request = Approval(texts.get("kind", "tool"), aside.text, *shown)
        yield Answered(Question(aside.text, approval=request), texts.get("reply"))
