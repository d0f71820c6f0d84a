"""Turns ranked notes into hits: one for each note, passage or line."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime

from vaultos.index.build.documents import display_name
from vaultos.index.build.passages import Passage, sentences
from vaultos.index.build.store import Entry
from vaultos.index.search.filters import Filters, Recheck, Times
from vaultos.index.search.query import Question
from vaultos.index.search.ranking import Candidate, KeywordEvidence
from vaultos.index.search.snippets import snippet, whole_line
from vaultos.index.text import STOP_WORDS, fold, stems, words
from vaultos.index.types import Hit, Sentence
from vaultos.vault.syntax.note import anchor_text
from vaultos.vault.syntax.references import cite

OF_THE_NOTE = 0.3  # the share of a passage's score that is its note's, when passages compete

_MOST_PASSAGES = 20
_LONGEST_LINE = 10_000  # characters; of a longer one, a snippet is shown
_SHORT = 60  # bytes
_LEAST = 0.001  # properties and boilerplate are shown only if there is nothing else
_EMBED = re.compile(r"!\[\[[^\[\]\n]*+\]\]\s*")
_QUESTION_WORDS = {"why", "how", "when", "where", "who", "what"}
_ANSWERS = 1.5  # boost for a passage whose heading asks what the query asks
_MARKS = {"phrase": "", "content": "", "task-todo": "[ ] ", "task-done": "[x] ", "task": "] "}


class Hits:
    """Builds the hits of one search from its ranked notes."""

    def __init__(
        self,
        filters: Filters,
        recheck: Recheck,
        evidence: KeywordEvidence,
        question: Question,
        times: Times,
        warnings: list[str],
    ) -> None:
        self._filters, self._recheck, self._evidence = filters, recheck, evidence
        self._question, self._times, self._warnings = question, times, warnings
        self._catalog, self._entries = filters.store.catalog, filters.snapshot.entries
        self._terms, self._marks = evidence.terms, _marks_of(question)
        self._marked = {stem for stem in stems(" ".join(self._marks)) if stem not in STOP_WORDS}

    def of_notes(self, chosen: list[Candidate]) -> list[Hit]:
        """One hit for each note, showing its best passage."""
        self._complete(chosen)
        hits = []
        for candidate in chosen:
            entry = self._entries[candidate.id]
            if not (best := self._best_passage(entry, candidate)):
                self._recheck.stale.append(entry.path)
                continue
            if entry.path in self._recheck.unreadable:
                self._warnings.append(f"{entry.path} cannot be read now: shown as last indexed.")
            hits.append(self._with_snippet(self._hit(candidate, *best), entry))
        return hits

    def of_passages(self, chosen: list[Candidate], limit: int) -> list[Hit]:
        """Hits for the best passages of any notes, with a score for each sentence."""
        self._complete(chosen)
        scored = [(score, c, n) for c in chosen for n, score in self._passage_scores(c).items()]
        hits: list[Hit] = []
        for score, candidate, number in sorted(scored, key=lambda row: -row[0]):
            entry = self._entries[candidate.id]
            if len(hits) >= limit:
                break
            if self._recheck.passes(entry):
                for passage in self._catalog.passages(entry, number):
                    hit = self._hit(candidate, number, passage)
                    weighed = list(self._sentences(candidate, number, passage))
                    hits.append(replace(hit, score=round(score, 4), sentences=weighed))
        return hits

    def of_lines(self, chosen: list[Candidate]) -> list[Hit]:
        """A hit for each line that holds a word or meets an operator. A note with none gets one."""
        hits = []
        for candidate in chosen:
            entry = self._entries[candidate.id]
            passages = sorted(self._catalog.passages(entry), key=lambda passage: passage.line)
            starts = [passage.line for passage in passages]
            found = []
            for line in self._filters.wording.lines(entry, self._question, self._terms):
                if passages and not line.page:
                    above = passages[max(bisect_right(starts, line.line) - 1, 0)]
                    line = line._replace(heading=above.heading)
                found.append(self._with_snippet(self._hit(candidate, -1, line), entry, whole=True))
            for hit in [] if found else self.of_notes([candidate]):
                first = replace(hit, text=hit.text.partition("\n")[0])
                found.append(self._with_snippet(first, entry, whole=True))
            hits += found
        return hits

    def _complete(self, chosen: list[Candidate]) -> None:
        """Fill in each note's matched words, and the passage scores of those outside the pool."""
        held = self._evidence.held([candidate.id for candidate in chosen])
        scores = self._evidence.passages_of([c.id for c in chosen if not c.passage_scores])
        for candidate in chosen:
            candidate.held = held[candidate.id]
            candidate.passage_scores = candidate.passage_scores or scores.get(candidate.id, {})

    def _hit(self, candidate: Candidate, number: int, passage: Passage) -> Hit:
        entry = self._entries[candidate.id]
        # A note of the right day counts as matching the words that name that day.
        answered = {*candidate.held, *(self._times.stems if candidate.timely == 1 else ())}
        cosines = {n: close.value for n, close in candidate.closeness.items()}
        cosine = cosines.get(number, max(cosines.values(), default=None))
        anchor = f"page={passage.page}" if passage.page else passage.heading
        return Hit(
            path=entry.path,
            title=display_name(entry.path),
            heading=passage.heading,
            line=passage.line,
            score=round(candidate.score, 4),
            snippet="",
            url=self._filters.vault.url(entry.path, anchor_text(anchor)),
            text=passage.text,
            date=passage.date or entry.date,
            page=passage.page,
            similarity=None if cosine is None else round(cosine, 4),
            coverage=round(max(self._terms.share(answered), candidate.link_text), 4),
            link=cite(self._filters.resolver, entry.path, anchor),
            note_link=cite(self._filters.resolver, entry.path),
            number=number,
            passages=len(entry.packed_keys) // 8,
            modified=self._modified(entry),
            is_written=passage.kind != "boilerplate",
        )

    def _modified(self, entry: Entry) -> str:
        try:
            when = datetime.fromtimestamp(entry.mtime / 1e9, self._filters.zone)
        except (ValueError, OverflowError, OSError):
            return ""
        return when.replace(tzinfo=None).isoformat(timespec="milliseconds")

    def _with_snippet(self, hit: Hit, entry: Entry, whole: bool = False) -> Hit:
        wanted = {*self._terms.main, *self._terms.stems_in(hit.text), *self._marked}
        met = self._filters.wording.marks.get(entry.id, "")
        show = whole_line if whole and len(hit.text) <= _LONGEST_LINE else snippet
        shown, highlights = show(hit.text, wanted or set(stems(met)[:1]))
        return replace(hit, snippet=shown, highlights=highlights)

    def _passage_scores(self, candidate: Candidate) -> dict[int, float]:
        scores = self._favouring_answers(candidate)
        if candidate.is_of_the_time or candidate.is_named or candidate.link_text or not scores:
            # What found the note is in none of its passages, so they all stand equally.
            count = min(len(self._entries[candidate.id].keys), _MOST_PASSAGES)
            score = candidate.score or 1
            return scores | {n: score / (1 + n / 10) + scores.get(n, 0) / 10 for n in range(count)}
        lift = candidate.timely * candidate.score / 3
        return {
            number: OF_THE_NOTE * candidate.score + (1 - OF_THE_NOTE) * (score + lift)
            for number, score in scores.items()
        }

    def _sentences(self, candidate: Candidate, number: int, passage: Passage) -> Iterator[Sentence]:
        close, spans = candidate.closeness.get(number), sentences(passage.text)
        cosines: list[float | None] = [*close.sentences] if close else []
        if len(cosines) != len(spans):
            cosines = [close.whole if close else None] * len(spans)
        name = display_name(self._entries[candidate.id].path)
        above = self._terms.held_in(f"{name} {passage.trail}") if candidate.held else set()
        above |= self._times.stems if candidate.timely == 1 else set()
        for (start, end), cosine in zip(spans, cosines, strict=True):
            held = self._terms.held_in(passage.text[start:end]) if candidate.held else set()
            yield Sentence(start, end, cosine, self._terms.share(held | above))

    def _favouring_answers(self, candidate: Candidate) -> dict[int, float]:
        """The note's passage scores, boosted where a heading asks the query's question."""
        scores, said = candidate.passage_scores, self._terms.said
        if len(scores) < 2 or not said & _QUESTION_WORDS:
            return scores
        answers = {n for n, heading in self._catalog.headings(candidate.id) if _asks(heading, said)}
        return {n: score * (_ANSWERS if n in answers else 1) for n, score in scores.items()}

    def _best_passage(self, entry: Entry, candidate: Candidate) -> tuple[int, Passage] | None:
        """The passage to show, with its number: the best, or one that holds the phrase or task."""
        scores, marks = self._favouring_answers(candidate), self._marks
        if (met := self._filters.wording.marks.get(entry.id)) is not None:
            marks = [*marks, " ".join(fold(met).split())]

        def merit(item: tuple[int, Passage]) -> tuple[int, int, float]:
            number, passage = item
            text = " ".join(fold(passage.text).split()) if marks else ""
            score = self._worth(passage, candidate) * (scores.get(number, 0) + 0.01)
            return self._times.fit_of(passage.date), sum(mark in text for mark in marks), score

        number = max(sorted(scores), key=scores.__getitem__, default=0)
        best = self._catalog.passages(entry, number)
        if best and not marks and not best[0].date and self._worth(best[0], candidate) >= 0.8:
            return number, best[0]
        return max(enumerate(self._catalog.passages(entry)), key=merit, default=None)

    def _worth(self, passage: Passage, candidate: Candidate) -> float:
        """A factor for how much a passage is worth showing.

        Every passage is indexed with its note's name, so BM25 alone would favour the shortest.
        """
        text = f"{passage.heading} {passage.text}"
        if self._terms.held_in(text) or not self._marked.isdisjoint(stems(text)):
            return 1 if passage.kind == "text" else _LEAST if candidate.is_named else 0.6
        if passage.kind != "text":
            return _LEAST
        return 0.8 * min(1, len(_EMBED.sub("", passage.text).encode()) / _SHORT) ** 2


def _marks_of(question: Question) -> list[str]:
    """Texts by which to spot a passage that shows the query's phrases, tasks or properties."""
    wanted = list(question.condition.wanted()) if question.condition else []
    if not question.text and not any(part.kind in _MARKS for part in wanted):
        return [f"{part.key}: " for part in wanted if part.kind == "property"]
    parts = [part for part in wanted if part.kind in _MARKS]
    marks = (("" if part.is_regex else fold(part.value), _MARKS[part.kind]) for part in parts)
    return [mark for pair in marks for mark in pair if mark]


def _asks(heading: str, said: Collection[str]) -> bool:
    """Whether a heading such as "How it works" asks what the query does. BM25 drops such words."""
    opening = heading.partition(" ")[0].strip("*_?:").lower()
    if opening not in _QUESTION_WORDS or opening not in said:
        return False
    tokens = zip(words(heading), stems(heading), strict=True)
    return all(stem in said or word in STOP_WORDS for word, stem in tokens)
