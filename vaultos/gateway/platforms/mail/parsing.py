"""Parses a mail from a verified sender into an Incoming: own text, quotations and attachments."""

import hashlib
import logging
import mimetypes
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy
from email.message import EmailMessage, Message
from email.utils import parsedate_to_datetime
from typing import NamedTuple, cast

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from vaultos.encoding import decode_leniently
from vaultos.gateway.messages import Attachment, Chat, Incoming
from vaultos.gateway.platforms.mail import threads
from vaultos.gateway.platforms.mail.trust import raw_header
from vaultos.runtime.commands.command import paragraphs

log = logging.getLogger(__name__)

MAX_ATTACHMENTS = 100
MAX_HTML_LENGTH = 2_000_000  # characters

_REPLY = re.compile(r"(?:re|aw|sv|antw|回复)\s?[:：]", re.IGNORECASE)
_FORWARD = re.compile(r"\[?(?:fwd?|wg|tr|rv|enc|doorst|转发)\s?[:：]", re.IGNORECASE)
_SIGNATURE_TYPES = ("pgp-signature", "pkcs7-signature", "x-pkcs7-signature")

# All text below a separator is somebody else's. `html_to_markdown` writes _ORIGINAL_MESSAGE where
# the HTML marks such a place.
_ORIGINAL_MESSAGE = "-----Original Message-----"
_SEPARATOR = re.compile(
    r"-{2,} ?(?:original|forwarded|urspr|weitergel|message (?:d'or|transf)|mensaje|messaggio"
    r"|mensagem|oorspr|doorgest|пересыл|исходн|转发|原始|転送)[^\n]{0,40}--"
    r"|(?:begin forwarded message|anfang der weitergeleiteten nachricht"
    r"|début du message (?:réexpédié|transféré)|inicio del mensaje reenviado)\s?:",
    re.IGNORECASE,
)
_FROM = re.compile(r"\**(?:From|Von|De|Da|Van|Från|От)\s?:")
_SENT = re.compile(r"\**(?:Sent|Date|Gesendet|Datum|Envoyé|Enviado|Inviato|Verzonden|Skickat)\s?:")
_WROTE = re.compile(r"wrote|schrieb|a écrit|escribió|ha scritto|schreef|escreveu|skrev|@")
_STOCK_SIGNATURE = re.compile(r"Sent from my (?:iPhone|iPad)|Get \[?Outlook for (?:iOS|Android)\S*")

_HIDDEN_SELECTOR = "head, script, style, template, title, [hidden]"
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_QUOTE_SELECTOR = (
    "div.gmail_quote, div.yahoo_quoted, div.protonmail_quote, div.moz-forward-container, "
    "div.moz-cite-prefix, div.gmail_signature, .moz-signature"
)
_SEPARATOR_SELECTOR = "#divRplyFwdMsg, #mail-editor-reference-message-container"


@dataclass
class _Content:
    """What has been collected from the MIME parts of a mail."""

    texts: list[str] = field(default_factory=list)
    attached_mails: list[str] = field(default_factory=list)  # as text
    files: list[Attachment] = field(default_factory=list)


def parse_headers(headers: Message, sender: str, arrived: datetime) -> Incoming:
    """An Incoming with only what the headers tell.

    Its id is a digest of headers that no server adds or changes on the way.
    """
    identifying = [raw_header(headers, name) for name in ("message-id", "date", "subject")]
    id, written = _digest(*identifying) + threads.id_of(headers), written_at(headers) or arrived
    time = written if timedelta(0) <= arrived - written <= timedelta(days=7) else arrived
    chat = Chat(sender, threads.topic_of(headers) or _digest(*identifying))
    parent, subject = threads.parent_of(headers), decoded_header(headers, "subject")
    return Incoming(
        id,
        sender,
        chat,
        time=time,
        subject=subject,
        quoted_id=threads.latest_key(headers),
        reply_to=parent,
        reply_to_key=threads.key_in(parent),
    )


def parse_body(raw: bytes, message: Incoming) -> Incoming:
    """Add a mail's text and attachments to the result of `parse_headers`.

    A mail that cannot be parsed is attached whole, as a file.
    """
    content = _Content()
    try:
        mail = message_from_bytes(raw, policy=policy.default)
        _collect(mail, content)
        if len(content.files) > MAX_ATTACHMENTS:
            raise ValueError("too many attachments")
    except Exception as error:  # the parser has many ways to fail
        log.warning("A mail from %s is kept as a file: %r", message.sender, error)
        content = _Content(files=[Attachment("file", "Mail.eml", data=raw)])
    body, subject = paragraphs(*content.texts), message.subject
    text, quoted, signature, has_quotation = split_quotes(body)
    if _FORWARD.match(subject):
        if (
            not has_quotation and not content.attached_mails
        ):  # nothing shows where the sender's words end
            text, quoted = "", body
        subject, quoted = "", paragraphs(subject, quoted)
    elif message.reply_to and _REPLY.match(subject):  # the thread's subject, perhaps not theirs
        subject = ""
    elif re.match(r"/\w[\w.-]*(?:\s|$)", subject):
        subject, text = "", paragraphs(subject, text)
    # Some scripts give every mail the same Message-ID.
    id = _digest(body, *content.attached_mails, *(str(len(each.data)) for each in content.files))
    return replace(
        message,
        id=id + message.id,
        text=text,
        subject=subject,
        quoted=paragraphs(quoted, *content.attached_mails),
        enclosed=paragraphs(signature, *content.attached_mails),
        attachments=tuple(content.files),
    )


def decoded_header(mail: Message, name: str) -> str:
    """A header's first value, decoded and on one line."""
    written = raw_header(mail, name)[:2000]
    if not written.isascii():
        written = _decode(written.encode(errors="surrogateescape"), "")
    with suppress(ValueError, LookupError):
        written = str(policy.default.header_factory("subject", written))
    return " ".join(written.encode(errors="replace").decode().replace("\0", "").split())


def written_at(mail: Message) -> datetime | None:
    with suppress(ValueError, OverflowError):
        time = parsedate_to_datetime(raw_header(mail, "date"))
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    return None


def _collect(part: EmailMessage, content: _Content) -> None:
    kind = part.get_content_type()
    children = cast(list[EmailMessage], part.get_payload()) if part.is_multipart() else []
    if kind == "message/rfc822" and children:
        inner, names = _Content(files=content.files), ("From", "Date", "Subject")
        _collect(children[0], inner)
        about = "\n".join(f"{name}: {decoded_header(children[0], name.lower())}" for name in names)
        content.attached_mails.append(paragraphs(about, *inner.texts, *inner.attached_mails))
    elif kind == "multipart/alternative" and children:
        _collect_alternative(children, content)
    elif children:
        for child in children:
            _collect(child, content)
    elif part.get_content_subtype() not in _SIGNATURE_TYPES:
        data = cast(bytes, part.get_payload(decode=True) or b"")
        # A multipart without children has lost its boundary.
        is_text = kind in ("text/plain", "text/html") or kind.startswith("multipart/")
        if is_text and not part.is_attachment() and not part.get_filename():
            content.texts.append(_part_to_markdown(part, data).strip("\n"))
        elif data:
            content.files.append(_attachment(part, data))


def _collect_alternative(versions: list[EmailMessage], content: _Content) -> None:
    """Collect the richest of a multipart/alternative's versions that has any text.

    The plain version comes last, since it has lost its links and is hard-wrapped.
    """
    texts: list[str] = []
    for version in reversed(versions):
        found = _Content(attached_mails=content.attached_mails, files=content.files)
        if not texts or not version.get_content_type().startswith(("text/plain", "text/html")):
            _collect(version, found)
        texts = texts or [text for text in found.texts if text.strip()]
    content.texts += texts


def _part_to_markdown(part: EmailMessage, data: bytes) -> str:
    text = re.sub(r"\r\n?", "\n", _decode(data, part.get_content_charset() or ""))
    if part.get_content_subtype() == "html":
        if len(text) > MAX_HTML_LENGTH:
            raise ValueError("too much HTML")
        return html_to_markdown(text)
    if str(part.get_param("format")).lower() == "flowed":
        return _unflow(text, str(part.get_param("delsp")).lower() == "yes")
    return text


def _decode(data: bytes, charset: str) -> str:
    return decode_leniently(data, charset).replace("\0", "").encode(errors="replace").decode()


def _unflow(text: str, drops_space: bool) -> str:
    """Join the lines of format=flowed text (RFC 3676), where a trailing space continues a line."""
    pieces: list[str] = []
    open_depth = None
    for line in text.split("\n"):
        depth = len(line) - len(line.lstrip(">"))
        words = line[depth:].removeprefix(" ")
        if depth != open_depth or words == "-- ":
            pieces.append("\n" + ">" * depth + " " * bool(depth))
        flows = words.endswith(" ") and words != "-- "
        pieces.append(words[:-1] if flows and drops_space else words)
        open_depth = depth if flows else None
    return "".join(pieces)[1:]


def _attachment(part: EmailMessage, data: bytes) -> Attachment:
    media_type = part.get_content_type()
    name = (part.get_filename() or "Attachment").encode(errors="replace").decode()
    if "." not in name:
        name += mimetypes.guess_extension(media_type) or ".bin"
    is_image = part.get_content_maintype() == "image"
    return Attachment("image" if is_image else "file", name, "", media_type, len(data), data)


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:16]


# Quotations


class SplitText(NamedTuple):
    """A mail's text, split into the sender's own words and what they quote or forward."""

    own: str
    quoted: str
    signature: str  # which `quoted` has too
    has_quotation: bool  # False if `quoted` holds no more than a signature


def split_quotes(text: str) -> SplitText:
    """Split a mail's text. Only a phone's stock signature is dropped."""
    lines = text.split("\n")
    own: list[str] = []
    quoted: list[str] = []
    signature: list[str] = []
    has_quotation = in_code = in_signature = False
    for at, line in enumerate(lines):
        bare = line.strip()
        if bare.startswith("```") and not in_signature:
            in_code = not in_code and any(each.strip() == "```" for each in lines[at + 1 :])
        if in_code:
            own.append(line)
        elif _SEPARATOR.fullmatch(bare) or _starts_headers(lines[at : at + 4]):
            if (last := _last_nonblank(own)) is not None and set(own[last].strip()) <= set("_-"):
                del own[last:]
            quoted += ["", *lines[at + (bare == _ORIGINAL_MESSAGE) :]]
            has_quotation = True
            break
        elif line.startswith(">"):
            if not at or not lines[at - 1].startswith(">"):
                quoted += ["", *_take_attribution(own)]
            quoted.append(line[1:].removeprefix(" "))
            has_quotation, in_signature = True, False
        elif in_signature or line == "-- ":
            signature.append(line if in_signature else "")
            quoted.append(signature[-1])
            in_signature = True
        elif not _STOCK_SIGNATURE.fullmatch(bare):
            own.append(line)
    return SplitText(_tidy(own), _tidy(quoted), _tidy(signature), has_quotation)


def _starts_headers(lines: list[str]) -> bool:
    """Whether the lines are From and Sent headers, which is how Outlook starts a quotation."""
    return bool(_FROM.match(lines[0])) and any(map(_SENT.match, lines[1:]))


def _take_attribution(own: list[str]) -> list[str]:
    """Remove and return a final "On Monday, Sam wrote:", which may take two lines."""
    last = _last_nonblank(own)
    if last is None or not own[last].rstrip().endswith(":") or not _WROTE.search(own[last]):
        return []
    is_wrapped = last and re.match(r"(?:On|Am|Le|El|Il|Op|Em) .*\d:\d\d", own[last - 1])
    start = last - 1 if is_wrapped else last
    taken = own[start : last + 1]
    if not re.search(r"[\d@]", "".join(taken)):
        return []
    del own[start:]
    return taken


def _last_nonblank(lines: list[str]) -> int | None:
    return next((at for at in reversed(range(len(lines))) if lines[at].strip()), None)


def _tidy(lines: list[str]) -> str:
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in lines)).strip("\n")


# HTML


class _Converter(MarkdownConverter):
    """markdownify's converter, adjusted to the HTML that mail programs write."""

    def convert_div(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Render a div as one line, since mail programs make each line a div."""
        if "_inline" in parent_tags:
            return f" {text.strip()} "
        if text.strip():
            return "\n" + text.strip("\n") + "\n"
        return "\n\n" if el.find("br") else ""

    def convert_img(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Render an image as its alt text, or as nothing if it is an attachment.

        A remote image would tell its owner whenever the note is read.
        """
        return "" if str(el.get("src")).startswith("cid:") else str(el.get("alt") or "")


def html_to_markdown(html: str) -> str:
    """A mail's HTML as Markdown, with each mail program's way of quoting as a blockquote."""
    soup = BeautifulSoup(f"<div>{html}</div>", "html.parser")
    for element in [*soup.select(_HIDDEN_SELECTOR), *soup.find_all(style=_HIDDEN_STYLE)]:
        # An unclosed head holds the body.
        if not element.find("body"):
            element.extract()
    for element in soup.select(_SEPARATOR_SELECTOR):
        separator = soup.new_tag("p")
        separator.string = _ORIGINAL_MESSAGE
        element.insert_before(separator)
    for element in soup.select(_QUOTE_SELECTOR):
        # Around a blockquote, the sender may have answered between the lines.
        if not element.find("blockquote", recursive=False) or _is_forward(element):
            element.name = "blockquote"
    for element in soup.select("div.gmail_attr"):
        element.name = "blockquote"
    for element in soup.select(".gmail_signature_prefix"):
        element.extract()
    if not soup.find("th"):  # its tables are only layout
        for element in soup.find_all(["table", "tbody", "tr", "td"]):
            element.name = "div"
    # Nothing is escaped, as people type [[links]] and #tags into mail.
    converter = _Converter(
        heading_style="ATX", bullets="-", escape_asterisks=False, escape_underscores=False
    )
    text = converter.convert_soup(soup).replace("\xa0", " ")
    return re.sub(r"(?m)^-- *$", "-- ", text)  # HTML drops the space of a signature's "-- "


def _is_forward(element: Tag) -> bool:
    heading = element.select_one(".gmail_attr")
    return "moz-forward-container" in element["class"] or bool(
        heading and heading.get_text().lstrip().startswith("--")
    )
