"""A mail to send. The same values make what the person is shown and what the server is given."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from email.errors import MessageError
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from vaultos.config import Config
from vaultos.errors import Forbidden, UsageError
from vaultos.mail.accounts import Account
from vaultos.mail.server import ADDRESS
from vaultos.mail.smtp import BODY_POLICY, HEADER_POLICY, MAX_ATTACHED_BYTES, attach
from vaultos.tools.approval.outgoing import MAX_LENGTH, hides_text
from vaultos.vault import paths
from vaultos.vault.edits.plan import as_text
from vaultos.vault.vault import Vault

MAX_RECIPIENTS = 50
MAX_SUBJECT_LENGTH = 300
MAX_ATTACHMENTS = 20

_NAMED = re.compile(r'(?:"[^"]*"|[^<>@,;"]*)\s*<([^<>]*)>')


@dataclass(frozen=True)
class Attachment:
    """A file of the vault, as it was when the person was asked."""

    path: str
    data: bytes

    @property
    def name(self) -> str:
        return one_line(paths.name_of(self.path))


@dataclass(frozen=True)
class Letter:
    """A plain-text mail."""

    account: Account
    to: list[str]
    cc: list[str]
    subject: str
    body: str
    attachments: list[Attachment]

    def __post_init__(self) -> None:
        if not self.to or len(self.recipients) > MAX_RECIPIENTS:
            raise UsageError(f"Give `to` an address, and at most {MAX_RECIPIENTS} with `cc`.")
        if not 0 < len(self.subject) <= MAX_SUBJECT_LENGTH:
            raise UsageError(f"Give a subject of at most {MAX_SUBJECT_LENGTH} characters.")

    @property
    def recipients(self) -> list[str]:
        return list(dict.fromkeys([*self.to, *self.cc]))

    def shown(self) -> str:
        """Every header that the caller chose, the body, and each attached text that fits."""
        sender = f"{self.account.name} <{self.account.address}>".lstrip()
        lines = [f"From: {sender}", f"To: {', '.join(self.to)}"]
        lines += [f"Cc: {', '.join(self.cc)}"] if self.cc else []
        lines.append(f"Subject: {self.subject}")
        texts = ""
        room = MAX_LENGTH - len("\n".join([*lines, self.body]))
        room -= sum(len(each.path) + 120 for each in self.attachments)
        for each in self.attachments:
            text = _readable_text(each)
            part = f"\n\n----- Attached: {each.name} -----\n{text}"
            fits = text is not None and len(texts + part) <= room
            texts += part if fits else ""
            digest = hashlib.sha256(each.data).hexdigest()[:32]
            lines.append(
                f"Attached: {one_line(each.path)} ({len(each.data):,} bytes, SHA-256 {digest}…, "
                f"{'shown below' if fits else 'not shown here'})"
            )
        return "\n".join([*lines, "", self.body]) + texts

    def compose(self) -> EmailMessage:
        mail = EmailMessage(BODY_POLICY)
        mail.set_content(self.body)
        for each in self.attachments:
            attach(mail, each.name, each.data)
        mail.policy = HEADER_POLICY
        mail["From"] = Address(self.account.name, addr_spec=self.account.address)
        mail["To"] = ", ".join(self.to)
        if self.cc:
            mail["Cc"] = ", ".join(self.cc)
        mail["Subject"] = self.subject
        mail["Date"] = formatdate(localtime=True)
        mail["Message-ID"] = make_msgid(domain=self.account.address.partition("@")[2])
        return mail


def read_addresses(given: Iterable[str]) -> list[str]:
    """The bare addresses. A name is dropped, since it could pass off one address as another."""
    found = []
    for part in re.split("[,;]", _NAMED.sub(r"\1", ",".join(given)[:MAX_LENGTH])):
        if address := part.strip():
            if not _is_address(address):
                raise UsageError(f"{address!r} is not a mail address, such as sam@example.org.")
            found.append(address)
    return list(dict.fromkeys(found))


def read_attachments(vault: Vault, config: Config, names: list[str]) -> list[Attachment]:
    if len(names) > MAX_ATTACHMENTS:
        raise UsageError(f"A mail takes at most {MAX_ATTACHMENTS} attachments.")
    found: list[Attachment] = []
    for path in dict.fromkeys(map(vault.find, names)):
        found.append(Attachment(path, data := vault.read_bytes(path, MAX_ATTACHED_BYTES)))
        if sum(len(each.data) for each in found) > MAX_ATTACHED_BYTES:
            raise UsageError(f"The attachments come to over {MAX_ATTACHED_BYTES // 2**20} MB.")
        if config.secrets.occur_in(data):
            raise Forbidden(f"{path} holds a password or a key, so nothing was sent.")
    return found


def one_line(text: str) -> str:
    """Text for a header. The library would decode an =?encoded word?=, to what nobody was shown."""
    return " ".join(text.split()).replace("=?", "= ?")


def _is_address(address: str) -> bool:
    if not ADDRESS.fullmatch(address) or "=?" in address or len(address) > 254:
        return False
    try:
        return Address(addr_spec=address).addr_spec == address
    except (ValueError, MessageError, IndexError):
        return False


def _readable_text(attachment: Attachment) -> str | None:
    text = as_text(attachment.data) if len(attachment.data) <= MAX_LENGTH * 4 else None
    if text is None or attachment.data.startswith(b"%PDF"):
        return None
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").rstrip()
    return None if hides_text(text) else text
