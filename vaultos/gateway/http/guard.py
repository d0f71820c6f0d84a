"""The checks that a request passes before any route sees it: Host, Origin, key, rate and size."""

import asyncio
import hashlib
import hmac
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import ip_address
from time import monotonic
from typing import Protocol
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vaultos.errors import VaultosError
from vaultos.gateway.http.errors import HttpError

log = logging.getLogger(__name__)

MIN_KEY_LENGTH = 16
# Obsidian on the desktop, iOS and Android. The last may be any local server, so all need a key.
OBSIDIAN_ORIGINS = ("app://obsidian.md", "capacitor://localhost", "http://localhost")

_BODY_SECONDS = 300
_MAX_BUCKETS = 10_000
_HEADERS = {"x-content-type-options": "nosniff", "cache-control": "no-store"}


class Caller(Protocol):
    """Whoever a request's key identifies."""

    @property
    def name(self) -> str: ...


@dataclass(frozen=True)
class GuardSettings:
    """The hosts and origins that a Guard accepts, and its limits on size and rate."""

    hosts: tuple[str, ...] = ()  # names besides localhost, in lower case
    any_address: bool = False  # any IP address may be the Host: only a name can be rebound
    origins: tuple[str, ...] = ()  # pages that may call, besides the server's own
    max_body_bytes: int = 25 * 2**20
    per_minute: int = 600  # for each caller
    max_public_body_bytes: int = 2**20  # these two hold for a request without a key
    public_per_minute: int = 120  # for each address


class Guard:
    """ASGI middleware that authenticates and limits requests.

    A route finds what `identify` returned in `request.user`. A request that `is_public` needs no
    key: its route must be safe for anyone, or check a credential of its own.
    """

    def __init__(
        self,
        app: ASGIApp,
        settings: GuardSettings,
        identify: Callable[[Request], Caller | None],
        is_public: Callable[[Request], bool] = lambda request: False,
    ) -> None:
        self._app = app
        self._settings = settings
        self._identify = identify
        self._is_public = is_public
        self._caller_limiter = RateLimiter(settings.per_minute)
        self._anonymous_limiter = RateLimiter(settings.public_per_minute)
        self._with_cors = CORSMiddleware(
            self._admit,
            allow_origins=settings.origins,
            allow_methods=("GET", "POST", "DELETE"),
            allow_headers=("*",),
            expose_headers=("mcp-session-id", "retry-after"),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        try:
            self._check_host_and_origin(Request(scope))
        except HttpError as error:
            await error.response()(scope, receive, with_headers)
        else:
            await self._with_cors(scope, receive, with_headers)

    def _check_host_and_origin(self, request: Request) -> None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        name, settings = host_name(host), self._settings
        is_address = settings.any_address and _is_address(name)
        if not (is_loopback(name) or name in settings.hosts or is_address):
            advice = "If that name is yours, add it to 'hosts' in config.toml."
            raise HttpError(403, "host_not_allowed", f"This is not {host[:100]!r}. {advice}")
        allowed = (f"http://{host}", f"https://{host}", *settings.origins)
        if origin is not None and origin.lower() not in allowed:
            advice = "If it is yours, add it to 'origins' in config.toml."
            raise HttpError(403, "origin_not_allowed", f"{origin[:100]!r} may not call. {advice}")

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            scope["user"] = caller = self._caller(request)
            max_bytes = (
                self._settings.max_body_bytes if caller else self._settings.max_public_body_bytes
            )
            unread = [await _read_body(request, max_bytes)]
        except HttpError as error:
            await error.response()(scope, receive, send)
            return
        except ClientDisconnect:
            return

        async def replay() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        await self._app(scope, replay, send)

    def _caller(self, request: Request) -> Caller | None:
        """Identify the caller, and count the request against its rate limit.

        Requests with no valid key are counted separately, so that they cannot lock the owner out.
        """
        try:
            caller = self._identify(request)
        except VaultosError as error:  # the details are not for an unauthenticated caller
            log.warning("A request was refused: %s", error)
            raise HttpError(503, "unavailable", "The settings are wrong. See the log.") from error
        if caller:
            self._caller_limiter.take(caller.name)
            return caller
        self._anonymous_limiter.take(request.client.host if request.client else "")
        if not self._is_public(request):
            message = "The key is missing or wrong. Send it as `Authorization: Bearer KEY`."
            raise HttpError(401, "invalid_api_key", message, {"www-authenticate": "Bearer"})
        return None


class RateLimiter:
    """A token bucket for each name, which holds a minute's requests and refills evenly."""

    def __init__(self, per_minute: int) -> None:
        self._size = per_minute
        self._buckets: dict[str, tuple[float, float]] = {}

    def take(self, name: str) -> None:
        now = monotonic()
        left, then = self._buckets.pop(name, (self._size, now))
        left = min(self._size, left + (now - then) * self._size / 60)
        self._buckets[name] = (left - 1 if left >= 1 else left, now)
        if len(self._buckets) > _MAX_BUCKETS:
            del self._buckets[next(iter(self._buckets))]
        if left < 1:
            wait = math.ceil((1 - left) * 60 / self._size)
            message = f"More than {self._size} requests a minute. Try again in {wait} s."
            raise HttpError(429, "rate_limit_exceeded", message, {"retry-after": str(wait)})


def presented_key(request: Request) -> str:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    return (key if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")).strip()


def is_same_secret(given: str, secret: str) -> bool:
    """Compare in constant time. Digests are compared, so that not even the length shows."""
    first, second = (hashlib.sha256(text.encode()).digest() for text in (given, secret))
    return hmac.compare_digest(first, second)


def is_loopback(name: str) -> bool:
    return name == "localhost" or (_is_address(name) and ip_address(name).is_loopback)


def host_name(host: str) -> str:
    """Return a Host header's name without its port or brackets, or "" if it is not valid."""
    try:
        return "" if set(host) & set("@/?#\\") else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


async def _read_body(request: Request, max_bytes: int) -> bytes:
    too_large = HttpError(413, "too_large", f"The body is larger than {max_bytes / 2**20:g} MB.")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise too_large
    except TimeoutError as error:
        raise HttpError(408, "timeout", f"The body took over {_BODY_SECONDS} s.") from error
    return bytes(body)
