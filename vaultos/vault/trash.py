"""Deleting, to the trash that the vault's settings name. It is never permanent."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

from vaultos.vault import files, paths
from vaultos.vault.vault import FileInfo, Vault

log = logging.getLogger(__name__)

LOCAL_TRASH = ".trash"


def send(vault: Vault, path: str) -> None:
    file = vault.locate(path)
    with files.explained(vault, path):
        is_local = vault.obsidian.text("app", "trashOption", "system") != "system"
        hiding_folder = _hiding_folder(vault, path)
        if is_local or hiding_folder is not None or not _to_system(file):
            names = _names(vault, file, hiding_folder or "")
            target = next(name for name in names if not os.path.lexists(name))
            files.make_folder(vault, target.parent)
            shutil.move(file, target)
            files.sync_folder(target.parent)
        files.sync_folder(file.parent)


def restore(vault: Vault, path: str, data: bytes, mode: int) -> None:
    """Bring back the very file if the vault's own trash has it, and else its bytes and mode."""
    file = vault.locate(path)
    with files.explained(vault, path):
        for folder in (paths.folder_of(path), ""):
            for trashed in takewhile(os.path.lexists, _names(vault, file, folder)):
                if trashed.is_file() and not trashed.is_symlink() and trashed.read_bytes() == data:
                    files.rename_file(vault, vault.path_of(trashed), path)
                    return
        files.write_file(vault, path, data, None)
        file.chmod(mode)


def listed(vault: Vault) -> dict[str, FileInfo]:
    """The files in the vault's own trash, by their paths from the vault's root."""
    found = {}
    for folder, _, names in os.walk(vault.root / LOCAL_TRASH):
        for file in (Path(folder, name) for name in names):
            with suppress(OSError):
                status = file.stat()
                info = FileInfo(status.st_size, status.st_mtime_ns, status.st_mtime)
                found[vault.path_of(file)] = info
    return found


def _hiding_folder(vault: Vault, path: str) -> str | None:
    """Where in the vault's trash a hidden note must lie to go on hiding its attachments.

    None for any other file. A denied note keeps its folder, since that is what hides it.
    """
    from vaultos.vault.hiding import is_private
    from vaultos.vault.scope import denied_anywhere
    from vaultos.vault.uses import is_user, targets_in

    file = vault.locate(path)
    if not is_user(path) or not file.is_file() or not targets_in(path, data := file.read_bytes()):
        return None
    if is_private(data):
        return ""
    return paths.folder_of(path) if denied_anywhere(vault)(path) else None


def _to_system(file: Path) -> bool:
    from send2trash import send2trash

    try:
        send2trash(file)
    except OSError:
        log.warning("The system has no trash for this drive, so the vault's .trash is used.")
        return False
    return True


def _names(vault: Vault, file: Path, folder: str) -> Iterator[Path]:
    place = vault.root / LOCAL_TRASH / folder
    yield place / file.name
    for number in count(1):
        yield place / f"{file.stem[:60]} {number}{file.suffix}"
