"""`vaultos obsidian`: installing the Obsidian plugin, and the process that the plugin starts."""

import asyncio
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

from vaultos import __version__
from vaultos.cli.options import JsonOption, VaultOption, open_vault
from vaultos.cli.output import echo, print_json, warn
from vaultos.cli.serve import (
    cockpit_pid_files,
    cockpit_process,
    listen_on_loopback,
    publish_cockpit,
    stop_event,
)
from vaultos.config import Config
from vaultos.config.files import write_durably
from vaultos.config.folders import make_private_folder
from vaultos.config.pid_file import PidFile
from vaultos.errors import UsageError
from vaultos.vault.vault import Vault

app = typer.Typer(help="Use vaultos inside Obsidian.")

FILES = ("main.js", "styles.css", "manifest.json")  # Obsidian sees a plugin once it has the last
DEFAULT_PORT = 8644  # not that of `open`, for which a browser keeps its permissions

_PACKAGE = Path(__file__).parent.parent
# What a program that is started from the desktop may lack. Secrets belong in .env.
_VARIABLES = ("PATH", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME")
_POLL_SECONDS = 0.5


@app.command()
def install(as_json: JsonOption = False, vault_path: VaultOption = None) -> None:
    """Put the plugin in the vault, or upgrade it. You then enable it in Obsidian."""
    vault, config = open_vault(vault_path)
    folder = vault.obsidian.folder / "plugins" / "vaultos"
    was_installed = (folder / "manifest.json").exists()
    _copy_plugin(folder)
    _record_program(config)
    if config.home:
        warn(f"Obsidian may not see VAULTOS_HOME. Give {config.home} in the plugin's settings.")
    if as_json:
        print_json({"folder": str(folder), "version": __version__, "upgraded": was_installed})
    elif was_installed:
        echo(f"The plugin in {folder} is now version {__version__}.")
        echo("To load it, restart Obsidian. It is enabled under Settings > Community plugins.")
    else:
        echo(f"Installed the plugin in {folder}. To enable it, in Obsidian:\n")
        echo("1. Open Settings > Community plugins, and turn them on if they are off.")
        echo("2. Reload the list of installed plugins, and switch on vaultos.")
        echo('3. Run the command "vaultos: Open chat".')


def _copy_plugin(folder: Path) -> None:
    # A wheel has it inside the package, and a checkout beside it.
    inside, beside = _PACKAGE / "obsidian-plugin", _PACKAGE.parent / "obsidian-plugin"
    source = inside if inside.is_dir() else beside
    folder.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        file, data = folder / name, (source / name).read_bytes()
        if not file.is_file() or file.read_bytes() != data:
            write_durably(file, data)
            file.chmod(folder.stat().st_mode & 0o666)  # a sync service may run as another user


def _record_program(config: Config) -> None:
    """Tell the plugin how to run this very installation. It is on the device, so cannot sync."""
    variables = {name: os.environ[name] for name in _VARIABLES if os.environ.get(name)}
    record = {"command": [sys.executable, "-P", "-m", "vaultos"], "env": variables}
    folder = make_private_folder(_record_folder(config))
    write_durably(folder / "obsidian.json", json.dumps(record).encode())


def _record_folder(config: Config) -> Path:
    """The config folder as it is without XDG_CONFIG_HOME, which Obsidian may not see."""
    if config.home or sys.platform == "win32":
        return config.folder
    standard = "Library/Application Support" if sys.platform == "darwin" else ".config"
    return Path.home() / standard / "vaultos"


@app.command()
def serve(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port to try first.")
    ] = DEFAULT_PORT,
    vault_path: VaultOption = None,
) -> None:
    """Find or run a cockpit for the plugin, which starts this itself. It ends with its stdin."""
    if sys.stdout.isatty():
        raise UsageError("The plugin runs this, and it prints a key. Use `vaultos open` instead.")
    vault, config = open_vault(vault_path)
    with cockpit_process(vault, config).pid_file():
        asyncio.run(_serve_plugin(vault, config, port))


async def _serve_plugin(vault: Vault, config: Config, port: int) -> None:
    """Announce a cockpit that runs already, for as long as it does. Then run one, on its port."""
    stopping, loop = stop_event(), asyncio.get_running_loop()
    _when_stdin_closes(lambda: loop.call_soon_threadsafe(stopping.set))
    if found := await asyncio.to_thread(_find_cockpit, vault, config):
        other, running = found
        _announce(running["url"], running["key"])
        port = urlsplit(running["url"]).port
        while not stopping.is_set() and await asyncio.to_thread(other.find_running) == running:
            await asyncio.sleep(_POLL_SECONDS)
        _announce("", "")
    if stopping.is_set():
        return
    from vaultos.gateway.cockpit.local import serving_cockpit

    with listen_on_loopback(None, port) as listener:
        async with serving_cockpit(vault, config, listener) as login:
            await asyncio.to_thread(publish_cockpit, vault, config, login.url, login.secret)
            _announce(login.url, login.secret)
            await stopping.wait()


def _find_cockpit(vault: Vault, config: Config) -> tuple[PidFile, dict[str, Any]] | None:
    for file in cockpit_pid_files(vault, config):
        other = PidFile(config, vault.root, file.stem)
        if (running := other.find_running()).get("version") == __version__:
            return other, running
    return None


def _announce(url: str, key: str) -> None:
    """Tell the plugin where the cockpit is. An empty address means that another will follow."""
    with suppress(OSError):  # Obsidian has gone
        os.write(1, f"\n{json.dumps({'url': url, 'key': key})}\n".encode())


def _when_stdin_closes(work: Callable[[], object]) -> None:
    """The system closes the pipe when Obsidian ends, even in a crash."""
    # Moved aside, as on Windows a pending read blocks whatever else touches stdin.
    pipe = os.dup(0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)

    def wait() -> None:
        with suppress(OSError):
            while os.read(pipe, 4096):
                pass
        with suppress(RuntimeError):  # the loop has ended
            work()

    Thread(target=wait, daemon=True).start()
