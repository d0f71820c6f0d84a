"""A vault as one reader sees it: the person sees all of it, a profile only its scope."""

import logging
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from vaultos.errors import NotFound, Unreadable
from vaultos.vault import paths
from vaultos.vault.disk_names import as_listed, from_disk, name_on_disk, to_disk
from vaultos.vault.obsidian import ObsidianSettings
from vaultos.vault.presence import check_present
from vaultos.vault.resolve import Resolver, spelt_like
from vaultos.vault.scope import Scope

if TYPE_CHECKING:
    from vaultos.vault.note import Note

log = logging.getLogger(__name__)

MAX_NOTE_BYTES = 10 * 1024 * 1024
_HEAD_BYTES = 1024 * 1024  # more than any front matter

Enters = Callable[[str], bool]  # whether a scan goes into this folder


class FileInfo(NamedTuple):
    size: int
    mtime_ns: int
    created: float  # seconds; the modification time where the system keeps no other


class Listing(NamedTuple):
    files: dict[str, FileInfo]
    unreadable: dict[str, str]  # path and reason; what lies below is unknown, not deleted


class Vault:
    """Reads go to the disk every time, so a hand edit is seen at once."""

    def __init__(self, root: Path | str, scope: Scope | None = None) -> None:
        self.root = Path(root).expanduser().resolve()
        self.scope = scope

    def scoped(self, scope: Scope | None) -> "Vault":
        return Vault(self.root, scope)

    @cached_property
    def obsidian(self) -> ObsidianSettings:
        """Read once for this object; a long-lived reader makes a new one to see changes."""
        return ObsidianSettings(self.root)

    def url(self, path: str, heading: str = "") -> str:
        return paths.obsidian_url(self.root.name, path, heading)

    def scan(self, folder: str = "", enters: Enters = lambda folder: True) -> Listing:
        """Every file below `folder` that Obsidian would show, whatever the scope."""
        listing = Listing({}, {})
        start = self.locate(folder)
        if start.is_dir() and not paths.is_hidden(folder):
            prefix = self.path_of(as_listed(self.root, start)) + "/" if folder else ""
            self._walk(str(start), prefix, listing, (self.root,), enters)
        check_present(self.root)  # last, since the drive may leave during the walk
        return listing

    def files(self, folder: str = "") -> dict[str, FileInfo]:
        """The files that this reader may see, in order of path."""
        found = sorted(self.scan(folder).files.items())
        if not self.scope:
            return dict(found)
        # Following symlinks is most of the cost of `can_read`, so it is done once for a folder.
        folders = {paths.folder_of(path) for path, _ in found}
        unlinked = {each for each in folders if not each or self._real_path(each) == each}
        return {path: info for path, info in found if self._lists(path, unlinked)}

    def notes(self, folder: str = "") -> Iterator["Note"]:
        """Every readable note. One that cannot be read is named in a warning."""
        for path in filter(paths.is_note, sorted(self.scan(folder).files)):
            try:
                yield self.read(path)
            except NotFound:
                continue
            except Unreadable as error:
                log.warning("%s", error)

    def souls(self) -> dict[str, str]:
        """Each profile's name and the path of its SOUL.md."""
        souls = sorted(self.locate(paths.PROFILES).glob("*/[Ss][Oo][Uu][Ll].[Mm][Dd]"))
        check_present(self.root)
        return {self.path_of(soul).split("/")[2]: self.path_of(soul) for soul in souls}

    def resolver(self) -> Resolver:
        """For the files as they are now. Keep it while resolving many links."""
        return Resolver(self.files())

    def find(self, name: str, source: str = "") -> str:
        """The path of the file that a vault path, a link name or a [[link]] means."""
        name = name.strip()
        if name.removeprefix("!").startswith("[[") and name.endswith("]]"):
            name = name.removeprefix("!")[2:-2].partition("|")[0].partition("#")[0].strip()
        if Path(name).is_absolute() and Path(name).is_relative_to(self.root):
            name = self.path_of(Path(name))
        wanted = paths.clean(name)
        for path in (paths.with_md(wanted), wanted):
            if self.can_read(path):
                return self.spelled(path)
        # Only files of that name are opened to see whether they are private.
        stem, files = paths.fold(paths.name_of(wanted)), self.scan().files
        named = (p for p in files if paths.fold(paths.name_of(p)).startswith(stem))
        if wanted and (found := Resolver(filter(self.can_read, named)).resolve(wanted, source)):
            return found
        raise _not_found(name, near=next(filter(self.can_read, spelt_like(wanted, files)), ""))

    def can_read(self, path: str) -> bool:
        """Whether the file exists and this reader may see it, as it is now."""
        try:
            if self.scope and paths.is_text(self._real_path(path)):
                self.read_bytes(path)
            return self._reach(path).is_file()
        except (NotFound, Unreadable, OSError):
            return False

    def read(self, path: str) -> "Note":
        from vaultos.vault.note import Note

        return Note.from_bytes(path, self.read_bytes(path))

    def read_bytes(self, path: str, limit: int = MAX_NOTE_BYTES) -> bytes:
        try:
            file = self._reach(path)
            status = file.stat()
            if not stat.S_ISREG(status.st_mode):
                raise _not_found(path)
            if status.st_size > limit:
                with file.open("rb") as stream:
                    if self.scope and _is_private(stream.read(_HEAD_BYTES)):
                        raise _not_found(path)
                raise Unreadable(f"{path} is larger than {limit // 2**20} MB. Split it up.")
            data = file.read_bytes()
        except (FileNotFoundError, NotADirectoryError) as error:
            check_present(self.root)
            raise _not_found(path) from error
        except OSError as error:
            raise Unreadable(f"{path} cannot be read: {error.strerror}.") from error
        if self.scope and _is_private(data):
            raise _not_found(path)
        return data

    def may_write(self, path: str) -> bool:
        """Whether the scope allows writing at this path, and wherever its symlinks lead."""
        if not self.scope:
            return not paths.is_hidden(path)
        real = self._real_path(path)
        return bool(real) and all(map(self.scope.permits_writing, (path, real)))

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

    def _lists(self, path: str, unlinked_folders: set[str]) -> bool:
        """The same as `can_read`, for a path that a scan has just given."""
        if self.scope and paths.folder_of(path) in unlinked_folders:
            file = os.path.join(self.root, to_disk(path))
            with suppress(OSError):
                status = os.lstat(file)
                if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_NOTE_BYTES:
                    permitted = self.scope.permits_reading(path)
                    if not permitted or not paths.is_text(path):
                        return permitted
                    with open(file, "rb", buffering=0) as stream:
                        return not (_is_private(stream.read()) or self.copies_private(path))
        return self.can_read(path)

    def _reach(self, path: str) -> Path:
        path = paths.clean(path)
        if paths.is_hidden(path):
            raise _not_found(path)
        if self.scope:
            real = self.scope.permits_reading(path) and self._real_path(path)
            if not real or not self.scope.permits_reading(real) or self.copies_private(real):
                raise _not_found(path)
        return self.locate(path)

    def copies_private(self, path: str) -> bool:
        """A sync-conflict copy may come from a device where `private` had not arrived yet."""
        original = paths.without_conflict_mark(path)
        if original == path or not (file := self.locate(original)).is_file():
            return False
        with file.open("rb") as stream:
            return _is_private(stream.read(_HEAD_BYTES))

    def _real_path(self, path: str) -> str:
        """The vault path after following symlinks; empty if they lead outside."""
        real = Path(os.path.realpath(self.locate(path)))
        return self.path_of(real) if real.is_relative_to(self.root) else ""

    def _walk(
        self, folder: str, prefix: str, listing: Listing, trees: tuple[Path, ...], enters: Enters
    ) -> None:
        if not enters(prefix.rstrip("/")):
            return
        try:
            entries = [entry for entry in os.scandir(folder) if entry.name[0] != "."]
        except OSError as error:
            listing.unreadable[prefix.rstrip("/")] = str(error.strerror)
            return
        for entry in entries:
            path = prefix + from_disk(entry.name)
            try:
                if "\ufffd" in path and "\ufffd" not in entry.name:
                    listing.unreadable[path] = "its name is not UTF-8"
                elif entry.is_file():
                    status = entry.stat()
                    created = getattr(status, "st_birthtime", status.st_mtime)
                    listing.files[path] = FileInfo(status.st_size, status.st_mtime_ns, created)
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


def _not_found(name: str, near: str = "") -> NotFound:
    hint = f"Did you mean '{near}'?" if near else "Search for it, or check its path."
    return NotFound(f"There is no note '{name}'. {hint}")


def _is_private(data: bytes) -> bool:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):  # not a readable note, but its name can leak
        data = data.decode("utf-16", errors="replace").encode()
    if not data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"---"):
        return False
    if b"private" not in data.lower():
        return False
    from vaultos.vault.note import Note

    return Note("", data.decode("utf-8", errors="replace")).private
