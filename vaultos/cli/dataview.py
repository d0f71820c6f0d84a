"""`vaultos query`: Dataview's query language."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from vaultos.cli.options import JsonOption, ProfileOption, VaultOption, open_vault
from vaultos.cli.output import echo, print_json, printable, warn

if TYPE_CHECKING:
    from vaultos.vault.dataview import QueryResult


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

    result = run_query(open_vault(vault_path, profile)[0], text, this)
    if as_json:
        print_json(result.to_json())
    elif sys.stdout.isatty() and result.rows and result.kind in ("TABLE", "CALENDAR"):
        _print_table(result)
    else:
        echo(str(result))
    for warning in result.warnings:
        warn(warning)


def _print_table(result: "QueryResult") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from vaultos.vault.engine.result import cell

    table = Table(box=box.SIMPLE_HEAD)
    for title in result.columns:
        table.add_column(Text(printable(title)), overflow="fold")
    for row in result.rows:
        table.add_row(*(Text(printable(cell(value))) for value in row))
    Console().print(table)
    echo(result.footer())
