"""The task of `serve` that looks at the job notes, and starts what is due."""

import asyncio
import hashlib
import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from vaultos.agent import tokens
from vaultos.agent.messages import Context
from vaultos.errors import Unreadable, VaultosError
from vaultos.jobs.claims import LONGEST_REMINDER, Claim, Outcome, claim, settle_abandoned
from vaultos.jobs.delivery import checked, tell_of_failure
from vaultos.jobs.hub import Hub
from vaultos.jobs.job import ON_TIME, Due, Job, due, in_words, job_paths, local, read_job
from vaultos.jobs.runner import perform
from vaultos.jobs.runs import NOTHING_FOUND, Runs
from vaultos.profiles.profile import load_profile
from vaultos.runtime.failures import explain
from vaultos.threads import uninterrupted
from vaultos.vault import paths, sync_copies
from vaultos.vault.mount import is_missing
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

LOOK_SECONDS = 15  # timers stand still while a computer sleeps, so the clock is read this often
MISTAKE_SECONDS = 60  # Obsidian saves a note at every pause in typing
AT_ONCE = 4

_SYNC_DELAY = timedelta(hours=1)  # a reminder may arrive this long after its time, and still run
_SAVE_SECONDS = 600

# What the device keeps of a job: `digest` of its note; `timing`, since when that is `known`, and
# the `cursor` up to which slots are accounted for; `watch` and the notes `seen`; a `mistake`.
Kept = dict[str, Any]

SETTLE = timedelta(seconds=30)  # unchanged for this long, a note is no longer being typed
MOST_IN_A_RUN = 10

_NOTE_TOKENS = 600

Listing = dict[str, str]  # each note's size and time, which a rename keeps


@dataclass(frozen=True)
class Start:
    claim: Claim
    context: list[Context]
    chain: frozenset[str] | None = None  # if notes started it: the jobs that led to them


async def keep_time(hub: Hub) -> None:
    scheduler = Scheduler(hub)
    async with asyncio.TaskGroup() as group:
        while True:
            for start in await asyncio.to_thread(scheduler.look, datetime.now(UTC)):
                group.create_task(scheduler.run(start))
            await asyncio.sleep(scheduler.pause(datetime.now(UTC)))


class Scheduler:
    """It reads no clock itself."""

    def __init__(self, hub: Hub) -> None:
        self._hub, self._state, self._own = hub, hub.state("jobs"), hub.state("scheduler")
        self._looked: float = self._own.get("looked", 0)
        self._busy: set[str] = set()
        self._arrivals: dict[str, Arrivals] = {}
        self._is_taking_notes = False  # one such run at a time: its end tells what it wrote
        self._next: list[datetime] = []
        self._warned: set[str] = set()
        self._room = asyncio.Semaphore(AT_ONCE)

    def look(self, now: datetime) -> list[Start]:
        """Claim what is due, and record what was missed. Each Start must then be `run`."""
        vault, starts, self._next = self._hub.vault, list[Start](), []
        if is_missing(vault.root) or not vault.souls():  # forget nothing: they may come back
            return []
        settle_abandoned(self._hub)
        every, found, is_home = self._state.all(), job_paths(vault), self._is_home()
        gone = {path: every[path] for path in every.keys() - set(found)}
        renamed = {kept["digest"]: kept for kept in gone.values()}
        for path in sorted(set(found) - self._busy):
            job = read_job(vault, path)
            if is_missing(vault.root):
                break
            digest = hashlib.sha256(
                repr((job.profile, job.prompt, job.schedule.text)).encode()
            ).hexdigest()
            kept = {**(every.get(path) or renamed.get(digest, {})), "digest": digest}
            try:
                if start := self._look_at(job, kept, is_home, now):
                    self._busy.add(path)
                    starts.append(start)
                if kept != every.get(path):
                    self._state.set(path, kept)
                self._warned.discard(path)
            except Exception as error:  # the others go on, and this one is tried at the next look
                self._warn(job, error, now)
        if is_missing(vault.root):  # it left during this look
            return starts
        for path in gone.keys() - self._busy:
            self._state.delete(path)
        self._looked = now.timestamp()
        if abs(self._looked - self._own.get("looked", 0)) >= _SAVE_SECONDS:
            self._own.set("looked", self._looked)
        return starts

    def pause(self, now: datetime) -> float:
        return max(min([LOOK_SECONDS, *((n - now).total_seconds() for n in self._next)]), 0.01)

    async def run(self, start: Start) -> None:
        job = start.claim.job
        try:
            async with self._room:
                run, outcome = await perform(start.claim, start.context)
            log.info("The job '%s' %s: %s", job.name, run.status, run.path)
            if job.watch:
                self._note_writes(start, outcome.written)
            if outcome.summary == NOTHING_FOUND:
                await uninterrupted(Runs(self._hub.vault, job).join_idle, run.path)
        except Exception as error:
            log.warning("The run of '%s' is not recorded yet: %s", job.name, explain(error))
        finally:
            start.claim.release()
            if start.chain is not None:
                self._is_taking_notes = False
            self._busy.discard(job.path)

    def _note_writes(self, start: Start, written: list[str]) -> None:
        """So that jobs which write into each other's folders come to an end."""
        own = start.claim.job.path
        self._arrivals.setdefault(own, Arrivals()).written.update(written)
        if start.chain is not None:
            for path, arrivals in list(self._arrivals.items()):
                if path in start.chain:
                    arrivals.written.update(written)
                elif path != own:
                    arrivals.causes.update(dict.fromkeys(written, start.chain | {own}))

    def _look_at(self, job: Job, kept: Kept, is_home: bool, now: datetime) -> Start | None:
        hub = self._hub
        is_ours = job.device.casefold() == hub.config.device.casefold() if job.device else is_home
        if not (job.enabled and is_ours):
            for key in kept.keys() - {"digest"}:
                del kept[key]
            return None
        if not job.problem:
            self._follow_schedule(job, kept, now)
            if job.schedule.rules and not job.watch and not job.schedule.after(_cursor(kept)):
                return None  # it is done, so nothing in it can be wrong any more
        if (job := checked(hub.vault, hub.config, hub.delivery, job)).problem:
            self._report(job, kept, now)
            return None
        kept.pop("mistake", None)
        self._next += filter(None, [job.schedule.after(now)])
        return self._slot(job, kept, now) or self._new_notes(job, kept, now)

    def _follow_schedule(self, job: Job, kept: Kept, now: datetime) -> None:
        """A schedule counts from when it was written or switched on."""
        timing = repr((job.schedule.rules, str(job.schedule.zone)))
        if kept.get("timing") != timing:
            saved = self._hub.vault.locate(job.path).stat().st_mtime
            kept["timing"], kept["known"] = timing, min(max(saved, self._looked), now.timestamp())
            kept["cursor"] = once.timestamp() - 1 if (once := job.schedule.once) else kept["known"]
        elif _cursor(kept) > now + timedelta(1) and not job.schedule.once:  # the clock was wrong
            kept["cursor"] = now.timestamp()
        slot = job.schedule.after(_cursor(kept))
        if slot and slot <= now and (last := Runs(self._hub.vault, job).last_slot(now)):
            kept["cursor"] = max(kept["cursor"], last.timestamp())  # another device's, perhaps

    def _slot(self, job: Job, kept: Kept, now: datetime) -> Start | None:
        slots, once = due(job, _cursor(kept), now), job.schedule.once
        why = "vaultos was off or asleep, or the job was still running or had a mistake."
        if once and slots.run and (once + _SYNC_DELAY).timestamp() < kept["known"]:
            slots, why = Due([once], None), "Its date had passed when it was saved or switched on."
        if slots.missed:
            self._record_missed(job, slots.missed, why)
            kept["cursor"] = slots.missed[-1].timestamp()
        if not slots.run:
            return None
        claimed = claim(self._hub, job, slots.run, "schedule")
        kept["cursor"] = slots.run.timestamp()
        late = Context("notice", f"This run is late: it was due {in_words(job, slots.run)}.")
        return Start(claimed, [late] * (now - slots.run > ON_TIME)) if claimed else None

    def _record_missed(self, job: Job, missed: list[datetime], why: str) -> None:
        hub, runs = self._hub, Runs(self._hub.vault, job)
        path = runs.path_for(missed[-1])
        if job.schedule.once:  # there is no next time
            text = f"The job '{job.name}', due {in_words(job, missed[0])}, did not run. {why}"
            text += f"\n\nIt was to do this:\n{job.prompt[:LONGEST_REMINDER]}"
            tell_of_failure(hub, job, text, path)
        values = {"time": local(job, missed[-1]), "trigger": "schedule", "summary": why}
        row = {"slots": len(missed), "since": local(job, missed[0])} if missed[1:] else {}
        runs.add(path, "missed", {**values, **row, "device": hub.config.device})

    def _new_notes(self, job: Job, kept: Kept, now: datetime) -> Start | None:
        hub = self._hub
        notes, watch = notes_in(hub.vault, job.watch), sorted(map(str.lower, job.watch))
        if kept.get("watch") != watch or not watch:  # what is there already is not new
            kept["watch"], kept["seen"] = watch, notes
            return None
        arrivals = self._arrivals.setdefault(job.path, Arrivals())
        if self._is_taking_notes:
            return None
        vault = hub.vault.scoped(load_profile(hub.vault, hub.config, job.profile).scope)
        seen, arrived = arrivals.take(vault, kept["seen"], notes, now)
        key = repr([(path, notes[path]) for path in arrived])
        claimed = claim(hub, job, now, "note", key) if arrived else None
        kept["seen"] = seen
        if not claimed:
            return None
        context = [as_context(vault, path) for path in arrived]
        self._is_taking_notes = True
        return Start(claimed, context, arrivals.chain_of(arrived))

    def _report(self, job: Job, kept: Kept, now: datetime) -> None:
        """Once, when the mistake has stood for a while."""
        if kept.get("mistake") != job.problem:
            kept.update(mistake=job.problem, since=now.timestamp(), told=False)
        if kept["told"] or abs(now.timestamp() - kept["since"]) < MISTAKE_SECONDS:
            return
        key = f"{kept['since']} {job.problem}"
        if claimed := claim(self._hub, replace(job, prompt=""), now, "mistake", key):
            try:
                claimed.settle(Outcome("failed", f"It waits until this is mended. {job.problem}"))
            finally:
                claimed.release()
        kept["told"] = True

    def _warn(self, job: Job, error: Exception, now: datetime) -> None:
        """Of such things as a full disk, which leaves no way to claim a slot."""
        if job.path not in self._warned:
            self._warned.add(job.path)
            text = f"The job '{job.name}' cannot start. {explain(error)}"
            with suppress(VaultosError):
                tell_of_failure(self._hub, job, text, f"{job.path}:{now}")

    def _is_home(self) -> bool:
        """While Settings.md is broken, as it last was: its jobs then report that mistake."""
        with suppress(VaultosError):
            if (is_home := self._hub.is_home()) != self._own.get("is_home"):
                self._own.set("is_home", is_home)
        return bool(self._own.get("is_home"))


def _cursor(kept: Kept) -> datetime:
    return datetime.fromtimestamp(kept["cursor"], UTC)


# The notes that have appeared in a job's watched folders.


def notes_in(vault: Vault, folders: Iterable[str]) -> Listing:
    notes = {}
    for folder in folders:
        found = vault.scan(folder)
        if folder in found.unreadable:
            raise Unreadable(f"{folder} cannot be read: {found.unreadable[folder]}.")
        for path, info in found.files.items():
            if paths.is_note(path) and not paths.is_within(path, paths.AGENT):
                notes[path] = f"{info.size} {info.mtime_ns}"
    return notes


class Arrivals:
    """What one job knows of the new notes that it has yet to run for."""

    def __init__(self) -> None:
        self.written: set[str] = set()  # by the job itself, or by one that it set off
        self.causes: dict[str, frozenset[str]] = {}  # of notes that other jobs wrote: those jobs
        self._since: dict[tuple[str, str], datetime] = {}

    def take(
        self, vault: Vault, seen: Listing, notes: Listing, now: datetime
    ) -> tuple[Listing, list[str]]:
        """What counts as seen from now on, and the notes to run for. `vault` is the profile's."""
        renamed = {mark for path, mark in seen.items() if path not in notes}
        known = {
            path: mark
            for path, mark in notes.items()
            if path in seen or path in self.written or mark in renamed
        }
        self.written.clear()
        # Obsidian makes a note empty, and names and fills it later.
        filled = ((path, mark) for path, mark in notes.items() if not mark.startswith("0 "))
        new = ((path, mark) for path, mark in filled if path not in known)
        self._since = {each: min(self._since.get(each, now), now) for each in new}
        settled = sorted(path for (path, _), since in self._since.items() if now - since >= SETTLE)
        arrived: list[str] = []
        for path in settled:
            if len(arrived) < MOST_IN_A_RUN:
                known[path] = notes[path]
                if vault.can_read(path) and not sync_copies.original_of(vault, path):
                    arrived.append(path)
        self.causes = {p: self.causes[p] for p, _ in self._since if p in self.causes}
        return known, arrived

    def chain_of(self, arrived: list[str]) -> frozenset[str]:
        """The jobs that led to all of these notes. None of them may be started again by it."""
        return frozenset.intersection(*(self.causes.get(path, frozenset()) for path in arrived))


def as_context(vault: Vault, path: str) -> Context:
    try:
        text = tokens.clip(vault.read(path).text, _NOTE_TOKENS)
    except VaultosError as error:
        text = str(error)
    return Context("note", text, f"This new note started the run: {path}", (path,), outside=True)
