"""Computes the similarity of passages to a query vector. Import it late: it imports numpy."""

from collections.abc import Collection
from weakref import WeakKeyDictionary

import numpy as np

from vaultos.index.build.documents import NO_VECTOR
from vaultos.index.build.store import CatalogEntry, Snapshot
from vaultos.index.search.filters import Ids
from vaultos.index.search.ranking import Similarity
from vaultos.index.vectors.store import Floats, Keys, VectorTable, find_sorted

_CROWDED = 0.75  # a mean vector longer than this shows that all passages lie close together
_PASSAGES_PER_NOTE = 3
_SAMPLE, _FEW = 300, 50  # passages that a mean is taken of, at most and at least
_MAX_VIEWS = 8
_SENTENCE_PASSAGES = 100  # how many of the nearest passages have their sentences compared too


class _PassageArrays:
    """A snapshot's passages as numpy arrays: each one's vector key, and its file's id."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.files = np.fromiter(snapshot.entries, np.int64, len(snapshot.entries))
        self.counts = [len(entry.packed_keys) // 8 for entry in snapshot.entries.values()]
        keys = np.array(snapshot.all_keys, np.int64)
        self._order = np.argsort(keys)
        self.keys = keys[self._order]
        self.owners = np.repeat(self.files, self.counts)[self._order]
        self._views: dict[Ids, tuple[Keys, Keys]] = {}
        self._centres: dict[tuple[int, int], Floats] = {}

    def of(self, allowed: Ids) -> tuple[Keys, Keys]:
        """The sorted vector keys of these files, and the file id of each."""
        views = self._views = self._views if len(self._views) < _MAX_VIEWS else {}
        if allowed not in views:
            chosen = np.isin(self.files, np.fromiter(allowed, np.int64, len(allowed)))
            kept = np.repeat(chosen, self.counts)[self._order] & (self.keys != NO_VECTOR)
            views[allowed] = self.keys[kept], self.owners[kept]
        return views[allowed]

    def centre(self, vectors: VectorTable, keys: Keys) -> Floats:
        """The mean vector of these passages, or of all if these are few.

        Zero if all are few too.
        """
        for pool in (keys, self.keys[self.keys != NO_VECTOR]):
            # Keys are hashes, so the first are a fair sample.
            first = pool[: 4 * _SAMPLE]
            known = hash(first.tobytes()), len(vectors.keys)
            if known not in self._centres:
                found = vectors.fetch(np.unique(first)[:_SAMPLE])
                if len(found) >= _FEW:
                    self._centres[known] = found.mean(axis=0)
            if known in self._centres:
                return self._centres[known]
        return np.zeros(vectors.width, np.float32)


_layouts: WeakKeyDictionary[Snapshot, _PassageArrays] = WeakKeyDictionary()


def similarities_to(
    vectors: VectorTable,
    snapshot: Snapshot,
    allowed: Ids,
    query: Floats,
    limit: int,
    also: Collection[int],
    centred: bool,
    is_spread: bool,
) -> dict[int, dict[int, Similarity]]:
    """The similarity of each embedded passage, for the nearest allowed files and for `also`."""
    layout = _layouts.get(snapshot) or _layouts.setdefault(snapshot, _PassageArrays(snapshot))
    keys, owners = layout.of(allowed)
    centre = layout.centre(vectors, keys)
    # If the model spreads texts out and the passages still lie close together, they share a
    # subject, which must not be subtracted.
    is_crowded = np.linalg.norm(centre) > _CROWDED
    if (is_crowded and not is_spread) or (centred and not is_crowded):
        query = _centred(query, centre)
    # The smallest first, so that one long note cannot use up what a large table will fetch.
    known = sorted((snapshot.entries[id] for id in also), key=lambda entry: len(entry.packed_keys))
    found, cosines = vectors.nearest(query, keys, limit * _PASSAGES_PER_NOTE, _keys_of(known))
    usable, starts = find_sorted(keys, found)
    nearest: dict[int, None] = {}
    best = np.argsort(-cosines[usable])
    for count, at in enumerate(best, 1):
        end = np.searchsorted(keys, keys[starts[at]], "right")
        nearest.update(dict.fromkeys(owners[starts[at] : end][:limit].tolist()))
        # Many notes can share one passage, as a template's, which must not use up the limit.
        if len(nearest) >= limit and (count > limit // 2 or len(nearest) >= 3 * limit):
            break
    entries = [snapshot.entries[id] for id in {*nearest, *also}]
    rows = find_sorted(found, _keys_of(entries))[1]
    by_key = dict(zip(found[rows].tolist(), cosines[rows].tolist(), strict=True))
    inner = vectors.sentences.cosines(found[usable[best[:_SENTENCE_PASSAGES]]].tolist(), query)
    close = {key: Similarity(cosine, inner.get(key, [])) for key, cosine in by_key.items()}
    scores = {
        entry.id: {number: close[key] for number, key in enumerate(entry.keys) if key in close}
        for entry in entries
    }
    return {id: passages for id, passages in scores.items() if passages}


def _centred(query: Floats, centre: Floats) -> Floats:
    """The query vector without its component along the passages' mean.

    That component would put the blandest passage near any query. The result is scaled so that its
    products with passages are still about cosines. For models that put all texts close together,
    this also brings the cosines into the usual range.
    """
    length = float(np.linalg.norm(centre))
    if length < 1e-6:
        return query
    rest = query - centre * float(query @ centre) / length**2
    scale = float(np.linalg.norm(rest)) * max(1 - length**2, 0.05) ** 0.5
    return rest / max(scale, 0.05)


def mean_vector(vectors: VectorTable, keys: list[int]) -> Floats | None:
    """The normalised mean of these passages' vectors, or None if none has a vector."""
    found = vectors.fetch(np.array(keys, np.int64))
    if not len(found):
        return None
    mean: Floats = found.mean(axis=0)
    mean /= max(float(np.linalg.norm(mean)), 1e-9)
    return mean


def _keys_of(entries: list[CatalogEntry]) -> Keys:
    return np.frombuffer(b"".join(entry.packed_keys for entry in entries), np.int64)
