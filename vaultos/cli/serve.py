"""The commands for processes that keep running: `serve`, `service`, `open` and `stop`.

Their sections of `status` are here too.
"""

import asyncio
import logging
import os
import signal
import socket
import sys
import webbrowser
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from threading import Thread
from typing import Annotated, Any

import typer

from vaultos import __version__
from vaultos.cli.options import VaultOption, open_vault
from vaultos.cli.output import StatusSection, echo, echo_err, warn
from vaultos.config import Config
from vaultos.errors import ConfigError, VaultosError
from vaultos.gateway.serve.process import ServeProcess, unit_for
from vaultos.index.service import control
from vaultos.vault import paths
from vaultos.vault.settings import local_now, read_settings
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

_MOVED = (
    "The vault %s has moved to %s, and is served there. "
    "If a unit starts `serve`, run `vaultos service install` again."
)

app = typer.Typer(help="Have systemd or launchd keep `serve` running.")

# A fixed port, since a browser keeps the theme and the microphone permission for each port.
DEFAULT_PORT = 8643


def cockpit_pid_files(vault: Vault, config: Config) -> list[Path]:
    return sorted(config.data_folder(vault.root).glob("open-*.json"))


def cockpit_process(vault: Vault, config: Config) -> ServeProcess:
    """This process, as one of the vault's cockpits."""
    return ServeProcess(config, vault.root, f"open-{os.getpid()}")


def stop_cockpits(vault: Vault, config: Config) -> bool:
    """Stop every cockpit of a vault, and return whether any was running."""
    stopped = False
    for pid_file in cockpit_pid_files(vault, config):
        stopped |= ServeProcess(config, vault.root, pid_file.stem).stop()
        pid_file.unlink(missing_ok=True)  # one that was killed leaves it behind
    return stopped


# For each background process, a function that stops it and returns whether it was running. The
# index service is last, as the others would start it again.
STOPPERS: dict[str, Callable[[Vault, Config], bool]] = {
    "serve": lambda vault, config: ServeProcess(config, vault.root).stop(),
    "the cockpit": stop_cockpits,
    "the index service": lambda vault, config: control.stop(vault.root, config),
}


def serve(vault_path: VaultOption = None) -> None:
    """Run the gateways, the jobs and requests in notes, until stopped."""
    vault, config = open_vault(_follow_move(vault_path))
    process = ServeProcess(config, vault.root)
    with process.locked(), process.logging():
        asyncio.run(_serve_until_stopped(vault, config))
        log.info("Stopped.")


def _follow_move(given: Path | None) -> Path | None:
    """The vault's new path if it has moved, else `given`.

    A service unit still names the old path, and nobody would see an error about that.
    """
    config = Config()
    root = config.find_vault(given, must_exist=False)
    if not (moved := config.vault_moved_from(root)):
        return given
    log.warning(_MOVED, root, moved)
    return moved


async def _serve_until_stopped(vault: Vault, config: Config) -> None:
    stopped = asyncio.create_task(stop_event().wait())
    from vaultos.gateway.delivery import skipped_gateway_warnings
    from vaultos.gateway.serve.relocation import wait_for_move
    from vaultos.gateway.serve.supervisor import serving

    while True:
        config.vaults.mark_used(vault.root)
        async with serving(vault, config):
            moved = asyncio.create_task(wait_for_move(config, vault.root))
            for remark in skipped_gateway_warnings(config, vault.root):
                log.warning("%s", remark)
            log.info("Serving %s. %s", vault.root, _home_device_status(vault, config))
            await asyncio.wait([stopped, moved], return_when=asyncio.FIRST_COMPLETED)
        if stopped.done():
            return
        log.warning(_MOVED, vault.root, moved.result())
        vault, config = open_vault(moved.result())


def serve_section(vault: Vault, config: Config) -> StatusSection:
    process = ServeProcess(config, vault.root)
    running = process.find_running()
    pid, started = running.get("pid"), running.get("started")
    fields = {"running": bool(running), "pid": pid, "started": started, "log": str(process.log)}
    if not running:
        return StatusSection(fields, ["Not running. `vaultos serve` starts it."])
    lines = [f"Running since {started}, process {pid}", _home_device_status(vault, config)]
    return StatusSection(fields, [*lines, f"Log: {process.log}"])


def gateways_section(vault: Vault, config: Config) -> StatusSection:
    from vaultos.gateway.chat.inbox import Inbox
    from vaultos.gateway.delivery import gateways_of, skipped_gateway_warnings
    from vaultos.gateway.outbox import Outbox
    from vaultos.runtime.store import State, Store

    rows: list[dict[str, Any]] = []
    with closing(Store(config, vault.root)) as store:
        errors = State(store, "errors").all()
        for name, table in gateways_of(config, vault).items():
            polled = State(store, "health").get(name, {}).get("polled", 0)
            error, outbox = errors.get(name), Outbox(store, name)
            row = {"name": name, "kind": table.text("kind"), "last_poll": _iso_time(polled)}
            failure = error["text"] if error and error["at"] > polled else None
            counts = {"unhandled": Inbox(store, name).count(), "unsent": outbox.count("waiting")}
            refused = {"failed": outbox.count("failed"), "failed_because": outbox.last_error()}
            rows.append({**row, "error": failure, **counts, **refused})
    lines = [line for row in rows for line in _gateway_lines(row)]
    lines += skipped_gateway_warnings(config, vault.root)
    for name, error in errors.items():
        if name.startswith("task:"):
            lines.append(f"The {name[5:]} task failed at {_iso_time(error['at'])}: {error['text']}")
    return StatusSection(rows, lines)


def spend_section(vault: Vault, config: Config) -> StatusSection:
    from vaultos.providers.spend import Spend

    try:
        day = local_now(vault).date()
    except VaultosError:  # a mistake in Settings.md must not hide the rest of `status`
        day = datetime.now().date()
    spend = Spend(config, vault.root)
    used, cost = spend.total(day), spend.known_cost(day)
    costs = {"known_cost_usd": cost, "estimated_cost_usd": spend.estimated_cost(day)}
    fields = {"day": str(day), **vars(used), **costs}
    amount = f"${cost:,.2f}" + ", and some at unknown prices" * (used.cost_usd is None)
    line = f"Today: {amount}; {used.input_tokens:,} tokens in, {used.output_tokens:,} out"
    return StatusSection(fields, [line])


def _gateway_lines(row: dict[str, Any]) -> list[str]:
    polled = f"last good poll {row['last_poll']}" if row["last_poll"] else "never reached"
    counts = "".join(f", {row[key]:,} {key}" for key in ("unhandled", "unsent") if row[key])
    lines = [f"{row['name']} ({row['kind']}): {polled}{counts}"]
    if row["error"]:
        lines.append(f"  Failing: {row['error']}")
    if row["failed"]:
        lines.append(f"  {row['failed']:,} could not be sent; the latest: {row['failed_because']}")
    return lines


def _home_device_status(vault: Vault, config: Config) -> str:
    try:
        home = read_settings(vault).text("home_device")
    except VaultosError as error:
        return f"Jobs and requests in notes wait: {error}"
    if home.casefold() == config.device.casefold():
        return "This is the home device: it runs jobs and answers requests in notes."
    if home:
        return f"Jobs and requests in notes are left to '{home}', the home_device in Settings.md."
    return f"Jobs and requests in notes need {paths.SETTINGS}, which `vaultos init` adds."


def _iso_time(seconds: float) -> str | None:
    when = datetime.fromtimestamp(seconds).astimezone() if seconds else None
    return when.isoformat(timespec="seconds") if when else None


def stop_event() -> asyncio.Event:
    """An event that Ctrl+C or SIGTERM sets. Windows has no `loop.add_signal_handler`."""
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))
    return stopping


@app.command()
def install(
    only_print: Annotated[
        bool, typer.Option("--print", help="Show the unit, and write nothing.")
    ] = False,
    vault_path: VaultOption = None,
) -> None:
    """Write a unit for this vault, and show how to start it."""
    vault, config = open_vault(vault_path)
    unit = unit_for(config, vault.root)
    if only_print:
        print(unit.text, end="")
        return
    if unit.path.exists() and unit.path.read_bytes() != unit.text.encode():
        kept = unit.path.replace(unit.path.with_name(f"{unit.path.name}.old"))
        warn(f"The unit that was there is kept as {kept}.")
    unit.path.parent.mkdir(parents=True, exist_ok=True)
    unit.path.write_bytes(unit.text.encode())
    echo(f"Wrote {unit.path}. To start it now and from now on:\n\n{unit.start}")
    echo_err(f"\nIt does not see your shell's variables. Put keys and tokens in {config.env_path}.")


@app.command()
def uninstall(vault_path: VaultOption = None) -> None:
    """Remove this vault's unit."""
    vault, config = open_vault(vault_path)
    unit = unit_for(config, vault.root)
    if not unit.path.exists():
        echo("No unit is installed for this vault.")
        return
    unit.path.unlink()
    (unit.path.parent / "default.target.wants" / unit.path.name).unlink(missing_ok=True)
    echo(f"Removed {unit.path}. If it is running, end it with:\n\n{unit.end}")


# `vaultos open`


def open_cockpit(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help=f"Default: {DEFAULT_PORT}, or any if that is taken."),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
    vault_path: VaultOption = None,
) -> None:
    """Open the cockpit in your browser: chat, voice, search, proposals, jobs and memory."""
    vault, config = open_vault(vault_path)
    with (
        listen_on_loopback(port, DEFAULT_PORT) as listener,
        cockpit_process(vault, config).pid_file(),
    ):
        asyncio.run(_serve_cockpit(vault, config, listener, browser))


def listen_on_loopback(port: int | None, preferred: int) -> socket.socket:
    """Listen on `port`. Without one, on `preferred`, or on any if that is taken."""
    from vaultos.gateway.http.server import listen

    if port is None:
        with suppress(ConfigError):
            return listen("127.0.0.1", preferred)
    return listen("127.0.0.1", port or 0)


async def _serve_cockpit(
    vault: Vault, config: Config, listener: socket.socket, browser: bool
) -> None:
    from vaultos.gateway.cockpit.local import serving_cockpit

    stopping = stop_event()
    async with serving_cockpit(vault, config, listener) as login:
        await asyncio.to_thread(publish_cockpit, vault, config, login.url, login.secret)

        def print_address() -> None:
            with suppress(OSError):  # stdout has been closed
                print(login.ticket_url(when_used=print_address), flush=True)

        echo_err(f"The cockpit of {vault.root.name} runs until you press Ctrl+C.")
        echo_err("An address works once, and then the next appears here.")
        print_address()
        if browser and _has_display():
            Thread(target=webbrowser.open, args=(login.ticket_url(),), daemon=True).start()
        await stopping.wait()


def publish_cockpit(vault: Vault, config: Config, url: str, key: str) -> None:
    """Put the address and key in this cockpit's pid file, for `vaultos obsidian serve` to find."""
    cockpit_process(vault, config).add(url=url, key=key, version=__version__)


def _has_display() -> bool:
    """Whether a graphical browser can open. A text browser would take over the terminal."""
    names = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, names))


def stop(vault_path: VaultOption = None) -> None:
    """End this vault's background processes."""
    config = Config()
    vault = Vault(config.find_vault(vault_path, must_exist=False))  # its drive may be gone
    stopped = [name for name, stopper in STOPPERS.items() if stopper(vault, config)]
    if not stopped:
        config.find_vault(vault_path)  # raises if the path was mistyped
    echo(f"Stopped {' and '.join(stopped)}." if stopped else "Nothing was running.")
