"""`vaultos mcp` and `vaultos acp`: servers that another program starts and talks to by stdio."""

from importlib.util import find_spec
from typing import Annotated

import typer

from vaultos.cli.options import ProfileOption, VaultOption, open_vault
from vaultos.errors import MissingExtra


def mcp(
    profile: ProfileOption = None,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Offer only the tools that change nothing.")
    ] = False,
    vault_path: VaultOption = None,
) -> None:
    """Offer the note tools to an MCP client over stdio, under the default profile or --profile."""
    import asyncio
    from contextlib import closing

    from vaultos.gateway.mcp import build_server, serve_stdio
    from vaultos.index.connect import open_index

    vault, config = open_vault(vault_path)
    with closing(open_index(vault, config)) as index:
        asyncio.run(serve_stdio(build_server(vault, config, index, profile, read_only)))


def acp(
    profile: ProfileOption = None,
    model: Annotated[
        str | None, typer.Option("--model", help="provider/id, in place of the profile's.")
    ] = None,
    vault_path: VaultOption = None,
) -> None:
    """Be the agent of Zed or another Agent Client Protocol editor, over stdio."""
    if not find_spec("acp"):
        raise MissingExtra("Talking to an editor", "acp")
    import asyncio

    from vaultos.gateway.acp.door import serve_editor

    vault, config = open_vault(vault_path)
    asyncio.run(serve_editor(vault, config, profile, model))
