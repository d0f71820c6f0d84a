"""The vector half of one search. If it fails, it adds a warning and keywords still answer."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from vaultos.index.build.documents import NO_VECTOR
from vaultos.index.build.store import Damaged, Entry, Snapshot, storage_errors
from vaultos.index.search.filters import Ids
from vaultos.index.search.ranking import Closeness
from vaultos.index.search.terms import Terms
from vaultos.index.text import UNSPACED_RUN, fold
from vaultos.index.vectors.embedders import EmbedderError
from vaultos.index.vectors.embeddings import Semantic

Cosines = dict[int, dict[int, Closeness]]  # by file id, then by passage number

_LEAST_PIECE = 2.5  # letters in a token, on average, of a real word


class Meaning:
    """Scores one search's notes by vector similarity, and judges what the model can read."""

    def __init__(self, semantic: Semantic, snapshot: Snapshot, warnings: list[str]) -> None:
        self._semantic, self._snapshot, self._warnings = semantic, snapshot, warnings
        self._stored: frozenset[int] = frozenset()
        self.centred = False  # whether to subtract the passages' mean from the query's vector
        self.has_warned = False  # that vectors were missing or unusable

    def fluency(self, text: str) -> float:
        """The share of the text that the model can read, or 0 if that is less than half."""
        if self._semantic.embedder.multilingual or text.isascii():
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
        pieces = ((word, self._pieces(word)) for word in unknown)
        # A tokenizer cuts no real word into pieces of a letter or two.
        return bool(unknown) and all(n > 2 and len(word) < _LEAST_PIECE * n for word, n in pieces)

    def unfamiliar(self, terms: Terms) -> set[str]:
        """The stems of rare words that are names or codes, or that split into many tokens."""
        rare = ((stem, word) for stem, word in terms.main.items() if word.is_rare)
        return {stem for stem, word in rare if word.is_name or self._pieces(word.spelled) > 2}

    def awaits_vectors(self, entry: Entry) -> bool:
        return bool(set(entry.keys).difference(self._stored) - {NO_VECTOR})

    def alone(self, text: str, allowed: Ids, pool: int) -> Cosines:
        """Like `similarities`, for semantic mode: it warns of gaps, since no keywords fill them."""
        found = self.closeness(text, allowed, pool, ())
        if found and not self.fluency(text):
            self._warnings.append(
                f"{self._semantic.embedder.model} reads English only. Search by keyword, "
                "or set a multilingual model under [embeddings] in config.toml."
            )
        if found and self._semantic.pending(self._snapshot):
            self._warn("Some notes have no vectors yet, and were not searched.")
        return found

    def closeness(
        self, like: str | list[int], allowed: Ids, pool: int, also: Collection[int]
    ) -> Cosines:
        """Passage similarities for the `pool` nearest notes, and for those in `also`.

        `like` is a query's text, or the vector keys of a note's passages.
        """
        self._stored = self._semantic.stored()
        if not self._stored:
            waiting = "No note has vectors yet: `vaultos index` makes them."
            return self._give_up(self._semantic.problem or waiting)
        from vaultos.index.search.vector_scores import closest, gist

        try:
            with storage_errors():
                vectors = self._semantic.vectors()
                if not vectors or not vectors.width:
                    raise Damaged("their table is missing")
                if isinstance(like, list):
                    query = gist(vectors, like)
                else:
                    query = self._semantic.embed_query(like)
                if query is None:
                    return {}
                if len(query) != vectors.width:
                    raise Damaged("the model now gives vectors of another length")
                how = self.centred, self._semantic.embedder.is_spread
                return closest(vectors, self._snapshot, allowed, query, pool, also, *how)
        except EmbedderError as error:
            return self._give_up(str(error))
        except Damaged as damage:
            self._semantic.discard(damage)
            return self._give_up("The vectors were damaged: `vaultos index` makes them again.")

    def _pieces(self, word: str) -> int:
        if self._semantic.stored() and not self._semantic.problem:
            with suppress(EmbedderError):
                return self._semantic.embedder.pieces(word)
        return 1

    def _give_up(self, reason: str) -> Cosines:
        self._warn(f"{reason.rstrip('.')}. This answer is by keyword alone.")
        return {}

    def _warn(self, warning: str) -> None:
        self.has_warned = True
        if warning not in self._warnings:
            self._warnings.append(warning)
