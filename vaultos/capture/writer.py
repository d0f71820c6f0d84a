"""Makes the vault say what an entry holds: once, wherever a crash may fall. Its calls block."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

from vaultos.capture import items
from vaultos.capture.entries import Entries, Entry, Written
from vaultos.capture.rules import Place, Rules
from vaultos.config import Config
from vaultos.runtime.store import Store
from vaultos.vault import edits, icloud
from vaultos.vault.edits import checks, daily
from vaultos.vault.edits.attachments import add_attachment
from vaultos.vault.edits.plan import Action, Change, Plan
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.settings import local_zone
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

_one_at_a_time = threading.RLock()  # the messages of an album share an entry


class Writer:
    def __init__(self, vault: Vault, config: Config, store: Store, profile: str = "") -> None:
        self.vault, self._profile = vault, profile
        self.entries, self.journal = Entries(store), Journal(vault, config)
        self.warnings: list[str] = []

    @contextmanager
    def opened(self, blank: Entry) -> Iterator[Entry]:
        """The entry of that key as it is kept, or else `blank`. It is saved afterwards."""
        with _one_at_a_time:
            entry = self.entries.get(blank.key) or replace(blank, pieces={}, done={})
            self._settle(entry)
            yield entry
            self.entries.save(entry)

    def write(self, entry: Entry, key: str) -> None:
        """Add its item, or bring that up to date. The person's own changes to it always stay."""
        place, old = self.place(entry), entry.written
        item = items.item_of(self.vault, entry, place, self._time(entry))
        if not old or (old.item, old.path, old.heading) != (item, place.path, place.heading):
            key = f"{key}:{entry.revision}" if entry.revision else key
            self._perform(entry, key, lambda: self._plan(entry, place, key))

    def restore(self, entry: Entry, old: Written) -> None:
        key = f"{entry.key}:restore:{entry.revision}"

        def plan() -> Plan:
            new, note = replace(old, key=key), self._note_or_blank(old.path)
            for item in reversed(entry.earlier):  # sync brought back an older wording
                if found := items.occurrences(note, item):
                    self._intend(entry, new, Note(note.path, note.text[: found[0].start()]))
                    change = _changed(note, items.replaced(note, found[0], new.item))
                    return Plan(f"Restore a capture in {note.path}", (change,))
            place = Place(old.path, old.heading, old.is_daily)
            return self._added(entry, new, place, f"Restore a capture in {place.path}")

        self._perform(entry, key, plan)

    def attach(self, entry: Entry, key: str, name: str, data: bytes) -> str:
        """The path that the file has got."""
        note = self.place(entry).path
        return self.create(entry, key, lambda: add_attachment(self.vault, name, data, note))

    def create(self, entry: Entry, key: str, planner: Callable[[], Plan]) -> str:
        """Attach or create one file, unless that was done under this key, and return its path."""
        summary = self.journal.perform(planner, self._turn(entry), key).summary
        return Action.ATTACH.subject(summary) or Action.CREATE.subject(summary)

    def place(self, entry: Entry) -> Place:
        """It moves only if an edit changes its hashtags."""
        if (old := entry.written) and old.tags == entry.tags:
            return Place(old.path, old.heading, old.is_daily)
        rules = Rules(self.vault)
        place = rules.place(entry.tags, self._time(entry))
        self.warnings += rules.warnings
        return place

    def _perform(self, entry: Entry, key: str, planner: Callable[[], Plan]) -> None:
        self.warnings += self.journal.perform(planner, self._turn(entry), key).warnings
        if entry.planned and entry.planned.key == key:
            entry.advance()

    def _settle(self, entry: Entry) -> None:
        if entry.planned and self.journal.applied(entry.planned.key) is not None:
            entry.advance()
        entry.planned = None

    def _plan(self, entry: Entry, place: Place, key: str) -> Plan:
        def wanted() -> Written:
            item = items.item_of(self.vault, entry, place, self._time(entry))
            return Written(key, *place, item, entry.tags)

        if not (old := entry.written):
            if entry.is_repeat:  # of a forgotten capture; a mere reaction can come as an edit
                entry.is_repeat, note = False, self._note_or_blank(place.path)
                if items.occurrences(note, (same := wanted()).item):
                    self._intend(entry, same, note)
                    return Plan(f"{note.path} is already as asked")
                entry.is_repeat = True
            return self._added(entry, wanted(), place, Action.CAPTURE.summary(place.path))
        note = self._note_or_blank(old.path)
        if not (found := items.occurrences(note, old.item)):
            entry.is_repeat = True
            return self._added(entry, wanted(), place, Action.CAPTURE.summary(place.path))
        match = found[min(old.twins, len(found) - 1)]
        if (old.path, old.heading) == (place.path, place.heading):
            new = wanted()
            self._intend(entry, new, Note(note.path, note.text[: match.start()]))
            change = _changed(note, items.replaced(note, match, new.item))
            return Plan(f"Update a capture in {note.path}", (change,))
        rest = items.removed(note, match)
        if old.path == place.path:
            self._intend(entry, new := wanted(), note)
            text = daily.with_item(Note(note.path, rest), new.item, place.heading)
            return Plan(f"Move a capture in {note.path}", (_changed(note, text),))
        added = self._added(entry, wanted(), place, f"Move a capture in {place.path}")
        return replace(added, changes=(*added.changes, _changed(note, rest)))

    def _added(self, entry: Entry, new: Written, place: Place, summary: str) -> Plan:
        vault, when = self.vault, self._time(entry)
        if vault.can_read(place.path):
            self._intend(entry, new, note := self._note(place.path))
            text = daily.with_item(note, new.item, place.heading)
            return Plan(summary, (_changed(note, text),))
        is_daily = place.path == daily.daily_path(vault, when)
        start = icloud.LANDING_TEXT * icloud.is_landing(place.path)
        made = (
            daily.create_daily(vault, when) if is_daily else edits.create(vault, place.path, start)
        )
        if not made.changes:  # sync brought it just now
            return self._added(entry, new, place, summary)
        note = Note.from_bytes(made.changes[0].path, made.changes[0].after or b"")
        self._intend(entry, new, note)
        change = _changed(note, daily.with_item(note, new.item, place.heading))
        change = replace(change, before=None, base=change.before)
        return Plan(summary, (*made.changes[1:], change), made.warnings)

    def _intend(self, entry: Entry, new: Written, above: Note) -> None:
        twins = len(items.occurrences(above, new.item))
        entry.planned = replace(new, twins=twins)
        self.entries.save(entry)

    def _note(self, path: str) -> Note:
        return edits.open_note(self.vault, path)

    def _note_or_blank(self, path: str) -> Note:
        return self._note(path) if self.vault.can_read(path) else Note(path, "")

    def _time(self, entry: Entry) -> datetime:
        return datetime.fromisoformat(entry.sent).astimezone(local_zone(self.vault))

    def _turn(self, entry: Entry) -> Turn:
        return Turn(f"Capture from {entry.gateway}", "capture", self._profile, id=entry.id)


def _changed(note: Note, text: str) -> Change:
    return Change(note.path, note.encode(), checks.encode(note.path, note.bom + text))
