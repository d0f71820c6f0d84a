"""Fuse the evidence into one order. docs/ranking.md gives the reasons and the figures."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from vaultos.index.terms import Terms

NOTE = 0.5  # of the keyword score; the rest is the best passage's
MEANING, MOST_MEANING = 0.44, 0.95  # the vectors' weight, when the words match well and poorly
POOR_MATCH, GOOD_MATCH = 0.7, 1.0
FURTHER_WORD = 0.15  # what each word after the first adds to a match
UNFAMILIAR_WORD = 0.4  # and a name or a code, which vectors hardly tell from another
SHORT = 3  # words
SURPRISE = 0.15
SENTENCE = 0.5  # of a passage's closeness is its nearest sentence's
LENGTH = 0.04  # how much closer a note with ten times the passages comes by chance
BOILERPLATE = 0.6  # of its scores is left to a passage that a template wrote
LINK_TEXT = 0.6
NAME = 0.5
DATE = 0.5
DATE_ALONE = 0.1  # for a note of the right day that shares nothing else with the question
TIME_ALONE = 1.0  # for a note of the right day, when the question asks for nothing else

_NEIGHBOURS = 3


class Closeness(NamedTuple):
    """A passage's cosines with the question."""

    whole: float
    sentences: list[float]  # empty if it has only one, or they were not looked at

    @property
    def value(self) -> float:
        return (1 - SENTENCE) * self.whole + SENTENCE * max(self.sentences, default=self.whole)


@dataclass
class Candidate:
    id: int
    note: float = 0.0  # BM25
    passages: dict[int, float] = field(default_factory=dict)  # BM25, by passage number
    closeness: dict[int, Closeness] = field(default_factory=dict)
    held: set[str] = field(default_factory=set)  # the question's words in it, once it is a hit
    awaits_vectors: bool = False
    link_text: float = 0.0  # the share of the question in the text of a link to it
    is_named: bool = False  # the question is its name, title or alias
    timely: float = 0.0
    is_of_the_time: bool = False  # the question names nothing but a time, and this is of it
    score: float = 0.0
    passage_scores: dict[int, float] = field(default_factory=dict)

    def discount(self, number: int) -> None:
        """That passage is boilerplate."""
        if number in self.passages:
            self.passages[number] *= BOILERPLATE
        if close := self.closeness.get(number):
            sentences = [BOILERPLATE * cosine for cosine in close.sentences]
            self.closeness[number] = Closeness(BOILERPLATE * close.whole, sentences)


def nearest(closeness: Mapping[int, Closeness]) -> float:
    return max(close.value for close in closeness.values())


def match_of(held: set[str], terms: Terms, unfamiliar: set[str]) -> float:
    """How good a match a passage with these of the question's words is. From 1 up it is sure."""
    if not held:
        return 0.0
    most_of_it = terms.share(held) + FURTHER_WORD * (len(held) - 1)
    # Of a long question, a few rare words together are no accident either.
    return max(
        most_of_it + UNFAMILIAR_WORD * bool(held & unfamiliar), SURPRISE * terms.surprise(held)
    )


def weight_of_meaning(best_match: float, terms: Terms, unfamiliar: set[str]) -> float:
    """Where no passage matches well, the best BM25 is that of a stray word."""
    trust = min(1, max(0, (best_match - POOR_MATCH) / (GOOD_MATCH - POOR_MATCH)))
    weight = MOST_MEANING + trust * (MEANING - MOST_MEANING)
    # Of a short question about a name or a code, the vectors speak for the other words alone.
    return weight * (1 - terms.share(unfamiliar)) if len(terms.rarity) <= SHORT else weight


def fuse(candidates: Collection[Candidate], meaning: float) -> None:
    """Set each one's score and passage scores. `meaning` is the weight of the vectors."""
    cosines = {c.id: {n: close.value for n, close in c.closeness.items()} for c in candidates}
    best_note = max((c.note for c in candidates), default=0) or 1
    best_passage = max((s for c in candidates for s in c.passages.values()), default=0) or 1
    best_cosine = max([0.01, *(s for each in cosines.values() for s in each.values())])
    keyword, close = {}, {}
    for c in candidates:
        passage = max(c.passages.values(), default=0)
        keyword[c.id] = NOTE * c.note / best_note + (1 - NOTE) * passage / best_passage
        if cosines[c.id]:
            chance = LENGTH * math.log10(len(cosines[c.id]))
            close[c.id] = max(0, max(cosines[c.id].values()) - chance) / best_cosine
    for c in candidates:
        closeness = close.get(c.id, 0.0)
        if c.awaits_vectors and meaning:
            closeness = max(closeness, _likely_closeness(keyword[c.id], keyword, close))
        c.score = (1 - meaning) * keyword[c.id] + meaning * closeness
        c.score += LINK_TEXT * c.link_text**2 + NAME * c.is_named
        c.score += c.timely * (DATE * c.score + DATE_ALONE) + TIME_ALONE * c.is_of_the_time
        c.passage_scores = {
            number: (1 - meaning) * c.passages.get(number, 0) / best_passage
            + meaning * cosines[c.id].get(number, closeness * best_cosine * 0.5) / best_cosine
            for number in c.passages.keys() | cosines[c.id].keys()
        }


def falling(candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """In the same order, with no score above the one before it."""
    most = float("inf")
    for candidate in candidates:
        most = candidate.score = min(most, candidate.score)
        yield candidate


def _likely_closeness(own: float, keyword: dict[int, float], close: dict[int, float]) -> float:
    """A note without vectors is taken to be as close as those that match the words as well."""
    alike = sorted(close, key=lambda id: abs(keyword[id] - own))[:_NEIGHBOURS]
    return max(own, fmean(close[id] for id in alike)) if alike and own else own
