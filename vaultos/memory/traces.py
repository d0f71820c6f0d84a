"""What the ledger keeps of each saved fact: enough to know it again, and not its words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from vaultos.agent.messages import Json
from vaultos.memory.ledger import Version, rows, texts
from vaultos.memory.word_digests import word_digests
from vaultos.memory.words import digest, wording

_COMMON = 50  # a word that more facts hold, such as the person's name, points to none of them


@dataclass
class Trace:
    id: str
    words: frozenset[str]  # digests
    paths: set[str] = field(default_factory=set)  # every note that has held it
    turns: set[str] = field(default_factory=set)  # those in which it was told
    times: int = 0  # a fact can be forgotten, saved anew, and forgotten again

    @property
    def mark(self) -> str:
        return f"{self.id}.{self.times}"


def trace_row(fact: str, path: str, turns: Iterable[str] = ()) -> Json:
    """For the ledger: this note now holds this fact."""
    row = {"kind": "saved", "id": digest(wording(fact)), "path": path}
    return {**row, "words": sorted(word_digests(fact)), "turns": sorted(filter(None, turns))}


@dataclass(frozen=True)
class Traces:
    by_id: dict[str, Trace]
    by_key: dict[str, list[Trace]]  # by each of its turns, and the words that set it apart

    def sharing(self, words: frozenset[str], share: float) -> Iterator[Trace]:
        """Those that have at least this share of their words among these, not all of it common."""
        found = {trace.id: trace for word in words for trace in self.by_key.get(word, ())}
        return (t for t in found.values() if len(t.words & words) >= share * len(t.words))


@lru_cache(maxsize=8)
def read_traces(version: Version) -> Traces:
    by_id: dict[str, Trace] = {}
    for row in rows(version, "saved"):
        if (id := str(row.get("id"))) not in by_id:
            by_id[id] = Trace(id, frozenset(texts(row, "words")))
        by_id[id].paths.add(str(row.get("path")))
        by_id[id].turns.update(texts(row, "turns"))
        by_id[id].times += 1
    by_key = defaultdict(list)
    counts = Counter(word for trace in by_id.values() for word in trace.words)
    for trace in by_id.values():
        rare = [word for word in trace.words if counts[word] <= _COMMON]
        for key in (*(rare or trace.words), *trace.turns):
            by_key[key].append(trace)
    return Traces(by_id, dict(by_key))
