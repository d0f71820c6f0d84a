"""`vaultos acp`: the agent as a server that an editor starts and talks to by stdio."""

from importlib.util import find_spec
from typing import Annotated

import typer

from vaultos.cli.options import ProfileOption, VaultOption, open_vault
from vaultos.errors import MissingExtra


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
