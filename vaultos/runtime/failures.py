"""What the person is told of a failure in work that runs unattended."""

import logging

from vaultos.errors import VaultosError

log = logging.getLogger(__name__)


def explain(error: BaseException) -> str:
    """The cause in words for the person. An unexpected error is logged with its traceback."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, VaultosError | OSError) and str(error):
        return str(error)
    log.error("An unexpected failure:", exc_info=error)
    return f"{error!r}. The log of `vaultos serve` shows where."
