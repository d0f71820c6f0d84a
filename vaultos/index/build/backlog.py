"""Reads the documents that a `Refresh` has left waiting.

Parsing one can take seconds and OCR minutes, so that is done here, without the index's write lock.
A later `Refresh` finds the text in the reader's cache.
"""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from vaultos.documents import ocr
from vaultos.documents.content import MAX_BYTES, ParserUnavailable
from vaultos.documents.reader import DocumentReader
from vaultos.errors import NotFound, Unreadable
from vaultos.index.build.refresh import WAITING, WAITING_FOR_OCR
from vaultos.index.types import Progress
from vaultos.vault.document_kinds import kind_of
from vaultos.vault.vault import Vault

_COMMIT_SECONDS = 2.0  # what has been read becomes searchable this often
_FILES_NAMED = 5


def waiting(skipped: Mapping[str, tuple[str, int, int]], by_ocr: bool) -> list[str]:
    """The documents that wait to be parsed, or those that wait for OCR.

    The smallest come first, but for OCR the newest, and scans before photos.
    """
    if not by_ocr:
        found = [path for path, row in skipped.items() if row[0] == WAITING]
        return sorted(found, key=lambda path: skipped[path][1])
    found = [path for path, row in skipped.items() if row[0] == WAITING_FOR_OCR]
    found.sort(key=lambda path: (kind_of(path) == "picture", -skipped[path][2]))
    return found if found and ocr.is_available() else []


class Backlog:
    """One sweep over waiting documents. `index` is given those that have been read."""

    def __init__(
        self,
        vault: Vault,
        reader: DocumentReader,
        index: Callable[[list[str]], int],
        goes_on: Callable[[], bool],
    ) -> None:
        self._vault, self._reader, self._index, self._goes_on = vault, reader, index, goes_on
        self.changed = 0  # files in the index
        self.problem = ""  # why some are still waiting

    def run(self, paths: list[str], by_ocr: bool, progress: Progress | None) -> None:
        done: deque[str] = deque()
        ended = threading.Event()
        # In a thread, so that what has been read does not wait for a slow file after it.
        with ThreadPoolExecutor(1) as thread:
            indexing = thread.submit(self._index_until, ended, done)
            try:
                for count, path in enumerate(paths):
                    if indexing.done() or not self._goes_on():
                        break
                    if progress:
                        progress(f"Reading {'scans' if by_ocr else 'documents'}", count, len(paths))
                    self._read(path, by_ocr)
                    done.append(path)
            finally:
                ended.set()
        indexing.result()
        self._index_now(done)

    def _index_until(self, ended: threading.Event, done: deque[str]) -> None:
        while not ended.wait(_COMMIT_SECONDS):
            self._index_now(done)

    def _index_now(self, done: deque[str]) -> None:
        if done:
            self.changed += self._index([done.popleft() for _ in range(len(done))])

    def _read(self, path: str, by_ocr: bool) -> None:
        try:
            data = self._vault.read_bytes(path, MAX_BYTES)
            if by_ocr:
                self._reader.read_scans(path, data, self._goes_on)
            else:
                self._reader.read(path, data)
        except (NotFound, Unreadable):
            pass  # indexing it finds the same, and records it
        except ParserUnavailable as error:
            self.problem = str(error)


def describe_waiting(reasons: Mapping[str, str]) -> list[tuple[str, str]]:
    """Which documents are not yet searched in full, and what to do about it."""
    found = []
    for reason, what in ((WAITING, "Not read yet"), (WAITING_FOR_OCR, "Scans not read yet")):
        if paths := [path for path, why in reasons.items() if why == reason]:
            more = len(paths[_FILES_NAMED:])
            names = ", ".join(paths[:_FILES_NAMED]) + f" and {more:,} more" * bool(more)
            can_read = reason == WAITING or ocr.is_available()
            advice = "`vaultos index` reads them." if can_read else ocr.why_unavailable()
            found.append((f"{what}: {names}.", advice))
    return found
