"""An [mcp.NAME] table of config.toml."""

import re
from typing import Literal

from pydantic import Field

from vaultos.schema import Table


class ServerSettings(Table):
    """An MCP server: either a `command` to start, or a `url` to connect to."""

    command: str = ""
    args: list[str] = Field([])
    env: dict[str, object] = Field({})
    # Not the working folder, which may be a vault: npx and python run code from there.
    cwd: str = "~"

    url: str = ""
    headers: dict[str, object] = Field({})
    transport: Literal["http", "sse"] = "http"

    timeout: float = Field(120, ge=0.1)  # seconds for a call
    connect_timeout: float = Field(60, ge=0.1)
    include: list[str] | None = None  # patterns of tool names, as are the next two
    exclude: list[str] = Field([])
    trust: bool | list[str] = False  # the tools that run without approval

    @property
    def may_sign_in(self) -> bool:
        """Whether OAuth applies: the server is remote, and the settings give no credentials."""
        has_password = re.match(r"\w+://[^/?#]*@", self.url)
        has_header = "authorization" in map(str.lower, self.headers)
        return bool(self.url) and not (has_password or has_header)


class OAuthSettings(Table):
    """An [mcp.NAME.oauth] table. Most servers need none."""

    scopes: list[str] | None = None  # in place of those that the server suggests
    port: int = Field(18976, ge=1, le=65535)  # on 127.0.0.1, to which the browser is sent back

    # For a service that takes only apps which were registered by hand.
    issuer: str = ""
    client_id: str = ""
    client_secret_env: str = ""
