"""What a slash command is given, and what it gives back."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass

from vaultos.agent.audience import EVERYONE, Audience
from vaultos.agent.events import Emit
from vaultos.runtime.agent import Agent
from vaultos.runtime.prompt import Prompt
from vaultos.threads import uninterrupted


@dataclass(frozen=True)
class Result:
    """A command's result. The session shows `text`, then runs a turn for any `prompt`."""

    text: str = ""  # Markdown
    prompt: Prompt | None = None
    switched: bool = False  # the history was replaced, so a page draws it again
    beyond_scope: bool = False  # `text` names what the profile may not read, so it is never kept
    sources: tuple[str, ...] = ()  # all the notes that `text` draws on, if the command knows them


@dataclass(frozen=True)
class Call:
    """One use of a command."""

    agent: Agent
    argument: str  # all that follows the name
    emit: Emit
    table: Mapping[str, "Command"]  # the commands that this door offers


@dataclass(frozen=True)
class Command:
    """A slash command: a row of the table that a session is given."""

    name: str
    description: str
    # A str is Markdown to show. A function that is not async runs in a thread.
    run: Callable[[Call], Awaitable[Result | str] | Result | str]
    argument: str = ""  # as /help shows it; empty if the command takes none
    during_turn: bool = False  # it runs at once, so it must not change the conversation
    choices: Callable[[Agent], Iterable[str]] | None = None  # for completing the argument
    slow: bool = False  # stopping the session cancels it
    owner_only: bool = False  # it reaches past a profile's scope, so a restricted key lacks it
    manages_session: bool = False  # not offered to HTTP clients, which manage their own
    is_kept: bool = False  # a transcript may hold its output: it quotes no note or fact
    audience: Audience = EVERYONE  # the profiles that have it

    async def execute(self, call: Call) -> Result:
        is_async = inspect.iscoroutinefunction(self.run)
        given = self.run(call) if is_async else await uninterrupted(self.run, call)
        given = await given if isinstance(given, Awaitable) else given
        return Result(given) if isinstance(given, str) else given


def code(text: str) -> str:
    """A name or a path as Markdown that shows it as it is."""
    text = " ".join(text.split())
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def escaped(text: str) -> str:
    """Plain text as one line of Markdown."""
    return re.sub(r"[\\`*_\[\]<>#~|]", r"\\\g<0>", " ".join(text.split()))


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
