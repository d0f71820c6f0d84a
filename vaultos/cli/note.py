"""`vaultos note`, whose subcommands read and edit one note."""

import sys
from functools import partial
from typing import Annotated

import typer

from vaultos.cli.options import JsonOption, NoteArgument, ProfileOption, VaultOption, open_vault
from vaultos.cli.output import print_json, printable
from vaultos.cli.queries import info
from vaultos.cli.search import related
from vaultos.cli.writing import (
    DryRunOption,
    HeadingOption,
    KeyArgument,
    TextCommand,
    ValueArgument,
    YesOption,
    run_edit,
    text_of,
)
from vaultos.errors import NotFound, UsageError
from vaultos.vault import edits, paths
from vaultos.vault.edits import daily
from vaultos.vault.edits.move import move as plan_move
from vaultos.vault.edits.plan import Plan
from vaultos.vault.periodic import find_note, path_to_create
from vaultos.vault.vault import Vault

app = typer.Typer(help="Read, create, edit, move and delete notes.")


@app.command(cls=TextCommand)
def read(
    note: NoteArgument,
    heading: HeadingOption = "",
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a note, or the section under a heading. NOTE may be a period, such as yesterday."""
    vault, _ = open_vault(vault_path, profile)
    found = vault.read(find_note(vault, text_of(note)))
    text = found.text
    if heading:
        if not (lines := found.find_lines(text_of(heading))):
            known = "; ".join(each.text for each in found.headings) or "none"
            raise NotFound(f"{found.path} has no heading '{heading}'. Its headings: {known}.")
        text = found.lines(*lines)
    if as_json:
        print_json({"path": found.path, "properties": found.properties, "text": text})
    elif sys.stdout.isatty():
        print(printable(text).removesuffix("\n"))
    else:
        sys.stdout.buffer.write(text.encode())


@app.command(cls=TextCommand)
def new(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A path, or only a name.")],
    text: Annotated[str, typer.Argument(metavar="[TEXT]", help="Its text; - reads stdin.")] = "",
    template: Annotated[str, typer.Option(help="A template's name.", show_default=False)] = "",
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Create a note. A name without a folder or .md goes where Obsidian puts new notes."""
    path, text = text_of(path), text_of(text)
    text += "\n" if text and "\n" not in text else ""

    def plan(vault: Vault) -> Plan:
        if template:
            return edits.create_from_template(
                vault, _new_note_path(vault, path), text_of(template), text
            )
        return edits.new_note(vault, _new_note_path(vault, path), text)

    run_edit(f"note new {path}", plan, vault_path, profile, dry_run, as_json, yes)


@app.command(cls=TextCommand)
def append(
    note: NoteArgument,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The text; - reads stdin.")],
    heading: HeadingOption = "",
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Add text at the end of a note, or of the section under a heading.

    NOTE may be a period, such as today or "this week". Its note is created if it is missing.
    """
    note, text, heading = map(text_of, (note, text, heading))
    plan = partial(daily.append, name=note, text=text, heading=heading)
    run_edit(f"note append {note}", plan, vault_path, profile, dry_run, as_json, yes)


@app.command("set", cls=TextCommand)
def set_property(
    note: NoteArgument,
    key: KeyArgument,
    value: ValueArgument,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Set a property, changing no other line."""
    note, key = text_of(note), text_of(key)
    plan = partial(edits.set_property, path=note, key=key, value=text_of(value).rstrip("\r\n"))
    run_edit(f"note set {note} {key}", plan, vault_path, profile, dry_run, as_json, yes)


@app.command(cls=TextCommand)
def unset(
    note: NoteArgument,
    key: KeyArgument,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Remove a property."""
    note, key = text_of(note), text_of(key)
    plan = partial(edits.remove_property, path=note, key=key)
    run_edit(f"note unset {note} {key}", plan, vault_path, profile, dry_run, as_json, yes)


@app.command(cls=TextCommand)
def replace(
    note: NoteArgument,
    texts: Annotated[
        list[str], typer.Argument(metavar="[OLD] NEW", help="One of them may be -, for stdin.")
    ],
    heading: HeadingOption = "",
    everywhere: Annotated[bool, typer.Option("--all", help="Replace every occurrence.")] = False,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Replace the exact text OLD with NEW, or with --heading all of a section with NEW."""
    if len(texts) != (1 if heading else 2) or texts.count("-") > 1:
        raise UsageError("Give OLD and NEW, or --heading and NEW. Only one can come from stdin.")
    note, texts = text_of(note), [text_of(text) for text in texts]
    if heading:
        plan = partial(edits.replace_section, path=note, heading=text_of(heading), text=texts[0])
    else:
        plan = partial(
            edits.replace_text, path=note, old=texts[0], new=texts[1], everywhere=everywhere
        )
    run_edit(f"note replace {note}", plan, vault_path, profile, dry_run, as_json, yes)


@app.command(cls=TextCommand)
def tick(
    note: NoteArgument,
    task: Annotated[str, typer.Argument(metavar="TASK", help="Some of its text, or its line.")],
    untick: Annotated[bool, typer.Option("--untick", help="Open the task again.")] = False,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Tick a task."""
    note, is_line = text_of(note), task.isdecimal() and len(task) < 10
    which = int(task) if is_line else text_of(task)
    plan = partial(edits.tick_task, path=note, task=which, done=not untick)
    run_edit(f"note tick {note}", plan, vault_path, profile, dry_run, as_json, yes)


@app.command(cls=TextCommand)
def move(
    note: Annotated[str, typer.Argument(metavar="NOTE", help="A note, attachment or folder.")],
    path: Annotated[str, typer.Argument(metavar="PATH", help="Its new path, or a folder.")],
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Move or rename, and update every link."""
    note, path = text_of(note), text_of(path)
    plan = partial(plan_move, path=note, to=path)
    run_edit(f"note move {note} {path}", plan, vault_path, profile, dry_run, as_json, yes)


@app.command(cls=TextCommand)
def delete(
    note: NoteArgument,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Send a note or attachment to the trash."""
    note = text_of(note)
    plan = partial(edits.delete, path=note)
    run_edit(f"note delete {note}", plan, vault_path, profile, dry_run, as_json, yes)


app.command()(info)
app.command()(related)


def _new_note_path(vault: Vault, path: str) -> str:
    """The path for a new note. A bare name goes in Obsidian's folder for new notes."""
    path = path_to_create(vault, path)
    if "/" in path or paths.is_note(path) or not path.strip():
        return path
    in_folder = vault.obsidian.text("app", "newFileLocation") == "folder"
    return f"{vault.obsidian.text('app', 'newFileFolderPath')}/{path}" if in_folder else path
