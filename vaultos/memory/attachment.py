"""Fits recalled lines into a budget: one block of facts, and an excerpt of each note."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from vaultos.agent import tokens
from vaultos.agent.messages import Context
from vaultos.errors import VaultosError
from vaultos.index.build.machine_data import is_drawing
from vaultos.index.dates import date_in
from vaultos.index.types import Hit
from vaultos.memory import facts
from vaultos.memory.relevance import SURE, Line
from vaultos.memory.surroundings import is_heading, leading_to
from vaultos.memory.words import key_stems, wording
from vaultos.tools.context import ToolContext
from vaultos.vault import paths
from vaultos.vault.syntax.note import LINE_END, Note

FACTS_LABEL = "Remembered, oldest first:"

_MOST_SURE = 2  # passages that come whole
_SHORT_PASSAGE = 200  # bytes; it says little without the rest
_LEAST_CUT, _LONGEST_LEAD = 20, 60  # tokens
_GAP = "…"
_DECORATION = re.compile(r"^- (?:\d{4}-\d\d-\d\d: )?| \[(?:\[[^\[\]]*\]\]|[^\[\]]*\]\(\S*\))$")


class _Fact(NamedTuple):
    when: tuple[str, str, int]  # its date, its file's time, and its place in that file
    path: str
    row: str


class _Place(NamedTuple):
    """Of a row in its file."""

    line: int  # 0 for properties, and in a PDF or a canvas
    passage: int
    offset: int


@dataclass
class _Excerpt:
    """Of one section of a note."""

    hit: Hit
    lines: list[str]  # of the note, if it is one
    rows: dict[_Place, str] = field(default_factory=dict)

    def context(self) -> Context:
        day = self.hit.date or f"edited {self.hit.modified[:10]}"
        link = _link(self.hit)
        label = link if day in link else f"{link} ({day})"
        places = sorted(self.rows)
        rows = [self.rows[place] for place in places[:1]]
        for last, place in pairwise(places):
            rows += [*[_GAP] * self._has_gap(last, place), self.rows[place]]
        return Context("recall", "\n".join(rows), label, (self.hit.path,))

    def _has_gap(self, last: _Place, place: _Place) -> bool:
        if last.line and last.line < place.line:
            return any(line.strip(" \t|:-") for line in self.lines[last.line : place.line - 1])
        end = last.offset + len(self.rows[last])
        return last.passage != place.passage or place.offset > end + 2


class Attachment:
    """`known` is the `wording` of what the model has before it, which is not sent again."""

    def __init__(self, context: ToolContext, known: str, room: int) -> None:
        self._vault, self._redact = context.vault, context.config.redact
        self._known, self._room = known, room
        self._facts: list[_Fact] = []
        self._excerpts: dict[tuple[str, str], _Excerpt] = {}
        self._taken: set[str] = set()
        self._notes: dict[str, Note | None] = {}

    def fill(self, remembered: Sequence[Line], written: Sequence[Line]) -> None:
        """Each kind has a third of the room for itself. The surest lines get the rest."""
        third, left = self._room // 3, []
        for lines in (remembered, list(_with_surroundings(written))):
            floor = self._room - third
            left += [line for line in lines if self._room <= floor or not self._add(line, floor)]
        for line in sorted(left, key=lambda line: -line.confidence):
            self._add(line, 0, may_cut=not (self._facts or self._excerpts))

    def contexts(self) -> list[Context]:
        """The facts, then the notes from the surest down, each with its sections in order."""
        notes = list(dict.fromkeys(path for path, _ in self._excerpts))
        excerpts = sorted(
            self._excerpts.values(), key=lambda x: (notes.index(x.hit.path), min(x.rows))
        )
        return [*self._fact_block(self._facts), *(excerpt.context() for excerpt in excerpts)]

    def _add(self, line: Line, floor: int, may_cut: bool = False) -> bool:
        """Whether it has been dealt with, leaving at least `floor` of the room."""
        add = self._add_facts if facts.is_memory(line.hit.path) else self._add_rows
        return add(line, self._room - floor, may_cut)

    def _add_facts(self, line: Line, room: int, may_cut: bool) -> bool:
        """A fact comes whole or not at all: half of one can say its opposite."""
        hit, note = line.hit, self._note(line.hit)
        if not note or facts.is_superseded(note):
            return True
        wanted = wording(line.text.partition("%%")[0]).lstrip("-*+0123456789.) ")
        every = facts.facts_in(note)
        # A fact's note may have been found by its name or a property.
        for fact in [x for x in every if x.alone or (wanted and wanted in wording(x.text))]:
            text = self._redact(fact.text)
            day = date_in(str(note.get("confirmed") or "")) or fact.date or hit.modified[:10]
            link = hit.note_link
            row = f"- {text} {link}" if day in link else f"- {day}: {text} {link}"
            if wording(text) in self._taken:
                continue
            found = _Fact((day, hit.modified, fact.start), hit.path, row)
            opening = self._fact_block([] if self._facts else [found._replace(row="")])
            size = tokens.count(f"{row}\n") + sum(tokens.count(x.content) for x in opening)
            if size > room:
                return False
            room -= size
            self._facts += [found] if self._take(text, size) else []
        return True

    def _add_rows(self, line: Line, room: int, may_cut: bool) -> bool:
        hit = line.hit
        key = hit.path, _link(hit)
        note = self._note(hit)
        excerpt = self._excerpts.get(key) or _Excerpt(
            hit, LINE_END.split(note.text) if note else []
        )
        rows = {at: row for at, row in self._rows(line, excerpt.lines) if at not in excerpt.rows}
        rows = {at: row for at, row in rows.items() if wording(row) not in self._taken}
        if all(map(is_heading, rows.values())):
            return True
        leading = self._leading_to(rows, excerpt)
        extra = 0 if key in self._excerpts else tokens.count(excerpt.context().content)
        extra += sum(tokens.count(f"{row}\n") for row in leading.values())
        extra += tokens.count(f"{_GAP}\n") * (bool(excerpt.rows) + len(leading))
        if sum(tokens.count(f"{row}\n") for row in rows.values()) + extra > room:
            if not (may_cut and room - extra >= _LEAST_CUT and len(rows) == 1):
                return False
            rows = {at: tokens.clip(row, room - extra - 3) + "…" for at, row in rows.items()}
        new = {at: row for at, row in rows.items() if self._take(row, tokens.count(f"{row}\n"))}
        if new:
            self._room -= extra
            excerpt.rows |= leading | new
            self._excerpts[key] = excerpt
        return True

    def _leading_to(self, rows: dict[_Place, str], excerpt: _Excerpt) -> dict[_Place, str]:
        """They come even if they are known: under another list's opening, an item would lie."""
        note, lines = self._note(excerpt.hit), excerpt.lines
        wanted = {n + 1 for at in rows if at.line for n in leading_to(lines, at.line - 1)}
        found = {}
        for number in wanted - {at.line for at in (*rows, *excerpt.rows)}:
            row = _without_comments(note, lines[number - 1], number) if note else ""
            if row.strip():
                found[_Place(number, 0, 0)] = tokens.clip(self._redact(row), _LONGEST_LEAD)
        return found

    def _take(self, text: str, size: int) -> bool:
        """Whether it is new. What is known uses up room too, or weaker lines would follow it."""
        plain = wording(text).strip("-*+… ")
        # A word alone may be known by chance, and two notes may both say "Yes".
        is_telling = len(key_stems(plain)) > 1
        self._taken.update([wording(text)] * is_telling)
        self._room -= size
        return not (plain in self._known and (is_telling or f" {plain} " in self._known))

    def _rows(self, line: Line, lines: list[str]) -> Iterator[tuple[_Place, str]]:
        """Its lines, each with its place in the note and without comments or secrets."""
        hit, at = line.hit, line.start
        note = self._note(hit)
        for row in line.text.split("\n"):
            number = hit.line + hit.text.count("\n", 0, at)
            whole = "".join(lines[number - 1 : number])
            # A whole line has the same place, whichever way it comes.
            place = _Place(number if row.strip() in whole else 0, hit.number, at)
            place = _Place(number, 0, 0) if row.strip() == whole.strip() else place
            at += len(row) + 1
            if note and "%%" in note.text and not is_drawing(note):
                row = _without_comments(note, row, number)
            if row.strip():
                yield place, self._redact(row.rstrip())

    def _note(self, hit: Hit) -> Note | None:
        if hit.path not in self._notes:
            self._notes[hit.path] = None
            with suppress(VaultosError):
                is_text = paths.is_text(hit.path)
                self._notes[hit.path] = self._vault.read(hit.path) if is_text else None
        return self._notes[hit.path]

    @staticmethod
    def _fact_block(found: list[_Fact]) -> list[Context]:
        """One line and one source for each fact."""
        ordered = sorted(found)
        text, sources = "\n".join(fact.row for fact in ordered), tuple(x.path for x in ordered)
        return [Context("recall", text, FACTS_LABEL, sources)] if found else []


def recalled_facts(item: Context) -> Iterator[tuple[str, str]]:
    """The path and the words of each fact in what was attached to a message."""
    rows = list(filter(str.strip, item.text.splitlines()))
    if item.label == FACTS_LABEL:
        pairs = zip(item.sources, (_DECORATION.sub("", row) for row in rows), strict=False)
        yield from pairs
    else:  # in transcripts of format 1, each note has a block of its own
        yield from ((path, row) for path in item.sources if facts.is_memory(path) for row in rows)


def _link(hit: Hit) -> str:
    return hit.note_link if hit.heading == hit.title else hit.link


def _with_surroundings(lines: Sequence[Line]) -> Iterator[Line]:
    """Each line, and after it as much of its passage as it needs or has earned."""
    whole: list[Hit] = []
    for line in lines:
        text = line.hit.text
        yield line
        is_sure = line.confidence >= SURE and len(whole) < _MOST_SURE and line.hit not in whole
        if is_sure or len(text.encode()) <= _SHORT_PASSAGE:
            whole += [line.hit] * is_sure
            yield replace(line, start=0, end=len(text))
        elif line.text.rstrip().endswith(("?", ":", "？", "：")):  # the answer is on the next line
            following = re.compile(r"\s*\n[^\n]*").match(text, line.end)
            yield from [replace(line, start=line.end, end=following.end())] if following else []


def _without_comments(note: Note, row: str, line: int) -> str:
    """A comment may open before the row, or close after it."""
    start = note.text.find(row, note.offset_of(min(max(line, 1), note.line_count)))
    end = start + len(row)
    for first, last in reversed(note.comments if start >= 0 else []):
        if first < end and last > start:
            row = row[: max(first - start, 0)] + row[last - start :]
    return row
