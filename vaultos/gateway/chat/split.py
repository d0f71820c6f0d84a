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
_CUTS = (re.compile(r"(?s).+?(?:\n\s*\n|\Z)"), re.compile(r".*\n|.+"), _WORD, re.compile(r"\S*\s*"))


class _Piece(NamedTuple):
    text: str
    alone: str = ""  # what stands for it at the start of a message, if that differs


def units(text: str) -> int:
    """The length in UTF-16, which is the strictest way that platforms count."""
    return len(text.encode("utf-16-le", errors="replace")) // 2


def split(text: str, limit: int) -> list[str]:
    text = re.sub(r"\r\n?", "\n", text)
    if units(text) <= limit:
        return [text.strip("\n")] if text.strip() else []
    parts, room = [""], limit
    for piece in _pieces(text, limit):
        if units(piece.text) > room:
            parts.append("")
            room = limit
        added = piece.text if parts[-1].strip() else piece.alone or piece.text
        if units(added) > room:
            parts[-1], room = "", limit
        parts[-1] += added
        room -= units(added)
    return [part.lstrip("\n").rstrip() for part in parts if part.strip()]


def _pieces(text: str, limit: int) -> Iterator[_Piece]:
    lines, at = re.findall(r".*\n|.+", text), 0
    for token in _PARSER.parse(text):
        if token.type == "fence" and token.map:
            yield from map(_Piece, _prose("".join(lines[at : token.map[0]]), limit))
            source, at = "".join(lines[token.map[0] : token.map[1]]), token.map[1]
            yield from _code(source, token.content, token.info, limit)
    yield from map(_Piece, _prose("".join(lines[at:]), limit))


def _code(source: str, code: str, info: str, limit: int) -> Iterator[_Piece]:
    """A block that does not fit becomes several, outside any list or quote that held it."""
    language = "".join(re.findall(r"^[\w+#-]{1,20}", info.strip()))
    alone = fenced(code, language)
    if max(units(source), units(alone)) <= limit:
        yield _Piece(source, alone)
        return
    room = limit - (units(alone) - units(code)) - 2
    if room < limit // 2:  # it is mostly backticks
        yield from map(_Piece, _prose(source, limit))
        return
    chunk, used = "", 0
    for line in re.findall(r".*\n|.+", code):
        for piece in _characters(line, room):
            if used + units(piece) > room:
                yield _Piece(fenced(chunk, language))
                chunk, used = "", 0
            chunk, used = chunk + piece, used + units(piece)
    yield _Piece(fenced(chunk, language))


def _prose(text: str, limit: int, depth: int = 0) -> Iterator[str]:
    if units(text) <= limit:
        yield text
    elif depth == len(_CUTS):
        yield from _characters(text, limit)
    else:
        for match in _CUTS[depth].finditer(text):
            yield from _prose(match[0], limit, depth + 1)


def _characters(text: str, limit: int) -> Iterator[str]:
    """Where it can, it keeps an accent with its letter and a joined emoji whole."""
    while units(text[: limit + 1]) > limit:
        fitting = text[:limit].encode("utf-16-le", "replace")[: 2 * limit]
        most = len(fitting.decode("utf-16-le", "ignore"))
        clean = (at for at in range(most, max(most - 16, 0), -1) if not _joins(text, at))
        cut = next(clean, most)
        yield text[:cut]
        text = text[cut:]
    yield text


def _joins(text: str, at: int) -> bool:
    return "\u200d" in text[at - 1 : at + 1] or unicodedata.category(text[at]) in ("Mn", "Me", "Sk")
