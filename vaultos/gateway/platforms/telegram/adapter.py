"""The Telegram gateway: polling, sending, and the buttons of a question."""

import logging
import time
from contextlib import suppress
from typing import Any

from vaultos.errors import ConfigError, VaultosError
from vaultos.gateway.adapter import Adapter, Link, RetryLater, Undeliverable
from vaultos.gateway.messages import Attachment, Chat, Outgoing
from vaultos.gateway.platforms.telegram.api import TOKEN, Api, Json, Refused
from vaultos.gateway.platforms.telegram.markup import to_html
from vaultos.gateway.platforms.telegram.updates import (
    MENU,
    Reader,
    chat_of,
    full_id,
    message_number,
)

log = logging.getLogger(__name__)

POLL_SECONDS = 25

# Always given, as Telegram would otherwise keep what some earlier program asked for.
_WANTED = ("message", "edited_message", "callback_query")


class Telegram(Adapter):
    has_buttons = True

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        settings, token = link.settings, link.secret("token_env", "TELEGRAM_BOT_TOKEN")
        if not TOKEN.fullmatch(token):
            raise ConfigError(
                f"{settings.where}: the token is not one of @BotFather's, which are digits, "
                "a colon, then letters and digits. Copy it again."
            )
        base_url = settings.text("base_url", "https://api.telegram.org")
        if not base_url.startswith(("http://", "https://")):
            settings.refuse("base_url", "an http:// or https:// address")
        self._reacts = settings.choice("confirm", ("message", "reaction"), "message") == "reaction"
        self._api = Api(base_url, token)
        self._paused: dict[str, float] = {}  # each chat that had a 429, and until when

    @staticmethod
    def canonical(person: str) -> str:
        if not person.isdecimal():
            raise ConfigError(
                f"Telegram's 'allow' takes people's numeric ids, not {person!r}: a name can pass "
                "to somebody else. Take it out, write to the bot, and approve its pairing code."
            )
        return person

    async def close(self) -> None:
        await self._api.close()

    async def run(self) -> None:
        bot = await self._api.call("getMe")
        reader = Reader(bot, self.link.is_confirmation)
        if self.link.settings.flag("delete_webhook"):
            await self._api.call("deleteWebhook")
        with suppress(VaultosError):
            menu = [{"command": name, "description": words} for name, words in MENU.items()]
            await self._api.call("setMyCommands", commands=menu)
        updates = await self._poll(None, 0)
        log.info("%s: connected as @%s.", self.link.name, bot["username"])
        while True:
            for update in updates:
                await self._take(reader, update)
            # The offset acknowledges what is now on disk. It is never kept: after a quiet week
            # the ids may start lower, and an old offset would acknowledge them unseen.
            offset = updates[-1]["update_id"] + 1 if updates else None
            updates = await self._poll(offset, POLL_SECONDS)

    async def _poll(self, offset: int | None, seconds: int) -> list[Json]:
        try:
            updates: list[Json] = await self._api.call(
                "getUpdates", offset=offset, timeout=seconds, allowed_updates=_WANTED
            )
        except Refused as refusal:
            if refusal.status != 409:
                raise
            if "webhook" in refusal.description:
                raise ConfigError(
                    "This bot sends its messages to a webhook. To end that, set "
                    f"delete_webhook = true in {self.link.settings.where}."
                ) from None
            raise RetryLater(
                "Another program polls this bot. Stop it, or give each device its own bot.", 30
            ) from None
        self.link.polled()
        return updates

    async def _take(self, reader: Reader, update: Json) -> None:
        try:
            query, message = update.get("callback_query"), reader.incoming(update)
            pressed = query and (str(query["from"]["id"]), chat_of(query["message"]), query["data"])
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            # It would come again for a day, and hold up all that follows.
            log.error("%s: update %s is malformed: %r", self.link.name, update["update_id"], error)
            return
        if message:
            await self.link.receive(message)
        elif query and pressed:
            await self._answer(query, await self.link.press(*pressed))

    async def _answer(self, query: Json, words: str) -> None:
        with suppress(VaultosError):  # the press has counted
            await self._api.call(
                "answerCallbackQuery", callback_query_id=query["id"], text=words[:200] or None
            )
        with suppress(VaultosError):
            if words:
                asked = query["message"]
                place = {"chat_id": asked["chat"]["id"], "message_id": asked["message_id"]}
                await self._api.call("editMessageReplyMarkup", **place)

    async def send(self, message: Outgoing) -> None:
        try:
            if not await self._react(message):
                await self._send(message)
        except RetryLater as pause:
            self._paused[message.chat.id] = time.monotonic() + pause.seconds
            raise
        except Refused as refusal:
            if moved := refusal.parameters.get("migrate_to_chat_id"):
                self.link.state.set(f"moved:{message.chat.id}", str(moved))
                raise RetryLater("The group has a new id.", 0) from None
            if refusal.status in (400, 403):
                raise Undeliverable(str(refusal)) from None
            raise

    async def _react(self, message: Outgoing) -> bool:
        """In place of a confirmation that has nothing more to say."""
        if not (self._reacts and message.only_confirms):
            return False
        with suppress(Refused):  # a group may forbid reactions
            await self._api.call(
                "setMessageReaction",
                chat_id=self._place(message.chat)["chat_id"],
                message_id=message_number(message.reply_to),
                reaction=[{"type": "emoji", "emoji": "👌"}],
            )
            return True
        return False

    async def _send(self, message: Outgoing) -> None:
        values = self._place(message.chat)
        # For a preview, Telegram would fetch an address that a model may have chosen.
        values["link_preview_options"] = {"is_disabled": True}
        values["disable_notification"] = message.purpose == "confirmation" or message.part > 0
        number = message_number(message.reply_to)
        if number and not message.part and (_is_group(message.chat) or message.purpose != "reply"):
            values["reply_parameters"] = {"message_id": number, "allow_sending_without_reply": True}
        if message.buttons:
            keys = [{"text": each.label, "callback_data": each.data} for each in message.buttons]
            rows = [keys] if len(keys) <= 2 else [[key] for key in keys]
            values["reply_markup"] = {"inline_keyboard": rows}
        try:
            sent = await self._formatted("sendMessage", message.text, values)
        except Refused as refusal:
            if "thread not found" not in refusal.description:
                raise
            values["message_thread_id"] = None
            sent = await self._formatted("sendMessage", message.text, values)
        self.link.record_sent(message, full_id(sent))

    async def _formatted(self, method: str, markdown: str, values: Json) -> Any:
        if html := to_html(markdown):
            try:
                return await self._api.call(method, text=html, parse_mode="HTML", **values)
            except Refused as refusal:
                if refusal.status != 400 or refusal.parameters:
                    raise
        return await self._api.call(method, text=markdown, **values)

    async def fetch(self, attachment: Attachment) -> bytes:
        return await self._api.download(attachment.ref, attachment.name)

    async def typing(self, chat: Chat) -> None:
        if not self._is_paused(chat):
            await self._api.call("sendChatAction", action="typing", **self._place(chat))

    async def draft(self, chat: Chat, id: int, text: str) -> None:
        if _is_group(chat) or self._is_paused(chat):  # only private chats have drafts
            return
        try:
            await self._formatted("sendMessageDraft", text, {"draft_id": id, **self._place(chat)})
        except RetryLater as pause:
            self._paused[chat.id] = time.monotonic() + pause.seconds

    def _is_paused(self, chat: Chat) -> bool:
        return time.monotonic() < self._paused.get(chat.id, 0)

    def _place(self, chat: Chat) -> Json:
        id = self.link.state.get(f"moved:{chat.id}", chat.id)
        return {
            "chat_id": int(id) if id.removeprefix("-").isdecimal() else id,
            "message_thread_id": int(chat.topic) if chat.topic.isdecimal() else None,
        }


def _is_group(chat: Chat) -> bool:
    return not chat.id.isdecimal()
