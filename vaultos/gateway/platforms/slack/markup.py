"""Converts between Markdown and Slack's markup.

Outgoing Markdown becomes a rich text block, in which Slack reads no word as a mention. Incoming
mrkdwn becomes Markdown.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from markdown_it.tree import SyntaxTreeNode

from vaultos.gateway.chat.rendering import BOXES, parse_whole
from vaultos.gateway.messages import Button
from vaultos.gateway.platforms.common import Json
from vaultos.gateway.platforms.text import convert_code_blocks

_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "code_inline": "code"}
_URL = re.compile(r"(https?://\w[^\s<>]*[\w/])", re.IGNORECASE)
_SECTION, _QUOTE, _CODE = "rich_text_section", "rich_text_quote", "rich_text_preformatted"

_Piece = tuple[str, Json]  # the type of part that an element belongs in, and the element

MENTION = re.compile(r"<[@#]([A-Z0-9]+)\|?>")  # of a person or a channel, without its name

_REFERENCE = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_INLINE = re.compile(
    r"(?P<code>`[^`\n]+`)|(?P<angled><[^<>]+>)|^(?P<indent> *)[•◦▪]\ufe0e? "
    r"|(?<![^\s(\"'_~*])(?<!\*)(?P<mark>[*~])(?![\s*~])(?P<inner>[^\n]{1,2000}?)"
    r"(?<![\s*~])(?P=mark)(?![^\W_]|(?P=mark))",
    re.MULTILINE,
)

_Names = Mapping[str, str]


# Markdown as blocks


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def plain_block(text: str) -> Json:
    return {"type": "section", "text": _label(text)}


def button_blocks(buttons: Sequence[Button]) -> list[Json]:
    """The block that holds a question's buttons, if it has any.

    Slack allows 25. Any choice can also be typed, by its number.
    """
    elements = [
        {"type": "button", "text": _label(each.label), "action_id": each.data}
        for each in buttons[:25]
    ]
    return [{"type": "actions", "elements": elements}] if elements else []


def rich_text_block(markdown: str) -> Json:
    """Markdown as a rich text block, or as a plain one if it is nested too deeply to parse."""
    if (tokens := parse_whole(markdown)) is None:
        return plain_block(markdown)
    try:
        pieces = list(_blocks(SyntaxTreeNode(tokens), markdown.split("\n"), _SECTION, ""))
    except RecursionError:
        return plain_block(markdown)
    parts: list[Json] = []
    gap = ""  # counts only between two elements of one part
    for kind, element in pieces:
        if not kind:
            gap = element["text"]
        elif element["text"]:
            if not parts or kind == _CODE or parts[-1]["type"] != kind:
                parts.append({"type": kind, "elements": []})
            elif gap:
                _append(parts[-1]["elements"], _text_element(gap))
            _append(parts[-1]["elements"], element)
            gap = ""
    return {"type": "rich_text", "elements": parts} if parts else plain_block(markdown)


def _append(elements: list[Json], new: Json) -> None:
    if elements and {**elements[-1], "text": ""} == {**new, "text": ""}:
        elements[-1]["text"] += new["text"]
    else:
        elements.append(new)


def _blocks(parent: SyntaxTreeNode, lines: list[str], kind: str, indent: str) -> Iterator[_Piece]:
    for at, node in enumerate(parent.children):
        if at:
            yield "", _text_element("\n" if indent else "\n\n")
        if node.type in ("fence", "code_block"):
            yield _CODE, _text_element(node.content.removesuffix("\n"))
        elif node.type == "table" and node.map:
            yield _CODE, _text_element("\n".join(lines[slice(*node.map)]))
        elif node.type == "blockquote":
            yield from _blocks(node, lines, _QUOTE, indent)
        elif node.type in ("bullet_list", "ordered_list"):
            yield from _items(node, lines, kind, indent)
        elif node.type == "hr":
            yield kind, _text_element("———")
        else:
            for element in _inline(node, {"bold": True} if node.type == "heading" else {}, ""):
                yield kind, element


def _items(node: SyntaxTreeNode, lines: list[str], kind: str, indent: str) -> Iterator[_Piece]:
    for at, item in enumerate(node.children):
        if at:
            yield "", _text_element("\n")
        number = int(node.attrs.get("start", 1)) + at
        mark = f"{number}. " if node.type == "ordered_list" else "• "
        pieces = list(_blocks(item, lines, kind, indent + "    "))
        first = pieces[0][1] if pieces and pieces[0][0] == kind else _text_element("")
        if box := BOXES.get(first["text"][:4].lower()):
            mark, first["text"] = box, first["text"][4:]
        yield kind, _text_element(indent + mark)
        yield from pieces


def _inline(node: SyntaxTreeNode, style: Json, url: str) -> Iterator[Json]:
    if node.type in _STYLES:
        style = {**style, _STYLES[node.type]: True}
    if node.type in ("softbreak", "hardbreak"):
        yield _text_element("\n")
    elif node.type == "code_inline" or (node.type == "text" and url):
        yield _text_element(node.content, style, url)
    elif node.type == "text":
        for at, piece in enumerate(_URL.split(node.content)):
            yield _text_element(piece, style, piece if at % 2 else "")
    else:
        address = str(node.attrs.get("href") or node.attrs.get("src") or "")
        is_web = bool(_URL.match(address))
        for child in node.children:
            yield from _inline(child, style, address if is_web else url)
        if is_web and not node.children:
            yield _text_element(address, style, address)
        elif address and not is_web and not address.startswith(("obsidian:", "mailto:")):
            yield _text_element(f" ({address})", style)


def _text_element(text: str, style: Json | None = None, url: str = "") -> Json:
    element = {"type": "link", "url": url} if url else {"type": "text"}
    return {**element, "text": text, **({"style": style} if style else {})}


def _label(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


# mrkdwn as Markdown


def to_markdown(text: str, names: _Names) -> str:
    """Slack's mrkdwn as Markdown. `names` has the people and channels that it mentions, by id."""
    return convert_code_blocks(
        text,
        lambda prose: _unescape(_inline_markdown(names, prose)),
        lambda code: (_unescape(_references_as_text(names, code)), ""),
    )


def _inline_markdown(names: _Names, text: str) -> str:
    return _INLINE.sub(partial(_convert_match, names), text)


def _convert_match(names: _Names, found: re.Match[str]) -> str:
    if found["mark"]:
        return 2 * found["mark"] + _inline_markdown(names, found["inner"]) + 2 * found["mark"]
    if found["indent"] is not None:
        return found["indent"] + "- "
    if found["angled"] and (link := _REFERENCE.fullmatch(found[0])) and link[2]:
        # Slack links what looks like a host or an address. That stays as it was typed.
        typed = re.sub(r"^\w+:(//)?", "", link[1])
        if link[1][0] not in "@#!" and link[2] not in (link[1], typed):
            words = re.sub(r"([\[\]])", r"\\\1", link[2])
            return f"[{words}]({link[1].replace('(', '%28').replace(')', '%29')})"
    return _references_as_text(names, found[0])


def _references_as_text(names: _Names, text: str) -> str:
    """The text with each <link>, <@person> and <#channel> replaced by what Slack shows."""
    return _REFERENCE.sub(partial(_reference_text, names), text)


def _reference_text(names: _Names, found: re.Match[str]) -> str:
    target, label = found[1], found[2]
    if target[0] == "@":
        return "@" + (names.get(target[1:]) or label or target[1:])
    if target[0] == "#":  # "#ideas" may be meant as a tag, even if a channel has that name
        return "#" + (label or names.get(target[1:]) or target[1:])
    return label or ("@" + target[1:] if target[0] == "!" else target)


def _unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
