"""The [web] and [web.search] tables of config.toml."""

from typing import Literal

from pydantic import Field

from vaultos.schema import Table


class WebSettings(Table):
    """The bounds of a download. `tools.addresses` reads the table's `allow_private`."""

    timeout: float = Field(30, ge=0.1)  # seconds
    max_megabytes: float = Field(20, ge=0.01)


class SearchSettings(Table):
    """The search service to use, from [web.search]."""

    service: Literal["searxng", "brave", "tavily"] = Field(
        description="one of searxng, brave, tavily"
    )
    base_url: str = ""  # these two default to the service's own
    key_env: str = ""
