"""Finds links and tags in running text, with their offsets, so that an edit can splice them."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from vaultos.vault.paths import fold

_MAX_NESTING = 20  # of brackets; each link keeps a copy of the text inside it
_NOT_IN_TAG = (
    r"""\s!"#$%&'()*+,.:;<=>?@\[\\\]^`{|}~"""
    "\u2000-\u200c\u200e-\u206f\u2e00-\u2e7f\u3001-\u3004\u3008-\u3011\u3014-\u301f"
    "\uff01-\uff0f\uff1a-\uff1f"
)
# Every repeat is bounded, so that no line takes quadratic time.
_WIKILINK = r"\[\[(?!\[)(?P<wiki>(?>(?!\[\[|\]\])[^\r\n]){1,1000}+)\]\]"
_ADDRESS = r"""\]\([ \t]*+
    (?: <(?P<angled>[^<>\r\n]{0,2000}+)>
      | (?P<bare>(?>\\.|[^\s()\\]|\([^\s()]{0,200}+\)){0,2000}+) )
    (?:[ \t]++(?:"[^"\r\n]{0,500}+"|'[^'\r\n]{0,500}+'))?[ \t]*+\)"""
_TOKEN = re.compile(
    rf"""(?=[\\`<$!\[\]\#])(?:
      \\[^\w\s]
    | (?<!`)(?P<ticks>`++)(?s:.{{1,2000}}?)(?<!`)(?P=ticks)(?!`)
    | <!--(?s:(?:(?!<!--).){{0,5000}}?)-->
    | \$\$[^$]{{1,2000}}+\$\$
    | \$(?![\s$])[^$\n]{{1,500}}+(?<!\s)\$(?!\d)
    | !?{_WIKILINK}
    | (?P<open>!?\[)
    | {_ADDRESS}
    | (?P<close>\])
    | (?<!\S)\#(?P<tag>[^{_NOT_IN_TAG}]++)
    )""",
    re.VERBOSE,
)
_ANY_LINK = re.compile(rf"(?=[\[\]])(?={_WIKILINK}|{_ADDRESS})", re.VERBOSE)
_DEFINITION = re.compile(
    r"""(?>[ \t>]|[-*+]\ ){0,100}+ \[(?!\^)(?>\\.|[^\[\]\\\r\n]){1,1000}+\]:
    [ \t]*+ (?:(?:\r\n?|\n)[ \t>]*+)?
    (?: <(?P<angled>[^<>\r\n]{1,2000}+)> | (?P<bare>[^\s<\[]\S{0,2000}+) )
    (?:\s++(?:"[^"\r\n]{0,500}+"|'[^'\r\n]{0,500}+'|\([^()\r\n]{0,500}+\)))?
    [ \t]*+(?:\r\n?|\n|\Z)""",
    re.VERBOSE,
)
TAG_NAME = re.compile(f"[^{_NOT_IN_TAG}]+")
SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:|//")
_PLACEHOLDER = re.compile(r"\{\{\s?(date|time|title|value)\b[^{}]{0,100}\}\}|<%", re.IGNORECASE)
_ESCAPE = re.compile(r"\\([^\w\s])")


class Link(NamedTuple):
    """A link into the vault. Offsets count characters of the text that was scanned."""

    target: str  # decoded; empty for a link to the note itself
    subpath: str  # "Heading", "Parent#Child" or "^id"; empty if there is none
    shown: str
    embed: bool
    wiki: bool  # False for a Markdown link
    start: int
    end: int
    target_start: int
    target_end: int
    key: str = ""  # the property that holds it; the offsets then span the whole YAML value


class Tag(NamedTuple):
    """An inline #tag, without its `#`, and its offset."""

    name: str
    start: int


def scan(text: str, start: int = 0, end: int | None = None) -> Iterator[Link | Tag]:
    """The links and tags of one block of prose, leaving out code, math and HTML comments."""
    openers: deque[re.Match[str]] = deque(maxlen=_MAX_NESTING)
    for token in _TOKEN.finditer(text, start, len(text) if end is None else end):
        kind = token.lastgroup
        if kind == "wiki":
            if token["wiki"].strip():
                yield _wikilink(token)
        elif kind == "tag":
            if is_tag(token["tag"]):
                yield Tag(token["tag"], token.start())
        elif kind == "open":
            openers.append(token)
        elif kind in ("close", "angled", "bare") and openers:
            opener = openers.pop()
            if kind != "close" and token[kind] and not SCHEME.match(token[kind]):
                yield _markdown_link(opener, token, kind)


def definitions(text: str, start: int, end: int) -> Iterator[Link]:
    """The `[label]: Note.md` lines that open a paragraph."""
    while found := _DEFINITION.match(text, start, end):
        group = "angled" if found["angled"] else "bare"
        if not SCHEME.match(found[group]):
            yield _markdown_link(found, found, group)._replace(end=found.end(group))
        start = found.end()


def possible_targets(text: str) -> Iterator[str]:
    """The targets of all that looks like a link, even in code. None that `scan` finds is missed."""
    for token in _ANY_LINK.finditer(text):
        if token["wiki"]:
            yield _split_wikilink(token["wiki"])[0].strip()
        elif (address := token["angled"] or token["bare"]) and not SCHEME.match(address):
            yield _decoded(address.partition("#")[0])


def links_in(text: str) -> list[Link]:
    return [found for found in scan(text) if isinstance(found, Link)]


def whole_link(text: str) -> Link | None:
    """The link, if `text` is one link and nothing else. Only such a property value is a link."""
    text = text.strip()
    links = links_in(text) if text.startswith(("[", "![")) else []
    return next((link for link in links if (link.start, link.end) == (0, len(text))), None)


def is_tag(name: str) -> bool:
    return bool(TAG_NAME.fullmatch(name)) and not name.isdigit()


def has_tag(tags: Iterable[str], wanted: str) -> bool:
    """Whether `wanted`, or a tag nested below it, is there. Case and a leading `#` are ignored."""
    prefix = fold(wanted).strip("#/ ") + "/"
    return any(f"{fold(tag).lstrip('#')}/".startswith(prefix) for tag in tags)


def has_placeholder(text: str) -> bool:
    """Whether a template's {{date}} or Templater's <% %> is still to be filled in."""
    return bool(_PLACEHOLDER.search(text))


def _wikilink(token: re.Match[str]) -> Link:
    path, subpath, shown = _split_wikilink(token["wiki"])
    at = token.start("wiki") + len(path) - len(path.lstrip())
    target, embed = path.strip(), token[0][0] == "!"
    return Link(target, subpath.strip(), shown, embed, True, *token.span(), at, at + len(target))


def _split_wikilink(inside: str) -> tuple[str, str, str]:
    """Its path, its subpath and the text that it shows."""
    address, bar, shown = inside.partition("|")
    if bar:
        address = address.removesuffix("\\")  # a table cell escapes the bar
    path, _, subpath = address.partition("#")
    return path, subpath, shown


def _decoded(path: str) -> str:
    return unquote(_ESCAPE.sub(r"\1", path))


def _markdown_link(opener: re.Match[str], token: re.Match[str], group: str) -> Link:
    path, _, subpath = token[group].partition("#")
    return Link(
        target=_decoded(path),
        subpath=unquote(subpath),
        shown=token.string[opener.end() : token.start()],
        embed=opener[0][0] == "!",
        wiki=False,
        start=opener.start(),
        end=token.end(),
        target_start=token.start(group),
        target_end=token.start(group) + len(path),
    )
