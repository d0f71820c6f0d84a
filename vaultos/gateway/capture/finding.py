"""Whether a capture is still in the vault: as written, reworded or moved."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from rapidfuzz import fuzz

from vaultos.errors import NotFound, Unreadable
from vaultos.gateway.capture import items
from vaultos.gateway.capture.entries import Entry, Written
from vaultos.vault import icloud, paths, sync_copies
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

_ALIKE = 80  # per cent, for a line to count as the capture reworded
_MARKS = re.compile(
    r"(?:[\s>]|[-*+] |\[.\] )*(?P<stamp>(?:\d{4}-\d\d-\d\d )?\d\d?:\d\d\S*(?: ?[ap]m\b)?)? ?"
)
_LABELS = re.compile(r"[#^]\S+|\[\w+::[^\]]*\]")  # what ticking or sorting a task adds to it


@dataclass(frozen=True)
class Absence:
    """A capture that is not where it was written."""

    entry: Entry
    written: Written
    doubt: str = ""  # why it cannot be told whether it is lost; empty if it is


@dataclass(frozen=True)
class _Line:
    stamp: str
    words: str


def absences(vault: Vault, entries: Sequence[Entry]) -> list[Absence]:
    """Each line in the vault accounts for one capture at most."""
    by_note = defaultdict(list)
    for entry in entries:
        if entry.written:
            by_note[entry.written.path].append(Absence(entry, entry.written))
    search, found, unmatched = _Search(vault, entries), [], []
    for path, own in by_note.items():
        try:
            unmatched += search.not_as_written(path, own)
        except Unreadable as error:  # which is not the same as gone
            found += [Absence(each.entry, each.written, str(error)) for each in own]
    for each in unmatched:
        if (doubt := search.doubt_about(each)) is not None:
            found.append(Absence(each.entry, each.written, doubt))
    return sorted(found, key=lambda each: (each.entry.sent, each.entry.kept))


class _Search:
    def __init__(self, vault: Vault, entries: Sequence[Entry]) -> None:
        self._vault = vault
        self._since = min((entry.kept for entry in entries), default=0) - 2
        self._own = {entry.written.path for entry in entries if entry.written}
        self._spare: dict[str, list[_Line]] = {}  # by note: the lines that no capture has taken
        self._outdated: set[str] = set()  # the keys of those that stand in an earlier wording

    def not_as_written(self, path: str, captures: list[Absence]) -> list[Absence]:
        icloud.check_here(self._vault, path)
        try:
            note = self._vault.read(path)
        except NotFound:
            note = Note(path, "")
        # Equal items that were there before the first capture are the person's own.
        twins = {each.written.item: each.written.twins for each in reversed(captures)}
        for item in Counter(twins).elements():
            note = _without(note, item) or note
        unmatched = []
        for each in captures:
            if rest := _without(note, each.written.item):
                note = rest
            else:
                unmatched.append(each)
                if any(items.occurrences(note, item) for item in each.entry.earlier):
                    self._outdated.add(each.entry.key)
        self._spare[path] = _lines(note.body)
        return unmatched

    def doubt_about(self, capture: Absence) -> str | None:
        """None if it is surely there, and empty if it is surely not."""
        own, wanted = capture.written.path, _lines(capture.written.item)
        if capture.entry.key in self._outdated or not wanted:
            return ""
        if found := _take(self._spare[own], wanted, reworded=True):
            is_timed = bool(wanted[0].stamp and found[0].stamp)
            is_same = all(_is_same(*pair, is_timed) for pair in zip(wanted, found, strict=True))
            return None if is_same else "A line in its note is much like it."
        for path in self._changed_notes:
            if path != own and (found := _take(self._spare[path], wanted, reworded=False)):
                # Without its time, it may as well be a habit, or a line of a template.
                is_moved = wanted[0].stamp and found[0].stamp
                return None if is_moved else f"The same words are in {path}."
        return ""

    @cached_property
    def _changed_notes(self) -> list[str]:
        """Those that one may have been moved to. A sync service's copy is no home for it."""
        found = []
        for path, info in self._vault.files().items():
            is_own = paths.is_note(path) and not paths.is_within(path, paths.AGENT)
            if is_own and info.mtime_ns >= self._since * 1e9 and not self._is_copy(path):
                with suppress(NotFound, Unreadable):
                    if path not in self._spare:
                        self._spare[path] = _lines(self._vault.read(path).body)
                    found.append(path)
        return found

    def _is_copy(self, path: str) -> bool:
        """A copy of a note that took captures may share no other line with it."""
        origins = sync_copies.origins(path)
        is_named_so = any(o.path in self._own and o.sign > sync_copies.Sign.FAINT for o in origins)
        return is_named_so or bool(sync_copies.original_of(self._vault, path))


def _without(note: Note, item: str) -> Note | None:
    found = items.occurrences(note, item)
    return Note(note.path, items.removed(note, found[0])) if found else None


def _take(spare: list[_Line], wanted: list[_Line], reworded: bool) -> list[_Line]:
    """Remove a match for every wanted line and return them, or remove none."""
    rest, found = list(spare), []
    for line in wanted:
        if not (match := next(_matches(line, rest, reworded), None)):
            return []
        rest.remove(match)
        found.append(match)
    spare[:] = rest
    return found


def _matches(old: _Line, lines: list[_Line], reworded: bool) -> Iterator[_Line]:
    """The best first. A line with another time, or with other numbers, says something else."""
    timely = [line for line in lines if not line.stamp or not old.stamp or line.stamp == old.stamp]
    yield from (line for line in timely if line.words == old.words)
    yield from (line for line in timely if _addition(old, line) is not None and reworded)
    for line in timely if reworded else ():
        is_alike = fuzz.ratio(old.words, line.words) >= _ALIKE
        if is_alike and re.findall(r"\d+", old.words) == re.findall(r"\d+", line.words):
            yield line


def _is_same(old: _Line, new: _Line, is_timed: bool) -> bool:
    """Whether it has all its words. Only one that has kept its time may have gained others."""
    if is_timed:
        remaining = iter(re.findall(r"[^\W_]+", new.words))
        return all(word in remaining for word in re.findall(r"[^\W_]+", old.words))
    added = _addition(old, new)
    return added is not None and not re.search(r"[^\W\d]", _LABELS.sub("", added))


def _addition(old: _Line, new: _Line) -> str | None:
    rest = new.words[len(old.words) :]
    return rest if new.words.startswith(old.words) and not rest[:1].isalnum() else None


def _lines(text: str) -> list[_Line]:
    found = []
    for row in text.lower().splitlines():
        if marks := _MARKS.match(row := " ".join(row.split())):
            found.append(_Line(marks["stamp"] or "", row[marks.end() :]))
    return [line for line in found if line.words]
