"""A room's event as a message for the core."""

import mimetypes
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import UTC, datetime
from html import unescape
from typing import Literal
from urllib.parse import unquote

from vaultos.gateway.matrix.api import Json
from vaultos.gateway.matrix.rooms import Room
from vaultos.gateway.messages import Attachment, Chat, Incoming

MEDIA = re.compile(r"mxc://([\w.:\[\]-]+)/([\w-]+)", re.ASCII)
KEY_FIELD = "vaultos.key"  # in what we send, so that a reply tells which message it answers

_FILES: dict[str, Literal["image", "audio", "video", "file"]] = {
    "m.image": "image",
    "m.audio": "audio",
    "m.video": "video",
    "m.file": "file",
}
_PILL = re.compile(r"""<a href=["']https://matrix\.to/#/([^"'?]+)[^>]*>([^<]*)</a>""")
_LINK = re.compile(r"""<a href=["'](?!https://matrix\.to/)(https?://[^"'\s]+)[^>]*>([^<]*)""")
_OLD_REPLY = re.compile(r"\A> (?:\* )?<@.*\n(?:>.*\n)*\n")

Lookup = Callable[[str], Awaitable[Json]]  # another event of the room, by its id


async def incoming(event: Json, room: Room, me: str, lookup: Lookup) -> Incoming | None:
    """None for what is not to be answered: a bot's notice, or what has been removed."""
    first, content, relation = event, event["content"], _relation(event)
    if is_edit := relation.get("rel_type") == "m.replace":
        first, content = await lookup(relation["event_id"]), content["m.new_content"]
        if first.get("sender") != event["sender"]:  # servers do not check that
            return None
        relation = _relation(first)
    if content.get("msgtype") in (None, "m.notice"):
        return None
    thread = relation["event_id"] if relation.get("rel_type") == "m.thread" else ""
    answered = relation.get("m.in_reply_to", {}).get("event_id", "")
    # In a thread, clients name the latest message too. Only the thread's start is news.
    if thread and relation.get("is_falling_back") and answered != thread:
        answered = ""
    earlier = await lookup(answered) if answered else {}
    # The start of a thread is named for old clients' sake, and is not what was chosen to answer.
    is_to_us, is_chosen = earlier.get("sender") == me, not relation.get("is_falling_back")
    is_group = bool(room.others - {event["sender"]})
    text, is_named = _without_mention(_words(content), content, room, me, is_group)
    message = Incoming(
        event["event_id"],
        event["sender"],
        Chat(room.id, _text(thread)),
        text,
        datetime.fromtimestamp(first["origin_server_ts"] / 1000, UTC),
        attachments=_attachments(content),
        quoted=_quotation(earlier),
        reply_to=_text(answered),
        reply_to_key=earlier["content"].get(KEY_FIELD, "") if is_to_us and is_chosen else "",
        group=is_group,
        addressed=not is_group or is_named or is_to_us,
    )
    return replace(message, edit_of=first["event_id"]) if is_edit else message


def _relation(event: Json) -> Json:
    return dict(event["content"].get("m.relates_to") or {})


def _words(content: Json) -> str:
    """`body` is the Markdown as it was typed."""
    body = _text(content.get("body", ""))
    if content.get("msgtype") in _FILES and content.get("filename") in (None, "", body):
        return ""  # it is the file's name, and no caption
    if place := re.match(r"geo:(-?[\d.]+),(-?[\d.]+)", str(content.get("geo_uri"))):
        north, east = place.groups()
        return f"{body}\nhttps://www.openstreetmap.org/?mlat={north}&mlon={east}&zoom=16"
    if "m.in_reply_to" in content.get("m.relates_to", {}):
        body = _OLD_REPLY.sub("", body)
    # A client with a visual editor leaves a link's address out of the body.
    html = _text(content.get("formatted_body") or "").rpartition("</mx-reply>")[2]
    links = (map(unescape, found) for found in _LINK.findall(html))
    lacking = (url for url, name in links if url not in body and not url.endswith(f"/{name}"))
    return "\n".join([body, *lacking])


def _quotation(event: Json) -> str:
    content = event.get("content", {})
    edit = event.get("unsigned", {}).get("m.relations", {}).get("m.replace", {})
    try:
        content = edit.get("content", {}).get("m.new_content", content)
        words = _words(content) or _text(content.get("body", ""))
    except (TypeError, AttributeError):  # anybody in the room may have written it
        return ""
    return f"{event['sender']}: {words}" if words else ""


def _without_mention(
    text: str, content: Json, room: Room, me: str, is_group: bool
) -> tuple[str, bool]:
    html = _text(content.get("formatted_body") or "").rpartition("</mx-reply>")[2]
    pills = [unescape(name) for id, name in _PILL.findall(html) if unquote(id) == me]
    listed = me in (content.get("m.mentions") or {}).get("user_ids", ())
    names = [name for name in (room.own_name, me[1:].partition(":")[0]) if name]
    # A bare name is an ordinary word, unless it is marked as a mention or as a greeting.
    forms = [
        rf"\[[^\]\n]*\]\(https://matrix\.to/#/{re.escape(me)}\)",
        *(rf"{re.escape(name)}(?![\w.-]*\w)" for name in (me, *filter(None, pills))),
        *(rf"@?{re.escape(name)}(?=[:,]\s)" for name in names if is_group),
        *(rf"@{re.escape(name)}(?!\S)" for name in names),
    ]
    opening = re.match(rf"\s*(?:{'|'.join(forms)})[:,]?\s*", text, re.IGNORECASE)
    is_named = opening or pills or listed or re.search(rf"{re.escape(me)}(?![\w.-]*\w)", text)
    return (text[opening.end() :] if opening else "") or text, bool(is_named)


def _attachments(content: Json) -> tuple[Attachment, ...]:
    if items := content.get("itemtypes"):  # a gallery
        return sum((_attachments({**each, "msgtype": each["itemtype"]}) for each in items), ())
    if not (kind := _FILES.get(content["msgtype"], "file" if "url" in content else None)):
        return ()
    info = content.get("info") or {}
    media_type, size = str(info.get("mimetype") or ""), info.get("size")
    name = _text(content.get("filename") or content.get("body") or "Attachment")
    if "." not in name:
        is_ogg = media_type.startswith("audio/ogg")  # whose guess, .oga, Obsidian does not play
        name += ".ogg" if is_ogg else mimetypes.guess_extension(media_type) or ".bin"
    is_voice = "org.matrix.msc3245.voice" in content
    # One without a `url` is encrypted. `fetch` says so.
    about = (_text(content.get("url") or "none"), media_type, size if type(size) is int else 0)
    return (Attachment("voice" if is_voice else kind, name, *about),)


def _text(value: str) -> str:
    """Raises AttributeError for what is no text."""
    return value.encode(errors="replace").decode()
