"""Keeps blocking work off the event loop, which every conversation of a process shares.

Whatever reads or writes the vault, waits for a lock, searches or imports a large package runs in
a thread. The loop itself reads only the device's settings and its queue database.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_MAX_THREADS = 256


async def uninterrupted(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run blocking work in a thread, and wait for its end even if the task is cancelled.

    The cancellation arrives at the task's next wait, as it would after a plain call. Use this for
    a write that what follows must not overtake, and `asyncio.to_thread` for what may be abandoned.
    """
    call = partial(copy_context().run, partial(work, *args, **kwargs))
    result, was_cancelled = asyncio.get_running_loop().run_in_executor(None, call), False
    while not result.done():
        try:
            await asyncio.wait([result])
        except asyncio.CancelledError:
            was_cancelled = True
    if was_cancelled and (task := asyncio.current_task()):
        task.uncancel()
        task.cancel()
    return result.result()


async def drop_cancellation() -> None:
    """Take any cancellation that `uninterrupted` has put off, where it comes too late to matter."""
    with suppress(asyncio.CancelledError):
        await asyncio.sleep(0)


def threadsafe(callback: Callable[[T], object]) -> Callable[[T], None]:
    """The callback, for a thread to call. It runs on the loop, ahead of the thread's result."""
    loop = asyncio.get_running_loop()

    def call(value: T) -> None:
        loop.call_soon_threadsafe(callback, value)

    return call


def allow_many_threads() -> None:
    """Widen the running loop's thread pool, or six writers that wait for a lock would fill it."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_MAX_THREADS))
