"""The real command line, with short pauses and a clock that SIGUSR1 puts forward."""

import asyncio
import json
import os
import signal
from importlib import import_module

from vaultos.cli import main

SKIPPED_SECONDS = 45
PAUSES = "TESTS_PAUSES"  # the variable that holds a driver's `pauses`

_QUICKER = {
    "vaultos.index.local.FEW_PASSAGES": 0,  # search by keyword
    "vaultos.vault.journal.files._BUSY_SECONDS": 0,  # every note here is brand new
}


def _skip_ahead(*_):
    loop = asyncio.get_running_loop()
    clock = loop.time
    loop.time = lambda: clock() + SKIPPED_SECONDS
    loop.call_soon_threadsafe(lambda: None)  # wakes it


if __name__ == "__main__":
    for path, value in (_QUICKER | json.loads(os.environ[PAUSES])).items():
        module, _, name = path.rpartition(".")
        assert hasattr(import_module(module), name), path
        setattr(import_module(module), name, value)
    signal.signal(signal.SIGUSR1, _skip_ahead)
    main()
