"""Proposals and the history, as diffs: accepting, rejecting and undoing."""

from vaultos.errors import Forbidden, NotFound, VaultosError
from vaultos.gateway.cockpit.context import Desk, Json
from vaultos.runtime.transcripts import add_notice
from vaultos.tools.approval.legible import legible
from vaultos.tools.approval.proposals import Proposal, Proposals
from vaultos.vault import paths
from vaultos.vault.edits.plan import Change, diff_of
from vaultos.vault.journal import Entry, Journal
from vaultos.vault.journal.undo import NOTHING_TO_UNDO
from vaultos.vault.syntax.note import Note

_OWNERS = "This reaches past the profile's scope or changes it, which this key may not do."


def waiting(desk: Desk) -> list[Proposal]:
    found = Proposals(desk.vault, desk.config).waiting()
    return [proposal for proposal in found if proposal.profile == desk.profile.name]


def proposals(desk: Desk) -> list[Json]:
    return [_proposal(desk, proposal) for proposal in waiting(desk)]


def accept(desk: Desk) -> Json:
    store, proposal = _find(desk)
    _check_reach(desk, store, proposal)
    return {"message": f"Accepted: {desk.config.redact(store.accept(proposal.id).summary)}"}


def reject(desk: Desk) -> Json:
    store, proposal = _find(desk)
    return {"message": f"Rejected: {store.reject(proposal.id).summary}"}


def history(desk: Desk) -> Json:
    journal, limit = Journal(desk.vault, desk.config), desk.count("limit", 30, 10_000)
    entries = journal.history(limit + 1)
    rows = [_entry(desk, entry, journal.changes_of(entry.turn.id)) for entry in entries[:limit]]
    return {"entries": rows, "more": len(entries) > limit}


def diff(desk: Desk) -> Json:
    journal = Journal(desk.vault, desk.config)
    changes = journal.changes_of(journal.find(desk.text("id")).turn.id)
    text = diff_of(change for change in changes if _is_visible(desk, change))
    return {"diff": legible(desk.config.redact(text))}


def undo(desk: Desk) -> Json:
    journal = Journal(desk.vault, desk.config)
    id = journal.find(desk.text("id")).turn.id
    if not desk.is_owner:
        made = Journal(desk.hub.vault, desk.config).changes_of(id)
        if any(paths.sets_permissions(c.path) or not _is_visible(desk, c) for c in made):
            raise Forbidden(_OWNERS)
    undone = journal.undo(id)
    if undone.session and undone.changes:
        add_notice(desk.hub.vault, desk.config, undone.session, undone.notice)
    hidden = "A note beyond this profile's scope was left as it is."
    kept = dict.fromkeys(why if _is_visible(desk, c) else hidden for c, why in undone.kept)
    verb = "Undone." if not kept else "Partly undone." if undone.changes else "Nothing was undone."
    return {
        "message": NOTHING_TO_UNDO if undone.found_nothing else " ".join([verb, *kept]),
        "whole": not kept,
    }


def _find(desk: Desk) -> tuple[Proposals, Proposal]:
    for proposal in waiting(desk):
        if proposal.id == desk.text("id"):
            return Proposals(desk.vault, desk.config), proposal
    raise NotFound("That proposal no longer waits.")


def _proposal(desk: Desk, proposal: Proposal) -> Json:
    """The owner sees all of its diff: nobody can approve what they were not shown."""
    store, row = Proposals(desk.vault, desk.config), proposal.as_json()
    try:
        _check_reach(desk, store, proposal)
        permissions = store.changes_permissions(proposal)
        return {**row, "diff": store.diff(proposal), "permissions": permissions}
    except VaultosError as error:
        return {**row, "diff": "", "problem": str(error)}


def _check_reach(desk: Desk, store: Proposals, proposal: Proposal) -> None:
    if not desk.is_owner:
        plan = store.plan(proposal)
        is_within = not plan.exposes and all(_is_visible(desk, change) for change in plan.changes)
        if not is_within or store.changes_permissions(proposal):
            raise Forbidden(_OWNERS)


def _entry(desk: Desk, entry: Entry, changes: list[Change]) -> Json:
    turn, redact = entry.turn, desk.config.redact
    is_visible = all(_is_visible(desk, change) for change in changes)
    summaries = entry.summaries if is_visible else ["A change to notes that are now hidden"]
    return {
        "id": turn.id,
        "time": entry.time.isoformat(timespec="seconds"),
        "label": redact(turn.label) if is_visible else "",
        "origin": turn.origin,
        "state": entry.state,
        "summaries": list(map(redact, summaries)),
    }


def _is_visible(desk: Desk, change: Change) -> bool:
    """As things are now: a note may have been denied, or made private, since the change."""
    vault, scope = desk.vault, desk.profile.scope
    if change.beyond_scope:
        return False
    for path in {change.path, change.source}:
        is_hidden = vault.locate(path).exists() and not vault.can_read(path)
        if is_hidden or not scope.permits_reading(path):
            return False
    texts = (data.decode(errors="replace") for data in (change.before, change.after) if data)
    return not (paths.is_note(change.path) and any(Note("", text).private for text in texts))
