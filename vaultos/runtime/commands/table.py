"""The table of slash commands, and finding one in it. To add a command, add a row."""

import logging
import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache

from vaultos.errors import UsageError
from vaultos.plugins.extensions import Extensions, PluginCommand
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands import conversation, reports, skills, switching
from vaultos.runtime.commands.command import Call, Command, bullets, code, paragraphs

log = logging.getLogger(__name__)

Table = Mapping[str, Command]

# Telegram puts @bot after a command in a group.
_SLASH_COMMAND = re.compile(r"\s*/(\w[\w.-]{0,63})(?:@\w+)?(?:\s+(.*))?", re.DOTALL)


async def _help(call: Call) -> str:
    table = offered_to(call.agent.profile.name, call.table)
    commands = dict.fromkeys(table.values())  # one may have two names
    rows = (f"{code(f'/{c.name} {c.argument}')} {c.description}" for c in commands)
    at_once = ", ".join(f"/{c.name}" for c in commands if c.during_turn)
    return paragraphs(bullets(rows), f"These also work during a turn: {at_once}.")


COMMANDS = [
    Command("help", "List the commands", _help, during_turn=True, is_kept=True),
    Command("new", "Start a new conversation", conversation.new, manages_session=True),
    Command(
        "resume",
        "List earlier conversations, or go on with one",
        conversation.resume,
        "[name]",
        owner_only=True,
        manages_session=True,
    ),
    Command(
        "branch",
        "Go on in a copy of this conversation",
        conversation.branch,
        manages_session=True,
        is_kept=True,
    ),
    Command(
        "retry",
        "Ask the last message again, or reworded",
        conversation.retry,
        "[text]",
        manages_session=True,
    ),
    Command(
        "undo",
        "Take back this conversation's latest changes",
        conversation.undo,
        owner_only=True,
        is_kept=True,
    ),
    Command(
        "model",
        "Show or change the model",
        switching.model,
        "[name]",
        choices=switching.models,
        manages_session=True,
        is_kept=True,
    ),
    Command(
        "profile",
        "List the profiles, or change to one",
        switching.profile,
        "[name]",
        choices=switching.profiles,
        owner_only=True,
        manages_session=True,
    ),
    Command(
        "skills", "List the skills; /NAME uses one", skills.skills, "[name]", choices=skills.names
    ),
    Command("learn", "Turn this conversation into a skill", skills.learn, "[text]"),
    Command(
        "compact",
        "Summarise older messages to make room",
        conversation.compact,
        slow=True,
        is_kept=True,
    ),
    Command("context", "Show what fills the window", reports.context, during_turn=True),
    Command("usage", "Show tokens and cost", reports.usage, during_turn=True, is_kept=True),
    Command(
        "stop",
        "Stop the turn and its delegates",
        conversation.stop,
        during_turn=True,
        manages_session=True,
    ),
]


def commands_of(extensions: Extensions) -> dict[str, Command]:
    """The built-in commands and those of plugins. A door may add to it, or take from it."""
    table = {command.name: command for command in COMMANDS}
    for name, added in extensions.commands.items():
        if name in table:
            _warn_once(f"The plugin '{added.plugin}' cannot replace /{name}, which is built in.")
        else:
            table[name] = _from_plugin(name, added)
    return table


def offered_to(profile: str, table: Table) -> Table:
    """The table without the commands of plugins that this profile is not given."""
    return {name: command for name, command in table.items() if profile in command.audience}


def with_skills(agent: Agent, table: Table) -> list[Command]:
    """The commands and the skills, for a door to offer after a slash."""
    table = offered_to(agent.profile.name, table)
    return [*table.values(), *(c for c in skills.as_commands(agent) if c.name not in table)]


def split_command(text: str) -> tuple[str, str]:
    """The name after the slash, in lower case, and what follows it. Other text has no name."""
    match = _SLASH_COMMAND.fullmatch(text)
    return (match[1].lower(), match[2] or "") if match else ("", text)


def is_command(agent: Agent, text: str, table: Table) -> bool:
    """Whether the text is meant as a command, even a mistyped one. A path is not."""
    match = _SLASH_COMMAND.fullmatch(text)
    if not match:
        return False
    name, rest = match.groups()
    is_folder = os.path.isdir(f"/{name}") or os.path.isdir(agent.vault.locate(name))
    is_path = "." in name or (is_folder and bool(rest))
    return not is_path or _find(agent, name.lower(), table) is not None


def find_command(agent: Agent, text: str, table: Table) -> Command | None:
    """The command that the text names; None for a message. A mistyped one is a UsageError."""
    if not is_command(agent, text, table):
        return None
    name, argument = split_command(text)
    if not (command := _find(agent, name, table)):
        near = get_close_matches(name, offered_to(agent.profile.name, table), n=1, cutoff=0.5)
        hint = f"Did you mean /{near[0]}? " if near else ""
        raise UsageError(f"There is no command /{name}. {hint}/help lists them.")
    if argument.strip() and not command.argument:
        raise UsageError(f"/{command.name} takes nothing after it. Send it alone.")
    return command


def _find(agent: Agent, name: str, table: Table) -> Command | None:
    return offered_to(agent.profile.name, table).get(name) or skills.skill_command(agent, name)


def _from_plugin(name: str, added: PluginCommand) -> Command:
    async def run(call: Call) -> str:
        return await added.run(call.argument)

    argument = added.argument or "[text]"
    return Command(name, added.description, run, argument, slow=True, audience=added.audience)


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
