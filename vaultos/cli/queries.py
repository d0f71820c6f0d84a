"""The read-only queries of the vault: `note info`, `base` and `lint`."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from vaultos.cli.options import JsonOption, NoteArgument, ProfileOption, VaultOption, open_vault
from vaultos.cli.output import echo, echo_err, print_json, printable, warn

if TYPE_CHECKING:
    from vaultos.vault.bases import BaseResult

FolderOption = Annotated[str, typer.Option("--folder", help="Only this folder or note.")]


def info(
    note: NoteArgument,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a note's properties, tags, headings, links and backlinks."""
    from vaultos.vault.info import note_info

    found = note_info(open_vault(vault_path, profile)[0], note)
    if as_json:
        print_json(asdict(found))
    else:
        echo(str(found))


def base(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A .base file, or a note that holds a Base.")
    ],
    view: Annotated[
        str, typer.Option("--view", help="The view's name or number. Default: the first.")
    ] = "",
    this: Annotated[
        str, typer.Option("--this", metavar="NOTE", help="The note that `this` stands for.")
    ] = "",
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the rows of a Base, without Obsidian."""
    from vaultos.vault.bases import evaluate_base

    result = evaluate_base(open_vault(vault_path, profile)[0], file, view, this)
    if as_json:
        print_json(result.to_json())
    elif sys.stdout.isatty():
        _print_tables(result)
    else:
        echo(str(result))
    for warning in result.warnings:
        warn(warning)
    if not view and not as_json and len(result.views) > 1:
        echo_err(f"Views: {', '.join(result.views)}. Choose one with --view.")


def lint(
    kind: Annotated[
        list[str] | None,
        typer.Option(
            "--kind",
            help="Only sync-conflict, unreadable, front-matter, broken-link, broken-anchor, "
            "split-link, duplicate or orphan. Repeat it for several.",
        ),
    ] = None,
    folder: FolderOption = "",
    limit: Annotated[
        int | None,
        typer.Option(
            "-n",
            "--limit",
            min=0,
            help="How many of each kind to print; 0 for all. Default: 20, or all with --kind.",
        ),
    ] = None,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """Report broken links, orphans, duplicates, bad front matter and sync conflicts."""
    from vaultos.vault import lint as checks

    kinds = [name.strip() for names in kind or () for name in names.split(",")]
    vault = open_vault(vault_path, profile)[0]
    problems = checks.lint(vault, kinds, folder)
    if as_json:
        print_json([asdict(problem) for problem in problems])
    elif kinds and not problems and (unread := checks.lint(vault, ["unreadable"], folder)):
        echo(f"None found, but these were not looked into.\n{checks.report(unread, 20)}")
    else:
        echo(checks.report(problems, (0 if kinds else 20) if limit is None else limit))


def _print_tables(result: "BaseResult") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from vaultos.vault.engine.result import cell

    def text(value: object) -> Text:
        return Text(printable(cell(value)))

    console = Console()
    for title, rows, summaries in result.sections() if result.rows else ():
        table = Table(box=box.SIMPLE_HEAD, title_justify="left", caption_justify="left")
        if title:
            table.title, table.caption = text(title), text(result.describe(summaries))
        for column in result.columns:
            table.add_column(text(column.title), overflow="fold")
        for row in rows:
            table.add_row(*map(text, row.values.values()))
        console.print(table)
    echo(result.footer())
