"""`history`, `undo` and `proposal`: changes that were made, and those that wait."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vaultos.cli.options import JsonOption, VaultOption, open_vault
from vaultos.cli.output import echo, echo_err, print_json, warn
from vaultos.cli.terminal import print_diff
from vaultos.cli.writing import changes_json
from vaultos.errors import ConfigError, EditRefused, Forbidden, UsageError, VaultosError
from vaultos.vault.edits.plan import UNDO_VERBS, diff_of
from vaultos.vault.journal import HistoryEntry, Journal
from vaultos.vault.journal.undo import NOTHING_TO_UNDO
from vaultos.vault.settings import local_zone

if TYPE_CHECKING:
    from vaultos.tools.approval.proposals import Proposal, Proposals


IdArgument = Annotated[
    str | None, typer.Argument(metavar="[ID]", help="An id from the history, or its start.")
]

app = typer.Typer(help="Changes that wait for your approval.")

ProposalArgument = Annotated[
    str, typer.Argument(metavar="ID", help="A proposal's id, or its start.")
]


def history(
    id: IdArgument = None,
    limit: Annotated[int, typer.Option("-n", "--limit", min=1, help="How many to list.")] = 20,
    diff: Annotated[bool, typer.Option("--diff", help="Show each change's diff.")] = False,
    vault_path: VaultOption = None,
    as_json: JsonOption = False,
) -> None:
    """List what vaultos has changed from this device, newest first. With ID, show its diff."""
    vault, config = open_vault(vault_path)
    journal = Journal(vault, config)
    entries = journal.history(limit) if id is None else [journal.find(id)]
    if as_json:
        print_json([_entry_json(journal, entry) for entry in entries])
        return
    if not entries:
        echo_err("The history on this device holds no change to this vault.")
    try:
        zone = local_zone(vault)
    except ConfigError:  # the history is how one finds the edit that broke the settings
        zone = None
    for entry in entries:
        turn, when = entry.turn, entry.time.astimezone(zone)
        who = f"{turn.origin} ({turn.profile})" if turn.profile else turn.origin
        state = "" if entry.state == "applied" else f"  [{entry.state}]"
        echo(f"{turn.id}  {when:%Y-%m-%d %H:%M}  {who}  {' '.join(turn.label.split())[:80]}{state}")
        for summary in entry.summaries:
            echo(f"    {summary}")
        if diff or id:
            print_diff(diff_of(journal.changes_of(turn.id)))


def undo(
    id: IdArgument = None, vault_path: VaultOption = None, as_json: JsonOption = False
) -> None:
    """Take back your latest turn or command, or the change ID. What you typed since is kept."""
    vault, config = open_vault(vault_path)
    undone = Journal(vault, config).undo(id)
    reasons = list(dict.fromkeys(reason for _, reason in undone.kept))
    if as_json:
        print_json(
            {
                "id": undone.id or None,
                "undone": undone.turn.id,
                "session": undone.session or None,
                "changes": changes_json(undone.changes),
                "kept": [{"path": change.path, "reason": why} for change, why in undone.kept],
            }
        )
    elif undone.found_nothing:
        echo(f"{undone.turn.id}: {undone.turn.label}\n{NOTHING_TO_UNDO}")
    elif undone.changes:
        echo(f"{'Partly undid' if reasons else 'Undid'} {undone.turn.id}: {undone.turn.label}")
        for line in dict.fromkeys(
            f"{UNDO_VERBS[each.kind]} {each.path}" for each in undone.changes
        ):
            echo(f"    {line}")
    if undone.session and undone.changes:
        from vaultos.runtime.transcripts import add_notice

        add_notice(vault, config, undone.session, undone.notice)
    for reason in reasons:
        warn(reason)
    if reasons:
        raise EditRefused(
            f"{'Not all of' if undone.changes else 'None of'} {undone.turn.id} could be undone. "
            f"`vaultos history {undone.turn.id}` shows the earlier text."
        )


def _entry_json(journal: Journal, entry: HistoryEntry) -> dict[str, object]:
    turn = entry.turn
    return {
        "id": turn.id,
        "time": entry.time.isoformat(timespec="seconds"),
        "label": turn.label,
        "origin": turn.origin,
        "profile": turn.profile or None,
        "session": turn.session or None,
        "state": entry.state,
        "undoes": turn.undoes or None,
        "summaries": entry.summaries,
        "changes": changes_json(journal.changes_of(turn.id)),
    }


# `vaultos proposal`


@app.command("list")
def list_proposals(
    everything: Annotated[bool, typer.Option("--all", help="Settled ones too.")] = False,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """The proposals that wait on this device, oldest first."""
    proposals = _open_proposals(vault_path)
    found = proposals.all() if everything else proposals.waiting()
    if as_json:
        print_json([proposal.as_json() for proposal in found])
        return
    for each in found:
        status = f"{each.status:8}  " if everything else ""
        when = each.created[:16].replace("T", " ")
        echo(f"{each.id}  {when}  {status}{each.profile}  {each.summary}")
    if not found:
        echo_err("No proposal waits on this device.")


@app.command()
def show(id: ProposalArgument, as_json: JsonOption = False, vault_path: VaultOption = None) -> None:
    """What a proposal would change, and why it waits."""
    proposals = _open_proposals(vault_path)
    proposal = proposals.find(id)
    diff, counts = proposals.diff(proposal), proposals.overview(proposal)
    if as_json:
        print_json({**proposal.as_json(), "diff": diff, "overview": counts})
        return
    echo(f"{proposal.summary} ({proposal.profile}, {proposal.status})\n{proposal.reason}")
    if counts:
        echo(f"\n{counts}")
    print_diff(diff and f"\n{diff}")


@app.command()
def accept(
    id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A proposal's id, or its start.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Every waiting one that changes no permission.")
    ] = False,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Apply a proposal, if it still applies. A change of permissions needs a terminal."""
    if everything == (id is not None):
        raise UsageError("Give a proposal's ID, or --all.")
    proposals = _open_proposals(vault_path)
    if id is None:
        _accept_all(proposals, as_json)
        return
    proposal = proposals.find(id)
    if proposal.status == "pending" and proposals.changes_permissions(proposal):
        _confirm_at_terminal(proposal, proposals.diff(proposal), proposals.overview(proposal))
    written = proposals.accept(id)
    if as_json:
        print_json({**proposals.find(id).as_json(), "changes": changes_json(written.changes)})
    else:
        echo(f"Accepted: {written.summary}")


@app.command()
def reject(
    id: ProposalArgument, as_json: JsonOption = False, vault_path: VaultOption = None
) -> None:
    """Discard a proposal."""
    proposal = _open_proposals(vault_path).reject(id)
    if as_json:
        print_json(proposal.as_json())
    else:
        echo(f"Rejected: {proposal.summary}")


def _accept_all(proposals: "Proposals", as_json: bool) -> None:
    """Accept each in turn, oldest first. One that no longer applies does not stop the others."""
    from vaultos.tools.approval.proposals import NeedsTerminal

    waiting, accepted, failed = proposals.waiting(), [], 0
    for proposal in waiting:
        try:
            written = proposals.accept(proposal.id, by_box=True)
        except NeedsTerminal:
            warn(
                f"{proposal.id} changes permissions, so it still waits. "
                f"In a terminal, run: vaultos proposal accept {proposal.id}"
            )
            continue
        except VaultosError as error:
            warn(f"{proposal.id} ({proposal.summary}) still waits. {error}")
            failed += 1
            continue
        changes = changes_json(written.changes) if as_json else []
        accepted.append({**proposal.as_json(), "status": "accepted", "changes": changes})
        if not as_json:
            echo(f"Accepted: {written.summary}")
    if as_json:
        print_json(accepted)
    elif not waiting:
        echo_err("No proposal waits on this device.")
    if failed:
        raise EditRefused(f"{failed} of {len(waiting)} could not be accepted.")


def _confirm_at_terminal(proposal: "Proposal", diff: str, overview: str) -> None:
    """Ask the person to approve a proposal.

    Raises Forbidden if they do not, or are not there. The agent that proposed it knows its id, and
    may have a shell to run this command in.
    """
    import asyncio

    from vaultos.agent.protocols import Approval
    from vaultos.cli.terminal import terminal_person
    from vaultos.config import Config

    if not (person := terminal_person(Config())):
        raise Forbidden(
            f"The proposal {proposal.id} changes permissions, so a script or a pipe cannot accept "
            f"it. In a terminal, run: vaultos proposal accept {proposal.id}"
        )
    request = Approval("permissions", proposal.summary, proposal.reason, diff, overview)
    if not asyncio.run(person.approve(request)):
        raise Forbidden(f"Nothing was changed. The proposal {proposal.id} still waits.")


def _open_proposals(vault_path: Path | None) -> "Proposals":
    from vaultos.tools.approval.proposals import Proposals

    return Proposals(*open_vault(vault_path))
