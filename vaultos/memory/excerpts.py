"""Chooses the lines that recall attaches to a message, and fits them into a token budget."""

import math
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
from vaultos.index.text import UNSPACED_RUN
from vaultos.index.types import Hit, Results, Sentence
from vaultos.memory import facts
from vaultos.memory.words import key_stems, normalised
from vaultos.tools.tool import ToolContext
from vaultos.vault import paths
from vaultos.vault.syntax.note import LINE_END, Note
from vaultos.vault.vault import Vault

_FACTS_LABEL = "Remembered, oldest first:"  # part of the transcript format

_MAX_WHOLE_PASSAGES = 2  # attached for holding a line that is SURE
_SHORT_PASSAGE = 200  # bytes; it says little without the rest
_SHORTEST_CLIP, _LONGEST_PARENT = 20, 60  # tokens
_GAP = "…"
_DATE_AND_LINK = re.compile(r"^- (?:\d{4}-\d\d-\d\d: )?| \[(?:\[[^\[\]]*\]\]|[^\[\]]*\]\(\S*\))$")

_ITEM = re.compile(r"([ \t>]*)(?:[-*+]|\d{1,9}[.)]) ")
_TABLE_ROW = re.compile(r"[ \t>]*\|")
_HEADING = re.compile(r"#{1,6} ")
_BLOCK_START = re.compile(r"[ \t]*(?:[-*+|>#]|\d+[.)] |```|[\w -]{1,30}:+ |$)")
_SENTENCE_END = re.compile(r"[.!?:。！？：|][\"'”’)\]*_ ]*$")
_FULL_LINE = 40  # characters. A shorter one was ended on purpose.
_MAX_LINES_BACK = 200

# Confidence that a line answers a message. docs/internals/benchmarks.md has the tuning.
# The threshold rises from POSSIBLE to LIKELY as bytes are attached. Facts, which get a bonus,
# always need LIKELY.
POSSIBLE, LIKELY, _RISE_BYTES = 0.19, 0.305, 2000
_ON_TOPIC = 0.35  # a best line above this shows that the message is about the notes
SURE = 0.5  # from this confidence, a line's whole passage is attached

_WORD_WEIGHT = 0.2  # the weight of shared words, on top of the cosine
_RANK_WEIGHT = 0.3  # of the search's own order, which is sound where the words match well
_FACT_BONUS, _FACT_BONUS_BY_WORDS = 0.06, 0.12  # a fact is short, and was saved to be used
_VAULT_SIZE_PENALTY = 0.085  # how much closer the best chance match comes with ten times the notes
_NOTE_LENGTH_PENALTY = 0.12  # the same, in a note with ten times the passages
_SMALL_VAULT = 100  # notes
_ME_BONUS, _MINE_BONUS = 0.11, 0.15
_FULL_SPECIFICITY = 2.0  # a message whose words narrow the notes down less than this counts less
_LEAST_SHARE_OF_BEST = 0.35  # the least share of the best line's confidence
_SIMILARITY_BY_WORDS = 0.5  # the cosine that a line with all of the words is taken to have
_SIMILARITY_FLOOR = 0.2  # the least that such a line gets, as vectors can miss a name
_UNSPACED_FACTOR = 1.7  # in Chinese, half of the pairs of characters straddle two words
_LONGEST_LINE = 500  # bytes, and about half of the room. A longer one is cut to a sentence.

_ME = re.compile(
    r"\b(?:i|we|(?:for|to|with|of|about) (?:me|us)|ich|wir|je|nous|yo|ik|я|мы)\b|[我私僕]", re.I
)
_HOW_TO = re.compile(r"\bhow (?:do|can|should|would) (?:i|we)\b", re.I)  # often just "how to"
_MINE = re.compile(r"\b(?:my|mine|our|mein\w*|unser\w*|mon|mes|notre|mis|mijn|мо[йяеи])\b", re.I)


class _FactRow(NamedTuple):
    """A recalled fact, as one row of the block of facts."""

    when: tuple[str, str, int]  # its date, its file's time, and its place in that file
    path: str
    row: str


class _Position(NamedTuple):
    """Where a row is in its file."""

    line: int  # 0 for properties, and in a PDF or a canvas
    passage: int
    offset: int


@dataclass
class _Excerpt:
    """The rows that are recalled from one section of a note."""

    hit: Hit
    lines: list[str]  # of the note, if it is one
    rows: dict[_Position, str] = field(default_factory=dict)

    def context(self) -> Context:
        day = self.hit.date or f"edited {self.hit.modified[:10]}"
        link = _link(self.hit)
        label = link if day in link else f"{link} ({day})"
        places = sorted(self.rows)
        rows = [self.rows[place] for place in places[:1]]
        for last, place in pairwise(places):
            rows += [*[_GAP] * self._has_gap(last, place), self.rows[place]]
        return Context("recall", "\n".join(rows), label, (self.hit.path,))

    def _has_gap(self, last: _Position, place: _Position) -> bool:
        if last.line and last.line < place.line:
            return any(line.strip(" \t|:-") for line in self.lines[last.line : place.line - 1])
        end = last.offset + len(self.rows[last])
        return last.passage != place.passage or place.offset > end + 2


@dataclass(frozen=True)
class ScoredLine:
    """A line of a passage, or a sentence of a long line, with recall's confidence in it."""

    hit: Hit
    start: int  # in the hit's text
    end: int
    confidence: float

    @property
    def text(self) -> str:
        return self.hit.text[self.start : self.end]


class RecallBuilder:
    """Builds the context that recall attaches to one message, within `room` tokens.

    `known` is the text that the model already has, normalised. None of it is sent again.
    """

    def __init__(self, context: ToolContext, known: str, room: int) -> None:
        self._vault, self._redact = context.vault, context.config.redact
        self._known, self._room = known, room
        self._facts: list[_FactRow] = []
        self._excerpts: dict[tuple[str, str], _Excerpt] = {}
        self._taken: set[str] = set()
        self._notes: dict[str, Note | None] = {}

    def fill(self, fact_lines: Sequence[ScoredLine], note_lines: Sequence[ScoredLine]) -> None:
        """Add lines while they fit. Facts and notes each get a third of the room first, and the
        most confident of the remaining lines get the rest.
        """
        third, left = self._room // 3, []
        for lines in (fact_lines, list(_with_surroundings(note_lines))):
            floor = self._room - third
            left += [line for line in lines if self._room <= floor or not self._add(line, floor)]
        for line in sorted(left, key=lambda line: -line.confidence):
            self._add(line, 0, may_cut=not (self._facts or self._excerpts))

    def contexts(self) -> list[Context]:
        """The facts, then the notes in order of confidence, each with its sections in order."""
        notes = list(dict.fromkeys(path for path, _ in self._excerpts))
        excerpts = sorted(
            self._excerpts.values(), key=lambda x: (notes.index(x.hit.path), min(x.rows))
        )
        return [*self._fact_block(self._facts), *(excerpt.context() for excerpt in excerpts)]

    def _add(self, line: ScoredLine, floor: int, may_cut: bool = False) -> bool:
        """Add a line, leaving at least `floor` tokens. False means that it did not fit."""
        add = self._add_facts if facts.is_memory(line.hit.path) else self._add_rows
        return add(line, self._room - floor, may_cut)

    def _add_facts(self, line: ScoredLine, room: int, may_cut: bool) -> bool:
        """Add the facts on this line, each whole or not at all: half can mean the opposite."""
        hit, note = line.hit, self._note(line.hit)
        if not note or facts.is_superseded(note):
            return True
        wanted = normalised(line.text.partition("%%")[0]).lstrip("-*+0123456789.) ")
        every = facts.facts_in(note)
        # A fact's note may have been found by its name or a property.
        for fact in [
            x for x in every if x.has_own_note or (wanted and wanted in normalised(x.text))
        ]:
            text = self._redact(fact.text)
            day = date_in(str(note.get("confirmed") or "")) or fact.date or hit.modified[:10]
            link = hit.note_link
            row = f"- {text} {link}" if day in link else f"- {day}: {text} {link}"
            if normalised(text) in self._taken:
                continue
            found = _FactRow((day, hit.modified, fact.start), hit.path, row)
            opening = self._fact_block([] if self._facts else [found._replace(row="")])
            size = tokens.count(f"{row}\n") + sum(tokens.count(x.content) for x in opening)
            if size > room:
                return False
            room -= size
            self._facts += [found] if self._take(text, size) else []
        return True

    def _add_rows(self, line: ScoredLine, room: int, may_cut: bool) -> bool:
        hit = line.hit
        key = hit.path, _link(hit)
        note = self._note(hit)
        excerpt = self._excerpts.get(key) or _Excerpt(
            hit, LINE_END.split(note.text) if note else []
        )
        rows = {at: row for at, row in self._rows(line, excerpt.lines) if at not in excerpt.rows}
        rows = {at: row for at, row in rows.items() if normalised(row) not in self._taken}
        if all(map(is_heading, rows.values())):
            return True
        parents = self._parent_rows(rows, excerpt)
        extra = 0 if key in self._excerpts else tokens.count(excerpt.context().content)
        extra += sum(tokens.count(f"{row}\n") for row in parents.values())
        extra += tokens.count(f"{_GAP}\n") * (bool(excerpt.rows) + len(parents))
        if sum(tokens.count(f"{row}\n") for row in rows.values()) + extra > room:
            if not (may_cut and room - extra >= _SHORTEST_CLIP and len(rows) == 1):
                return False
            rows = {at: tokens.clip(row, room - extra - 3) + "…" for at, row in rows.items()}
        new = {at: row for at, row in rows.items() if self._take(row, tokens.count(f"{row}\n"))}
        if new:
            self._room -= extra
            excerpt.rows |= parents | new
            self._excerpts[key] = excerpt
        return True

    def _parent_rows(self, rows: dict[_Position, str], excerpt: _Excerpt) -> dict[_Position, str]:
        """The table header, or the list's opening and parent items, that these rows need.

        They are sent even if the model has them, or an item would seem to belong to another list.
        """
        note, lines = self._note(excerpt.hit), excerpt.lines
        wanted = {n + 1 for at in rows if at.line for n in parent_lines(lines, at.line - 1)}
        found = {}
        for number in wanted - {at.line for at in (*rows, *excerpt.rows)}:
            row = _without_comments(note, lines[number - 1], number) if note else ""
            if row.strip():
                found[_Position(number, 0, 0)] = tokens.clip(self._redact(row), _LONGEST_PARENT)
        return found

    def _take(self, text: str, size: int) -> bool:
        """Spend room on a text, and return whether it is new to the model.

        Known text uses up room too, or weaker lines would be attached in its place.
        """
        plain = normalised(text).strip("-*+… ")
        # A word alone may be known by chance, and two notes may both say "Yes".
        is_distinctive = len(key_stems(plain)) > 1
        self._taken.update([normalised(text)] * is_distinctive)
        self._room -= size
        return not (plain in self._known and (is_distinctive or f" {plain} " in self._known))

    def _rows(self, line: ScoredLine, lines: list[str]) -> Iterator[tuple[_Position, str]]:
        """The rows of a line, each with its position, and without comments or secrets."""
        hit, at = line.hit, line.start
        note = self._note(hit)
        for row in line.text.split("\n"):
            number = hit.line + hit.text.count("\n", 0, at)
            whole = "".join(lines[number - 1 : number])
            # A whole line gets the same position from any passage, so that it is added once.
            place = _Position(number if row.strip() in whole else 0, hit.number, at)
            place = _Position(number, 0, 0) if row.strip() == whole.strip() else place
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
    def _fact_block(found: list[_FactRow]) -> list[Context]:
        """The facts as one context item, with one line and one source for each."""
        ordered = sorted(found)
        text, sources = "\n".join(fact.row for fact in ordered), tuple(x.path for x in ordered)
        return [Context("recall", text, _FACTS_LABEL, sources)] if found else []


def pinned_facts_in(text: str, vault: Vault, sources: Sequence[str]) -> list[Context]:
    """The pinned facts that a text quotes, as recall would list them.

    A fact that was written by hand is otherwise known only from a system prompt that held it.
    """
    quoted = normalised(text)
    found = [
        (f"- {fact.text}", path)
        for path in filter(facts.is_pinned, sources)
        for fact in facts.facts_in(vault.read(path))
        if normalised(fact.text) in quoted
    ]
    rows, places = "\n".join(row for row, _ in found), tuple(path for _, path in found)
    return [Context("recall", rows, _FACTS_LABEL, places)] if found else []


def is_fact_block(item: Context) -> bool:
    """Whether a recalled item lists facts. Transcripts mark such an item only by its label."""
    return item.label == _FACTS_LABEL


def recalled_facts(item: Context) -> Iterator[tuple[str, str]]:
    """The path and the text of each fact in an item that recall attached."""
    rows = list(filter(str.strip, item.text.splitlines()))
    if is_fact_block(item):
        pairs = zip(item.sources, (_DATE_AND_LINK.sub("", row) for row in rows), strict=False)
        yield from pairs
    else:  # in transcripts of format 1, each note has a block of its own
        yield from ((path, row) for path in item.sources if facts.is_memory(path) for row in rows)


def _link(hit: Hit) -> str:
    return hit.note_link if hit.heading == hit.title else hit.link


def _with_surroundings(lines: Sequence[ScoredLine]) -> Iterator[ScoredLine]:
    """Each line, followed by its whole passage if that is short or the line is sure.

    A line that ends in a question mark or a colon is followed by the next line.
    """
    whole: list[Hit] = []
    for line in lines:
        text = line.hit.text
        yield line
        is_sure = (
            line.confidence >= SURE and len(whole) < _MAX_WHOLE_PASSAGES and line.hit not in whole
        )
        if is_sure or len(text.encode()) <= _SHORT_PASSAGE:
            whole += [line.hit] * is_sure
            yield replace(line, start=0, end=len(text))
        elif line.text.rstrip().endswith(("?", ":", "？", "：")):  # the answer is on the next line
            following = re.compile(r"\s*\n[^\n]*").match(text, line.end)
            yield from [replace(line, start=line.end, end=following.end())] if following else []


def _without_comments(note: Note, row: str, line: int) -> str:
    """The row without comments, including those that open before it or close after it."""
    start = note.text.find(row, note.offset_of(min(max(line, 1), note.line_count)))
    end = start + len(row)
    for first, last in reversed(note.comments if start >= 0 else []):
        if first < end and last > start:
            row = row[: max(first - start, 0)] + row[last - start :]
    return row


def whole_sentences(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a line's span to the lines that its sentences are wrapped onto."""
    while start and _wraps(
        text[(before := text.rfind("\n", 0, start - 1) + 1) : start - 1], text[start:]
    ):
        start = before
    while end < len(text) and _wraps(text[text.rfind("\n", 0, end) + 1 : end], text[end + 1 :]):
        end = f"{text}\n".find("\n", end + 1)
    return start, end


def parent_lines(lines: list[str], at: int) -> list[int]:
    """The lines that give one its meaning: a table's header, or a list's opening and parents."""
    back = range(at - 1, max(at - _MAX_LINES_BACK, -1), -1)
    if _TABLE_ROW.match(lines[at]):
        first = next((n for n in back if not _TABLE_ROW.match(lines[n])), back.stop) + 1
        return [first] * (first < at)
    if not (item := _ITEM.match(lines[at])):
        return []
    found, depth = list[int](), len(item[1].expandtabs(4))
    for number in (n for n in back if lines[n].strip()):
        if above := _ITEM.match(lines[number]):
            if (indent := len(above[1].expandtabs(4))) < depth:
                found, depth = [number, *found], indent
        elif not lines[number][0].isspace():
            opens = not (is_heading(lines[number]) or lines[number].startswith("---"))
            return [number] * (opens and not lines[number].rstrip().endswith((".", "。"))) + found
    return found


def is_heading(line: str) -> bool:
    return bool(_HEADING.match(line))


def _wraps(line: str, rest: str) -> bool:
    is_open = len(line) >= _FULL_LINE and not _SENTENCE_END.search(line[-10:])
    return is_open and not _BLOCK_START.match(rest.partition("\n")[0])


def likely_lines(query: str, results: Results, are_facts: bool, room: int) -> list[ScoredLine]:
    """The lines that are likely to answer the query, best first. `room` is in tokens."""
    hits = results.hits
    best_score = max((hit.score for hit in hits), default=0)
    trust = max((s.coverage for hit in hits for s in hit.sentences), default=0) ** 2
    vagueness = 1 - min(results.specificity / _FULL_SPECIFICITY, 1)
    bonus = _first_person_bonus(query)
    # For a question about the person, a few stray lines cost less than a missed one.
    chance = (
        _VAULT_SIZE_PENALTY
        * math.log10(max(results.searched, _SMALL_VAULT) / _SMALL_VAULT)
        * (1 - 2 * bonus)
    )
    best: dict[tuple[int, int, int], float] = {}
    for at, hit in enumerate(hits):
        length = _NOTE_LENGTH_PENALTY * math.log10(hit.passages) * (not are_facts)
        for sentence, similarity in _similarities(hit):
            if similarity is None:
                evidence = _word_similarity(query, hit, sentence) + _FACT_BONUS_BY_WORDS * are_facts
                context = 0.0
            else:
                evidence, context = similarity + _FACT_BONUS * are_facts, bonus - chance - length
            evidence += _WORD_WEIGHT * sentence.coverage**2 - _RANK_WEIGHT * trust * (
                best_score - hit.score
            )
            key = at, *_line_around(hit.text, sentence, min(_LONGEST_LINE, 2 * room))
            best[key] = max(best.get(key, 0), evidence * (1 - vagueness / 2) + context)
    lines = (ScoredLine(hits[at], start, end, found) for (at, start, end), found in best.items())
    return list(_above_threshold(sorted(lines, key=lambda x: -x.confidence), are_facts))


def _above_threshold(lines: list[ScoredLine], are_facts: bool) -> Iterator[ScoredLine]:
    spent = 0
    for line in lines:
        best = lines[0].confidence
        rising = POSSIBLE + (LIKELY - POSSIBLE) * min(spent / _RISE_BYTES, 1)
        threshold = LIKELY if are_facts else rising - max(best - _ON_TOPIC, 0) / 2
        if line.confidence < max(threshold, _LEAST_SHARE_OF_BEST * best):
            return
        spent += len(line.text.encode())
        yield line


def _first_person_bonus(query: str) -> float:
    """Extra confidence for a message with "I" or "my", which is likelier to be about the notes."""
    if _MINE.search(query):
        return _MINE_BONUS
    return _ME_BONUS * bool(_ME.search(query)) / (2 if _HOW_TO.search(query) else 1)


def _similarities(hit: Hit) -> Iterator[tuple[Sentence, float | None]]:
    """Each sentence with its similarity to the query, or None without vectors.

    The best sentence gets its passage's similarity, and the others keep their distance behind it.
    """
    nearest = max((sentence.similarity or 0 for sentence in hit.sentences), default=0)
    for sentence in hit.sentences:
        if sentence.similarity is None or hit.similarity is None:
            yield sentence, None
        else:
            similarity = hit.similarity - (nearest - sentence.similarity)
            yield sentence, max(similarity, _SIMILARITY_FLOOR * sentence.coverage**2)


def _word_similarity(query: str, hit: Hit, sentence: Sentence) -> float:
    wanted = key_stems(query)
    held = wanted & key_stems(f"{hit.title} {hit.text[sentence.start : sentence.end]}")
    share = (2 * sentence.coverage + hit.coverage) / 3
    if len(held) > 1:
        # In a small vault, one word that no note holds outweighs all those that many do.
        share = max(share, (share + len(held) / len(wanted)) / 2)
        share *= _UNSPACED_FACTOR if UNSPACED_RUN.search(query) else 1
    return _SIMILARITY_BY_WORDS * min(share, 1)


def _line_around(text: str, sentence: Sentence, longest: int) -> tuple[int, int]:
    start, end = text.rfind("\n", 0, sentence.start) + 1, (text + "\n").find("\n", sentence.end)
    is_short = len(text[start:end].encode()) <= longest
    return whole_sentences(text, start, end) if is_short else (sentence.start, sentence.end)
