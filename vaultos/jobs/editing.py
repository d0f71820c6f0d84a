"""Plans a job from the four things that a form has, and changes to those in a job's note."""

import hashlib
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from vaultos.errors import ConfigError, UsageError
from vaultos.jobs.job import (
    NOWHERE,
    Job,
    as_property,
    check_not_past,
    parse_job,
    plan_job,
    zone_to_pin,
)
from vaultos.jobs.schedule import Schedule, from_now, parse_schedule
from vaultos.profiles.profile import Profile
from vaultos.vault import edits, paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.move import move
from vaultos.vault.edits.plan import Plan
from vaultos.vault.permissions import strict_properties
from vaultos.vault.settings import local_now, read_zone
from vaultos.vault.syntax import properties
from vaultos.vault.syntax.merge import restyle, with_newline
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault


@dataclass(frozen=True)
class JobForm:
    """What the person can change in a job, as text."""

    name: str
    schedule: str  # several are joined by semicolons
    prompt: str  # the note's body, with its comments
    deliver: str  # targets, joined by commas

    @property
    def targets(self) -> list[str]:
        return list(filter(None, map(str.strip, self.deliver.split(","))))


def form_of(vault: Vault, note: Note) -> JobForm:
    """Read a job's note. Raises ConfigError if its properties cannot be read."""
    schedule = "; ".join(strict_properties(note).texts("schedule") or ())
    prompt = with_newline(note.body, "\n").strip()
    return JobForm(note.title, schedule, prompt, _deliver_of(parse_job(vault, note)))


def version_of(note: Note) -> str:
    return hashlib.sha256(note.encode()).hexdigest()[:16]


def now_for(vault: Vault, note: Note | None) -> datetime:
    """The time in the job's own zone, or else in the vault's."""
    now = local_now(vault)
    return now.astimezone((note and read_zone(strict_properties(note))) or now.tzinfo)


def read_schedule(text: str, now: datetime) -> Schedule:
    """Parse a form's schedule as a note's. Words such as `in 20m` become their date."""
    written = []
    for part in filter(None, map(str.strip, text.split(";"))):
        try:
            parse_schedule([part], now.tzinfo or UTC)
        except ConfigError as error:
            if not (slot := from_now(part, now)):
                raise UsageError(str(error)) from error
            part = as_property(slot.astimezone(now.tzinfo))
        written.append(part)
    schedule = parse_schedule(written, now.tzinfo or UTC)
    check_not_past(schedule, now)
    return schedule


def plan_new(vault: Vault, profile: Profile, form: JobForm, device: str) -> Plan:
    _check_name(form.name)
    if not form.prompt.strip():
        raise UsageError("Say what the job is to do.")
    schedule = read_schedule(form.schedule, local_now(vault))
    zone = zone_to_pin(vault, device) if schedule.rules else ""
    values = {"schedule": _schedule_value(schedule), "timezone": zone, "deliver": form.targets}
    plan, job = plan_job(vault, profile, form.name, form.prompt, values, as_written=True)
    return replace(plan, summary=f"Make the job {job.name}")


def plan_edit(vault: Vault, note: Note, form: JobForm) -> Plan:
    """Change what differs from the note, and no other byte. The note's change comes first."""
    old, before, new = form_of(vault, note), parse_job(vault, note), note
    if form.prompt.strip() != old.prompt:
        new = _with_prompt(new, form.prompt.strip())
    if form.schedule.strip() != old.schedule:
        schedule = read_schedule(form.schedule, now_for(vault, note))
        new = _with_property(new, "schedule", _schedule_value(schedule))
    # Compared with the new note, as its prompt can change what an old `deliver: all` means.
    if ", ".join(form.targets) != _deliver_of(parse_job(vault, new)):
        new = _with_property(new, "deliver", form.targets)
    if (problem := parse_job(vault, new).problem) and problem != before.problem:
        raise UsageError(problem)
    edits.check_text(note, new.text)
    change = replace(checks.change_to(note, new.text), exact=True)
    path = note.path
    if form.name != old.name:
        _check_name(form.name)
        wanted = f"{paths.folder_of(path)}/{paths.with_md(form.name.strip())}"
        path = checks.new_path(vault, wanted, old_name=paths.name_of(path))
    if path == note.path:
        return Plan(f"Edit the job {before.name}", (change,))
    if (problem := parse_job(vault, Note(path, new.text)).problem) and not before.problem:
        raise UsageError(problem)
    moving = move(vault, note.path, path)
    (own,) = (each for each in moving.changes if each.moved_from)
    others = [each for each in moving.changes if each is not own]
    if new.text != note.text:
        own = replace(own, before=change.before, after=change.after, exact=True, links_only=False)
    summary = f"Edit the job {before.name}, now {Job(own.path).name}"
    return replace(moving, summary=summary, changes=(own, *others), done="")


def _check_name(name: str) -> None:
    if not name.strip():
        raise UsageError("Give the job a name.")
    if "/" in name or "\\" in name or name.strip().startswith("."):
        raise UsageError("A job's name cannot hold a slash, or start with a dot.")


def _deliver_of(job: Job) -> str:
    return ", ".join(job.deliver) or NOWHERE


def _schedule_value(schedule: Schedule) -> str | list[str]:
    return schedule.text.split("; ") if "; " in schedule.text else schedule.text


def _with_property(note: Note, key: str, value: str | list[str]) -> Note:
    if not value:
        return Note(note.path, properties.without_property(note, key))
    return Note(note.path, properties.with_property(note, key, value))


def _with_prompt(note: Note, prompt: str) -> Note:
    """The note with this body, between the blank lines that the old one had."""
    head = note.text[: len(note.text) - len(note.body.lstrip())]
    tail = note.body.lstrip()[len(note.body.strip()) :] or note.newline * (not note.body.strip())
    if head.endswith("---"):
        head += note.newline
    new = Note(note.path, head + restyle(note.body.strip(), prompt, note.newline) + tail)
    if new.front_matter.source != note.front_matter.source:
        raise UsageError("What the job does cannot start with ---, which would begin properties.")
    return new
