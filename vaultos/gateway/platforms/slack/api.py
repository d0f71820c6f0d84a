"""Slack's Web API and its socket, with failures in the core's terms and no token in any."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

from vaultos.errors import ConfigError, MissingExtra, VaultosError
from vaultos.gateway.adapter import RetryLater, Undeliverable
from vaultos.gateway.platforms.team import Json, seconds_in

_KINDS = "im,mpim,public_channel,private_channel"
_GONE = ("channel_not_found", "not_in_channel", "thread_not_found")

try:
    import aiohttp
    from slack_sdk.errors import SlackApiError
    from slack_sdk.socket_mode.aiohttp import SocketModeClient
    from slack_sdk.web.async_client import AsyncWebClient
except ImportError as error:
    raise MissingExtra("The Slack gateway", "slack") from error

PING_SECONDS = 10.0
PATIENCE_SECONDS = 45.0  # for the library to connect, which it would try for ever

_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)  # or it logs the socket's secret address
_BAD_TOKEN = ("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive")
_PASSING = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_HINTS = {
    "not_in_channel": " Invite the bot to the channel.",
    "channel_not_found": " Give the channel's id, and invite the bot to it.",
    "messages_tab_disabled": " Switch on the Messages tab, on the app's App Home page.",
}


class Refused(Undeliverable):
    """Slack has understood, and says no."""

    def __init__(self, code: str, hint: str) -> None:
        super().__init__(f"Slack answered {code}.{hint}")
        self.code = code


class Api:
    def __init__(self, base_url: str, token: str, name: str) -> None:
        self._name = name  # of the token
        # The core does the trying again.
        self.client = AsyncWebClient(token, base_url, logger=_SILENT, retry_handlers=[])

    async def post(self, method: str, **values: object) -> Json:
        return await self._call(method, json=_given(values))

    async def get(self, method: str, **values: object) -> Json:
        """It waits out a rate limit, as a long history could never be read by starting again."""
        while True:
            try:
                return await self._call(method, http_verb="GET", params=_given(values))
            except RetryLater as pause:
                await asyncio.sleep(max(pause.seconds, 1))

    async def pages(self, method: str, field: str, **values: object) -> AsyncIterator[list[Json]]:
        cursor = ""
        while True:
            answer = await self.get(method, limit=200, cursor=cursor, **values)
            yield answer[field]
            if not (cursor := answer.get("response_metadata", {}).get("next_cursor", "")):
                return

    async def _call(self, method: str, **options: object) -> Json:
        try:
            return dict((await self.client.api_call(method, **options)).data)
        except SlackApiError as error:
            raise self._explained(error.response) from None
        except (aiohttp.ClientError, OSError, AttributeError) as error:  # the last, for plain text
            raise VaultosError(f"Slack cannot be reached ({type(error).__name__}).") from None

    def _explained(self, response: Any) -> VaultosError:
        status, data = getattr(response, "status_code", 0), getattr(response, "data", None)
        code = data.get("error") if isinstance(data, dict) else None
        if status == 429 or code in ("ratelimited", "rate_limited"):
            pause = seconds_in(response.headers.get("Retry-After"))
            return RetryLater("Slack asks for a pause.", pause)
        if code in _BAD_TOKEN:
            return ConfigError(f"Slack refuses the {self._name} ({code}). Copy it again.")
        if not code or code in _PASSING or status >= 500:
            return VaultosError(f"Slack has failed ({code or status or 'no JSON'}).")
        if code == "missing_scope":
            needed = response.get("needed")
            return Refused(
                code, f" Give the {self._name} the scope {needed}, and install it again."
            )
        return Refused(code, _HINTS.get(code, ""))


class Socket:
    """The library renews the connection when Slack asks for that, or when it breaks."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._frames: asyncio.Queue[Json] = asyncio.Queue()
        self._client = SocketModeClient(
            api.client.token,
            logger=_SILENT,
            web_client=api.client,
            ping_interval=PING_SECONDS,
            on_message_listeners=[self._hear],  # its other listeners run in no order
        )

    async def frames(self) -> AsyncIterator[Json]:
        """In order. An empty one says that the socket works, and that nothing waits."""
        self._client.wss_uri = (await self._api.post("apps.connections.open"))["url"]
        good = time.monotonic()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._client.connect(), PATIENCE_SECONDS)
        while True:
            if await self._client.is_connected():
                if self._frames.empty():
                    yield {}
                good = time.monotonic()
            elif time.monotonic() - good >= PATIENCE_SECONDS:
                raise VaultosError("Slack's socket cannot be reached. Is Socket Mode on?")
            try:
                async with asyncio.timeout(PING_SECONDS):
                    frame = await self._frames.get()
            except TimeoutError:
                continue
            yield frame

    async def acknowledge(self, envelope: str) -> None:
        with suppress(aiohttp.ClientError, OSError):  # Slack then sends it again
            await self._client.send_socket_mode_response({"envelope_id": envelope})

    async def close(self) -> None:
        await self._client.close()

    async def _hear(self, message: Any) -> None:
        if message.data.startswith("{"):
            self._frames.put_nowait(json.loads(message.data))


def _given(values: dict[str, object]) -> Json:
    return {name: value for name, value in values.items() if value != ""}


# What was sent while no socket was open. Slack itself gives up on an event within minutes.


async def conversations(api: Api) -> list[Json]:
    """All that the bot is in."""
    pages = api.pages("users.conversations", "channels", types=_KINDS, exclude_archived=True)
    return [channel async for page in pages for channel in page]


async def changed_since(api: Api, channel: str, since: float) -> list[Json]:
    """Oldest first. The last page reaches further back, to older threads and edited messages."""
    found: dict[str, Json] = {}
    async with aclosing(_pages(api, "conversations.history", channel=channel)) as pages:
        async for page in pages:
            for message in page:
                found[message["ts"]] = message
                if float(message.get("latest_reply", 0)) >= since:
                    thread = _pages(api, "conversations.replies", channel=channel, ts=message["ts"])
                    found |= {reply["ts"]: reply async for replies in thread for reply in replies}
            if page and float(page[-1]["ts"]) < since:
                break
    return [found[ts] for ts in sorted(found, key=float) if _changed(found[ts]) >= since]


async def _pages(api: Api, method: str, **values: object) -> AsyncGenerator[list[Json], None]:
    try:
        async for page in api.pages(method, "messages", **values):
            yield page
    except Refused as refusal:
        if refusal.code not in _GONE:
            raise


def _changed(message: Json) -> float:
    return max(float(message["ts"]), float(message.get("edited", {}).get("ts", 0)))
