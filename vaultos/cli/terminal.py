"""Shows diffs on a terminal, and asks questions there outside the chat's own screen."""

import asyncio
import os
import signal
import sys
from functools import partial
from typing import TextIO

from vaultos.agent.protocols import Person
from vaultos.cli.output import echo_err, printable
from vaultos.config import Config
from vaultos.runtime.session.questions import NO, Answered, Asked, Question, Questions, wait_seconds
from vaultos.tools.approval.legible import legible

_COLOURS = {"+++ ": "1", "--- ": "1", "@@": "36", "+": "32", "-": "31"}


class _Interrupted(Exception):
    """Ctrl-C was pressed at a prompt."""


class TerminalQuestions:
    """A session listener that prints each question on stderr, and reads its answer."""

    def __init__(self) -> None:
        self._reading: asyncio.Task[None] | None = None

    def __call__(self, event: object) -> None:
        if isinstance(event, Asked):
            self._reading = asyncio.create_task(self._ask(event.question, self._reading))
        elif isinstance(event, Answered) and self._reading:
            self._reading.cancel()
            if event.timed_out:
                echo_err(f"\n{event.question.without_answer}")

    async def _ask(self, question: Question, earlier: asyncio.Task[None] | None) -> None:
        if earlier:  # it must give the terminal back first
            await asyncio.wait([earlier])
        echo_err(_safe_text(f"\n{question.text}"))
        if request := question.approval:
            if request.overview:
                echo_err(_safe_text(request.overview))
            if request.is_diff:
                print_diff(request.detail, sys.stderr)
            else:
                echo_err(_safe_text(request.detail))
            if request.overview:  # again, since the diff has pushed it off the screen
                echo_err(_safe_text(f"\n{question.text}\n{request.overview}"))
            echo_err(_safe_text(request.reason))
            question.answer(question.read(await _read_line("Allow this? [y/N] ")) or NO)
            return
        for number, choice in enumerate(question.choices, 1):
            echo_err(_safe_text(f"  {number}. {choice}"))
        prompt = "A number, or your own answer: " if question.choices else "> "
        question.answer(question.read(await _read_line(prompt)))


def is_attended() -> bool:
    """Whether somebody can see and answer a question. False in a pipe or a job."""
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def terminal_person(config: Config) -> Person | None:
    """Who approves for a command that has no session. None if there is no terminal."""
    return Questions(TerminalQuestions(), partial(wait_seconds, config)) if is_attended() else None


def print_diff(diff: str, file: TextIO | None = None) -> None:
    """Print a diff, by default on stdout. It is coloured on a terminal."""
    file = file or sys.stdout
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not file.isatty()
    for line in _safe_text(diff).removesuffix("\n").split("\n") if diff else ():
        colour = next((code for start, code in _COLOURS.items() if line.startswith(start)), "")
        print(line if plain or not colour else f"\x1b[{colour}m{line}\x1b[0m", file=file)


def _safe_text(text: str) -> str:
    return legible(printable(text))


async def _read_line(prompt: str) -> str:
    """Read one line, which is empty after Ctrl-D. Ctrl-C interrupts the program as usual."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.input.typeahead import clear_typeahead
    from prompt_toolkit.output import create_output

    sys.stdout.flush()
    output = create_output(sys.stderr)
    session: PromptSession[str] = PromptSession(output=output, interrupt_exception=_Interrupted)
    # What was typed before the question appeared is no answer to it.
    clear_typeahead(session.app.input)
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    try:
        return (await session.prompt_async(prompt, handle_sigint=False)).strip()
    except EOFError:
        return ""
    except _Interrupted:
        signal.raise_signal(signal.SIGINT)
        return await asyncio.Future()  # the question is closed when its turn has stopped
