"""Finds and parses a profile's skills. Listing them opens no file, so hundreds cost little."""

import hashlib
import logging
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from vaultos.config import Config
from vaultos.config.folders import make_private_folder
from vaultos.errors import NotFound, Unreadable
from vaultos.vault import paths
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

ARCHIVE = "Archive"  # in a Skills folder; what lies there is not offered
SMALL_CATALOG = 60  # up to this many skills are all read for each turn
IGNORED_FOLDERS = {"node_modules", "__pycache__", "venv", "site-packages"}

_SUPPORT_FOLDERS = {"references", "templates", "scripts", "assets"}
_CATEGORY_NOTES = ("description.md", "readme.md")

FILE_NAME = "SKILL.md"
LONGEST_NAME = 64
LONGEST_DESCRIPTION = 1024

_LONGEST_FIRST_LINE = 200


def skills_folder(profile: str = "") -> str:
    return f"{paths.profile_folder(profile)}/Skills" if profile else paths.SHARED_SKILLS


def skill_files(files: Iterable[str]) -> list[str]:
    """The SKILL.md of each skill, among paths that are relative to one Skills folder."""
    named = sorted(path for path in files if paths.name_of(path).lower() == FILE_NAME.lower())
    folders = {paths.folder_of(path) for path in named} - {""}

    def is_skill(path: str) -> bool:
        parts = path.split("/")[:-1]
        return bool(parts) and not any(
            part in IGNORED_FOLDERS
            or (part.lower() in _SUPPORT_FOLDERS and "/".join(parts[:at]) in folders)
            for at, part in enumerate(parts)
        )

    return list(filter(is_skill, named))


def files_by_skill(files: Collection[str]) -> dict[str, list[str]]:
    """Map each SKILL.md to its other files. A file belongs to the nearest skill above it."""
    mains = {paths.folder_of(main): main for main in reversed(skill_files(files))}
    found: dict[str, list[str]] = {main: [] for main in sorted(mains.values())}
    for path in files:
        folder = paths.folder_of(path)
        while folder and folder not in mains:
            folder = paths.folder_of(folder)
        if folder and path != mains[folder]:
            found[mains[folder]].append(path)
    return found


@dataclass(frozen=True)
class Skill:
    """One parsed SKILL.md. A faulty one still loads, and `problems` says what is wrong."""

    name: str  # always valid as a slash command
    description: str
    note: Note
    problems: tuple[str, ...]

    @property
    def path(self) -> str:
        return self.note.path

    @property
    def folder(self) -> str:
        return paths.folder_of(self.path)

    @property
    def profile(self) -> str:
        """The name of the profile that owns it; empty for a shared skill."""
        return self.path.split("/")[2] if paths.profile_part(self.path)[0] else ""

    @property
    def instructions(self) -> str:
        return self.note.body.strip().replace("${HERMES_SKILL_DIR}", self.folder)

    @property
    def line(self) -> str:
        return f"- {self.name}: {self.description}"


class Catalog:
    """The skills that one profile has. Its own skill hides a shared one of the same name.

    It caches what it reads, so make one for each use.
    """

    def __init__(self, vault: Vault, profile: str = "") -> None:
        self.vault = vault
        self.roots = tuple(dict.fromkeys([skills_folder(profile), skills_folder()]))
        self.unreadable: dict[str, str] = {}  # path and reason, of those that were tried

    @cached_property
    def paths(self) -> list[str]:
        """Every SKILL.md, the profile's own first. One may yet turn out to be private."""
        found = []
        for root in self.roots:
            start = self.vault.spelled(root) + "/"
            inside = (path[len(start) :] for path in self.vault.scan(root).files)
            found += [start + p for p in skill_files(inside) if not paths.is_within(p, ARCHIVE)]
        scope = self.vault.scope
        return [path for path in found if not scope or scope.permits_reading(path)]

    @property
    def is_large(self) -> bool:
        return len(self.paths) > SMALL_CATALOG

    @cached_property
    def every(self) -> list[Skill]:
        """All skills that load, including those hidden by another of the same name."""
        return list(filter(None, map(self.load, self.paths)))

    @cached_property
    def by_name(self) -> dict[str, Skill]:
        return dict(sorted({skill.name: skill for skill in reversed(self.every)}.items()))

    def load(self, path: str) -> Skill | None:
        try:
            return parse(self.vault.read(path))
        except Unreadable as error:
            self.unreadable[path] = str(error)
        except NotFound:
            pass
        return None

    def get(self, name: str) -> Skill | None:
        """The skill with this name or folder name, ignoring case and _ for -."""
        name = slug(name)
        in_folder = (p for p in self.paths if slug(p.split("/")[-2]) == name)
        likely = next(filter(None, map(self.load, in_folder)), None)
        return likely if likely and self.is_large else self.by_name.get(name, likely)

    def find(self, name: str) -> Skill:
        if skill := self.get(name):
            return skill
        near = ", ".join(get_close_matches(slug(name), self.by_name, n=3))
        hint = f"The nearest names: {near}." if near else "Check its name in the list of skills."
        raise NotFound(f"There is no skill '{name[:100]}'. {hint}")

    def holding(self, path: str) -> Skill | None:
        """The skill that a file belongs to."""
        owners = (p for p in self.paths if path.startswith(paths.folder_of(p) + "/"))
        owner = max(owners, key=len, default="")
        return self.load(owner) if owner else None

    def strays(self) -> list[str]:
        """Notes that lie among the skills and belong to none."""
        folders = [paths.folder_of(path) for path in self.paths]
        folders += [f"{root}/{ARCHIVE}" for root in self.roots]
        skipped = tuple(paths.fold(f"{folder}/") for folder in folders)
        return [
            path
            for root in self.roots
            for path in self.vault.files(root)
            if paths.is_note(path)
            and not paths.fold(path).startswith(skipped)
            and paths.name_of(path).lower() not in _CATEGORY_NOTES
        ]

    def support_files(self, skill: Skill) -> list[str]:
        """The paths of a skill's other files, but for symlinks that lead out of its folder."""
        home = self.vault.locate(skill.folder).resolve()
        return [
            path
            for path in self.vault.files(skill.folder)
            if path != skill.path and self.vault.locate(path).resolve().is_relative_to(home)
        ]


def warn_once(config: Config, catalog: Catalog, skills: Iterable[Skill]) -> None:
    """Log each problem of these skills once on this device. `skill check` shows them all."""
    messages = [f"{s.path} loads, but {'; '.join(s.problems)}." for s in skills if s.problems]
    for message in [*messages, *catalog.unreadable.values()]:
        told = config.data_folder(catalog.vault.root) / "skill-warnings"
        mark = make_private_folder(told) / hashlib.sha256(message.encode()).hexdigest()[:24]
        with suppress(FileExistsError):
            mark.touch(exist_ok=False)
            log.warning("%s", message)


def slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", paths.fold(name))[:LONGEST_NAME].strip("-")


def parse(note: Note) -> Skill:
    folder = paths.name_of(paths.folder_of(note.path))
    given, description = _field(note, "name"), _field(note, "description")
    name = slug(given) or slug(folder) or "skill"
    checks = {
        f"its file should be named {FILE_NAME}": paths.name_of(note.path) != FILE_NAME,
        f"its properties are not valid YAML ({note.front_matter.error})": note.front_matter.error,
        f"it has no name, so it is called {name}": not given,
        f"its name should be at most {LONGEST_NAME} lower-case letters, digits and single "
        f"hyphens, so it is called {name}": given and given != name,
        "its name differs from its folder's": given and slug(given) != slug(folder),
        "it has no description, so its first line stands in": not description,
        f"its description is cut to {LONGEST_DESCRIPTION:,} characters": (
            len(description) > LONGEST_DESCRIPTION
        ),
        "it has no instructions": not note.body.strip(),
    }
    problems = tuple(problem for problem, applies in checks.items() if applies)
    return Skill(name, description[:LONGEST_DESCRIPTION] or _first_line(note), note, problems)


def _field(note: Note, key: str) -> str:
    value = note.get(key)
    if note.front_matter.error:  # most often a colon in a description without quotes
        found = re.search(rf"^{key}:([^\r\n]*)", note.front_matter.source, re.I | re.M)
        value = found[1].strip().strip("\"'").lstrip(">|+-") if found else ""
    items = value if isinstance(value, list) else [value]
    return " ".join(" ".join(str(i) for i in items if isinstance(i, str | int | float)).split())


def _first_line(note: Note) -> str:
    lines = [line.strip() for line in note.body[:4000].splitlines() if re.search(r"\w", line)]
    prose = [line for line in lines if not line.startswith("#")]
    return next(iter(prose or lines), "").lstrip("# ")[:_LONGEST_FIRST_LINE]
