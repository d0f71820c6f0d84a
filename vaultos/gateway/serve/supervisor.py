"""Runs every gateway and background task of one vault, and restarts any that fails."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from vaultos.config import Config
from vaultos.errors import ConfigError, VaultosError
from vaultos.gateway import kinds
from vaultos.gateway.adapter import Adapter, Gateway, Link
from vaultos.gateway.backoff import retry_delay
from vaultos.gateway.chat.router import Router
from vaultos.gateway.delivery import gateways_of, start_requests
from vaultos.gateway.serve.housekeeping import claim_home, run_housekeeping
from vaultos.gateway.services import Services, open_services
from vaultos.plugins.extensions import Extensions
from vaultos.runtime.failures import explain
from vaultos.runtime.store import State
from vaultos.threads import allow_many_threads
from vaultos.vault.recovery import check_usable
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

START_REQUEST_SECONDS = 2.0  # how often to look for them

_STEADY_SECONDS = 60  # after running this long, the next restart is quick again
_CLOSING_SECONDS = 10


class Supervisor:
    """Runs gateways and tasks, and keeps each chat gateway's Router across its restarts."""

    def __init__(self, services: Services) -> None:
        self.services = services
        self.routers: dict[str, Router] = {}
        self._connected: dict[str, asyncio.Event] = {}
        self._errors = State(services.store, "errors")
        self._start_requests = start_requests(services.store)
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def workers(self, with_tasks: bool) -> dict[str, Callable[[], Awaitable[None]]]:
        """Return a function to run for each gateway and task, and clear the last run's errors."""
        for name in self._start_requests.all():  # first, or one that comes now would be lost
            self._start_requests.delete(name)
        workers: dict[str, Callable[[], Awaitable[None]]] = {
            name: partial(self._run_gateway, name)
            for name in gateways_of(self.services.config, self.services.vault)
        }
        workers["task:gateways"] = self._follow_start_requests
        if with_tasks:
            workers |= {f"task:{name}": partial(self._run_task, name) for name in kinds.TASKS}
            workers["task:housekeeping"] = partial(run_housekeeping, self.services)
        for name in self._errors.all():
            self._errors.delete(name)
        return workers

    def start(self, name: str, run: Callable[[], Awaitable[None]]) -> None:
        self._tasks[name] = asyncio.create_task(self.supervise(name, run))

    async def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        await asyncio.gather(*(router.close() for router in self.routers.values()))

    async def _follow_start_requests(self) -> None:
        """Start, or start anew, each gateway that another process has just set up."""
        while True:
            await asyncio.sleep(START_REQUEST_SECONDS)
            for name in self._start_requests.all():
                self._start_requests.delete(name)
                if running := self._tasks.get(name):
                    running.cancel()
                    await asyncio.wait([running])
                self._errors.delete(name)
                self.start(name, partial(self._run_gateway, name))

    async def supervise(self, name: str, run: Callable[[], Awaitable[None]]) -> None:
        """Call `run` until cancelled. Whenever it ends, record why and restart it after a delay."""
        failures, task = 0, asyncio.current_task()
        while True:
            started, error = time.monotonic(), None
            try:
                await run()
            except (Exception, SystemExit) as raised:  # uvicorn exits if its port is taken
                error = raised
            if task and task.cancelling():  # it swallowed the cancellation
                return
            failures = 1 if time.monotonic() - started > _STEADY_SECONDS else failures + 1
            cause, pause = explain(error) if error else "It ended.", retry_delay(error, failures)
            log.warning("%s: %s Starting it again in %.0f s.", name, cause, pause)
            try:
                self._errors.set(
                    name,
                    {"text": self.services.config.secrets.redact_log(cause), "at": time.time()},
                )
            except VaultosError as problem:
                log.warning("%s", problem)
            await asyncio.sleep(pause)

    async def _run_task(self, name: str) -> None:
        task = await asyncio.to_thread(kinds.load, kinds.TASKS[name])
        await task(self.services)

    async def _run_gateway(self, name: str) -> None:
        services = self.services
        settings = gateways_of(services.config, services.vault).get(name)
        if not settings:
            raise ConfigError(f"{services.config.path} no longer has this gateway.")
        kind = settings.text("kind").lower()
        factory = await asyncio.to_thread(
            kinds.factory_of, kind, services.extensions, settings.where
        )
        link = Link(services, name, settings)
        link.connected = self._connected.setdefault(name, link.connected)
        gateway = factory(link)
        if not isinstance(gateway, Gateway):
            raise ConfigError(f"{settings.where}: this kind's factory must return a Gateway.")
        try:
            if isinstance(gateway, Adapter):
                self._attach(gateway)
            log.info("%s: starting.", name)
            await gateway.run()
        finally:
            link.connected.clear()
            async with asyncio.timeout(2 * _CLOSING_SECONDS):
                router, deadline = self.routers.get(name), time.monotonic() + _CLOSING_SECONDS / 2
                # Let calls finish: a message that is cut off on its way would be sent again.
                while router and router.channel.calls_in_flight and time.monotonic() < deadline:
                    await asyncio.sleep(0.02)
                await gateway.close()

    def _attach(self, adapter: Adapter) -> None:
        """Connect a new adapter to its gateway's Router, which is made the first time."""
        link = adapter.link
        link.settings.choice("mode", ("chat", "capture"), "chat")
        if link.name not in self.routers:
            self.routers[link.name] = Router(adapter)
        link.receiver = router = self.routers[link.name]
        router.channel.adapter = adapter
        router.channel.outbox.record_file_limit(adapter.file_limit)
        router.channel.people.record_first_paired()
        # Raises now, and not at the first message, if `allow` is wrong.
        router.channel.people.listed()


@asynccontextmanager
async def serving(
    vault: Vault, config: Config, extensions: Extensions | None = None, with_tasks: bool = True
) -> AsyncIterator[Supervisor]:
    """Run everything while this is open. The caller makes sure that only one `serve` runs."""
    allow_many_threads()
    check_usable(vault, config)
    with open_services(vault, config, extensions) as services:
        supervisor = Supervisor(services)
        workers = supervisor.workers(with_tasks)
        if with_tasks:
            claim_home(services)
        for name, run in workers.items():
            supervisor.start(name, run)
        try:
            yield supervisor
        finally:
            await supervisor.stop()
