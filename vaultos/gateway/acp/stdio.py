"""The protocol's transport: a line of JSON for each message, on stdin and stdout."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from threading import Thread

from acp import RequestError

from vaultos.agent.messages import Json

MAX_MESSAGE_BYTES = 50 * 2**20


class Stdio:
    """A transport that takes stdin and stdout for itself.

    What a plugin or a child process prints then goes to stderr. With the SDK's own streams it would
    corrupt the protocol.
    """

    def __init__(self) -> None:
        sys.stdout.flush()
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.dup(1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._loop = asyncio.get_running_loop()
        self._lines: asyncio.Queue[bytes | None] = asyncio.Queue()
        Thread(target=self._read, daemon=True).start()

    async def send(self, message: Json) -> None:
        unsent = memoryview(json.dumps(message, default=str).encode() + b"\n")
        try:
            while unsent:
                unsent = unsent[os.write(self._output, unsent) :]
        except OSError:  # the editor has gone; the SDK would log an error with its traceback
            self.end()

    async def receive(self) -> Json | None:
        while (line := await self._lines.get()) is not None:
            try:
                return _parsed(line)
            except RequestError as error:
                await self.send({"jsonrpc": "2.0", "id": None, "error": error.to_error_obj()})
        return None

    async def close(self) -> None:
        self.end()

    def end(self) -> None:
        """End the input, as if the editor had closed it. Any thread may call this."""
        self._put(None)

    def _put(self, line: bytes | None) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._lines.put_nowait, line)

    def _read(self) -> None:
        with suppress(OSError):
            while line := (rest := self._input.readline(MAX_MESSAGE_BYTES + 1)):
                while rest and not rest.endswith(b"\n"):
                    rest = self._input.readline(2**20)
                if line.strip():
                    self._put(line)
        self.end()


def _parsed(line: bytes) -> Json:
    if len(line) > MAX_MESSAGE_BYTES:
        raise RequestError(-32600, f"A message is larger than {MAX_MESSAGE_BYTES // 2**20} MB.")
    try:
        message = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise RequestError(-32700, "Each line must be one JSON-RPC message.") from error
    if not isinstance(message, dict):
        raise RequestError(-32600, "A message must be a JSON object.")
    return message
