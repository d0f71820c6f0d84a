"""The index inside the service, kept current by file events and occasional full scans."""

import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

from vaultos.config import Config
from vaultos.index.build import metadata_filler
from vaultos.index.local import (
    DOCUMENTS_MISSING,
    EMBED_STEP,
    FEW_PASSAGES,
    LocalIndex,
    ScanningIndex,
    describe_pending,
)
from vaultos.index.service.watcher import Watcher
from vaultos.index.types import Progress, Results, Status
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

SETTLE_SECONDS = 0.15  # the events of one save come together within this
# A search scans first if that is cheap, or if the last scan is this many times its cost ago.
CHEAP_SCAN_SECONDS = 0.01
SCAN_SPACING = 1000
READING_WAIT_SECONDS = 20.0
DOCUMENT_WAIT_SECONDS = 5.0  # from when the first of them arrived, and not for each search

_STATUS_WAIT_SECONDS = 1.0
_SHORTEST_SWEEP_SECONDS = 15.0  # each starts a child process, which OCR takes seconds to load

_NICENESS = 10
_HEAD_START_SECONDS = 1.0  # for keyword searches, which loading the model would slow

MIN_IDLE_SECONDS = 10.0


class WatchedIndex(ScanningIndex):
    """An `Index` that follows file events and embeds in the background.

    Nothing here repeats on a timer, so an idle vault costs nothing.
    """

    def __init__(self, vault: Vault, config: Config, is_owner: Callable[[], bool] = lambda: True):
        super().__init__(vault, config)
        self.progress: tuple[str, int, int] | None = None  # of the long work now under way
        self.watcher = Watcher(vault)
        self._closed = threading.Event()
        self._is_owner = is_owner
        self._embedder = BackgroundEmbedder(self.local, self._may_work)
        self._scans = BackgroundReader(self._read_scans)
        self._documents = BackgroundReader(self._read_documents)
        self._filler = metadata_filler.MetadataFiller(vault, config)
        self._reader = ThreadPoolExecutor(1)  # one queue, so that no search overtakes a change
        self._reading_since = math.inf
        self._scanned_at = 0.0
        self._scan_cost = 0.0
        self._closer = IdleCloser(self.local, self.is_busy)
        self.watcher.start()
        self.watcher.request_rescan()
        threading.Thread(target=self._follow_events, daemon=True).start()

    def refresh(self, paths: list[str] | None = None) -> object:
        with self._closer.in_use():
            changed = self._reader.submit(self._read, paths).result()
            self._documents.wait(DOCUMENT_WAIT_SECONDS)
            return changed

    def update(self, vectors: bool = True, progress: Progress | None = None) -> Status:
        def report(stage: str, done: int, total: int) -> None:
            self._report(stage, done, total)
            if progress:
                progress(stage, done, total)

        with self._closer.in_use(), self._embedder.paused():
            self._reader.submit(self._read_changes, scan=True).result()
            try:
                self._documents.wait(patience=None)
                with self._scans.paused():
                    state = self.local.update(True, report) if vectors else self.local.status()
            finally:
                self.progress = None
        return self._with_problem(state)

    def status(self) -> Status:
        with self._closer.in_use():
            wait([self._reader.submit(self._read_changes)], _STATUS_WAIT_SECONDS)
            return self._with_problem(self.local.status())

    def is_busy(self) -> bool:
        workers = (self._embedder, self._documents, self._scans)
        return any(each.is_busy() for each in workers) or self._reading_since < math.inf

    def close(self) -> None:
        self._closed.set()
        self.watcher.stop()
        self.watcher.changed.set()
        self._filler.stop()
        self._reader.submit(self._embedder.wait, 1).result()
        super().close()

    def _answer(self, ask: Callable[[], Results], vectors: bool) -> Results:
        with self._closer.in_use():
            return super()._answer(ask, vectors)

    def _catch_up(self) -> list[str]:
        age = time.monotonic() - self._scanned_at
        is_due = self._scan_cost <= CHEAP_SCAN_SECONDS or age > SCAN_SPACING * self._scan_cost
        reading = self._reader.submit(self._read_changes, is_due or bool(self.watcher.problem))
        while not wait([reading], _STATUS_WAIT_SECONDS).done:
            is_slow = time.monotonic() - self._reading_since > READING_WAIT_SECONDS
            if is_slow and self.local.status().notes:
                return ["The vault is still being read, so some notes may be missing."]
        reading.result()
        return [] if self._documents.wait(DOCUMENT_WAIT_SECONDS) else [DOCUMENTS_MISSING]

    def _await_vectors(self, seconds: float) -> list[str]:
        if self._embedder.wait(0):
            return []
        pending = self.local.status().pending
        if 0 < pending <= FEW_PASSAGES:
            pending = 0 if self._embedder.wait(seconds) else self.local.status().pending
        return [f"{describe_pending(pending)} They are on their way."] if pending else []

    def _may_work(self) -> bool:
        return not self._closed.is_set() and self._is_owner()

    def _follow_events(self) -> None:
        while self.watcher.changed.wait() and not self._closed.wait(SETTLE_SECONDS):
            if not self._may_work():
                return
            with self._closer.in_use():
                error = self._reader.submit(self._read_changes).exception()
            if error:
                log.info("Changes could not be read: %s", error)  # the next search tries again

    def _read_changes(self, scan: bool = False) -> int:
        paths = self.watcher.take()
        if scan or not self._scanned_at:
            paths = None
        return 0 if paths == [] else self._read(paths)

    def _read(self, paths: list[str] | None) -> int:
        self._reading_since, cpu_before = time.monotonic(), time.thread_time()
        try:
            changed = self.local.refresh_notes(paths, self._report)
        except BaseException:
            self._scanned_at = 0  # what was taken from the watcher is lost
            raise
        finally:
            self._reading_since, self.progress = math.inf, None
        if paths is None:
            self._scanned_at = time.monotonic()
            self._scan_cost = self._scan_cost if changed else time.thread_time() - cpu_before
            self._closer.idle_seconds = SCAN_SPACING * self._scan_cost / 10
            if changed >= metadata_filler.MIN_NOTES and self._may_work():
                self._filler.start()
        # A scan also retries a model that was out of reach.
        if changed or paths is None:
            self._embedder.wake()
        if self.local.waiting_documents():
            self._documents.wake()
        elif self.local.waiting_documents(by_ocr=True):
            self._scans.wake()
        elif paths is None and changed:
            self.local.prune_documents()
        return changed

    def _read_documents(self, goes_on: Callable[[], bool]) -> None:
        if self.local.read_documents(False, self._report, lambda: goes_on() and self._may_work()):
            self._embedder.wake()
        self.progress = None
        self._scans.wake()

    def _read_scans(self, goes_on: Callable[[], bool]) -> None:
        if self.local.read_documents(True, None, lambda: goes_on() and self._may_work()):
            self._embedder.wake()

    def _report(self, stage: str, done: int, total: int) -> None:
        self.progress = stage, done, total

    def _with_problem(self, state: Status) -> Status:
        if self.watcher.problem:
            state.warnings.append(self.watcher.problem)
        return state


class BackgroundReader:
    """A thread that sweeps over waiting documents whenever it is woken.

    `sweep` is given a test of whether to go on. That fails once it is woken again, so that a file
    which has just arrived does not wait behind thousands.
    """

    def __init__(self, sweep: Callable[[Callable[[], bool]], None]) -> None:
        self._sweep = sweep
        self._state = threading.Condition()
        self._due = False
        self._pauses = 0
        self._busy_since = 0.0  # 0 while it is idle
        threading.Thread(target=self._run, daemon=True).start()

    def wake(self) -> None:
        with self._state:
            self._due, self._busy_since = True, self._busy_since or time.monotonic()
            self._state.notify_all()

    def is_busy(self) -> bool:
        return bool(self._busy_since)

    def wait(self, patience: float | None) -> bool:
        """Wait until it is idle, or has been busy for `patience` seconds. Returns whether idle."""
        with self._state:
            left = patience and self._busy_since + patience - time.monotonic()
            return self._state.wait_for(lambda: not self._busy_since, left)

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._state:
            self._pauses += 1
        try:
            yield
        finally:
            with self._state:
                self._pauses -= 1
            self.wake()

    def _run(self) -> None:
        while True:
            with self._state:
                if not self._due:
                    self._busy_since = 0.0
                    self._state.notify_all()
                self._state.wait_for(lambda: self._due and not self._pauses)
                self._due = False
            try:
                self._sweep(self._test_of_going_on())
            except Exception as error:
                log.warning("Reading documents has stopped until the next change: %s", error)

    def _test_of_going_on(self) -> Callable[[], bool]:
        settled = time.monotonic() + _SHORTEST_SWEEP_SECONDS
        return lambda: not self._pauses and not (self._due and time.monotonic() > settled)


class BackgroundEmbedder:
    """A thread that embeds new passages until none is left, and then sleeps until it is woken."""

    def __init__(self, local: LocalIndex, may_work: Callable[[], bool]) -> None:
        self._local, self._may_work = local, may_work
        self._state = threading.Condition()
        self._due = False
        self._working = False
        self._pauses = 0
        self._wanted = threading.Event()
        self._in_background = ThreadPoolExecutor(1, initializer=_lower_priority)
        threading.Thread(target=self._run, daemon=True).start()

    def wake(self) -> None:
        with self._state:
            self._due = True
            self._state.notify_all()

    def is_busy(self) -> bool:
        return self._due or self._working

    def wait(self, seconds: float) -> bool:
        """Wait for embedding to finish. Returns whether it did within that time."""
        self._wanted.set()
        with self._state:
            return self._state.wait_for(lambda: not self.is_busy(), seconds)

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._state:
            self._pauses += 1
        try:
            yield
        finally:
            with self._state:
                self._pauses -= 1
            self.wake()

    def _run(self) -> None:
        is_warm, backlog = False, 0
        while True:
            with self._state:
                self._working = False
                self._state.notify_all()
                self._state.wait_for(lambda: self._due and not self._pauses)
                self._due, self._working = False, True
            try:
                if not is_warm:
                    self._wanted.wait(_HEAD_START_SECONDS)
                    self._local.warm()
                    is_warm = True
                if backlog := self._step(backlog):
                    self.wake()
            except Exception as error:
                log.warning("Embedding has stopped until the next change: %s", error)

    def _step(self, backlog: int) -> int:
        """Embed one batch, and return how many passages remain.

        The first batch and the last few, which someone may be waiting for, run at normal priority.
        """
        if self._pauses or not self._may_work():
            return 0
        if backlog <= FEW_PASSAGES:
            return self._local.embed_pending(EMBED_STEP)
        return self._in_background.submit(self._local.embed_pending, 4 * EMBED_STEP).result()


def _lower_priority() -> None:
    """Lower the priority of this thread and those it starts. Search threads keep theirs."""
    with suppress(OSError, AttributeError):
        if sys.platform == "linux":
            os.nice(_NICENESS)
        elif sys.platform == "darwin":
            darwin_thread, darwin_background = 3, 0x1000
            os.setpriority(darwin_thread, 0, darwin_background)
        else:
            import ctypes

            kernel, below_normal = ctypes.windll.kernel32, -1
            kernel.SetThreadPriority(ctypes.c_void_p(kernel.GetCurrentThread()), below_normal)


class IdleCloser:
    """A thread that closes the keyword index when it has been unused for a while.

    The index opens itself again when it is next used. The model and the vectors stay loaded.
    """

    def __init__(self, local: LocalIndex, is_busy: Callable[[], bool]) -> None:
        self.idle_seconds = 0.0  # seconds, for an index that is slow to open again
        self._local, self._is_busy = local, is_busy
        self._state = threading.Condition()
        self._users = 0
        self._used_at = 0.0  # 0 while the index is closed
        threading.Thread(target=self._run, daemon=True).start()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with self._state:
            self._users += 1
        try:
            yield
        finally:
            with self._state:
                if not self._used_at:
                    self._state.notify()
                self._users, self._used_at = self._users - 1, time.monotonic()

    def _run(self) -> None:
        with self._state:
            while self._state.wait_for(lambda: self._used_at):
                idle_seconds = max(self.idle_seconds, MIN_IDLE_SECONDS)
                if (
                    self._users
                    or self._is_busy()
                    or time.monotonic() - self._used_at < idle_seconds
                ):
                    self._state.wait(idle_seconds / 4)
                else:
                    self._used_at = 0
                    self._local.close()
