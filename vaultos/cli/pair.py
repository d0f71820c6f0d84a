"""`vaultos pair`, which shows and changes who may use the gateways."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from vaultos.cli.options import JsonOption, VaultOption, open_vault
from vaultos.cli.output import echo, print_json
from vaultos.errors import NotFound, UsageError
from vaultos.gateway.delivery import gateways_of
from vaultos.gateway.messages import Chat
from vaultos.gateway.outbox import Outbox
from vaultos.gateway.people import People
from vaultos.runtime.store import Store

app = typer.Typer(help="Let people use a gateway, or stop them.")


@app.command("list")
def list_people(as_json: JsonOption = False, vault_path: VaultOption = None) -> None:
    """Show who is allowed, and who waits with a code."""
    rows: list[dict[str, Any]] = []
    owners: list[tuple[str, str]] = []
    with _open_gateways(vault_path) as (_, gateways):
        for gateway, people in gateways.items():
            found: list[tuple[str, str, str, str | None]]
            found = [(id, "", "listed", None) for id in people.listed()]
            found += [(id, name, "paired", None) for id, name in people.paired().items()]
            found += [(r.sender, r.name, "waiting", r.code) for r in people.requests()]
            keys, owner = ("gateway", "id", "name", "state", "code"), people.owner()
            rows += [dict(zip(keys, (gateway, *values), strict=True)) for values in found]
            owners.append((gateway, owner))
    if as_json:
        print_json(rows)
        return
    for row in rows:
        words = [row[key] for key in ("gateway", "state", "code", "id", "name")]
        echo("  ".join(filter(None, [*words, "(owner)" * ((row["gateway"], row["id"]) in owners)])))
    if not rows:
        echo("Nobody yet. While `vaultos serve` runs, a message to your bot gets a code.")


@app.command()
def approve(
    code: Annotated[str, typer.Argument(help="The code that the bot sent.")],
    vault_path: VaultOption = None,
) -> None:
    """Let in the person who was given this code."""
    with _open_gateways(vault_path) as (store, gateways):
        for gateway, people in gateways.items():
            for request in people.requests():
                if request.code == code.strip().upper():
                    people.approve(request)
                    welcome = "You are in. Send your message again, or /help."
                    Outbox(store, gateway).add(Chat(request.chat), welcome, f"in:{request.code}")
                    who = f"{request.name} ({request.sender})" if request.name else request.sender
                    echo(f"{who} may now use '{gateway}'.")
                    return
    raise NotFound(f"The code '{code}' is unknown, or has expired. A new message gets a new one.")


@app.command()
def revoke(
    person: Annotated[str, typer.Argument(metavar="ID", help="As `pair list` shows it.")],
    gateway: Annotated[str | None, typer.Option(help="Only on this gateway.")] = None,
    vault_path: VaultOption = None,
) -> None:
    """Take back a pairing. It holds from their next message."""
    with _open_gateways(vault_path) as (_, gateways):
        chosen = {name: people for name, people in gateways.items() if gateway in (None, name)}
        paired = [name for name, people in chosen.items() if person in people.paired()]
        for name in paired:
            chosen[name].revoke(person)
            echo(f"{person} is no longer paired with '{name}'.")
        if listed := [name for name, people in chosen.items() if person in people.listed()]:
            raise UsageError(f"{person} is in 'allow' of [gateways.{listed[0]}]. Remove it there.")
        if not paired:
            raise NotFound(f"'{person}' is not paired. `vaultos pair list` shows who is.")


@contextmanager
def _open_gateways(vault_path: Path | None) -> Iterator[tuple[Store, dict[str, People]]]:
    vault, config = open_vault(vault_path)
    with closing(Store(config, vault.root)) as store:
        tables = gateways_of(config, vault)
        yield store, {name: People(store, name, table) for name, table in tables.items()}
