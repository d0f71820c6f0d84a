"""`vaultos query`: Dataview's query language."""

import sys
from typing import Annotated

import typer

from vaultos.cli.options import JsonOption, ProfileOption, VaultOption, open_vault
from vaultos.cli.output import echo, print_json, print_table, warn


def query(
    text: Annotated[
        str, typer.Argument(metavar="TEXT", help="A TABLE, LIST, TASK or CALENDAR query.")
    ],
    this: Annotated[
        str, typer.Option("--this", metavar="NOTE", help="The note that `this` stands for.")
    ] = "",
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a Dataview query, without Obsidian."""
    from vaultos.vault.dataview import run_query
    from vaultos.vault.engine.result import cell

    result = run_query(open_vault(vault_path, profile)[0], text, this)
    if as_json:
        print_json(result.to_json())
    elif sys.stdout.isatty() and result.rows and result.kind in ("TABLE", "CALENDAR"):
        print_table(result.columns, [list(map(cell, row)) for row in result.rows])
        echo(result.footer())
    else:
        echo(str(result))
    for warning in result.warnings:
        warn(warning)
