"""Picks the part of a passage that best shows why it was found, and the words to highlight."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from functools import lru_cache

from vaultos.index.text import UNSPACED_CHARACTER, WORD, stems

LENGTH = 220
_LEAD = 50
_SYMBOL_WORD = r"\b[A-Za-z](?:\+\+|#(?!\w))"
_OTHER_LETTER = re.compile("[^\x00-\x7f\u2010-\u2027]")
_WORD = re.compile(
    rf"{_SYMBOL_WORD}|[A-Za-z0-9]++(?![^\x00-\x7f])"
    rf"|(?P<character>{UNSPACED_CHARACTER.pattern})|{WORD.pattern}|[^\x00-\x7f]"
)
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WEB_LINK = re.compile(r"!?\[([^\[\]]*+)\]\(https?://[^\s()]*+\)")
_MARKUP = re.compile(r"^[ \t>]*+(?:[-*+] (?!\[.\]))?|(?<=\])\(https?://[^\s()]*+\)", re.M)
# Only in pairs, and around words: `2**8` and `a == b` hold none.
_EMPHASIS = re.compile(
    r"`[^`\n]++`|(?<![A-Za-z0-9)])(\*\*|==)(?![\s*=])(.{1,500}?)(?<!\s)\1(?![0-9])"
)


def whole_line(text: str, wanted: Collection[str]) -> tuple[str, list[tuple[int, int]]]:
    """The text unchanged, and the offsets of the wanted stems in it."""
    return text, [(start, end) for start, end, _ in _matches(text, wanted)]


def snippet(text: str, wanted: Collection[str]) -> tuple[str, list[tuple[int, int]]]:
    """A one-line excerpt without markup, and the offsets of the wanted stems in it."""
    text = _MARKUP.sub("", _WEB_LINK.sub(r"\1", text) if "](http" in text else text)
    if "**" in text or "==" in text:
        text = _EMPHASIS.sub(lambda found: found[2] or found[0], text)
    text = " ".join((text if text.isprintable() else _CONTROL.sub(" ", text)).split())
    matches = _matches(text, wanted)
    starts, ends = [match[0] for match in matches], [match[1] for match in matches]

    def variety(at: int) -> int:
        window = matches[bisect_left(starts, at) : bisect_right(ends, at + LENGTH - _LEAD)]
        return len({stem for _, _, stem in window})

    anchor = max(starts, key=variety, default=0)
    first = max(0, min(anchor - _LEAD, len(text) - LENGTH))
    if first and (space := text.find(" ", first - 1, anchor)) >= 0:
        first = space + 1
    last = first + LENGTH
    if last < len(text) and (space := text.rfind(" ", last - 30, last + 1)) >= 0:
        last = space
    opening, shift = ("…", first - 1) if first else ("", 0)
    highlights: list[tuple[int, int]] = []
    for start, end, _ in matches:
        if first <= start and end <= last:
            joins = highlights and start - shift <= highlights[-1][1]
            highlights.append((highlights.pop()[0] if joins else start - shift, end - shift))
    return opening + text[first:last] + "…" * (last < len(text)), highlights


def _matches(text: str, wanted: Collection[str]) -> list[tuple[int, int, str]]:
    found = []
    pattern = _WORD if _OTHER_LETTER.search(text) else _beginning_like(frozenset(wanted))
    for word in pattern.finditer(text) if wanted else ():
        following = word.lastgroup and UNSPACED_CHARACTER.match(text, word.end())
        if following and (pair := _stem(word[0]) + _stem(following[0])) in wanted:
            found.append((word.start(), following.end(), pair))
        elif (stem := _stem(word[0])) in wanted:
            found.append((*word.span(), stem))
    return found


@lru_cache(maxsize=4)
def _beginning_like(wanted: frozenset[str]) -> re.Pattern[str]:
    """A pattern for words that start like these stems. It spares stemming most English words."""
    starts = "|".join({re.escape(stem[: 3 if len(stem) > 3 else 1]) for stem in wanted})
    return re.compile(rf"{_SYMBOL_WORD}|(?<![a-z0-9])(?:{starts})[a-z0-9]*", re.I | re.A)


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    return "".join(stems(word)[:1])
