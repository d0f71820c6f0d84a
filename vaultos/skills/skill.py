"""One SKILL.md. Whatever is wrong with it is named, and it still loads."""

import re
from dataclasses import dataclass

from vaultos.vault import paths
from vaultos.vault.syntax.note import Note

FILE_NAME = "SKILL.md"
LONGEST_NAME = 64
LONGEST_DESCRIPTION = 1024

_LONGEST_GUESS = 200


@dataclass(frozen=True)
class Skill:
    name: str  # always fit to follow a slash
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
        """Empty for a shared skill."""
        return self.path.split("/")[2] if paths.profile_part(self.path)[0] else ""

    @property
    def instructions(self) -> str:
        return self.note.body.strip().replace("${HERMES_SKILL_DIR}", self.folder)

    @property
    def line(self) -> str:
        return f"- {self.name}: {self.description}"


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
    return next(iter(prose or lines), "").lstrip("# ")[:_LONGEST_GUESS]
