"""Vectors in LanceDB, each under the hash of its text. Importing this takes seconds."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Collection, Mapping
from datetime import timedelta
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import lancedb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS sentences (key INTEGER PRIMARY KEY, vectors BLOB);
"""

os.environ.setdefault("LANCE_LOG", "error")


Keys = NDArray[np.int64]
Floats = NDArray[np.float32]

# Up to here an exact scan of a copy in memory takes a few milliseconds and under 100 MB.
MAX_IN_MEMORY = 60_000
_MAX_FRAGMENTS = 40
_MAX_UNINDEXED = 5000
_MAX_FETCHED = 1000
_PROBES = 24
_CACHE_BYTES = 256 * 1024 * 1024


class _Version:
    """The table at one moment: its keys in the order of its rows, and its vectors if few."""

    def __init__(self, table: Any, keys: Keys, matrix: Floats | None) -> None:
        self.table, self.keys, self.matrix = table, keys, matrix

    @cached_property
    def order(self) -> Keys:
        return np.argsort(self.keys)

    @cached_property
    def sorted_keys(self) -> Keys:
        return self.keys[self.order]

    def fetch(self, keys: Keys) -> tuple[Keys, Floats]:
        rows = self.order[find_sorted(self.sorted_keys, np.unique(keys))[1]]
        if self.matrix is not None:
            return self.keys[rows], self.matrix[rows]
        if not len(rows):
            return keys[:0], np.empty((0, _width(self.table)), np.float32)
        taken = self.table.take_offsets(np.sort(rows).tolist()).select(["key", "vector"]).to_arrow()
        return taken["key"].to_numpy(), _matrix(taken)

    def approximate(self, query: Floats, allowed: Keys, count: int) -> Keys:
        """The nearest allowed keys, by an approximate search that widens until it has enough."""
        reach = max(1, len(self.keys) // len(allowed))
        while True:
            most, probes = count * reach * 3 // 2, int(_PROBES * reach**0.5)
            search = self.table.search(query).distance_type("cosine").nprobes(probes)
            near = search.select(["key", "_distance"]).limit(most).to_arrow()["key"].to_numpy()
            keys: Keys = near[find_sorted(allowed, near)[0]]
            if len(keys) >= count or most >= len(self.keys):
                return keys[:count]
            reach *= 4


class VectorTable:
    """The LanceDB table of passage vectors, with the sentence vectors beside it.

    Any thread may read. Only the holder of the vectors' lock may write.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.width = 0
        self.sentences = SentenceVectors(folder / "sentences.sqlite")
        session = lancedb.Session(_CACHE_BYTES, _CACHE_BYTES // 8)
        self._database = lancedb.connect(str(folder), session=session)
        self._now = _Version(None, np.empty(0, np.int64), np.empty((0, 0), np.float32))
        self._loading = threading.Lock()
        self.reload()

    @property
    def keys(self) -> Keys:
        return self._now.keys

    def open_table(self) -> Any:
        """Open a new handle. Each write uses its own, so that no reader's rows shift under it."""
        return self._database.open_table("vectors")

    def reload(self) -> None:
        with self._loading:
            if not (self.folder / "vectors.lance").exists():
                return
            table = self.open_table()
            is_small = table.count_rows() <= MAX_IN_MEMORY
            rows = table.search().select(["key", "vector"] if is_small else ["key"]).to_arrow()
            self._now = _Version(table, rows["key"].to_numpy(), _matrix(rows) if is_small else None)
            self.width = _width(table)

    def add(self, keys: list[int], embedded: list[Floats]) -> None:
        """Store each passage's matrix: a row for the whole, and perhaps one for each sentence."""
        self.sentences.add({k: rows[1:] for k, rows in zip(keys, embedded, strict=True)})
        vectors = np.stack([rows[0] for rows in embedded])
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        rows = pa.table({"key": pa.array(keys, pa.int64()), "vector": column})
        if not self.width:
            self._database.create_table("vectors", rows)
            self.reload()
            return
        with self._loading:
            table, before, matrix = self.open_table(), self._now, None
            table.add(rows)
            if before.matrix is not None and len(before.keys) + len(keys) <= MAX_IN_MEMORY:
                matrix = np.concatenate([before.matrix, vectors])
            self._now = _Version(table, np.append(before.keys, keys), matrix)
        if table.count_rows() != len(self.keys):  # a writer was stopped before it told anyone
            self.reload()

    def remove(self, keys: Collection[int]) -> None:
        self.open_table().delete(f"key IN ({', '.join(map(str, keys))})")
        self.sentences.remove(keys)
        self.reload()

    def optimize(self) -> None:
        """Compact or index the table if due. Each add leaves a fragment and unindexed rows."""
        table = self.open_table()
        indexes = list(table.list_indices())
        if len(self.keys) > MAX_IN_MEMORY and not indexes:
            from lancedb.index import IvfSq

            lists = int(len(self.keys) ** 0.5) // 2
            config = IvfSq(distance_type="cosine", num_partitions=lists, sample_rate=64)
            table.create_index("vector", config=config)
        elif table.stats()["fragment_stats"]["num_fragments"] > _MAX_FRAGMENTS or any(
            index.num_unindexed_rows > _MAX_UNINDEXED for index in indexes
        ):
            # The versions of the last minutes stay, for whoever is still reading them.
            table.optimize(cleanup_older_than=timedelta(minutes=2))
        else:
            return
        self.reload()

    def fetch(self, keys: Keys) -> Floats:
        """The vectors that are stored for these keys, in no order."""
        return self._now.fetch(keys)[1]

    def nearest(self, query: Floats, allowed: Keys, count: int, also: Keys) -> tuple[Keys, Floats]:
        """Sorted keys and their cosines: the best `count` of `allowed`, `also`, and maybe more."""
        now = self._now
        # `@` would wake a pool of threads, which costs more than it saves at these sizes.
        if now.matrix is not None:
            return now.sorted_keys, np.einsum("ij,j->i", now.matrix, query)[now.order]
        is_few = len(allowed) <= _MAX_FETCHED
        wanted = allowed if is_few else now.approximate(query, allowed, count)
        keys, vectors = now.fetch(np.concatenate([wanted, also[:_MAX_FETCHED]]))
        order = np.argsort(keys)
        return keys[order], np.einsum("ij,j->i", vectors, query)[order]


def find_sorted(sorted_keys: Keys, wanted: Keys) -> tuple[Keys, Keys]:
    """For the wanted keys that the sorted array holds: their indices in each of the two arrays."""
    if not len(sorted_keys):
        return sorted_keys, sorted_keys
    at = np.searchsorted(sorted_keys, wanted) % len(sorted_keys)
    present = np.flatnonzero(sorted_keys[at] == wanted)
    return present, at[present]


def _width(table: Any) -> int:
    return int(table.schema.field("vector").type.list_size)


def _matrix(rows: Any) -> Floats:
    column = rows["vector"].combine_chunks()
    matrix: Floats = column.flatten().to_numpy().reshape(len(column), column.type.list_size)
    return matrix


class SentenceVectors:
    """The vectors of each passage's sentences, in SQLite, quantised to a byte a dimension.

    They are never scanned: a search fetches those of its best passages by key. Hold the vectors'
    lock to add or remove.
    """

    def __init__(self, file: Path) -> None:
        self._file = file
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def add(self, by_key: Mapping[int, Floats]) -> None:
        """Store the sentence vectors of each passage that has any."""
        rows = [(key, _packed(vectors)) for key, vectors in by_key.items() if len(vectors)]
        with self._lock, self._open() as database:
            database.executemany("REPLACE INTO sentences VALUES (?, ?)", rows)

    def remove(self, keys: Collection[int]) -> None:
        with self._lock, self._open() as database:
            database.executemany("DELETE FROM sentences WHERE key = ?", ((key,) for key in keys))

    def cosines(self, keys: Collection[int], query: Floats) -> dict[int, list[float]]:
        """For each of these passages that has several sentences, the cosine of each."""
        statement = f"SELECT key, vectors FROM sentences WHERE key IN ({', '.join(map(str, keys))})"
        with self._lock:
            rows = self._open().execute(statement).fetchall()
        packed = np.frombuffer(b"".join(data for _, data in rows), np.int8)
        vectors = packed.reshape(-1, len(query)).astype(np.float32)
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        found = iter((np.einsum("ij,j->i", vectors, query) / np.maximum(lengths, 1)).tolist())
        return {key: list(islice(found, len(data) // len(query))) for key, data in rows}

    def _open(self) -> sqlite3.Connection:
        if not self._connection:
            connection = sqlite3.connect(self._file, timeout=30, check_same_thread=False)
            weakref.finalize(self, connection.close).atexit = False
            connection.executescript(_SCHEMA)
            self._connection = connection
        return self._connection


def _packed(vectors: Floats) -> bytes:
    largest = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-9)
    return bytes(np.rint(vectors * 127 / largest).astype(np.int8).tobytes())
