"""The routes of Today: the day itself, its events, the latest briefing and the cards in work.

Each part of the view has its own route, so that a slow or broken one holds up no other.
"""

import asyncio
from datetime import datetime

from vaultos.calendars.cache import CalendarCache
from vaultos.errors import NotFound
from vaultos.gateway.cockpit.context import Json, RequestContext, is_private
from vaultos.gateway.cockpit.jobs import is_serving
from vaultos.jobs.cards import open_board
from vaultos.jobs.job import Job, job_paths, read_job
from vaultos.jobs.runs import Runs
from vaultos.profiles.profile import model_override
from vaultos.tools.approval.legible import legible
from vaultos.vault import paths
from vaultos.vault.settings import local_now
from vaultos.vault.syntax.kanban import BLOCKED, DOING, FOR_AGENT

_BRIEFING = "briefing"  # in the name of a job, or of one of its skills
_RUNS_SEARCHED = 20


def day(context: RequestContext) -> Json:
    has_model = bool(model_override() or context.profile.model)
    return {"day": local_now(context.vault).date(), "has_model": has_model}


async def events(calendars: CalendarCache, context: RequestContext) -> Json:
    """Today's events so far. While a calendar is `pending`, ask again."""
    now = await asyncio.to_thread(lambda: local_now(context.vault))
    found, pending = await calendars.events(
        context.vault, context.config, context.profile, now.date(), bool(context.text("refresh"))
    )
    shown = found.to_json()
    for item in shown["items"]:
        item |= {name: legible(item[name]) for name in ("title", "place")}
    return {
        **shown,
        "day": now.date(),
        "pending": [source.name for source in pending],
        "has_calendar": found.has_calendar,
    }


def briefing(context: RequestContext) -> Json:
    """The latest briefing, and the job that writes it. Either may be null."""
    known = (read_job(context.vault, p) for p in job_paths(context.vault, context.profile.name))
    jobs = list(filter(_is_briefing, known))
    runs = [
        (run, job)
        for job in jobs
        for run in Runs(context.vault, job).latest(_RUNS_SEARCHED)
        if run.status != "missed" and not is_private(context.vault, run.path)
    ]
    runs.sort(key=lambda each: _timestamp(each[0].time), reverse=True)
    written = next((each for each in runs if each[0].status == "ran" and each[0].text), None)
    job = written[1] if written else max(jobs, key=lambda job: job.enabled, default=None)
    if not job:
        return {"job": None, "briefing": None}
    last = runs[0][0] if runs else None
    return {
        "job": {
            "path": job.path,
            "name": job.name,
            "enabled": job.enabled,
            "run_key": Runs(context.vault, job).tally().digest,
            "status": last and last.status,
            "summary": last and context.config.redact(last.summary),
        },
        "briefing": written
        and {"time": written[0].time, "body": context.markdown(written[0].text)},
    }


def cards(context: RequestContext) -> Json:
    """The cards that the agent is working, is blocked on, or has yet to start."""
    try:
        note = open_board(context.services, context.profile.name)
    except NotFound:
        return {"board": None, "cards": []}
    listed = note.read().cards
    rows = [
        {
            "lane": lane,
            "body": context.markdown(card.title, note.path),
            "event": context.markdown(_last_event(card.details), note.path),
        }
        for lane in (DOING, BLOCKED, FOR_AGENT)
        for card in listed
        if card.lane == lane and not card.is_ticked
    ]
    link = context.links.note_link(note.path)
    return {"board": link, "cards": rows, "serving": is_serving(context)}


def _is_briefing(job: Job) -> bool:
    names = (job.name, *job.skills)
    return not job.is_reminder and any(_BRIEFING in paths.fold(name) for name in names)


def _timestamp(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:  # the entry was edited
        return 0


def _last_event(details: list[str]) -> str:
    return next((line[1:].strip() for line in reversed(details) if line.startswith("→")), "")
