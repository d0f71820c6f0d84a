"""Extra index terms for a text: its stems in other languages, and the parts of identifiers.

Every word is indexed by its English stem. A passage in another language is also indexed by its
stems in that language. Each is tagged with the language, so that a stem of one language never
matches a word of another. A wrong guess at the language therefore loses no match.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from vaultos.index.text import HANGUL, analyzer, fold

PART = "part"  # the tag, in place of a language, of a part of an identifier
KOREAN = "korean"  # only its words of one syllable, which no pair of characters finds

_LATIN = {
    "da": "danish",
    "de": "german",
    "es": "spanish",
    "fi": "finnish",
    "fr": "french",
    "hu": "hungarian",
    "it": "italian",
    "nl": "dutch",
    "no": "norwegian",
    "pt": "portuguese",
    "ro": "romanian",
    "sv": "swedish",
    "tr": "turkish",
}
_SCRIPTS = {
    "arabic": re.compile("[\u0620-\u06d3]+"),
    "greek": re.compile("[\u0370-\u03ff]{3,}"),  # a letter alone is mathematics
    "russian": re.compile("[\u0400-\u04ff]+"),
    "tamil": re.compile("[\u0b80-\u0bff]+"),
}
LANGUAGES = (*_LATIN.values(), *_SCRIPTS, KOREAN)
COMPOUNDING = ("danish", "dutch", "finnish", "german", "hungarian", "norwegian", "swedish")
_WITHOUT_STOP_WORDS = ("arabic", "greek", KOREAN, "romanian", "tamil", "turkish")  # in tantivy
# The detector knows these too, or it would take them for the nearest that has a stemmer.
_OTHERS = ("en", "cs", "hr", "ja", "ko", "pl", "ru", "vi", "zh")

_MIN_SCORE = 0.5
_MARGIN = 0.15  # a language must lead English by this, and be this close to the best
_OF_A_SCRIPT = re.compile("[\u0370-\u04ff\u0620-\u06d3\u0b80-\u0bff\u1f00-\u1fff]")
_OF_KOREAN = re.compile(f"[{HANGUL}\u1100-\u11ff]")
# A syllable, alone or before a particle or an ending. Some of those follow only a consonant.
_KOREAN_WORD = re.compile(
    rf"(?<![{HANGUL}0-9A-Za-z])([{HANGUL}])"
    r"(?:(은|이|을|과|으로|이나|이랑|다|고|는다|어요|아요|습니다|[었았]\w+)|(가|를|와|랑)"
    r"|(?:는|로|의|도|만|에|에서|에게|까지|부터|처럼|보다|들|입니다)[은는이을도]?)?"
    rf"(?![{HANGUL}])"
)
_ACCENT = re.compile("[\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u021b\u0300-\u036f]")
_WORD = re.compile(r"[\w\u0300-\u036f]+")
# Names that are stop words but for their capitals. Nearly every note holds "will" and "it".
NAME = re.compile(r"(?:Will|IT|US|WHO)\b")
_ADDRESS = re.compile(r"https?://\S+")
_JOINT = re.compile(
    r"[A-Z0-9](?:(?<=[a-z].)|(?<=[A-Z][A-Z])[a-z]{2}|(?<=[A-Z]{3}\d)|(?<=\d)[a-z]{3})"
)
_IDENTIFIER = re.compile(r"[A-Za-z0-9]{5,}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_MAX_IDENTIFIER_LENGTH = 60


def extra_terms(text: str, context: str = "") -> str:
    """The text's tagged terms, joined by spaces. `context` helps to detect a name's language."""
    if "://" in text:
        text = _ADDRESS.sub(" ", text)
    terms = [term for word in (*_identifiers(text), *_names(text)) for term in part_terms(word)]
    latin, languages = text, detect(f"{text} {context}" if context else text)
    if not text.isascii():
        if not languages and _ACCENT.search(text):  # a foreign word in an English sentence
            latin = " ".join(filter(_ACCENT.search, _WORD.findall(text)))
            languages = detect(latin)
        if _OF_A_SCRIPT.search(text):
            folded = fold(text)
            for language, script in _SCRIPTS.items():
                terms += tagged_stems(" ".join(script.findall(folded)), language)
        if _OF_KOREAN.search(text):
            terms += tagged_stems(text, KOREAN)
    for language in languages:
        terms += tagged_stems(latin, language)
    return " ".join(terms)


def tagged_stems(text: str, language: str) -> list[str]:
    if language == KOREAN:
        found = korean_words(text)
    elif language == "tamil":
        # The stemmer leaves the plural's ங் on a short noun, where the singular has ம்.
        found = [re.sub("ங்$", "ம்", stem) for stem in analyzer(language, True).analyze(fold(text))]
    elif language in _SCRIPTS:
        found = analyzer(language).analyze(fold(text))
    else:
        # These stemmers need the accents, which are dropped afterwards.
        text = unicodedata.normalize("NFKC", text)
        text = text.replace("I", "ı").replace("İ", "i") if language == "turkish" else text
        found = fold(" ".join(analyzer(language).analyze(text.lower()))).split()
    return [tagged(stem, language) for stem in found]


def korean_words(text: str) -> list[str]:
    """The words of one syllable: the 집 of 집에서, but not that of 편집, nor the 사 of 사과."""
    found = _KOREAN_WORD.findall(unicodedata.normalize("NFC", text))
    return [
        syllable
        for syllable, after_consonant, after_vowel in found
        # Every 28th syllable of the block ends in a vowel.
        if not (after_vowel if (ord(syllable) - ord("가")) % 28 else after_consonant)
    ]


def is_own_script(language: str) -> bool:
    """Whether the language has its own script, so that no word of it looks English."""
    return language not in _LATIN.values()


def part_terms(word: str) -> list[str]:
    """The tagged parts of an identifier: for `myFancyVariable`, "fancy" and "variable".

    A word that matches `NAME` is its own only part.
    """
    if NAME.fullmatch(word):
        return [tagged(word.lower(), PART)]
    if len(word) > _MAX_IDENTIFIER_LENGTH or len(pieces := _PIECE.findall(word)) < 2:
        return []
    telling = " ".join(piece for piece in pieces if len(piece) > 2).lower()
    return [tagged(stem, PART) for stem in analyzer("english").analyze(telling)]


def tagged(stem: str, language: str) -> str:
    """The stem with its language tag: one token that no real word equals or stemmer changes."""
    return f"{tag_of(language)}{stem}0"


def tag_of(language: str) -> str:
    return f"0{language[:3]}0"


def untagged(term: str) -> str:
    return term[5:-1]


def foreign_stop_words(words: list[str], languages: Iterable[str]) -> set[str]:
    """Those of these lower-case words that are stop words in the language that has most of them."""
    text, listed = " ".join(words), (x for x in languages if x not in _WITHOUT_STOP_WORDS)
    found = (set(words) - set(_without_stop_words(language).analyze(text)) for language in listed)
    return max(found, key=len, default=set())


def _names(text: str) -> list[str]:
    """The words that match `NAME`. A leading word boundary would make it three times slower."""
    return [x[0] for x in NAME.finditer(text) if not text[x.start() - 1 : x.start()].isalnum()]


def _identifiers(text: str) -> list[str]:
    return list(filter(_JOINT.search, _IDENTIFIER.findall(text))) if _JOINT.search(text) else []


def detect(text: str) -> list[str]:
    """The Latin-script languages, other than English, that the text may be written in."""
    if not (detector := _detector()):
        return _detect_by_stop_words(text)
    scores = detector.detect_details(text.replace("\0", " ")).scores
    best = max(scores.values(), default=0)
    least = max(_MIN_SCORE, best - _MARGIN, scores.get("en", 0) + _MARGIN)
    return [_LATIN[code] for code, score in scores.items() if score >= least and code in _LATIN]


def _detect_by_stop_words(text: str) -> list[str]:
    words = _WORD.findall(text[:1000].lower())
    counts = {x: len(foreign_stop_words(words, [x])) for x in ("english", *_LATIN.values())}
    best = max(counts.values())
    return [] if counts["english"] == best else [x for x, n in counts.items() if n == best]


@cache
def _detector() -> Any:
    """The language detector, or None on platforms for which the library has no wheel."""
    try:
        import eldc
    except ImportError:
        return None
    eldc.init()
    detector = eldc.instance()
    detector.set_languages([*_LATIN, *_OTHERS])
    detector.set_scores(4)
    return detector


@cache
def _without_stop_words(language: str) -> TextAnalyzer:
    return TextAnalyzerBuilder(Tokenizer.whitespace()).filter(Filter.stopword(language)).build()
