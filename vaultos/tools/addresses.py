"""Parses web addresses, finds them in text, and checks which hosts may be contacted."""

import asyncio
import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from httpx2 import URL, InvalidURL

from vaultos.errors import Forbidden, UsageError, VaultosError
from vaultos.fields import Fields

IPAddress = IPv4Address | IPv6Address

MAX_URL_LENGTH = 4000

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# `is_global` passes these, in some or all versions of Python.
_NOT_PUBLIC = [
    ip_network(network)
    for network in (
        "168.63.129.16/32",  # Azure's services for its own machines
        "192.0.0.0/24",  # protocol assignments
        "192.88.99.0/24",  # 6to4 relays
        "224.0.0.0/4",  # multicast
        "2001::/23",  # protocol assignments, Teredo among them
        "2002::/16",  # 6to4, which wraps any IPv4 address
        "3fff::/20",  # documentation
    )
]
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d)", re.IGNORECASE)
_WORD_BREAK = re.compile(r"""[\s<>"`“”«»，。、；！？（）「」]+|\]\(""")
_START = re.compile(r"https?://|^[(\['‘*_]*(?=[\w-]+(?:\.[\w-]+)+|localhost:)", re.IGNORECASE)
_TRAILING_PUNCTUATION = ".,;:!?)]'’*_"


def parse(address: str) -> URL:
    """Return the address in canonical form, with https if it has no scheme.

    The fragment is dropped, because it is never sent.
    """
    address = address.strip()
    if len(address) > MAX_URL_LENGTH:
        raise UsageError(f"An address has at most {MAX_URL_LENGTH} characters.")
    try:
        url = URL(address if _SCHEME.match(address) else f"https://{address}")
        if url.scheme not in ("http", "https") or not url.host or not 0 < _port(url) < 2**16:
            raise UsageError(f"{address!r} is not an http or https address.")
        if url.userinfo:
            raise UsageError("An address with a user name or password in it is not fetched.")
        return url.copy_with(raw_path=url.raw_path, fragment=None)
    except (InvalidURL, ValueError) as error:
        raise UsageError(f"{address!r} is not a valid address: {error}") from error


def addresses_in(text: str) -> set[str]:
    """Every whole address in the text, in the canonical form that `parse` gives."""
    found = set()
    for word in _WORD_BREAK.split(text):
        for candidate in _candidates(word):
            with suppress(UsageError):
                found.add(str(parse(candidate)))
    return found


def written_in(text: str) -> list[str]:
    """The addresses that are written with http or https, without the sentence's punctuation."""
    found = []
    for word in _WORD_BREAK.split(text):
        if start := re.search("https?://", word, re.IGNORECASE):
            bare = (word := word[start.start() :]).rstrip(_TRAILING_PUNCTUATION)
            closing = ")" * (bare.count("(") > bare.count(")") and word[len(bare) :][:1] == ")")
            with suppress(UsageError):
                found.append(str(parse(bare + closing)))
    return list(dict.fromkeys(found))


def is_same_site(url: URL, other: URL) -> bool:
    """Whether `other` differs only in its path, in `www.`, or by going from http to https."""
    ends = [(each.scheme, _port(each)) for each in (url, other)]
    is_same_port = ends[0] == ends[1] or ends == [("http", 80), ("https", 443)]
    return is_same_port and url.host.removeprefix("www.") == other.host.removeprefix("www.")


def is_public(address: IPAddress) -> bool:
    address = _embedded_ipv4(address)
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not any(address in network for network in _NOT_PUBLIC)


def is_allowed(host: str, address: IPAddress, settings: Fields) -> bool:
    """Whether the address is public, or [web] allow_private names its host or its network."""
    if is_public(address) or settings.get("allow_private") is True:
        return True
    for entry in settings.texts("allow_private") or ():
        try:
            if _embedded_ipv4(address) in ip_network(entry, strict=False):
                return True
        except ValueError:
            if not re.fullmatch(r"[\w.-]+", entry):
                settings.refuse("allow_private", "host names or networks, without scheme or port")
            if entry.lower().rstrip(".") == host.rstrip("."):
                return True
    return False


async def resolve(url: URL, settings: Fields) -> list[IPAddress]:
    """Look up the host, and return those of its IP addresses that may be contacted.

    Connect to one of these and not to the name, because a second lookup could answer differently.
    """
    try:
        answers = await asyncio.get_running_loop().getaddrinfo(
            url.raw_host.decode(), _port(url), type=socket.SOCK_STREAM
        )
    except (OSError, UnicodeError) as error:
        raise VaultosError(
            f"The host {url.host} was not found. Check the address and the network."
        ) from error
    found = dict.fromkeys(ip_address(answer[4][0]) for answer in answers)
    allowed = [address for address in found if is_allowed(url.host, address, settings)]
    if not allowed:
        raise Forbidden(
            f"{url.host} is not a public address, so it was not fetched. "
            f"The person can list it under 'allow_private' in {settings.where}."
        )
    return allowed


def _port(url: URL) -> int:
    return {"http": 80, "https": 443}[url.scheme] if url.port is None else url.port


def _embedded_ipv4(address: IPAddress) -> IPAddress:
    """The IPv4 address inside a mapped or NAT64 address. Any other is returned as it is."""
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return IPv4Address(address.packed[-4:])
    return address


def _candidates(word: str) -> Iterator[str]:
    """The addresses that a word could mean, since final punctuation may be the sentence's."""
    start = _START.search(word) if len(word) <= MAX_URL_LENGTH else None
    if not start:
        return
    has_scheme = start[0].endswith("/")
    word = word[start.start() if has_scheme else start.end() :]
    shortest = max(len(word.rstrip(_TRAILING_PUNCTUATION)), len(word) - 5)
    for end in range(shortest, len(word) + 1):
        for scheme in [""] if has_scheme else ["https://", "http://"]:
            yield scheme + word[:end]
