"""The route by which a page learns that something has changed, whoever changed it."""

import hashlib
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from vaultos.config import Config
from vaultos.gateway.cockpit.context import USE, Json, RequestContext
from vaultos.index.service.watcher import Watcher

# In the vault's data folder: the history, the queues, proposals, spend, `serve`, and the
# transcripts of a vault that has no Agent folder.
_DEVICE_FILES = ("*.sqlite", "*.sqlite-wal", "serve.json", "proposals", "spend/*", "Agent/**/*.md")
_REFRESH_SECONDS = 60  # for what changes with the time, and for drives that report no events
_UNWATCHED_SECONDS = 10


class Revision:
    """A token that changes when the vault or the device's state does.

    The vault is watched from the first request until this is closed.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watcher: Watcher | None = None
        self._vault_token = secrets.token_hex()

    def read(self, context: RequestContext) -> Json:
        context.key.check_use(USE)
        with self._lock:
            if not self._watcher:
                self._watcher = Watcher(context.services.vault)
                self._watcher.start()
            if self._watcher.take() != []:
                self._vault_token = secrets.token_hex()
            seconds = _UNWATCHED_SECONDS if self._watcher.problem else _REFRESH_SECONDS
        stamps = sorted(_stamps(context.config, context.services.root))
        state = repr((self._vault_token, time.time() // seconds, stamps))
        return {"revision": hashlib.sha256(state.encode()).hexdigest()[:16]}

    def close(self) -> None:
        with self._lock:
            if self._watcher:
                self._watcher.stop()


def _stamps(config: Config, root: Path) -> Iterator[tuple[str, int, int]]:
    folder = config.data_folder(root)
    found = (file for pattern in _DEVICE_FILES for file in folder.glob(pattern))
    for file in (config.path, config.env_path, *found):
        with suppress(OSError):
            status = file.stat()
            yield str(file), status.st_mtime_ns, status.st_size
