"""`vaultos stop`."""

from collections.abc import Callable

from vaultos.cli.open import stop_cockpits
from vaultos.cli.options import VaultOption
from vaultos.cli.output import say
from vaultos.config import Config
from vaultos.gateway.serve.process import Instance
from vaultos.index.service import control
from vaultos.vault.vault import Vault

# What `stop` ends, each saying whether it ran. The index service is last: others would restart it.
BACKGROUND: dict[str, Callable[[Vault, Config], bool]] = {
    "serve": lambda vault, config: Instance(config, vault.root).stop(),
    "the cockpit": stop_cockpits,
    "the index service": lambda vault, config: control.stop(vault.root, config),
}


def stop(vault_path: VaultOption = None) -> None:
    """End this vault's background processes."""
    config = Config()
    vault = Vault(config.find_vault(vault_path, must_exist=False))  # they outlive its drive
    stopped = [name for name, end in BACKGROUND.items() if end(vault, config)]
    if not stopped:
        config.find_vault(vault_path)  # a mistyped path is named
    say(f"Stopped {' and '.join(stopped)}." if stopped else "Nothing was running.")
