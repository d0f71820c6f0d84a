"""Which conversation a mail belongs to, and what a reply needs in order to stay in it."""

import hashlib
import re
import time
from email.message import Message

from vaultos.gateway.messages import Chat
from vaultos.gateway.platforms.mail.trust import first
from vaultos.runtime.store import State

KEEP_SECONDS = 365 * 24 * 3600

_ID = re.compile(r"<[!-;=?-~]{1,900}>")
_OURS = re.compile(r"<vaultos\.([0-9a-f]{16})\.")
_MOST_REFERENCES = 20


def id_of(mail: Message) -> str:
    return id_in(first(mail, "message-id"))


def parent_of(mail: Message) -> str:
    """References run from the thread's start, so the last is the one that is answered."""
    earlier = _ID.findall(first(mail, "references"))
    return id_in(first(mail, "in-reply-to")) or "".join(earlier[-1:])


def id_in(text: str) -> str:
    return next(iter(_ID.findall(text)), "")


def topic_of(mail: Message) -> str:
    """Our own ids name their topic, so a reply finds it even without References."""
    ids = _ancestry(mail)
    if ours := _OURS.findall("".join(ids)):
        return str(ours[-1])
    return _digest(ids[0]) if ids else ""


def key_in(id: str) -> str:
    """What `new_id` was given of a key. Empty if the id is not ours."""
    found = re.match(rf"{_OURS.pattern}([0-9a-f]{{16}})@", id)
    return found[2] if found else ""


def new_id(topic: str, key: str, address: str) -> str:
    """The same at each attempt, so that a mailbox can drop a repeat."""
    topic = topic if re.fullmatch("[0-9a-f]{16}", topic) else _digest(key)
    return f"<vaultos.{topic}.{key[:16]}@{address.partition('@')[2]}>"


class Threads:
    def __init__(self, state: State) -> None:
        self._state = state

    def note(self, chat: Chat, mail: Message, subject: str) -> None:
        ids = _ancestry(mail)
        ids = ids[:1] + ids[1:][-_MOST_REFERENCES:]
        self._state.set(_key(chat), {"subject": subject, "ids": ids, "time": time.time()})

    def recall(self, chat: Chat, parent: str) -> tuple[str | None, list[str]]:
        """The subject, if the thread is known, and the References of a reply to `parent`."""
        thread = self._state.get(_key(chat), {})
        ids: list[str] = thread.get("ids", [])
        if parent:
            ids = ids[: ids.index(parent) + 1] if parent in ids else [*ids[:-1][:1], parent]
        return thread.get("subject"), ids

    def forget_old(self) -> None:
        for key, thread in self._state.all().items():
            if key.startswith("thread:") and time.time() - thread["time"] > KEEP_SECONDS:
                self._state.delete(key)


def _ancestry(mail: Message) -> list[str]:
    """From the thread's first mail to this one."""
    headers = (first(mail, name) for name in ("references", "in-reply-to", "message-id"))
    return list(dict.fromkeys(_ID.findall(" ".join(headers))))


def _key(chat: Chat) -> str:
    return f"thread:{chat.id}:{chat.topic}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
