"""The Telegram adapter: polling, sending, and the buttons of a question."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from vaultos.errors import ConfigError, VaultosError
from vaultos.gateway.adapter import Adapter, Link, RetryLater, Undeliverable
from vaultos.gateway.chat import citations
from vaultos.gateway.messages import Attachment, Chat, Outgoing, OutgoingFile
from vaultos.gateway.platforms.common import Json, base_url_of, numeric_id, skip_malformed
from vaultos.gateway.platforms.telegram.api import (
    BASE_URL,
    TOKEN,
    TOKEN_VARIABLE,
    UPDATE_TYPES,
    Cause,
    TelegramApi,
    TelegramError,
)
from vaultos.gateway.platforms.telegram.markup import to_html
from vaultos.gateway.platforms.telegram.updates import (
    MENU,
    UpdateParser,
    chat_of,
    full_id,
    message_number,
)

log = logging.getLogger(__name__)

POLL_SECONDS = 25


class Telegram(Adapter):
    """The Telegram adapter. A forum's topics are the topics of its chat."""

    paste_limit = 4096
    file_limit = 50 * 2**20
    has_buttons = True
    opens_notes = True
    has_voice = True

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        settings, token = link.settings, link.secret("token_env", TOKEN_VARIABLE)
        if not TOKEN.fullmatch(token):
            raise ConfigError(
                f"{settings.where}: the token is not one of @BotFather's, which are digits, "
                "a colon, then letters and digits. Copy it again."
            )
        base_url = base_url_of(link, BASE_URL)
        self._reacts = settings.choice("confirm", ("message", "reaction"), "message") == "reaction"
        self._api = TelegramApi(base_url, token)
        self._paused_until: dict[str, float] = {}  # for each chat that had a 429

    @staticmethod
    def canonical(person: str) -> str:
        return numeric_id("Telegram", person)

    async def close(self) -> None:
        await self._api.close()

    async def run(self) -> None:
        bot = await self._api.call("getMe")
        parser = UpdateParser(bot, self.link.is_confirmation)
        if self.link.settings.flag("delete_webhook"):
            await self._api.call("deleteWebhook")
        with suppress(VaultosError):
            menu = [
                {"command": name, "description": description} for name, description in MENU.items()
            ]
            await self._api.call("setMyCommands", commands=menu)
        updates = await self._poll(None, 0)
        log.info("%s: connected as @%s.", self.link.name, bot["username"])
        while True:
            for update in updates:
                await self._handle_update(parser, update)
            # The offset acknowledges what is now on disk. It is never saved: after a quiet week
            # the ids may start lower, and an old offset would acknowledge them unseen.
            offset = updates[-1]["update_id"] + 1 if updates else None
            updates = await self._poll(offset, POLL_SECONDS)

    async def _poll(self, offset: int | None, seconds: int) -> list[Json]:
        try:
            updates: list[Json] = await self._api.call(
                "getUpdates", offset=offset, timeout=seconds, allowed_updates=UPDATE_TYPES
            )
        except TelegramError as error:
            if error.status != 409:
                raise
            if Cause.WEBHOOK_IS_SET in error.causes:
                raise ConfigError(
                    "This bot sends its messages to a webhook. To end that, set "
                    f"delete_webhook = true in {self.link.settings.where}."
                ) from None
            raise RetryLater(
                "Another program polls this bot. Stop it, or give each device its own bot.", 30
            ) from None
        self.link.polled()
        return updates

    async def _handle_update(self, parser: UpdateParser, update: Json) -> None:
        message = press = None
        with skip_malformed(self.link, f"update {update['update_id']}"):
            if query := update.get("callback_query"):
                press = str(query["from"]["id"]), chat_of(query["message"]), query["data"]
            else:
                message = await asyncio.to_thread(parser.parse, update)
        if message:
            await self.link.receive(message)
        elif press:
            await self._acknowledge_press(update["callback_query"], await self.link.press(*press))

    async def _acknowledge_press(self, query: Json, outcome: str) -> None:
        """Show the outcome of a button's press, and remove the question's buttons."""
        with suppress(VaultosError):  # the press counts even if this fails
            await self._api.call(
                "answerCallbackQuery", callback_query_id=query["id"], text=outcome[:200] or None
            )
        with suppress(VaultosError):
            if outcome and not query["data"].startswith(citations.PREFIX):
                question = query["message"]
                target = {"chat_id": question["chat"]["id"], "message_id": question["message_id"]}
                await self._api.call("editMessageReplyMarkup", **target)

    async def send(self, message: Outgoing) -> None:
        async with self._sending_to(message.chat):
            if not await self._react(message):
                await self._send(message, partial(self._send_text, message.text))

    async def send_file(self, message: Outgoing, file: OutgoingFile) -> None:
        # Always a document: as a photo, Telegram would scale it down.
        await self._upload("sendDocument", message, document=file)

    async def send_voice(self, message: Outgoing, file: OutgoingFile) -> None:
        await self._upload("sendVoice", message, voice=file)

    async def _upload(self, method: str, message: Outgoing, **file: OutgoingFile) -> None:
        caption = {"caption": to_html(message.text), "parse_mode": "HTML"} if message.text else {}
        async with self._sending_to(message.chat):
            await self._send(
                message, lambda values: self._api.call(method, **values, **caption, **file)
            )

    @asynccontextmanager
    async def _sending_to(self, chat: Chat) -> AsyncIterator[None]:
        """Turn Telegram's refusals into the outbox's errors."""
        try:
            yield
        except RetryLater as pause:
            self._paused_until[chat.id] = time.monotonic() + pause.seconds
            raise
        except TelegramError as error:
            if moved := error.parameters.get("migrate_to_chat_id"):
                await asyncio.to_thread(self.link.state.set, f"moved:{chat.id}", str(moved))
                raise RetryLater("The group has a new id.", 0) from None
            if error.status in (400, 403):
                raise Undeliverable(str(error)) from None
            raise

    async def _react(self, message: Outgoing) -> bool:
        """React to a message in place of a bare confirmation, if so set. False if it did not."""
        if not (self._reacts and message.only_confirms):
            return False
        with suppress(TelegramError):  # a group may forbid reactions
            await self._api.call(
                "setMessageReaction",
                chat_id=self._chat_parameters(message.chat)["chat_id"],
                message_id=message_number(message.reply_to),
                reaction=[{"type": "emoji", "emoji": "👌"}],
            )
            return True
        return False

    async def _send(self, message: Outgoing, call: Callable[[Json], Awaitable[Any]]) -> None:
        """Make a call that sends, with the parameters that texts and files have in common."""
        values = self._chat_parameters(message.chat)
        values["disable_notification"] = message.purpose == "confirmation" or message.part > 0
        number = message_number(message.reply_to)
        if number and not message.part and (_is_group(message.chat) or message.purpose != "reply"):
            values["reply_parameters"] = {"message_id": number, "allow_sending_without_reply": True}
        if message.buttons:
            keys = [{"text": each.label, "callback_data": each.data} for each in message.buttons]
            rows = [keys] if len(keys) <= 2 else [[key] for key in keys]
            values["reply_markup"] = {"inline_keyboard": rows}
        try:
            sent = await call(values)
        except TelegramError as error:
            if Cause.TOPIC_GONE not in error.causes:
                raise
            values["message_thread_id"] = None
            sent = await call(values)
        await asyncio.to_thread(self.link.record_sent, message, full_id(sent))

    async def _send_text(self, markdown: str, values: Json) -> Any:
        # For a preview, Telegram would fetch an address that a model may have chosen.
        values = {**values, "link_preview_options": {"is_disabled": True}}
        return await self._send_markdown("sendMessage", markdown, values)

    async def _send_markdown(self, method: str, markdown: str, values: Json) -> Any:
        """Call a method with the text as HTML, or as plain text if Telegram refuses the HTML."""
        if html := await asyncio.to_thread(to_html, markdown):
            try:
                return await self._api.call(method, text=html, parse_mode="HTML", **values)
            except TelegramError as error:
                if error.status != 400 or error.parameters:
                    raise
        return await self._api.call(method, text=markdown, **values)

    async def fetch(self, attachment: Attachment) -> bytes:
        return await self._api.download(attachment.ref, attachment.name)

    async def typing(self, chat: Chat) -> None:
        if not self._is_paused(chat):
            await self._api.call("sendChatAction", action="typing", **self._chat_parameters(chat))

    async def draft(self, chat: Chat, id: int, text: str) -> None:
        if _is_group(chat) or self._is_paused(chat):  # only private chats have drafts
            return
        try:
            await self._send_markdown(
                "sendMessageDraft", text, {"draft_id": id, **self._chat_parameters(chat)}
            )
        except RetryLater as pause:
            self._paused_until[chat.id] = time.monotonic() + pause.seconds

    def _is_paused(self, chat: Chat) -> bool:
        return time.monotonic() < self._paused_until.get(chat.id, 0)

    def _chat_parameters(self, chat: Chat) -> Json:
        """The parameters that address a chat, under its new id if the group has migrated."""
        id = self.link.state.get(f"moved:{chat.id}", chat.id)
        return {
            "chat_id": int(id) if id.removeprefix("-").isdecimal() else id,
            "message_thread_id": int(chat.topic) if chat.topic.isdecimal() else None,
        }


def _is_group(chat: Chat) -> bool:
    return not chat.id.isdecimal()
