"""Converts between Markdown and Telegram's markup.

Outgoing Markdown becomes the few HTML tags that Telegram accepts. Incoming entities and the blocks
of rich messages become Markdown.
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
from vaultos.gateway.platforms.common import Json
from vaultos.gateway.platforms.text import (
    fence_language,
    is_content_field,
    map_url,
    markdown_table,
    texts_in,
)
from vaultos.vault.syntax.blocks import fenced

_TAGS = {"strong": "b", "em": "i", "s": "s"}
_LINKABLE = re.compile(r"https?://[^/\s]*\w", re.IGNORECASE)
_MAX_TABLE_WIDTH = 60  # characters; a phone would wrap a wider one

_Tags = tuple[str, ...]

# Each style's Markdown delimiter, and the HTML tag for places where that would not be recognised.
_STYLES = {
    "bold": ("**", "b"),
    "italic": ("*", "i"),
    "strikethrough": ("~~", "s"),
    "underline": ("", "u"),
}
_QUOTE_ENTITIES = ("blockquote", "expandable_blockquote")
_LINK_SCHEME = re.compile(r"(https?|tg|mailto):", re.IGNORECASE)

_QUOTE_BLOCKS = ("blockquote", "expandable_blockquote", "pullquote")
_TEXT_FIELDS = ("text", "summary", "credit")  # fields whose lists are one run of text


# Markdown as HTML


def to_html(markdown: str) -> str:
    """Markdown as Telegram's HTML. Empty if it is nested too deeply to be parsed whole."""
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
        language = fence_language(node.info)
        code = _escape(node.content.removesuffix("\n"))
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
    words = [[_plain_text(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*words, strict=True)]
    has_links = any(each.type in ("link", "image") for each in node.walk())
    if has_links or sum(widths) + 2 * len(widths) > _MAX_TABLE_WIDTH:
        return "\n".join(
            " | ".join(_inline(cell, () if at else ("b",)) for cell in row)
            for at, row in enumerate(rows)
        )
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in words)
    return "<pre>" + _escape("\n".join(lines)) + "</pre>"


def _plain_text(node: SyntaxTreeNode) -> str:
    return "".join(each.content for each in node.walk() if each.type in ("text", "code_inline"))


def _inline(node: SyntaxTreeNode, tags: _Tags) -> str:
    """Inline content as HTML. Each run of text gets its own tags, as code may be inside none."""
    is_linked = any(tag.startswith("a ") for tag in tags)
    if node.type in ("softbreak", "hardbreak"):
        return "\n"
    if node.type == "code_inline" and not is_linked:
        return f"<code>{_escape(node.content)}</code>"
    if node.type in ("text", "code_inline"):
        return _wrap_in_tags(node.content, tags)
    url, after = str(node.attrs.get("href") or node.attrs.get("src") or ""), ""
    if _LINKABLE.match(url) and not is_linked:
        tags = (*tags, f'a href="{escape(url)}"')
    elif url and url != _plain_text(node) and not url.startswith(("obsidian:", "mailto:")):
        after = _escape(f" ({url})")
    if node.type in _TAGS and _TAGS[node.type] not in tags:
        tags = (*tags, _TAGS[node.type])
    inner = "".join(_inline(child, tags) for child in node.children)
    return inner + after if inner else _wrap_in_tags(url, tags)


def _wrap_in_tags(text: str, tags: _Tags) -> str:
    closing = "".join(f"</{tag.split()[0]}>" for tag in reversed(tags))
    return "".join(f"<{tag}>" for tag in tags) + _escape(text) + closing if text else ""


def _escape(text: str) -> str:
    return escape(text, quote=False)


# Text with entities as Markdown


class Span(NamedTuple):
    """A Telegram entity: a stretch of text that is styled, or is a link, mention or command."""

    kind: str
    start: int  # in characters
    end: int
    detail: str = ""  # a link's address, a block's language, or the id of a person


class _Style(NamedTuple):
    """What a span does to one character."""

    kind: str
    detail: str


def spans_of(text: str, entities: Sequence[Json]) -> list[Span]:
    """A message's entities as spans. Telegram's offsets count UTF-16 units, not characters."""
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


def to_markdown(text: str, spans: Sequence[Span], omitted: Sequence[Span] = ()) -> str:
    """Styled text as Markdown, without the `omitted` spans. Typed Markdown stays as typed."""
    styles: list[set[_Style]] = [set() for _ in text]
    for span in spans:
        is_link = span.kind == "text_link" and _LINK_SCHEME.match(span.detail)
        if is_link or span.kind in (*_STYLES, *_QUOTE_ENTITIES, "code", "pre"):
            detail = span.detail if span.kind in ("text_link", "pre") else ""
            for at in range(span.start, span.end):
                styles[at].add(
                    _Style("quote" if span.kind in _QUOTE_ENTITIES else span.kind, detail)
                )
    kept = [at for at in range(len(text)) if not any(s.start <= at < s.end for s in omitted)]
    return (
        _StyledText("".join(text[at] for at in kept), [styles[at] for at in kept]).blocks().strip()
    )


def markdown_link(words: str, url: str) -> str:
    shown = re.sub(r"[\[\]]|\\$", r"\\\g<0>", words)
    return f"[{shown}]({quote(url, safe='%/:?#@!&*+,;=~')})"


class _StyledText:
    """A text with the set of styles of each character, which it renders as Markdown."""

    def __init__(self, text: str, styles: list[set[_Style]]) -> None:
        self._text, self._styles = text, styles

    def blocks(self) -> str:
        result, gap = "", ""
        for block, run in groupby(range(len(self._text)), self._block_at):
            indexes = list(run)
            start, end = indexes[0], indexes[-1] + 1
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
        """Render a stretch line by line, so that no markup crosses the end of a line."""
        rows = re.compile(r"[^\n]+|\n").finditer(self._text, start, end)
        outer = {_Style("quote", "")}
        return "".join(self._inline(row.start(), row.end(), outer) for row in rows)

    def _inline(self, at: int, end: int, outer: set[_Style]) -> str:
        result = ""
        while at < end:
            pending = self._styles[at] - outer
            if not pending or self._text[at].isspace():
                result, at = result + self._text[at], at + 1
                continue
            # Code can hold no markup, so it goes innermost. The longest style goes outermost.
            choices = [style for style in pending if style.kind != "code"] or pending
            stop, style = max((self._end_of_style(at, end, style), style) for style in choices)
            if style.kind == "code":
                result += _code_span(self._text[at:stop])
            else:
                inner = self._inline(at, stop, outer | {style})
                after = self._text[stop : stop + 1]
                result += _apply_style(inner, style, result[-1:] or self._text[at - 1 : at], after)
            at = stop
        return result

    def _end_of_style(self, at: int, end: int, style: _Style) -> int:
        stop = next((i for i in range(at, end) if style not in self._styles[i]), end)
        return at + len(self._text[at:stop].rstrip())


def _apply_style(inner: str, style: _Style, before: str, after: str) -> str:
    if style.kind == "text_link":
        return markdown_link(inner, style.detail)
    mark, tag = _STYLES[style.kind]
    edges = ((before, inner[0]), (after, inner[-1]))
    can_delimit = all(
        not (outside and outside in "*~\\")
        and inside != "\\"
        and (inside.isalnum() or not outside.isalnum())
        for outside, inside in edges
    )
    return f"{mark}{inner}{mark}" if mark and can_delimit else f"<{tag}>{inner}</{tag}>"


def _code_span(text: str) -> str:
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " * (len(ticks) > 1)
    return f"{ticks}{space}{text}{space}{ticks}"


# Rich messages as Markdown


def location_link(location: Json, words: str = "Location") -> str:
    latitude, longitude = location["latitude"], location["longitude"]
    return f"{markdown_link(words, map_url(latitude, longitude))} ({latitude}, {longitude})"


def block_to_markdown(block: Json) -> str:
    """A rich message, one of its blocks, or any object that holds text, as Markdown.

    A block of an unknown kind keeps its words.
    """
    match block:
        case {"type": "anchor" | "divider"} | {"file_id": _}:
            return ""
        case {"latitude": _, "longitude": _}:
            return location_link(block)
        case {"type": "heading", "text": text}:  # bold, as a capture adds no heading to a note
            return _rich_text({"type": "bold", "text": text})
        case {"type": "pre", "text": text}:
            code = _flatten(text, [], 0)
            return to_markdown(code, [Span("pre", 0, len(code), block.get("language", ""))])
        case {"type": "mathematical_expression", "expression": formula}:
            return f"$${formula}$$"
        case {"type": "list", "items": list(items)}:
            return "\n".join(map(_item, items))
        case {"type": "table", "cells": list(rows)}:
            cells = ((_rich_text(cell.get("text")) for cell in row) for row in rows)
            return f"{markdown_table(cells)}\n\n{_rich_text(block.get('caption'))}".strip()
        case {"text": _, "url": str()}:  # a button
            return _rich_text(block)
    text = "\n\n".join(filter(None, _contents(block)))
    if block.get("type") in _QUOTE_BLOCKS:
        return "\n".join(f"> {row}".rstrip() for row in text.split("\n"))
    return text


def _item(item: Json) -> str:
    mark = f"{item['value']}. " if "value" in item else "- "
    box = f"[{'x' if item.get('is_checked') else ' '}] " * bool(item.get("has_checkbox"))
    text = block_to_markdown({**item, "label": None})
    return mark + box + text.replace("\n", "\n" + " " * len(mark))


def _contents(block: Json) -> Iterator[str]:
    for field, value in block.items():
        if field in _TEXT_FIELDS:
            yield _rich_text(value)
        elif is_content_field(field):
            yield from _parts(value)


def _parts(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for each in value:
            yield from _parts(each)
    else:
        yield block_to_markdown(value) if isinstance(value, dict) else _rich_text(value)


def _rich_text(value: Any) -> str:
    spans: list[Span] = []
    return to_markdown(_flatten(value, spans, 0), spans)


def _flatten(value: Any, spans: list[Span], start: int) -> str:
    """Nested rich text as plain text. Its styles are appended to `spans`."""
    match value:
        case str():
            return value
        case list():
            text = ""
            for each in value:
                text += _flatten(each, spans, start + len(text))
            return text
        case {"type": "mathematical_expression", "expression": formula}:
            return f"${formula}$"
        case {"type": "anchor"}:
            return ""
        case {"text": inner}:
            text, url = _flatten(inner, spans, start), value.get("url", "")
            kind = "text_link" if url and url != text else value.get("type", "")
            spans.append(Span(kind, start, start + len(text), url))
            hidden = (value.get(field, "") for field in ("email_address", "phone_number"))
            return text + "".join(f" ({each})" for each in hidden if each not in text)
        case {"button": button}:
            return _flatten(button, spans, start)
        case dict():
            return " ".join(texts_in(value))
    return ""
