"""Cuts Markdown into messages that each fit a platform's limit and are valid alone."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import regex
from markdown_it import MarkdownIt

from vaultos.vault.syntax.blocks import fenced

_PARSER = MarkdownIt("commonmark").disable("inline")
# A word, where code, a link or emphasis counts as one even if it holds spaces.
# The standard `re` can crash on a group within a possessive repeat.
_WORD = regex.compile(
    r"(?:(`{1,3}).{1,900}?\1|\[\[.{1,300}?\]\]|\[[^\]]{1,300}\]\([^)]{1,900}\)"
    r"|(\*\*|__|~~|==|\*|(?<!\w)_)(?=\S).{1,900}?\2|\S)++\s*|\s+"
)
# From coarse to fine: paragraphs, lines, words with their markup, bare words.
_BOUNDARIES = (
    re.compile(r"(?s).+?(?:\n\s*\n|\Z)"),
    re.compile(r".*\n|.+"),
    _WORD,
    re.compile(r"\S*\s*"),
)


class _Piece(NamedTuple):
    """A stretch of text that is not split further."""

    text: str
    standalone: str = ""  # its form at the start of a message, if that differs


def units(text: str) -> int:
    """Return the length in UTF-16 code units, which is the strictest way that platforms count."""
    return len(text.encode("utf-16-le", errors="replace")) // 2


def split(text: str, limit: int) -> list[str]:
    """Split Markdown into messages of at most `limit` units each."""
    text = re.sub(r"\r\n?", "\n", text)
    if units(text) <= limit:
        return [text.strip("\n")] if text.strip() else []
    parts, space_left = [""], limit
    for piece in _pieces(text, limit):
        if units(piece.text) > space_left:
            parts.append("")
            space_left = limit
        added = piece.text if parts[-1].strip() else piece.standalone or piece.text
        if units(added) > space_left:
            parts[-1], space_left = "", limit
        parts[-1] += added
        space_left -= units(added)
    return [part.lstrip("\n").rstrip() for part in parts if part.strip()]


def _pieces(text: str, limit: int) -> Iterator[_Piece]:
    lines, at = re.findall(r".*\n|.+", text), 0
    for token in _PARSER.parse(text):
        if token.type == "fence" and token.map:
            yield from map(_Piece, _split_prose("".join(lines[at : token.map[0]]), limit))
            source, at = "".join(lines[token.map[0] : token.map[1]]), token.map[1]
            yield from _split_code(source, token.content, token.info, limit)
    yield from map(_Piece, _split_prose("".join(lines[at:]), limit))


def _split_code(source: str, code: str, info: str, limit: int) -> Iterator[_Piece]:
    """Split a code block that does not fit into several, outside any list or quote around it."""
    language = "".join(re.findall(r"^[\w+#-]{1,20}", info.strip()))
    standalone = fenced(code, language)
    if max(units(source), units(standalone)) <= limit:
        yield _Piece(source, standalone)
        return
    space_left = limit - (units(standalone) - units(code)) - 2
    if space_left < limit // 2:  # it is mostly backticks
        yield from map(_Piece, _split_prose(source, limit))
        return
    chunk, used = "", 0
    for line in re.findall(r".*\n|.+", code):
        for piece in _split_characters(line, space_left):
            if used + units(piece) > space_left:
                yield _Piece(fenced(chunk, language))
                chunk, used = "", 0
            chunk, used = chunk + piece, used + units(piece)
    yield _Piece(fenced(chunk, language))


def _split_prose(text: str, limit: int, depth: int = 0) -> Iterator[str]:
    """Split text at the coarsest boundaries that make each piece fit."""
    if units(text) <= limit:
        yield text
    elif depth == len(_BOUNDARIES):
        yield from _split_characters(text, limit)
    else:
        for match in _BOUNDARIES[depth].finditer(text):
            yield from _split_prose(match[0], limit, depth + 1)


def _split_characters(text: str, limit: int) -> Iterator[str]:
    """Split between characters, keeping an accent with its letter and an emoji whole if it can."""
    while units(text[: limit + 1]) > limit:
        fitting = text[:limit].encode("utf-16-le", "replace")[: 2 * limit]
        furthest = len(fitting.decode("utf-16-le", "ignore"))
        nearby = range(furthest, max(furthest - 16, 0), -1)
        cut = next((at for at in nearby if not _is_inside_cluster(text, at)), furthest)
        yield text[:cut]
        text = text[cut:]
    yield text


def _is_inside_cluster(text: str, at: int) -> bool:
    return "\u200d" in text[at - 1 : at + 1] or unicodedata.category(text[at]) in ("Mn", "Me", "Sk")
