"""Carries out one run of a job: its query, then its agent, under a time limit."""

import asyncio
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from vaultos.agent import tokens
from vaultos.agent.messages import Context
from vaultos.errors import ConfigError, Conflict, Forbidden, VaultosError
from vaultos.jobs.agent import JobAgent
from vaultos.jobs.claims import STOPPED, Claim, Outcome, claim, try_lock
from vaultos.jobs.delivery import reports_to_group, validate_job
from vaultos.jobs.job import Job, find_job
from vaultos.jobs.query import run_query
from vaultos.jobs.runs import NOTHING_FOUND, Run
from vaultos.jobs.services import Services
from vaultos.profiles.profile import for_group, load_profile
from vaultos.runtime.answer import Answer
from vaultos.runtime.failures import explain
from vaultos.runtime.session.session import Session
from vaultos.runtime.session.user_input import UserInput
from vaultos.threads import uninterrupted

MAX_WAITING = 100  # runs that `start_job` has begun and that are not over
OUTSIDE_TOKENS = 8000

_QUERY_TOKENS = 2000
_SILENT_MARKER = r"[\s*_`\\]*\[silent\\?\][\s*_`.]*"
_SILENT_START = re.compile(_SILENT_MARKER, re.I)
_SILENT_END = re.compile(rf"\n{_SILENT_MARKER}$", re.I)
# Other agents' prompts ask for these words. News could begin with one, so it must be a whole line.
_SILENT_LINE = re.compile(r"[\s*_`\[\\]*(?:SILENT|(?i:no\\?_reply))[\s*_`.\]\\]*")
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
    if not (claimed := await asyncio.to_thread(claim, services, job, now, trigger, key)):
        return None
    text = tokens.clip(outside, OUTSIDE_TOKENS)
    context = [Context(trigger, text, "Sent from outside with this run", outside=True)] * bool(text)

    async def run() -> Run:
        return (await run_claimed(claimed, context, read_only))[0]

    task = asyncio.create_task(run())
    _started.add(task)
    task.add_done_callback(_started.discard)
    task.add_done_callback(lambda _: claimed.release())  # even if it is cancelled before it begins
    return task


async def run_claimed(
    claimed: Claim, context: Sequence[Context] = (), read_only: bool = False
) -> tuple[Run, Outcome]:
    """Carry out a claimed run, record and deliver its outcome, and release the claim."""
    services, job = claimed.services, claimed.job
    try:
        try:
            # Two runs of one job never overlap.
            while not (job_lock := await uninterrupted(try_lock, services, job.path)):
                await asyncio.sleep(0.2)
            try:
                outcome = await _run_agent(services, job, list(context), read_only)
            finally:
                job_lock.release()
        except asyncio.CancelledError:
            with suppress(VaultosError):  # if this fails, the next `serve` finishes the run
                await uninterrupted(claimed.finish, Outcome("failed", STOPPED))
            raise
        except Exception as error:
            outcome = Outcome("failed", explain(error))
        return await uninterrupted(claimed.finish, outcome), outcome
    finally:
        claimed.release()


async def _run_agent(
    services: Services, job: Job, context: list[Context], read_only: bool
) -> Outcome:
    agent, limit = None, asyncio.timeout(job.time_limit.total_seconds())
    try:
        async with limit:
            if job.query:
                if not (found := await asyncio.to_thread(_query_context, services, job)):
                    return Outcome("ran", NOTHING_FOUND)
                context.append(found)
            agent = await asyncio.to_thread(JobAgent, services, job, read_only)
            prompt = await asyncio.to_thread(agent.open_run, context)
            outcome = _outcome_of((await Session(agent).ask(UserInput(prompt)))[-1])
            outside = await asyncio.to_thread(agent.has_read_outside_text)
            outcome = replace(
                outcome, outside=outside, sources=await asyncio.to_thread(agent.sources)
            )
    except Exception as error:
        late = f"It was stopped at its time_limit of {job.time_limit}."
        outcome = Outcome("failed", late if limit.expired() else explain(error))
    finally:
        session = agent.session if agent else ""
        if agent:
            await agent.close()
    written = await asyncio.to_thread(agent.written) if agent else []
    return replace(outcome, session=session, written=written)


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


def _outcome_of(answer: Answer) -> Outcome:
    text = answer.text.strip()
    if answer.ending != "end":
        return Outcome("failed", " ".join(answer.warnings[-1:]) or "It did not finish.", text)
    if not text:
        return Outcome("failed", "The model gave no answer.")
    if _is_silent(text):
        return Outcome("ran", "It had nothing to tell.", text)
    return Outcome("ran", "", "\n\n".join([text, *answer.warnings]), is_news=True)
