"""The Matrix adapter: syncs with the homeserver, answers invitations and sends messages."""

import asyncio
import hashlib
import json
import logging
import re
from contextlib import suppress
from functools import partial

from vaultos.errors import ConfigError, VaultosError
from vaultos.gateway.adapter import Adapter, Link, Undeliverable
from vaultos.gateway.chat.rendering import to_html
from vaultos.gateway.messages import Attachment, Chat, Outgoing, OutgoingFile
from vaultos.gateway.platforms.common import Json, skip_malformed
from vaultos.gateway.platforms.matrix.api import MatrixApi, MatrixError
from vaultos.gateway.platforms.matrix.events import KEY_FIELD, parse_event
from vaultos.gateway.platforms.matrix.previews import NO_PREVIEWS, without_previews
from vaultos.gateway.platforms.matrix.rooms import EVENT_FILTER, Room, Rooms
from vaultos.providers.settings import is_loopback

log = logging.getLogger(__name__)

POLL_SECONDS = 25

_MEDIA_URI = re.compile(r"mxc://([\w.:\[\]-]+)/([\w-]+)", re.ASCII)
_NOTHING = {"not_types": ["*"]}
_SYNC_FILTER = json.dumps(
    {
        "presence": _NOTHING,
        "account_data": _NOTHING,
        "room": {
            "timeline": EVENT_FILTER,
            "state": {"types": EVENT_FILTER["types"], "lazy_load_members": True},
            "ephemeral": _NOTHING,
            "account_data": _NOTHING,
        },
    }
)
_ENCRYPTION_NOTICE = (
    "This room is encrypted, so I cannot read it, and nothing sent here is kept or answered."
)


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
