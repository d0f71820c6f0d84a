"""The Discord gateway's API client, its reading of history, and its adapter."""

import asyncio
import json
import logging
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from vaultos.errors import ConfigError, MissingExtra, VaultosError
from vaultos.gateway.adapter import Adapter, Link, RetryLater, Undeliverable
from vaultos.gateway.chat.split import split
from vaultos.gateway.messages import Attachment, Button, Chat, Incoming, Outgoing, OutgoingFile
from vaultos.gateway.people import People
from vaultos.gateway.platforms.attachments import download
from vaultos.gateway.platforms.common import Json, numeric_id, retry_seconds, skip_malformed
from vaultos.gateway.platforms.discord.messages import files_of, parse_message, time_of, to_discord
from vaultos.gateway.platforms.feed import Feed, Revision

log = logging.getLogger(__name__)

_MESSAGES = "/channels/{channel_id}/messages"
_PAGE_SIZE = 100
_FORUM_TYPES = (15, 16)  # channels whose messages are all in threads

FILE_HOSTS = ("https://cdn.discordapp.com", "https://media.discordapp.net")

_MAX_LENGTH = 2000
_HEARTBEAT_ACK = 11
_ROW, _BUTTON, _PRESS = 1, 2, 3
_ACKNOWLEDGE, _UPDATE = 6, 7
_NO_PREVIEWS, _SILENT = 1 << 2, 1 << 12
_NO_PINGS = {"parse": [], "replied_user": False}

try:
    import aiohttp
    import discord
except ImportError as error:
    raise MissingExtra("The Discord gateway", "discord") from error

# At lower levels the library logs URLs that hold a button's token, and warns that it has no voice
# support.
logging.getLogger("discord").setLevel(logging.ERROR)

_BAD_TOKEN = "Discord refuses the bot's token. Reset it on the app's Bot page, and copy it again."
_CLOSE_CODE_ADVICE = {
    4004: _BAD_TOKEN,
    4014: "Switch on Message Content Intent on the app's Bot page, or take out 'message_content'.",
}


class DiscordApi:
    """Discord's HTTP API and socket, as raw JSON. Its errors are our own, and hold no token."""

    def __init__(self, token: str, reads_content: bool) -> None:
        self._token = token
        self.frames: asyncio.Queue[Json] = asyncio.Queue()  # every frame, in order
        self._client = discord.Client(
            intents=discord.Intents(guilds=True, messages=True, message_content=reads_content),
            enable_debug_events=True,
            max_messages=None,
            max_ratelimit_timeout=30,  # a longer pause is raised as RetryLater
        )
        self._client.event(self.on_socket_raw_receive)

    async def on_socket_raw_receive(self, frame: str) -> None:
        self.frames.put_nowait(json.loads(frame))

    async def listen(self) -> None:
        """Fill `frames` until the connection ends. A session is resumed if Discord allows it."""
        with self._translate_errors():
            await self._client.start(self._token, reconnect=False)
        raise VaultosError("Discord has closed the connection.")

    async def close(self) -> None:
        await self._client.close()

    async def call(
        self, method: str, path: str, body: Json | None = None, /, **values: object
    ) -> Any:
        """Make a request. `values` fill the {names} in `path`, and the rest form the query."""
        named = {name: value for name, value in values.items() if f"{{{name}}}" in path}
        query = {name: value for name, value in values.items() if name not in named and value}
        more = {} if body is None else {"json": body}
        with self._translate_errors():
            route = discord.http.Route(method, path, **named)
            return await self._client.http.request(route, params=query, **more)

    async def upload(self, channel: str, body: Json, file: OutgoingFile) -> Any:
        """Create a message that has a file."""
        attachments = [{"id": 0, "filename": file.name}]
        form = [
            {"name": "payload_json", "value": json.dumps({**body, "attachments": attachments})},
            {"name": "files[0]", "value": file.data, "filename": file.name},
        ]
        with self._translate_errors():
            route = discord.http.Route("POST", _MESSAGES, channel_id=channel)
            return await self._client.http.request(route, form=form)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except discord.LoginFailure:
            raise ConfigError(_BAD_TOKEN) from None
        except discord.RateLimited as error:
            raise RetryLater("Discord asks for a pause.", error.retry_after) from None
        except discord.ConnectionClosed as error:
            closed = f"Discord has closed the connection ({error.code})."
            raise VaultosError(_CLOSE_CODE_ADVICE.get(error.code, closed)) from None
        except discord.HTTPException as error:
            if error.status == 401:
                raise ConfigError(_BAD_TOKEN) from None
            if error.status == 429:
                pause = retry_seconds(error.response.headers.get("Retry-After"))
                raise RetryLater("Discord asks for a pause.", pause) from None
            text = error.text.replace(self._token, "[token]")
            description = " ".join(text.split())[:200].rstrip(".")
            failure = Undeliverable if error.status < 500 else VaultosError
            raise failure(f"Discord answered {error.status}: {description}.") from None
        # The library raises RuntimeError once the client is closed.
        except (aiohttp.ClientError, OSError, RuntimeError) as error:
            raise VaultosError(f"Discord cannot be reached ({type(error).__name__}).") from None


# History, for what was sent while no socket was open. Discord keeps no events for an absent bot.


async def active_channels(api: DiscordApi, since: float) -> AsyncIterator[tuple[str, str]]:
    """Each channel or open thread with a message since then, and its server."""
    for server in await api.call("GET", "/users/@me/guilds"):
        with suppress(Undeliverable):  # the bot has just been removed
            guild = {"guild_id": server["id"]}
            channels = await api.call("GET", "/guilds/{guild_id}/channels", **guild)
            active = await api.call("GET", "/guilds/{guild_id}/threads/active", **guild)
            for channel in (*channels, *active["threads"]):
                latest = channel.get("last_message_id")
                if latest and time_of(latest) >= since and channel["type"] not in _FORUM_TYPES:
                    yield channel["id"], server["id"]


async def messages_since(api: DiscordApi, channel: str, since: float) -> AsyncIterator[Json]:
    """A channel's messages back to a time, newest first.

    The rest of the last page comes too, since an older message may have been edited.
    """
    before = ""
    with suppress(Undeliverable):  # not a channel that the bot may read
        while True:
            page = await api.call(
                "GET", _MESSAGES, channel_id=channel, limit=_PAGE_SIZE, before=before
            )
            for message in page:
                yield message
            if len(page) < _PAGE_SIZE or time_of(before := page[-1]["id"]) < since:
                return


# The adapter


class Discord(Adapter):
    """The Discord adapter. Each channel and each thread is a chat."""

    limit = 1950  # leaves room for `to_discord`
    file_limit = 10 * 2**20  # in a server without boosts, and in direct messages
    has_buttons = True

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        token = link.secret("token_env", "DISCORD_BOT_TOKEN").removeprefix("Bot ")
        if not re.fullmatch(r"[\w-]+\.[\w-]+\.[\w-]+", token, re.ASCII):
            raise ConfigError(
                f"{link.settings.where}: that is not a bot's token, which has two dots in it. "
                "Copy it from the app's Bot page; the client secret and public key are others."
            )
        self._api = DiscordApi(token, link.settings.flag("message_content"))
        self._feed = Feed(link, self._history)
        self._bot = ""
        self._is_own_role: dict[str, bool] = {}  # by the id of each role that we know
        self._private_channels: dict[str, str] = {}  # by person
        self._quoted_threads: set[str] = set()

    @staticmethod
    def canonical(person: str) -> str:
        return numeric_id("Discord", person)

    async def close(self) -> None:
        await self._api.close()

    async def run(self) -> None:
        tasks = [asyncio.create_task(work) for work in (self._api.listen(), self._handle_frames())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            await done.pop()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _handle_frames(self) -> None:
        while True:
            frame = await self._api.frames.get()
            event, data = frame.get("t"), frame.get("d") or {}
            if frame["op"] == _HEARTBEAT_ACK and self._api.frames.empty():
                await self._feed.heartbeat()
            elif event == "READY":
                self._bot = data["user"]["id"]
                log.info("%s: connected as %s.", self.link.name, data["user"]["username"])
                await self._feed.catch_up()
            elif event in ("MESSAGE_CREATE", "MESSAGE_UPDATE"):
                # An update without a time of edit only adds a preview or a pin.
                is_new_text = event == "MESSAGE_CREATE" or data.get("edited_timestamp")
                if is_new_text and (revision := await self._parse(data, data.get("guild_id", ""))):
                    await self._feed.receive(revision)
            elif event == "INTERACTION_CREATE" and data["type"] == _PRESS:
                await self._handle_press(data)

    async def _parse(self, message: Json, server: str) -> Revision | None:
        """Parse a message. `server` is empty for a direct one."""
        mentioned = message.get("mention_roles") or []
        roles = await self._own_roles(mentioned, server) if server else []
        with skip_malformed(self.link):
            revision = await asyncio.to_thread(
                parse_message, message, self._bot, bool(server), self.link.is_confirmation, roles
            )
            return revision and replace(revision, message=await self._with_start(revision.message))
        return None

    async def _with_start(self, message: Incoming) -> Incoming:
        """Quote, once, the message of ours on which a thread was opened. The thread has its id."""
        link, thread = self.link, message.chat.id
        if message.quoted or thread in self._quoted_threads or not link.allows(message.sender):
            return message
        if not link.was_sent(message.chat, thread) or link.is_confirmation(thread):
            return message
        with suppress(Undeliverable):  # it has been deleted
            about = await self._api.call("GET", "/channels/{channel_id}", channel_id=thread)
            path = "/channels/{channel_id}/messages/{id}"
            start = await self._api.call("GET", path, channel_id=about["parent_id"], id=thread)
            message = replace(message, quoted=start["content"], quoted_id=thread)
        self._quoted_threads.add(thread)
        return message

    async def _own_roles(self, roles: list[str], server: str) -> list[str]:
        """Those of the roles that Discord made for the bot. It offers them under the bot's name."""
        if any(role not in self._is_own_role for role in roles):
            with suppress(Undeliverable):  # the bot has just been removed
                for role in await self._api.call(
                    "GET", "/guilds/{guild_id}/roles", guild_id=server
                ):
                    owner = (role.get("tags") or {}).get("bot_id")
                    self._is_own_role[role["id"]] = owner == self._bot
        return [role for role in roles if self._is_own_role.get(role)]

    async def _history(self, since: float) -> AsyncIterator[Revision]:
        link, channels = self.link, {}
        for person in People(link.hub.store, link.name, link.settings).allowed():
            with suppress(Undeliverable):  # no such person
                channels[await self._channel(Chat(person))] = ""
        channels |= {channel: server async for channel, server in active_channels(self._api, since)}
        for channel, server in channels.items():
            found = [
                revision
                async for message in messages_since(self._api, channel, since)
                if (revision := await self._parse(message, server)) and revision.changed_at >= since
            ]
            for revision in reversed(found):
                yield revision

    async def _handle_press(self, press: Json) -> None:
        person = press.get("member", press)["user"]["id"]
        outcome = await self.link.press(
            person, Chat(press["channel_id"]), press["data"]["custom_id"]
        )
        answer: Json = {"type": _ACKNOWLEDGE}
        if outcome:
            rows = _button_rows([Button(outcome, "settled")], disabled=True)
            answer = {"type": _UPDATE, "data": {"components": rows, "allowed_mentions": _NO_PINGS}}
        with suppress(VaultosError):  # the press counts even if this fails
            path = "/interactions/{webhook_id}/{webhook_token}/callback"
            await self._api.call(
                "POST", path, answer, webhook_id=press["id"], webhook_token=press["token"]
            )

    async def send(self, message: Outgoing) -> None:
        await self._send(message)

    async def send_file(self, message: Outgoing, file: OutgoingFile) -> None:
        await self._send(message, file)

    async def _send(self, message: Outgoing, file: OutgoingFile | None = None) -> None:
        channel = await self._channel(message.chat)
        parts = await asyncio.to_thread(lambda: split(to_discord(message.text), _MAX_LENGTH))
        for at, part in enumerate(parts or [""] * bool(file)):
            is_first = not (message.part or at)
            is_silent = message.purpose == "confirmation" or not is_first
            body: Json = {
                "content": part,
                "allowed_mentions": _NO_PINGS,
                # For a preview, Discord would fetch an address that a model may have chosen.
                "flags": _NO_PREVIEWS | _SILENT * is_silent,
                "nonce": f"{message.key[:22]}{at}",  # lets Discord drop a repeat
                "enforce_nonce": True,
                "components": _button_rows(message.buttons if at == len(parts) - 1 else ()),
            }
            reply_to = message.reply_to.partition(":")[0]
            is_private_reply = (
                message.purpose == "reply" and channel in self._private_channels.values()
            )
            if reply_to and is_first and not is_private_reply:
                body["message_reference"] = {"message_id": reply_to, "fail_if_not_exists": False}
            if file:
                sent = await self._api.upload(channel, body, file)
            else:
                sent = await self._api.call("POST", _MESSAGES, body, channel_id=channel)
            await asyncio.to_thread(self.link.record_sent, message, sent["id"])

    async def fetch(self, attachment: Attachment) -> bytes:
        channel, id, file = attachment.ref.split("/")
        path = "/channels/{channel_id}/messages/{id}"
        for each in files_of(await self._api.call("GET", path, channel_id=channel, id=id)):
            if each["id"] == file:
                return await download(attachment, each["url"], FILE_HOSTS)
        raise Undeliverable(f"{attachment.name} has been removed from its message.")

    async def typing(self, chat: Chat) -> None:
        await self._api.call("POST", "/channels/{channel_id}/typing", channel_id=chat.id)

    async def _channel(self, chat: Chat) -> str:
        """The id of a chat's channel. For a person's id, that is their direct message channel."""
        if not self.link.allows(chat.id):
            return chat.topic or chat.id
        if chat.id not in self._private_channels:
            opened = await self._api.call("POST", "/users/@me/channels", {"recipient_id": chat.id})
            self._private_channels[chat.id] = opened["id"]
        return self._private_channels[chat.id]


def _button_rows(buttons: Sequence[Button], disabled: bool = False) -> list[Json]:
    """Buttons as action rows, five rows of five at most. A choice can also be typed by number."""
    style = {"type": _BUTTON, "style": 2, "disabled": disabled}
    components = [{**style, "label": each.label, "custom_id": each.data} for each in buttons[:25]]
    return [
        {"type": _ROW, "components": components[at : at + 5]} for at in range(0, len(components), 5)
    ]
