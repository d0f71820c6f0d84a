"""How a running `serve` learns that its vault has been renamed or moved."""

import asyncio
import time
from pathlib import Path

from vaultos.config import Config
from vaultos.vault.mount import is_missing

LOOK_SECONDS = 1.0

_LONGEST_PAUSE = 30
_REVISIT_SECONDS = 3600


async def next_place(config: Config, root: Path) -> Path:
    """Waits until the vault is found elsewhere. While it is only away, `serve` waits for it."""
    vaults, pause, revisited = config.vaults, LOOK_SECONDS, time.monotonic()
    name = vaults.name_of(root)
    while True:
        await asyncio.sleep(pause)
        away = await asyncio.to_thread(is_missing, root)
        if away or time.monotonic() - revisited > _REVISIT_SECONDS:
            await asyncio.to_thread(vaults.refresh, root)
            revisited = time.monotonic()
        if away and (found := await asyncio.to_thread(vaults.moved_from, root, name)):
            return found
        pause = min(pause * 1.2, _LONGEST_PAUSE) if away else LOOK_SECONDS
