"""How long a gateway waits before it tries again after a failure."""

from vaultos.gateway.adapter import RetryLater

FIRST_PAUSE = 1.0  # seconds
LONGEST_PAUSE = 300.0


def pause_after(error: BaseException | None, failures: int) -> float:
    if isinstance(error, RetryLater):
        return max(error.seconds, FIRST_PAUSE / 10)
    return min(FIRST_PAUSE * 2.0 ** min(failures - 1, 20), LONGEST_PAUSE)
