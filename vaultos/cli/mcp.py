"""`vaultos mcp`: our own server over stdio, and signing in to other people's."""

import os
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from vaultos.cli.options import ProfileOption, VaultOption, open_vault
from vaultos.cli.output import echo, echo_err
from vaultos.config import Config
from vaultos.config.tokens import token_file
from vaultos.errors import NotFound, UsageError, VaultosError

if TYPE_CHECKING:
    from vaultos.tools.mcp.oauth import Account

app = typer.Typer(no_args_is_help=False, subcommand_metavar="")

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="The server in config.toml.")]


@app.callback(invoke_without_command=True)
def mcp(
    context: typer.Context,
    profile: ProfileOption = None,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Offer only the tools that change nothing.")
    ] = False,
    vault_path: VaultOption = None,
) -> None:
    """Offer the note tools to an MCP client over stdio, under the default profile or --profile."""
    if context.invoked_subcommand:
        return
    import asyncio

    from vaultos.gateway.mcp import build_server, serve_stdio
    from vaultos.index.connect import open_index

    vault, config = open_vault(vault_path)
    with closing(open_index(vault, config)) as index:
        asyncio.run(serve_stdio(build_server(vault, config, index, profile, read_only)))


@app.command()
def login(
    name: NameArgument,
    no_browser: Annotated[
        bool,
        typer.Option(
            "--no-browser", help="Use a browser elsewhere. Over SSH, that is the default."
        ),
    ] = False,
    scopes: Annotated[
        list[str] | None, typer.Option("--scope", help="Also ask for this right. Repeat for more.")
    ] = None,
    vault_path: VaultOption = None,
) -> None:
    """Sign in to a remote MCP server whose tools the agent uses."""
    ask = _ask_for_address if no_browser or not _has_browser() else None
    _account(name, Config()).sign_in(scopes or (), ask)
    echo(f"Signed in to {name}.")


@app.command()
def logout(name: NameArgument, vault_path: VaultOption = None) -> None:
    """Delete an MCP server's tokens from this device, and ask it to revoke them."""
    import asyncio

    config, is_revoked = Config(), False
    file = token_file(config.token_folder, name)
    if not file.exists():
        raise NotFound(f"You are not signed in to an MCP server '{name}'.")
    with suppress(VaultosError):  # the tokens may have outlived the server's settings
        is_revoked = asyncio.run(_account(name, config).auth.delete_tokens())
    file.unlink(missing_ok=True)
    advice = "" if is_revoked else " The tokens were not revoked: do that on the service's site."
    echo(f"Signed out of {name}.{advice}")


def _account(name: str, config: Config) -> "Account":
    from vaultos.tools.mcp.oauth import Account
    from vaultos.tools.mcp.settings import ServerSettings

    tables = config.settings.tables("mcp")
    if name not in tables:
        known = f" It has {', '.join(tables)}." if tables else ""
        raise NotFound(f"There is no [mcp.{name}] in {config.path}.{known}")
    settings = ServerSettings.read(tables[name])
    if not settings.may_sign_in:
        raise UsageError(
            f"{settings.where}: only a server with a 'url' and no Authorization header is "
            "signed in to."
        )
    return Account(name, settings, config)


def _has_browser() -> bool:
    import webbrowser

    try:
        return "SSH_CONNECTION" not in os.environ and bool(webbrowser.get())
    except webbrowser.Error:
        return False


def _ask_for_address(url: str) -> str:
    echo_err(
        f"Open this in a browser on any device, and sign in:\n\n{url}\n\n"
        "It ends on a page at 127.0.0.1 that does not load. Paste that page's address here:"
    )
    try:
        return input().strip()
    except EOFError:
        raise UsageError("No address was pasted, so you are not signed in.") from None
