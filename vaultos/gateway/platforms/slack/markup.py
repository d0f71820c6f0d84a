"""Slack's markup: Markdown as rich text, where no word is read as a mention, and mrkdwn as
Markdown.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from markdown_it.tree import SyntaxTreeNode

from vaultos.gateway.chat.rendering import BOXES, parse_whole
from vaultos.gateway.messages import Button
from vaultos.gateway.platforms.team import Json, with_fences

_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "code_inline": "code"}
_ADDRESS = re.compile(r"(https?://\w[^\s<>]*[\w/])", re.IGNORECASE)
_SECTION, _QUOTE, _CODE = "rich_text_section", "rich_text_quote", "rich_text_preformatted"

_Piece = tuple[str, Json]  # an element, and the kind of part that it belongs in

MENTION = re.compile(r"<[@#]([A-Z0-9]+)\|?>")  # of a person or a channel, without its name

_ANGLED = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_INLINE = re.compile(
    r"(?P<code>`[^`\n]+`)|(?P<angled><[^<>]+>)|^(?P<indent> *)[•◦▪]\ufe0e? "
    r"|(?<![^\s(\"'_~*])(?<!\*)(?P<mark>[*~])(?![\s*~])(?P<inner>[^\n]{1,2000}?)"
    r"(?<![\s*~])(?P=mark)(?![^\W_]|(?P=mark))",
    re.MULTILINE,
)

_Names = Mapping[str, str]


def escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def plain(text: str) -> Json:
    return {"type": "section", "text": _label(text)}


def actions(buttons: Sequence[Button]) -> list[Json]:
    """25 at most. Any choice can also be typed, by its number."""
    keys = [
        {"type": "button", "text": _label(each.label), "action_id": each.data}
        for each in buttons[:25]
    ]
    return [{"type": "actions", "elements": keys}] if keys else []


def rich(markdown: str) -> Json:
    """Plain, if it is nested too deeply to be parsed whole."""
    if (tokens := parse_whole(markdown)) is None:
        return plain(markdown)
    try:
        pieces = list(_blocks(SyntaxTreeNode(tokens), markdown.split("\n"), _SECTION, ""))
    except RecursionError:
        return plain(markdown)
    parts: list[Json] = []
    gap = ""  # counts only between two elements of one part
    for kind, element in pieces:
        if not kind:
            gap = element["text"]
        elif element["text"]:
            if not parts or kind == _CODE or parts[-1]["type"] != kind:
                parts.append({"type": kind, "elements": []})
            elif gap:
                _append(parts[-1]["elements"], _text(gap))
            _append(parts[-1]["elements"], element)
            gap = ""
    return {"type": "rich_text", "elements": parts} if parts else plain(markdown)


def _append(elements: list[Json], new: Json) -> None:
    if elements and {**elements[-1], "text": ""} == {**new, "text": ""}:
        elements[-1]["text"] += new["text"]
    else:
        elements.append(new)


def _blocks(parent: SyntaxTreeNode, lines: list[str], kind: str, indent: str) -> Iterator[_Piece]:
    for at, node in enumerate(parent.children):
        if at:
            yield "", _text("\n" if indent else "\n\n")
        if node.type in ("fence", "code_block"):
            yield _CODE, _text(node.content.removesuffix("\n"))
        elif node.type == "table" and node.map:
            yield _CODE, _text("\n".join(lines[slice(*node.map)]))
        elif node.type == "blockquote":
            yield from _blocks(node, lines, _QUOTE, indent)
        elif node.type in ("bullet_list", "ordered_list"):
            yield from _items(node, lines, kind, indent)
        elif node.type == "hr":
            yield kind, _text("———")
        else:
            for element in _inline(node, {"bold": True} if node.type == "heading" else {}, ""):
                yield kind, element


def _items(node: SyntaxTreeNode, lines: list[str], kind: str, indent: str) -> Iterator[_Piece]:
    for at, item in enumerate(node.children):
        if at:
            yield "", _text("\n")
        number = int(node.attrs.get("start", 1)) + at
        mark = f"{number}. " if node.type == "ordered_list" else "• "
        pieces = list(_blocks(item, lines, kind, indent + "    "))
        first = pieces[0][1] if pieces and pieces[0][0] == kind else _text("")
        if box := BOXES.get(first["text"][:4].lower()):
            mark, first["text"] = box, first["text"][4:]
        yield kind, _text(indent + mark)
        yield from pieces


def _inline(node: SyntaxTreeNode, style: Json, url: str) -> Iterator[Json]:
    if node.type in _STYLES:
        style = {**style, _STYLES[node.type]: True}
    if node.type in ("softbreak", "hardbreak"):
        yield _text("\n")
    elif node.type == "code_inline" or (node.type == "text" and url):
        yield _text(node.content, style, url)
    elif node.type == "text":
        for at, piece in enumerate(_ADDRESS.split(node.content)):
            yield _text(piece, style, piece if at % 2 else "")
    else:
        address = str(node.attrs.get("href") or node.attrs.get("src") or "")
        is_web = bool(_ADDRESS.match(address))
        for child in node.children:
            yield from _inline(child, style, address if is_web else url)
        if is_web and not node.children:
            yield _text(address, style, address)
        elif address and not is_web and not address.startswith(("obsidian:", "mailto:")):
            yield _text(f" ({address})", style)


def _text(text: str, style: Json | None = None, url: str = "") -> Json:
    element = {"type": "link", "url": url} if url else {"type": "text"}
    return {**element, "text": text, **({"style": style} if style else {})}


def _label(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


# The markup of a message that a person sent, as Markdown.


def to_markdown(text: str, names: _Names) -> str:
    """`names` has those of the people whom it mentions, by id."""
    return with_fences(
        text,
        lambda prose: _unescaped(_inline_markdown(names, prose)),
        lambda code: (_unescaped(_bare(names, code)), ""),
    )


def _inline_markdown(names: _Names, text: str) -> str:
    return _INLINE.sub(partial(_converted, names), text)


def _converted(names: _Names, found: re.Match[str]) -> str:
    if found["mark"]:
        return 2 * found["mark"] + _inline_markdown(names, found["inner"]) + 2 * found["mark"]
    if found["indent"] is not None:
        return found["indent"] + "- "
    if found["angled"] and (link := _ANGLED.fullmatch(found[0])) and link[2]:
        # Slack links what looks like a host or an address. That stays as it was typed.
        typed = re.sub(r"^\w+:(//)?", "", link[1])
        if link[1][0] not in "@#!" and link[2] not in (link[1], typed):
            words = re.sub(r"([\[\]])", r"\\\1", link[2])
            return f"[{words}]({link[1].replace('(', '%28').replace(')', '%29')})"
    return _bare(names, found[0])


def _bare(names: _Names, text: str) -> str:
    return _ANGLED.sub(partial(_shown, names), text)


def _shown(names: _Names, found: re.Match[str]) -> str:
    target, label = found[1], found[2]
    if target[0] == "@":
        return "@" + (names.get(target[1:]) or label or target[1:])
    if target[0] == "#":  # as typed: "#ideas" is meant as a tag, if a channel has that name too
        return "#" + (label or names.get(target[1:]) or target[1:])
    return label or ("@" + target[1:] if target[0] == "!" else target)


def _unescaped(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
