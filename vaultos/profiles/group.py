"""A profile as it answers where others listen."""

from dataclasses import replace

from vaultos.profiles.profile import Profile

_PERSONAL = ("USER.md", "MEMORY.md", "Memory", "Sessions")
_NOTICE = "Others read this chat. Here you have no memory or past conversations, and save none."


def for_group(profile: Profile) -> Profile:
    """Its scope denies its memory and transcripts, so no prompt, tool or recall reaches them."""
    personal = (f"{profile.folder}/{name}" for name in _PERSONAL)
    scope = replace(profile.scope, deny=(*profile.scope.deny, *personal))
    return replace(profile, scope=scope, identity=f"{profile.identity}\n\n{_NOTICE}".lstrip())
