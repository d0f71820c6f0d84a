"""A file of the vault as it may leave for a chat: within scope, and without secrets."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from vaultos.config import Config
from vaultos.errors import Forbidden, NotFound, Unreadable
from vaultos.vault import paths
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

MAX_BYTES = 50 * 2**20


@dataclass(frozen=True)
class Sendable:
    """A file, or one section of a note, as it was read."""

    name: str
    data: bytes
    is_redacted: bool


def read_sendable(vault: Vault, config: Config, path: str, subpath: str = "") -> Sendable:
    """Read a file, or the section or block of a note that `subpath` names."""
    data, name = vault.read_bytes(path, MAX_BYTES), paths.name_of(path)
    if subpath and paths.is_note(path):
        note = Note.from_bytes(path, data)
        if not (lines := note.find_lines(subpath)):
            raise NotFound(f"{path} has no '{subpath}'.")
        data, name = note.lines(*lines).encode(), f"{PurePosixPath(name).stem} (part).md"
    if not data:
        raise Unreadable("is empty.", path)
    redacted = config.secrets.redact_file(data)
    if redacted == data and config.secrets.occur_in(data):  # only UTF-8 is redacted
        raise Forbidden(f"{path} holds a password or a key, so it was not sent.")
    name = "".join(each if each.isprintable() else " " for each in config.redact(name))
    return Sendable(name, redacted, redacted != data)


def why_not_sent(gateway: str, limit: int | None, size: int) -> str:
    """Why a gateway with this limit cannot carry a file of this size; "" if it may."""
    if limit == 0:
        return f"The gateway '{gateway}' cannot send files."
    if limit and size > limit:
        return (
            f"It has {size / 2**20:.1f} MB, and '{gateway}' takes at most {limit / 2**20:.3g} MB. "
            "Open it in the vault, or make a smaller copy."
        )
    return ""
