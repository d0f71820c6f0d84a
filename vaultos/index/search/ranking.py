"""BM25 scores, and their fusion with vector similarity, link texts, names and dates."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from tantivy import Occur, Query

from vaultos.index.build.keywords import KeywordIndex, Table
from vaultos.index.build.store import CatalogEntry, Snapshot, id_of
from vaultos.index.search.filters import Ids
from vaultos.index.search.terms import Terms, Word, read_terms

NOTE_WEIGHT = 0.5  # the whole note's share of the keyword score; the rest is the best passage's
VECTOR_WEIGHT, MAX_VECTOR_WEIGHT = 0.44, 0.95  # when the keywords match well, and poorly
POOR_MATCH, GOOD_MATCH = 0.7, 1.0
FURTHER_WORD_BONUS = 0.15  # what each word after the first adds to a match
UNFAMILIAR_WORD_BONUS = 0.4  # for a name or a code, which vectors hardly tell from another
SHORT_QUERY = 3  # words
SURPRISE_WEIGHT = 0.15
SENTENCE_WEIGHT = 0.5  # the best sentence's share of a passage's similarity
LENGTH_PENALTY = 0.04  # how much similarity a note with ten times the passages gains by chance
BOILERPLATE_FACTOR = 0.6  # the factor on the scores of a passage that came from a template
LINK_TEXT_BONUS = 0.6
NAME_BONUS = 0.5
DATE_FACTOR = 0.5
DATE_BONUS = 0.1  # for a note of the right day that shares nothing else with the query
TIME_ONLY_BONUS = 1.0  # for a note of the right day, when the query asks for nothing else

_NEIGHBOURS = 3

FIELD_BOOSTS = {"title": 0.3, "headings": 0.1, "labels": 0.3}  # the note's text has 1
PAIR_BOOST = 0.25  # for two adjacent words of the query that are adjacent in the note too
COMPOUND_BOOST = 0.5  # for the parts of a word such as AB-1234, in their order

_MAX_LINKS = 50
_BITS = 20  # a score is a 32-bit float, which is exact this far
_MIN_LINK_SHARE = 0.3
_PASSAGES_PER_NOTE = 20


class Similarity(NamedTuple):
    """A passage's cosine similarity to the query, as a whole and sentence by sentence."""

    whole: float
    sentences: list[float]  # empty if it has only one sentence, or they were not compared

    @property
    def value(self) -> float:
        best = max(self.sentences) if self.sentences else self.whole
        return (1 - SENTENCE_WEIGHT) * self.whole + SENTENCE_WEIGHT * best


@dataclass
class Candidate:
    """A note that may become a hit, with its scores of each kind."""

    id: int
    note: float = 0.0  # BM25
    passages: dict[int, float] = field(default_factory=dict)  # BM25, by passage number
    similarities: dict[int, Similarity] = field(default_factory=dict)
    # The query's stems that it contains. It is set once the note is a hit.
    matched: set[str] = field(default_factory=set)
    awaits_vectors: bool = False
    link_text: float = 0.0  # the share of the query in the text of a link to it
    is_named: bool = False  # the query is its name, title or alias
    date_fit: float = 0.0  # from 0 to 1: how near its date is to a time that the query names
    is_date_hit: bool = False  # the query names only a time, and this note is dated in it
    score: float = 0.0
    passage_scores: dict[int, float] = field(default_factory=dict)

    def discount(self, number: int) -> None:
        """Lower the scores of a passage that is boilerplate."""
        if number in self.passages:
            self.passages[number] *= BOILERPLATE_FACTOR
        if close := self.similarities.get(number):
            sentences = [BOILERPLATE_FACTOR * cosine for cosine in close.sentences]
            self.similarities[number] = Similarity(BOILERPLATE_FACTOR * close.whole, sentences)


def best_similarity(similarities: Mapping[int, Similarity]) -> float:
    """The similarity of a note's most similar passage."""
    return max(close.value for close in similarities.values())


def match_quality(matched: set[str], terms: Terms, unfamiliar: set[str]) -> float:
    """How well a passage with these of the query's stems matches. From 1 up, it surely does."""
    if not matched:
        return 0.0
    most_of_it = terms.share(matched) + FURTHER_WORD_BONUS * (len(matched) - 1)
    # In a long query, a few rare words together are no accident either.
    return max(
        most_of_it + UNFAMILIAR_WORD_BONUS * bool(matched & unfamiliar),
        SURPRISE_WEIGHT * terms.surprise(matched),
    )


def weigh_vectors(best_match: float, terms: Terms, unfamiliar: set[str]) -> float:
    """The weight of vector similarity in the fused score, given the best keyword match.

    If no passage matches well, the best BM25 score is that of a stray word, so vectors count more.
    """
    trust = min(1, max(0, (best_match - POOR_MATCH) / (GOOD_MATCH - POOR_MATCH)))
    weight = MAX_VECTOR_WEIGHT + trust * (VECTOR_WEIGHT - MAX_VECTOR_WEIGHT)
    # In a short query about a name or a code, the vectors represent only the other words.
    return weight * (1 - terms.share(unfamiliar)) if len(terms.idf) <= SHORT_QUERY else weight


def fuse(candidates: Collection[Candidate], vector_weight: float) -> None:
    """Set each candidate's score and passage scores from its scores of every kind."""
    cosines = {c.id: {n: close.value for n, close in c.similarities.items()} for c in candidates}
    best_note = max((c.note for c in candidates), default=0) or 1
    best_passage = max((s for c in candidates for s in c.passages.values()), default=0) or 1
    best_cosine = max([0.01, *(s for each in cosines.values() for s in each.values())])
    keyword, close = {}, {}
    for c in candidates:
        passage = max(c.passages.values(), default=0)
        keyword[c.id] = (
            NOTE_WEIGHT * c.note / best_note + (1 - NOTE_WEIGHT) * passage / best_passage
        )
        if cosines[c.id]:
            chance = LENGTH_PENALTY * math.log10(len(cosines[c.id]))
            close[c.id] = max(0, max(cosines[c.id].values()) - chance) / best_cosine
    for c in candidates:
        similarity = close.get(c.id, 0.0)
        if c.awaits_vectors and vector_weight:
            similarity = max(similarity, _estimated_similarity(keyword[c.id], keyword, close))
        c.score = (1 - vector_weight) * keyword[c.id] + vector_weight * similarity
        c.score += LINK_TEXT_BONUS * c.link_text**2 + NAME_BONUS * c.is_named
        c.score += (
            c.date_fit * (DATE_FACTOR * c.score + DATE_BONUS) + TIME_ONLY_BONUS * c.is_date_hit
        )
        assumed = similarity * best_cosine * 0.5  # for a passage that has no vector
        c.passage_scores = {
            number: (1 - vector_weight) * c.passages.get(number, 0) / best_passage
            + vector_weight * cosines[c.id].get(number, assumed) / best_cosine
            for number in c.passages.keys() | cosines[c.id].keys()
        }


def non_increasing(candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """Yield the candidates in the same order, each score capped at the one before it."""
    most = float("inf")
    for candidate in candidates:
        most = candidate.score = min(most, candidate.score)
        yield candidate


def _estimated_similarity(own: float, keyword: dict[int, float], close: dict[int, float]) -> float:
    """For a note without vectors: the similarity of the notes with the nearest keyword scores."""
    alike = sorted(close, key=lambda id: abs(keyword[id] - own))[:_NEIGHBOURS]
    return max(own, fmean(close[id] for id in alike)) if alike and own else own


class KeywordSearch:
    """One query's BM25 scores among the allowed notes: of notes, passages and link texts."""

    def __init__(
        self, keywords: KeywordIndex, snapshot: Snapshot, visible: Ids, allowed: Ids, text: str
    ) -> None:
        self._keywords, self._snapshot, self._allowed = keywords, snapshot, allowed
        self._visible = visible
        self._restriction = _restriction(keywords.notes, snapshot, allowed)
        terms = self.terms = read_terms(text, keywords.notes, visible, self._restriction)
        if terms.minor and not self.notes(1):
            terms.fall_back_on_characters()

    def among(self, allowed: Ids) -> "KeywordSearch":
        """A copy with the same terms, restricted to fewer notes."""
        if len(allowed) == len(self._allowed):
            return self
        fewer = copy(self)
        fewer._allowed = allowed
        fewer._restriction = _restriction(self._keywords.notes, self._snapshot, allowed)
        return fewer

    def notes(self, limit: int, among: Collection[int] | None = None) -> dict[int, float]:
        """The scores of the best notes, by file id."""
        table = self._keywords.notes
        rows = self._top(table, {"text": 1.0, **FIELD_BOOSTS}, limit, among)
        return {id: score for id, _, score in rows}

    def passages(
        self, limit: int, among: Collection[int] | None = None
    ) -> dict[int, dict[int, float]]:
        """By file, the score of each matching passage."""
        found: dict[int, dict[int, float]] = {}
        for id, number, score in self._top(self._keywords.passages, {"text": 1.0}, limit, among):
            found.setdefault(id, {})[number] = score
        return found

    def passages_of(self, ids: Collection[int]) -> dict[int, dict[int, float]]:
        count = sum(len(self._snapshot.entries[id].packed_keys) // 8 for id in ids)
        found = self.passages(min(count, _PASSAGES_PER_NOTE * len(ids)), ids)
        if sum(map(len, found.values())) == _PASSAGES_PER_NOTE * len(ids):
            # One long note has crowded out the others.
            for id in set(ids) - found.keys():
                found |= self.passages(1, [id])
        return found

    def links(self, is_current: Callable[[CatalogEntry], bool]) -> dict[int, float]:
        """For each note, the largest share of the query in the text of a visible link to it."""
        table, sources = self._keywords.links, self._visible
        searcher = table.searcher
        if not searcher.num_docs or not self.terms.main:
            return {}
        matching = _containing_any(table, ("shown",), self.terms)
        only = _restriction(table, self._snapshot, sources)
        rows = searcher.search(Query.boolean_query([(Occur.Must, matching), *only]), _MAX_LINKS)
        addresses = [address for _, address in rows.hits]
        origins = searcher.fast_field_values("id", addresses)
        found: dict[int, float] = {}
        for row, origin in zip(map(searcher.doc, addresses), origins, strict=True):
            share = self.terms.share(self.terms.matched_in(row["shown"][0]))
            if share < _MIN_LINK_SHARE or origin not in sources:
                continue
            source = self._snapshot.entries[int(origin)]
            id = id_of(self._snapshot.resolver.resolve(row["target"][0], source.path) or "")
            if id in self._allowed and share > found.get(id, 0) and is_current(source):
                found[id] = share
        return found

    def matched(self, ids: Collection[int]) -> dict[int, set[str]]:
        """Which of the main words each of these notes holds."""
        table = self._keywords.notes
        found: dict[int, set[str]] = {id: set() for id in ids}
        stems = list(self.terms.main) if ids else []
        for start in range(0, len(stems), _BITS):
            # Each word scores its own bit, so that one query tells them all apart.
            bits = {1 << n: stem for n, stem in enumerate(stems[start : start + _BITS])}
            marked = [
                Query.const_score_query(_word_query(table, "text", self.terms.main[stem], 1), bit)
                for bit, stem in bits.items()
            ]
            query = Query.boolean_query(
                [(Occur.Must, _any(marked)), (Occur.Must, table.among(ids))]
            )
            for id, _, score in table.top(query, len(ids)):
                found[id].update(stem for bit, stem in bits.items() if int(score) & bit)
        return found

    def matching_ids(self, among: Ids) -> Ids:
        """Those of these notes that contain any of the main words."""
        if not among or not self.terms.main:
            return Ids()
        table = self._keywords.notes
        return among & table.ids(_containing_any(table, ("text", "labels"), self.terms))

    def count(self) -> int:
        """How many allowed notes contain any of the main words. It is quicker than listing them."""
        if not self._allowed or not self.terms.main:
            return 0
        table = self._keywords.notes
        holding = _containing_any(table, ("text", "labels"), self.terms)
        return table.count(Query.boolean_query([(Occur.Must, holding), *self._restriction]))

    def _top(
        self, table: Table, fields: dict[str, float], limit: int, among: Collection[int] | None
    ) -> list[tuple[int, int, float]]:
        terms = self.terms
        if not terms.main or not limit or (among is not None and not among):
            return []

        def weighted(parts: tuple[str, ...], weight: float) -> Query:
            return Query.boost_query(table.match("text", parts), weight)

        main = [
            _word_query(table, field, word, boost)
            for word in terms.main.values()
            for field, boost in fields.items()
        ]
        extra = [weighted((stem,), weight) for stem, weight in terms.minor.items()]
        extra += [weighted(pair, PAIR_BOOST) for pair in terms.pairs]
        extra += [weighted(parts, COMPOUND_BOOST) for parts in terms.compounds]
        only = self._restriction if among is None else [(Occur.Must, table.among(among))]
        clauses = [(Occur.Must, _any(main)), *((Occur.Should, query) for query in extra), *only]
        rows = table.top(Query.boolean_query(clauses), limit)
        # Another thread may have added a note since the snapshot.
        return [row for row in rows if row[0] in self._allowed]


def _word_query(table: Table, field: str, word: Word, boost: float) -> Query:
    """A query for one word, which scores once, by the best of its forms."""
    forms = [
        Query.boost_query(table.match(field, (form,)), weight * boost)
        for form, weight in word.forms.items()
    ]
    return forms[0] if len(forms) == 1 else Query.disjunction_max_query(forms)


def _containing_any(table: Table, fields: tuple[str, ...], terms: Terms) -> Query:
    forms = [form for word in terms.main.values() for form in word.forms]
    return _any([table.match(field, (form,)) for field in fields for form in forms])


def _any(queries: list[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])


def _restriction(table: Table, snapshot: Snapshot, ids: Ids) -> list[tuple[Occur, Query]]:
    """Query clauses that allow only these files. They list the allowed or the rest, if fewer."""
    if len(ids) == len(snapshot.entries):
        return []
    if 2 * len(ids) < len(snapshot.entries):
        return [(Occur.Must, table.among(ids))]
    return [(Occur.MustNot, table.among(snapshot.entries.keys() - ids))]
