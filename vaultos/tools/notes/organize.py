"""The toolset `organize`: the rarer edits, described on demand."""

import asyncio
from dataclasses import replace

from vaultos.config import Config
from vaultos.config.redaction import KEPT_OUT, REDACTED
from vaultos.errors import EditRefused, VaultosError
from vaultos.tools import read_tracking
from vaultos.tools.approval.gate import commit, commit_edit
from vaultos.tools.notes import bulk
from vaultos.tools.paging import paged_rows
from vaultos.tools.tool import Output, ToolContext, Toolset, tool
from vaultos.vault import edits, paths
from vaultos.vault.edits import checks, daily
from vaultos.vault.edits.draft import Draft
from vaultos.vault.edits.move import move
from vaultos.vault.edits.plan import Action, Change, Plan
from vaultos.vault.journal import HistoryEntry, Journal
from vaultos.vault.settings import local_zone
from vaultos.vault.syntax import sections
from vaultos.vault.vault import Vault

_MAX_TURNS = 50


def toolsets(config: Config) -> list[Toolset]:
    tools = [
        replace_section,
        remove_property,
        tick_task,
        create_from_template,
        delete_note,
        capture,
        bulk.rename_tag,
        bulk.change_notes,
        bulk.link_mentions,
        history,
        undo,
    ]
    description = "sections, removing properties, linking mentions, past changes"
    return [Toolset("organize", description, tools, on_demand=True)]


@tool(destructive=True)
async def replace_section(context: ToolContext, path: str, heading: str, text: str) -> Output:
    """Replace all that is under a heading, subsections included. Read the section first."""
    return await commit_edit(
        context, path, lambda note: _plan_replace_section(context, note, heading, text)
    )


@tool(destructive=True)
async def remove_property(context: ToolContext, path: str, key: str) -> Output:
    """Remove one front matter property."""
    return await commit_edit(context, path, lambda note: _plan_remove_property(context, note, key))


@tool(usage="tick_task(path, task)")
async def tick_task(context: ToolContext, path: str, task: str, done: bool = True) -> Output:
    """Tick or untick a task. `task` is part of its text, or its line number."""
    which = int(task) if task.isdecimal() and len(task) < 10 else task
    return await commit_edit(context, path, lambda note: _plan_tick(context, note, which, done))


@tool(usage="create_from_template(path, template)")
async def create_from_template(
    context: ToolContext, path: str, template: str, content: str = ""
) -> Output:
    """Create a note from one of the vault's templates. `content` follows the template's text."""
    plan = await asyncio.to_thread(
        edits.create_from_template, context.vault, path, template, content
    )
    return await commit(context, plan)


@tool(destructive=True, usage="delete_note(path)")
async def delete_note(context: ToolContext, path: str) -> Output:
    """Send a note or attachment to the trash."""
    return await commit_edit(context, path, lambda note: _plan_delete(context, note))


@tool()
async def capture(context: ToolContext, text: str, heading: str = "") -> Output:
    """Add a list item to today's daily note, creating it if need be. Start a task with [ ]."""
    text, heading = map(context.config.redact, (text, heading))
    plan = await asyncio.to_thread(daily.capture, context.vault, text, heading=heading)
    if REDACTED in text + heading:
        plan = replace(plan, warnings=(*plan.warnings, KEPT_OUT))
    return await commit(context, plan)


@tool(read_only=True)
def history(context: ToolContext, page: int = 1) -> Output:
    """This profile's latest changes to notes, each with its turn's id."""
    vault, zone = context.vault, local_zone(context.vault)
    journal = Journal(vault, context.config)
    rows = [
        (
            f"{entry.time.astimezone(zone):%Y-%m-%d %H:%M} {entry.turn.id} ({entry.state}): "
            + change.describe(),
            [change.path] if vault.can_read(change.path) else [],
        )
        for entry in journal.history(_MAX_TURNS)
        if not entry.turn.undoes  # the undone turn's state shows the undo
        for change in journal.changes_of(entry.turn.id)
        if _may_be_named(vault, entry, change)
    ]
    return paged_rows(context, "Changes, newest first:" if rows else "No changes yet.", rows, page)


@tool(destructive=True, usage="undo()")
async def undo(context: ToolContext, id: str = "") -> Output:
    """Take back a turn's changes, keeping what the person typed since. `id` is from history; by
    default the latest turn."""
    return await commit(context, await asyncio.to_thread(_plan_undo, context, id.strip()))


def _plan_undo(context: ToolContext, id: str) -> Plan:
    """The plan that takes back a turn.

    Unlike the person's own undo, it is a new change: all or nothing, within the scope, and subject
    to approval.
    """
    vault, journal = context.vault, Journal(context.vault, context.config)
    entry = journal.find(id) if id else _latest_turn(journal)
    if not entry or entry.state == "undone":
        raise EditRefused("There is nothing to undo. See history.")
    # The model must not bring back what the person had it forget.
    recorded = journal.changes_of(entry.turn.id)
    changes = [each for each in recorded if not paths.is_within(each.source, paths.AGENT)]
    warnings = ("Memory, skills and jobs stay as they are.",) if changes != recorded else ()
    draft = Draft(vault.root, vault.scope)
    try:
        for made in reversed(changes):
            if made.moved_from:
                draft.apply(move(draft, made.path, made.moved_from))
            elif not made.links_only:
                inverse = replace(made.inverse(), base=None, exact=False)
                draft.apply(Plan("", (inverse,)))
    except VaultosError as error:  # its message may name a note that has been hidden since
        raise EditRefused(
            "Its notes have changed too much since, so nothing was undone. The person can take "
            f"back what is left with `vaultos undo {entry.turn.id}`."
        ) from error
    plan = draft.plan()
    if warnings and not plan.changes:
        raise EditRefused(f"{warnings[0]} The person can run `vaultos undo {entry.turn.id}`.")
    summary = Action.TAKE_BACK.summary(entry.turn.id)
    return replace(plan, summary=summary, warnings=plan.warnings + warnings)


def _latest_turn(journal: Journal) -> HistoryEntry | None:
    """The latest turn with edits that stand. So a second undo goes further back."""
    taken_back: set[str] = set()
    for entry in journal.history(_MAX_TURNS):
        undone = list(filter(None, map(Action.TAKE_BACK.subject, entry.summaries)))
        if entry.state != "applied" or entry.turn.id in taken_back:
            continue
        has_edits = len(undone) < len(entry.summaries) and entry.turn.id not in undone
        if has_edits and entry.turn.origin == "turn":
            return entry
        taken_back.update(undone)
    return None


def _plan_remove_property(context: ToolContext, path: str, key: str) -> Plan:
    plan = edits.remove_property(context.vault, path, key)
    if plan.changes:
        read_tracking.check_property(context, context.vault.read(path), key)
    return plan


def _plan_tick(context: ToolContext, path: str, task: str | int, done: bool) -> Plan:
    if isinstance(task, int):
        read_tracking.check_task_line(context, context.vault.read(path), task)
    return edits.tick_task(context.vault, path, task, done)


def _plan_delete(context: ToolContext, path: str) -> Plan:
    plan = edits.delete(context.vault, path)
    if context.state.last_read.get(path) not in (None, plan.changes[0].before):
        raise checks.changed(path)
    return plan


def _plan_replace_section(context: ToolContext, path: str, heading: str, text: str) -> Plan:
    note = context.vault.read(path)
    plan = edits.replace_section(
        context.vault, path, heading, text, context.state.last_read.get(path)
    )
    now = sections.section_text(note, sections.find_heading(note, heading))
    if plan.changes and now.strip() and not read_tracking.has_seen(context, note, now):
        raise EditRefused(f"You have not read all of that section. Read {path}#{heading} first.")
    if plan.changes and now.strip():
        read_tracking.check_reading_arrived(context, path)
    return plan


def _may_be_named(vault: Vault, entry: HistoryEntry, change: Change) -> bool:
    """Whether the model may be told of a past change: not if the note is now hidden or renamed."""
    if vault.scope and not all(map(vault.scope.permits_reading, (change.source, change.path))):
        return False
    if change.kind == "delete" and not vault.scoped(None).can_read(change.path):
        return entry.state == "applied"
    return vault.can_read(change.path)
