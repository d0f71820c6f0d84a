"""The outbox, where messages wait on disk until their platform has accepted them."""

import json
import os
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Literal

import msgspec

from vaultos.agent import tokens
from vaultos.agent.messages import Context
from vaultos.config.folders import make_private_folder
from vaultos.errors import VaultosError
from vaultos.gateway.messages import Button, Chat, Incoming, OutgoingFile, Purpose
from vaultos.runtime.store import State, Store
from vaultos.vault import paths

MAX_WAITING = 10_000  # deliveries for one gateway
MAX_TEXT_LENGTH = 200_000  # characters
MAX_WAITING_BYTES = 1024 * 2**20  # of files, for all gateways

_UNSENT = "outbox INDEXED BY unsent WHERE gateway = ? AND state = 'waiting'"

RECENT_SECONDS = 7 * 24 * 3600
MAX_RECENT = 3

_KEY_LENGTH = 16  # as much of a part's key as a mail's Message-ID holds
_RECENT_TOKENS = 2400  # for all of a chat's recent deliveries together


# A receipt is a confirmation that says where a capture was saved, and nothing more. A voice is a
# file that holds a spoken reply.
StoredPurpose = Purpose | Literal["receipt", "voice"]


@dataclass(frozen=True)
class Origin:
    """What a message draws on. If that is hidden later, no model is sent a quotation of it.

    A message with no origin is never quoted, since it may show the owner what the profile may not
    read, as an approval's diff can.
    """

    sources: tuple[str, ...] = ()
    session: str = ""  # the transcript of the run that wrote it
    reply: str = ""  # the digest of its reply there; empty for the last one


def _origin_json(origin: Origin | None) -> str:
    return json.dumps(origin and vars(origin))


def _read_origin(text: str) -> Origin | None:
    origin: Origin | None = msgspec.json.decode(text, type=Origin | None)
    return origin


@dataclass(frozen=True)
class QueuedMessage:
    """A row of the outbox: a whole message, before it is split to fit its platform."""

    seq: int
    chat: Chat
    key: str
    time: float
    text: str
    purpose: StoredPurpose
    reply_to: str
    buttons: tuple[Button, ...]
    parts_sent: int
    profile: str  # that wrote it, folded; empty if none did
    file: str  # the name of a stored copy, if a file is sent: `text` is then the file's own name
    origin: Origin | None


class Outbox:
    """One gateway's persistent queue of messages to send."""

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
        profile: str = "",
        file: str = "",
        origin: Origin | None = None,
    ) -> bool:
        """Queue a message. Return False, and add nothing, if this chat has had `key` before."""
        if purpose == "delivery" and self.count("waiting") >= MAX_WAITING:
            raise VaultosError(
                f"{MAX_WAITING:,} messages already wait for '{self._gateway}'. "
                "`vaultos status` says why."
            )
        if len(text) > MAX_TEXT_LENGTH:
            text = f"{text[:MAX_TEXT_LENGTH]}\n\n(Cut at {MAX_TEXT_LENGTH:,} characters.)"
        with self._store.transaction():
            self._store.run(
                "INSERT OR IGNORE INTO outbox (gateway, chat, topic, key, time, text, purpose, "
                "reply_to, buttons, profile, file, origin) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                *(self._gateway, chat.id, chat.topic, key, time.time()),
                *(text.encode(errors="replace").decode(), purpose, reply_to),
                json.dumps([astuple(button) for button in buttons]),
                *(paths.fold(profile), file, _origin_json(origin)),
            )
            return bool(self._store.run("SELECT changes()")[0][0])

    def add_file(
        self,
        chat: Chat,
        file: OutgoingFile,
        key: str,
        purpose: StoredPurpose = "reply",
        reply_to: str = "",
        profile: str = "",
    ) -> bool:
        """Like `add`, for a file. Call it in a thread, and in no transaction.

        The copy is kept beside the database, which a large write would hold up.
        """
        copy, is_added = _files_folder(self._store) / secrets.token_hex(16), False
        try:
            _write_copy(copy, file.data)
            is_added = self.add(
                chat, file.name, key, purpose, reply_to, (), profile, copy.name, Origin()
            )
        finally:
            if not is_added:
                _delete_copy(copy)
        return is_added

    def read_file(self, queued: QueuedMessage) -> OutgoingFile:
        return OutgoingFile(queued.text, (_files_folder(self._store) / queued.file).read_bytes())

    def delete_file(self, queued: QueuedMessage) -> None:
        _delete_copy(_files_folder(self._store) / queued.file)

    @property
    def file_limit(self) -> int | None:
        """The adapter's `file_limit`, for processes that run none. None until `serve` has run."""
        limit: int | None = State(self._store, "file limits").get(self._gateway)
        return limit

    def record_file_limit(self, limit: int) -> None:
        if limit != self.file_limit:
            State(self._store, "file limits").set(self._gateway, limit)

    def chats(self) -> list[str]:
        """Return the chats that have a message waiting."""
        sql = f"SELECT DISTINCT chat FROM {_UNSENT}"
        return [row["chat"] for row in self._store.run(sql, self._gateway)]

    def next(self, chat: str) -> QueuedMessage | None:
        sql = f"SELECT * FROM {_UNSENT} AND chat = ? ORDER BY seq LIMIT 1"
        for row in self._store.run(sql, self._gateway, chat):
            values = {name: row[name] for name in QueuedMessage.__annotations__}
            values["chat"] = Chat(chat, row["topic"])
            values["buttons"] = tuple(Button(*each) for each in json.loads(row["buttons"]))
            values["origin"] = _read_origin(row["origin"])
            return QueuedMessage(**values)
        return None

    def mark_parts_sent(self, queued: QueuedMessage, count: int) -> None:
        self._store.run("UPDATE outbox SET parts_sent = ? WHERE seq = ?", count, queued.seq)

    def mark_sent(self, queued: QueuedMessage) -> None:
        self._store.run("UPDATE outbox SET state = 'sent', text = '' WHERE seq = ?", queued.seq)

    def mark_failed(self, queued: QueuedMessage, error: str) -> None:
        sql = "UPDATE outbox SET state = 'failed', error = ? WHERE seq = ?"
        self._store.run(sql, error, queued.seq)

    def count(self, state: str) -> int:
        sql = "SELECT count(*) FROM outbox WHERE gateway = ? AND state = ?"
        return int(self._store.run(sql, self._gateway, state)[0][0])

    def last_writer(self, chat: Chat) -> str:
        """Return the profile of the latest message for a chat."""
        sql = "SELECT profile FROM outbox WHERE gateway = ? AND chat = ? AND topic = ?"
        rows = self._store.run(f"{sql} ORDER BY seq DESC LIMIT 1", self._gateway, *astuple(chat))
        return str(rows[0]["profile"]) if rows else ""

    def last_error(self) -> str:
        sql = "SELECT error FROM outbox WHERE gateway = ? AND state = 'failed' ORDER BY seq DESC"
        rows = self._store.run(f"{sql} LIMIT 1", self._gateway)
        return str(rows[0]["error"]) if rows else ""


def prune_files(store: Store) -> None:
    """Delete the copies that a crash has left behind. A new one may be about to get its row."""
    waiting = {row["file"] for row in store.run("SELECT file FROM outbox WHERE state = 'waiting'")}
    for copy in _files_folder(store).glob("*"):
        with suppress(OSError):
            if copy.name not in waiting and copy.stat().st_mtime < time.time() - 3600:
                copy.unlink()


def _files_folder(store: Store) -> Path:
    return store.file.with_name("outbox")


def _write_copy(copy: Path, data: bytes) -> None:
    try:
        make_private_folder(copy.parent)
        if _bytes_in(copy.parent) + len(data) > MAX_WAITING_BYTES:
            raise VaultosError("Too many files already wait to be sent. `vaultos status` says why.")
        with copy.open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
    except OSError as error:
        raise VaultosError(f"The file cannot be queued: {error.strerror}.") from error


def _bytes_in(folder: Path) -> int:
    total = 0
    for copy in folder.iterdir():
        with suppress(FileNotFoundError):  # it has just been sent
            total += copy.stat().st_size
    return total


def _delete_copy(copy: Path) -> None:
    with suppress(OSError):  # `prune_files` tries again
        copy.unlink()


@dataclass(frozen=True)
class Sent:
    """A message of ours, as it is remembered for the replies to it."""

    key: str  # in the outbox
    profile: str
    origin: Origin | None


class SentMessages:
    """Finds which of a gateway's messages a reply answers, whichever part of it was chosen.

    A part is known by the start of its `Outgoing.key`, and by its id once the platform has it.
    """

    def __init__(self, store: Store, gateway: str) -> None:
        self._store, self._gateway = store, gateway

    def add(self, part_key: str, queued: QueuedMessage) -> None:
        self._add(part_key[:_KEY_LENGTH], Sent(queued.key, queued.profile, queued.origin))

    def add_id(self, part_key: str, id: str) -> None:
        if sent := self._get(part_key[:_KEY_LENGTH]):
            self._add(id, sent)

    def replied_to(self, message: Incoming) -> Sent | None:
        by_key = self._get(message.reply_to_key[:_KEY_LENGTH])
        return by_key or self.find(message.chat, message.reply_to)

    def quoted_in(self, message: Incoming) -> Sent | None:
        """Like `replied_to`, and also the start of a thread, or a quotation within a quotation."""
        return self.replied_to(message) or self.find(message.chat, message.quoted_id)

    def find(self, chat: Chat, id: str) -> Sent | None:
        return self._get(f"{chat.id}:{id}") or self._get(id)

    def _add(self, id: str, sent: Sent) -> None:
        sql = "REPLACE INTO sent (gateway, id, key, profile, origin) VALUES (?, ?, ?, ?, ?)"
        self._store.run(sql, self._gateway, id, sent.key, sent.profile, _origin_json(sent.origin))

    def _get(self, id: str) -> Sent | None:
        sql = "SELECT key, profile, origin FROM sent WHERE gateway = ? AND id = ?"
        for key, profile, origin in self._store.run(sql, self._gateway, id):
            return Sent(key, profile, _read_origin(origin))
        return None


class RecentDeliveries:
    """A chat's latest deliveries, which its agent is shown with the next message there.

    That lets "tell me more" work after a job's result. They are kept for each profile, since
    another profile that answers in the same chat may not be allowed to see them.
    """

    def __init__(self, store: Store, gateway: str, profile: str) -> None:
        self._state = State(store, f"delivered:{gateway}:{paths.fold(profile)}")

    def add(self, chat: Chat, delivery: Context) -> None:
        new = {
            "at": time.time(),
            "text": tokens.clip(delivery.text, _RECENT_TOKENS),
            "label": delivery.label,
        }
        new |= {
            "outside": delivery.outside,
            "sources": delivery.sources,
            "session": delivery.session,
        }
        kept = [*self._state.get(_key(chat), []), new]
        self._state.set(_key(chat), kept[-MAX_RECENT:])

    def take(self, message: Incoming) -> list[Context]:
        """Remove and return the deliveries to this message's chat, oldest first.

        Call it in the same transaction that saves them with the prompt.
        """
        # A delivery to a person names them, and their private chat may have an id of its own.
        own = () if message.group else (Chat(message.chat.id), Chat(message.sender))
        found = []
        for key in map(_key, (message.chat, *own)):
            if kept := self._state.get(key):
                found += [each for each in kept if time.time() - each["at"] < RECENT_SECONDS]
                self._state.delete(key)
        found = sorted(found, key=lambda each: each["at"])[-MAX_RECENT:]
        return [
            Context(
                "delivered",
                tokens.clip(each["text"], _RECENT_TOKENS // len(found)),
                f"You sent this to the chat before this message. {each['label']}".strip(),
                tuple(each.get("sources", ())),
                each["outside"],
                each.get("session", ""),
            )
            for each in found
        ]


def _key(chat: Chat) -> str:
    return f"{chat.id}\n{chat.topic}"
