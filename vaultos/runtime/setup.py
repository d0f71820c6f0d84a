"""Setting a vault up, for `init` and the cockpit: adding Agent/, and naming its model."""

from dataclasses import dataclass

from vaultos.config import Config
from vaultos.profiles.manage import plan_init
from vaultos.runtime.transcripts import move_into_vault
from vaultos.vault import edits, mount, paths
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.vault import Vault


@dataclass(frozen=True)
class Initialised:
    """What adding Agent/ has done."""

    created: list[str]
    moved: list[str]  # transcripts that had been kept on the device


def initialise(vault: Vault, config: Config, turn: Turn) -> Initialised:
    """Add the starter notes that the vault lacks, and the conversations held before it had them."""
    mount.start_afresh(vault.root, config)
    plan = Journal(vault, config).apply(plan_init(vault), turn)
    return Initialised([change.path for change in plan.changes], move_into_vault(vault, config))


def set_model(
    vault: Vault, config: Config, turn: Turn, model: str, note: str = paths.SETTINGS
) -> None:
    """Name the model in Settings.md, or in a profile's SOUL.md."""
    Journal(vault, config).perform(lambda: edits.set_property(vault, note, "model", model), turn)
