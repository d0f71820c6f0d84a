"""Calls to the Bot API. The token is part of every address, and of no error or log line."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx2

from vaultos.errors import ConfigError, VaultosError
from vaultos.gateway.adapter import RetryLater, Undeliverable, read_attachment

Json = dict[str, Any]

TOKEN = re.compile(r"\d+:[A-Za-z0-9_-]+")

_IN_ADDRESS = re.compile(r"(?<=/bot)\d+(?::|%3A)[\w-]+", re.IGNORECASE)
_SECONDS = 30


class Refused(VaultosError):
    """Telegram has understood, and says no."""

    def __init__(self, status: int, description: str, parameters: Json) -> None:
        super().__init__(f"Telegram answered {status}: {description}")
        self.status, self.description, self.parameters = status, description.lower(), parameters


class Api:
    def __init__(self, base_url: str, token: str) -> None:
        self._base, self._token = base_url.rstrip("/"), token
        self._client = httpx2.AsyncClient(timeout=_SECONDS)
        logging.getLogger("httpx2").addFilter(_without_token)

    async def close(self) -> None:
        await self._client.aclose()

    async def call(self, method: str, **parameters: object) -> Any:
        """The result. Parameters that are None are left out."""
        given = {name: value for name, value in parameters.items() if value is not None}
        seconds = _SECONDS + int(str(given.get("timeout", 0)))
        with self._explained():
            address = f"{self._base}/bot{self._token}/{method}"
            response = await self._client.post(address, json=given, timeout=seconds)
        try:
            answer = response.json()
            if answer["ok"]:
                return answer["result"]
            status, said = int(answer["error_code"]), self._clean(str(answer["description"]))
            more = dict(answer.get("parameters") or {})
        except (ValueError, KeyError, TypeError):
            raise VaultosError(
                f"The answer ({response.status_code}) is not the Bot API's. If that goes on, "
                "check 'base_url' and any proxy."
            ) from None
        if status == 429:
            raise RetryLater("Telegram asks for a pause.", float(more.get("retry_after", 5)))
        if status == 401:
            raise ConfigError("Telegram refuses the bot's token. Get it again from @BotFather.")
        raise Refused(status, said, more)

    async def download(self, file_id: str, name: str) -> bytes:
        try:
            path = (await self.call("getFile", file_id=file_id))["file_path"]
        except Refused as refusal:
            if "too big" in refusal.description:
                raise Undeliverable(f"{name} is over the 20 MB that bots may download.") from None
            if refusal.status == 400 and "temporarily" not in refusal.description:
                raise Undeliverable(f"Cannot download {name}. {refusal}") from None
            raise
        if path.startswith("/"):
            raise Undeliverable(f"Cannot download {name}: run the Bot API server without --local.")
        address = f"{self._base}/file/bot{self._token}/{quote(path)}"
        with self._explained():
            async with self._client.stream("GET", address) as response:
                if not response.is_success:
                    raise VaultosError(f"Telegram answered {response.status_code}.")
                return await read_attachment(response.aiter_bytes(), name)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            cause = self._clean(str(error) or type(error).__name__).rstrip(".")
            raise VaultosError(f"Telegram cannot be reached: {cause}.") from None

    def _clean(self, text: str) -> str:
        return text.replace(self._token.partition(":")[2], "[token]")[:300]


def _without_token(record: logging.LogRecord) -> bool:
    """httpx2 logs each address."""
    text = record.getMessage()
    if _IN_ADDRESS.search(text):
        record.msg, record.args = _IN_ADDRESS.sub("[token]", text), ()
    return True
