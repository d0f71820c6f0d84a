"""Checks of the gateways. Each is constructed as `serve` would, but is never run."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from vaultos.config import Config
from vaultos.doctor.checks import Setup, attempt, counted
from vaultos.doctor.device import misspelt
from vaultos.fields import Fields, fold_key
from vaultos.findings import Finding, ok, warning
from vaultos.gateway import kinds
from vaultos.gateway.adapter import Adapter, Gateway, Link
from vaultos.gateway.chat.inbox import Inbox
from vaultos.gateway.delivery import gateways_of, skipped_gateway_warnings
from vaultos.gateway.outbox import Outbox
from vaultos.gateway.people import People
from vaultos.gateway.serve.process import ServeProcess
from vaultos.gateway.services import Services
from vaultos.index.connect import open_index
from vaultos.profiles.profile import load_profile
from vaultos.runtime.store import State, Store

_STUCK_SECONDS = 600
_COMMON_KEYS = (
    *("kind", "allow", "mode", "profile", "profiles", "pairing", "approval_seconds"),
    *("vault", "enabled", "send_only", "owner", "memory_groups"),
)


@dataclass(frozen=True)
class _ScratchServices(Services):
    """Services that use the scratch data folder."""

    scratch_config: Config

    @property
    def config(self) -> Config:
        return self.scratch_config


class _RecordingFields(Fields):
    """Fields that record which keys are asked for, to learn which ones a kind of gateway has."""

    def __init__(self, table: Fields) -> None:
        super().__init__(table.values, table.where)
        self.asked = set(_COMMON_KEYS)

    def get(self, key: str) -> object:
        self.asked.add(fold_key(key))
        return super().get(key)


def gateways(setup: Setup) -> Iterator[Finding]:
    vault, config = setup.vault, setup.config
    tables, serve = gateways_of(config, vault), ServeProcess(setup.real_config, vault.root)
    runs = bool(serve.find_running())
    yield from map(warning, skipped_gateway_warnings(setup.real_config, vault.root))
    if not tables:
        yield ok("None is set up for this vault.")
    elif not runs:
        yield warning("`serve` is not running, so no gateway answers.", "Start `vaultos serve`.")
    index = open_index(vault, config, service=False)
    with closing(Store(config, vault.root)) as store, closing(index):
        services = _ScratchServices(vault.root, config.home, index, setup.extensions, store, config)
        for name, table in tables.items():
            recording = _RecordingFields(table)
            found = attempt(partial(_construct, Link(services, name, recording)), name)
            yield from found
            yield from misspelt(table.values, recording.asked, f"[gateways.{name}]")
            if all(each.status != "failure" for each in found):
                yield from attempt(partial(_health, store, name, runs, serve), name)
        for name, error in State(store, "errors").all().items():
            if name.startswith("task:"):
                message = f"The {name[5:]} task failed at {_time(error['at'])}: {error['text']}"
                yield warning(message, f"See {serve.log}.")


def _construct(link: Link) -> Iterator[Finding]:
    settings, services = link.settings, link.hub
    kind = settings.text("kind").lower()

    async def make() -> Gateway:  # a constructor may need a running loop
        gateway: Gateway = kinds.factory_of(kind, services.extensions, settings.where)(link)
        await gateway.close()
        return gateway

    gateway = asyncio.run(make())
    for name in (link.profile, *(settings.texts("profiles") or ())):
        load_profile(services.vault, services.config, name)
    if isinstance(gateway, Adapter) and not (kind in kinds.SEND_ONLY or settings.flag("send_only")):
        settings.choice("mode", ("chat", "capture"), "chat")
        people = People(services.store, link.name, settings, gateway.canonical)
        if people.allowed() and not people.owner():
            fix = "Set its 'owner' to your id, as `vaultos pair list` shows it."
            yield warning("Its owner is not allowed on it, so jobs cannot report there.", fix)
        elif not people.allowed():
            pair = ", or write to it and run `vaultos pair approve CODE`" * gateway.offers_pairing
            yield warning("Nobody may use it.", f"Add yourself to its 'allow'{pair}.")
    yield ok(f"Its {kind} settings and secrets are in order.")


def _health(store: Store, name: str, runs: bool, serve: ServeProcess) -> Iterator[Finding]:
    """Report the gateway's last poll, its last error, and messages that are stuck."""
    polled = State(store, "health").get(name, {}).get("polled", 0)
    error, outbox = State(store, "errors").get(name), Outbox(store, name)
    if error and error["at"] > polled:
        message = f"It failed at {_time(error['at'])}: {error['text']}"
        fix = f"See {serve.log}." if runs else "Start `vaultos serve` to try again."
        yield Finding("failure" if runs else "warning", message, fix)
    elif polled:
        yield ok(f"Its last good poll was at {_time(polled)}.")
    elif runs:
        yield warning("It has never connected.", f"If it is new, restart `serve`. See {serve.log}.")
    waiting = Inbox(store, name).waiting()
    if stuck := sum(time.time() - item.received > _STUCK_SECONDS for item in waiting):
        message = (
            f"{counted(stuck, 'message')} came a while ago, and must still be saved or answered."
        )
        yield warning(message, f"See {serve.log}." if runs else "Start `vaultos serve`.")
    if failed := outbox.count("failed"):
        message = (
            f"{counted(failed, 'message')} could not be sent; the latest: {outbox.last_error()}"
        )
        yield warning(
            message, "Check that the chat still exists, and that the bot may write there."
        )


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}"
