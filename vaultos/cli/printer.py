"""Prints a turn as plain lines, for `ask`, `ingest` and a chat through a pipe."""

import asyncio
import sys

from vaultos.agent.events import (
    Notice,
    Retrying,
    TextDelta,
    ToolFinished,
    ToolStarted,
    Withdrawn,
)
from vaultos.agent.messages import ToolCall
from vaultos.cli.output import echo, echo_err, printable, warn
from vaultos.cli.terminal import print_diff
from vaultos.runtime.answer import Answer
from vaultos.runtime.session.events import CommandOutput, SessionEvent, TurnEnded
from vaultos.tools.toolbox import name_and_arguments

_STALL_SECONDS = 2


def describe_call(call: ToolCall) -> str:
    """The tool and its first argument, on one line."""
    name, arguments = name_and_arguments(call)
    return " ".join(f"{name} {next(iter(arguments.values()), '')}".split())[:100]


class Printer:
    """A session listener that streams the reply to stdout, and reports tool calls on stderr.

    Text may prove to be the model's thinking, and a pipe or a file cannot take it back. There a
    reply is printed once it ends or stalls.
    """

    def __init__(self, streams: bool, diffs: bool) -> None:
        self.streams, self.diffs = streams, diffs
        self.has_seen_changes = False
        self.answers: list[Answer] = []
        self._is_mid_line = False
        self._held = ""
        self._stall: asyncio.TimerHandle | None = None

    def __call__(self, event: SessionEvent) -> None:
        self.has_seen_changes |= isinstance(event, ToolFinished) and bool(event.diff)
        match event:
            case TextDelta(text) if self.streams and text:
                self._write(text)
            case Withdrawn(reason, text):
                was_printed = self.streams and len(text) > len(self._held)
                self._held = self._held[: -len(text)]
                if was_printed:
                    self._report(reason)
            case ToolStarted(call):
                self._report(f"· {describe_call(call)}")
            case ToolFinished(call, result) if result.is_error:
                self._report(f"  {describe_call(call).partition(' ')[0]}: {result.text[:300]}")
            case ToolFinished(diff=diff) if diff and self.diffs:
                print_diff(
                    diff, sys.stdout if self.streams and not sys.stderr.isatty() else sys.stderr
                )
            case Notice(text) | Retrying(text):
                self._report(text)
            case CommandOutput(text):
                self.end_line()
                (echo if self.streams else echo_err)(text)
            case TurnEnded(answer):
                self.end_line()
                if answer:
                    self.answers.append(answer)
                    for warning in answer.warnings:
                        warn(warning)

    def end_line(self) -> None:
        self._flush()
        if self._is_mid_line:
            print(flush=True)
        self._is_mid_line = False

    def _write(self, text: str) -> None:
        self._held += text
        if self._stall:
            self._stall.cancel()
        if sys.stdout.isatty():
            self._flush()
        else:
            self._stall = asyncio.get_running_loop().call_later(_STALL_SECONDS, self._flush)

    def _flush(self) -> None:
        text, self._held = self._held, ""
        if text:
            print(printable(text), end="", flush=True)
            self._is_mid_line = not text.endswith("\n")

    def _report(self, text: str) -> None:
        self.end_line()
        echo_err(text)
