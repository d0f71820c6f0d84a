"""The inbox, where received messages wait on disk until they are handled."""

import json
import time
from dataclasses import dataclass
from typing import Any

from vaultos.gateway.adapter import RetryLater
from vaultos.gateway.messages import Incoming
from vaultos.runtime.store import Store

MAX_WAITING = 5_000  # for one gateway; past that, messages stay with the platform

_UNHANDLED = "inbox INDEXED BY unhandled WHERE gateway = ? AND body IS NOT NULL"

Progress = dict[str, Any]  # how far a message's handling has come, for resuming after a crash


@dataclass(eq=False)
class InboxItem:
    """A received message that has not been handled yet."""

    seq: int
    received: float
    message: Incoming
    progress: Progress

    @property
    def reply_to(self) -> str:
        """The id for its answers to reply to. The platform does not know a handed-over request."""
        return "" if "handed" in self.progress else self.message.edit_of or self.message.id

    @property
    def answered_by(self) -> str:
        """The profile that its answers come from, and that a reply to them goes to; "" for none."""
        return str(self.progress.get("profile", ""))


class Inbox:
    """One gateway's persistent queue of received messages.

    A message's id is kept after it is handled, so that a duplicate is recognised.
    """

    def __init__(self, store: Store, gateway: str) -> None:
        self._store, self._gateway = store, gateway

    def progress_of(self, chat: str, id: str) -> Progress | None:
        """Return a message's saved progress, or None if it has not been received."""
        sql = "SELECT progress FROM inbox WHERE gateway = ? AND chat = ? AND id = ?"
        rows = self._store.run(sql, self._gateway, chat, id)
        return dict(json.loads(rows[0]["progress"])) if rows else None

    def add(self, message: Incoming, progress: Progress) -> InboxItem | None:
        """Store a message. Return None if it is a duplicate."""
        with self._store.transaction():
            if self.progress_of(message.chat.id, message.id) is not None:
                return None
            if self.count() >= MAX_WAITING:
                raise RetryLater(f"{MAX_WAITING:,} messages already wait to be handled.", 30)
            now = time.time()
            self._store.run(
                "INSERT INTO inbox (gateway, chat, id, time, body, progress) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                *(self._gateway, message.chat.id, message.id, now),
                *(message.to_json(), json.dumps(progress)),
            )
            return InboxItem(
                self._store.run("SELECT last_insert_rowid()")[0][0], now, message, progress
            )

    def waiting(self) -> list[InboxItem]:
        return [
            InboxItem(seq, received, Incoming.from_json(body), json.loads(progress))
            for seq, received, body, progress in self._store.run(
                f"SELECT seq, time, body, progress FROM {_UNHANDLED} ORDER BY seq", self._gateway
            )
        ]

    def count(self) -> int:
        return int(self._store.run(f"SELECT count(*) FROM {_UNHANDLED}", self._gateway)[0][0])

    def save(self, item: InboxItem) -> None:
        sql = "UPDATE inbox SET progress = ? WHERE seq = ?"
        self._store.run(sql, json.dumps(item.progress), item.seq)

    def save_text(self, item: InboxItem) -> None:
        """Like `save`, for an item whose message has changed too."""
        sql = "UPDATE inbox SET body = ?, progress = ? WHERE seq = ?"
        self._store.run(sql, item.message.to_json(), json.dumps(item.progress), item.seq)

    def mark_handled(self, item: InboxItem) -> None:
        """Drop a message's text, but keep enough to recognise a duplicate and to route edits and
        replies.
        """
        kept = {key: item.progress.get(key) for key in ("route", "digest", "profile", "parts")}
        sql = "UPDATE inbox SET body = NULL, progress = ? WHERE seq = ?"
        self._store.run(sql, json.dumps(kept), item.seq)
