"""The client side of the index service: its files, its JSON-lines protocol, and calls to it.

Every search imports this, so it imports little.
"""

import json
import os
import socket
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from vaultos import errors
from vaultos.config import Config
from vaultos.config.folders import make_private_folder

Message = dict[str, Any]

MAX_REQUEST_BYTES = 4 * 2**20
MAX_REPLY_BYTES = 256 * 2**20

_PACKAGE = Path(__file__).parent.parent.parent
# The folders whose code the service runs.
_SERVED_CODE = (
    "",
    "config",
    "config/identity",
    "vault",
    "vault/syntax",
    "vault/obsidian",
    "vault/edits",
    "vault/journal",
    "agent/transcript",
    "index",
    "index/build",
    "index/search",
    "index/vectors",
    "index/service",
)

# A service at work reports several times a second, so this much silence means that it hangs.
SILENCE_SECONDS = 30.0


def service_allowed() -> bool:
    return os.environ.get("VAULTOS_NO_SERVICE", "").lower() in ("", "0", "false", "no")


class ServiceFiles:
    """The paths of one vault's index service, in a folder that only the owner can enter."""

    def __init__(self, root: Path, config: Config) -> None:
        self._root = root
        self.folder = make_private_folder(config.index_folder(root) / "service")
        self.info = self.folder / "card.json"  # the running service's address, keys, pid and more
        self.socket = self.folder / "socket"
        self.running_lock = self.folder / "running.lock"
        self.starting_lock = self.folder / "starting.lock"
        self.log = self.folder / "service.log"
        self.start_log = self.folder / "start.log"

    def read_info(self) -> Message:
        """The service's address, keys and pid, or nothing. A crash leaves stale ones behind."""
        try:
            info = json.loads(self.info.read_bytes())
        except (OSError, ValueError):
            return {}
        whole = isinstance(info, dict) and {"address", "key", "proof", "pid", "stamp"} <= set(info)
        return dict(info) if whole else {}

    def is_current(self, info: Message, config: Config) -> bool:
        """Whether that service runs the current code and settings, on the vault's current path."""
        return info.get("root") == str(self._root) and info["stamp"] == current_stamp(config)


def current_stamp(config: Config) -> str:
    """A checksum of the code's and the settings' files. A service with another is out of date."""
    entries = (entry for folder in _SERVED_CODE for entry in os.scandir(_PACKAGE / folder))
    code = sorted(entry.path for entry in entries if entry.name.endswith(".py"))
    files: list[str | Path] = [*code, config.path, config.env_path]
    # Not hashlib, which takes a tenth of a search to import.
    return f"{zlib.crc32(b''.join(map(_version_of, files))):08x}"


def _version_of(file: str | Path) -> bytes:
    try:
        status = os.stat(file)
    except OSError:
        return b"absent"
    return b"%d %d;" % (status.st_size, status.st_mtime_ns)


class Channel:
    """A socket that carries one JSON object a line. Every failure of it is an OSError."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._reader = connection.makefile("rb")
        if connection.family == socket.AF_INET:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, message: Message) -> None:
        self.socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, limit: int) -> Message:
        line = self._reader.readline(limit)
        try:
            message = json.loads(line) if line.endswith(b"\n") else None
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            raise ConnectionError("the connection ended without a whole message")
        return message

    def close(self) -> None:
        self._reader.close()
        self.socket.close()


class ServiceUnreachable(Exception):
    """No service answered at the address, or it went away in the middle of a call."""


def call(
    info: Message,
    request: Message,
    warn: Callable[[str], None],
    progress: Callable[[str, int, int], None] | None = None,
    timeout: float = SILENCE_SECONDS,
) -> Any:
    """Send one request on a new connection, and return its result or raise its error."""
    if len(json.dumps(request)) >= MAX_REQUEST_BYTES:
        raise errors.UsageError("That is too long for a search. Shorten the query.")
    for reply in _exchange(info, request, timeout):
        for warning in reply.get("warnings", ()):
            warn(warning)
        if "error" in reply:
            raise _error_class(reply["error"])(reply["message"])
        if "result" in reply:
            return reply["result"]
        if progress and reply.get("progress"):
            progress(*reply["progress"])
    return None


def _exchange(info: Message, request: Message, timeout: float) -> Iterator[Message]:
    try:
        with closing(_connect(info["address"], timeout)) as channel:
            # After a crash another program may hold the port: it must not get to see a query.
            channel.send({"key": info["key"]})
            if channel.receive(MAX_REQUEST_BYTES).get("proof") != info["proof"]:
                raise ConnectionError("another program answered")
            channel.send(request)
            while True:
                yield channel.receive(MAX_REPLY_BYTES)
    except OSError as error:
        raise ServiceUnreachable(str(error)) from error


def _connect(address: str | int, timeout: float) -> Channel:
    """Connect to a Unix socket's path, or to a port on loopback."""
    if sys.platform == "win32" or isinstance(address, int):
        connection = socket.socket(socket.AF_INET)
    else:
        connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        connection.connect(("127.0.0.1", address) if isinstance(address, int) else address)
    except OSError:
        connection.close()
        raise
    return Channel(connection)


def _error_class(name: str) -> type[errors.VaultosError]:
    found = getattr(errors, name, None)
    takes_message = isinstance(found, type) and found is not errors.MissingExtra
    return found if found and takes_message else errors.VaultosError
