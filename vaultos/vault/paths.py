"""Vault paths (relative, with `/`, in NFC), their names on disk, and the agent's own folders."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from vaultos.errors import EditRefused, NotFound

AGENT = "Agent"
SETTINGS = "Agent/Settings.md"
PROFILES = "Agent/Profiles"
SHARED_SKILLS = "Agent/Skills"
INSTRUCTIONS = "AGENTS.md"
SUPERSEDED = "Superseded"  # the folder in a profile's Memory/ for corrected facts
# A file this new can change again within one tick of its disk's clock, and keep its stat.
SETTLE_NS = 2_000_000_000

_MAX_PATH_LENGTH = 1024
_MAX_NAME_BYTES = 255
_HAS_BIRTH_TIME = hasattr(os.stat_result, "st_birthtime")
_LISTS_INODES = sys.platform != "win32"
_FILE_TYPES = (
    "txt markdown canvas base csv tsv xlsx xlsm xlsb xls ods docx doc odt rtf pptx ppt odp pdf "
    "epub ics vcf eml json jsonl yaml yml toml ini xml html htm css svg png jpg jpeg gif webp heic "
    "mp3 m4a wav ogg mp4 mov zip py sh bat ps1 sql tex ipynb"
)
_UNPORTABLE = re.compile(r'[\\:*?"<>|#^\[\]\x00-\x1f\x7f]|%%')
_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def clean(path: str) -> str:
    """The vault path that `path` spells. One that leaves the vault is refused."""
    if len(path) > _MAX_PATH_LENGTH or "\0" in path:
        raise NotFound(
            f"That is not a path: give at most {_MAX_PATH_LENGTH} characters, and no NUL."
        )
    parts = [part for part in path.replace(os.sep, "/").split("/") if part not in ("", ".")]
    # On Windows, joining a part such as `D:` to a folder goes to that drive.
    if ".." in parts or (":" in path and any(os.path.splitdrive(part)[0] for part in parts)):
        raise NotFound(f"'{path}' leaves the vault. Give a path from the vault's root.")
    return unicodedata.normalize("NFC", "/".join(parts))


def fold(path: str) -> str:
    """The form in which Obsidian compares names."""
    if path.isascii():
        return path.lower()
    return unicodedata.normalize("NFC", path).replace("\u00a0", " ").lower()


def casefold(path: str) -> str:
    """The form in which macOS compares names. It folds more than `fold`: a long s equals an s."""
    return path.lower() if path.isascii() else fold(path.casefold())


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def is_note(path: str) -> bool:
    return path[-3:].lower() == ".md"


def is_text(path: str) -> bool:
    """Whether it is read as a note: .md, .markdown or .txt. Only .md links by its bare name."""
    return is_note(path) or path[-9:].lower().endswith((".txt", ".markdown"))


def is_attachment(path: str) -> bool:
    """Whether it is any file but a note. An Excalidraw drawing is one, though it is Markdown."""
    return not is_note(path) or path[-14:].lower() == ".excalidraw.md"


def is_base(path: str) -> bool:
    return path.lower().endswith(".base")


def is_delimited(path: str) -> bool:
    return path.lower().endswith((".csv", ".tsv"))


def file_type(path: str) -> str:
    """Its extension, if that is a well-known type of file. `Node.js` and `v1.2` are titles."""
    _, dot, extension = name_of(path).lower().rpartition(".")
    return dot + extension if dot and extension in _FILE_TYPES.split() else ""


def title_of(path: str) -> str:
    """The name that Obsidian shows: a note's lacks `.md`."""
    return without_md(name_of(path))


def without_md(path: str) -> str:
    return path[:-3] if is_note(path) else path


def with_md(path: str) -> str:
    return path if is_note(path) else path + ".md"


def numbered(stem: str, ending: str = ".md") -> Iterator[str]:
    """Names to try until one is free: `Tea.md`, `Tea 2.md`, and so on."""
    return (f"{stem} {n}{ending}" if n > 1 else stem + ending for n in count(1))


def is_hidden(path: str) -> bool:
    return path.startswith(".") or "/." in path


def is_within(path: str, entry: str) -> bool:
    """Whether `entry` is this file (`.md` optional) or a folder above it; "" is the vault."""
    path, entry = fold(path), fold(entry)
    return not entry or path in (entry, entry + ".md") or path.startswith(entry + "/")


def check_new_name(name: str) -> None:
    """Refuse a file or folder name that cannot be linked, or that some device cannot store."""
    if found := _UNPORTABLE.search(name):
        problem = f"it holds {found.group()!r}"
    elif name.startswith(".") or name != name.strip() or name.endswith("."):
        problem = "it starts or ends with a dot or a space"
    elif _DEVICE_NAME.match(name):
        problem = "Windows reserves it"
    elif len(name.encode(errors="replace")) > _MAX_NAME_BYTES:
        problem = f"it is longer than {_MAX_NAME_BYTES} bytes"
    else:
        return
    raise EditRefused(f"'{name}' cannot be a name in a vault: {problem}. Choose another.")


def obsidian_url(vault_name: str, path: str, heading: str = "") -> str:
    target = without_md(path) + (f"#{heading}" if heading else "")
    return f"obsidian://open?vault={quote(vault_name, safe='')}&file={quote(target, safe='')}"


def profile_folder(profile: str) -> str:
    return f"{PROFILES}/{profile}"


def jobs_folder(profile: str) -> str:
    return f"{profile_folder(profile)}/Jobs"


def profile_part(path: str) -> tuple[str, str]:
    """For a path in a profile's folder, the folded profile and the name below it."""
    if path[:5].lower() != "agent":
        return "", ""
    parts = [*casefold(path).split("/"), "", "", ""]
    if parts[:2] != ["agent", "profiles"] or not parts[2]:
        return "", ""
    return fold(path.split("/")[2]), parts[3]


def is_transcript(path: str) -> bool:
    return profile_part(path)[1] == "sessions"


def is_record(path: str) -> bool:
    """Whether it is a record: a transcript, run or proposal, which the model never writes."""
    return profile_part(path)[1] in ("sessions", "runs", "proposals")


def sets_permissions(path: str) -> bool:
    is_shared = casefold(path) in (fold(SETTINGS), fold(INSTRUCTIONS))
    return is_shared or profile_part(path)[1] == "soul.md"


def is_skill_or_job(path: str) -> bool:
    return is_within(casefold(path), SHARED_SKILLS) or profile_part(path)[1] in ("skills", "jobs")


def is_agent_internal(path: str) -> bool:
    """Whether it is one of the agent's settings or records, which ordinary search leaves out."""
    return is_record(path) or (sets_permissions(path) and is_within(path, AGENT))


def from_disk(name: str) -> str:
    """A name from the system as part of a vault path. It is read as UTF-8, whatever the locale."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", os.fsencode(name).decode("utf-8", errors="replace"))


def to_disk(path: str) -> str:
    return path if sys.platform == "win32" else os.fsdecode(path.encode("utf-8", "replace"))


def name_on_disk(folder: Path, name: str) -> str:
    if os.path.lexists(folder / to_disk(name)):
        return to_disk(name)
    return _listed_name(folder, name)


def as_listed(root: Path, file: Path) -> Path:
    """The file's path in the letter case that a listing gives, even if the disk ignores case."""
    found = root
    for name in file.relative_to(root).parts:
        may_differ = name != name.swapcase() and os.path.lexists(found / name.swapcase())
        found /= _listed_name(found, from_disk(name)) if may_differ else name
    return found


def _listed_name(folder: Path, name: str) -> str:
    try:
        listed = os.listdir(folder)
    except OSError:
        return to_disk(name)
    # A folder can hold thousands of files, and an ASCII name can differ only in case.
    folded = fold(name)
    near = (each for each in listed if not each.isascii() or each.lower() == folded)
    siblings = {from_disk(sibling): sibling for sibling in sorted(near)}
    alike = (on_disk for known, on_disk in siblings.items() if fold(known) == fold(name))
    return siblings.get(name) or next(alike, to_disk(name))


class FileInfo(NamedTuple):
    """A file's size and times, as a scan found them."""

    size: int
    mtime_ns: int
    created: float  # seconds; the modification time where the system keeps no other
    changed_ns: int = 0  # the ctime, which no program can set back; 0 for a file not on disk
    inode: int = 0
    is_link: bool = False  # the rest then describes the file that it leads to

    def is_settled(self, now_ns: int) -> bool:
        """Whether any change to the file after this time must show in its stat."""
        is_old = now_ns - self.changed_ns > SETTLE_NS and abs(now_ns - self.mtime_ns) > SETTLE_NS
        return is_old and bool(self.changed_ns)


def file_info(status: os.stat_result, is_link: bool) -> FileInfo:
    created = getattr(status, "st_birthtime") if _HAS_BIRTH_TIME else status.st_mtime  # noqa: B009
    inode = status.st_ino if _LISTS_INODES else 0
    fields = status.st_size, status.st_mtime_ns, created, status.st_ctime_ns, inode, is_link
    return tuple.__new__(FileInfo, fields)  # a scan makes very many, and this takes half the time
