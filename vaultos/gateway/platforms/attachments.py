"""The kind of an attachment, and its download from a platform's file hosts."""

import asyncio
from collections.abc import Collection
from typing import Literal

import httpx2

from vaultos.errors import VaultosError
from vaultos.gateway.adapter import RetryLater, Undeliverable, read_attachment
from vaultos.gateway.messages import Attachment
from vaultos.gateway.platforms.common import retry_seconds

AttachmentKind = Literal["image", "voice", "audio", "video", "file"]

_MAX_REDIRECTS = 3


def kind_of(media_type: str, is_voice: bool) -> AttachmentKind:
    if is_voice:
        return "voice"
    for kind in ("image", "audio", "video"):
        if media_type.startswith(f"{kind}/"):
            return kind
    return "file"


def origin_of(url: str) -> str:
    """The scheme, host and port of a URL, as the HTTP client parses it. Empty if it is invalid."""
    try:
        parsed = httpx2.URL(url)
    except httpx2.InvalidURL:
        return ""
    return f"{parsed.scheme}://{parsed.netloc.decode()}"


async def download(
    attachment: Attachment, url: str, origins: Collection[str], token: str = ""
) -> bytes:
    """Download an attachment. No request goes beyond `origins`, not even by a redirect."""
    name, headers = attachment.name, {"Authorization": f"Bearer {token}"} if token else {}
    # A new client reads the system's certificates from disk.
    client = await asyncio.to_thread(httpx2.AsyncClient, timeout=30, headers=headers)
    try:
        async with client:
            for _ in range(_MAX_REDIRECTS + 1):
                if origin_of(url) not in origins:
                    break
                async with client.stream("GET", url) as response:
                    if not response.next_request:
                        return await _read_body(response, name)
                    url = str(response.next_request.url)
    except httpx2.HTTPError as error:  # its text is not shown, as it may hold a signed URL
        raise VaultosError(f"The file host cannot be reached ({type(error).__name__}).") from None
    raise Undeliverable(f"{name} was not downloaded: it is not on the platform's own file hosts.")


async def upload(data: bytes, url: str, origins: Collection[str]) -> None:
    """Post a file to an address that the platform has given, if it is among `origins`."""
    if origin_of(url) not in origins:
        raise Undeliverable("The address for the upload is not on the platform's own file hosts.")
    client = await asyncio.to_thread(httpx2.AsyncClient, timeout=120)
    try:
        async with client:
            status = (await client.post(url, content=data)).status_code
    except httpx2.HTTPError as error:
        raise VaultosError(f"The file host cannot be reached ({type(error).__name__}).") from None
    if status != 200:
        raise VaultosError(f"The file host answered {status}.")


async def _read_body(response: httpx2.Response, name: str) -> bytes:
    status = response.status_code
    if status == 429:
        pause = retry_seconds(response.headers.get("Retry-After"))
        raise RetryLater("The file host asks for a pause.", pause)
    if status != 200:
        failure = Undeliverable if status < 500 else VaultosError
        raise failure(f"The file host answered {status} for {name}.")
    return await read_attachment(response.aiter_bytes(), name)
