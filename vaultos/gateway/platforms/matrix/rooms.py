"""The rooms that a Matrix account is in: their members, encryption and events."""

import json
from dataclasses import dataclass

from vaultos.gateway.adapter import Undeliverable
from vaultos.gateway.platforms.common import Json
from vaultos.gateway.platforms.matrix.api import MatrixApi, MatrixError

EVENT_FILTER = {
    "types": ["m.room.message", "m.room.encrypted", "m.room.member", "m.room.encryption"],
    "lazy_load_members": True,
    "limit": 50,
}
_ALWAYS_ENCRYPTED = (
    "My homeserver encrypts every private room that I make, and vaultos cannot encrypt. Its "
    "administrator can switch that off (in Synapse, encryption_enabled_by_default_for_room_type). "
    "Then leave the encrypted room that I made, and I will make another."
)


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
            query = {"from": start, "to": since, "dir": "b", "filter": json.dumps(EVENT_FILTER)}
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
