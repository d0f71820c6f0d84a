"""Runs one slash command, and not the turn that it may ask for."""

from vaultos.agent.events import ignore
from vaultos.runtime.commands.command import Call, Result
from vaultos.runtime.commands.table import commands_of, find_command, split_command
from vaultos.runtime.prompt import Prompt


async def run_command(agent, text, emit=ignore, table=None):
    table = table or commands_of(agent.extensions)
    if not (command := find_command(agent, text, table)):
        return Result(prompt=Prompt(text))
    return await command.execute(Call(agent, split_command(text)[1].strip(), emit, table))
