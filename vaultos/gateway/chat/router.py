"""The Router: who is let in to a chat gateway, and where each message goes."""

import asyncio
import logging
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial

from vaultos.gateway.adapter import Adapter
from vaultos.gateway.chat import citations, commands
from vaultos.gateway.chat.addressing import Addressee, CurrentProfiles, has_unsafe_quote, party_to
from vaultos.gateway.chat.agent import report_lost_delegates
from vaultos.gateway.chat.capture_queue import CaptureQueue
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.chat.conversation import OpenChat
from vaultos.gateway.chat.handover import ChatHandovers, take_from_runs
from vaultos.gateway.chat.inbox import InboxItem, Progress
from vaultos.gateway.chat.invitations import accept_invitation
from vaultos.gateway.chat.outbox_worker import OutboxWorker
from vaultos.gateway.chat.pastes import Pastes
from vaultos.gateway.chat.waiting import WaitingAnswers
from vaultos.gateway.messages import Chat, Incoming
from vaultos.gateway.people import CODE_SECONDS
from vaultos.jobs.questions import CLOSED, KEY_PREFIX
from vaultos.runtime.commands.table import split_command
from vaultos.runtime.session.pool import SessionPool
from vaultos.vault import paths

log = logging.getLogger(__name__)

MAX_TEXT_LENGTH = 1_000_000  # characters

_RECORDING_SECONDS = 2.0
_NO_ALBUM = ("", "", Addressee(""))
_REPLIES = {  # for each route that ends here
    "too long": f"That is over {MAX_TEXT_LENGTH:,} characters. Send it as a file.",
    "late edit": "An edit does not change my answer. Send /retry with the new wording.",
    "same profile": "You are already talking to this profile. /new starts a new conversation.",
    "edit of a part": "That was saved with the rest of a long paste, so change it in the note.",
    "ignored": "",
}


class Router:
    """Checks each message's sender, stores it, and passes it to capture or to a conversation.

    Each chat gateway has one. A new Router resumes whatever the last process left in the inbox.
    """

    def __init__(self, adapter: Adapter) -> None:
        self.channel = channel = Channel(adapter)
        self.pool: SessionPool[tuple[Chat, str], OpenChat] = SessionPool()  # by chat and profile
        self._current, self._waiting = CurrentProfiles(channel), WaitingAnswers(channel)
        self._capture_queues: dict[str, CaptureQueue] = defaultdict(partial(CaptureQueue, channel))
        # Each chat's latest album, with its route and addressee.
        self._albums: dict[Chat, tuple[str, str, Addressee]] = {}
        self._routing_lock = asyncio.Lock()  # keeps messages in order while routing reads the vault
        self._pastes = Pastes(channel, self._routing_lock, self._pass_on)
        report_lost_delegates(channel)
        for item in channel.inbox.waiting():
            (self._pastes.hold if "open" in item.progress else self._dispatch)(item)
        channel.spawn(OutboxWorker(channel, self._record_shown).run())
        channel.spawn(take_from_runs(channel, self._dispatch))

    def allows(self, sender: str) -> bool:
        return self.channel.people.allows(sender)

    async def receive(self, message: Incoming) -> bool:
        """Store and dispatch a message. Return False if it is refused or skipped."""
        channel = self.channel
        # In a group, only the first part of a paste mentions us.
        if not (message.addressed or self._pastes.continued_by(message)):
            return False
        if accept_invitation(channel.people, message):  # whoever invited them sends the welcome
            return True
        if not self.allows(message.sender):
            self._refuse(message)
            return False
        if channel.inbox.progress_of(message.chat.id, message.id) is not None:
            return True
        if message.group:
            channel.people.record_group(message.chat.id, message.sender)
        else:
            channel.people.record_private_chat(message.chat.id, message.sender)
        async with self._routing_lock:
            paste = await self._paste_continued_by(message)
            if not (paste or message.addressed):
                return False
            addressee = (
                Addressee(paste.progress["profile"]) if paste else await self._addressee(message)
            )
            if not (passed := await self._after_hooks(message, addressee.profile)):
                return False
            if paste:
                self._pastes.join(paste, passed)
                return True
            self._pastes.release(message)
            stored, progress = await self._routed(passed, addressee)
            if progress["route"] in ("chat", "capture", "answer"):
                progress |= self._pastes.opening(passed)
            if item := channel.inbox.add(stored, progress):
                self._pastes.hold(item)
        return True

    async def press(self, sender: str, chat: Chat, data: str) -> str:
        """Answer a button's question, or open its note. Return the text to show."""
        if not self.allows(sender):
            return ""
        if data.startswith(citations.PREFIX):
            said = await asyncio.to_thread(citations.open_cited, self.channel, sender, chat, data)
            self.channel.has_queued.set()
            return said
        # Not every platform says in which topic a button was pressed.
        here = (each for (where, _), each in self.pool.items() if where.id == chat.id)
        chosen = next(filter(None, (each.questions.press(data) for each in here)), "")
        return chosen or await self._waiting.press(sender, data) or CLOSED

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

    async def _paste_continued_by(self, message: Incoming) -> InboxItem | None:
        paste = self._pastes.continued_by(message)
        if not paste or len(paste.message.text) + len(message.text) > MAX_TEXT_LENGTH:
            return None
        is_command = await self._is_command(message, paste.progress["profile"])
        return None if is_command else paste

    async def _is_command(self, message: Incoming, profile: str) -> bool:
        name = "" if message.forwarded else split_command(message.text)[0]
        return bool(name) and await asyncio.to_thread(
            commands.is_known, self.channel, name, profile
        )

    async def _addressee(self, message: Incoming) -> Addressee:
        channel, deadline = self.channel, time.monotonic() + _RECORDING_SECONDS
        # A reply can arrive before the call that sent its message has returned with the id.
        while (message.reply_to or message.quoted_id) and channel.calls_in_flight:
            is_known = party_to(channel, message) or channel.sent.quoted_in(message)
            if is_known or time.monotonic() > deadline:
                break
            await asyncio.sleep(0.02)
        album, _, first = self._albums.get(message.chat, _NO_ALBUM)
        if message.album and message.album == album:
            return first
        return await asyncio.to_thread(self._current.addressee, message)

    async def _after_hooks(self, message: Incoming, profile: str) -> Incoming | None:
        """Return the message as plugins leave it; None if one skips it."""
        channel = self.channel
        for result in await channel.services.extensions.hooks.for_profile(profile).call(
            "pre_gateway_dispatch", event=message, gateway=channel.adapter, session_store=None
        ):
            action = result.get("action") if isinstance(result, dict) else None
            if action == "skip":
                return None
            if action == "rewrite" and isinstance(result.get("text"), str):
                message = replace(message, text=result["text"])
        return message

    async def _routed(self, message: Incoming, addressee: Addressee) -> tuple[Incoming, Progress]:
        """Return the message as it is to be stored, and where it goes."""
        if self._waiting.is_answer(message):  # what it is told may quote any profile's question
            return message, {"route": "answer", "profile": ""}
        route, text = await self._route(message, addressee)
        digest, message = message.digest, replace(message, text=text)
        progress: Progress = {"route": route, "digest": digest, "profile": addressee.profile}
        if route == "capture" and message.quoted != message.enclosed:
            is_unsafe = await asyncio.to_thread(has_unsafe_quote, self.channel, message)
            if is_unsafe or not addressee.may_capture_quote:
                return replace(message, quoted=message.enclosed), progress | {"unquoted": True}
        if route != "chat":
            return message, progress
        name, argument = ("", "") if message.forwarded else split_command(text)
        if name == "profile":
            progress |= await asyncio.to_thread(self._switch, message.chat, argument.strip())
        elif not addressee.is_chosen:
            progress["profile"] = self._awaiting(message, name) or addressee.profile
        is_addressee = progress["profile"] == addressee.profile
        if message.quoted != message.enclosed and not (is_addressee and addressee.may_see_quote):
            return replace(message, quoted=message.enclosed), progress | {"unquoted": True}
        return message, progress

    async def _route(self, message: Incoming, addressee: Addressee) -> tuple[str, str]:
        """Return the message's route, and its text without a leading /note or /ask."""
        channel = self.channel
        if len(message.text) + len(message.quoted) > MAX_TEXT_LENGTH:
            return "too long", ""
        name, rest = ("", "") if message.forwarded else split_command(message.text)
        album, album_route, _ = self._albums.get(message.chat, _NO_ALBUM)
        route, text = "capture" if channel.is_capture_mode else "chat", message.text
        if name in ("note", "ask") and (rest.strip() or message.attachments or message.quoted):
            route, text = "capture" if name == "note" else "chat", rest
        elif await self._is_command(message, addressee.profile):
            route = "chat"
        elif message.album and message.album == album:
            route = album_route
        if message.edit_of:
            first = channel.inbox.progress_of(message.chat.id, message.edit_of) or {"route": route}
            if first["route"] == "capture" and not first.get("parts"):
                return "capture", text
            if first.get("digest") == message.digest:
                return "ignored", ""
            return "edit of a part" if first["route"] == "capture" else "late edit", ""
        self._albums[message.chat] = (message.album, route, addressee)
        return route, text

    def _switch(self, chat: Chat, name: str) -> Progress:
        """Carry out /profile now, since the next message may come before the command has run."""
        before = self._current.last_known(chat)
        if name and paths.fold(name) == before:
            return {"route": "same profile", "profile": before}
        return {"profile": paths.fold(name) if self._current.switch(chat, name) else before}

    def _awaiting(self, message: Incoming, command: str) -> str:
        """Return the profile, current or not, that a bare /stop, yes or no must be meant for."""
        here = self._open_in(message.chat)
        if command == "stop":
            active = [profile for profile, each in here.items() if each.session.active]
            return "" if self._current.last_known(message.chat) in active else "".join(active[:1])
        last = self.channel.outbox.last_writer(message.chat)
        question = here[last].session.question if last in here else None
        return last if question and question.approval and question.read(message.text) else ""

    def _open_in(self, chat: Chat) -> dict[str, OpenChat]:
        return {profile: each for (where, profile), each in self.pool.items() if where == chat}

    def _pass_on(self, item: InboxItem) -> None:
        if self._answers_question(item):
            self.channel.mark_handled([item])
        else:
            self._dispatch(item)

    def _answers_question(self, item: InboxItem) -> bool:
        message, route, profile = item.message, item.progress["route"], item.progress["profile"]
        if route == "capture" and not party_to(self.channel, message):
            profile = self._awaiting(message, "") or profile
        conversation = self.pool.find((message.chat, profile))
        if not conversation or message.edit_of or message.forwarded or message.attachments:
            return False
        return conversation.questions.try_answer(message, route == "chat")

    def _dispatch(self, item: InboxItem) -> None:
        channel, chat, route = self.channel, item.message.chat, item.progress["route"]
        if route == "capture":
            self._capture_queues[chat.id].add(item)
        elif route == "answer":
            channel.spawn(self._waiting.take(item))
        elif route == "chat":
            # An older vaultos stored no profile.
            key = (chat, item.progress.setdefault("profile", self._current.last_known(chat)))
            if not (opened := self.pool.find(key)):
                handovers = ChatHandovers(channel, chat, self._dispatch)
                opened = self.pool.add(key, OpenChat(channel, *key, handovers))
            opened.add(item)
        else:
            channel.mark_handled([item], _REPLIES[route])

    def _record_shown(self, key: str, part_key: str) -> bool:
        if key.startswith(KEY_PREFIX):
            for _, each in self.pool.items():
                each.questions.record_other_question()
            return self._waiting.is_open(key)
        return any(each.questions.record_shown(key, part_key) for _, each in self.pool.items())
