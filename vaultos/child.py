"""Running Python in a child process, for work that can hang, crash or hold on to memory."""

import asyncio
import os
import subprocess
import sys
from asyncio.subprocess import PIPE
from collections.abc import Sequence
from contextlib import suppress

from vaultos.config import NO_TELEMETRY
from vaultos.errors import VaultosError

# The `creationflags` of a child. On Windows, one whose parent has no console would open a window.
NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)

_LONGEST_REASON = 400


class ChildFailed(VaultosError):
    """The child exited with an error. The message is the last line that it wrote to stderr."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


async def run_python(name: str, arguments: Sequence[str], data: bytes) -> bytes:
    """Run Python with `data` as its stdin, and return its stdout. Cancelling kills the child."""
    command, env = (sys.executable, "-P", *arguments), os.environ | NO_TELEMETRY
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, creationflags=NO_WINDOW
    )
    try:
        output, errors = await process.communicate(data)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    if process.returncode:
        reason = errors.decode(errors="replace").strip().rpartition("\n")[2][:_LONGEST_REASON]
        status = process.returncode
        raise ChildFailed(reason or f"{name} ended with status {status}.", status)
    return output
