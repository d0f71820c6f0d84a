"""Which files a request may find. It is settled before anything is ranked."""

import operator
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time, tzinfo
from functools import cached_property

from vaultos.errors import UsageError, VaultosError
from vaultos.index.catalog import Entry, Snapshot
from vaultos.index.dates import Span, span_of
from vaultos.index.documents import DAY, DONE, DOOR, TAG, TODO
from vaultos.index.query import Condition
from vaultos.index.store import Store
from vaultos.index.text import fold
from vaultos.index.types import SearchRequest
from vaultos.index.wording import Wording, in_whole_note, needs_text, regex_finds
from vaultos.vault import paths
from vaultos.vault.hiding import Hiding
from vaultos.vault.scope import Scope
from vaultos.vault.settings import local_zone
from vaultos.vault.syntax.resolve import Resolver
from vaultos.vault.vault import Vault

Ids = frozenset[int]

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_TASKS = {"task-todo": (TODO,), "task-done": (DONE,), "task": (TODO, DONE)}
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_MOST_VIEWS = 32


def visible(snapshot: Snapshot, scope: Scope | None, transcripts: bool = False) -> Ids:
    def sees(entry: Entry) -> bool:
        if (entry.id in snapshot.transcripts) != transcripts:
            return False
        return not scope or (not entry.private and permits(scope, entry.path, entry.profile))

    return _view(snapshot, (scope, transcripts), sees)


def permits(scope: Scope, path: str, profile: str) -> bool:
    """`profile` is whose transcript it is, if it is one."""
    if not profile:
        return scope.permits_reading(path)
    return profile == paths.fold(scope.profile) and not scope.denies(path)


class Filters:
    """For one search."""

    def __init__(self, vault: Vault, store: Store, snapshot: Snapshot) -> None:
        self.vault, self.store, self.snapshot = vault, store, snapshot
        self.wording = Wording(vault, store.catalog)
        self.undated: Ids = Ids()  # left out for want of a date alone

    @cached_property
    def zone(self) -> tzinfo | None:
        """The person's; None, for the device's, if their settings are absent or broken."""
        if not (self.vault.root / paths.AGENT).is_dir():  # to be sure would list the whole folder
            return None
        try:
            return local_zone(self.vault)
        except VaultosError:
            return None

    @cached_property
    def today(self) -> date:
        return datetime.now(self.zone).date()

    @cached_property
    def resolver(self) -> Resolver:
        """Of every file that Obsidian could take a link to mean."""
        if skipped := self.store.catalog.skipped():
            return self.snapshot.resolver.including(skipped)
        return self.snapshot.resolver

    def visible(self, scope: Scope | None, transcripts: bool = False) -> Ids:
        """Without hidden notes' attachments, which would crowd out the open hits."""
        snapshot, ids = self.snapshot, visible(self.snapshot, scope, transcripts)
        if not scope or transcripts:
            return ids
        if not (scope.deny or scope.read or _view(snapshot, "private", lambda e: e.private)):
            return ids
        hiding = Hiding(self.vault.scoped(scope))

        def is_open(entry: Entry) -> bool:
            path = entry.path
            return entry.id in ids and not (paths.is_attachment(path) and hiding.hides(path))

        return _view(snapshot, ("open", scope), is_open)

    def allowed(self, request: SearchRequest, condition: Condition | None) -> Ids:
        snapshot = self.snapshot
        ids = self.visible(request.scope, request.transcripts)
        if request.transcripts:
            ids -= self.store.catalog.files_with(DOOR, "delegate")
        elif not request.scope and self.vault.obsidian.file("app").get("userIgnoreFilters"):
            is_excluded = self.vault.obsidian.is_excluded
            own = ids & _below(snapshot, (paths.AGENT,))
            ids -= {id for id in own if is_excluded(snapshot.entries[id].path)}
        if request.within:
            ids &= _below(snapshot, request.within)
        if request.without:
            ids -= _below(snapshot, request.without)
        if not (request.since or request.until):
            return self._meeting(condition, ids) if condition else ids
        since, until = _day(request.since, "0"), _day(request.until, "9")
        undated = _view(snapshot, "undated", lambda entry: not entry.date)
        ids = ids & undated | self.dated(ids, since, until, request.transcripts)
        ids = self._meeting(condition, ids) if condition else ids
        self.undated = ids & undated
        return ids - undated

    def dated(self, among: Ids, first: str, last: str, are_transcripts: bool) -> Ids:
        """Those whose own date is in this span. A conversation can go on for many days."""
        if are_transcripts:
            return among & self.store.catalog.files_between(DAY, first, last)
        entries = self.snapshot.entries
        return Ids(id for id in among if first <= entries[id].date <= last)

    def changed(self, among: Iterable[int], span: Span) -> Ids:
        """Those whose file was last changed in this span."""
        first = datetime.combine(span.first, time.min, self.zone).timestamp() * 1e9
        last = datetime.combine(span.last, time.max, self.zone).timestamp() * 1e9
        return Ids(id for id in among if first <= self.snapshot.entries[id].mtime <= last)

    def workings(self) -> Ids:
        """Skills, jobs and their runs, templates and corrected facts: not the person's writing."""
        templates = self.vault.obsidian.templates
        if (found := self.snapshot.views.get(key := ("workings", *templates))) is None:
            runs = self.snapshot.transcripts & self.store.catalog.files_with(DOOR, "job")
            own = _below(self.snapshot, (paths.AGENT,))
            found = runs.union(id for id in own if _is_working(self.snapshot.entries[id].path))
            with suppress(VaultosError):
                found |= _below(self.snapshot, tuple(templates))
            self.snapshot.views[key] = found
        return found

    def tagged(self, name: str) -> set[int]:
        tag, catalog = fold(name).strip("#/,;.?!"), self.store.catalog
        return catalog.files_with(TAG, tag) | catalog.files_below(TAG, tag)

    def _meeting(self, condition: Condition, among: Ids) -> Ids:
        found: Ids = among
        if condition.kind == "all":
            for part in sorted(condition.parts, key=_is_slow):
                found = self._meeting(part, found)
        elif condition.kind == "any":
            found = Ids().union(*(self._meeting(part, among) for part in condition.parts))
        elif needs_text(condition):
            for part in condition.parts:
                found = self._meeting(in_whole_note(part), found)
            entries = self.snapshot.entries
            found = Ids(id for id in found if self.wording.meets(entries[id], condition))
        else:
            found = among.intersection(self._matches(condition))
        return among - found if condition.negated else found

    def _matches(self, condition: Condition) -> Iterable[int]:
        kind, wanted, catalog = condition.kind, fold(condition.value), self.store.catalog

        def holds(text: str) -> bool:
            if condition.is_regex:
                self.wording.check_time()
                return regex_finds(condition, text)
            return wanted in fold(text)

        if kind in ("path", "file"):
            part = paths.name_of if kind == "file" else str
            return _view(self.snapshot, condition, lambda entry: holds(part(entry.path)))
        if kind == "tag":
            return self.tagged(wanted)
        if kind in _TASKS:
            tasks = (task for key in _TASKS[kind] for task in catalog.facts(key))
            return (id for id, text in tasks if holds(text or ""))
        if kind == "property":
            tests = [_value_test(part.strip()) for part in condition.value.split(" OR ")]
            facts = catalog.facts(condition.key)
            return (id for id, value in facts if any(test(value) for test in tests))
        if kind == "modified":
            return self.changed(self.snapshot.entries, span_of(condition.value, self.today))
        notes = self.store.keywords.notes
        return notes.ids(notes.phrase(condition.value))


def _is_working(path: str) -> bool:
    is_corrected = f"/{paths.SUPERSEDED}/" in path
    return is_corrected or paths.is_skill_or_job(path) or path == f"{paths.AGENT}/Home.md"


def _is_slow(condition: Condition) -> bool:
    return needs_text(condition) or any(map(_is_slow, condition.parts))


def _value_test(wanted: str) -> Callable[[str | None], bool]:
    if not wanted:
        return lambda value: True
    if wanted == "null":
        return lambda value: value is None
    sign = next((sign for sign in _COMPARISONS if wanted.startswith(sign)), "")
    text = fold(wanted[len(sign) :]).strip(' "“”')
    compare = _COMPARISONS.get(sign, operator.eq)
    is_number = _NUMBER.fullmatch(text)
    # From the start of a word, so that `active` does not find `inactive`.
    as_words = re.compile(
        rf"(?<![a-z0-9]){re.escape(text)}" if text[:1].isascii() else re.escape(text)
    )

    def test(value: str | None) -> bool:
        if not value:
            return value == text
        if is_number and _NUMBER.fullmatch(value):
            return bool(compare(float(value), float(text)))
        if sign:
            # Dates compare as text, to the precision that was asked for.
            value = value.lstrip("[")
            alike = value[:1].isdigit() == text[:1].isdigit() and (
                not is_number or value[4:5] == "-"
            )
            return alike and bool(compare(value[: len(text)], text))
        return bool(as_words.search(value))

    return test


def _below(snapshot: Snapshot, places: tuple[str, ...]) -> Ids:
    cleaned = [paths.fold(paths.clean(place)) for place in places]
    names = {name for place in cleaned for name in (place, place + ".md")}
    folders = tuple(place + "/" if place else "" for place in cleaned)

    def is_below(entry: Entry) -> bool:
        path = paths.fold(entry.path)
        return path in names or path.startswith(folders)

    return _view(snapshot, ("below", *places), is_below)


def _view(snapshot: Snapshot, key: object, test: Callable[[Entry], bool]) -> Ids:
    if (ids := snapshot.views.get(key)) is None:
        if len(snapshot.views) >= _MOST_VIEWS:
            snapshot.views.clear()
        ids = snapshot.views[key] = Ids(e.id for e in snapshot.entries.values() if test(e))
    return ids


def _day(text: str, default: str) -> str:
    try:
        return date.fromisoformat(text[:10]).isoformat() if text else default
    except ValueError:
        raise UsageError(f"'{text}' is not a date. Write it as 2027-04-09.") from None
