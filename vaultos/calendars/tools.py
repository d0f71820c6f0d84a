"""The toolset `calendar`: events with their details, and adding one with the person's approval."""

import asyncio
from dataclasses import replace
from datetime import date

from vaultos.agent.protocols import Approval
from vaultos.calendars.new_event import NewEvent, Repeat, plan_adding, read_moment, read_times
from vaultos.calendars.reading import is_calendar, read_events, span_of
from vaultos.calendars.settings import Account, calendars_of, read_source
from vaultos.config import Config
from vaultos.errors import UsageError
from vaultos.fields import Fields
from vaultos.profiles.profile import Profile
from vaultos.tools.approval.gate import commit
from vaultos.tools.approval.outgoing import send_once
from vaultos.tools.paging import paged_rows
from vaultos.tools.tool import Output, ToolContext, Toolset, tool
from vaultos.tools.web.settings import WebSettings
from vaultos.vault.edits import checks
from vaultos.vault.settings import local_now, local_zone, read_zone
from vaultos.vault.syntax.ical import Event

_NO_GUESTS = "Nobody is invited."


def toolsets(config: Config) -> list[Toolset]:
    def has_calendar(profile: Profile) -> bool:
        return bool(profile.soul.get("calendar") or calendars_of(config, profile))

    tools = [events, add_event]
    return [Toolset("calendar", "events, adding one", tools, on_demand=True, is_for=has_calendar)]


@tool(read_only=True)
async def events(
    context: ToolContext, days: str = "next 7 days", words: str = "", page: int = 1
) -> Output:
    """Calendar events, with people and descriptions. `days`: friday, next week, DAY..DAY, up to
    400 days. `words` keeps those that hold them."""
    now = await asyncio.to_thread(local_now, context.vault)
    span = await asyncio.to_thread(span_of, days, now.date())
    found = await read_events(context.vault, context.config, context.profile, span)

    def show() -> Output:
        found.keep_matching(words)
        title = f"{span.first} to {span.last}, in {now.tzinfo} time"
        title += f", with the words '{words}'" if words else ""
        rows = [*found.lines(in_full=True)] or [("No calendar was found.", [])]
        return paged_rows(context, title, rows, page)

    return replace(await asyncio.to_thread(show), outside=found.has_outside_text)


@tool()
async def add_event(
    context: ToolContext,
    title: str,
    start: str,
    end: str = "",
    place: str = "",
    description: str = "",
    repeat: Repeat = "never",
    until: str = "",
    timezone: str = "",
    calendar: str = "",
    again: bool = False,
) -> Output:
    """Add an event, which the person is shown and asked about. `start`, `end`: YYYY-MM-DD HH:MM in
    their time, or the first and last day if it is all day. Nobody can be invited. `calendar`: a
    name or an .ics file, if not the usual one."""
    zone = read_zone(Fields({"timezone": timezone}, "The event"))
    zone = zone or await asyncio.to_thread(local_zone, context.vault)
    text = "\n".join(description.strip().splitlines())
    event = Event(
        " ".join(title.split()), *read_times(start, end, zone), " ".join(place.split()), text
    )
    last = date.fromordinal(read_moment(until, zone).toordinal()) if until.strip() else None
    new = NewEvent(event, repeat, last)
    name, account = _destination(context, calendar.strip())
    if account:
        return await _add_to_server(context, name, account, new, again)
    path = checks.from_root(context.vault, name)
    plan = await asyncio.to_thread(plan_adding, context.vault, path, new)
    return await commit(
        context, plan, _request(new, path, f"It is saved in the vault. {_NO_GUESTS}")
    )


def _destination(context: ToolContext, given: str) -> tuple[str, Account | None]:
    """The name and account of a CalDAV calendar, or the path of a file."""
    tables = calendars_of(context.config, context.profile)
    writable = {name: table for name, table in tables.items() if table.text("caldav")}
    wanted = given or context.profile.soul.text("calendar").strip("[]")
    for name, table in writable.items():
        is_meant = name.casefold() == wanted.casefold() if wanted else len(writable) == 1
        if is_meant and isinstance(account := read_source(table, context.config), Account):
            return name, account
    if is_calendar(wanted):
        return wanted, None
    choices = " or ".join([*(f"'{name}'" for name in writable), "an .ics file in the vault"])
    read_only = " A subscribed calendar can only be read." * (len(writable) < len(tables))
    raise UsageError(f"Say which `calendar` to add it to: {choices}.{read_only}")


def _request(new: NewEvent, calendar: str, reason: str) -> Approval:
    return Approval("send", "Add an event", reason, f"Calendar: {calendar}\n{new.shown()}")


async def _add_to_server(
    context: ToolContext, name: str, account: Account, new: NewEvent, again: bool
) -> Output:
    from vaultos.calendars import caldav

    web = WebSettings.read(context.config.settings.table("web"))
    file = await asyncio.to_thread(new.as_file)
    async with caldav.connect(account, web) as client:
        url = await client.find()
    place = ", ".join(filter(None, [account.calendar, f"{account.user} at {account.url.host}"]))
    request = _request(new, f"{name} ({place})", f"It is sent to that server. {_NO_GUESTS}")

    def send() -> str:
        asyncio.run(caldav.create(account, web, url, new.uid, file))
        return f"Added to the calendar '{name}': {new.event.title}, {new.event.when}."

    return Output(await send_once(context, request, send, again))
