"""How a running `serve` learns that its vault has been renamed or moved."""

import asyncio
import time
from pathlib import Path

from vaultos.config import Config
from vaultos.vault.mount import is_missing

POLL_SECONDS = 1.0

_MAX_POLL_SECONDS = 30
_REFRESH_SECONDS = 3600


async def wait_for_move(config: Config, root: Path) -> Path:
    """Wait until the vault is found at another path, and return that path.

    A vault that is only missing, as on an unmounted drive, is waited for.
    """
    vaults, pause, refreshed = config.vaults, POLL_SECONDS, time.monotonic()
    name = vaults.name_of(root)
    while True:
        await asyncio.sleep(pause)
        away = await asyncio.to_thread(is_missing, root)
        if away or time.monotonic() - refreshed > _REFRESH_SECONDS:
            await asyncio.to_thread(vaults.refresh, root)
            refreshed = time.monotonic()
        if away and (found := await asyncio.to_thread(vaults.moved_from, root, name)):
            return found
        pause = min(pause * 1.2, _MAX_POLL_SECONDS) if away else POLL_SECONDS
