"""Plans that add skills to a vault. None of them overwrites a file."""

from collections.abc import Sequence
from dataclasses import dataclass

from vaultos.errors import EditRefused, NotFound, UsageError
from vaultos.skills.catalog import (
    ARCHIVE,
    FILE_NAME,
    LONGEST_DESCRIPTION,
    Catalog,
    Skill,
    files_by_skill,
    parse,
    skills_folder,
    slug,
)
from vaultos.vault import edits, paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.checks import escape_requests
from vaultos.vault.edits.move import Relinker
from vaultos.vault.edits.plan import Change, Plan, as_text
from vaultos.vault.syntax.frontmatter import format_block
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault


@dataclass(frozen=True)
class Package:
    """A skill to install from a folder or a repository, with all of its files."""

    skill: Skill
    files: dict[str, bytes]  # by path below its folder

    @property
    def unreadable(self) -> str:
        """Why the skill would not load; empty if it would."""
        is_text = as_text(self.files[paths.name_of(self.skill.path)]) is not None
        return "" if is_text else f"{self.skill.path} is not UTF-8 text. Save it as UTF-8."


def plan_skill(vault: Vault, profile: str, name: str, description: str, body: str) -> Plan:
    """Plan a new skill for one profile, or for all if `profile` is empty."""
    name, description = slug(name), " ".join(description.split())
    if not name or not description or not body.strip():
        raise UsageError("A skill needs a name, a description and instructions.")
    if len(description) > LONGEST_DESCRIPTION:
        raise UsageError(f"The description is over {LONGEST_DESCRIPTION:,} characters. Shorten it.")
    if reason := name_conflict(Catalog(vault, profile), name):
        raise EditRefused(f"{reason} Edit that one, or choose another name.")
    text = format_block({"name": name, "description": description}) + body.strip() + "\n"
    return edits.create(vault, f"{skills_folder(profile)}/{name}/{FILE_NAME}", text)


def name_conflict(catalog: Catalog, name: str) -> str:
    """Why this name cannot be added to the catalog's first folder; empty if it can."""
    root = catalog.roots[0]
    if name == ARCHIVE.lower():
        return f"{root}/{ARCHIVE} is kept for archived skills."
    same = catalog.get(name)
    if same and paths.is_within(same.path, root):
        return f"{same.path} is already there."
    return f"{root}/{name} is already there." if catalog.vault.files(f"{root}/{name}") else ""


def packages(files: dict[str, bytes], only: Sequence[str] = ()) -> list[Package]:
    """The skills among these files, limited to the names in `only` if it has any."""
    found = [
        Package(
            parse(Note(main, files[main].decode(errors="replace"))),
            {path[len(paths.folder_of(main)) + 1 :]: files[path] for path in (main, *others)},
        )
        for main, others in files_by_skill(files).items()
    ]
    if not found:
        raise NotFound(f"There is no skill there: no folder holds a {FILE_NAME}.")
    names, wanted = [package.skill.name for package in found], set(map(slug, only))
    if missing := sorted(wanted - set(names)):
        raise NotFound(f"It has no skill '{missing[0]}'. It has: {', '.join(names)}.")
    return [package for package in found if not wanted or package.skill.name in wanted]


def plan_add(vault: Vault, profile: str, offered: Sequence[Package]) -> tuple[Plan, list[Package]]:
    """Plan to install skills. Returns the plan, whose warnings name what is left out, and the
    packages that it installs.
    """
    catalog = Catalog(vault, profile)
    changes: dict[str, Change] = {}
    taken: dict[str, Package] = {}
    warnings = []
    for package in offered:
        name = package.skill.name
        duplicate = "The source has two of that name." if name in taken else ""
        if reason := package.unreadable or duplicate or name_conflict(catalog, name):
            warnings.append(f"Leaving out {name}. {reason}")
            continue
        taken[name] = package
        for file, data in package.files.items():
            try:
                path = checks.new_path(vault, f"{catalog.roots[0]}/{name}/{file}")
                if paths.fold(path) in changes:
                    raise EditRefused("Another file's name differs only in case.")
            except EditRefused as error:
                warnings.append(f"Leaving out {name}/{file}. {error}")
                continue
            # Escape any requests in it: the person runs this command, but did not write the text.
            changes[paths.fold(path)] = Change(path, None, escape_requests(vault, path, None, data))
    added = [change.path for change in changes.values()]
    lengthened = list(Relinker(vault, {}, added).changes()) if added else []
    summary = f"Add {len(taken)} skill{'s' * (len(taken) != 1)} to {catalog.roots[0]}"
    return Plan(summary, (*changes.values(), *lengthened), tuple(warnings)), list(taken.values())
