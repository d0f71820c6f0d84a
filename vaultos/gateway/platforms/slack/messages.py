"""Parses a Slack message into an Incoming."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from vaultos.gateway.adapter import Link, Undeliverable
from vaultos.gateway.messages import Attachment, Chat, Incoming
from vaultos.gateway.platforms.attachments import kind_of
from vaultos.gateway.platforms.common import Json, skip_malformed
from vaultos.gateway.platforms.feed import Revision
from vaultos.gateway.platforms.slack.api import SlackApi
from vaultos.gateway.platforms.slack.markup import MENTION, to_markdown
from vaultos.gateway.platforms.text import markdown_table, plain_name, texts_in, without_mention

_MESSAGE_SUBTYPES = (
    None,
    "file_share",
    "thread_broadcast",
    "me_message",
)  # other subtypes are notices
_LINK_FIELDS = {"is_share", "from_url", "original_url", "app_unfurl_url"}
_MAX_NAMES = 20  # that are looked up for one text


class MessageParser:
    """Parses the messages of one bot, and looks up the names and threads that they refer to."""

    def __init__(self, link: Link, api: SlackApi, bot: str) -> None:
        self._link, self._api, self._bot = link, api, bot
        self._names: dict[str, str] = {}

    async def parse_event(self, event: Json) -> Revision | None:
        """The new or edited message in a `message` event. None if there is none for us."""
        with skip_malformed(self._link):
            where = (event["channel"], event["channel_type"] != "im")
            if event.get("subtype") != "message_changed":
                return await self.parse_message(event, *where)
            new, old = event["message"], event.get("previous_message", {})
            # This event also comes for a link's preview, and for each reply in a message's thread.
            if "edited" in new and new.get("text") != old.get("text"):
                # The event's time is more precise than the message's own.
                return await self.parse_message({**new, "edited": {"ts": event["ts"]}}, *where)
        return None

    async def parse_message(self, message: Json, channel: str, is_group: bool) -> Revision | None:
        """The message as it now stands. None unless a person wrote it to us."""
        with skip_malformed(self._link):
            if self._is_for_us(message, is_group):
                edited = float(message.get("edited", {}).get("ts", 0))
                return Revision(await self._incoming(message, channel, is_group), edited)
        return None

    def _is_for_us(self, message: Json, is_group: bool) -> bool:
        is_person = message.get("user") not in (None, self._bot, "USLACKBOT")
        if (
            not is_person
            or message.get("bot_id")
            or message.get("subtype") not in _MESSAGE_SUBTYPES
        ):
            return False
        return not is_group or f"<@{self._bot}" in message.get("text", "")

    async def _incoming(self, message: Json, channel: str, is_group: bool) -> Incoming:
        id, sender, thread = message["ts"], message["user"], message.get("thread_ts", "")
        is_reply = thread not in ("", id)
        fields: Json = {
            "id": id,
            "sender": sender,
            # In a channel, the answer opens a thread.
            "chat": Chat(channel, thread if is_reply else id if is_group else ""),
            "time": datetime.fromtimestamp(float(id), UTC),
            "sender_name": await self._name(sender),
            "group": is_group,
        }
        if not self._link.allows(sender):  # a stranger's words cause no look-up
            return Incoming(**fields)
        shares = [each for each in message.get("attachments", ()) if each.get("is_share")]
        # Somebody else's voice clip must not count as what the sender said.
        shared = [{**file, "subtype": ""} for share in shares for file in _files(share)]
        files = (file for file in (*_files(message), *shared) if not file.get("is_external"))
        attachments, text = tuple(map(_attachment, files)), await self._text(message)
        quoted = "\n\n".join([await self._text(share) for share in shares]).strip()
        if shares and not text:
            author = plain_name(shares[0].get("author_name", "")) or "somebody on Slack"
            return Incoming(**fields, text=quoted, forwarded=author, attachments=attachments)
        if (
            is_reply
            and not quoted
            and (first := await self._thread_start(channel, thread, is_group))
        ):
            quoted = await self._text(first)
            fields["quoted_id"] = thread if first.get("user") == self._bot else ""
        text = text or ("" if attachments or quoted else "/start")
        return Incoming(**fields, text=text, quoted=quoted, attachments=attachments)

    async def _thread_start(self, channel: str, thread: str, is_group: bool) -> Json:
        """A thread's first message. Empty if this conversation has seen it."""
        if self._link.is_confirmation(f"{channel}:{thread}"):
            return {}
        with suppress(Undeliverable):
            found = await self._api.get(
                "conversations.replies", channel=channel, ts=thread, limit=1
            )
            first: Json = found["messages"][0]
            was_received = (
                is_group and self._is_for_us(first, True) and self._link.allows(first["user"])
            )
            if not was_received and self._bot not in first.get("reply_users", ()):
                return first
        return {}

    async def _text(self, message: Json) -> str:
        text = without_mention(message.get("text", ""), rf"<@{self._bot}(?:\|[^<>]*)?>")
        names = {id: await self._name(id) for id in MENTION.findall(text)[:_MAX_NAMES]}
        return await asyncio.to_thread(_render, message, text, names)

    async def _name(self, id: str) -> str:
        """The name of a person or a channel. Empty if Slack will not say."""
        if id not in self._names:
            name = ""
            with suppress(Undeliverable):
                if id.startswith(("U", "W")):
                    person = (await self._api.get("users.info", user=id))["user"]
                    name = person.get("profile", {}).get("display_name") or person.get("real_name")
                else:
                    channel = (await self._api.get("conversations.info", channel=id))["channel"]
                    name = channel.get("name", "")
            self._names[id] = plain_name(name or "")
        return self._names[id]


def _render(message: Json, text: str, names: dict[str, str]) -> str:
    """A message as Markdown: `text`, then its other blocks, then links to its external files."""
    links = [file["url_private"] for file in _files(message) if file.get("is_external")]
    parts = (to_markdown(each, names) for each in (text, *_block_texts(message)))
    return "\n".join([*parts, *links]).strip()


def _files(message: Json) -> list[Json]:
    return [file for file in message.get("files", ()) if file.get("mode") != "tombstone"]


def _block_texts(message: Json) -> Iterator[str]:
    """The text of tables and of apps' blocks, which a message's `text` leaves out."""
    shared = (each.get("message", {}) for each in message.get("message_blocks", ()))
    # An attachment with an address is a link's preview, or a share.
    pasted = (each for each in message.get("attachments", ()) if not _LINK_FIELDS & each.keys())
    for holder in (*pasted, *shared) if "message_blocks" in message else (message, *pasted):
        for block in holder.get("blocks", ()):
            if block.get("type") == "table":
                rows = ((" ".join(texts_in(cell)) for cell in row) for row in block["rows"])
                yield "\n" + markdown_table(rows)
            elif block.get("type") != "rich_text" or not message.get("text"):
                yield from (w for w in texts_in(block) if w not in message.get("text", ""))


def _attachment(file: Json) -> Attachment:
    media_type = file.get("mimetype", "")
    kind = kind_of(media_type, file.get("subtype") == "slack_audio")
    name = file.get("name") or file["id"]
    return Attachment(kind, name, file["id"], media_type, file.get("size", 0))
