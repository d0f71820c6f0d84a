"""The services that one process shares among its gateways and background tasks."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vaultos.config import Config
from vaultos.gateway.delivery import Delivery
from vaultos.index.connect import open_index
from vaultos.index.types import Index
from vaultos.plugins.extensions import Extensions
from vaultos.plugins.loader import load_plugins
from vaultos.runtime.agent import Agent
from vaultos.runtime.store import State, Store
from vaultos.vault.mount import tied_to
from vaultos.vault.settings import read_settings
from vaultos.vault.vault import Vault


@dataclass(frozen=True)
class Services:
    """One vault's shared index, plugins and database, and a factory for agents that use them."""

    root: Path
    home: Path | None  # as `Config.home`
    index: Index  # its calls block: run them in a thread
    extensions: Extensions
    store: Store

    @property
    def vault(self) -> Vault:
        """The vault with no scope, and with Obsidian's settings as they are now."""
        return Vault(self.root)

    @property
    def config(self) -> Config:
        """The configuration, as config.toml and .env are now."""
        return Config(self.home)

    def agent(self, profile: str | None, door: str, **options: Any) -> Agent:
        """Make an Agent on the shared index and plugins. Close it after use.

        `options` are passed to Agent. Give `typed=False` if no person types its messages, as in a
        job.
        """
        shared = {"config": self.config, "index": self.index, "extensions": self.extensions}
        return Agent(self.root, profile=profile, door=door, **{**shared, **options})

    def delivery(self, profile: str, asked_in: Sequence[str] = ()) -> Delivery:
        return Delivery(self.vault, self.config, profile, asked_in)

    def state(self, name: str) -> State:
        """Return the small key-value store of the background task with this name."""
        return State(self.store, f"task:{name}")

    def is_home(self) -> bool:
        """Whether Settings.md names this device as `home_device`, now."""
        named = read_settings(self.vault).text("home_device")
        return named.casefold() == self.config.device.casefold()


@contextmanager
def open_services(
    vault: Vault, config: Config, extensions: Extensions | None = None
) -> Iterator[Services]:
    """Open a vault's services. Without `extensions`, load the device's plugins."""
    extensions = extensions or load_plugins(config, vault.root)
    with (
        tied_to(vault.root, config),
        closing(Store(config, vault.root)) as store,
        closing(open_index(vault, config)) as index,
    ):
        yield Services(vault.root, config.home, index, extensions, store)
