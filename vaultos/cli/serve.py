"""`vaultos serve`, and its parts of `status`."""

import asyncio
import logging
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

from vaultos.cli.options import VaultOption, open_vault
from vaultos.cli.section import Section
from vaultos.cli.signals import stop_event
from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.gateway.serve.process import Instance
from vaultos.vault import paths
from vaultos.vault.settings import local_now, read_settings
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

_MOVED = (
    "The vault %s has moved to %s, and is served there. "
    "If a unit starts `serve`, run `vaultos service install` again."
)


def serve(root: VaultOption = None) -> None:
    """Run the gateways, the jobs and requests in notes, until stopped."""
    vault, config = open_vault(_wherever_it_is(root))
    instance = Instance(config, vault.root)
    with instance.held(), instance.logging():
        asyncio.run(_until_signalled(vault, config))
        log.info("Stopped.")


def _wherever_it_is(given: Path | None) -> Path | None:
    """A service unit names the old path, and nobody would read the error."""
    config = Config()
    root = config.find_vault(given, must_exist=False)
    if not (moved := config.vault_moved_from(root)):
        return given
    log.warning(_MOVED, root, moved)
    return moved


async def _until_signalled(vault: Vault, config: Config) -> None:
    stopped = asyncio.create_task(stop_event().wait())
    from vaultos.gateway.delivery import left_to_twins
    from vaultos.gateway.serve.relocation import next_place
    from vaultos.gateway.serve.supervisor import serving

    while True:
        config.vaults.note_use(vault.root)
        async with serving(vault, config):
            moved = asyncio.create_task(next_place(config, vault.root))
            for remark in left_to_twins(config, vault.root):
                log.warning("%s", remark)
            log.info("Serving %s. %s", vault.root, _home(vault, config))
            await asyncio.wait([stopped, moved], return_when=asyncio.FIRST_COMPLETED)
        if stopped.done():
            return
        log.warning(_MOVED, vault.root, moved.result())
        vault, config = open_vault(moved.result())


def serve_section(vault: Vault, config: Config) -> Section:
    instance = Instance(config, vault.root)
    card = instance.card()
    pid, started = card.get("pid"), card.get("started")
    fields = {"running": bool(card), "pid": pid, "started": started, "log": str(instance.log)}
    if not card:
        return Section(fields, ["Not running. `vaultos serve` starts it."])
    lines = [f"Running since {started}, process {pid}", _home(vault, config)]
    return Section(fields, [*lines, f"Log: {instance.log}"])


def gateways_section(vault: Vault, config: Config) -> Section:
    from vaultos.gateway.chat.inbox import Inbox
    from vaultos.gateway.delivery import gateways_of, left_to_twins
    from vaultos.gateway.outbox import Outbox
    from vaultos.runtime.store import State, Store

    rows: list[dict[str, Any]] = []
    with closing(Store(config, vault.root)) as store:
        errors = State(store, "errors").all()
        for name, table in gateways_of(config, vault).items():
            polled = State(store, "health").get(name, {}).get("polled", 0)
            error, outbox = errors.get(name), Outbox(store, name)
            row = {"name": name, "kind": table.text("kind"), "last_poll": _time(polled)}
            failure = error["text"] if error and error["at"] > polled else None
            counts = {"unhandled": Inbox(store, name).count(), "unsent": outbox.count("waiting")}
            refused = {"failed": outbox.count("failed"), "failed_because": outbox.last_error()}
            rows.append({**row, "error": failure, **counts, **refused})
    lines = [line for row in rows for line in _gateway_lines(row)]
    lines += left_to_twins(config, vault.root)
    for name, error in errors.items():
        if name.startswith("task:"):
            lines.append(f"The {name[5:]} task failed at {_time(error['at'])}: {error['text']}")
    return Section(rows, lines)


def spend_section(vault: Vault, config: Config) -> Section:
    from vaultos.providers.spend import Spend

    try:
        day = local_now(vault).date()
    except VaultosError:  # a mistake in Settings.md must not hide the rest of `status`
        day = datetime.now().date()
    spend = Spend(config, vault.root)
    used, cost = spend.total(day), spend.known_cost(day)
    fields = {"day": str(day), **vars(used), "known_cost_usd": cost}
    amount = f"${cost:,.2f}" + ", and some at unknown prices" * (used.cost_usd is None)
    line = f"Today: {amount}; {used.input_tokens:,} tokens in, {used.output_tokens:,} out"
    return Section(fields, [line])


def _gateway_lines(row: dict[str, Any]) -> list[str]:
    polled = f"last good poll {row['last_poll']}" if row["last_poll"] else "never reached"
    counts = "".join(f", {row[key]:,} {key}" for key in ("unhandled", "unsent") if row[key])
    lines = [f"{row['name']} ({row['kind']}): {polled}{counts}"]
    if row["error"]:
        lines.append(f"  Failing: {row['error']}")
    if row["failed"]:
        lines.append(f"  {row['failed']:,} could not be sent; the latest: {row['failed_because']}")
    return lines


def _home(vault: Vault, config: Config) -> str:
    try:
        home = read_settings(vault).text("home_device")
    except VaultosError as error:
        return f"Jobs and requests in notes wait: {error}"
    if home.casefold() == config.device.casefold():
        return "This is the home device: it runs jobs and answers requests in notes."
    if home:
        return f"Jobs and requests in notes are left to '{home}', the home_device in Settings.md."
    return f"Jobs and requests in notes need {paths.SETTINGS}, which `vaultos init` adds."


def _time(seconds: float) -> str | None:
    when = datetime.fromtimestamp(seconds).astimezone() if seconds else None
    return when.isoformat(timespec="seconds") if when else None
