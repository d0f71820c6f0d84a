"""Prints a turn as plain lines, for `ask`, `ingest` and a chat through a pipe."""

import sys

from vaultos.agent.events import (
    Notice,
    Retrying,
    TextDelta,
    ToolFinished,
    ToolStarted,
)
from vaultos.agent.messages import ToolCall
from vaultos.cli.output import echo, echo_err, printable, warn
from vaultos.cli.terminal import print_diff
from vaultos.runtime.answer import Answer
from vaultos.runtime.session.events import CommandOutput, SessionEvent, TurnEnded
from vaultos.tools.toolbox import name_and_arguments


def describe_call(call: ToolCall) -> str:
    """The tool and its first argument, on one line."""
    name, arguments = name_and_arguments(call)
    return " ".join(f"{name} {next(iter(arguments.values()), '')}".split())[:100]


class Printer:
    """A session listener that streams the reply to stdout, and reports tool calls on stderr."""

    def __init__(self, streams: bool, diffs: bool) -> None:
        self.streams, self.diffs = streams, diffs
        self.has_seen_changes = False
        self.answers: list[Answer] = []
        self._is_mid_line = False

    def __call__(self, event: SessionEvent) -> None:
        self.has_seen_changes |= isinstance(event, ToolFinished) and bool(event.diff)
        match event:
            case TextDelta(text) if self.streams and text:
                print(printable(text), end="", flush=True)
                self._is_mid_line = not text.endswith("\n")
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
        if self._is_mid_line:
            print(flush=True)
        self._is_mid_line = False

    def _report(self, text: str) -> None:
        self.end_line()
        echo_err(text)
