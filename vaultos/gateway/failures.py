"""What the core says of a failure, and how long it waits after one."""

import logging
from typing import Protocol

from vaultos.gateway.adapter import RetryLater
from vaultos.runtime.failures import explain

log = logging.getLogger(__name__)

FIRST_PAUSE = 1.0  # seconds
LONGEST_PAUSE = 300.0


class _Closable(Protocol):
    async def close(self) -> None: ...


def pause_after(error: BaseException | None, failures: int) -> float:
    if isinstance(error, RetryLater):
        return max(error.seconds, FIRST_PAUSE / 10)
    return min(FIRST_PAUSE * 2.0 ** min(failures - 1, 20), LONGEST_PAUSE)


async def close_or_warn(conversation: _Closable) -> None:
    try:
        await conversation.close()
    except Exception as error:
        log.warning("A conversation did not close well: %s", explain(error))
