"""Tracks which passages have vectors, and embeds the rest. LanceDB is imported only if needed."""

import threading
import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from vaultos.documents.reader import digest
from vaultos.errors import VaultosError
from vaultos.index.build import documents
from vaultos.index.build.machine_data import is_sent_only_if_asked
from vaultos.index.build.passages import for_embedding
from vaultos.index.build.refresh import WAITING
from vaultos.index.build.store import (
    CatalogEntry,
    FolderPointer,
    IndexDamaged,
    Snapshot,
    Store,
    replace_file,
    storage_errors,
)
from vaultos.index.vectors.embedders import Embedder, EmbedderError
from vaultos.vault.hiding import HidingCheck
from vaultos.vault.permissions import strictest_scope
from vaultos.vault.vault import Vault

if TYPE_CHECKING:
    from vaultos.index.vectors.embedders import Matrix
    from vaultos.index.vectors.store import VectorTable

WITHHELD = "Found by keyword only: it is never sent to a remote embedder."

# Increase it with any change to what a model is given to read, or to what is stored.
_FORMAT = "2"
_RETRY_SECONDS = 30
_MAX_QUERIES = 64  # query vectors cached, since one turn searches for its message several times
_MAX_UNUSED = 500  # vectors kept for a note that comes back, or an edit that is undone


def vector_pointer(folder: Path, embedder: Embedder) -> FolderPointer:
    return FolderPointer(folder, "vectors", f"{_FORMAT}: {embedder.signature}")


class VectorIndex:
    """The vector half of the index: an embedder, and the table of the vectors that it made.

    Vectors are stored under a hash of their text, so an unchanged passage is never embedded again.
    """

    def __init__(
        self,
        root: Path,
        folder: Path,
        embedder: Embedder,
        notify: Callable[[str], None],
        linked: tuple[str, ...] = (),
    ) -> None:
        self.embedder = embedder
        self._missing = embedder.missing_libraries()  # with any, no vector is read or awaited
        self.problem = self._missing  # or why the model last failed
        self._root, self._notify, self._linked = root, notify, linked
        self._pointer = vector_pointer(folder, embedder)
        self._retry_at = 0.0
        self._vectors: VectorTable | None = None
        self._opening = threading.RLock()
        self._loaded: object = None
        self._queries: dict[str, Matrix] = {}
        self._listed: tuple[object, frozenset[int]] = None, frozenset()

    def stored(self) -> frozenset[int]:
        """The keys that have a vector, from a plain list that is kept beside the table."""
        stamp = self._stamp()
        if stamp != self._listed[0]:
            data = b""
            with suppress(OSError):
                data = (stamp[0] / "keys").read_bytes() if stamp else b""
            self._listed = stamp, frozenset(array("q", data[: len(data) // 8 * 8]))
        return self._listed[1]

    def withheld(self, snapshot: Snapshot) -> list[CatalogEntry]:
        """The files never sent to a remote embedder.

        Transcripts too, as they can quote any note.
        """
        if self._missing or not self.embedder.is_remote:
            return []
        is_denied = self._hidden_from_remote()[1]
        return [
            entry
            for entry in snapshot.entries.values()
            if entry.private
            or entry.profile
            or is_sent_only_if_asked(entry.path)
            or is_denied(entry.path)
        ]

    def pending(self, snapshot: Snapshot) -> frozenset[int]:
        """The keys that lack a vector, except those of withheld files."""
        if self._missing:
            return frozenset()
        missing = snapshot.wanted_keys - self.stored()
        if missing and (withheld := {entry.id for entry in self.withheld(snapshot)}):
            sendable = (entry for entry in snapshot.entries.values() if entry.id not in withheld)
            return missing.intersection(key for entry in sendable for key in entry.keys)
        return missing

    def embed_query(self, text: str) -> "Matrix":
        known = self._queries = self._queries if len(self._queries) < _MAX_QUERIES else {}
        if text not in known:
            with self._trying_the_model():
                known[text] = self.embedder.embed([text], query=True)[0]
        return known[text]

    def retry_now(self) -> None:
        self._retry_at = 0

    def vectors(self) -> "VectorTable | None":
        """The table as it is now, whoever wrote to it."""
        with self._opening, storage_errors():
            stamp = self._stamp()
            if not stamp:
                return None
            if not self._vectors or self._vectors.folder != stamp[0]:
                from vaultos.index.vectors.store import VectorTable

                self._vectors = VectorTable(stamp[0])
            elif stamp != self._loaded:
                self._vectors.reload()
            self._loaded = stamp
            return self._vectors

    def fill(self, store: Store, limit: int, verify: bool = False) -> int:
        """Embed up to `limit` passages, newest notes first. Returns how many were embedded."""
        if self._missing:
            return 0
        with self._pointer.lock:
            if not self._pointer.current() and (maker := self._pointer.made_by()):
                version, _, model = maker.partition(": ")
                by = f"another model, {model}" if version == _FORMAT else "another version"
                cause = "damaged" if maker == FolderPointer.UNREADABLE else f"made by {by}"
                self._start_again(f"The vectors were {cause}.")
            try:
                return self._fill(store, limit, verify)
            except IndexDamaged as damage:
                self.discard(damage)
                return self._fill(store, limit, verify)

    def discard(self, damage: IndexDamaged) -> None:
        with self._pointer.lock:
            self._start_again(f"The vectors were damaged ({damage}).")

    @contextmanager
    def _trying_the_model(self) -> Iterator[None]:
        """Guard a use of the model.

        After a failure it is left alone a while, to keep search quick.
        """
        if time.monotonic() < self._retry_at:
            raise EmbedderError(self.problem)
        try:
            yield
        except EmbedderError as error:
            self.problem, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS
            raise
        self.problem = ""

    def _start_again(self, reason: str = "") -> None:
        self._queries = {}
        self._pointer.switch_to(self._pointer.create())
        if reason:
            self._notify(f"{reason} They are being rebuilt from the notes.")

    def _fill(self, store: Store, limit: int, verify: bool) -> int:
        snapshot = store.snapshot()
        if (verify or self.pending(snapshot)) and (vectors := self.vectors()):
            if self.stored() and not len(vectors.keys):
                raise IndexDamaged("their table is missing")
            if len(self.stored()) != len(vectors.keys):
                self._list_keys(vectors)
        texts: dict[int, list[str]] = {}
        for key, text in self._waiting(store, snapshot):
            if len(texts) >= limit:
                break
            texts[key] = text
        if not texts:
            return 0
        with self._trying_the_model():
            embedded = self.embedder.embed_passages(list(texts.values()))
        if not self._pointer.current():
            self._start_again()
        vectors = self.vectors()
        assert vectors
        with storage_errors():
            if vectors.width not in (0, embedded[0].shape[1]):
                raise IndexDamaged("the model now gives vectors of another length")
            vectors.add(list(texts), embedded)
            unused = self.stored() - store.snapshot().wanted_keys
            # In the middle of a refresh, files that are about to be read again seem gone.
            is_settled = store.catalog.state("last_scan") and not store.unfinished()
            is_due = is_settled and len(unused) > max(_MAX_UNUSED, len(vectors.keys) // 10)
            if is_due and all(row[0] != WAITING for row in store.catalog.skipped().values()):
                vectors.remove(unused)
            vectors.optimize()
            self._list_keys(vectors)
        return len(texts)

    def _waiting(self, store: Store, snapshot: Snapshot) -> Iterator[tuple[int, list[str]]]:
        if not (missing := self.pending(snapshot)):
            return
        may_send = self._sendable_test(snapshot)
        for entry in sorted(snapshot.entries.values(), key=lambda entry: -entry.mtime):
            if not missing.isdisjoint(entry.keys) and may_send(entry):
                for key, passage in zip(entry.keys, store.catalog.passages(entry), strict=False):
                    if key in missing:
                        yield key, for_embedding(entry.embedded_as, passage)

    def _sendable_test(self, snapshot: Snapshot) -> Callable[[CatalogEntry], bool]:
        """A test of whether a file may be sent to the embedder.

        For a remote embedder, each file is checked as it is now, wherever its symlinks lead.
        """
        if not self.embedder.is_remote:
            return lambda entry: True
        withheld = {entry.id for entry in self.withheld(snapshot)}
        scoped, is_denied = self._hidden_from_remote()
        vault = scoped.scoped(None)

        def may_send(entry: CatalogEntry) -> bool:
            try:
                real = "" if entry.id in withheld else scoped.real_path(entry.path)
                if not real or is_denied(real) or documents.is_transcript(real):
                    return False
                return digest(documents.read_file(vault, real)) == entry.digest
            except (VaultosError, ValueError):
                return False

        return may_send

    def _hidden_from_remote(self) -> tuple[Vault, Callable[[str], bool]]:
        """The vault under all profiles' deny entries, and a test for the files hidden there."""
        scope = strictest_scope(Vault(self._root), self._linked)
        vault = Vault(self._root, scope)
        hiding = HidingCheck(vault, permits=lambda path: not scope.denies(path))
        return vault, lambda path: scope.denies(path) or hiding.hides(path)

    def _list_keys(self, vectors: "VectorTable") -> None:
        with self._opening:
            replace_file(vectors.folder / "keys", vectors.keys.tobytes())
            self._loaded = self._stamp()

    def _stamp(self) -> tuple[Path, int, int] | None:
        if self._missing or not (folder := self._pointer.current()):
            return None
        try:
            status = (folder / "keys").stat()
        except OSError:
            return folder, 0, 0
        return folder, status.st_size, status.st_mtime_ns
