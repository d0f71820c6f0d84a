"""Carrying out prepared changes. Each can be repeated, so that a crash can be finished later."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from vaultos.errors import DiskFault, VaultosError
from vaultos.vault import appenders, checks, files, paths, trash
from vaultos.vault.changes import Change
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)


class Unfinished(DiskFault):
    """Part of a change is made, and the disk allows neither the rest nor the way back."""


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
                files.check_mounted(vault)  # else even the last part may have been made
                finish(vault, [part.inverse() for part in reversed(done)], to_trash=False)
            except DiskFault as fault:
                raise unfinished(fault) from None
            raise checks.concealed(change, error) from None
    try:
        files.check_mounted(vault)  # else a temporary file may be left on it
    except DiskFault as fault:
        raise unfinished(fault) from None


def finish(vault: Vault, changes: Iterable[Change], to_trash: bool = True) -> None:
    """Make what is not yet made of these changes, around anything typed since.

    A note that cannot follow is named in a warning. A fault of the whole disk is raised.
    """
    for change in changes:
        try:
            for part in _parts(change):
                if not is_made(vault, part):
                    now = held(vault, part.path) if part.kind in ("edit", "delete") else None
                    _write(vault, part if now is None else checks.rebase(part, now), to_trash)
        except DiskFault:
            raise
        except (VaultosError, OSError) as error:
            files.check_mounted(vault)
            log.warning("An interrupted change is incomplete: %s", checks.concealed(change, error))
    files.check_mounted(vault)  # without its drive, every deletion looks made


def unfinished(fault: DiskFault) -> Unfinished:
    """It names no note, since a profile may be told."""
    reason = getattr(fault.__cause__, "strerror", None)
    cause = f"The vault cannot be written: {reason}." if reason else str(fault)
    return Unfinished(
        f"{cause} A change is left unfinished. Do not repeat it: "
        "once the disk works again, the next command finishes it or takes it back."
    )


def is_made(vault: Vault, change: Change) -> bool:
    if not change.moved_from:
        now = held(vault, change.path)
        if now and change.after and change.before:
            return appenders.stands_on(now, change.after, change.before)
        return now == change.after
    if paths.fold(change.moved_from) == paths.fold(change.path):
        names = (vault.path_of(file) for file in vault.locate(change.path).parent.iterdir())
        return change.path in names
    return vault.can_read(change.path) and not vault.can_read(change.moved_from)


def is_begun(vault: Vault, changes: Sequence[Change]) -> bool:
    """False only if it is certain that none of these changes has been made."""
    first = changes[0]
    try:
        if not first.moved_from and held(vault, first.path) != first.before:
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
    """A move that changes links too is a rename, then an edit."""
    if not change.moved_from or change.before == change.after:
        return [change]
    return [replace(change, before=None, after=None), replace(change, moved_from="")]


def _write(vault: Vault, change: Change, to_trash: bool) -> None:
    if change.moved_from:
        files.rename_file(vault, change.moved_from, change.path)
    elif change.after is None:
        if held(vault, change.path) != change.before:
            raise files.changed(change.path)
        if to_trash:
            trash.send(vault, change.path)
        else:
            files.remove_file(vault, change.path, change.before or b"")
    elif change.before is None and change.mode:
        trash.restore(vault, change.path, change.after, change.mode)
    else:
        files.write_file(vault, change.path, change.after, change.before, not change.exact)


def held(vault: Vault, path: str) -> bytes | None:
    return vault.read_bytes(path, checks.MAX_FILE_BYTES) if vault.can_read(path) else None
