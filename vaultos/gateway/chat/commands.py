"""The slash commands of a chat: the shared ones, held to the gateway's settings, and its own."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from vaultos.errors import Forbidden, NotFound, UsageError, VaultosError
from vaultos.gateway import kinds
from vaultos.gateway.chat.questions import LONGEST_SHOWN
from vaultos.gateway.chat.queues import Line
from vaultos.index.results import total_of
from vaultos.index.types import SearchRequest
from vaultos.profiles.profile import load_profile
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands import switching
from vaultos.runtime.commands.command import Call, Command, Result, bullets, code, paragraphs
from vaultos.runtime.commands.table import commands_of
from vaultos.skills.catalog import Catalog
from vaultos.tools.approval.proposals import Proposals
from vaultos.vault import paths
from vaultos.vault.edits.plan import Plan
from vaultos.vault.syntax.blocks import fenced

_HITS = 5


def is_known(line: Line, name: str, profile: str) -> bool:
    """Whether it is a command, or one of that profile's skills."""
    if name in table_of(line):
        return True
    try:
        own = load_profile(line.hub.vault, line.hub.config, profile)
        return bool(Catalog(line.hub.vault.scoped(own.scope), own.name).get(name))
    except VaultosError:  # a mistake in SOUL.md must not keep a message from being captured
        return False


def table_of(line: Line) -> dict[str, Command]:
    table = commands_of(line.hub.extensions) | {command.name: command for command in _own(line)}
    table["profile"] = replace(table["profile"], run=partial(_profile, line))
    return table


def profiles_of(line: Line) -> list[str]:
    """The gateway's own, and the others that config.toml lets its chats change to."""
    names = [line.profile, *(line.settings.texts("profiles") or ())]
    return list(dict.fromkeys(map(paths.fold, names)))


def _own(line: Line) -> list[Command]:
    start, restore = partial(_start, line), partial(_restore, line)
    return [
        # The core takes /note and /ask before they get here, unless nothing follows them.
        Command("note", "Save this in the vault, without a model", start, "TEXT", True),
        Command("ask", "Ask the agent, even where messages are captured", start, "TEXT", True),
        Command("search", "Search the vault, without a model", _search, "WORDS", True),
        Command("proposals", "List, show, accept or reject", _proposals, "[accept|reject] [id]"),
        Command("restore", "Put back captures that have gone missing", restore, "[all]", True),
        Command("start", "Say what this chat does", start, "[text]", True),
    ]


def _start(line: Line, call: Call) -> str:
    if line.captures:
        return "What you send here is saved in your vault. `/ask TEXT` asks the agent. See /help."
    return (
        f"You are talking to {code(call.agent.profile.name)}. "
        "`/note TEXT` saves something in your vault. See /help."
    )


def _restore(line: Line, call: Call) -> str:
    if call.argument.lower() not in ("", "all"):
        raise UsageError("Send /restore for the captures last offered, or /restore all.")
    restore: Callable[..., str] = kinds.load(kinds.RESTORE)
    return restore(line.hub, line.name, bool(call.argument))


async def _profile(line: Line, call: Call) -> Result | str:
    allowed = await asyncio.to_thread(profiles_of, line)
    if not call.argument:
        current = paths.fold(call.agent.profile.name)
        return bullets(code(name) + " (current)" * (name == current) for name in allowed)
    if paths.fold(call.argument) not in allowed:
        raise Forbidden(
            f"This chat may use only {', '.join(allowed)}. "
            f"To change that, set 'profiles' in [gateways.{line.name}] in config.toml."
        )
    call.agent.model = ""
    return await switching.profile(call)


def _search(call: Call) -> str:
    agent = call.agent
    if not call.argument:
        raise UsageError("Say what to look for: /search WORDS")
    scope = agent.read_profile(agent.profile.name).scope
    request = SearchRequest(call.argument, _HITS, scope=scope)
    results = agent.index.search(request)
    rows = [f"{code(hit.path)}\n{_literal(hit.snippet)}" for hit in results.hits]
    if results.total > len(rows):
        rows.append(f"{total_of(results.total)} Add a word, or ask me to list them.")
    return paragraphs(*rows) or "Nothing matches."


def _proposals(call: Call) -> str:
    agent = call.agent
    proposals = Proposals(agent.vault, agent.config)
    own = [each for each in proposals.waiting() if each.profile == agent.profile.name]
    if agent.group:  # a change to memory quotes it
        own = [each for each in own if not _is_personal(agent, proposals.plan(each))]
    if not call.argument:
        rows = bullets(f"{code(each.id)} {_literal(each.summary)}" for each in own)
        return paragraphs(rows, "`/proposals ID` shows one.") if own else "No proposal waits."
    verb, _, id = " ".join(call.argument.lower().split()).rpartition(" ")
    proposal = next((each for each in own if each.id == id), None)
    if not proposal or verb not in ("", "show", "accept", "reject"):
        raise NotFound("Give accept or reject, and an id that /proposals lists.")
    if verb == "accept":
        plan = proposals.accept(id)
        return f"Done: {_literal(plan.summary)}."
    if verb == "reject":
        proposals.reject(id)
        return "Rejected."
    diff = proposals.diff(proposal)
    more = f"That is only its start. `vaultos proposal show {id}` shows it all."
    return paragraphs(
        _literal(f"{proposal.summary}. {proposal.reason}"),
        fenced(diff[:LONGEST_SHOWN], "diff"),
        more if diff[LONGEST_SHOWN:] else "",
        f"`/proposals accept {id}` or `/proposals reject {id}`",
    )


def _is_personal(agent: Agent, plan: Plan) -> bool:
    denies = agent.profile.scope.denies
    return any(denies(change.source) or denies(change.path) for change in plan.changes)


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>#~|]", r"\\\g<0>", " ".join(text.split()))
