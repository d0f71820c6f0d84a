"""The scheduler: the task of `serve` that reads jobs and boards, and starts what is due."""

import asyncio
import hashlib
import logging
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from vaultos.agent import tokens
from vaultos.agent.messages import Context
from vaultos.errors import Unreadable, VaultosError
from vaultos.jobs.boards import Boards
from vaultos.jobs.claims import MAX_REMINDER_LENGTH, Claim, Outcome, claim, finish_abandoned
from vaultos.jobs.delivery import record_asked_in, report_failure, validate_job, was_asked_in
from vaultos.jobs.job import (
    ON_TIME,
    DueSlots,
    Job,
    due_slots,
    evicted_part,
    iso_time,
    job_paths,
    read_job,
    readable_time,
)
from vaultos.jobs.questions import WaitingQuestions
from vaultos.jobs.resuming import claim_resumable
from vaultos.jobs.runner import run_claimed
from vaultos.jobs.runs import Runs
from vaultos.jobs.services import Services
from vaultos.profiles.profile import load_profile
from vaultos.runtime.failures import explain
from vaultos.threads import uninterrupted
from vaultos.vault import paths, sync_copies
from vaultos.vault.mount import is_missing
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

POLL_SECONDS = 15  # timers stand still while a computer sleeps, so the clock is read this often
ANSWER_POLL_SECONDS = 2.0  # any process may record an answer in the queue database
MISTAKE_SECONDS = 60  # a mistake is reported after this long, as Obsidian saves during typing
MAX_CONCURRENT = 4
RETRY_SECONDS = (300, 1800, 3 * 3600)  # before each further try of a page that could not be read
# No question expires this soon after waking, as an answer may be waiting for the network.
WAKING_TIME = timedelta(minutes=10)

_SLEEP_SECONDS = 120  # a longer gap between two ticks means that the computer slept
_SOON = timedelta(hours=1)  # a slot this near makes a retry needless
_SMALL_CORRECTION = timedelta(hours=3)  # a clock set back by this or less repeats no slot
_SYNC_DELAY = timedelta(hours=1)  # a reminder may arrive this long after its time, and still run
_SAVE_SECONDS = 600

# What the device stores about a job:
#   digest                 of its note, by which it is recognised after a rename
#   timing, known          its schedule, and since when the device has known that
#   cursor                 the time up to which its slots are accounted for
#   ahead                  after the clock was set far back, the time that it had reached
#   retries, retry_at      how often its pages were tried again since its slot, and when next
#   watch, seen            its watched folders, and the notes in them that are not new
#   mistake, since, told   its `problem`, when that appeared, and whether it was reported
JobState = dict[str, Any]

QUIET_TIME = timedelta(seconds=30)  # unchanged for this long, a note is no longer being typed
MAX_NOTES_PER_RUN = 10

_NOTE_TOKENS = 600

Listing = dict[str, str]  # each note's signature: its size and time, which a rename keeps


@dataclass(frozen=True)
class PendingRun:
    """A run that has been claimed, and is ready to be carried out."""

    claim: Claim
    context: list[Context]
    chain: frozenset[str] | None = None  # if notes started it: the jobs that led to them


async def run_scheduler(services: Services) -> None:
    """Start each job when it is due, until cancelled."""
    scheduler = Scheduler(services)
    async with asyncio.TaskGroup() as group:
        while True:
            for pending in await asyncio.to_thread(scheduler.tick, datetime.now(UTC)):
                group.create_task(scheduler.run(pending))
            await scheduler.sleep(scheduler.seconds_to_next_tick(datetime.now(UTC)))


class Scheduler:
    """Decides which jobs and cards are due, and which waiting runs can go on, and runs them.

    It reads no clock itself: the caller passes the time.
    """

    def __init__(self, services: Services) -> None:
        self._services = services
        self._job_states, self._scheduler_state = (
            services.state("jobs"),
            services.state("scheduler"),
        )
        self._last_tick: float = self._scheduler_state.get("looked", 0)
        self._awake_since: datetime | None = None
        self._busy: set[str] = set()
        self._to_retry: set[str] = set()  # jobs whose run has just failed to read a page
        self._new_notes: dict[str, NewNotes] = {}
        # Only one run for new notes goes at a time, since only its end shows which notes it wrote.
        self._is_watch_running = False
        self._next_slots: list[datetime] = []
        self._warned: set[str] = set()
        self._semaphore = asyncio.Semaphore(MAX_CONCURRENT)
        self._boards, self._questions = Boards(services), WaitingQuestions(services.store)
        self._answered: set[str] = set()  # questions whose answers the last tick has seen
        self._run_has_ended = False

    def tick(self, now: datetime) -> list[PendingRun]:
        """Claim what is due, and record what was missed. Pass each result to `run`."""
        vault, self._next_slots = self._services.vault, []
        self._answered, self._run_has_ended = self._answered_now(), False
        if is_missing(vault.root) or not vault.souls():  # forget nothing: they may come back
            return []
        if not self._awake_since or abs(now.timestamp() - self._last_tick) > _SLEEP_SECONDS:
            self._awake_since = now
        finish_abandoned(self._services)
        states, found, is_home = self._job_states.all(), job_paths(vault), self._is_home()
        may_expire = now - self._awake_since >= WAKING_TIME
        claims = claim_resumable(self._services, self._busy, now, may_expire)
        claims += self._boards.claim_next(self._busy, now) if is_home else []
        self._busy.update(each.job.path for each in claims)
        pending_runs = [PendingRun(each, []) for each in claims]
        missing = states.keys() - set(found)
        gone = {path: states[path] for path in missing if not evicted_part(vault, path)}
        renamed = {state["digest"]: path for path, state in gone.items()}
        for path in sorted(set(found) - self._busy):
            job = read_job(vault, path)
            if is_missing(vault.root):
                break
            digest = hashlib.sha256(
                repr((job.profile, job.prompt, job.schedule.text)).encode()
            ).hexdigest()
            old = "" if path in states else renamed.get(digest, "")
            state = {**states.get(old or path, {}), "digest": digest}
            try:
                if old:
                    follow_rename(self._services, old, path)
                if pending := self._tick_job(job, state, is_home, now):
                    self._busy.add(path)
                    pending_runs.append(pending)
                if state != states.get(path):
                    self._job_states.set(path, state)
                self._warned.discard(path)
            except Exception as error:  # the others go on, and this one is retried at the next tick
                self._report_error(job, error, now)
        if is_missing(vault.root):  # the vault disappeared during this tick
            return pending_runs
        for path in gone.keys() - self._busy:
            self._job_states.delete(path)
        self._last_tick = now.timestamp()
        if abs(self._last_tick - self._scheduler_state.get("looked", 0)) >= _SAVE_SECONDS:
            self._scheduler_state.set("looked", self._last_tick)
        return pending_runs

    def seconds_to_next_tick(self, now: datetime) -> float:
        waits = ((slot - now).total_seconds() for slot in self._next_slots)
        return max(min([POLL_SECONDS, *waits]), 0.01)

    async def sleep(self, seconds: float) -> None:
        """Sleep for that long, or until an answer comes or a run ends, which may free another."""
        clock = asyncio.get_running_loop().time
        end = clock() + seconds
        while (left := end - clock()) > 0:
            if self._run_has_ended or self._answered_now() - self._answered:
                return
            await asyncio.sleep(min(left, ANSWER_POLL_SECONDS))

    async def run(self, pending: PendingRun) -> None:
        job = pending.claim.job
        try:
            async with nullcontext() if job.is_reminder else self._semaphore:
                run, outcome = await run_claimed(pending.claim, pending.context)
            log.info("%s %s: %s", pending.claim.subject, run.status, run.path)
            if job.watch:
                self._record_writes(pending, outcome.written)
            if outcome.is_idle:
                await uninterrupted(Runs(self._services.vault, job).merge_idle, run.path)
        except Exception as error:
            log.warning("The run of '%s' is not recorded yet: %s", job.name, explain(error))
        finally:
            pending.claim.release()
            if pending.claim.needs_retry:
                self._to_retry.add(job.path)
            if pending.chain is not None:
                self._is_watch_running = False
            self._busy.discard(job.path)
            self._run_has_ended = True

    def _answered_now(self) -> set[str]:
        return {each.id for each in self._questions.all() if each.reply is not None}

    def _record_writes(self, pending: PendingRun, written: list[str]) -> None:
        """Record the notes that a run wrote, so that jobs cannot set each other off for ever."""
        own = pending.claim.job.path
        self._new_notes.setdefault(own, NewNotes()).written.update(written)
        if pending.chain is not None:
            for path, new_notes in list(self._new_notes.items()):
                if path in pending.chain:
                    new_notes.written.update(written)
                elif path != own:
                    new_notes.causes.update(dict.fromkeys(written, pending.chain | {own}))

    def _tick_job(
        self, job: Job, state: JobState, is_home: bool, now: datetime
    ) -> PendingRun | None:
        services = self._services
        is_ours = (
            job.device.casefold() == services.config.device.casefold() if job.device else is_home
        )
        if not (job.enabled and is_ours):
            for key in state.keys() - {"digest"}:
                del state[key]
            return None
        if not job.problem:
            self._update_cursor(job, state, now)
            self._plan_retry(job, state, now)
            has_more = job.watch or "retry_at" in state or job.schedule.after(_cursor(state))
            if job.schedule.rules and not has_more:
                return None  # it is done, so nothing in it can be wrong any more
        if (job := validate_job(services.vault, services.config, services.delivery, job)).problem:
            self._report_mistake(job, state, now)
            return None
        state.pop("mistake", None)
        self._next_slots += filter(None, [job.schedule.after(now)])
        return (
            self._claim_slot(job, state, now)
            or self._claim_retry(job, state, now)
            or self._claim_new_notes(job, state, now)
        )

    def _update_cursor(self, job: Job, state: JobState, now: datetime) -> None:
        """Set the time up to which a job's slots are accounted for.

        A schedule counts from when it was written or switched on.
        """
        timing = repr((job.schedule.rules, str(job.schedule.zone)))
        runs = Runs(self._services.vault, job)
        if state.get("timing") != timing:
            saved = self._services.vault.locate(job.path).stat().st_mtime
            state["timing"] = timing
            state["known"] = min(max(saved, self._last_tick), now.timestamp())
            state["cursor"] = state["known"]
            if once := job.schedule.once:  # a change of zone moves it, even after it has run
                state["cursor"] = once.timestamp() - (0 if runs.has_slot_in_any_zone(once) else 1)
        else:
            self._follow_clock(job, state, now)
        slot = job.schedule.after(_cursor(state))
        if slot and slot <= now and "ahead" not in state and (last := runs.last_slot(now)):
            # Another device may have run it.
            state["cursor"] = max(state["cursor"], last.timestamp())

    def _follow_clock(self, job: Job, state: JobState, now: datetime) -> None:
        """Open again the slots that a clock which was far ahead has used up.

        They close when it is back where it was, since it may be the earlier time that is wrong.
        """
        # A single date's cursor is ahead by design, until the clock has been there.
        was_reached = not job.schedule.once or state["cursor"] <= self._last_tick
        if was_reached and _cursor(state) > now + _SMALL_CORRECTION:
            state["ahead"] = max(state["cursor"], self._last_tick)
            state["cursor"] = state["known"] = now.timestamp()
        elif "ahead" in state and state["ahead"] <= now.timestamp():
            state["cursor"] = max(state["cursor"], state.pop("ahead"))

    def _claim_slot(self, job: Job, state: JobState, now: datetime) -> PendingRun | None:
        slots, once = due_slots(job, _cursor(state), now), job.schedule.once
        why = "vaultos was off or asleep, or the job was still running or had a mistake."
        if once and slots.run and (once + _SYNC_DELAY).timestamp() < state["known"]:
            slots = DueSlots([once], None)
            why = "Its date had passed when it was saved or switched on."
        if slots.missed:
            self._record_missed(job, slots.missed, why)
            state["cursor"] = slots.missed[-1].timestamp()
        if not slots.run:
            return None
        claimed = claim(self._services, job, slots.run, "schedule")
        if not claimed and "ahead" in state:  # its entry dates from the wrong clock
            claimed = claim(
                self._services, job, slots.run, "retry", f"{slots.run} {state['ahead']}"
            )
        state["cursor"] = slots.run.timestamp()
        state.pop("retries", None)
        state.pop("retry_at", None)
        what, due = "reminder" if job.is_reminder else "run", readable_time(job, slots.run)
        late = Context("notice", f"This {what} is late: it was due {due}.")
        return PendingRun(claimed, [late] * (now - slots.run > ON_TIME)) if claimed else None

    def _plan_retry(self, job: Job, state: JobState, now: datetime) -> None:
        if job.path not in self._to_retry:
            return
        self._to_retry.discard(job.path)
        tries, slot = state.get("retries", 0), job.schedule.after(now)
        if tries < len(RETRY_SECONDS) and not (slot and slot - now <= _SOON):
            state.update(retries=tries + 1, retry_at=now.timestamp() + RETRY_SECONDS[tries])

    def _claim_retry(self, job: Job, state: JobState, now: datetime) -> PendingRun | None:
        if (due := state.get("retry_at")) is None or now.timestamp() < due:
            return None
        is_wanted = job.pages and now - _cursor(state) <= job.catch_up
        claimed = claim(self._services, job, now, "retry", str(due)) if is_wanted else None
        del state["retry_at"]
        return PendingRun(claimed, []) if claimed else None

    def _record_missed(self, job: Job, missed: list[datetime], why: str) -> None:
        services, runs = self._services, Runs(self._services.vault, job)
        path = runs.path_for(missed[-1])
        if job.schedule.once:  # there is no next time
            text = f"The job '{job.name}', due {readable_time(job, missed[0])}, did not run. {why}"
            text += f"\n\nIt was to do this:\n{job.prompt[:MAX_REMINDER_LENGTH]}"
            report_failure(services, job, text, path)
        values = {"time": iso_time(job, missed[-1]), "trigger": "schedule", "summary": why}
        row = {"slots": len(missed), "since": iso_time(job, missed[0])} if missed[1:] else {}
        runs.add(path, "missed", {**values, **row, "device": services.config.device})

    def _claim_new_notes(self, job: Job, state: JobState, now: datetime) -> PendingRun | None:
        services = self._services
        notes, watch = _list_notes(services.vault, job.watch), sorted(map(str.lower, job.watch))
        if state.get("watch") != watch or not watch:  # what is there already is not new
            state["watch"], state["seen"] = watch, notes
            return None
        new_notes = self._new_notes.setdefault(job.path, NewNotes())
        if self._is_watch_running:
            return None
        vault = services.vault.scoped(
            load_profile(services.vault, services.config, job.profile).scope
        )
        seen, arrived = new_notes.take(vault, state["seen"], notes, now)
        key = repr([(path, notes[path]) for path in arrived])
        claimed = claim(services, job, now, "note", key) if arrived else None
        state["seen"] = seen
        if not claimed:
            return None
        context = [_note_context(vault, path) for path in arrived]
        self._is_watch_running = True
        return PendingRun(claimed, context, new_notes.chain_of(arrived))

    def _report_mistake(self, job: Job, state: JobState, now: datetime) -> None:
        """Report a mistake in a job's note once, after it has been there for a while."""
        if state.get("mistake") != job.problem:
            state.update(mistake=job.problem, since=now.timestamp(), told=False)
        if state["told"] or abs(now.timestamp() - state["since"]) < MISTAKE_SECONDS:
            return
        key = f"{state['since']} {job.problem}"
        if claimed := claim(self._services, replace(job, prompt=""), now, "mistake", key):
            try:
                claimed.finish(Outcome("failed", f"It waits until this is mended. {job.problem}"))
            finally:
                claimed.release()
        state["told"] = True

    def _report_error(self, job: Job, error: Exception, now: datetime) -> None:
        """Report, once, an error that keeps a slot from being claimed, such as a full disk."""
        if job.path not in self._warned:
            self._warned.add(job.path)
            text = f"The job '{job.name}' cannot start. {explain(error)}"
            with suppress(VaultosError):
                report_failure(self._services, job, text, f"{job.path}:{now}")

    def _is_home(self) -> bool:
        """Whether this is the home device.

        While Settings.md is broken the last answer holds, so that this device's jobs report that
        mistake.
        """
        with suppress(VaultosError):
            if (is_home := self._services.is_home()) != self._scheduler_state.get("is_home"):
                self._scheduler_state.set("is_home", is_home)
        return bool(self._scheduler_state.get("is_home"))


def follow_rename(services: Services, old: str, new: str) -> None:
    """Take along what the device keeps by a job's path.

    The scheduler does so for a job with the same words. Whoever also rewords one must call this.
    """
    vault, config, states = services.vault, services.config, services.state("jobs")
    for target in read_job(vault, new).deliver:
        if was_asked_in(vault, config, old, target):
            record_asked_in(vault, config, new, target)
    if state := states.get(old):
        states.set(new, state)


def _cursor(state: JobState) -> datetime:
    return datetime.fromtimestamp(state["cursor"], UTC)


def _list_notes(vault: Vault, folders: Iterable[str]) -> Listing:
    notes: Listing = {}
    for folder in folders:
        found = vault.scan(folder)
        if folder in found.unreadable:
            raise Unreadable(f"{folder} cannot be read: {found.unreadable[folder]}.")
        notes |= {path: f"{info.size} {info.mtime_ns}" for path, info in found.files.items()}
        # Like an empty note, an evicted one starts nothing, and stays seen if it was.
        notes |= {path: f"0 {path}" for path in found.evicted}
    return {
        path: signature
        for path, signature in notes.items()
        if paths.is_note(path) and not paths.is_within(path, paths.AGENT)
    }


class NewNotes:
    """The notes that have appeared in one job's watched folders, and that it has yet to run for."""

    def __init__(self) -> None:
        self.written: set[str] = set()  # by the job itself, or by one that it set off
        self.causes: dict[str, frozenset[str]] = {}  # for a note that other jobs wrote, those jobs
        self._since: dict[tuple[str, str], datetime] = {}

    def take(
        self, vault: Vault, seen: Listing, notes: Listing, now: datetime
    ) -> tuple[Listing, list[str]]:
        """Return what counts as seen from now on, and the notes to run for.

        `vault` must have the profile's scope.
        """
        renamed = {signature for path, signature in seen.items() if path not in notes}
        known = {
            path: signature
            for path, signature in notes.items()
            if path in seen or path in self.written or signature in renamed
        }
        self.written.clear()
        # Obsidian makes a note empty, and names and fills it later.
        filled = (
            (path, signature) for path, signature in notes.items() if not signature.startswith("0 ")
        )
        new = ((path, signature) for path, signature in filled if path not in known)
        self._since = {each: min(self._since.get(each, now), now) for each in new}
        quiet = sorted(
            path for (path, _), since in self._since.items() if now - since >= QUIET_TIME
        )
        arrived: list[str] = []
        for path in quiet:
            if len(arrived) < MAX_NOTES_PER_RUN:
                known[path] = notes[path]
                if vault.can_read(path) and not sync_copies.original_of(vault, path):
                    arrived.append(path)
        self.causes = {p: self.causes[p] for p, _ in self._since if p in self.causes}
        return known, arrived

    def chain_of(self, arrived: list[str]) -> frozenset[str]:
        """Return the jobs that led to all of these notes. This run must not start them again."""
        return frozenset.intersection(*(self.causes.get(path, frozenset()) for path in arrived))


def _note_context(vault: Vault, path: str) -> Context:
    try:
        text = tokens.clip(vault.read(path).text, _NOTE_TOKENS)
    except VaultosError as error:
        text = str(error)
    return Context("note", text, f"This new note started the run: {path}", (path,), outside=True)
