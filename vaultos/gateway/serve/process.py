"""The `serve` process as the system sees it: its lock, pid file, log and service unit."""

import logging
import os
import plistlib
import re
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from logging.handlers import RotatingFileHandler
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from vaultos.config import Config
from vaultos.config.pid_file import PidFile
from vaultos.errors import Conflict, UsageError, VaultosError

LOG_BYTES = 2**20  # in each of three files

_STOP_SECONDS = 30

# These say where config.toml and the data are. Secrets belong in .env, never in a unit.
_INHERITED_VARIABLES = (
    "PATH",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
    "VAULTOS_MODEL",
)


class ServeProcess(PidFile):
    """The lock, pid file and log of a vault's `serve`, of which a device runs only one.

    With another `name`, it is the pid file of another long-running command, such as `open`.
    """

    def __init__(self, config: Config, vault_root: Path, name: str = "serve") -> None:
        super().__init__(config, vault_root, name)
        self._config, self._folder = config, config.data_folder(vault_root)
        self.log = self._folder / "serve.log"
        self.errors = self._folder / "serve.err"  # its stderr under launchd

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the lock and the pid file. Raise Conflict if another `serve` runs."""
        try:
            lock = FileLock(self._folder / "serve.lock", mode=0o600).acquire(blocking=False)
        except Timeout as error:
            which = f" (process {running['pid']})" if (running := self.find_running()) else ""
            raise Conflict(
                f"`vaultos serve` already runs for this vault{which}. `vaultos stop` ends it."
            ) from error
        with lock, self.pid_file():
            yield

    def stop(self) -> bool:
        """End the process, and return whether one was running.

        If it does not end in time it is killed, which loses nothing.
        """
        if not (running := self.find_running()):
            return False
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(running["pid"])
            process.terminate()
            deadline = time.monotonic() + _STOP_SECONDS
            while self.find_running() == running:
                if time.monotonic() > deadline:
                    process.kill()
                    break
                time.sleep(0.05)
        return True

    @contextmanager
    def logging(self) -> Iterator[None]:
        """Log to the log file and to stderr while this is open.

        Libraries log only warnings, because some put a token in each URL that they log.
        """
        root, own = logging.getLogger(), logging.getLogger("vaultos")
        before = root.handlers, own.handlers, own.level
        self.log.touch(0o600)
        file = RotatingFileHandler(self.log, maxBytes=LOG_BYTES, backupCount=2, encoding="utf-8")
        # Nothing rotates launchd's file, so it gets no copy of the log.
        copies = [] if _is_stderr(self.errors) else [logging.StreamHandler(sys.stderr)]
        root.handlers, own.handlers = [file, *copies], []
        own.setLevel(logging.INFO)
        for handler in root.handlers:
            handler.setFormatter(_RedactingFormatter(self._config))
        try:
            yield
        finally:
            root.handlers, own.handlers = before[:2]
            own.setLevel(before[2])
            file.close()


def _is_stderr(file: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(2), file.stat())
    except OSError:
        return False


class _RedactingFormatter(logging.Formatter):
    """A log formatter that removes secrets and control characters."""

    def __init__(self, config: Config) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._initial_config = config

    def format(self, record: logging.LogRecord) -> str:
        text = self._initial_config.secrets.redact_log(super().format(record))
        with suppress(VaultosError):  # a secret may have been added since the start
            text = Config(self._initial_config.home).secrets.redact_log(text)
        return "".join(c if c.isprintable() or c == "\n" else " " for c in text[:20_000])


@dataclass(frozen=True)
class Unit:
    """The file by which systemd or launchd keeps `serve` running."""

    path: Path
    text: str
    start: str  # commands for the person to run
    end: str


def unit_for(config: Config, vault_root: Path, platform: str = sys.platform) -> Unit:
    name = config.data_folder(vault_root).name.lower()
    command = [sys.executable, "-P", "-m", "vaultos", "serve", "--vault", str(vault_root)]
    variables = {key: os.environ[key] for key in _INHERITED_VARIABLES if os.environ.get(key)}
    variables |= {"VAULTOS_HOME": str(config.home)} if config.home else {}
    if platform == "darwin":
        return _launchd(
            f"vaultos.{name}", command, variables, ServeProcess(config, vault_root).errors
        )
    if platform == "linux":
        return _systemd(f"vaultos-{name}.service", command, variables)
    raise UsageError(
        "This writes units for systemd and launchd only. On Windows, have Task Scheduler run "
        f'this at log on: "{sys.executable}" -P -m vaultos serve --vault "{vault_root}"'
    )


def _systemd(name: str, command: list[str], variables: dict[str, str]) -> Unit:
    # $ starts a variable in an argument, but not in the program's path or in Environment=.
    words = [_quoted(command[0]), *(_quoted(word).replace("$", "$$") for word in command[1:])]
    lines = [
        *("[Unit]", "Description=vaultos: gateways, jobs and requests in notes"),
        *("StartLimitIntervalSec=0", "", "[Service]", f"ExecStart={' '.join(words)}"),
        *(f"Environment={_quoted(f'{key}={value}')}" for key, value in variables.items()),
        *("Restart=on-failure", "RestartSec=10", "", "[Install]", "WantedBy=default.target", ""),
    ]
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd/user"
    return Unit(
        folder / name,
        "\n".join(lines),
        f"systemctl --user daemon-reload\nsystemctl --user enable --now {name}\n"
        "loginctl enable-linger  # so that it also runs while you are logged out",
        f"systemctl --user stop {name}\nsystemctl --user daemon-reload",
    )


def _quoted(word: str) -> str:
    escaped = re.sub(r'[\\"]', r"\\\g<0>", word).replace("%", "%%")
    return '"' + re.sub(r"[\x00-\x1f\x7f]", lambda c: f"\\x{ord(c[0]):02x}", escaped) + '"'


def _launchd(label: str, command: list[str], variables: dict[str, str], errors: Path) -> Unit:
    path = Path.home() / "Library/LaunchAgents" / f"{label}.plist"
    values = {
        "Label": label,
        "ProgramArguments": command,
        "EnvironmentVariables": variables,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "MaterializeDatalessFiles": True,  # or a note that iCloud has offloaded cannot be read
        "StandardErrorPath": str(errors),  # for a failure before the log is open
    }
    return Unit(
        path,
        plistlib.dumps(values).decode(),
        f"launchctl bootstrap gui/$(id -u) {shlex.quote(str(path))}",
        f"launchctl bootout gui/$(id -u)/{label}",
    )
