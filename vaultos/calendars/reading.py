"""The events of a span of days, from every calendar that a reader may see."""

import asyncio
import pickle
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from itertools import chain
from typing import Any, NamedTuple

from vaultos.calendars.expand import Request
from vaultos.calendars.settings import Account, Subscription, calendars_of, read_source
from vaultos.child import run_python
from vaultos.config import Config
from vaultos.errors import NotFound, Unreadable, UsageError, VaultosError
from vaultos.fields import Fields
from vaultos.profiles.profile import DEFAULT_PROFILE, Profile
from vaultos.tools.approval.legible import legible
from vaultos.tools.web.settings import WebSettings
from vaultos.vault import paths
from vaultos.vault.sync_copies import original_of
from vaultos.vault.syntax import ical
from vaultos.vault.syntax.active_content import escape_markup
from vaultos.vault.tasks.days import Span, parse_span
from vaultos.vault.vault import Vault

MAX_DAYS = 400
MAX_PARSING_SECONDS = 60

_MAX_PROBLEMS = 5  # named for each calendar
_MAX_TITLE = 160
_MAX_PEOPLE = 500
_MAX_DESCRIPTION = 2000
_EARLIEST, _LATEST = date(2, 1, 1), date(9998, 1, 1)  # a time zone could push others off the end


class Source(NamedTuple):
    """A calendar: a file in the vault, or one that is set on the device."""

    name: str  # of a file, its path
    is_file: bool = False

    @property
    def notes(self) -> list[str]:
        return [self.name] if self.is_file else []

    def __str__(self) -> str:
        return self.name if self.is_file else f"calendar '{self.name}'"


class Occurrence(NamedTuple):
    """An event on a certain day, and its calendar."""

    event: ical.Event
    source: Source

    def __str__(self) -> str:
        event = self.event
        status = f" ({event.status})" if event.status else ""
        place = f", at {_as_text(event.place)}" if event.place else ""
        return f"- {event.when} {_as_text(event.title)}{status}{place}  {self.source}"

    def in_full(self) -> str:
        people = _as_text(", ".join(self.event.people), _MAX_PEOPLE)
        details = [people and f"With: {people}", _as_text(self.event.description, _MAX_DESCRIPTION)]
        return "\n  ".join([str(self), *filter(None, details)])

    def to_json(self) -> dict[str, Any]:
        event = self.event
        end = event.end - timedelta(days=event.is_all_day)
        return {
            "title": event.title,
            "start": event.start.isoformat(),
            "end": end.isoformat(),
            "all_day": event.is_all_day,
            "place": event.place,
            "description": event.description,
            "people": list(event.people),
            "tentative": event.status == "tentative",
            "calendar": self.source.name,
        }


@dataclass
class Events:
    """What the calendars hold, in order of time, and what of them could not be read."""

    items: list[Occurrence] = field(default_factory=list)
    problems: list[tuple[Source, str]] = field(default_factory=list)
    has_calendar: bool = False

    @property
    def has_outside_text(self) -> bool:
        return bool(self.items or self.problems)

    def keep_matching(self, words: str) -> None:
        """Keep the events whose text has all of these words."""

        def matches(event: ical.Event) -> bool:
            text = paths.fold(
                " ".join([event.title, event.place, event.description, *event.people])
            )
            return all(word in text for word in paths.fold(words).split())

        self.items = [each for each in self.items if matches(each.event)]

    def lines(self, limit: int = 0, in_full: bool = False) -> Iterator[tuple[str, list[str]]]:
        """Each line to show, with the vault's files that it is from. A `limit` of 0 is none."""
        if self.problems:
            yield "Events may be missing, so do not take this time as free:", []
            for source, problem in self.problems:
                yield f"- {source}: {_as_text(problem, _MAX_DESCRIPTION)}", source.notes
        shown, total = self.items[: limit or None], len(self.items)
        if shown:
            yield f"Events ({f'{len(shown)} of {total}' if len(shown) < total else total}):", []
        elif self.has_calendar and not self.problems:
            yield "No events.", []
        for each in shown:
            yield each.in_full() if in_full else str(each), each.source.notes

    def to_json(self, limit: int = 0) -> dict[str, Any]:
        return {
            "total": len(self.items),
            "items": [each.to_json() for each in self.items[: limit or None]],
            "problems": [{"calendar": s.name, "problem": text} for s, text in self.problems],
        }


def span_of(days: str, today: date) -> Span:
    """The days that words such as "next week" mean, for an agenda or a calendar."""
    span = parse_span(days.strip() or "today", today)
    if span.first == date.min:  # "until friday"
        span = Span(min(today, span.last), span.last)
    if (span.last - span.first).days >= MAX_DAYS:
        raise UsageError(f"An agenda covers at most {MAX_DAYS} days. Give a shorter range.")
    return span


async def read_events(vault: Vault, config: Config, profile: Profile | None, span: Span) -> Events:
    """Read the vault's .ics files and the profile's calendars. One that fails becomes a problem."""
    span = Span(*(min(max(day, _EARLIEST), _LATEST) for day in span))
    tables = calendars_of(config, profile)
    reads = [read_remote(vault, config, name, table, span) for name, table in tables.items()]
    calendars = list(chain(*await asyncio.gather(*reads, read_files(vault, span))))
    found = await asyncio.to_thread(merge_calendars, calendars, config, profile)
    found.has_calendar = bool(tables or calendars)
    return found


def merge_calendars(
    calendars: list[tuple[Source, ical.Calendar]], config: Config, profile: Profile | None
) -> Events:
    sees_private = not profile or paths.fold(profile.name) == DEFAULT_PROFILE
    found, seen = Events(), set()
    problems: dict[Source, list[str]] = defaultdict(list)
    for source, calendar in calendars:
        problems[source] += map(config.redact, calendar.problems)
        for event in calendar.events:
            event = _without_secrets(event, config)
            if event.is_private and not (sees_private or source.is_file):
                event = ical.Event("Busy (private)", event.start, event.end, uid=event.uid)
            # An invitation can be in two calendars, and in a file too.
            if (key := (event.uid or source, event.title, event.start, event.end)) not in seen:
                seen.add(key)
                found.items.append(Occurrence(event, source))
    found.items.sort(key=lambda each: _order(each.event))
    for source, texts in problems.items():
        found.problems += [(source, text) for text in texts[:_MAX_PROBLEMS]]
        if more := len(texts[_MAX_PROBLEMS:]):
            found.problems.append((source, f"And {more} more such."))
    return found


async def read_remote(
    vault: Vault, config: Config, name: str, table: Fields, span: Span
) -> list[tuple[Source, ical.Calendar]]:
    """What one [calendars.NAME] holds: a `Calendar` for each file that its server sends."""
    try:
        source, web = read_source(table, config), WebSettings.read(config.settings.table("web"))
        if isinstance(source, Account):
            files = await _query(source, web, span)
        else:
            files = [await _download(source, web)]
    except VaultosError as error:
        return [(Source(name), _not_read(str(error)))]
    return [(Source(name), each) for each in await _expand(vault, span, files)]


async def _query(account: Account, web: WebSettings, span: Span) -> list[bytes]:
    from vaultos.calendars import caldav

    async with caldav.connect(account, web) as client:
        return await client.events(await client.find(), *span)


async def _download(subscription: Subscription, web: WebSettings) -> bytes:
    """The owner chose the host, so it may be a private one. Where it redirects to may not."""
    from vaultos.tools.web.fetch import download, network_timeout

    host = subscription.url.host
    listed = web.source.get("allow_private")
    allowed = listed is True or [host, *(web.source.texts("allow_private") or ())]
    limits = WebSettings.read(Fields({**web.model_dump(), "allow_private": allowed}, web.where))
    try:
        async with network_timeout(web, host):
            return (await download(subscription.url, limits))[2]
    except UsageError:  # it would quote the address
        raise VaultosError(f"{host} redirects to an address that is not valid.") from None


async def read_files(vault: Vault, span: Span) -> list[tuple[Source, ical.Calendar]]:
    """What each .ics file holds, except sync conflicts and Obsidian's excluded files."""
    files, unread = await asyncio.to_thread(_open_files, vault)
    calendars = await _expand(vault, span, list(files.values()))
    return [*unread, *zip((Source(path, True) for path in files), calendars, strict=True)]


def _open_files(vault: Vault) -> tuple[dict[str, bytes], list[tuple[Source, ical.Calendar]]]:
    """The bytes of each calendar in the vault, and those that cannot be opened."""
    listing, files, unread = vault.scan(), {}, []
    for path in sorted([*listing.files, *listing.unreadable]):
        if not is_calendar(path) or vault.obsidian.is_excluded(path) or original_of(vault, path):
            continue
        try:
            files[path] = vault.read_bytes(path, ical.MAX_BYTES)
        except Unreadable as error:
            unread.append((Source(path, True), _not_read(f"the file {error.problem}")))
        except NotFound:
            # A profile is not told its name, since only its text could show that it is hidden.
            if path in listing.evicted and vault.scope and vault.scope.permits_reading(path):
                unread.append((Source("in the vault"), _not_read("iCloud has not downloaded it.")))
    return files, unread


def is_calendar(path: str) -> bool:
    return path.lower().endswith(".ics")


async def _expand(vault: Vault, span: Span, files: list[bytes]) -> list[ical.Calendar]:
    if not files:
        return []
    request: Request = (vault.root, span.first, span.last, files)
    try:
        async with asyncio.timeout(MAX_PARSING_SECONDS):
            program = ["-m", "vaultos.calendars.expand"]
            output = await run_python("The parser", program, pickle.dumps(request))
    except TimeoutError:
        return [_not_read(f"it took over {MAX_PARSING_SECONDS} s to parse.")] * len(files)
    except VaultosError as error:
        return [_not_read(str(error))] * len(files)
    return list(await asyncio.to_thread(pickle.loads, output))


def _without_secrets(event: ical.Event, config: Config) -> ical.Event:
    """Before its text is cut and escaped, when a secret would no longer be recognised."""
    title, place, description = map(config.redact, (event.title, event.place, event.description))
    return replace(event, title=title, place=place, description=description)


def _not_read(cause: str) -> ical.Calendar:
    return ical.Calendar(problems=[f"Not read: {cause}"])


def _order(event: ical.Event) -> tuple[date, float, str]:
    if isinstance(event.start, datetime):
        return event.start.date(), event.start.timestamp(), event.title
    return event.start, float("-inf"), event.title


def _as_text(text: str, length: int = _MAX_TITLE) -> str:
    """On one line, and harmless if it is copied into a note."""
    line = " ".join(text.split())
    return escape_markup(legible(line if len(line) <= length else line[: length - 1] + "…"))
