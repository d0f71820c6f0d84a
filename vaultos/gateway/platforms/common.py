"""Helpers that several adapters use to check their settings and to call their platform's API."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx2

from vaultos.errors import ConfigError, VaultosError
from vaultos.gateway.adapter import Link

log = logging.getLogger(__name__)

Json = dict[str, Any]


def base_url_of(link: Link, default: str) -> str:
    """The gateway's `base_url` setting, which must be an HTTP or HTTPS address."""
    base_url = link.settings.text("base_url", default)
    if not base_url.startswith(("http://", "https://")):
        link.settings.refuse("base_url", "an http:// or https:// address")
    return base_url


def numeric_id(platform: str, person: str) -> str:
    """Check an entry of `allow` for a platform that numbers its users, and return it."""
    if not person.isdecimal():
        raise ConfigError(
            f"{platform}'s 'allow' takes people's numeric ids, not {person!r}: a name can pass "
            "to somebody else. Take it out, write to the bot, and approve its pairing code."
        )
    return person


def retry_seconds(retry_after: str | None, default: float = 5) -> float:
    """The pause that a Retry-After header asks for, or `default` if it gives no number."""
    return float(retry_after) if retry_after and retry_after.isdecimal() else default


@contextmanager
def network_errors(server: str, redact: Callable[[str], str] = str) -> Iterator[None]:
    """Turn a failed HTTP request into a VaultosError that names the server and the cause."""
    try:
        yield
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        cause = redact(str(error) or type(error).__name__).rstrip(".")
        raise VaultosError(f"{server} cannot be reached: {cause}.") from None


@contextmanager
def skip_malformed(link: Link, what: str = "a message") -> Iterator[None]:
    """Log and drop the errors that come from parsing a malformed message.

    If the adapter failed instead, the platform would deliver the same message again, and it would
    hold up all that follow it.
    """
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        log.error("%s: %s is malformed: %r", link.name, what, error)
