"""`vaultos skill list|show|new|add|check|curate`."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from vaultos.cli.options import JsonOption, ProfileOption, VaultOption, open_vault
from vaultos.cli.output import echo, echo_err, print_json, warn
from vaultos.cli.writing import run_edit
from vaultos.errors import ConfigError, EditRefused, NotFound
from vaultos.skills.authoring import Package, packages, plan_add, plan_skill
from vaultos.skills.catalog import FILE_NAME, Catalog, Skill, slug
from vaultos.tools.approval.legible import legible
from vaultos.vault import paths
from vaultos.vault.edits.plan import Plan
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.vault import Vault

app = typer.Typer(help="Instructions that the agent opens when a task calls for them.")

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="The skill's name.")]

_TEMPLATE = "1. What to look up first, and where.\n2. What to do.\n3. What the result looks like."
_STRAY_PROBLEM = f"it is not offered. A skill is a note named {FILE_NAME}, in a folder of its own"


@app.command("list")
def list_skills(
    vault_path: VaultOption = None, profile: ProfileOption = None, as_json: JsonOption = False
) -> None:
    """The skills, whose they are, and how often each was used."""
    from vaultos.skills.curator import Use, use_key, uses

    vault, _ = open_vault(vault_path, profile)
    used, rows = uses(vault), []
    for skill in _skills(_catalogs(vault)):
        use = used.get(use_key(skill.path), Use())
        rows.append({**_as_json(skill), "uses": use.count, "last_used": use.last or None})
        if not as_json:
            about = [skill.profile or "shared", f"used {use.count}×, last on {use.last}"]
            echo(f"{skill.name} ({', '.join(about[: 1 + bool(use.count)])})\n  {skill.description}")
    if as_json:
        print_json(rows)
    elif not rows:
        echo_err("There are no skills. `vaultos init` adds some, and so does `vaultos skill add`.")


@app.command()
def show(
    name: NameArgument,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """A skill's text and its files."""
    catalogs = _catalogs(open_vault(vault_path, profile)[0])
    catalog = next((catalog for catalog in catalogs if catalog.get(name)), catalogs[0])
    skill = catalog.find(name)
    files = catalog.support_files(skill)
    if as_json:
        print_json({**_as_json(skill), "instructions": skill.note.body, "files": files})
    else:
        echo(skill.note.text.rstrip())
        echo_err("\n".join(["", skill.path, *files]))


@app.command()
def new(
    name: NameArgument,
    description: Annotated[str, typer.Option(help="What it does, and when to use it.")] = "",
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """Start a skill for you to fill in: a shared one, or with --profile that profile's own."""
    about = description or f"Use when asked for {slug(name).replace('-', ' ')}."

    def plan(vault: Vault) -> Plan:
        return plan_skill(vault, _owner(vault), name, about, _TEMPLATE)

    run_edit(f"skill new {slug(name)}", plan, vault_path, profile, False, as_json)


@app.command()
def add(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A folder or a git URL.")],
    only: Annotated[list[str] | None, typer.Option(help="Just the skill of this name.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Install without asking.")] = False,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """Install the skills in a folder or repository, after showing them. Nothing is run."""
    from vaultos.skills.download import read_source

    vault, config = open_vault(vault_path, profile)
    owner, whole = _owner(vault), vault.scoped(None)
    plan, accepted = plan_add(whole, owner, packages(read_source(source), only or ()))
    for package in accepted:
        echo_err(legible(_describe(package)))
    for change in plan.changes:
        if change.kind == "edit":
            echo_err(f"A link in {change.path} is lengthened, so that it leads where it does now.")
    for warning in plan.warnings:
        warn(warning)
    if not accepted:
        raise EditRefused(
            "Nothing was added. To replace a skill, first move or delete the old one."
        )
    if not yes and not sys.stdin.isatty():
        raise EditRefused("Nothing was added, as there is nobody to ask. Add --yes to install.")
    if not yes and not typer.confirm(f"{plan.summary}? The agent will follow them.", err=True):
        raise EditRefused("Nothing was added.")
    names = [package.skill.name for package in accepted]
    turn = Turn(f"skill add {', '.join(names)}"[:200], "command", owner)
    written = Journal(whole, config).apply(plan, turn)
    if as_json:
        print_json({"id": turn.id, "skills": names, "files": [c.path for c in written.changes]})
    else:
        echo(f"Added {', '.join(names)}. `vaultos undo` takes it back.")


@app.command()
def check(
    name: Annotated[
        str, typer.Argument(metavar="[NAME]", help="A skill, or a folder of them. Default: all.")
    ] = "",
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """Name each deviation from the format. It fails only for a skill that cannot load."""
    catalogs = _catalogs(open_vault(vault_path, profile)[0])
    skills = _skills(catalogs)
    broken = {path: why for catalog in catalogs for path, why in catalog.unreadable.items()}
    strays = sorted({path for catalog in catalogs for path in catalog.strays()})
    if name:
        (skills, broken), strays = _select(skills, broken, name), []
    first = {(skill.profile, skill.name): skill for skill in reversed(skills)}
    problems = [(skill.path, problem) for skill in skills for problem in skill.problems]
    for skill in skills:
        if (other := first[skill.profile, skill.name]) is not skill:
            problems.append((skill.path, f"{other.path} has the same name, and hides it"))
    problems += [(path, _STRAY_PROBLEM) for path in strays]
    problems += broken.items()
    if as_json:
        print_json([{"path": path, "problem": problem} for path, problem in problems])
    else:
        for path, problem in problems:
            echo(f"{path}: {problem}")
        echo_err(f"Skills that load: {len(skills)}. Problems: {len(problems)}.")
    if broken:
        raise typer.Exit(1)


@app.command()
def curate(vault_path: VaultOption = None, as_json: JsonOption = False) -> None:
    """Propose to merge skills that say the same, and to archive those long unused."""
    from vaultos.skills import curator

    proposed = curator.curate(*open_vault(vault_path))
    if as_json:
        print_json([proposal.as_json() for proposal in proposed])
        return
    for proposal in proposed:
        echo(f"{proposal.id}  {proposal.summary}. {proposal.reason}")
    echo_err(
        "`vaultos proposal show ID` has each change." if proposed else "Nothing new to propose."
    )


def _catalogs(vault: Vault) -> list[Catalog]:
    profiles = [vault.scope.profile] if vault.scope else ["", *vault.souls()]
    return [Catalog(vault, profile) for profile in profiles]


def _skills(catalogs: list[Catalog]) -> list[Skill]:
    found = {skill.path: skill for catalog in catalogs for skill in catalog.every}
    return sorted(found.values(), key=lambda skill: (skill.profile, skill.name))


def _select(
    skills: list[Skill], broken: dict[str, str], name: str
) -> tuple[list[Skill], dict[str, str]]:
    """The skills of that name or in that folder: those that load, and why the others do not."""
    from vaultos.skills.download import read_source

    skills = [skill for skill in skills if skill.name == slug(name)]
    broken = {path: why for path, why in broken.items() if slug(path.split("/")[-2]) == slug(name)}
    if (skills or broken) and not re.search(r"[/\\]", name):
        return skills, broken
    if not Path(name).expanduser().exists():
        raise NotFound(f"'{name}' is neither a skill nor a folder. `vaultos skill list` has names.")
    found = packages(read_source(name))
    broken = {each.skill.path: each.unreadable for each in found if each.unreadable}
    return [each.skill for each in found if not each.unreadable], broken


def _owner(vault: Vault) -> str:
    """The profile that a new skill belongs to. Empty for a shared skill."""
    if vault.scope and vault.scope.profile not in vault.souls():
        raise ConfigError(f"This vault has no {paths.PROFILES} yet. Run `vaultos init`.")
    return vault.scope.profile if vault.scope else ""


def _as_json(skill: Skill) -> dict[str, object]:
    return {
        "name": skill.name,
        "description": skill.description,
        "path": skill.path,
        "profile": skill.profile or None,
        "problems": list(skill.problems),
    }


def _describe(package: Package) -> str:
    skill = package.skill
    lines = [f"{file} ({len(data):,} bytes)" for file, data in package.files.items()]
    lines += [f"It loads, but {problem}." for problem in skill.problems]
    if skill.note.get("allowed-tools"):
        lines.append("It lists allowed-tools, which grants it nothing here.")
    return "\n  ".join([f"{skill.name}: {skill.description}", *lines])
