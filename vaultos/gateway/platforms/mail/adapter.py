"""The mail adapter, and its guard against endless exchanges with an auto-responder."""

import asyncio
import logging
import re
import time
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime

from vaultos.config.redaction import REDACTED
from vaultos.errors import ConfigError
from vaultos.gateway.adapter import LARGEST_ATTACHMENT, Adapter, Link, Undeliverable
from vaultos.gateway.messages import Attachment, Incoming, Outgoing, OutgoingFile
from vaultos.gateway.outbox import MAX_TEXT_LENGTH
from vaultos.gateway.platforms.mail import parsing, threads, transport, trust
from vaultos.gateway.platforms.mail.settings import identity_of
from vaultos.gateway.platforms.mail.transport import Envelope, Mailbox
from vaultos.mail import smtp
from vaultos.mail.server import ADDRESS, server_of

log = logging.getLogger(__name__)

POLL_SECONDS = 30
MAX_MAIL_BYTES = LARGEST_ATTACHMENT * 7 // 5  # base64 adds a third

_PARTIAL_BYTES = 500_000  # only this much of a larger mail is read, for its text
_HOUR = 3600
_DAY = 24 * _HOUR

MAX_ECHOES = 6  # in a row
LOOP_WARNING = (
    "Your mails look like an auto-responder's. If the next comes within 30 seconds, or says the "
    "same again, I will not send my answer to it."
)

_AT_ONCE_SECONDS = 30
_SAME_WORDS_SECONDS = 3600
_CLOCK_SKEW_SECONDS = 5  # by which the server's clock may be behind ours
_CHOICE = re.compile(r"\W*(?:yes|no|y|n|approve|deny|\d+)\W*", re.IGNORECASE)


@dataclass
class _Position:
    """How far a folder has been read. It is stored under these field names."""

    validity: int  # the folder's UIDVALIDITY
    since: float  # where to start if the folder is renumbered
    uid: int = 0
    backlog: int = 0  # mail up to this UID was there already, and is read only from `since` on


class Mail(Adapter):
    """The mail adapter. Each person is a chat, and each of their threads is a topic in it."""

    limit = 2 * MAX_TEXT_LENGTH + 1000  # a reply is one mail
    file_limit = smtp.MAX_ATTACHED_BYTES
    offers_pairing = False
    quotes_thread = True
    is_outside = True

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        settings = link.settings
        self._identity = identity_of(link)
        imap = server_of(settings, link.hub.config, "imap")
        self._smtp = server_of(settings, link.hub.config, "smtp")
        folder = settings.text("folder", "INBOX")
        self._name = settings.text("name", "vaultos")
        self._confirms = settings.flag("confirm", True)
        self._poll_seconds = min(settings.number("poll_seconds", 0.1) or POLL_SECONDS, 600)
        self._position_key = f"place:{imap.user}:{imap.host}:{folder}"
        self._threads = threads.Threads(link.state)
        self._loop_guards: dict[str, LoopGuard] = defaultdict(LoopGuard)
        self._mailbox = Mailbox(imap, folder)

    @staticmethod
    def canonical(person: str) -> str:
        if not ADDRESS.fullmatch(person) or person.startswith("*@"):
            raise ConfigError(f"Mail's 'allow' takes whole, bare addresses, not {person!r}.")
        return person.lower()

    async def close(self) -> None:
        self._mailbox.close()

    async def run(self) -> None:
        mailbox = self._mailbox
        await mailbox.open()
        await asyncio.to_thread(self._threads.forget_old)
        position = await self._load_position()
        log.info("%s: reading the mail of %s.", self.link.name, self._identity.address)
        while True:
            in_backlog = position.uid < position.backlog
            since = datetime.fromtimestamp(position.since, UTC) if in_backlog else None
            uids = await mailbox.uids_after(position.uid, since)
            self.link.polled()
            for uid in uids:
                envelope = await mailbox.envelope(uid)
                was_there = uid <= position.backlog
                if envelope and not (was_there and _is_before(envelope, position.since)):
                    await self._handle_mail(uid, envelope)
                position.uid = uid
                await self._save_position(position)
            if not uids:
                if in_backlog or position.since < time.time() - _DAY - _HOUR:
                    position.uid = max(position.uid, position.backlog)
                    position.since = max(position.since, time.time() - _DAY)
                    await self._save_position(position)
                if not in_backlog:
                    await mailbox.wait(self._poll_seconds)

    async def _load_position(self) -> _Position:
        """The saved position, or a new one if the folder is new or was renumbered.

        A new position starts with recent mail. Any that was received before is dropped as a repeat.
        """
        known = self.link.state.get(self._position_key)
        if known and known["validity"] == self._mailbox.uid_validity:
            return _Position(**known)
        since = known["since"] if known else time.time() - _HOUR
        position = _Position(
            self._mailbox.uid_validity, since, backlog=await self._mailbox.newest_uid()
        )
        await self._save_position(position)
        return position

    async def _save_position(self, position: _Position) -> None:
        await asyncio.to_thread(self.link.state.set, self._position_key, asdict(position))

    async def _handle_mail(self, uid: int, envelope: Envelope) -> None:
        if not (message := await asyncio.to_thread(self._parse_headers, envelope)):
            return
        if self.link.allows(message.sender):  # a stranger's mail is not downloaded
            await asyncio.to_thread(self._record_thread, message, envelope)
            max_bytes = None if envelope.size <= MAX_MAIL_BYTES else _PARTIAL_BYTES
            if (raw := await self._mailbox.body(uid, max_bytes)) is None:
                return
            message = await asyncio.to_thread(self._parse_body, raw, message, envelope.size)
            self._loop_guards[message.sender].record_received(message, envelope.arrived.timestamp())
        await self.link.receive(message)

    def _parse_headers(self, envelope: Envelope) -> Incoming | None:
        """The mail without its body. None if its sender cannot be verified."""
        try:
            sender = trust.verified_sender(envelope.headers, self._identity)
        except trust.UntrustedMail as reason:
            claimed = trust.raw_header(envelope.headers, "from")[:80]
            log.info("%s: left a mail from %r: %s.", self.link.name, claimed, reason)
            return None
        return parsing.parse_headers(envelope.headers, sender, envelope.arrived)

    def _record_thread(self, message: Incoming, envelope: Envelope) -> None:
        subject = self.link.hub.config.redact(self._without_secret(message.subject))
        self._threads.record(message.chat, envelope.headers, subject)

    def _parse_body(self, raw: bytes, message: Incoming, size: int) -> Incoming:
        """The whole mail, with the secret address taken out."""
        message = parsing.parse_body(raw, message)
        if size > MAX_MAIL_BYTES:  # this attachment is refused as too large, and the sender is told
            rest = Attachment("file", "The rest of this mail", size=size)
            message = replace(message, attachments=(rest,))
        text, subject, quoted, enclosed = map(
            self._without_secret, (message.text, message.subject, message.quoted, message.enclosed)
        )
        files = tuple(map(self._file_without_secret, message.attachments))
        clean = replace(
            message, text=text, subject=subject, quoted=quoted, enclosed=enclosed, attachments=files
        )
        return replace(clean, redacted=clean != message)

    def _file_without_secret(self, file: Attachment) -> Attachment:
        """The attachment without the secret address, which a .eml file has in its headers."""
        if not file.name.lower().endswith(".eml"):
            return file
        data = self._without_secret(file.data.decode("latin-1")).encode("latin-1")
        return replace(file, data=data, size=len(data))

    def _without_secret(self, text: str) -> str:
        """The text with the secret part of the secret address redacted.

        It is found in any letter case, and also where a link escapes the address's @ or +.
        """
        secret = self._identity.secret_address.partition("@")[0].split("+", 1)[-1]
        return re.sub(re.escape(secret), REDACTED, text, flags=re.IGNORECASE) if secret else text

    async def send(self, message: Outgoing) -> None:
        await self._send(message)

    async def send_file(self, message: Outgoing, file: OutgoingFile) -> None:
        await self._send(replace(message, text=f"{message.text} `{file.name}`".lstrip()), file)

    async def _send(self, message: Outgoing, file: OutgoingFile | None = None) -> None:
        if message.only_confirms and not self._confirms:
            return
        identity, person = self._identity, message.chat.id
        guard, is_answer = self._loop_guards[person.lower()], message.purpose != "delivery"
        if is_answer and guard.is_looping:
            log.warning("%s: not answering %s, who seems automatic.", self.link.name, person)
            return
        if is_answer and guard.should_warn:
            message = replace(message, text=f"{message.text}\n\n{LOOP_WARNING}")
        subject, references = self._threads.reply_headers(
            message.chat, threads.id_in(message.reply_to)
        )
        mail = await asyncio.to_thread(
            transport.compose, message, identity.address, self._name, subject, references, file
        )
        if identity.secret_address and self.link.allows(person.lower()):
            mail["Reply-To"] = identity.secret_address
        guard.record_sent(time.time())  # first, as an answer can arrive before `submit` returns
        try:
            await asyncio.to_thread(smtp.submit, self._smtp, mail, identity.address, [person])
        except smtp.Rejected as error:
            raise Undeliverable(str(error)) from None


def _is_before(envelope: Envelope, since: float) -> bool:
    """Whether a mail is older than `since`.

    Its Date counts too, because a move to another server can make old mail look newly arrived.
    """
    written = parsing.written_at(envelope.headers) or envelope.arrived
    return envelope.arrived.timestamp() < since or written.timestamp() < since - 7 * _DAY


@dataclass
class LoopGuard:
    """Detects that one correspondent is an auto-responder, when no header says so.

    It counts echoes: mails that answer one of ours at once, or in the same words as the last. After
    too many in a row we stop answering. The mail is still handled, so a person who is taken for a
    machine misses an answer but loses no words.
    """

    echoes: int = 0
    _unanswered: list[float] = field(default_factory=list)  # when each of our mails was sent
    _last_words: str = ""

    def record_sent(self, time: float) -> None:
        recent = (each for each in self._unanswered if time - each < _SAME_WORDS_SECONDS)
        self._unanswered = [*recent, time]

    def record_received(self, message: Incoming, arrived: float) -> None:
        words = re.sub(r"\d+", "", message.text[:2000])  # digits may be a ticket number or a time
        longest = _SAME_WORDS_SECONDS if words and words == self._last_words else _AT_ONCE_SECONDS
        causes = [
            each for each in self._unanswered if -_CLOCK_SKEW_SECONDS < arrived - each < longest
        ]
        if causes:
            self._unanswered.remove(causes[0])
        else:
            self._unanswered.clear()
        is_echo = causes and not _CHOICE.fullmatch(message.text[:2000])
        self.echoes, self._last_words = self.echoes + 1 if is_echo else 0, words

    @property
    def should_warn(self) -> bool:
        return self.echoes == MAX_ECHOES - 1

    @property
    def is_looping(self) -> bool:
        return self.echoes >= MAX_ECHOES
