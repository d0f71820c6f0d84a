"""Claims and finishes runs, so that none is repeated or lost, whenever the process dies."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from vaultos.config.files import discard_lock, sweep_locks
from vaultos.config.folders import make_private_folder
from vaultos.errors import VaultosError
from vaultos.jobs.delivery import deliver_to_targets, report_failure
from vaultos.jobs.job import Job, iso_time
from vaultos.jobs.runs import Run, Runs, Status
from vaultos.jobs.services import Services
from vaultos.vault import paths
from vaultos.vault.syntax.active_content import sanitize

log = logging.getLogger(__name__)

STOPPED = "vaultos stopped while it ran. It may have done part of its work."
MAX_REMINDER_LENGTH = 1000  # characters of a prompt that are sent if its job did not run

_UNFINISHED = "job-runs"
_MAX_SUMMARY_LENGTH = 300


@dataclass(frozen=True)
class Outcome:
    """The result of a run. The field names are stored."""

    status: Status
    summary: str = ""  # for a failure, its cause
    text: str = ""
    is_news: bool = False  # whether the text is delivered
    session: str = ""
    written: list[str] = field(default_factory=list)
    outside: bool = False  # whether the run read outside text
    sources: list[str] = field(default_factory=list)  # the notes that its text may draw on

    @property
    def is_idle(self) -> bool:
        """Whether the job's query found nothing. Any other run that succeeds has a reply."""
        return self.status == "ran" and not self.text


class Claim:
    """The exclusive right to carry out one run.

    Its lock shows that a process is working on the run. Its record in the device's database says
    what is left to do if that process dies.
    """

    def __init__(self, services: Services, job: Job, path: str, lock: BaseFileLock) -> None:
        self.services, self.job, self.path, self._lock = services, job, path, lock
        # A reminder should get through even when no model does.
        self.reminder = job.prompt[:MAX_REMINDER_LENGTH] if job.schedule.once else ""

    def finish(self, outcome: Outcome) -> Run:
        """Deliver the outcome and complete the run's entry. Each step is safe to repeat."""
        self.save(outcome)
        job, vault, config = self.job, self.services.vault, self.services.config
        sent: list[str] = []
        if outcome.is_news:
            origin = outcome.outside, outcome.sources
            sent, problems = deliver_to_targets(
                self.services, job, outcome.text, self.path, *origin
            )
            if problems and outcome.status == "ran":
                summary = f"Its result could not be delivered. {problems[0]}"
                outcome = replace(outcome, status="failed", summary=summary)
        if outcome.status == "failed":
            reported = report_failure(
                self.services, job, self._failure_text(outcome), f"{self.path}:failed"
            )
            sent = list(dict.fromkeys(sent + reported))
        summary = " ".join(config.redact(outcome.summary or outcome.text).split())
        summary = sanitize(summary, keeps_code=False)  # plugins draw a property as Markdown
        values = {
            "summary": summary[:_MAX_SUMMARY_LENGTH] + "…" * bool(summary[_MAX_SUMMARY_LENGTH:]),
            "delivered": sent,
            "session": outcome.session and f"[[{paths.without_md(outcome.session)}]]",
        }
        runs, text = Runs(vault, job), config.redact(outcome.text)
        runs.finish(self.path, outcome.status, {k: v for k, v in values.items() if v}, text)
        self.services.state(_UNFINISHED).delete(self.path)
        return runs.read(self.path)

    def save(self, outcome: Outcome | None) -> None:
        """Store what `finish_abandoned` needs to finish this run."""
        job = self.job
        about = {"job": job.path, "deliver": job.deliver, "reminder": self.reminder}
        self.services.state(_UNFINISHED).set(
            self.path, {**about, "outcome": outcome and asdict(outcome)}
        )

    def release(self) -> None:
        discard_lock(self._lock)

    def _failure_text(self, outcome: Outcome) -> str:
        text = f"The job '{self.job.name}' failed. {outcome.summary}"
        return text + (f"\n\nIt was to do this:\n{self.reminder}" if self.reminder else "")


def claim(
    services: Services, job: Job, when: datetime, trigger: str, key: str = ""
) -> Claim | None:
    """Claim a run by creating its entry. Return None if this slot or key was claimed before."""
    runs = Runs(services.vault, job)
    with (claiming := lock_for(services, "claiming")):
        sweep_locks(Path(claiming.lock_file).parent)
        path = runs.path_for(when, trigger, key)
        if services.vault.can_read(path) or not (lock := try_lock(services, path)):
            return None
        claimed = Claim(services, job, path, lock)
        try:
            claimed.save(None)
            values = {
                "time": iso_time(job, when),
                "trigger": trigger,
                "device": services.config.device,
            }
            if runs.add(path, "running", values):
                return claimed
            services.state(_UNFINISHED).delete(path)
        except BaseException:
            claimed.release()
            raise
        claimed.release()
        return None


def finish_abandoned(services: Services) -> None:
    """Finish the runs whose process died, or that could not be recorded."""
    state = services.state(_UNFINISHED)
    for path in state.all():
        if not (lock := try_lock(services, path)):
            continue
        try:
            saved = state.get(path)
            if saved and (saved["outcome"] or services.vault.can_read(path)):
                found = Claim(
                    services, Job(saved["job"], deliver=tuple(saved["deliver"])), path, lock
                )
                found.reminder = saved["reminder"]
                outcome = Outcome(**saved["outcome"] or {"status": "failed", "summary": STOPPED})
                found.finish(outcome)
            state.delete(path)
        except VaultosError as error:
            log.warning("%s cannot be finished yet: %s", path, error)
        finally:
            discard_lock(lock)


def lock_for(services: Services, name: str) -> BaseFileLock:
    folder = make_private_folder(services.store.file.parent / "job-locks")
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:24]
    return FileLock(folder / f"{digest}.lock", thread_local=False)


def try_lock(services: Services, name: str) -> BaseFileLock | None:
    lock = lock_for(services, name)
    with suppress(Timeout):
        lock.acquire(blocking=False)
        return lock
    return None
