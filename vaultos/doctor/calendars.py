"""Checks of the calendars and of the accounts that send mail. Only `online` ones connect."""

import asyncio
from collections.abc import Iterator
from functools import partial

from vaultos.calendars import caldav
from vaultos.calendars.reading import is_calendar, read_files, read_remote, span_of
from vaultos.calendars.settings import Account, read_source
from vaultos.doctor.checks import Setup, attempt, counted, first_few
from vaultos.fields import Fields
from vaultos.findings import Finding, failure, ok, warning
from vaultos.mail import smtp
from vaultos.mail.accounts import read_account, table_for
from vaultos.tools.web.settings import WebSettings
from vaultos.vault.settings import local_now
from vaultos.vault.tasks.days import Span

_DAYS = "next 30 days"


def calendars(setup: Setup) -> Iterator[Finding]:
    vault, tables = setup.vault, setup.config.settings.tables("calendars")
    span = span_of(_DAYS, local_now(vault).date())
    files = asyncio.run(read_files(vault, span))
    for source, calendar in files:
        yield from (warning(f"{source}: {problem}") for problem in calendar.problems[:5])
    if files or not tables:
        yield ok(f"The vault has {counted(len(files), 'calendar file')}.")
    for name, table in tables.items():
        yield from attempt(partial(_calendar, setup, name, table, span), name)
    for profile in setup.profiles:
        usual = profile.soul.text("calendar").strip("[]")
        own = [n.casefold() for n, t in tables.items() if t.text("caldav") and profile.is_given(t)]
        if usual and not is_calendar(usual) and usual.casefold() not in own:
            message = f"{profile.soul.where}: events cannot be added to the calendar '{usual}'."
            yield warning(message, "Name an .ics file, or a CalDAV calendar that it is given.")


def _calendar(setup: Setup, name: str, table: Fields, span: Span) -> Iterator[Finding]:
    source = read_source(table, setup.config)
    yield from _given_to(setup, table)
    if not setup.online:
        return
    if isinstance(source, Account):
        yield ok(f"Its server has: {', '.join(asyncio.run(_names(setup, source))) or 'nothing'}.")
    found = asyncio.run(read_remote(setup.vault, setup.config, name, table, span))
    problems = [problem for _, calendar in found for problem in calendar.problems]
    yield from map(failure, problems[:5])
    if not problems:
        count = sum(len(calendar.events) for _, calendar in found)
        yield ok(f"It has {counted(count, 'event')} in the {_DAYS}.")


async def _names(setup: Setup, account: Account) -> list[str]:
    web = WebSettings.read(setup.config.settings.table("web"))
    async with caldav.connect(account, web) as client:
        return [name for name, _ in await client.calendars()]


def mail(setup: Setup) -> Iterator[Finding]:
    tables = setup.config.settings.tables("mail")
    for name, table in tables.items():
        yield from attempt(partial(_mail_account, setup, table), name)
    if not tables:
        senders = [each.name for each in setup.profiles if table_for(each, setup.config)]
        yield ok(f"{first_few(senders)} can send by a gateway." if senders else "None is set up.")


def _mail_account(setup: Setup, table: Fields) -> Iterator[Finding]:
    account = read_account(table, setup.config)
    yield from _given_to(setup, table)
    for profile in filter(lambda profile: profile.is_given(table), setup.profiles):
        if (first := table_for(profile, setup.config)) and first.where != table.where:
            yield warning(f"{profile.name} does not use it, as an earlier [mail.NAME] lists it.")
    if setup.online:
        smtp.check_login(account.server, account.address)
        yield ok(f"{account.server} lets it in. Nothing was sent.")


def _given_to(setup: Setup, table: Fields) -> Iterator[Finding]:
    given = [profile.name for profile in setup.profiles if profile.is_given(table)]
    known = [name.casefold() for name in given]
    if unknown := [name for name in table.names("profiles") or () if name.casefold() not in known]:
        yield warning(f"This vault has no profile {first_few(unknown)}.", "Correct its 'profiles'.")
    elif not given:
        yield warning("It is given to no profile.", "List one in its 'profiles'.")
    if given:
        yield ok(f"Its settings and secrets are in order, and it is given to {first_few(given)}.")
