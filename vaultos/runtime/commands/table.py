"""The table of slash commands, and running one. To add a command, add a row."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import cache

from vaultos.agent.events import Emit, ignore
from vaultos.errors import Conflict, UsageError
from vaultos.plugins.extensions import PluginCommand
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands import conversation, reports, skills, switching
from vaultos.runtime.commands.command import Call, Command, Result, bullets, code, paragraphs

log = logging.getLogger(__name__)

Table = Mapping[str, Command]

# Telegram puts @bot after a command in a group.
SLASH_COMMAND = re.compile(r"\s*/(\w[\w.-]{0,63})(?:@\w+)?(?:\s+(.*))?", re.DOTALL)


async def _help(call: Call) -> str:
    commands = call.table.values()
    rows = (f"{code(f'/{c.name} {c.argument}')} {c.description}" for c in commands)
    at_once = ", ".join(f"/{c.name}" for c in commands if c.during_turn)
    return paragraphs(bullets(rows), f"These also work during a turn: {at_once}.")


COMMANDS = [
    Command("help", "List the commands", _help, during_turn=True),
    Command("new", "Start a new conversation", conversation.new),
    Command(
        "resume", "List earlier conversations, or go on with one", conversation.resume, "[name]"
    ),
    Command("branch", "Go on in a copy of this conversation", conversation.branch),
    Command("retry", "Ask the last message again, or reworded", conversation.retry, "[text]"),
    Command("undo", "Take back this conversation's latest changes", conversation.undo),
    Command(
        "model", "Show or change the model", switching.model, "[name]", choices=switching.models
    ),
    Command(
        "profile",
        "List the profiles, or change to one",
        switching.profile,
        "[name]",
        choices=switching.profiles,
    ),
    Command(
        "skills", "List the skills; /NAME uses one", skills.skills, "[name]", choices=skills.names
    ),
    Command("learn", "Turn this conversation into a skill", skills.learn, "[text]"),
    Command("compact", "Summarise older messages to make room", conversation.compact),
    Command("context", "Show what fills the window", reports.context, during_turn=True),
    Command("usage", "Show tokens and cost", reports.usage, during_turn=True),
    Command("stop", "Stop the turn and its delegates", conversation.stop, during_turn=True),
]
# Asked in order for a name that the table lacks, such as a skill's.
FALLBACKS: list[Callable[[Agent, str], Command | None]] = [skills.skill_command]


def commands_of(agent: Agent) -> dict[str, Command]:
    """The built-in commands and those of plugins. A door may add to it, or take from it."""
    table = {command.name: command for command in COMMANDS}
    for name, added in agent.extensions.commands.items():
        if name in table:
            _warn_once(f"The plugin '{added.plugin}' cannot replace /{name}, which is built in.")
        else:
            table[name] = _from_plugin(name, added)
    return table


def is_command(agent: Agent, text: str, table: Table | None = None) -> bool:
    """True for a mistyped command too, but not for a message that starts with a path."""
    match = SLASH_COMMAND.fullmatch(text)
    if not match:
        return False
    name, rest = match.groups()
    is_folder = os.path.isdir(f"/{name}") or os.path.isdir(agent.vault.locate(name))
    is_path = "." in name or (is_folder and bool(rest))
    return not is_path or _find(agent, name, table or commands_of(agent)) is not None


async def run_command(
    agent: Agent, text: str, emit: Emit = ignore, table: Table | None = None
) -> Result:
    """Text that is no command comes back as the message to send. Failure is a VaultosError."""
    table = table or commands_of(agent)
    match = SLASH_COMMAND.fullmatch(text)
    if not match or not is_command(agent, text, table):
        return Result(send=text)
    name, argument = match[1], (match[2] or "").strip()
    command = _find(agent, name, table)
    if not command:
        near = get_close_matches(name.lower(), table, n=1, cutoff=0.5)
        hint = f"Did you mean /{near[0]}? " if near else ""
        raise UsageError(f"There is no command /{name}. {hint}/help lists them.")
    if argument and not command.argument:
        raise UsageError(f"/{command.name} takes nothing after it. Send it alone.")
    if agent.busy and not command.during_turn:
        raise Conflict(f"/{command.name} cannot run during a turn. Wait for it, or /stop it.")
    result = await command.run(Call(agent, argument, emit, table))
    return Result(result) if isinstance(result, str) else result


def _find(agent: Agent, name: str, table: Table) -> Command | None:
    name = name.lower()
    found = (lookup(agent, name) for lookup in FALLBACKS)
    return table.get(name) or next(filter(None, found), None)


def _from_plugin(name: str, added: PluginCommand) -> Command:
    async def run(call: Call) -> str:
        return await added.run(call.argument)

    return Command(name, added.description, run, added.argument or "[text]")


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
