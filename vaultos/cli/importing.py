"""`vaultos import hermes`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vaultos.cli.options import JsonOption, VaultOption, open_vault
from vaultos.cli.output import echo, echo_err, print_json

if TYPE_CHECKING:
    from vaultos.importing.destination import Report

app = typer.Typer(help="Bring in what another agent has learned.")

_PLURALS = {"memory": "memories", "skill": "skills", "job": "jobs", "session": "sessions"}


@app.command()
def hermes(
    home: Annotated[Path, typer.Argument(help="The Hermes home folder, usually ~/.hermes.")],
    name: Annotated[str, typer.Option("--as", help="The name for its default profile.")] = "hermes",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and write nothing.")] = False,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Profiles, memories, skills, jobs and conversations. Safe to repeat."""
    from vaultos.importing.hermes import import_hermes

    vault, config = open_vault(vault_path)
    report = import_hermes(vault, config, home, name, dry_run)
    if as_json:
        print_json({"dry_run": dry_run, **asdict(report)})
        return
    _print_report(report, "Would import" if dry_run else "Imported")
    if report.config:
        echo(f"\nTo add to {config.path}, with each variable's value in {config.env_path}:\n")
        echo(report.config)
    if dry_run:
        echo_err("Nothing was written.")
    elif report.imported:
        echo_err(
            "Each profile sees only its own folder until its SOUL.md says more. Jobs are paused."
        )
        echo_err(f"Next: vaultos session list --profile {next(iter(report.profiles.values()))}")


def _print_report(report: "Report", verb: str) -> None:
    for source, profile in report.profiles.items():
        counts = Counter[str](item.kind for item in report.imported if item.profile == profile)
        parts = ["SOUL.md"] if counts.pop("profile", 0) else []
        parts += [f"{n} {kind if n == 1 else _PLURALS[kind]}" for kind, n in counts.items()]
        echo(f"{verb} {source} as the profile {profile}: {', '.join(parts) or 'nothing new'}.")
    if report.already_imported:
        echo(f"Imported before, and not touched: {report.already_imported}.")
    if report.left_out:
        echo("\nLeft out:")
    for item in report.left_out:
        echo(f"  {item.source}: {item.reason}")
