"""Telegram's text and its entities as Markdown. Markdown that the person typed stays as typed."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import NamedTuple
from urllib.parse import quote

from vaultos.gateway.split import units
from vaultos.gateway.telegram.api import Json
from vaultos.vault.syntax.blocks import fenced

# The mark, and the HTML tag for where Markdown would not take the mark for one.
_STYLES = {
    "bold": ("**", "b"),
    "italic": ("*", "i"),
    "strikethrough": ("~~", "s"),
    "underline": ("", "u"),
}
_QUOTES = ("blockquote", "expandable_blockquote")
_LINKABLE = re.compile(r"(https?|tg|mailto):", re.IGNORECASE)


class Span(NamedTuple):
    kind: str
    start: int  # in characters
    end: int
    detail: str = ""  # a link's address, a block's language, or the id of a person


class _Style(NamedTuple):
    kind: str
    detail: str


def spans_of(text: str, entities: Sequence[Json]) -> list[Span]:
    """Telegram counts in UTF-16, where an emoji is two."""
    offsets = [0, *accumulate(map(units, text))]

    def index(offset: int) -> int:
        return min(bisect_left(offsets, offset), len(text))

    return [
        Span(
            each["type"],
            index(each["offset"]),
            index(each["offset"] + each["length"]),
            str(each.get("url") or each.get("language") or each.get("user", {}).get("id", "")),
        )
        for each in entities
    ]


def to_markdown(text: str, spans: Sequence[Span], left_out: Sequence[Span] = ()) -> str:
    styles: list[set[_Style]] = [set() for _ in text]
    for span in spans:
        is_link = span.kind == "text_link" and _LINKABLE.match(span.detail)
        if is_link or span.kind in (*_STYLES, *_QUOTES, "code", "pre"):
            detail = span.detail if span.kind in ("text_link", "pre") else ""
            for at in range(span.start, span.end):
                styles[at].add(_Style("quote" if span.kind in _QUOTES else span.kind, detail))
    kept = [at for at in range(len(text)) if not any(s.start <= at < s.end for s in left_out)]
    return _Styled("".join(text[at] for at in kept), [styles[at] for at in kept]).blocks().strip()


def link(words: str, address: str) -> str:
    shown = re.sub(r"[\[\]]|\\$", r"\\\g<0>", words)
    return f"[{shown}]({quote(address, safe='%/:?#@!&*+,;=~')})"


class _Styled:
    def __init__(self, text: str, styles: list[set[_Style]]) -> None:
        self._text, self._styles = text, styles

    def blocks(self) -> str:
        result, gap = "", ""
        for block, run in groupby(range(len(self._text)), self._block_at):
            places = list(run)
            start, end = places[0], places[-1] + 1
            if not block:
                text = self._lines(start, end)
                result += gap + text.lstrip(" \n") if gap else text
                gap = ""
                continue
            result = result.rstrip(" ") if not gap else result + gap
            result += "" if result.endswith("\n") or not result else "\n"
            if block.kind == "pre":
                language = re.sub(r"[^\w+#-]", "", block.detail)
                result, gap = result + fenced(self._text[start:end], language).rstrip(), "\n"
            else:
                rows = self._lines(start, end).strip("\n").split("\n")
                result, gap = result + "\n".join(f"> {row}".rstrip() for row in rows), "\n\n"
        return result

    def _block_at(self, at: int) -> _Style | None:
        return min((s for s in self._styles[at] if s.kind in ("pre", "quote")), default=None)

    def _lines(self, start: int, end: int) -> str:
        """No mark reaches across a line's end."""
        rows = re.compile(r"[^\n]+|\n").finditer(self._text, start, end)
        outer = {_Style("quote", "")}
        return "".join(self._inline(row.start(), row.end(), outer) for row in rows)

    def _inline(self, at: int, end: int, outer: set[_Style]) -> str:
        result = ""
        while at < end:
            waiting = self._styles[at] - outer
            if not waiting or self._text[at].isspace():
                result, at = result + self._text[at], at + 1
                continue
            # Code holds no marks, so it goes innermost. Otherwise the longest goes outermost.
            choices = [style for style in waiting if style.kind != "code"] or waiting
            stop, style = max((self._reach(at, end, style), style) for style in choices)
            if style.kind == "code":
                result += _code(self._text[at:stop])
            else:
                inner = self._inline(at, stop, outer | {style})
                after = self._text[stop : stop + 1]
                result += _wrapped(inner, style, result[-1:] or self._text[at - 1 : at], after)
            at = stop
        return result

    def _reach(self, at: int, end: int, style: _Style) -> int:
        stop = next((i for i in range(at, end) if style not in self._styles[i]), end)
        return at + len(self._text[at:stop].rstrip())


def _wrapped(inner: str, style: _Style, before: str, after: str) -> str:
    if style.kind == "text_link":
        return link(inner, style.detail)
    mark, tag = _STYLES[style.kind]
    edges = ((before, inner[0]), (after, inner[-1]))
    is_clear = all(
        not (outside and outside in "*~\\")
        and inside != "\\"
        and (inside.isalnum() or not outside.isalnum())
        for outside, inside in edges
    )
    return f"{mark}{inner}{mark}" if mark and is_clear else f"<{tag}>{inner}</{tag}>"


def _code(text: str) -> str:
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " * (len(ticks) > 1)
    return f"{ticks}{space}{text}{space}{ticks}"
