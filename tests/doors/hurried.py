"""The real command line, with short pauses and a clock that SIGUSR1 puts forward."""

import asyncio
import signal
from importlib import import_module

from vaultos.cli import main

SKIPPED_SECONDS = 45

_QUICKER = {
    "vaultos.jobs.scheduler.LOOK_SECONDS": 0.05,
    "vaultos.gateway.notes.door.SETTLE_SECONDS": 0.02,
    "vaultos.gateway.chat.sender.LOOK_SECONDS": 0.05,
    "vaultos.index.local.FEW_PASSAGES": 0,  # search by keyword
    "vaultos.vault.journal.files._BUSY_SECONDS": 0,  # every note here is brand new
}


def _skip_ahead(*_):
    loop = asyncio.get_running_loop()
    clock = loop.time
    loop.time = lambda: clock() + SKIPPED_SECONDS
    loop.call_soon_threadsafe(lambda: None)  # wakes it


if __name__ == "__main__":
    for path, value in _QUICKER.items():
        module, _, name = path.rpartition(".")
        assert hasattr(import_module(module), name), path
        setattr(import_module(module), name, value)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # ignored in a background job
    signal.signal(signal.SIGUSR1, _skip_ahead)
    main()
