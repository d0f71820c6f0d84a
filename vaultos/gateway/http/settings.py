"""The settings of an `http` gateway: where to listen, and which key may do what."""

from dataclasses import dataclass
from difflib import get_close_matches

from pydantic import Field

from vaultos.config import Config
from vaultos.errors import ConfigError
from vaultos.fields import Fields
from vaultos.gateway.adapter import Link
from vaultos.gateway.http.errors import HttpError
from vaultos.gateway.http.guard import (
    MIN_KEY_LENGTH,
    OBSIDIAN_ORIGINS,
    GuardSettings,
    host_name,
    is_loopback,
)
from vaultos.gateway.services import Services
from vaultos.profiles.profile import default_profile, profile_names
from vaultos.schema import Table
from vaultos.vault import paths
from vaultos.vault.vault import Vault

USES = ("chat", "search", "capture", "mcp", "cockpit")

_UNSANDBOXED = ("local", "ssh")


class ServerTable(Table):
    """Where the gateway listens, and which requests it takes."""

    host: str = "127.0.0.1"
    port: int = Field(8642, ge=0, le=65535)
    hosts: list[str] = Field([])
    origins: list[str] = Field([])
    max_body_mb: int = Field(GuardSettings.max_body_bytes // 2**20, ge=1)
    requests_per_minute: int = Field(GuardSettings.per_minute, ge=1)


class AccessTable(Table):
    """A key and its limits. The gateway's own table has these settings too."""

    key_env: str = ""
    profile: str = ""
    profiles: list[str] | None = None
    may: list[str] | None = None


class KeyTable(AccessTable, extra="forbid"):
    """[gateways.NAME.keys.KEY]. Other settings are refused: a misspelt limit would be none."""


@dataclass(frozen=True, repr=False)
class Key:
    """An API key, with the profiles and the kinds of route that it may use."""

    name: str  # empty for the gateway's own
    secret: str
    allowed_profiles: tuple[str, ...] | None  # the default first; None allows every profile
    uses: tuple[str, ...]

    def profiles(self, vault: Vault) -> list[str]:
        """Return the key's profiles as the vault spells them, the default first."""
        known = {paths.fold(name): name for name in profile_names(vault)}
        allowed = self.allowed_profiles
        names = (default_profile(vault), *known) if allowed is None else allowed
        return [known[name] for name in dict.fromkeys(map(paths.fold, names)) if name in known]

    def check_use(self, use: str) -> None:
        if use not in self.uses:
            advice = "Add it to 'may' in config.toml."
            raise HttpError(403, "forbidden", f"This key is not for {use}. {advice}")

    def profile(self, vault: Vault, use: str, wanted: str = "") -> str:
        """Return the profile to act as. One that the key may not use is reported as missing."""
        self.check_use(use)
        allowed = self.profiles(vault)
        wanted = wanted or (
            self.allowed_profiles[0] if self.allowed_profiles else default_profile(vault)
        )
        for name in allowed:
            if paths.fold(name) == paths.fold(wanted):
                return name
        has = ", ".join(allowed) or "none"
        message = f"This key has no profile {wanted[:100]!r}. It has: {has}."
        raise HttpError(404, "model_not_found", message)


def address(settings: Fields) -> tuple[str, int]:
    table = ServerTable.read(settings)
    host = table.host.strip("[]").lower()
    return "127.0.0.1" if host == "localhost" else host, table.port


def check_shell(config: Config, host: str) -> None:
    """Refuse to listen beyond loopback while the shell has no sandbox."""
    backend = config.settings.table("shell").text("backend").lower()
    if backend in _UNSANDBOXED and not is_loopback(host):
        raise ConfigError(
            f"Not listening on {host} while the shell has no sandbox ([shell] backend = "
            f'"{backend}" in {config.path}). Choose a sandbox, or set host = "127.0.0.1".'
        )


def read_guard_settings(settings: Fields) -> GuardSettings:
    table, host = ServerTable.read(settings), address(settings)[0]
    hosts = [host_name(name.lower().rpartition("://")[2].strip("/")) for name in table.hosts]
    if not all(hosts) or any("*" in name for name in hosts):
        settings.refuse("hosts", 'a list of names, such as ["notes.example.org"]')
    origins = [origin.lower().rstrip("/") for origin in table.origins]
    if not all("://" in origin and "*" not in origin for origin in origins):
        settings.refuse("origins", 'a list of origins, such as ["https://chat.example.org"]')
    return GuardSettings(
        hosts=(host, *hosts),
        any_address=not is_loopback(host),
        origins=(*origins, *(OBSIDIAN_ORIGINS if settings.flag("cockpit") else ())),
        max_body_bytes=table.max_body_mb * 2**20,
        per_minute=table.requests_per_minute,
    )


def read_keys(services: Services, settings: Fields) -> list[Key]:
    """Return the gateway's own key, and each [gateways.NAME.keys.KEY].

    Such a key has the gateway's limits, unless it sets its own.
    """
    gateway = AccessTable.read(settings)
    tables: dict[str, AccessTable] = {
        name: KeyTable.read(table) for name, table in settings.tables("keys").items()
    }
    if gateway.key_env or not tables:
        tables[""] = gateway
    keys: list[Key] = []
    for name, table in tables.items():
        secret = strong_secret(services, table.source, "key_env", "" if name else "VAULTOS_API_KEY")
        if any(secret == key.secret for key in keys):
            raise ConfigError(f"{table.where} has the same key as another. Give each its own.")
        own = _profiles(table)
        uses = gateway if table.may is None else table
        keys.append(Key(name, secret, _profiles(gateway) if own is None else own, _uses(uses)))
    return keys


def strong_secret(services: Services, table: Fields, key: str, default: str = "") -> str:
    """Return the secret that a setting names. Refuse one that is short or not ASCII."""
    secret = Link(services, "", table).secret(key, default)
    if len(secret) < MIN_KEY_LENGTH or not secret.isascii():
        raise ConfigError(
            f"{table.where}: {table.text(key, default)} must hold {MIN_KEY_LENGTH} ASCII "
            "characters or more. `openssl rand -hex 24` makes a good one."
        )
    return secret


def _profiles(table: AccessTable) -> tuple[str, ...] | None:
    for name in map(str.lower, table.source.values):  # misspelt, it would mean every profile
        if name not in AccessTable.model_fields and get_close_matches(name, ["profiles"], 1, 0.75):
            raise ConfigError(f"{table.where}: '{name}' is no setting. Did you mean 'profiles'?")
    own, others = table.profile, table.profiles
    return (*filter(None, [own]), *(others or ())) if own or others is not None else None


def _uses(table: AccessTable) -> tuple[str, ...]:
    uses = USES if table.may is None else tuple(use.lower() for use in table.may)
    if not set(uses) <= set(USES):
        table.refuse("may", "a list of " + ", ".join(USES))
    return uses
