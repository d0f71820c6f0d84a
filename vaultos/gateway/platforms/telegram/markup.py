"""Telegram's markup: Markdown as the few HTML tags that it takes, and its entities and blocks as
Markdown.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from html import escape
from itertools import accumulate, groupby
from typing import Any, NamedTuple
from urllib.parse import quote

from markdown_it.tree import SyntaxTreeNode

from vaultos.gateway.chat.rendering import BOXES, parse_whole
from vaultos.gateway.chat.split import units
from vaultos.gateway.platforms import blocks
from vaultos.gateway.platforms.telegram.api import Json
from vaultos.vault.syntax.blocks import fenced

_TAGS = {"strong": "b", "em": "i", "s": "s"}
_LINKABLE = re.compile(r"https?://[^/\s]*\w", re.IGNORECASE)
_WIDEST_TABLE = 60  # characters; a phone would wrap a wider one

_Tags = tuple[str, ...]

# The mark, and the HTML tag for where Markdown would not take the mark for one.
_STYLES = {
    "bold": ("**", "b"),
    "italic": ("*", "i"),
    "strikethrough": ("~~", "s"),
    "underline": ("", "u"),
}
_QUOTES = ("blockquote", "expandable_blockquote")
_LINK_SCHEME = re.compile(r"(https?|tg|mailto):", re.IGNORECASE)

_QUOTE_BLOCKS = ("blockquote", "expandable_blockquote", "pullquote")
_TEXTS = ("text", "summary", "credit")  # fields whose lists are one run of text


def to_html(markdown: str) -> str:
    """Empty if it is nested too deeply to be parsed whole."""
    if (tokens := parse_whole(markdown)) is None:
        return ""
    try:
        return _blocks(SyntaxTreeNode(tokens), "", False, "\n\n").strip()
    except RecursionError:
        return ""


def _blocks(parent: SyntaxTreeNode, indent: str, quoted: bool, gap: str) -> str:
    return gap.join(_block(node, indent, quoted) for node in parent.children)


def _block(node: SyntaxTreeNode, indent: str, quoted: bool) -> str:
    if node.type in ("fence", "code_block"):
        language = "".join(re.findall(r"^[\w+#-]{1,20}", node.info.strip()))
        code = _text(node.content.removesuffix("\n"))
        if language:
            return f'<pre><code class="language-{language}">{code}</code></pre>'
        return f"<pre>{code}</pre>"
    if node.type == "blockquote":
        inner = _blocks(node, indent, True, "\n\n")
        return inner if quoted else f"<blockquote>{inner}</blockquote>"
    if node.type in ("bullet_list", "ordered_list"):
        return "\n".join(_items(node, indent, quoted))
    if node.type == "table":
        return _table(node)
    if node.type == "hr":
        return "———"
    return _inline(node, ("b",) if node.type == "heading" else ())


def _items(node: SyntaxTreeNode, indent: str, quoted: bool) -> Iterator[str]:
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        text = _blocks(item, indent + "   ", quoted, "\n")
        mark = f"{number}. " if node.type == "ordered_list" else "• "
        if box := BOXES.get(text[:4].lower()):
            mark, text = box, text[4:]
        yield indent + mark + text


def _table(node: SyntaxTreeNode) -> str:
    rows = [row.children for part in node.children for row in part.children]
    words = [[_plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*words, strict=True)]
    has_links = any(each.type in ("link", "image") for each in node.walk())
    if has_links or sum(widths) + 2 * len(widths) > _WIDEST_TABLE:
        return "\n".join(
            " | ".join(_inline(cell, () if at else ("b",)) for cell in row)
            for at, row in enumerate(rows)
        )
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in words)
    return "<pre>" + _text("\n".join(lines)) + "</pre>"


def _plain(node: SyntaxTreeNode) -> str:
    return "".join(each.content for each in node.walk() if each.type in ("text", "code_inline"))


def _inline(node: SyntaxTreeNode, tags: _Tags) -> str:
    """Each run of text gets its own tags, as code may be inside none."""
    is_linked = any(tag.startswith("a ") for tag in tags)
    if node.type in ("softbreak", "hardbreak"):
        return "\n"
    if node.type == "code_inline" and not is_linked:
        return f"<code>{_text(node.content)}</code>"
    if node.type in ("text", "code_inline"):
        return _tagged(node.content, tags)
    address, after = str(node.attrs.get("href") or node.attrs.get("src") or ""), ""
    if _LINKABLE.match(address) and not is_linked:
        tags = (*tags, f'a href="{escape(address)}"')
    elif address and address != _plain(node) and not address.startswith(("obsidian:", "mailto:")):
        after = _text(f" ({address})")
    if node.type in _TAGS and _TAGS[node.type] not in tags:
        tags = (*tags, _TAGS[node.type])
    inner = "".join(_inline(child, tags) for child in node.children)
    return inner + after if inner else _tagged(address, tags)


def _tagged(text: str, tags: _Tags) -> str:
    closing = "".join(f"</{tag.split()[0]}>" for tag in reversed(tags))
    return "".join(f"<{tag}>" for tag in tags) + _text(text) + closing if text else ""


def _text(text: str) -> str:
    return escape(text, quote=False)


# Telegram's text and its entities as Markdown. Markdown that the person typed stays as typed.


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
        is_link = span.kind == "text_link" and _LINK_SCHEME.match(span.detail)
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


# A rich message's blocks as Markdown. A block of an unknown kind keeps its words.


def place(location: Json, words: str = "Location") -> str:
    north, east = location["latitude"], location["longitude"]
    address = f"https://www.openstreetmap.org/?mlat={north}&mlon={east}&zoom=16"
    return f"{link(words, address)} ({north}, {east})"


def markdown(block: Json) -> str:
    """Of a rich message, one of its blocks, or any object that holds text."""
    match block:
        case {"type": "anchor" | "divider"} | {"file_id": _}:
            return ""
        case {"latitude": _, "longitude": _}:
            return place(block)
        case {"type": "heading", "text": text}:  # a capture adds no heading to its note
            return _styled({"type": "bold", "text": text})
        case {"type": "pre", "text": text}:
            code = _flat(text, [], 0)
            return to_markdown(code, [Span("pre", 0, len(code), block.get("language", ""))])
        case {"type": "mathematical_expression", "expression": formula}:
            return f"$${formula}$$"
        case {"type": "list", "items": list(items)}:
            return "\n".join(map(_item, items))
        case {"type": "table", "cells": list(rows)}:
            cells = ((_styled(cell.get("text")) for cell in row) for row in rows)
            return f"{blocks.table(cells)}\n\n{_styled(block.get('caption'))}".strip()
        case {"text": _, "url": str()}:  # a button
            return _styled(block)
    text = "\n\n".join(filter(None, _contents(block)))
    if block.get("type") in _QUOTE_BLOCKS:
        return "\n".join(f"> {row}".rstrip() for row in text.split("\n"))
    return text


def _item(item: Json) -> str:
    mark = f"{item['value']}. " if "value" in item else "- "
    box = f"[{'x' if item.get('is_checked') else ' '}] " * bool(item.get("has_checkbox"))
    text = markdown({**item, "label": None})
    return mark + box + text.replace("\n", "\n" + " " * len(mark))


def _contents(block: Json) -> Iterator[str]:
    for field, value in block.items():
        if field in _TEXTS:
            yield _styled(value)
        elif blocks.holds_words(field):
            yield from _parts(value)


def _parts(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for each in value:
            yield from _parts(each)
    else:
        yield markdown(value) if isinstance(value, dict) else _styled(value)


def _styled(value: Any) -> str:
    spans: list[Span] = []
    return to_markdown(_flat(value, spans, 0), spans)


def _flat(value: Any, spans: list[Span], start: int) -> str:
    """Nested text as plain text. Its styles are added to `spans`."""
    match value:
        case str():
            return value
        case list():
            text = ""
            for each in value:
                text += _flat(each, spans, start + len(text))
            return text
        case {"type": "mathematical_expression", "expression": formula}:
            return f"${formula}$"
        case {"type": "anchor"}:
            return ""
        case {"text": inner}:
            text, address = _flat(inner, spans, start), value.get("url", "")
            kind = "text_link" if address and address != text else value.get("type", "")
            spans.append(Span(kind, start, start + len(text), address))
            hidden = (value.get(field, "") for field in ("email_address", "phone_number"))
            return text + "".join(f" ({each})" for each in hidden if each not in text)
        case {"button": button}:
            return _flat(button, spans, start)
        case dict():
            return " ".join(blocks.words_in(value))
    return ""
