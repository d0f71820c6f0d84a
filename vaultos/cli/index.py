"""`vaultos index`, and the index's sections of `status`."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import Annotated

import typer

from vaultos.cli.options import JsonOption, VaultOption, open_vault
from vaultos.cli.output import StatusSection, echo, print_json, warn
from vaultos.config import Config
from vaultos.index.connect import open_index
from vaultos.index.types import Progress, Status
from vaultos.vault.vault import Vault

_MAX_SKIPPED_SHOWN = 20


def index(
    keyword_only: Annotated[
        bool, typer.Option("--keyword-only", help="Do not wait for vectors.")
    ] = False,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Bring the search index up to date, and wait for it."""
    vault, config = open_vault(vault_path)
    with closing(open_index(vault, config)) as opened, _progress_bar() as progress:
        status = opened.update(not keyword_only, progress)
    for warning in status.warnings:
        warn(warning)
    if as_json:
        print_json(asdict(status))
    else:
        why = f" {len(status.skipped):,} skipped: `vaultos status` says why."
        echo(_counts(status) + (why if status.skipped else ""))


def index_section(vault: Vault, config: Config) -> StatusSection:
    from vaultos.index.service.control import running_info

    # `status` must not start the service.
    with closing(
        open_index(vault, config, service=bool(running_info(vault.root, config)))
    ) as opened:
        status = opened.status()
    if status.last_scan:
        lines = [_counts(status), f"Last scan: {status.last_scan}"]
    else:
        lines = [_counts(status) if status.notes else "Not built yet. Any search builds it."]
    lines += [f"Model: {status.model}"] if status.model else []
    return StatusSection(
        asdict(status), [*lines, *_skipped_lines(status), *_other_warnings(status)]
    )


def service_section(vault: Vault, config: Config) -> StatusSection:
    from vaultos.index.service.client import ServiceFiles
    from vaultos.index.service.control import running_info

    info, log = running_info(vault.root, config), ServiceFiles(vault.root, config).log
    pid, started = info.get("pid"), info.get("started")
    fields = {"running": bool(info), "pid": pid, "started": started, "log": str(log)}
    if not info:
        return StatusSection(fields, ["Not running. The next search starts it."])
    return StatusSection(fields, [f"Running since {started}, process {pid}", f"Log: {log}"])


def _counts(status: Status) -> str:
    vectors = f"{status.pending:,} still without a vector" if status.pending else "none pending"
    return f"{_plural(status.notes, 'note')}, {_plural(status.passages, 'passage')}, {vectors}."


def _plural(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def _skipped_lines(status: Status) -> list[str]:
    shown = sorted(status.skipped.items())[:_MAX_SKIPPED_SHOWN]
    lines = [f"Skipped {path}: {reason}" for path, reason in shown]
    if more := len(status.skipped) - len(shown):
        lines.append(f"Skipped {more:,} more; --json lists them all.")
    return lines


def _other_warnings(status: Status) -> list[str]:
    """The warnings, without the one that sums up what `_skipped_lines` lists."""
    if not (status.skipped and status.warnings):
        return status.warnings
    from vaultos.index.build.refresh import describe_skipped
    from vaultos.index.vectors.embeddings import WITHHELD

    unread = {path: reason for path, reason in status.skipped.items() if reason != WITHHELD}
    summary = describe_skipped(unread)
    return [warning for warning in status.warnings if warning not in summary]


@contextmanager
def _progress_bar() -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        shown = {"": bar.add_task("Starting", total=None)}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in shown:
                bar.remove_task(shown.popitem()[1])
                shown[stage] = bar.add_task(stage.capitalize(), completed=done, total=total)
            bar.update(shown[stage], completed=done, total=total)

        yield show
