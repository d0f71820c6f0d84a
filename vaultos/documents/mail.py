"""Reads a saved mail: its headers, its text, and the documents that are attached to it."""

from collections.abc import Callable, Iterator
from email import message_from_bytes, policy
from email.message import EmailMessage
from mimetypes import guess_extension
from typing import cast

from vaultos.documents.content import Content, Section, one_line
from vaultos.documents.markup import html_sections
from vaultos.encoding import decode_leniently
from vaultos.errors import Unreadable
from vaultos.vault.document_kinds import kind_of

Parser = Callable[[str, bytes], Content]

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_TEXT_TYPES = ("text/plain", "text/markdown", "text/html")


def read(data: bytes, parse: Parser) -> Iterator[Section]:
    """`parse` reads an attachment."""
    mail = message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=policy.default)
    if not any(name in mail for name in _HEADERS):
        raise Unreadable("is not a mail: it has no sender, date or subject.")
    if mail.get_content_type() == "multipart/encrypted" or "enveloped" in str(
        mail.get_param("smime-type")
    ):
        raise Unreadable("is encrypted. Save a decrypted copy from your mail program.")
    attachments: list[EmailMessage] = []
    yield Section("\n\n".join(filter(None, _texts(mail, attachments, is_mail=True))))
    for part in attachments:
        name = part.get_filename() or ("Invitation.ics" if _is_invitation(part) else "")
        if not name and part.get_content_maintype() != "image":  # the text marks its own pictures
            name = "Unnamed" + (guess_extension(part.get_content_type()) or "")
        if name:
            yield Section(_attachment_text(name, part, parse), f"Attachment {name}")


def _texts(
    part: EmailMessage, attachments: list[EmailMessage], is_mail: bool = False
) -> Iterator[str]:
    """The text of a part and of those within it. Other parts are added to `attachments`."""
    if is_mail:
        yield "\n".join(f"{name}: {_header(part, name)}" for name in _HEADERS if name in part)
    kind = part.get_content_type()
    children = cast(list[EmailMessage], part.get_payload()) if part.is_multipart() else []
    if kind == "multipart/alternative" and children:
        # The last version is the richest; the plain one may only say "view this in a browser".
        versions = ["\n\n".join(_texts(child, attachments)).strip() for child in children]
        yield next(filter(None, reversed(versions)), "")
    elif children:
        for child in children:
            yield from _texts(child, attachments, is_mail=kind == "message/rfc822")
    elif part.get_filename() or not kind.startswith(("text/plain", "text/html", "multipart/")):
        attachments.append(part)
    else:
        yield _text_of(part)


def _text_of(part: EmailMessage) -> str:
    text = decode_leniently(_bytes_of(part), part.get_content_charset() or "")
    is_html = part.get_content_type() == "text/html"
    return (Content(html_sections(text)).shown() if is_html else text).strip()


def _header(mail: EmailMessage, name: str) -> str:
    """A header as plain text. The parsers for addresses and dates fail on malformed ones."""
    written = next(value for key, value in mail.raw_items() if key.lower() == name.lower())
    text = decode_leniently(written.encode(errors="surrogateescape"))
    return one_line(str(policy.default.header_factory("subject", one_line(text))))


def _attachment_text(name: str, part: EmailMessage, parse: Parser) -> str:
    if not kind_of(name) and part.get_content_type() in _TEXT_TYPES:
        return _text_of(part)
    if kind_of(name) in (None, "picture"):
        return "[Not read. Save it as a file of its own.]"
    content = parse(name, _bytes_of(part))
    if content.problem:
        return f"[It {content.problem}]"
    scans = "\n[It has scanned pages. Save it as a file of its own to have them read.]"
    return (content.shown() + scans * bool(content.scans)).strip()


def _is_invitation(part: EmailMessage) -> bool:
    return part.get_content_type() == "text/calendar"


def _bytes_of(part: EmailMessage) -> bytes:
    return cast(bytes, part.get_payload(decode=True) or b"")
