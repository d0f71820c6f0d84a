"""The tools that change many notes as one plan. They are part of the toolset `organize`."""

import asyncio

from vaultos.tools.approval.gate import commit
from vaultos.tools.tool import Output, ToolContext, tool
from vaultos.vault.edits import tags


@tool(destructive=True)
async def rename_tag(context: ToolContext, old: str, new: str) -> Output:
    """Rename or merge a tag, and those nested in it, in all notes at once."""
    return await commit(context, await asyncio.to_thread(tags.rename_tag, context.vault, old, new))
