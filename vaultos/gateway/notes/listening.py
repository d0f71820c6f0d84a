"""Which profile a request addresses, and where each profile listens."""

import re
from datetime import timedelta

from vaultos.profiles.profile import Profile, default_profile
from vaultos.vault import paths
from vaultos.vault.edits.daily import daily_path
from vaultos.vault.settings import local_now
from vaultos.vault.vault import Vault

DAILY = "/daily"  # stands for daily notes that have no folder of their own; no path starts so


def addressed(vault: Vault, text: str) -> tuple[str, str]:
    """The profile, which is empty if there is no such one, and what is asked of it."""
    for name in (*sorted(vault.souls(), key=len, reverse=True), "agent"):
        if re.match(rf"@{re.escape(paths.fold(name))}(?![\w-])", paths.fold(text)):
            profile = name if name in vault.souls() else default_profile(vault)
            known = (each for each in vault.souls() if paths.fold(each) == paths.fold(profile))
            return next(known, ""), text[len(name) + 1 :].lstrip(" ,:")
    return "", ""


def places_of(vault: Vault, profile: Profile) -> list[str]:
    listed = profile.soul.texts("listen")
    if listed is None:
        return [paths.clean(vault.obsidian.text("daily-notes", "folder")) or DAILY]
    return [paths.clean(entry.removeprefix("[[").removesuffix("]]")) for entry in listed]


def is_among(vault: Vault, path: str, places: list[str]) -> bool:
    if paths.is_within(path, paths.AGENT):
        return False
    if any(paths.is_within(path, place) for place in places):
        return True
    if DAILY not in places:
        return False
    today = local_now(vault)
    days = (today + timedelta(offset) for offset in sorted(range(-366, 32), key=abs))
    return any(paths.fold(daily_path(vault, day)) == paths.fold(path) for day in days)
