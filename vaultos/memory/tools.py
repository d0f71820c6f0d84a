"""The toolset `memory`. It is in every prompt, so its descriptions are terse."""

import asyncio
import logging
from dataclasses import replace
from typing import Literal

from vaultos.agent import tokens
from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.index.types import SearchRequest
from vaultos.memory import conversations
from vaultos.memory.conversations import Match
from vaultos.memory.ledger import Ledger
from vaultos.memory.provenance import split_turns, turn_id
from vaultos.memory.saving import FactPlan, FactPlanner, check_in_vault
from vaultos.memory.withholding import HistoryFilter
from vaultos.tools.approval.gate import commit
from vaultos.tools.notes.read import iso_day, most_hits, warn_once
from vaultos.tools.tool import Output, ToolContext, Toolset, tool
from vaultos.vault.edits.draft import Draft
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

Pin = Literal["user", "memory"]

_MAX_MATCH_TOKENS = 300


def toolsets(config: Config) -> list[Toolset]:
    return [
        Toolset("memory", "remember facts, search past talks", [remember, search_conversations])
    ]


@tool()
async def remember(
    context: ToolContext, fact: str, replaces: str = "", pin: Pin | None = None
) -> Output:
    """Save one lasting fact, as a full sentence. replaces: the words of a saved fact that it
    corrects. pin: only for what every conversation needs."""
    saved = await asyncio.to_thread(
        lambda: FactPlanner(context, fact, _turn_ids(context)).plan(replaces, pin or "")
    )
    output = await commit(context, saved.plan)
    if saved.plan.changes and not output.diff:  # declined, proposed, or done before a crash
        return output
    if not isinstance(context.vault, Draft):
        await asyncio.to_thread(record, context, saved)
    lines = [output.text, *saved.remarks]
    if saved.is_unresolved:
        lines.append("`replaces` matched no one saved fact, so none was replaced.")
    if saved.similar:
        lines.append("If it corrects or repeats one of these, call again with that as `replaces`:")
        lines += [f"- {tokens.clip(fact.text, 100)}" for fact in saved.similar]
    sources = (saved.path, *(fact.path for fact in saved.similar))
    # A superseded note has moved, but deleting it later must still withhold what drew on it.
    return replace(output, text="\n".join(lines), sources=sources, removed=())


@tool(read_only=True)
def search_conversations(
    context: ToolContext, query: str = "", since: str = "", until: str = "", offset: int = 0
) -> Output:
    """Search past conversations by words, meaning or date (YYYY-MM-DD). Add [door:job] for what
    scheduled jobs said."""
    check_in_vault(context.profile)
    home, limit = Vault(context.vault.root), most_hits(context)
    withholding = HistoryFilter(context.vault, context.config, context.profile)
    request = SearchRequest(
        query,
        limit,
        scope=context.profile.scope,
        without=tuple(filter(None, [context.turn.session])),
        since=iso_day(since),
        until=iso_day(until),
        offset=offset,
    )
    results = conversations.search_conversations(context.index, home, request, withholding.withheld)
    warn_once(context, results.warnings)
    more = [f"There are more: offset={offset + limit}."] * results.has_more
    if not (matches := results.found):
        return Output(more[0] if more else "Nothing was found. Try other words.")
    room = min(context.output_tokens // len(matches), _MAX_MATCH_TOKENS) - 50
    described = (_describe(m, room, m.path in results.partly_withheld) for m in matches)
    return Output(
        "\n\n".join([*described, *more]),
        tuple(match.path for match in matches),
        outside=any(match.outside for match in matches),
    )


def record(context: ToolContext, saved: FactPlan) -> None:
    try:
        Ledger(context.vault, context.config, context.profile).add(*saved.ledger_rows)
    except VaultosError as error:
        log.warning("The fact is saved, but its deletion will not reach transcripts: %s", error)


def _turn_ids(context: ToolContext) -> list[str]:
    """The id of the turn that told the fact, and of the turns behind a delegate or a review."""
    own = [turn_id(turn) for turn in split_turns(context.history)[-1:]]
    return own + _turn_ids(context.parent) if context.parent else own


def _describe(match: Match, room: int, is_partly_withheld: bool) -> str:
    # A transcript is named for its first message, which may have told a forgotten fact.
    link = "A conversation" if is_partly_withheld else f"[[{match.name}]]"
    text = match.text if tokens.count(match.text) <= room else match.snippet
    reply = tokens.clip(match.reply, max(room - tokens.count(text), 0))
    reply = f"\nThe agent replied: {reply}{'…' * (reply != match.reply)}" if reply else ""
    return f"{link} ({match.at or 'undated'}), the {match.speaker}:\n{text.strip()}{reply}"
