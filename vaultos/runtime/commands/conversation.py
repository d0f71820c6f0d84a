"""Commands that start, leave, repeat or take back part of a conversation."""

import asyncio
from itertools import islice

from vaultos.agent import history
from vaultos.agent.messages import UserMessage
from vaultos.agent.transcript.store import TranscriptSummary, Utterance, summaries, utterances
from vaultos.errors import Forbidden, NotFound, UsageError
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.command import Call, Result, bullets, code, paragraphs
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.transcripts import add_notice, transcript_lock
from vaultos.vault.edits.plan import UNDO_VERBS
from vaultos.vault.journal import Journal
from vaultos.vault.journal.undo import NOTHING_TO_UNDO, UndoResult
from vaultos.vault.paths import title_of

DELEGATES_STOPPED = "Stopped the delegates."

_LISTED = 10
_RECAP = 300  # characters of each message
_ADDED_EACH_TURN = ("recall", "memory", "plugin")


async def new(call: Call) -> Result:
    await call.agent.new()
    return Result("This is a new conversation.", switched=True)


async def resume(call: Call) -> Result | str:
    agent, name = call.agent, call.argument
    if agent.group:
        raise Forbidden("Past conversations stay out of a group. Ask me in private.")
    if not name or (name.isdecimal() and len(name) <= 2):
        recent = await asyncio.to_thread(_others, agent)
        if not recent:
            return "This profile has no other conversation."
        if not name:
            rows = (f"{number}. {code(s.name)}" for number, s in enumerate(recent, 1))
            return paragraphs("\n".join(rows), "Send `/resume` with a number, or part of a name.")
        if not 1 <= int(name) <= len(recent):
            raise UsageError(f"Give a number from 1 to {len(recent)}. /resume lists them.")
        name = recent[int(name) - 1].path
    await agent.resume(name)
    return Result(await asyncio.to_thread(recap, agent), switched=True)


def recap(agent: Agent) -> str:
    """The name and the last exchange of a resumed conversation."""
    entries = history.without_rewound(agent.entries())
    turn = utterances(entries[history.last_turn_start(entries) :])
    quoted = map(_quoted, turn[:1] + turn[1:][-1:])
    return paragraphs(f"Going on with {code(title_of(agent.session))}.", *quoted)


def branch(call: Call) -> str:
    left = title_of(call.agent.session)
    call.agent.branch()
    return f"Going on in {code(title_of(call.agent.session))}. {code(left)} stays as it is."


def retry(call: Call) -> Result:
    agent = call.agent
    standing = history.without_rewound(agent.entries())
    since = standing[history.last_turn_start(standing) :]
    has_changes = bool(since) and isinstance(since[0], UserMessage) and _changed(agent, since[0])
    asked = agent.rewind()
    prompt = Prompt(
        call.argument or asked.text,
        tuple(image.path for image in asked.images),
        tuple(item for item in asked.context if item.kind not in _ADDED_EACH_TURN),
    )
    text = "The changes of the earlier try still stand. `/undo` takes them back." * has_changes
    return Result(text, prompt, switched=True)


def undo(call: Call) -> Result | str:
    undone = _undo(call.agent)
    if not undone:
        return "This conversation has no change to undo. `vaultos history` lists all the others."
    if undone.found_nothing:
        return NOTHING_TO_UNDO
    done = dict.fromkeys(f"{UNDO_VERBS[c.kind]} {code(c.path)}" for c in undone.changes)
    kept = dict.fromkeys(reason for _, reason in undone.kept)
    verb = "Undid" if not kept else "Partly undid" if done else "Could not undo"
    label = f"the changes for {code(undone.turn.label[:80])}" if undone.turn.label else "a turn"
    way_out = f"`vaultos history {undone.turn.id}` shows the earlier text." if kept else ""
    text = paragraphs(f"{verb} {label}.", bullets([*done, *kept]), way_out)
    changes = (*undone.changes, *(change for change, _ in undone.kept))
    return Result(text, beyond_scope=any(change.beyond_scope for change in changes))


async def compact(call: Call) -> str:
    # When it works, a notice says so.
    is_smaller = await asyncio.to_thread(call.agent.entries) and await call.agent.compact(call.emit)
    return "" if is_smaller else "Nothing was compacted."


async def stop(call: Call) -> str:
    """/stop between turns. During one, `Session.send` stops it without running a command."""
    return DELEGATES_STOPPED if call.agent.interrupt() else "Nothing is running."


def _others(agent: Agent) -> list[TranscriptSummary]:
    """The profile's latest conversations, but for this one."""
    others = (each for each in summaries(agent.transcripts) if each.path != agent.session)
    return list(islice(others, _LISTED))


def _undo(agent: Agent) -> UndoResult | None:
    vault, config, session = agent.vault, agent.config, agent.session
    if not session or agent.dry_run:
        return None
    with transcript_lock(vault, config, session):
        try:
            undone = Journal(vault, config).undo(session=session)
        except NotFound:
            return None
        if undone.changes:
            add_notice(vault, config, session, undone.notice)
    return undone


def _changed(agent: Agent, asked: UserMessage) -> bool:
    return any(
        (entry.turn.session, entry.turn.label) == (agent.session, asked.text[:200])
        for entry in Journal(agent.vault, agent.config).history(_LISTED)
        if entry.state == "applied"
    )


def _quoted(line: Utterance) -> str:
    text = " ".join(line.text.split())
    who = "You" if line.speaker == "person" else "Assistant"
    return f"> **{who}:** {text[:_RECAP]}{'…' * (len(text) > _RECAP)}"
