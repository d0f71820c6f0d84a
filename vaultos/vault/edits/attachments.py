"""Where a new attachment goes and how it is embedded, by the vault's own settings."""

import posixpath
import re
from collections.abc import Iterable
from itertools import count

from vaultos.errors import EditRefused
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.move import encode_target
from vaultos.vault.edits.plan import Action, Change, Plan
from vaultos.vault.vault import Vault

_UNFIT = re.compile(r'[\\/:*?"<>|#^\[\]%\x00-\x1f\x7f\ud800-\udfff]+')
_MAX_STEM_LENGTH = 50  # characters, of up to four bytes each


def attachment_path(vault: Vault, name: str, note: str = "", taken: Iterable[str] = ()) -> str:
    """A path for a file attached to `note`, with a name that no other file in the vault has."""
    folder = vault.obsidian.text("app", "attachmentFolderPath", "/")
    if folder == "." or folder.startswith("./"):
        folder = f"{paths.folder_of(note)}/{folder}"
    listing = vault.scoped(None).scan()
    used = (*listing.files, *listing.unreadable, *taken, paths.INSTRUCTIONS)
    names = {paths.fold(paths.name_of(path)) for path in used}
    stem, extension = _portable(name)
    choices = (f"{stem} {number}{extension}" if number else stem + extension for number in count())
    return paths.clean(f"{folder}/{next(c for c in choices if paths.fold(c) not in names)}")


def add_attachment(
    vault: Vault, name: str, data: bytes, note: str = "", taken: Iterable[str] = ()
) -> Plan:
    """Add a file as an attachment. The plan's one change has the path that was chosen."""
    return attach_at(vault, attachment_path(vault, name, note, taken), data)


def attach_at(vault: Vault, path: str, data: bytes) -> Plan:
    path = checks.new_path(vault, path)
    checks.check_size(path, data)
    return Plan(Action.ATTACH.summary(path), (Change(path, None, data),))


def embed(vault: Vault, path: str, note: str = "") -> str:
    """The embed that shows an attachment in `note`, in the vault's own link style."""
    target = {
        "absolute": path,
        "relative": posixpath.relpath("/" + path, "/" + paths.folder_of(note)),
    }.get(vault.obsidian.text("app", "newLinkFormat"), paths.name_of(path))
    if vault.obsidian.file("app").get("useMarkdownLinks") is True:
        return f"![]({encode_target(target)})"
    return f"![[{target}]]"


def _portable(name: str) -> tuple[str, str]:
    """Split a name from outside into a stem and an extension that every device can store."""
    stem, extension = posixpath.splitext(" ".join(_UNFIT.sub(" ", name).split()).strip(". "))
    stem, extension = stem[:_MAX_STEM_LENGTH].strip(". ") or "Attachment", extension[:10].rstrip()
    try:
        paths.check_new_name(stem + extension)
    except EditRefused:
        stem = f"Attachment {stem}"
    return stem, extension
