"""The [shell] table of config.toml."""

from typing import Literal

from pydantic import Field

from vaultos.config import Config
from vaultos.schema import Table


class ShellSettings(Table):
    """Which back end runs commands, its options, and the time limits."""

    backend: Literal["bubblewrap", "docker", "podman", "ssh", "local"] = "bubblewrap"
    timeout: float = Field(120, ge=0.1)  # seconds, unless the model asks for another limit
    max_timeout: float | None = Field(None, ge=0.1)
    options: list[str] = Field([])  # further arguments for docker, podman or ssh
    image: str = "python:3-slim"
    folder: str = ""  # where a command starts, with ssh or local
    host: str = ""  # this and the rest are for ssh
    port: int = Field(0, ge=0)
    identity_file: str = ""
    known_hosts: str = ""

    def time_limit(self, wanted: float | None) -> float:
        """The seconds that a command may run for."""
        return min(wanted or self.timeout, self.max_timeout or max(self.timeout, 600))


def shell_settings(config: Config) -> ShellSettings:
    return ShellSettings.read(config.settings.table("shell"))
