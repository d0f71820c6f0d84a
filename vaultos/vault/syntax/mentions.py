"""Finds where running text names a note without linking to it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

import regex

from vaultos.vault.syntax.note import Note

# Scripts without spaces between words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_IS_UNSPACED = regex.compile(f"[{_UNSPACED}]")
_SPACED_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]"
_KATAKANA, _HAN = r"[\p{Katakana}ー]", r"\p{Han}"
# snake_case, a/path, example.com, me@home and don't are each one word. Tea's is two.
_STARTS_WORD = rf"(?<!{_SPACED_LETTER}[_./@'’]?)"
_ENDS_WORD = rf"(?![_./@]?{_SPACED_LETTER}|['’](?!s\b){_SPACED_LETTER})"

# What is not plain text. Every repeat is bounded, so that no line takes quadratic time.
_NOT_TEXT = re.compile(
    r"""\\[^\w\s]
    | (?<!`)(?P<ticks>`++)(?s:.{1,2000}?)(?<!`)(?P=ticks)(?!`)
    | <!--(?s:.{0,5000}?)--> | <%(?s:.{0,5000}?)%> | \{\{[^{}]{0,500}+\}\}
    | <(?P<element>(?i:a|code|pre|kbd|script|style))\b(?s:.{0,5000}?)</(?P=element)>
    | </?[A-Za-z][^<>]{0,2000}+>
    | \$\$[^$]{1,2000}+\$\$ | \$(?![\s$])[^$\n]{1,500}+(?<!\s)\$(?!\d)
    | \[\[(?>(?!\]\]).){1,1000}+\]\]
    | \[(?>[^\[\]]|\[[^\[\]]{0,1000}+\]){0,2000}+\]
        (?: \((?>[^()\n]|\([^()\n]{0,200}+\)){0,2000}+\) | :[ \t]*+[^\s/.]{0,200}+[/.]\S.* )?
    | \([^()\n]{1,200}?::[^()\n]{0,1000}+\)
    | (?<![\w.+-])(?:[A-Za-z][\w.+-]{0,30}+://|www\.|mailto:)\S++
    | (?<!\S)[\#@][^\s#]++ | \^[A-Za-z0-9-]++ | &\w{1,30}+; | :[\w+-]{1,50}+:
    | ^[^\[\]()\n`]{1,200}?::.* | [🔁🆔⛔🏁].*""",
    re.VERBOSE | re.MULTILINE,
)
_CHANGES_A_LINK = ("!", "\\", "[", "^")  # standing just before it


def pattern_of(names: Iterable[str]) -> "regex.Pattern[str]":
    """A pattern that finds these names as whole words, in any letter case and Unicode form."""
    forms = {unicodedata.normalize(form, name) for name in names for form in ("NFC", "NFD")}
    choices = (_whole_word(name) for name in sorted(forms, key=lambda name: (-len(name), name)))
    return regex.compile("|".join(choices), regex.IGNORECASE | regex.VERSION1)


def _whole_word(name: str) -> str:
    words = r"[ \xa0]+".join(map(regex.escape, name.split()))
    before, after = _STARTS_WORD, _ENDS_WORD
    if _IS_UNSPACED.match(name[0]):
        before = f"(?<!{joined})" if (joined := _joins(name, name[0])) else ""
    if _IS_UNSPACED.match(name[-1]):
        after = f"(?!{joined})" if (joined := _joins(name, name[-1])) else ""
    return rf"{before}{words}(?!\p{{M}}){after}"


def _joins(name: str, edge: str) -> str:
    """The letters that make a longer word of the name, at an edge in a script without spaces."""
    if regex.match(_KATAKANA, edge):
        return _KATAKANA
    return _HAN if len(name) == 1 else ""


def unlinked(note: Note, pattern: "regex.Pattern[str]") -> Iterator[tuple[int, int]]:
    """The span of each match in the note's plain text, outside headings and comments."""
    headings = {heading.line for heading in note.headings}
    taken = bytearray(len(note.text))  # 1 for each character that is not plain text
    for a, b in note.comments:
        taken[a:b] = b"\1" * (b - a)
    for first, last in note.prose:
        start, end = note.offset_of(first), note.offset_of(last + 1)
        spans = [found.span() for found in pattern.finditer(note.text, start, end)]
        if first in headings or not spans:
            continue
        for found in _NOT_TEXT.finditer(note.text, start, end):
            taken[found.start() : found.end()] = b"\1" * len(found[0])
        for a, b in spans:
            # A bracket after it would be read as a Markdown link's address.
            is_changed = note.text[a - 1 : a] in _CHANGES_A_LINK or note.text.startswith("(", b)
            if not any(taken[a:b]) and not is_changed:
                yield a, b
