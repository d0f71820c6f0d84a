"""Options that commands share, and the vault that they select."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from vaultos.config import Config
from vaultos.errors import UsageError
from vaultos.vault.recovery import finish_interrupted
from vaultos.vault.vault import Vault

VaultOption = Annotated[
    Path | None,
    typer.Option(
        "--vault",
        help="The vault. Default: VAULTOS_VAULT, the vault around you, or the configured one.",
        show_default=False,
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ProfileOption = Annotated[
    str | None, typer.Option("--profile", help="Act as this profile, within its scope.")
]
SinceOption = Annotated[
    str | None, typer.Option(metavar="DATE", help="Only those dated on or after YYYY-MM-DD.")
]
UntilOption = Annotated[
    str | None, typer.Option(metavar="DATE", help="Only those dated on or before YYYY-MM-DD.")
]
NoteArgument = Annotated[str, typer.Argument(metavar="NOTE", help="A vault path or a link name.")]


def open_vault(path: Path | None, profile: str | None = None) -> tuple[Vault, Config]:
    """Open the vault and finish any interrupted write. With `profile`, only its scope is seen."""
    config = Config()
    vault = Vault(config.find_vault(path))
    finish_interrupted(vault, config)
    if profile:
        from vaultos.profiles.profile import load_profile

        vault = vault.scoped(load_profile(vault, config, profile).scope)
    return vault, config


def date_range(since: str | None, until: str | None) -> tuple[str, str]:
    """--since and --until as ISO dates, each empty if it was not given."""
    first, last = _iso_date("--since", since), _iso_date("--until", until)
    if first and last and first > last:
        raise UsageError(f"--since {first} is after --until {last}. Swap them.")
    return first, last


def _iso_date(option: str, text: str | None) -> str:
    try:
        return "" if text is None else date.fromisoformat(text.strip()).isoformat()
    except ValueError:
        raise UsageError(f"{option} needs a date such as 2026-03-31, not '{text}'.") from None
