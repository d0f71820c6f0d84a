"""The routes of a conversation: opening one, talking in it, and watching it."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, suppress

from starlette.responses import Response, StreamingResponse

from vaultos.errors import Conflict, NotFound, UsageError, VaultosError
from vaultos.gateway.chat.images import MOST_IMAGES, decode_image
from vaultos.gateway.chat.prompts import save_attachment
from vaultos.gateway.cockpit.context import Desk, Json
from vaultos.gateway.cockpit.room import CockpitChat
from vaultos.gateway.cockpit.timeline import Item
from vaultos.providers.models import preload
from vaultos.runtime.commands.table import with_skills
from vaultos.runtime.session.pool import MOST_OPEN, SessionPool
from vaultos.vault.journal import Journal
from vaultos.vault.paths import title_of

DOOR = "cockpit"

_BREATH = 0.05  # seconds between two updates, in which deltas gather
_LOOK_SECONDS = 0.25
_QUIET_SECONDS = 10  # then an empty update goes out, so that no proxy gives up
_STREAM_SECONDS = 120  # then the page connects again, and its key is checked again
_TEXTS = ("text", "reason", "detail", "diff", "error", "answer")


class Chats:
    """The routes of a conversation, and the pool of those that are open, by id."""

    def __init__(self) -> None:
        self.pool: SessionPool[str, CockpitChat] = SessionPool()
        self._opening = asyncio.Lock()

    async def open(self, desk: Desk) -> Json:
        """A new conversation, or the one in the transcript `session`."""
        transcript, name = desk.text("session"), await asyncio.to_thread(lambda: desk.profile.name)
        if transcript and not await asyncio.to_thread(desk.may_see_conversation, transcript):
            raise NotFound(f"The profile '{name}' has no conversation '{transcript}'.")
        async with self._opening:
            for id, chat in self.pool.items():
                place = chat.key, chat.agent.profile.name, chat.agent.session
                if transcript and place == (desk.key, name, transcript):
                    with self.pool.holding(id):
                        await chat.session.catch_up()
                    return {"id": id}
            self.pool.tidy(room_for=1)
            if len(self.pool) >= MOST_OPEN:
                raise Conflict(f"{MOST_OPEN} conversations are open. Close a tab, or wait.")
            agent = await asyncio.to_thread(desk.hub.agent, name, DOOR)
            if transcript:
                await agent.resume(transcript)
            chat = self.pool.add(id := secrets.token_hex(12), CockpitChat(agent, desk.key))
            await chat.session.catch_up()
        if agent.model_name:  # while the person types
            asyncio.get_running_loop().run_in_executor(None, preload, desk.config, agent.model_name)
        return {"id": id}

    async def send(self, desk: Desk) -> Json:
        chat, text = self._find(desk), desk.text("text")
        if desk.given.get("images"):
            await asyncio.to_thread(chat.check_takes_images, text)
            chat.send_images(text, await asyncio.to_thread(_save_images, desk, chat))
        else:
            await chat.send(text)
        return {}

    async def reply(self, desk: Desk) -> Json:
        self._find(desk).reply(desk.count("item", 0, 10**8), desk.text("text"))
        return {}

    async def stop(self, desk: Desk) -> Json:
        self._find(desk).session.stop()
        return {}

    async def watch(self, desk: Desk) -> Response:
        """A line of JSON for each update. The first has everything."""
        updates = _updates(self._find(desk), desk, self.pool.holding(desk.text("id")))
        headers = {"x-accel-buffering": "no"}
        return StreamingResponse(updates, media_type="application/x-ndjson", headers=headers)

    def doing(self, desk: Desk) -> dict[str, str]:
        """By transcript, for the conversations that this key has open."""
        own = (chat for _, chat in self.pool.items() if chat.key == desk.key)
        return {chat.agent.session: chat.doing for chat in own}

    def _find(self, desk: Desk) -> CockpitChat:
        chat = self.pool.find(desk.text("id"))
        if not chat or chat.key != desk.key:
            raise NotFound("That conversation has been closed. Open it again.")
        return chat


def _save_images(desk: Desk, chat: CockpitChat) -> list[str]:
    """All of them, or none if one is refused."""
    urls = desk.given["images"]
    if not (isinstance(urls, list) and len(urls) <= MOST_IMAGES):
        raise UsageError(f"'images' must be a list of {MOST_IMAGES} `data:` URLs at most.")
    images, profile = [decode_image(str(url)) for url in urls], chat.agent.profile
    return [save_attachment(desk.hub, DOOR, profile, each, each.data, "") for each in images]


async def _updates(
    chat: CockpitChat, desk: Desk, holding: AbstractContextManager[None]
) -> AsyncIterator[str]:
    timeline, seen, quiet_since = chat.timeline, -1, 0.0
    told: Json = {}
    id = desk.text("id")
    ends = time.monotonic() + _STREAM_SECONDS
    try:
        with holding:
            while not timeline.is_closed and (now := time.monotonic()) < ends:
                state, is_whole = _state(chat), seen < timeline.began
                items = [dict(item) for item in timeline.items if item["version"] > seen]
                seen = timeline.version
                place = {"room": id, "began": timeline.began, "version": seen}
                if items or is_whole or state != told or now - quiet_since >= _QUIET_SECONDS:
                    if is_whole or not all(item.get("arriving") for item in items):
                        # The vault as it is now.
                        desk = Desk(desk.hub, desk.key, {"profile": state["profile"]})
                    shown = await asyncio.to_thread(_shown, desk, chat, items, is_whole)
                    yield json.dumps({**state, **shown, **place}) + "\n"
                    told, quiet_since = state, now
                    await asyncio.sleep(max(_BREATH, min(time.monotonic() - now, 1)))
                with suppress(TimeoutError):  # delegates end without an event
                    await asyncio.wait_for(timeline.moved_past(seen), _LOOK_SECONDS)
    except VaultosError as error:
        yield json.dumps({"problem": desk.config.redact(str(error))}) + "\n"


def _state(chat: CockpitChat) -> Json:
    agent = chat.agent
    return {
        "profile": agent.profile.name,
        "session": agent.session,
        "name": title_of(agent.session),
        "model": agent.model_name,
        "working": chat.session.active,
    }


def _shown(desk: Desk, chat: CockpitChat, items: list[Item], is_whole: bool) -> Json:
    shown: Json = {"whole": is_whole, "items": [_item(desk, item) for item in items]}
    if is_whole:
        offered = with_skills(chat.agent, chat.session.commands)
        shown["commands"] = [(each.name, each.argument, each.description) for each in offered]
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
