"""Writing a job note, and switching one on or off."""

import re
from collections.abc import Mapping
from datetime import datetime

from vaultos.errors import ConfigError, UsageError
from vaultos.fields import Fields
from vaultos.jobs import times
from vaultos.jobs.job import Job, jobs_folder, parse_job
from vaultos.profiles.profile import Profile
from vaultos.vault import edits, paths
from vaultos.vault.edits.plan import Plan
from vaultos.vault.settings import local_zone, read_zone
from vaultos.vault.syntax import frontmatter
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault


def plan_job(
    vault: Vault, profile: Profile, name: str, prompt: str, values: Mapping[str, object]
) -> tuple[Plan, Job]:
    """A `schedule` such as `in 20m`, `tomorrow at 8` or `friday` becomes its date."""
    if not profile.in_vault:
        raise ConfigError("Jobs are kept in Agent/, which this vault lacks. Run `vaultos init`.")
    if not name.strip() or "/" in name:
        raise UsageError("Give the job a name, without a slash.")
    path = f"{jobs_folder(profile.name)}/{paths.with_md(name.strip())}"
    given = {key: value for key, value in values.items() if value not in (None, "", [])}
    fields = Fields(given, "The job")
    now = datetime.now(read_zone(fields) or local_zone(vault))
    if slot := times.from_now(fields.text("schedule"), now):
        given["schedule"] = _written(slot.astimezone(now.tzinfo))
    text = frontmatter.format_block({**given, "enabled": given.get("enabled", True)})
    text += f"{prompt.strip()}\n"
    job = parse_job(vault, Note(path, text))
    if job.problem:
        raise UsageError(job.problem.removeprefix(f"{path}: "))
    if job.schedule.rules and not job.schedule.after(now):
        raise UsageError(f"{job.schedule.text} has passed: it is {now:%A %Y-%m-%d %H:%M} now.")
    return edits.create(vault, path, text), job


def free_name(vault: Vault, profile: Profile, text: str) -> str:
    """From the text's first words."""
    stem = " ".join(re.findall(r"[^\W_]+", text[:200])[:7])[:50].strip()
    names = paths.numbered(stem, ending="")
    folder = jobs_folder(profile.name)
    return next(name for name in names if not vault.locate(f"{folder}/{name}.md").exists())


def plan_switch(vault: Vault, job: Job, enabled: bool) -> Plan:
    plan = edits.set_property(vault, job.path, "enabled", enabled)
    return Plan(f"{'Resume' if enabled else 'Pause'} the job {job.name}", plan.changes)


def _written(slot: datetime) -> str:
    """As Obsidian's date picker writes it, unless that would mean the hour before."""
    return slot.isoformat(timespec="minutes") if slot.fold else f"{slot:%Y-%m-%dT%H:%M}"
