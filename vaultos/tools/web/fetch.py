"""Downloads a page from a public address, within size and time limits, as Markdown."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import httpx2

from vaultos import __version__
from vaultos.child import run_python
from vaultos.config import Config
from vaultos.errors import Forbidden, VaultosError
from vaultos.tools import addresses
from vaultos.tools.web.settings import WebSettings

MAX_REDIRECTS = 10
USER_AGENT = f"vaultos/{__version__}"

_CONNECT_SECONDS = 6
_ENCODINGS = ("", "identity", "gzip", "deflate")
_HEADERS = {
    "User-Agent": USER_AGENT,
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    "Accept-Encoding": "gzip, deflate",
}


@dataclass(frozen=True)
class Page:
    """A downloaded page, with its text as Markdown."""

    url: str  # after redirects
    title: str
    markdown: str
    media_type: str
    author: str = ""
    published: str = ""  # YYYY-MM-DD
    description: str = ""
    body: bytes = field(default=b"", repr=False, compare=False)  # as it was downloaded


async def fetch_page(
    config: Config, url: str, whole: bool = False, plain: bool = False, same_site: bool = False
) -> Page:
    """Download a page and extract its main text, or with `whole` its menus too.

    With `plain`, it is all the text that a reader sees, with no markup or addresses. With
    `same_site`, a redirect to another site is refused.

    It asks for no approval: the caller must know that the person wants this address fetched.
    """
    settings = WebSettings.read(config.settings.table("web"))
    target = addresses.parse(url)
    async with network_timeout(settings, target.host):
        target, content_type, body = await download(target, settings, same_site)
    async with network_timeout(settings, f"The page from {target.host}"):
        return await _extract(str(target), content_type, body, whole, plain)


@asynccontextmanager
async def network_timeout(settings: WebSettings, subject: str) -> AsyncIterator[None]:
    """Limit a block to [web] timeout, and turn network failures into a VaultosError."""
    try:
        async with asyncio.timeout(settings.timeout):
            yield
    except TimeoutError as error:
        raise VaultosError(
            f"{subject} took more than {settings.timeout:g} s. "
            f"Try later, or raise 'timeout' in {settings.where}."
        ) from error
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        cause = str(error) or type(error).__name__
        raise VaultosError(f"{subject} could not be read: {cause}") from error


async def read_body(response: httpx2.Response, settings: WebSettings) -> bytes:
    """Read the body, and refuse one over [web] max_megabytes, compressed or not."""
    megabytes = settings.max_megabytes
    limit = megabytes * 2**20
    too_large = VaultosError(
        f"The download is larger than {megabytes:g} MB ('max_megabytes' in {settings.where})."
    )
    # Layers of compression could unpack without end and yield nothing to count.
    if response.headers.get("Content-Encoding", "").strip().lower() not in _ENCODINGS:
        raise VaultosError("The server used a compression that was not asked for.")
    announced = response.headers.get("Content-Length", "")
    if announced.isdecimal() and int(announced) > limit:
        raise too_large
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if max(len(body), response.num_bytes_downloaded) > limit:
            raise too_large
    return bytes(body)


async def download(
    url: httpx2.URL, settings: WebSettings, same_site: bool = False
) -> tuple[httpx2.URL, str, bytes]:
    """The address after redirects, the content type and the body. Use it in `network_timeout`."""
    first, trust = url, httpx2.create_ssl_context()
    for _ in range(MAX_REDIRECTS + 1):
        checked = await addresses.resolve(url, settings.source)
        # A bare transport has no proxy, cookies or .netrc. Each hop gets a new one, as a pool
        # would reuse a connection whose certificate was checked for another name.
        async with httpx2.AsyncHTTPTransport(verify=trust) as transport:
            response = await _get(transport, url, checked)
            if response.has_redirect_location:
                url = addresses.parse(str(url.join(response.headers["Location"])))
                if same_site and not addresses.is_same_site(first, url):
                    raise Forbidden(
                        f"It redirects to another site, {url.netloc.decode()}, which is not "
                        "allowed. Give the job the page's new address."
                    )
                continue
            if not response.is_success:
                status = response.status_code
                phrase = httpx2.codes.get_reason_phrase(status)
                raise VaultosError(f"{url.host} answered {status} {phrase}".strip() + ".")
            content_type = response.headers.get("Content-Type", "")
            return url, content_type, await read_body(response, settings)
    raise VaultosError(f"The address redirects more than {MAX_REDIRECTS} times.")


async def _get(
    transport: httpx2.AsyncHTTPTransport, url: httpx2.URL, checked: Sequence[addresses.IPAddress]
) -> httpx2.Response:
    """Request the URL from the first of the checked IP addresses that accepts a connection."""
    request = httpx2.Request(
        "GET",
        url.copy_with(host=str(checked[0])),
        headers={"Host": url.netloc.decode(), **_HEADERS},
        extensions={
            "sni_hostname": url.raw_host.decode(),
            "timeout": {"connect": _CONNECT_SECONDS if checked[1:] else None},
        },
    )
    try:
        return await transport.handle_async_request(request)
    except (httpx2.ConnectError, httpx2.ConnectTimeout):
        if not checked[1:]:
            raise
    return await _get(transport, url, checked[1:])


async def _extract(url: str, content_type: str, body: bytes, whole: bool, plain: bool) -> Page:
    """Convert the body in a child process, as a page can hang or crash a parser."""
    program = str(Path(__file__).with_name("extract.py"))
    request = json.dumps({"url": url, "content_type": content_type, "whole": whole, "plain": plain})
    try:
        output = await run_python("The parser", [program], request.encode() + b"\n" + body)
    except VaultosError as error:
        raise VaultosError(f"The page could not be read. {error}") from error
    return Page(url=url, body=body, **json.loads(output))
