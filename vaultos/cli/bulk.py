"""`vaultos bulk`, whose subcommands make one change to all the notes that a query finds."""

from functools import partial
from typing import Annotated

import typer

from vaultos.cli.options import JsonOption, NoteArgument, ProfileOption, VaultOption
from vaultos.cli.writing import (
    DryRunOption,
    KeyArgument,
    TextCommand,
    ValueArgument,
    YesOption,
    run_edit,
    text_of,
)
from vaultos.vault.edits import bulk
from vaultos.vault.edits.plan import Plan
from vaultos.vault.edits.selection import plan_for
from vaultos.vault.vault import Vault

app = typer.Typer(help="Change many notes at once, with one undo.")

QueryArgument = Annotated[
    str, typer.Argument(metavar="QUERY", help="A Dataview source, such as '#book', or a query.")
]


@app.command("set", cls=TextCommand)
def set_property(
    query: QueryArgument,
    key: KeyArgument,
    value: ValueArgument,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Set a property in each note."""
    query, key, value = text_of(query), text_of(key), text_of(value).rstrip("\r\n")

    def plan(vault: Vault) -> Plan:
        return plan_for(vault, query, lambda notes: bulk.set_property(vault, notes, key, value))

    run_edit(f"bulk set {query} {key}", plan, vault_path, profile, dry_run, as_json, yes)


@app.command(cls=TextCommand)
def add(
    query: QueryArgument,
    key: KeyArgument,
    value: ValueArgument,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Add to a list property, such as tags, in each note."""
    query, key, value = text_of(query), text_of(key), text_of(value).rstrip("\r\n")

    def plan(vault: Vault) -> Plan:
        return plan_for(vault, query, lambda notes: bulk.add_to_property(vault, notes, key, value))

    run_edit(f"bulk add {query} {key}", plan, vault_path, profile, dry_run, as_json, yes)


@app.command(cls=TextCommand)
def rename(
    query: QueryArgument,
    key: KeyArgument,
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.")],
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Rename a property in each note, keeping its place and value."""
    query, key, new = map(text_of, (query, key, new))

    def plan(vault: Vault) -> Plan:
        return plan_for(vault, query, lambda notes: bulk.rename_property(vault, notes, key, new))

    run_edit(f"bulk rename {query} {key} {new}", plan, vault_path, profile, dry_run, as_json, yes)


@app.command(cls=TextCommand)
def unset(
    query: QueryArgument,
    key: KeyArgument,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Remove a property from each note."""
    query, key = text_of(query), text_of(key)

    def plan(vault: Vault) -> Plan:
        return plan_for(vault, query, lambda notes: bulk.remove_property(vault, notes, key))

    run_edit(f"bulk unset {query} {key}", plan, vault_path, profile, dry_run, as_json, yes)


@app.command(cls=TextCommand)
def move(
    query: QueryArgument,
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="From the vault's root.")],
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Move the notes into a folder, and update every link."""
    query, folder = text_of(query), text_of(folder)

    def plan(vault: Vault) -> Plan:
        return plan_for(vault, query, lambda notes: bulk.move_notes(vault, notes, folder))

    run_edit(f"bulk move {query} {folder}", plan, vault_path, profile, dry_run, as_json, yes)


@app.command(cls=TextCommand)
def link(
    note: NoteArgument,
    query: Annotated[
        str, typer.Option(help="Only in the notes that this finds.", show_default=False)
    ] = "",
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Link the unlinked mentions of a note's name and aliases."""
    from vaultos.vault.edits.mentions import link_mentions

    note, query = text_of(note), text_of(query)
    plan = partial(link_mentions, name=note, query=query)
    run_edit(f"bulk link {note}", plan, vault_path, profile, dry_run, as_json, yes)
