"""Renames a tag in a note's text: in the body, in the `tags` property, and in queries."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vaultos.errors import EditRefused
from vaultos.vault.paths import fold
from vaultos.vault.syntax import inline, properties, yaml12
from vaultos.vault.syntax.note import Note
from vaultos.vault.syntax.references import Query, queries

# Obsidian once read `tag` too, and Dataview still does.
_KEYS = ("tags", "tag")
_LISTED = re.compile(r"(?P<before>[,\s]*)(?P<mark>#?)(?P<name>[^,\s]+)")
_WRITTEN = re.compile(r"""[^,\s"'#]+""")
_ITEM_START = re.compile(r"[ \t]*-[ \t]+")
_LINE_REST = re.compile(r"[ \t]*(?P<comment>#[^\r\n]*)?(?:\r\n|\n|\r)")

_LOOK_BACK = 200  # characters of its line that can tell what a word in a query is
_WORD_OR_LINK = re.compile(rf"""(?P<link>\[\[[^\[\]"\r\n]*+\]\])|{inline.TAG_NAME.pattern}""")
_MARK = re.compile(r"(?<![\w/^\\])#$")  # a # that is in no link and no regular expression
_STRINGS = r"""(?>\s*+\[?\s*+(?:\\?"[^"\n]*+"|''?[^'\n]++''?)\s*+,?)++"""
# The places where a query takes a tag's name without its #.
_TAG_ARGUMENTS = re.compile(
    rf"""(?: \bhasTag\(
           | \be?tags(?:["']\])?\)?(?:\.(?:contains\w*+|includes)\( | \s*+[!=]?={{1,2}})
           | \b[ei]?contains\(\s*+[\w.]*?\be?tags\s*+,
        )(?P<names>{_STRINGS})""",
    re.VERBOSE,
)
_TAG_FILTERS = {
    "tasks": re.compile(r"\btags? (?:includes?|do(?:es)? not include) +#?", re.IGNORECASE),
    "search": re.compile(r"\btag: ?#?", re.IGNORECASE),
}
_TAKES_A_TAG = re.compile(r"tag|\bpages\(|\bpagePaths\(|\bFROM\b", re.IGNORECASE)


class Splice(NamedTuple):
    """New text for a span of the old."""

    start: int
    end: int
    text: str


class Renaming(NamedTuple):
    """A tag's old and new name, each without its `#`."""

    old: str
    new: str

    def covers(self, tag: str) -> bool:
        return f"{fold(tag)}/".startswith(fold(self.old) + "/")

    def of(self, tag: str) -> str:
        """What a tag is called afterwards. The nested part keeps its spelling."""
        if not self.covers(tag):
            return tag
        return "/".join([self.new, *tag.split("/")[self.old.count("/") + 1 :]])

    def occurs_in(self, text: str) -> bool:
        """Whether the old name stands in the text as a word, with or without a `#`."""
        return any(self.covers(found[0].strip("/")) for found in inline.TAG_NAME.finditer(text))


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """The text with these splices, which must not overlap."""
    pieces, at = [], 0
    for splice in sorted(splices):
        pieces += [text[at : splice.start], splice.text]
        at = splice.end
    return "".join(pieces) + text[at:]


def in_body(note: Note, renaming: Renaming) -> Iterator[Splice]:
    for first, last in note.prose:
        for found in inline.scan(note.text, note.offset_of(first), note.offset_of(last + 1)):
            if isinstance(found, inline.Tag) and renaming.of(found.name) != found.name:
                start = found.start + 1
                yield Splice(start, start + len(found.name), renaming.of(found.name))


def in_queries(note: Note, renaming: Renaming) -> tuple[list[Splice], list[int]]:
    """The splices in a note's or a Base's queries, and the lines that may still mean the tag."""
    splices, left = [], set()
    for query in all_queries(note):
        code, bare = query.code, _bare_tags(query)
        for found in _WORD_OR_LINK.finditer(code, query.start):
            if found["link"] or not renaming.covers(found[0].lstrip("/")):
                continue
            start, line = found.start(), note.line_at(found.start())
            before = code[max(note.offset_of(line), start - _LOOK_BACK) : start]
            # In JavaScript, "#work" can as well be a colour or the id of an element.
            is_marked = _MARK.search(before[-2:]) and (
                query.language != "js" or _TAKES_A_TAG.search(before)
            )
            if (is_marked or start in bare) and renaming.covers(found[0]):
                splices.append(Splice(*found.span(), renaming.of(found[0])))
            elif before.endswith("#") or "tag" in before.lower():
                left.add(line)
    return splices, sorted(left)


def all_queries(note: Note) -> Iterator[Query]:
    """The plugins' queries, and the `query` blocks in which Obsidian shows a search."""
    yield from queries(note)
    for fence in note.fences if "query" in note.text else ():
        if fence.language == "query":
            end = note.offset_of(fence.line + 2 + fence.code.removesuffix("\n").count("\n"))
            yield Query("search", note.offset_of(fence.line + 1), end, note.text[:end])


def _bare_tags(query: Query) -> set[int]:
    """The offsets at which a word is a tag's name, though it may have no `#`."""
    starts = {
        found.start("names") + mark.end()
        for found in _TAG_ARGUMENTS.finditer(query.code, query.start)
        for mark in re.finditer("[\"']", found["names"])
    }
    if pattern := _TAG_FILTERS.get(query.language):
        starts |= {found.end() for found in pattern.finditer(query.code, query.start)}
    return starts


def is_tags_key(key: str) -> bool:
    return key.strip().lower() in _KEYS


def in_properties(note: Note, renaming: Renaming) -> str:
    """The note's text with the tag renamed in `tags`. What a merge would repeat is dropped."""
    if fault := properties.front_matter_fault(note):
        raise EditRefused(f"{note.path} has invalid YAML front matter, {fault}.")
    front = note.front_matter
    source, wanted = front.source, dict(front.values)
    # From the end, so that offsets hold.
    for key in reversed(list(filter(is_tags_key, front.values))):
        value, texts = front.values[key], [t for t in front.document.texts if t.key == key]
        if not isinstance(value, str | list) or not any(renaming.occurs_in(t.value) for t in texts):
            continue
        renamed = _renamed_values([text.value for text in texts], renaming)
        is_flow = source.startswith("[", front.document.entries[key].value_start)
        for text, new in reversed(list(zip(texts, renamed, strict=True))):
            if new is None:
                source = _without_item(source, text, is_flow)
            elif new != text.value:
                written = _respelled(source[text.start : text.end], new, renaming)
                source = source[: text.start] + written + source[text.end :]
        wanted[key] = renamed[0] if isinstance(value, str) else _with_texts(value, renamed)
    return properties.with_checked_source(note, source, wanted)


def _renamed_values(values: list[str], renaming: Renaming) -> list[str | None]:
    """Each of a property's texts afterwards, or None for one that goes. A text may list several."""
    names = (found["name"] for value in values for found in _LISTED.finditer(value))
    taken = {fold(name) for name in names if not renaming.covers(name)}

    def rename(found: re.Match[str]) -> str:
        if not renaming.covers(found["name"]):
            return found[0]
        new = renaming.of(found["name"])
        if fold(new) in taken:
            return ""
        taken.add(fold(new))
        return found["before"] + found["mark"] + new

    results: list[str | None] = []
    for value in values:
        new = _LISTED.sub(rename, value)
        if new != value and value == value.lstrip(", "):
            new = new.lstrip(", ")
        results.append(new if new.strip() or new == value else None)
    return results


def _with_texts(items: list[object], texts: list[str | None]) -> list[object]:
    """The list with its texts replaced in order. Other items, such as numbers, stay."""
    replacements = iter(texts)
    paired = ((item, next(replacements, item) if isinstance(item, str) else item) for item in items)
    return [new for old, new in paired if new is not None or old is None]


def _respelled(written: str, value: str, renaming: Renaming) -> str:
    """YAML for the value, in the quotes and layout that the old one had, if they still serve."""
    quote = written[0] if written[0] in "\"'" else ""
    for spelling in (_WRITTEN.sub(lambda f: renaming.of(f[0]), written), quote + value + quote):
        source = f"key: {spelling}"
        if yaml12.is_valid(source) and yaml12.load(source).value == {"key": value}:
            return spelling
    return yaml12.quoted(value) + written[len(written.rstrip()) :]


def _without_item(source: str, item: yaml12.Text, is_flow: bool) -> str:
    before, after = source[: item.start], source[item.end :]
    if is_flow:
        if comma := re.match(r"\s*,\s*", after):
            return before + after[comma.end() :]
        return before.rstrip().removesuffix(",") + after
    line_start = max(before.rfind("\n"), before.rfind("\r")) + 1
    rest = _LINE_REST.match(after)
    if not rest or not _ITEM_START.fullmatch(before, line_start):
        return before + after  # which the check of the result refuses
    if rest["comment"]:
        return before.rstrip(" \t").removesuffix("-") + after.lstrip(" \t")
    return before[:line_start] + after[rest.end() :]
