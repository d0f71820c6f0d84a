"""Reads and checks a mail gateway's table in config.toml."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from vaultos.errors import ConfigError
from vaultos.fields import Fields
from vaultos.gateway.adapter import Link
from vaultos.providers.settings import is_loopback

ADDRESS = re.compile(r"[a-z0-9.!#$%&'*+/=?^_`{|}~-]+@[a-z0-9.-]+", re.ASCII | re.IGNORECASE)

_PORTS = {"imap": (993, 143), "smtp": (465, 587)}  # with TLS from the start, and without
_MIN_SECRET_LENGTH = 12  # characters that the secret address adds to the public one


@dataclass(frozen=True)
class MailServer:
    """An IMAP or SMTP server, and how to log in to it."""

    host: str
    port: int
    security: str  # tls, starttls or none
    user: str
    password: str = field(repr=False)
    tls: ssl.SSLContext

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Identity:
    """The gateway's own addresses, and the means by which a mail's sender is verified."""

    address: str
    aliases: tuple[str, ...] = ()
    authserv_id: str = ""
    secret_address: str = field(default="", repr=False)


def identity_of(link: Link) -> Identity:
    settings = link.settings
    address = settings.text("address").lower()
    if not ADDRESS.fullmatch(address):
        settings.refuse("address", "the mailbox's address, such as agent@example.org")
    aliases = tuple(each.lower() for each in settings.texts("aliases") or ())
    if not all(map(ADDRESS.fullmatch, aliases)):
        settings.refuse("aliases", "a list of addresses")
    if {address, *aliases} & {each.lower() for each in settings.names("allow") or ()}:
        raise ConfigError(
            f"{settings.where}: 'allow' holds the gateway's own address, whose mail is never "
            "answered. Give the gateway a mailbox or an alias of its own."
        )
    authserv_id = settings.text("authserv_id").lower()
    secret = link.secret("secret_env").lower() if settings.text("secret_env") else ""
    if not authserv_id and not secret:
        raise ConfigError(
            f"{settings.where} needs 'authserv_id' or 'secret_env', as anybody can write any "
            "From. See docs/guides/mail.md."
        )
    if secret and not _is_secret(secret, address):
        raise ConfigError(
            f"{settings.where}: the variable in 'secret_env' must hold an address of this mailbox "
            f"with {_MIN_SECRET_LENGTH} or more random letters, such as "
            f"{address.replace('@', '+RANDOM@')}."
        )
    return Identity(address, aliases, authserv_id, secret)


def server_of(link: Link, protocol: str) -> MailServer:
    """The server for `protocol`, which is "imap" or "smtp"."""
    settings, (tls_port, plain_port) = link.settings, _PORTS[protocol]
    host, key = settings.text(f"{protocol}_host"), f"{protocol}_security"
    if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F]*:[0-9a-fA-F]*:[\w:.]*", host):
        settings.refuse(f"{protocol}_host", f"a name such as {protocol}.example.org, with no port")
    port = settings.integer(f"{protocol}_port", 0, 1)
    if port > 65535:
        settings.refuse(f"{protocol}_port", "a port")
    default = "starttls" if port in (plain_port, 25) else "tls"
    security = settings.choice(key, ("tls", "starttls", "none"), default)
    if security == "none" and not is_loopback(f"//[{host}]" if ":" in host else f"//{host}"):
        settings.refuse(key, "tls or starttls for a server on another machine")
    user = settings.text(f"{protocol}_user") or settings.text("user") or settings.text("address")
    password_key = f"{protocol}_password_env"
    password = link.secret(
        password_key if settings.text(password_key) else "password_env", "MAIL_PASSWORD"
    )
    port = port or (tls_port if security == "tls" else plain_port)
    return MailServer(host, port, security, user, password, _tls_context(settings))


def _is_secret(secret: str, address: str) -> bool:
    added = secret.partition("@")[0].removeprefix(address.partition("@")[0] + "+")
    return (
        bool(ADDRESS.fullmatch(secret)) and secret != address and len(added) >= _MIN_SECRET_LENGTH
    )


def _tls_context(settings: Fields) -> ssl.SSLContext:
    file = settings.text("ca_file")
    try:
        return ssl.create_default_context(cafile=Path(file).expanduser() if file else None)
    except OSError:
        settings.refuse("ca_file", "a file of PEM certificates")
