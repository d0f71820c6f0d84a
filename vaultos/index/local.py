"""The index running in this process. Several threads and processes may share one folder."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from filelock import Timeout

from vaultos.config import Config
from vaultos.config.folders import make_private_folder
from vaultos.documents.reader import DocumentReader
from vaultos.index.build.backlog import Backlog, describe_waiting, waiting
from vaultos.index.build.refresh import NO_TEXT, Refresh, describe_skipped
from vaultos.index.build.store import FORMAT, FolderPointer, IndexDamaged, Store, storage_errors
from vaultos.index.search.engine import Reranker, Search
from vaultos.index.types import Progress, Results, SearchRequest, Status
from vaultos.index.vectors.embedders import EmbedderError, choose_embedder
from vaultos.index.vectors.embeddings import WITHHELD, VectorIndex
from vaultos.vault.document_kinds import is_document
from vaultos.vault.recovery import check_usable
from vaultos.vault.scope import Scope
from vaultos.vault.symlinks import allowed_folders
from vaultos.vault.vault import Vault

Result = TypeVar("Result")

_BATCH = 128
_WAIT_FOR_WRITER = 2.0
_MAX_NOTICES = 10

# A search waits for vectors only if few are missing: longer the first time, when a small vault
# may have none at all, and later just long enough for a note that was saved.
FEW_PASSAGES = 400
FIRST_WAIT_SECONDS = 20.0
LATER_WAIT_SECONDS = 0.3
EMBED_STEP = 32

_DOCUMENT_SECONDS = 20.0  # a search without the service parses documents for this long
DOCUMENTS_MISSING = "Documents are still being read, so some may be missing."


class _Notice(NamedTuple):
    """A warning that waits for the next search."""

    text: str
    is_about_skipped: bool  # `status` leaves these out, since it lists all skipped files itself


class LocalIndex:
    """The keyword and vector indexes of one vault, updated only when the caller says so.

    `search` answers from what `refresh` and `embed_pending` have stored; `update` does both.
    """

    def __init__(self, vault: Vault, config: Config) -> None:
        self._root, self._config = vault.root, config
        self._folder = config.index_folder(vault.root)
        self._pointer = FolderPointer(self._folder, "keywords", FORMAT)
        self._vector_index = VectorIndex(
            self._root, self._folder, choose_embedder(config), self._notify, allowed_folders(config)
        )
        self._reranker = Reranker(config)
        self._store: Store | None = None
        self._settings_folder: Path | None = None
        self._notices: list[_Notice] = []  # each is reported once
        self._telling = threading.Lock()

    def search(self, request: SearchRequest) -> Results:
        return self._answer(lambda search: search.find(request, self._reranker), request.scope)

    def related(self, path: str, limit: int = 10, scope: Scope | None = None) -> Results:
        path = Vault(self._root, scope).find(path)
        self._catch_up([path])
        return self._answer(lambda search: search.related(path, limit), scope)

    def refresh(self, paths: list[str] | None = None, progress: Progress | None = None) -> int:
        """Read these files or folders again, or the whole vault. Returns how many had changed."""
        changed = self.refresh_notes(paths, progress)
        if paths is None or any(map(is_document, paths)):
            changed += self.read_documents(progress=progress)
        return changed

    def refresh_notes(
        self, paths: list[str] | None = None, progress: Progress | None = None
    ) -> int:
        """As `refresh`, but a document that needs parsing is left for `read_documents`."""

        def run(store: Store) -> int:
            if paths is None:
                store.check()
                self._settings_folder = None
            refresh = Refresh(self._vault(), store, self._document_reader(), paths)
            refresh.run(progress)
            for warning in describe_skipped(refresh.newly_skipped):
                self._notify(warning, is_about_skipped=True)
            return refresh.changed

        make_private_folder(self._folder)
        with self._pointer.lock:
            return self._with_store(run, refills=False)

    def waiting_documents(self, by_ocr: bool = False) -> list[str]:
        return waiting(self._with_store(lambda store: store.catalog.skipped()), by_ocr)

    def read_documents(
        self,
        by_ocr: bool = False,
        progress: Progress | None = None,
        goes_on: Callable[[], bool] = lambda: True,
    ) -> int:
        """Parse the documents that wait, or read their scans. Returns how many had changed."""
        if not (paths := self.waiting_documents(by_ocr)):
            return 0
        with self._document_reader(in_background=by_ocr) as reader:
            backlog = Backlog(self._vault(), reader, self.refresh_notes, goes_on)
            backlog.run(paths, by_ocr, progress)
        if backlog.problem:
            self._notify(backlog.problem)
        return backlog.changed

    def prune_documents(self) -> None:
        """Delete the text that was kept of documents which are gone."""
        if not self.waiting_documents() and not self.waiting_documents(by_ocr=True):
            self._document_reader().prune(self._with_store(Store.snapshot).by_digest)

    def embed_pending(self, limit: int = _BATCH) -> int:
        """Embed up to `limit` passages. Returns how many remain that another call could embed.

        That is 0 while the model is out of reach: `status` tells why, and what is pending.
        """
        return self._embed(limit, verify=False)

    def update(self, vectors: bool = True, progress: Progress | None = None) -> Status:
        self.refresh(progress=progress)
        if vectors:
            self._embed_all(progress)
            if self.read_documents(by_ocr=True, progress=progress):
                self._embed_all(progress)
        self.prune_documents()
        status = self.status()
        self._take_notices()
        return status

    def warm(self) -> None:
        """Load the model and the vectors now, so that the first hybrid search need not wait."""
        self._with_store(Store.snapshot)
        if self._vector_index.stored():
            with suppress(EmbedderError):
                try:
                    self._vector_index.vectors()
                except IndexDamaged as damage:
                    self._vector_index.discard(damage)
                if not self._vector_index.embedder.is_remote:
                    self._vector_index.embed_query("warm")

    def status(self) -> Status:
        return self._with_store(self._status)

    def close(self) -> None:
        """Release the store. Work that other threads have begun still finishes."""
        self._store = None

    def _document_reader(self, in_background: bool = False) -> DocumentReader:
        return DocumentReader(self._folder, in_background)

    def _embed_all(self, progress: Progress | None) -> None:
        self._vector_index.retry_now()
        total = self.status().pending
        remaining = self._embed(_BATCH // 4, verify=True)
        while True:
            total = max(total, remaining)
            if progress and total and not self._vector_index.problem:
                progress("Embedding", total - remaining, total)
            if not remaining:
                break
            remaining = self.embed_pending()

    def _vault(self) -> Vault:
        """A `Vault` with Obsidian's current settings.

        Only a full scan looks for their folder again.
        """
        vault = Vault(self._root)
        check_usable(vault, self._config)
        vault.obsidian.folder = self._settings_folder = (
            self._settings_folder or vault.obsidian.folder
        )
        return vault

    def _status(self, store: Store) -> Status:
        snapshot = store.snapshot()
        skipped = {p: row[0] for p, row in store.catalog.skipped().items() if row[0] != NO_TEXT}
        withheld = (
            e for e in self._vector_index.withheld(snapshot) if e.id not in snapshot.transcripts
        )
        events = [notice.text for notice in self._notices if not notice.is_about_skipped]
        problem = self._vector_index.problem
        return Status(
            notes=len(snapshot.entries) - len(snapshot.transcripts),
            passages=len(snapshot.all_keys),
            pending=len(self._vector_index.pending(snapshot)),
            skipped={entry.path: WITHHELD for entry in withheld} | skipped,
            model=self._vector_index.embedder.model,
            last_scan=store.catalog.state("last_scan"),
            warnings=[
                *events,
                *describe_skipped(skipped),
                *map(" ".join, describe_waiting(skipped)),
                *([problem] if problem else []),
            ],
        )

    def _embed(self, limit: int, verify: bool) -> int:
        def run(store: Store) -> int:
            if not self._vector_index.fill(store, max(limit, 1), verify):
                return 0
            return len(self._vector_index.pending(store.snapshot()))

        try:
            return self._with_store(run)
        except EmbedderError:
            return 0

    def _answer(self, ask: Callable[[Search], Results], scope: Scope | None) -> Results:
        def run(store: Store) -> Results:
            search = Search(self._vault(), store, self._vector_index, scope)
            results = ask(search)
            # Hits that have changed were left out. Read them again, and they may be back.
            if search.stale and self._catch_up(search.stale):
                results = ask(Search(self._vault(), self._open(), self._vector_index, scope))
            return results

        results = self._with_store(run)
        # Notices can name files, so a profile is not given them.
        notices = [] if scope else self._take_notices()
        return replace(results, warnings=[*notices, *results.warnings])

    def _catch_up(self, paths: list[str]) -> bool:
        """Index these files again. Returns False if another writer holds the lock for too long."""
        try:
            with self._pointer.lock.acquire(timeout=_WAIT_FOR_WRITER):
                self.refresh_notes(paths)
        except Timeout:
            return False
        return True

    def _with_store(self, work: Callable[[Store], Result], refills: bool = True) -> Result:
        """Do the work. If the store proves damaged, rebuild it and do the work again."""
        folder = self._pointer.current()
        try:
            with storage_errors():
                return work(self._open(refills))
        except IndexDamaged as damage:
            make_private_folder(self._folder)
            with self._pointer.lock, storage_errors():
                if self._pointer.current() == folder:  # else someone has rebuilt it meanwhile
                    self._rebuild(f"was damaged ({damage})", refills)
                return work(self._open(refills))

    def _open(self, refills: bool = True) -> Store:
        if not (folder := self._pointer.current()):
            make_private_folder(self._folder)
            with self._pointer.lock:
                if not (folder := self._pointer.current()):
                    causes = {"": "", FolderPointer.UNREADABLE: "was damaged"}
                    cause = causes.get(self._pointer.made_by(), "was made by another version")
                    folder = self._rebuild(cause, refills and bool(cause or self._store))
        store = self._store
        if not store or store.folder != folder:
            store = self._store = Store(folder)
        return store

    def _rebuild(self, cause: str, refill: bool) -> Path:
        store = self._store = Store(self._pointer.create(), create=True)
        self._pointer.switch_to(store.folder)
        if cause:
            self._notify(f"The search index {cause}, and has been rebuilt from the notes.")
        if refill:
            self.refresh_notes()
        return store.folder

    def _notify(self, text: str, is_about_skipped: bool = False) -> None:
        notice = _Notice(text, is_about_skipped)
        with self._telling:
            self._notices = [*self._notices, notice][-_MAX_NOTICES:]

    def _take_notices(self) -> list[str]:
        with self._telling:
            notices, self._notices = self._notices, []
        return [notice.text for notice in notices]


class ScanningIndex:
    """An `Index` in this process that scans the vault for changes before each search."""

    def __init__(self, vault: Vault, config: Config) -> None:
        self.local = LocalIndex(vault.scoped(None), config)
        self._scope = vault.scope
        self._vector_wait = FIRST_WAIT_SECONDS

    def search(self, request: SearchRequest) -> Results:
        scoped = replace(request, scope=request.scope or self._scope)
        return self._answer(lambda: self.local.search(scoped), vectors=request.mode != "keyword")

    def related(self, path: str, limit: int = 10, scope: Scope | None = None) -> Results:
        return self._answer(
            lambda: self.local.related(path, limit, scope or self._scope), vectors=True
        )

    def refresh(self, paths: list[str] | None = None) -> object:
        return self.local.refresh(paths)

    def update(self, vectors: bool = True, progress: Progress | None = None) -> Status:
        return self.local.update(vectors, progress)

    def status(self) -> Status:
        return self.local.status()

    def close(self) -> None:
        self.local.close()

    def _answer(self, ask: Callable[[], Results], vectors: bool) -> Results:
        unread, unembedded = self._catch_up(), []
        if vectors:
            seconds, self._vector_wait = self._vector_wait, LATER_WAIT_SECONDS
            unembedded = self._await_vectors(seconds)
        found = ask()
        if found.warns_of_vectors:
            unembedded = []
        return replace(found, warnings=unread + found.warnings + unembedded)

    def _catch_up(self) -> list[str]:
        """Bring the keyword index up to date. Returns warnings for the search."""
        self.local.refresh_notes()
        deadline = time.monotonic() + _DOCUMENT_SECONDS
        self.local.read_documents(goes_on=lambda: time.monotonic() < deadline)
        return [DOCUMENTS_MISSING] if time.monotonic() > deadline else []

    def _await_vectors(self, seconds: float) -> list[str]:
        """Embed what is missing if that is little, for up to `seconds`. Returns warnings."""
        deadline = time.monotonic() + seconds
        pending = self.local.status().pending
        while 0 < pending <= FEW_PASSAGES and time.monotonic() < deadline:
            pending = self.local.embed_pending(EMBED_STEP)
        return [f"{describe_pending(pending)} `vaultos index` adds them."] if pending else []


def describe_pending(count: int) -> str:
    return f"Passages that lack a vector match by keyword alone ({count:,} so far)."
