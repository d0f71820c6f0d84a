"""Checks each hit against its file as it is now, since the index can lag behind."""

import os
from contextlib import suppress

from vaultos.errors import NotFound, Unreadable
from vaultos.index import documents
from vaultos.index.catalog import Entry
from vaultos.index.filters import permits
from vaultos.index.refresh import is_excluded
from vaultos.vault import paths
from vaultos.vault.hiding import Hiding
from vaultos.vault.scope import Scope
from vaultos.vault.vault import Vault


class Recheck:
    def __init__(self, vault: Vault, scope: Scope | None) -> None:
        self._vault, self._scope = vault, scope
        self._scoped = vault.scoped(scope)
        self._hiding = Hiding(self._scoped)
        self._verdicts: dict[int, bool] = {}
        self._plain_folders: dict[str, bool] = {}
        self.stale: list[str] = []
        self.unreadable: list[str] = []

    def passes(self, entry: Entry) -> bool:
        if entry.id not in self._verdicts:
            self._verdicts[entry.id] = self._passes(entry)
        return self._verdicts[entry.id]

    def may_count(self, entry: Entry) -> bool:
        """Whether a total may take it in. A stat settles that for most files."""
        folder, file = paths.folder_of(entry.path), os.path.join(self._vault.root, entry.path)
        if folder not in self._plain_folders:
            parent = os.path.dirname(file)
            self._plain_folders[folder] = os.path.realpath(parent) == parent
        if self._plain_folders[folder]:
            with suppress(OSError):
                status = os.lstat(file)  # a symlink's own differs from what was indexed
                if (status.st_size, status.st_mtime_ns) == (entry.size, entry.mtime):
                    return not (self._scope and self._hiding.hides(entry.path))
        return self.passes(entry)

    def _passes(self, entry: Entry) -> bool:
        if is_excluded(self._vault, entry.path):
            return False
        try:
            if self._scope and not self._is_permitted(self._scope, entry):
                return False
            if self._is_unchanged(entry):
                return True
        except (NotFound, FileNotFoundError):
            pass
        except (Unreadable, OSError) as error:
            if isinstance(error, OSError) or isinstance(error.__cause__, OSError):
                # The person may see what it last held. For a profile, it may be private by now.
                self.unreadable += [] if self._scope else [entry.path]
                return not self._scope
        self.stale.append(entry.path)
        return False

    def _is_permitted(self, scope: Scope, entry: Entry) -> bool:
        if entry.private or not (real := self._scoped.real_path(entry.path)):
            return False
        is_permitted = permits(scope, real, entry.profile)
        return is_permitted and not any(map(self._hiding.hides, {entry.path, real}))

    def _is_unchanged(self, entry: Entry) -> bool:
        if documents.is_pdf(entry.path):  # too large to read for every search
            status = self._vault.locate(entry.path).stat()
            if (status.st_size, status.st_mtime_ns) == (entry.size, entry.mtime):
                return True
        return documents.digest(documents.read_file(self._vault, entry.path)) == entry.digest
