"""The settings of an IMAP or SMTP server, from a table of config.toml."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from vaultos.config import Config
from vaultos.fields import Fields
from vaultos.providers.settings import is_loopback

ADDRESS = re.compile(r"[a-z0-9.!#$%&'*+/=?^_`{|}~-]+@[a-z0-9.-]+", re.ASCII | re.IGNORECASE)

_PORTS = {"imap": (993, 143), "smtp": (465, 587)}  # with TLS from the start, and without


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


def server_of(settings: Fields, config: Config, protocol: str) -> MailServer:
    """The server for `protocol`, which is "imap" or "smtp"."""
    tls_port, plain_port = _PORTS[protocol]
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
    password = config.secret_named(
        settings, password_key if settings.text(password_key) else "password_env", "MAIL_PASSWORD"
    )
    port = port or (tls_port if security == "tls" else plain_port)
    return MailServer(host, port, security, user, password, _tls_context(settings))


def _tls_context(settings: Fields) -> ssl.SSLContext:
    file = settings.text("ca_file")
    try:
        return ssl.create_default_context(cafile=Path(file).expanduser() if file else None)
    except OSError:
        settings.refuse("ca_file", "a file of PEM certificates")
