"""Claims, pauses and finishes runs, so that none is repeated or lost, whenever the process dies."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from filelock import BaseFileLock, FileLock, Timeout

from vaultos.config.files import discard_lock, sweep_locks
from vaultos.config.folders import make_private_folder
from vaultos.errors import VaultosError
from vaultos.jobs.cards import WITHDRAWN, CardRun
from vaultos.jobs.delivery import deliver_locally, deliver_to_targets, report_failure
from vaultos.jobs.job import OWNER, Job, iso_time, plan_set_enabled
from vaultos.jobs.pages import mark_reported
from vaultos.jobs.progress import Progress
from vaultos.jobs.questions import WaitingQuestion, WaitingQuestions
from vaultos.jobs.runs import Run, Runs, Status
from vaultos.jobs.services import Services
from vaultos.tools.approval.proposals import Proposals
from vaultos.tools.notes.board import CardOutcome
from vaultos.vault import paths
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.syntax.active_content import sanitize
from vaultos.vault.syntax.kanban import BLOCKED

log = logging.getLogger(__name__)

STOPPED = "vaultos stopped while it ran. It may have done part of its work."
MAX_REMINDER_LENGTH = 1000  # characters of a prompt that are sent if its job did not run

_DELAYED = "This reminder is late: vaultos stopped when it was due."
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
    is_quiet: bool = False  # it found no change in its pages, which report their own failures
    ends_job: bool = False  # the job's purpose is met, so it is switched off

    @property
    def for_card(self) -> CardOutcome:
        outcome = CardOutcome.of(self.text, self.session)
        has_failed = self.status == "failed"
        return replace(outcome, stage=BLOCKED, reason=self.summary) if has_failed else outcome

    @property
    def is_idle(self) -> bool:
        """Whether there was nothing for a model to do. Any other run that succeeds has a reply."""
        return self.is_quiet or (self.status == "ran" and not self.text)


def reminder_outcome(text: str, remarks: Sequence[str] = ()) -> Outcome:
    return Outcome("ran", "", "\n".join([f"Reminder: {text}", *remarks]), is_news=True)


class Claim:
    """The exclusive right to carry out one run.

    Its lock shows that a process is working on the run. Its record in the device's database says
    what is left to do if that process dies, or when the run has waited.
    """

    def __init__(
        self,
        services: Services,
        job: Job,
        path: str,
        progress: Progress,
        lock: BaseFileLock | None = None,
    ) -> None:
        self.services, self.job, self.path, self.progress = services, job, path, progress
        self.card = CardRun(services, job.profile, progress.card) if progress.card else None
        self.outcome: Outcome | None = None  # as stored, until it has been delivered
        self.needs_retry = False  # a page could not be checked, and may be readable soon
        self._lock = lock
        # A reminder should get through even when no model does.
        self.reminder = job.prompt[:MAX_REMINDER_LENGTH] if job.schedule.once else ""
        if job.is_reminder:
            self.reminder = job.prompt

    @property
    def subject(self) -> str:
        """What the owner knows the run as, to begin a sentence with."""
        return f"The card '{self.card.title}'" if self.card else f"The job '{self.job.name}'"

    def acquire(self) -> bool:
        """Take the run's lock. Return False if a process is working on it."""
        self._lock = try_lock(self.services, self.path)
        return bool(self._lock)

    def finish(self, outcome: Outcome) -> Run:
        """Deliver the outcome and complete the run's entry. Each step is safe to repeat."""
        self.save(outcome)
        if outcome.status == "waiting":
            return self._pause(outcome)
        self._withdraw_question()
        outcome = self._end_job(outcome) if outcome.ends_job else outcome
        if self.card and outcome.summary == WITHDRAWN:
            self.card.add_event("stopped", f"{self.path}:finished")
        elif self.card:
            self.card.finish(outcome.for_card, f"{self.path}:finished")
        job, vault, config = self.job, self.services.vault, self.services.config
        sent: list[str] = []
        if outcome.is_news:
            origin = outcome.outside, outcome.sources, outcome.session
            sent, problems = deliver_to_targets(
                self.services, job, self._news(outcome), self.path, *origin
            )
            if (job.is_reminder or self.progress.pages) and job.deliver and not sent:
                problems += deliver_locally(self.services, job, outcome.text, self.path)
            if problems and outcome.status == "ran":
                summary = f"Its result could not be delivered. {problems[0]}"
                outcome = replace(outcome, status="failed", summary=summary)
        if (outcome.status == "ran" and not outcome.is_idle) or sent:
            mark_reported(self.services, self.progress.pages)
        if outcome.status == "failed" and not outcome.is_quiet:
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
        job, self.outcome = self.job, outcome
        about: dict[str, object] = {
            "job": job.path,
            "deliver": job.deliver,
            "reminder": self.reminder,
        }
        about["progress"] = msgspec.to_builtins(self.progress)
        about["is_reminder"] = job.is_reminder
        self.services.state(_UNFINISHED).set(
            self.path, {**about, "outcome": outcome and asdict(outcome)}
        )

    def release(self) -> None:
        if self._lock:
            discard_lock(self._lock)

    def reject_proposal(self, asked: WaitingQuestion, status: str = "rejected") -> None:
        with suppress(VaultosError):  # it has been decided already
            Proposals(self.services.vault, self.services.config).reject(asked.proposal, status)

    def _pause(self, outcome: Outcome) -> Run:
        """Tell the owner what the run waits for, and show that in its entry and on its card."""
        services, job = self.services, self.job
        if asked := WaitingQuestions(services.store).of_run(self.path):
            key, buttons = asked.key, [each[:2] for each in asked.question.buttons]
            services.delivery(job.profile).ask(asked.message, key, buttons)
        else:
            key = f"{self.path}:budget:{self.progress.budget_waits}"
            text = f"{self.subject} {outcome.summary}"
            deliver_to_targets(services, replace(job, deliver=(OWNER,)), text, key)
        if self.card:
            self.card.add_event(outcome.summary, key)
        runs = Runs(services.vault, job)
        runs.finish(self.path, "waiting", {"summary": f"It {outcome.summary}"}, "")
        self.save(None)
        return runs.read(self.path)

    def _withdraw_question(self) -> None:
        questions = WaitingQuestions(self.services.store)
        if asked := questions.of_run(self.path):
            if asked.proposal:
                self.reject_proposal(asked)
            questions.remove(self.path)

    def _end_job(self, outcome: Outcome) -> Outcome:
        """Switch the job off. The owner is always told, as a page could have asked for this."""
        vault, job = self.services.vault, self.job
        said = f"{self.subject} has met its purpose, and is switched off. "
        said += f'`vaultos job resume "{job.profile}/{job.name}"` undoes that.'
        try:
            Journal(vault, self.services.config).perform(
                lambda: plan_set_enabled(vault, job, False),
                Turn(f"End the job {job.name}", "job", job.profile),
                f"{self.path}:ended",
            )
        except VaultosError as error:
            said = f"{self.subject} has met its purpose, but could not be switched off. {error}"
        text = f"{outcome.text}\n\n{said}" if outcome.is_news else said
        return replace(outcome, summary="", text=text, is_news=True)

    def _news(self, outcome: Outcome) -> str:
        if not self.card:
            return outcome.text
        return f"{self.subject} is {outcome.for_card.stage.lower()}.\n\n{outcome.text}"

    def _failure_text(self, outcome: Outcome) -> str:
        verb = "has stopped" if self.card else "failed"
        text = f"{self.subject} {verb}. {outcome.summary}"
        return text + (f"\n\nIt was to do this:\n{self.reminder}" if self.reminder else "")


def claim(
    services: Services,
    job: Job,
    when: datetime,
    trigger: str,
    key: str = "",
    progress: Progress | None = None,
    link: str = "",
) -> Claim | None:
    """Claim a run by creating its entry. Return None if this slot or key was claimed before.

    The entry names `link` in place of the job's note.
    """
    runs = Runs(services.vault, job)
    with (claiming := lock_for(services, "claiming")):
        sweep_locks(Path(claiming.lock_file).parent)
        path = runs.path_for(when, trigger, key)
        claimed = Claim(services, job, path, progress or Progress())
        if services.vault.can_read(path) or not claimed.acquire():
            return None
        try:
            claimed.save(None)
            values = {
                "time": iso_time(job, when),
                "trigger": trigger,
                "device": services.config.device,
            }
            if runs.add(path, "running", {**values, "job": link} if link else values):
                return claimed
            services.state(_UNFINISHED).delete(path)
        except BaseException:
            claimed.release()
            raise
        claimed.release()
        return None


def unfinished_runs(services: Services) -> list[Claim]:
    """Return this device's unfinished runs as they are stored, without taking their locks."""
    records = services.state(_UNFINISHED).all()
    return [_from_record(services, path, saved) for path, saved in records.items()]


def is_running(services: Services, job: Job) -> bool:
    """Whether a process is working on a run of this job. One that waits for the owner is not."""
    for run in unfinished_runs(services):
        if run.job.path == job.path and not run.progress.waits_for:
            if not run.acquire():
                return True
            run.release()
    return False


def unattended_runs(services: Services) -> Iterator[Claim]:
    """Claim each unfinished run that no process is working on. The caller releases it."""
    state = services.state(_UNFINISHED)
    for path in state.all():
        if lock := try_lock(services, path):
            if saved := state.get(path):  # read under the lock, as it may have just ended
                yield _from_record(services, path, saved, lock)
            else:
                discard_lock(lock)


def finish_abandoned(services: Services) -> None:
    """Finish the runs whose process died, or that could not be recorded.

    One that can go on is left for the scheduler.
    """
    for found in unattended_runs(services):
        try:
            if found.outcome:
                found.finish(found.outcome)
            elif found.progress.resumes and found.progress.checkpoint:
                continue
            elif not services.vault.can_read(found.path):  # its claim was never completed
                services.state(_UNFINISHED).delete(found.path)
            elif found.job.is_reminder and found.reminder:
                found.finish(reminder_outcome(found.reminder, [_DELAYED]))
            elif not found.progress.resumes:
                found.finish(Outcome("failed", STOPPED))
        except VaultosError as error:
            log.warning("%s cannot be finished yet: %s", found.path, error)
        finally:
            found.release()


def _from_record(
    services: Services, path: str, saved: dict[str, Any], lock: BaseFileLock | None = None
) -> Claim:
    job = Job(
        saved["job"], deliver=tuple(saved["deliver"]), is_reminder=saved.get("is_reminder", False)
    )
    progress = msgspec.convert(saved.get("progress", {}), Progress)
    found = Claim(services, job, path, progress, lock)
    found.reminder = saved["reminder"]
    found.outcome = saved["outcome"] and Outcome(**saved["outcome"])
    return found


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
