"""The Matrix gateway, on the client-server API."""

import hashlib
import json
import logging
import mimetypes
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from html import unescape
from typing import Any, Literal
from urllib.parse import quote, unquote

import httpx2

from vaultos.errors import ConfigError, VaultosError
from vaultos.gateway.adapter import Adapter, Link, RetryLater, Undeliverable, read_attachment
from vaultos.gateway.chat.rendering import to_html
from vaultos.gateway.messages import Attachment, Chat, Incoming, Outgoing
from vaultos.providers.settings import is_loopback

log = logging.getLogger(__name__)

Json = dict[str, Any]

_SECONDS = 90  # longer than a sync waits

EVENTS = {
    "types": ["m.room.message", "m.room.encrypted", "m.room.member", "m.room.encryption"],
    "lazy_load_members": True,
    "limit": 50,
}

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

# MSC4095, under its final and its present name: a message that brings no previews wants none.
NO_PREVIEWS: dict[str, list[object]] = {"m.url_previews": [], "com.beeper.linkpreviews": []}

_ADDRESS = re.compile(
    r"""(?P<link><a\ .*?</a>) | <code.*?</code> | <[^>]*>
    | (?<![\w.-])(?P<bare>(?P<scheme>https?://)[^\s<]*[^\s<.,:!?)]
                          | [\w-]++\.[\w.:-]++[/?][^\s<]*[^\s<.,:!?)])""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)

POLL_SECONDS = 25

_NOTHING = {"not_types": ["*"]}
_FILTER = json.dumps(
    {
        "presence": _NOTHING,
        "account_data": _NOTHING,
        "room": {
            "timeline": EVENTS,
            "state": {"types": EVENTS["types"], "lazy_load_members": True},
            "ephemeral": _NOTHING,
            "account_data": _NOTHING,
        },
    }
)
_ENCRYPTED = (
    "This room is encrypted, so I cannot read it, and nothing sent here is kept or answered."
)


class Refused(Undeliverable):
    """The homeserver has understood, and says no."""

    def __init__(self, status: int, code: str, words: str) -> None:
        super().__init__(f"The homeserver answered {status} {code}: {words}")
        self.status, self.code = status, code


class Api:
    def __init__(self, homeserver: str, token: str) -> None:
        self._base = f"{homeserver.rstrip('/')}/_matrix"
        headers = {"Authorization": f"Bearer {token}"}
        self._client = httpx2.AsyncClient(headers=headers, timeout=_SECONDS)

    async def close(self) -> None:
        await self._client.aclose()

    async def get(self, *path: str, **query: str | int | None) -> Json:
        given = {name: value for name, value in query.items() if value is not None}
        return await self._call("GET", path, params=given)

    async def post(self, *path: str, body: Json) -> Json:
        return await self._call("POST", path, json=body)

    async def put(self, *path: str, body: Json) -> Json:
        return await self._call("PUT", path, json=body)

    async def download(self, server: str, id: str, name: str) -> bytes:
        """Always from our own homeserver, which fetches what another holds."""
        try:
            return await self._download(self._address("client/v1/media/download", server, id), name)
        except Refused as refusal:
            if refusal.code != "M_UNRECOGNIZED":
                raise
        return await self._download(self._address("media/v3/download", server, id), name)

    async def _download(self, address: str, name: str) -> bytes:
        with _explained():
            # The library leaves the token out of a redirect to another host.
            async with self._client.stream("GET", address, follow_redirects=True) as response:
                if not response.is_success:
                    await response.aread()
                    _answer(response)
                return await read_attachment(response.aiter_bytes(), name)

    async def _call(self, method: str, path: tuple[str, ...], **more: Any) -> Json:
        with _explained():
            response = await self._client.request(method, self._address("client/v3", *path), **more)
        return _answer(response)

    def _address(self, prefix: str, *path: str) -> str:
        # An id of dots alone would otherwise climb the path.
        parts = (quote(x, safe="") if x.strip(".") else x.replace(".", "%2E") for x in path)
        return "/".join((self._base, prefix, *parts))


def _answer(response: httpx2.Response) -> Json:
    status = response.status_code
    try:
        answer: Json = {**response.json()}
        if response.is_success:
            return answer
        code, words = str(answer["errcode"]), str(answer.get("error", ""))[:300]
        pause = float(answer.get("retry_after_ms") or 5000) / 1000
    except (ValueError, KeyError, TypeError):
        raise VaultosError(
            f"The answer ({status}) is not a homeserver's. If that goes on, check 'homeserver': "
            "it is the address that clients use, which may differ from the end of a user's id."
        ) from None
    if status == 429:
        header = response.headers.get("Retry-After", "")
        seconds = float(header) if header.isdecimal() else pause
        raise RetryLater("The homeserver asks for a pause.", seconds)
    if status == 401:
        raise ConfigError("The homeserver refuses the access token. Log in again for a new one.")
    if status >= 500 or status == 408:
        raise VaultosError(f"The homeserver answered {status}: {words}")
    raise Refused(status, code, words)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        cause = (str(error) or type(error).__name__).rstrip(".")
        raise VaultosError(f"The homeserver cannot be reached: {cause}.") from None


# The rooms that we are in: who else is there, and what was said since we last looked.


@dataclass(frozen=True)
class Room:
    id: str
    others: frozenset[str]  # who have joined, or are invited
    own_name: str
    is_encrypted: bool


class Rooms:
    def __init__(self, api: Api) -> None:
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

    async def private(self, person: str, preferred: str | None) -> str:
        """An unencrypted room of that person and us alone. Without one, they are invited to one."""
        joined = (await self._api.get("joined_rooms"))["joined_rooms"]
        for id in sorted(joined, key=lambda id: id != preferred):
            self.forget(id)  # after a start, a sync may not have told us yet of a newcomer
            room = await self.get(id)
            if room.others == {person} and not room.is_encrypted:
                return room.id
        wanted = {"preset": "trusted_private_chat", "is_direct": True, "invite": [person]}
        return str((await self._api.post("createRoom", body=wanted))["room_id"])

    async def event(self, room: str, id: str) -> Json:
        """Empty if it is gone, or not ours to see."""
        try:
            return await self._api.get("rooms", room, "event", id)
        except Refused:
            return {}

    async def news(self, room: str, timeline: Json, since: str | None) -> list[Json]:
        """In order, with what the sync left out. Without `since`, from our invitation on."""
        page = timeline.get("events", [])[::-1]
        start = timeline.get("prev_batch") if timeline.get("limited") or not since else None
        found: list[Json] = []
        while True:
            for event in page:
                if not since and self._is_our_entry(event):
                    return found[::-1]
                found.append(event)
            if not start:
                return found[::-1]
            query = {"from": start, "to": since, "dir": "b", "filter": json.dumps(EVENTS)}
            answer = await self._api.get("rooms", room, "messages", limit=100, **query)
            page, start = answer["chunk"], answer.get("end") if answer.get("end") != start else None

    def _is_our_entry(self, event: Json) -> bool:
        if event.get("type") != "m.room.member" or event.get("state_key") != self.me:
            return False
        before = event.get("unsigned", {}).get("prev_content", {}).get("membership")
        return event["content"].get("membership") != "join" or before not in ("invite", "join")

    async def _is_encrypted(self, id: str) -> bool:
        try:
            await self._api.get("rooms", id, "state", "m.room.encryption", "")
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return False
        return True


# A room's event as a message for the core.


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


def without_previews(html: str) -> str:
    """For clients that predate that: they preview no link within code, and it can be followed."""

    def in_code(found: re.Match[str]) -> str:
        if found["scheme"]:
            return f'<code><a href="{found[0]}">{found[0]}</a></code>'
        return f"<code>{found[0]}</code>" if found["link"] or found["bare"] else found[0]

    return _ADDRESS.sub(in_code, html)


# The Matrix gateway. A room is a chat, and a thread is a topic in it.


class Matrix(Adapter):
    limit = 8000  # an event holds 64 KiB, for the text and its HTML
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
        self._api = Api(homeserver, token)
        self._rooms = Rooms(self._api)
        self._typing: set[str] = set()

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
        place = self.link.state.get(key, {"since": None, "rooms": [], "invited": {}})
        while True:
            try:
                answer = await self._api.get(
                    "sync", since=place["since"], filter=_FILTER, timeout=seconds * 1000
                )
            except Refused as refusal:
                if refusal.status != 400 or not place["since"]:
                    raise
                log.warning("%s: reading on from now. %s", self.link.name, refusal)
                place = place | {"since": None}  # the server does not know its own token
                continue
            # The token is kept only once all that it acknowledges is on disk.
            if (reached := await self._take(answer, place)) != place:
                self.link.state.set(key, reached)
            self.link.polled()
            place, seconds = reached, POLL_SECONDS

    async def _take(self, answer: Json, place: Json) -> Json:
        rooms, known = answer.get("rooms", {}), set(place["rooms"])
        for id, news in rooms.get("join", {}).items():
            if place["since"]:  # the first sync holds only history
                await self._read(id, news, place["since"] if id in known else None)
        known -= {*rooms.get("leave", ()), *rooms.get("invite", ())}
        known |= set(rooms.get("join", ()))
        invited = dict(place["invited"])
        for id, invitation in rooms.get("invite", {}).items():
            events = invitation.get("invite_state", {}).get("events", [])
            ours = [each for each in events if each.get("state_key") == self._rooms.me]
            invited[id] = ours[-1].get("sender", "") if ours else ""
        waiting = {id: by for id, by in invited.items() if not await self._settle(id, by)}
        return {"since": answer["next_batch"], "rooms": sorted(known), "invited": waiting}

    async def _settle(self, room: str, inviter: str) -> bool:
        """Accept or decline an invitation. False if that must be tried again."""
        is_welcome = self.link.allows(inviter)
        try:
            await self._api.post("rooms", room, "join" if is_welcome else "leave", body={})
        except VaultosError as error:
            log.warning("%s: cannot answer the invitation to %s: %s", self.link.name, room, error)
            return isinstance(error, Refused) or not is_welcome
        verb = "accepted" if is_welcome else "declined"
        log.info("%s: %s the invitation of %r to %s.", self.link.name, verb, inviter[:80], room)
        return True

    async def _read(self, id: str, news: Json, since: str | None) -> None:
        timeline = news.get("timeline", {})
        has_state = any("state_key" in event for event in timeline.get("events", ()))
        if has_state or timeline.get("limited") or not since:
            self._rooms.forget(id)
        try:
            for event in await self._rooms.news(id, timeline, since):
                is_message = event.get("type") in ("m.room.message", "m.room.encrypted")
                if is_message and self.link.allows(event.get("sender", "")):
                    await self._hear(event, await self._rooms.get(id))
        except Refused as refusal:
            if refusal.status not in (403, 404):  # those mean that we have been put out since
                raise
            log.warning("%s: cannot read %s: %s", self.link.name, id, refusal)

    async def _hear(self, event: Json, room: Room) -> None:
        if room.is_encrypted or event["type"] == "m.room.encrypted":
            await self._explain_encryption(event, room)
            return
        try:
            message = await incoming(
                event, room, self._rooms.me, partial(self._rooms.event, room.id)
            )
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            # It would come again, and hold up all that follows.
            log.error("%s: event %s is malformed: %r", self.link.name, event["event_id"], error)
            return
        if message and await self.link.receive(message) and not message.group:
            self.link.state.set(f"private:{message.sender}", room.id)

    async def _explain_encryption(self, event: Json, room: Room) -> None:
        """In private, each time. In a group once, as we cannot tell who is being addressed."""
        person, told = event["sender"], f"told:{room.id}"
        if room.others - {person}:
            if self.link.state.get(told):
                return
            advice = "Invite me to a room without encryption."
        else:
            plain = await self._room_of(person)
            advice = f"Write to me in our room without encryption: https://matrix.to/#/{plain}"
        key = hashlib.sha256(event["event_id"].encode()).hexdigest()
        await self._put(room.id, key, {"msgtype": "m.notice", "body": f"{_ENCRYPTED} {advice}"})
        self.link.state.set(told, True)

    async def send(self, message: Outgoing) -> None:
        room = await self._room_of(message.chat.id)
        if (await self._rooms.get(room)).is_encrypted:
            raise Undeliverable(f"{room} is encrypted, and vaultos cannot encrypt.")
        # Clients do not ring for a notice.
        is_quiet = message.purpose == "confirmation" or message.part > 0
        content: Json = {"msgtype": "m.notice" if is_quiet else "m.text", "body": message.text}
        if relation := await self._relation(message, room):
            content["m.relates_to"] = relation
        html = without_previews(to_html(message.text))
        formatted = {"format": "org.matrix.custom.html", "formatted_body": html} if html else {}
        if len(json.dumps(content | formatted, ensure_ascii=False).encode()) < 60_000:
            content |= formatted
        await self._put(room, message.key, content)
        if room in self._typing:
            self._typing.discard(room)
            with suppress(VaultosError):
                await self._api.put("rooms", room, "typing", self._rooms.me, body={"typing": False})

    async def _relation(self, message: Outgoing, room: str) -> Json:
        thread, answered = message.chat.topic, message.reply_to
        if thread:
            latest = {"is_falling_back": True, "m.in_reply_to": {"event_id": answered or thread}}
            return {"rel_type": "m.thread", "event_id": thread, **latest}
        is_group = len((await self._rooms.get(room)).others) > 1
        if answered and not message.part and (is_group or message.purpose == "confirmation"):
            return {"m.in_reply_to": {"event_id": answered}}
        return {}

    async def _put(self, room: str, key: str, content: Json) -> None:
        """The server drops a repeat of `key`. With no mentions listed, "@room" rings nobody."""
        body = {**content, **NO_PREVIEWS, "m.mentions": {}, KEY_FIELD: key}
        await self._api.put("rooms", room, "send", "m.room.message", key, body=body)

    async def _room_of(self, chat: str) -> str:
        if chat.startswith("@"):
            room = await self._rooms.private(chat, self.link.state.get(f"private:{chat}"))
            self.link.state.set(f"private:{chat}", room)
            return room
        if chat.startswith("#"):
            return str((await self._api.get("directory", "room", chat))["room_id"])
        return chat

    async def fetch(self, attachment: Attachment) -> bytes:
        if not (media := MEDIA.fullmatch(attachment.ref)):
            raise Undeliverable(f"{attachment.name} is encrypted, or is not on a homeserver.")
        return await self._api.download(media[1], media[2], attachment.name)

    async def typing(self, chat: Chat) -> None:
        self._typing.add(chat.id)
        sign = {"typing": True, "timeout": 8000}
        await self._api.put("rooms", chat.id, "typing", self._rooms.me, body=sign)
