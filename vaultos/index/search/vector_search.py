"""The vector half of one search. If it fails, it adds a warning and keywords still answer."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from vaultos.index.build.documents import NO_VECTOR
from vaultos.index.build.store import CatalogEntry, IndexDamaged, Snapshot, storage_errors
from vaultos.index.search.filters import Ids
from vaultos.index.search.ranking import Similarity
from vaultos.index.search.terms import Terms
from vaultos.index.text import UNSPACED_RUN, fold
from vaultos.index.vectors.embedders import EmbedderError
from vaultos.index.vectors.embeddings import VectorIndex

Similarities = dict[int, dict[int, Similarity]]  # by file id, then by passage number

_MIN_TOKEN_LENGTH = 2.5  # letters in a token, on average, of a real word


class VectorSearch:
    """Scores one search's notes by vector similarity, and judges what the model can read."""

    def __init__(self, vector_index: VectorIndex, snapshot: Snapshot, warnings: list[str]) -> None:
        self._vector_index, self._snapshot, self._warnings = vector_index, snapshot, warnings
        self._stored: frozenset[int] = frozenset()
        self.centred = False  # whether to subtract the passages' mean from the query's vector
        self.has_warned = False  # that vectors were missing or unusable

    def readable_share(self, text: str) -> float:
        """The share of the text that the model can read, or 0 if that is less than half."""
        if self._vector_index.embedder.multilingual or text.isascii():
            return 1.0
        # One Chinese character says about as much as three letters.
        text = UNSPACED_RUN.sub(lambda run: run[0] * 3, fold(text))
        letters = Counter(letter.isascii() for letter in text if letter.isalpha())
        share = letters[True] / letters.total() if letters else 0
        return share if share >= 0.5 else 0

    def is_gibberish(self, terms: Terms) -> bool:
        """Whether neither a note nor the model knows any of the words.

        Some passage is nearest even to such a query, and must not be returned for it.
        """
        unknown = [] if terms.main else terms.unknown
        counts = ((word, self._token_count(word)) for word in unknown)
        # A tokenizer cuts no real word into pieces of a letter or two.
        return bool(unknown) and all(
            n > 2 and len(word) < _MIN_TOKEN_LENGTH * n for word, n in counts
        )

    def unfamiliar(self, terms: Terms) -> set[str]:
        """The stems of rare words that are names or codes, or that split into many tokens."""
        rare = ((stem, word) for stem, word in terms.main.items() if word.is_rare)
        return {stem for stem, word in rare if word.is_name or self._token_count(word.spelled) > 2}

    def awaits_vectors(self, entry: CatalogEntry) -> bool:
        return bool(set(entry.keys).difference(self._stored) - {NO_VECTOR})

    def search_alone(self, text: str, allowed: Ids, pool: int) -> Similarities:
        """Like `similarities`, for semantic mode: it warns of gaps, since no keywords fill them."""
        found = self.similarities(text, allowed, pool, ())
        if found and not self.readable_share(text):
            self._warnings.append(
                f"{self._vector_index.embedder.model} reads English only. Search by keyword, "
                "or set a multilingual model under [embeddings] in config.toml."
            )
        if found and self._vector_index.pending(self._snapshot):
            self._warn("Some notes have no vectors yet, and were not searched.")
        return found

    def similarities(
        self, like: str | list[int], allowed: Ids, pool: int, also: Collection[int]
    ) -> Similarities:
        """Passage similarities for the `pool` nearest notes, and for those in `also`.

        `like` is a query's text, or the vector keys of a note's passages.
        """
        self._stored = self._vector_index.stored()
        if not self._stored:
            waiting = "No note has vectors yet: `vaultos index` makes them."
            return self._give_up(self._vector_index.problem or waiting)
        from vaultos.index.search.vector_scores import mean_vector, similarities_to

        try:
            with storage_errors():
                vectors = self._vector_index.vectors()
                if not vectors or not vectors.width:
                    raise IndexDamaged("their table is missing")
                if isinstance(like, list):
                    query = mean_vector(vectors, like)
                else:
                    query = self._vector_index.embed_query(like)
                if query is None:
                    return {}
                if len(query) != vectors.width:
                    raise IndexDamaged("the model now gives vectors of another length")
                how = self.centred, self._vector_index.embedder.is_spread
                return similarities_to(vectors, self._snapshot, allowed, query, pool, also, *how)
        except EmbedderError as error:
            return self._give_up(str(error))
        except IndexDamaged as damage:
            self._vector_index.discard(damage)
            return self._give_up("The vectors were damaged: `vaultos index` makes them again.")

    def _token_count(self, word: str) -> int:
        if self._vector_index.stored() and not self._vector_index.problem:
            with suppress(EmbedderError):
                return self._vector_index.embedder.token_count(word)
        return 1

    def _give_up(self, reason: str) -> Similarities:
        self._warn(f"{reason.rstrip('.')}. This answer is by keyword alone.")
        return {}

    def _warn(self, warning: str) -> None:
        self.has_warned = True
        if warning not in self._warnings:
            self._warnings.append(warning)
