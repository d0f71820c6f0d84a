"""Periodic maintenance in `serve`: pruning records, curating skills, claiming the home device."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

import schedule

from vaultos.errors import VaultosError
from vaultos.gateway.outbox import prune_files
from vaultos.gateway.services import Services
from vaultos.jobs.job import OWNER
from vaultos.jobs.runs import prune_runs
from vaultos.profiles.profile import default_profile
from vaultos.runtime.failures import explain
from vaultos.runtime.store import Store
from vaultos.skills.curator import curate_if_due
from vaultos.threads import uninterrupted
from vaultos.vault import edits, paths
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.settings import read_settings

log = logging.getLogger(__name__)

KEEP_DAYS = 30  # how long the ids of handled and sent messages are kept, to recognise duplicates
MAX_KEPT = 100_000


async def run_housekeeping(services: Services) -> None:
    """Run the hourly and the daily maintenance, at the start and then until cancelled."""

    def hourly() -> None:
        prune_queues(services.store)
        if claim_home(services):
            curate_if_due(services.vault, services.config)  # once a week

    def daily() -> None:
        if services.is_home():
            prune_runs(services.vault, datetime.now(UTC))

    due: list[Callable[[], None]] = [hourly, daily]
    timetable = schedule.Scheduler()
    timetable.every().hour.do(due.append, hourly)
    timetable.every().day.do(due.append, daily)
    while True:
        while due:
            try:
                await uninterrupted(due.pop(0))
            except Exception as error:
                log.warning("A chore failed: %s", explain(error))
        await asyncio.sleep(max(timetable.idle_seconds or 0, 1))
        timetable.run_pending()


def prune_queues(store: Store) -> None:
    """Delete old rows of the inbox and the outbox, except those that still wait."""
    before = time.time() - KEEP_DAYS * 24 * 3600
    for table, is_done in (("inbox", "body IS NULL"), ("outbox", "state != 'waiting'")):
        is_old = f"time < ? OR seq <= (SELECT max(seq) FROM {table}) - ?"
        store.run(f"DELETE FROM {table} WHERE {is_done} AND ({is_old})", before, MAX_KEPT)
    store.run("DELETE FROM sent WHERE seq <= (SELECT max(seq) FROM sent) - ?", 2 * MAX_KEPT)
    store.run("DELETE FROM cited WHERE seq <= (SELECT max(seq) FROM cited) - ?", MAX_KEPT)
    prune_files(store)


def claim_home(services: Services) -> bool:
    """Make this the `home_device` if Settings.md names none. Return whether it is that now."""
    vault, config = services.vault, services.config
    try:
        if vault.can_read(paths.SETTINGS) and not read_settings(vault).text("home_device"):
            Journal(vault, config).perform(
                lambda: edits.set_property(vault, paths.SETTINGS, "home_device", config.device),
                Turn("Claim the home device", "job"),
            )
        _warn_if_renamed(services)
        return services.is_home()
    except VaultosError as error:
        log.warning("Cannot tell whether this is the home device: %s", error)
        return False


def _warn_if_renamed(services: Services) -> None:
    """Tell the owner if the home device has a new name, since no job would ever run again.

    A Mac's host name can change with the network.
    """
    state, name = services.state("home"), services.config.device
    before, home = state.get("device", name), read_settings(services.vault).text("home_device")
    if name.casefold() != before.casefold() == home.casefold():
        text = (
            f"Jobs and requests in notes have stopped: this device was '{before}', and is now "
            f"named '{name}'. Put `device = \"{before}\"` at the top of its config.toml, "
            "or change `home_device` in Settings.md."
        )
        log.warning("%s", text)
        delivery = services.delivery(default_profile(services.vault))
        for target in delivery.expand(OWNER):
            with suppress(VaultosError):
                delivery.deliver(target, text, f"renamed:{time.time()}", outside=False)
                break
    state.set("device", name)
