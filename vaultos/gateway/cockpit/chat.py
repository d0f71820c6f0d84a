"""The routes of a conversation: opening one, talking in it, and watching it."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, suppress
from urllib.parse import urlencode

from starlette.responses import Response, StreamingResponse

from vaultos.errors import Conflict, NotFound, UsageError, VaultosError
from vaultos.gateway.attachments import MAX_IMAGES, decode_image, save_attachment
from vaultos.gateway.cockpit.context import Json, RequestContext
from vaultos.gateway.cockpit.conversation import CockpitChat
from vaultos.gateway.cockpit.items import render_items
from vaultos.gateway.cockpit.message_notes import Editor, check_open_notes
from vaultos.gateway.cockpit.timeline import TimelineItem
from vaultos.gateway.markdown import CONVERSATION
from vaultos.providers.models import preload
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.command import escaped
from vaultos.runtime.commands.table import split_command, with_skills
from vaultos.runtime.handover import DirectHandovers
from vaultos.runtime.session.pool import MAX_OPEN, SessionPool
from vaultos.runtime.store import State
from vaultos.vault.paths import title_of

DOOR = "cockpit"

_BATCH_SECONDS = 0.05  # the least time between two updates, in which deltas gather
_POLL_SECONDS = 0.25
_KEEPALIVE_SECONDS = 10  # a silent stream gets an empty update, so that no proxy drops it
_STREAM_SECONDS = 120  # then the page connects again, and its key is checked again


class ChatRoutes:
    """The routes of a conversation, and the pool of those that are open, by id."""

    def __init__(self) -> None:
        self.pool: SessionPool[str, CockpitChat] = SessionPool()
        self._opening = asyncio.Lock()

    async def open(self, context: RequestContext) -> Json:
        """Open a new conversation, or the one in the transcript `session`, and return its id."""
        transcript = context.text("session")
        name = await asyncio.to_thread(lambda: context.profile.name)
        if transcript and not await asyncio.to_thread(context.may_see_conversation, transcript):
            raise NotFound(f"The profile '{name}' has no conversation '{transcript}'.")
        async with self._opening:
            for id, chat in self.pool.items():
                identity = chat.key, chat.agent.profile.name, chat.agent.session
                if transcript and identity == (context.key, name, transcript):
                    with self.pool.holding(id):
                        await chat.refresh()
                    return {"id": id}
            self.pool.tidy(room_for=1)
            if len(self.pool) >= MAX_OPEN:
                raise Conflict(f"{MAX_OPEN} conversations are open. Close a tab, or wait.")
            agent = await asyncio.to_thread(context.services.agent, name, DOOR)
            agent.objection = context.limits.objection
            if transcript:
                await agent.resume(transcript)
            models = State(context.services.store, "cockpit:models")
            chat = self.pool.add(
                id := secrets.token_hex(12), CockpitChat(agent, context.key, models)
            )
            agent.handovers = DirectHandovers(
                agent, chat.timeline.show, context.key.profiles, _link_to_conversation
            )
            await chat.refresh()
        if agent.model_name:  # while the person types
            asyncio.get_running_loop().run_in_executor(
                None, preload, context.config, agent.model_name
            )
        return {"id": id}

    async def send(self, context: RequestContext) -> Json:
        chat, text = self._find(context), context.text("text")
        editor, images = Editor.of(context), []
        if split_command(text)[0] != "stop":  # it may be meant to keep a turn from that very note
            await asyncio.to_thread(check_open_notes, context)
        if context.parameters.get("images"):
            await asyncio.to_thread(chat.check_takes_images, text)
            images = await asyncio.to_thread(_save_images, context, chat)
        await chat.send(text, editor, images)
        return {}

    async def refresh(self, context: RequestContext) -> Json:
        await self._find(context).refresh()
        return {}

    async def reply(self, context: RequestContext) -> Json:
        chat = self._find(context)
        await asyncio.to_thread(check_open_notes, context)
        chat.reply(context.integer("item", 0, 10**8), context.text("text"))
        return {}

    async def stop(self, context: RequestContext) -> Json:
        self._find(context).session.stop()
        return {}

    async def watch(self, context: RequestContext) -> Response:
        """Stream a line of JSON for each update.

        The first has the whole timeline, or what has changed `since` an earlier update's version.
        """
        seen = context.integer("since", 0, 10**9) if context.text("since") else -1
        await (chat := self._find(context)).refresh()
        updates = _updates(chat, context, seen, self.pool.holding(context.text("id")))
        headers = {"x-accel-buffering": "no"}
        return StreamingResponse(updates, media_type="application/x-ndjson", headers=headers)

    def statuses(self, context: RequestContext) -> dict[str, str]:
        """Return the status of each conversation that this key has open, by transcript."""
        own = (chat for _, chat in self.pool.items() if chat.key == context.key)
        return {chat.agent.session: chat.status for chat in own}

    def _find(self, context: RequestContext) -> CockpitChat:
        chat = self.pool.find(context.text("id"))
        if not chat or chat.key != context.key:
            raise NotFound("That conversation has been closed. Open it again.")
        return chat


def _link_to_conversation(agent: Agent) -> str:
    place = urlencode({"profile": agent.profile.name, "session": agent.session})
    return f"[Go on with {escaped(agent.profile.name)}]({CONVERSATION}{place})"


def _save_images(context: RequestContext, chat: CockpitChat) -> list[str]:
    """Save the request's images and return their paths. If one is refused, none is saved."""
    urls = context.parameters["images"]
    if not (isinstance(urls, list) and len(urls) <= MAX_IMAGES):
        raise UsageError(f"'images' must be a list of {MAX_IMAGES} `data:` URLs at most.")
    images, profile = [decode_image(str(url)) for url in urls], chat.agent.profile
    return [
        save_attachment(context.services, DOOR, profile, each, each.data, "") for each in images
    ]


async def _updates(
    chat: CockpitChat, context: RequestContext, seen: int, holding: AbstractContextManager[None]
) -> AsyncIterator[str]:
    timeline, last_sent = chat.timeline, 0.0
    last_state: Json = {}
    id = context.text("id")
    ends = time.monotonic() + _STREAM_SECONDS
    try:
        with holding:
            while not timeline.is_closed and (now := time.monotonic()) < ends:
                state, is_whole = _state(chat), seen < timeline.reset_at
                items = [dict(item) for item in timeline.items if item["version"] > seen]
                seen = timeline.version
                if (
                    items
                    or is_whole
                    or state != last_state
                    or now - last_sent >= _KEEPALIVE_SECONDS
                ):
                    if is_whole or not all(item.get("streaming") for item in items):
                        # A new context, so that links and scope follow the vault as it is now.
                        context = RequestContext(
                            context.services, context.key, {"profile": state["profile"]}
                        )
                    shown = await asyncio.to_thread(
                        _content, context, chat, items, is_whole or not last_state
                    )
                    place = {"chat": id, "version": seen, "whole": is_whole}
                    # Sorted, as the page compares an item's JSON to see whether it has changed.
                    yield json.dumps({**state, **shown, **place}, sort_keys=True) + "\n"
                    last_state, last_sent = state, now
                    await asyncio.sleep(max(_BATCH_SECONDS, min(time.monotonic() - now, 1)))
                with suppress(TimeoutError):  # delegates end without an event
                    await asyncio.wait_for(timeline.wait_past(seen), _POLL_SECONDS)
    except VaultosError as error:
        yield json.dumps({"problem": context.config.redact(str(error))}) + "\n"


def _state(chat: CockpitChat) -> Json:
    agent = chat.agent
    return {
        "profile": agent.profile.name,
        "session": agent.session,
        "name": title_of(agent.session),
        "model": agent.model_name,
        "working": chat.session.active,
    }


def _content(
    context: RequestContext, chat: CockpitChat, items: list[TimelineItem], with_commands: bool
) -> Json:
    shown: Json = {"items": render_items(context, items)}
    if with_commands:
        offered = with_skills(chat.agent, chat.session.commands)
        shown["commands"] = [(each.name, each.argument, each.description) for each in offered]
    return shown
