"""An [mcp.NAME] table of config.toml."""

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
