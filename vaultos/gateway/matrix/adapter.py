"""The Matrix gateway. A room is a chat, and a thread is a topic in it."""

import hashlib
import json
import logging
import re
from contextlib import suppress
from functools import partial

from vaultos.errors import ConfigError, VaultosError
from vaultos.gateway.adapter import Adapter, Undeliverable
from vaultos.gateway.link import Link
from vaultos.gateway.matrix.api import Api, Json, Refused
from vaultos.gateway.matrix.events import KEY_FIELD, MEDIA, incoming
from vaultos.gateway.matrix.previews import NO_PREVIEWS, without_previews
from vaultos.gateway.matrix.rooms import EVENTS, Room, Rooms
from vaultos.gateway.messages import Attachment, Chat, Outgoing
from vaultos.gateway.rendering import to_html
from vaultos.providers.settings import is_loopback

log = logging.getLogger(__name__)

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
