"""Mail threads: which one a mail belongs to, and the headers that keep a reply in it."""

import hashlib
import re
import time
from email.message import Message

from vaultos.gateway.messages import Chat
from vaultos.gateway.platforms.mail.trust import raw_header
from vaultos.runtime.store import State

KEEP_SECONDS = 365 * 24 * 3600

_ID = re.compile(r"<[!-;=?-~]{1,900}>")
_OWN_ID = re.compile(r"<vaultos\.([0-9a-f]{16})\.")
_MAX_REFERENCES = 20


def id_of(mail: Message) -> str:
    return id_in(raw_header(mail, "message-id"))


def parent_of(mail: Message) -> str:
    """The id of the mail that this one answers: In-Reply-To, or else the last of References."""
    earlier = _ID.findall(raw_header(mail, "references"))
    return id_in(raw_header(mail, "in-reply-to")) or "".join(earlier[-1:])


def id_in(text: str) -> str:
    """The first Message-ID in a text, or an empty string."""
    return next(iter(_ID.findall(text)), "")


def topic_of(mail: Message) -> str:
    """The topic that stands for a mail's thread.

    Our own Message-IDs hold their topic, so a reply finds it even without References.
    """
    ids = _thread_ids(mail)
    if ours := _OWN_ID.findall("".join(ids)):
        return str(ours[-1])
    return _digest(ids[0]) if ids else ""


def key_in(id: str) -> str:
    """The start of the `Outgoing.key` in one of our Message-IDs. Empty for any other id."""
    found = re.match(rf"{_OWN_ID.pattern}([0-9a-f]{{16}})@", id)
    return found[2] if found else ""


def latest_key(mail: Message) -> str:
    """`key_in` of the latest mail of ours that this one follows, directly or not."""
    return next(filter(None, map(key_in, reversed(_thread_ids(mail)))), "")


def new_id(topic: str, key: str, address: str) -> str:
    """A Message-ID for our mail. It is the same at each attempt, so a mailbox can drop a repeat."""
    topic = topic if re.fullmatch("[0-9a-f]{16}", topic) else _digest(key)
    return f"<vaultos.{topic}.{key[:16]}@{address.partition('@')[2]}>"


class Threads:
    """The subject and Message-IDs of each thread, kept in the gateway's state for a year."""

    def __init__(self, state: State) -> None:
        self._state = state

    def record(self, chat: Chat, mail: Message, subject: str) -> None:
        ids = _thread_ids(mail)
        ids = ids[:1] + ids[1:][-_MAX_REFERENCES:]
        self._state.set(_key(chat), {"subject": subject, "ids": ids, "time": time.time()})

    def reply_headers(self, chat: Chat, parent: str) -> tuple[str | None, list[str]]:
        """The subject, if the thread is known, and the References for a reply to `parent`."""
        thread = self._state.get(_key(chat), {})
        ids: list[str] = thread.get("ids", [])
        if parent:
            ids = ids[: ids.index(parent) + 1] if parent in ids else [*ids[:-1][:1], parent]
        return thread.get("subject"), ids

    def forget_old(self) -> None:
        for key, thread in self._state.all().items():
            if key.startswith("thread:") and time.time() - thread["time"] > KEEP_SECONDS:
                self._state.delete(key)


def _thread_ids(mail: Message) -> list[str]:
    """The Message-IDs from the thread's first mail to this one."""
    headers = (raw_header(mail, name) for name in ("references", "in-reply-to", "message-id"))
    return list(dict.fromkeys(_ID.findall(" ".join(headers))))


def _key(chat: Chat) -> str:
    return f"thread:{chat.id}:{chat.topic}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
