"""The routes for proposals and the history: showing diffs, accepting, rejecting and undoing."""

from vaultos.errors import Forbidden, NotFound, VaultosError
from vaultos.gateway.cockpit.context import Json, RequestContext
from vaultos.runtime.transcripts import add_notice
from vaultos.tools.approval.legible import legible
from vaultos.tools.approval.proposals import Proposal, Proposals
from vaultos.tools.approval.risk import permission_change
from vaultos.vault.edits.plan import Change, Plan, diff_of, is_visible
from vaultos.vault.journal import HistoryEntry, Journal
from vaultos.vault.journal.undo import NOTHING_TO_UNDO

_OWNER_ONLY = "This reaches past the profile's scope or changes it, which this key may not do."


def waiting(context: RequestContext) -> list[Proposal]:
    found = Proposals(context.vault, context.config).waiting()
    return [proposal for proposal in found if proposal.profile == context.profile.name]


def proposals(context: RequestContext) -> list[Json]:
    return [_proposal_json(context, proposal) for proposal in waiting(context)]


def accept(context: RequestContext) -> Json:
    store, proposal = _find(context)
    _check_scope(context, store, proposal)
    return {"message": f"Accepted: {context.config.redact(store.accept(proposal.id).summary)}"}


def reject(context: RequestContext) -> Json:
    store, proposal = _find(context)
    return {"message": f"Rejected: {store.reject(proposal.id).summary}"}


def history(context: RequestContext) -> Json:
    """List the latest changes, and as many more as it takes to reach `turn`."""
    journal, limit = Journal(context.vault, context.config), context.integer("limit", 30, 10_000)
    entries, wanted = journal.history(limit + 1), context.text("turn")
    if wanted and all(entry.turn.id != wanted for entry in entries[:limit]):
        entries = journal.history()
        limit = next((n for n, each in enumerate(entries, 1) if each.turn.id == wanted), limit)
    rows = [
        _entry_json(context, entry, journal.changes_of(entry.turn.id)) for entry in entries[:limit]
    ]
    return {"entries": rows, "more": len(entries) > limit}


def diff(context: RequestContext) -> Json:
    journal = Journal(context.vault, context.config)
    changes = journal.changes_of(journal.find(context.text("id")).turn.id)
    text = diff_of(change for change in changes if is_visible(context.vault, change))
    return {"diff": legible(context.config.redact(text))}


def undo(context: RequestContext) -> Json:
    journal = Journal(context.vault, context.config)
    id = journal.find(context.text("id")).turn.id
    if not context.is_owner:
        made = Journal(context.services.vault, context.config).changes_of(id)
        reverse = Plan("Undo", tuple(change.inverse() for change in reversed(made)))
        is_within = all(is_visible(context.vault, change) for change in made)
        if not is_within or permission_change(context.services.vault, reverse):
            raise Forbidden(_OWNER_ONLY)
        context.limits.check(reverse)
    undone = journal.undo(id)
    if undone.session and undone.changes:
        add_notice(context.services.vault, context.config, undone.session, undone.notice)
    hidden = "A note beyond this profile's scope was left as it is."
    kept = dict.fromkeys(why if is_visible(context.vault, c) else hidden for c, why in undone.kept)
    verb = "Undone." if not kept else "Partly undone." if undone.changes else "Nothing was undone."
    return {
        "message": NOTHING_TO_UNDO if undone.found_nothing else " ".join([verb, *kept]),
        "whole": not kept,
    }


def _find(context: RequestContext) -> tuple[Proposals, Proposal]:
    for proposal in waiting(context):
        if proposal.id == context.text("id"):
            return Proposals(context.vault, context.config), proposal
    raise NotFound("That proposal no longer waits.")


def _proposal_json(context: RequestContext, proposal: Proposal) -> Json:
    """Describe a proposal. The owner gets its whole diff, since approving needs all of it."""
    store, row = Proposals(context.vault, context.config), proposal.as_json()
    try:
        _check_scope(context, store, proposal)
        permissions = store.changes_permissions(proposal)
        shown = {"diff": store.diff(proposal), "overview": store.overview(proposal)}
        return {**row, **shown, "permissions": permissions}
    except VaultosError as error:
        return {**row, "diff": "", "problem": str(error)}


def _check_scope(context: RequestContext, store: Proposals, proposal: Proposal) -> None:
    """Refuse a restricted key a proposal that reaches past its scope, or changes permissions."""
    if not context.is_owner:
        plan = store.plan(proposal)
        is_within = not plan.exposes and all(
            is_visible(context.vault, change) for change in plan.changes
        )
        if not is_within or store.changes_permissions(proposal):
            raise Forbidden(_OWNER_ONLY)
        context.limits.check(plan)


def _entry_json(context: RequestContext, entry: HistoryEntry, changes: list[Change]) -> Json:
    turn, redact = entry.turn, context.config.redact
    is_shown = all(is_visible(context.vault, change) for change in changes)
    summaries = entry.summaries if is_shown else ["A change to notes that are now hidden"]
    return {
        "id": turn.id,
        "time": entry.time.isoformat(timespec="seconds"),
        "label": redact(turn.label) if is_shown else "",
        "origin": turn.origin,
        "state": entry.state,
        "summaries": list(map(redact, summaries)),
    }
