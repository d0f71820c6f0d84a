"""The [calendars.NAME] tables of config.toml: subscriptions and CalDAV calendars."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from vaultos.config import Config
from vaultos.errors import ConfigError, UsageError
from vaultos.fields import Fields
from vaultos.profiles.profile import Profile
from vaultos.providers.settings import is_loopback

if TYPE_CHECKING:
    from httpx2 import URL


@dataclass(frozen=True)
class Subscription:
    """A calendar that is downloaded whole. Whoever knows its address can read it."""

    url: "URL" = field(repr=False)


@dataclass(frozen=True)
class Account:
    """A login to a CalDAV server, and which of its calendars is meant."""

    url: "URL"
    user: str
    password: str = field(repr=False)
    calendar: str  # its name on the server; empty if there is only one


def calendars_of(config: Config, profile: Profile | None) -> dict[str, Fields]:
    """The tables that the device gives to the profile. Without one, all: they are the owner's."""
    tables = config.settings.tables("calendars")
    if profile is None:
        return tables
    if profile.in_group:
        return {}
    return {name: table for name, table in tables.items() if profile.is_given(table)}


def read_source(table: Fields, config: Config) -> Subscription | Account:
    """Check one table. No error shows an address, which may be a secret."""
    if table.get("url"):
        raise ConfigError(
            f"{table.where}: a calendar's address is a secret. Put it in {config.env_path}, and "
            "its variable's name in 'url_env'. For a CalDAV server, use 'caldav'."
        )
    if bool(table.text("url_env")) == bool(table.text("caldav")):
        raise ConfigError(f"{table.where} needs either 'url_env' or 'caldav'.")
    return _account(table, config) if table.text("caldav") else _subscription(table, config)


def is_encrypted(url: "URL") -> bool:
    """Whether a password can be sent there: by https, or to this machine."""
    return url.scheme == "https" or is_loopback(str(url))


def _subscription(table: Fields, config: Config) -> Subscription:
    url = _parsed(re.sub("(?i)^webcals?:", "https:", config.secret_named(table, "url_env")))
    if not url:
        table.refuse("url_env", "a variable that holds an https or webcal address")
    return Subscription(url)


def _account(table: Fields, config: Config) -> Account:
    url = _parsed(table.text("caldav"))
    if not url or not is_encrypted(url):
        raise ConfigError(f"{table.where}: 'caldav' must be an https address, with no password.")
    if not (user := table.text("user")):
        raise ConfigError(f"{table.where} needs 'user', the name that you log in with.")
    return Account(url, user, config.secret_named(table, "password_env"), table.text("calendar"))


def _parsed(address: str) -> "URL | None":
    from vaultos.tools import addresses

    try:
        return addresses.parse(address)
    except UsageError:  # it quotes the address
        return None
