"""An `Index` that forwards each call to the index service."""

import logging
import threading
from dataclasses import asdict
from typing import Any

from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.index.service.client import Message, ServiceFiles, ServiceUnreachable, call
from vaultos.index.types import Hit, Index, Progress, Results, SearchRequest, Sentence, Status
from vaultos.vault.scope import Scope
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

_ATTEMPTS = 3
_MAX_PATHS = 1000  # for more than these, a whole scan is as quick


class _NoService(Exception):
    """The service cannot be started, so the work must be done in this process."""


class RemoteIndex:
    """An `Index` served by the index service, or in this process if that cannot start.

    It holds no connection: each call finds the service, or starts one.
    """

    def __init__(self, vault: Vault, config: Config) -> None:
        self._vault = vault
        self._config = config
        self._fallback: Index | None = None
        self._lock = threading.Lock()

    def search(self, request: SearchRequest) -> Results:
        fields = {**asdict(request), "scope": self._scope(request.scope)}
        try:
            return _results(self._call({"do": "search", **fields}))
        except _NoService:
            return self._in_process().search(request)

    def related(self, path: str, limit: int = 10, scope: Scope | None = None) -> Results:
        request = {"do": "related", "path": path, "limit": limit, "scope": self._scope(scope)}
        try:
            return _results(self._call(request))
        except _NoService:
            return self._in_process().related(path, limit, scope)

    def refresh(self, paths: list[str] | None = None) -> object:
        paths = None if paths and len(paths) > _MAX_PATHS else paths
        try:
            return self._call({"do": "refresh", "paths": paths})
        except _NoService:
            return self._in_process().refresh(paths)

    def update(self, vectors: bool = True, progress: Progress | None = None) -> Status:
        try:
            return Status(**self._call({"do": "update", "vectors": vectors}, progress))
        except _NoService:
            return self._in_process().update(vectors, progress)

    def status(self) -> Status:
        try:
            return Status(**self._call({"do": "status"}))
        except _NoService:
            return self._in_process().status()

    def close(self) -> None:
        """Close any in-process fallback. The service stays up, and exits by itself when idle."""
        with self._lock:
            if self._fallback:
                self._fallback.close()
                self._fallback = None

    def _scope(self, given: Scope | None) -> Message | None:
        scope = given or self._vault.scope
        return asdict(scope) if scope else None

    def _call(self, request: Message, progress: Progress | None = None) -> Any:
        """Send a request, again if it is cut off: every request is safe to repeat."""
        if self._fallback:
            raise _NoService
        files = ServiceFiles(self._vault.root, self._config)
        info = files.read_info()
        for attempt in range(_ATTEMPTS):
            if attempt or not files.is_current(info, self._config):
                info = self._start()
            try:
                return call(info, request, log.warning, progress)
            except ServiceUnreachable:
                continue
        raise VaultosError(
            f"The index service keeps ending; {files.log} may say why. "
            "VAULTOS_NO_SERVICE=1 works without it."
        )

    def _start(self) -> Message:
        from vaultos.index.service.control import CannotStart, ensure_running

        try:
            return ensure_running(self._vault.root, self._config)
        except CannotStart as error:
            log.warning("The index service cannot start (%s). Working without it.", error)
            raise _NoService from error

    def _in_process(self) -> Index:
        from vaultos.index.local import ScanningIndex

        with self._lock:
            self._fallback = self._fallback or ScanningIndex(self._vault, self._config)
            return self._fallback


def _results(found: Message) -> Results:
    return Results(**{**found, "hits": list(map(_hit, found["hits"]))})


def _hit(fields: Message) -> Hit:
    highlights = [tuple(span) for span in fields["highlights"]]
    sentences = [Sentence(*each) for each in fields["sentences"]]
    return Hit(**{**fields, "highlights": highlights, "sentences": sentences})
