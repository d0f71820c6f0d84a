"""What jobs need of the process that runs them. The gateway provides it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from vaultos.config import Config
from vaultos.index.types import Index
from vaultos.plugins.extensions import Extensions
from vaultos.runtime.store import State, Store
from vaultos.tools.tool import Destination
from vaultos.vault.vault import Vault


class Delivery(Protocol):
    """Sends one profile's messages to targets, such as `me` or `phone:CHAT`."""

    def expand(self, target: str) -> list[str]: ...

    def check(self, target: str) -> None: ...

    def allows_memory(self, target: str) -> bool: ...

    def owner_chats(self) -> Mapping[str, object]: ...

    def ask(self, text: str, key: str, buttons: Sequence[tuple[str, str]]) -> None: ...

    def profiles_in_reach(self) -> Mapping[str, str]: ...

    def hand_over(self, profile: str, request: str) -> None: ...

    def destinations(self, targets: Sequence[str]) -> list[Destination]: ...

    def deliver_file(self, target: str, path: str, name: str, data: bytes, key: str) -> None: ...

    def deliver(
        self,
        target: str,
        text: str,
        key: str,
        label: str,
        outside: bool,
        sources: Sequence[str],
        session: str,
    ) -> str: ...


# Makes the Delivery of a profile, given the chats in which the job was asked for.
DeliveryFactory = Callable[[str, Sequence[str]], Delivery]


class Services(Protocol):
    """The vault, index, plugins and database that one process shares among its runs."""

    @property
    def root(self) -> Path: ...

    @property
    def vault(self) -> Vault: ...

    @property
    def config(self) -> Config: ...

    @property
    def index(self) -> Index: ...

    @property
    def extensions(self) -> Extensions: ...

    @property
    def store(self) -> Store: ...

    def delivery(self, profile: str, asked_in: Sequence[str] = ()) -> Delivery: ...

    def state(self, name: str) -> State: ...

    def is_home(self) -> bool: ...
