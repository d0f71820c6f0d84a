"""Keeps a restricted key from jobs that deliver to other people, or that may fetch addresses.

The owner allowed that for the job as they wrote it, so such a key may only pause one.
"""

from collections.abc import Iterable

from vaultos.errors import Forbidden
from vaultos.gateway.cockpit.context import RequestContext
from vaultos.jobs.grants import granted
from vaultos.jobs.job import OWNER, Job, parse_job, read_job
from vaultos.vault import paths
from vaultos.vault.edits.plan import Change
from vaultos.vault.syntax.note import Note


def is_off_limits(context: RequestContext, job: Job) -> bool:
    if context.is_owner:
        return False
    reaches_others = any(target.lower() != OWNER for target in job.deliver)
    return reaches_others or bool(granted(context.services.vault, context.config, job))


def check_job(context: RequestContext, job: Job) -> None:
    if is_off_limits(context, job):
        raise Forbidden(
            "This key may only pause a job that delivers to others, or that may fetch an address."
        )


def check_changes(context: RequestContext, changes: Iterable[Change]) -> None:
    """Check each job that these change: as it was, as it would be, and as it is now."""
    vault = context.services.vault
    for change in () if context.is_owner else changes:
        for path in {change.source, change.path}:
            if paths.profile_part(path)[1] != "jobs" or not paths.is_note(path):
                continue
            check_job(context, read_job(vault, path))
            for data in filter(None, (change.before, change.after)):
                check_job(context, parse_job(vault, Note(path, data.decode(errors="replace"))))
