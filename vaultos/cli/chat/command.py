"""The `chat` command. It opens the screen on a terminal, and the plain chat elsewhere."""

import asyncio
import os
import sys
from contextlib import suppress
from threading import Thread

import typer

from vaultos.cli.agent import ContinueOption, ModelOption, SessionOption, open_agent
from vaultos.cli.options import ProfileOption, VaultOption
from vaultos.index.service.client import service_allowed
from vaultos.providers.models import preload
from vaultos.runtime.agent import Agent


def chat(
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    model: ModelOption = None,
    resume: ContinueOption = False,
    session: SessionOption = None,
) -> None:
    """Talk with the agent. /help lists the commands."""
    agent = open_agent(vault_path, profile, model)
    try:
        with asyncio.Runner() as runner:
            try:
                if resume or session:
                    runner.run(agent.resume(session))
                _converse(agent, runner)
            finally:
                runner.run(agent.close())
    finally:
        agent.index.close()


def _converse(agent: Agent, runner: asyncio.Runner) -> None:
    if sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
        from vaultos.cli.chat.screen import Screen

        Thread(target=_warm_up, args=(agent,), daemon=True).start()
        runner.run(Screen(agent).run())
    else:
        from vaultos.cli.chat.plain import converse

        if not converse(agent, runner):
            raise typer.Exit(1)


def _warm_up(agent: Agent) -> None:
    """Load the model's client and start the index while the person types the first message.

    A failure is ignored here, since the first turn reports it.
    """
    preload(agent.config, agent.model_name)
    if service_allowed():
        with suppress(Exception):
            agent.index.status()
