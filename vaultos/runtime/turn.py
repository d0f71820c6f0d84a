"""A person's turn around the loop: its message, recall, plugins' hooks, and the answer."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from vaultos.agent import history
from vaultos.agent.events import Emit, Event, TextDelta
from vaultos.agent.loop import Ending
from vaultos.agent.messages import (
    Aside,
    AssistantMessage,
    Context,
    Entry,
    Image,
    Json,
    Message,
    UserMessage,
)
from vaultos.errors import UsageError, VaultosError, describe
from vaultos.runtime.answer import UNFINISHED, Answer, Changed, check_citations, whole_replies
from vaultos.runtime.run import AgentRun
from vaultos.threads import drop_cancellation, uninterrupted
from vaultos.tools.images import read_image
from vaultos.vault.edits.draft import Draft
from vaultos.vault.journal import Journal
from vaultos.vault.vault import Vault

_GO_ON = UserMessage("", (Context("notice", "Your reply was cut short. Go on from there."),))
_ROLES = {UserMessage: "user", AssistantMessage: "assistant"}


def new_message(
    vault: Vault, text: str, images: Sequence[str], context: Sequence[Context]
) -> UserMessage | None:
    """The message that begins a turn, or None if there are no words and no images."""
    shown = tuple(Image(read_image(vault, vault.find(name)).path) for name in images)
    if shown and not text.strip():
        text = "(image)"  # only a message with words begins a turn, for /retry and compaction
    return UserMessage(text, tuple(context), shown) if text.strip() else None


def was_untyped(text: str, entries: Sequence[Entry]) -> bool:
    """Whether this text was first sent by a job or the like. /retry must not make it typed."""
    return any(isinstance(e, UserMessage) and not e.typed and e.text == text for e in entries)


def continuation(entries: Sequence[Entry]) -> list[UserMessage]:
    """What the model must be told, if anything, to finish a turn that was cut short."""
    messages = history.messages_to_send(entries, lambda path: True)
    last = messages[-1] if messages else None
    if not last or (isinstance(last, AssistantMessage) and last.stop in ("end", "refusal")):
        raise UsageError("There is no message, and no unfinished turn. Say something.")
    return [_GO_ON] if isinstance(last, AssistantMessage) else []


def last_request(entries: Sequence[Entry]) -> UserMessage:
    """The message that began the last turn."""
    standing = history.without_rewound(entries)
    at = history.last_turn_start(standing)
    if at == len(standing) or not isinstance(asked := standing[at], UserMessage):
        raise UsageError("This conversation has no turn to take back.")
    return asked


async def take_turn(
    run: AgentRun, message: UserMessage | None, inbox: list[UserMessage], door: str
) -> Answer:
    """Run the turn for a message that is already in the inbox, or for what the inbox holds."""
    hooks, emit = run.context.hooks, run.emit
    about = {"session_id": run.context.turn.session, "model": run.wiring.model.name}
    about["platform"] = door
    if hooks.has("transform_llm_output"):
        run.emit = _without_text(emit)  # the person must not see what a plugin will replace
    ending: Ending | None = None
    closing: Aside | None = None
    try:
        if not run.conversation.entries:
            await hooks.call("on_session_start", **about)
        if message:
            at = next(at for at, each in enumerate(inbox) if each is message)
            inbox[at] = await _with_context(run, message, about)
        ending = await run.loop(inbox)
    except asyncio.CancelledError:
        ending = "interrupted"
    except Exception as error:
        closing = Aside("error", describe(error))
        raise
    finally:
        while inbox:  # nothing that the person typed is lost
            await uninterrupted(run.conversation.add, inbox.pop(0))
        if ending and ending in UNFINISHED:
            closing = Aside("ending", UNFINISHED[ending], {"ending": ending})
        run.conversation.asides.extend(filter(None, [closing]))
        if run.conversation.asides:
            with suppress(VaultosError, OSError):  # the turn may have failed for the same cause
                await uninterrupted(run.conversation.record_asides)
        await drop_cancellation()
        interrupted = ending == "interrupted"
        await hooks.call(
            "on_session_end", completed=ending == "end", interrupted=interrupted, **about
        )
    text = await hooks.transform("transform_llm_output", "response_text", run.text, **about)
    if run.emit is not emit:
        emit(TextDelta(text))
    if not interrupted:
        with suppress(asyncio.CancelledError):  # a stop ends the plugins' work, not the answer
            await hooks.call(
                "post_llm_call",
                user_message=message.text if message else "",
                assistant_response=text,
                conversation_history=_plain(await uninterrupted(run.conversation.messages)),
                **about,
            )
            await run.sync_memories()
    return await uninterrupted(_answer, run, text, ending)


async def _with_context(run: AgentRun, message: UserMessage, about: dict[str, str]) -> UserMessage:
    """The message with what plugins and recall add to it."""
    earlier = await uninterrupted(run.conversation.messages)
    results = await run.context.hooks.call(
        "pre_llm_call",
        user_message=message.text,
        conversation_history=_plain(earlier),
        is_first_turn=not earlier,
        sender_id="",
        **about,
    )
    texts = (result.get("context") if isinstance(result, dict) else result for result in results)
    added = [Context("plugin", text) for text in texts if text and isinstance(text, str)]
    return await run.with_recall(replace(message, context=(*message.context, *added)))


def _answer(run: AgentRun, text: str, ending: Ending) -> Answer:
    context = run.context
    citations = check_citations(context.vault, text)
    replies = [message for message in run.messages if isinstance(message, AssistantMessage)]
    turn = context.turn.id if any(reply.calls for reply in replies) else ""
    if isinstance(context.vault, Draft):
        changes = list(context.vault.plan().visible)
    else:
        changes = Journal(context.vault, context.config).changes_of(turn) if turn else []
    # Such a hook has seen only the last reply.
    is_transformed = context.hooks.has("transform_llm_output")
    said = [] if is_transformed else [reply for reply in replies if reply.text.strip()]
    return Answer(
        text,
        ending,
        "" if isinstance(context.vault, Draft) else context.turn.session,
        list(dict.fromkeys([*(c.path for c in citations if c.path), *run.sources])),
        citations,
        list(dict.fromkeys(Changed(change.path, change.kind) for change in changes)),
        run.wiring.budget.usage,
        run.wiring.model.name,
        whole_replies(said[:-1]),
        turn,
    ).with_origin(run.conversation.entries)


def _without_text(emit: Emit) -> Emit:
    def filtered(event: Event) -> None:
        if not isinstance(event, TextDelta):
            emit(event)

    return filtered


def _plain(messages: Sequence[Message]) -> list[Json]:
    """The messages as the dicts that plugins written for Hermes Agent expect."""
    return [{"role": _ROLES.get(type(m), "tool"), "content": m.text} for m in messages]
