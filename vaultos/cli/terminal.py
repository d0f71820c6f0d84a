"""The person at a terminal: shown a diff, asked a question. Both go to stderr."""

import asyncio
import os
import signal
import sys
from collections.abc import Sequence
from typing import TextIO

from vaultos.agent.protocols import Approval
from vaultos.cli.output import printable, tell
from vaultos.tools.approval.legible import legible

_COLOURS = {"+++ ": "1", "--- ": "1", "@@": "36", "+": "32", "-": "31"}


class _Interrupted(Exception):
    pass


class TerminalPerson:
    def __init__(self) -> None:
        self._one_at_a_time = asyncio.Lock()

    async def approve(self, request: Approval) -> bool:
        async with self._one_at_a_time:
            tell(_plain(f"\n{request.title}"))
            if request.kind in ("change", "permissions"):
                print_diff(request.detail, sys.stderr)
            else:
                tell(_plain(request.detail))
            tell(_plain(request.reason))
            return (await _read_line("Allow this? [y/N] ")).lower() in ("y", "yes")

    async def answer(self, question: str, choices: Sequence[str]) -> str:
        numbered = {str(number): choice for number, choice in enumerate(choices, 1)}
        async with self._one_at_a_time:
            tell(_plain(f"\n{question}"))
            for number, choice in numbered.items():
                tell(_plain(f"  {number}. {choice}"))
            typed = await _read_line("A number, or your own answer: " if choices else "> ")
            return numbered.get(typed, typed)


def terminal_person() -> TerminalPerson | None:
    """None in a pipe or a job, where nobody would see the question or could answer it."""
    streams = (sys.stdin, sys.stderr)
    return TerminalPerson() if all(stream and stream.isatty() for stream in streams) else None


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
        await asyncio.sleep(0)  # lets the cancellation arrive
        return ""
