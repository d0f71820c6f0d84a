"""The route that saves a line in the vault, by the capture rules and without a model."""

import asyncio

from vaultos.fields import Fields
from vaultos.gateway.adapter import Link
from vaultos.gateway.cockpit.chat import DOOR
from vaultos.gateway.cockpit.context import Json, RequestContext
from vaultos.gateway.http.capture import capture_once, message_of


async def capture(context: RequestContext) -> Json:
    """Save `text`. Sent again with the same `id`, it is not saved twice."""
    profile = await asyncio.to_thread(lambda: context.profile.name)
    key = f"{profile}:{id}" if (id := context.text("id")) else ""
    message = message_of(context.key.name or "key", key, context.text("text"))
    link = Link(context.services, DOOR, Fields({}, DOOR))
    saved = await capture_once(link, profile, message)
    return {"message": saved.text, "path": saved.path, "turn": saved.turn}
