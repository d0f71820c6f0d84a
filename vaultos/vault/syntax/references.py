"""Finds the links that Obsidian's graph omits but a move must update, and writes citations.

Such links stand unquoted in properties, in HTML, and in queries of Dataview, Bases and Tasks.
"""

import html
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple
from urllib.parse import quote, unquote

from vaultos.vault import paths
from vaultos.vault.document_kinds import is_document
from vaultos.vault.syntax import inline, yaml12
from vaultos.vault.syntax.inline import Link
from vaultos.vault.syntax.note import Note, anchor_key, anchor_text
from vaultos.vault.syntax.resolve import Resolver

_LANGUAGES = {"dataview": "dql", "tasks": "tasks", "base": "base", "dataviewjs": "js"}

_LIST = r"'[^'\]]{1,1000}+'\s*+[,\]]|[\d\s.-]*+,[\d\s.,-]*+\]\]"  # of texts or numbers: no link
_WIKILINK = rf"""(?P<wiki>!?\[\[(?!{_LIST})[^\[\]"\r\n]{{1,1000}}+\]\])"""
_IN_PROPERTIES = re.compile(rf"(?<!\S)#[^\r\n]*|{_WIKILINK}")
_STRING = r"""(?P<quote>\\?"|''?)(?P<path>[^\[\]"\r\n]{1,1000}?)(?<!\\)(?P=quote)"""
_IN_QUERY = re.compile(
    rf"{_WIKILINK}|\b(?:link|file|hasLink|linksTo|page|fileLink)\(\s*+{_STRING}(?=\s*+[,)])"
)
_FOLDER = re.compile(rf"(?:\binFolder\(|\bfile\.folder\s*+[=!]=?)\s*+{_STRING}(?!\s*\+|')")
_SOURCES = r"""(?>[\s>()!-]|\b(?:and|or|outgoing)\b|#[^\s()]++|\[\[[^\[\]\n]*+\]\]|"[^"\n]*+")++"""
_TEXT = r'"(?>\\.|[^"\\\n])*+"'
_FROM = re.compile(rf"{_TEXT}|(?<![\w.-])from\b(?P<sources>{_SOURCES})", re.IGNORECASE)
_PAGES = re.compile(rf"\b(?:pages|pagePaths)\(\s*+['`](?P<sources>{_SOURCES})", re.IGNORECASE)
_DQL_START = re.compile(r"['`][\s>]*+(?:(?i:table|list|task|calendar)|FROM)\b")
_RUNS_DQL = re.compile(r"(?i:query|queryMarkdown|execute)\(\s*+$")
_PATH_TESTS = (
    re.compile(
        r"(?:^[\s>]*+|(?P<open>\())(?P<field>path|folder|root) (?:includes|does not include) "
        r"(?P<path>(?(open)(?>[^()\r\n]|\([^()\r\n]*+\))++|[^\r\n]*\S))",
        re.MULTILINE,
    ),
    re.compile(
        r"\bfile\.(?P<field>path|folder|root)\.(?:(?P<start>startsWith)|includes|contains)"
        rf"\(\s*+{_STRING}(?=\s*+\))"
    ),
    re.compile(
        r"\b(?:(?P<start>startswith)|i?contains)\(\s*+file\.(?P<field>path|folder)\s*+,"
        rf"\s*+{_STRING}(?=\s*+\))"
    ),
)
# A string comes first, since it can hold a comment's mark.
_COMMENTS = {
    "dql": re.compile(rf"{_TEXT}|\[\[[^\[\]\n]*+\]\]|(?P<comment>//.*)"),
    "js": re.compile(
        r"""(["'])(?>\\.|(?!\1).)*+\1|`(?>\\.|[^`])*+`|(?P<comment>//.*|/\*(?s:.*?)(?:\*/|\Z))"""
    ),
    "tasks": re.compile(r"(?m)(?P<comment>^[ \t>]*+#.*|\{\{!.*?\}\})"),
    "base": re.compile(rf"{_TEXT}|'[^'\n]*+'|(?P<comment>(?<!\S)#.*)"),
}
_QUOTED = re.compile(r'"(?P<path>[^"\n]*+)"')
_COMPUTED = re.compile(r"[${]\{|['`]\s*\+|\+\s*['`]|^[A-Za-z][A-Za-z0-9+.-]*:|^//")
_JS_STRING = re.compile(r"""(["'])(?>\\.|(?!\1).)*+\1|`(?>\\.|[^`])*+`""")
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
_ADDRESSES = ("href", "src", "poster", "data-href")

_BREAKS_A_WIKILINK = re.compile(r"[#|]|\[\[|\]\]|^\[|\]$")


class Reference(NamedTuple):
    """A link outside Obsidian's graph, with the way to rewrite its target."""

    link: Link  # its offsets count characters of the note's text
    spell: Callable[[str], str]  # escapes a path as it must be written in that place
    is_yaml: bool = False  # the whole link is read as YAML, so some names need quotes around it

    def with_target(self, text: str, target: str) -> str:
        link = self.link
        new = text[link.start : link.target_start] + self.spell(target)
        new += text[link.target_end : link.end]
        if self.is_yaml and not yaml12.is_valid(f"key: {new}"):
            new = yaml12.quoted(new)
        return text[: link.start] + new + text[link.end :]


class PathTest(NamedTuple):
    """A query's comparison of each file's path with a piece of text."""

    reference: Reference
    field: str  # path, folder or root
    is_prefix: bool

    def passes(self, path: str, piece: str) -> bool:
        folder = paths.folder_of(path)
        parts = {"path": path, "folder": folder + "/", "root": folder.partition("/")[0] + "/"}
        value, piece = paths.fold(parts[self.field]), paths.fold(piece)
        return value.startswith(piece) if self.is_prefix else piece in value


class Query(NamedTuple):
    """One Dataview, Tasks or Bases query in a note."""

    language: str  # dql, tasks, base or js
    start: int
    end: int
    code: str  # the note's text up to its end, with the query's comments blanked


def references(note: Note) -> list[Reference]:
    found = [each for query in queries(note) for each in _in_query(note, query)]
    if not paths.is_base(note.path):
        found += [*_in_properties(note), *_in_html(note)]
    return [each for each in found if each.link.target and not _COMPUTED.search(each.link.target)]


def sources(note: Note) -> list[Reference]:
    """The folders and notes that queries draw from, each named by its whole path."""
    found: list[Reference] = []
    for query in queries(note):
        strings = list(_FOLDER.finditer(query.code, query.start))
        for clause in _source_clauses(query):
            strings += _QUOTED.finditer(query.code, *clause.span("sources"))
        enclosing = _enclosing(query)
        found += (_spelled(note, _path(each), query.language, enclosing) for each in strings)
    return found


def path_tests(note: Note) -> Iterator[PathTest]:
    for query in queries(note):
        enclosing = _enclosing(query)
        for pattern in _PATH_TESTS if query.language == "tasks" else _PATH_TESTS[1:]:
            for found in pattern.finditer(query.code, query.start):
                reference = _spelled(note, _path(found), query.language, enclosing)
                if reference.link.target and not _COMPUTED.search(reference.link.target):
                    yield PathTest(reference, found["field"], bool(found.groupdict().get("start")))


def _source_clauses(query: Query) -> list[re.Match[str]]:
    """The sources of Dataview's FROM and `dv.pages`. In any other string, "from" is prose."""
    spans = [(query.start, query.end)] if query.language == "dql" else []
    spans += [(start + 1, end - 1) for start, end in _strings(query) if _is_dql(query, start)]
    found = [each for span in spans for each in _FROM.finditer(query.code, *span)]
    if query.language == "js":
        found += _PAGES.finditer(query.code, query.start)
    return [each for each in found if each["sources"]]


def _is_dql(query: Query, start: int) -> bool:
    """Whether the JavaScript string that starts there is a query. "List of teas" is none."""
    opening = _DQL_START.match(query.code, start)
    is_run = _RUNS_DQL.search(query.code, max(query.start, start - 80), start)
    return bool(is_run or (opening and not opening[0].istitle()))


def _in_properties(note: Note) -> Iterator[Reference]:
    """The unquoted links in properties, which YAML reads as lists. In invalid YAML, every link."""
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
            is_object = found[1].lower() == "data" and token["tag"][:7].lower() == "<object"
            if is_object or found[1].lower() in _ADDRESSES:
                written = re.split(r"\?|(?<!&)#", found[group])[0]
                start, end = found.start(group), found.start(group) + len(written)
                target = unquote(html.unescape(written))
                link = Link(target, "", "", False, False, start, end, start, end)
                yield Reference(link, partial(_as_address, written))


def _as_address(old: str, path: str) -> str:
    """The path as a URL, with spaces and non-ASCII letters encoded only if they were in `old`."""
    unsafe = r"""[%#?&"'<>=`]""" + r"|\s" * (" " not in old)
    unsafe += r"|[^\x00-\x7f]" * bool(re.search(r"%[89A-Fa-f]", old))
    return re.sub(unsafe, lambda found: quote(found[0], safe=""), path)


def _markup(note: Note) -> Iterator[re.Match[str]]:
    for first, last in note.markup:
        yield from _IN_MARKUP.finditer(note.text, note.offset_of(first), note.offset_of(last + 1))


def queries(note: Note) -> Iterator[Query]:
    if paths.is_base(note.path):
        yield _query(note, "base", 0, len(note.text))
        return
    for fence in note.fences if "```" in note.text or "~~~" in note.text else ():
        if language := _LANGUAGES.get(fence.language.partition(" ")[0]):
            after = fence.line + 2 + fence.code.removesuffix("\n").count("\n")
            yield _query(note, language, note.offset_of(fence.line + 1), note.offset_of(after))
    for token in _markup(note) if re.search(r"`\s?\$?=", note.text) else ():
        if opening := re.match(r"\s?(\$?)=(?!=)", token["code"] or ""):
            yield _query(note, "js" if opening[1] else "dql", *token.span("code"))


def _query(note: Note, language: str, start: int, end: int) -> Query:
    code = _COMMENTS[language].sub(
        lambda found: " " * len(found[0]) if found["comment"] else found[0], note.text[start:end]
    )
    return Query(language, start, end, note.text[:start] + code)


def _in_query(note: Note, query: Query) -> Iterator[Reference]:
    enclosing = _enclosing(query)
    for found in _IN_QUERY.finditer(query.code, query.start):
        link = _wikilink(found) if found["wiki"] else _path(found)
        # Outside a string, JavaScript's [[tea]] is a list in a list.
        if link and (query.language != "js" or enclosing(link.start)):
            yield _spelled(note, link, query.language, enclosing)


def _strings(query: Query) -> list[tuple[int, int]]:
    """The start and end of each string literal in a JavaScript query."""
    found = _JS_STRING.finditer(query.code, query.start) if query.language == "js" else ()
    return [each.span() for each in found]


def _enclosing(query: Query) -> Callable[[int], str]:
    """A function that gives the quote mark of the JavaScript string around an offset, if any."""
    strings = _strings(query)

    def mark_at(offset: int) -> str:
        at = bisect_right(strings, (offset, offset)) - 1
        return query.code[strings[at][0]] if at >= 0 and offset < strings[at][1] else ""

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
    """A `Reference` for the link, which escapes apostrophes as the strings around it require."""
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


def cite(resolver: Resolver, path: str, heading: str = "") -> str:
    """A link to a file and heading, as `[[Note#Heading]]`. For a PDF, `heading` is `page=N`.

    Give it the resolver of the whole vault, because that is where Obsidian follows the link.
    """
    has_parts = paths.is_note(path) or is_document(path)
    subpath = anchor_text(heading) if has_parts and anchor_key(heading) else ""
    target = resolver.shortest(path)
    if _BREAKS_A_WIKILINK.search(target):
        address = quote(path) + (f"#{quote(subpath, safe='=')}" if subpath else "")
        return f"[{anchor_text(paths.title_of(path))}]({address})"
    return f"[[{target}#{subpath}]]" if subpath else f"[[{target}]]"
