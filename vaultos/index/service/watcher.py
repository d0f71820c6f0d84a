"""Turns file events into the paths that need to be read again."""

import errno
import logging
import os
import sys
import threading
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from vaultos.vault import paths
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

# No opened or closed events: the indexer's own reads would feed it.
_CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileAttribEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirAttribEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]
_MAX_PATHS = 500  # for more than these, a whole scan is as quick

if sys.platform == "linux":
    from watchdog.observers.inotify_move_event_grouper import InotifyMoveEventGrouper

    # A file that leaves the vault holds up every later event for this long; the default is 0.5 s.
    InotifyMoveEventGrouper.delay = 0.02


class Watcher(events.FileSystemEventHandler):
    """Watches a vault with watchdog, and collects the paths that have changed."""

    def __init__(self, vault: Vault) -> None:
        self.changed = threading.Event()
        self.problem = ""  # why events cannot be relied on
        self._vault = vault
        self._lock = threading.Lock()
        self._paths: set[str] | None = set()
        self._observer: BaseObserver | None = None
        self._watched: tuple[int, int] | None = None
        self._folders_changed = False
        self._errors = _WatchdogErrors(self)

    def start(self) -> None:
        self._watched, self.problem = _identity(self._vault.root), ""
        logging.getLogger("watchdog").addHandler(self._errors)
        self._observer = Observer()
        try:
            self._observer.schedule(
                self, str(self._vault.root), recursive=True, event_filter=_CHANGES
            )
            self._observer.start()
        except OSError as error:
            self.give_up(error)

    def stop(self) -> None:
        logging.getLogger("watchdog").removeHandler(self._errors)
        if self._observer:
            self._observer.stop()
            self._observer = None

    def give_up(self, error: OSError) -> None:
        """Record that events cannot be relied on, so that each search scans the vault."""
        if not self.problem:
            reason = error.strerror or error
            is_limit = sys.platform == "linux" and error.errno in (errno.ENOSPC, errno.EMFILE)
            advice = " Raise fs.inotify.max_user_watches and max_user_instances with sysctl."
            self.problem = (
                f"The vault cannot be watched ({reason}), so each search scans it first."
                + (advice if is_limit else "")
            )
            log.warning("%s", self.problem)

    def take(self) -> list[str] | None:
        """What changed since the last call. None means that anything may have."""
        # Folders that move in quick succession leave watchdog with watches under wrong names.
        if self._observer and (self._folders_changed or not self._is_attached()):
            self.stop()
            self._folders_changed = False
            self.start()
            self.request_rescan()
        with self._lock:
            self.changed.clear()
            taken, self._paths = self._paths, set()
        return None if taken is None else sorted(taken)

    def request_rescan(self) -> None:
        """Record that anything may have changed, so that the next `take` returns None."""
        with self._lock:
            self._paths = None
            self.changed.set()

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.EventsLostEvent):
            self._folders_changed = not self.problem
            self.request_rescan()
            return
        # An atomic save is a move from a name that is ignored, so each end is judged alone.
        for name in filter(None, (event.src_path, event.dest_path)):
            self._note(Path(os.fsdecode(name)), event)

    def _note(self, file: Path, event: events.FileSystemEvent) -> None:
        inside = file != self._vault.root and file.is_relative_to(self._vault.root)
        path = self._vault.path_of(file) if inside else ""
        holds_exclusions = file.name == "app.json" and path[:1] == "." and path.count("/") == 1
        if not path or holds_exclusions:
            self.request_rescan()
        elif not paths.is_hidden(path):
            with self._lock:
                if event.is_directory and not isinstance(event, events.DirAttribEvent):
                    self._folders_changed = not self.problem
                if self._paths is not None:
                    self._paths.add(path)
                    self._paths = self._paths if len(self._paths) <= _MAX_PATHS else None
                self.changed.set()

    def _is_attached(self) -> bool:
        """Whether the watch still works. A restored or remounted vault is a different folder."""
        now = _identity(self._vault.root)
        if now is None or not self._observer:
            return True
        alive = all(emitter.is_alive() for emitter in self._observer.emitters)
        return now == self._watched and (alive or bool(self.problem))


class _WatchdogErrors(logging.Handler):
    """Catches the failures that watchdog only logs, such as running out of inotify watches."""

    def __init__(self, watcher: Watcher) -> None:
        super().__init__(logging.WARNING)
        self._watcher = watcher

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "watchdog.observers.inotify":
            for detail in (*(record.args or ()), *(record.exc_info or ())):
                if isinstance(detail, OSError):
                    self._watcher.give_up(detail)


def _identity(folder: Path) -> tuple[int, int] | None:
    try:
        status = folder.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
