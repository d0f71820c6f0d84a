"""Hands a mail to an SMTP server, and says whether it left."""

import base64
import mimetypes
import smtplib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from email import policy
from email.message import EmailMessage

from vaultos.errors import ConfigError, Unconfirmed, VaultosError
from vaultos.mail.server import MailServer
from vaultos.vault.edits.plan import as_text

BODY_POLICY = policy.SMTP.clone(cte_type="7bit")
# At the usual line length a long Message-ID would be encoded, and no program would recognise it.
HEADER_POLICY = BODY_POLICY.clone(max_line_length=998)

MAX_ATTACHED_BYTES = 18 * 2**20  # base64 makes it 25 MB, the usual limit

_TIMEOUT_SECONDS = 60


class Rejected(VaultosError):
    """The server will never take this mail."""


def attach(mail: EmailMessage, name: str, data: bytes) -> None:
    kind, packing = mimetypes.guess_type(name)
    if not kind or packing or kind.startswith(("message/", "multipart/")):
        kind = "application/octet-stream"  # the last two may not be sent as base64
    main, _, sub = kind.partition("/")
    charset = {"charset": "utf-8"} if main == "text" and as_text(data) is not None else {}
    # The library would decode an =?encoded word?=, which could hold a line break.
    mail.add_attachment(data, main, sub, filename=name.replace("=?", "= ?"), params=charset)


def submit(server: MailServer, mail: EmailMessage, sender: str, recipients: Sequence[str]) -> None:
    """Send to all of the recipients, or to none. This blocks.

    After an error nothing has left, unless the error is `Unconfirmed`.
    """
    data = mail.as_bytes()
    with _session(server, sender) as smtp:
        code, reply = smtp.mail(sender, [f"SIZE={len(data)}"] * smtp.has_extn("size"))
        if code != 250:
            raise smtplib.SMTPSenderRefused(code, reply, sender)
        for recipient in recipients:
            _check(f"{server}, for {recipient},", *smtp.rcpt(recipient))
        _check(str(server), *_send_data(smtp, server, data))


def check_login(server: MailServer, sender: str) -> None:
    """Connect and log in, and send nothing. This blocks."""
    with _session(server, sender):
        pass


@contextmanager
def _session(server: MailServer, sender: str) -> Iterator[smtplib.SMTP]:
    try:
        with closing(_connect(server, sender.partition("@")[2])) as smtp:
            if server.security == "starttls":
                smtp.starttls(context=server.tls)
            smtp.ehlo_or_helo_if_needed()
            if smtp.has_extn("auth"):
                _log_in(smtp, server)
            yield smtp
            with suppress(OSError):  # the server has already accepted any mail
                smtp.quit()
    except smtplib.SMTPAuthenticationError:
        raise ConfigError(
            f"{server} refuses the password of {server.user}. It may need an app password."
        ) from None
    except (OSError, UnicodeError) as error:
        raise VaultosError(
            f"Cannot send through {server}: {str(error).rstrip('.')}. If that goes on, check "
            "'smtp_host', 'smtp_port' and 'smtp_security'."
        ) from None


def _send_data(smtp: smtplib.SMTP, server: MailServer, data: bytes) -> tuple[int, bytes | str]:
    try:
        code, reply = smtp.data(data)
    except smtplib.SMTPDataError as error:  # refused before the text was sent
        return error.smtp_code, error.smtp_error
    except OSError as error:
        raise Unconfirmed(f"{server} broke off: {str(error).rstrip('.')}.") from None
    if code != 250 and code < 400:
        raise Unconfirmed(f"{server} gave an answer that makes no sense.")
    return code, reply


def _check(who: str, code: int, reply: bytes | str) -> None:
    if code not in (250, 251):
        words = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
        kind = Rejected if code >= 500 else VaultosError
        raise kind(f"{who} answered {code}: {' '.join(words.split())[:300]}")


def _connect(server: MailServer, domain: str) -> smtplib.SMTP:
    if server.security == "tls":
        return smtplib.SMTP_SSL(
            server.host, server.port, domain, timeout=_TIMEOUT_SECONDS, context=server.tls
        )
    return smtplib.SMTP(server.host, server.port, domain, _TIMEOUT_SECONDS)


def _log_in(smtp: smtplib.SMTP, server: MailServer) -> None:
    if (server.user + server.password).isascii():
        smtp.login(server.user, server.password)
        return
    credentials = base64.b64encode(f"\0{server.user}\0{server.password}".encode()).decode()
    code, reply = smtp.docmd("AUTH", f"PLAIN {credentials}")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, reply)
