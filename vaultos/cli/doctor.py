"""`vaultos doctor`, which prints the findings of the checks in `vaultos.doctor`."""

import logging
from dataclasses import asdict
from typing import Annotated

import typer

from vaultos.cli.options import JsonOption, VaultOption
from vaultos.cli.output import echo, print_json

_MARKS = {"ok": "ok", "warning": "warn", "failure": "FAIL", "skipped": "skip"}


def doctor(
    online: Annotated[
        bool,
        typer.Option(
            "--online",
            help="Also try each calendar and mail account, and each model with one tool call.",
        ),
    ] = False,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Check the vault, this device, the models and the gateways, and say what to mend."""
    from vaultos.doctor.checks import counted
    from vaultos.doctor.examine import examine

    logging.getLogger("dotenv").setLevel(logging.ERROR)  # the findings name its bad lines
    findings = examine(vault_path, online)
    failures, warnings = (sum(f.status == s for f in findings) for s in ("failure", "warning"))
    if as_json:
        print_json({"ok": not failures, "findings": list(map(asdict, findings))})
    else:
        for finding in findings:
            echo(f"{_MARKS[finding.status]:6}{finding.check:12}{' '.join(finding.message.split())}")
            if finding.fix:
                echo(f"{'':18}{finding.fix}")
        offline_note = "" if online else " Nothing left this computer; --online tries the models."
        skipped = sum(finding.status == "skipped" for finding in findings)
        rest = f", {skipped} not checked" * bool(skipped)
        echo(
            f"\n{counted(failures, 'failure')}, {counted(warnings, 'warning')}{rest}.{offline_note}"
        )
    if failures:
        raise typer.Exit(1)
