"""What a note is by its own marks, wherever it lies: a transcript, or somebody else's writing."""

import re
from typing import TYPE_CHECKING

from vaultos.vault import paths

if TYPE_CHECKING:
    from vaultos.vault.note import Note

_TRANSCRIPT_MARK = b'<!-- vaultos {"kind":'
_TRANSCRIPT_KEYS = ("format", "profile", "started")
_CLIPPINGS = ("clippings", "readwise", "omnivore", "sources")  # folders, in lower case
_ADDRESS = re.compile(r"https?://", re.IGNORECASE)
# As capture writes a forward, a mail and a quotation. Below an embed, a quotation is one's own
# voice message.
_CAPTURED = re.compile(
    r"^(?:- (?:.{0,30} )?|  )(?:Forwarded|Mail) from \S|^- >|^(?:- |  )(?!>|.*!\[).*\n  >",
    re.MULTILINE,
)


def transcript_profile(data: bytes) -> str:
    """The profile whose transcript this is; empty for any other note."""
    if _TRANSCRIPT_MARK not in data:
        return ""
    from vaultos.vault.note import Note

    note = Note("", data.decode("utf-8-sig", errors="replace"))
    return str(note.get("profile")) if all(map(note.get, _TRANSCRIPT_KEYS)) else ""


def is_in_clippings(path: str) -> bool:
    """For a file, such as a PDF, that can carry no mark."""
    return any(folder in _CLIPPINGS for folder in paths.fold(path).split("/")[:-1])


def is_outside_text(note: "Note") -> bool:
    """Whether it is a clipping or an ingested source, or holds a forward."""
    is_source = note.get("type") == "source" or _ADDRESS.search(str(note.get("source") or ""))
    is_clipping = "clippings" in map(str.lower, note.tags) or is_in_clippings(note.path)
    return bool(is_source or is_clipping or _CAPTURED.search(note.body))
