"""`Vault`, the one way to read notes: the person sees all of them, a profile only its scope."""

import logging
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from vaultos.errors import NotFound, Unreadable
from vaultos.vault import icloud, paths, symlinks
from vaultos.vault.folder import Listing, VaultFolder
from vaultos.vault.hiding import HidingCheck, is_private_file
from vaultos.vault.mount import check_present
from vaultos.vault.note_kinds import is_private, is_transcript
from vaultos.vault.paths import FileInfo, to_disk
from vaultos.vault.scope import Scope
from vaultos.vault.syntax.resolve import Resolver, name_key, similar_names

if TYPE_CHECKING:
    from vaultos.vault.metadata.cache import MetadataCache
    from vaultos.vault.syntax.note import Note

log = logging.getLogger(__name__)

MAX_NOTE_BYTES = 10 * 1024 * 1024
_FEW_FILES = 100  # reading this many is quicker than opening the metadata cache


class Vault(VaultFolder):
    """A vault as one reader sees it. With a `scope`, whatever is hidden seems not to exist.

    Reads go to the disk every time, so a hand edit is seen at once.
    """

    def __init__(self, root: Path | str, scope: Scope | None = None) -> None:
        super().__init__(root)
        self.scope = scope

    def scoped(self, scope: Scope | None) -> "Vault":
        return Vault(self.root, scope)

    def files(self, folder: str = "") -> dict[str, FileInfo]:
        """The files that this reader may see, in order of path."""
        listed = self.scan(folder).files
        if folder or not self.scope:
            return self._shown(listed)
        cache = self.metadata_cache(listed) if len(listed) > _FEW_FILES else None
        return self.visible(listed, cache)

    def visible(
        self, listed: dict[str, FileInfo], cache: "MetadataCache | None"
    ) -> dict[str, FileInfo]:
        """Like `files`, from a scan of the whole vault and the cache that was opened for it."""
        return self._shown(listed, cache, is_whole=True)

    def metadata_cache(self, listed: Mapping[str, FileInfo]) -> "MetadataCache":
        """The cache, for the files of a scan of the whole vault. Most callers want a `Graph`."""
        from vaultos.vault.metadata.cache import MetadataCache

        return MetadataCache(self, listed, self.read_bytes, MAX_NOTE_BYTES, bool(self.scope))

    def notes(self, folder: str = "") -> Iterator["Note"]:
        """Every readable note. One that cannot be read is named in a warning."""
        for path in filter(paths.is_note, sorted(self.scan(folder).files)):
            try:
                yield self.read(path)
            except NotFound:
                continue
            except Unreadable as error:
                log.warning("%s", error)

    def resolver(self) -> Resolver:
        """A link resolver for the files as they are now. Keep it while resolving many links."""
        return Resolver(self.files())

    def find(self, name: str, source: str = "", listing: Listing | None = None) -> str:
        """The path of the file that a vault path, a link name or a [[link]] means.

        `listing`, of the whole vault, saves a scan.
        """
        if name != name.strip() and self.can_read(name):  # a file's name may start with a space
            return self.spelled(paths.clean(name))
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
        stem, (files, unreadable, _) = name_key(wanted), listing or self.scan()
        named = (p for p in files if stem in paths.fold(p) and name_key(p).startswith(stem))
        if wanted and (found := Resolver(filter(self.can_read, named)).resolve(wanted, source)):
            return found
        if wanted and not self.scope and (away := Resolver(unreadable).resolve(wanted, source)):
            icloud.check_downloaded(self, away)
        raise _not_found(name, near=next(filter(self.can_read, similar_names(wanted, files)), ""))

    def can_read(self, path: str) -> bool:
        """Whether the file exists and this reader may see it, as it is now."""
        try:
            if self.scope and paths.is_text(os.path.realpath(self.locate(path))):
                self._read_checked(path, self._checked_file(path), MAX_NOTE_BYTES)
                return True
            return self._checked_file(path).is_file()
        except (NotFound, Unreadable, OSError):
            return False

    def read(self, path: str) -> "Note":
        from vaultos.vault.syntax.note import Note

        return Note.from_bytes(path, self.read_bytes(path))

    def read_bytes(self, path: str, limit: int = MAX_NOTE_BYTES) -> bytes:
        return self._read_checked(path, self._checked_file(path), limit)

    def _read_checked(self, path: str, file: Path, limit: int) -> bytes:
        try:
            status = file.stat()
            if not stat.S_ISREG(status.st_mode):
                raise _not_found(path)
            if status.st_size > limit:
                if self.scope and is_private_file(self, path):
                    raise _not_found(path)
                raise Unreadable(f"is larger than {limit // 2**20} MB. Split it up.", path)
            data = file.read_bytes()
        except (FileNotFoundError, NotADirectoryError) as error:
            check_present(self.root)
            if not self.scope:  # to a profile, it may be private
                icloud.check_downloaded(self, path)
            raise _not_found(path) from error
        except OSError as error:
            raise Unreadable(f"cannot be read: {error.strerror}.", path) from error
        if self.scope and _hides_itself(data):
            raise _not_found(path)
        return data

    def may_write(self, path: str) -> bool:
        """Whether the scope allows writing at this path, and wherever its symlinks lead."""
        if not self.scope:
            return not paths.is_hidden(path)
        real = self.real_path(path)
        is_permitted = bool(real) and all(map(self.scope.permits_writing, (path, real)))
        # A new note under such a name would be hidden from its own writer.
        return is_permitted and not (paths.is_note(real) and self._hiding().copies_hidden(real))

    def real_path(self, path: str) -> str:
        """The vault path after following symlinks. Empty if they lead where the scope does not."""
        real = Path(os.path.realpath(self.locate(path)))
        if real.is_relative_to(self.root):
            return self.path_of(real)
        if not self.scope or not symlinks.is_allowed(real, self.scope.linked):
            return ""
        # A second link may lead to the same place as a denied one.
        denied = (each for entry in self.scope.deny for each in (entry, entry + ".md"))
        is_denied = any(real.is_relative_to(os.path.realpath(self.locate(each))) for each in denied)
        return "" if is_denied else self.spelled(path)

    def _hiding(self, files: dict[str, FileInfo] | None = None) -> HidingCheck:
        return HidingCheck(self, files=files)

    def _shown(
        self,
        listed: dict[str, FileInfo],
        cache: "MetadataCache | None" = None,
        is_whole: bool = False,
    ) -> dict[str, FileInfo]:
        found = sorted(listed)
        if self.scope:
            # Following symlinks is most of the cost of `can_read`, so it is done once for a folder.
            folders = set(map(paths.folder_of, found))
            unlinked = {each for each in folders if not each or self.real_path(each) == each}
            hiding = self._hiding(listed if is_whole else None)
            found = [p for p in found if self._lists(p, listed[p], unlinked, hiding, cache)]
        return {path: listed[path] for path in found}

    def _lists(
        self,
        path: str,
        info: FileInfo,
        unlinked_folders: set[str],
        hiding: HidingCheck,
        cache: "MetadataCache | None",
    ) -> bool:
        """The same as `can_read`, for a path that a scan has just given."""
        is_text = paths.is_text(path)
        is_plain = not info.is_link and paths.folder_of(path) in unlinked_folders
        if self.scope and is_plain and (info.size <= MAX_NOTE_BYTES or not is_text):
            with suppress(OSError):
                if not self.scope.permits_reading(path) or hiding.hides(path):
                    return False
                if not is_text:
                    return True
                if cache and (status := cache.status(path)):
                    return not (status.is_private or status.is_transcript)
                with open(os.path.join(self.root, to_disk(path)), "rb", buffering=0) as stream:
                    return not _hides_itself(stream.read())
        return self.can_read(path)

    def _checked_file(self, path: str) -> Path:
        path = paths.clean(path)
        if paths.is_hidden(path):
            raise _not_found(path)
        file = self.locate(path)
        if self.scope:
            real = self.scope.permits_reading(path) and self.real_path(path)
            if not real or not self.scope.permits_reading(real):
                raise _not_found(path)
            # A name that is only being tried out must not cost a look at the whole vault.
            if os.path.isfile(file) and any(map(self._hiding().hides, {path, real})):
                raise _not_found(path)
        return file


def _not_found(name: str, near: str = "") -> NotFound:
    hint = f"Did you mean '{near}'?" if near else "Search for it, or check its path."
    return NotFound(f"There is no note '{name}'. {hint}")


def _hides_itself(data: bytes) -> bool:
    """Whether it is private, or is a transcript, which may quote notes that are hidden now."""
    return is_private(data) or is_transcript(data)
