"""A file's name as the system has it: perhaps decomposed, in another case or another locale."""

import os
import sys
import unicodedata
from pathlib import Path

from vaultos.vault import paths


def from_disk(name: str) -> str:
    """Names in a vault are UTF-8, whatever the locale says."""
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
    """On a disk that ignores case, a file also opens under names that no listing gives."""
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
    # A folder can hold thousands, and a name in plain letters has only its case to differ in.
    folded = paths.fold(name)
    near = (each for each in listed if not each.isascii() or each.lower() == folded)
    siblings = {from_disk(sibling): sibling for sibling in sorted(near)}
    alike = (
        on_disk for known, on_disk in siblings.items() if paths.fold(known) == paths.fold(name)
    )
    return siblings.get(name) or next(alike, to_disk(name))
