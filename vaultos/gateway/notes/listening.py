"""Which profile a request addresses, and which notes each profile takes requests from."""

import re

from vaultos.profiles.profile import Profile, default_profile
from vaultos.vault import paths
from vaultos.vault.periodic import PeriodicNotes
from vaultos.vault.settings import local_now
from vaultos.vault.vault import Vault

DAILY = "/daily"  # stands for daily notes with no folder of their own; no real path starts with /


def split_addressee(vault: Vault, text: str) -> tuple[str, str]:
    """Return the profile that a request addresses ("" if there is none), and the rest of it."""
    for name in (*sorted(vault.souls(), key=len, reverse=True), "agent"):
        if re.match(rf"@{re.escape(paths.fold(name))}(?![\w-])", paths.fold(text)):
            profile = name if name in vault.souls() else default_profile(vault)
            known = (each for each in vault.souls() if paths.fold(each) == paths.fold(profile))
            return next(known, ""), text[len(name) + 1 :].lstrip(" ,:")
    return "", ""


def listened_paths(vault: Vault, profile: Profile) -> list[str]:
    """Return the folders and notes in the profile's `listen`, or else the daily notes."""
    listed = profile.soul.texts("listen")
    if listed is None:
        return [paths.clean(vault.obsidian.periodic("day").folder) or DAILY]
    return [paths.clean(entry.removeprefix("[[").removesuffix("]]")) for entry in listed]


def is_listened_to(vault: Vault, path: str, listened: list[str]) -> bool:
    """Whether a note is among the `listened` paths. None under Agent/ is."""
    if paths.is_within(path, paths.AGENT):
        return False
    if any(paths.is_within(path, each) for each in listened):
        return True
    if DAILY not in listened:
        return False
    occasion = PeriodicNotes(vault).occasion_at(path, only="day")
    return bool(occasion and -366 <= (occasion.day - local_now(vault).date()).days < 32)
