"""Obsidian's Markdown as a tree of plain values. No HTML is ever made, so none can be run.

A node is text, or `[tag, attributes, *children]`.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, reference
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from vaultos.errors import VaultosError
from vaultos.tools.images import is_image
from vaultos.vault import paths
from vaultos.vault.syntax import inline
from vaultos.vault.syntax.resolve import Resolver
from vaultos.vault.tasks import settings as tasks
from vaultos.vault.vault import Vault

MAX_TEXT_LENGTH = 200_000  # characters; what follows is left out
CONVERSATION = "#chat?"  # how the page's own address of a conversation starts

Node = str | list[Any]
Results = Sequence[tuple[int, str]]  # each query's line, from 1 and in order, and its Markdown

_MAX_DEPTH = 40
_WIKILINK = re.compile(r"!?\[\[[^\[\]\n]{1,1000}\]\]")
_SAFE = re.compile(r"https?://|mailto:", re.IGNORECASE)
_IN_TEXT = re.compile(
    r"(?P<url>https?://[^\s<>]{0,2000}[^\s<>.,;:!?)\]'\"])|==(?P<mark>[^=\s][^=]{0,500})=="
    r"|\[\^(?P<footnote>[\w-]{1,50})\]"
    r"|%%(?P<comment>[^%]{1,2000})%%|(?:^|\s)\^[A-Za-z0-9-]{1,100}$"
)
_TASK = re.compile(r"\[(.)\] ")
_BOX_MARKS = {" ": "", "x": "✓", "X": "✓"}
_CALLOUT = re.compile(r"\[!([\w-]{1,50})\][+-]? *")


class Links:
    """Resolves links within a scope. It lists the vault's files only once."""

    def __init__(self, vault: Vault) -> None:
        self.vault = vault

    @cached_property
    def _resolver(self) -> Resolver:
        return Resolver(self.vault.scan().files)

    @cached_property
    def task_settings(self) -> tasks.Settings:
        return tasks.read_settings(self.vault)

    def find(self, target: str, source: str) -> str:
        """Return the path that a link leads to, or "" for a missing note or a hidden one."""
        if path := self._resolver.resolve(target, source):
            with suppress(VaultosError):
                return path if self.vault.can_read(path) else self.vault.find(target, source)
        return ""

    def note_link(self, path: str) -> dict[str, str]:
        """Return what the page needs to link to a note."""
        title = paths.title_of(path)
        return {"path": path, "title": title, "url": self.vault.url(path)}


def _wikilink(state: StateInline, silent: bool) -> bool:
    found = _WIKILINK.match(state.src, state.pos, state.posMax)
    if not found or not inline.whole_link(found[0]):
        return False
    if not silent:
        state.push("wikilink", "", 0).content = found[0]
    state.pos = found.end()
    return True


def _reference(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a link definition, but not a footnote of one word, which would vanish as one."""
    is_footnote = state.src.startswith("[^", state.bMarks[start] + state.tShift[start])
    return not is_footnote and reference(state, start, end, silent)


_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.inline.ruler.before("link", "wikilink", _wikilink)
_PARSER.block.ruler.at("reference", _reference)


def render(
    text: str, links: Links, source: str = "", results: Results = (), target: int = 0
) -> list[Node]:
    """Convert Markdown to nodes. `source` is the note that holds the text, if one does.

    The block that starts on the line `target`, from 1, has the attribute `target`.
    """
    rest = "\n\n*The rest is too long to show here.*" * (len(text) > MAX_TEXT_LENGTH)
    stack: list[list[Any]] = [["", {}]]
    for token in _tokens(text[:MAX_TEXT_LENGTH] + rest, results):
        parent = stack[-1]
        if token.type == "result":
            label = ["span", {"class": "label"}, "Computed"]
            parent.append(
                ["div", {"class": "computed"}, label, *render(token.content, links, source)]
            )
        elif token.nesting > 0:
            node = _open_node(token, links, source)
            if token.hidden or len(stack) > _MAX_DEPTH:
                node = parent
            else:
                parent.append(node)
                if token.map and token.map[0] + 1 == target and token.tag not in ("ul", "ol"):
                    node[1]["target"], target = True, 0
            stack.append(node)
        elif token.nesting < 0:
            if (node := stack.pop()) is not stack[-1]:
                _mark_task_or_callout(node, links)
        else:
            parent += _leaves(token, links, source, in_link=any("href" in n[1] for n in stack))
    return stack[0][2:]


def spoken_blocks(text: str) -> Iterator[str]:
    """Yield each block's words for reading aloud, without code blocks, URLs and markup."""
    for block in _PARSER.parse(text[:MAX_TEXT_LENGTH]):
        words = ""
        for token in block.children or ():
            if token.type == "wikilink" and (link := inline.whole_link(token.content)):
                words += link.shown or paths.title_of(link.target)
            else:
                words += " " if token.type.endswith("break") else token.content
        words = _IN_TEXT.sub(lambda found: found["mark"] or "", words)
        words = _CALLOUT.sub("", words[4:] if _TASK.match(words) else words).strip()
        if any(map(str.isalnum, words)):
            yield words + "." * words[-1].isalnum()


def _tokens(text: str, results: Results) -> Iterator[Token]:
    """The text's tokens, with each result after the block that holds its query."""
    waiting = deque(results)
    for token in _PARSER.parse(text):
        yield from (token.children or ()) if token.type == "inline" else [token]
        while waiting and token.map and not token.nesting and waiting[0][0] <= token.map[1]:
            yield Token("result", "", 0, content=waiting.popleft()[1])


def _open_node(token: Token, links: Links, source: str) -> list[Any]:
    if token.tag == "a":
        return _link_node(str(token.attrs["href"]), links, source)
    attributes = {"start": token.attrs["start"]} if "start" in token.attrs else {}
    if align := str(token.attrs.get("style", "")).removeprefix("text-align:"):
        attributes["class"] = align
    return [token.tag, attributes]


def _leaves(token: Token, links: Links, source: str, in_link: bool) -> list[Node]:
    match token.type:
        case "text" if not in_link:
            return list(_text(token.content))
        case "softbreak" | "hardbreak" | "hr":
            return [[token.tag, {}]]
        case "code_inline":
            return [["code", {}, token.content]]
        case "fence" | "code_block":
            return [["pre", {}, ["code", {}, token.content.rstrip("\n")]]]
        case "image":
            node = _link_node(str(token.attrs["src"]), links, source)
            return [_embedded(node, token.content or "Image")]
        case "wikilink" if link := inline.whole_link(token.content):
            node = _note_node(link.target, link.subpath, links, source)
            heading = "" if link.subpath.startswith("^") else link.subpath.replace("#", " › ")
            name = " › ".join(filter(None, [paths.name_of(link.target), heading]))
            return [_embedded(node, name) if link.embed else [*node, link.shown or name or "↑"]]
    return [token.content] if token.content else []


def _text(text: str) -> Iterator[Node]:
    at = 0
    for found in _IN_TEXT.finditer(text):
        yield text[at : found.start()]
        at = found.end()
        if found["url"]:
            yield ["a", {"href": found["url"]}, found["url"]]
        elif found["mark"]:
            yield ["mark", {}, found["mark"]]
        elif found["footnote"]:
            yield ["sup", {}, f"[{found['footnote']}]"]
        elif found["comment"]:
            yield ["span", {"class": "comment"}, found["comment"]]
    if text[at:]:
        yield text[at:]


def _link_node(address: str, links: Links, source: str) -> list[Any]:
    if _SAFE.match(address) or address.startswith(CONVERSATION):
        return ["a", {"href": address}]
    if inline.SCHEME.match(address):  # obsidian:// too, which can write notes
        return ["span", {}]
    target, _, subpath = address.partition("#")
    return _note_node(unquote(target), unquote(subpath), links, source)


def _note_node(target: str, subpath: str, links: Links, source: str) -> list[Any]:
    if not (path := links.find(target, source)):
        return ["span", {"class": "unresolved"}]
    return ["a", {"href": links.vault.url(path, subpath), "path": path, "heading": subpath}]


def _embedded(node: list[Any], name: str) -> Node:
    """Return an embed's node. Only the vault's own images are shown; any other stays a link."""
    if is_image(path := node[1].get("path", "")):
        return ["img", {"path": path}, name]
    return [node[0], {"class": "embed", **node[1]}, name]


def _mark_task_or_callout(node: list[Any], links: Links) -> None:
    """Turn a list item into a task, or a quote into a callout, if it begins as one."""
    first = node[2] if node[2:] else ""
    holder = first if isinstance(first, list) and first[0] == "p" else node
    start = holder[2] if holder[2:] and isinstance(holder[2], str) else ""
    if node[0] == "li" and (found := _TASK.match(start)):
        status = links.task_settings.status(found[1])
        kind = status.type.lower().replace("_", "-")
        box = [
            "span",
            {"class": "checkbox", "label": status.name},
            _BOX_MARKS.get(found[1], found[1]),
        ]
        node[1]["class"] = f"task {kind}"
        holder[2:3] = [box, start[found.end() :]]
    elif node[0] == "blockquote" and (found := _CALLOUT.match(start)):
        node[1]["class"] = "callout"
        holder[2] = ["strong", {}, start[found.end() :] or found[1].capitalize()]
