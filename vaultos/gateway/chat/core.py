"""What every chat platform shares: who gets in, and where each message goes."""

import asyncio
import hashlib
import logging
from collections import defaultdict
from dataclasses import replace
from functools import partial

from vaultos.gateway.adapter import Adapter
from vaultos.gateway.chat import commands
from vaultos.gateway.chat.agent import profile_in, tell_of_lost_delegates
from vaultos.gateway.chat.capture_queue import Captures
from vaultos.gateway.chat.conversation import OpenChat
from vaultos.gateway.chat.inbox import Item
from vaultos.gateway.chat.queues import Line
from vaultos.gateway.chat.sender import Sender
from vaultos.gateway.messages import Chat, Incoming
from vaultos.gateway.people import CODE_SECONDS
from vaultos.runtime.commands.table import split_command
from vaultos.runtime.session.pool import SessionPool

log = logging.getLogger(__name__)

LONGEST_TEXT = 1_000_000  # characters


class Core:
    """One for each chat gateway. Making it takes up what the last run left unfinished."""

    def __init__(self, adapter: Adapter) -> None:
        self.line = line = Line(adapter)
        self.pool: SessionPool[Chat, OpenChat] = SessionPool()
        self._captures: dict[str, Captures] = defaultdict(partial(Captures, line))
        self._albums: dict[Chat, tuple[str, str]] = {}  # each chat's latest, and its route
        self._in_order = asyncio.Lock()  # routing may wait for the vault
        tell_of_lost_delegates(line)
        for item in line.inbox.waiting():
            self._dispatch(item)
        line.spawn(Sender(line, self._is_open).run())

    def allows(self, sender: str) -> bool:
        return self.line.people.allows(sender)

    async def receive(self, message: Incoming) -> bool:
        line = self.line
        if not message.addressed:
            return False
        if not self.allows(message.sender):
            self._refuse(message)
            return False
        if line.inbox.progress_of(message.chat.id, message.id) is not None:
            return True
        if message.group:
            line.people.note_group(message.chat.id, message.sender)
        else:
            line.people.note_private_chat(message.chat.id, message.sender)
        for result in await line.hub.extensions.hooks.call(
            "pre_gateway_dispatch", event=message, gateway=line.adapter, session_store=None
        ):
            action = result.get("action") if isinstance(result, dict) else None
            if action == "skip":
                return False
            if action == "rewrite" and isinstance(result.get("text"), str):
                message = replace(message, text=result["text"])
        digest = hashlib.sha256(message.text.encode(errors="replace")).hexdigest()[:16]
        async with self._in_order:
            route, text = await self._route(message, digest)
            if item := line.inbox.add(
                replace(message, text=text), {"route": route, "digest": digest}
            ):
                if self._answers_question(item):
                    line.finish([item])
                else:
                    self._dispatch(item)
        return True

    async def press(self, sender: str, chat: Chat, data: str) -> str:
        if not self.allows(sender):
            return ""
        # Not every platform says in which topic a button was pressed.
        here = (each for place, each in self.pool.items() if place.id == chat.id)
        chosen = next(filter(None, (each.questions.press(data) for each in here)), "")
        return chosen or "That question is no longer open."

    async def close(self) -> None:
        await self.pool.close()
        await self.line.cancel_all()

    def _refuse(self, message: Incoming) -> None:
        line = self.line
        log.info("%s: refused %r, who is not allowed.", line.name, message.sender[:80])
        if message.group or not line.settings.flag("pairing", line.adapter.offers_pairing):
            return
        if request := line.people.request(message.sender, message.sender_name, message.chat.id):
            text = (
                f"I do not know you yet, so your message was not kept. Within {CODE_SECONDS // 60} "
                f"minutes, my owner can let you in with:\n\n`vaultos pair approve {request.code}`"
            )
            line.post(message.chat, text, f"pair:{request.code}", "reply", message.id)

    async def _route(self, message: Incoming, digest: str) -> tuple[str, str]:
        """Where it goes, and its text without a leading /note or /ask."""
        line = self.line
        if len(message.text) + len(message.quoted) > LONGEST_TEXT:
            return "too long", ""
        name, rest = ("", "") if message.forwarded else split_command(message.text)
        album, album_route = self._albums.get(message.chat, ("", ""))
        route, text = "capture" if line.captures else "chat", message.text
        if name in ("note", "ask") and (rest.strip() or message.attachments or message.quoted):
            route, text = "capture" if name == "note" else "chat", rest
        elif name != "" and await asyncio.to_thread(self._is_command, name, message.chat):
            route = "chat"
        elif message.album and message.album == album:
            route = album_route
        if message.edit_of:
            first = line.inbox.progress_of(message.chat.id, message.edit_of) or {"route": route}
            if first["route"] != "capture":
                return "ignored" if first.get("digest") == digest else "late edit", ""
            return "capture", text
        self._albums[message.chat] = (message.album, route)
        return route, text

    def _is_command(self, name: str, chat: Chat) -> bool:
        return commands.is_known(self.line, name, profile_in(self.line, chat))

    def _answers_question(self, item: Item) -> bool:
        message, route = item.message, item.progress["route"]
        conversation = self.pool.find(message.chat)
        if not conversation or message.edit_of or message.forwarded or message.attachments:
            return False
        return conversation.questions.hear(message, route == "chat")

    def _dispatch(self, item: Item) -> None:
        line, chat, route = self.line, item.message.chat, item.progress["route"]
        if route == "capture":
            self._captures[chat.id].add(item)
        elif route == "chat":
            (self.pool.find(chat) or self.pool.add(chat, OpenChat(line, chat))).add(item)
        elif route == "too long":
            line.finish([item], f"That is over {LONGEST_TEXT:,} characters. Send it as a file.")
        else:
            hint = "An edit does not change my answer. Send /retry with the new wording."
            line.finish([item], hint if route == "late edit" else "")

    def _is_open(self, key: str, sent_as: str) -> bool:
        return any(each.questions.showing(key, sent_as) for _, each in self.pool.items())
