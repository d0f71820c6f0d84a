"""Links that Obsidian's graph leaves out, and that a move must still follow.

They stand unquoted in properties, in HTML, and in the queries of Dataview, Bases and Tasks.
"""

import html
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple
from urllib.parse import quote, unquote

from vaultos.vault import inline, paths, yaml12
from vaultos.vault.inline import Link
from vaultos.vault.note import Note

_LANGUAGES = {"dataview": "dql", "tasks": "tasks", "base": "base", "dataviewjs": "js"}

_LIST = r"'[^'\]]{1,1000}+'\s*+[,\]]|[\d\s.-]*+,[\d\s.,-]*+\]\]"  # of texts or numbers: no link
_WIKILINK = rf"""(?P<wiki>!?\[\[(?!{_LIST})[^\[\]"\r\n]{{1,1000}}+\]\])"""
_IN_PROPERTIES = re.compile(rf"(?<!\S)#[^\r\n]*|{_WIKILINK}")
_STRING = r"""(?P<quote>\\?"|''?)(?P<path>[^\[\]"\r\n]{1,1000}?)(?<!\\)(?P=quote)"""
_IN_QUERY = re.compile(
    rf"{_WIKILINK}|\b(?:link|file|hasLink|linksTo|page|fileLink)\(\s*+{_STRING}(?=\s*+[,)])"
)
_FOLDER = re.compile(rf"(?:\binFolder\(|\bfile\.folder\s*+[=!]=?)\s*+{_STRING}(?!\s*\+|')")
_FROM = re.compile(
    r"""(?:\bfrom\b|\bpages\(\s*+['`])
    (?>[\s>()!-] | \b(?:and|or|outgoing)\b | \#[^\s()]++ | \[\[[^\[\]\n]*+\]\] | "[^"\n]*+")++""",
    re.IGNORECASE | re.VERBOSE,
)
_QUOTED = re.compile(r'"(?P<path>[^"\n]*+)"')
_COMPUTED = re.compile(r"[${]\{|['`]\s*\+|\+\s*['`]|^[A-Za-z][A-Za-z0-9+.-]*:|^//")
_JS_STRING = re.compile(r"""//.*|(["'])(?>\\.|(?!\1).)*+\1|`(?>\\.|[^`])*+`""")
_YAML_QUOTE = re.compile(r"""[ \t>]*+(?>- ++)*+(?:[^\s'":][^'":\r\n]{0,200}+: +)?(['"]?)""")

_IN_MARKUP = re.compile(
    r"""\\[^\w\s]
    | (?<!`)(?P<ticks>`++)(?P<code>(?s:.{1,2000}?))(?<!`)(?P=ticks)(?!`)
    | <!--(?s:(?:(?!<!--).){0,5000}?)-->
    | <(?P<raw>(?i:code|pre|script))\b(?s:(?:(?!<(?P=raw)).){0,5000}?)</(?P=raw)>
    | (?P<tag><[A-Za-z][\w-]{0,30}+\s(?>[^<>"']|"[^"]{0,2000}+"|'[^']{0,2000}+'){1,2000}+>)""",
    re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"""\s([\w-]++)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|([^\s"'>]++))""")
_ADDRESSES = ("href", "src", "poster", "data", "data-href")


class Reference(NamedTuple):
    link: Link  # its offsets count characters of the note's text
    spell: Callable[[str], str]  # gives a path as it must be written there
    is_yaml: bool = False  # the whole link is read as YAML, so some names need quotes around it

    def with_target(self, text: str, target: str) -> str:
        link = self.link
        new = text[link.start : link.target_start] + self.spell(target)
        new += text[link.target_end : link.end]
        if self.is_yaml and not yaml12.is_valid(f"key: {new}"):
            new = yaml12.quoted(new)
        return text[: link.start] + new + text[link.end :]


class _Query(NamedTuple):
    language: str  # dql, tasks, base or js
    start: int
    end: int


def references(note: Note) -> list[Reference]:
    found = [each for query in _queries(note) for each in _in_query(note, query)]
    if not paths.is_base(note.path):
        found += [*_in_properties(note), *_in_html(note)]
    return [each for each in found if each.link.target and not _COMPUTED.search(each.link.target)]


def sources(note: Note) -> list[Reference]:
    """The folders and notes that queries draw from, each named by its whole path."""
    found: list[Reference] = []
    for query in _queries(note):
        strings = list(_FOLDER.finditer(note.text, query.start, query.end))
        if query.language in ("dql", "js"):
            for clause in _FROM.finditer(note.text, query.start, query.end):
                strings += _QUOTED.finditer(note.text, *clause.span())
        enclosing = _enclosing(note, query)
        found += (_spelled(note, _path(each), query.language, enclosing) for each in strings)
    return found


def _in_properties(note: Note) -> Iterator[Reference]:
    """Unquoted, `[[Tea]]` is a list in a list. In invalid YAML, any link counts."""
    front = note.front_matter
    if "[[" not in front.source:
        return
    source = list(front.source)
    for text in front.document.texts:
        if re.search(r"\[\[|(?<!\S)#", text.value):
            source[text.start : text.end] = " " * (text.end - text.start)
    for found in _IN_PROPERTIES.finditer("".join(source)):
        if found["wiki"] and (link := _wikilink(found, front.start)):
            yield _spelled(note, link, "yaml")._replace(is_yaml=not front.error)


def _in_html(note: Note) -> Iterator[Reference]:
    for token in _markup(note) if "<" in note.text else ():
        for found in _ATTRIBUTE.finditer(note.text, *token.span()) if token["tag"] else ():
            group = found.lastindex or 0
            if found[1].lower() in _ADDRESSES:
                written = re.split(r"\?|(?<!&)#", found[group])[0]
                start, end = found.start(group), found.start(group) + len(written)
                target = unquote(html.unescape(written))
                link = Link(target, "", "", False, False, start, end, start, end)
                yield Reference(link, partial(_as_address, written))


def _as_address(old: str, path: str) -> str:
    """Spaces and letters are encoded if they were."""
    unsafe = r"""[%#?&"'<>=`]""" + r"|\s" * (" " not in old)
    unsafe += r"|[^\x00-\x7f]" * bool(re.search(r"%[89A-Fa-f]", old))
    return re.sub(unsafe, lambda found: quote(found[0], safe=""), path)


def _markup(note: Note) -> Iterator[re.Match[str]]:
    for first, last in note.markup:
        yield from _IN_MARKUP.finditer(note.text, note.offset_of(first), note.offset_of(last + 1))


def _queries(note: Note) -> Iterator[_Query]:
    if paths.is_base(note.path):
        yield _Query("base", 0, len(note.text))
        return
    for fence in note.fences if "```" in note.text or "~~~" in note.text else ():
        if language := _LANGUAGES.get(fence.language.partition(" ")[0]):
            after = fence.line + 2 + fence.code.removesuffix("\n").count("\n")
            yield _Query(language, note.offset_of(fence.line + 1), note.offset_of(after))
    for token in _markup(note) if re.search(r"`\s?\$?=", note.text) else ():
        if opening := re.match(r"\s?(\$?)=(?!=)", token["code"] or ""):
            yield _Query("js" if opening[1] else "dql", *token.span("code"))


def _in_query(note: Note, query: _Query) -> Iterator[Reference]:
    enclosing = _enclosing(note, query)
    for found in _IN_QUERY.finditer(note.text, query.start, query.end):
        link = _wikilink(found) if found["wiki"] else _path(found)
        # Outside a string, JavaScript's [[tea]] is a list in a list.
        if link and (query.language != "js" or enclosing(link.start)):
            yield _spelled(note, link, query.language, enclosing)


def _enclosing(note: Note, query: _Query) -> Callable[[int], str]:
    """Gives the quote mark of the JavaScript string that an offset is in, if it is in one."""
    tokens = _JS_STRING.finditer(note.text, query.start, query.end)
    strings = (
        [each.span() for each in tokens if each[0][0] != "/"] if query.language == "js" else []
    )

    def mark_at(offset: int) -> str:
        at = bisect_right(strings, (offset, offset)) - 1
        return note.text[strings[at][0]] if at >= 0 and offset < strings[at][1] else ""

    return mark_at


def _wikilink(found: re.Match[str], offset: int = 0) -> Link | None:
    link, at = inline.whole_link(found["wiki"]), offset + found.start()
    return link and link._replace(
        start=at,
        end=at + link.end,
        target_start=at + link.target_start,
        target_end=at + link.target_end,
    )


def _path(found: re.Match[str]) -> Link:
    target, _, subpath = found["path"].partition("#")
    start, end = found.span("path")
    return Link(target, subpath, "", False, True, start, end, start, start + len(target))


def _spelled(
    note: Note, link: Link, language: str, enclosing: Callable[[int], str] = lambda offset: ""
) -> Reference:
    """A name can hold an apostrophe, which the strings around it may have to escape."""
    marks, backslash, apostrophe = enclosing(link.start).replace("`", "`$"), "\\", "'"
    if language in ("base", "yaml"):
        outer = _YAML_QUOTE.match(note.text, note.offset_of(note.line_at(link.start)))
        assert outer
        marks = "'" if outer.end() < link.start and note.text[link.start - 1] == "'" else ""
        backslash, apostrophe = "\\" * (1 + (outer[1] == '"')), "'" * (1 + (outer[1] == "'"))

    def spell(path: str) -> str:
        escaped = "".join(backslash * (each in marks) + each for each in path)
        return escaped.replace("'", apostrophe)

    target = re.sub(r"\\+(?=['`$])", "", link.target.replace(apostrophe, "'"))
    return Reference(link._replace(target=target), spell)
