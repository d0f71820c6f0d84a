"""One `serve` for each vault on a device: its lock, its log, and ending it from outside."""

import json
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

from vaultos.config import Config
from vaultos.errors import Conflict, VaultosError

LOG_BYTES = 2**20  # in each of three files

_STOP_SECONDS = 30


class Instance:
    def __init__(self, config: Config, vault_root: Path, name: str = "serve") -> None:
        self._config, self._folder = config, config.data_folder(vault_root)
        self._card = self._folder / f"{name}.json"
        self.log = self._folder / "serve.log"

    @contextmanager
    def held(self) -> Iterator[None]:
        try:
            lock = FileLock(self._folder / "serve.lock", mode=0o600).acquire(blocking=False)
        except Timeout as error:
            which = f" (process {card['pid']})" if (card := self.card()) else ""
            raise Conflict(
                f"`vaultos serve` already runs for this vault{which}. `vaultos stop` ends it."
            ) from error
        with lock, self.announced():
            yield

    @contextmanager
    def announced(self) -> Iterator[None]:
        """So that `card` and `stop` find this process."""
        started = datetime.now().astimezone().isoformat(timespec="seconds")
        card = {"pid": os.getpid(), "born": _birth(psutil.Process()), "started": started}
        self._card.write_text(json.dumps(card))
        try:
            yield
        finally:
            self._card.unlink(missing_ok=True)

    def card(self) -> dict[str, Any]:
        """Empty if none runs. After a kill, its process id may have gone to another program."""
        with suppress(OSError, ValueError, KeyError, psutil.Error):
            card: dict[str, Any] = json.loads(self._card.read_bytes())
            process = psutil.Process(card["pid"])
            if abs(_birth(process) - card["born"]) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                return card
        return {}

    def stop(self) -> bool:
        """Whether one was running. Killing it, if it comes to that, loses nothing."""
        if not (card := self.card()):
            return False
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(card["pid"])
            process.terminate()
            deadline = time.monotonic() + _STOP_SECONDS
            while self.card() == card:
                if time.monotonic() > deadline:
                    process.kill()
                    break
                time.sleep(0.05)
        return True

    @contextmanager
    def logging(self) -> Iterator[None]:
        """To the log and to stderr. Libraries log only warnings: some put a token in each URL."""
        root, own = logging.getLogger(), logging.getLogger("vaultos")
        before = root.handlers, own.handlers, own.level
        self.log.touch(0o600)
        file = RotatingFileHandler(self.log, maxBytes=LOG_BYTES, backupCount=2, encoding="utf-8")
        root.handlers, own.handlers = [file, logging.StreamHandler(sys.stderr)], []
        own.setLevel(logging.INFO)
        for handler in root.handlers:
            handler.setFormatter(_Redacting(self._config))
        try:
            yield
        finally:
            root.handlers, own.handlers = before[:2]
            own.setLevel(before[2])
            file.close()


class _Redacting(logging.Formatter):
    def __init__(self, config: Config) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._first = config

    def format(self, record: logging.LogRecord) -> str:
        text = self._first.secrets.redact_log(super().format(record))
        with suppress(VaultosError):  # one may have been added since
            text = Config(self._first.home).secrets.redact_log(text)
        return "".join(c if c.isprintable() or c == "\n" else " " for c in text[:20_000])


def _birth(process: psutil.Process) -> float:
    """On Linux, setting the clock moves the times of boot and of birth alike."""
    return float(process.create_time() - (psutil.boot_time() if sys.platform == "linux" else 0))
