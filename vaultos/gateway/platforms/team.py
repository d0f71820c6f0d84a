"""What Discord and Slack share: a feed of pushed and missed messages, files, and typed text."""

import logging
import re
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import httpx2

from vaultos.errors import VaultosError
from vaultos.gateway.adapter import Link, RetryLater, Undeliverable, read_attachment
from vaultos.gateway.messages import Attachment, Incoming
from vaultos.vault.syntax.blocks import fenced

log = logging.getLogger(__name__)

Json = dict[str, Any]

# History is read from this long before the connection was last known to be good. That covers a
# socket that died unnoticed, and a device's clock that runs ahead.
MARGIN_SECONDS = 600
_ASLEEP_SECONDS = 180  # without a sign of life: the device slept, and the socket may be stale
_RECORD_SECONDS = 20

_MOST_REDIRECTS = 3

_BLOCK = re.compile(r"```(.+?)```", re.DOTALL)


@dataclass(frozen=True)
class Version:
    """A message as it stood at one time."""

    message: Incoming  # under its first id, even if it was edited
    edited: float = 0  # when, in seconds

    @property
    def changed(self) -> float:
        return max(self.message.time.timestamp(), self.edited)


class Feed:
    def __init__(self, link: Link, history: Callable[[float], AsyncIterator[Version]]) -> None:
        """`history` gives what was sent or edited since a time, oldest first in each chat."""
        self._link, self._state, self._history = link, link.state, history
        self._alive = self._recorded = 0.0
        if self._state.get("since") is None:  # what came before the first start is not for us
            self._state.set("since", time.time())

    async def catch_up(self) -> None:
        """Call it on each new connection, before anything that came over it."""
        self._link.polled()
        started, ticks = time.time(), time.monotonic()
        async for version in self._history(self._state.get("since")):
            await self.take(version)
        self._alive = started + time.monotonic() - ticks  # now, unless the device slept meanwhile

    async def alive(self) -> None:
        """The socket is known to work, and all that came over it has been taken."""
        now = time.time()
        if not self._alive:
            return
        if now - self._alive > _ASLEEP_SECONDS:
            await self.catch_up()
        else:
            self._link.polled()
            self._alive = now
        if abs(now - self._recorded) > _RECORD_SECONDS:
            self._recorded = now
            self._move_on(now - MARGIN_SECONDS)

    async def take(self, version: Version) -> None:
        """Once this returns, the message is on disk, or is a repeat, or was refused."""
        message, since = version.message, self._state.get("since")
        sent, key = message.time.timestamp(), f"seen:{message.chat.id}:{message.id}"
        changed, seen = version.changed, self._state.get(key)
        if changed <= (seen or 0) or (version.edited and changed < since):
            return
        # One that was edited before we first saw it, perhaps to add our name, is simply new.
        if version.edited and (seen or sent < since):
            message = replace(message, id=f"{message.id}:{changed:.6f}", edit_of=message.id)
        await self._link.receive(message)
        # Also of a refused one, which must not come back once its sender is paired.
        self._state.set(key, changed)

    def _move_on(self, since: float) -> None:
        known = self._state.all()
        if since > known["since"]:
            with self._link.hub.store.transaction():
                self._state.set("since", since)
                for key, changed in known.items():
                    if key.startswith("seen:") and changed < since:
                        self._state.delete(key)


@contextmanager
def unless_malformed(link: Link) -> Iterator[None]:
    """It would come again from history, and hold up all that follows."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        log.error("%s: a message is malformed: %r", link.name, error)


# Attachments, which are downloaded only from the platform's own hosts.


def kind_of(media_type: str, is_voice: bool) -> Literal["image", "voice", "audio", "video", "file"]:
    if is_voice:
        return "voice"
    for kind in ("image", "audio", "video"):
        if media_type.startswith(f"{kind}/"):
            return kind
    return "file"


def origin_of(address: str) -> str:
    """As the client that would connect reads it. Empty if it is no address."""
    try:
        url = httpx2.URL(address)
    except httpx2.InvalidURL:
        return ""
    return f"{url.scheme}://{url.netloc.decode()}"


def seconds_in(retry_after: str | None) -> float:
    return float(retry_after) if retry_after and retry_after.isdecimal() else 5


async def download(
    attachment: Attachment, address: str, origins: Collection[str], token: str = ""
) -> bytes:
    """No request goes beyond `origins`, not even by a redirect."""
    name, headers = attachment.name, {"Authorization": f"Bearer {token}"} if token else {}
    try:
        async with httpx2.AsyncClient(timeout=30, headers=headers) as client:
            for _ in range(_MOST_REDIRECTS + 1):
                if origin_of(address) not in origins:
                    break
                async with client.stream("GET", address) as response:
                    if not response.next_request:
                        return await _body(response, name)
                    address = str(response.next_request.url)
    except httpx2.HTTPError as error:  # its text may hold a signed address
        raise VaultosError(f"The file host cannot be reached ({type(error).__name__}).") from None
    raise Undeliverable(f"{name} was not downloaded: it is not on the platform's own file hosts.")


async def _body(response: httpx2.Response, name: str) -> bytes:
    status = response.status_code
    if status == 429:
        pause = seconds_in(response.headers.get("Retry-After"))
        raise RetryLater("The file host asks for a pause.", pause)
    if status != 200:
        failure = Undeliverable if status < 500 else VaultosError
        raise failure(f"The file host answered {status} for {name}.")
    return await read_attachment(response.aiter_bytes(), name)


def with_fences(
    text: str, prose: Callable[[str], str], code: Callable[[str], tuple[str, str]]
) -> str:
    """A chat's ``` may stand anywhere in a line, and Markdown's may not.

    `prose` converts what is outside them. `code` gives the text and language of what is inside.
    """
    result = ""
    for at, piece in enumerate(_BLOCK.split(text)):
        if at % 2:
            body, language = code(piece)
            result = result.rstrip(" ")
            result += "\n" * (result[-1:] not in ("", "\n")) + fenced(body.strip("\n"), language)
        else:
            result += prose(piece.lstrip(" ").removeprefix("\n") if at else piece)
    return result.strip()


def without_call(text: str, call: str) -> str:
    """Without the mention that addressed us, given as a pattern."""
    return re.sub(rf"{call}[,:]? *", "", text)


def plain_name(name: str) -> str:
    """Others choose their names, which then stand among the sender's own words."""
    return " ".join(re.findall(r"[\w.'-]+", name))[:40]
