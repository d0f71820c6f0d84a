"""The toolsets `skills` and `learn`. A skill is only read: it runs nothing and grants nothing."""

import asyncio
import re
from dataclasses import replace

from vaultos.agent.messages import Context, UserMessage
from vaultos.config import Config
from vaultos.errors import NotFound, Unreadable
from vaultos.skills.authoring import plan_skill
from vaultos.skills.catalog import FILE_NAME, Catalog, Skill, slug, warn_once
from vaultos.skills.offer import INVOKED, OFFERED, SkillOffers
from vaultos.tools.approval.gate import commit
from vaultos.tools.paging import as_shown, paged, paged_rows, paged_text
from vaultos.tools.tool import Output, ToolContext, Toolset, tool
from vaultos.vault import paths

TOOLSET = "skills"

_SLASH = re.compile(r"\s*/(\w[\w.-]{0,63})(?!\S)")
_MAX_FILES_NAMED = 40
_MAX_FOUND = 10


def toolsets(config: Config) -> list[Toolset]:
    return [
        Toolset(TOOLSET, "open skills", [read_skill]),
        Toolset("learn", "find or save a skill", [find_skills, save_skill], on_demand=True),
    ]


@tool(read_only=True)
def read_skill(context: ToolContext, name: str, file: str = "", page: int = 1) -> Output:
    """A skill's instructions, or one of its files."""
    catalog = Catalog(context.vault, context.profile.name)
    try:
        skill = catalog.find(name)
    except NotFound as error:  # small models take any note for a skill
        raise NotFound(f"{error} For a note, use read_note.") from None
    wanted = paths.clean(file.strip().partition("#")[0]).removeprefix(f"{skill.folder}/")
    if wanted.lower() in ("", FILE_NAME.lower()):
        text, sources = _instructions(context, catalog, skill)
        return paged_text(context, skill.path, text, sources, page)
    files = {paths.fold(path): path for path in catalog.support_files(skill)}
    if not (path := files.get(paths.fold(f"{skill.folder}/{wanted}"))):
        raise NotFound(f"The skill {skill.name} has no such file. Its instructions list them.")
    text = context.vault.read(path).text
    if "\0" in text:
        raise Unreadable(f"{path} is not text, so it cannot be read.")
    return paged_text(context, path, text, [path], page)


@tool(read_only=True)
def find_skills(context: ToolContext, task: str) -> Output:
    """The skills that best fit a task."""
    rows = [(skill.line, [skill.path]) for skill in SkillOffers(context).matching(task, _MAX_FOUND)]
    return paged_rows(context, "Best first:" if rows else "No skill fits.", rows, 1)


@tool()
async def save_skill(
    context: ToolContext, name: str, description: str, instructions: str
) -> Output:
    """Save a new skill. `description` says what it does and when to use it. To improve one that
    exists, use edit_note on its SKILL.md."""
    owner = context.profile.name if context.profile.in_vault else ""
    plan = await asyncio.to_thread(
        plan_skill, context.vault, owner, name, description, instructions
    )
    return await commit(context, plan)


def with_invoked(context: ToolContext, message: UserMessage, room: int) -> UserMessage:
    """The message with a skill attached, if it starts with /skill-name.

    The skill goes in as context. In the message's own text, its addresses would count as typed by
    the person, and be fetched without approval.
    """
    # A retried message still has what was offered and invoked the first time.
    attached = [item for item in message.context if item.kind != OFFERED]
    if named := _SLASH.match(message.text):
        catalog = Catalog(context.vault, context.profile.name)
        skill = catalog.get(named[1])
        attached = [item for item in attached if not _invokes(item, named[1], skill)]
        if skill:
            attached.append(_invocation(context, catalog, skill, room))
    return replace(message, context=tuple(attached))


def _invokes(item: Context, name: str, skill: Skill | None) -> bool:
    """Whether the item holds the skill of this name, which may since have moved or gone."""
    if item.kind != INVOKED or not item.sources:
        return False
    folder = paths.name_of(paths.folder_of(item.sources[0]))
    return slug(folder) == slug(name) or bool(skill and item.sources[0] == skill.path)


def _invocation(context: ToolContext, catalog: Catalog, skill: Skill, room: int) -> Context:
    """A skill as context: all of it if it fits in `room` tokens, else its first page."""
    instructions, sources = _instructions(context, catalog, skill)
    instructions = as_shown(context, instructions)
    whole = paged(replace(context, output_tokens=room), skill.path, instructions, 1)
    text = whole.text
    if whole.has_more:  # the page must end where read_skill's second one starts
        text = f"{paged(context, skill.path, instructions, 1).text} Use read_skill."
    label = f"The person invoked the skill {skill.name}. Follow it."
    return Context(INVOKED, text, label, tuple(sources))


def _instructions(context: ToolContext, catalog: Catalog, skill: Skill) -> tuple[str, list[str]]:
    """A skill's instructions with a list of its files, and the paths of all that they name."""
    warn_once(context.config, catalog, [skill])
    files = catalog.support_files(skill)[:_MAX_FILES_NAMED]
    text = skill.instructions
    if files:
        names = ", ".join(path[len(skill.folder) + 1 :] for path in files)
        text += f"\n\nIts files, for read_skill: {names}"
    return text, [skill.path, *files]
