"""What the device knows of each vault: `vaults.json`, and data folders that it does not list."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from vaultos.config.identity.fingerprints import Contents, may_belong, proven_until
from vaultos.config.identity.folder_ids import FolderId, folder_id, nearby
from vaultos.errors import ConfigError

FORMAT = 1

MARK = "vault-folder"  # holds DEVICE:INODE of the folder that the notes were last seen in


class Record(NamedTuple):
    """One vault, as it was last seen."""

    name: str  # of its data folder and its index folder. It never changes.
    path: str
    folder: FolderId
    mount: str
    drive: FolderId  # the folder at `mount`
    sample: list[tuple[str, int, str]]
    former_paths: list[str]
    family: str  # the name of the vault that it is a copy of, or its own
    new_until: float = 0  # until then it may yet prove to be an older vault, half restored
    former_folder: FolderId | None = None  # if that turns up, it was not gone after all
    former_until: float = 0
    restored_at: float = 0  # when it was found in the place of its original, which still existed


def name_by_path(root: Path, salt: str = "") -> str:
    """The name that a vault gets where it is first seen."""
    label = re.sub(r"[^A-Za-z0-9]+", "-", root.name)[:24].strip("-") or "vault"
    return f"{label}-{hashlib.sha256(os.fsencode(root) + salt.encode()).hexdigest()[:10]}"


def read_records(file: Path) -> list[Record]:
    """The one that changed last comes last. Without the file, folders are found by their marks."""
    try:
        stored = json.loads(file.read_bytes())
        if stored["format"] > FORMAT:
            raise ConfigError(
                f"{file} has format {stored['format']}, and this vaultos knows {FORMAT}. "
                "Upgrade vaultos."
            )
        return [_record(values) for values in stored["vaults"]]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def as_bytes(records: Sequence[Record]) -> bytes:
    return json.dumps({"format": FORMAT, "vaults": [each._asdict() for each in records]}).encode()


def _record(values: dict[str, Any]) -> Record:
    ids = {
        key: values[key] and FolderId(*values[key]) for key in ("folder", "drive", "former_folder")
    }
    return Record(**{**values, **ids, "sample": [tuple(mark) for mark in values["sample"]]})


# Data folders that `vaults.json` does not list: older than that file, or it was lost.


class Unlisted:
    def __init__(self, parent: Path, listed: Collection[str]) -> None:
        self._parent = parent
        self.names = {file.parent.name for file in parent.glob("*/*")} - set(listed)

    def of_folder(self, root: Path, here: FolderId) -> str:
        """The name of the one that was last used with this very folder, under any path."""
        marked = [name for name in self.names if self._marks(name, here)]
        if name_by_path(root) in marked:
            return name_by_path(root)
        return max(marked, key=lambda name: self._mark(name)[1], default="")

    def is_at(self, root: Path) -> bool:
        """Whether the one that is named for this path belongs to the notes that are there now."""
        name = name_by_path(root)
        if name not in self.names:
            return False
        if not self.is_marked(name):
            return True
        return not self.renamed_from(root) and may_belong(self._parent / name, Contents(root))

    def moved_to(self, root: Path) -> str:
        """The name of the one whose writes are in these notes, if its own folder is not found."""
        if not self.names:
            return ""
        contents = Contents(root)
        proven = {n: time for n in self.names if (time := proven_until(self._parent / n, contents))}
        name = max(proven, key=proven.__getitem__, default="")
        return name if name and self.is_lost(name, root) else ""

    def is_lost(self, name: str, root: Path) -> bool:
        """Its vault's path is not recorded, so that is looked for near `root` and at home."""
        around = chain(nearby(root), nearby(Path(os.path.expanduser("~"), root.name)))
        return not any(
            (name_by_path(each) == name and self.is_at(each)) or self._marks(name, folder_id(each))
            for each in around
            if each != root
        )

    def last_folder(self, name: str) -> FolderId | None:
        with suppress(ValueError):
            device, inode = map(int, self._mark(name)[0].split(":"))
            return FolderId(device, inode, 0)
        return None

    def is_marked(self, name: str) -> bool:
        return name in self.names and bool(self._mark(name)[0])

    def renamed_from(self, path: Path) -> Path | None:
        """Where the folder that was at this path is now, if it is near."""
        name = name_by_path(path)
        around = nearby(path) if self.is_marked(name) else ()
        return next((each for each in around if self._marks(name, folder_id(each))), None)

    def around(self, root: Path) -> list[Path]:
        """Vaults near this one whose data folder is one of these."""
        around = nearby(root) if self.names else ()
        return [each for each in around if each != root and name_by_path(each) in self.names]

    def _marks(self, name: str, here: FolderId | None) -> bool:
        """A folder that is younger than the mark has only been given a deleted one's inode."""
        text, written = self._mark(name)
        return bool(here and text == f"{here.device}:{here.inode}" and here.born <= written)

    def _mark(self, name: str) -> tuple[str, int]:
        with suppress(OSError):
            file = self._parent / name / MARK
            return file.read_text("ascii", "replace"), file.stat().st_mtime_ns
        return "", 0
