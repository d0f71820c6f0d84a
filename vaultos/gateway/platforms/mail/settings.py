"""Reads and checks a mail gateway's table in config.toml."""

from dataclasses import dataclass, field

from vaultos.errors import ConfigError
from vaultos.gateway.adapter import Link
from vaultos.mail.server import ADDRESS

_MIN_SECRET_LENGTH = 12  # characters that the secret address adds to the public one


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


def _is_secret(secret: str, address: str) -> bool:
    added = secret.partition("@")[0].removeprefix(address.partition("@")[0] + "+")
    return (
        bool(ADDRESS.fullmatch(secret)) and secret != address and len(added) >= _MIN_SECRET_LENGTH
    )
