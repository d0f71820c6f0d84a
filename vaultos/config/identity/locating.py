"""Where a recorded vault is now: in its place, renamed, on an unmounted drive, or gone."""

import os
from pathlib import Path

from vaultos.config.folders import is_bare
from vaultos.config.identity.folder_ids import FolderId, folder_id, nearby
from vaultos.config.identity.records import VaultRecord
from vaultos.config.identity.samples import Contents, take_sample


def is_in_place(record: VaultRecord) -> bool:
    """Whether the vault's own folder is at its recorded path."""
    return record.folder.matches(folder_id(Path(record.path)))


def is_own_folder(record: VaultRecord, root: Path, root_id: FolderId) -> bool:
    """Whether `root` is the very folder that was recorded, perhaps renamed."""
    if not record.folder.matches(root_id):
        return False
    if record.path == str(root):
        return True
    if is_in_place(record):
        return os.path.samefile(record.path, root)  # else it is in a snapshot of the whole drive
    # Without a creation time, the inode may be that of a deleted folder, so the files must agree.
    return bool(root_id.created_ns) or Contents(root).resemble(record.sample, at_same_path=True)


def find_near(record: VaultRecord, path: Path) -> Path | None:
    """The vault's own folder, if it has been renamed or moved to somewhere near this path."""
    for folder in nearby(path):
        if (found := folder_id(folder)) and is_own_folder(record, folder, found):
            return folder
    return None


def whereabouts(record: VaultRecord) -> Path:
    """The vault's present path if it can be found, else its last one."""
    path = Path(record.path)
    return path if is_in_place(record) else find_near(record, path) or path


def is_gone(record: VaultRecord, successor: Path) -> bool:
    """Whether the vault's folder is surely no more, so that `successor` might take its place.

    In doubt, as when its drive is not mounted, it is not gone.
    """
    path = Path(record.path)
    try:
        if is_in_place(record):
            return not take_sample(path)  # its files were moved out of it
        if find_near(record, path) or (path != successor and find_near(record, successor)):
            return False
        if path == successor:
            return True
        if may_be_unmounted(record) or Contents(path).resemble(record.sample, at_same_path=True):
            return False
    except OSError:
        return False
    return True


def may_be_unmounted(record: VaultRecord) -> bool:
    """Whether its drive is not there, or its path holds what may be an empty mount point."""
    path = Path(record.path)
    if not record.drive.matches(folder_id(Path(record.mount))):
        return True
    try:
        # If Obsidian is open during a move, it creates the folder again, with only .obsidian in it.
        return is_bare(path) and not (path / ".obsidian").exists()
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)


def is_only_mount_point(record: VaultRecord) -> bool:
    """Whether its drive is not mounted, and its path holds at most a few stray files."""
    path = Path(record.path)
    return (
        not os.path.ismount(record.mount)
        and not any(os.path.exists(path / name) for name in (".obsidian", "Agent"))
        and not is_in_place(record)
        and not Contents(path).resemble(record.sample, at_same_path=True)
    )
