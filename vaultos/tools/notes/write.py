"""The toolset `write`. It is in every prompt, so its descriptions are terse."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial

from vaultos.config import Config
from vaultos.errors import EditRefused, NotFound
from vaultos.tools import read_tracking
from vaultos.tools.approval.gate import commit, commit_edit
from vaultos.tools.tool import Output, ToolContext, Toolset, tool
from vaultos.vault import edits
from vaultos.vault.edits import checks, daily
from vaultos.vault.edits.move import move
from vaultos.vault.edits.plan import Plan
from vaultos.vault.periodic import find_target
from vaultos.vault.syntax import yaml12
from vaultos.vault.syntax.canvas import is_canvas
from vaultos.vault.syntax.note import Note


def toolsets(config: Config) -> list[Toolset]:
    tools = [write_note, edit_note, append_note, move_note, set_property]
    return [Toolset("write", "create, edit and move notes", tools)]


@tool(destructive=True)
async def write_note(
    context: ToolContext, path: str, content: str, overwrite: bool = False
) -> Output:
    """Create a note. overwrite replaces one that you have read in full; prefer edit_note."""
    if overwrite:
        with suppress(NotFound):
            return await commit_edit(
                context, path, lambda note: _plan_rewrite(context, note, content)
            )
    return await commit(
        context, await asyncio.to_thread(edits.new_note, context.vault, path, content)
    )


@tool(destructive=True)
async def edit_note(context: ToolContext, path: str, old: str, new: str) -> Output:
    """Replace the exact text `old`, which must occur once in the note, with `new`."""
    return await commit_edit(
        context, path, lambda note: edits.replace_text(context.vault, note, old, new)
    )


@tool()
async def append_note(context: ToolContext, path: str, text: str, heading: str = "") -> Output:
    """Add text at the end of a note, or under `heading`. `path` may be a period, as in read_note;
    its note is made if missing."""
    target = await asyncio.to_thread(find_target, context.vault, path)
    plan = partial(daily.append_to, context.vault, target, text, heading)
    if target.exists:
        return await commit_edit(context, target.path, lambda _: plan())
    return await commit(context, await asyncio.to_thread(plan))


@tool(destructive=True)
async def move_note(context: ToolContext, path: str, to: str) -> Output:
    """Move or rename a note. Links to it follow."""
    return await commit(context, await asyncio.to_thread(move, context.vault, path, to))


@tool(destructive=True)
async def set_property(
    context: ToolContext, path: str, key: str, value: str | bool | int | float | list[str]
) -> Output:
    """Set one front matter property."""
    return await commit_edit(
        context, path, lambda note: _plan_set_property(context, note, key, value)
    )


def _plan_set_property(context: ToolContext, path: str, key: str, value: object) -> Plan:
    plan = edits.set_property(context.vault, path, key, value)
    for change in plan.changes:
        old, new = (Note.from_bytes(path, data or b"") for data in (change.before, change.after))
        read_tracking.check_property(context, old, key)
        was, now = old.get(key.strip()), new.get(key.strip())
        now = now if isinstance(now, list) else [now]
        # Asked to add a tag, a model may well send that tag alone.
        if isinstance(was, list) and (lost := [each for each in was if each not in now]):
            return replace(plan, warnings=(f"The list no longer has {yaml12.quoted(lost)}.",))
    return plan


def _plan_rewrite(context: ToolContext, path: str, content: str) -> Plan:
    note = context.vault.read(path)
    if read_tracking.has_changed(context, note):
        raise checks.changed(path)
    if note.text.strip() and not read_tracking.has_seen_all(context, note):
        way = "Use" if is_canvas(path) else "Read every page, or use"  # a canvas is read in outline
        raise EditRefused(f"You have not read all of {path}. {way} edit_note.")
    read_tracking.check_reading_arrived(context, path)
    return edits.rewrite(context.vault, path, content, note.encode())
