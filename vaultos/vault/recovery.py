"""The checks and the crash recovery that precede any use of a vault.

Every command runs them, so they must stay light.
"""

import logging

from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.vault import mount
from vaultos.vault.obsidian.settings import keep_last_good
from vaultos.vault.settings import check_format
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)


def check_usable(vault: Vault, config: Config) -> None:
    """Refuse a vault whose drive is not mounted, or that a newer vaultos has laid out."""
    mount.track_folder(vault.root, config)
    mount.check_present(vault.root)
    check_format(vault)
    keep_last_good(vault.root, config)


def finish_interrupted(vault: Vault, config: Config) -> None:
    """Check the vault and finish an interrupted change, so that nobody reads half of a move.

    If the change cannot be finished, that is logged and the caller goes on.
    """
    config.vaults.refresh(vault.root)
    config.keep_device_name()
    check_usable(vault, config)
    try:
        if not mount.write_marker(vault.root, config).exists():
            return
    except (VaultosError, OSError):
        return  # with no data folder, nothing was ever written
    from vaultos.vault.journal import Journal

    try:
        Journal(vault, config)
    except (VaultosError, OSError) as error:
        log.warning("An interrupted change could not be finished: %s", error)
