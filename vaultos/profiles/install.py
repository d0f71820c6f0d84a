"""What `init` adds to a vault."""

from vaultos.profiles.profile import STARTER
from vaultos.vault import paths
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.vault import Vault


def plan_init(vault: Vault) -> Plan:
    """The starter files that the vault lacks. Any that it has stay as they are."""
    changes = []
    for file in sorted(filter(lambda file: file.is_file(), STARTER.rglob("*"))):
        path = f"{paths.AGENT}/{file.relative_to(STARTER).as_posix()}"
        if not paths.is_hidden(path) and not vault.locate(path).exists():
            changes.append(Change(path, None, file.read_bytes()))
    return Plan(f"Add {paths.AGENT}/", tuple(changes))
