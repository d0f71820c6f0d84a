"""The device's database of queues and state. A write is on disk when its call returns."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vaultos.config import Config
from vaultos.errors import ConfigError, VaultosError

FORMAT = 1

_WAIT_SECONDS = 30
_SCHEMA = """
CREATE TABLE IF NOT EXISTS state (
    owner TEXT, key TEXT, value TEXT, PRIMARY KEY (owner, key));
CREATE TABLE IF NOT EXISTS inbox (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, gateway TEXT, chat TEXT, id TEXT, time REAL,
    body TEXT, progress TEXT DEFAULT '{}', UNIQUE (gateway, chat, id));
CREATE INDEX IF NOT EXISTS unhandled ON inbox (gateway) WHERE body IS NOT NULL;
CREATE TABLE IF NOT EXISTS outbox (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, gateway TEXT, chat TEXT, topic TEXT, key TEXT,
    time REAL, text TEXT, purpose TEXT, reply_to TEXT, buttons TEXT, parts_sent INTEGER DEFAULT 0,
    state TEXT DEFAULT 'waiting', error TEXT DEFAULT '', UNIQUE (gateway, chat, topic, key));
CREATE INDEX IF NOT EXISTS unsent ON outbox (gateway) WHERE state = 'waiting';
CREATE TABLE IF NOT EXISTS sent (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, gateway TEXT, id TEXT, key TEXT, profile TEXT,
    UNIQUE (gateway, id));
CREATE TABLE IF NOT EXISTS cited (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, gateway TEXT, chat TEXT, profile TEXT,
    path TEXT, subpath TEXT);
"""
# Each has a default, so that an older vaultos can still use the file.
_ADDED_COLUMNS = [
    ("outbox", "profile", "TEXT DEFAULT ''"),
    ("outbox", "file", "TEXT DEFAULT ''"),
    ("outbox", "origin", "TEXT DEFAULT 'null'"),
    ("sent", "origin", "TEXT DEFAULT 'null'"),
]


class Store:
    """The SQLite database of one vault's gateways and jobs. Threads and processes may share it."""

    def __init__(self, config: Config, vault_root: Path) -> None:
        self.file = config.data_folder(vault_root) / "gateways.sqlite"
        self._lock = threading.RLock()
        # SQLite does not wait, but fails, when two connections switch a new file to WAL at once.
        opening = FileLock(self.file.with_suffix(".lock"), timeout=_WAIT_SECONDS, mode=0o600)
        with self._explained(), opening.acquire(poll_interval=0.005):
            self._db = _connect(self.file)

    def run(self, sql: str, *values: object) -> list[sqlite3.Row]:
        with self._lock, self._explained():
            return self._db.execute(sql, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the writes inside it all or nothing. Never await inside one."""
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            self.run("BEGIN IMMEDIATE")
            try:
                yield
                self.run("COMMIT")
            except BaseException:
                self._db.rollback()
                raise

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, Timeout) as error:
            code = getattr(error, "sqlite_errorname", "")
            if isinstance(error, Timeout) or code.startswith("SQLITE_BUSY"):
                raise VaultosError(
                    f"{self.file} is in use by another program. Close that, or try again."
                ) from error
            if code in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
                raise VaultosError(
                    f"{self.file} cannot be written: its disk is full. Make room."
                ) from error
            raise VaultosError(
                f"{self.file} cannot be used: {error}. Check the disk. If the file is damaged, "
                "move it away; that loses only pairings and messages still on their way."
            ) from error


class State:
    """A few JSON values under one name, such as a gateway's offset. They survive restarts."""

    def __init__(self, store: Store, owner: str) -> None:
        self._store, self._owner = store, owner

    def get(self, key: str, default: Any = None) -> Any:
        sql = "SELECT value FROM state WHERE owner = ? AND key = ?"
        rows = self._store.run(sql, self._owner, key)
        return json.loads(rows[0]["value"]) if rows else default

    def set(self, key: str, value: object) -> None:
        self._store.run("REPLACE INTO state VALUES (?, ?, ?)", self._owner, key, json.dumps(value))

    def delete(self, key: str) -> None:
        self._store.run("DELETE FROM state WHERE owner = ? AND key = ?", self._owner, key)

    def all(self) -> dict[str, Any]:
        """Every key and value, in the order in which they were last set."""
        sql = "SELECT key, value FROM state WHERE owner = ? ORDER BY rowid"
        rows = self._store.run(sql, self._owner)
        return {row["key"]: json.loads(row["value"]) for row in rows}


def _connect(file: Path) -> sqlite3.Connection:
    if not file.exists():
        file.touch(0o600)
    database = sqlite3.connect(
        file, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )
    database.row_factory = sqlite3.Row
    found = database.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT:
        database.close()
        raise ConfigError(
            f"{file} has format {found}, and this vaultos knows {FORMAT}. Upgrade vaultos."
        )
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
        + _SCHEMA
        + ("" if found else f"PRAGMA user_version = {FORMAT};")
    )
    for table, column, kind in _ADDED_COLUMNS:
        if column not in (row["name"] for row in database.execute(f"PRAGMA table_info({table})")):
            database.execute(f"ALTER TABLE {table} ADD COLUMN {column} {kind}")
    return database
