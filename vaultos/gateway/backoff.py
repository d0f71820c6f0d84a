"""How long a gateway waits before it tries again after a failure."""

from vaultos.gateway.adapter import RetryLater

FIRST_DELAY = 1.0  # seconds
MAX_DELAY = 300.0


def retry_delay(error: BaseException | None, failures: int) -> float:
    """Return the seconds to wait: what the platform asked for, or else an exponential backoff."""
    if isinstance(error, RetryLater):
        return max(error.seconds, FIRST_DELAY / 10)
    return min(FIRST_DELAY * 2.0 ** min(failures - 1, 20), MAX_DELAY)
