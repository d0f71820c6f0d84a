"""Accepts the proposals whose boxes have been ticked."""

import logging

from vaultos.config import Config
from vaultos.errors import Conflict, Forbidden, VaultosError
from vaultos.tools import proposal_note
from vaultos.tools.proposals import NeedsTerminal, Proposal, Proposals
from vaultos.vault.edits.plan import Plan
from vaultos.vault.journal import files
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)


def accept_ticked(vault: Vault, config: Config) -> list[Plan]:
    """Apply each proposal whose box is ticked. One that cannot be applied is named in a warning."""
    proposals, written = Proposals(vault, config), []
    for proposal in proposals.waiting():
        try:
            if proposal.path and (plan := _accept_if_ticked(proposals, proposal)):
                written.append(plan)
        except (VaultosError, OSError) as error:
            log.warning("The proposal %s was not applied. %s", proposal.id, error)
    return written


def _accept_if_ticked(proposals: Proposals, proposal: Proposal) -> Plan | None:
    note = proposals.vault.read(proposal.path)
    if not proposal_note.is_ticked(note):
        return None
    try:
        return proposals.accept(proposal.id, by_box=True)
    except NeedsTerminal:
        cleared = note.encode(proposal_note.unticked(note))
        files.write_file(proposals.vault, note.path, cleared, note.encode())
        raise
    except (Conflict, Forbidden) as error:
        proposals.reject(proposal.id, "refused", str(error))
        raise
