"""A Telegram update as the core's Incoming."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from vaultos.gateway.commands import parse
from vaultos.gateway.messages import Chat, Incoming, is_confirmation
from vaultos.gateway.telegram import content
from vaultos.gateway.telegram.api import Json
from vaultos.gateway.telegram.entities import Span, spans_of, to_markdown

# The bot's menu. In a group these need no @name; any other may be meant for another bot.
MENU = {
    "ask": "Ask the agent",
    "note": "Save this in the vault",
    "search": "Search the vault",
    "new": "Start a new conversation",
    "stop": "Stop the agent",
    "undo": "Take back the agent's latest changes",
    "help": "List the commands",
}


class Reader:
    def __init__(self, bot: Json) -> None:
        self._id, self._name = bot["id"], "@" + bot["username"].lower()
        self._albums: deque[str] = deque(maxlen=50)  # only the caption of one names the bot

    def incoming(self, update: Json) -> Incoming | None:
        """None for what is nobody's words, such as a change of title."""
        is_edit = "edited_message" in update
        message = update.get("edited_message") or update.get("message")
        # Whoever writes as a group or a channel could be anybody.
        if not message or "from" not in message or "sender_chat" in message:
            return None
        if is_edit and "location" in message:  # a live one, moving
            return None
        sent, origin = datetime.fromtimestamp(message["date"], UTC), content.origin_of(message)
        text, spans = _text_of(message)
        calls = [] if origin else self._calls(text, spans)
        words = _lines(to_markdown(text, spans, calls), *content.described(message))
        is_called = bool(calls)
        if "rich_message" in message and not origin:
            words, count = re.subn(rf"(?i){self._name}\b[,:]? *", "", words)
            is_called = bool(count)
        attachments, answered = content.attachments_of(message, sent), _answered(message)
        elsewhere = message.get("external_reply", {})  # a message of another chat
        command = "" if origin else parse(words)[0]
        is_wanted = not attachments and command in ("note", "ask")
        found = content.attachments_of(elsewhere or (answered if is_wanted else {}), sent)
        # Another's voice must not count as what the sender said.
        attachments += tuple(replace(f, kind="audio") if f.kind == "voice" else f for f in found)
        quoted = self._quoted(message, answered, elsewhere)
        if not (words or attachments or is_called):
            return None
        is_group, album = message["chat"]["type"] != "private", message.get("media_group_id", "")
        is_bare = command in MENU and "@" not in words.split()[0]
        addressed = not is_group or is_called or is_bare or self._is_own(answered)
        if album and addressed:
            self._albums.append(album)
        id = self._id_of(message)
        return Incoming(
            id=f"{id}:{update['update_id']}" if is_edit else id,
            sender=str(message["from"]["id"]),
            chat=chat_of(message),
            text=words or ("" if attachments or quoted else "/start"),
            time=sent,
            sender_name=content.name_of(message["from"]),
            attachments=attachments,
            forwarded=origin,
            quoted=quoted,
            unread=_lines(*content.unread(message), *content.unread(elsewhere)),
            album=album,
            edit_of=id if is_edit else "",
            reply_to=self._id_of(answered) if answered else "",
            group=is_group,
            addressed=addressed or album in self._albums,
        )

    def _id_of(self, message: Json) -> str:
        """With the bot's, as a new bot counts from 1 again in a chat of the same id."""
        return f"{message['message_id']}@{self._id}"

    def _calls(self, text: str, spans: Sequence[Span]) -> list[Span]:
        """The stretches of text that name this bot."""
        calls = []
        for span in spans:
            word = text[span.start : span.end].lower()
            if span.kind == "bot_command" and word.endswith(self._name):
                calls.append(span._replace(start=span.end - len(self._name)))
            elif (span.kind, word) == ("mention", self._name) or (
                (span.kind, span.detail) == ("text_mention", str(self._id))
            ):
                rest = text[span.end :]
                calls.append(span._replace(end=len(text) - len(rest.lstrip(",:").lstrip(" "))))
        return calls

    def _is_own(self, message: Json) -> bool:
        return bool(message.get("from", {}).get("id") == self._id)

    def _quoted(self, message: Json, answered: Json, elsewhere: Json) -> str:
        text, spans = _text_of(message.get("quote") or answered or elsewhere)
        if self._is_own(answered) and is_confirmation(text):
            return ""
        author = f"From {content.origin_of(elsewhere) or 'somebody'}" if elsewhere else ""
        return _lines(author, to_markdown(text, spans), *content.described(answered or elsewhere))


def chat_of(message: Json) -> Chat:
    """Outside a topic, `message_thread_id` only names a chain of replies."""
    topic = message.get("message_thread_id", "") if message.get("is_topic_message") else ""
    return Chat(str(message["chat"]["id"]), str(topic))


def message_number(id: str) -> int | None:
    """Telegram's own id, from an `Incoming.id`."""
    number = id.partition("@")[0]
    return int(number) if number.isdecimal() else None


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts)).strip()


def _text_of(message: Json) -> tuple[str, list[Span]]:
    text = message.get("text") or message.get("caption") or ""
    return text, spans_of(text, message.get("entities") or message.get("caption_entities") or ())


def _answered(message: Json) -> Json:
    """Every message in a topic answers the one that opened it, which is no reply."""
    answered: Json = message.get("reply_to_message") or {}
    return {} if "forum_topic_created" in answered else answered
