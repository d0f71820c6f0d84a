"""What a profile may read and write, by path. `Vault` adds the checks that need the file."""

from dataclasses import dataclass

from vaultos.vault import paths, sync_copies
from vaultos.vault.folder import VaultFolder
from vaultos.vault.sync_copies import Confidence


@dataclass(frozen=True)
class Scope:
    """The paths that one profile may read and write.

    Entries are folders or notes. None means the whole vault, and `deny` wins.
    """

    profile: str
    read: tuple[str, ...] | None = None
    write: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    # `deny` entries that start a series, so that "Name 2" is not a copy
    series: tuple[str, ...] = ()
    linked: tuple[str, ...] = ()  # the folders outside the vault that its symlinks may lead to

    def permits_reading(self, path: str) -> bool:
        is_shared = paths.is_within(path, paths.SHARED_SKILLS) or path == paths.INSTRUCTIONS
        return self._permits(path, None if is_shared else self.read)

    def permits_writing(self, path: str) -> bool:
        return self._permits(path, self.write)

    def denies(self, path: str) -> bool:
        """Whether a `deny` entry covers the path, or the path is named like a copy of one."""
        if not self.deny:
            return False
        if _is_among(path, self.deny):
            return True
        return any(
            _is_among(original.path, self.deny)
            and not (
                original.service == sync_copies.ICLOUD and _is_among(original.path, self.series)
            )
            for original in sync_copies.possible_originals(path)
            if original.confidence >= Confidence.LIKELY
        )

    def not_found(self, vault: VaultFolder) -> list[str]:
        """The entries of `read` and `write` that match nothing."""
        return [
            entry
            for entry in dict.fromkeys((*(self.read or ()), *(self.write or ())))
            if not any(vault.locate(path).exists() for path in (entry, f"{entry}.md"))
        ]

    def _permits(self, path: str, entries: tuple[str, ...] | None) -> bool:
        # Records quote notes that may have been hidden since, so no profile reads them raw.
        if paths.is_hidden(path) or paths.is_record(path) or self.denies(path):
            return False
        owner, own = paths.profile_part(path)[0], paths.fold(self.profile)
        if path[:5].lower() == "agent":  # sync can copy any folder on the way to a profile's
            for original in sync_copies.possible_originals(path):
                is_foreign = not owner and paths.profile_part(original.path)[0] not in ("", own)
                if original.confidence >= Confidence.LIKELY and (
                    is_foreign or paths.is_record(original.path)
                ):
                    return False
        if owner:
            return owner == own
        return entries is None or any(paths.is_within(path, entry) for entry in entries)


def _is_among(path: str, entries: tuple[str, ...]) -> bool:
    path = paths.casefold(path)
    if paths.is_text(path) and path not in map(paths.casefold, entries):
        path = path.rpartition(".")[0] + ".md"  # the entry `Diary` also covers Diary.txt
    return any(paths.is_within(path, paths.casefold(entry)) for entry in entries)
