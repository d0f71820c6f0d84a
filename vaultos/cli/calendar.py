"""`calendar`."""

from typing import TYPE_CHECKING, Annotated

import typer

from vaultos.cli.options import JsonOption, ProfileOption, VaultOption, open_vault
from vaultos.cli.output import echo, echo_err, print_json

if TYPE_CHECKING:
    from vaultos.calendars.reading import Events
    from vaultos.config import Config
    from vaultos.vault.vault import Vault


def calendar(
    days: Annotated[
        str,
        typer.Argument(
            metavar="[DAYS]", help="A day or a range, such as friday, 'next week' or 2027-03."
        ),
    ] = "next 7 days",
    words: Annotated[str, typer.Option("--search", help="Only events with these words.")] = "",
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """List calendar events. It exits with 1 if some could not be read."""
    found = events_on(*open_vault(vault_path, profile), profile, days)
    found.keep_matching(words)
    if as_json:
        print_json(found.to_json())
    elif found.has_calendar:
        echo("\n".join(line for line, _ in found.lines(in_full=True)))
    else:
        echo_err("There is no calendar: no .ics file, and no [calendars.NAME] in config.toml.")
    raise typer.Exit(1 if found.problems else 0)


def events_on(vault: "Vault", config: "Config", profile: str | None, days: str) -> "Events":
    import asyncio

    from vaultos.calendars.reading import read_events, span_of
    from vaultos.profiles.profile import load_profile
    from vaultos.vault.settings import local_now

    reader = load_profile(vault, config, profile) if profile else None
    span = span_of(days, local_now(vault).date())
    return asyncio.run(read_events(vault, config, reader, span))
