"""`vaultos adopt`, which gives a moved vault the device's data from its old folder."""

from typing import Annotated

import typer

from vaultos.cli.options import VaultOption, open_vault
from vaultos.cli.output import echo
from vaultos.cli.serve import STOPPERS


def adopt(
    name: Annotated[str, typer.Argument(help="The data folder's name, which `doctor` gives.")],
    vault_path: VaultOption = None,
) -> None:
    """Give this vault the history and pairings that it had in another folder."""
    vault, config = open_vault(vault_path)
    if name != config.vaults.name_of(vault.root):
        config.vaults.check_adoptable(name)
        if stopped := [process for process, stop in STOPPERS.items() if stop(vault, config)]:
            echo(f"Stopped {' and '.join(stopped)}.")
        config.vaults.adopt(vault.root, name)
    echo(f"{vault.root} has the history and pairings of {name}.")
