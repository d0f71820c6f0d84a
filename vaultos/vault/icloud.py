"""Files that iCloud has evicted. `.Note.md.icloud` stands where `Note.md` will come back."""

import os
from itertools import count

from vaultos.errors import Unreadable
from vaultos.vault import paths
from vaultos.vault.folder import VaultFolder

# The start of a fallback note, which takes the captures of an evicted one. It is private, because
# the evicted note may be.
FALLBACK_TEXT = "---\nprivate: true\n---\n"


class Evicted(Unreadable):
    """The file is in iCloud, but not on this device. A new file of its name would conflict."""

    def __init__(self, path: str) -> None:
        super().__init__(
            "is in iCloud, and not on this device. "
            "In Finder, choose Download Now for it, or Keep Downloaded for the vault.",
            path,
        )


def evicted(vault: VaultFolder, path: str) -> str:
    """The path, or that of a folder above it, if it is evicted. Otherwise empty."""
    while path and not os.path.lexists(vault.locate(path)):
        folder = paths.folder_of(path)
        if os.path.lexists(vault.locate(f"{folder}/.{paths.name_of(path)}.icloud")):
            return path
        path = folder
    return ""


def check_downloaded(vault: VaultFolder, path: str) -> None:
    if away := evicted(vault, path):
        raise Evicted(away)


def capture_target(vault: VaultFolder, path: str) -> tuple[str, str]:
    """The note for a capture meant for `path`, and a warning if that is a fallback beside it."""
    if not (away := evicted(vault, path)):
        return path, ""
    stem = paths.name_of(path)[: -len(".md")]
    names = (f"Captured for {stem}{', continued' * number}.md" for number in count())
    choices = (paths.clean(f"{paths.folder_of(away)}/{name}") for name in names)
    beside = next(choice for choice in choices if not evicted(vault, choice))
    return beside, f"iCloud has not downloaded {path}, so this is in a private note beside it."


def is_fallback(path: str) -> bool:
    return paths.name_of(path).startswith("Captured for ")
