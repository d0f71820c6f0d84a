"""A second process that parses new notes while the first one stores them.

It only saves time. Whatever it does not deliver, for any reason, the caller parses itself.
"""

import gc
import logging
import os
import pickle
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from vaultos.documents.reader import digest
from vaultos.errors import VaultosError
from vaultos.index.build import documents
from vaultos.index.build.documents import Boilerplate
from vaultos.index.build.keywords import Rows, rows_of
from vaultos.index.build.store import FORMAT
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

MAX_WORKER_NOTE_BYTES = 500_000  # bytes; bounds the memory of results that wait to be read
_MIN_NOTES = 800  # for fewer, starting a process costs more than it saves
_HEAD_START = 150  # notes that the caller parses while the worker starts
_CHUNK_BYTES = 100_000  # of notes, handed over at once
_CHUNKS_AHEAD = 20  # so that the worker keeps going while the caller commits
_CODE = __file__, FORMAT  # another copy of vaultos might parse differently

# A file's digest, whether it is blank, and what the catalog and the keyword indexes take from it.
ParsedFile = tuple[int, bool, documents.Document, Rows]


def parsed_file(data: bytes, document: documents.Document) -> ParsedFile:
    return digest(data), not data.strip(), document, rows_of(document)


class ParseWorker:
    """The parsing process, as its caller sees it.

    Take the notes in the order in which they were given, and close it after use.
    """

    def __init__(self, vault: Vault, daily_format: str, notes: list[str]) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._expected: set[str] = set()
        self._received: deque[ParsedFile | None] = deque()
        is_python = sys.executable and not getattr(sys, "frozen", False)
        if len(notes) >= _MIN_NOTES and (os.cpu_count() or 1) > 1 and is_python:
            notes = notes[_HEAD_START:]
            try:
                self._process = _start(vault, daily_format, notes)
                self._expected = set(notes)
            except OSError as error:
                log.info("Notes are parsed in one process, as no other can start: %s", error)

    def take(self, path: str) -> ParsedFile | None:
        """The parsed note, or None if the caller has to parse it."""
        if path not in self._expected:
            return None
        assert self._process and self._process.stdout
        try:
            if not self._received:
                self._received.extend(pickle.load(self._process.stdout))
            return self._received.popleft()
        except Exception as error:  # a stream that is cut off can raise nearly anything
            log.info("The process that parses notes has failed: %r", error)
            self.close()
            return None

    def close(self) -> None:
        process, self._process, self._expected = self._process, None, set()
        if process:
            with process:
                process.kill()


def _start(vault: Vault, daily_format: str, notes: list[str]) -> subprocess.Popen[bytes]:
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW
    else:
        flags = 0
    # In a file, since a pipe would make the caller wait for the process to start.
    with tempfile.TemporaryFile() as request:
        pickle.dump((_CODE, vault.root, vault.obsidian.folder, daily_format, notes), request)
        request.seek(0)
        return subprocess.Popen(
            # -P: a Python file in the working folder must not stand in for a module.
            [sys.executable, "-P", "-m", __name__],
            stdin=request,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=Path(sys.executable).anchor,
            creationflags=flags,
        )


def main() -> None:
    """The worker's entry point. Once the caller is gone, writing fails and ends the process."""
    code, root, settings_folder, daily_format, notes = pickle.load(sys.stdin.buffer)
    if code != _CODE:
        return
    gc.set_threshold(100_000)  # a chunk's objects all die with it, so collecting sooner finds none
    vault = Vault(root)
    vault.obsidian.folder = settings_folder
    boilerplate = Boilerplate(vault)
    sender = ThreadPoolExecutor(1)
    sending: deque[Future[None]] = deque()
    for chunk in _chunks(str(root), notes):
        # One stage for the whole chunk keeps its code in the CPU's caches, which is an eighth
        # faster.
        found = {}
        for path, data in chunk.items():
            if data is not None:
                with suppress(VaultosError):
                    found[path] = data, documents.parse(path, data, daily_format, boilerplate)
        answers = [parsed_file(*found[path]) if path in found else None for path in chunk]
        sending.append(sender.submit(_send, pickle.dumps(answers)))
        if len(sending) > _CHUNKS_AHEAD:
            sending.popleft().result()
    sender.shutdown()


def _send(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _chunks(root: str, notes: list[str]) -> Iterator[dict[str, bytes | None]]:
    """Yield the notes' contents in chunks, by path. An unreadable note has None."""
    chunk: dict[str, bytes | None] = {}
    size = 0
    for path in notes:
        chunk[path] = None
        with suppress(OSError, UnicodeError), open(os.path.join(root, path), "rb", 0) as file:
            chunk[path] = data = file.read()
            size += len(data)
        if size >= _CHUNK_BYTES or path == notes[-1]:
            yield chunk
            chunk, size = {}, 0


if __name__ == "__main__":
    main()
