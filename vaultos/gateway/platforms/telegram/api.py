"""A client for Telegram's Bot API.

The token is in every URL, and is kept out of errors and logs.
"""

import json
import logging
import re
from enum import Enum
from typing import Any
from urllib.parse import quote

import httpx2

from vaultos.errors import ConfigError, VaultosError
from vaultos.gateway.adapter import RetryLater, Undeliverable, read_attachment
from vaultos.gateway.messages import OutgoingFile
from vaultos.gateway.platforms.common import Json, network_errors

BASE_URL = "https://api.telegram.org"
TOKEN = re.compile(r"\d+:[A-Za-z0-9_-]+")
TOKEN_VARIABLE = "TELEGRAM_BOT_TOKEN"
# Always given, as Telegram would otherwise keep what some earlier program asked for.
UPDATE_TYPES = ("message", "edited_message", "callback_query")

_TOKEN_IN_URL = re.compile(r"(?<=/bot)\d+(?::|%3A)[\w-]+", re.IGNORECASE)
_TIMEOUT_SECONDS = 30
_UPLOAD_SECONDS = 300  # Telegram answers only once it has stored the file


class Cause(Enum):
    """Why Telegram refused a call, for the causes that we act on.

    The Bot API has no codes for these. Each value is matched against the error's description.
    """

    FILE_TOO_BIG = "too big"
    TEMPORARY = "temporarily"
    WEBHOOK_IS_SET = "webhook"
    TOPIC_GONE = "thread not found"


class TelegramError(VaultosError):
    """Telegram understood a call and refused it."""

    def __init__(self, status: int, description: str, parameters: Json) -> None:
        super().__init__(f"Telegram answered {status}: {description}")
        self.status, self.parameters = status, parameters
        self.causes = {cause for cause in Cause if cause.value in description.lower()}


class TelegramApi:
    """The Bot API, as one bot calls it."""

    def __init__(self, base_url: str, token: str) -> None:
        self._base, self._token = base_url.rstrip("/"), token
        self._client = httpx2.AsyncClient(timeout=_TIMEOUT_SECONDS)
        logging.getLogger("httpx2").addFilter(_redact_log_record)

    async def close(self) -> None:
        await self._client.aclose()

    async def call(self, method: str, **parameters: object) -> Any:
        """Call a method and return its result.

        Parameters that are None are left out, and one that is an OutgoingFile is uploaded.
        """
        given = {name: value for name, value in parameters.items() if value is not None}
        seconds = _TIMEOUT_SECONDS + int(str(given.get("timeout", 0)))
        body = _body(given)
        with network_errors("Telegram", self._redact):
            url = f"{self._base}/bot{self._token}/{method}"
            response = await self._client.post(url, **{"timeout": seconds, **body})
        if response.status_code == 413:  # the answer may be a proxy's
            raise Undeliverable("Telegram refuses it as too large.")
        try:
            answer = response.json()
            if answer["ok"]:
                return answer["result"]
            status, description = (
                int(answer["error_code"]),
                self._redact(str(answer["description"])),
            )
            details = dict(answer.get("parameters") or {})
        except (ValueError, KeyError, TypeError):
            raise VaultosError(
                f"The answer ({response.status_code}) is not the Bot API's. If that goes on, "
                "check 'base_url' and any proxy."
            ) from None
        if status == 429:
            raise RetryLater("Telegram asks for a pause.", float(details.get("retry_after", 5)))
        if status == 401:
            raise ConfigError("Telegram refuses the bot's token. Get it again from @BotFather.")
        raise TelegramError(status, description, details)

    async def download(self, file_id: str, name: str) -> bytes:
        try:
            path = (await self.call("getFile", file_id=file_id))["file_path"]
        except TelegramError as error:
            if Cause.FILE_TOO_BIG in error.causes:
                raise Undeliverable(f"{name} is over the 20 MB that bots may download.") from None
            if error.status == 400 and Cause.TEMPORARY not in error.causes:
                raise Undeliverable(f"Cannot download {name}. {error}") from None
            raise
        if path.startswith("/"):
            raise Undeliverable(f"Cannot download {name}: run the Bot API server without --local.")
        url = f"{self._base}/file/bot{self._token}/{quote(path)}"
        with network_errors("Telegram", self._redact):
            async with self._client.stream("GET", url) as response:
                if not response.is_success:
                    raise VaultosError(f"Telegram answered {response.status_code}.")
                return await read_attachment(response.aiter_bytes(), name)

    def _redact(self, text: str) -> str:
        return text.replace(self._token.partition(":")[2], "[token]")[:300]


def _body(parameters: Json) -> Json:
    """The options of a request: JSON, or a form if there is a file."""
    files = {
        name: (value.name, value.data, value.media_type)
        for name, value in parameters.items()
        if isinstance(value, OutgoingFile)
    }
    if not files:
        return {"json": parameters}
    form = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in parameters.items()
        if name not in files
    }
    return {"data": form, "files": files, "timeout": _UPLOAD_SECONDS}


def _redact_log_record(record: logging.LogRecord) -> bool:
    """A log filter that takes the token out of the URLs that httpx2 logs."""
    text = record.getMessage()
    if _TOKEN_IN_URL.search(text):
        record.msg, record.args = _TOKEN_IN_URL.sub("[token]", text), ()
    return True
