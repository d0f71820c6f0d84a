"""`vaultos capture`, which adds a line to today's daily note, or restores a lost capture."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from vaultos.cli.options import JsonOption, ProfileOption, VaultOption, open_vault
from vaultos.cli.output import echo, echo_err, print_json
from vaultos.cli.writing import DryRunOption, HeadingOption, TextGroup, run_edit, text_of
from vaultos.config import Config
from vaultos.config.redaction import KEPT_OUT
from vaultos.errors import NotFound, UsageError
from vaultos.vault.edits import daily
from vaultos.vault.edits.checks import MAX_FILE_BYTES
from vaultos.vault.edits.plan import Plan
from vaultos.vault.vault import Vault

app = typer.Typer(cls=TextGroup, subcommand_metavar="")


@app.callback(invoke_without_command=True)
def capture(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="TEXT", help="The text; - reads stdin.")
    ] = None,
    heading: HeadingOption = "",
    day: Annotated[
        str,
        typer.Option(help='Another note: yesterday, 2027-03-02, "this week".', show_default=False),
    ] = "",
    attach: Annotated[
        list[Path] | None,
        typer.Option(help="A file to copy into the vault and embed.", exists=True, dir_okay=False),
    ] = None,
    lost: Annotated[
        bool, typer.Option("--lost", help="List last week's captures that have left the vault.")
    ] = False,
    restore: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Put one of those back, or all.")
    ] = None,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Add a line to today's daily note."""
    if lost or restore:
        if words or attach or profile or day:
            raise UsageError("--lost and --restore take no text, --day, --attach or --profile.")
        _list_or_restore_lost(vault_path, [] if dry_run else restore or [], as_json)
        return
    text = text_of(" ".join(words or ()))
    if not text.strip() and not attach:
        raise UsageError('Give the text to capture, as in: vaultos capture "Ring the dentist"')
    heading, files = (
        text_of(heading),
        [(file.name, _read_attachment(file)) for file in attach or ()],
    )
    secrets = Config().secrets
    safe_text, safe_heading = secrets.redact(text), secrets.redact(heading)
    safe_files = [(secrets.redact(name), secrets.redact_file(data)) for name, data in files]

    def plan(vault: Vault) -> Plan:
        made = daily.capture(
            vault, safe_text, heading=safe_heading, attachments=safe_files, period=day
        )
        is_unchanged = (safe_text, safe_heading, safe_files) == (text, heading, files)
        return made if is_unchanged else replace(made, warnings=(*made.warnings, KEPT_OUT))

    label = f"capture {' '.join(safe_text[:60].split())}"
    run_edit(label, plan, vault_path, profile, dry_run, as_json)


def _list_or_restore_lost(vault_path: Path | None, ids: list[str], as_json: bool) -> None:
    from vaultos.capture import lost
    from vaultos.capture.lost import absences
    from vaultos.capture.writer import CaptureWriter
    from vaultos.runtime.store import Store

    vault, config = open_vault(vault_path)
    with closing(Store(config, vault.root)) as store:
        writer = CaptureWriter(vault, config, store)
        known = lost.recent_captures(writer)
        found, confirmation = absences(vault, known), ""
        if unknown := set(ids) - {"all", *(each.entry.id for each in found)}:
            raise NotFound(f"'{min(unknown)}' is not among those that --lost lists.")
        doubtful = [each for each in found if each.doubt and each.entry.id not in ids]
        if ids:
            wanted = (each for each in found if "all" in ids or each.entry.id in ids)
            found = [each for each in wanted if each not in doubtful]
            confirmation = lost.restore(writer, [each.entry for each in found])
    if as_json:
        print_json(
            [
                {
                    "id": each.entry.id,
                    "time": each.entry.sent,
                    "path": each.written.path,
                    "text": each.written.item,
                    "doubt": each.doubt or None,
                }
                for each in found
            ]
        )
    elif not known:
        echo("Cannot tell: this device has no record of a capture in the last week.")
    elif not found and not doubtful:
        echo(f"No capture of the last week is missing, of the {len(known)} made on this device.")
    else:
        if confirmation:
            echo(confirmation)
        for each in doubtful if ids else found:
            echo(f"{each.entry.id}  {each.written.path}  {lost.summary(each.entry)}")
            if each.doubt:
                echo(f"    Cannot tell whether it is lost. {each.doubt}")
        if not ids:
            echo_err("--restore ID puts one back, and --restore all those that are surely missing.")


def _read_attachment(file: Path) -> bytes:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise UsageError(f"{file} is larger than {MAX_FILE_BYTES // 2**20} MB. Copy it in by hand.")
    return file.read_bytes()
