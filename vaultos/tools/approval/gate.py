"""The path of every write by a tool: `commit` checks it, gets approval, and journals it."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache

from vaultos.agent.protocols import Approval
from vaultos.config.redaction import REDACTED
from vaultos.errors import EditRefused, Unreadable, VaultosError
from vaultos.tools import read_tracking
from vaultos.tools.approval.legible import legible
from vaultos.tools.approval.outgoing import require_approval
from vaultos.tools.approval.overview import overview
from vaultos.tools.approval.proposals import Proposals, full_reason, shown_diff
from vaultos.tools.approval.risk import Risk, Tally, assess, tally_of
from vaultos.tools.tool import Output, ToolContext
from vaultos.vault.edits import checks
from vaultos.vault.edits.draft import Draft
from vaultos.vault.edits.plan import Plan
from vaultos.vault.journal import Journal
from vaultos.vault.periodic import find_note
from vaultos.vault.syntax.note import Note

log = logging.getLogger(__name__)


async def commit(
    context: ToolContext,
    plan: Plan,
    always_ask: Approval | None = None,
    *,
    asked_for: bool = False,
    concern: str = "",
    reminder: str = "",
) -> Output:
    """Apply the plan if it needs no approval or gets it. With nobody to ask, make a proposal.

    The output has a diff only if the plan was applied. A tool call may commit only one plan,
    because a second one under the same `write_key` would count as a repeat. With `always_ask`,
    that is the question in every mode, and no proposal is made.

    `asked_for` and `concern` go to `assess`. If the plan only sets or cancels a reminder,
    `reminder` gives its time and text, which the person is shown in place of the diff.
    """
    tally = tally_of(context)
    async with tally.lock:
        if summary := await asyncio.to_thread(_already_applied, context):
            return Output(f"Done: {summary}.")
        plan = await asyncio.to_thread(_prepare, context, plan)
        if not plan.changes:
            text = f"Nothing changed: {plan.summary}."
            return await asyncio.to_thread(_output, context, plan, text)
        risk = await asyncio.to_thread(assess, context, plan, tally, asked_for, concern)
        if risk.permissions:  # two harmless edits could merge into a wider permission
            plan = replace(plan, changes=tuple(replace(c, exact=True) for c in plan.changes))
        if always_ask and not isinstance(context.vault, Draft):
            risk = replace(risk, reason=f"{always_ask.reason} {risk.reason}".strip())
            await require_approval(context, replace(always_ask, reason=risk.reason))
        elif risk.reason and not isinstance(context.vault, Draft):
            request = await asyncio.to_thread(_approval_request, context, plan, risk)
            if reminder and not risk.permissions:
                words = legible(context.config.redact(reminder))
                request = replace(request, kind="reminder", detail=words)
            approved = await context.approve(request)
            if approved is None:
                return await asyncio.to_thread(_propose, context, plan, risk, request)
            if not approved:
                text = f"The person declined: {plan.summary}. Do not try it another way."
                return replace(await asyncio.to_thread(_output, context, plan, text), is_error=True)
        return await _apply_unless_stopped(context, plan, risk, tally)


async def commit_edit(context: ToolContext, name: str, planner: Callable[[str], Plan]) -> Output:
    """Find the note with this name, and commit the plan that `planner` makes for its path."""
    path = await asyncio.to_thread(find_note, context.vault, name)
    try:
        output = await commit(context, await asyncio.to_thread(planner, path))
    except EditRefused as error:  # its hint may quote the note
        return Output(str(error), (path,), is_error=True)
    return output if output.sources or output.diff else replace(output, sources=(path,))


def _already_applied(context: ToolContext) -> str | None:
    if not context.write_key or isinstance(context.vault, Draft):
        return None
    return Journal(context.vault, context.config).applied(context.write_key)


def _prepare(context: ToolContext, plan: Plan) -> Plan:
    """Check the plan and fit it to the files, so that nobody approves what is then refused."""
    for change in plan.visible:
        before, after = (text or "" for text in change.texts())
        count = context.config.secrets.count
        if REDACTED in after and count(after) < count(before):
            raise EditRefused(
                f"{REDACTED} stands for a secret in {change.source}, which this would destroy. "
                "Edit only the text around it."
            )
    return checks.prepare(context.vault, plan, by_person=False, approved=True)


def _approval_request(context: ToolContext, plan: Plan, risk: Risk) -> Approval:
    title, diff = context.config.redact(plan.summary), shown_diff(plan, context.config)
    reason = context.config.redact(full_reason(plan, risk))
    return Approval(
        "permissions" if risk.permissions else "change",
        title,
        reason,
        diff,
        overview(plan, context.config),
        beyond_scope=any(change.beyond_scope for change in plan.changes),
    )


def _propose(context: ToolContext, plan: Plan, risk: Risk, request: Approval) -> Output:
    proposal = Proposals(context.vault, context.config).add(context.profile, plan, risk)
    # The person hears of it even if the model says nothing.
    log.warning("Waiting for approval, as the proposal %s: %s", proposal.id, proposal.summary)
    if context.owner:
        context.owner.wait_for_proposal(context.call_id, request, proposal.id)
    has_box = proposal.path and not proposal.permissions
    or_tick = f" or tick the box in {proposal.path}." if has_box else ""
    text = (
        f"Not done yet: {plan.summary}. {risk.reason} It waits as a proposal. Do not repeat it or "
        f"try it another way. Tell the person to run `vaultos proposal accept {proposal.id}`"
    )
    return _output(context, plan, text + or_tick)


async def _apply_unless_stopped(
    context: ToolContext, plan: Plan, risk: Risk, tally: Tally
) -> Output:
    """A stop calls off a write that waits for the journal, and waits for one that has begun.

    So nothing changes after the person is told that the turn has stopped.
    """
    first = threading.Lock()  # taken by the write or by the stop, whichever comes first

    @cache  # the journal asks again after a conflict
    def planner() -> Plan:
        if not first.acquire(blocking=False):
            raise EditRefused("The turn was stopped.")
        return plan

    writing = asyncio.create_task(asyncio.to_thread(_apply, context, planner, risk, tally))
    try:
        return await asyncio.shield(writing)
    except asyncio.CancelledError:
        if first.acquire(blocking=False):
            writing.cancel()
        await asyncio.wait([writing])
        raise


def _apply(context: ToolContext, planner: Callable[[], Plan], risk: Risk, tally: Tally) -> Output:
    if isinstance(context.vault, Draft):
        written = context.vault.apply(planner())
        text = f"Done in this dry run, and not saved: {written.summary}."
        text += f" A real run would ask first. {risk.reason}" if risk.reason else ""
    else:
        journal = Journal(context.vault, context.config)
        written = journal.perform(planner, context.turn, context.write_key, bool(risk.reason))
        text = f"Done: {written.summary}."
        _refresh_index(context, written)
    tally.record(written)
    _remember_edits(context, written)
    output = _output(context, written, " ".join([text, *written.warnings]))
    removed = tuple(c.source for c in written.changes if c.kind in ("delete", "move"))
    return replace(output, diff=context.config.redact(written.diff()), removed=removed)


def _refresh_index(context: ToolContext, plan: Plan) -> None:
    changed = {path for change in plan.changes for path in (change.source, change.path)}
    try:
        context.index.refresh(sorted(changed))
    except (VaultosError, OSError) as error:
        log.warning("The change is saved, but search may not show it yet: %s", error)


def _remember_edits(context: ToolContext, plan: Plan) -> None:
    for change in plan.visible:
        if change.after is not None:
            with suppress(Unreadable):  # a binary file
                before = Note.from_bytes(change.source, change.before or b"")
                after = Note.from_bytes(change.path, change.after)
                read_tracking.remember_edit(context, before, after)


def _output(context: ToolContext, plan: Plan, text: str) -> Output:
    named = (path for change in plan.visible for path in (change.source, change.path))
    shown = filter(context.vault.can_read, dict.fromkeys(named))
    sources = dict.fromkeys([*shown, *dict(plan.skipped), *plan.sources])
    text = "\n".join(filter(None, [text, plan.skipped_report]))
    return Output(text, tuple(sources))
