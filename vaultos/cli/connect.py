"""`vaultos connect`, which sets a chat app up step by step."""

import sys
import time
from contextlib import closing
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from vaultos.cli.options import JsonOption, VaultOption, open_vault
from vaultos.cli.output import echo, echo_err, print_json, warn
from vaultos.errors import Conflict, UsageError

if TYPE_CHECKING:
    from vaultos.gateway.platforms.telegram.connect import Connected, Connection

app = typer.Typer(help="Set a chat app up, step by step.")

_HOW_TO_GET_A_TOKEN = (
    "In Telegram, open https://t.me/BotFather and send /newbot. "
    "It asks for a name, and answers with a token."
)


# Extra arguments are taken only to refuse them: typer's own error would print a token.
@app.command(context_settings={"allow_extra_args": True})
def telegram(
    context: typer.Context,
    mode: Annotated[
        Literal["capture", "chat"] | None,
        typer.Option(help="Save messages in the vault, or answer them. For a new bot: capture."),
    ] = None,
    profile: Annotated[str | None, typer.Option(help="The profile that the bot serves.")] = None,
    gateway: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which bot, to have several in one vault.")
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Your own Bot API server.")
    ] = None,
    delete_webhook: Annotated[
        bool, typer.Option("--delete-webhook", help="Take the bot from another program's webhook.")
    ] = False,
    wait: Annotated[
        int, typer.Option(metavar="SECONDS", min=0, max=3600, help="How long the link works.")
    ] = 600,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Connect a bot: check its token, pair you, and send a first message.

    The token is asked for, or read from standard input. Run this again to replace it.
    """
    from vaultos.gateway.platforms.telegram.connect import Choices, Connection, WebhookIsSet

    if context.args:
        raise UsageError(
            "This takes no argument: it asks for the token, or reads standard input. If you typed "
            "one here, your shell's history has it. Send /revoke to @BotFather for a new one."
        )
    vault, config = open_vault(vault_path)
    texts = (gateway or "", mode or "", profile or "", base_url or "")
    choices = Choices(*texts, delete_webhook, wait)
    connection = Connection(vault, config, choices)
    token = _read_token(connection.has_token)
    try:
        connected = _connect(connection, token)
    except WebhookIsSet as error:
        question = f"{error} Take the bot from it?"
        if not (sys.stdin.isatty() and typer.confirm(question, err=True)):
            raise Conflict(str(error), "Make another bot, or pass --delete-webhook.") from None
        choices = replace(choices, delete_webhook=True)
        connected = _connect(Connection(vault, config, choices), token)
    if as_json:
        print_json(asdict(connected))
        return
    for remark in connected.remarks:
        warn(remark)
    who = f"{connected.owner_name} ({connected.owner})" if connected.owner_name else connected.owner
    echo(f"@{connected.bot} is connected to {vault.root.name} in {connected.mode} mode, for {who}.")
    echo(f"Its settings are [gateways.{connected.gateway}] in {config.path}.")
    echo(f"Its token is in {config.env_path}.")
    if connected.serve_is_running:
        echo("`vaultos serve` is running, and takes it from here.")
    else:
        echo(
            "Next: the bot works only while `vaultos serve` runs for this vault. "
            "Run that, or `vaultos service install` to keep it running."
        )


def _read_token(has_stored: bool) -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline()
    echo_err(_HOW_TO_GET_A_TOKEN)
    prompt = "Token (it is not shown" + "; Enter keeps the stored one" * has_stored + ")"
    default = "" if has_stored else None
    return str(typer.prompt(prompt, default, hide_input=True, show_default=False, err=True))


def _connect(connection: "Connection", token: str) -> "Connected":
    from vaultos.gateway.platforms.telegram.connect import POLL_SECONDS

    with closing(connection):
        if connected := connection.begin(token):
            return connected
        echo_err(f"Open this link, and press Start:\n\n  {connection.link}\n")
        echo_err(f"Or send @{connection.bot} this message: /start {connection.code}")
        echo_err("Whoever does so becomes its owner. Waiting; Ctrl+C gives up, and stores nothing.")
        while not (connected := connection.poll()):
            time.sleep(POLL_SECONDS)
        return connected
