"""`proposal list|show|accept|reject`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vaultos.cli.options import JsonOption, VaultOption, open_vault
from vaultos.cli.output import print_json, say, tell
from vaultos.cli.writing import changes_json
from vaultos.errors import Forbidden

if TYPE_CHECKING:
    from vaultos.tools.approval.proposals import Proposal, Proposals

app = typer.Typer(help="Changes that wait for your approval.")

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="A proposal's id, or its start.")]


@app.command("list")
def list_proposals(
    everything: Annotated[bool, typer.Option("--all", help="Settled ones too.")] = False,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """The proposals that wait on this device, oldest first."""
    proposals = _open(vault_path)
    found = proposals.all() if everything else proposals.waiting()
    if as_json:
        print_json([proposal.as_json() for proposal in found])
        return
    for each in found:
        status = f"{each.status:8}  " if everything else ""
        when = each.created[:16].replace("T", " ")
        say(f"{each.id}  {when}  {status}{each.profile}  {each.summary}")
    if not found:
        tell("No proposal waits on this device.")


@app.command()
def show(id: IdArgument, as_json: JsonOption = False, vault_path: VaultOption = None) -> None:
    """What a proposal would change, and why it waits."""
    from vaultos.cli.terminal import print_diff

    proposals = _open(vault_path)
    proposal = proposals.find(id)
    diff = proposals.diff(proposal)
    if as_json:
        print_json({**proposal.as_json(), "diff": diff})
        return
    say(f"{proposal.summary} ({proposal.profile}, {proposal.status})\n{proposal.reason}")
    print_diff(diff and f"\n{diff}")


@app.command()
def accept(id: IdArgument, as_json: JsonOption = False, vault_path: VaultOption = None) -> None:
    """Apply a proposal, if it still applies. A change of permissions needs a terminal."""
    proposals = _open(vault_path)
    proposal = proposals.find(id)
    if proposal.status == "pending" and proposals.changes_permissions(proposal):
        _confirm(proposal, proposals.diff(proposal))
    written = proposals.accept(id)
    if as_json:
        print_json({**proposals.find(id).as_json(), "changes": changes_json(written.changes)})
    else:
        say(f"Accepted: {written.summary}")


@app.command()
def reject(id: IdArgument, as_json: JsonOption = False, vault_path: VaultOption = None) -> None:
    """Discard a proposal."""
    proposal = _open(vault_path).reject(id)
    if as_json:
        print_json(proposal.as_json())
    else:
        say(f"Rejected: {proposal.summary}")


def _confirm(proposal: "Proposal", diff: str) -> None:
    """The agent that proposed it may have a shell of its own, and has been told the id."""
    import asyncio

    from vaultos.agent.protocols import Approval
    from vaultos.cli.terminal import terminal_person

    if not (person := terminal_person()):
        raise Forbidden(
            f"The proposal {proposal.id} changes permissions, so a script or a pipe cannot accept "
            f"it. In a terminal, run: vaultos proposal accept {proposal.id}"
        )
    request = Approval("permissions", proposal.summary, proposal.reason, diff)
    if not asyncio.run(person.approve(request)):
        raise Forbidden(f"Nothing was changed. The proposal {proposal.id} still waits.")


def _open(vault_path: Path | None) -> "Proposals":
    from vaultos.tools.approval.proposals import Proposals

    return Proposals(*open_vault(vault_path))
