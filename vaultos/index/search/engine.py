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
from vaultos.index.build.store import CatalogEntry, Snapshot, Store, id_of
from vaultos.index.search import filters, ranking
from vaultos.index.search.filters import HitChecker, Ids, QueryTimes
from vaultos.index.search.hits import HitBuilder
from vaultos.index.search.query import ParsedQuery, parse_query
from vaultos.index.search.ranking import Candidate, KeywordSearch
from vaultos.index.search.terms import Terms
from vaultos.index.search.vector_search import VectorSearch
from vaultos.index.text import STOP_WORDS, stems, words
from vaultos.index.types import Hit, Results, SearchRequest
from vaultos.index.vectors.embedders import first_line, load_torch_model
from vaultos.index.vectors.embeddings import VectorIndex
from vaultos.vault import paths
from vaultos.vault.mount import check_present
from vaultos.vault.scope import Scope
from vaultos.vault.vault import Vault

# How many top notes each scorer contributes, to be scored by all the others. It does not grow with
# the page that is asked for, or pages would overlap.
POOL_SIZE = 40
MIN_COSINE = 0.2  # for a hybrid hit that shares no word with the query

_PASSAGES_JUDGED = 10

_DISTINCTIVE_WORDS = 25
_MAX_PASSAGES = 200
_MAX_READ_CHARACTERS = 20_000

DEFAULT_RERANK_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
RERANK_DEPTH = 10
RERANK_WEIGHT = 0.4


class Reranker:
    """Reorders the top hits with a cross-encoder, which is loaded when first used."""

    def __init__(self, config: Config) -> None:
        self._settings = config.settings.table("rerank")
        self._model: Any = None
        self._lock = threading.Lock()

    def rerank(self, query: str, hits: list[Hit]) -> list[Hit]:
        top = hits[:RERANK_DEPTH]
        if len(top) < 2 or not query:
            return hits
        predictions = self._predict([(query, f"{h.title} > {h.heading}\n{h.text}") for h in top])
        # Scale the model's scores to the range that these hits had, so they stay above the rest.
        low, high = top[-1].score, top[0].score
        least, spread = min(predictions), (max(predictions) - min(predictions)) or 1
        blended = []
        for hit, prediction in zip(top, predictions, strict=True):
            second = low + max(high - low, 0.01) * (prediction - least) / spread
            score = (1 - RERANK_WEIGHT) * hit.score + RERANK_WEIGHT * second
            blended.append(replace(hit, score=round(score, 4)))
        return sorted(blended, key=lambda hit: -hit.score) + hits[RERANK_DEPTH:]

    def _predict(self, pairs: list[tuple[str, str]]) -> list[float]:
        name = self._settings.text("model", DEFAULT_RERANK_MODEL)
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

    def __init__(
        self, vault: Vault, store: Store, vector_index: VectorIndex, scope: Scope | None
    ) -> None:
        self._vault, self._store, self._scope = vault, store, scope
        check_present(vault.root)
        self._snapshot = store.snapshot()
        self._entries = self._snapshot.entries
        self._checker = HitChecker(self._vault, scope)
        self._filters = filters.Filters(vault, store, self._snapshot)
        self._warnings: list[str] = []
        self._vectors = VectorSearch(vector_index, self._snapshot, self._warnings)
        self._min_cosine = MIN_COSINE
        self.stale = self._checker.stale  # files that have changed since they were indexed

    def find(self, request: SearchRequest, reranker: Reranker) -> Results:
        if request.mode not in ("hybrid", "keyword", "semantic"):
            raise UsageError("The mode is hybrid, keyword or semantic.")
        if min(request.limit, request.offset) < 0:
            raise UsageError("The limit and the offset are 0 or more.")
        query = parse_query(request.query, request.plain, self._is_property, self._is_tag)
        allowed = self._filters.allowed(request, query.condition)
        times = QueryTimes(self._filters, request, query)
        if times.asks_what_changed:
            allowed, query = times.changed(allowed), replace(query, text="")
        visible = self._filters.visible(self._scope, request.transcripts)
        keywords = self._store.keywords
        bm25 = KeywordSearch(keywords, self._snapshot, visible, allowed, query.text)
        times.find_notes(allowed, bm25.terms)
        is_filtered = query.condition or request.since or request.until or request.within
        if not (query.text or is_filtered or times.asks_what_changed):
            return Results([])
        total = self._total(query, bm25, allowed) if request.unit != "passage" else 0
        if not self._scope:
            self._warn_of_undated(bm25, query.text)
        hits = self._hits(bm25, query, times)
        if request.transcripts and bm25.matching_ids(allowed & self._filters.support_files()):
            self._min_cosine = 1.5 * MIN_COSINE  # or weak hits would hide those jobs' runs
        if request.unit == "passage":  # recall applies a threshold of its own
            self._vectors.centred, self._min_cosine = request.centred, MIN_COSINE / 2
        ranked = ranking.non_increasing(self._ranked(request, query, bm25, allowed, times))
        if request.unit == "passage":
            found = hits.of_passages(list(islice(ranked, 2 * POOL_SIZE)), request.limit)
            specificity = bm25.terms.specificity
            return replace(self._results(found), specificity=specificity, searched=len(allowed))
        end = request.offset + request.limit
        current = (c for c in ranked if self._checker.passes(self._entries[c.id]))
        chosen = list(islice(current, max(end + 1, RERANK_DEPTH * request.rerank))) if end else []
        if request.unit == "line":
            found = hits.of_lines(chosen[request.offset : end])
        elif request.rerank:
            found = reranker.rerank(query.text, hits.of_notes(chosen))[request.offset : end]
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
        if entry.id not in (support := self._filters.support_files()):
            allowed -= support
        text = distinctive_words(self._store, entry)
        bm25 = KeywordSearch(self._store.keywords, self._snapshot, visible, allowed, text)
        bm25.terms.pairs = []  # these words are in order of weight, not of the text
        readable = self._vectors.readable_share(text)
        like = written_keys(self._store, entry) if readable else None
        found = self._gather(bm25, allowed, limit + POOL_SIZE, like)
        ranked = self._order(found, ranking.VECTOR_WEIGHT * readable)
        current = (c for c in ranked if self._checker.passes(self._entries[c.id]))
        times = QueryTimes(self._filters, request, ParsedQuery(""))
        hits = self._hits(bm25, ParsedQuery(text), times)
        return self._results(hits.of_notes(list(islice(current, max(limit, 0)))))

    def _results(self, hits: list[Hit]) -> Results:
        return Results(hits, self._warnings, warns_of_vectors=self._vectors.has_warned)

    def _ranked(
        self,
        request: SearchRequest,
        query: ParsedQuery,
        bm25: KeywordSearch,
        allowed: Ids,
        times: QueryTimes,
    ) -> Iterator[Candidate]:
        """Every match in order: the person's own notes first, then the support files."""
        support = allowed & self._filters.support_files()
        by_vectors = request.mode == "semantic" and request.unit != "line"
        for group in filter(None, [allowed - support if support else allowed, support]):
            if not query.text:
                yield from map(Candidate, times.latest_first(group))
            elif by_vectors and (close := self._nearest(request, query, group)):
                yield from close
            else:
                yield from self._fused(request, query.text, bm25.among(group), group, times)

    def _nearest(self, request: SearchRequest, query: ParsedQuery, group: Ids) -> list[Candidate]:
        """Rank by vectors alone."""
        pool = request.offset + request.limit + POOL_SIZE
        cosines = self._vectors.search_alone(query.text, group, pool)
        return self._order([Candidate(id, similarities=found) for id, found in cosines.items()], 1)

    def _fused(
        self, request: SearchRequest, text: str, bm25: KeywordSearch, group: Ids, times: QueryTimes
    ) -> Iterable[Candidate]:
        """Rank by keywords, link texts, names and dates, and in hybrid mode by vectors too."""
        dated = times.within & group
        links = bm25.links(self._checker.passes)
        named = self._named(text) & group
        also = {*links, *named, *bm25.notes(POOL_SIZE, dated)}
        also.update(times.latest_first(dated)[: POOL_SIZE if times.is_time_only else 10])
        readable = self._vectors.readable_share(text) if request.mode == "hybrid" else 0
        if request.unit == "line" or (readable and self._vectors.is_gibberish(bm25.terms)):
            readable = 0
        found = self._gather(bm25, group, POOL_SIZE, text if readable else None, also)
        for candidate in found:
            candidate.link_text = links.get(candidate.id, 0)
            candidate.is_named = candidate.id in named
            candidate.date_fit = times.date_fit(self._entries[candidate.id])
            candidate.is_date_hit = times.is_time_only and candidate.id in dated
        weight = readable and readable * self._vector_weight(found, bm25.terms, times)
        head = self._order(found, weight)
        rest = self._rest(request, bm25, head, dated if times.is_time_only else Ids())
        if len(text.split()) > 1 or len(bm25.terms.idf) > 1 or request.unit == "passage":
            return chain(head, rest)
        # Whoever types one word wants the notes that hold it before those that are about it.
        by_words = [c for c in head if c.note or c.link_text or c.date_fit]
        by_vectors = [c for c in head if not (c.note or c.link_text or c.date_fit)]
        return chain(by_words, rest, by_vectors)

    def _vector_weight(self, found: list[Candidate], terms: Terms, times: QueryTimes) -> float:
        """The weight of vector similarity, which falls as the best keyword match gets better.

        The match is judged on passages, since any long note holds a few of the words.
        """
        scored = ((score, c.id, n) for c in found for n, score in c.passages.items())
        matches = [max(c.link_text, c.is_named) for c in found]
        unfamiliar = self._vectors.unfamiliar(terms)
        for _, id, number in sorted(scored, reverse=True)[:_PASSAGES_JUDGED]:
            entry = self._entries[id]
            for passage in self._store.catalog.passages(entry, number):
                text = f"{display_name(entry.path)} {passage.heading_path} {passage.text}"
                matched = terms.matched_in(text)
                matched |= times.stems & terms.idf.keys() if id in times.within else set()
                matches.append(ranking.match_quality(matched, terms, unfamiliar))
            if max(matches) >= ranking.GOOD_MATCH:
                break
        return ranking.weigh_vectors(max(matches, default=0), terms, unfamiliar)

    def _rest(
        self, request: SearchRequest, bm25: KeywordSearch, head: list[Candidate], dated: Ids
    ) -> Iterator[Candidate]:
        """The notes outside the pool that hold a word or have a named date, by BM25 alone."""
        if request.unit == "passage":
            return
        scores = bm25.notes(len(self._entries))
        best, least = max(scores.values(), default=1), head[-1].score if head else 0
        ids = (scores.keys() | dated) - {candidate.id for candidate in head}
        for id in sorted(ids, key=lambda id: (-scores.get(id, 0), self._entries[id].path)):
            yield Candidate(id, scores.get(id, 0), score=least * scores.get(id, 0) / best)

    def _gather(
        self,
        bm25: KeywordSearch,
        allowed: Ids,
        pool: int,
        like: str | list[int] | None,
        also: Collection[int] = (),
    ) -> list[Candidate]:
        """Take the top notes by each scorer, and give every one of them all the scores."""
        ids = {*also, *bm25.notes(pool), *bm25.passages(pool)}
        close = self._vectors.similarities(like, allowed, pool, ids) if like and allowed else {}
        ids |= {
            id for id, found in close.items() if ranking.best_similarity(found) >= self._min_cosine
        }
        notes, passages = bm25.notes(len(ids), ids), bm25.passages_of(ids)
        found = {
            id: Candidate(
                id,
                notes.get(id, 0),
                passages.get(id, {}),
                close.get(id, {}),
                awaits_vectors=bool(close) and self._vectors.awaits_vectors(self._entries[id]),
            )
            for id in ids
        }
        for id, number in self._store.catalog.boilerplate(ids):
            found[id].discount(number)
        return list(found.values())

    def _order(self, found: list[Candidate], vector_weight: float) -> list[Candidate]:
        ranking.fuse(found, vector_weight if any(c.similarities for c in found) else 0)
        scored = (candidate for candidate in found if candidate.score > 0)
        return sorted(scored, key=lambda c: (-c.score, self._entries[c.id].path))

    def _hits(self, bm25: KeywordSearch, query: ParsedQuery, times: QueryTimes) -> HitBuilder:
        return HitBuilder(self._filters, self._checker, bm25, query, times, self._warnings)

    def _total(self, query: ParsedQuery, bm25: KeywordSearch, allowed: Ids) -> int:
        if not self._scope:
            return bm25.count() if query.text else len(allowed)
        matching = bm25.matching_ids(allowed) if query.text else allowed
        return sum(self._checker.may_count(self._entries[id]) for id in matching)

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

    def _warn_of_undated(self, bm25: KeywordSearch, text: str) -> None:
        undated = self._filters.undated
        if count := len(bm25.matching_ids(undated) if text else undated):
            notes = "1 matching note was" if count == 1 else f"{count:,} matching notes were"
            self._warnings.append(f"{notes} left out for having no date in a name or property.")

    def _is_tag(self, name: str) -> bool:
        seen = self._filters.visible(self._scope)
        return not seen.isdisjoint(self._filters.tagged(name))

    def _is_property(self, key: str) -> bool:
        seen = self._filters.visible(self._scope)
        return any(id in seen for id, _ in self._store.catalog.attributes(key))


def linked_with(store: Store, snapshot: Snapshot, entry: CatalogEntry) -> set[int]:
    """The notes that it links to, and those that link to it."""
    resolve = snapshot.resolver.resolve
    targets = (
        resolve(target, entry.path) for target in store.catalog.attributes_of(entry.id, LINK)
    )
    found = {id_of(path) for path in targets if path}
    name = paths.fold(paths.title_of(entry.path))
    for id, target in store.catalog.attributes(LINK):
        source = snapshot.entries.get(id)
        if not source or not target or name not in paths.fold(target):
            continue
        if resolve(target, source.path) == entry.path:
            found.add(id)
    return found


def written_keys(store: Store, entry: CatalogEntry) -> list[int]:
    """The vector keys of a note's passages, without those of boilerplate."""
    pairs = zip(entry.keys, store.catalog.passages(entry), strict=False)
    return [key for key, passage in pairs if passage.kind != "boilerplate"][:_MAX_PASSAGES]


def distinctive_words(store: Store, entry: CatalogEntry) -> str:
    """The note's top words by TF-IDF, leaving out those that no other note holds."""
    passages = store.catalog.passages(entry)
    body = [passage for passage in passages if passage.kind == "text"]
    body = body or [passage for passage in passages if passage.kind == "properties"]
    parts = (part for passage in body for part in for_embedding(entry.embedded_as, passage))
    text = " ".join(parts)[:_MAX_READ_CHARACTERS]
    spelled = dict(zip(stems(text), words(text), strict=True))
    searcher = store.keywords.notes.searcher
    weights = {}
    for stem, count in Counter(stems(text)).items():
        holders = searcher.doc_freq("text", stem)
        if holders > 1 and len(stem) > 1 and not stem.isdigit() and spelled[stem] not in STOP_WORDS:
            weights[stem] = (1 + math.log(count)) * math.log(1 + searcher.num_docs / holders)
    return " ".join(
        spelled[stem] for stem in sorted(weights, key=lambda s: -weights[s])[:_DISTINCTIVE_WORDS]
    )
