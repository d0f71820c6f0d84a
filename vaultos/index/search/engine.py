"""Runs one search: filter, score, fuse the scores, and check the best hits against their files."""

import math
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from vaultos.config import Config
from vaultos.errors import MissingExtra, UsageError, VaultosError
from vaultos.index.build.documents import LINK, NAME, display_name, name_key
from vaultos.index.build.passages import for_embedding
from vaultos.index.build.store import Entry, Snapshot, Store, id_of
from vaultos.index.search import filters, ranking
from vaultos.index.search.filters import Ids, Recheck, Times
from vaultos.index.search.hits import Hits
from vaultos.index.search.query import Question, parse_question
from vaultos.index.search.ranking import Candidate, KeywordEvidence
from vaultos.index.search.terms import Terms
from vaultos.index.search.vector_search import Meaning
from vaultos.index.text import STOP_WORDS, stems, words
from vaultos.index.types import Hit, Results, SearchRequest
from vaultos.index.vectors.embedders import first_line, load_torch_model
from vaultos.index.vectors.embeddings import Semantic
from vaultos.vault import paths
from vaultos.vault.mount import check_present
from vaultos.vault.scope import Scope
from vaultos.vault.vault import Vault

# How many top notes each scorer contributes, to be scored by all the others. It does not grow with
# the page that is asked for, or pages would overlap.
POOL = 40
LEAST_COSINE = 0.2  # for a hybrid hit that shares no word with the query

_PASSAGES_JUDGED = 10

_WORDS = 25
_MOST_PASSAGES = 200
_MOST_READ = 20_000  # characters

DEFAULT_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
DEPTH = 10
WEIGHT = 0.4


class Reranker:
    """Reorders the top hits with a cross-encoder, which is loaded when first used."""

    def __init__(self, config: Config) -> None:
        self._settings = config.settings.table("rerank")
        self._model: Any = None
        self._lock = threading.Lock()

    def rerank(self, question: str, hits: list[Hit]) -> list[Hit]:
        top = hits[:DEPTH]
        if len(top) < 2 or not question:
            return hits
        opinions = self._judge([(question, f"{h.title} > {h.heading}\n{h.text}") for h in top])
        # The model's scores are scaled to the range that these hits had, so they stay above the
        # rest.
        low, high = top[-1].score, top[0].score
        least, spread = min(opinions), (max(opinions) - min(opinions)) or 1
        blended = []
        for hit, opinion in zip(top, opinions, strict=True):
            second = low + max(high - low, 0.01) * (opinion - least) / spread
            blended.append(replace(hit, score=round((1 - WEIGHT) * hit.score + WEIGHT * second, 4)))
        return sorted(blended, key=lambda hit: -hit.score) + hits[DEPTH:]

    def _judge(self, pairs: list[tuple[str, str]]) -> list[float]:
        name = self._settings.text("model", DEFAULT_MODEL)
        with self._lock:
            try:
                if self._model is None:
                    self._model = load_torch_model(
                        "CrossEncoder", name, self._settings.text("device")
                    )
                return [
                    float(score) for score in self._model.predict(pairs, show_progress_bar=False)
                ]
            except MissingExtra as error:
                raise MissingExtra("Reranking", "sentence-transformers") from error
            except Exception as error:  # torch and the hub have no common base for theirs
                raise VaultosError(
                    f"The reranking model {name} cannot be used: {first_line(error)}. "
                    "Check [rerank] in config.toml, or search without reranking."
                ) from error


class Search:
    """One search, or one request for related notes, on one snapshot of the index."""

    def __init__(self, vault: Vault, store: Store, semantic: Semantic, scope: Scope | None) -> None:
        self._vault, self._store, self._scope = vault, store, scope
        check_present(vault.root)
        self._snapshot = store.snapshot()
        self._entries = self._snapshot.entries
        self._recheck = Recheck(self._vault, scope)
        self._filters = filters.Filters(vault, store, self._snapshot)
        self._warnings: list[str] = []
        self._meaning = Meaning(semantic, self._snapshot, self._warnings)
        self._least_cosine = LEAST_COSINE
        self.stale = self._recheck.stale  # files that have changed since they were indexed

    def find(self, request: SearchRequest, reranker: Reranker) -> Results:
        if request.mode not in ("hybrid", "keyword", "semantic"):
            raise UsageError("The mode is hybrid, keyword or semantic.")
        if min(request.limit, request.offset) < 0:
            raise UsageError("The limit and the offset are 0 or more.")
        question = parse_question(request.query, request.plain, self._is_property, self._is_tag)
        allowed = self._filters.allowed(request, question.condition)
        times = Times(self._filters, request, question)
        if times.asks_what_changed:
            allowed, question = times.changed(allowed), replace(question, text="")
        visible = self._filters.visible(self._scope, request.transcripts)
        keywords = self._store.keywords
        evidence = KeywordEvidence(keywords, self._snapshot, visible, allowed, question.text)
        times.settle(allowed, evidence.terms)
        is_filtered = question.condition or request.since or request.until or request.within
        if not (question.text or is_filtered or times.asks_what_changed):
            return Results([])
        total = self._total(question, evidence, allowed) if request.unit != "passage" else 0
        if not self._scope:
            self._tell_of_undated(evidence, question.text)
        hits = self._hits(evidence, question, times)
        if request.transcripts and evidence.holders(allowed & self._filters.workings()):
            self._least_cosine = 1.5 * LEAST_COSINE  # or weak hits would hide those jobs' runs
        if request.unit == "passage":  # recall applies a threshold of its own
            self._meaning.centred, self._least_cosine = request.centred, LEAST_COSINE / 2
        ranked = ranking.falling(self._ranked(request, question, evidence, allowed, times))
        if request.unit == "passage":
            found = hits.of_passages(list(islice(ranked, 2 * POOL)), request.limit)
            specificity = evidence.terms.specificity
            return replace(self._results(found), specificity=specificity, searched=len(allowed))
        end = request.offset + request.limit
        current = (c for c in ranked if self._recheck.passes(self._entries[c.id]))
        chosen = list(islice(current, max(end + 1, DEPTH * request.rerank))) if end else []
        if request.unit == "line":
            found = hits.of_lines(chosen[request.offset : end])
        elif request.rerank:
            found = reranker.rerank(question.text, hits.of_notes(chosen))[request.offset : end]
        else:
            found = hits.of_notes(chosen[request.offset : end])
        return replace(
            self._results(found), total=total, has_more=len(chosen) > end, by_change=times.by_change
        )

    def related(self, path: str, limit: int) -> Results:
        if not (entry := self._entries.get(id_of(path))):
            raise VaultosError(f"{path} is not in the search index. `vaultos status` says why.")
        request = SearchRequest("", scope=self._scope)
        visible = self._filters.allowed(request, None)
        allowed = visible - {entry.id} - linked_with(self._store, self._snapshot, entry)
        if entry.id not in (workings := self._filters.workings()):
            allowed -= workings
        text = telling_words(self._store, entry)
        evidence = KeywordEvidence(self._store.keywords, self._snapshot, visible, allowed, text)
        evidence.terms.pairs = []  # these words are in order of weight, not of the text
        like = written_keys(self._store, entry) if self._meaning.fluency(text) else None
        found = self._gather(evidence, allowed, limit + POOL, like)
        ranked = self._order(found, ranking.MEANING * self._meaning.fluency(text))
        current = (c for c in ranked if self._recheck.passes(self._entries[c.id]))
        hits = self._hits(evidence, Question(text), Times(self._filters, request, Question("")))
        return self._results(hits.of_notes(list(islice(current, max(limit, 0)))))

    def _results(self, hits: list[Hit]) -> Results:
        return Results(hits, self._warnings, warns_of_vectors=self._meaning.has_warned)

    def _ranked(
        self,
        request: SearchRequest,
        question: Question,
        evidence: KeywordEvidence,
        allowed: Ids,
        times: Times,
    ) -> Iterator[Candidate]:
        """Every match in order: the person's own notes first, then the support files."""
        workings = allowed & self._filters.workings()
        by_meaning = request.mode == "semantic" and request.unit != "line"
        for group in filter(None, [allowed - workings if workings else allowed, workings]):
            if not question.text:
                yield from map(Candidate, times.latest_first(group))
            elif by_meaning and (close := self._nearest(request, question, group)):
                yield from close
            else:
                yield from self._fused(request, question.text, evidence.among(group), group, times)

    def _nearest(self, request: SearchRequest, question: Question, group: Ids) -> list[Candidate]:
        """Rank by vectors alone."""
        pool = request.offset + request.limit + POOL
        cosines = self._meaning.alone(question.text, group, pool)
        return self._order([Candidate(id, closeness=found) for id, found in cosines.items()], 1)

    def _fused(
        self, request: SearchRequest, text: str, evidence: KeywordEvidence, group: Ids, times: Times
    ) -> Iterable[Candidate]:
        """Rank by keywords, link texts, names and dates, and in hybrid mode by vectors too."""
        timely = times.within & group
        links = evidence.links(self._recheck.passes)
        named = self._named(text) & group
        also = {*links, *named, *evidence.notes(POOL, timely)}
        also.update(times.latest_first(timely)[: POOL if times.is_all_that_is_asked else 10])
        fluency = self._meaning.fluency(text) if request.mode == "hybrid" else 0
        if request.unit == "line" or (fluency and self._meaning.is_gibberish(evidence.terms)):
            fluency = 0
        found = self._gather(evidence, group, POOL, text if fluency else None, also)
        for candidate in found:
            candidate.link_text = links.get(candidate.id, 0)
            candidate.is_named = candidate.id in named
            candidate.timely = times.timeliness(self._entries[candidate.id])
            candidate.is_of_the_time = times.is_all_that_is_asked and candidate.id in timely
        head = self._order(found, fluency and fluency * self._weight(found, evidence.terms, times))
        rest = self._rest(request, evidence, head, timely if times.is_all_that_is_asked else Ids())
        if len(text.split()) > 1 or len(evidence.terms.rarity) > 1 or request.unit == "passage":
            return chain(head, rest)
        # Whoever types one word wants the notes that hold it before those that are about it.
        by_words = [c for c in head if c.note or c.link_text or c.timely]
        by_meaning = [c for c in head if not (c.note or c.link_text or c.timely)]
        return chain(by_words, rest, by_meaning)

    def _weight(self, found: list[Candidate], terms: Terms, times: Times) -> float:
        """The weight of vector similarity, which falls as the best keyword match gets better.

        The match is judged on passages, since any long note holds a few of the words.
        """
        scored = ((score, c.id, n) for c in found for n, score in c.passages.items())
        matches = [max(c.link_text, c.is_named) for c in found]
        unfamiliar = self._meaning.unfamiliar(terms)
        for _, id, number in sorted(scored, reverse=True)[:_PASSAGES_JUDGED]:
            entry = self._entries[id]
            for passage in self._store.catalog.passages(entry, number):
                held = terms.held_in(f"{display_name(entry.path)} {passage.trail} {passage.text}")
                held |= times.stems & terms.rarity.keys() if id in times.within else set()
                matches.append(ranking.match_of(held, terms, unfamiliar))
            if max(matches) >= ranking.GOOD_MATCH:
                break
        return ranking.weight_of_meaning(max(matches, default=0), terms, unfamiliar)

    def _rest(
        self, request: SearchRequest, evidence: KeywordEvidence, head: list[Candidate], timely: Ids
    ) -> Iterator[Candidate]:
        """The notes outside the pool that hold a word or have a named date, by BM25 alone."""
        if request.unit == "passage":
            return
        scores = evidence.notes(len(self._entries))
        best, least = max(scores.values(), default=1), head[-1].score if head else 0
        ids = (scores.keys() | timely) - {candidate.id for candidate in head}
        for id in sorted(ids, key=lambda id: (-scores.get(id, 0), self._entries[id].path)):
            yield Candidate(id, scores.get(id, 0), score=least * scores.get(id, 0) / best)

    def _gather(
        self,
        evidence: KeywordEvidence,
        allowed: Ids,
        pool: int,
        like: str | list[int] | None,
        also: Collection[int] = (),
    ) -> list[Candidate]:
        """Take the top notes by each scorer, and give every one of them all the scores."""
        ids = {*also, *evidence.notes(pool), *evidence.passages(pool)}
        close = self._meaning.closeness(like, allowed, pool, ids) if like and allowed else {}
        ids |= {id for id, found in close.items() if ranking.nearest(found) >= self._least_cosine}
        notes, passages = evidence.notes(len(ids), ids), evidence.passages_of(ids)
        found = {
            id: Candidate(
                id,
                notes.get(id, 0),
                passages.get(id, {}),
                close.get(id, {}),
                awaits_vectors=bool(close) and self._meaning.awaits_vectors(self._entries[id]),
            )
            for id in ids
        }
        for id, number in self._store.catalog.boilerplate(ids):
            found[id].discount(number)
        return list(found.values())

    def _order(self, found: list[Candidate], meaning: float) -> list[Candidate]:
        ranking.fuse(found, meaning if any(c.closeness for c in found) else 0)
        scored = (candidate for candidate in found if candidate.score > 0)
        return sorted(scored, key=lambda c: (-c.score, self._entries[c.id].path))

    def _hits(self, evidence: KeywordEvidence, question: Question, times: Times) -> Hits:
        return Hits(self._filters, self._recheck, evidence, question, times, self._warnings)

    def _total(self, question: Question, evidence: KeywordEvidence, allowed: Ids) -> int:
        if not self._scope:
            return evidence.count() if question.text else len(allowed)
        matching = evidence.holders(allowed) if question.text else allowed
        return sum(self._recheck.may_count(self._entries[id]) for id in matching)

    def _named(self, text: str) -> set[int]:
        """The notes whose name is the query, or the query without opening words such as "what is
        a".
        """
        name = name_key(text) or text
        while not (found := self._store.catalog.files_with(NAME, name)):
            first, _, name = name.partition(" ")
            if first not in STOP_WORDS or STOP_WORDS.issuperset(name.split()):
                break
        return found

    def _tell_of_undated(self, evidence: KeywordEvidence, text: str) -> None:
        undated = self._filters.undated
        if count := len(evidence.holders(undated) if text else undated):
            notes = "1 matching note was" if count == 1 else f"{count:,} matching notes were"
            self._warnings.append(f"{notes} left out for having no date in a name or property.")

    def _is_tag(self, name: str) -> bool:
        seen = self._filters.visible(self._scope)
        return not seen.isdisjoint(self._filters.tagged(name))

    def _is_property(self, key: str) -> bool:
        seen = self._filters.visible(self._scope)
        return any(id in seen for id, _ in self._store.catalog.facts(key))


def linked_with(store: Store, snapshot: Snapshot, entry: Entry) -> set[int]:
    """The notes that it links to, and those that link to it."""
    resolve = snapshot.resolver.resolve
    targets = (resolve(target, entry.path) for target in store.catalog.facts_of(entry.id, LINK))
    found = {id_of(path) for path in targets if path}
    name = paths.fold(paths.title_of(entry.path))
    for id, target in store.catalog.facts(LINK):
        source = snapshot.entries.get(id)
        if not source or not target or name not in paths.fold(target):
            continue
        if resolve(target, source.path) == entry.path:
            found.add(id)
    return found


def written_keys(store: Store, entry: Entry) -> list[int]:
    """The vector keys of a note's passages, without those of boilerplate."""
    pairs = zip(entry.keys, store.catalog.passages(entry), strict=False)
    return [key for key, passage in pairs if passage.kind != "boilerplate"][:_MOST_PASSAGES]


def telling_words(store: Store, entry: Entry) -> str:
    """The note's top words by TF-IDF, leaving out those that no other note holds."""
    passages = store.catalog.passages(entry)
    body = [passage for passage in passages if passage.kind == "text"]
    body = body or [passage for passage in passages if passage.kind == "properties"]
    parts = (part for passage in body for part in for_embedding(entry.embedded_as, passage))
    text = " ".join(parts)[:_MOST_READ]
    spelled = dict(zip(stems(text), words(text), strict=True))
    searcher = store.keywords.notes.searcher
    weights = {}
    for stem, count in Counter(stems(text)).items():
        holders = searcher.doc_freq("text", stem)
        if holders > 1 and len(stem) > 1 and not stem.isdigit() and spelled[stem] not in STOP_WORDS:
            weights[stem] = (1 + math.log(count)) * math.log(1 + searcher.num_docs / holders)
    return " ".join(spelled[stem] for stem in sorted(weights, key=lambda s: -weights[s])[:_WORDS])
