"""Decides which of the runs that wait, or that a stop cut off, can go on now."""

import logging
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from vaultos.errors import Forbidden, NotFound, VaultosError
from vaultos.jobs.cards import WITHDRAWN, digest_of
from vaultos.jobs.claims import Claim, Outcome, unattended_runs
from vaultos.jobs.delivery import deliver_to_targets, validate_job
from vaultos.jobs.job import OWNER, Job, evicted_part, job_paths, read_job
from vaultos.jobs.owner import is_settled
from vaultos.jobs.questions import WaitingQuestions
from vaultos.jobs.services import Services
from vaultos.profiles.profile import load_profile
from vaultos.providers.spend import Spend
from vaultos.tools.approval.proposals import Proposals
from vaultos.vault import icloud
from vaultos.vault.settings import local_zone

log = logging.getLogger(__name__)

_JOB_WITHDRAWN = "It was paused or deleted while this run waited. Part of its work may be done."
_NO_BOARD = "Its board is missing or blank. It goes on when the board is back."


def claim_resumable(
    services: Services, busy: set[str], now: datetime, may_expire: bool
) -> list[Claim]:
    """Claim the runs that can go on, and end those that the owner has called off.

    `busy` holds the jobs that are running, and gains those that are returned. Unless `may_expire`,
    a question stays open past its time.
    """
    claims = []
    for claimed in unattended_runs(services):
        try:
            if _can_go_on(claimed, now, may_expire) and claimed.job.path not in busy:
                busy.add(claimed.job.path)
                claims.append(claimed)
        except (VaultosError, OSError) as error:  # as with a mistake in SOUL.md, until it is mended
            log.debug("%s cannot go on yet: %s", claimed.path, error)
        finally:
            if claimed not in claims:
                claimed.release()
    return claims


def _can_go_on(claimed: Claim, now: datetime, may_expire: bool) -> bool:
    progress = claimed.progress
    if claimed.outcome or not progress.resumes:
        return False
    try:
        _check_downloaded(claimed)
    except icloud.Evicted as error:
        _report_hold_up(claimed, str(error))
        return False
    card_status = claimed.card.status() if claimed.card else None
    if card_status == "withdrawn":
        claimed.finish(Outcome("failed", WITHDRAWN))
        return False
    job = claimed.card.as_job() if claimed.card else _current_job(claimed)
    if not job or (progress.was_enabled and not job.enabled):
        claimed.finish(Outcome("failed", _JOB_WITHDRAWN))
        return False
    if job.problem:
        return False
    claimed.job = job
    if not _is_wait_over(claimed, now, may_expire):
        return False
    if card_status == "no board":
        _report_hold_up(claimed, _NO_BOARD)
        return False
    return True


def _is_wait_over(claimed: Claim, now: datetime, may_expire: bool) -> bool:
    services, progress = claimed.services, claimed.progress
    profile = load_profile(services.vault, services.config, claimed.job.profile)
    if progress.waits_for == "budget":
        today = now.astimezone(local_zone(services.vault)).date()
        spend = Spend(services.config, services.root)
        return not spend.has_reached(profile.daily_budget_usd, today, profile.name)
    return progress.waits_for != "answer" or is_settled(claimed, now.timestamp(), may_expire)


def _report_hold_up(claimed: Claim, why: str) -> None:
    text, key = f"{claimed.subject} cannot go on yet. {why}", f"{claimed.path}:{why}"
    deliver_to_targets(claimed.services, replace(claimed.job, deliver=(OWNER,)), text, key)


def _check_downloaded(claimed: Claim) -> None:
    """Raise Evicted if iCloud has taken a file that the run needs, which would seem deleted."""
    services, vault = claimed.services, claimed.services.vault
    transcript = claimed.progress.checkpoint.get("mark", {}).get("session", "")
    for path in (evicted_part(vault, claimed.job.path), claimed.path, transcript):
        icloud.check_downloaded(vault, path)
    asked = WaitingQuestions(services.store).of_run(claimed.path)
    with suppress(NotFound, Forbidden):  # what is really gone is dealt with later
        if claimed.card:
            claimed.card.board()
        if asked and asked.proposal:
            icloud.check_downloaded(
                vault, Proposals(vault, services.config).find(asked.proposal).path
            )


def _current_job(claimed: Claim) -> Job | None:
    """Return the run's job as its note is now, even under a new name. None if it is gone."""
    services, vault = claimed.services, claimed.services.vault
    present = job_paths(vault, claimed.job.profile)
    if claimed.job.path in present:
        job = read_job(vault, claimed.job.path)
    else:
        jobs = (read_job(vault, path) for path in present)
        same = [job for job in jobs if digest_of(job.prompt) == claimed.progress.prompt_digest]
        if len(same) != 1:
            return None
        job = same[0]
    return validate_job(vault, services.config, services.delivery, job)
