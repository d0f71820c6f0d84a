"""Turns ranked notes into hits: one for each note, passage or line."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime

from vaultos.index.build.documents import display_name
from vaultos.index.build.passages import Passage, sentences
from vaultos.index.build.store import CatalogEntry
from vaultos.index.search.filters import Filters, HitChecker, QueryTimes
from vaultos.index.search.query import ParsedQuery
from vaultos.index.search.ranking import Candidate, KeywordSearch
from vaultos.index.search.snippets import snippet, whole_line
from vaultos.index.text import STOP_WORDS, fold, stems, words
from vaultos.index.types import Hit, Sentence
from vaultos.vault.document_kinds import is_document
from vaultos.vault.syntax.note import anchor_text
from vaultos.vault.syntax.references import cite

NOTE_SHARE = 0.3  # the share of a passage's score that is its note's, when passages compete

_MAX_PASSAGES = 20
_MAX_LINE_LENGTH = 10_000  # characters; of a longer one, a snippet is shown
_SHORT = 60  # bytes
_LAST_RESORT = 0.001  # properties and boilerplate are shown only if there is nothing else
_EMBED = re.compile(r"!\[\[[^\[\]\n]*+\]\]\s*")
_QUESTION_WORDS = {"why", "how", "when", "where", "who", "what"}
_ANSWER_BOOST = 1.5  # boost for a passage whose heading asks what the query asks
_CUES = {"phrase": "", "content": "", "task-todo": "[ ] ", "task-done": "[x] ", "task": "] "}


class HitBuilder:
    """Builds the hits of one search from its ranked notes."""

    def __init__(
        self,
        filters: Filters,
        checker: HitChecker,
        bm25: KeywordSearch,
        query: ParsedQuery,
        times: QueryTimes,
        warnings: list[str],
    ) -> None:
        self._filters, self._checker, self._bm25 = filters, checker, bm25
        self._query, self._times, self._warnings = query, times, warnings
        self._catalog, self._entries = filters.store.catalog, filters.snapshot.entries
        self._terms, self._cues = bm25.terms, _cues_of(query)
        self._cue_stems = {stem for stem in stems(" ".join(self._cues)) if stem not in STOP_WORDS}

    def of_notes(self, chosen: list[Candidate]) -> list[Hit]:
        """One hit for each note, showing its best passage."""
        self._complete(chosen)
        hits = []
        for candidate in chosen:
            entry = self._entries[candidate.id]
            if not (best := self._best_passage(entry, candidate)):
                self._checker.stale.append(entry.path)
                continue
            if entry.path in self._checker.unreadable:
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
            if self._checker.passes(entry):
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
            for line in self._filters.text_matcher.lines(entry, self._query, self._terms):
                if passages and not is_document(entry.path):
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
        matched = self._bm25.matched([candidate.id for candidate in chosen])
        scores = self._bm25.passages_of([c.id for c in chosen if not c.passage_scores])
        for candidate in chosen:
            candidate.matched = matched[candidate.id]
            candidate.passage_scores = candidate.passage_scores or scores.get(candidate.id, {})

    def _hit(self, candidate: Candidate, number: int, passage: Passage) -> Hit:
        entry = self._entries[candidate.id]
        # A note of the right day counts as matching the words that name that day.
        answered = {*candidate.matched, *(self._times.stems if candidate.date_fit == 1 else ())}
        cosines = {n: close.value for n, close in candidate.similarities.items()}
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

    def _modified(self, entry: CatalogEntry) -> str:
        try:
            when = datetime.fromtimestamp(entry.mtime / 1e9, self._filters.zone)
        except (ValueError, OverflowError, OSError):
            return ""
        return when.replace(tzinfo=None).isoformat(timespec="milliseconds")

    def _with_snippet(self, hit: Hit, entry: CatalogEntry, whole: bool = False) -> Hit:
        wanted = {*self._terms.main, *self._terms.stems_in(hit.text), *self._cue_stems}
        met = self._filters.text_matcher.excerpts.get(entry.id, "")
        show = whole_line if whole and len(hit.text) <= _MAX_LINE_LENGTH else snippet
        shown, highlights = show(hit.text, wanted or set(stems(met)[:1]))
        return replace(hit, snippet=shown, highlights=highlights)

    def _passage_scores(self, candidate: Candidate) -> dict[int, float]:
        scores = self._favouring_answers(candidate)
        if candidate.is_date_hit or candidate.is_named or candidate.link_text or not scores:
            # What found the note is in none of its passages, so they all stand equally.
            count = min(len(self._entries[candidate.id].keys), _MAX_PASSAGES)
            score = candidate.score or 1
            return scores | {n: score / (1 + n / 10) + scores.get(n, 0) / 10 for n in range(count)}
        lift = candidate.date_fit * candidate.score / 3
        return {
            number: NOTE_SHARE * candidate.score + (1 - NOTE_SHARE) * (score + lift)
            for number, score in scores.items()
        }

    def _sentences(self, candidate: Candidate, number: int, passage: Passage) -> Iterator[Sentence]:
        close, spans = candidate.similarities.get(number), sentences(passage.text)
        cosines: list[float | None] = [*close.sentences] if close else []
        if len(cosines) != len(spans):
            cosines = [close.whole if close else None] * len(spans)
        name = display_name(self._entries[candidate.id].path)
        above = (
            self._terms.matched_in(f"{name} {passage.heading_path}") if candidate.matched else set()
        )
        above |= self._times.stems if candidate.date_fit == 1 else set()
        for (start, end), cosine in zip(spans, cosines, strict=True):
            matched = (
                self._terms.matched_in(passage.text[start:end]) if candidate.matched else set()
            )
            yield Sentence(start, end, cosine, self._terms.share(matched | above))

    def _favouring_answers(self, candidate: Candidate) -> dict[int, float]:
        """The note's passage scores, boosted where a heading asks the query's question."""
        scores, all_words = candidate.passage_scores, self._terms.all_words
        if len(scores) < 2 or not all_words & _QUESTION_WORDS:
            return scores
        answers = {
            n for n, heading in self._catalog.headings(candidate.id) if _asks(heading, all_words)
        }
        return {n: score * (_ANSWER_BOOST if n in answers else 1) for n, score in scores.items()}

    def _best_passage(
        self, entry: CatalogEntry, candidate: Candidate
    ) -> tuple[int, Passage] | None:
        """The passage to show, with its number: the best, or one that holds the phrase or task."""
        scores, cues = self._favouring_answers(candidate), self._cues
        if (met := self._filters.text_matcher.excerpts.get(entry.id)) is not None:
            cues = [*cues, " ".join(fold(met).split())]

        def merit(item: tuple[int, Passage]) -> tuple[int, int, float]:
            number, passage = item
            text = " ".join(fold(passage.text).split()) if cues else ""
            score = self._worth(passage, candidate) * (scores.get(number, 0) + 0.01)
            return self._times.fit_of(passage.date), sum(cue in text for cue in cues), score

        number = max(sorted(scores), key=scores.__getitem__, default=0)
        best = self._catalog.passages(entry, number)
        if best and not cues and not best[0].date and self._worth(best[0], candidate) >= 0.8:
            return number, best[0]
        return max(enumerate(self._catalog.passages(entry)), key=merit, default=None)

    def _worth(self, passage: Passage, candidate: Candidate) -> float:
        """A factor for how much a passage is worth showing.

        Every passage is indexed with its note's name, so BM25 alone would favour the shortest.
        """
        text = f"{passage.heading} {passage.text}"
        if self._terms.occur_in(text) or not self._cue_stems.isdisjoint(stems(text)):
            return 1 if passage.kind == "text" else _LAST_RESORT if candidate.is_named else 0.6
        if passage.kind != "text":
            return _LAST_RESORT
        return 0.8 * min(1, len(_EMBED.sub("", passage.text).encode()) / _SHORT) ** 2


def _cues_of(query: ParsedQuery) -> list[str]:
    """Texts by which to spot a passage that shows the query's phrases, tasks or properties."""
    wanted = list(query.condition.wanted()) if query.condition else []
    if not query.text and not any(part.kind in _CUES for part in wanted):
        return [f"{part.key}: " for part in wanted if part.kind == "property"]
    parts = [part for part in wanted if part.kind in _CUES]
    cues = (("" if part.is_regex else fold(part.value), _CUES[part.kind]) for part in parts)
    return [cue for pair in cues for cue in pair if cue]


def _asks(heading: str, all_words: Collection[str]) -> bool:
    """Whether a heading such as "How it works" asks what the query does. BM25 drops such words."""
    opening = heading.partition(" ")[0].strip("*_?:").lower()
    if opening not in _QUESTION_WORDS or opening not in all_words:
        return False
    tokens = zip(words(heading), stems(heading), strict=True)
    return all(stem in all_words or word in STOP_WORDS for word, stem in tokens)
