"""Importing what becomes a profile's notes: SOUL.md, memories, skills and jobs."""

import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from vaultos.agent.messages import Json
from vaultos.errors import EditRefused, Unreadable, VaultosError
from vaultos.importing.destination import Destination
from vaultos.importing.home import as_list, as_table, first_text
from vaultos.jobs.job import EVERYWHERE, NOWHERE, OWNER
from vaultos.jobs.schedule import parse_schedule
from vaultos.profiles.profile import STARTER, prompt_text, without_comment_marks
from vaultos.skills.catalog import ARCHIVE, IGNORED_FOLDERS, files_by_skill, parse, slug
from vaultos.vault import paths
from vaultos.vault.edits.plan import as_text
from vaultos.vault.settings import local_now
from vaultos.vault.syntax import frontmatter
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import MAX_NOTE_BYTES

ORIGIN_PROPERTY = "imported_from"

# Without the web, the shell, and the MCP servers that this device has for other profiles.
_TOOLSETS = ["notes", "memory", "skills", "learn", "todo", "clarify", "delegate"]
_ADVICE = (
    "%% Imported from Hermes. It sees only its own folder. To give it your notes, add folders to "
    "`read` and `write` above, or remove both for the whole vault. For the web, add `web` to "
    "`tools`. %%"
)
_SEPARATOR = re.compile(r"^§[ \t]*$", re.MULTILINE)

_SOURCE = "cron/jobs.json"
_MINUTES_IN = {"d": 1440, "h": 60, "m": 1}
_NOT_CARRIED = {
    "script": "script",
    "context_from": "input from other jobs",
    "workdir": "working folder",
    "enabled_toolsets": "list of toolsets",
    "model": "own model",
}


def import_soul(destination: Destination, origin: str, model: str) -> None:
    path = f"{destination.folder}/SOUL.md"
    if not destination.is_free(path):
        destination.report.already_imported += 1
        return
    home = destination.home
    stock = Note.from_bytes(path, (STARTER / "Profiles/personal/SOUL.md").read_bytes())
    own = without_comment_marks(destination.redact(home.text("SOUL.md").strip()))
    try:
        description = first_text(as_table(home.data("profile.yaml")), "description")
    except Unreadable as error:
        description = ""
        destination.leave_out("profile.yaml", str(error))
    values = {
        "description": " ".join(destination.redact(description).split()) or "Imported from Hermes",
        "model": destination.redact(model) or None,
        "approval": "risky",
        "tools": _TOOLSETS,
        "read": [destination.folder],
        "write": [destination.folder],
        ORIGIN_PROPERTY: origin,
    }
    destination.add(
        path, f"{frontmatter.format_block(values)}{_ADVICE}\n\n{own or prompt_text(stock)}\n"
    )
    destination.mark_imported("profile", origin, "SOUL.md", path)


def import_memories(destination: Destination) -> None:
    """Import into USER.md and MEMORY.md. Once those exist, a new entry gets a note of its own."""
    for name in ("USER.md", "MEMORY.md"):
        source, pinned = f"memories/{name}", f"{destination.folder}/{name}"
        entries = map(
            str.strip, _SEPARATOR.split(destination.redact(destination.home.text(source)))
        )
        listed = []
        for entry in dict.fromkeys(filter(None, entries)):
            if not destination.is_new("memory", f"{name} {entry}"):
                continue
            path = pinned
            if destination.is_free(pinned):
                listed.append(_list_item(entry))
            else:
                today = f"{local_now(destination.vault):%Y-%m-%d}"
                path = destination.free_note("Memory", f"From Hermes {today}")
                block = frontmatter.format_block({"created": today, "source": "Hermes"})
                destination.add(path, block + _list_item(entry))
            destination.mark_imported("memory", f"{name} {entry}", source, path)
        if listed:
            destination.add(pinned, "".join(listed))


def _list_item(entry: str) -> str:
    """The entry as one list item, without blank lines and headings, which would split it."""
    lines = (line.strip() for line in without_comment_marks(entry).split("\n"))
    return "- " + "\n  ".join(re.sub(r"^#(?=#* )", r"\\#", line) for line in lines if line) + "\n"


def import_skills(destination: Destination) -> None:
    """Import each skill into the profile's own Skills folder."""
    home, root = destination.home, destination.home.folder / "skills"
    settings = as_table(home.config.get("skills"))
    for folder in as_list(settings.get("external_dirs")):
        destination.leave_out("config.yaml", f"The skills in {folder} need `vaultos skill add`.")
    try:
        usage = as_table(home.data("skills/.usage.json"))
    except Unreadable:
        usage = {}
    bundled = {line.split(":")[0] for line in home.text("skills/.bundled_manifest").splitlines()}
    for path, others in files_by_skill(list(_files(root))).items():
        folder = paths.folder_of(path)
        source = f"skills/{folder}"
        if not destination.is_new("skill", folder):
            continue
        try:
            skill = parse(Note(path, home.text(f"skills/{path}")))
            names = {skill.name, paths.name_of(folder), str(skill.note.get("name"))}
            used = next((as_table(usage[name]) for name in names if name in usage), {})
            if names & set(map(str, as_list(settings.get("disabled")))):
                raise EditRefused("It is disabled in Hermes.")
            if used.get("state") == "archived":
                raise EditRefused("It is archived in Hermes.")
            if names & bundled and not used.get("patch_count"):
                raise EditRefused("It ships with Hermes. `vaultos skill add` can install it.")
            _copy(destination, folder, [path, *others])
        except (VaultosError, OSError) as error:
            destination.leave_out(source, str(error))


def _copy(destination: Destination, folder: str, files: list[str]) -> None:
    """Copy a skill's files. The first is SKILL.md: if that fails, the skill is left out."""
    names = (slug(destination.redact(name)) for name in (paths.name_of(folder), folder))
    places = (
        f"{destination.folder}/Skills/{name}" for name in names if name not in ("", slug(ARCHIVE))
    )
    taken = {item.path for item in destination.report.imported}
    place = next((p for p in places if destination.is_free(p) and p not in taken), None)
    if not place:
        raise EditRefused("The profile already has a skill of that name.")
    for path in files:
        try:
            name = destination.redact(path[len(folder) + 1 :])
            destination.add(f"{place}/{name}", _content(destination, path))
        except (VaultosError, OSError) as error:
            if path == files[0]:
                raise
            destination.leave_out(f"skills/{path}", str(error))
    destination.mark_imported("skill", folder, f"skills/{folder}", place)


def _content(destination: Destination, path: str) -> str | bytes:
    root = destination.home.folder / "skills"
    file = root / path
    if not file.is_file() or not file.resolve().is_relative_to(root.resolve()):
        raise EditRefused("It is a link out of the skills folder. Use `vaultos skill add`.")
    if file.stat().st_size > MAX_NOTE_BYTES:
        raise EditRefused(f"It is over {MAX_NOTE_BYTES // 2**20} MB.")
    data = file.read_bytes()
    if (text := as_text(data)) is not None:
        return destination.redact(text)
    if paths.is_note(path):  # as UTF-16, it could be neither read nor searched for secrets
        return destination.redact(destination.home.text(f"skills/{path}"))
    if destination.redact.is_in(data):
        raise EditRefused("It holds a secret, and is not text from which that could be removed.")
    return data


def _files(root: Path) -> Iterator[str]:
    """The files below `root`. A linked folder counts as one file: its SKILL.md if it has one."""
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(
            name for name in folders if name[0] != "." and name not in IGNORED_FOLDERS
        )
        links = [name for name in folders if Path(folder, name).is_symlink()]
        linked = [f"{n}/SKILL.md" if Path(folder, n, "SKILL.md").exists() else n for n in links]
        for name in sorted([*files, *linked]):
            if name[0] != ".":
                yield Path(folder, name).relative_to(root).as_posix()


def import_jobs(destination: Destination) -> None:
    """Import each scheduled job as a note that is not enabled."""
    home = destination.home
    data = home.data(_SOURCE)
    zone = home.env.get("HERMES_TIMEZONE") or first_text(home.config, "timezone")
    for job in map(as_table, as_list(data.get("jobs") if isinstance(data, dict) else data)):
        name = first_text(job, "name", "id", "job_id")
        identity = first_text(job, "id", "job_id") or f"{name} {job.get('prompt')}"
        if destination.is_new("job", identity):
            try:
                path = _import_job(destination, job, name, zone)
            except VaultosError as error:
                destination.leave_out(f"{_SOURCE}: {name}", str(error))
            else:
                destination.mark_imported("job", identity, f"{_SOURCE}: {name}", path)


def _import_job(destination: Destination, job: Json, name: str, zone: str) -> str:
    prompt = without_comment_marks(destination.redact(first_text(job, "prompt")))
    skills = [
        destination.redact(str(each)) for each in as_list(job.get("skills") or job.get("skill"))
    ]
    if job.get("no_agent") or not (prompt or skills):
        raise EditRefused("It only runs a script, and a note cannot run code.")
    if job.get("state") == "completed":
        raise EditRefused("It has finished.")
    deliver = ",".join(map(str, as_list(job.get("deliver")))).replace(" ", "").split(",")
    origin = as_table(job.get("origin"))
    chat = ":".join(
        filter(None, (first_text(origin, k) for k in ("platform", "chat_id", "thread_id")))
    )
    targets = [_delivery_target(each, chat) for each in deliver if each not in ("", "local")]
    otherwise = NOWHERE if "local" in deliver else OWNER
    values = {
        "schedule": _schedule(as_table(job.get("schedule"))),
        "timezone": destination.redact(zone),
        "skills": skills,
        "deliver": [destination.redact(each) for each in dict.fromkeys(targets)] or [otherwise],
    }
    parse_schedule([str(values["schedule"])], UTC)  # Hermes's cron takes a few more forms
    block = frontmatter.format_block({k: v for k, v in values.items() if v} | {"enabled": False})
    path = destination.free_note("Jobs", name)
    destination.add(path, f"{block}{prompt or 'Follow the skills of this job.'}\n")
    lost = [words for key, words in _NOT_CARRIED.items() if job.get(key)]
    times = as_table(job.get("repeat")).get("times")
    if times and as_table(job.get("schedule")).get("kind") != "once":
        lost.append(f"limit of {times} runs")
    if lost:
        destination.leave_out(f"{_SOURCE}: {name}", f"The job came without its {', '.join(lost)}.")
    return path


def _delivery_target(name: str, origin: str) -> str:
    """Our name for a Hermes target. There, a platform means its home chat, not all its users."""
    name = origin if name == "origin" else name
    if name in ("", EVERYWHERE):
        return OWNER
    return name if ":" in name else f"{name}:{OWNER}"


def _schedule(schedule: Json) -> str:
    try:
        match schedule.get("kind"):
            case "once":
                when = datetime.fromisoformat(first_text(schedule, "run_at"))
                return when.isoformat(timespec="seconds")
            case "interval" if (minutes := int(first_text(schedule, "minutes"))) > 0:
                unit = next(unit for unit, size in _MINUTES_IN.items() if minutes % size == 0)
                return f"every {minutes // _MINUTES_IN[unit]}{unit}"
            case "cron" if len(fields := first_text(schedule, "expr").split()) in (5, 6):
                return " ".join(fields[:5])  # a sixth is the second
    except ValueError:
        pass
    raise EditRefused(f"Its schedule has no equal here: {first_text(schedule, 'display', 'expr')}.")
