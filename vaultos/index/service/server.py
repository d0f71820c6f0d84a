"""The index service's server. It runs until it is stopped or idle, or its folder is deleted."""

import hmac
import json
import logging
import os
import secrets
import socket
import sys
import tempfile
import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vaultos.config import Config
from vaultos.errors import UsageError, VaultosError
from vaultos.index.service.client import (
    MAX_REQUEST_BYTES,
    Channel,
    Message,
    ServiceFiles,
    current_stamp,
)
from vaultos.index.types import Index, Progress, Results, SearchRequest
from vaultos.vault.scope import Scope
from vaultos.vault.vault import Vault

if TYPE_CHECKING:
    from vaultos.index.service.watched import WatchedIndex


log = logging.getLogger(__name__)

IDLE_MINUTES = 30
_HAS_UNIX_SOCKETS = os.name == "posix"
_MAX_SOCKET_PATH = 100  # the system's limit is 104 bytes on macOS and 108 on Linux
_MAX_CONNECTIONS = 64
_GREETING_BYTES = 1024
_CLIENT_SECONDS = 30
_REPORT_SECONDS = 0.2
_CHECK_SECONDS = 30
_CLOSE_SECONDS = 3


class WarningBuffer(logging.Handler):
    """A log handler that keeps warnings for the next client, since nobody reads the log."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._waiting: deque[str] = deque(maxlen=20)

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage() not in self._waiting:
            self._waiting.append(record.getMessage())

    def take(self) -> list[str]:
        self.acquire()
        taken = list(self._waiting)
        self._waiting.clear()
        self.release()
        return taken


class Server:
    """Accepts connections, checks their key, and runs their requests on the index."""

    def __init__(self, vault: Vault, config: Config, files: ServiceFiles) -> None:
        self.stopping = threading.Event()
        self._vault, self._config, self._files = vault, config, files
        self._info: Message = {
            "stamp": current_stamp(config),
            "root": str(vault.root),
            "key": secrets.token_hex(16),
            "proof": secrets.token_hex(16),
            "pid": os.getpid(),
            "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        }
        minutes = config.settings.table("index").number("idle_minutes")
        self._idle_seconds = 60 * (minutes or IDLE_MINUTES)
        self._last_used = time.monotonic()
        self._stopped_by_person = False
        self._warnings = WarningBuffer()
        self._slots = threading.Semaphore(_MAX_CONNECTIONS)
        self._workers = ThreadPoolExecutor(_MAX_CONNECTIONS)
        self._index: Future[WatchedIndex] = Future()

    def run(self) -> None:
        """Serve until it is time to exit. It listens before the index opens, to report progress."""
        logging.getLogger("vaultos").addHandler(self._warnings)
        with ExitStack() as cleanup:
            listener, self._info["address"] = _listen(self._files, cleanup)
            self._publish_info()
            self._index = self._workers.submit(self._open_index)
            threading.Thread(target=self._accept, args=(listener,), daemon=True).start()
            reason = self._wait_for_end()
            log.info("Leaving: %s.", reason)
            self.stopping.set()
            if self._is_owner():
                self._files.info.unlink()
                self._files.socket.unlink(missing_ok=True)
                # The index survives a kill at any moment, so long work is not waited for.
                closed = self._workers.submit(lambda: self._index.result().close())
                wait([closed], _CLOSE_SECONDS)
        self._let_callers_finish()

    def _open_index(self) -> "WatchedIndex":
        from vaultos.index.service.watched import WatchedIndex

        return WatchedIndex(self._vault, self._config, self._is_owner)

    def _index_if_open(self) -> "WatchedIndex | None":
        return self._index.result() if self._index.done() and not self._index.exception() else None

    def _publish_info(self) -> None:
        with tempfile.NamedTemporaryFile("w", dir=self._files.folder, delete=False) as draft:
            json.dump(self._info, draft)
        os.replace(draft.name, self._files.info)

    def _is_owner(self) -> bool:
        """Whether the info file is still ours.

        After the cache is deleted, it may be a new service's.
        """
        return bool(self._files.read_info().get("key") == self._info["key"])

    def _wait_for_end(self) -> str:
        while not self.stopping.wait(min(_CHECK_SECONDS, self._idle_seconds / 2)):
            if not self._is_owner() or not self._vault.root.is_dir():
                return "its vault or its index folder is gone"
            if (index := self._index_if_open()) and index.is_busy():
                self._last_used = time.monotonic()
            elif time.monotonic() - self._last_used >= self._idle_seconds:
                return "idle"
        return "asked to"

    def _let_callers_finish(self) -> None:
        deadline = time.monotonic() + 3 * _REPORT_SECONDS
        for _ in range(_MAX_CONNECTIONS - 1):  # the accepting thread holds the last
            self._slots.acquire(timeout=max(0, deadline - time.monotonic()))

    def _accept(self, listener: socket.socket) -> None:
        while self._slots.acquire():
            try:
                connection, _ = listener.accept()
            except OSError:
                self._slots.release()
                if self.stopping.wait(_REPORT_SECONDS):
                    return
            else:
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with suppress(OSError), closing(Channel(connection)) as channel:
            connection.settimeout(_CLIENT_SECONDS)
            key = ascii(channel.receive(_GREETING_BYTES).get("key"))
            if hmac.compare_digest(key, ascii(self._info["key"])):
                channel.send({"proof": self._info["proof"]})
                self._answer(channel, channel.receive(MAX_REQUEST_BYTES))
        self._slots.release()

    def _answer(self, channel: Channel, request: Message) -> None:
        operation = request.get("do")
        if operation in ("stop", "leave"):
            self._stopped_by_person = operation == "stop"
            channel.send({"result": True})
            self.stopping.set()
        elif self.stopping.is_set():
            return  # the caller starts another service
        elif operation == "ping":
            channel.send({"result": True})
        else:
            self._work_on(channel, request)

    def _work_on(self, channel: Channel, request: Message) -> None:
        def while_awaited(stage: str, done: int, total: int) -> None:
            if channel.socket.fileno() < 0:
                raise VaultosError("Nobody waits any more.")  # embedding goes on in the background

        self._last_used = time.monotonic()
        work = self._workers.submit(
            lambda: handle_request(self._index.result(), request, while_awaited)
        )
        while not wait([work], _REPORT_SECONDS).done and not self.stopping.is_set():
            self._last_used = time.monotonic()
            index = self._index_if_open()
            channel.send({"progress": index and index.progress, "warnings": self._warnings.take()})
        if not self.stopping.is_set():
            channel.send({**self._outcome(work), "warnings": self._warnings.take()})
            if not self._index_if_open():
                self.stopping.set()  # the next command tries afresh
        elif self._stopped_by_person and request.get("do") == "update":
            channel.send({"error": "VaultosError", "message": "Indexing was stopped."})

    def _outcome(self, work: Future[object]) -> Message:
        try:
            return {"result": work.result()}
        except (VaultosError, OSError) as error:
            return {"error": type(error).__name__, "message": str(error)}
        except BaseException as error:  # a panic in a Rust library is no Exception
            log.info("A request failed.", exc_info=True)
            message = f"The index failed with {error!r}. This is a bug; see {self._files.log}."
            return {"error": "VaultosError", "message": message}


def _listen(files: ServiceFiles, cleanup: ExitStack) -> tuple[socket.socket, str | int]:
    """Listen on a Unix socket if possible, else on a loopback port that the key protects."""
    if sys.platform != "win32" and _HAS_UNIX_SOCKETS:  # mypy understands only the first test
        with suppress(OSError):
            path = files.socket
            if len(os.fsencode(path)) > _MAX_SOCKET_PATH:
                folder = tempfile.TemporaryDirectory(prefix="vaultos-", ignore_cleanup_errors=True)
                path = Path(cleanup.enter_context(folder)) / "socket"
            path.unlink(missing_ok=True)
            listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(str(path))
            path.chmod(0o600)
            listener.listen(4 * _MAX_CONNECTIONS)
            return listener, str(path)
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    return listener, listener.getsockname()[1]


def handle_request(index: Index, request: Message, progress: Progress) -> object:
    fields = dict(request)
    match fields.pop("do", None):
        case "search":
            scope = _scope(fields.pop("scope", None))
            return _plain(index.search(SearchRequest(scope=scope, **_with_tuples(fields))))
        case "related":
            return _plain(index.related(fields["path"], fields["limit"], _scope(fields["scope"])))
        case "refresh":
            return index.refresh(fields["paths"])
        case "update":
            return asdict(index.update(fields["vectors"], progress))
        case "status":
            return asdict(index.status())
        case unknown:
            raise UsageError(f"The index service has no operation {unknown!r}.")


def _scope(fields: Message | None) -> Scope | None:
    return None if fields is None else Scope(**_with_tuples(fields))


def _with_tuples(fields: Message) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()}


def _plain(results: Results) -> Message:
    return {**vars(results), "hits": [vars(hit) for hit in results.hits]}
