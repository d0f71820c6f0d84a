"""What happens around the loop in a person's turn: recall, hooks, and the answer."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from vaultos.agent.events import Emit, Event, TextDelta
from vaultos.agent.loop import Ending
from vaultos.agent.messages import AssistantMessage, Context, Json, Message, UserMessage
from vaultos.runtime.answer import Answer, Changed, check_citations, whole_replies
from vaultos.runtime.run import Run
from vaultos.threads import uninterrupted
from vaultos.vault.edits.draft import Draft
from vaultos.vault.journal import Journal

_ROLES = {UserMessage: "user", AssistantMessage: "assistant"}


async def take_turn(
    run: Run, message: UserMessage | None, inbox: list[UserMessage], door: str
) -> Answer:
    """Run the turn for a message that is already in the inbox, or for what the inbox holds."""
    hooks, emit = run.context.hooks, run.emit
    about = {"session_id": run.context.turn.session, "model": run.wiring.model.name}
    about["platform"] = door
    if hooks.has("transform_llm_output"):
        run.emit = _without_text(emit)  # the person must not see what a plugin will replace
    ending: Ending | None = None
    try:
        if not run.conversation.entries:
            await hooks.call("on_session_start", **about)
        if message:
            at = next(at for at, each in enumerate(inbox) if each is message)
            inbox[at] = await _with_context(run, message, about)
        ending = await run.go(inbox)
    except asyncio.CancelledError:
        ending = "interrupted"
    finally:
        while inbox:  # nothing that the person typed is lost
            await uninterrupted(run.conversation.add, inbox.pop(0))
        interrupted = ending == "interrupted"
        await hooks.call(
            "on_session_end", completed=ending == "end", interrupted=interrupted, **about
        )
    text = await hooks.transform("transform_llm_output", "response_text", run.text, **about)
    if run.emit is not emit:
        emit(TextDelta(text))
    if not interrupted:
        await hooks.call(
            "post_llm_call",
            user_message=message.text if message else "",
            assistant_response=text,
            conversation_history=_plain(await uninterrupted(run.conversation.messages)),
            **about,
        )
        await run.sync_memories()
    return await uninterrupted(_answer, run, text, ending)


async def _with_context(run: Run, message: UserMessage, about: dict[str, str]) -> UserMessage:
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


def _answer(run: Run, text: str, ending: Ending) -> Answer:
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
    )


def _without_text(emit: Emit) -> Emit:
    def filtered(event: Event) -> None:
        if not isinstance(event, TextDelta):
            emit(event)

    return filtered


def _plain(messages: Sequence[Message]) -> list[Json]:
    """As plugins written for Hermes Agent expect them."""
    return [{"role": _ROLES.get(type(m), "tool"), "content": m.text} for m in messages]
