"""`vaultos job list|new|run|pause|resume|allow`, and the jobs' section of `status`."""

import asyncio
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vaultos.cli.options import JsonOption, VaultOption, open_vault
from vaultos.cli.output import StatusSection, echo, echo_err, print_json, warn
from vaultos.cli.writing import TextCommand, YesOption, text_of
from vaultos.config import Config
from vaultos.errors import Forbidden, UsageError, VaultosError
from vaultos.gateway.delivery import Delivery, deliveries, gateways_of
from vaultos.gateway.serve.process import ServeProcess
from vaultos.jobs.delivery import check_job
from vaultos.jobs.grants import grant, grant_written, how_to_grant
from vaultos.jobs.job import (
    EVERYWHERE,
    OWNER,
    Job,
    find_job,
    plan_job,
    plan_set_enabled,
    read_job,
    zone_to_pin,
)
from vaultos.jobs.listing import describe, list_jobs
from vaultos.profiles.profile import load_profile
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.paths import AGENT
from vaultos.vault.vault import Vault

if TYPE_CHECKING:
    from vaultos.jobs.runs import Run

app = typer.Typer(help="Scheduled work and reminders, each a note in a profile's Jobs/.")

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="A job, or PROFILE/JOB.")]
JobProfileOption = Annotated[
    str | None, typer.Option("--profile", help="The profile whose job it is.")
]

_MAX_JOBS_IN_STATUS = 5


@app.command("list")
def show_jobs(
    profile: JobProfileOption = None, as_json: JsonOption = False, vault_path: VaultOption = None
) -> None:
    """Every job, with its next time and its latest run."""
    vault, config = open_vault(vault_path)
    rows = list_jobs(
        vault,
        config,
        deliveries(vault, config),
        profile and load_profile(vault, config, profile).name,
    )
    if as_json:
        print_json(rows)
        return
    for row in rows:
        echo("\n".join([_summary_line(row), *(f"  {line}" for line in _detail_lines(row))]))
    if not rows:
        echo_err("There are no jobs. `vaultos job new` makes one.")


@app.command(cls=TextCommand)
def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name of its note.")],
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="What to do; - reads it.")] = "",
    schedule: Annotated[
        str, typer.Option(help="Cron, 'every 2h', 'weekdays at 07:30', a date, or 'in 20m'.")
    ] = "",
    timezone: Annotated[str, typer.Option(help="Default: the vault's.")] = "",
    deliver: Annotated[
        list[str] | None, typer.Option(help="me (the default), GATEWAY, GATEWAY:CHAT, all or none.")
    ] = None,
    skill: Annotated[list[str] | None, typer.Option(help="A skill to follow.")] = None,
    watch: Annotated[
        list[str] | None,
        typer.Option(help="Run for new notes in a folder, or when a web page changes."),
    ] = None,
    reminder: Annotated[
        bool, typer.Option("--reminder", help="Send PROMPT as it is, with no model.")
    ] = False,
    query: Annotated[str, typer.Option(help="Call no model unless this finds something.")] = "",
    catch_up: Annotated[str, typer.Option(help="true, false, or how late it may run.")] = "",
    time_limit: Annotated[str, typer.Option(help="Default: 10m.")] = "",
    device: Annotated[str, typer.Option(help="Default: the home device.")] = "",
    paused: Annotated[bool, typer.Option("--paused", help="Do not switch it on.")] = False,
    profile: JobProfileOption = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Write a job's note."""
    vault, config = open_vault(vault_path)
    values = {
        "reminder": reminder or None,
        "schedule": text_of(schedule),
        "timezone": text_of(timezone),
        "watch": watch and list(map(text_of, watch)),
        "query": text_of(query),
        "skills": skill,
        "deliver": deliver or [OWNER],
        "catch_up": {"true": True, "false": False}.get(catch_up.lower(), text_of(catch_up)),
        "time_limit": text_of(time_limit),
        "device": device,
        "enabled": not paused,
    }
    if schedule and not timezone:
        values["timezone"] = zone_to_pin(vault, config.device, device)
    owner = load_profile(vault, config, profile)
    plan, job = plan_job(vault, owner, text_of(name), config.redact(text_of(prompt)), values)
    if not (paused or device):
        try:
            check_job(vault, config, deliveries(vault, config), job, saved=False)
        except VaultosError as error:
            raise UsageError(str(error)) from error
    Journal(vault, config).apply(plan, Turn(f"job new {job.name}", "command"))
    if job.addresses:
        _show_addresses(job)
        grant(vault, config, job)
        _take_first_look(vault, config, job)
    _show(vault, config, job.path, as_json)


@app.command()
def allow(
    name: NameArgument,
    yes: YesOption = False,
    profile: JobProfileOption = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Let a job fetch the web addresses that its note names now, on this device."""
    from vaultos.cli.terminal import is_attended

    vault, config = open_vault(vault_path)
    job = find_job(vault, name, profile)
    if job.problem or not job.addresses:
        raise UsageError(job.problem or f"{job.path} names no address that starts with https://.")
    _show_addresses(job)
    if not yes and not is_attended():
        raise Forbidden("Nothing is allowed yet. If these are right, add --yes.")
    if not yes and not typer.confirm("Allow that?", err=True):
        raise typer.Exit(1)
    _take_first_look(vault, config, grant_written(vault, config, job))
    _show(vault, config, job.path, as_json)


@app.command()
def run(
    name: NameArgument,
    profile: JobProfileOption = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Run a job now, even if it is paused. Its schedule is not affected."""
    vault, config = open_vault(vault_path)
    done = asyncio.run(_run(vault, config, name, profile))
    if as_json:
        print_json(asdict(done))
    else:
        if done.status != "failed":
            echo(done.text or done.summary)
        echo_err(f"Recorded in {done.path}")
    if done.delivered and not ServeProcess(config, vault.root).find_running():
        echo_err(f"It will be sent to {', '.join(done.delivered)} when `vaultos serve` next runs.")
    if done.status == "waiting":
        echo_err("`vaultos question list` shows it. The run goes on under `vaultos serve`.")
    elif done.status != "ran":  # the cause has been printed as a warning
        raise typer.Exit(1)


@app.command()
def pause(
    name: NameArgument,
    profile: JobProfileOption = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Switch a job off."""
    _set_enabled(name, profile, False, as_json, vault_path)


@app.command()
def resume(
    name: NameArgument,
    profile: JobProfileOption = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Switch a job on. What was due while it was paused is not run."""
    _set_enabled(name, profile, True, as_json, vault_path)


def jobs_section(vault: Vault, config: Config) -> StatusSection:
    rows = list_jobs(vault, config, deliveries(vault, config), runs=1)
    lines = [_summary_line(row) for row in rows if row["state"] == "active"][:_MAX_JOBS_IN_STATUS]
    for row in rows:
        last = row["runs"][0] if row["runs"] else {}
        has_failed = last.get("status") == "failed" and last["trigger"] != "mistake"
        if row["state"] == "broken" or (has_failed and row["state"] in ("active", "waiting")):
            lines.append(f"{row['profile']}/{row['name']}: {_detail_lines(row)[-1]}")
    none = ["None is due. `vaultos job list` shows them all."] if rows else []
    return StatusSection(rows, lines or none)


async def _run(vault: Vault, config: Config, name: str, profile: str | None) -> "Run":
    from vaultos.gateway.services import open_services
    from vaultos.jobs.claims import finish_abandoned
    from vaultos.jobs.runner import start_job

    find_job(vault, name, profile)  # a wrong name fails before anything slow starts
    with open_services(vault, config) as services:
        finish_abandoned(services)
        if not (task := await start_job(services, name, profile=profile, trigger="manual")):
            raise VaultosError("The run could not be claimed. Try again.")
        return await task


def _show_addresses(job: Job) -> None:
    echo_err("\n  ".join([f"Each time '{job.name}' runs, it may fetch:", *job.addresses]))


def _take_first_look(vault: Vault, config: Config, job: Job) -> None:
    from vaultos.jobs.pages import take_first_look

    for problem in asyncio.run(take_first_look(vault, config, job)):
        warn(problem)


def _set_enabled(
    name: str, profile: str | None, on: bool, as_json: bool, vault_path: Path | None
) -> None:
    vault, config = open_vault(vault_path)
    job = find_job(vault, name, profile)
    turn = Turn(f"job {'resume' if on else 'pause'} {job.name}", "command")
    Journal(vault, config).perform(lambda: plan_set_enabled(vault, job, on), turn)
    _show(vault, config, job.path, as_json)


def _show(vault: Vault, config: Config, path: str, as_json: bool) -> None:
    row = describe(vault, config, deliveries(vault, config), read_job(vault, path))
    if as_json:
        print_json(row)
    else:
        echo(_summary_line(row))
    if row["problem"]:
        warn(row["problem"])
    elif row["state"] == "active":
        if (row["device"] or config.device).casefold() != config.device.casefold():
            echo_err(f"It runs on '{row['device']}', while `vaultos serve` runs there.")
        elif not ServeProcess(config, vault.root).find_running():
            echo_err("Jobs run only while `vaultos serve` does, and it is not running.")
        names_no_gateway = [target.lower() for target in row["deliver"]] in ([OWNER], [EVERYWHERE])
        if (
            names_no_gateway
            and not row["reminder"]
            and not Delivery(vault, config, row["profile"]).targets()
        ):
            cause = "No gateway is set up"
            if gateways_of(config, vault):
                cause = f"No gateway has '{row['profile']}' in its 'profiles' in config.toml"
            echo_err(f"{cause}, so look for its replies under Runs in {AGENT}/Home.")


def _summary_line(row: dict[str, Any]) -> str:
    triggers = [row["schedule"], *(f"new notes in {folder}" for folder in row["watch"])]
    triggers += [f"changes in {page}" for page in row["pages"]]
    state = f"next {_short_time(row['next'])}" if row["next"] else row["state"]
    when = "; ".join(filter(None, triggers)) or ("" if row["problem"] else "on request")
    return "  ".join(filter(None, [f"{row['profile']}/{row['name']}", state, when and f"({when})"]))


def _detail_lines(row: dict[str, Any]) -> list[str]:
    runs = [run for run in row["runs"] if run["trigger"] != "mistake"][:1]
    lines = [f"{run['status']} {_short_time(run['time'])}: {run['summary']}" for run in runs]
    lines = [" ".join(row["reminder"].split()), *lines] if row["reminder"] else lines
    if row["not_allowed"] and not row["problem"]:
        lines.insert(0, how_to_grant(Job(row["path"]), row["not_allowed"]))
    return lines + ([row["problem"]] if row["problem"] else [])


def _short_time(time: str) -> str:
    return time[:16].replace("T", " ")
