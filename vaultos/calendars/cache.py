"""Keeps a day's events for a page that is drawn again and again, and never waits long for them."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import date
from functools import partial

from vaultos.calendars.reading import (
    Events,
    Source,
    is_calendar,
    merge_calendars,
    read_files,
    read_remote,
)
from vaultos.calendars.settings import calendars_of
from vaultos.config import Config
from vaultos.errors import describe
from vaultos.profiles.profile import Profile
from vaultos.vault.settings import local_zone
from vaultos.vault.syntax.ical import Calendar
from vaultos.vault.tasks.days import Span
from vaultos.vault.vault import Vault

FRESH_SECONDS = 300
WAIT_SECONDS = 0.5

_FILES = Source("in the vault")

Calendars = list[tuple[Source, Calendar]]


@dataclass
class _Read:
    """One read of a calendar, which may be under way."""

    version: object  # of all that the result depends on
    day: date
    task: asyncio.Task[Calendars]
    earlier: Calendars  # shown until it ends
    began: float = field(default_factory=lambda: time.monotonic())

    @property
    def calendars(self) -> Calendars:
        return self.task.result() if self.task.done() else self.earlier

    @property
    def is_old(self) -> bool:
        return time.monotonic() - self.began > FRESH_SECONDS


class CalendarCache:
    """Reads each calendar in a task of its own: again when it is old, or its settings change."""

    def __init__(self) -> None:
        self._reads: dict[tuple[str, Source], _Read] = {}  # by profile and calendar
        self._tasks: set[asyncio.Task[Calendars]] = set()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def events(
        self, vault: Vault, config: Config, profile: Profile, day: date, refresh: bool = False
    ) -> tuple[Events, list[Source]]:
        """Return the events that are known by now, and the calendars that are still being read."""
        span, tables = Span(day, day), calendars_of(config, profile)
        zone, files = await asyncio.to_thread(lambda: (str(local_zone(vault)), _files(vault)))
        wanted: dict[Source, tuple[object, Callable[[], Awaitable[Calendars]]]] = {
            Source(name): (table.values, partial(read_remote, vault, config, name, table, span))
            for name, table in tables.items()
        }
        if files:
            wanted[_FILES] = files, partial(read_files, vault, span)
        reads = {}
        for source, (settings, reader) in wanted.items():
            old, version = self._reads.get((profile.name, source)), (day, zone, settings)
            if old and old.version == version and not (old.task.done() and (refresh or old.is_old)):
                reads[source] = old
            else:
                earlier = old.calendars if old and old.day == day else []
                read = _Read(version, day, self._start(source, reader), earlier)
                reads[source] = self._reads[profile.name, source] = read
        if reads:
            await asyncio.wait([read.task for read in reads.values()], timeout=WAIT_SECONDS)
        pending = [source for source, read in reads.items() if not read.task.done()]
        known = [
            (source, calendar)
            for read in reads.values()
            for source, calendar in read.calendars
            if not source.is_file or source.name in files  # it may have been hidden since
        ]
        events = await asyncio.to_thread(merge_calendars, known, config, profile)
        events.has_calendar = bool(wanted)
        return events, pending

    def _start(
        self, source: Source, reader: Callable[[], Awaitable[Calendars]]
    ) -> asyncio.Task[Calendars]:
        async def read() -> Calendars:
            try:
                return await reader()
            except Exception as error:  # one calendar must not hide the others
                return [(source, Calendar(problems=[f"Not read: {describe(error)}"]))]

        self._tasks.add(task := asyncio.create_task(read()))
        task.add_done_callback(self._tasks.discard)
        return task


def _files(vault: Vault) -> dict[str, object]:
    """Each calendar file that the profile may read, with what changes when the file does."""
    listing = vault.scan()
    found = {path: info for path, info in listing.files.items() if is_calendar(path)}
    away = filter(is_calendar, [*listing.unreadable, *listing.evicted])
    return {**dict.fromkeys(away), **{p: info for p, info in found.items() if vault.can_read(p)}}
