"""Deciding what a folder without a record is: a vault that has moved, a copy, or a new one."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from vaultos.config.folders import is_bare
from vaultos.config.identity.folder_ids import FolderId
from vaultos.config.identity.journal_evidence import may_belong
from vaultos.config.identity.locating import is_gone, is_only_mount_point, is_own_folder
from vaultos.config.identity.records import RECLAIM_SECONDS, VaultRecord, name_by_path
from vaultos.config.identity.samples import Contents
from vaultos.config.identity.unlisted import UnlistedFolders

_NEW_SECONDS = 24 * 3600  # how long a new vault may yet prove to be an older one


class Absent(NamedTuple):
    """The folder is no vault, only the place of one that is away. No record is to change."""

    name: str


def recognise(
    root: Path, root_id: FolderId, records: list[VaultRecord], data_folders: Path
) -> VaultRecord | Absent:
    """The record that the folder should have. `data_folders` holds every vault's data folder."""
    # 1. The folder's id is known: it was renamed, or has turned up again.
    for record in reversed(records):
        if is_own_folder(record, root, root_id):
            return record.seen_at(root, root_id)
        if _may_reclaim(record, root, root_id):
            return record.seen_at(root, root_id)._replace(former_folder=None)
    unlisted = UnlistedFolders(data_folders, records)
    if name := unlisted.find_by_marker(root, root_id):
        return VaultRecord.new(name, root, root_id)

    # 2. Its path is known: it is a mount point, or a vault that has no record yet.
    last = next((record for record in reversed(records) if record.path == str(root)), None)
    if name := _absent_vault(root, root_id, last, unlisted):
        return Absent(name)
    if not last and (name := unlisted.find_by_path(root)):
        return VaultRecord.new(name, root, root_id)

    # 3. Its notes are known and their old folder is gone: it was moved by copying, or restored.
    original = best_match(root, records, data_folders)
    if original and is_gone(original, root):
        return original.taken_over_by(root, root_id)
    if not original and (name := unlisted.find_by_journal(root)):
        moved = VaultRecord.new(name, root, root_id).taken_over_by(root, root_id)
        return moved._replace(former_folder=unlisted.marked_id(name))

    # 4. It is a new vault, or a copy of one that still exists.
    record = VaultRecord.new(unused_name(root, root_id, records, data_folders), root, root_id)
    alike = original or best_match(root, records)
    return record._replace(
        family=alike.family if alike else record.name,
        new_until=time.time() + _NEW_SECONDS,
        restored_at=time.time() if original and original.has_been_at(root) else 0,
    )


def best_match(
    root: Path, records: list[VaultRecord], data_folders: Path | None = None
) -> VaultRecord | None:
    """The vault whose notes the folder holds. Of a vault and its copies, the likeliest.

    Vaults from one starter look alike, so with `data_folders` its journal must agree too.
    """
    if not records:
        return None
    contents = Contents(root)

    def rank(record: VaultRecord) -> tuple[object, ...]:
        gone = is_gone(record, root)
        return (
            not (gone and record.path == str(root)),  # first, one that is gone from this very path
            contents.distance(record.sample),
            not gone,
            Path(record.path).name != root.name,
            record.family != record.name,  # an original before its copies
        )

    alike = (r for r in reversed(records) if contents.resemble(r.sample, r.path == str(root)))
    proven = (r for r in alike if not data_folders or may_belong(data_folders / r.name, contents))
    return min(proven, key=rank, default=None)


def unused_name(
    root: Path, root_id: FolderId, records: Iterable[VaultRecord], data_folders: Path
) -> str:
    """A name for a new vault, which no record and no data folder has."""
    name, taken = name_by_path(root), {record.name for record in records}
    while name in taken or any((data_folders / name).glob("*")):
        name = name_by_path(root, f"{name} {root_id}")
    return name


def _may_reclaim(record: VaultRecord, root: Path, root_id: FolderId) -> bool:
    """Whether this is the original folder, whose record a copy took while it could not be found."""
    taken_at = record.former_until - RECLAIM_SECONDS
    return (
        root_id.matches(record.former_folder)
        and time.time() < record.former_until
        and root_id.created_ns / 1e9 < taken_at  # else its inode is reused
        and Contents(root).resemble(record.sample, at_same_path=True)
    )


def _absent_vault(
    root: Path, root_id: FolderId, last: VaultRecord | None, unlisted: UnlistedFolders
) -> str:
    """The name of the vault for which `root` may be only the mount point. Empty if none."""
    if last and is_only_mount_point(last):
        return last.name
    if not is_bare(root):
        return ""
    if last:
        # With the same inode, the folder was deleted and made again, so it is no mount point.
        same_inode = (last.folder.device, last.folder.inode) == (root_id.device, root_id.inode)
        return last.name if last.sample and not same_inode else ""
    return name_by_path(root) if unlisted.has_marker(name_by_path(root)) else ""
