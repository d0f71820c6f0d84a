"""Carries out a run of a job or a card, under a time limit, until it ends or has to wait."""

import asyncio
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from vaultos.agent import tokens
from vaultos.agent.events import ToolStarted
from vaultos.agent.messages import Context
from vaultos.errors import ConfigError, Conflict, Forbidden, VaultosError
from vaultos.jobs.agent import SILENT, JobAgent
from vaultos.jobs.cards import WITHDRAWN, CardRun, digest_of
from vaultos.jobs.claims import (
    STOPPED,
    Claim,
    Outcome,
    claim,
    reminder_outcome,
    try_lock,
    unfinished_runs,
)
from vaultos.jobs.delivery import deliver_to_targets, reports_to_group, validate_job
from vaultos.jobs.job import OWNER, Job, find_job
from vaultos.jobs.owner import take_answer
from vaultos.jobs.pages import UNCHANGED, check_pages, includes_page_of
from vaultos.jobs.progress import Progress
from vaultos.jobs.query import run_query
from vaultos.jobs.runs import NOTHING_FOUND, Run, Runs, Status
from vaultos.jobs.services import Services
from vaultos.profiles.profile import for_group, load_profile
from vaultos.runtime.answer import Answer
from vaultos.runtime.failures import explain
from vaultos.runtime.session.events import SessionEvent
from vaultos.runtime.session.session import Session
from vaultos.runtime.session.user_input import Checkpoint, UserInput
from vaultos.threads import uninterrupted

MAX_WAITING = 100  # runs that `start_job` has begun and that are not over
OUTSIDE_TOKENS = 8000
CARD_POLL_SECONDS = 1.0
MAX_POLLS_WITHOUT_BOARD = 60  # then it counts as deleted, and not as being replaced by sync
MAX_BUDGET_WAITS = 7  # of one run, which might otherwise spend every day's budget for ever

_CHANGE_WAITS = "An earlier run still waits with a change, so its pages were not checked."
_QUERY_TOKENS = 2000
_SILENT_MARKER = r"[\s*_`\\]*\[silent\\?\][\s*_`.]*"
_SILENT_START = re.compile(_SILENT_MARKER, re.I)
_SILENT_END = re.compile(rf"\n{_SILENT_MARKER}$", re.I)
# Other agents' prompts ask for these words. News could begin with one, so it must be a whole line.
_SILENT_LINE = re.compile(r"[\s*_`\[\\]*(?:SILENT|(?i:no\\?_reply))[\s*_`.\]\\]*")
_END_LINE = re.compile(r"[\s*_`\\]*\[end[ _]job\\?\][\s*_`.]*", re.I)
_BUDGET_SPENT = "waits, as the profile's daily_budget_usd is spent. It goes on tomorrow."
_NO_TOOLS = (
    "model cannot use tools, so it could not search, open or change notes. "
    "`vaultos doctor --online` checks a model's tools."
)
_started: set[asyncio.Task[Run]] = set()


async def start_job(
    services: Services,
    name: str,
    key: str = "",
    *,
    profile: str | None = None,
    outside: str = "",
    read_only: bool = False,
    trigger: str = "webhook",
) -> asyncio.Task[Run] | None:
    """Start a job now, on this device. Return None if it has been given this `key` before.

    On return the run is claimed, on disk. It goes on whether or not its task is awaited, after any
    earlier run of that job, and a failure is recorded and delivered like any other. `outside`
    reaches the model as outside text.

    Raises NotFound for no such job, ConfigError for a mistake in it, Forbidden if it is paused
    (unless `trigger` is "manual"), and Conflict if too many runs wait.
    """
    vault = services.vault
    job = await asyncio.to_thread(
        lambda: validate_job(
            vault, services.config, services.delivery, find_job(vault, name, profile)
        )
    )
    if job.problem:
        raise ConfigError(job.problem)
    if not job.enabled and trigger != "manual":
        raise Forbidden(f"The job '{job.name}' is paused. `vaultos job resume` switches it on.")
    if len(_started) >= MAX_WAITING:
        raise Conflict(f"{MAX_WAITING} runs are waiting already. Try again later.")
    now, key = datetime.now(UTC), key or secrets.token_hex(8)
    progress = Progress(read_only=read_only)
    if not (claimed := await asyncio.to_thread(claim, services, job, now, trigger, key, progress)):
        return None
    text = tokens.clip(outside, OUTSIDE_TOKENS)
    context = [Context(trigger, text, "Sent from outside with this run", outside=True)] * bool(text)

    async def run() -> Run:
        return (await run_claimed(claimed, context))[0]

    task = asyncio.create_task(run())
    _started.add(task)
    task.add_done_callback(_started.discard)
    task.add_done_callback(lambda _: claimed.release())  # even if it is cancelled before it begins
    return task


async def run_claimed(claimed: Claim, context: Sequence[Context] = ()) -> tuple[Run, Outcome]:
    """Carry out a claimed run, record and deliver its outcome, and release the claim."""
    services, job = claimed.services, claimed.job
    try:
        try:
            # Two runs of one job never overlap.
            while not (job_lock := await uninterrupted(try_lock, services, job.path)):
                await asyncio.sleep(0.2)
            try:
                outcome = await (
                    _run_card(claimed, claimed.card)
                    if claimed.card
                    else _run_agent(claimed, list(context))
                )
            finally:
                job_lock.release()
        except asyncio.CancelledError:
            with suppress(VaultosError):  # if this fails, the next `serve` finishes the run
                await uninterrupted(_record_stop, claimed)
            raise
        except Exception as error:
            outcome = Outcome("failed", explain(error))
        return await uninterrupted(claimed.finish, outcome), outcome
    finally:
        claimed.release()


def _record_stop(claimed: Claim) -> None:
    if claimed.outcome:  # it had just begun to wait
        claimed.finish(claimed.outcome)
    elif claimed.progress.resumes:
        claimed.progress.checkpoint.pop("starts", None)  # only crashes count toward its limit
        claimed.save(None)
    else:
        claimed.finish(Outcome("failed", STOPPED))


async def _run_card(claimed: Claim, card: CardRun) -> Outcome:
    """Work a card for as long as it stays in Doing."""
    if await asyncio.to_thread(card.status) == "withdrawn":
        return Outcome("failed", WITHDRAWN)
    note = await asyncio.to_thread(card.board)
    if await uninterrupted(card.start):
        await note.call_hook("claimed", card.card)
    else:  # the board may be away just now
        await uninterrupted(card.remember)
    async with asyncio.TaskGroup() as group:
        work = group.create_task(_run_agent(claimed, []))
        watch = group.create_task(_cancel_if_withdrawn(card, work))
        work.add_done_callback(lambda _: watch.cancel())
    if work.cancelled():
        session = claimed.progress.checkpoint.get("mark", {}).get("session", "")
        outcome = Outcome("failed", WITHDRAWN, session=session)
    else:
        outcome = work.result()
    if outcome.status != "waiting":
        await note.call_ending_hook(card.card, outcome.for_card)
    return outcome


async def _cancel_if_withdrawn(card: CardRun, work: asyncio.Task[Outcome]) -> None:
    missed = lacked = 0
    while missed < 2 and lacked < MAX_POLLS_WITHOUT_BOARD:  # once may be a note that is half saved
        await asyncio.sleep(CARD_POLL_SECONDS)
        status = await asyncio.to_thread(card.status)
        missed = missed + 1 if status == "withdrawn" else 0
        lacked = lacked + 1 if status == "no board" else 0
    work.cancel()


async def _run_agent(claimed: Claim, context: list[Context]) -> Outcome:
    services, job, progress = claimed.services, claimed.job, claimed.progress
    if job.is_reminder:
        return reminder_outcome(job.prompt, [c.text for c in context if c.kind == "notice"])
    agent, limit = None, asyncio.timeout(job.time_limit.total_seconds())
    try:
        async with limit:
            if progress.waits_for:
                await uninterrupted(_end_wait, claimed)
            if (
                job.pages
                and not progress.resumes
                and (idle := await _check_pages(claimed, context))
            ):
                return idle
            if job.query and not progress.resumes:
                if not (found := await asyncio.to_thread(_query_context, services, job)):
                    return Outcome("ran", NOTHING_FOUND)
                context.append(found)
            agent = await asyncio.to_thread(JobAgent, claimed)
            prompt = await asyncio.to_thread(agent.open_run, context)
            checkpoint = Checkpoint(progress.checkpoint, partial(claimed.save, None))
            session = Session(agent, partial(_on_event, claimed))
            answer = (await session.ask(UserInput(prompt, checkpoint=checkpoint)))[-1]
            if answer.ending == "paused":
                await agent.wait_for_delegates()
            outcome = _begin_wait(claimed, agent, answer) or _outcome_of(claimed, agent, answer)
            if outcome.status == "ran" and agent.lacked_tools():
                outcome = await uninterrupted(_without_tools, claimed, agent, outcome)
            outside = await asyncio.to_thread(agent.has_read_outside_text)
            outcome = replace(
                outcome, outside=outside, sources=await asyncio.to_thread(agent.sources)
            )
    except Exception as error:
        late = f"It was stopped at its time_limit of {job.time_limit}."
        outcome = Outcome("failed", late if limit.expired() else explain(error))
    finally:
        transcript = agent.session if agent else ""
        if agent:
            await agent.close()
    written = await asyncio.to_thread(agent.written) if agent else []
    return replace(outcome, session=transcript, written=written)


async def _check_pages(claimed: Claim, context: list[Context]) -> Outcome | None:
    """Add the changes in the job's pages to `context`. With none, return the run's outcome."""
    services, job = claimed.services, claimed.job
    shown = [name for run in unfinished_runs(services) for name in run.progress.pages]
    if await asyncio.to_thread(includes_page_of, services, job, shown):
        return Outcome("ran", _CHANGE_WAITS, is_quiet=True)
    check = await check_pages(services, job)
    claimed.needs_retry = check.needs_retry
    if not check.changes:
        status: Status = "failed" if check.problems else "ran"
        return Outcome(status, " ".join(check.problems) or UNCHANGED, is_quiet=True)
    claimed.progress.pages = check.shown
    context += check.changes
    return None


def _on_event(claimed: Claim, event: SessionEvent) -> None:
    progress = claimed.progress
    if isinstance(event, ToolStarted) and progress.is_paused:
        # From here on, a call that a crash leaves unanswered may have had its effect.
        progress.is_paused, progress.result = False, None
        claimed.save(None)


def _begin_wait(claimed: Claim, agent: JobAgent, answer: Answer) -> Outcome | None:
    """Store what the run waits for, and return that as its outcome. None if it does not wait."""
    progress = claimed.progress
    may_wait = progress.resumes and progress.budget_waits < MAX_BUDGET_WAITS
    with claimed.services.store.transaction():
        if answer.ending == "paused" and agent.owner:
            progress.waits_for = "answer"
            summary = f"waits for your answer to question {agent.owner.pause().id}."
        elif answer.ending == "budget" and may_wait:
            progress.waits_for, summary = "budget", _BUDGET_SPENT
            progress.budget_waits += 1
        else:
            return None
        if not progress.resumes:
            progress.was_enabled = claimed.job.enabled
            progress.prompt_digest = digest_of(claimed.job.prompt)
        progress.resumes = True
        progress.checkpoint.pop("starts", None)
        claimed.save(outcome := Outcome("waiting", summary))
    return outcome


def _without_tools(claimed: Claim, agent: JobAgent, outcome: Outcome) -> Outcome:
    """Block a card, whatever its report claims. A job may need no tools: its owner is told once."""
    if claimed.card:
        return replace(outcome, text=f"BLOCKED: The {_NO_TOOLS}\n\n{outcome.text}")
    job, text = claimed.job, f"{claimed.subject} ran, but its {_NO_TOOLS}"
    key = f"{job.path}:no tools:{agent.model_name}"
    deliver_to_targets(claimed.services, replace(job, deliver=(OWNER,)), text, key)
    return outcome


def _end_wait(claimed: Claim) -> None:
    Runs(claimed.services.vault, claimed.job).finish(claimed.path, "running", {"summary": ""}, "")
    take_answer(claimed)


def _query_context(services: Services, job: Job) -> Context | None:
    """Run the job's query, and return its results for the model; None if there are none."""
    profile = load_profile(services.vault, services.config, job.profile)
    if reports_to_group(services, job):
        profile = for_group(profile)
    vault = services.vault.scoped(profile.scope)
    found, total = run_query(vault, services.index, job.query)
    if not found:
        return None
    text = tokens.clip("\n".join(each.line for each in found), _QUERY_TOKENS)
    sources = tuple(dict.fromkeys(path for each in found for path in each.sources))
    label = f"First results, of {total} in all, of the job's query: {job.query}"
    return Context("query", text, label, sources)


def _is_silent(text: str) -> bool:
    lines = text.splitlines()
    is_word = any(map(_SILENT_LINE.fullmatch, (lines[0], lines[-1], text.upper())))
    return is_word or bool(_SILENT_START.match(text) or _SILENT_END.search(text[-100:]))


def _outcome_of(claimed: Claim, agent: JobAgent, answer: Answer) -> Outcome:
    text = answer.text.strip()
    if answer.ending != "end":
        return Outcome("failed", " ".join(answer.warnings[-1:]) or "It did not finish.", text)
    if not text:
        return Outcome("failed", "The model gave no answer.")
    before, _, last = text.rpartition("\n")
    if ends_job := agent.may_end_job and bool(_END_LINE.fullmatch(last)):
        text = before.strip() or SILENT
    if _is_silent(text) and not claimed.card:
        return Outcome("ran", "It had nothing to tell.", text, ends_job=ends_job)
    return Outcome(
        "ran", "", "\n\n".join([text, *answer.warnings]), is_news=True, ends_job=ends_job
    )
