"""`vaultos ingest`, which reads a source into the wiki."""

import asyncio
import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from vaultos.cli.agent import ModelOption, open_agent
from vaultos.cli.options import JsonOption, ProfileOption, VaultOption
from vaultos.cli.output import echo, echo_err, print_json
from vaultos.cli.printer import Printer
from vaultos.cli.terminal import print_diff, terminal_person
from vaultos.cli.writing import DryRunOption
from vaultos.errors import EditRefused, NotFound, UsageError
from vaultos.runtime.metering import MeteredModel
from vaultos.runtime.run import AgentRun
from vaultos.tools.approval.proposals import Proposals
from vaultos.tools.tool import ToolContext
from vaultos.wiki import ingest as ingesting
from vaultos.wiki import sources


def ingest(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A URL, a note or a document.")],
    focus: Annotated[str, typer.Option(help="What you care about in it.")] = "",
    again: Annotated[bool, typer.Option("--again", help="Even if it was ingested before.")] = False,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    model: ModelOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Read a source into the wiki, as claims that each cite and quote it."""
    agent = open_agent(vault_path, profile, model, dry_run)
    agent.person = terminal_person(agent.config)

    async def work() -> tuple[AgentRun, ingesting.Report]:
        async with agent:
            run = await agent.prepare_in_thread(label=f"ingest {sources.without_login(source)}")
            reader = MeteredModel(run.wiring.model, run.wiring.budget, run.context)
            found, progress = (
                await _open_source(run.context, source),
                Printer(streams=False, diffs=False),
            )
            return run, await ingesting.ingest(run.context, reader, found, focus, again, progress)

    try:
        run, report = asyncio.run(work())
    finally:
        agent.index.close()
    if report.status == "declined":
        raise EditRefused("Nothing was written.")
    is_written = report.status == "ingested" and not dry_run
    waiting = Proposals(agent.vault, agent.config).waiting() if report.status == "proposed" else []
    if as_json:
        values = {key: value for key, value in asdict(report).items() if key != "output"}
        values["id"] = run.context.turn.id if is_written else None
        values["proposal"] = waiting[-1].id if waiting else None
        print_json({**values, "usage": asdict(run.wiring.budget.usage)})
    elif waiting:
        echo(f"{waiting[-1].reason} To go on, run: vaultos proposal accept {waiting[-1].id}")
    else:
        print_diff(report.output.diff if dry_run else "")
        echo(report.output.text)
        if is_written or report.status == "known":
            echo_err(
                "`vaultos undo` takes it back." if is_written else "--again reads it once more."
            )


async def _open_source(context: ToolContext, name: str) -> sources.Source:
    """Open a URL, a file or a note.

    A file that is in the vault is read within the profile's scope, however it is named.
    """
    if sources.is_url(name):
        return await ingesting.fetch(context, name)
    vault, file = context.vault, Path(os.path.abspath(os.path.expanduser(name)))
    if os.path.isfile(file):
        inside = [each for each in (file, file.resolve()) if each.is_relative_to(vault.root)]
        if not inside:
            return await asyncio.to_thread(sources.from_file, vault, context.config, file)
        name = vault.path_of(inside[0])
    elif os.path.isabs(os.path.expanduser(name)) or name.startswith("."):
        if os.path.isdir(file):
            raise UsageError(f"{file} is a folder. Ingest its files one at a time.")
        if not file.is_relative_to(vault.root):
            raise NotFound(f"There is no file {file}.")
    return sources.from_vault(vault, context.config, name)
