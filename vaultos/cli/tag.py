"""`vaultos tag`, whose subcommands count and rename tags."""

from functools import partial
from typing import Annotated

import typer

from vaultos.cli.options import JsonOption, ProfileOption, VaultOption, open_vault
from vaultos.cli.output import echo, echo_err, print_json
from vaultos.cli.queries import FolderOption
from vaultos.cli.writing import DryRunOption, TextCommand, YesOption, run_edit, text_of
from vaultos.vault.edits.tags import rename_tag
from vaultos.vault.schema import list_tags

app = typer.Typer(help="List, rename and merge tags.")


@app.command("list")
def list_all(
    folder: FolderOption = "",
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the tags, each with the number of notes that have it or a tag nested below it."""
    tags = list_tags(open_vault(vault_path, profile)[0], folder)
    if as_json:
        print_json([{"tag": tag.name, "count": tag.notes, "own": tag.own} for tag in tags])
    elif tags:
        echo("\n".join(f"{tag.notes:6}  {'  ' * tag.name.count('/')}#{tag.name}" for tag in tags))
    else:
        echo_err("No note has a tag.")


@app.command(cls=TextCommand)
def rename(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The tag; its # is optional.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="A new name, or a tag to merge into.")],
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Rename or merge a tag, and those nested below it, in every note."""
    old, new = text_of(old), text_of(new)
    plan = partial(rename_tag, old=old, new=new)
    run_edit(f"tag rename {old} {new}", plan, vault_path, profile, dry_run, as_json, yes)
