"""The Slack gateway: listening, sending, and the buttons of a question."""

import logging
import re
from collections.abc import AsyncIterator
from contextlib import suppress

from vaultos.errors import ConfigError, VaultosError
from vaultos.gateway.adapter import Adapter, Link, Undeliverable
from vaultos.gateway.messages import Attachment, Chat, Outgoing
from vaultos.gateway.platforms.slack import api, markup
from vaultos.gateway.platforms.slack.api import Api, Refused, Socket
from vaultos.gateway.platforms.slack.messages import Reader
from vaultos.gateway.platforms.team import (
    Feed,
    Json,
    Version,
    download,
    origin_of,
)

log = logging.getLogger(__name__)

_PERSON = re.compile(r"[UW][A-Z0-9]{8,}")
# For a preview, Slack would fetch an address that a model may have chosen.
_QUIET = {"unfurl_links": False, "unfurl_media": False, "link_names": False, "mrkdwn": False}


class Slack(Adapter):
    limit = 3000  # that of a block of plain text
    has_buttons = True

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._token = _token(link, "token_env", "SLACK_BOT_TOKEN", "xoxb-")
        app_token = _token(link, "app_token_env", "SLACK_APP_TOKEN", "xapp-")
        base_url = link.settings.text("base_url", "https://slack.com/api/")
        if not base_url.startswith(("http://", "https://")):
            link.settings.refuse("base_url", "an http:// or https:// address")
        origin = origin_of(base_url)
        hosts = ("://files.", "://files-origin.") if re.search(r"//slack[.-]", origin) else ("://",)
        self._file_hosts = [origin.replace("://", host) for host in hosts]
        self._api = Api(base_url, self._token, "bot token")
        self._app = Api(base_url, app_token, "app-level token")
        self._feed = Feed(link, self._missed)
        self._private: dict[str, str] = {}  # each person's channel

    @staticmethod
    def canonical(person: str) -> str:
        if not _PERSON.fullmatch(person):
            raise ConfigError(
                f"Slack's 'allow' takes member ids, such as U012AB3CD, not {person!r}. "
                "Take it out, write to the bot, and approve its pairing code."
            )
        return person

    async def run(self) -> None:
        bot = await self._api.post("auth.test")
        self._reader, socket = Reader(self.link, self._api, bot["user_id"]), Socket(self._app)
        try:
            async for frame in socket.frames():
                if not frame:
                    await self._feed.alive()
                elif frame.get("type") == "hello":
                    self._greet(bot, frame)
                    await self._feed.catch_up()
                elif "envelope_id" in frame:
                    await self._open(socket, frame)
        finally:
            await socket.close()

    def _greet(self, bot: Json, hello: Json) -> None:
        if self.link.connected.is_set():
            return
        name = self.link.name
        log.info("%s: connected as @%s in %s.", name, bot["user"], bot["team"])
        if hello.get("num_connections", 1) > 1:
            log.warning("%s: another program may use this app, and take some messages.", name)

    async def _open(self, socket: Socket, envelope: Json) -> None:
        payload = envelope.get("payload", {})
        is_message = payload.get("event", {}).get("type") == "message"
        if is_message and (version := await self._reader.of_event(payload["event"])):
            await self._feed.take(version)
        await socket.acknowledge(envelope["envelope_id"])
        if payload.get("type") == "block_actions" and "message" in payload:
            await self._press(payload)

    async def _missed(self, since: float) -> AsyncIterator[Version]:
        for channel in await api.conversations(self._api):
            is_group = not channel.get("is_im")
            if is_group or self.link.allows(channel["user"]):
                for message in await api.changed_since(self._api, channel["id"], since):
                    if version := await self._reader.of_message(message, channel["id"], is_group):
                        yield version

    async def _press(self, press: Json) -> None:
        channel, asked, data = press["channel"]["id"], press["message"], press["actions"][0]
        if words := await self.link.press(press["user"]["id"], Chat(channel), data["action_id"]):
            kept = [block for block in asked["blocks"] if block["type"] != "actions"]
            with suppress(VaultosError):  # the press has counted
                await self._api.post(
                    "chat.update",
                    channel=channel,
                    ts=asked["ts"],
                    text=markup.escaped(words),
                    blocks=[*kept, markup.plain(f"→ {words}")],
                    parse="none",
                )

    async def send(self, message: Outgoing) -> None:
        place = {"channel": await self._channel(message.chat.id), "thread_ts": message.chat.topic}
        # `text` is for notifications and screen readers.
        values = {**place, **_QUIET, "text": markup.escaped(message.text)}
        buttons = markup.actions(message.buttons)
        try:
            shown = [markup.rich(message.text), *buttons]
            sent = await self._api.post("chat.postMessage", blocks=shown, **values)
        except Refused as refusal:
            if "blocks" not in refusal.code:
                raise
            shown = [markup.plain(message.text), *buttons]
            sent = await self._api.post("chat.postMessage", blocks=shown, **values)
        self.link.record_sent(message, f"{place['channel']}:{sent['ts']}")

    async def fetch(self, attachment: Attachment) -> bytes:
        file = (await self._api.get("files.info", file=attachment.ref))["file"]
        if not (address := file.get("url_private_download") or file.get("url_private")):
            raise Undeliverable(f"Slack does not let the bot download {attachment.name}.")
        return await download(attachment, address, self._file_hosts, self._token)

    async def _channel(self, chat: str) -> str:
        if _PERSON.fullmatch(chat) and chat not in self._private:
            opened = await self._api.post("conversations.open", users=chat)
            self._private[chat] = opened["channel"]["id"]
        return self._private.get(chat, chat)


def _token(link: Link, key: str, default: str, start: str) -> str:
    token = link.secret(key, default)
    if not re.fullmatch(rf"{start}[\w-]+", token, re.ASCII):
        raise ConfigError(
            f"{link.settings.text(key, default)} must hold the token that starts with {start}. "
            "Slack's gateway needs the bot token (xoxb-) and an app-level token (xapp-)."
        )
    return token
