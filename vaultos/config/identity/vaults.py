"""`Vaults`: the device's register of vaults, which says whose data folder is whose."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from vaultos.config.folders import VAULTS_FILE, holds_notes, make_private_folder
from vaultos.config.identity.folder_ids import FolderId, folder_id
from vaultos.config.identity.journal_evidence import last_used
from vaultos.config.identity.locating import (
    find_near,
    is_gone,
    is_in_place,
    is_only_mount_point,
    may_be_unmounted,
    whereabouts,
)
from vaultos.config.identity.recognition import Absent, best_match, recognise, unused_name
from vaultos.config.identity.records import VaultRecord, encode_records, name_by_path, read_records
from vaultos.config.identity.samples import SAMPLE_SIZE, take_sample
from vaultos.config.identity.unlisted import UnlistedFolders
from vaultos.errors import Conflict, UsageError

log = logging.getLogger(__name__)

_LOCK_SECONDS = 60
_COPY_WARNING = (
    "%s is a copy of the vault that was last at %s, so it starts with a history and "
    "pairings of its own. To move that vault here, delete the original before you go on."
)
_LOOKALIKE_WARNING = (
    "%s looks like the vault that was last at %s, but shows nothing that vaultos wrote there, "
    "so it starts with a history and pairings of its own. If it is that vault, run: "
    "vaultos adopt %s"
)


class Vaults:
    """The vaults that this device knows. Each `root` is a resolved path.

    Asking about a folder for the first time records it, unless `writes` is false. Nothing is ever
    written to the vault itself.
    """

    def __init__(self, data: Path, writes: bool) -> None:
        self._file, self._data_folders, self._writes = data / VAULTS_FILE, data / "vaults", writes

    def name_of(self, root: Path) -> str:
        """The name of the vault's data and index folders.

        If `root` is missing or cannot be listed, it is that of the vault which was there last.
        """
        records = read_records(self._file)
        if root_id := folder_id(root):
            if record := _current_record(root, root_id, records):
                return record.name
            with suppress(OSError):  # whoever reads the vault next reports it
                return self._register(root, root_id)
        last = _last_at(root, records)
        return last.name if last else name_by_path(root)

    def refresh(self, root: Path) -> None:
        """Sample the vault's notes again, or merge it into an older vault that it proves to be."""
        with suppress(OSError, Conflict):
            if not (record := self._record(root)) or not (root_id := folder_id(root)):
                return
            if older := self._older_self(record, root):
                self._merge(record, older)
            else:
                self._update(record, record.seen_at(root, root_id))

    def mark_used(self, root: Path) -> None:
        """Record that the vault has been written to or served, so that it is no longer new."""
        if record := self._record(root):
            sample = take_sample(root) if len(record.sample) < SAMPLE_SIZE // 4 else []
            self._update(record, record._replace(new_until=0, sample=sample or record.sample))

    def register_as_new(self, root: Path) -> None:
        """Record the folder as a new vault, whichever was there before."""
        with self._editing() as records:
            if root_id := folder_id(root):
                name = unused_name(root, root_id, records, self._data_folders)
                _put(records, VaultRecord.new(name, root, root_id))

    def orphans(self, root: Path) -> dict[str, str]:
        """The used data folders whose vault is not found: each name, with its last known path."""
        records = read_records(self._file)
        unlisted = UnlistedFolders(self._data_folders, records)
        lost = {name: "" for name in sorted(unlisted.names) if unlisted.is_orphan(name, root)}
        lost |= {each.name: each.path for each in records if is_gone(each, root)}
        lost.pop(self.name_of(root), None)
        return {name: path for name, path in lost.items() if _is_used(self._data_folders / name)}

    def check_adoptable(self, name: str) -> None:
        """Raise unless that data folder exists, and its vault is not in its place."""
        if name not in os.listdir(self._data_folders):
            raise UsageError(f"There is no data folder '{name}'. `vaultos doctor` names them.")
        for each in read_records(self._file):
            if each.name == name and is_in_place(each) and holds_notes(Path(each.path)):
                raise Conflict(f"{name} belongs to the vault at {each.path}, which is still there.")

    def adopt(self, root: Path, name: str) -> None:
        """Give the vault that data folder, on the person's word. Its present one is merged in."""
        if not (record := self._record(root)):
            raise Conflict(f"{self._file} cannot be written.")
        named = (each for each in read_records(self._file) if each.name == name)
        self._merge(record, next(named, record._replace(name=name)), is_final=True)

    def is_unmounted(self, root: Path) -> bool:
        """Whether the folder is only the mount point of a vault, whatever files lie in it."""
        last = _last_at(root, read_records(self._file))
        return bool(last and last.path == str(root) and is_only_mount_point(last))

    def was_at(self, root: Path, path: Path) -> bool:
        """Whether the vault has moved from that path, and no other has come there."""
        record = self._record(root)
        return bool(record and _once_had_path(record, path) and not holds_notes(path))

    def moved_from(self, path: Path, name: str = "") -> Path | None:
        """Where the vault that was at this path is now, if that is recorded or it is near."""
        records = read_records(self._file)
        named = (record for record in records if record.name == name)
        if not (record := next(named, None) or _last_at(path, [r for r in records if r.sample])):
            return UnlistedFolders(self._data_folders, records).renamed_from(path)
        last = Path(record.path)
        if is_in_place(record):
            return last if last != path else None
        return None if may_be_unmounted(record) else find_near(record, last)

    def family_of(self, root: Path) -> list[VaultRecord]:
        """The vault's original and its other copies, whether or not they still exist."""
        if not (record := self._record(root)):
            return []
        family = (each for each in read_records(self._file) if each.family == record.family)
        return [each for each in family if each.name != record.name]

    def records(self) -> list[VaultRecord]:
        """Every vault that this device knows, whether or not it still exists."""
        return list(read_records(self._file))

    def folder_of(self, record: VaultRecord) -> Path:
        """That vault's data folder."""
        return self._data_folders / record.name

    def _record(self, root: Path) -> VaultRecord | None:
        """The folder's record. None if the folder is no vault, or the record cannot be stored."""
        self.name_of(root)  # records it if need be
        root_id = folder_id(root)
        return _current_record(root, root_id, read_records(self._file)) if root_id else None

    def _register(self, root: Path, root_id: FolderId) -> str:
        """Work out which vault a folder without a record is, record that, and return its name."""
        with self._editing() as records:
            if found := _current_record(root, root_id, records):  # another process was first
                return found.name
            self._register_unlisted_near(root, root_id, records)
            record = recognise(root, root_id, records, self._data_folders)
            if isinstance(record, Absent):
                return record.name
            if self._writes and record.name not in (each.name for each in records):
                _warn_if_copy(record, records)
            _put(records, record)
            return record.name

    def _register_unlisted_near(
        self, root: Path, root_id: FolderId, records: list[VaultRecord]
    ) -> None:
        """Record the vaults near `root` that have only a data folder: it may be a copy of one."""
        unlisted = UnlistedFolders(self._data_folders, records)
        renamed = unlisted.renamed_from(root)
        if renamed and renamed != root and (renamed_id := folder_id(renamed)):
            before_renaming = VaultRecord.new(name_by_path(root), root, root_id)
            _put(records, before_renaming.seen_at(renamed, renamed_id))
        for other in unlisted.vaults_near(root):
            with suppress(OSError):
                other_id = folder_id(other)
                record = other_id and recognise(other, other_id, records, self._data_folders)
                if isinstance(record, VaultRecord) and record.name == name_by_path(other):
                    _put(records, record)

    def _older_self(self, record: VaultRecord, root: Path) -> VaultRecord | None:
        """The older vault that this one has turned out to be, if any.

        A vault is taken for a new one if it is opened before a restore has brought back enough of
        its notes, or before its original has been deleted.
        """
        if time.time() < record.new_until and not last_used(self.folder_of(record)):
            candidates = [
                each
                for each in read_records(self._file)
                if each.name != record.name
                and each.sample
                and (each.family == record.family or each.path == record.path)
                and each.new_until < record.new_until
            ]
        elif record.restored_at:  # an original that has been used since is a vault of its own
            candidates = [
                each
                for each in self.family_of(root)
                if each.has_been_at(root)
                and last_used(self.folder_of(each)) < record.restored_at
                and is_gone(each, root)
            ]
        else:
            return None
        older = best_match(root, candidates, self._data_folders)
        return older if older and is_gone(older, root) else None

    def _merge(self, record: VaultRecord, older: VaultRecord, is_final: bool = False) -> None:
        """Make one vault of the two, under the older name. If final, no folder can reclaim it."""
        from vaultos.config.identity.merging import merge

        with self._editing() as records:
            if self._writes and record.name in (each.name for each in records):
                merge(self.folder_of(record), self.folder_of(older))
                records[:] = [each for each in records if each.name != record.name]
                merged = older.taken_over_by(Path(record.path), record.folder)
                merged = merged._replace(new_until=0, restored_at=0)
                _put(records, merged._replace(former_folder=None) if is_final else merged)

    def _update(self, old: VaultRecord, new: VaultRecord) -> None:
        """Replace a record, unless another process has changed it meanwhile."""
        if new != old:
            with self._editing() as records:
                if old in records:
                    _put(records, new)

    @contextmanager
    def _editing(self) -> Iterator[list[VaultRecord]]:
        """The records, under a lock. Changes to the list are saved at the end.

        A failure to lock or save, as on a full disk, is no error: the same is worked out next time.
        """
        from filelock import FileLock

        from vaultos.config.files import write_durably

        with ExitStack() as held:
            is_locked = False
            with suppress(OSError):
                if self._writes:
                    file = make_private_folder(self._file.parent) / "vaults.lock"
                    held.enter_context(FileLock(file, timeout=_LOCK_SECONDS, mode=0o600))
                    is_locked = True
            before = read_records(self._file)
            yield (records := list(before))
            if is_locked and records != before:
                with suppress(OSError):
                    kept = [*filter(self._is_worth_keeping, records)]
                    write_durably(self._file, encode_records(kept))

    def _is_worth_keeping(self, record: VaultRecord) -> bool:
        return os.path.exists(self.folder_of(record)) or os.path.exists(record.path)


def _current_record(
    root: Path, root_id: FolderId, records: list[VaultRecord]
) -> VaultRecord | None:
    """The record that has both this path and this id."""
    last = _last_at(root, records)
    return last if last and last.path == str(root) and last.folder.matches(root_id) else None


def _last_at(path: Path, records: list[VaultRecord]) -> VaultRecord | None:
    """The latest vault that is recorded at this path, else the latest that has left it."""
    there = (each for each in reversed(records) if each.path == str(path))
    left = (each for each in reversed(records) if _once_had_path(each, path))
    return next(there, None) or next(left, None)


def _once_had_path(record: VaultRecord, path: Path) -> bool:
    """Only the last few paths are kept, but the name always tells the first."""
    return str(path) in record.former_paths or record.name == name_by_path(path)


def _put(records: list[VaultRecord], record: VaultRecord) -> None:
    """Add the record as the latest, in place of any with its name."""
    records[:] = [*(each for each in records if each.name != record.name), record]


def _is_used(data_folder: Path) -> bool:
    return bool(last_used(data_folder)) or (data_folder / "serve.log").exists()


def _warn_if_copy(record: VaultRecord, records: list[VaultRecord]) -> None:
    root = Path(record.path)
    if not (original := next((r for r in records if r.family == record.family), None)):
        return
    if is_gone(original, root):
        log.warning(_LOOKALIKE_WARNING, root, original.path, original.name)
    else:
        log.warning(_COPY_WARNING, root, whereabouts(original))
