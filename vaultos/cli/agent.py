"""What the commands that talk to a model share: their agent, its options, and a turn as plain
lines.
"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from vaultos.agent.events import (
    Event,
    Notice,
    Retrying,
    TextDelta,
    ToolFinished,
    ToolStarted,
)
from vaultos.agent.messages import ToolCall
from vaultos.cli.output import printable, say, tell, warn
from vaultos.cli.terminal import print_diff, terminal_person
from vaultos.config import Config
from vaultos.index.connect import open_index
from vaultos.runtime.agent import Agent
from vaultos.runtime.answer import Answer
from vaultos.tools.toolbox import meaning_of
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
    vault: Path | None, profile: str | None, model: str | None, dry_run: bool = False
) -> Agent:
    """For the person at this terminal. The caller closes `agent.index`."""
    config = Config()
    root = config.find_vault(vault)
    return Agent(
        root,
        profile=profile,
        model=model,
        config=config,
        person=terminal_person(),
        index=open_index(Vault(root), config),
        door="terminal",
        dry_run=dry_run,
    )


# A turn as plain lines, for `ask`, `ingest` and a chat through a pipe.


def describe_call(call: ToolCall) -> str:
    """The tool and its first argument, on one line."""
    name, arguments = meaning_of(call)
    return " ".join(f"{name} {next(iter(arguments.values()), '')}".split())[:100]


class Printer:
    """The reply goes to stdout as it comes, and what the agent does goes to stderr."""

    def __init__(self, streams: bool, diffs: bool) -> None:
        self.streams, self.diffs = streams, diffs
        self.has_seen_changes = False
        self._in_line = False

    def __call__(self, event: Event) -> None:
        self.has_seen_changes |= isinstance(event, ToolFinished) and bool(event.diff)
        match event:
            case TextDelta(text) if self.streams and text:
                print(printable(text), end="", flush=True)
                self._in_line = not text.endswith("\n")
            case ToolStarted(call):
                self._tell(f"· {describe_call(call)}")
            case ToolFinished(call, result) if result.is_error:
                self._tell(f"  {describe_call(call).partition(' ')[0]}: {result.text[:300]}")
            case ToolFinished(diff=diff) if diff and self.diffs:
                print_diff(
                    diff, sys.stdout if self.streams and not sys.stderr.isatty() else sys.stderr
                )
            case Notice(text) | Retrying(text):
                self._tell(text)

    def finish(self, answer: Answer) -> Answer:
        self.end_line()
        if self.streams and not answer.model:
            say(answer.text)
        for warning in answer.warnings:
            warn(warning)
        return answer

    def end_line(self) -> None:
        if self._in_line:
            print(flush=True)
        self._in_line = False

    def _tell(self, text: str) -> None:
        self.end_line()
        tell(text)
