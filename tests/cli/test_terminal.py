"""The question on a real pseudo-terminal."""

import os
import select
import subprocess
import sys

import pytest

from vaultos.cli.terminal import print_diff, terminal_person

pty = pytest.importorskip("pty")

PROGRAM = r"""
import asyncio
from vaultos.agent.protocols import Approval
from vaultos.cli.terminal import terminal_person
from vaultos.config import Config

async def main():
    person = terminal_person(Config())
    ask = lambda title: person.approve(Approval("change", title, "Why", "-old\n+new\x1b[2J\n"))
    try:
        print(await asyncio.gather(ask("First"), ask("Second"), ask("Third")))
        print(await person.answer("Which?", ["tea", "coffee"]))
        await ask("Last")
    except asyncio.CancelledError:
        print("cancelled")

asyncio.run(main())
"""


def test_one_question_at_a_time_no_by_default_and_ctrl_c_cancels():
    screen, device = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", "PROMPT_TOOLKIT_NO_CPR": "1"}
    streams = {"stdin": device, "stderr": device, "stdout": subprocess.PIPE}

    def answer(title, prompt, keys):
        shown = b""
        while prompt not in shown.partition(title)[2]:
            assert select.select([screen], [], [], 120)[0], shown
            shown += os.read(screen, 4096)
        os.write(screen, keys)
        return shown

    os.write(screen, b"y\n")  # typed ahead, before any question
    program = subprocess.Popen([sys.executable, "-c", PROGRAM], env=env, text=True, **streams)
    try:
        first = answer(b"First", b"[y/N]", b"\r")
        answer(b"Second", b"[y/N]", b"Yes\ry\r")
        answer(b"Third", b"[y/N]", b"\x04")
        answer(b"2. coffee", b"answer:", b"2\r")
        answer(b"Last", b"[y/N]", b"\x03")
        output = program.communicate(timeout=120)[0]
    finally:
        program.kill()
        os.close(screen)
        os.close(device)
    assert output == "[False, True, False]\ncoffee\ncancelled\n"
    assert b"\x1b[31m-old" in first and b"\x1b[32m+new[2J" in first
    assert b"Second" not in first


def test_a_pipe_has_no_person_and_no_colour(capsys, config):
    assert terminal_person(config) is None
    print_diff("+a\x1b]0;title\x07\u202eb\n")
    assert capsys.readouterr().out == "+a]0;title<U+202E>b\n"
