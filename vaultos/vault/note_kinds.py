"""Recognises private notes, transcripts and outside text, wherever in the vault they lie."""

import re
from typing import TYPE_CHECKING

from vaultos.vault import paths
from vaultos.vault.folder import VaultFolder

if TYPE_CHECKING:
    from vaultos.vault.syntax.note import Note

HEAD_BYTES = 4096  # enough to recognise a transcript

# A regex and not the YAML parser, since this may run on every note of a vault.
_PROPERTY = re.compile(r"""^(format|profile|device|started): *["']?(.*?)["' \r]*$""", re.MULTILINE)
_CLIPPINGS = ("clippings", "readwise", "omnivore", "sources")  # folders, in lower case
_ADDRESS = re.compile(r"https?://", re.IGNORECASE)
# A forward, a mail or a quotation, as capture writes them. A quotation below an embed does not
# count: it is the text of the person's own voice message.
_CAPTURED = re.compile(
    r"^(?:- (?:.{0,30} )?|  )(?:Forwarded|Mail) from \S|^- >|^(?:- |  )(?!>|.*!\[).*\n  >",
    re.MULTILINE,
)


def is_private(data: bytes) -> bool:
    """Whether these bytes are a private note, even in UTF-16, as its name alone can leak."""
    if b"\0" in data[:8]:
        data = data.replace(b"\0", b"").lstrip(b"\xff\xfe")
    if not data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"---"):
        return False
    if b"private" not in data.lower():
        return False
    from vaultos.vault.syntax.note import Note

    return Note("", data.decode("utf-8", errors="replace")).private


def is_transcript(data: bytes) -> bool:
    """Whether the note has the properties that vaultos gives a transcript."""
    return bool(_named_profile(data))


def transcript_profile(vault: VaultFolder, path: str, data: bytes) -> str:
    """The profile, folded, whose transcript this is. Empty for any other note.

    Its folder decides only if it names no profile, or one that has since been renamed.
    """
    named = _named_profile(data) if paths.is_note(path) else ""
    folder = paths.profile_part(path)[0] if paths.is_transcript(path) else ""
    if folder and named != folder:
        return named if named in map(paths.fold, vault.souls()) else folder
    return named


def _named_profile(data: bytes) -> str:
    head = data[:HEAD_BYTES].removeprefix(b"\xef\xbb\xbf")
    if not head.startswith(b"---") or b"\nstarted:" not in head:
        return ""
    values = dict(_PROPERTY.findall(head.partition(b"\n---")[0].decode(errors="replace")))
    is_ours = len(values) == 4 and values["format"].isdecimal()
    return paths.fold(values["profile"]) if is_ours else ""


def is_in_clippings(path: str) -> bool:
    """Whether it lies in a folder of clippings. For a file such as a PDF, that is the only sign."""
    return any(folder in _CLIPPINGS for folder in paths.fold(path).split("/")[:-1])


def is_outside_text(note: "Note") -> bool:
    """Whether the note is a clipping or an ingested source, or holds a forwarded message."""
    is_source = note.get("type") == "source" or _ADDRESS.search(str(note.get("source") or ""))
    is_clipping = "clippings" in map(str.lower, note.tags) or is_in_clippings(note.path)
    return bool(is_source or is_clipping or _CAPTURED.search(note.body))
