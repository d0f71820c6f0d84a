"""The chat without a screen: a line in, a reply out, as `ask` prints it."""

import asyncio
import sys
from collections.abc import Iterator

from vaultos.cli.agent import chat_commands, printed_session
from vaultos.cli.output import tell
from vaultos.cli.printer import Printer
from vaultos.errors import describe
from vaultos.runtime.agent import Agent
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.session.user_input import UserInput


def converse(agent: Agent, runner: asyncio.Runner) -> bool:
    """Each message waits for the one before it. False if any failed."""
    left, went_well = asyncio.Event(), True
    printer = Printer(streams=True, diffs=sys.stderr.isatty())
    session = printed_session(agent, printer, chat_commands(agent, left.set))
    for text in _messages():
        try:
            runner.run(session.ask(UserInput(Prompt(text))))
        except KeyboardInterrupt:
            if not sys.stdin.isatty():
                raise
        except Exception as error:
            went_well = False
            tell(f"error: {describe(error)}")
        sys.stdout.flush()
        if left.is_set():
            break
    return went_well


def _messages() -> Iterator[str]:
    """A line each. One that ends in a backslash goes on in the next."""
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
