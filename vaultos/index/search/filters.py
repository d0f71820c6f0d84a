"""Decides which files a search may return: by scope, by operators and by dates.

Filters are applied before ranking. `HitChecker` then checks each hit against its file.
"""

import operator
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time, tzinfo
from functools import cached_property

from vaultos.documents.reader import digest
from vaultos.errors import NotFound, Unreadable, UsageError, VaultosError
from vaultos.index.build import documents
from vaultos.index.build.documents import DAY, DONE, DOOR, TAG, TODO
from vaultos.index.build.machine_data import is_sent_only_if_asked
from vaultos.index.build.refresh import is_excluded
from vaultos.index.build.store import CatalogEntry, Snapshot, Store
from vaultos.index.dates import Span, span_of, spans_in
from vaultos.index.search.query import (
    Condition,
    ParsedQuery,
    TextMatcher,
    in_whole_note,
    needs_text,
    regex_finds,
)
from vaultos.index.search.terms import Terms, asks_what_changed, names_only_a_time
from vaultos.index.text import fold, stems
from vaultos.index.types import SearchRequest
from vaultos.vault import paths
from vaultos.vault.document_kinds import is_document
from vaultos.vault.hiding import HidingCheck
from vaultos.vault.scope import Scope
from vaultos.vault.settings import local_zone
from vaultos.vault.syntax.resolve import Resolver
from vaultos.vault.vault import Vault

Ids = frozenset[int]

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_TASKS = {"task-todo": (TODO,), "task-done": (DONE,), "task": (TODO, DONE)}
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_MAX_VIEWS = 32

HALF_LIFE_DAYS = 4  # days outside a named span that halve the bonus: people write things down late

_MAX_SPANS = 5


def visible(snapshot: Snapshot, scope: Scope | None, transcripts: bool = False) -> Ids:
    """The notes, or else the transcripts, that the scope may read, judged by the index alone."""

    def sees(entry: CatalogEntry) -> bool:
        if (entry.id in snapshot.transcripts) != transcripts:
            return False
        return not scope or (not entry.private and permits(scope, entry.path, entry.profile))

    return _view(snapshot, (scope, transcripts), sees)


def permits(scope: Scope, path: str, profile: str) -> bool:
    """Whether the scope may read this path. For a transcript, `profile` is its owner."""
    if not profile:
        return scope.permits_reading(path)
    return profile == paths.fold(scope.profile) and not scope.denies(path)


class Filters:
    """Computes the sets of file ids that one search may return."""

    def __init__(self, vault: Vault, store: Store, snapshot: Snapshot) -> None:
        self.vault, self.store, self.snapshot = vault, store, snapshot
        self.text_matcher = TextMatcher(vault, store.catalog)
        self.undated: Ids = Ids()  # files that were left out only because they have no date

    @cached_property
    def zone(self) -> tzinfo | None:
        """The person's time zone.

        None, meaning the device's, if their settings are absent or broken.
        """
        # Only this spelling is tried, since looking for others would list the folder.
        if not (self.vault.root / paths.AGENT).is_dir():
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
        """A link resolver that also knows the skipped files, as Obsidian's does."""
        if skipped := self.store.catalog.skipped():
            return self.snapshot.resolver.including(skipped)
        return self.snapshot.resolver

    def visible(self, scope: Scope | None, transcripts: bool = False) -> Ids:
        """The files that the scope may read.

        Hidden notes' attachments are removed here already, or they would crowd out visible hits.
        """
        snapshot, ids = self.snapshot, visible(self.snapshot, scope, transcripts)
        if not scope or transcripts:
            return ids
        if not (scope.deny or scope.read or _view(snapshot, "private", lambda e: e.private)):
            return ids
        hiding = HidingCheck(self.vault.scoped(scope))

        def is_open(entry: CatalogEntry) -> bool:
            path = entry.path
            return entry.id in ids and not (paths.is_attachment(path) and hiding.hides(path))

        return _view(snapshot, ("open", scope), is_open)

    def allowed(self, request: SearchRequest, condition: Condition | None) -> Ids:
        """The visible files that pass the request's folders, dates and operators."""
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
        if request.unasked:
            ids -= _view(snapshot, "only if asked", lambda e: is_sent_only_if_asked(e.path))
        if not (request.since or request.until):
            return self._meeting(condition, ids) if condition else ids
        since, until = _day(request.since, "0"), _day(request.until, "9")
        undated = _view(snapshot, "undated", lambda entry: not entry.date)
        ids = ids & undated | self.dated(ids, since, until, request.transcripts)
        ids = self._meeting(condition, ids) if condition else ids
        self.undated = ids & undated
        return ids - undated

    def dated(self, among: Ids, first: str, last: str, are_transcripts: bool) -> Ids:
        """The files whose own date is in this range. A transcript counts for each of its days."""
        if are_transcripts:
            return among & self.store.catalog.files_between(DAY, first, last)
        entries = self.snapshot.entries
        return Ids(id for id in among if first <= entries[id].date <= last)

    def changed(self, among: Iterable[int], span: Span) -> Ids:
        """The files that were last modified in this span."""
        first = datetime.combine(span.first, time.min, self.zone).timestamp() * 1e9
        last = datetime.combine(span.last, time.max, self.zone).timestamp() * 1e9
        return Ids(id for id in among if first <= self.snapshot.entries[id].mtime <= last)

    def support_files(self) -> Ids:
        """Files that rank below the person's notes: skills, jobs, runs, templates and old pairs."""
        templates = self.vault.obsidian.templates
        if (found := self.snapshot.views.get(key := ("workings", *templates))) is None:
            runs = self.snapshot.transcripts & self.store.catalog.files_with(DOOR, "job")
            own = _below(self.snapshot, (paths.AGENT,))
            found = runs.union(id for id in own if _is_support_file(self.snapshot.entries[id].path))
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
            found = Ids(id for id in found if self.text_matcher.meets(entries[id], condition))
        else:
            found = among.intersection(self._matches(condition))
        return among - found if condition.negated else found

    def _matches(self, condition: Condition) -> Iterable[int]:
        kind, wanted, catalog = condition.kind, fold(condition.value), self.store.catalog

        def holds(text: str) -> bool:
            if condition.is_regex:
                self.text_matcher.check_time()
                return regex_finds(condition, text)
            return wanted in fold(text)

        if kind in ("path", "file"):
            part = paths.name_of if kind == "file" else str
            return _view(self.snapshot, condition, lambda entry: holds(part(entry.path)))
        if kind == "tag":
            return self.tagged(wanted)
        if kind in _TASKS:
            tasks = (task for key in _TASKS[kind] for task in catalog.attributes(key))
            return (id for id, text in tasks if holds(text or ""))
        if kind == "property":
            tests = [_value_test(part.strip()) for part in condition.value.split(" OR ")]
            pairs = catalog.attributes(condition.key)
            return (id for id, value in pairs if any(test(value) for test in tests))
        if kind == "modified":
            return self.changed(self.snapshot.entries, span_of(condition.value, self.today))
        notes = self.store.keywords.notes
        return notes.ids(notes.phrase(condition.value))


def _is_support_file(path: str) -> bool:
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

    def is_below(entry: CatalogEntry) -> bool:
        path = paths.fold(entry.path)
        return path in names or path.startswith(folders)

    return _view(snapshot, ("below", *places), is_below)


def _view(snapshot: Snapshot, key: object, test: Callable[[CatalogEntry], bool]) -> Ids:
    """The ids of the files that pass the test, cached on the snapshot under `key`."""
    if (ids := snapshot.views.get(key)) is None:
        if len(snapshot.views) >= _MAX_VIEWS:
            snapshot.views.clear()
        ids = snapshot.views[key] = Ids(e.id for e in snapshot.entries.values() if test(e))
    return ids


def _day(text: str, default: str) -> str:
    try:
        return date.fromisoformat(text[:10]).isoformat() if text else default
    except ValueError:
        raise UsageError(f"'{text}' is not a date. Write it as 2027-04-09.") from None


class QueryTimes:
    """The spans of time that a query names, such as "last week", and the notes dated in them.

    A note's own date counts, unless the query asks what was changed.
    """

    def __init__(self, filters: Filters, request: SearchRequest, query: ParsedQuery) -> None:
        self._filters, self._request, self._text = filters, request, query.text
        self._spans: dict[Span, str] = {}
        # Looking up the time zone costs more than a dry run.
        if any(spans_in(query.text, date.today())):
            self._spans = dict(list(spans_in(query.text, filters.today))[:_MAX_SPANS])
        self.asks_what_changed = bool(self._spans) and not request.transcripts
        self.asks_what_changed &= asks_what_changed(query.text, self._spans.values())
        wanted = query.condition.wanted() if query.condition else ()
        self.by_change = self.asks_what_changed or any(c.kind == "modified" for c in wanted)
        self.within = Ids()  # the notes dated in those spans
        self.stems: set[str] = set()  # of the words that name the spans
        self.is_time_only = False

    def find_notes(self, allowed: Ids, terms: Terms) -> None:
        """Find the notes dated in the spans. If there are any, the time words count for less."""
        if self.asks_what_changed:
            return
        dated, in_transcripts = self._filters.dated, self._request.transcripts
        bounds = ((span.first.isoformat(), span.last.isoformat()) for span in self._spans)
        self.within = Ids().union(*(dated(allowed, *each, in_transcripts) for each in bounds))
        if self.within:
            self.stems = set(stems(" ".join(self._spans.values())))
            terms.demote_time_words(self.stems)
            names = self._spans.values()
            self.is_time_only = names_only_a_time(self._text, names, in_transcripts)

    def changed(self, allowed: Ids) -> Ids:
        return Ids().union(*(self._filters.changed(allowed, span) for span in self._spans))

    def date_fit(self, entry: CatalogEntry) -> float:
        """1 for a note dated in a span, falling towards 0 with its distance from the nearest."""
        if entry.id in self.within:
            return 1.0
        if not entry.date or not self._spans:
            return 0.0
        away = min(span.days_from(date.fromisoformat(entry.date)) for span in self._spans)
        return float(0.5 ** (away / HALF_LIFE_DAYS))

    def fit_of(self, day: str) -> int:
        """How a transcript passage's day fits: -1 if since or until excludes it, 1 in a span, else
        0.
        """
        if not day:
            return 0
        if not self._request.since[:10] <= day <= (self._request.until or "9"):
            return -1
        return int(any(not span.days_from(date.fromisoformat(day)) for span in self._spans))

    def latest_first(self, ids: Ids) -> list[int]:
        entries = self._filters.snapshot.entries

        def when(id: int) -> tuple[str, int, str]:
            entry = entries[id]
            return "" if self.by_change else entry.date, entry.mtime, entry.path

        return sorted(ids, key=when, reverse=True)


class HitChecker:
    """Checks each hit against its file as it is now, since the index can lag behind.

    Files that have changed are collected in `stale`, for the caller to index again.
    """

    def __init__(self, vault: Vault, scope: Scope | None) -> None:
        self._vault, self._scope = vault, scope
        self._scoped = vault.scoped(scope)
        self._hiding = HidingCheck(self._scoped)
        self._verdicts: dict[int, bool] = {}
        self._plain_folders: dict[str, bool] = {}
        self.stale: list[str] = []
        self.unreadable: list[str] = []

    def passes(self, entry: CatalogEntry) -> bool:
        if entry.id not in self._verdicts:
            self._verdicts[entry.id] = self._passes(entry)
        return self._verdicts[entry.id]

    def may_count(self, entry: CatalogEntry) -> bool:
        """Whether the file may count towards the total.

        For most files, a stat is enough to tell.
        """
        folder, file = paths.folder_of(entry.path), os.path.join(self._vault.root, entry.path)
        if folder not in self._plain_folders:
            parent = os.path.dirname(file)
            self._plain_folders[folder] = os.path.realpath(parent) == parent
        if self._plain_folders[folder]:
            with suppress(OSError):
                status = os.lstat(file)  # a symlink's own stat differs from the indexed one
                if (status.st_size, status.st_mtime_ns) == (entry.size, entry.mtime):
                    return not (self._scope and self._hiding.hides(entry.path))
        return self.passes(entry)

    def _passes(self, entry: CatalogEntry) -> bool:
        if is_excluded(self._vault, entry.path):
            return False
        try:
            if self._scope and not self._is_permitted(self._scope, entry):
                return False
            if self._is_unchanged(entry):
                return True
        except (NotFound, FileNotFoundError):
            pass
        except (Unreadable, OSError) as error:
            if isinstance(error, OSError) or isinstance(error.__cause__, OSError):
                # The person may see what it last held. For a profile, it may be private by now.
                self.unreadable += [] if self._scope else [entry.path]
                return not self._scope
        self.stale.append(entry.path)
        return False

    def _is_permitted(self, scope: Scope, entry: CatalogEntry) -> bool:
        if entry.private or not (real := self._scoped.real_path(entry.path)):
            return False
        is_permitted = permits(scope, real, entry.profile)
        return is_permitted and not any(map(self._hiding.hides, {entry.path, real}))

    def _is_unchanged(self, entry: CatalogEntry) -> bool:
        if is_document(entry.path):  # too large to read for every search
            status = self._vault.locate(entry.path).stat()
            if (status.st_size, status.st_mtime_ns) == (entry.size, entry.mtime):
                return True
        return digest(documents.read_file(self._vault, entry.path)) == entry.digest
