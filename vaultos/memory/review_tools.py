"""All that the review can do: remember, read a skill, and propose one."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import replace

from vaultos.agent.messages import AssistantMessage, Json, ToolResult
from vaultos.errors import EditRefused
from vaultos.memory.backlog import Unread
from vaultos.memory.forgetting import Forgetting
from vaultos.memory.tools import remember
from vaultos.memory.words import key_stems
from vaultos.skills.authoring import plan_skill
from vaultos.skills.catalog import Catalog
from vaultos.tools import seen
from vaultos.tools.context import ToolContext
from vaultos.tools.gate import commit
from vaultos.tools.reading import read_note
from vaultos.tools.tool import Output, Toolset, tool
from vaultos.vault import edits
from vaultos.vault.edits.plan import Plan
from vaultos.vault.syntax import properties
from vaultos.vault.syntax.note import Note


def review_toolset(batch: Sequence[Unread], allowed: Collection[str]) -> Toolset:
    """`allowed` names the profile's toolsets: the review can do nothing that a turn could not."""

    async def remember_from_batch(context: ToolContext, arguments: Json) -> Output:
        fact = str(arguments.get("fact", ""))
        forgetting = Forgetting(context.vault, context.config, context.profile)
        # A saved fact may be given again, to supersede an older one that it contradicts.
        supersedes = arguments.get("replaces") and forgetting.is_remembered(fact)
        if not supersedes and await asyncio.to_thread(forgetting.was_saved, fact):
            return Output("That was saved before, or the person has deleted it. Leave it.")
        return await remember.run(_as_told_in(context, batch, fact), arguments)

    tools = [replace(remember, run=remember_from_batch)]
    tools += [read_note, propose_skill] if {"read", "learn"} <= set(allowed) else []
    return Toolset("review", "", tools)


@tool()
async def propose_skill(context: ToolContext, name: str, description: str, body: str) -> Output:
    """Propose a skill, or a better version of the one with this name. name: like weekly-review.
    description: what it does and when to use it. body: all of its steps, in Markdown."""
    return await commit(context, await asyncio.to_thread(_plan, context, name, description, body))


def _plan(context: ToolContext, name: str, description: str, body: str) -> Plan:
    skill = Catalog(context.vault, context.profile.name).get(name)
    if not skill or not description.strip() or not body.strip():
        return plan_skill(context.vault, context.profile.name, name, description, body)
    note, description, body = skill.note, " ".join(description.split()), f"{body.strip()}\n"
    if not seen.has_seen_all(context, note):
        raise EditRefused(f"That skill exists. Read all of {note.path}, and keep what is good.")
    head = Note(note.path, properties.with_property(note, "description", description))
    text = head.text[: head.front_matter.body_start] + body
    return edits.rewrite(context.vault, note.path, text, note.encode())


def _as_told_in(context: ToolContext, batch: Sequence[Unread], fact: str) -> ToolContext:
    """With the turn that shares most words with the fact as its source, and as its parent."""
    wanted = key_stems(fact)
    turn = max(
        batch, key=lambda t: len(wanted & key_stems(t.asked)) * 2 + len(wanted & key_stems(t.text))
    )
    outside = ToolResult("", "", "", outside=any(each.outside for each in batch))
    parent = replace(context, history=[AssistantMessage((), digest=turn.id), outside], call_id="")
    return replace(context, parent=parent, turn=replace(context.turn, session=turn.session))
