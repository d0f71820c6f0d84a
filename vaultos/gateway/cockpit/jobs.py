"""The routes for a profile's jobs and their runs."""

import asyncio
from contextlib import suppress

from vaultos.errors import VaultosError
from vaultos.gateway.cockpit.context import Json, RequestContext
from vaultos.gateway.serve.process import ServeProcess
from vaultos.jobs.claims import finish_abandoned
from vaultos.jobs.job import find_job, plan_set_enabled
from vaultos.jobs.listing import list_jobs
from vaultos.jobs.runner import start_job
from vaultos.jobs.runs import Run
from vaultos.vault.journal import Journal, Turn

_MAX_RUNS = 10


def listing(context: RequestContext) -> Json:
    rows = list_jobs(
        context.services.vault,
        context.config,
        context.services.delivery,
        context.profile.name,
        _MAX_RUNS,
    )
    jobs = [_job_json(context, row) for row in rows if context.vault.can_read(row["path"])]
    return {
        "jobs": jobs,
        "serving": bool(ServeProcess(context.config, context.services.root).find_running()),
    }


def set_enabled(context: RequestContext) -> Json:
    vault, on = context.services.vault, context.parameters.get("enabled") is True
    job = find_job(vault, context.vault.find(context.text("path")), context.profile.name)
    turn = Turn(f"job {'resume' if on else 'pause'} {job.name}", "command", context.profile.name)
    Journal(vault, context.config).perform(lambda: plan_set_enabled(vault, job, on), turn)
    return {}


async def run(running: set[asyncio.Task[Run]], context: RequestContext) -> Json:
    """Start a job. The run goes on after the response, and is kept in `running` meanwhile."""
    path = await asyncio.to_thread(lambda: context.vault.find(context.text("path")))
    await asyncio.to_thread(finish_abandoned, context.services)
    if task := await start_job(
        context.services, path, profile=context.profile.name, trigger="manual"
    ):
        running.add(task)
        task.add_done_callback(running.discard)
    return {}


def _is_private(context: RequestContext, path: str) -> bool:
    """Whether a run's entry is private. It is read unscoped, as no profile can read a record."""
    try:
        return context.services.vault.read(path).private
    except VaultosError:  # it has just gone
        return True


def _job_json(context: RequestContext, row: Json) -> Json:
    runs = [
        {
            **run,
            "summary": context.config.redact(run["summary"]),
            "text": context.markdown(run["text"]),
        }
        for run in row["runs"]
        if not _is_private(context, run["path"])
    ]
    prompt = ""
    with suppress(VaultosError):  # its `problem` says why
        prompt = context.vault.read(row["path"]).body
    return {
        **row,
        **context.links.note_link(row["path"]),
        "runs": runs,
        "prompt": context.markdown(prompt),
    }
