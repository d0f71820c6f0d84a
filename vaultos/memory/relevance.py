"""How sure recall is that a line answers a message. docs/memory.md says how this was set."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from vaultos.index.text import UNSPACED_RUN
from vaultos.index.types import Hit, Results, Sentence
from vaultos.memory.surroundings import whole_sentences
from vaultos.memory.words import key_stems

# The confidence that a line needs rises from the first to the second, as bytes are attached.
# Facts, which have a head start, need the second.
POSSIBLE, LIKELY, _RISES_OVER = 0.19, 0.305, 2000
_ON_TOPIC = 0.35  # a best line above this shows that the message is about the notes
SURE = 0.5  # from here, its passage comes with it

_WORDS = 0.2  # the weight of shared words, on top of the cosine
_RANK = 0.3  # and of the search's own order, which is sound where the words match well
_FACT, _FACT_BY_WORDS = 0.06, 0.12  # a fact is short, and was saved to be used
_CHANCE = 0.085  # how much closer the best chance match comes with ten times the notes
_LENGTH = 0.12  # and in a note with ten times the passages
_FEW = 100  # notes
_ABOUT_ME, _ABOUT_MINE = 0.11, 0.15
_SPECIFIC = 2.0  # a message whose words narrow the notes down less than this counts less
_BESIDE_THE_BEST = 0.35  # the least share of the best line's confidence
_WITHOUT_VECTORS = 0.5  # the cosine that a line with all of the words is taken to have
_AT_LEAST = 0.2  # and at least has with vectors, which can miss a name altogether
_UNSPACED = 1.7  # in Chinese, half of the pairs of characters straddle two words
_LONGEST_LINE = 500  # bytes, and about half of the room. Of a longer one, a sentence comes.

_ME = re.compile(
    r"\b(?:i|we|(?:for|to|with|of|about) (?:me|us)|ich|wir|je|nous|yo|ik|я|мы)\b|[我私僕]", re.I
)
_ANYONE = re.compile(r"\bhow (?:do|can|should|would) (?:i|we)\b", re.I)  # often just "how to"
_MINE = re.compile(r"\b(?:my|mine|our|mein\w*|unser\w*|mon|mes|notre|mis|mijn|мо[йяеи])\b", re.I)


@dataclass(frozen=True)
class Line:
    """A line of a passage, or a sentence of a long line."""

    hit: Hit
    start: int  # in the hit's text
    end: int
    confidence: float

    @property
    def text(self) -> str:
        return self.hit.text[self.start : self.end]


def likely_lines(query: str, results: Results, are_facts: bool, room: int) -> list[Line]:
    """Those that are worth a model's attention, the surest first. `room` is in tokens."""
    hits = results.hits
    best_score = max((hit.score for hit in hits), default=0)
    trust = max((s.coverage for hit in hits for s in hit.sentences), default=0) ** 2
    vagueness = 1 - min(results.specificity / _SPECIFIC, 1)
    prior = _prior(query)
    # For a question about the person, a few stray lines cost less than a missed one.
    chance = _CHANCE * math.log10(max(results.searched, _FEW) / _FEW) * (1 - 2 * prior)
    best: dict[tuple[int, int, int], float] = {}
    for at, hit in enumerate(hits):
        length = _LENGTH * math.log10(hit.passages) * (not are_facts)
        for sentence, closeness in _closeness(hit):
            if closeness is None:
                evidence = _by_words_alone(query, hit, sentence) + _FACT_BY_WORDS * are_facts
                context = 0.0
            else:
                evidence, context = closeness + _FACT * are_facts, prior - chance - length
            evidence += _WORDS * sentence.coverage**2 - _RANK * trust * (best_score - hit.score)
            key = at, *_line_around(hit.text, sentence, min(_LONGEST_LINE, 2 * room))
            best[key] = max(best.get(key, 0), evidence * (1 - vagueness / 2) + context)
    lines = (Line(hits[at], start, end, found) for (at, start, end), found in best.items())
    return list(_above_the_bar(sorted(lines, key=lambda x: -x.confidence), are_facts))


def _above_the_bar(lines: list[Line], are_facts: bool) -> Iterator[Line]:
    spent = 0
    for line in lines:
        best = lines[0].confidence
        rising = POSSIBLE + (LIKELY - POSSIBLE) * min(spent / _RISES_OVER, 1)
        bar = LIKELY if are_facts else rising - max(best - _ON_TOPIC, 0) / 2
        if line.confidence < max(bar, _BESIDE_THE_BEST * best):
            return
        spent += len(line.text.encode())
        yield line


def _prior(query: str) -> float:
    """Whoever speaks of themselves more likely asks about their own life."""
    if _MINE.search(query):
        return _ABOUT_MINE
    return _ABOUT_ME * bool(_ME.search(query)) / (2 if _ANYONE.search(query) else 1)


def _closeness(hit: Hit) -> Iterator[tuple[Sentence, float | None]]:
    """The nearest sentence is as close as its passage, and the others fall behind it."""
    nearest = max((sentence.similarity or 0 for sentence in hit.sentences), default=0)
    for sentence in hit.sentences:
        if sentence.similarity is None or hit.similarity is None:
            yield sentence, None
        else:
            closeness = hit.similarity - (nearest - sentence.similarity)
            yield sentence, max(closeness, _AT_LEAST * sentence.coverage**2)


def _by_words_alone(query: str, hit: Hit, sentence: Sentence) -> float:
    wanted = key_stems(query)
    held = wanted & key_stems(f"{hit.title} {hit.text[sentence.start : sentence.end]}")
    share = (2 * sentence.coverage + hit.coverage) / 3
    if len(held) > 1:
        # In a small vault, one word that no note holds outweighs all those that many do.
        share = max(share, (share + len(held) / len(wanted)) / 2)
        share *= _UNSPACED if UNSPACED_RUN.search(query) else 1
    return _WITHOUT_VECTORS * min(share, 1)


def _line_around(text: str, sentence: Sentence, longest: int) -> tuple[int, int]:
    start, end = text.rfind("\n", 0, sentence.start) + 1, (text + "\n").find("\n", sentence.end)
    is_short = len(text[start:end].encode()) <= longest
    return whole_sentences(text, start, end) if is_short else (sentence.start, sentence.end)
