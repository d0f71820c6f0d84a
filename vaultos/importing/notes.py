"""What becomes the profile's notes: SOUL.md, the memory files, skills, and jobs that wait to be
switched on.
"""

import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from vaultos.agent.messages import Json
from vaultos.errors import EditRefused, Unreadable, VaultosError
from vaultos.importing.home import first, items, table
from vaultos.importing.target import Target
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

ORIGIN = "imported_from"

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


def import_soul(target: Target, origin: str, model: str) -> None:
    path = f"{target.folder}/SOUL.md"
    if not target.is_free(path):
        target.report.already_imported += 1
        return
    home = target.home
    stock = Note.from_bytes(path, (STARTER / "Profiles/personal/SOUL.md").read_bytes())
    own = without_comment_marks(target.redact(home.text("SOUL.md").strip()))
    try:
        description = first(table(home.data("profile.yaml")), "description")
    except Unreadable as error:
        description = ""
        target.leave_out("profile.yaml", str(error))
    values = {
        "description": " ".join(target.redact(description).split()) or "Imported from Hermes",
        "model": target.redact(model) or None,
        "approval": "risky",
        "tools": _TOOLSETS,
        "read": [target.folder],
        "write": [target.folder],
        ORIGIN: origin,
    }
    target.add(
        path, f"{frontmatter.format_block(values)}{_ADVICE}\n\n{own or prompt_text(stock)}\n"
    )
    target.done("profile", origin, "SOUL.md", path)


def import_memories(target: Target) -> None:
    """Into the pinned notes. Once those exist, a new entry gets a note of its own."""
    for name in ("USER.md", "MEMORY.md"):
        source, pinned = f"memories/{name}", f"{target.folder}/{name}"
        entries = map(str.strip, _SEPARATOR.split(target.redact(target.home.text(source))))
        listed = []
        for entry in dict.fromkeys(filter(None, entries)):
            if not target.is_new("memory", f"{name} {entry}"):
                continue
            path = pinned
            if target.is_free(pinned):
                listed.append(_list_item(entry))
            else:
                today = f"{local_now(target.vault):%Y-%m-%d}"
                path = target.free_note("Memory", f"From Hermes {today}")
                block = frontmatter.format_block({"created": today, "source": "Hermes"})
                target.add(path, block + _list_item(entry))
            target.done("memory", f"{name} {entry}", source, path)
        if listed:
            target.add(pinned, "".join(listed))


def _list_item(entry: str) -> str:
    """Without blank lines and headings, which would split the fact in two."""
    lines = (line.strip() for line in without_comment_marks(entry).split("\n"))
    return "- " + "\n  ".join(re.sub(r"^#(?=#* )", r"\\#", line) for line in lines if line) + "\n"


# Skills, each into the profile's own Skills folder.


def import_skills(target: Target) -> None:
    home, root = target.home, target.home.folder / "skills"
    settings = table(home.config.get("skills"))
    for folder in items(settings.get("external_dirs")):
        target.leave_out("config.yaml", f"The skills in {folder} need `vaultos skill add`.")
    try:
        usage = table(home.data("skills/.usage.json"))
    except Unreadable:
        usage = {}
    bundled = {line.split(":")[0] for line in home.text("skills/.bundled_manifest").splitlines()}
    for path, others in files_by_skill(list(_files(root))).items():
        folder = paths.folder_of(path)
        source = f"skills/{folder}"
        if not target.is_new("skill", folder):
            continue
        try:
            skill = parse(Note(path, home.text(f"skills/{path}")))
            names = {skill.name, paths.name_of(folder), str(skill.note.get("name"))}
            used = next((table(usage[name]) for name in names if name in usage), {})
            if names & set(map(str, items(settings.get("disabled")))):
                raise EditRefused("It is disabled in Hermes.")
            if used.get("state") == "archived":
                raise EditRefused("It is archived in Hermes.")
            if names & bundled and not used.get("patch_count"):
                raise EditRefused("It ships with Hermes. `vaultos skill add` can install it.")
            _copy(target, folder, [path, *others])
        except (VaultosError, OSError) as error:
            target.leave_out(source, str(error))


def _copy(target: Target, folder: str, files: list[str]) -> None:
    """The first file is SKILL.md, without which there is no skill."""
    names = (slug(target.redact(name)) for name in (paths.name_of(folder), folder))
    places = (f"{target.folder}/Skills/{name}" for name in names if name not in ("", slug(ARCHIVE)))
    taken = {item.path for item in target.report.imported}
    place = next((p for p in places if target.is_free(p) and p not in taken), None)
    if not place:
        raise EditRefused("The profile already has a skill of that name.")
    for path in files:
        try:
            name = target.redact(path[len(folder) + 1 :])
            target.add(f"{place}/{name}", _content(target, path))
        except (VaultosError, OSError) as error:
            if path == files[0]:
                raise
            target.leave_out(f"skills/{path}", str(error))
    target.done("skill", folder, f"skills/{folder}", place)


def _content(target: Target, path: str) -> str | bytes:
    root = target.home.folder / "skills"
    file = root / path
    if not file.is_file() or not file.resolve().is_relative_to(root.resolve()):
        raise EditRefused("It is a link out of the skills folder. Use `vaultos skill add`.")
    if file.stat().st_size > MAX_NOTE_BYTES:
        raise EditRefused(f"It is over {MAX_NOTE_BYTES // 2**20} MB.")
    data = file.read_bytes()
    if (text := as_text(data)) is not None:
        return target.redact(text)
    if paths.is_note(path):  # as UTF-16, it could be neither read nor searched for secrets
        return target.redact(target.home.text(f"skills/{path}"))
    if target.redact.is_in(data):
        raise EditRefused("It holds a secret, and is not text from which that could be removed.")
    return data


def _files(root: Path) -> Iterator[str]:
    """A linked folder counts as one file: its SKILL.md if it is a skill."""
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(
            name for name in folders if name[0] != "." and name not in IGNORED_FOLDERS
        )
        links = [name for name in folders if Path(folder, name).is_symlink()]
        linked = [f"{n}/SKILL.md" if Path(folder, n, "SKILL.md").exists() else n for n in links]
        for name in sorted([*files, *linked]):
            if name[0] != ".":
                yield Path(folder, name).relative_to(root).as_posix()


# Scheduled jobs, as notes that wait to be switched on.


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
