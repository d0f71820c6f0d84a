"""Pid files, by which one command finds another that keeps running, such as `serve`."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from vaultos.config import Config
from vaultos.config.files import write_durably


class PidFile:
    """The pid file of the command with this name, for one vault."""

    def __init__(self, config: Config, vault_root: Path, name: str = "serve") -> None:
        self._pid_path = config.data_folder(vault_root) / f"{name}.json"

    @contextmanager
    def pid_file(self) -> Iterator[None]:
        """Keep a pid file while this is open, so that `find_running` and `stop` find us."""
        started = datetime.now().astimezone().isoformat(timespec="seconds")
        running = {"pid": os.getpid(), "born": _start_time(os.getpid()), "started": started}
        write_durably(self._pid_path, json.dumps(running).encode())
        try:
            yield
        finally:
            self._pid_path.unlink(missing_ok=True)

    def add(self, **values: object) -> None:
        """Add values to our own pid file, which only the owner can read."""
        write_durably(self._pid_path, json.dumps(self.find_running() | values).encode())

    def find_running(self) -> dict[str, Any]:
        """Return what the pid file holds, or {} if that process no longer runs.

        The start time is compared too: after a kill, the id may have gone to another program.
        """
        import psutil  # late, as listing the tools imports this module

        with suppress(OSError, ValueError, KeyError, psutil.Error):
            running: dict[str, Any] = json.loads(self._pid_path.read_bytes())
            process = psutil.Process(running["pid"])
            if (
                abs(_start_time(process.pid) - running["born"]) < 2
                and process.status() != psutil.STATUS_ZOMBIE
            ):
                return running
        return {}


def _start_time(pid: int) -> float:
    """Return when a process started, in a form that survives a change of the clock.

    On Linux, setting the clock moves the boot time and the start time alike, so their difference is
    used.
    """
    import psutil

    boot = psutil.boot_time() if sys.platform == "linux" else 0
    return float(psutil.Process(pid).create_time() - boot)
