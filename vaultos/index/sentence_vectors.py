"""The vectors of each passage's sentences, a byte a dimension, in SQLite.

They are never scanned: a search fetches those of its best passages, by the passage's key.
"""

import sqlite3
import threading
import weakref
from collections.abc import Collection, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS sentences (key INTEGER PRIMARY KEY, vectors BLOB);
"""


class SentenceVectors:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def add(self, by_key: Mapping[int, Floats]) -> None:
        """Call it with the vectors' lock held, as `remove` too."""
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
            connection = sqlite3.connect(self._file, 30, check_same_thread=False)
            weakref.finalize(self, connection.close).atexit = False
            connection.executescript(_SCHEMA)
            self._connection = connection
        return self._connection


def _packed(vectors: Floats) -> bytes:
    largest = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-9)
    return bytes(np.rint(vectors * 127 / largest).astype(np.int8).tobytes())
