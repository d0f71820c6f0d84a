"""Whether a mail was written by the person in its From, and for us. Only headers are needed."""

import re
from email import policy
from email.errors import InvalidHeaderDefect
from email.message import Message
from hmac import compare_digest

from vaultos.gateway.platforms.mail.settings import ADDRESS, Identity

_LONGEST_HEADER = 8000  # characters; the standard parser is slow on long ones

# A signature covers the last of two such headers, and a reader takes the first.
_SINGLE = ("from", "to", "subject", "date", "message-id", "content-type")
_OF_MACHINES = ("list-id", "list-post", "list-unsubscribe", "x-autoreply", "x-autorespond")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[^"()\\]+|.')
_PAIR = re.compile(r"(?<!\S)([\w.-]+) ?= ?(\S+)")


class Untrusted(Exception):
    """Says why, for the log."""


def values(mail: Message, name: str) -> list[str]:
    """As they were written, but unfolded: decoding could make syntax out of a stranger's words."""
    found = (value for key, value in mail.raw_items() if key.lower() == name)
    return [" ".join(str(value).split()) for value in found]


def first(mail: Message, name: str) -> str:
    return next(iter(values(mail, name)), "")


def sender_of(mail: Message, identity: Identity) -> str:
    """The proven address, in lower case. Raises Untrusted."""
    if repeated := [name for name in _SINGLE if len(values(mail, name)) > 1]:
        raise Untrusted(f"it has two {repeated[0]} headers")
    senders = _addresses(first(mail, "from"))
    if len(senders) != 1:
        raise Untrusted("its From is not one plain address")
    sender, own = senders[0], (identity.address, *identity.aliases)
    if _untagged(sender) in own or "vaultos" in first(mail, "x-mailer"):
        raise Untrusted("vaultos sent it")
    if _is_automatic(mail, sender):
        raise Untrusted("it is an automatic reply, a bounce or a list's")
    # Whoever has had a signed mail from the owner could send it on to us, signature and all.
    recipients = _addresses(first(mail, "to"))
    if secret := identity.secret_address:
        if not any(compare_digest(each, secret) for each in recipients):
            raise Untrusted("its To lacks the secret address")
    elif not any(each in own or _untagged(each) in own for each in recipients):
        raise Untrusted("its To lacks 'address' and all 'aliases'")
    if identity.authserv_id:
        _check_results(first(mail, "authentication-results"), identity.authserv_id, sender)
    return sender


def _addresses(header: str) -> list[str]:
    """None of a malformed header, which the server may have read another way."""
    if len(header) > _LONGEST_HEADER:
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


def _untagged(address: str) -> str:
    return re.sub(r"\+[^@]*", "", address)


def _is_automatic(mail: Message, sender: str) -> bool:
    def word(name: str) -> str:
        return re.split(r"[\s;(]", first(mail, name).lower())[0]

    return (
        word("auto-submitted") not in ("", "no")
        or word("precedence") in ("bulk", "list", "junk", "auto_reply")
        or word("content-type") == "multipart/report"
        or first(mail, "return-path").replace(" ", "") == "<>"
        or sender.startswith("mailer-daemon@")
        or any(values(mail, name) for name in _OF_MACHINES)
    )


def _check_results(header: str, authserv_id: str, sender: str) -> None:
    """RFC 8601. Servers add at the top, so any lower header may be the sender's own work."""
    if not header:
        raise Untrusted("it has no Authentication-Results")
    server, *clauses = _plain(header).split(";")
    if (name := server.strip().partition(" ")[0]) != authserv_id:
        raise Untrusted(f"its topmost Authentication-Results is by {name[:80]!r}")
    dmarc = [clause for clause in clauses if re.match(r" *dmarc *=", clause)]
    if len(dmarc) > 1 or any(re.match(r" *dmarc *= *fail", clause) for clause in dmarc):
        raise Untrusted("it fails DMARC")
    if (domain := sender.partition("@")[2]) not in map(_proven_domain, clauses):
        raise Untrusted(f"it passes neither DMARC nor DKIM for {domain}")


def _plain(header: str) -> str:
    """In lower case, without comments, and with no syntax left inside a quoted string."""
    kept, depth, malformed = [], 0, Untrusted("its Authentication-Results is malformed")
    if len(header) > _LONGEST_HEADER:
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


def _proven_domain(clause: str) -> str:
    found = _PAIR.findall(clause)
    pairs: dict[str, str] = dict(found)
    if not found or len(pairs) < len(found) or _PAIR.sub("", clause).strip():
        return ""
    if found[0] == ("dmarc", "pass"):
        return pairs.get("header.from", "")
    if found[0] == ("dkim", "pass"):
        return pairs.get("header.d") or pairs.get("header.i", "").rpartition("@")[2]
    return ""
