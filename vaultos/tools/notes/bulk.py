"""The tools that change many notes as one plan. They are part of the toolset `organize`."""

import asyncio
from collections.abc import Callable
from typing import Literal

from vaultos.errors import UsageError
from vaultos.tools.approval.gate import commit
from vaultos.tools.tool import Output, ToolContext, tool
from vaultos.vault.edits import bulk, tags
from vaultos.vault.edits.plan import Plan
from vaultos.vault.edits.selection import plan_for
from vaultos.vault.vault import Vault

Value = str | bool | int | float | list[str]


@tool(destructive=True, usage="rename_tag(old, new)")
async def rename_tag(context: ToolContext, old: str, new: str) -> Output:
    """Rename or merge a tag, and those nested in it, in all notes at once."""
    return await _commit(context, lambda: tags.rename_tag(context.vault, old, new))


@tool(
    destructive=True,
    usage="change_notes(query: a Dataview source, action: set|add|remove|move, key, value, to)",
)
async def change_notes(
    context: ToolContext,
    query: str,
    action: Literal["set", "add", "rename", "remove", "move"],
    key: str = "",
    value: Value | None = None,
    to: str = "",
) -> Output:
    """Change all notes that a Dataview source or query finds, at once. Set the property `key` to
    `value`, add `value` to its list, rename it `to`, or remove it; or move them `to` a folder."""
    return await _commit(context, lambda: _plan(context.vault, query, action, key, value, to))


@tool(destructive=True)
async def link_mentions(context: ToolContext, path: str, query: str = "") -> Output:
    """Link the unlinked mentions of a note, in all notes or those that a Dataview source finds."""

    def plan() -> Plan:
        from vaultos.vault.edits import mentions

        return mentions.link_mentions(context.vault, path, query)

    return await _commit(context, plan)


async def _commit(context: ToolContext, planner: Callable[[], Plan]) -> Output:
    try:
        plan = await asyncio.to_thread(planner)
    except bulk.NamesClash as error:
        return Output(str(error), error.paths, is_error=True)
    return await commit(context, plan)


def _plan(vault: Vault, query: str, action: str, key: str, value: Value | None, to: str) -> Plan:
    needs = {"key": action != "move" and not key.strip()}
    needs["value"] = action in ("set", "add") and value is None
    needs["to"] = action in ("rename", "move") and not to.strip()
    if missing := [name for name, is_missing in needs.items() if is_missing]:
        raise UsageError(f"To {action}, give `{'` and `'.join(missing)}` too.")
    planners: dict[str, Callable[[list[str]], Plan]] = {
        "set": lambda notes: bulk.set_property(vault, notes, key, value),
        "add": lambda notes: bulk.add_to_property(vault, notes, key, value),
        "rename": lambda notes: bulk.rename_property(vault, notes, key, to),
        "remove": lambda notes: bulk.remove_property(vault, notes, key),
        "move": lambda notes: bulk.move_notes(vault, notes, to),
    }
    return plan_for(vault, query, planners[action])
