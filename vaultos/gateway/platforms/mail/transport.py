"""Reads an IMAP folder, and composes replies. No mail is ever deleted, moved or marked as read."""

import asyncio
import logging
import re
import select
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.headerregistry import Address
from email.message import EmailMessage, Message
from email.parser import BytesHeaderParser
from email.utils import formatdate
from typing import Any, TypeVar

from vaultos.errors import ConfigError, MissingExtra, VaultosError
from vaultos.gateway.adapter import Undeliverable
from vaultos.gateway.chat.rendering import to_html
from vaultos.gateway.messages import Outgoing, OutgoingFile
from vaultos.gateway.platforms.mail import threads
from vaultos.mail.server import ADDRESS, MailServer
from vaultos.mail.smtp import BODY_POLICY, HEADER_POLICY, attach

Result = TypeVar("Result")

_TIMEOUT_SECONDS = 60
_MAX_HEADER_BYTES = 2**18
_MAX_SUBJECT_LENGTH = 70


@dataclass(frozen=True)
class Envelope:
    """What is known of a mail before its body is downloaded."""

    headers: Message
    arrived: datetime
    size: int


class Mailbox:
    """One IMAP folder, opened read-only. The library blocks, so its calls run on a thread."""

    uid_validity = 0  # the server changes it when it renumbers the folder

    def __init__(self, server: MailServer, folder: str) -> None:
        try:
            import imapclient
        except ImportError:
            raise MissingExtra("The mail gateway", "mail") from None
        logging.getLogger("imapclient").setLevel(logging.WARNING)  # lower levels log whole mails
        self._imapclient, self._server, self._folder = imapclient, server, folder
        self._thread = ThreadPoolExecutor(1, "imap")
        self._client: Any = None

    async def open(self) -> None:
        await self._call(self._open)

    async def uids_after(self, uid: int, since: datetime | None) -> list[int]:
        """The UIDs above `uid`, in order. `since` only narrows the search, to whole days."""
        days = ["SINCE", (since - timedelta(days=1)).date()] if since else []

        def search() -> list[int]:
            self._client.noop()  # some servers show nothing new without it
            return list(self._client.search(["UID", f"{uid + 1}:*", *days]))

        return sorted(each for each in await self._call(search) if each > uid)

    async def newest_uid(self) -> int:
        return max(await self._call(lambda: self._client.search(["UID", "*"])), default=0)

    async def envelope(self, uid: int) -> Envelope | None:
        """Fetch a mail's headers, time of arrival and size. None if it has been removed."""
        found = await self._fetch(uid, "BODY.PEEK[HEADER]", "INTERNALDATE", "RFC822.SIZE")
        if not (headers := found.get(b"BODY[HEADER]")):
            return None
        arrived = (found.get(b"INTERNALDATE") or datetime.now(UTC)).astimezone(UTC)
        headers = headers if len(headers) <= _MAX_HEADER_BYTES else b""
        parsed = await asyncio.to_thread(BytesHeaderParser().parsebytes, headers)
        return Envelope(parsed, arrived, found[b"RFC822.SIZE"])

    async def body(self, uid: int, max_bytes: int | None) -> bytes | None:
        found = await self._fetch(
            uid, f"BODY.PEEK[]<0.{max_bytes}>" if max_bytes else "BODY.PEEK[]"
        )
        return found.get(b"BODY[]<0>" if max_bytes else b"BODY[]")

    async def wait(self, seconds: float) -> None:
        """Wait that long, or until the server reports a change."""

        def idle() -> None:
            self._client.idle()
            select.select([self._client.socket()], [], [], seconds)
            self._client.idle_done()

        if await self._call(lambda: self._client.has_capability("IDLE")):
            await self._call(idle)
        else:
            await asyncio.sleep(seconds)

    def close(self) -> None:
        def release() -> None:
            with suppress(OSError, AttributeError):
                self._client.shutdown()

        with suppress(OSError, AttributeError):  # this wakes the thread
            socket.socket.shutdown(self._client.socket(), socket.SHUT_RDWR)
        self._thread.submit(release)
        self._thread.shutdown(wait=False)

    def _open(self) -> None:
        server, errors = self._server, self._imapclient.exceptions
        self._client = client = self._imapclient.IMAPClient(
            server.host,
            server.port,
            ssl=server.security == "tls",
            ssl_context=server.tls,
            timeout=_TIMEOUT_SECONDS,
        )
        client.normalise_times = False
        if server.security == "starttls":
            client.starttls(server.tls)
        try:
            is_ascii = (server.user + server.password).isascii()
            (client.login if is_ascii else client.plain_login)(server.user, server.password)
        except errors.LoginError as error:
            raise ConfigError(
                f"{server} does not let {server.user} in: {str(error)[:200]}. Check the password; "
                "it may need to be an app password."
            ) from None
        try:
            self.uid_validity = client.select_folder(self._folder, readonly=True)[b"UIDVALIDITY"]
        except errors.IMAPClientError:
            names = ", ".join(name for _, _, name in client.list_folders()[:30])
            raise ConfigError(
                f"{server} cannot open the 'folder' {self._folder!r}. It has: {names}."
            ) from None

    async def _fetch(self, uid: int, *items: str) -> dict[bytes, Any]:
        return dict((await self._call(lambda: self._client.fetch([uid], items))).get(uid, {}))

    async def _call(self, work: Callable[[], Result]) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except (OSError, self._imapclient.exceptions.IMAPClientError) as error:
            hint = (
                "" if self.uid_validity else " Check 'imap_host', 'imap_port' and 'imap_security'."
            )
            cause = str(error)[:300].rstrip(".")
            raise VaultosError(f"Cannot read mail at {self._server}: {cause}.{hint}") from None


def compose(
    message: Outgoing,
    address: str,
    name: str,
    subject: str | None,
    references: list[str],
    file: OutgoingFile | None = None,
) -> EmailMessage:
    """Build the mail for a message. Without a thread's `subject`, its first line is the subject."""
    if not ADDRESS.fullmatch(message.chat.id):
        raise Undeliverable(f"{message.chat.id!r} is not a mail address.")
    mail = EmailMessage(BODY_POLICY)
    mail.set_content(message.text)
    if html := to_html(message.text):
        mail.add_alternative(html, subtype="html")
    if file:
        attach(mail, file.name, file.data)
    mail.policy = HEADER_POLICY
    if subject is None:
        subject = _subject_from(message.text.replace(":**\n\n", ":** ", 1))  # past a signature
    elif not subject.lower().startswith("re:"):
        subject = f"Re: {subject}"
    mail["From"] = Address(" ".join(name.split()), addr_spec=address)
    mail["To"] = message.chat.id
    # The library decodes what it is given, and a decoded line break would start a header.
    mail["Subject"] = subject.replace("=?", "= ?").strip()
    mail["Date"] = formatdate(localtime=True)
    mail["Message-ID"] = threads.new_id(message.chat.topic, message.key, address)
    if references := [each for each in references if "=?" not in each]:
        mail["In-Reply-To"], mail["References"] = references[-1], " ".join(references)
    # These keep an out-of-office reply, or another vaultos, from answering.
    mail["Auto-Submitted"] = "auto-generated" if message.purpose == "delivery" else "auto-replied"
    mail["X-Auto-Response-Suppress"] = "All"
    mail["X-Mailer"] = "vaultos"
    return mail


def _subject_from(text: str) -> str:
    lines = (" ".join(re.sub(r"^[#>\s-]+|[*`]|\[\[|\]\]", "", x).split()) for x in text.split("\n"))
    line = next(filter(None, lines), "From vaultos")
    return (
        line if len(line) <= _MAX_SUBJECT_LENGTH else line[: _MAX_SUBJECT_LENGTH - 1].rstrip() + "…"
    )
