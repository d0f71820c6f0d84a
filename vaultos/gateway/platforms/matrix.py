"""The Matrix gateway: a client for the homeserver's API, the parsing of events, and the adapter."""

import asyncio
import hashlib
import json
import logging
import mimetypes
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from html import unescape
from typing import Any
from urllib.parse import quote, unquote

import httpx2

from vaultos.errors import ConfigError, VaultosError
from vaultos.gateway.adapter import Adapter, Link, RetryLater, Undeliverable, read_attachment
from vaultos.gateway.chat.rendering import to_html
from vaultos.gateway.messages import Attachment, Chat, Incoming, Outgoing, OutgoingFile
from vaultos.gateway.platforms.attachments import AttachmentKind
from vaultos.gateway.platforms.common import Json, network_errors, retry_seconds, skip_malformed
from vaultos.gateway.platforms.text import map_url
from vaultos.providers.settings import is_loopback

log = logging.getLogger(__name__)

POLL_SECONDS = 25
_TIMEOUT_SECONDS = 90  # longer than a sync waits

_EVENT_FILTER = {
    "types": ["m.room.message", "m.room.encrypted", "m.room.member", "m.room.encryption"],
    "lazy_load_members": True,
    "limit": 50,
}

_MEDIA_URI = re.compile(r"mxc://([\w.:\[\]-]+)/([\w-]+)", re.ASCII)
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

# An empty list asks clients for no link previews (MSC4095, by its stable and its unstable name).
NO_PREVIEWS: dict[str, list[object]] = {"m.url_previews": [], "com.beeper.linkpreviews": []}

_PREVIEWABLE = re.compile(
    r"""(?P<link><a\ .*?</a>) | <code.*?</code> | <[^>]*>
    | (?<![\w.-])(?P<bare>(?P<scheme>https?://)[^\s<]*[^\s<.,:!?)]
                          | [\w-]++\.[\w.:-]++[/?][^\s<]*[^\s<.,:!?)])""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)

_NOTHING = {"not_types": ["*"]}
_SYNC_FILTER = json.dumps(
    {
        "presence": _NOTHING,
        "account_data": _NOTHING,
        "room": {
            "timeline": _EVENT_FILTER,
            "state": {"types": _EVENT_FILTER["types"], "lazy_load_members": True},
            "ephemeral": _NOTHING,
            "account_data": _NOTHING,
        },
    }
)
_ENCRYPTION_NOTICE = (
    "This room is encrypted, so I cannot read it, and nothing sent here is kept or answered."
)
_ALWAYS_ENCRYPTED = (
    "My homeserver encrypts every private room that I make, and vaultos cannot encrypt. Its "
    "administrator can switch that off (in Synapse, encryption_enabled_by_default_for_room_type). "
    "Then leave the encrypted room that I made, and I will make another."
)


class MatrixError(Undeliverable):
    """The homeserver understood a request and refused it. `code` is its `errcode`."""

    def __init__(self, status: int, code: str, description: str) -> None:
        super().__init__(f"The homeserver answered {status} {code}: {description}")
        self.status, self.code = status, code


class MatrixApi:
    """A client for the client-server API. Each part of a path is given apart, and is escaped."""

    def __init__(self, homeserver: str, token: str) -> None:
        self._base = f"{homeserver.rstrip('/')}/_matrix"
        headers = {"Authorization": f"Bearer {token}"}
        self._client = httpx2.AsyncClient(headers=headers, timeout=_TIMEOUT_SECONDS)

    async def close(self) -> None:
        await self._client.aclose()

    async def get(self, *path: str, **query: str | int | None) -> Json:
        given = {name: value for name, value in query.items() if value is not None}
        return await self._call("GET", path, params=given)

    async def post(self, *path: str, body: Json) -> Json:
        return await self._call("POST", path, json=body)

    async def put(self, *path: str, body: Json) -> Json:
        return await self._call("PUT", path, json=body)

    async def upload(self, file: OutgoingFile) -> str:
        """Store a file on the homeserver, and return its mxc:// address."""
        url, headers = self._url("media/v3/upload"), {"Content-Type": file.media_type}
        with network_errors("The homeserver"):
            response = await self._client.post(url, content=file.data, headers=headers)
        if response.status_code == 413:  # the answer may be a proxy's
            raise Undeliverable("The homeserver refuses it as too large.")
        return str(_parse_response(response)["content_uri"])

    async def download(self, server: str, id: str, name: str) -> bytes:
        """Download a file through our own homeserver, which fetches it from `server`."""
        try:
            return await self._download(self._url("client/v1/media/download", server, id), name)
        except MatrixError as error:
            if error.code != "M_UNRECOGNIZED":
                raise
        return await self._download(self._url("media/v3/download", server, id), name)

    async def _download(self, url: str, name: str) -> bytes:
        with network_errors("The homeserver"):
            # The library leaves the token out of a redirect to another host.
            async with self._client.stream("GET", url, follow_redirects=True) as response:
                if not response.is_success:
                    await response.aread()
                    _parse_response(response)
                return await read_attachment(response.aiter_bytes(), name)

    async def _call(self, method: str, path: tuple[str, ...], **more: Any) -> Json:
        with network_errors("The homeserver"):
            response = await self._client.request(method, self._url("client/v3", *path), **more)
        return _parse_response(response)

    def _url(self, prefix: str, *path: str) -> str:
        # Dots are escaped in an id that has nothing else, or it would be read as a relative path.
        parts = (quote(x, safe="") if x.strip(".") else x.replace(".", "%2E") for x in path)
        return "/".join((self._base, prefix, *parts))


def _parse_response(response: httpx2.Response) -> Json:
    """The JSON body of a successful response. Any other response raises its error."""
    status = response.status_code
    try:
        answer: Json = {**response.json()}
        if response.is_success:
            return answer
        code, description = str(answer["errcode"]), str(answer.get("error", ""))[:300]
        pause = float(answer.get("retry_after_ms") or 5000) / 1000
    except (ValueError, KeyError, TypeError):
        raise VaultosError(
            f"The answer ({status}) is not a homeserver's. If that goes on, check 'homeserver': "
            "it is the address that clients use, which may differ from the end of a user's id."
        ) from None
    if status == 429:
        seconds = retry_seconds(response.headers.get("Retry-After"), pause)
        raise RetryLater("The homeserver asks for a pause.", seconds)
    if status == 401:
        raise ConfigError("The homeserver refuses the access token. Log in again for a new one.")
    if status >= 500 or status == 408:
        raise VaultosError(f"The homeserver answered {status}: {description}")
    raise MatrixError(status, code, description)


# Rooms


@dataclass(frozen=True)
class Room:
    """What we need to know of a room: its other members, our name there, and its encryption."""

    id: str
    others: frozenset[str]  # the other members, joined or invited
    own_name: str
    is_encrypted: bool


class Rooms:
    """The rooms that the gateway's account is in: a cache of their members, and their events."""

    def __init__(self, api: MatrixApi) -> None:
        self._api = api
        self._known: dict[str, Room] = {}
        self.me = ""

    async def get(self, id: str) -> Room:
        if id not in self._known:
            events = (await self._api.get("rooms", id, "members", not_membership="leave"))["chunk"]
            members = {
                event["state_key"]: event["content"].get("displayname")
                for event in events
                if event["content"].get("membership") in ("join", "invite")
            }
            others, name = frozenset(members) - {self.me}, str(members.get(self.me) or "")
            self._known[id] = Room(id, others, name, await self._is_encrypted(id))
        return self._known[id]

    def forget(self, id: str) -> None:
        self._known.pop(id, None)

    async def private_room(self, person: str, preferred: str | None) -> str:
        """The id of an unencrypted room with that person and us alone.

        If there is none, one is created and they are invited to it, unless the homeserver has
        encrypted the last one that we made.
        """
        encrypted = []
        joined = (await self._api.get("joined_rooms"))["joined_rooms"]
        for id in sorted(joined, key=lambda id: id != preferred):
            self.forget(id)  # just after a start, no sync may have reported a new member yet
            room = await self.get(id)
            if room.others == {person}:
                if not room.is_encrypted:
                    return room.id
                encrypted.append(id)
        if not any([await self._was_encrypted_by_server(id) for id in encrypted]):
            wanted = {"preset": "trusted_private_chat", "is_direct": True, "invite": [person]}
            id = (await self._api.post("createRoom", body=wanted))["room_id"]
            if not await self._is_encrypted(id):
                return str(id)
        raise Undeliverable(_ALWAYS_ENCRYPTED)

    async def event(self, room: str, id: str) -> Json:
        """Fetch one event. It is empty if it is gone, or if we may not see it."""
        try:
            return await self._api.get("rooms", room, "event", id)
        except MatrixError:
            return {}

    async def new_events(self, room: str, timeline: Json, since: str | None) -> list[Json]:
        """A room's events after the sync token `since`, oldest first.

        Those that the sync left out of `timeline` are fetched. Without `since`, the events start at
        our invitation.
        """
        page = timeline.get("events", [])[::-1]
        start = timeline.get("prev_batch") if timeline.get("limited") or not since else None
        found: list[Json] = []
        while True:
            for event in page:
                if not since and self._starts_our_membership(event):
                    return found[::-1]
                found.append(event)
            if not start:
                return found[::-1]
            query = {"from": start, "to": since, "dir": "b", "filter": json.dumps(_EVENT_FILTER)}
            answer = await self._api.get("rooms", room, "messages", limit=100, **query)
            page, start = answer["chunk"], answer.get("end") if answer.get("end") != start else None

    def _starts_our_membership(self, event: Json) -> bool:
        if event.get("type") != "m.room.member" or event.get("state_key") != self.me:
            return False
        before = event.get("unsigned", {}).get("prev_content", {}).get("membership")
        return event["content"].get("membership") != "join" or before not in ("invite", "join")

    async def _was_encrypted_by_server(self, id: str) -> bool:
        """Whether encryption was switched on in our name, which we never do ourselves."""
        wanted = json.dumps({"types": ["m.room.encryption"]})
        first = await self._api.get("rooms", id, "messages", dir="f", limit=1, filter=wanted)
        return any(event["sender"] == self.me for event in first["chunk"])

    async def _is_encrypted(self, id: str) -> bool:
        try:
            await self._api.get("rooms", id, "state", "m.room.encryption", "")
        except MatrixError as error:
            if error.status != 404:
                raise
            return False
        return True


# Incoming events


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


def without_previews(html: str) -> str:
    """The HTML with each link wrapped in <code>, where no client previews it.

    This is for clients that do not know NO_PREVIEWS. The link can still be followed.
    """

    def in_code(found: re.Match[str]) -> str:
        if found["scheme"]:
            return f'<code><a href="{found[0]}">{found[0]}</a></code>'
        return f"<code>{found[0]}</code>" if found["link"] or found["bare"] else found[0]

    return _PREVIEWABLE.sub(in_code, html)


# The adapter


class Matrix(Adapter):
    """The Matrix adapter. A room is a chat, and a thread is a topic in it."""

    limit = 8000  # an event holds 64 KiB, for the text and its HTML
    file_limit = 50 * 2**20  # Synapse's default; a server that takes less refuses the upload
    offers_pairing = False  # a stranger's invitation is declined

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        settings, token = link.settings, link.secret("token_env", "MATRIX_ACCESS_TOKEN")
        homeserver = settings.text("homeserver")
        if not re.fullmatch(r"https?://(?:[\w.-]+|\[[0-9a-f:]+\])(?::\d+)?(?:/\S*)?", homeserver):
            settings.refuse("homeserver", "an address such as https://matrix.example.org")
        is_safe = homeserver.startswith("https") or is_loopback(homeserver)
        if not is_safe and not settings.flag("allow_http"):
            settings.refuse("homeserver", "an https:// address, unless allow_http = true")
        if not re.fullmatch(r"[!-~]+", token):
            raise ConfigError(f"{settings.where}: the access token is malformed. Copy it again.")
        self._api = MatrixApi(homeserver, token)
        self._rooms = Rooms(self._api)
        self._typing_rooms: set[str] = set()

    @staticmethod
    def canonical(person: str) -> str:
        if not re.fullmatch(r"@[^\s:]+:\S+", person):
            raise ConfigError(f"Matrix's 'allow' takes ids like @ada:example.org, not {person!r}.")
        return person  # old accounts may differ by letter case alone

    async def close(self) -> None:
        await self._api.close()

    async def run(self) -> None:
        self._rooms.me = me = (await self._api.get("account", "whoami"))["user_id"]
        if self.link.allows(me):
            raise ConfigError(
                f"{self.link.settings.where}: the token is that of {me}, who is in 'allow'. "
                "Give the gateway an account of its own."
            )
        log.info("%s: connected as %s.", self.link.name, me)
        key, seconds = f"sync:{me}", 0
        position = self.link.state.get(key, {"since": None, "rooms": [], "invited": {}})
        while True:
            try:
                answer = await self._api.get(
                    "sync", since=position["since"], filter=_SYNC_FILTER, timeout=seconds * 1000
                )
            except MatrixError as error:
                if error.status != 400 or not position["since"]:
                    raise
                log.warning("%s: reading on from now. %s", self.link.name, error)
                position = position | {"since": None}  # the server does not know its own token
                continue
            # The sync token is saved only once every message that it acknowledges is on disk.
            if (reached := await self._handle_sync(answer, position)) != position:
                await asyncio.to_thread(self.link.state.set, key, reached)
            self.link.polled()
            position, seconds = reached, POLL_SECONDS

    async def _handle_sync(self, answer: Json, position: Json) -> Json:
        """Handle the messages and invitations of one sync, and return the new position."""
        rooms, known = answer.get("rooms", {}), set(position["rooms"])
        for id, joined in rooms.get("join", {}).items():
            if position["since"]:  # the first sync holds only history
                await self._read_room(id, joined, position["since"] if id in known else None)
        known -= {*rooms.get("leave", ()), *rooms.get("invite", ())}
        known |= set(rooms.get("join", ()))
        invited = dict(position["invited"])
        for id, invitation in rooms.get("invite", {}).items():
            events = invitation.get("invite_state", {}).get("events", [])
            ours = [each for each in events if each.get("state_key") == self._rooms.me]
            invited[id] = ours[-1].get("sender", "") if ours else ""
        waiting = {
            id: by for id, by in invited.items() if not await self._answer_invitation(id, by)
        }
        return {"since": answer["next_batch"], "rooms": sorted(known), "invited": waiting}

    async def _answer_invitation(self, room: str, inviter: str) -> bool:
        """Accept or decline an invitation. Returns False if that must be tried again."""
        is_allowed = self.link.allows(inviter)
        try:
            await self._api.post("rooms", room, "join" if is_allowed else "leave", body={})
        except VaultosError as error:
            log.warning("%s: cannot answer the invitation to %s: %s", self.link.name, room, error)
            return isinstance(error, MatrixError) or not is_allowed
        verb = "accepted" if is_allowed else "declined"
        log.info("%s: %s the invitation of %r to %s.", self.link.name, verb, inviter[:80], room)
        return True

    async def _read_room(self, id: str, joined: Json, since: str | None) -> None:
        timeline = joined.get("timeline", {})
        has_state = any("state_key" in event for event in timeline.get("events", ()))
        if has_state or timeline.get("limited") or not since:
            self._rooms.forget(id)
        try:
            for event in await self._rooms.new_events(id, timeline, since):
                is_message = event.get("type") in ("m.room.message", "m.room.encrypted")
                if is_message and self.link.allows(event.get("sender", "")):
                    await self._handle_event(event, await self._rooms.get(id))
        except MatrixError as error:
            if error.status not in (403, 404):  # these mean that we were removed from the room
                raise
            log.warning("%s: cannot read %s: %s", self.link.name, id, error)

    async def _handle_event(self, event: Json, room: Room) -> None:
        if room.is_encrypted or event["type"] == "m.room.encrypted":
            await self._explain_encryption(event, room)
            return
        message, lookup = None, partial(self._rooms.event, room.id)
        with skip_malformed(self.link, f"event {event.get('event_id')}"):
            message = await parse_event(event, room, self._rooms.me, lookup)
        if message and await self.link.receive(message) and not message.group:
            await asyncio.to_thread(self.link.state.set, f"private:{message.sender}", room.id)

    async def _explain_encryption(self, event: Json, room: Room) -> None:
        """Tell the sender that we cannot read an encrypted room.

        A private room is told each time. A group is told once, as we cannot see who is being
        addressed.
        """
        person, notified_key = event["sender"], f"told:{room.id}"
        if room.others - {person}:
            if self.link.state.get(notified_key):
                return
            advice = "Invite me to a room without encryption."
        else:
            try:
                plain = await self._room_of(person)
                advice = f"Write to me in our room without encryption: https://matrix.to/#/{plain}"
            except Undeliverable as error:
                advice = str(error)
        key = hashlib.sha256(event["event_id"].encode()).hexdigest()
        await self._send_event(
            room.id, key, {"msgtype": "m.notice", "body": f"{_ENCRYPTION_NOTICE} {advice}"}
        )
        await asyncio.to_thread(self.link.state.set, notified_key, True)

    async def send(self, message: Outgoing) -> None:
        room = await self._unencrypted_room(message.chat)
        # Clients show no notification for a notice.
        is_quiet = message.purpose == "confirmation" or message.part > 0
        content: Json = {"msgtype": "m.notice" if is_quiet else "m.text", "body": message.text}
        if relation := await self._relation_for(message, room):
            content["m.relates_to"] = relation
        html = without_previews(await asyncio.to_thread(to_html, message.text))
        formatted = {"format": "org.matrix.custom.html", "formatted_body": html} if html else {}
        if len(json.dumps(content | formatted, ensure_ascii=False).encode()) < 60_000:
            content |= formatted
        event_id = await self._send_event(room, message.key, content)
        await asyncio.to_thread(self.link.record_sent, message, event_id)
        if room in self._typing_rooms:
            self._typing_rooms.discard(room)
            with suppress(VaultosError):
                await self._api.put("rooms", room, "typing", self._rooms.me, body={"typing": False})

    async def send_file(self, message: Outgoing, file: OutgoingFile) -> None:
        room = await self._unencrypted_room(message.chat)
        content: Json = {
            "msgtype": "m.file",
            "body": f"{message.text.replace('**', '')} {file.name}".lstrip(),
            "filename": file.name,
            "url": await self._api.upload(file),
            "info": {"mimetype": file.media_type, "size": len(file.data)},
        }
        if relation := await self._relation_for(message, room):
            content["m.relates_to"] = relation
        event_id = await self._send_event(room, message.key, content)
        await asyncio.to_thread(self.link.record_sent, message, event_id)

    async def _unencrypted_room(self, chat: Chat) -> str:
        room = await self._room_of(chat.id)
        if (await self._rooms.get(room)).is_encrypted:
            raise Undeliverable(f"{room} is encrypted, and vaultos cannot encrypt.")
        return room

    async def _relation_for(self, message: Outgoing, room: str) -> Json:
        thread, reply_to = message.chat.topic, message.reply_to
        if thread:
            latest = {"is_falling_back": True, "m.in_reply_to": {"event_id": reply_to or thread}}
            return {"rel_type": "m.thread", "event_id": thread, **latest}
        is_group = len((await self._rooms.get(room)).others) > 1
        if reply_to and not message.part and (is_group or message.purpose == "confirmation"):
            return {"m.in_reply_to": {"event_id": reply_to}}
        return {}

    async def _send_event(self, room: str, key: str, content: Json) -> str:
        """Send a message event, and return its id.

        The server drops a repeat of `key`. The list of mentions is empty, so that "@room" in the
        text notifies nobody.
        """
        body = {**content, **NO_PREVIEWS, "m.mentions": {}, KEY_FIELD: key}
        sent = await self._api.put("rooms", room, "send", "m.room.message", key, body=body)
        return str(sent["event_id"])

    async def _room_of(self, chat: str) -> str:
        if chat.startswith("@"):
            room = await self._rooms.private_room(chat, self.link.state.get(f"private:{chat}"))
            await asyncio.to_thread(self.link.state.set, f"private:{chat}", room)
            return room
        if chat.startswith("#"):
            return str((await self._api.get("directory", "room", chat))["room_id"])
        return chat

    async def fetch(self, attachment: Attachment) -> bytes:
        if not (media := _MEDIA_URI.fullmatch(attachment.ref)):
            raise Undeliverable(f"{attachment.name} is encrypted, or is not on a homeserver.")
        return await self._api.download(media[1], media[2], attachment.name)

    async def typing(self, chat: Chat) -> None:
        self._typing_rooms.add(chat.id)
        body = {"typing": True, "timeout": 8000}
        await self._api.put("rooms", chat.id, "typing", self._rooms.me, body=body)
