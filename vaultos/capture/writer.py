"""Writes captures to the vault, each exactly once, even across a crash."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

from vaultos.capture import items
from vaultos.capture.entries import CaptureEntries, CaptureEntry, WrittenItem
from vaultos.capture.rules import Destination, Rules
from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.profiles.profile import default_profile, load_profile
from vaultos.runtime.store import Store
from vaultos.vault import edits, icloud, paths
from vaultos.vault.edits import checks, daily
from vaultos.vault.edits.attachments import attach_at, attachment_path
from vaultos.vault.edits.plan import Action, Plan
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.scope import Scope
from vaultos.vault.settings import local_zone
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

_entry_lock = threading.RLock()  # the messages of an album share an entry


class CaptureWriter:
    """Brings a capture's list item in line with its entry. Its methods block."""

    def __init__(self, vault: Vault, config: Config, store: Store, profile: str = "") -> None:
        self.vault, self._profile = vault, profile
        self.entries, self.journal = CaptureEntries(store), Journal(vault, config)
        self.warnings: list[str] = []
        self._reader = self._reader_scope(config)

    @contextmanager
    def opened(self, default: CaptureEntry) -> Iterator[CaptureEntry]:
        """Lock and yield the stored entry with the key of `default`, or else a new one.

        It is saved afterwards.
        """
        with _entry_lock:
            entry = self.entries.get(default.key) or replace(default, pieces={}, done={})
            self._recover(entry)
            yield entry
            self.entries.save(entry)

    def write(self, entry: CaptureEntry, key: str) -> None:
        """Add the capture's item, or update it. The person's own changes to it always stay."""
        place, old = self.place(entry), entry.written
        item = items.item_of(self.vault, entry, place, self._time(entry))
        if not old or (old.item, old.path, old.heading) != (item, place.path, place.heading):
            key = f"{key}:{entry.revision}" if entry.revision else key
            self._perform(entry, key, lambda: self._plan(entry, place, key))

    def restore(self, entry: CaptureEntry, old: WrittenItem) -> None:
        key = f"{entry.key}:restore:{entry.revision}"

        def plan() -> Plan:
            new, note = replace(old, key=key), self._note_or_blank(old.path)
            for item in reversed(entry.earlier):  # sync brought back an older wording
                if found := items.occurrences(note, item):
                    self._record_planned(entry, new, Note(note.path, note.text[: found[0].start()]))
                    change = checks.change_to(
                        note, items.with_item_replaced(note, found[0], new.item)
                    )
                    return Plan(f"Restore a capture in {note.path}", (change,))
            place = Destination(old.path, old.heading, old.is_daily)
            return self._plan_add(entry, new, place, f"Restore a capture in {place.path}")

        self._perform(entry, key, plan)

    def attach(self, entry: CaptureEntry, key: str, name: str, data: bytes) -> str:
        """Save an attachment, and return its path."""
        note = self.place(entry).path

        def plan() -> Plan:
            path = self.within_reach(entry, attachment_path(self.vault, name, note), "Attachments")
            return attach_at(self.vault, path, data)

        return self.create(entry, key, plan)

    def within_reach(self, entry: CaptureEntry, path: str, folder: str) -> str:
        """The path for a capture's file: in `folder` beside its note, if the profile needs that."""
        if not self._reader or self._reader.permits_reading(path):
            return path
        beside = f"{paths.folder_of(self.place(entry).path)}/{folder}"
        if not self._reader.permits_reading(paths.clean(f"{beside}/{paths.name_of(path)}")):
            beside = f"{paths.profile_folder(self._reader.profile)}/{folder}"
        return paths.clean(f"{beside}/{paths.name_of(path)}")

    def create(self, entry: CaptureEntry, key: str, planner: Callable[[], Plan]) -> str:
        """Attach or create one file, unless that was done under this key, and return its path."""
        summary = self.journal.perform(planner, self._turn(entry), key).summary
        return Action.ATTACH.subject(summary) or Action.CREATE.subject(summary)

    def place(self, entry: CaptureEntry) -> Destination:
        """Where the capture belongs. It moves only if an edit changes its hashtags."""
        if (old := entry.written) and old.tags == entry.tags:
            return Destination(old.path, old.heading, old.is_daily)
        rules = Rules(self.vault, self._reader)
        place = rules.place(entry.tags, self._time(entry))
        self.warnings += rules.warnings
        return place

    def _reader_scope(self, config: Config) -> Scope | None:
        """The scope that captures must stay in.

        The default profile has none: the rules are its own, and may keep a diary from its model.
        """
        if paths.fold(self._profile) in ("", paths.fold(default_profile(self.vault))):
            return None
        try:
            return load_profile(self.vault, config, self._profile).scope
        except VaultosError as error:
            self.warnings.append(str(error))
            return Scope(self._profile, read=())

    def _perform(self, entry: CaptureEntry, key: str, planner: Callable[[], Plan]) -> None:
        self.warnings += self.journal.perform(planner, self._turn(entry), key).warnings
        if entry.planned and entry.planned.key == key:
            entry.advance()

    def _recover(self, entry: CaptureEntry) -> None:
        """Find out from the journal whether a planned write happened before a crash."""
        if entry.planned and self.journal.applied(entry.planned.key) is not None:
            entry.advance()
        entry.planned = None

    def _plan(self, entry: CaptureEntry, place: Destination, key: str) -> Plan:
        def wanted() -> WrittenItem:
            item = items.item_of(self.vault, entry, place, self._time(entry))
            return WrittenItem(key, *place, item, entry.tags)

        if not (old := entry.written):
            # The original's record is gone, and a reaction can arrive as an edit.
            if entry.is_repeat:
                entry.is_repeat, note = False, self._note_or_blank(place.path)
                if items.occurrences(note, (same := wanted()).item):
                    self._record_planned(entry, same, note)
                    return Plan(f"{note.path} is already as asked")
                entry.is_repeat = True
            return self._plan_add(entry, wanted(), place, Action.CAPTURE.summary(place.path))
        note = self._note_or_blank(old.path)
        if not (found := items.occurrences(note, old.item)):
            entry.is_repeat = True
            return self._plan_add(entry, wanted(), place, Action.CAPTURE.summary(place.path))
        match = found[min(old.twins, len(found) - 1)]
        if (old.path, old.heading) == (place.path, place.heading):
            new = wanted()
            self._record_planned(entry, new, Note(note.path, note.text[: match.start()]))
            change = checks.change_to(note, items.with_item_replaced(note, match, new.item))
            return Plan(f"Update a capture in {note.path}", (change,))
        rest = items.with_item_removed(note, match)
        if old.path == place.path:
            self._record_planned(entry, new := wanted(), note)
            text = daily.with_item(Note(note.path, rest), new.item, place.heading)
            return Plan(f"Move a capture in {note.path}", (checks.change_to(note, text),))
        added = self._plan_add(entry, wanted(), place, f"Move a capture in {place.path}")
        return replace(added, changes=(*added.changes, checks.change_to(note, rest)))

    def _plan_add(
        self, entry: CaptureEntry, new: WrittenItem, place: Destination, summary: str
    ) -> Plan:
        vault, when = self.vault, self._time(entry)
        if vault.can_read(place.path):
            self._record_planned(entry, new, note := self._note(place.path))
            text = daily.with_item(note, new.item, place.heading)
            return Plan(summary, (checks.change_to(note, text),))
        is_daily = place.path == daily.daily_path(vault, when)
        if is_daily:
            made = daily.create_daily(vault, when)
        elif icloud.is_fallback(place.path):
            made = edits.create(vault, place.path, icloud.FALLBACK_TEXT)
        else:
            made = edits.new_note(vault, place.path, "")
        if not made.changes:  # sync brought it just now
            return self._plan_add(entry, new, place, summary)
        note = Note.from_bytes(made.changes[0].path, made.changes[0].after or b"")
        self._record_planned(entry, new, note)
        change = checks.change_to(note, daily.with_item(note, new.item, place.heading))
        change = replace(change, before=None, base=change.before)
        return Plan(summary, (*made.changes[1:], change), made.warnings)

    def _record_planned(self, entry: CaptureEntry, new: WrittenItem, above: Note) -> None:
        """Store the item before it is written, so that `_recover` can finish after a crash."""
        twins = len(items.occurrences(above, new.item))
        entry.planned = replace(new, twins=twins)
        self.entries.save(entry)

    def _note(self, path: str) -> Note:
        return edits.open_note(self.vault, path)

    def _note_or_blank(self, path: str) -> Note:
        return self._note(path) if self.vault.can_read(path) else Note(path, "")

    def _time(self, entry: CaptureEntry) -> datetime:
        return datetime.fromisoformat(entry.sent).astimezone(local_zone(self.vault))

    def _turn(self, entry: CaptureEntry) -> Turn:
        return Turn(f"Capture from {entry.gateway}", "capture", self._profile, id=entry.id)
