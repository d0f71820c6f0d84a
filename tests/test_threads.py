import asyncio
import threading

import pytest

from vaultos.threads import uninterrupted

pytestmark = pytest.mark.anyio


async def test_a_cancelled_write_ends_before_the_cancellation_arrives():
    started, may_end, order = threading.Event(), threading.Event(), []

    def write():
        started.set()
        may_end.wait()
        return "written"

    async def work():
        order.append(await uninterrupted(write))
        order.append(await uninterrupted(lambda: "written again"))
        await asyncio.Event().wait()

    task = asyncio.create_task(work())
    await asyncio.to_thread(started.wait)
    task.cancel()
    await asyncio.sleep(0)
    may_end.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert order == ["written", "written again"]
    assert task.cancelling() == 1


async def test_a_failure_is_raised_to_the_caller():
    with pytest.raises(ZeroDivisionError):
        await uninterrupted(divmod, 1, 0)
