"""The chat for a pipe or a dumb terminal: it reads lines, and prints replies as `ask` does."""

import asyncio
import sys
from collections.abc import Iterator

from vaultos.cli.agent import chat_commands, printing_session
from vaultos.cli.output import echo_err
from vaultos.cli.printer import Printer
from vaultos.errors import describe
from vaultos.runtime.agent import Agent
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.session.user_input import UserInput


def converse(agent: Agent, runner: asyncio.Runner) -> bool:
    """Send each message from stdin when the one before has ended. False if any failed."""
    has_quit, succeeded = asyncio.Event(), True
    printer = Printer(streams=True, diffs=sys.stderr.isatty())
    session = printing_session(agent, printer, chat_commands(agent, has_quit.set))
    for text in _messages():
        try:
            runner.run(session.ask(UserInput(Prompt(text))))
        except KeyboardInterrupt:
            if not sys.stdin.isatty():
                raise
        except Exception as error:
            succeeded = False
            echo_err(f"error: {describe(error)}")
        sys.stdout.flush()
        if has_quit.is_set():
            break
    return succeeded


def _messages() -> Iterator[str]:
    """The messages on stdin, one a line. A line that ends in a backslash goes on in the next."""
    text = ""
    for line in sys.stdin:
        text += line.removeprefix("\ufeff").rstrip("\r\n")
        if text.endswith("\\"):
            text = text[:-1] + "\n"
            continue
        if text.strip():
            yield text
        text = ""
    if text.strip():
        yield text
