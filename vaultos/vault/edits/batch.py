"""Gathers the edits of many notes into one plan, and the notes that had to be skipped."""

from collections.abc import Callable
from contextlib import suppress

from vaultos.errors import EditRefused, Forbidden, NotFound, Unreadable
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.plan import Change, Plan, counted
from vaultos.vault.folder import Listing
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

MAX_BATCH_BYTES = 50 * 1024 * 1024  # before and after, they must fit in the undo history

_REASONS_KEPT = 5  # for one file


class Batch:
    """One plan in the making, for the same edit in many notes."""

    def __init__(self, vault: Vault) -> None:
        self.vault, self._whole = vault, vault.scoped(None)
        self.changes: list[Change] = []
        self.warnings: list[str] = []
        self._skipped: dict[str, list[str]] = {}
        self._real_paths: set[str] = set()
        self._size = 0

    def edit(self, path: str, new_text: Callable[[Note], str]) -> bool:
        """Add the change that gives a file its new text, and return whether there is one.

        A file that cannot be read or changed is skipped. So is one for which `new_text` raises
        `EditRefused`.
        """
        real = self.vault.real_path(path) or path
        if paths.is_record(path) or real in self._real_paths:  # a symlink gives a second name
            return False
        try:
            note = self.vault.read(path)
            if (text := new_text(note)) == note.text:
                return False
            self.check_may_change(path)
            checks.check_writable(self.vault.locate(path), path)
            change = checks.change_to(note, text)
        except NotFound:
            return False
        except (Unreadable, EditRefused, Forbidden) as error:
            self.skip(path, str(error))
            return False
        self._size += len(change.after or b"")
        if self._size > MAX_BATCH_BYTES:
            raise EditRefused(
                f"That would change over {MAX_BATCH_BYTES // 2**20} MB of notes, more than one "
                "undo can hold. Change fewer at a time."
            )
        self._real_paths.add(real)
        self.changes.append(change)
        return True

    def text_of(self, path: str) -> str:
        """The text of a note that is known to be visible, to tell whether it needs an edit.

        It spares the scope's checks, which cost more than reading.
        """
        try:
            return self._whole.read(path).text
        except NotFound:
            return ""
        except Unreadable as error:
            self.skip(path, str(error))
            return ""

    def check_may_change(self, path: str) -> None:
        if not self.vault.may_write(path):
            raise Forbidden(f"{path} is outside what this profile may write.")
        if any(map(paths.sets_permissions, (path, self.vault.real_path(path)))):
            raise Forbidden(f"{path} instructs the agent, so it is only changed by itself.")

    def skip(self, path: str, reason: str) -> None:
        """Record what was left in a file. `reason` is a sentence that names the file."""
        reasons = self._skipped.setdefault(path, [])
        if reason not in reasons and len(reasons) < _REASONS_KEPT:
            reasons.append(reason)

    def skip_unreadable(
        self, error: Unreadable, path: str, is_wanted: Callable[[str], bool]
    ) -> None:
        """Record an unreadable note, unless its bytes show that the edit is not about it."""
        with suppress(NotFound, Unreadable):
            data = self.vault.read_bytes(path).replace(b"\0", b"")  # UTF-16 has them
            if not any(is_wanted(data.decode(code, "replace")) for code in ("utf-8", "cp1252")):
                return
        self.skip(path, str(error))

    def skip_evicted(self, listing: Listing) -> None:
        """Record the notes that iCloud has not downloaded. To a profile, they may be private."""
        scope = self.vault.scope
        evicted = [path for path in listing.evicted if paths.is_note(path)]
        for path in () if scope else evicted:
            self.skip(path, f"{path} has not been downloaded by iCloud.")
        if scope and any(map(scope.permits_reading, evicted)):
            self.warnings.append("Any notes that iCloud has not downloaded were left as they are.")

    @property
    def skipped(self) -> tuple[tuple[str, str], ...]:
        return tuple((path, " ".join(why)) for path, why in sorted(self._skipped.items()))

    def plan(self, verb: tuple[str, str], subject: str, otherwise: str) -> Plan:
        """The plan. `verb` is the imperative and the past tense; `otherwise` sums up no change."""
        if not self.changes:
            return Plan(otherwise, skipped=self.skipped)
        summary, done = (f"{each} {subject}" for each in verb)
        return Plan(
            summary, tuple(self.changes), tuple(self.warnings), done=done, skipped=self.skipped
        )

    @property
    def extent(self) -> str:
        """How many files change, as in "33 notes and 1 other file"."""
        notes = sum(paths.is_note(change.path) for change in self.changes)
        others = len(self.changes) - notes
        if notes and others:
            return f"{counted(notes, 'note')} and {counted(others, 'other file')}"
        return counted(notes, "note") if notes else counted(others, "file")
