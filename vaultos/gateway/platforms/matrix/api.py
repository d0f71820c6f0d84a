"""A client for a homeserver's client-server API."""

from typing import Any
from urllib.parse import quote

import httpx2

from vaultos.errors import ConfigError, VaultosError
from vaultos.gateway.adapter import RetryLater, Undeliverable, read_attachment
from vaultos.gateway.messages import OutgoingFile
from vaultos.gateway.platforms.common import Json, network_errors, retry_seconds

_TIMEOUT_SECONDS = 90  # longer than a sync waits


class MatrixError(Undeliverable):
    """The homeserver understood a request and refused it. `code` is its `errcode`."""

    def __init__(self, status: int, code: str, description: str) -> None:
        super().__init__(f"The homeserver answered {status} {code}: {description}")
        self.status, self.code = status, code


class MatrixApi:
    """A client for the client-server API. Each part of a path is given apart, and is escaped."""

    def __init__(self, homeserver: str, token: str) -> None:
        self._base = f"{homeserver.rstrip('/')}/_matrix"
        headers = {"Authorization": f"Bearer {token}"}
        self._client = httpx2.AsyncClient(headers=headers, timeout=_TIMEOUT_SECONDS)

    async def close(self) -> None:
        await self._client.aclose()

    async def get(self, *path: str, **query: str | int | None) -> Json:
        given = {name: value for name, value in query.items() if value is not None}
        return await self._call("GET", path, params=given)

    async def post(self, *path: str, body: Json) -> Json:
        return await self._call("POST", path, json=body)

    async def put(self, *path: str, body: Json) -> Json:
        return await self._call("PUT", path, json=body)

    async def upload(self, file: OutgoingFile) -> str:
        """Store a file on the homeserver, and return its mxc:// address."""
        url, headers = self._url("media/v3/upload"), {"Content-Type": file.media_type}
        with network_errors("The homeserver"):
            response = await self._client.post(url, content=file.data, headers=headers)
        if response.status_code == 413:  # the answer may be a proxy's
            raise Undeliverable("The homeserver refuses it as too large.")
        return str(_parse_response(response)["content_uri"])

    async def download(self, server: str, id: str, name: str) -> bytes:
        """Download a file through our own homeserver, which fetches it from `server`."""
        try:
            return await self._download(self._url("client/v1/media/download", server, id), name)
        except MatrixError as error:
            if error.code != "M_UNRECOGNIZED":
                raise
        return await self._download(self._url("media/v3/download", server, id), name)

    async def _download(self, url: str, name: str) -> bytes:
        with network_errors("The homeserver"):
            # The library leaves the token out of a redirect to another host.
            async with self._client.stream("GET", url, follow_redirects=True) as response:
                if not response.is_success:
                    await response.aread()
                    _parse_response(response)
                return await read_attachment(response.aiter_bytes(), name)

    async def _call(self, method: str, path: tuple[str, ...], **more: Any) -> Json:
        with network_errors("The homeserver"):
            response = await self._client.request(method, self._url("client/v3", *path), **more)
        return _parse_response(response)

    def _url(self, prefix: str, *path: str) -> str:
        # Dots are escaped in an id that has nothing else, or it would be read as a relative path.
        parts = (quote(x, safe="") if x.strip(".") else x.replace(".", "%2E") for x in path)
        return "/".join((self._base, prefix, *parts))


def _parse_response(response: httpx2.Response) -> Json:
    """The JSON body of a successful response. Any other response raises its error."""
    status = response.status_code
    try:
        answer: Json = {**response.json()}
        if response.is_success:
            return answer
        code, description = str(answer["errcode"]), str(answer.get("error", ""))[:300]
        pause = float(answer.get("retry_after_ms") or 5000) / 1000
    except (ValueError, KeyError, TypeError):
        raise VaultosError(
            f"The answer ({status}) is not a homeserver's. If that goes on, check 'homeserver': "
            "it is the address that clients use, which may differ from the end of a user's id."
        ) from None
    if status == 429:
        seconds = retry_seconds(response.headers.get("Retry-After"), pause)
        raise RetryLater("The homeserver asks for a pause.", seconds)
    if status == 401:
        raise ConfigError("The homeserver refuses the access token. Log in again for a new one.")
    if status >= 500 or status == 408:
        raise VaultosError(f"The homeserver answered {status}: {description}")
    raise MatrixError(status, code, description)
