"""Parses a Telegram update into an Incoming."""

import mimetypes
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from vaultos.gateway.chat.split import units
from vaultos.gateway.messages import Attachment, Chat, Incoming, stand_in
from vaultos.gateway.platforms.attachments import AttachmentKind
from vaultos.gateway.platforms.common import Json
from vaultos.gateway.platforms.telegram import markup
from vaultos.gateway.platforms.telegram.markup import Span, markdown_link, spans_of, to_markdown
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

# Each field that holds a file, with its kind and the start and extension of its default name.
_FILE_FIELDS: dict[str, tuple[AttachmentKind, str, str]] = {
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
_DESCRIBED_FIELDS = ("location", "venue", "contact", "poll", "checklist", "sticker", "dice")
_UNREADABLE_FIELDS = ("story", "reply_to_story", "game", "invoice", "paid_media", "giveaway")
_KNOWN_FIELDS = (*_FILE_FIELDS, *_DESCRIBED_FIELDS, *_UNREADABLE_FIELDS, "text", "rich_message")
_IGNORED_FILE_FIELDS = ("thumbnail", "cover", "sticker")
# Fields that hold a message's metadata, or one of Telegram's own notices.
_METADATA_FIELD = re.compile(
    r"from|chat|origin|quote|via_bot|external_reply|link_preview_options|pinned_message"
    r"|(sender|receiver|forward|reply|guest|direct|new|left|chat|community|forum|general|users?"
    r"|video_chat|suggested|checklist|poll|giveaway|boost|write|proximity|managed|message)_\w+"
    r"|\w+_(changed|payment)"
)


class UpdateParser:
    """Parses the updates of one bot, which it needs to know in order to find its mentions."""

    def __init__(self, bot: Json, is_confirmation: Callable[[str], bool]) -> None:
        self._is_confirmation = is_confirmation
        self._id, self._name = bot["id"], "@" + bot["username"].lower()
        # The albums that were addressed to us. Only one message of an album has the caption.
        self._albums: deque[str] = deque(maxlen=50)

    def parse(self, update: Json) -> Incoming | None:
        """The update's message. None if no person wrote one, as in a change of title."""
        is_edit = "edited_message" in update
        message = update.get("edited_message") or update.get("message")
        # A message that is sent in the name of a group or a channel could be from anybody.
        if not message or "from" not in message or "sender_chat" in message:
            return None
        if is_edit and "location" in message:  # a live location has moved
            return None
        sent, origin = datetime.fromtimestamp(message["date"], UTC), _original_author(message)
        text, spans = _text_of(message)
        mentions = [] if origin else self._mentions(text, spans)
        words = _join_lines(to_markdown(text, spans, mentions), *_describe(message))
        is_mentioned = bool(mentions)
        if "rich_message" in message and not origin:
            words, count = re.subn(rf"(?i){self._name}\b[,:]? *", "", words)
            is_mentioned = bool(count)
        attachments, parent = _attachments_of(message, sent), _parent_of(message)
        external = message.get("external_reply", {})  # a message of another chat
        command = "" if origin else split_command(words)[0]
        wants_parent_files = not attachments and command in ("note", "ask")
        found = _attachments_of(external or (parent if wants_parent_files else {}), sent)
        # Somebody else's voice note must not count as what the sender said.
        attachments += tuple(replace(f, kind="audio") if f.kind == "voice" else f for f in found)
        quoted = self._quoted_text(message, parent, external)
        if not (words or attachments or is_mentioned):
            return None
        is_group, album = message["chat"]["type"] != "private", message.get("media_group_id", "")
        is_menu_command = command in MENU and "@" not in words.split()[0]
        addressed = not is_group or is_mentioned or is_menu_command or self._is_own(parent)
        if album and addressed:
            self._albums.append(album)
        id = self._id_of(message)
        return Incoming(
            id=f"{id}:{update['update_id']}" if is_edit else id,
            sender=str(message["from"]["id"]),
            chat=chat_of(message),
            text=words or ("" if attachments or quoted else "/start"),
            time=sent,
            sender_name=_name_of(message["from"]),
            attachments=attachments,
            forwarded=origin,
            quoted=quoted,
            quoted_id=self._quoted_id(parent, external),
            unread=_join_lines(*_unreadable_parts(message), *_unreadable_parts(external)),
            album=album,
            edit_of=id if is_edit else "",
            reply_to=self._id_of(parent) if parent else "",
            group=is_group,
            addressed=addressed or album in self._albums,
            typed_length=units(text),
        )

    def _id_of(self, message: Json) -> str:
        """A message's id, joined to the bot's. A new bot counts from 1 again in the same chat."""
        return f"{message['message_id']}@{self._id}"

    def _mentions(self, text: str, spans: Sequence[Span]) -> list[Span]:
        """The spans of the text that mention this bot."""
        mentions = []
        for span in spans:
            word = text[span.start : span.end].lower()
            if span.kind == "bot_command" and word.endswith(self._name):
                mentions.append(span._replace(start=span.end - len(self._name)))
            elif (span.kind, word) == ("mention", self._name) or (
                (span.kind, span.detail) == ("text_mention", str(self._id))
            ):
                rest = text[span.end :]
                mentions.append(span._replace(end=len(text) - len(rest.lstrip(",:").lstrip(" "))))
        return mentions

    def _is_own(self, message: Json) -> bool:
        return bool(message.get("from", {}).get("id") == self._id)

    def _quoted_id(self, parent: Json, external: Json) -> str:
        """The id of the quoted message, if it is ours. One from another chat counts as unknown."""
        if external.get("origin", {}).get("sender_user", {}).get("id") == self._id:
            return "elsewhere"
        return self._id_of(parent) if self._is_own(parent) else ""

    def _quoted_text(self, message: Json, parent: Json, external: Json) -> str:
        text, spans = _text_of(message.get("quote") or parent or external)
        if self._is_own(parent) and self._is_confirmation(full_id(parent)):
            return ""
        author = f"From {_original_author(external) or 'somebody'}" if external else ""
        return _join_lines(author, to_markdown(text, spans), *_describe(parent or external))


def full_id(message: Json) -> str:
    """An id that no other message has. Telegram numbers them anew for each chat and bot."""
    sender, chat = (message.get(key, {}).get("id") for key in ("from", "chat"))
    return f"{chat}:{message.get('message_id')}@{sender}"


def chat_of(message: Json) -> Chat:
    """A message's chat and topic. Outside a topic, its thread id is only a chain of replies."""
    topic = message.get("message_thread_id", "") if message.get("is_topic_message") else ""
    return Chat(str(message["chat"]["id"]), str(topic))


def message_number(id: str) -> int | None:
    """Telegram's own id of a message, from an `Incoming.id`."""
    number = id.partition("@")[0]
    return int(number) if number.isdecimal() else None


def _join_lines(*parts: str) -> str:
    return "\n".join(filter(None, parts)).strip()


def _text_of(message: Json) -> tuple[str, list[Span]]:
    text = message.get("text") or message.get("caption") or ""
    return text, spans_of(text, message.get("entities") or message.get("caption_entities") or ())


def _parent_of(message: Json) -> Json:
    """The message that this one replies to, if any.

    Telegram makes every message in a topic a reply to the one that opened it, which does not count.
    """
    parent: Json = message.get("reply_to_message") or {}
    return {} if "forum_topic_created" in parent else parent


# What a message holds besides its text


def _attachments_of(message: Json, sent: datetime) -> tuple[Attachment, ...]:
    """Every file in a message, at any depth."""
    # For old clients, an animation is repeated as a document, and a live photo's still as a photo.
    is_duplicate = {
        "document": "animation" in message,
        "photo": "photo" in message.get("live_photo", {}),
    }
    fields = (*_FILE_FIELDS, "poll", "rich_message", *_unknown_fields(message))
    held = {field: message[field] for field in fields if field in message}
    files = _files({field: each for field, each in held.items() if not is_duplicate.get(field)}, "")
    label = f"{sent:%Y-%m-%d} {message.get('message_id', '')}".strip()
    found = [_attachment(field, file, label) for field, file in files]
    if card := message.get("contact", {}).get("vcard", "").encode(errors="replace"):
        found.append(Attachment("file", f"Contact {label}.vcf", "", "text/vcard", len(card), card))
    return tuple(found)


def _unreadable_parts(message: Json) -> list[str]:
    """A placeholder line for each part of a message that cannot be read."""
    fields = [field for field in _UNREADABLE_FIELDS if field in message] + _unknown_fields(message)
    kinds = (field.removeprefix("reply_to_").replace("_", " ") for field in fields)
    return [stand_in(f"a Telegram {kind}") for kind in kinds]


def _describe(message: Json) -> Iterator[str]:
    """Lines of Markdown for what is neither text nor a file: a place, a poll and the like."""
    for field in ("rich_message", "game", "invoice", *_unknown_fields(message)):
        if field in message:
            yield markup.block_to_markdown(message[field])
    if location := message.get("location") or message.get("venue", {}).get("location"):
        names = map(message.get("venue", {}).get, ("title", "address"))
        yield markup.location_link(
            location, _one_line(", ".join(filter(None, names))) or "Location"
        )
    if contact := message.get("contact"):
        yield f"Contact: {_name_of(contact)}, {contact['phone_number']}"
    if poll := message.get("poll"):
        yield f"Poll: {_one_line(poll['question'])}"
        yield from (
            _one_line(poll[field]) for field in ("description", "explanation") if field in poll
        )
        yield from (f"- {_one_line(option['text'])}" for option in poll["options"])
    if checklist := message.get("checklist"):
        yield _one_line(checklist["title"])
        for task in checklist["tasks"]:
            yield f"- [{'x' if task.get('completion_date') else ' '}] {_one_line(task['text'])}"
    if sticker := message.get("sticker"):
        yield sticker.get("emoji") or "(a sticker)"
    if dice := message.get("dice"):
        yield f"{dice['emoji']} {dice['value']}"
    for row in message.get("reply_markup", {}).get("inline_keyboard", ()):
        yield from (markup.block_to_markdown(button) for button in row if "url" in button)
    yield from _unreadable_parts(message)


def _original_author(message: Json) -> str:
    """Who wrote a message, as Markdown. Empty if its sender did."""
    if not (origin := message.get("forward_origin") or message.get("origin")):
        return _author_link(message["via_bot"]) if "via_bot" in message else ""
    author = origin.get("sender_user") or origin.get("chat") or origin.get("sender_chat")
    if not author:
        return _one_line(origin.get("sender_user_name", "")) or "somebody"
    signature = _one_line(origin.get("author_signature", ""))
    return _author_link(author, origin.get("message_id")) + (f" ({signature})" if signature else "")


def _name_of(person: Json) -> str:
    names = (person.get(field, "") for field in ("title", "first_name", "last_name"))
    return _one_line(" ".join(names))


def _unknown_fields(message: Json) -> list[str]:
    """The fields that hold a message's content, if it is of a kind that we do not know."""
    if any(field in message for field in _KNOWN_FIELDS):
        return []
    objects = (field for field, value in message.items() if isinstance(value, dict))
    return [field for field in objects if not _METADATA_FIELD.fullmatch(field)]


def _files(value: Any, field: str) -> Iterator[tuple[str, Json]]:
    """Each file, with the name of the field that holds it."""
    if isinstance(value, list):
        if field == "photo" and value:  # in several sizes
            value = [max(value, key=lambda size: size["width"] * size["height"])]
        for each in value:
            yield from _files(each, field)
    elif isinstance(value, dict):
        for name, inner in value.items():
            if name not in _IGNORED_FILE_FIELDS:
                yield from _files(inner, name)
        if "file_id" in value:
            yield field, value


def _attachment(field: str, file: Json, label: str) -> Attachment:
    kind, word, extension = _FILE_FIELDS.get(field, _FILE_FIELDS["document"])
    media_type = file.get("mime_type", "")
    if media_type and media_type != "audio/ogg":  # Obsidian does not play the guess, .oga
        extension = mimetypes.guess_extension(media_type) or extension
    name = file.get("file_name") or f"{word} {label}{extension}"
    kind = "image" if media_type.startswith("image/") else kind
    return Attachment(kind, name, file["file_id"], media_type, file.get("file_size", 0))


def _author_link(author: Json, post: int | None = None) -> str:
    name, username = _name_of(author) or "somebody", author.get("username", "")
    if not re.fullmatch(r"\w+", username):
        return name
    return markdown_link(name, f"https://t.me/{username}" + (f"/{post}" if post else ""))


def _one_line(text: str) -> str:
    return " ".join(text.split())
