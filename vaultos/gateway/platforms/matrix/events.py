"""Parses a Matrix room's events into Incoming messages."""

import mimetypes
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import UTC, datetime
from html import unescape
from urllib.parse import unquote

from vaultos.gateway.messages import Attachment, Chat, Incoming
from vaultos.gateway.platforms.attachments import AttachmentKind
from vaultos.gateway.platforms.common import Json
from vaultos.gateway.platforms.matrix.rooms import Room
from vaultos.gateway.platforms.text import map_url

KEY_FIELD = "vaultos.key"  # in each event of ours, to tell which message a reply answers

_FILE_KINDS: dict[str, AttachmentKind] = {
    "m.image": "image",
    "m.audio": "audio",
    "m.video": "video",
    "m.file": "file",
}
_MENTION_LINK = re.compile(r"""<a href=["']https://matrix\.to/#/([^"'?]+)[^>]*>([^<]*)</a>""")
_LINK = re.compile(r"""<a href=["'](?!https://matrix\.to/)(https?://[^"'\s]+)[^>]*>([^<]*)""")
_REPLY_FALLBACK = re.compile(r"\A> (?:\* )?<@.*\n(?:>.*\n)*\n")

EventLookup = Callable[[str], Awaitable[Json]]  # fetches another event of the room by its id


async def parse_event(event: Json, room: Room, me: str, lookup: EventLookup) -> Incoming | None:
    """A room's event as an Incoming. None for a bot's notice or a removed message."""
    original, content, relation = event, event["content"], _relation(event)
    if is_edit := relation.get("rel_type") == "m.replace":
        original, content = await lookup(relation["event_id"]), content["m.new_content"]
        if original.get("sender") != event["sender"]:  # servers do not check that
            return None
        relation = _relation(original)
    if content.get("msgtype") in (None, "m.notice"):
        return None
    thread = relation["event_id"] if relation.get("rel_type") == "m.thread" else ""
    reply_to = relation.get("m.in_reply_to", {}).get("event_id", "")
    # For old clients, a message in a thread also poses as a reply to the latest one there. That is
    # ignored, unless the latest is the thread's first message, which is worth quoting.
    if thread and relation.get("is_falling_back") and reply_to != thread:
        reply_to = ""
    parent = await lookup(reply_to) if reply_to else {}
    # Such a fallback is not a message that the sender chose to answer.
    is_to_us, is_chosen = parent.get("sender") == me, not relation.get("is_falling_back")
    is_group = bool(room.others - {event["sender"]})
    text, is_mentioned = _without_mention(_text_of(content), content, room, me, is_group)
    message = Incoming(
        event["event_id"],
        event["sender"],
        Chat(room.id, _valid_text(thread)),
        text,
        datetime.fromtimestamp(original["origin_server_ts"] / 1000, UTC),
        attachments=_attachments(content),
        quoted=_quoted_text(parent),
        quoted_id=_valid_text(reply_to) if is_to_us else "",
        reply_to=_valid_text(reply_to),
        reply_to_key=parent["content"].get(KEY_FIELD, "") if is_to_us and is_chosen else "",
        group=is_group,
        addressed=not is_group or is_mentioned or is_to_us,
    )
    return replace(message, edit_of=original["event_id"]) if is_edit else message


def _relation(event: Json) -> Json:
    return dict(event["content"].get("m.relates_to") or {})


def _text_of(content: Json) -> str:
    """The text of a message. Its `body` is the Markdown as it was typed."""
    body = _valid_text(content.get("body", ""))
    if content.get("msgtype") in _FILE_KINDS and content.get("filename") in (None, "", body):
        return ""  # the body is the file's name, not a caption
    if location := re.match(r"geo:(-?[\d.]+),(-?[\d.]+)", str(content.get("geo_uri"))):
        return f"{body}\n{map_url(*location.groups())}"
    if "m.in_reply_to" in content.get("m.relates_to", {}):
        body = _REPLY_FALLBACK.sub("", body)
    # A client with a visual editor leaves a link's address out of the body.
    html = _valid_text(content.get("formatted_body") or "").rpartition("</mx-reply>")[2]
    links = (map(unescape, found) for found in _LINK.findall(html))
    missing = (url for url, name in links if url not in body and not url.endswith(f"/{name}"))
    return "\n".join([body, *missing])


def _quoted_text(event: Json) -> str:
    content = event.get("content", {})
    edit = event.get("unsigned", {}).get("m.relations", {}).get("m.replace", {})
    try:
        content = edit.get("content", {}).get("m.new_content", content)
        words = _text_of(content) or _valid_text(content.get("body", ""))
    except (TypeError, AttributeError):  # anybody in the room may have written it
        return ""
    return f"{event['sender']}: {words}" if words else ""


def _without_mention(
    text: str, content: Json, room: Room, me: str, is_group: bool
) -> tuple[str, bool]:
    """The text without a mention of us at its start, and whether it mentions us anywhere."""
    html = _valid_text(content.get("formatted_body") or "").rpartition("</mx-reply>")[2]
    mentions = [unescape(name) for id, name in _MENTION_LINK.findall(html) if unquote(id) == me]
    listed = me in (content.get("m.mentions") or {}).get("user_ids", ())
    names = [name for name in (room.own_name, me[1:].partition(":")[0]) if name]
    # A bare name is an ordinary word, unless it is marked as a mention or as a greeting.
    forms = [
        rf"\[[^\]\n]*\]\(https://matrix\.to/#/{re.escape(me)}\)",
        *(rf"{re.escape(name)}(?![\w.-]*\w)" for name in (me, *filter(None, mentions))),
        *(rf"@?{re.escape(name)}(?=[:,]\s)" for name in names if is_group),
        *(rf"@{re.escape(name)}(?!\S)" for name in names),
    ]
    opening = re.match(rf"\s*(?:{'|'.join(forms)})[:,]?\s*", text, re.IGNORECASE)
    is_mentioned = (
        opening or mentions or listed or re.search(rf"{re.escape(me)}(?![\w.-]*\w)", text)
    )
    return (text[opening.end() :] if opening else "") or text, bool(is_mentioned)


def _attachments(content: Json) -> tuple[Attachment, ...]:
    if items := content.get("itemtypes"):  # a gallery
        return sum((_attachments({**each, "msgtype": each["itemtype"]}) for each in items), ())
    if not (kind := _FILE_KINDS.get(content["msgtype"], "file" if "url" in content else None)):
        return ()
    info = content.get("info") or {}
    media_type, size = str(info.get("mimetype") or ""), info.get("size")
    name = _valid_text(content.get("filename") or content.get("body") or "Attachment")
    if "." not in name:
        is_ogg = media_type.startswith("audio/ogg")  # Obsidian does not play the guess, .oga
        name += ".ogg" if is_ogg else mimetypes.guess_extension(media_type) or ".bin"
    is_voice = "org.matrix.msc3245.voice" in content
    # A file without a `url` is encrypted. `fetch` reports that.
    about = (
        _valid_text(content.get("url") or "none"),
        media_type,
        size if type(size) is int else 0,
    )
    return (Attachment("voice" if is_voice else kind, name, *about),)


def _valid_text(value: str) -> str:
    """The string with any lone surrogate replaced. Anything else raises AttributeError."""
    return value.encode(errors="replace").decode()
