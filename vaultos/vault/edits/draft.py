"""A vault with plans applied in memory alone, for a dry run that reads its own edits back."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from vaultos.errors import NotFound
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.folder import FolderFilter, Listing
from vaultos.vault.hiding import HidingCheck
from vaultos.vault.paths import FileInfo
from vaultos.vault.scope import Scope
from vaultos.vault.vault import MAX_NOTE_BYTES, Vault


@dataclass
class _Overlay:
    """The changes that a draft and its scoped views hold in memory."""

    changed: dict[str, Change] = field(default_factory=dict)  # from the disk to now, by path
    deleted: list[Change] = field(default_factory=list)
    plans: list[Plan] = field(default_factory=list)


class Draft(Vault):
    """A `Vault` that applies plans in memory, and reads them back as if they were written.

    Make one with `Draft(vault.root, vault.scope)`. Its `scoped` views share its changes.
    """

    def __init__(self, root: Path | str, scope: Scope | None = None) -> None:
        super().__init__(root, scope)
        self._overlay = _Overlay()

    def scoped(self, scope: Scope | None) -> "Draft":
        view = Draft(self.root, scope)
        view._overlay = self._overlay
        return view

    def apply(self, plan: Plan, approved: bool = True) -> Plan:
        """Check and merge as the journal does for an agent's turn, but write nothing."""
        plan = checks.prepare(self, plan, False, approved)
        for change in plan.changes:
            earlier = self._overlay.changed.pop(self._spelling(change.source), None)
            total = _combined(earlier, change) if earlier else change
            if change.kind != "delete":
                self._overlay.changed[change.path] = total
            elif total.before is not None:
                self._overlay.deleted.append(total)
        if plan.changes:
            self._overlay.plans.append(plan)
        return plan

    def plan(self) -> Plan:
        """One plan for all that has been applied, with one change for each file."""
        plans = self._overlay.plans
        changes = [c for c in self._overlay.changed.values() if c.moved_from or c.before != c.after]
        # Order the changes so that a path is vacated before it is used again.
        sources = {change.moved_from for change in changes}
        changes.sort(key=lambda change: (not change.moved_from, change.path in sources))
        return Plan(
            "; ".join(plan.summary for plan in plans) or "No changes",
            (*self._overlay.deleted, *changes),
            tuple(warning for plan in plans for warning in plan.warnings),
            any(plan.exposes for plan in plans),
            tuple(folder for plan in plans for folder in plan.vacates),
        )

    def scan(self, folder: str = "", enters: FolderFilter = lambda folder: True) -> Listing:
        listing, vacated = super().scan(folder, enters), self._vacated()
        found = {path: info for path, info in listing.files.items() if path not in vacated}
        for path, change in self._overlay.changed.items():
            if paths.is_within(paths.folder_of(path), paths.clean(folder)):
                on_disk = super().locate(change.source)
                size = on_disk.stat().st_size if change.after is None else len(change.after)
                found[path] = FileInfo(size, time.time_ns(), time.time())
        return listing._replace(files=found)

    def locate(self, path: str) -> Path:
        file, spelling = super().locate(path), self._spelling(path)
        is_new = spelling in self._overlay.changed and self.path_of(file) != spelling
        return self.root / spelling if is_new else file

    def spelled(self, path: str) -> str:
        return self._spelling(super().spelled(path))

    def can_read(self, path: str) -> bool:
        try:
            if change := self._overlay.changed.get(self._spelling(path)):
                return self._shows(change)
            return not self._is_vacated(path) and super().can_read(path)
        except NotFound:
            return False

    def read_bytes(self, path: str, limit: int = MAX_NOTE_BYTES) -> bytes:
        change = self._overlay.changed.get(self._spelling(path))
        if not (self._shows(change) if change else not self._is_vacated(path)):
            raise NotFound(f"There is no note '{path}'. Search for it, or check its path.")
        if change is None:
            return super().read_bytes(path, limit)
        if change.after is None:
            return Vault(self.root).read_bytes(change.source, limit)
        return change.after

    def _hiding(self, files: dict[str, FileInfo] | None = None) -> HidingCheck:
        """Hiding is judged by the disk alone, so that a draft cannot reveal a hidden file."""
        return HidingCheck(Vault(self.root, self.scope))

    def _lists(self, path: str, *listing: Any) -> bool:
        changed = self._overlay.changed.get(path)
        return self._shows(changed) if changed else super()._lists(path, *listing)

    def _shows(self, change: Change) -> bool:
        if not self.scope:
            return True
        return self.scope.permits_reading(change.path) and not checks.is_private(change.after)

    def _vacated(self) -> set[str]:
        moved = {change.moved_from for change in self._overlay.changed.values()} - {""}
        return moved | {change.path for change in self._overlay.deleted}

    def _is_vacated(self, path: str) -> bool:
        return paths.fold(paths.clean(path)) in map(paths.fold, self._vacated())

    def _spelling(self, path: str) -> str:
        """The overlay's name for the path, in whatever letter case it is given."""
        path = paths.clean(path)
        if path in self._overlay.changed:
            return path
        return next((p for p in self._overlay.changed if paths.fold(p) == paths.fold(path)), path)


def _combined(first: Change, then: Change) -> Change:
    if first.kind == "create":
        return Change(then.path, None, first.after if then.before is None else then.after)
    before = then.before if first.before is None else first.before
    if then.kind == "delete":
        return Change(first.source, before, None)
    return replace(
        then,
        before=before,
        after=first.after if then.after is None else then.after,
        moved_from=first.source if first.source != then.path else "",
        beyond_scope=first.beyond_scope or then.beyond_scope,
        exact=first.exact or then.exact,
        links_only=first.links_only and then.links_only,
    )
