"""What Dataview's functions do to texts, which JavaScript measures in UTF-16 units."""

import re
import time
from collections.abc import Callable
from typing import Any

from vaultos.encoding import well_formed
from vaultos.vault.dataview.pages import Pages
from vaultos.vault.engine import limits
from vaultos.vault.engine.limits import BadPattern, Pattern, QueryError, WrongValue

_MOST_PATTERNS = 1000  # that are kept compiled
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_MARKUP = [
    (re.compile(r"!?\[\[(?:[^\[\]|]*\|)?([^\[\]]*)\]\]"), r"\1"),
    (re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)"), r"\1"),
    (re.compile(r"<[^<>]*>"), ""),
    (re.compile(r"^ {0,3}(?:#{1,6} +|> ?|[-*+] +|[0-9]{1,9}\. +)", re.MULTILINE), ""),
    (re.compile(r"(\*{1,3}|~~|`)(?=\S)([^*~`\n]+)\1"), r"\2"),
    (re.compile(r"(?<!\w)(_{1,3})(?=\S)([^_\n]+)\1(?!\w)"), r"\2"),
]


def units(text: str) -> str:
    """The text with one character for each UTF-16 unit, so that most emoji are two."""

    def halves(found: re.Match[str]) -> str:
        high, low = divmod(ord(found[0]) - 0x10000, 0x400)
        return chr(0xD800 + high) + chr(0xDC00 + low)

    return text if text.isascii() else _ASTRAL.sub(halves, text)


def substring(text: str, start: float, end: float = limits.MAX_KEPT_SIZE) -> str:
    first, last = sorted(max(0, int(each)) for each in (start, end))
    return well_formed(units(text)[first:last])


def truncate(text: str, length: float, suffix: str = "...") -> str:
    room = length - len(units(suffix))
    return substring(text, 0, room) + suffix if len(units(text)) > room else text


def padding(text: str, length: float, filler: str = " ") -> str:
    """What must be added to the text to give it this length."""
    limits.check_size(length)
    missing, filler = max(0, int(length) - len(units(text))), units(filler)
    return well_formed((filler * (missing // len(filler) + 1))[:missing]) if filler else ""


def replace(text: str, old: str, new: str) -> str:
    limits.check_size(text.count(old) * len(new))
    return text.replace(old, new) if old else new.join(text)


def has_word(text: str, word: str) -> bool:
    edge = r"(?a:\b)"
    return bool(re.search(edge + re.escape(word) + edge, text, re.IGNORECASE))


def without_markup(text: str) -> str:
    for pattern, kept in _MARKUP:
        text = pattern.sub(kept, text)
    return text


def hashed(text: str, seed: float = 0) -> float:
    """The cyrb53 hash, so that a query's shuffled order is the one that its owner sees."""
    mask = 0xFFFFFFFF
    low, high = 0xDEADBEEF ^ (int(seed) & mask), 0x41C6CE57 ^ (int(seed) & mask)
    for code in map(ord, units(text)):
        low, high = (low ^ code) * 2654435761 & mask, (high ^ code) * 1597334677 & mask
    low = ((low ^ low >> 16) * 2246822507 ^ (high ^ high >> 13) * 3266489909) & mask
    high = ((high ^ high >> 16) * 2246822507 ^ (low ^ low >> 13) * 3266489909) & mask
    return float((high & 0x1FFFFF) << 32 | low)


def with_pattern(pages: Pages, source: str, use: Callable[[Pattern], Any]) -> Any:
    """Use a regular expression, within the time that all those of one query may take."""
    started = time.thread_time()
    if source not in pages.patterns:
        if len(pages.patterns) >= _MOST_PATTERNS:
            pages.patterns.clear()
        try:
            pages.patterns[source] = Pattern(source, "g", ascii_classes=True)
        except BadPattern as error:
            raise WrongValue(str(error)) from error
    result = use(pages.patterns[source])
    pages.regex_seconds += time.thread_time() - started
    if pages.regex_seconds > (most := limits.MAX_REGEX_SECONDS):
        raise QueryError(f"its regular expressions take more than {most} seconds. Simplify them")
    return result


def anchored(source: str) -> str:
    return source if source.startswith("^") or source.endswith("$") else f"^{source}$"


def split(pattern: Pattern, text: str) -> list[str]:
    """The parts between the matches, with their groups. An empty match at an edge is ignored."""
    if not text:
        return [] if pattern.matches("") else [""]
    parts, at = [], 0
    for found in pattern.find_all(text):
        if found.end() > at and found.start() < len(text):
            parts += [text[at : found.start()], *found.groups("")]
            at = found.end()
    return [*parts, text[at:]]
