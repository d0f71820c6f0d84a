"""The slash commands of a chat: the shared ones, limited by the gateway's settings, and its own."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from vaultos.config import Config
from vaultos.errors import Forbidden, NotFound, UsageError, VaultosError
from vaultos.gateway import kinds
from vaultos.gateway.chat.addressing import allowed_profiles, not_allowed
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.chat.waiting import OWNER_ONLY, may_settle
from vaultos.index.results import total_of
from vaultos.index.search.snippets import snippet
from vaultos.index.types import Hit, SearchRequest
from vaultos.memory.words import key_stems
from vaultos.profiles.profile import load_profile
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands import switching
from vaultos.runtime.commands.command import (
    Call,
    Command,
    Result,
    bullets,
    code,
    escaped,
    paragraphs,
)
from vaultos.runtime.commands.table import commands_of, offered_to
from vaultos.runtime.session.questions import MAX_SHOWN_LENGTH, SAMPLE_LENGTH
from vaultos.skills.catalog import Catalog
from vaultos.tools.approval.proposals import Proposals
from vaultos.vault import paths
from vaultos.vault.edits.plan import Plan
from vaultos.vault.syntax.blocks import fenced

_MAX_HITS = 5


def is_known(channel: Channel, name: str, profile: str) -> bool:
    """Whether `name` is a command, or one of that profile's skills."""
    if name in offered_to(profile, command_table(channel)):
        return True
    try:
        own = load_profile(channel.services.vault, channel.services.config, profile)
        return bool(Catalog(channel.services.vault.scoped(own.scope), own.name).get(name))
    except VaultosError:  # a mistake in SOUL.md must not keep a message from being captured
        return False


def command_table(channel: Channel) -> dict[str, Command]:
    table = commands_of(channel.services.extensions) | {
        command.name: command for command in _chat_commands(channel)
    }
    table["profile"] = replace(table["profile"], run=partial(_profile, channel))
    return table


def _chat_commands(channel: Channel) -> list[Command]:
    start, restore = partial(_start, channel), partial(_restore, channel)
    proposals = partial(_proposals, channel)
    return [
        # The router handles /note and /ask, unless nothing follows them.
        Command("note", "Save this in the vault, without a model", start, "TEXT", True),
        Command("ask", "Ask the agent, even where messages are captured", start, "TEXT", True),
        Command("answer", "Answer a job or a card that waits", _answer, "[id] [text]", True),
        Command("search", "Search the vault, without a model", _search, "WORDS", True),
        Command("proposals", "List, show, accept or reject", proposals, "[accept|reject] [id]"),
        Command("restore", "Put back captures that have gone missing", restore, "[all]", True),
        Command("start", "Say what this chat does", start, "[text]", True),
    ]


def _start(channel: Channel, call: Call) -> str:
    if channel.is_capture_mode:
        return "What you send here is saved in your vault. `/ask TEXT` asks the agent. See /help."
    return (
        f"You are talking to {code(call.agent.profile.name)}. "
        "`/note TEXT` saves something in your vault. See /help."
    )


def _answer(call: Call) -> str:
    raise Forbidden(OWNER_ONLY)  # the router handles the owner's


def _restore(channel: Channel, call: Call) -> str:
    if call.argument.lower() not in ("", "all"):
        raise UsageError("Send /restore for the captures last offered, or /restore all.")
    restore: Callable[..., str] = kinds.load(kinds.RESTORE)
    return restore(channel.services, channel.name, bool(call.argument))


async def _profile(channel: Channel, call: Call) -> Result | str:
    """/profile. The router has switched the chat already, if it could, and passed it on there."""
    allowed, agent = await asyncio.to_thread(allowed_profiles, channel), call.agent
    current, wanted = paths.fold(agent.profile.name), paths.fold(call.argument)
    if not wanted:
        return bullets(code(name) + " (current)" * (name == current) for name in allowed)
    if wanted not in allowed:
        raise Forbidden(not_allowed(channel, allowed))
    if wanted != current:
        await asyncio.to_thread(agent.read_profile, wanted)  # raises what kept it from switching
        raise UsageError("Send that again.")
    agent.model = ""
    return await switching.begin_with(agent, wanted)


def _search(call: Call) -> Result:
    agent = call.agent
    if not call.argument:
        raise UsageError("Say what to look for: /search WORDS")
    scope = agent.read_profile(agent.profile.name).scope
    request = SearchRequest(call.argument, _MAX_HITS, scope=scope)
    results = agent.index.search(request)
    rows = [
        f"{code(hit.path)}\n{escaped(_snippet(agent.config, hit, call.argument))}"
        for hit in results.hits
    ]
    if results.total > len(rows):
        rows.append(f"{total_of(results.total)} Add a word, or ask me to list them.")
    sources = tuple(hit.path for hit in results.hits)
    return Result(paragraphs(*rows) or "Nothing matches.", sources=sources)


def _snippet(config: Config, hit: Hit, query: str) -> str:
    """A hit's excerpt without secrets, which are not recognised once they are cut or escaped."""
    text = config.redact(hit.text)
    return hit.snippet if text == hit.text else snippet(text, key_stems(query))[0]


def _proposals(channel: Channel, call: Call) -> str:
    agent = call.agent
    proposals = Proposals(agent.vault, agent.config)
    own = [each for each in proposals.waiting() if each.profile == agent.profile.name]
    if agent.group:  # a change to memory quotes it
        own = [each for each in own if not _is_personal(agent, proposals.plan(each))]
    if not call.argument:
        rows = bullets(f"{code(each.id)} {escaped(each.summary)}" for each in own)
        return paragraphs(rows, "`/proposals ID` shows one.") if own else "No proposal waits."
    verb, _, id = " ".join(call.argument.lower().split()).rpartition(" ")
    proposal = next((each for each in own if each.id == id), None)
    if not proposal or verb not in ("", "show", "accept", "reject"):
        raise NotFound("Give accept or reject, and an id that /proposals lists.")
    if verb in ("accept", "reject") and not may_settle(channel, agent.target, id):
        raise Forbidden(OWNER_ONLY)
    if verb == "accept":
        plan = proposals.accept(id)
        return f"Done: {escaped(plan.summary)}."
    if verb == "reject":
        proposals.reject(id)
        return "Rejected."
    diff, counts = proposals.diff(proposal), proposals.overview(proposal)
    length = SAMPLE_LENGTH if counts and not proposal.permissions else MAX_SHOWN_LENGTH
    more = f"That is only its start. `vaultos proposal show {id}` shows it all."
    return paragraphs(
        escaped(f"{proposal.summary}. {proposal.reason}"),
        counts and fenced(counts),
        fenced(diff[:length], "diff"),
        more if diff[length:] else "",
        f"`/proposals accept {id}` or `/proposals reject {id}`",
    )


def _is_personal(agent: Agent, plan: Plan) -> bool:
    """Whether a plan touches a path that is denied in this chat, as memory is in a group."""
    denies = agent.profile.scope.denies
    return any(denies(change.source) or denies(change.path) for change in plan.changes)
