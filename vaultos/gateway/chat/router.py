"""The Router: who is let in to a chat gateway, and where each message goes."""

import asyncio
import hashlib
import logging
from collections import defaultdict
from dataclasses import replace
from functools import partial

from vaultos.gateway.adapter import Adapter
from vaultos.gateway.chat import commands
from vaultos.gateway.chat.agent import current_profile, report_lost_delegates
from vaultos.gateway.chat.capture_queue import CaptureQueue
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.chat.conversation import OpenChat
from vaultos.gateway.chat.inbox import InboxItem
from vaultos.gateway.chat.outbox_worker import OutboxWorker
from vaultos.gateway.messages import Chat, Incoming
from vaultos.gateway.people import CODE_SECONDS
from vaultos.runtime.commands.table import split_command
from vaultos.runtime.session.pool import SessionPool

log = logging.getLogger(__name__)

MAX_TEXT_LENGTH = 1_000_000  # characters


class Router:
    """Checks each message's sender, stores it, and passes it to capture or to a conversation.

    Each chat gateway has one. A new Router resumes whatever the last process left in the inbox.
    """

    def __init__(self, adapter: Adapter) -> None:
        self.channel = channel = Channel(adapter)
        self.pool: SessionPool[Chat, OpenChat] = SessionPool()
        self._capture_queues: dict[str, CaptureQueue] = defaultdict(partial(CaptureQueue, channel))
        self._albums: dict[Chat, tuple[str, str]] = {}  # each chat's latest album, and its route
        self._routing_lock = asyncio.Lock()  # keeps messages in order while routing reads the vault
        report_lost_delegates(channel)
        for item in channel.inbox.waiting():
            self._dispatch(item)
        channel.spawn(OutboxWorker(channel, self._record_shown).run())

    def allows(self, sender: str) -> bool:
        return self.channel.people.allows(sender)

    async def receive(self, message: Incoming) -> bool:
        """Store and dispatch a message. Return False if it is refused or skipped."""
        channel = self.channel
        if not message.addressed:
            return False
        if not self.allows(message.sender):
            self._refuse(message)
            return False
        if channel.inbox.progress_of(message.chat.id, message.id) is not None:
            return True
        if message.group:
            channel.people.record_group(message.chat.id, message.sender)
        else:
            channel.people.record_private_chat(message.chat.id, message.sender)
        for result in await channel.services.extensions.hooks.call(
            "pre_gateway_dispatch", event=message, gateway=channel.adapter, session_store=None
        ):
            action = result.get("action") if isinstance(result, dict) else None
            if action == "skip":
                return False
            if action == "rewrite" and isinstance(result.get("text"), str):
                message = replace(message, text=result["text"])
        digest = hashlib.sha256(message.text.encode(errors="replace")).hexdigest()[:16]
        async with self._routing_lock:
            route, text = await self._route(message, digest)
            if item := channel.inbox.add(
                replace(message, text=text), {"route": route, "digest": digest}
            ):
                if self._answers_question(item):
                    channel.mark_handled([item])
                else:
                    self._dispatch(item)
        return True

    async def press(self, sender: str, chat: Chat, data: str) -> str:
        """Answer the question that a button belongs to, and return the text to show."""
        if not self.allows(sender):
            return ""
        # Not every platform says in which topic a button was pressed.
        here = (each for key, each in self.pool.items() if key.id == chat.id)
        chosen = next(filter(None, (each.questions.press(data) for each in here)), "")
        return chosen or "That question is no longer open."

    async def close(self) -> None:
        await self.pool.close()
        await self.channel.cancel_all()

    def _refuse(self, message: Incoming) -> None:
        """Log a stranger's message, and offer a pairing code if the gateway does that."""
        channel = self.channel
        log.info("%s: refused %r, who is not allowed.", channel.name, message.sender[:80])
        if message.group or not channel.settings.flag("pairing", channel.adapter.offers_pairing):
            return
        if request := channel.people.request(message.sender, message.sender_name, message.chat.id):
            text = (
                f"I do not know you yet, so your message was not kept. Within {CODE_SECONDS // 60} "
                f"minutes, my owner can let you in with:\n\n`vaultos pair approve {request.code}`"
            )
            channel.queue_message(message.chat, text, f"pair:{request.code}", "reply", message.id)

    async def _route(self, message: Incoming, digest: str) -> tuple[str, str]:
        """Return the message's route, and its text without a leading /note or /ask."""
        channel = self.channel
        if len(message.text) + len(message.quoted) > MAX_TEXT_LENGTH:
            return "too long", ""
        name, rest = ("", "") if message.forwarded else split_command(message.text)
        album, album_route = self._albums.get(message.chat, ("", ""))
        route, text = "capture" if channel.is_capture_mode else "chat", message.text
        if name in ("note", "ask") and (rest.strip() or message.attachments or message.quoted):
            route, text = "capture" if name == "note" else "chat", rest
        elif name != "" and await asyncio.to_thread(self._is_command, name, message.chat):
            route = "chat"
        elif message.album and message.album == album:
            route = album_route
        if message.edit_of:
            first = channel.inbox.progress_of(message.chat.id, message.edit_of) or {"route": route}
            if first["route"] != "capture":
                return "ignored" if first.get("digest") == digest else "late edit", ""
            return "capture", text
        self._albums[message.chat] = (message.album, route)
        return route, text

    def _is_command(self, name: str, chat: Chat) -> bool:
        return commands.is_known(self.channel, name, current_profile(self.channel, chat))

    def _answers_question(self, item: InboxItem) -> bool:
        message, route = item.message, item.progress["route"]
        conversation = self.pool.find(message.chat)
        if not conversation or message.edit_of or message.forwarded or message.attachments:
            return False
        return conversation.questions.try_answer(message, route == "chat")

    def _dispatch(self, item: InboxItem) -> None:
        channel, chat, route = self.channel, item.message.chat, item.progress["route"]
        if route == "capture":
            self._capture_queues[chat.id].add(item)
        elif route == "chat":
            (self.pool.find(chat) or self.pool.add(chat, OpenChat(channel, chat))).add(item)
        elif route == "too long":
            channel.mark_handled(
                [item], f"That is over {MAX_TEXT_LENGTH:,} characters. Send it as a file."
            )
        else:
            hint = "An edit does not change my answer. Send /retry with the new wording."
            channel.mark_handled([item], hint if route == "late edit" else "")

    def _record_shown(self, key: str, part_key: str) -> bool:
        return any(each.questions.record_shown(key, part_key) for _, each in self.pool.items())
