"""Starting, replacing and stopping the service."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.index.service.client import Message, ServiceFiles, ServiceUnreachable, call

log = logging.getLogger(__name__)

_START_SECONDS = 60
_ANSWER_SECONDS = 10
_LEAVE_SECONDS = 10
_POLL_SECONDS = 0.01


class CannotStart(Exception):
    """The index service could not be started. The message says why."""


def ensure_running(root: Path, config: Config) -> Message:
    """Start or replace the service if need be, and return its info. Racing callers share one."""
    try:
        files = ServiceFiles(root, config)
        with FileLock(files.starting_lock, timeout=2 * _START_SECONDS, mode=0o600):
            info = files.read_info()
            if files.is_current(info, config) and _answers(info, "ping"):
                return info
            _end(files, "leave")
            return _start(root, config, files)
    except OSError as error:
        raise CannotStart(str(error)) from error


def stop(root: Path, config: Config) -> bool:
    """End the service and wait until it is gone. False if none ran."""
    files = ServiceFiles(root, config)
    with FileLock(files.starting_lock, timeout=2 * _START_SECONDS, mode=0o600):
        return _end(files, "stop")


def running_info(root: Path, config: Config) -> Message:
    """The running service's info, or nothing if none runs."""
    files = ServiceFiles(root, config)
    info = files.read_info()
    return info if info and _is_running(files) else {}


def _is_running(files: ServiceFiles, wait: float = 0) -> bool:
    """Whether a service holds its lock. The system frees it however the process ends."""
    try:
        with FileLock(files.running_lock, mode=0o600).acquire(wait, _POLL_SECONDS):
            return False
    except Timeout:
        return True


def _answers(info: Message, operation: str) -> bool:
    try:
        return bool(info and call(info, {"do": operation}, log.warning, timeout=_ANSWER_SECONDS))
    except (ServiceUnreachable, VaultosError):
        return False


def _end(files: ServiceFiles, operation: str) -> bool:
    if not _is_running(files):
        return False
    info = files.read_info()
    grace = _LEAVE_SECONDS if _answers(info, operation) or not info else 1
    if _is_running(files, grace) and info:
        # It hangs. It still holds the lock, so the pid is its own and not a reused one.
        with suppress(ProcessLookupError):
            os.kill(info["pid"], getattr(signal, "SIGKILL", signal.SIGTERM))
    if _is_running(files, _LEAVE_SECONDS):
        raise OSError(f"the process that holds {files.running_lock} does not end")
    return True


def _start(root: Path, config: Config, files: ServiceFiles) -> Message:
    files.info.unlink(missing_ok=True)
    # With glibc's default, each thread keeps the memory of its own largest moment.
    environment = {"MALLOC_ARENA_MAX": "2", **os.environ, "VAULTOS_HOME": str(config.home or "")}
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    else:
        flags = 0
    with files.start_log.open("wb") as start_log:
        process = subprocess.Popen(
            # -P: a Python file in the working folder must not stand in for a module.
            [sys.executable, "-P", "-m", "vaultos.index.service", str(root)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=start_log,
            cwd=files.folder.anchor,  # so that it keeps no drive from being ejected
            env=environment,
            start_new_session=True,
            creationflags=flags,
        )
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if info := files.read_info():
            threading.Thread(target=process.wait, daemon=True).start()  # leave no zombie
            return info
        time.sleep(_POLL_SECONDS)
    process.kill()
    process.wait()
    said = files.start_log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
    raise CannotStart(said[-1] if said else "it gave no answer")
