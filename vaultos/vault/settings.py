"""Reads Agent/Settings.md, and the person's time zone. A vault without it uses the defaults."""

import re
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from vaultos.errors import ConfigError, NotFound, VaultosError
from vaultos.fields import Fields
from vaultos.vault import paths
from vaultos.vault.permissions import strict_properties
from vaultos.vault.vault import Vault

FORMAT = 1

_OTHER_FORMAT = re.compile(rb"format['\"]?[ \t]*:(?! *%d\r?\n)" % FORMAT, re.IGNORECASE)


class LaterFormat(ConfigError):
    """A newer vaultos has laid out the vault."""


def read_settings(vault: Vault) -> Fields:
    try:
        settings = strict_properties(vault.scoped(None).read(paths.SETTINGS))
    except NotFound:
        return Fields({}, paths.SETTINGS)
    if (found := settings.integer("format", FORMAT)) > FORMAT:
        raise LaterFormat(
            f"{paths.SETTINGS} has format {found}, and this vaultos knows {FORMAT}. "
            "Upgrade vaultos on this device."
        )
    return settings


def other_home(vault: Vault, device: str) -> str:
    """The name of the `home_device`, unless it is this one."""
    home = read_settings(vault).text("home_device")
    return "" if home.casefold() == device.casefold() else home


def check_format(vault: Vault) -> None:
    """Refuse a vault in a later format. Other mistakes pass, so that the note can be corrected."""
    if not (vault.root / paths.AGENT).exists():  # looking for other spellings lists the folder
        return
    try:
        if _OTHER_FORMAT.search(vault.scoped(None).read_bytes(paths.SETTINGS)):
            read_settings(vault)
    except LaterFormat:
        raise
    except VaultosError:
        return


def read_zone(fields: Fields) -> tzinfo | None:
    """The `timezone` property, in any letter case."""
    name = fields.text("timezone").replace(" ", "_")
    if not name:
        return None
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        known = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() not in known:
        fields.refuse("timezone", "a name such as Europe/London")
    return ZoneInfo(known[name.lower()])


def local_zone(vault: Vault) -> tzinfo:
    """The person's time zone: the one in Settings.md, else the device's."""
    if zone := read_zone(read_settings(vault)):
        return zone
    from tzlocal import get_localzone

    try:
        return get_localzone()
    except (KeyError, ValueError):  # TZ holds a POSIX rule, not a name
        return datetime.now().astimezone().tzinfo or ZoneInfo("UTC")


def local_now(vault: Vault) -> datetime:
    return datetime.now(local_zone(vault))


def time_for_model(at: datetime) -> str:
    """A time as a model is told it, such as "Friday 2027-01-01 08:30 CET"."""
    return f"{at:%A %Y-%m-%d %H:%M %Z}"
