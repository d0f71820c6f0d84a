"""What a Telegram message holds besides its text: files, places, polls, and who wrote it."""

import mimetypes
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from vaultos.gateway.messages import Attachment, stand_in
from vaultos.gateway.telegram import rich
from vaultos.gateway.telegram.api import Json
from vaultos.gateway.telegram.entities import link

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
            yield rich.markdown(message[field])
    if place := message.get("location") or message.get("venue", {}).get("location"):
        names = map(message.get("venue", {}).get, ("title", "address"))
        yield rich.place(place, _line(", ".join(filter(None, names))) or "Location")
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
        yield from (rich.markdown(button) for button in row if "url" in button)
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
