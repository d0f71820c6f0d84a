"""Opens the Agent and the Session for a command that talks to a model."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from vaultos.cli.printer import Printer
from vaultos.cli.terminal import TerminalQuestions, is_attended
from vaultos.config import Config
from vaultos.index.connect import open_index
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.command import Call, Command
from vaultos.runtime.commands.table import Table, commands_of
from vaultos.runtime.handover import DirectHandovers
from vaultos.runtime.session.events import SessionEvent
from vaultos.runtime.session.session import Session
from vaultos.vault.vault import Vault

ModelOption = Annotated[
    str | None,
    typer.Option("--model", help="provider/id. Default: VAULTOS_MODEL, or the profile's."),
]
ContinueOption = Annotated[
    bool, typer.Option("--continue", "-c", help="Go on with the latest conversation.")
]
SessionOption = Annotated[
    str | None, typer.Option("--session", help="Go on with this conversation: part of its name.")
]


def open_agent(
    vault_path: Path | None, profile: str | None, model: str | None, dry_run: bool = False
) -> Agent:
    """An agent for the person at this terminal. The caller closes `agent.index`."""
    config = Config()
    root = config.find_vault(vault_path)
    return Agent(
        root,
        profile=profile,
        model=model,
        config=config,
        index=open_index(Vault(root), config),
        door="terminal",
        dry_run=dry_run,
    )


def printing_session(agent: Agent, printer: Printer, commands: Table | None = None) -> Session:
    """A session that prints plain lines, and asks its questions if there is a terminal."""
    questions = TerminalQuestions()

    def show(event: SessionEvent) -> None:
        printer(event)
        questions(event)

    agent.handovers = DirectHandovers(agent, show) if is_attended() else None
    return Session(agent, show, commands=commands, attended=is_attended())


def chat_commands(agent: Agent, leave: Callable[[], None]) -> dict[str, Command]:
    """The slash commands of `vaultos chat`: the usual ones, and /quit, which calls `leave`."""

    async def quit(call: Call) -> str:
        leave()
        return ""

    command = Command("quit", "Leave the chat", quit, during_turn=True)
    return {**commands_of(agent.extensions), "quit": command, "exit": command}
