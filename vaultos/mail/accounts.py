"""Whom a profile sends mail as: a [mail.NAME] of config.toml, else its mail gateway."""

from dataclasses import dataclass

from vaultos.config import Config
from vaultos.fields import Fields
from vaultos.mail.server import ADDRESS, MailServer, server_of
from vaultos.profiles.profile import DEFAULT_PROFILE, Profile
from vaultos.vault.paths import fold


@dataclass(frozen=True)
class Account:
    """A sender's address and name, and the server that takes its mail."""

    address: str
    name: str
    server: MailServer


def table_for(profile: Profile, config: Config) -> Fields | None:
    """The first table that lets the profile send. In a group chat, none does."""
    if profile.in_group:
        return None
    for table in config.settings.tables("mail").values():
        if profile.is_given(table):
            return table
    for table in config.settings.tables("gateways").values():
        if table.text("kind").lower() == "mail" and table.flag("enabled", True):
            names = [table.text("profile", DEFAULT_PROFILE), *(table.names("profiles") or ())]
            is_listed = fold(profile.name) in map(fold, names)
            if is_listed and config.is_for_vault(table, profile.vault_root):
                return table
    return None


def read_account(table: Fields, config: Config) -> Account:
    if not ADDRESS.fullmatch(address := table.text("address")):
        table.refuse("address", "the address to send from, such as me@example.org")
    return Account(address, " ".join(table.text("name").split()), server_of(table, config, "smtp"))
