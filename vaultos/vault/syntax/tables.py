"""Finds and escapes the `|` of links in tables, which would otherwise end the table's cell."""

import re
from collections import Counter

from vaultos.vault.syntax.merge import differences, split_lines
from vaultos.vault.syntax.note import BOM, Note

_LINK_OR_CODE = re.compile(
    r"""\\. | (?<!`)(?P<ticks>`++)[^\r\n]{1,2000}?(?<!`)(?P=ticks)(?!`)
    | (?P<link> !?\[\[[^\[\]\r\n]{1,1000}+\]\]
              | !?\[[^\[\]\r\n]{0,1000}+\]\([^()\r\n]{0,2000}+\) )""",
    re.VERBOSE,
)
_BAR = re.compile(r"(?<!\\)\|")
_MAY_BE_SPLIT = re.compile(r"\[[^\[\]\r\n|]{0,1000}+\|")
_DELIMITER_ROW = re.compile(r"[\r\n][\t >]*+[|:-](?:[|:-]|[^\S\r\n])+(?![^\r\n])")


def split_links(note: Note) -> list[re.Match[str]]:
    """The links in tables that hold an unescaped `|`."""
    if "-" not in note.text or not _MAY_BE_SPLIT.search(note.text):
        return []
    if not _DELIMITER_ROW.search(note.text, note.front_matter.body_start):
        return []
    tokens = _LINK_OR_CODE.finditer(note.text, note.front_matter.body_start)
    found = [token for token in tokens if token["link"] and _BAR.search(token[0])]
    # A table with such a link in its header parses as a table only once that is escaped.
    rows = (
        set(Note(note.path, BOM + _with_escapes(note.text, found)).table_rows) if found else set()
    )
    return [link for link in found if note.line_at(link.start()) in rows]


def escape_link_bars(text: str, old: str = "") -> str:
    """Escape the `|` of links in tables, but only in the links that `text` adds to `old`."""
    if not _MAY_BE_SPLIT.search(text):
        return text
    before, after = split_lines(old), split_lines(text)
    note, added = Note("The text", BOM + text), []
    spans = [
        span
        for span in differences(before, after)
        if any(map(_MAY_BE_SPLIT.search, after[span[2] : span[3]]))
    ]
    links = split_links(note) if spans else []
    known = Counter(link[0] for link in split_links(Note("The text", BOM + old))) if links else {}
    for start, end, first, last in spans:
        tokens = _LINK_OR_CODE.finditer("".join(before[start:end]))
        kept = Counter(token[0] for token in tokens if token[0] in known)
        for link in links:
            if note.offset_of(first + 1) <= link.start() < note.offset_of(last + 1):
                kept[link[0]] -= 1
                added += [link] * (kept[link[0]] < 0)
    return _with_escapes(text, added)


def escaped(link: str) -> str:
    return _BAR.sub(r"\\|", link)


def _with_escapes(text: str, links: list[re.Match[str]]) -> str:
    pieces, at = [], 0
    for link in links:
        pieces += [text[at : link.start()], escaped(link[0])]
        at = link.end()
    return "".join(pieces) + text[at:]
