"""A process that fills a large vault's metadata cache, so that its first query need not.

It only saves time. The index parses notes in its own quicker way, and so cannot fill the cache as
it goes; in a thread of the service, the work would hold up searches.
"""

import logging
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from vaultos.config import Config
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

MIN_NOTES = 2000  # new to the index in one scan; a query parses fewer in a few seconds
_NICENESS = 19


class MetadataFiller:
    """The filling process, as the index service sees it."""

    def __init__(self, vault: Vault, config: Config) -> None:
        self._vault, self._config = vault, config
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Start it, unless it is running."""
        is_running = self._process and self._process.poll() is None
        if is_running or not sys.executable or getattr(sys, "frozen", False):
            return
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW | subprocess.IDLE_PRIORITY_CLASS
        else:
            flags = 0
        home = [str(self._config.home)] if self._config.home else []
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(self._vault.root), *home],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=Path(sys.executable).anchor,
                creationflags=flags,
            )
            threading.Thread(target=self._process.wait, daemon=True).start()  # or it stays a zombie
        except OSError as error:
            log.info("The metadata cache is left for queries to fill: %s", error)

    def stop(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()


def main(root: str, home: str = "") -> None:
    if sys.platform != "win32":
        with suppress(OSError):
            os.nice(_NICENESS)
    from vaultos.vault import hiding, lint, mount
    from vaultos.vault.metadata import parts

    vault = Vault(root)
    mount.track_folder(vault.root, Config(Path(home) if home else None))
    cache = vault.metadata_cache(vault.scan().files)
    # The first of these parses each note, and so makes most of the others too.
    for part in (lint.FINDINGS, *parts.OF_BODY, *parts.OF_FRONT_MATTER, hiding.attachments_part()):
        cache.fill(part)


if __name__ == "__main__":
    main(*sys.argv[1:])
