"""Telling a vault that has moved from a copy, and from a new one in its place."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from vaultos.config.folders import is_bare
from vaultos.config.identity.fingerprints import Contents, may_belong, take_sample
from vaultos.config.identity.folder_ids import FolderId, folder_id, mount_point, nearby
from vaultos.config.identity.records import Record, Unlisted, name_by_path

_NEW_SECONDS = 24 * 3600
_RECLAIM_SECONDS = 7 * 24 * 3600
_MOST_FORMER_PATHS = 10


def recognise(root: Path, here: FolderId, records: list[Record], folders: Path) -> Record | str:
    """The record that the folder should have. A name alone is of a vault that is away from here."""
    for record in reversed(records):
        if _is_renamed(record, root, here):
            return placed(record, root, here)
        if _is_back(record, root, here):
            return placed(record, root, here)._replace(former_folder=None)
    unlisted = Unlisted(folders, [record.name for record in records])
    if name := unlisted.of_folder(root, here):
        return new_record(name, root, here)
    last = next((record for record in reversed(records) if record.path == str(root)), None)
    if last and is_littered_mount_point(last):
        return last.name
    if is_bare(root):
        # The same inode with another birth was deleted and made anew. Else it may be a mount point.
        if last and last.sample and last.folder[:2] != here[:2]:
            return last.name
        if not last and unlisted.is_marked(name_by_path(root)):
            return name_by_path(root)
    if not last and unlisted.is_at(root):
        return new_record(name_by_path(root), root, here)
    own = likest(root, records, folders)
    if own and is_gone(own, root):
        return taken_over(own, root, here)
    if not own and (name := unlisted.moved_to(root)):
        moved = taken_over(new_record(name, root, here), root, here)
        return moved._replace(former_folder=unlisted.last_folder(name))
    record = new_record(free_name(root, here, records, folders), root, here)
    alike = own or likest(root, records)
    return record._replace(
        family=alike.family if alike else record.name,
        new_until=time.time() + _NEW_SECONDS,
        restored_at=time.time() if own and has_been_at(own, root) else 0,
    )


def has_been_at(record: Record, root: Path) -> bool:
    return str(root) in (record.path, *record.former_paths)


def new_record(name: str, root: Path, here: FolderId) -> Record:
    return placed(Record(name, str(root), here, "", here, [], [], name), root, here)


def free_name(root: Path, here: FolderId, records: Iterable[Record], folders: Path) -> str:
    name, taken = name_by_path(root), {record.name for record in records}
    while name in taken or any((folders / name).glob("*")):
        name = name_by_path(root, f"{name} {here}")
    return name


def placed(record: Record, root: Path, here: FolderId) -> Record:
    """The record of a vault that is now in this folder."""
    former = [path for path in (*record.former_paths, record.path) if path != str(root)]
    mount = mount_point(root)
    return record._replace(
        path=str(root),
        folder=here,
        mount=str(mount),
        drive=folder_id(mount) or here,
        sample=take_sample(root) or record.sample,
        former_paths=former[-_MOST_FORMER_PATHS:],
    )


def taken_over(record: Record, root: Path, here: FolderId) -> Record:
    until = time.time() + _RECLAIM_SECONDS
    return placed(record, root, here)._replace(former_folder=record.folder, former_until=until)


def likest(root: Path, records: list[Record], folders: Path | None = None) -> Record | None:
    """The vault whose notes the folder holds. Of a vault and its copies, the likeliest.

    Vaults from one starter look alike. With `folders`, its data folder must bear it out too.
    """
    if not records:
        return None
    contents = Contents(root)

    def rank(record: Record) -> tuple[object, ...]:
        is_missed = is_gone(record, root)
        return (
            not (is_missed and record.path == str(root)),
            contents.distance(record.sample),
            not is_missed,
            Path(record.path).name != root.name,
            record.family != record.name,
        )

    alike = (r for r in reversed(records) if contents.resemble(r.sample, r.path == str(root)))
    proven = (r for r in alike if not folders or may_belong(folders / r.name, contents))
    return min(proven, key=rank, default=None)


def is_gone(record: Record, asked_from: Path) -> bool:
    """Whether the vault's folder is no more. One whose drive is not mounted may still be."""
    path = Path(record.path)
    try:
        if record.folder.matches(folder_id(path)):
            return not take_sample(path)  # its files were moved out of it
        if found_near(record, path) or (path != asked_from and found_near(record, asked_from)):
            return False
        if path == asked_from:
            return True
        if may_be_unmounted(record) or Contents(path).resemble(record.sample, in_its_place=True):
            return False
    except OSError:
        return False
    return True


def may_be_unmounted(record: Record) -> bool:
    """Whether its drive is not there, or its path holds what may be an empty mount point."""
    path = Path(record.path)
    if not record.drive.matches(folder_id(Path(record.mount))):
        return True
    try:
        # An Obsidian that is still open makes its folder again where the vault was.
        return is_bare(path) and not (path / ".obsidian").exists()
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)


def is_littered_mount_point(record: Record) -> bool:
    """Whether its drive is not mounted, and what is at its path is only a few stray files."""
    path = Path(record.path)
    return (
        not os.path.ismount(record.mount)
        and not any(os.path.exists(path / name) for name in (".obsidian", "Agent"))
        and not record.folder.matches(folder_id(path))
        and not Contents(path).resemble(record.sample, in_its_place=True)
    )


def found_near(record: Record, path: Path) -> Path | None:
    """The vault's own folder, if it has been renamed or moved to somewhere near this path."""
    for folder in nearby(path):
        if (found := folder_id(folder)) and _is_renamed(record, folder, found):
            return folder
    return None


def whereabouts(record: Record) -> Path:
    path = Path(record.path)
    return path if record.folder.matches(folder_id(path)) else found_near(record, path) or path


def _is_renamed(record: Record, root: Path, here: FolderId) -> bool:
    if not record.folder.matches(here):
        return False
    if record.path == str(root):
        return True
    if record.folder.matches(folder_id(Path(record.path))):
        return os.path.samefile(record.path, root)  # else it is a snapshot of the whole drive
    return bool(here.born) or Contents(root).resemble(record.sample, in_its_place=True)


def _is_back(record: Record, root: Path, here: FolderId) -> bool:
    """Whether this is the original of a copy that took its place while it could not be found."""
    return (
        here.matches(record.former_folder)
        and time.time() < record.former_until
        and here.born / 1e9 < record.former_until - _RECLAIM_SECONDS  # else its inode is reused
        and Contents(root).resemble(record.sample, in_its_place=True)
    )
