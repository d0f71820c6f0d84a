"""A job note: its body is the prompt, and its properties say when it runs and who is told."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, timedelta
from difflib import get_close_matches

from vaultos.errors import ConfigError, NotFound, UsageError, VaultosError
from vaultos.fields import Fields, fold_key
from vaultos.jobs import times
from vaultos.jobs.audience import targets_of
from vaultos.jobs.schedule import Schedule, parse_schedule
from vaultos.profiles.profile import prompt_text
from vaultos.vault import paths, sync_copies
from vaultos.vault.scope import strict_properties
from vaultos.vault.settings import local_zone, read_zone
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

ON_TIME = timedelta(minutes=10)  # a run that starts within this of its slot is not late
TIME_LIMIT, LONGEST_TIME_LIMIT = timedelta(minutes=10), timedelta(hours=6)
KEEP_RUNS = timedelta(days=90)

_KEYS = (
    *("schedule", "timezone", "skills", "deliver", "enabled", "catch_up", "device"),
    *("watch", "query", "time_limit", "keep_runs"),
)
_MISTAKEN_KEYS = {"cron": "schedule", "paused": "enabled", "timeout": "time_limit"}
_CATCH_UP = {
    **dict.fromkeys(("none", "true", "yes", "on", "once"), timedelta.max),
    **dict.fromkeys(("false", "no", "off", "skip", "never", "0"), ON_TIME),
}
_KEEP_RUNS = {"": KEEP_RUNS, "forever": timedelta.max}
_NO_SCHEDULE = Schedule("", UTC)


@dataclass(frozen=True)
class Job:
    path: str
    prompt: str = ""
    schedule: Schedule = _NO_SCHEDULE
    enabled: bool = True
    device: str = ""  # empty for the home device
    deliver: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    catch_up: timedelta = timedelta.max  # how late a slot may still be run
    watch: tuple[str, ...] = ()  # folders
    query: str = ""
    time_limit: timedelta = TIME_LIMIT
    keep_runs: timedelta = KEEP_RUNS
    problem: str = ""  # a job with one does not run, and its other fields may be unread

    @property
    def profile(self) -> str:
        return self.path.split("/")[2]

    @property
    def name(self) -> str:
        return paths.without_md(self.path.split("/", 4)[4])


def jobs_folder(profile: str) -> str:
    return f"{paths.profile_folder(profile)}/Jobs"


def job_paths(vault: Vault, profile: str | None = None) -> list[str]:
    names = [name for name in vault.souls() if paths.fold(profile or name) == paths.fold(name)]
    return [
        path for name in names for path in vault.files(jobs_folder(name)) if paths.is_note(path)
    ]


def find_job(vault: Vault, name: str, profile: str | None = None) -> Job:
    """By its name, PROFILE/NAME or its path, in any letter case."""
    known = [Job(path) for path in job_paths(vault, profile)]
    wanted = paths.fold(paths.without_md(name.strip().strip("[]")))
    found = [
        job.path
        for job in known
        if wanted
        in map(paths.fold, (job.name, f"{job.profile}/{job.name}", paths.without_md(job.path)))
    ]
    if found[1:]:
        options = ", ".join(f"{Job(path).profile}/{Job(path).name}" for path in found)
        raise UsageError(f"Several jobs are named '{name}'. Say which: {options}.")
    if not found:
        near = get_close_matches(name, [job.name for job in known], 1)
        hint = f"Did you mean '{near[0]}'?" if near else "`vaultos job list` shows them."
        raise NotFound(f"There is no job '{name[:100]}'. {hint}")
    return read_job(vault, found[0])


def read_job(vault: Vault, path: str) -> Job:
    """A mistake is not raised: it is the job's `problem`."""
    try:
        return parse_job(vault, vault.read(path))
    except VaultosError as error:
        return Job(path, problem=str(error))


def parse_job(vault: Vault, note: Note) -> Job:
    job = Job(note.path, prompt_text(note))
    try:
        fields = _properties(note)
        # These come first: they say whether a mistake in the rest is reported, and to whom.
        is_blank = fields.get("enabled") is None and "enabled" in map(str.lower, fields.values)
        job = replace(job, enabled=fields.flag("enabled", not is_blank))
        job = replace(job, device=fields.text("device"), deliver=targets_of(note, fields))
        _check_spelling(fields)
        if origin := sync_copies.original_of(vault, note.path, note):
            raise ConfigError(
                f"{note.path} looks like a sync conflict's copy of {paths.name_of(origin.path)}. "
                "Merge it and delete it, or give it a name of its own."
            )
        zone, texts = read_zone(fields) or local_zone(vault), fields.texts("schedule") or []
        folders = fields.texts("watch") or ()
        with blamed_on(note.path):
            job = replace(job, schedule=parse_schedule(texts, zone))
            job = replace(job, watch=tuple(paths.clean(_unlinked(each)) for each in folders))
        if not job.prompt and not _names(fields, "skills"):
            raise ConfigError(f"{note.path} has no prompt. Below its properties, say what to do.")
        return replace(
            job,
            skills=tuple(map(_skill_name, _names(fields, "skills"))),
            catch_up=_catch_up(fields),
            query=fields.text("query"),
            time_limit=_time_limit(fields),
            keep_runs=_keep_runs(fields),
        )
    except VaultosError as error:
        return replace(job, problem=str(error))


@contextmanager
def blamed_on(path: str) -> Iterator[None]:
    try:
        yield
    except VaultosError as error:
        raise ConfigError(f"{path}: {error}") from error


def _properties(note: Note) -> Fields:
    if note.front_matter.error and re.search(r"(?im)^schedule: *[*@]", note.front_matter.source):
        raise ConfigError(f'{note.path}: put the schedule in quotes, as in "*/15 * * * *".')
    return strict_properties(note)


def _check_spelling(fields: Fields) -> None:
    """`enable: false` would otherwise leave a job running, and `schedul` one that never runs."""
    for key in fields.values:
        word = fold_key(key)
        near = get_close_matches(word, _KEYS, 1, 0.8)
        meant = _MISTAKEN_KEYS.get(word) or next(iter(near), word)
        if meant != word and fields.get(meant) is None:
            raise ConfigError(f"{fields.where}: '{key}' is no setting. Did you mean '{meant}'?")


def _names(fields: Fields, key: str) -> list[str]:
    return list(dict.fromkeys(fields.names(key) or ()))


def _unlinked(text: str) -> str:
    return text.removeprefix("[[").removesuffix("]]").partition("|")[0].replace("\\", "/")


def _skill_name(text: str) -> str:
    return paths.name_of(re.sub(r"(?i)/skill(\.md)?$", "", _unlinked(text)))


def _catch_up(fields: Fields) -> timedelta:
    word = " ".join(fields.texts("catch_up") or ["none"]).lower()
    span = _CATCH_UP.get(word) or times.duration(word)
    if span is None:
        fields.refuse("catch_up", "true, false, or how late it may run, such as 4h")
    return max(span, ON_TIME)


def _keep_runs(fields: Fields) -> timedelta:
    word = fields.text("keep_runs").lower()
    span = _KEEP_RUNS.get(word) or times.duration(word)
    if not span or span < timedelta(days=1):
        fields.refuse("keep_runs", "forever, or a duration of a day or more, such as 30d")
    return span


def _time_limit(fields: Fields) -> timedelta:
    text = fields.text("time_limit")
    span = times.duration(text) if text else TIME_LIMIT
    if not span or span > LONGEST_TIME_LIMIT:
        fields.refuse("time_limit", "a duration such as 20m, of at most 6h")
    return span
