"""`vaultos index`, and the index's parts of `status`."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import Annotated

import typer

from vaultos.cli.options import JsonOption, VaultOption, open_vault
from vaultos.cli.output import Section, print_json, say, warn
from vaultos.config import Config
from vaultos.index.connect import open_index
from vaultos.index.types import Progress, Status
from vaultos.vault.vault import Vault

_MOST_SKIPPED_SHOWN = 20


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
        state = opened.update(not keyword_only, progress)
    for warning in state.warnings:
        warn(warning)
    if as_json:
        print_json(asdict(state))
    else:
        why = f" {len(state.skipped):,} skipped: `vaultos status` says why."
        say(_counts(state) + (why if state.skipped else ""))


def index_section(vault: Vault, config: Config) -> Section:
    from vaultos.index.service.control import running_card

    # Looking must not start a service.
    with closing(
        open_index(vault, config, service=bool(running_card(vault.root, config)))
    ) as opened:
        state = opened.status()
    if state.last_scan:
        lines = [_counts(state), f"Last scan: {state.last_scan}"]
    else:
        lines = [_counts(state) if state.notes else "Not built yet. Any search builds it."]
    lines += [f"Model: {state.model}"] if state.model else []
    others = [warning for warning in state.warnings if not warning.startswith("Skipped")]
    return Section(asdict(state), [*lines, *_skipped(state), *others])


def service_section(vault: Vault, config: Config) -> Section:
    from vaultos.index.service.client import ServiceFiles
    from vaultos.index.service.control import running_card

    card, log = running_card(vault.root, config), ServiceFiles(vault.root, config).log
    pid, started = card.get("pid"), card.get("started")
    fields = {"running": bool(card), "pid": pid, "started": started, "log": str(log)}
    if not card:
        return Section(fields, ["Not running. The next search starts it."])
    return Section(fields, [f"Running since {started}, process {pid}", f"Log: {log}"])


def _counts(state: Status) -> str:
    vectors = f"{state.pending:,} still without a vector" if state.pending else "none pending"
    return f"{_many(state.notes, 'note')}, {_many(state.passages, 'passage')}, {vectors}."


def _many(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def _skipped(state: Status) -> list[str]:
    shown = sorted(state.skipped.items())[:_MOST_SKIPPED_SHOWN]
    lines = [f"Skipped {path}: {reason}" for path, reason in shown]
    if more := len(state.skipped) - len(shown):
        lines.append(f"Skipped {more:,} more; --json lists them all.")
    return lines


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
