"""Verifies, from its headers alone, that a mail is from the person in its From and is for us."""

import re
from email import policy
from email.errors import InvalidHeaderDefect
from email.message import Message
from hmac import compare_digest

from vaultos.gateway.platforms.mail.settings import Identity
from vaultos.mail.server import ADDRESS

_MAX_HEADER_LENGTH = 8000  # characters; the standard parser is slow on long ones

# These must not be repeated: a signature covers the last of two, and a reader takes the first.
_UNIQUE_HEADERS = ("from", "to", "subject", "date", "message-id", "content-type")
_AUTOMATIC_HEADERS = ("list-id", "list-post", "list-unsubscribe", "x-autoreply", "x-autorespond")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[^"()\\]+|.')
_PAIR = re.compile(r"(?<!\S)([\w.-]+) ?= ?(\S+)")


class UntrustedMail(Exception):
    """A mail that failed a check. The message gives the reason, for the log."""


def raw_headers(mail: Message, name: str) -> list[str]:
    """Every value of a header, unfolded but not decoded.

    Decoding could turn a stranger's words into header syntax.
    """
    found = (value for key, value in mail.raw_items() if key.lower() == name)
    return [" ".join(str(value).split()) for value in found]


def raw_header(mail: Message, name: str) -> str:
    """The first of `raw_headers`, or an empty string."""
    return next(iter(raw_headers(mail, name)), "")


def verified_sender(mail: Message, identity: Identity) -> str:
    """The sender's address, in lower case. Raises UntrustedMail if a check fails."""
    if repeated := [name for name in _UNIQUE_HEADERS if len(raw_headers(mail, name)) > 1]:
        raise UntrustedMail(f"it has two {repeated[0]} headers")
    senders = _addresses(raw_header(mail, "from"))
    if len(senders) != 1:
        raise UntrustedMail("its From is not one plain address")
    sender, own = senders[0], (identity.address, *identity.aliases)
    if _without_tag(sender) in own or "vaultos" in raw_header(mail, "x-mailer"):
        raise UntrustedMail("vaultos sent it")
    if _is_automatic(mail, sender):
        raise UntrustedMail("it is an automatic reply, a bounce or a list's")
    # To must name us. Otherwise anybody who has had a signed mail from the owner could replay it.
    recipients = _addresses(raw_header(mail, "to"))
    if secret := identity.secret_address:
        if not any(compare_digest(each, secret) for each in recipients):
            raise UntrustedMail("its To lacks the secret address")
    elif not any(each in own or _without_tag(each) in own for each in recipients):
        raise UntrustedMail("its To lacks 'address' and all 'aliases'")
    if identity.authserv_id:
        _check_authentication(
            raw_header(mail, "authentication-results"), identity.authserv_id, sender
        )
    return sender


def _addresses(header: str) -> list[str]:
    """The addresses in a header, in lower case.

    A malformed header gives none, since the server may have parsed it another way.
    """
    if len(header) > _MAX_HEADER_LENGTH:
        return []
    try:
        parsed = policy.default.header_factory("to", header)
        found = [each.addr_spec for each in parsed.addresses]
    except Exception:  # the parser has many ways to fail
        return []
    if any(isinstance(defect, InvalidHeaderDefect) for defect in parsed.defects):
        return []
    is_plain = all(ADDRESS.fullmatch(each) and each in header for each in found)
    return [each.lower() for each in found] if is_plain else []


def _without_tag(address: str) -> str:
    return re.sub(r"\+[^@]*", "", address)


def _is_automatic(mail: Message, sender: str) -> bool:
    def first_word(name: str) -> str:
        return re.split(r"[\s;(]", raw_header(mail, name).lower())[0]

    return (
        first_word("auto-submitted") not in ("", "no")
        or first_word("precedence") in ("bulk", "list", "junk", "auto_reply")
        or first_word("content-type") == "multipart/report"
        or raw_header(mail, "return-path").replace(" ", "") == "<>"
        or sender.startswith("mailer-daemon@")
        or any(raw_headers(mail, name) for name in _AUTOMATIC_HEADERS)
    )


def _check_authentication(header: str, authserv_id: str, sender: str) -> None:
    """Check that our server's Authentication-Results (RFC 8601) vouch for the sender.

    `header` must be the topmost one. Servers add theirs at the top, so the sender may have written
    any lower one.
    """
    if not header:
        raise UntrustedMail("it has no Authentication-Results")
    server, *clauses = _normalise(header).split(";")
    if (name := server.strip().partition(" ")[0]) != authserv_id:
        raise UntrustedMail(f"its topmost Authentication-Results is by {name[:80]!r}")
    dmarc = [clause for clause in clauses if re.match(r" *dmarc *=", clause)]
    if len(dmarc) > 1 or any(re.match(r" *dmarc *= *fail", clause) for clause in dmarc):
        raise UntrustedMail("it fails DMARC")
    if (domain := sender.partition("@")[2]) not in map(_verified_domain, clauses):
        raise UntrustedMail(f"it passes neither DMARC nor DKIM for {domain}")


def _normalise(header: str) -> str:
    """The header in lower case, without comments, and with no syntax in its quoted strings."""
    kept, depth, malformed = [], 0, UntrustedMail("its Authentication-Results is malformed")
    if len(header) > _MAX_HEADER_LENGTH:
        raise malformed
    for token in _TOKEN.findall(header.lower()):
        # Servers repeat the envelope's sender in comments, where a quoted one could close them.
        if token in ('"', "\\") or (depth and token[0] == '"') or (token == ")" and not depth):
            raise malformed
        if token in ("(", ")"):
            depth += 1 if token == "(" else -1
            kept.append(" ")
        elif not depth:
            kept.append(re.sub(r"[^\w.@-]", "?", token[1:-1]) if token[0] == '"' else token)
    if depth:
        raise malformed
    return " ".join("".join(kept).split())


def _verified_domain(clause: str) -> str:
    """The domain for which one clause reports a DMARC or DKIM pass, or an empty string."""
    found = _PAIR.findall(clause)
    pairs: dict[str, str] = dict(found)
    if not found or len(pairs) < len(found) or _PAIR.sub("", clause).strip():
        return ""
    if found[0] == ("dmarc", "pass"):
        return pairs.get("header.from", "")
    if found[0] == ("dkim", "pass"):
        return pairs.get("header.d") or pairs.get("header.i", "").rpartition("@")[2]
    return ""
