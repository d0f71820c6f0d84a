"""`vaultos schema`: the properties, inline fields, tags and folders that a query can use."""

from typing import Annotated

import typer

from vaultos.cli.options import JsonOption, ProfileOption, VaultOption, open_vault
from vaultos.cli.output import echo, print_json
from vaultos.cli.queries import FolderOption
from vaultos.vault.schema import Part, read_schema


def schema(
    folder: FolderOption = "",
    only: Annotated[Part | None, typer.Option(help="List all of one part.")] = None,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the commonest properties, inline fields, tags and folders. --json has them all."""
    found = read_schema(open_vault(vault_path, profile)[0], folder)
    if as_json:
        print_json(found.as_json())
    else:
        echo("\n".join([found.header, *(row.text for row in found.rows(only, "--only "))]))
