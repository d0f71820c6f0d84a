"""A Slack message as the core's Incoming."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from vaultos.gateway.adapter import Link, Undeliverable
from vaultos.gateway.messages import Attachment, Chat, Incoming
from vaultos.gateway.platforms import blocks
from vaultos.gateway.platforms.slack.api import Api
from vaultos.gateway.platforms.slack.markup import MENTION, to_markdown
from vaultos.gateway.platforms.team import (
    Json,
    Version,
    kind_of,
    plain_name,
    unless_malformed,
    without_call,
)

_SAID = (None, "file_share", "thread_broadcast", "me_message")  # other subtypes are notices
_POINTERS = {"is_share", "from_url", "original_url", "app_unfurl_url"}
_MOST_NAMES = 20  # that are looked up for one text


class Reader:
    def __init__(self, link: Link, api: Api, bot: str) -> None:
        self._link, self._api, self._bot = link, api, bot
        self._names: dict[str, str] = {}

    async def of_event(self, event: Json) -> Version | None:
        with unless_malformed(self._link):
            place = (event["channel"], event["channel_type"] != "im")
            if event.get("subtype") != "message_changed":
                return await self.of_message(event, *place)
            new, old = event["message"], event.get("previous_message", {})
            # It also comes for a link's preview, and for each reply in a message's thread.
            if "edited" in new and new.get("text") != old.get("text"):
                # The event's time is finer than the message's own.
                return await self.of_message({**new, "edited": {"ts": event["ts"]}}, *place)
        return None

    async def of_message(self, message: Json, channel: str, is_group: bool) -> Version | None:
        """None for what is not a person's words to us."""
        with unless_malformed(self._link):
            if self._is_for_us(message, is_group):
                edited = float(message.get("edited", {}).get("ts", 0))
                return Version(await self._incoming(message, channel, is_group), edited)
        return None

    def _is_for_us(self, message: Json, is_group: bool) -> bool:
        is_person = message.get("user") not in (None, self._bot, "USLACKBOT")
        if not is_person or message.get("bot_id") or message.get("subtype") not in _SAID:
            return False
        return not is_group or f"<@{self._bot}" in message.get("text", "")

    async def _incoming(self, message: Json, channel: str, is_group: bool) -> Incoming:
        id, sender, thread = message["ts"], message["user"], message.get("thread_ts", "")
        is_reply = thread not in ("", id)
        about: Json = {
            "id": id,
            "sender": sender,
            # In a channel, the answer opens a thread.
            "chat": Chat(channel, thread if is_reply else id if is_group else ""),
            "time": datetime.fromtimestamp(float(id), UTC),
            "sender_name": await self._name(sender),
            "group": is_group,
        }
        if not self._link.allows(sender):  # a stranger's words cause no look-up
            return Incoming(**about)
        shares = [each for each in message.get("attachments", ()) if each.get("is_share")]
        # Another's voice must not count as what the sender said.
        shared = [{**file, "subtype": ""} for share in shares for file in _files(share)]
        files = (file for file in (*_files(message), *shared) if not file.get("is_external"))
        attachments, text = tuple(map(_attachment, files)), await self._text(message)
        quoted = "\n\n".join([await self._text(share) for share in shares]).strip()
        if shares and not text:
            author = plain_name(shares[0].get("author_name", "")) or "somebody on Slack"
            return Incoming(**about, text=quoted, forwarded=author, attachments=attachments)
        if is_reply and not quoted:
            quoted = await self._opening(channel, thread, is_group)
        text = text or ("" if attachments or quoted else "/start")
        return Incoming(**about, text=text, quoted=quoted, attachments=attachments)

    async def _opening(self, channel: str, thread: str, is_group: bool) -> str:
        """The first message of a thread, unless this conversation has had it."""
        if self._link.is_confirmation(f"{channel}:{thread}"):
            return ""
        with suppress(Undeliverable):
            found = await self._api.get(
                "conversations.replies", channel=channel, ts=thread, limit=1
            )
            first = found["messages"][0]
            has_had = is_group and self._is_for_us(first, True) and self._link.allows(first["user"])
            if not has_had and self._bot not in first.get("reply_users", ()):
                return await self._text(first)
        return ""

    async def _text(self, message: Json) -> str:
        text = without_call(message.get("text", ""), rf"<@{self._bot}(?:\|[^<>]*)?>")
        names = {id: await self._name(id) for id in MENTION.findall(text)[:_MOST_NAMES]}
        links = [file["url_private"] for file in _files(message) if file.get("is_external")]
        beyond = (to_markdown(each, names) for each in _beyond_text(message))
        return "\n".join([to_markdown(text, names), *beyond, *links]).strip()

    async def _name(self, id: str) -> str:
        """Of a person or a channel. Empty if Slack will not say."""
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


def _files(message: Json) -> list[Json]:
    return [file for file in message.get("files", ()) if file.get("mode") != "tombstone"]


def _beyond_text(message: Json) -> Iterator[str]:
    """The words of tables, and of the blocks in which apps write. `text` holds only rich text."""
    shared = (each.get("message", {}) for each in message.get("message_blocks", ()))
    # An attachment with an address is a link's preview, or a share.
    pasted = (each for each in message.get("attachments", ()) if not _POINTERS & each.keys())
    for holder in (*pasted, *shared) if "message_blocks" in message else (message, *pasted):
        for block in holder.get("blocks", ()):
            if block.get("type") == "table":
                rows = ((" ".join(blocks.words_in(cell)) for cell in row) for row in block["rows"])
                yield "\n" + blocks.table(rows)
            elif block.get("type") != "rich_text" or not message.get("text"):
                yield from (w for w in blocks.words_in(block) if w not in message.get("text", ""))


def _attachment(file: Json) -> Attachment:
    media_type = file.get("mimetype", "")
    kind = kind_of(media_type, file.get("subtype") == "slack_audio")
    name = file.get("name") or file["id"]
    return Attachment(kind, name, file["id"], media_type, file.get("size", 0))
