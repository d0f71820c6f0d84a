"""Files that are copies of another: near-duplicates, and what sync services leave in a conflict."""

from array import array
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from vaultos.vault import sync_copies
from vaultos.vault.graph import Graph
from vaultos.vault.note import Note
from vaultos.vault.word_runs import runs_of

NEAR = 0.8  # the share of three-word runs that two notes have in common
_FEWEST_RUNS = 15
_BANDS, _BAND_SIZE = 10, 3
_BUCKET_SIZE = 10


def near_duplicates(notes: Iterable[Note]) -> Iterator[tuple[str, str, float]]:
    """Each copy, the earlier note that it is like, and how alike they are.

    MinHash picks the few notes worth comparing, so the time grows with the vault's size.
    """
    buckets: dict[object, deque[str]] = defaultdict(lambda: deque(maxlen=_BUCKET_SIZE))
    originals: dict[str, array[int]] = {}
    for note in notes:
        runs = runs_of(note.body)
        if len(runs) < _FEWEST_RUNS:
            continue
        bands = _bands(runs)
        candidates = {path for band in bands for path in buckets[band]}
        scores = ((_likeness(runs, originals[path]), path) for path in candidates)
        likeness, original = max(scores, default=(0.0, ""))
        if likeness >= NEAR:
            yield note.path, original, likeness
        else:
            originals[note.path] = array("q", runs)
            for band in bands:
                buckets[band].append(note.path)


def sync_conflicts(graph: Graph) -> Iterator[tuple[str, str, str]]:
    """Each conflict copy, its original (empty if that is gone) and the service that made it."""
    for path in graph.files:
        if origin := sync_copies.original_of(graph.vault, path):
            yield path, origin.path if origin.path in graph.files else "", origin.maker


def _bands(runs: set[int]) -> list[object]:
    bins = _BANDS * _BAND_SIZE
    least = {run % bins: run for run in sorted(runs, reverse=True)}
    bands = (tuple(map(least.get, range(at, at + _BAND_SIZE))) for at in range(0, bins, _BAND_SIZE))
    return [band for band in bands if any(band)]


def _likeness(runs: set[int], others: "set[int] | array[int]") -> float:
    shared = len(runs.intersection(others))
    return shared / (len(runs) + len(others) - shared)
