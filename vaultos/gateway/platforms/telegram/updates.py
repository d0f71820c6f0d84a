"""A Telegram update as the core's Incoming."""

import mimetypes
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal

from vaultos.gateway.messages import Attachment, Chat, Incoming, stand_in
from vaultos.gateway.platforms.telegram import markup
from vaultos.gateway.platforms.telegram.api import Json
from vaultos.gateway.platforms.telegram.markup import Span, link, spans_of, to_markdown
from vaultos.runtime.commands.table import split_command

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

_Kind = Literal["image", "voice", "audio", "video", "file"]

_FILES: dict[str, tuple[_Kind, str, str]] = {
    "photo": ("image", "Photo", ".jpg"),
    "live_photo": ("video", "Live photo", ".mp4"),
    "voice": ("voice", "Voice", ".ogg"),
    "voice_note": ("voice", "Voice", ".ogg"),
    "video_note": ("voice", "Video", ".mp4"),
    "audio": ("audio", "Audio", ".mp3"),
    "animation": ("video", "Animation", ".mp4"),
    "video": ("video", "Video", ".mp4"),
    "document": ("file", "Document", ""),
}
_DESCRIBED = ("location", "venue", "contact", "poll", "checklist", "sticker", "dice")
_UNREADABLE = ("story", "reply_to_story", "game", "invoice", "paid_media", "giveaway")
_KNOWN = (*_FILES, *_DESCRIBED, *_UNREADABLE, "text", "rich_message")
_NO_FILES = ("thumbnail", "cover", "sticker")
# Fields that are about a message, and those of Telegram's own notices.
_NOT_CONTENT = re.compile(
    r"from|chat|origin|quote|via_bot|external_reply|link_preview_options|pinned_message"
    r"|(sender|receiver|forward|reply|guest|direct|new|left|chat|community|forum|general|users?"
    r"|video_chat|suggested|checklist|poll|giveaway|boost|write|proximity|managed|message)_\w+"
    r"|\w+_(changed|payment)"
)


class Reader:
    def __init__(self, bot: Json, is_confirmation: Callable[[str], bool]) -> None:
        self._is_confirmation = is_confirmation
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
        sent, origin = datetime.fromtimestamp(message["date"], UTC), origin_of(message)
        text, spans = _text_of(message)
        calls = [] if origin else self._calls(text, spans)
        words = _lines(to_markdown(text, spans, calls), *described(message))
        is_called = bool(calls)
        if "rich_message" in message and not origin:
            words, count = re.subn(rf"(?i){self._name}\b[,:]? *", "", words)
            is_called = bool(count)
        attachments, answered = attachments_of(message, sent), _answered(message)
        elsewhere = message.get("external_reply", {})  # a message of another chat
        command = "" if origin else split_command(words)[0]
        is_wanted = not attachments and command in ("note", "ask")
        found = attachments_of(elsewhere or (answered if is_wanted else {}), sent)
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
            sender_name=name_of(message["from"]),
            attachments=attachments,
            forwarded=origin,
            quoted=quoted,
            unread=_lines(*unread(message), *unread(elsewhere)),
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
        if self._is_own(answered) and self._is_confirmation(full_id(answered)):
            return ""
        author = f"From {origin_of(elsewhere) or 'somebody'}" if elsewhere else ""
        return _lines(author, to_markdown(text, spans), *described(answered or elsewhere))


def full_id(message: Json) -> str:
    """An id that no other message has. Telegram numbers them anew for each chat and bot."""
    sender, chat = (message.get(key, {}).get("id") for key in ("from", "chat"))
    return f"{sender}:{chat}:{message.get('message_id')}"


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


# What a Telegram message holds besides its text: files, places, polls, and who wrote it.


def attachments_of(message: Json, sent: datetime) -> tuple[Attachment, ...]:
    """Every file in it, at any depth."""
    # For old clients' sake, an animation is a document too, and a live photo's picture a photo.
    is_twice = {
        "document": "animation" in message,
        "photo": "photo" in message.get("live_photo", {}),
    }
    fields = (*_FILES, "poll", "rich_message", *_unknown(message))
    held = {field: message[field] for field in fields if field in message}
    files = _files({field: each for field, each in held.items() if not is_twice.get(field)}, "")
    label = f"{sent:%Y-%m-%d} {message.get('message_id', '')}".strip()
    found = [_attachment(field, file, label) for field, file in files]
    if card := message.get("contact", {}).get("vcard", "").encode(errors="replace"):
        found.append(Attachment("file", f"Contact {label}.vcf", "", "text/vcard", len(card), card))
    return tuple(found)


def unread(message: Json) -> list[str]:
    """A stand-in for each part that cannot be had."""
    fields = [field for field in _UNREADABLE if field in message] + _unknown(message)
    kinds = (field.removeprefix("reply_to_").replace("_", " ") for field in fields)
    return [stand_in(f"a Telegram {kind}") for kind in kinds]


def described(message: Json) -> Iterator[str]:
    """As lines of Markdown."""
    for field in ("rich_message", "game", "invoice", *_unknown(message)):
        if field in message:
            yield markup.markdown(message[field])
    if place := message.get("location") or message.get("venue", {}).get("location"):
        names = map(message.get("venue", {}).get, ("title", "address"))
        yield markup.place(place, _line(", ".join(filter(None, names))) or "Location")
    if contact := message.get("contact"):
        yield f"Contact: {name_of(contact)}, {contact['phone_number']}"
    if poll := message.get("poll"):
        yield f"Poll: {_line(poll['question'])}"
        yield from (_line(poll[field]) for field in ("description", "explanation") if field in poll)
        yield from (f"- {_line(option['text'])}" for option in poll["options"])
    if checklist := message.get("checklist"):
        yield _line(checklist["title"])
        for task in checklist["tasks"]:
            yield f"- [{'x' if task.get('completion_date') else ' '}] {_line(task['text'])}"
    if sticker := message.get("sticker"):
        yield sticker.get("emoji") or "(a sticker)"
    if dice := message.get("dice"):
        yield f"{dice['emoji']} {dice['value']}"
    for row in message.get("reply_markup", {}).get("inline_keyboard", ()):
        yield from (markup.markdown(button) for button in row if "url" in button)
    yield from unread(message)


def origin_of(message: Json) -> str:
    """Who wrote it, as Markdown; empty if the sender did."""
    if not (origin := message.get("forward_origin") or message.get("origin")):
        return _named(message["via_bot"]) if "via_bot" in message else ""
    author = origin.get("sender_user") or origin.get("chat") or origin.get("sender_chat")
    if not author:
        return _line(origin.get("sender_user_name", "")) or "somebody"
    signature = _line(origin.get("author_signature", ""))
    return _named(author, origin.get("message_id")) + (f" ({signature})" if signature else "")


def name_of(person: Json) -> str:
    names = (person.get(field, "") for field in ("title", "first_name", "last_name"))
    return _line(" ".join(names))


def _unknown(message: Json) -> list[str]:
    """The fields that hold its content, if that is of a kind that came after this code."""
    if any(field in message for field in _KNOWN):
        return []
    objects = (field for field, value in message.items() if isinstance(value, dict))
    return [field for field in objects if not _NOT_CONTENT.fullmatch(field)]


def _files(value: Any, field: str) -> Iterator[tuple[str, Json]]:
    """Each file, with the name of the field that holds it."""
    if isinstance(value, list):
        if field == "photo" and value:  # in several sizes
            value = [max(value, key=lambda size: size["width"] * size["height"])]
        for each in value:
            yield from _files(each, field)
    elif isinstance(value, dict):
        for name, inner in value.items():
            if name not in _NO_FILES:
                yield from _files(inner, name)
        if "file_id" in value:
            yield field, value


def _attachment(field: str, file: Json, label: str) -> Attachment:
    kind, word, extension = _FILES.get(field, _FILES["document"])
    media_type = file.get("mime_type", "")
    if media_type and media_type != "audio/ogg":  # whose guess, .oga, Obsidian does not play
        extension = mimetypes.guess_extension(media_type) or extension
    name = file.get("file_name") or f"{word} {label}{extension}"
    kind = "image" if media_type.startswith("image/") else kind
    return Attachment(kind, name, file["file_id"], media_type, file.get("file_size", 0))


def _named(author: Json, post: int | None = None) -> str:
    name, username = name_of(author) or "somebody", author.get("username", "")
    if not re.fullmatch(r"\w+", username):
        return name
    return link(name, f"https://t.me/{username}" + (f"/{post}" if post else ""))


def _line(text: str) -> str:
    return " ".join(text.split())
