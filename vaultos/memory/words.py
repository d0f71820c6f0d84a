"""Compares short texts by their words, or by hashes of their words."""

import hashlib
import re
import unicodedata
from functools import cache, lru_cache
from operator import add

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from vaultos.index.text import STOP_WORDS, UNSPACED_RUN, stems, words

# A model writes "the person" or "the user" where the person said "I".
_IGNORED_WORDS = STOP_WORDS | {"person", "user"}
_SENTENCE_END = re.compile(r"(?<=[.!?])(?=\s)|(?<=[。！？\n])")
_QUOTES = str.maketrans("‘’“”", "''\"\"")

_UNSPACED = re.compile(
    "[\u0e01-\u0e4e\u0e81-\u0ece\u3005\u3007\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u4dbf"
    "\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U000323af]+"
)
_DIACRITICS = re.compile(
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u064b-\u0652\ufe00-\ufe0f\ud800-\udfff]+"
)
_PLAIN = str.maketrans("øłđðı", "olddi") | str.maketrans({"æ": "ae", "œ": "oe", "þ": "th"})
_SYMBOL_WORD = re.compile(r"(?<=\b[a-z])\+\+|(?<=\b[a-gjq])#(?![^\W\d])")
_EMOJI = re.compile("[\u2600-\u27bf\U0001f300-\U0001faff]")
_LEFT_OUT = """
    a about am an and any are as at be been being but by can could d did do does doing for from
    had has have having he her hers him his how i if in into is it its ll m me my of on or our
    ours re s she should so some such t than that the their theirs them then there these they
    this those to us ve was we were what when where which while who whom whose why will with
    would you your yours person user 什么 怎么 多少 哪个 哪些 哪里 如何 为什
"""
_NOT_HASHED = frozenset(_LEFT_OUT.split())


def key_stems(text: str) -> set[str]:
    """The stems that carry a text's meaning. In Chinese, those are pairs of characters."""
    pairs = zip(words(text), stems(text), strict=True)
    return {
        stem
        for word, stem in pairs
        if word not in _IGNORED_WORDS and (len(word) > 1 or not UNSPACED_RUN.match(word))
    }


def normalised(text: str) -> str:
    """The text without differences of case, spacing, quote marks and a final full stop."""
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_QUOTES)
    return " ".join(plain.split()).rstrip(".!。 ")


def sentences(text: str) -> list[str]:
    """Split the text into sentences, keeping every character."""
    return list(filter(None, _SENTENCE_END.split(text)))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]


@lru_cache(maxsize=20_000)
def word_digests(text: str) -> frozenset[str]:
    """The hashes by which the ledger knows a fact's words.

    Ledgers store them, so this way of splitting text is part of the vault's format. It must not
    follow the index's, which is free to change.
    """
    text = _DIACRITICS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_PLAIN)
    text = unicodedata.normalize("NFC", text)
    text = _SYMBOL_WORD.sub(lambda found: "sharp " if found[0] == "#" else "plusplus ", text)
    text = _EMOJI.sub(lambda found: f" u{ord(found[0]):x}u ", text)
    text = _UNSPACED.sub(lambda run: f" {' '.join(map(add, run[0], run[0][1:]))} ", text)
    pairs = zip(_analyzer(False).analyze(text), _analyzer(True).analyze(text), strict=True)
    return frozenset(
        digest(stem)[:8]
        for word, stem in pairs
        if word not in _NOT_HASHED and (len(word) > 1 or not _UNSPACED.match(word))
    )


@cache
def _analyzer(stemmed: bool) -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.remove_long(80))
    return (builder.filter(Filter.stemmer("english")) if stemmed else builder).build()
