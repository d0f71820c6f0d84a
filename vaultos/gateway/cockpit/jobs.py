"""A profile's jobs and their runs."""

import asyncio
from contextlib import suppress

from vaultos.errors import VaultosError
from vaultos.gateway.cockpit.context import Desk, Json
from vaultos.gateway.serve.process import Instance
from vaultos.jobs.claims import settle_abandoned
from vaultos.jobs.job import find_job, plan_switch
from vaultos.jobs.listing import list_jobs
from vaultos.jobs.runner import start_job
from vaultos.jobs.runs import Run
from vaultos.vault.journal import Journal, Turn

_RUNS = 10


def listing(desk: Desk) -> Json:
    rows = list_jobs(desk.hub.vault, desk.config, desk.hub.delivery, desk.profile.name, _RUNS)
    jobs = [_job(desk, row) for row in rows if desk.vault.can_read(row["path"])]
    return {"jobs": jobs, "serving": bool(Instance(desk.config, desk.hub.root).card())}


def switch(desk: Desk) -> Json:
    vault, on = desk.hub.vault, desk.given.get("enabled") is True
    job = find_job(vault, desk.vault.find(desk.text("path")), desk.profile.name)
    turn = Turn(f"job {'resume' if on else 'pause'} {job.name}", "command", desk.profile.name)
    Journal(vault, desk.config).perform(lambda: plan_switch(vault, job, on), turn)
    return {}


async def run(running: set[asyncio.Task[Run]], desk: Desk) -> Json:
    """The run goes on after this answers, and is in `running` meanwhile."""
    path = await asyncio.to_thread(lambda: desk.vault.find(desk.text("path")))
    await asyncio.to_thread(settle_abandoned, desk.hub)
    if task := await start_job(desk.hub, path, profile=desk.profile.name, trigger="manual"):
        running.add(task)
        task.add_done_callback(running.discard)
    return {}


def _is_private(desk: Desk, path: str) -> bool:
    """A run is a record, which no profile's view of the vault can read."""
    try:
        return desk.hub.vault.read(path).private
    except VaultosError:  # it has just gone
        return True


def _job(desk: Desk, row: Json) -> Json:
    runs = [
        {**run, "summary": desk.config.redact(run["summary"]), "text": desk.markdown(run["text"])}
        for run in row["runs"]
        if not _is_private(desk, run["path"])
    ]
    prompt = ""
    with suppress(VaultosError):  # its `problem` says why
        prompt = desk.vault.read(row["path"]).body
    return {**row, **desk.links.card(row["path"]), "runs": runs, "prompt": desk.markdown(prompt)}
