"""Folds and tokenizes text into index terms. Notes and queries both pass through `spaced`.

An "unspaced run" is a stretch of a script written without spaces, such as Chinese or Thai.
"""

import re
import unicodedata
from array import array
from functools import cache, lru_cache
from operator import add

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

# Thai, Lao, Burmese and Khmer, where a letter and its marks make one character.
_CLUSTERED = "\u0e01-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3"
HIRAGANA, KATAKANA, HANGUL = "\u3041-\u3096", "\u30a1-\u30fa\u30fc", "\uac00-\ud7a3"
HAN = "\u3005\u3007\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
# Scripts written without spaces, and Hangul for its attached particles.
UNSPACED = f"{_CLUSTERED}{HIRAGANA}{KATAKANA}{HANGUL}{HAN}"
UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
_AROUND_RUNS = re.compile(f"([{UNSPACED}]+)")
# No word ends after a vowel that is written before its consonant, or begins with one written after.
_CLUSTER = (
    f"[\u0e40-\u0e44\u0ec0-\u0ec4]?[{UNSPACED}]"
    "[\u0e30-\u0e3a\u0e47-\u0e4e\u0eb0-\u0ebc\u0ec8-\u0ece\u102b-\u103e\u17b4-\u17d3]*"
)
_CLUSTERS = re.compile(_CLUSTER)

# Accents, and the vowel points of Hebrew, Arabic and Syriac. People mostly type without them.
_OPTIONAL_MARK = (
    "\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a\u0640"
    "\u064b-\u065f\u0670\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed\u0730-\u074a\u1ab0-\u1aff"
    "\u1dc0-\u1dff\u200d\u2060\u20d0-\u20ff\ufe00-\ufe0f\ufe20-\ufe2f\ud800-\udfff"
)
_PLAIN_FORMS = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"}
_PLAIN_FORMS |= {"ٱ": "ا", "ى": "ي", "ی": "ي", "ک": "ك"}
_TO_FOLD = re.compile(
    f"[{_OPTIONAL_MARK}{''.join(_PLAIN_FORMS)}\u200c]"
    "(?<![а-джзи-я\u0456][\u0306\u0308])(?<![гк]\u0301)"  # й, ї and ќ are letters; ё is not
    "(?<![^\u0900-\u0dff]\u200c)"  # a non-joiner parts words, except in Indic scripts
)
# The blocks whose marks spell the word, as the Indic virama and Thai tones do, less punctuation.
_SPELLING = (
    "\u07a6-\u07f3\u0900-\u0963\u0971-\u0df3\u0e01-\u0e4e\u0e81-\u0ece\u0f40-\u0fbc\u1000-\u103f"
    "\u1050-\u109d\u135d-\u135f\u1700-\u17d3\u1820-\u1a9f\u1b00-\u1c37\ua800-\uabff"
    "\U00011000-\U00011fff"
)
_SPELLING_MARK = re.compile(f"[{_SPELLING}]")

# These two are for text that is not yet folded, which has jamo, half-width kana and loose dakuten.
_JAMO, _NARROW_KANA, _RARE_HAN = "\u1100-\u11ff", "\uff66-\uff9f", "\u2f00-\u2fd5\uf900-\ufaff"
WORD = re.compile(
    rf"(?:[^\W_{UNSPACED}{_JAMO}{_NARROW_KANA}{_RARE_HAN}]"
    rf"|[{_OPTIONAL_MARK}{_SPELLING}](?<![{_CLUSTERED}])|(?<=[\u0900-\u0dff])\u200c)+"
)
UNSPACED_CHARACTER = re.compile(
    f"(?:{_CLUSTER}|[\u1100-\u115f][\u1160-\u11ff]*|[{_NARROW_KANA}{_RARE_HAN}])"
    "[\u3099\u309a\uff9e\uff9f\ufe00-\ufe0f]*"
)
# tantivy's simple tokenizer is several times faster than its regex one, but drops all symbols.
# So those that make a word (C++, F#, an emoji) are first spelled in letters and digits.
_SYMBOL_WORD = re.compile(r"(?:\+\+|#)(?:(?<=\b[a-zA-Z]\+\+)|(?<=\b[a-gjqA-GJQ]#)(?![^\W\d]))")
_EMOJI = re.compile("[\u2600-\u27bf\U0001f300-\U0001faff]")
_MAX_WORD_BYTES = 128

_STOP_WORDS = """
    a about am an and any are as at be been being but by can could d did do does doing for from
    had has have having he her hers him his how i if in into is it its ll m me my of on or our
    ours re s she should so some such t than that the their theirs them then there these they
    this those to us ve was we were what when where which while who whom whose why will with
    would you your yours
    的 了 是 在 和 吗 呢 什 么 哪 谁 什么 怎么 多少 哪个 哪些 哪里 如何 为什
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())


def fold(text: str) -> str:
    """The text without case, optional accents or differences of width."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text.replace("™", " ")).casefold()
    bare = _TO_FOLD.sub(lambda found: _PLAIN_FORMS.get(found[0], ""), decomposed)
    return unicodedata.normalize("NFC", bare)


def spaced(text: str) -> str:
    """The folded text, with each unspaced run split into its characters and adjacent pairs."""
    return with_runs_spaced(folded_with_symbols(text))


def folded_with_symbols(text: str) -> str:
    """The folded text, with symbols that are part of a word (C++, emoji) spelled in letters."""
    text = fold(text)
    if "++" in text or "#" in text:
        text = _SYMBOL_WORD.sub(lambda found: "sharp " if found[0] == "#" else "plusplus ", text)
    return text if text.isascii() else _EMOJI.sub(lambda found: f" u{ord(found[0]):x}u ", text)


def with_runs_spaced(folded: str) -> str:
    if folded.isascii():
        return folded
    parts = _AROUND_RUNS.split(folded)
    parts[1::2] = _spaced_runs(parts[1::2])
    return "".join(parts)


def words(text: str) -> list[str]:
    text = spaced(text)
    return analyzer("", has_spelling_marks(text)).analyze(text)


def stems(text: str) -> list[str]:
    """The English stem of each of `words`. The module `languages` stems other languages."""
    text = spaced(text)
    return analyzer("english", has_spelling_marks(text)).analyze(text)


def characters(run: str) -> list[str]:
    """The characters of an unspaced run, each with its combining marks."""
    return list(run) if run > "\u3000" else _CLUSTERS.findall(run)


def has_spelling_marks(text: str) -> bool:
    """Whether it needs the slower tokenizer, since the simple one cuts words at such marks."""
    return not text.isascii() and bool(_SPELLING_MARK.search(text))


@cache
def analyzer(stemmer: str, keeps_marks: bool = False) -> TextAnalyzer:
    """A tantivy analyzer. `stemmer` is a language, or empty for no stemming."""
    tokenizer = (
        Tokenizer.regex(r"[\p{Alphabetic}\p{M}\p{N}]+") if keeps_marks else Tokenizer.simple()
    )
    builder = TextAnalyzerBuilder(tokenizer).filter(Filter.remove_long(_MAX_WORD_BYTES))
    return (builder.filter(Filter.stemmer(stemmer)) if stemmer else builder).build()


def _spaced_runs(runs: list[str]) -> list[str]:
    """`_characters_and_pairs` of each run, done quickly on arrays of code points."""
    if not runs or min(runs) < "\u3000":  # there, a character can have several code points
        return list(map(_characters_and_pairs, runs))
    points = array("I", "\n".join(["", *runs, ""]).encode("utf-32-le"))
    terms = array("I", " ".encode("utf-32-le")) * (5 * len(points))
    terms[0::5] = terms[2::5] = points
    terms[3:-5:5] = points[1:]
    # The runs "ab" and "c" are now "| |a a ab b b| | |c c c| | |", with a line end for each bar.
    return [part[1:-1] for part in str(terms, "utf-32-le").split("\n")[2:-2:3]]


@lru_cache(maxsize=2048)
def _characters_and_pairs(run: str) -> str:
    # Interleaved, so that any part of a run is a phrase of the whole.
    singles = characters(run)
    terms = [""] * (2 * len(singles) - 1)
    terms[::2] = singles
    terms[1::2] = map(add, singles, singles[1:])
    return f" {' '.join(terms)} "
