"""Messages that were received. Each waits on disk until it is handled, and its id stays longer."""

import json
import time
from dataclasses import dataclass
from typing import Any

from vaultos.gateway.adapter import RetryLater
from vaultos.gateway.messages import Incoming
from vaultos.runtime.store import Store

MOST_WAITING = 5_000  # for one gateway; past that, messages stay with the platform

_UNHANDLED = "inbox INDEXED BY unhandled WHERE gateway = ? AND body IS NOT NULL"


@dataclass(eq=False)
class Item:
    seq: int
    received: float
    message: Incoming
    progress: dict[str, Any]  # how far it has come, for going on after a crash


class Inbox:
    def __init__(self, store: Store, gateway: str) -> None:
        self._store, self._gateway = store, gateway

    def progress_of(self, chat: str, id: str) -> dict[str, Any] | None:
        """None if no such message has come."""
        sql = "SELECT progress FROM inbox WHERE gateway = ? AND chat = ? AND id = ?"
        rows = self._store.run(sql, self._gateway, chat, id)
        return dict(json.loads(rows[0]["progress"])) if rows else None

    def add(self, message: Incoming, progress: dict[str, Any]) -> Item | None:
        """None if it has come before."""
        with self._store.transaction():
            if self.progress_of(message.chat.id, message.id) is not None:
                return None
            if self.count() >= MOST_WAITING:
                raise RetryLater(f"{MOST_WAITING:,} messages already wait to be handled.", 30)
            now = time.time()
            self._store.run(
                "INSERT INTO inbox (gateway, chat, id, time, body, progress) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                *(self._gateway, message.chat.id, message.id, now),
                *(message.to_json(), json.dumps(progress)),
            )
            return Item(self._store.run("SELECT last_insert_rowid()")[0][0], now, message, progress)

    def waiting(self) -> list[Item]:
        return [
            Item(seq, received, Incoming.from_json(body), json.loads(progress))
            for seq, received, body, progress in self._store.run(
                f"SELECT seq, time, body, progress FROM {_UNHANDLED} ORDER BY seq", self._gateway
            )
        ]

    def count(self) -> int:
        return int(self._store.run(f"SELECT count(*) FROM {_UNHANDLED}", self._gateway)[0][0])

    def save(self, item: Item) -> None:
        sql = "UPDATE inbox SET progress = ? WHERE seq = ?"
        self._store.run(sql, json.dumps(item.progress), item.seq)

    def finish(self, item: Item) -> None:
        """Its words are dropped. What stays tells a repeat, and where an edit of it belongs."""
        kept = {key: item.progress.get(key) for key in ("route", "digest")}
        sql = "UPDATE inbox SET body = NULL, progress = ? WHERE seq = ?"
        self._store.run(sql, json.dumps(kept), item.seq)
