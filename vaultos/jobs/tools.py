"""The toolsets `agenda` and `jobs`: reminders, recurring work and watched pages."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

from vaultos.calendars.reading import read_events, span_of
from vaultos.config import Config
from vaultos.config.pid_file import PidFile
from vaultos.errors import UsageError
from vaultos.jobs.agenda import Agenda, make_agenda
from vaultos.jobs.claims import MAX_REMINDER_LENGTH
from vaultos.jobs.delivery import record_asked_in
from vaultos.jobs.grants import grant, how_to_grant
from vaultos.jobs.job import (
    OWNER,
    Job,
    find_job,
    job_paths,
    plan_job,
    plan_set_enabled,
    read_job,
    readable_time,
    reminder_name,
    zone_to_pin,
)
from vaultos.jobs.pages import take_first_look
from vaultos.jobs.reminders import is_asked_for
from vaultos.skills.catalog import Catalog
from vaultos.tools import read_tracking
from vaultos.tools.approval.gate import commit
from vaultos.tools.paging import paged_rows
from vaultos.tools.tool import Output, ToolContext, Toolset, tool
from vaultos.vault.edits.draft import Draft
from vaultos.vault.edits.plan import Plan
from vaultos.vault.settings import local_now, other_home


def toolsets(config: Config) -> list[Toolset]:
    tools = [remind, schedule_job, list_jobs, pause_job]
    return [
        Toolset("agenda", "the day", [agenda], on_demand=True),
        Toolset("jobs", "schedules, watching a page, reminders", tools, on_demand=True),
    ]


@tool(read_only=True, usage="agenda(days): what is on, birthdays")
async def agenda(
    context: ToolContext, days: str = "today", limit: int = 10, page: int = 1
) -> Output:
    """Calendar events, overdue, due and scheduled tasks, birthdays and reminders. `days`: tomorrow,
    this week, next 30 days, DAY..DAY. `limit` is for each kind."""
    vault, profile = context.vault, context.profile
    now = await asyncio.to_thread(local_now, vault)
    span = await asyncio.to_thread(span_of, days, now.date())
    events = await read_events(vault, context.config, profile, span)
    found = await asyncio.to_thread(make_agenda, vault, days, limit, profile.name, now, events)
    return await asyncio.to_thread(_agenda_page, context, found, page)


def _agenda_page(context: ToolContext, found: Agenda, page: int) -> Output:
    for section in found.sections.values():
        for task in filter(None, (entry.task for entry in section.entries)):
            read_tracking.remember_task(context, task.path, task.line, task.text)
    output = paged_rows(context, "\n".join([found.title, *found.warnings]), [*found.lines()], page)
    sources = (*output.sources, *found.warned_of)
    return Output(output.text, sources, outside=found.events.has_outside_text)


@tool(usage="remind(text, when: 'in 20m', 'every friday at 9')")
async def remind(context: ToolContext, text: str, when: str) -> Output:
    """Send the person a reminder. `text` must make sense by itself. `when` is their local time:
    `in 20m`, `tomorrow at 8`, `friday at 17:30`, `2027-04-09 18:00`, or to repeat it, `every
    friday at 9`."""
    if not text.strip() or not when.strip():
        raise UsageError("Give the reminder's text, and when it is due.")
    if len(text) > MAX_REMINDER_LENGTH:
        raise UsageError(f"A reminder has at most {MAX_REMINDER_LENGTH} characters. Shorten it.")
    text = context.config.redact(text.strip())
    name = await asyncio.to_thread(reminder_name, context.vault, context.profile, text)
    plan, job = await _plan(context, name, text, {"reminder": True, "schedule": when})
    due = _due_text(job)
    output = await commit(
        context,
        replace(plan, summary="Set a reminder", done="Set a reminder"),
        asked_for=await asyncio.to_thread(is_asked_for, context, text),
        reminder=f"On {due}: {text}",
    )
    state = "set" if _is_saved(context, output) else "proposed"
    return await _confirmed(context, job, output, f"Reminder {state} for {due}: {text}")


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
    `weekdays at 07:30`, `every 2h` or cron. `watch` is a folder whose new notes start it, or
    the https:// address of a page: that is checked on schedule, and the agent is shown what
    changed, if anything did. To change a job, edit its note."""
    if not schedule.strip() and not watch.strip():
        raise UsageError("Give a schedule, or a folder or a page to watch.")
    catalog = Catalog(context.vault, context.profile.name)
    known = [(await asyncio.to_thread(catalog.find, skill)).name for skill in skills or ()]
    values: dict[str, object] = {"schedule": schedule.strip(), "watch": watch.strip()}
    plan, job = await _plan(context, name, prompt, {**values, "skills": known})
    if job.addresses:
        return await _create_with_grant(context, plan, job)
    return await _confirmed(context, job, await commit(context, plan))


@tool(read_only=True)
def list_jobs(context: ToolContext, page: int = 1) -> Output:
    """The jobs and reminders, each with its next time."""
    jobs = (read_job(context.vault, p) for p in job_paths(context.vault, context.profile.name))
    rows = [(_job_line(job), [job.path]) for job in jobs]
    return paged_rows(context, f"Jobs: {len(rows)}", rows, page)


@tool()
async def pause_job(context: ToolContext, name: str, paused: bool = True) -> Output:
    """Pause a job or cancel a reminder. With paused false, switch it on."""
    job = await asyncio.to_thread(find_job, context.vault, name, context.profile.name)
    plan = await asyncio.to_thread(plan_set_enabled, context.vault, job, not paused)
    if not (job.is_reminder and paused):
        return await commit(context, plan)
    about = f"{job.prompt} ({job.schedule.text})"
    asked_for = await asyncio.to_thread(is_asked_for, context)
    plan = replace(plan, summary="Cancel a reminder")
    output = await commit(context, plan, asked_for=asked_for, reminder=about)
    return replace(output, notice=f"Reminder cancelled: {about}" * _is_saved(context, output))


async def _plan(
    context: ToolContext, name: str, prompt: str, values: dict[str, object]
) -> tuple[Plan, Job]:
    values["deliver"] = [context.target or OWNER]
    home = await asyncio.to_thread(other_home, context.vault, context.config.device)
    if context.target and home:
        values["device"] = context.config.device  # the chat's gateway is here
    elif values["schedule"]:
        values["timezone"] = await asyncio.to_thread(
            zone_to_pin, context.vault, context.config.device
        )
    return await asyncio.to_thread(plan_job, context.vault, context.profile, name, prompt, values)


async def _create_with_grant(context: ToolContext, plan: Plan, job: Job) -> Output:
    """Create a job that names addresses, and let it fetch those that were typed or approved."""
    vault, config, addresses = context.vault, context.config, list(job.addresses)
    is_typed = context.typed_urls.issuperset(addresses)
    listed = ", ".join(f"`{address.replace('`', '%60')}`" for address in addresses)
    plan = replace(plan, warnings=(*plan.warnings, f"Each time it runs, it may fetch {listed}."))
    concern = "" if is_typed else "It names an address that you did not type."
    output = await commit(context, plan, concern=concern)
    if output.is_error or isinstance(vault, Draft):
        return output
    # A ticked box can accept a proposal, so there only a typed address is granted.
    is_granted, problems = is_typed or _is_saved(context, output), []
    if is_granted:
        await asyncio.to_thread(grant, vault, config, job)
    home = await asyncio.to_thread(other_home, vault, config.device)
    if not is_granted or (home and not context.target):
        problems = [how_to_grant(job, addresses)]
    elif _is_saved(context, output) and (problems := await take_first_look(vault, config, job)):
        output = replace(output, outside=True)  # they may quote the server
    return await _confirmed(context, job, output, *problems)


async def _confirmed(context: ToolContext, job: Job, output: Output, *remarks: str) -> Output:
    """Add when a new job runs. The person is shown the remarks, and what would keep it waiting."""
    if output.is_error or isinstance(context.vault, Draft):
        return output
    if context.target:  # a proposal needs it too
        record_asked_in(context.vault, context.config, job.path, context.target)
    notice = "\n".join(filter(None, [*remarks, await asyncio.to_thread(_runner_text, context)]))
    where = "this chat" if context.target else "the person's chat app if one is set up, or else "
    if not context.target:
        where += "the desktop and the daily note" if job.is_reminder or job.pages else "only Runs/"
    text = output.text
    if _is_saved(context, output):
        text += f" It is {_status_text(job)}, and goes to {where}."
    text += f" The person is shown this:\n{notice}" * bool(notice)
    return replace(output, text=text, notice=notice)


def _is_saved(context: ToolContext, output: Output) -> bool:
    return bool(output.diff) and not isinstance(context.vault, Draft)


def _runner_text(context: ToolContext) -> str:
    """Say what must run for a new job to be carried out; "" if that is running."""
    if context.target:  # this turn runs in `serve`
        return ""
    if home := other_home(context.vault, context.config.device):
        return f"It comes only while `vaultos serve` runs on '{home}', your home_device."
    if PidFile(context.config, context.vault.root).find_running():
        return ""
    return (
        "Nothing is running that could deliver it. Start `vaultos serve`, or run "
        "`vaultos service install` to have it always running."
    )


def _due_text(job: Job) -> str:
    """Return a new job's first time in full, and how it repeats."""
    slot = job.schedule.once or job.schedule.after(datetime.now(UTC))
    local = (slot or datetime.now(UTC)).astimezone(job.schedule.zone)
    text = f"{local:%A} {local.day} {local:%B %Y at %H:%M %Z}"
    return text if job.schedule.once else f"{text}, then {job.schedule.text}"


def _job_line(job: Job) -> str:
    line = f"{job.path}: {job.schedule.text} ({_status_text(job)})"
    if job.is_reminder:
        return f"{line} {' '.join(job.prompt.split())}"
    return f"{line} checks {', '.join(job.pages)}" if job.pages else line


def _status_text(job: Job) -> str:
    if not job.enabled or job.problem:
        return f"broken: {job.problem}" if job.enabled else "paused"
    if slot := job.schedule.after(datetime.now(UTC)):
        return f"due {readable_time(job, slot)}"
    return f"watching {', '.join(job.watch)}" if job.watch else "not due"
