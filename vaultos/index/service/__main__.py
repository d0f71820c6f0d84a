"""The service's process. Commands start it as `python -m vaultos.index.service VAULT`."""

import gc
import logging
import os
import signal
import sys
import threading
from logging.handlers import RotatingFileHandler

from filelock import FileLock

from vaultos.config import Config
from vaultos.index.service.client import ServiceFiles
from vaultos.index.service.server import Server
from vaultos.vault.mount import tied_to
from vaultos.vault.vault import Vault

LOG_BYTES = 256 * 1024

log = logging.getLogger("vaultos.index.service")


def log_to(files: ServiceFiles) -> logging.Handler:
    handler = RotatingFileHandler(
        files.log, maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8", errors="replace"
    )
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger().addHandler(handler)
    logging.getLogger("vaultos").setLevel(logging.INFO)
    return handler


def _log_crash(crash: threading.ExceptHookArgs) -> None:
    log.info("A thread crashed.", exc_info=crash.exc_value)


def main(root: str) -> None:
    os.umask(0o077)
    gc.set_threshold(10_000)  # above what one search makes, which is freed without the collector
    vault, config = Vault(root), Config()
    files = ServiceFiles(vault.root, config)
    with FileLock(files.running_lock, timeout=1, mode=0o600), tied_to(vault.root, config):
        server = Server(vault, config, files)
        log_to(files)
        threading.excepthook = _log_crash
        signal.signal(signal.SIGTERM, lambda *_: server.stopping.set())
        log.info("Started as process %d.", os.getpid())
        # So far, stderr has gone to the start log for the starter to read. From now on, libraries
        # must not fill that file.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        try:
            server.run()
        except Exception:
            log.exception("The service failed.")
        # Exit with the lock still held, and without waiting for busy threads.
        os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
