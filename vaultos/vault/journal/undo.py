"""Plans the undoing of a journalled step, keeping whatever has been typed since."""

import hashlib
from dataclasses import dataclass, replace

from vaultos.errors import Conflict, VaultosError
from vaultos.vault import icloud, paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.move import LinkRepairer, Relinker
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.journal import writer
from vaultos.vault.journal.database import JournalDatabase, Step, Turn
from vaultos.vault.vault import Vault

NOTHING_TO_UNDO = "Nothing was undone: its changes are no longer where they were made."


@dataclass(frozen=True)
class UndoResult:
    """What an undo did, and what it had to leave."""

    turn: Turn  # the one that was taken back
    id: str  # of the undo itself; empty if it changed nothing
    changes: tuple[Change, ...]
    kept: tuple[tuple[Change, str], ...]  # what could not be taken back, and why

    @property
    def session(self) -> str:
        return self.turn.session

    @property
    def found_nothing(self) -> bool:
        """Whether there was nothing left to undo, as when a new note was moved by hand."""
        return not self.changes and not self.kept

    @property
    def notice(self) -> str:
        """What the model is told of the undo. It names no note outside the profile's scope."""
        done = [change.describe() for change in self.changes if not change.beyond_scope]
        kept = [change.path for change, _ in self.kept if not change.beyond_scope]
        parts = [f'The person undid your changes for "{self.turn.label}".']
        if self.turn.undoes:
            parts = ["The person took back an undo."]
        if done:
            parts.append(f"The undo did this: {'; '.join(dict.fromkeys(done))}.")
        if kept:
            parts.append(f"Changed since, and left as it is: {'; '.join(dict.fromkeys(kept))}.")
        return " ".join(parts)


def plan_undo(
    vault: Vault, database: JournalDatabase, step: Step
) -> tuple[Plan, list[tuple[Change, str]]]:
    """What can be taken back of the step, and what cannot, with the reason."""
    later_moves = database.moves_after(step.id)
    summary = f"Undo: {step.summary}"
    vacated: set[str] = set()
    changes: list[Change] = []
    kept: list[tuple[Change, str]] = []
    recorded = database.changes(step.id)
    for dropped, digest in database.dropped(step.id):
        now = writer.current_bytes(vault, _followed(dropped.path, later_moves)) if digest else None
        if now is not None and hashlib.sha256(now).digest() == digest:
            recorded.insert(0, replace(dropped, after=now))
        elif now is not None or not digest:
            kept.append(
                (dropped, f"{dropped.path} was left as it is: the history no longer holds it.")
            )
    written = {change.after for change in recorded}
    for made in reversed(recorded):
        if made.kind != "delete":
            made = replace(made, path=_followed(made.path, later_moves))
        try:
            changes += _reverse(vault, made, vacated)
        except (checks.ReadOnly, icloud.Evicted):
            raise  # once that is mended, the next `undo` must still mean this change
        except VaultosError as error:
            kept.append((made, _reason(vault, made, error)))
            if made.moved_from:  # its links must stay with it
                return Plan(summary), kept[-1:]
    changes = _with_newer_links(vault, changes, step.time, written)
    return Plan(summary, tuple(changes), vacates=tuple(step.made)), kept


def _reverse(vault: Vault, made: Change, vacated: set[str]) -> list[Change]:
    icloud.check_downloaded(vault, made.path)
    wanted = replace(made.inverse(), base=None, exact=False)
    if not made.moved_from:
        now = writer.current_bytes(vault, made.path)
        if now == wanted.after:
            return []
        if made.kind == "create" and made.base is not None and now != made.after:
            wanted = replace(wanted, after=made.base)
    try:
        ready = checks.prepare_change(vault, wanted, vacated, trusted=True)
    except Conflict:
        if not made.links_only:
            raise
        if not made.moved_from:
            return []  # its links are brought back with those typed since
        bare_move = replace(wanted, before=None, after=None)
        ready = checks.prepare_change(vault, bare_move, vacated, trusted=True)
    return [ready] if ready.moved_from or ready.before != ready.after else []


def _with_newer_links(
    vault: Vault, changes: list[Change], since: float, written: set[bytes | None]
) -> list[Change]:
    """Extend the undoing of a move to the links that were written after it."""
    moves = {change.moved_from: change.path for change in changes if change.moved_from}
    if not moves:
        return changes
    mender, listed = LinkRepairer(vault, moves), vault.files()
    by_source = {change.source: change for change in changes}
    for found in Relinker(vault, moves).changes():
        # The journal does not know what scope the turn had, so no model is told of new notes.
        change = by_source.get(
            found.source, replace(found, before=None, after=None, beyond_scope=True)
        )
        if found.before in (None, *written) or listed[found.source].mtime_ns < since * 1e9:
            continue
        if change.before is None:
            change = replace(change, before=found.before, after=found.after)
        elif change.after is not None:
            change = replace(change, after=mender.relinked(found.source, change.after))
        by_source[found.source] = change
    return list(by_source.values())


def _followed(path: str, moves: list[tuple[str, str]]) -> str:
    for source, target in moves:
        if paths.fold(source) == paths.fold(path):
            path = target
    return path


def _reason(vault: Vault, made: Change, error: VaultosError) -> str:
    if not isinstance(error, Conflict):
        return str(error)
    if made.kind != "delete" and not vault.can_read(made.path):
        return f"{made.path} has been moved or deleted since."
    if made.kind in ("delete", "move"):
        return f"{made.source} cannot come back, because another file has that name now."
    if made.kind == "create":
        return f"{made.path} was kept, because it has been edited since it was created."
    return f"{made.path} was left as it is, because the same lines have been edited since."
