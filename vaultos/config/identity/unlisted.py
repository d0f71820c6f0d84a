"""Data folders that `vaults.json` does not list, because they predate it or it was lost.

Without a record, three clues lead from such a folder to its vault: its name, which is a hash of the
vault's first path; its marker file; and its journal.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from vaultos.config.folders import MARKER_FILE
from vaultos.config.identity.folder_ids import FolderId, folder_id, nearby
from vaultos.config.identity.journal_evidence import latest_write_in, may_belong
from vaultos.config.identity.records import VaultRecord, name_by_path
from vaultos.config.identity.samples import Contents


class _Marker(NamedTuple):
    """A data folder's marker file."""

    text: str = ""  # DEVICE:INODE; empty if there is no file
    written_ns: int = 0


class UnlistedFolders:
    """The data folders in `parent` that are not empty and have no record, known by their names."""

    def __init__(self, parent: Path, records: Iterable[VaultRecord]) -> None:
        self._parent = parent
        self.names = {file.parent.name for file in parent.glob("*/*")} - {r.name for r in records}

    def find_by_marker(self, root: Path, root_id: FolderId) -> str:
        """The one that was last used with this very folder, under any path. Empty if none."""
        marked = [name for name in self.names if self._points_to(name, root_id)]
        if name_by_path(root) in marked:
            return name_by_path(root)
        return max(marked, key=lambda name: self._marker(name).written_ns, default="")

    def find_by_path(self, root: Path) -> str:
        """The one that is named for this path, if it belongs to the notes there. Else empty."""
        name = name_by_path(root)
        if name not in self.names:
            return ""
        if not self.has_marker(name):
            return name
        belongs = not self.renamed_from(root) and may_belong(self._parent / name, Contents(root))
        return name if belongs else ""

    def find_by_journal(self, root: Path) -> str:
        """The one whose writes these notes hold, if its own vault is not found. Else empty."""
        if not self.names:
            return ""
        contents = Contents(root)
        times = {name: latest_write_in(self._parent / name, contents) for name in self.names}
        name = max(times, key=times.__getitem__)
        return name if times[name] and self.is_orphan(name, root) else ""

    def is_orphan(self, name: str, root: Path) -> bool:
        """Whether its vault is nowhere near `root` or the home folder. `root` is not counted."""
        around = chain(nearby(root), nearby(Path(os.path.expanduser("~"), root.name)))
        return not any(
            (name_by_path(each) == name and self.find_by_path(each))
            or self._points_to(name, folder_id(each))
            for each in around
            if each != root
        )

    def marked_id(self, name: str) -> FolderId | None:
        """The id in its marker, which has no creation time."""
        with suppress(ValueError):
            device, inode = map(int, self._marker(name).text.split(":"))
            return FolderId(device, inode, 0)
        return None

    def has_marker(self, name: str) -> bool:
        return name in self.names and bool(self._marker(name).text)

    def renamed_from(self, path: Path) -> Path | None:
        """Where the vault that was at this path is now, if it is near."""
        name = name_by_path(path)
        around = nearby(path) if self.has_marker(name) else ()
        return next((each for each in around if self._points_to(name, folder_id(each))), None)

    def vaults_near(self, root: Path) -> list[Path]:
        """The other folders near `root` for whose path one of these is named."""
        around = nearby(root) if self.names else ()
        return [each for each in around if each != root and name_by_path(each) in self.names]

    def _points_to(self, name: str, id: FolderId | None) -> bool:
        """Whether its marker names that folder. One younger than the marker has a reused inode."""
        text, written_ns = self._marker(name)
        return bool(id and text == f"{id.device}:{id.inode}" and id.created_ns <= written_ns)

    def _marker(self, name: str) -> _Marker:
        with suppress(OSError):
            file = self._parent / name / MARKER_FILE
            return _Marker(file.read_text("ascii", "replace"), file.stat().st_mtime_ns)
        return _Marker()
