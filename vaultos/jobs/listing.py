"""Every job with its next slot and latest runs, as plain values. It changes nothing."""

from contextlib import closing, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.jobs.delivery import validate_job
from vaultos.jobs.grants import not_granted
from vaultos.jobs.job import Job, iso_time, job_paths, read_job
from vaultos.jobs.runs import Runs
from vaultos.jobs.services import DeliveryFactory
from vaultos.runtime.store import State, Store
from vaultos.vault.settings import read_settings
from vaultos.vault.vault import Vault


def list_jobs(
    vault: Vault,
    config: Config,
    deliveries: DeliveryFactory,
    profile: str | None = None,
    runs: int = 5,
) -> list[dict[str, Any]]:
    """Describe every job, the next to run first.

    It blocks, and shows all that the owner may see.
    """
    jobs = (read_job(vault, path) for path in job_paths(vault, profile))
    rows = [describe(vault, config, deliveries, job, runs) for job in jobs]
    never = datetime.max.replace(tzinfo=UTC)
    return sorted(rows, key=lambda r: datetime.fromisoformat(r["next"]) if r["next"] else never)


def describe(
    vault: Vault, config: Config, deliveries: DeliveryFactory, job: Job, runs: int = 5
) -> dict[str, Any]:
    """Describe a job and its latest runs.

    `state` is active, paused, broken, done (its one date is over) or waiting (it has no schedule).
    """
    now, entries = datetime.now(UTC), Runs(vault, job)
    slot, once = job.schedule.after(now), job.schedule.once
    if once and not slot and entries.last_slot(now) != once and not _is_past(vault, config, job):
        slot = once  # overdue: `serve` has not seen it yet
    is_done = bool(job.schedule.rules and not slot and not job.watch)
    job = job if is_done else validate_job(vault, config, deliveries, job)
    states = {"paused": not job.enabled, "broken": job.problem, "done": is_done}
    states |= {"active": slot or job.watch, "waiting": True}
    state = next(name for name, applies in states.items() if applies)
    device = job.device
    with suppress(VaultosError):
        device = device or read_settings(vault).text("home_device")
    return {
        "name": job.name,
        "profile": job.profile,
        "path": job.path,
        "state": state,
        "enabled": job.enabled,
        "schedule": job.schedule.text,
        "timezone": str(job.schedule.zone),
        "watch": list(job.watch),
        "pages": list(job.pages),
        "not_allowed": not_granted(vault, config, job),
        "reminder": job.prompt if job.is_reminder else None,
        "deliver": list(job.deliver),
        "device": device or None,
        "next": iso_time(job, slot) if slot and state == "active" else None,
        "problem": config.redact(job.problem) or None,
        "runs": [asdict(run) for run in entries.latest(runs)],
    }


def _is_past(vault: Vault, config: Config, job: Job) -> bool:
    """Whether the scheduler has been through all of its slots, though their entries are gone."""
    with closing(Store(config, vault.root)) as store:
        cursor = State(store, "task:jobs").get(job.path, {}).get("cursor", 0)
    return not job.schedule.after(datetime.fromtimestamp(cursor, UTC))
