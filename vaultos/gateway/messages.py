"""The messages that pass between an adapter and vaultos, the same for every platform.

Every id is a string.
"""

import base64
import hashlib
import json
import mimetypes
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal


@dataclass(frozen=True)
class Chat:
    """One conversation: a chat, or a topic or thread in it."""

    id: str
    topic: str = ""


@dataclass(frozen=True)
class Attachment:
    """A file that comes with a message.

    It is only described here, and downloaded later by `Adapter.fetch`, so that a stranger's file is
    never downloaded.
    """

    kind: Literal["image", "voice", "audio", "video", "file"]
    name: str  # with its extension
    ref: str = ""  # what `Adapter.fetch` needs, even after a restart
    media_type: str = ""
    size: int = 0  # in bytes; 0 if unknown
    data: bytes = field(default=b"", repr=False)  # in place of `ref`, if it came with the message


@dataclass(frozen=True)
class Incoming:
    """A message that an adapter has received."""

    id: str  # unique in its chat, and the same when delivered again. Each edit has its own.
    sender: str  # as `allow` lists people. The adapter vouches for it.
    chat: Chat
    text: str = ""  # Markdown, without the mention that addressed us
    time: datetime = field(default_factory=lambda: datetime.now(UTC))  # when first sent, with zone
    sender_name: str = ""
    attachments: tuple[Attachment, ...] = ()
    forwarded: str = ""  # who wrote `text`, as Markdown, if the sender did not: it is outside text
    quoted: str = ""  # outside text that comes along: the message replied to, or a mail's quotes
    quoted_id: str = ""  # if `quoted` holds a message of ours: its id, or its `Outgoing.key`
    enclosed: str = ""  # the part of `quoted` that is no quotation, such as an attached mail
    subject: str = ""  # of a mail
    unread: str = ""  # the lines of `text` or `quoted` that are a `stand_in`
    redacted: bool = False  # the adapter has taken a secret of its own out
    album: str = ""  # shared by messages that were sent as one
    edit_of: str = ""  # the id of the message, as first sent, that this replaces
    reply_to: str = ""  # the id of the message that this answers
    reply_to_key: str = ""  # if that is ours: its `Outgoing.key`, or the start of it, where known
    group: bool = False  # others read this chat too
    addressed: bool = True  # False for talk in a group that is not meant for us, which is dropped
    extra: dict[str, Any] = field(default_factory=dict)  # the adapter's own, as JSON
    typed_length: int = 0  # of `text` before it became Markdown, in UTF-16 units; 0 if unknown

    @property
    def digest(self) -> str:
        """Tells whether an edit has changed the text, once that is no longer stored."""
        return hashlib.sha256(self.text.encode(errors="replace")).hexdigest()[:16]

    def to_json(self) -> str:
        values = {**asdict(self), "time": self.time.isoformat()}
        for attachment in values["attachments"]:
            attachment["data"] = base64.b64encode(attachment["data"]).decode()
        return json.dumps(values)

    @staticmethod
    def from_json(text: str) -> "Incoming":
        """Checks no types: the message is acknowledged, so an adapter's slip must not lose it."""
        values = json.loads(text)
        values["chat"] = Chat(**values["chat"])
        values["time"] = datetime.fromisoformat(values["time"])
        values["attachments"] = tuple(
            Attachment(**{**each, "data": base64.b64decode(each["data"])})
            for each in values["attachments"]
        )
        return Incoming(**values)


@dataclass(frozen=True)
class Button:
    """A button beneath a question, or one that opens a cited note."""

    label: str
    data: str  # at most 64 ASCII characters; give it to `Link.press`


# A confirmation says that a capture is on disk, and may be shown quietly. A delivery is not a reply
# to any message: it is a job's result or the like.
Purpose = Literal["reply", "confirmation", "question", "delivery"]


@dataclass(frozen=True)
class Outgoing:
    """A message, or one part of a long one, for an adapter to send."""

    chat: Chat  # its id may be a person's, as in `allow`: then it is their private chat
    text: str  # Markdown within the adapter's limit, valid alone, without secrets
    key: str  # 32 hex digits, the same at each attempt, for platforms that can drop a repeat
    purpose: Purpose = "reply"
    reply_to: str = ""  # the `Incoming.id` that this answers; it may be gone by now
    part: int = 0  # which part of a long message this is, from 0
    buttons: tuple[Button, ...] = ()  # only if the adapter `has_buttons`
    only_confirms: bool = False  # it says where a capture was saved, and nothing more


@dataclass(frozen=True)
class OutgoingFile:
    """A file for an adapter to send."""

    name: str  # with its extension, on one line
    data: bytes = field(repr=False)

    @property
    def media_type(self) -> str:
        kind, packing = mimetypes.guess_type(self.name)
        return kind if kind and not packing else "application/octet-stream"


def stand_in(what: str) -> str:
    """Return the placeholder line for a part of a message that cannot be read."""
    return f"({what}, which vaultos cannot read)"
