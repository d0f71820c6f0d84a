"""The profiles to which config.toml gives a plugin or an MCP server."""

from dataclasses import dataclass

from vaultos.fields import Fields
from vaultos.vault import paths


@dataclass(frozen=True)
class Audience:
    """Some profiles, or all of them. Ask with `name in audience`."""

    names: tuple[str, ...] | None = None

    @staticmethod
    def of(table: Fields, key: str = "profiles") -> "Audience":
        """Those that a table lists under `key`; all, if it has no such key."""
        names = table.names(key)
        return Audience(None if names is None else tuple(map(paths.fold, names)))

    def __contains__(self, profile: str) -> bool:
        return self.names is None or paths.fold(profile) in self.names


EVERYONE = Audience()
