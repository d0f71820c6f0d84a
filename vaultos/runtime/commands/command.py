"""What a slash command is given, and what it gives back."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass

from vaultos.agent.events import Emit
from vaultos.agent.messages import Context
from vaultos.runtime.agent import Agent


@dataclass(frozen=True)
class Result:
    """A door shows `text`, then runs `agent.ask(send, emit, images, context)` if `send` is set."""

    text: str = ""  # Markdown
    send: str | None = None
    images: tuple[str, ...] = ()
    context: tuple[Context, ...] = ()


@dataclass(frozen=True)
class Call:
    agent: Agent
    argument: str  # all that follows the name
    emit: Emit
    table: Mapping[str, "Command"]  # the commands that this door offers


@dataclass(frozen=True)
class Command:
    name: str
    description: str
    run: Callable[[Call], Awaitable[Result | str]]  # a str is Markdown to show
    argument: str = ""  # as /help shows it; empty if the command takes none
    during_turn: bool = False  # it may run while a turn does
    choices: Callable[[Agent], Iterable[str]] | None = None  # for completing the argument


def code(text: str) -> str:
    """A name or a path as Markdown that shows it as it is."""
    text = " ".join(text.split())
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
