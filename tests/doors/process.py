"""A `vaultos` command in a process of its own."""

import json
import os
import signal
import subprocess
from pathlib import Path

from tests.doors import hurried
from tests.warm import vaultos_command


class Process:
    """Unless it is given other streams, it reads nothing and writes to `log`."""

    def __init__(self, arguments, log, pauses, **streams):
        self._log = log
        with log.open("w") as written:
            self._child = subprocess.Popen(
                [*vaultos_command(hurried.__name__), *arguments],
                cwd=Path(__file__).parents[2],
                env={**os.environ, "TERM": "xterm", hurried.PAUSES: json.dumps(pauses)},
                **{"stdin": subprocess.DEVNULL, "stdout": written, "stderr": written, **streams},
            )

    def output(self):
        return self._log.read_text(errors="replace")

    def has_ended(self):
        return self._child.poll() is not None

    def signal(self, number):
        self._child.send_signal(number)

    def skip_ahead(self):
        """Put its event loop's clock forward, so that no test has to wait for a time limit."""
        self.signal(signal.SIGUSR1)

    def kill(self):
        """Nothing handles SIGUSR2, so it kills as SIGKILL does, and warm.py can pass it on."""
        self.signal(signal.SIGUSR2)
        self._child.wait()
