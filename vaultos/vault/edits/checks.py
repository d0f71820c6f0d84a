"""The checks before a write: the scope allows it, and it still fits the files as they are."""

import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from vaultos.errors import Conflict, DiskFault, EditRefused, Forbidden, Unreadable, VaultosError
from vaultos.vault import icloud, mount, paths
from vaultos.vault.edits.plan import Change, Plan, as_text
from vaultos.vault.hiding import HidingCheck, is_referrer, targets_in
from vaultos.vault.syntax.blocks import Task
from vaultos.vault.syntax.canvas import is_canvas, read_canvas
from vaultos.vault.syntax.merge import merge
from vaultos.vault.syntax.note import Note
from vaultos.vault.syntax.properties import front_matter_fault
from vaultos.vault.vault import MAX_NOTE_BYTES, Vault

MAX_FILE_BYTES = 100 * 1024 * 1024  # of an attachment that is added or deleted

_ALWAYS_ADDRESSED = ("agent", "personal")


class NeedsApproval(Forbidden):
    """The plan can be applied once the person has agreed to it."""


def check_may_write(vault: Vault, path: str) -> None:
    if path != paths.clean(path) or not path:
        raise EditRefused(f"'{path}' is not a path from the vault's root.")
    if not vault.may_write(path):
        raise forbidden(vault, path)
    if paths.is_record(path):
        raise Forbidden(f"{path} is a record, which only vaultos itself writes.")


def check_free(vault: Vault, path: str) -> None:
    """Refuse a path that is taken, in any letter case, without revealing a hidden note."""
    whole = vault.scoped(None)
    if vault.can_read(path):
        raise already_exists(vault.find(path))
    if not vault.scope or vault.scope.permits_reading(path):
        icloud.check_downloaded(vault, path)
    file = vault.locate(path)
    is_taken = whole.can_read(path) or icloud.evicted(vault, path)
    if is_taken or (os.path.lexists(file) and not file.is_file()):
        raise forbidden(vault, path) if vault.scope else already_exists(path)
    while path := paths.folder_of(path):
        if whole.can_read(path):
            raise EditRefused(f"{path} cannot be a folder. Choose another path.")


def from_root(vault: Vault, path: str) -> str:
    """The vault path that `path` means. It may also be an absolute path into the vault."""
    file = Path(path.strip())
    if file.is_absolute() and file.is_relative_to(vault.root):
        return paths.clean(file.relative_to(vault.root).as_posix())
    return paths.clean(path.strip())


def new_path(vault: Vault, path: str, old_name: str = "") -> str:
    """Check the path of a new file, and return it with its folders spelled as they are on disk."""
    path = paths.clean(path)
    check_may_write(vault, path)
    if any("\ud800" <= character <= "\udfff" for character in path):
        raise EditRefused("The path is not valid Unicode. Choose another.")
    folder = paths.folder_of(path)
    if paths.name_of(path) != old_name:
        paths.check_new_name(paths.name_of(path))
    while folder and not vault.locate(folder).is_dir():
        paths.check_new_name(paths.name_of(folder))
        folder = paths.folder_of(folder)
    if not folder or (vault.scope and not vault.scope.permits_reading(folder)):
        return path
    return vault.spelled(folder) + path[len(folder) :]


def check_not_linked(vault: Vault, path: str) -> None:
    if vault.locate(path).is_symlink():
        raise EditRefused(f"{path} is a symbolic link. Move or delete it in a file manager.")


def encode(path: str, text: str) -> bytes:
    try:
        data = text.encode()
    except UnicodeEncodeError as error:
        raise EditRefused(f"The text for {path} is not valid Unicode. Send it as UTF-8.") from error
    check_size(path, data)
    return data


def change_to(note: Note, text: str) -> Change:
    """The change that gives a note this text, and keeps its BOM."""
    return Change(note.path, note.encode(), encode(note.path, note.bom + text))


def check_size(path: str, data: bytes) -> None:
    limit = MAX_NOTE_BYTES if paths.is_note(path) else MAX_FILE_BYTES
    if len(data) > limit:
        raise EditRefused(f"{path} would be larger than {limit // 2**20} MB. Split it up.")


def prepare(vault: Vault, plan: Plan, by_person: bool, approved: bool) -> Plan:
    """Check a plan and merge it with the files as they are now. If one change fails, all do."""
    check_mounted(vault)
    if not approved:
        _check_needs_no_approval(vault, plan)
    vacated: set[str] = set()
    changes = []
    for change in plan.changes:
        try:
            ready = prepare_change(vault, change, vacated, trusted=by_person and not vault.scope)
        except (VaultosError, OSError) as error:
            raise scoped_error(change, error) from None
        if ready.moved_from or ready.before != ready.after:
            changes.append(ready)
    return replace(plan, changes=tuple(changes))


def scoped_error(change: Change, error: Exception) -> Exception:
    """The error, or a generic one if it would name a note outside the scope."""
    if change.beyond_scope:
        return Conflict(
            "A note outside this profile's scope cannot follow the change.", "Try again."
        )
    return error


def rebase(change: Change, now: bytes) -> Change:
    """Merge a change into a file that now holds `now`. Raises `Conflict` if they collide."""
    base = change.base if change.before is None else change.before
    if now == base or now == change.after:
        return replace(change, before=now, base=None)
    merged = None
    if base is not None and change.after is not None and not change.exact:
        merged = _merge_bytes(change.path, base, change.after, now)
    if merged is None:
        raise changed(change.source)
    return replace(change, before=now, after=merged, base=None)


def prepare_change(vault: Vault, change: Change, vacated: set[str], trusted: bool) -> Change:
    """Check one change, and merge it with its file as that is now.

    `vacated` holds the paths that the plan's earlier changes set free, and gains this one's. Only a
    `trusted` change may make a private note public, or add a request to an agent.
    """
    if change.beyond_scope and change.kind == "edit":
        vault = vault.scoped(None)
    for path in (change.source, change.path):
        check_may_write(vault, path)
    # A note that is created on demand, such as today's, may have appeared since. The edit is then
    # merged into it.
    joins = change.kind == "create" and change.base is not None and vault.can_read(change.path)
    if change.kind == "create" and not joins:
        if paths.fold(change.path) not in vacated:
            check_free(vault, change.path)
    elif not vault.can_read(change.source):
        raise Conflict(f"{change.source} is no longer there.", "Search for it, or check its path.")
    elif change.before != change.after:
        change = rebase(change, vault.read_bytes(change.source, MAX_FILE_BYTES))
        check_writable(vault.locate(change.source), change.source)
    if change.moved_from and paths.fold(change.path) not in (*vacated, paths.fold(change.source)):
        check_free(vault, change.path)
    if change.kind in ("move", "delete"):
        vacated.add(paths.fold(change.source))
    if trusted or change.after is None:
        return change
    if is_private(change.before) and not is_private(change.after):
        raise Forbidden(f"Only the person can change whether {change.path} is private.")
    if change.links_only:
        return change
    before = mask_ticks(change.base) if change.before is None else change.before
    return replace(change, after=escape_requests(vault, change.path, before, change.after))


def exposes_attachment(vault: Vault, plan: Plan) -> bool:
    """Whether it may show a hidden attachment in a visible note, or take over the links to one."""
    names: set[str] = set()
    for change in plan.visible:
        if change.kind in ("create", "move") and paths.is_attachment(change.path):
            names.add(change.path)
        if not is_referrer(change.path) or change.kind == "delete":
            continue
        after = vault.read_bytes(change.source) if change.after is None else change.after
        before = b"" if change.moved_from else change.before or b""
        new = targets_in(change.path, after).items() - targets_in(change.path, before).items()
        if change.moved_from or not paths.is_within(change.path, paths.AGENT):
            names.update(target for target, is_shown in new if is_shown)
    return HidingCheck(vault).hides_any_named(names)


def _check_needs_no_approval(vault: Vault, plan: Plan) -> None:
    if plan.beyond_scope:
        reason = " ".join(plan.warnings) if plan.exposes else ""
        reason = reason or "This also changes links in notes outside the profile's scope."
        raise NeedsApproval(f"{reason} It needs the person's approval.")
    for change in plan.changes if vault.scope else ():
        for path in (change.source, change.path):
            real = vault.locate(path).resolve()
            names = [path, vault.path_of(real)] if real.is_relative_to(vault.root) else [path]
            if any(map(paths.sets_permissions, names)):
                raise NeedsApproval(f"A change to {path} needs the person's approval.")


def _merge_bytes(path: str, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    if paths.is_delimited(path) and b"\0" not in base + ours + theirs:
        # Latin-1 keeps every byte, so the lines merge in any code page.
        lines = merge(*(data.decode("latin-1") for data in (base, ours, theirs)))
        return None if lines is None else lines.encode("latin-1")
    old, new, now = map(as_text, (base, ours, theirs))
    if old is None or new is None or now is None or (merged := merge(old, new, now)) is None:
        return None
    # Lines that merge cleanly can still spoil a structure, as when both sides add one key.
    if not _is_valid(path, merged) and _is_valid(path, now) and _is_valid(path, new):
        return None
    return merged.encode()


def _is_valid(path: str, text: str) -> bool:
    if not is_canvas(path):
        return not front_matter_fault(Note(path, text))
    try:
        read_canvas(path, text.encode())
    except Unreadable:
        return False
    return True


def is_private(data: bytes | None) -> bool:
    return data is not None and Note("", data.decode(errors="replace")).private


def forbidden(vault: Vault, path: str) -> Forbidden:
    if not vault.scope:
        return Forbidden(f"{path} is hidden from Obsidian: no name in a path may start with a dot.")
    return Forbidden(f"The profile '{vault.scope.profile}' may not write {path}. Choose another.")


# A task that starts with @profile is a request to an agent, and runs once it is ticked. Only a
# person may write one.


def requests_in(vault: Vault, note: Note) -> list[Task]:
    """The tasks, ticked or not, that address one of the vault's profiles."""
    if "@" not in note.text:
        return []
    names = "|".join(re.escape(paths.fold(name)) for name in (*vault.souls(), *_ALWAYS_ADDRESSED))
    return [task for task in note.tasks if re.match(rf"@({names})(?!\w)", paths.fold(task.text))]


def escape_requests(vault: Vault, path: str, before: bytes | None, after: bytes) -> bytes:
    """`after`, with `\\@` in each request that `before` lacks, so that it cannot run.

    Obsidian still shows an @.
    """
    if not paths.is_note(path) or b"@" not in after:
        return after
    old, new = (
        Note(path, data.decode(errors="surrogateescape")) for data in (before or b"", after)
    )
    known = Counter(_state(old, task) for task in requests_in(vault, old))
    text = new.text
    for task in reversed(requests_in(vault, new)):
        known[_state(new, task)] -= 1
        if known[_state(new, task)] < 0:
            at = text.index("]", new.offset_of(task.line))
            at = text.index("@", at)
            text = f"{text[:at]}\\{text[at:]}"
    return (new.bom + text).encode(errors="surrogateescape")


def mask_ticks(template: bytes | None) -> bytes | None:
    """A template with its ticks masked, to serve as `before` for a note made from it.

    Its requests then stay usable, but none can arrive already ticked.
    """
    return template and re.sub(rb"\[[xX]\]", b"[?]", template)


def _state(note: Note, task: Task) -> tuple[str, str, bool]:
    return task.status, task.text, note.in_comment(task.line)


class ReadOnly(EditRefused):
    """The file, or the disk that it is on, is read-only."""


def check_writable(file: Path, path: str) -> None:
    if file.exists() and not (file.stat().st_mode & 0o222 and os.access(file, os.W_OK)):
        raise ReadOnly(f"{path} is read-only. Its owner must make it writable first.")


def changed(path: str) -> Conflict:
    return Conflict(f"{path} has changed since it was read.", "Read it again, then redo the edit.")


def already_exists(path: str) -> Conflict:
    return Conflict(f"{path} already exists.", "Edit or append to it, or choose another name.")


def check_mounted(vault: Vault) -> None:
    mount.check_present(vault.root, DiskFault)
