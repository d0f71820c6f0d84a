"""The chat without a screen: a line in, a reply out, as `ask` prints it."""

import asyncio
import sys
from collections.abc import Iterator

from vaultos.cli.agent import Printer
from vaultos.cli.output import say, tell
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.driver import Driver


class PlainView(Printer):
    def __init__(self) -> None:
        super().__init__(streams=True, diffs=sys.stderr.isatty())
        self.has_failed = False

    def show(self, markdown: str) -> None:
        self.end_line()
        say(markdown)

    def fail(self, message: str) -> None:
        self.end_line()
        self.has_failed = True
        tell(f"error: {message}")


def converse(agent: Agent, runner: asyncio.Runner) -> bool:
    """Each message waits for the one before it. False if any failed."""
    view, left = PlainView(), asyncio.Event()
    driver = Driver(agent, view, left.set)

    async def answer(text: str) -> None:
        await driver.handle(text)
        while await agent.wait_for_report() and await driver.handle(""):
            pass

    for text in _messages():
        try:
            runner.run(answer(text))
        except KeyboardInterrupt:
            if not sys.stdin.isatty():
                raise
            agent.interrupt()
            view.show("Stopped.")
        sys.stdout.flush()
        if left.is_set():
            break
    return not view.has_failed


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
