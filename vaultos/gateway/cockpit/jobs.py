"""The routes for a profile's jobs and their runs."""

import asyncio
from contextlib import suppress
from dataclasses import asdict

from vaultos.errors import Conflict, Forbidden, VaultosError
from vaultos.gateway.cockpit.context import Json, RequestContext, is_private
from vaultos.gateway.markdown import spoken_blocks
from vaultos.gateway.serve.process import ServeProcess
from vaultos.jobs.claims import finish_abandoned, is_running
from vaultos.jobs.editing import form_of, version_of
from vaultos.jobs.grants import grant_written, not_granted
from vaultos.jobs.job import Job, find_job, parse_job, plan_set_enabled
from vaultos.jobs.listing import list_jobs
from vaultos.jobs.pages import take_first_look
from vaultos.jobs.runner import start_job
from vaultos.jobs.runs import Run, Runs
from vaultos.vault.journal import Journal, Turn

_MAX_RUNS = 10
_OPENING_LENGTH = 400  # characters


def listing(context: RequestContext) -> Json:
    rows = list_jobs(
        context.services.vault,
        context.config,
        context.services.delivery,
        context.profile.name,
        _MAX_RUNS,
    )
    jobs = [_job_json(context, row) for row in rows if context.vault.can_read(row["path"])]
    return {"jobs": jobs, "serving": is_serving(context), "owner": context.is_owner}


def set_enabled(context: RequestContext) -> Json:
    vault, job = context.services.vault, chosen_job(context)
    on = context.parameters.get("enabled") is True
    if on:
        context.limits.check_job(job)
    turn = Turn(f"job {'resume' if on else 'pause'} {job.name}", "command", context.profile.name)
    Journal(vault, context.config).perform(lambda: plan_set_enabled(vault, job, on), turn)
    return {}


async def run(running: set[asyncio.Task[Run]], context: RequestContext) -> Json:
    """Start a job, unless it is running, or a request with the same `run_key` has started it.

    The run goes on after the response, and is kept in `running` meanwhile.
    """
    services, job = context.services, await asyncio.to_thread(chosen_job, context)
    await asyncio.to_thread(context.limits.check_job, job)
    # Before the check, so that requests which pass it together have the same key.
    runs = Runs(context.vault, job)
    key = context.text("run_key") or (await asyncio.to_thread(runs.tally)).digest
    await asyncio.to_thread(finish_abandoned, services)
    if await asyncio.to_thread(is_running, services, job):
        return {"started": False}
    if task := await start_job(services, job.path, key, profile=job.profile, trigger="manual"):
        running.add(task)
        task.add_done_callback(running.discard)
    return {"started": bool(task)}


async def allow(context: RequestContext) -> Json:
    """Let a job fetch the addresses that it names, if those are the ones that the page showed."""

    def grant() -> Job:
        job = chosen_job(context)
        if not context.is_owner:
            raise Forbidden("This key may not allow addresses. Run `vaultos job allow`.")
        shown = list(map(config.redact, not_granted(vault, config, job)))
        if job.problem or context.parameters.get("addresses") != shown:
            raise Conflict("The job has changed since. Look at its addresses again.")
        return grant_written(vault, config, job)

    vault, config = await asyncio.to_thread(lambda: (context.services.vault, context.config))
    problems = await take_first_look(vault, config, await asyncio.to_thread(grant))
    return {"problems": list(map(config.redact, problems))}


def chosen_job(context: RequestContext) -> Job:
    """The profile's job at `path`."""
    path = context.vault.find(context.text("path"))
    return find_job(context.services.vault, path, context.profile.name)


def is_serving(context: RequestContext) -> bool:
    return bool(ServeProcess(context.config, context.services.root).find_running())


def _run_json(context: RequestContext, run: Json) -> Json:
    """Describe a run. A result is summed up by its opening words, without their markup."""
    summary, text = (context.config.redact(run[name]) for name in ("summary", "text"))
    opening = " ".join(spoken_blocks(text[:_OPENING_LENGTH])) if run["status"] == "ran" else ""
    return {**run, "summary": opening or summary, "text": context.markdown(run["text"])}


def _job_json(context: RequestContext, row: Json) -> Json:
    redact, tally = context.config.redact, Runs(context.vault, Job(row["path"])).tally()
    shown = (run for run in row["runs"] if not is_private(context.vault, run["path"]))
    runs = [_run_json(context, run) for run in shown]
    prompt, form = "", None
    with suppress(VaultosError):  # its `problem` says why
        prompt = (note := context.vault.read(row["path"])).body
        if not context.limits.bars(parse_job(context.vault, note)):
            fields = asdict(form_of(context.vault, note))
            form = {name: redact(text) for name, text in fields.items()}
            form["version"] = version_of(note)
    return {
        **row,
        **context.links.note_link(row["path"]),
        **{name: list(map(redact, row[name])) for name in ("pages", "not_allowed")},
        "reminder": row["reminder"] and redact(row["reminder"]),
        "runs": runs,
        "run_count": tally.runs,
        "run_key": tally.digest,
        "prompt": context.markdown(prompt),
        "form": form,
    }
