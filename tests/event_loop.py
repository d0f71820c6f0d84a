"""Fails any test in which the product touches a vault or its journal on an event loop.

Every conversation of a process shares the loop, so one slow disk or held lock would stall all.
"""

import asyncio
import inspect
import os
import sys
from pathlib import Path

import pytest

import vaultos

PRODUCT = Path(vaultos.__file__).parent
COMMANDS = PRODUCT / "cli"  # each has a loop to itself
EVENTS = {"open", "os.scandir", "os.listdir", "os.rename", "sqlite3.connect"}
# These run before their loop has other work.
AT_START = {"serving", "serving_cockpit"}

watched = {"folder": "", "found": set()}


def audit(event, arguments):
    if event not in EVENTS or not watched["folder"] or not asyncio._get_running_loop():
        return
    path = str(arguments[0]).removeprefix(watched["folder"])
    is_in_vault = path != str(arguments[0]) and not path.startswith("home")
    is_blocking = is_in_vault or path.endswith("journal.sqlite")
    if is_blocking and not path.endswith((".py", ".pyc")) and (place := task_frame()):
        watched["found"].add(place)


def task_frame():
    """Where the running coroutine or callback is, if it is the product's."""
    frame = sys._getframe()
    while not frame.f_code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        if not frame.f_back or frame.f_back.f_code is asyncio.Handle._run.__code__:
            break
        frame = frame.f_back
    code = frame.f_code
    file = Path(code.co_filename)
    if file.is_relative_to(PRODUCT) and file.parent != COMMANDS and code.co_name not in AT_START:
        return f"{file.relative_to(PRODUCT)}:{frame.f_lineno} in {code.co_name}"
    return None


sys.addaudithook(audit)


@pytest.fixture(autouse=True)
def free_event_loop(tmp_path):
    watched.update(folder=f"{tmp_path}{os.sep}", found=set())
    yield
    watched["folder"] = ""
    assert not watched["found"], f"This blocks the event loop. Use a thread: {watched['found']}"
