"""The routes of a conversation: opening one, talking in it, and watching it."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from starlette.responses import Response, StreamingResponse

from vaultos.errors import Conflict, NotFound, UsageError, VaultosError
from vaultos.gateway.chat.images import MOST_IMAGES, decode_image
from vaultos.gateway.chat.prompts import save_attachment
from vaultos.gateway.cockpit.context import Desk, Json
from vaultos.gateway.cockpit.room import Room
from vaultos.gateway.cockpit.timeline import Item
from vaultos.gateway.failures import close_or_warn
from vaultos.providers.models import preload
from vaultos.runtime.review import Reviewer
from vaultos.skills.catalog import Catalog
from vaultos.vault.journal import Journal
from vaultos.vault.paths import title_of

DOOR = "cockpit"
IDLE_SECONDS = 600
MOST_ROOMS = 50

_BREATH = 0.05  # seconds between two updates, in which deltas gather
_LOOK_SECONDS = 0.25
_QUIET_SECONDS = 10  # then an empty update goes out, so that no proxy gives up
_STREAM_SECONDS = 120  # then the page connects again, and its key is checked again
_TEXTS = ("text", "reason", "detail", "diff", "error", "answer")


class Rooms:
    def __init__(self) -> None:
        self._rooms: dict[str, Room] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._opening = asyncio.Lock()

    async def open(self, desk: Desk) -> Json:
        """A new conversation, or the one in the transcript `session`."""
        session, name = desk.text("session"), desk.profile.name
        if session and not await asyncio.to_thread(desk.may_see_conversation, session):
            raise NotFound(f"The profile '{name}' has no conversation '{session}'.")
        async with self._opening:
            for id, room in self._rooms.items():
                place = room.key, room.agent.profile.name, room.agent.session
                if session and place == (desk.key, name, session):
                    room.catch_up()
                    return {"id": id}
            self.tidy(room_for=1)
            if len(self._rooms) >= MOST_ROOMS:
                raise Conflict(f"{MOST_ROOMS} conversations are open. Close a tab, or wait.")
            agent = await asyncio.to_thread(desk.hub.agent, name, DOOR)
            if session:
                await agent.resume(session)
            self._rooms[id := secrets.token_hex(12)] = Room(agent, desk.key)
        if agent.model_name:  # while the person types
            asyncio.get_running_loop().run_in_executor(None, preload, desk.config, agent.model_name)
        return {"id": id}

    async def send(self, desk: Desk) -> Json:
        room, text = self._room(desk), desk.text("text")
        if desk.given.get("images"):
            room.check_takes_images(text)
            room.send_images(text, await asyncio.to_thread(_save_images, desk, room))
        else:
            room.send(text)
        return {}

    async def reply(self, desk: Desk) -> Json:
        self._room(desk).reply(desk.count("item", 0, 10**8), desk.text("text"))
        return {}

    async def stop(self, desk: Desk) -> Json:
        self._room(desk).stop()
        return {}

    async def watch(self, desk: Desk) -> Response:
        """A line of JSON for each update. The first has everything."""
        updates = _updates(self._room(desk), desk)
        headers = {"x-accel-buffering": "no"}
        return StreamingResponse(updates, media_type="application/x-ndjson", headers=headers)

    def doing(self, desk: Desk) -> dict[str, str]:
        """By transcript, for the conversations that this key has open."""
        rooms = list(self._rooms.values())
        return {room.agent.session: room.doing for room in rooms if room.key == desk.key}

    def tidy(self, room_for: int = 0) -> None:
        for id, room in sorted(self._rooms.items(), key=lambda each: each[1].left_at):
            is_due = time.monotonic() - room.left_at > IDLE_SECONDS
            is_crowded = len(self._rooms) + room_for > MOST_ROOMS
            if (is_due or is_crowded) and not (room.watchers or room.working):
                room.agent.reviewer.begin()
                self._closing.add(task := asyncio.create_task(close_or_warn(self._rooms.pop(id))))
                task.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        """What has not been reviewed stays due."""
        rooms, self._rooms = self._rooms.values(), {}
        for task in self._closing:
            task.cancel()
        for room in rooms:
            room.agent.reviewer = Reviewer()
        await asyncio.gather(*self._closing, *map(close_or_warn, rooms), return_exceptions=True)

    def _room(self, desk: Desk) -> Room:
        room = self._rooms.get(desk.text("id"))
        if not room or room.key != desk.key:
            raise NotFound("That conversation has been closed. Open it again.")
        return room


def _save_images(desk: Desk, room: Room) -> list[str]:
    """All of them, or none if one is refused."""
    urls = desk.given["images"]
    if not (isinstance(urls, list) and len(urls) <= MOST_IMAGES):
        raise UsageError(f"'images' must be a list of {MOST_IMAGES} `data:` URLs at most.")
    images, profile = [decode_image(str(url)) for url in urls], room.agent.profile
    return [save_attachment(desk.hub, DOOR, profile, each, each.data, "") for each in images]


async def _updates(room: Room, desk: Desk) -> AsyncIterator[str]:
    timeline, seen, quiet_since = room.timeline, -1, 0.0
    told: Json = {}
    id = desk.text("id")
    ends = time.monotonic() + _STREAM_SECONDS
    room.watchers += 1
    try:
        while not room.is_closed and (now := time.monotonic()) < ends:
            state, is_whole = _state(room), seen < timeline.began
            items = [dict(item) for item in timeline.items if item["version"] > seen]
            seen = timeline.version
            place = {"room": id, "began": timeline.began, "version": seen}
            if items or is_whole or state != told or now - quiet_since > _QUIET_SECONDS:
                if is_whole or not all(item.get("arriving") for item in items):
                    desk = Desk(desk.hub, desk.key, {"profile": state["profile"]})  # a fresh view
                shown = await asyncio.to_thread(_shown, desk, room, items, is_whole)
                yield json.dumps({**state, **shown, **place}) + "\n"
                told, quiet_since = state, now
                await asyncio.sleep(max(_BREATH, min(time.monotonic() - now, 1)))
            with suppress(TimeoutError):  # `working` changes without a word
                await asyncio.wait_for(timeline.moved_past(seen), _LOOK_SECONDS)
    except VaultosError as error:
        yield json.dumps({"problem": desk.config.redact(str(error))}) + "\n"
    finally:
        room.watchers -= 1
        room.left_at = time.monotonic()


def _state(room: Room) -> Json:
    agent = room.agent
    return {
        "profile": agent.profile.name,
        "session": agent.session,
        "name": title_of(agent.session),
        "model": agent.model_name,
        "working": room.working,
    }


def _shown(desk: Desk, room: Room, items: list[Item], is_whole: bool) -> Json:
    shown: Json = {"whole": is_whole, "items": [_item(desk, item) for item in items]}
    if is_whole:
        skills = Catalog(desk.vault, desk.profile.name).by_name.values()
        rows = [(c.name, c.argument, c.description) for c in room.commands.values()]
        shown["commands"] = rows + [(skill.name, "[text]", skill.description) for skill in skills]
    return shown


def _item(desk: Desk, item: Item) -> Item:
    item |= {name: desk.config.redact(item[name]) for name in _TEXTS if name in item}
    if item["kind"] in ("reply", "output"):
        item["body"] = desk.markdown(item.pop("text"))
    elif item["kind"] == "end":
        item["sources"] = list(map(desk.links.card, filter(desk.vault.can_read, item["sources"])))
        changes = Journal(desk.vault, desk.config).changes_of(item["turn"]) if item["turn"] else []
        item["changed"] = len({change.path for change in changes})
    return item
