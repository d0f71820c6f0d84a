"""Waiting for something to happen. Tests do this and never sleep for a fixed time."""

import asyncio
import inspect
import time

PATIENCE = 120  # seconds; only a failing test waits that long

_PAUSE = 0.01


def eventually(check, seconds=PATIENCE):
    """The first true result of `check`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "It did not happen."
        time.sleep(_PAUSE)
    return result


async def until(check, seconds=PATIENCE):
    """`eventually` for async tests. `check` may be async too."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while True:
        result = check()
        if result := (await result if inspect.iscoroutine(result) else result):
            return result
        assert time.monotonic() < deadline, "It did not happen."
        await asyncio.sleep(_PAUSE)
