"""A vault's folder on disk: listing its files, and finding the file behind a vault path."""

import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from vaultos.vault import paths
from vaultos.vault.mount import check_present
from vaultos.vault.obsidian.settings import ObsidianSettings
from vaultos.vault.paths import FileInfo, as_listed, file_info, from_disk, name_on_disk, to_disk

_ICLOUD_PLACEHOLDER = re.compile(r"\.([^.].*)\.icloud", re.DOTALL)

FolderFilter = Callable[[str], bool]  # whether a scan goes into this folder


class Listing(NamedTuple):
    """The result of a scan: the files found, and what could not be read."""

    files: dict[str, FileInfo]
    unreadable: dict[str, str]  # path and reason; what lies below is unknown, not deleted
    evicted: list[str]  # those of `unreadable` that iCloud has not downloaded


class VaultFolder:
    """The names and places of a vault's files. It reads no note and applies no scope.

    `Vault` adds both. Use this type only for code that `Vault` itself is built on.
    """

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root).expanduser().resolve()

    @cached_property
    def obsidian(self) -> ObsidianSettings:
        """Obsidian's settings, read once. A long-lived reader makes a new object to see changes."""
        return ObsidianSettings(self.root)

    def url(self, path: str, heading: str = "") -> str:
        return paths.obsidian_url(self.root.name, path, heading)

    def scan(self, folder: str = "", enters: FolderFilter = lambda folder: True) -> Listing:
        """Every file below `folder` that Obsidian would show, whatever the scope."""
        listing = Listing({}, {}, [])
        start = self.locate(folder)
        if start.is_dir() and not paths.is_hidden(folder):
            prefix = self.path_of(as_listed(self.root, start)) + "/" if folder else ""
            self._walk(str(start), prefix, listing, (self.root,), enters)
        check_present(self.root)  # last, since the drive may leave during the walk
        return listing

    def souls(self) -> dict[str, str]:
        """Each profile's name and the path of its SOUL.md."""
        souls = sorted(self.locate(paths.PROFILES).glob("*/[Ss][Oo][Uu][Ll].[Mm][Dd]"))
        check_present(self.root)
        return {self.path_of(soul).split("/")[2]: self.path_of(soul) for soul in souls}

    def locate(self, path: str) -> Path:
        """The file on disk, whose name may be decomposed or in another case. It may not exist."""
        path = paths.clean(path)
        direct = self.root / to_disk(path)
        if os.path.lexists(direct):
            return direct
        found = self.root
        for part in path.split("/"):
            found = found / name_on_disk(found, part)
        return found

    def spelled(self, path: str) -> str:
        """The path as a listing gives it, in whatever letter case it was typed."""
        return self.path_of(as_listed(self.root, self.locate(path)))

    def path_of(self, file: Path) -> str:
        return from_disk(file.relative_to(self.root).as_posix())

    def _walk(
        self,
        folder: str,
        prefix: str,
        listing: Listing,
        trees: tuple[Path, ...],
        enters: FolderFilter,
    ) -> None:
        if not enters(prefix.rstrip("/")):
            return
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            listing.unreadable[prefix.rstrip("/")] = str(error.strerror)
            return
        for entry in entries:
            if entry.name[0] == ".":
                name = evicted_name(entry.name)
                if name and not os.path.lexists(os.path.join(folder, name)):
                    listing.unreadable[prefix + from_disk(name)] = "iCloud has not downloaded it"
                    listing.evicted.append(prefix + from_disk(name))
                continue
            path = prefix + from_disk(entry.name)
            try:
                if "\ufffd" in path and "\ufffd" not in entry.name:
                    listing.unreadable[path] = "its name is not UTF-8"
                elif entry.is_file():
                    listing.files[path] = file_info(entry.stat(), entry.is_symlink())
                elif entry.is_dir(follow_symlinks=False):
                    self._walk(entry.path, path + "/", listing, trees, enters)
                elif entry.is_dir():
                    # Like Obsidian, follow a link only to a folder apart from those walked.
                    real = Path(entry.path).resolve()
                    if not any(real.is_relative_to(t) or t.is_relative_to(real) for t in trees):
                        self._walk(entry.path, path + "/", listing, (*trees, real), enters)
            except FileNotFoundError:
                continue
            except OSError as error:
                listing.unreadable[path] = str(error.strerror)


def evicted_name(name: str) -> str:
    """The name of the file that this iCloud placeholder stands for. Empty for any other name."""
    return found[1] if (found := _ICLOUD_PLACEHOLDER.fullmatch(name)) else ""
