"""The journal, through which every edit goes: checked against the scope, recorded, then written."""

import logging
import sqlite3
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from vaultos.config import Config
from vaultos.errors import Conflict, DiskFault, EditRefused, NotFound, VaultosError
from vaultos.vault import mount
from vaultos.vault.edits import checks
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.journal import writer
from vaultos.vault.journal.database import JournalDatabase, Origin, State, Step, Turn, open_database
from vaultos.vault.journal.undo import UndoResult, plan_undo
from vaultos.vault.settings import check_format
from vaultos.vault.vault import Vault

__all__ = ["HistoryEntry", "Journal", "Origin", "Turn", "UndoResult"]

log = logging.getLogger(__name__)

_LOCK_SECONDS = 120
_ATTEMPTS = 3


EntryState = State | Literal["nothing undone"]


@dataclass(frozen=True)
class HistoryEntry:
    """One turn in the history, with the summary of each plan that it applied."""

    turn: Turn
    time: datetime
    summaries: tuple[str, ...]
    state: EntryState


class Journal:
    """Applies plans to a vault, and keeps the history that undo and crash recovery use.

    It is safe to share between threads and processes. Opening it finishes an interrupted change.
    """

    def __init__(self, vault: Vault, config: Config) -> None:
        self.vault, self._vaults = vault, config.vaults
        self.file = config.data_folder(vault.root) / "journal.sqlite"
        self._mark = mount.write_marker(vault.root, config)
        mount.track_folder(vault.root, config)
        if self.file.exists() or self._mark.exists():
            with self._reading():
                pass

    def apply(self, plan: Plan, turn: Turn, key: str = "", approved: bool = False) -> Plan:
        """Write all of the plan or none, and return it as written.

        A plan made earlier is merged with what has been typed since, or refused. Under a `key`
        that was used before, nothing is written. `approved` says that the person has agreed, as
        they must for `plan.beyond_scope` and, under a scope, for notes that set permissions.
        """
        return self.perform(lambda: plan, turn, key, approved)

    def perform(
        self, planner: Callable[[], Plan], turn: Turn, key: str = "", approved: bool = False
    ) -> Plan:
        """Plan and apply while other writers wait, so that writes at one moment all succeed."""
        with self._writing() as database:
            if key and (summary := database.summary_under(key)) is not None:
                return Plan(summary)
            for _ in range(_ATTEMPTS - 1):
                try:
                    return self._apply(database, planner(), turn, key, approved)
                except Conflict:
                    continue  # perhaps the editor saved just then
            return self._apply(database, planner(), turn, key, approved)

    def applied(self, key: str) -> str | None:
        """The summary of the plan that was applied under this key, if one was."""
        with self._reading() as database:
            return database.summary_under(key)

    def changes_of(self, turn_id: str, keyed: Callable[[str], bool] | None = None) -> list[Change]:
        """A turn's changes, in the order made. Under a scope, those outside it are left out.

        `keyed` chooses among its plans, by the key that each was applied under.
        """
        with self._reading() as database:
            steps = (step for step in database.steps(turn_id) if not keyed or keyed(step.key))
            changes = [each for step in steps for each in database.changes(step.id)]
        return [change for change in changes if not (self.vault.scope and change.beyond_scope)]

    def states(self, turn_ids: Iterable[str]) -> dict[str, EntryState]:
        """Whether each of these turns stands or is undone. One with no changes is left out."""
        with self._reading() as database:
            return {id: _state(database, steps) for id in turn_ids if (steps := database.steps(id))}

    def history(self, limit: int | None = None) -> list[HistoryEntry]:
        """The turns, newest first. Under a scope, only that profile's."""
        with self._reading() as database:
            entries = (_entry(database, turn, time) for turn, time in self._turns(database)[:limit])
            return [entry for entry in entries if entry.summaries]

    def find(self, id: str) -> HistoryEntry:
        """The entry with this id, or with the only id that starts so."""
        with self._reading() as database:
            return self._find(database, id)

    def undo(self, id: str | None = None, session: str = "") -> UndoResult:
        """Undo a turn.

        Without `id`, it is the person's latest (in `session`) that is not undone.
        """
        with self._writing() as database:
            entry = self._latest(database, session) if id is None else self._find(database, id)
            target = entry.turn
            if entry.state == "undone":
                raise EditRefused(
                    f"{target.id} is already undone. `vaultos history` shows by what."
                )
            turn = Turn(
                f"Undo {target.id}: {target.label}",
                "command",
                target.profile,
                target.session,
                undoes=target.id,
            )
            whole = self.vault.scoped(None)
            changes: list[Change] = []
            kept: list[tuple[Change, str]] = []
            for step in reversed(database.steps(target.id)):
                if step.state == "undone":
                    continue
                plan, left = plan_undo(whole, database, step)
                checks.check_mounted(whole)  # without its drive, every note looks deleted
                if plan.changes:
                    self._write(database, plan, turn, undoes=step.id, complete=not left)
                else:
                    database.mark(step.id, "partly undone" if left else "undone")
                changes += plan.changes
                kept += left
            return UndoResult(target, turn.id if changes else "", tuple(changes), tuple(kept))

    def _apply(
        self, database: JournalDatabase, plan: Plan, turn: Turn, key: str, approved: bool
    ) -> Plan:
        plan = checks.prepare(self.vault, plan, turn.origin == "command", approved)
        if plan.changes:
            self._write(database, plan, turn, key)
        elif key:
            database.remember_key(key, plan.summary)
        return plan

    def _write(
        self,
        database: JournalDatabase,
        plan: Plan,
        turn: Turn,
        key: str = "",
        undoes: int = 0,
        complete: bool = True,
    ) -> None:
        whole = self.vault.scoped(None)
        plan = replace(plan, changes=tuple(_with_mode(whole, change) for change in plan.changes))
        made = writer.missing_folders(whole, plan.changes)
        # Undoing a creation leaves no copy in the trash; all else that is removed goes there.
        to_trash = not undoes or database.is_undo(undoes)
        self._mark.touch(mode=0o600)
        step = database.begin(turn, plan, made, key, undoes, complete)
        try:
            writer.write_all(whole, plan.changes, to_trash)
        except writer.UnfinishedChange:
            raise  # the step stays pending
        except (VaultosError, OSError):
            writer.remove_empty(whole, made)
            database.abandon(step)
            raise
        writer.remove_empty(whole, plan.vacates)
        try:
            database.commit(step)
        except sqlite3.OperationalError as error:
            # The notes are written, so a refusal would have the change made twice.
            log.warning("The change is made, and joins the history once that can be: %s.", error)
        self._vaults.mark_used(whole.root)

    def _recover(self, database: JournalDatabase) -> None:
        whole = self.vault.scoped(None)
        for step in database.pending():
            changes = database.changes(step.id)
            writer.remove_leftovers(whole, changes)
            if writer.is_begun(whole, changes):
                log.warning("Finishing a change that was interrupted: %s.", step.summary)
                try:
                    writer.finish(whole, changes)
                except DiskFault as fault:
                    raise writer.unfinished(fault) from None
                writer.remove_empty(whole, step.vacates)
                database.commit(step.id)
            else:
                checks.check_mounted(whole)
                writer.remove_empty(whole, step.made)
                database.abandon(step.id)

    def _turns(self, database: JournalDatabase) -> list[tuple[Turn, float]]:
        scope = self.vault.scope
        return [row for row in database.turns() if not scope or row[0].profile == scope.profile]

    def _find(self, database: JournalDatabase, id: str) -> HistoryEntry:
        found = [row for row in self._turns(database) if id and row[0].id.startswith(id)]
        found = [row for row in found if row[0].id == id] or found
        if len(found) != 1:
            problem = "Several changes start with" if found else "The history has no change"
            raise NotFound(f"{problem} '{id}'. `vaultos history` lists the ids.")
        return _entry(database, *found[0])

    def _latest(self, database: JournalDatabase, session: str) -> HistoryEntry:
        for turn, time in self._turns(database):
            is_own = turn.origin in ("command", "turn") and not turn.undoes
            steps = database.steps(turn.id) if is_own and session in ("", turn.session) else []
            if any(step.state == "applied" for step in steps):
                return _entry(database, turn, time)
        raise NotFound(
            "There is nothing of yours to undo. To undo a job, review or incoming capture, "
            "give its id from `vaultos history`."
        )

    @contextmanager
    def _reading(self) -> Iterator[JournalDatabase]:
        with open_database(self.file) as database:
            if not database.pending() and not self._mark.exists():
                yield database
                return
        with self._writing() as database:
            yield database

    def wait_for_writer(self) -> None:
        """Return once a plan that is being written, by any process, is whole."""
        from filelock import FileLock, Timeout

        with (
            suppress(Timeout),
            FileLock(self.file.with_suffix(".lock"), timeout=_LOCK_SECONDS, mode=0o600),
        ):
            pass

    @contextmanager
    def _writing(self) -> Iterator[JournalDatabase]:
        from filelock import FileLock, Timeout

        checks.check_mounted(self.vault)
        check_format(self.vault)
        lock = FileLock(self.file.with_suffix(".lock"), timeout=_LOCK_SECONDS, mode=0o600)
        try:
            with lock, open_database(self.file) as database:
                self._recover(database)
                try:
                    yield database
                except KeyboardInterrupt:
                    self._recover(database)
                    raise
                finally:
                    if not database.pending():
                        self._mark.unlink(missing_ok=True)
        except Timeout as error:
            raise EditRefused("Another vaultos process is still writing. Try again.") from error


def _entry(database: JournalDatabase, turn: Turn, time: float) -> HistoryEntry:
    steps = database.steps(turn.id)
    summaries = tuple(step.summary for step in steps)
    return HistoryEntry(turn, datetime.fromtimestamp(time, UTC), summaries, _state(database, steps))


def _state(database: JournalDatabase, steps: list[Step]) -> EntryState:
    states = {step.state for step in steps}
    if len(states) == 1 and "partly undone" not in states:
        return states.pop()
    # An undo also marks a step that it could not touch, so that the next `undo` goes past it.
    has_effect = "undone" in states or any(database.has_undo(step.id) for step in steps)
    return "partly undone" if has_effect else "nothing undone"


def _with_mode(vault: Vault, change: Change) -> Change:
    if change.kind != "delete":
        return change
    return replace(change, mode=stat.S_IMODE(vault.locate(change.path).stat().st_mode))
