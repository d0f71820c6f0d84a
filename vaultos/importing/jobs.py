"""Scheduled jobs, as notes that wait to be switched on."""

from datetime import UTC, datetime

from vaultos.agent.messages import Json
from vaultos.errors import EditRefused, VaultosError
from vaultos.importing.home import first, items, table
from vaultos.importing.target import Target
from vaultos.jobs.job import EVERYWHERE, NOWHERE, OWNER
from vaultos.jobs.schedule import parse_schedule
from vaultos.profiles.profile import without_comment_marks
from vaultos.vault.syntax import frontmatter

_SOURCE = "cron/jobs.json"
_MINUTES_IN = {"d": 1440, "h": 60, "m": 1}
_NOT_CARRIED = {
    "script": "script",
    "context_from": "input from other jobs",
    "workdir": "working folder",
    "enabled_toolsets": "list of toolsets",
    "model": "own model",
}


def import_jobs(target: Target) -> None:
    home = target.home
    data = home.data(_SOURCE)
    zone = home.env.get("HERMES_TIMEZONE") or first(home.config, "timezone")
    for job in map(table, items(data.get("jobs") if isinstance(data, dict) else data)):
        name = first(job, "name", "id", "job_id")
        identity = first(job, "id", "job_id") or f"{name} {job.get('prompt')}"
        if target.is_new("job", identity):
            try:
                path = _import_job(target, job, name, zone)
            except VaultosError as error:
                target.leave_out(f"{_SOURCE}: {name}", str(error))
            else:
                target.done("job", identity, f"{_SOURCE}: {name}", path)


def _import_job(target: Target, job: Json, name: str, zone: str) -> str:
    prompt = without_comment_marks(target.redact(first(job, "prompt")))
    skills = [target.redact(str(each)) for each in items(job.get("skills") or job.get("skill"))]
    if job.get("no_agent") or not (prompt or skills):
        raise EditRefused("It only runs a script, and a note cannot run code.")
    if job.get("state") == "completed":
        raise EditRefused("It has finished.")
    deliver = ",".join(map(str, items(job.get("deliver")))).replace(" ", "").split(",")
    origin = table(job.get("origin"))
    chat = ":".join(filter(None, (first(origin, k) for k in ("platform", "chat_id", "thread_id"))))
    targets = [_target(each, chat) for each in deliver if each not in ("", "local")]
    otherwise = NOWHERE if "local" in deliver else OWNER
    values = {
        "schedule": _schedule(table(job.get("schedule"))),
        "timezone": target.redact(zone),
        "skills": skills,
        "deliver": [target.redact(each) for each in dict.fromkeys(targets)] or [otherwise],
    }
    parse_schedule([str(values["schedule"])], UTC)  # Hermes's cron takes a few more forms
    block = frontmatter.format_block({k: v for k, v in values.items() if v} | {"enabled": False})
    path = target.free_note("Jobs", name)
    target.add(path, f"{block}{prompt or 'Follow the skills of this job.'}\n")
    lost = [words for key, words in _NOT_CARRIED.items() if job.get(key)]
    times = table(job.get("repeat")).get("times")
    if times and table(job.get("schedule")).get("kind") != "once":
        lost.append(f"limit of {times} runs")
    if lost:
        target.leave_out(f"{_SOURCE}: {name}", f"The job came without its {', '.join(lost)}.")
    return path


def _target(name: str, origin: str) -> str:
    """In Hermes, a platform stands for its home chat, and not for everyone who may use it."""
    name = origin if name == "origin" else name
    if name in ("", EVERYWHERE):
        return OWNER
    return name if ":" in name else f"{name}:{OWNER}"


def _schedule(schedule: Json) -> str:
    try:
        match schedule.get("kind"):
            case "once":
                when = datetime.fromisoformat(first(schedule, "run_at"))
                return when.isoformat(timespec="seconds")
            case "interval" if (minutes := int(first(schedule, "minutes"))) > 0:
                unit = next(unit for unit, size in _MINUTES_IN.items() if minutes % size == 0)
                return f"every {minutes // _MINUTES_IN[unit]}{unit}"
            case "cron" if len(fields := first(schedule, "expr").split()) in (5, 6):
                return " ".join(fields[:5])  # a sixth is the second
    except ValueError:
        pass
    raise EditRefused(f"Its schedule has no equal here: {first(schedule, 'display', 'expr')}.")
