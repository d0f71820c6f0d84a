"""The Discord gateway: its API and socket, listening, sending, and the buttons of a question."""

import asyncio
import json
import logging
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from vaultos.errors import ConfigError, MissingExtra, VaultosError
from vaultos.gateway.adapter import Adapter, Link, RetryLater, Undeliverable
from vaultos.gateway.chat.split import split
from vaultos.gateway.messages import Attachment, Button, Chat, Outgoing
from vaultos.gateway.people import People
from vaultos.gateway.platforms.discord.messages import files_of, time_of, to_discord, version_of
from vaultos.gateway.platforms.team import (
    Feed,
    Json,
    Version,
    download,
    seconds_in,
    unless_malformed,
)

log = logging.getLogger(__name__)

_PAGE = 100
_FORUMS = (15, 16)  # their messages are in their threads

FILE_HOSTS = ("https://cdn.discordapp.com", "https://media.discordapp.net")

_LONGEST = 2000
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

# Below this, it logs addresses that hold a button's token, and that it cannot play sound.
logging.getLogger("discord").setLevel(logging.ERROR)

_BAD_TOKEN = "Discord refuses the bot's token. Reset it on the app's Bot page, and copy it again."
_CLOSED = {
    4004: _BAD_TOKEN,
    4014: "Switch on Message Content Intent on the app's Bot page, or take out 'message_content'.",
}


class Api:
    def __init__(self, token: str, reads_content: bool) -> None:
        self._token = token
        self.events: asyncio.Queue[Json] = asyncio.Queue()  # every frame, in order
        self._client = discord.Client(
            intents=discord.Intents(guilds=True, messages=True, message_content=reads_content),
            enable_debug_events=True,
            max_messages=None,
            max_ratelimit_timeout=30,  # a longer pause is the core's to wait out
        )
        self._client.event(self.on_socket_raw_receive)

    async def on_socket_raw_receive(self, frame: str) -> None:
        self.events.put_nowait(json.loads(frame))

    async def listen(self) -> None:
        """It resumes a session where Discord allows that, and fails where it does not."""
        with self._explained():
            await self._client.start(self._token, reconnect=False)
        raise VaultosError("Discord has closed the connection.")

    async def close(self) -> None:
        await self._client.close()

    async def call(
        self, method: str, path: str, body: Json | None = None, /, **values: object
    ) -> Any:
        """`values` fill the {names} in `path`, and the others make the query."""
        named = {name: value for name, value in values.items() if f"{{{name}}}" in path}
        query = {name: value for name, value in values.items() if name not in named and value}
        more = {} if body is None else {"json": body}
        with self._explained():
            route = discord.http.Route(method, path, **named)
            return await self._client.http.request(route, params=query, **more)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except discord.LoginFailure:
            raise ConfigError(_BAD_TOKEN) from None
        except discord.RateLimited as error:
            raise RetryLater("Discord asks for a pause.", error.retry_after) from None
        except discord.ConnectionClosed as error:
            closed = f"Discord has closed the connection ({error.code})."
            raise VaultosError(_CLOSED.get(error.code, closed)) from None
        except discord.HTTPException as error:
            if error.status == 401:
                raise ConfigError(_BAD_TOKEN) from None
            if error.status == 429:
                pause = seconds_in(error.response.headers.get("Retry-After"))
                raise RetryLater("Discord asks for a pause.", pause) from None
            said = " ".join(error.text.replace(self._token, "[token]").split())[:200].rstrip(".")
            failure = Undeliverable if error.status < 500 else VaultosError
            raise failure(f"Discord answered {error.status}: {said}.") from None
        except (aiohttp.ClientError, OSError, RuntimeError) as error:  # the last, once closed
            raise VaultosError(f"Discord cannot be reached ({type(error).__name__}).") from None


# What was sent while no socket was open. Discord itself keeps no events for a bot that is away.


async def busy_channels(api: Api, since: float) -> AsyncIterator[str]:
    """The channels and open threads, on all the bot's servers, with a message since then."""
    for server in await api.call("GET", "/users/@me/guilds"):
        with suppress(Undeliverable):  # the bot has just been removed
            place = {"guild_id": server["id"]}
            channels = await api.call("GET", "/guilds/{guild_id}/channels", **place)
            active = await api.call("GET", "/guilds/{guild_id}/threads/active", **place)
            for channel in (*channels, *active["threads"]):
                latest = channel.get("last_message_id")
                if latest and time_of(latest) >= since and channel["type"] not in _FORUMS:
                    yield channel["id"]


async def newest_first(api: Api, channel: str, since: float) -> AsyncIterator[Json]:
    """Back to that time, and the rest of that page, where an older one may have been edited."""
    before = ""
    with suppress(Undeliverable):  # not a channel that the bot may read
        while True:
            path = "/channels/{channel_id}/messages"
            page = await api.call("GET", path, channel_id=channel, limit=_PAGE, before=before)
            for message in page:
                yield message
            if len(page) < _PAGE or time_of(before := page[-1]["id"]) < since:
                return


# The Discord gateway: listening, sending, and the buttons of a question.


class Discord(Adapter):
    limit = 1950  # leaves room for `to_discord`
    has_buttons = True

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        token = link.secret("token_env", "DISCORD_BOT_TOKEN").removeprefix("Bot ")
        if not re.fullmatch(r"[\w-]+\.[\w-]+\.[\w-]+", token, re.ASCII):
            raise ConfigError(
                f"{link.settings.where}: that is not a bot's token, which has two dots in it. "
                "Copy it from the app's Bot page; the client secret and public key are others."
            )
        self._api = Api(token, link.settings.flag("message_content"))
        self._feed = Feed(link, self._missed)
        self._bot = ""
        self._private: dict[str, str] = {}  # each person's channel

    @staticmethod
    def canonical(person: str) -> str:
        if not person.isdecimal():
            raise ConfigError(
                f"Discord's 'allow' takes people's numeric ids, not {person!r}: a name can pass "
                "to somebody else. Take it out, write to the bot, and approve its pairing code."
            )
        return person

    async def close(self) -> None:
        await self._api.close()

    async def run(self) -> None:
        tasks = [asyncio.create_task(work) for work in (self._api.listen(), self._work())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            await done.pop()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _work(self) -> None:
        while True:
            frame = await self._api.events.get()
            event, data = frame.get("t"), frame.get("d") or {}
            if frame["op"] == _HEARTBEAT_ACK and self._api.events.empty():
                await self._feed.alive()
            elif event == "READY":
                self._bot = data["user"]["id"]
                log.info("%s: connected as %s.", self.link.name, data["user"]["username"])
                await self._feed.catch_up()
            elif event in ("MESSAGE_CREATE", "MESSAGE_UPDATE"):
                # Without a time, an update only adds a preview or a pin.
                is_news = event == "MESSAGE_CREATE" or data.get("edited_timestamp")
                if is_news and (version := self._read(data, bool(data.get("guild_id")))):
                    await self._feed.take(version)
            elif event == "INTERACTION_CREATE" and data["type"] == _PRESS:
                await self._press(data)

    def _read(self, message: Json, is_group: bool) -> Version | None:
        with unless_malformed(self.link):
            return version_of(message, self._bot, is_group, self.link.is_confirmation)
        return None

    async def _missed(self, since: float) -> AsyncIterator[Version]:
        link, channels = self.link, {}
        for person in People(link.hub.store, link.name, link.settings).allowed():
            with suppress(Undeliverable):  # no such person
                channels[await self._channel(Chat(person))] = False
        channels |= {channel: True async for channel in busy_channels(self._api, since)}
        for channel, is_group in channels.items():
            found = [
                version
                async for message in newest_first(self._api, channel, since)
                if (version := self._read(message, is_group)) and version.changed >= since
            ]
            for version in reversed(found):
                yield version

    async def _press(self, press: Json) -> None:
        person = press.get("member", press)["user"]["id"]
        words = await self.link.press(person, Chat(press["channel_id"]), press["data"]["custom_id"])
        answer: Json = {"type": _ACKNOWLEDGE}
        if words:
            rows = _rows([Button(words, "settled")], disabled=True)
            answer = {"type": _UPDATE, "data": {"components": rows, "allowed_mentions": _NO_PINGS}}
        with suppress(VaultosError):  # the press has counted
            path = "/interactions/{webhook_id}/{webhook_token}/callback"
            await self._api.call(
                "POST", path, answer, webhook_id=press["id"], webhook_token=press["token"]
            )

    async def send(self, message: Outgoing) -> None:
        channel, parts = (
            await self._channel(message.chat),
            split(to_discord(message.text), _LONGEST),
        )
        for at, part in enumerate(parts):
            is_first = not (message.part or at)
            is_silent = message.purpose == "confirmation" or not is_first
            body: Json = {
                "content": part,
                "allowed_mentions": _NO_PINGS,
                # For a preview, Discord would fetch an address that a model may have chosen.
                "flags": _NO_PREVIEWS | _SILENT * is_silent,
                "nonce": f"{message.key[:22]}{at}",  # by which Discord drops a repeat
                "enforce_nonce": True,
                "components": _rows(message.buttons if at == len(parts) - 1 else ()),
            }
            answered = message.reply_to.partition(":")[0]
            is_plain_talk = message.purpose == "reply" and channel in self._private.values()
            if answered and is_first and not is_plain_talk:
                body["message_reference"] = {"message_id": answered, "fail_if_not_exists": False}
            sent = await self._api.call(
                "POST", "/channels/{channel_id}/messages", body, channel_id=channel
            )
            self.link.record_sent(message, sent["id"])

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
        if not self.link.allows(chat.id):
            return chat.topic or chat.id
        if chat.id not in self._private:
            opened = await self._api.call("POST", "/users/@me/channels", {"recipient_id": chat.id})
            self._private[chat.id] = opened["id"]
        return self._private[chat.id]


def _rows(buttons: Sequence[Button], disabled: bool = False) -> list[Json]:
    """Five rows of five at most. Any choice can also be typed, by its number."""
    style = {"type": _BUTTON, "style": 2, "disabled": disabled}
    keys = [{**style, "label": each.label, "custom_id": each.data} for each in buttons[:25]]
    return [{"type": _ROW, "components": keys[at : at + 5]} for at in range(0, len(keys), 5)]
