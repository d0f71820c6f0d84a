"""A job note: its body is the prompt, and its properties say when it runs and who is told."""

import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from zoneinfo import ZoneInfo

from vaultos.errors import ConfigError, NotFound, UsageError, VaultosError
from vaultos.fields import Fields, fold_key
from vaultos.jobs import schedule
from vaultos.jobs.schedule import Schedule, parse_schedule
from vaultos.profiles.profile import Profile, prompt_text, without_comment_marks
from vaultos.vault import edits, icloud, paths, sync_copies
from vaultos.vault.edits.plan import Plan
from vaultos.vault.permissions import strict_properties
from vaultos.vault.settings import local_zone, read_settings, read_zone
from vaultos.vault.syntax import frontmatter
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

ON_TIME = timedelta(minutes=10)  # a run that starts within this of its slot is not late
TIME_LIMIT, MAX_TIME_LIMIT = timedelta(minutes=10), timedelta(hours=6)
KEEP_RUNS = timedelta(days=90)
MAX_PAGES = 10
PAGE_SCHEDULE = "hourly"  # for a job that watches a page and does not say how often
ID_KEY = "job_id"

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
# An address, bare or as the Markdown link that pasting can make of it.
_PAGE = re.compile(r"<?((?:https?://|www\.).*?)>?|\[.*\]\((https?://.*)\)", re.IGNORECASE)
_NO_SCHEDULE = Schedule("", UTC)

OWNER = "me"  # the owner alone, on each of the profile's gateways
EVERYWHERE = "all"  # every target that the profile has
NOWHERE = "none"

# Version 0.1 wrote `deliver: all` into its starter jobs and reminders, though nobody had chosen
# that, so there it is read as `me`. Those notes are recognised by these sentences, which newer ones
# lack, so that none has to be rewritten.
_PRESET_WORDS = (
    "Tick `enabled` to switch this job on. It runs while `vaultos serve` does.",
    sync_copies.OLD_REMINDER,
)
_STARTERS = ("morning briefing", "evening check-in", "weekly review")

MAX_GAP = timedelta(days=400)  # misses are counted this far back


@dataclass(frozen=True)
class Job:
    """A parsed job note."""

    path: str
    prompt: str = ""
    schedule: Schedule = _NO_SCHEDULE
    enabled: bool = True
    device: str = ""  # empty for the home device
    deliver: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    catch_up: timedelta = timedelta.max  # how late a slot may still be run
    watch: tuple[str, ...] = ()  # folders
    pages: tuple[str, ...] = ()  # the addresses in `watch`
    addresses: tuple[str, ...] = ()  # those, and any in the prompt: all that it may be granted
    id: str = ""  # by which the device finds its grant
    is_reminder: bool = False  # its prompt is sent as it is, with no model
    query: str = ""
    time_limit: timedelta = TIME_LIMIT
    keep_runs: timedelta = KEEP_RUNS
    model: str = ""  # empty for the profile's
    problem: str = ""  # a job with one does not run, and its other fields may be unread

    @property
    def profile(self) -> str:
        return self.path.split("/")[2]

    @property
    def name(self) -> str:
        return paths.without_md(self.path.split("/", 4)[4])


def job_paths(vault: Vault, profile: str | None = None) -> list[str]:
    names = [name for name in vault.souls() if paths.fold(profile or name) == paths.fold(name)]
    return [
        path
        for name in names
        for path in vault.files(paths.jobs_folder(name))
        if paths.is_note(path)
    ]


def evicted_part(vault: Vault, path: str) -> str:
    """What iCloud has evicted of a job, which is then missing from `job_paths`; "" if nothing."""
    soul = f"{paths.profile_folder(Job(path).profile)}/SOUL.md"
    return icloud.evicted(vault, path) or icloud.evicted(vault, soul)


def find_job(vault: Vault, name: str, profile: str | None = None) -> Job:
    """Find a job by its name, PROFILE/NAME or its path, in any letter case."""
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
    """Read a job's note. A mistake in it is not raised, but becomes the job's `problem`."""
    try:
        return parse_job(vault, vault.read(path))
    except VaultosError as error:
        return Job(path, problem=str(error))


def parse_job(vault: Vault, note: Note) -> Job:
    job = Job(note.path, prompt_text(note), id=str(note.get(ID_KEY) or ""))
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
        watched = fields.texts("watch") or []
        # The Reminder plugin keeps a date under this name.
        job = replace(job, is_reminder=str(fields.get("reminder")).lower() in ("true", "yes"))
        if job.is_reminder and (watched or fields.text("query") or _names(fields, "skills")):
            raise ConfigError(f"{note.path}: a reminder has no watch, query or skills.")
        with errors_prefixed(note.path):
            job = _with_watched(job, watched)
            texts = texts or [PAGE_SCHEDULE] * bool(job.pages)
            job = replace(job, schedule=parse_schedule(texts, zone))
        if not job.prompt and not _names(fields, "skills"):
            raise ConfigError(f"{note.path} has no prompt. Below its properties, say what to do.")
        return replace(
            job,
            skills=tuple(map(_skill_name, _names(fields, "skills"))),
            catch_up=_catch_up(fields),
            query=fields.text("query"),
            time_limit=_time_limit(fields),
            keep_runs=_keep_runs(fields),
            model=fields.text("model"),
        )
    except VaultosError as error:
        return replace(job, problem=str(error))


def _with_watched(job: Job, watched: list[str]) -> Job:
    """Add the folders or pages that the job watches, and the addresses that it names."""
    pages = [found[1] or found[2] for found in map(_PAGE.fullmatch, watched) if found]
    if not pages:
        job = replace(job, watch=tuple(paths.clean(_unlinked(each)) for each in watched))
    elif len(pages) < len(watched) or len(pages) > MAX_PAGES:
        raise ConfigError(f"A job watches either folders, or up to {MAX_PAGES} pages.")
    if job.is_reminder or not (pages or "://" in job.prompt):
        return job
    from vaultos.tools import addresses

    pages = list(dict.fromkeys(str(addresses.parse(page)) for page in pages))
    named = dict.fromkeys([*pages, *addresses.written_in(job.prompt)])
    return replace(job, pages=tuple(pages), addresses=tuple(named))


@contextmanager
def errors_prefixed(path: str) -> Iterator[None]:
    """Raise any VaultosError as a ConfigError whose message starts with this path."""
    try:
        yield
    except VaultosError as error:
        raise ConfigError(f"{path}: {error}") from error


def _properties(note: Note) -> Fields:
    if note.front_matter.error and re.search(r"(?im)^schedule: *[*@]", note.front_matter.source):
        raise ConfigError(f'{note.path}: put the schedule in quotes, as in "*/15 * * * *".')
    return strict_properties(note)


def _check_spelling(fields: Fields) -> None:
    """Refuse a misspelt setting.

    Otherwise `enable: false` would leave a job running, and one with `schedul` would never run.
    """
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
    span = _CATCH_UP.get(word) or schedule.parse_duration(word)
    if span is None:
        fields.refuse("catch_up", "true, false, or how late it may run, such as 4h")
    return max(span, ON_TIME)


def _keep_runs(fields: Fields) -> timedelta:
    word = fields.text("keep_runs").lower()
    span = _KEEP_RUNS.get(word) or schedule.parse_duration(word)
    if not span or span < timedelta(days=1):
        fields.refuse("keep_runs", "forever, or a duration of a day or more, such as 30d")
    return span


def _time_limit(fields: Fields) -> timedelta:
    text = fields.text("time_limit")
    span = schedule.parse_duration(text) if text else TIME_LIMIT
    if not span or span > MAX_TIME_LIMIT:
        fields.refuse("time_limit", "a duration such as 20m, of at most 6h")
    return span


def targets_of(note: Note, fields: Fields) -> tuple[str, ...]:
    named = fields.names("deliver")
    if named is None or (named == [EVERYWHERE] and _is_preset(note, fields)):
        return (OWNER,)
    return tuple(each for each in dict.fromkeys(named) if each.lower() not in ("local", NOWHERE))


def _is_preset(note: Note, fields: Fields) -> bool:
    """Whether version 0.1 wrote this note, as a starter job or a reminder."""
    # A starter job whose comment was deleted still has its name and its `catch_up`.
    is_starter = paths.fold(note.title) in _STARTERS and fields.get("catch_up") is not None
    has_words = any(words in note.body for words in _PRESET_WORDS)
    return has_words or (is_starter and "%%" not in note.body)


@dataclass(frozen=True)
class DueSlots:
    """The slots that have passed: those that were missed, and the one to run now."""

    missed: list[datetime]
    run: datetime | None  # the latest slot, unless it is too late for that too


def due_slots(job: Job, after: datetime, now: datetime) -> DueSlots:
    start = after if job.schedule.once else max(after, now - MAX_GAP)
    slots = list(job.schedule.between(start, now))
    if slots and now - slots[-1] <= job.catch_up:
        return DueSlots(slots[:-1], slots[-1])
    return DueSlots(slots, None)


def iso_time(job: Job, when: datetime) -> str:
    return when.astimezone(job.schedule.zone).isoformat(timespec="seconds")


def readable_time(job: Job, when: datetime) -> str:
    return f"{when.astimezone(job.schedule.zone):%a %Y-%m-%d %H:%M %Z}"


def plan_job(
    vault: Vault,
    profile: Profile,
    name: str,
    prompt: str,
    values: Mapping[str, object],
    as_written: bool = False,
) -> tuple[Plan, Job]:
    """Plan a new job's note.

    Unless `as_written`, a `schedule` such as `in 20m` or `friday` is written as its date.
    """
    if not profile.in_vault:
        raise ConfigError("Jobs are kept in Agent/, which this vault lacks. Run `vaultos init`.")
    if not name.strip() or "/" in name:
        raise UsageError("Give the job a name, without a slash.")
    path = f"{paths.jobs_folder(profile.name)}/{paths.with_md(name.strip())}"
    given = {key: value for key, value in values.items() if value not in (None, "", [])}
    fields = Fields(given, "The job")
    now = datetime.now(read_zone(fields) or local_zone(vault))
    if not as_written and (slot := schedule.from_now(fields.text("schedule"), now)):
        given["schedule"] = as_property(slot.astimezone(now.tzinfo))
    given.setdefault("enabled", True)
    body = (without_comment_marks(prompt) if given.get("reminder") else prompt).strip() + "\n"
    if parse_job(vault, Note(path, frontmatter.format_block(given) + body)).addresses:
        given[ID_KEY] = new_id()
    text = frontmatter.format_block(given) + body
    job = parse_job(vault, Note(path, text))
    if job.problem:
        raise UsageError(job.problem.removeprefix(f"{path}: "))
    check_not_past(job.schedule, now)
    return edits.create(vault, path, text), job


def zone_to_pin(vault: Vault, device: str, runner: str = "") -> str:
    """The `timezone` for a job that this device writes and another runs, if the vault names none.

    That one's own zone may differ, as a server's does. `runner` is the job's `device`.
    """
    settings, zone = read_settings(vault), local_zone(vault)
    runner = runner or settings.text("home_device") or device
    is_needed = runner.casefold() != device.casefold() and not read_zone(settings)
    return zone.key if is_needed and isinstance(zone, ZoneInfo) else ""


def check_not_past(schedule: Schedule, now: datetime) -> None:
    if schedule.rules and not schedule.after(now):
        raise UsageError(f"{schedule.text} has passed: it is {now:%A %Y-%m-%d %H:%M} now.")


def new_id() -> str:
    return f"j{secrets.token_hex(6)}"  # with the letter, YAML cannot take it for a number


def reminder_name(vault: Vault, profile: Profile, text: str) -> str:
    """Make a name from the text's first words, that is not taken and looks like no job's copy."""
    words = " ".join(re.findall(r"[^\W_]+", text[:200])[:6])[:41] or "note"

    def is_free(name: str) -> bool:
        path = f"{paths.jobs_folder(profile.name)}/{name}.md"
        alike = [path, *(each.path for each in sync_copies.possible_originals(path))]
        return not any(vault.locate(each).exists() for each in alike)

    # The number goes first, because sync services put theirs last.
    names = (f"{start} {words}".strip() for start in paths.numbered("Reminder", ending=""))
    return next(filter(is_free, names))


def plan_set_enabled(vault: Vault, job: Job, enabled: bool) -> Plan:
    plan = edits.set_property(vault, job.path, "enabled", enabled)
    return Plan(f"{'Resume' if enabled else 'Pause'} the job {job.name}", plan.changes)


def as_property(slot: datetime) -> str:
    """Format a slot as Obsidian's date picker does, adding the offset in a repeated hour."""
    return slot.isoformat(timespec="minutes") if slot.fold else f"{slot:%Y-%m-%dT%H:%M}"
