"""Finds notes that are nearly the same, without comparing every pair."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from operator import eq
from typing import NamedTuple

MIN_SIMILARITY = 0.8  # the share of three-word runs that two notes have in common

_MIN_SHINGLES = 15
_BANDS, _BAND_SIZE = 10, 3
_BINS = _BANDS * _BAND_SIZE
_BUCKET_SIZE = 10
# Notes that are alike enough agree in 24 of the bins on average, and almost never in fewer.
_MIN_EQUAL_BINS = 12
_NOTES_IN_MEMORY = 5000


class Sketch(NamedTuple):
    """A note's MinHash, which is small enough to keep for every note."""

    size: int  # how many shingles the note has
    least: tuple[int, ...]  # a hash of the least shingle in each bin; 0 if the bin is empty


def sketch_of(shingles: set[int]) -> Sketch | None:
    """None for a note that is too short to tell."""
    if len(shingles) < _MIN_SHINGLES:
        return None
    least = {run % _BINS: run for run in sorted(shingles, reverse=True)}
    return Sketch(len(shingles), tuple(least.get(at, 0) & 0xFFFFFF for at in range(_BINS)))


def near_duplicates(
    sketches: Iterable[tuple[str, Sketch]], shingles_of: Callable[[str], set[int]]
) -> Iterator[tuple[str, str, float]]:
    """Each copy, the earlier note that it is like, and how alike they are.

    The sketches pick the few notes worth comparing, and only their shingles are asked for.
    """
    buckets: dict[int, list[str]] = defaultdict(list)
    originals: dict[str, Sketch] = {}
    packed = lru_cache(_NOTES_IN_MEMORY)(lambda path: array("q", shingles_of(path)))
    for path, sketch in sketches:
        bands = _bands(sketch)
        candidates = {other for band in bands for other in buckets[band]}
        if likely := [other for other in candidates if _may_match(sketch, originals[other])]:
            own = set(packed(path))
            similarity, original = max((_jaccard(own, packed(other)), other) for other in likely)
            if similarity >= MIN_SIMILARITY:
                yield path, original, similarity
                continue
        originals[path] = sketch
        for band in bands:
            buckets[band].append(path)
            del buckets[band][:-_BUCKET_SIZE]


def _bands(sketch: Sketch) -> list[int]:
    bands = (sketch.least[at : at + _BAND_SIZE] for at in range(0, _BINS, _BAND_SIZE))
    return [hash(band) for band in bands if any(band)]


def _may_match(one: Sketch, other: Sketch) -> bool:
    if min(one.size, other.size) / max(one.size, other.size) < MIN_SIMILARITY:
        return False
    return sum(map(eq, one.least, other.least)) >= _MIN_EQUAL_BINS


def _jaccard(own: set[int], others: "array[int]") -> float:
    shared = len(own.intersection(others))
    return shared / (len(own) + len(others) - shared or 1)
