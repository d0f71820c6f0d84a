"""Clients for Slack's Web API and its socket. Their errors are our own, and hold no token."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

from vaultos.errors import ConfigError, MissingExtra, VaultosError
from vaultos.gateway.adapter import RetryLater, Undeliverable
from vaultos.gateway.platforms.common import Json, retry_seconds

_CONVERSATION_TYPES = "im,mpim,public_channel,private_channel"
_GONE_CODES = ("channel_not_found", "not_in_channel", "thread_not_found")

try:
    import aiohttp
    from slack_sdk.errors import SlackApiError
    from slack_sdk.socket_mode.aiohttp import SocketModeClient
    from slack_sdk.web.async_client import AsyncWebClient
except ImportError as error:
    raise MissingExtra("The Slack gateway", "slack") from error

PING_SECONDS = 10.0
CONNECT_SECONDS = 45.0  # the library itself would try to connect for ever

# The library would log the socket's URL, which is a secret.
_SILENT_LOGGER = logging.Logger(__name__, logging.CRITICAL + 1)
_BAD_TOKEN_CODES = (
    "invalid_auth",
    "not_authed",
    "token_revoked",
    "token_expired",
    "account_inactive",
)
_TRANSIENT_CODES = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_HINTS = {
    "not_in_channel": " Invite the bot to the channel.",
    "channel_not_found": " Give the channel's id, and invite the bot to it.",
    "messages_tab_disabled": " Switch on the Messages tab, on the app's App Home page.",
}


class SlackError(Undeliverable):
    """Slack understood a call and refused it. `code` is the response's `error`."""

    def __init__(self, code: str, hint: str) -> None:
        super().__init__(f"Slack answered {code}.{hint}")
        self.code = code


class SlackApi:
    """The Web API, called with one token. `token_name` says which, in error messages."""

    def __init__(self, base_url: str, token: str, token_name: str) -> None:
        self._token_name = token_name
        # The library's retries are off, as the gateway has its own.
        self.client = AsyncWebClient(token, base_url, logger=_SILENT_LOGGER, retry_handlers=[])

    async def post(self, method: str, **values: object) -> Json:
        return await self._call(method, json=_without_empty(values))

    async def get(self, method: str, **values: object) -> Json:
        """Call a method that reads, and wait out any rate limit.

        If it failed instead, a long history would be started again and never be finished.
        """
        while True:
            try:
                return await self._call(method, http_verb="GET", params=_without_empty(values))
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
            raise self._translate_error(error.response) from None
        # The library raises AttributeError for a response in plain text.
        except (aiohttp.ClientError, OSError, AttributeError) as error:
            raise VaultosError(f"Slack cannot be reached ({type(error).__name__}).") from None

    def _translate_error(self, response: Any) -> VaultosError:
        status, data = getattr(response, "status_code", 0), getattr(response, "data", None)
        code = data.get("error") if isinstance(data, dict) else None
        if status == 429 or code in ("ratelimited", "rate_limited"):
            pause = retry_seconds(response.headers.get("Retry-After"))
            return RetryLater("Slack asks for a pause.", pause)
        if code in _BAD_TOKEN_CODES:
            return ConfigError(f"Slack refuses the {self._token_name} ({code}). Copy it again.")
        if not code or code in _TRANSIENT_CODES or status >= 500:
            return VaultosError(f"Slack has failed ({code or status or 'no JSON'}).")
        if code == "missing_scope":
            needed = response.get("needed")
            return SlackError(
                code, f" Give the {self._token_name} the scope {needed}, and install it again."
            )
        return SlackError(code, _HINTS.get(code, ""))


class Socket:
    """A Socket Mode connection. The library renews it when Slack asks, or when it breaks."""

    def __init__(self, api: SlackApi) -> None:
        self._api = api
        self._frames: asyncio.Queue[Json] = asyncio.Queue()
        self._client = SocketModeClient(
            api.client.token,
            logger=_SILENT_LOGGER,
            web_client=api.client,
            ping_interval=PING_SECONDS,
            on_message_listeners=[self._on_message],  # its other listeners run in no order
        )

    async def frames(self) -> AsyncIterator[Json]:
        """The frames, in order. An empty one is a heartbeat: the socket works, and none waits."""
        self._client.wss_uri = (await self._api.post("apps.connections.open"))["url"]
        last_connected = time.monotonic()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._client.connect(), CONNECT_SECONDS)
        while True:
            if await self._client.is_connected():
                if self._frames.empty():
                    yield {}
                last_connected = time.monotonic()
            elif time.monotonic() - last_connected >= CONNECT_SECONDS:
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

    async def _on_message(self, message: Any) -> None:
        if message.data.startswith("{"):
            self._frames.put_nowait(json.loads(message.data))


def _without_empty(values: dict[str, object]) -> Json:
    return {name: value for name, value in values.items() if value != ""}


# History, for what was sent while no socket was open. Slack retries an event only for minutes.


async def conversations(api: SlackApi) -> list[Json]:
    """Every conversation that the bot is in."""
    pages = api.pages(
        "users.conversations", "channels", types=_CONVERSATION_TYPES, exclude_archived=True
    )
    return [channel async for page in pages for channel in page]


async def changed_since(api: SlackApi, channel: str, since: float) -> list[Json]:
    """A channel's messages that were sent or edited since a time, oldest first.

    All of the last page is looked at, for older messages with a new reply or edit.
    """
    found: dict[str, Json] = {}
    async with aclosing(_message_pages(api, "conversations.history", channel=channel)) as pages:
        async for page in pages:
            for message in page:
                found[message["ts"]] = message
                if float(message.get("latest_reply", 0)) >= since:
                    thread = _message_pages(
                        api, "conversations.replies", channel=channel, ts=message["ts"]
                    )
                    found |= {reply["ts"]: reply async for replies in thread for reply in replies}
            if page and float(page[-1]["ts"]) < since:
                break
    return [found[ts] for ts in sorted(found, key=float) if _changed_at(found[ts]) >= since]


async def _message_pages(
    api: SlackApi, method: str, **values: object
) -> AsyncGenerator[list[Json], None]:
    """Pages of messages. There are none if the channel or thread is gone."""
    try:
        async for page in api.pages(method, "messages", **values):
            yield page
    except SlackError as error:
        if error.code not in _GONE_CODES:
            raise


def _changed_at(message: Json) -> float:
    return max(float(message["ts"]), float(message.get("edited", {}).get("ts", 0)))
