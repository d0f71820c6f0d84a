"""`vaultos table`: SQL over a CSV file, a workbook's sheet or a note's table."""

import asyncio
import sys
from typing import Annotated

import typer

from vaultos.cli.options import JsonOption, ProfileOption, VaultOption, open_vault
from vaultos.cli.output import echo, print_json, print_table, warn


def table(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A CSV or TSV file, a workbook or a note.")
    ],
    sheet: Annotated[
        str,
        typer.Option(
            "--sheet",
            metavar="S",
            help="A sheet's name, the heading above a note's table, or the number of either. "
            "Default: the first.",
        ),
    ] = "",
    sql: Annotated[
        str,
        typer.Option(
            "--sql",
            metavar="SELECT",
            help="A query of the table `t`. Default: show the columns and the first rows.",
        ),
    ] = "",
    header: Annotated[
        int | None,
        typer.Option(metavar="ROW", help="The header's row, or 0 for none. Default: look for it."),
    ] = None,
    decimal: Annotated[
        str, typer.Option(metavar="MARK", help="'.' or ',': how to read a number like 1.234.")
    ] = "",
    dates: Annotated[
        str, typer.Option(metavar="ORDER", help="dmy or mdy: how to read a date like 03/04/2026.")
    ] = "",
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """Sum or query a CSV file, a sheet or a note's table with SQL."""
    from vaultos.vault.engine.result import table as markdown
    from vaultos.vault.sheets.query import query_table
    from vaultos.vault.sheets.request import TableRequest

    request = TableRequest(file, sql, sheet, header, decimal, dates)
    result = asyncio.run(query_table(open_vault(vault_path, profile)[0], request))
    if as_json:
        print_json(vars(result))
    else:
        if result.types:
            echo(result.schema() + "\n")
        if sys.stdout.isatty():
            print_table(result.columns, result.texts())
        else:
            echo(markdown(result.columns, result.texts()) + "\n")
        echo(result.count())
    for warning in result.warnings:
        warn(warning)
