"""The person at a terminal: shown a diff, asked a question. Both go to stderr."""

import asyncio
import os
import signal
import sys
from functools import partial
from typing import TextIO

from vaultos.agent.protocols import Person
from vaultos.cli.output import printable, tell
from vaultos.config import Config
from vaultos.runtime.session.questions import NO, Answered, Asked, Question, Questions, wait_seconds
from vaultos.tools.approval.legible import legible

_COLOURS = {"+++ ": "1", "--- ": "1", "@@": "36", "+": "32", "-": "31"}


class _Interrupted(Exception):
    pass


class TerminalQuestions:
    """A listener that puts each question on stderr, and reads its answer from the terminal."""

    def __init__(self) -> None:
        self._reading: asyncio.Task[None] | None = None

    def __call__(self, event: object) -> None:
        if isinstance(event, Asked):
            self._reading = asyncio.create_task(self._put(event.question, self._reading))
        elif isinstance(event, Answered) and self._reading:
            self._reading.cancel()
            if event.timed_out:
                tell(f"\n{event.question.without_answer}")

    async def _put(self, question: Question, earlier: asyncio.Task[None] | None) -> None:
        if earlier:  # it must give the terminal back first
            await asyncio.wait([earlier])
        tell(_plain(f"\n{question.text}"))
        if request := question.approval:
            if request.is_diff:
                print_diff(request.detail, sys.stderr)
            else:
                tell(_plain(request.detail))
            tell(_plain(request.reason))
            question.answer(question.read(await _read_line("Allow this? [y/N] ")) or NO)
            return
        for number, choice in enumerate(question.choices, 1):
            tell(_plain(f"  {number}. {choice}"))
        prompt = "A number, or your own answer: " if question.choices else "> "
        question.answer(question.read(await _read_line(prompt)))


def is_attended() -> bool:
    """False in a pipe or a job, where nobody would see a question or could answer it."""
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def terminal_person(config: Config) -> Person | None:
    """For a command that asks for approval outside a conversation."""
    return Questions(TerminalQuestions(), partial(wait_seconds, config)) if is_attended() else None


def print_diff(diff: str, file: TextIO | None = None) -> None:
    """To stdout unless told otherwise; in colour on a terminal."""
    file = file or sys.stdout
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not file.isatty()
    for line in _plain(diff).removesuffix("\n").split("\n") if diff else ():
        colour = next((code for start, code in _COLOURS.items() if line.startswith(start)), "")
        print(line if plain or not colour else f"\x1b[{colour}m{line}\x1b[0m", file=file)


def _plain(text: str) -> str:
    return legible(printable(text))


async def _read_line(prompt: str) -> str:
    """Empty after Ctrl-D. Ctrl-C interrupts the program as it does at any other moment."""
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
