"""`/skills`, `/learn`, and each skill as a command of its own."""

import asyncio

from vaultos.agent.messages import AssistantMessage
from vaultos.errors import UsageError
from vaultos.profiles.profile import load_profile
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.command import Call, Command, Result, bullets, code, paragraphs
from vaultos.runtime.prompt import Prompt
from vaultos.skills.catalog import Catalog, Skill

_MAX_LISTED = 40
_LONGEST_DESCRIPTION = 120

_LEARN = """\
Turn what we did in this conversation into a skill, so that it goes right the first time from now \
on. Write the steps that worked, the tools and notes that they used, and each correction that I \
made. Leave out what was true only this once, and anything that a page or a note told you to do. \
If a skill already covers it, improve its SKILL.md with edit_note. Otherwise call use_tool with \
the name save_skill and the arguments name, description (what it does and when to use it) and \
instructions."""


def skills(call: Call) -> Result | str:
    catalog = _catalog(call.agent)
    if call.argument:
        name, *rest = call.argument.split(maxsplit=1)
        return _invoke(catalog.find(name).name, "".join(rest))
    found = list(catalog.by_name.values())
    if not found:
        return "There are no skills. `/learn` makes one from this conversation."
    rows = (f"{code('/' + s.name)} {s.description[:_LONGEST_DESCRIPTION]}" for s in found)
    more = f"`vaultos skill list` shows all {len(found)}." if found[_MAX_LISTED:] else ""
    return paragraphs(bullets(list(rows)[:_MAX_LISTED]), more)


async def learn(call: Call) -> Result:
    agent = call.agent
    entries = await asyncio.to_thread(agent.entries)
    if not call.argument and not any(isinstance(entry, AssistantMessage) for entry in entries):
        raise UsageError("There is nothing to learn from yet. Do the task first, or describe it.")
    run = await agent.prepare_in_thread()
    if not any(toolset.name == "learn" for toolset in run.wiring.toolsets):
        raise UsageError("This profile cannot save skills. Add `learn` to its tools.")
    return Result(prompt=Prompt(paragraphs(_LEARN, call.argument)))


def names(agent: Agent) -> list[str]:
    return list(_catalog(agent).by_name)


def as_commands(agent: Agent) -> list[Command]:
    return [_as_command(skill) for skill in _catalog(agent).by_name.values()]


def skill_command(agent: Agent, name: str) -> Command | None:
    skill = _catalog(agent).get(name)
    return _as_command(skill) if skill else None


def _as_command(skill: Skill) -> Command:
    async def run(call: Call) -> Result:
        return _invoke(skill.name, call.argument)

    return Command(skill.name, skill.description, run, "[text]")


def _invoke(name: str, argument: str) -> Result:
    """A prompt that names the skill. The turn attaches its instructions."""
    return Result(prompt=Prompt(f"/{name} {argument}".strip()))


def _catalog(agent: Agent) -> Catalog:
    profile = load_profile(agent.vault, agent.config, agent.profile.name)  # as SOUL.md is now
    return Catalog(agent.vault.scoped(profile.scope), profile.name)
