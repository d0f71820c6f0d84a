"""The mail gateway. A person is a chat, and each of their threads is a topic in it."""

import asyncio
import logging
import re
import time
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime

from vaultos.config.redaction import REDACTED
from vaultos.errors import ConfigError
from vaultos.gateway.adapter import LARGEST_ATTACHMENT, Adapter, Link
from vaultos.gateway.messages import Attachment, Incoming, Outgoing
from vaultos.gateway.outbox import LONGEST
from vaultos.gateway.platforms.mail import reading, threads, transport, trust
from vaultos.gateway.platforms.mail.settings import ADDRESS, identity_of, server_of
from vaultos.gateway.platforms.mail.transport import Envelope, Mailbox

log = logging.getLogger(__name__)

POLL_SECONDS = 30
LARGEST_MAIL = LARGEST_ATTACHMENT * 7 // 5  # base64 adds a third

_START = 500_000  # bytes that are read of a larger one, for its words
_HOUR = 3600
_DAY = 24 * _HOUR

MOST_ECHOES = 6  # in a row
WARNING = (
    "Your mails look like an auto-responder's. If the next comes within 30 seconds, or says the "
    "same again, I will not send my answer to it."
)

_AT_ONCE_SECONDS = 30
_SAME_WORDS_SECONDS = 3600
_CLOCK_SECONDS = 5  # by which the server's may be behind ours
_CHOICE = re.compile(r"\W*(?:yes|no|y|n|approve|deny|\d+)\W*", re.IGNORECASE)


@dataclass
class _Place:
    """How far a folder has been read."""

    validity: int
    since: float  # where to start if the folder is numbered anew
    uid: int = 0
    backlog: int = 0  # mail up to this number was there already, and counts only from `since`


class Mail(Adapter):
    limit = 2 * LONGEST + 1000  # a reply is one mail
    offers_pairing = False
    is_outside = True

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        settings = link.settings
        self._identity = identity_of(link)
        imap, self._smtp = server_of(link, "imap"), server_of(link, "smtp")
        folder = settings.text("folder", "INBOX")
        self._name, self._confirms = (
            settings.text("name", "vaultos"),
            settings.flag("confirm", True),
        )
        self._poll_seconds = min(settings.number("poll_seconds", 0.1) or POLL_SECONDS, 600)
        self._key = f"place:{imap.user}:{imap.host}:{folder}"
        self._threads = threads.Threads(link.state)
        self._brakes: dict[str, Brake] = defaultdict(Brake)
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
        self._threads.forget_old()
        place = await self._place()
        log.info("%s: reading the mail of %s.", self.link.name, self._identity.address)
        while True:
            since = datetime.fromtimestamp(place.since, UTC) if place.uid < place.backlog else None
            uids = await mailbox.after(place.uid, since)
            self.link.polled()
            for uid in uids:
                envelope = await mailbox.envelope(uid)
                if envelope and not (uid <= place.backlog and _is_before(envelope, place.since)):
                    await self._take(uid, envelope)
                place.uid = uid
                self._save(place)
            if not uids:
                if place.uid < place.backlog or place.since < time.time() - _DAY - _HOUR:
                    place.uid = max(place.uid, place.backlog)
                    place.since = max(place.since, time.time() - _DAY)
                    self._save(place)
                if not since:
                    await mailbox.wait(self._poll_seconds)

    async def _place(self) -> _Place:
        """In a folder that is new or numbered anew, recent mail is read. The core drops repeats."""
        known = self.link.state.get(self._key)
        if known and known["validity"] == self._mailbox.validity:
            return _Place(**known)
        since = known["since"] if known else time.time() - _HOUR
        place = _Place(self._mailbox.validity, since, backlog=await self._mailbox.newest())
        self._save(place)
        return place

    def _save(self, place: _Place) -> None:
        self.link.state.set(self._key, asdict(place))

    async def _take(self, uid: int, envelope: Envelope) -> None:
        link, head = self.link, envelope.head
        try:
            sender = trust.sender_of(head, self._identity)
        except trust.Untrusted as reason:
            log.info(
                "%s: left a mail from %r: %s.", link.name, trust.first(head, "from")[:80], reason
            )
            return
        message = reading.outline(head, sender, envelope.arrived)
        if link.allows(sender):  # a stranger's is not downloaded
            subject = link.hub.config.redact(self._without_secret(message.subject))
            self._threads.note(message.chat, head, subject)
            if not (whole := await self._download(uid, message, envelope.size)):
                return
            message = whole
            self._brakes[sender].heard(message, envelope.arrived.timestamp())
        await link.receive(message)

    async def _download(self, uid: int, message: Incoming, size: int) -> Incoming | None:
        is_whole = size <= LARGEST_MAIL
        if (raw := await self._mailbox.body(uid, None if is_whole else _START)) is None:
            return None
        message = await asyncio.to_thread(reading.read, raw, message)
        if not is_whole:  # the core refuses this, and tells the sender
            rest = Attachment("file", "The rest of this mail", size=size)
            message = replace(message, attachments=(rest,))
        text, subject, quoted = map(
            self._without_secret, (message.text, message.subject, message.quoted)
        )
        files = tuple(map(self._file_without_secret, message.attachments))
        clean = replace(message, text=text, subject=subject, quoted=quoted, attachments=files)
        return replace(clean, redacted=clean != message)

    def _file_without_secret(self, file: Attachment) -> Attachment:
        """A mail that is kept whole has the secret address in its headers."""
        if not file.name.lower().endswith(".eml"):
            return file
        data = self._without_secret(file.data.decode("latin-1")).encode("latin-1")
        return replace(file, data=data, size=len(data))

    def _without_secret(self, text: str) -> str:
        """In any letter case, and also where a link spells its @ or + another way."""
        secret = self._identity.secret_address.partition("@")[0].split("+", 1)[-1]
        return re.sub(re.escape(secret), REDACTED, text, flags=re.IGNORECASE) if secret else text

    async def send(self, message: Outgoing) -> None:
        if message.only_confirms and not self._confirms:
            return
        identity, person = self._identity, message.chat.id
        brake, is_answer = self._brakes[person.lower()], message.purpose != "delivery"
        if is_answer and brake.holds:
            log.warning("%s: not answering %s, who seems automatic.", self.link.name, person)
            return
        if is_answer and brake.warns:
            message = replace(message, text=f"{message.text}\n\n{WARNING}")
        subject, references = self._threads.recall(message.chat, threads.id_in(message.reply_to))
        mail = transport.compose(message, identity.address, self._name, subject, references)
        if identity.secret_address and self.link.allows(person.lower()):
            mail["Reply-To"] = identity.secret_address
        brake.sent(time.time())  # first, as the answer can come before the server's goodbye
        await asyncio.to_thread(transport.submit, self._smtp, mail, identity.address, person)


def _is_before(envelope: Envelope, since: float) -> bool:
    """A move to another server can make old mail look newly arrived, so its Date counts too."""
    written = reading.written_at(envelope.head) or envelope.arrived
    return envelope.arrived.timestamp() < since or written.timestamp() < since - 7 * _DAY


# Ends an exchange with an auto-responder that no header gives away, by not answering it. Its mail
# is still handled. A person who is taken for one misses an answer, and loses no words.


@dataclass
class Brake:
    """For one person. An echo answers a mail of ours at once, or with the same words as before."""

    echoes: int = 0
    _unanswered: list[float] = field(default_factory=list)  # when each of ours was sent
    _words: str = ""

    def sent(self, time: float) -> None:
        recent = (each for each in self._unanswered if time - each < _SAME_WORDS_SECONDS)
        self._unanswered = [*recent, time]

    def heard(self, message: Incoming, arrived: float) -> None:
        words = re.sub(r"\d+", "", message.text[:2000])  # a ticket's number, or the time
        longest = _SAME_WORDS_SECONDS if words and words == self._words else _AT_ONCE_SECONDS
        causes = [each for each in self._unanswered if -_CLOCK_SECONDS < arrived - each < longest]
        if causes:
            self._unanswered.remove(causes[0])
        else:
            self._unanswered.clear()
        is_echo = causes and not _CHOICE.fullmatch(message.text[:2000])
        self.echoes, self._words = self.echoes + 1 if is_echo else 0, words

    @property
    def warns(self) -> bool:
        return self.echoes == MOST_ECHOES - 1

    @property
    def holds(self) -> bool:
        return self.echoes >= MOST_ECHOES
