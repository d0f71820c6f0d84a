"""The toolsets `agenda` and `jobs`: reminders and recurring work, under the usual approvals."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

from vaultos.config import Config
from vaultos.errors import UsageError
from vaultos.jobs.agenda import make_agenda
from vaultos.jobs.delivery import record_asked_in
from vaultos.jobs.job import (
    OWNER,
    Job,
    find_job,
    job_paths,
    plan_job,
    plan_set_enabled,
    read_job,
    readable_time,
    unused_name,
)
from vaultos.skills.catalog import Catalog
from vaultos.tools import read_tracking
from vaultos.tools.approval.gate import commit
from vaultos.tools.paging import paged_rows
from vaultos.tools.tool import Output, ToolContext, Toolset, tool
from vaultos.vault.edits.draft import Draft
from vaultos.vault.settings import read_settings


def toolsets(config: Config) -> list[Toolset]:
    tools = [remind, schedule_job, list_jobs, pause_job]
    return [
        Toolset("agenda", "the day", [agenda], on_demand=True),
        Toolset("jobs", "scheduled work, cancelling reminders", tools, on_demand=True),
    ]


@tool(read_only=True, usage="agenda(days): what is on, birthdays")
def agenda(context: ToolContext, days: str = "today", limit: int = 10, page: int = 1) -> Output:
    """Overdue, due and scheduled tasks, birthdays and reminders. `days`: tomorrow, this week, next
    30 days, DAY..DAY. `limit` is for each kind."""
    found = make_agenda(context.vault, days, limit, context.profile.name)
    for section in found.sections.values():
        for task in filter(None, (entry.task for entry in section.entries)):
            read_tracking.remember_task(context, task.path, task.line, task.text)
    output = paged_rows(context, "\n".join([found.title, *found.warnings]), [*found.lines()], page)
    return Output(output.text, (*output.sources, *found.warned_of))


@tool(usage="remind(text, when: 'in 20m', 'every friday at 9')")
async def remind(context: ToolContext, text: str, when: str) -> Output:
    """Send the person a reminder. `text` must make sense by itself. `when` is their local time:
    `in 20m`, `tomorrow at 8`, `friday at 17:30`, `2027-04-09 18:00`, or to repeat it, `every
    friday at 9`."""
    if not text.strip() or not when.strip():
        raise UsageError("Give the reminder's text, and when it is due.")
    wanted = context.config.redact(f"Reminder {text}")
    name = await asyncio.to_thread(unused_name, context.vault, context.profile, wanted)
    prompt = f"Remind me of this now, in one or two sentences, and do nothing else: {text.strip()}"
    return await _create(context, name, prompt, {"schedule": when})


@tool()
async def schedule_job(
    context: ToolContext,
    name: str,
    prompt: str,
    schedule: str = "",
    watch: str = "",
    skills: list[str] | None = None,
) -> Output:
    """Have a fresh agent, which sees only `prompt`, work and report. `schedule` is a date,
    `weekdays at 07:30`, `every 2h` or cron. `watch` is a folder whose new notes start it. To
    change a job, edit its note."""
    if not schedule.strip() and not watch.strip():
        raise UsageError("Give a schedule, or a folder to watch.")
    catalog = Catalog(context.vault, context.profile.name)
    known = [(await asyncio.to_thread(catalog.find, skill)).name for skill in skills or ()]
    values: dict[str, object] = {"schedule": schedule.strip(), "watch": watch.strip()}
    return await _create(context, name, prompt, {**values, "skills": known})


@tool(read_only=True)
def list_jobs(context: ToolContext, page: int = 1) -> Output:
    """The jobs and reminders, each with its next time."""
    jobs = (read_job(context.vault, p) for p in job_paths(context.vault, context.profile.name))
    rows = [(f"{job.path}: {job.schedule.text} ({_status_text(job)})", [job.path]) for job in jobs]
    return paged_rows(context, f"Jobs: {len(rows)}", rows, page)


@tool()
async def pause_job(context: ToolContext, name: str, paused: bool = True) -> Output:
    """Pause a job or cancel a reminder. With paused false, switch it on."""
    job = await asyncio.to_thread(find_job, context.vault, name, context.profile.name)
    return await commit(
        context, await asyncio.to_thread(plan_set_enabled, context.vault, job, not paused)
    )


async def _create(
    context: ToolContext, name: str, prompt: str, values: dict[str, object]
) -> Output:
    vault, config = context.vault, context.config
    values["deliver"] = [context.target or OWNER]
    settings = await asyncio.to_thread(read_settings, vault)
    home = settings.text("home_device") or config.device
    if context.target and home.casefold() != config.device.casefold():
        values["device"] = config.device  # the chat's gateway is here
    plan, job = await asyncio.to_thread(plan_job, vault, context.profile, name, prompt, values)
    output = await commit(context, plan)
    if output.is_error:
        return output
    if context.target and not isinstance(vault, Draft):  # a proposal needs it too
        record_asked_in(vault, config, job.path, context.target)
    where = "this chat" if context.target else "Runs/, and the person's chat app if one is set up"
    about = (
        f"The job is {_status_text(job)}. It runs under `vaultos serve`, and reports to {where}."
    )
    return replace(output, text=f"{output.text} {about}")


def _status_text(job: Job) -> str:
    if not job.enabled or job.problem:
        return f"broken: {job.problem}" if job.enabled else "paused"
    if slot := job.schedule.after(datetime.now(UTC)):
        return f"due {readable_time(job, slot)}"
    return f"watching {', '.join(job.watch)}" if job.watch else "not due"
