"""A rich message's blocks as Markdown. A block of an unknown kind keeps its words."""

from collections.abc import Iterator
from typing import Any

from vaultos.gateway import blocks
from vaultos.gateway.telegram.api import Json
from vaultos.gateway.telegram.entities import Span, link, to_markdown

_QUOTES = ("blockquote", "expandable_blockquote", "pullquote")
_TEXTS = ("text", "summary", "credit")  # fields whose lists are one run of text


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
    if block.get("type") in _QUOTES:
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
