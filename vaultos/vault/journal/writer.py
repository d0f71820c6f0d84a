"""Writes prepared changes to disk. Each is idempotent, so a crashed run can be finished later."""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path

from vaultos.errors import DiskFault, VaultosError
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.plan import Change
from vaultos.vault.hiding import LOCAL_TRASH, is_referrer, targets_in
from vaultos.vault.journal import appenders, files
from vaultos.vault.note_kinds import is_private
from vaultos.vault.permissions import denied_anywhere
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)


class UnfinishedChange(DiskFault):
    """Part of a plan is written, and the disk allows neither finishing it nor rolling it back."""


def write_all(vault: Vault, changes: Sequence[Change], to_trash: bool = True) -> None:
    """Make every change, or, if one fails, take back those before it."""
    done: list[Change] = []
    for change in changes:
        try:
            for part in _parts(change):
                _write(vault, part, to_trash)
                done.append(part)
        except (VaultosError, OSError) as error:
            try:
                checks.check_mounted(vault)  # else even the last part may have been made
                finish(vault, [part.inverse() for part in reversed(done)], to_trash=False)
            except DiskFault as fault:
                raise unfinished(fault) from None
            raise checks.scoped_error(change, error) from None
    try:
        checks.check_mounted(vault)  # else a temporary file may be left on it
    except DiskFault as fault:
        raise unfinished(fault) from None


def finish(vault: Vault, changes: Iterable[Change], to_trash: bool = True) -> None:
    """Write those of the changes that are not yet made, merging with anything typed since.

    A note that cannot be merged is named in a warning. A fault of the whole disk is raised.
    """
    for change in changes:
        try:
            for part in _parts(change):
                if not is_made(vault, part):
                    now = (
                        current_bytes(vault, part.path) if part.kind in ("edit", "delete") else None
                    )
                    _write(vault, part if now is None else checks.rebase(part, now), to_trash)
        except DiskFault:
            raise
        except (VaultosError, OSError) as error:
            checks.check_mounted(vault)
            log.warning(
                "An interrupted change is incomplete: %s", checks.scoped_error(change, error)
            )
    checks.check_mounted(vault)  # without its drive, every deletion looks made


def unfinished(fault: DiskFault) -> UnfinishedChange:
    """The error for a half-written plan. It names no note, since a profile may see it."""
    reason = getattr(fault.__cause__, "strerror", None)
    cause = f"The vault cannot be written: {reason}." if reason else str(fault)
    return UnfinishedChange(
        f"{cause} A change is left unfinished. Do not repeat it: "
        "once the disk works again, the next command finishes it or takes it back."
    )


def is_made(vault: Vault, change: Change) -> bool:
    if not change.moved_from:
        now = current_bytes(vault, change.path)
        if now and change.after and change.before:
            return appenders.is_based_on(now, change.after, change.before)
        return now == change.after
    if paths.fold(change.moved_from) == paths.fold(change.path):
        names = (vault.path_of(file) for file in vault.locate(change.path).parent.iterdir())
        return change.path in names
    return vault.can_read(change.path) and not vault.can_read(change.moved_from)


def is_begun(vault: Vault, changes: Sequence[Change]) -> bool:
    """Whether any of these changes may have been made. In doubt, it is True."""
    first = changes[0]
    try:
        if not first.moved_from and current_bytes(vault, first.path) != first.before:
            return True
        return any(is_made(vault, change) for change in changes)
    except (VaultosError, OSError):
        return True


def remove_leftovers(vault: Vault, changes: Iterable[Change]) -> None:
    for change in changes:
        versions = (change.before, change.after) if change.before and change.after else ()
        files.remove_leftovers(vault, change.path, versions)


def missing_folders(vault: Vault, changes: Iterable[Change]) -> list[str]:
    missing = set()
    for change in changes:
        folder = change.path
        while (folder := paths.folder_of(folder)) and not vault.locate(folder).exists():
            missing.add(folder)
    return sorted(missing)


def remove_empty(vault: Vault, folders: Iterable[str]) -> None:
    for folder in sorted(filter(None, folders), reverse=True):
        with suppress(OSError):
            vault.locate(folder).rmdir()


def _parts(change: Change) -> list[Change]:
    """Split a move that also changes links into a rename and an edit."""
    if not change.moved_from or change.before == change.after:
        return [change]
    return [replace(change, before=None, after=None), replace(change, moved_from="")]


def _write(vault: Vault, change: Change, to_trash: bool) -> None:
    if change.moved_from:
        files.rename_file(vault, change.moved_from, change.path)
    elif change.after is None:
        if current_bytes(vault, change.path) != change.before:
            raise checks.changed(change.path)
        if to_trash:
            _send_to_trash(vault, change.path)
        else:
            files.remove_file(vault, change.path, change.before or b"")
    elif change.before is None and change.mode:
        _restore_from_trash(vault, change.path, change.after, change.mode)
    else:
        files.write_file(vault, change.path, change.after, change.before, not change.exact)


def current_bytes(vault: Vault, path: str) -> bytes | None:
    return vault.read_bytes(path, checks.MAX_FILE_BYTES) if vault.can_read(path) else None


def _send_to_trash(vault: Vault, path: str) -> None:
    """Move a file to the trash that the vault's settings name. It is never deleted for good."""
    file = vault.locate(path)
    with files.explaining_errors(vault, path):
        is_local = vault.obsidian.text("app", "trashOption", "system") != "system"
        hiding_folder = _hiding_folder(vault, path)
        if is_local or hiding_folder is not None or not _to_system(file):
            names = _names(vault, file, hiding_folder or "")
            target = next(name for name in names if not os.path.lexists(name))
            files.make_folder(vault, target.parent)
            shutil.move(file, target)
            files.sync_folder(target.parent)
        files.sync_folder(file.parent)


def _restore_from_trash(vault: Vault, path: str, data: bytes, mode: int) -> None:
    """Move the file back from the vault's trash if it is there. Else write its bytes and mode."""
    file = vault.locate(path)
    with files.explaining_errors(vault, path):
        for folder in (paths.folder_of(path), ""):
            for trashed in takewhile(os.path.lexists, _names(vault, file, folder)):
                if trashed.is_file() and not trashed.is_symlink() and trashed.read_bytes() == data:
                    files.rename_file(vault, vault.path_of(trashed), path)
                    return
        files.write_file(vault, path, data, None)
        file.chmod(mode)


def _hiding_folder(vault: Vault, path: str) -> str | None:
    """The folder in the vault's trash where a hidden note still hides its attachments.

    None for any other file. A denied note keeps its folder, since that is what hides it.
    """
    file = vault.locate(path)
    if (
        not is_referrer(path)
        or not file.is_file()
        or not targets_in(path, data := file.read_bytes())
    ):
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
