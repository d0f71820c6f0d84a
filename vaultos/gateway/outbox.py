"""Messages on their way out. They wait on disk until their platform has taken them."""

import json
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Literal

from vaultos.agent import tokens
from vaultos.agent.messages import Context
from vaultos.errors import VaultosError
from vaultos.gateway.messages import Button, Chat, Incoming, Purpose
from vaultos.runtime.store import State, Store
from vaultos.vault import paths

MOST_WAITING = 10_000  # deliveries for one gateway
LONGEST = 200_000  # characters

_UNSENT = "outbox INDEXED BY unsent WHERE gateway = ? AND state = 'waiting'"

KEEP_SECONDS = 7 * 24 * 3600
MOST_KEPT = 3

_TOKENS = 2400  # for all of them


# A receipt is a confirmation that says where a capture was saved, and nothing more.
StoredPurpose = Purpose | Literal["receipt"]


@dataclass(frozen=True)
class Letter:
    seq: int
    chat: Chat
    key: str
    time: float
    text: str
    purpose: StoredPurpose
    reply_to: str
    buttons: tuple[Button, ...]
    parts_sent: int


class Outbox:
    def __init__(self, store: Store, gateway: str) -> None:
        self._store, self._gateway = store, gateway

    def add(
        self,
        chat: Chat,
        text: str,
        key: str,
        purpose: StoredPurpose = "reply",
        reply_to: str = "",
        buttons: Sequence[Button] = (),
    ) -> bool:
        """False under a `key` that this chat has had before: nothing is added then."""
        if purpose == "delivery" and self.count("waiting") >= MOST_WAITING:
            raise VaultosError(
                f"{MOST_WAITING:,} messages already wait for '{self._gateway}'. "
                "`vaultos status` says why."
            )
        if len(text) > LONGEST:
            text = f"{text[:LONGEST]}\n\n(Cut at {LONGEST:,} characters.)"
        with self._store.transaction():
            self._store.run(
                "INSERT OR IGNORE INTO outbox (gateway, chat, topic, key, time, text, purpose, "
                "reply_to, buttons) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                *(self._gateway, chat.id, chat.topic, key, time.time()),
                *(text.encode(errors="replace").decode(), purpose, reply_to),
                json.dumps([astuple(button) for button in buttons]),
            )
            return bool(self._store.run("SELECT changes()")[0][0])

    def chats(self) -> list[str]:
        """Those for which something waits."""
        sql = f"SELECT DISTINCT chat FROM {_UNSENT}"
        return [row["chat"] for row in self._store.run(sql, self._gateway)]

    def next(self, chat: str) -> Letter | None:
        sql = f"SELECT * FROM {_UNSENT} AND chat = ? ORDER BY seq LIMIT 1"
        for row in self._store.run(sql, self._gateway, chat):
            values = {name: row[name] for name in Letter.__annotations__}
            values["chat"] = Chat(chat, row["topic"])
            values["buttons"] = tuple(Button(*each) for each in json.loads(row["buttons"]))
            return Letter(**values)
        return None

    def part_sent(self, letter: Letter, count: int) -> None:
        self._store.run("UPDATE outbox SET parts_sent = ? WHERE seq = ?", count, letter.seq)

    def sent(self, letter: Letter) -> None:
        self._store.run("UPDATE outbox SET state = 'sent', text = '' WHERE seq = ?", letter.seq)

    def failed(self, letter: Letter, error: str) -> None:
        sql = "UPDATE outbox SET state = 'failed', error = ? WHERE seq = ?"
        self._store.run(sql, error, letter.seq)

    def count(self, state: str) -> int:
        sql = "SELECT count(*) FROM outbox WHERE gateway = ? AND state = ?"
        return int(self._store.run(sql, self._gateway, state)[0][0])

    def last_error(self) -> str:
        sql = "SELECT error FROM outbox WHERE gateway = ? AND state = 'failed' ORDER BY seq DESC"
        rows = self._store.run(f"{sql} LIMIT 1", self._gateway)
        return str(rows[0]["error"]) if rows else ""


# What a chat was sent unasked. It joins the next message there, so that "tell me more" works.


class Delivered:
    """One profile's: another that answers in the same chat may not be allowed to know it."""

    def __init__(self, store: Store, gateway: str, profile: str) -> None:
        self._state = State(store, f"delivered:{gateway}:{paths.fold(profile)}")

    def add(self, chat: Chat, told: Context) -> None:
        new = {"at": time.time(), "text": tokens.clip(told.text, _TOKENS), "label": told.label}
        new |= {"outside": told.outside, "sources": told.sources}
        kept = [*self._state.get(_key(chat), []), new]
        self._state.set(_key(chat), kept[-MOST_KEPT:])

    def take(self, message: Incoming) -> list[Context]:
        """Oldest first. Call it in the transaction that keeps them."""
        # A delivery to a person names them, and their private chat may have an id of its own.
        own = () if message.group else (Chat(message.chat.id), Chat(message.sender))
        found = []
        for key in map(_key, (message.chat, *own)):
            if kept := self._state.get(key):
                found += [each for each in kept if time.time() - each["at"] < KEEP_SECONDS]
                self._state.delete(key)
        found = sorted(found, key=lambda each: each["at"])[-MOST_KEPT:]
        return [
            Context(
                "delivered",
                tokens.clip(each["text"], _TOKENS // len(found)),
                f"You sent this to the chat before this message. {each['label']}".strip(),
                tuple(each.get("sources", ())),
                each["outside"],
            )
            for each in found
        ]


def _key(chat: Chat) -> str:
    return f"{chat.id}\n{chat.topic}"
