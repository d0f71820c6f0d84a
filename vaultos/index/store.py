"""The catalog and the keyword indexes, kept in step."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vaultos.index.catalog import Catalog, Snapshot
from vaultos.index.folders import Damaged, replace_file
from vaultos.index.keywords import Keywords

# Raise it with any change to what is stored, or to how text is cut or split into terms.
FORMAT = "4"


class Store:
    def __init__(self, folder: Path, create: bool = False) -> None:
        self.folder = folder
        self.catalog = Catalog(folder / "catalog.sqlite", create)
        self.keywords = Keywords(folder, create)
        self._unfinished = folder / "unfinished.json"
        self._loading = threading.Lock()
        self._loaded = -1
        self.departed: dict[int, str] = {}  # by digest, names of files that may reappear renamed

    def snapshot(self) -> Snapshot:
        """What is indexed now, by this process or another."""
        with self._loading:
            snapshot = self.catalog.snapshot()
            if snapshot.generation != self._loaded:
                for table in self.keywords.tables:
                    table.reload()
                self._loaded = snapshot.generation
            return snapshot

    def unfinished(self) -> list[str]:
        """The files of a write that was cut off, on which the two halves may disagree."""
        try:
            return list(json.loads(self._unfinished.read_bytes()))
        except FileNotFoundError:
            return []

    def check(self) -> None:
        """Call it with the lock held."""
        snapshot = self.snapshot()
        counts = (self.keywords.notes.searcher.num_docs, self.keywords.passages.searcher.num_docs)
        if counts != (len(snapshot.entries), len(snapshot.all_keys)) and not self.unfinished():
            raise Damaged("its parts disagree")

    @contextmanager
    def writing(self, paths: list[str]) -> Iterator[None]:
        """One change to these files' entries, in both halves. Call it with the lock held."""
        for table in self.keywords.tables:
            table.reload()  # a write that was cut off has left the generation as it was
        others = sorted(set(self.unfinished()) - set(paths))
        replace_file(self._unfinished, json.dumps([*paths, *others]).encode())
        try:
            yield
            self.keywords.finish()
            self.catalog.commit()
        except BaseException:
            self.catalog.rollback()
            self.keywords.finish(keep=False)
            raise
        replace_file(self._unfinished, json.dumps(others).encode())
