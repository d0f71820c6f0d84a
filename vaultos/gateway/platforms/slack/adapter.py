"""The Slack adapter: listening, sending, and the buttons of a question."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import suppress

from vaultos.errors import ConfigError, VaultosError
from vaultos.gateway.adapter import Adapter, Link, Undeliverable
from vaultos.gateway.messages import Attachment, Chat, Outgoing, OutgoingFile
from vaultos.gateway.platforms.attachments import download, origin_of, upload
from vaultos.gateway.platforms.common import Json, base_url_of
from vaultos.gateway.platforms.feed import Feed, Revision
from vaultos.gateway.platforms.slack import api, markup
from vaultos.gateway.platforms.slack.api import SlackApi, SlackError, Socket
from vaultos.gateway.platforms.slack.messages import MessageParser

log = logging.getLogger(__name__)

_SHARE_SECONDS = 10  # to wait for the message that holds an uploaded file
_MEMBER_ID = re.compile(r"[UW][A-Z0-9]{8,}")
# For a preview, Slack would fetch an address that a model may have chosen.
_NO_EXPANSION = {"unfurl_links": False, "unfurl_media": False, "link_names": False, "mrkdwn": False}


class Slack(Adapter):
    """The Slack adapter. A channel is a chat, and a thread is a topic in it."""

    limit = 3000  # Slack's limit for a block of plain text
    paste_limit = 4000
    file_limit = 2**30
    has_buttons = True

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._token = _token(link, "token_env", "SLACK_BOT_TOKEN", "xoxb-")
        app_token = _token(link, "app_token_env", "SLACK_APP_TOKEN", "xapp-")
        base_url = base_url_of(link, "https://slack.com/api/")
        origin = origin_of(base_url)
        hosts = ("://files.", "://files-origin.") if re.search(r"//slack[.-]", origin) else ("://",)
        self._file_hosts = [origin.replace("://", host) for host in hosts]
        self._api = SlackApi(base_url, self._token, "bot token")
        self._app_api = SlackApi(base_url, app_token, "app-level token")
        self._feed = Feed(link, self._history)
        self._private_channels: dict[str, str] = {}  # by person

    @staticmethod
    def canonical(person: str) -> str:
        if not _MEMBER_ID.fullmatch(person):
            raise ConfigError(
                f"Slack's 'allow' takes member ids, such as U012AB3CD, not {person!r}. "
                "Take it out, write to the bot, and approve its pairing code."
            )
        return person

    async def run(self) -> None:
        bot = await self._api.post("auth.test")
        self._parser, socket = (
            MessageParser(self.link, self._api, bot["user_id"]),
            Socket(self._app_api),
        )
        try:
            async for frame in socket.frames():
                if not frame:
                    await self._feed.heartbeat()
                elif frame.get("type") == "hello":
                    self._log_connection(bot, frame)
                    await self._feed.catch_up()
                elif "envelope_id" in frame:
                    await self._handle_envelope(socket, frame)
        finally:
            await socket.close()

    def _log_connection(self, bot: Json, hello: Json) -> None:
        if self.link.connected.is_set():
            return
        name = self.link.name
        log.info("%s: connected as @%s in %s.", name, bot["user"], bot["team"])
        if hello.get("num_connections", 1) > 1:
            log.warning("%s: another program may use this app, and take some messages.", name)

    async def _handle_envelope(self, socket: Socket, envelope: Json) -> None:
        payload = envelope.get("payload", {})
        is_message = payload.get("event", {}).get("type") == "message"
        if is_message and (revision := await self._parser.parse_event(payload["event"])):
            await self._feed.receive(revision)
        await socket.acknowledge(envelope["envelope_id"])
        if payload.get("type") == "block_actions" and "message" in payload:
            await self._handle_press(payload)

    async def _history(self, since: float) -> AsyncIterator[Revision]:
        for channel in await api.conversations(self._api):
            is_group = not channel.get("is_im")
            if is_group or self.link.allows(channel["user"]):
                for message in await api.changed_since(self._api, channel["id"], since):
                    if revision := await self._parser.parse_message(
                        message, channel["id"], is_group
                    ):
                        yield revision

    async def _handle_press(self, press: Json) -> None:
        channel, question, data = press["channel"]["id"], press["message"], press["actions"][0]
        if outcome := await self.link.press(press["user"]["id"], Chat(channel), data["action_id"]):
            kept = [block for block in question["blocks"] if block["type"] != "actions"]
            with suppress(VaultosError):  # the press counts even if this fails
                await self._api.post(
                    "chat.update",
                    channel=channel,
                    ts=question["ts"],
                    text=markup.escape(outcome),
                    blocks=[*kept, markup.plain_block(f"→ {outcome}")],
                    parse="none",
                )

    async def send(self, message: Outgoing) -> None:
        target = {"channel": await self._channel(message.chat.id), "thread_ts": message.chat.topic}
        # `text` is for notifications and screen readers.
        values = {**target, **_NO_EXPANSION, "text": markup.escape(message.text)}
        buttons = markup.button_blocks(message.buttons)
        try:
            blocks = [await asyncio.to_thread(markup.rich_text_block, message.text), *buttons]
            sent = await self._api.post("chat.postMessage", blocks=blocks, **values)
        except SlackError as error:
            if "blocks" not in error.code:  # invalid_blocks, msg_blocks_too_long and others
                raise
            blocks = [markup.plain_block(message.text), *buttons]
            sent = await self._api.post("chat.postMessage", blocks=blocks, **values)
        await asyncio.to_thread(self.link.record_sent, message, f"{target['channel']}:{sent['ts']}")

    async def send_file(self, message: Outgoing, file: OutgoingFile) -> None:
        channel, size = await self._channel(message.chat.id), len(file.data)
        slot = await self._api.get("files.getUploadURLExternal", filename=file.name, length=size)
        await upload(file.data, slot["upload_url"], self._file_hosts)
        await self._api.post(
            "files.completeUploadExternal",
            files=[{"id": slot["file_id"], "title": file.name}],
            channel_id=channel,
            thread_ts=message.chat.topic,
            initial_comment=markup.escape(message.text.replace("**", "*")),  # Slack's bold
        )
        with suppress(VaultosError, TimeoutError):  # it is sent even if this fails
            ts = await asyncio.wait_for(self._shared_at(slot["file_id"], channel), _SHARE_SECONDS)
            await asyncio.to_thread(self.link.record_sent, message, f"{channel}:{ts}")

    async def _shared_at(self, file: str, channel: str) -> str:
        """Wait for the id of the message that holds a file. Slack posts it after the upload."""
        while True:
            shares = (await self._api.get("files.info", file=file))["file"].get("shares", {})
            for by_channel in shares.values():  # public and private
                for share in by_channel.get(channel, ()):
                    return str(share["ts"])
            await asyncio.sleep(1)

    async def fetch(self, attachment: Attachment) -> bytes:
        file = (await self._api.get("files.info", file=attachment.ref))["file"]
        if not (address := file.get("url_private_download") or file.get("url_private")):
            raise Undeliverable(f"Slack does not let the bot download {attachment.name}.")
        return await download(attachment, address, self._file_hosts, self._token)

    async def _channel(self, chat: str) -> str:
        """The id of a chat's channel. For a member id, that is their direct message channel."""
        if _MEMBER_ID.fullmatch(chat) and chat not in self._private_channels:
            opened = await self._api.post("conversations.open", users=chat)
            self._private_channels[chat] = opened["channel"]["id"]
        return self._private_channels.get(chat, chat)


def _token(link: Link, key: str, default: str, prefix: str) -> str:
    token = link.secret(key, default)
    if not re.fullmatch(rf"{prefix}[\w-]+", token, re.ASCII):
        raise ConfigError(
            f"{link.settings.text(key, default)} must hold the token that starts with {prefix}. "
            "Slack's gateway needs the bot token (xoxb-) and an app-level token (xapp-)."
        )
    return token
