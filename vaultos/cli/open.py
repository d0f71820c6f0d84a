"""`vaultos open`."""

import asyncio
import os
import socket
import sys
import webbrowser
from contextlib import suppress
from threading import Thread
from typing import Annotated

import typer

from vaultos.cli.options import VaultOption, open_vault
from vaultos.cli.output import tell
from vaultos.cli.signals import stop_event
from vaultos.config import Config
from vaultos.errors import ConfigError
from vaultos.vault.vault import Vault

# A browser keeps the theme and its leave to use the microphone by port.
USUAL_PORT = 8643


def open_cockpit(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help=f"Default: {USUAL_PORT}, or any if that is taken."),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
    root: VaultOption = None,
) -> None:
    """Open the cockpit in your browser: chat, voice, search, proposals, jobs and memory."""
    from vaultos.gateway.serve.process import Instance

    vault, config = open_vault(root)
    with _listen(port) as listener, Instance(config, vault.root, f"open-{os.getpid()}").announced():
        asyncio.run(_until_signalled(vault, config, listener, browser))


def stop_cockpits(vault: Vault, config: Config) -> bool:
    """Whether any was running. A vault may have several, each with its own card."""
    from vaultos.gateway.serve.process import Instance

    stopped = False
    for card in list(config.data_folder(vault.root).glob("open-*.json")):
        stopped |= Instance(config, vault.root, card.stem).stop()
        card.unlink(missing_ok=True)  # one that was killed leaves it behind
    return stopped


def _listen(port: int | None) -> socket.socket:
    from vaultos.gateway.http.server import listen

    if port is None:
        with suppress(ConfigError):
            return listen("127.0.0.1", USUAL_PORT)
    return listen("127.0.0.1", port or 0)


async def _until_signalled(
    vault: Vault, config: Config, listener: socket.socket, browser: bool
) -> None:
    from vaultos.gateway.cockpit.local import serving_cockpit

    stopping = stop_event()
    async with serving_cockpit(vault, config, listener) as entrance:

        def offer() -> None:
            with suppress(OSError):  # nobody reads any more
                print(entrance.address(when_used=offer), flush=True)

        tell(f"The cockpit of {vault.root.name} runs until you press Ctrl+C.")
        tell("An address works once, and then the next appears here.")
        offer()
        if browser and _has_screen():
            Thread(target=webbrowser.open, args=(entrance.address(),), daemon=True).start()
        await stopping.wait()


def _has_screen() -> bool:
    """Without one, a text browser would take over the terminal."""
    names = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, names))
