"""Parses Obsidian's search operators in a query, and tests those that need a note's text.

Whatever is not clearly an operator is ordinary text.
"""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, pairwise
from typing import TYPE_CHECKING

from vaultos.errors import UsageError, VaultosError
from vaultos.index.build import documents
from vaultos.index.build.machine_data import written_text
from vaultos.index.build.passages import OutlinedNote, Passage
from vaultos.index.build.store import Catalog, CatalogEntry
from vaultos.index.search.terms import Terms
from vaultos.index.text import fold, stems, words
from vaultos.vault import paths
from vaultos.vault.document_kinds import kind_of
from vaultos.vault.vault import Vault

if TYPE_CHECKING:
    from vaultos.vault.engine.limits import Pattern


MAX_QUERY = 4000  # characters
MAX_CONDITIONS = 40
UNITS = ("line", "block", "section")  # operators whose parts must all match within one such unit
TEXT_KINDS = ("word", "phrase", "content", "match-case")
_MAX_DEPTH = 8
_TAKE_A_REGEX = ("word", "content", "match-case", "path", "file", "task", "task-todo", "task-done")

_TOKEN = re.compile(
    r"""(?P<minus>(?<![^\s(])-(?=[^\W\d]|["“(\[\#/]))?
      (?P<operator>(?<![^\s(-])(?i:tag|path|file|content|task-todo|task-done|task
        |modified|line|block|section|match-case|ignore-case):)?
      (?: (?P<open>\()
        | (?P<close>\))
        | ["“](?<![A-Za-z0-9].)(?P<phrase>(?>\\"|[^"“”])*+)["”]
        | (?<![^\s(-])\[(?P<key>[^\[\]:]{1,100}+)(?::(?P<value>(?>\[\[[^\]]*+\]\]|[^\[\]])*+))?\]
          (?![^\s)])
        | (?<![^\s(:-])/(?!\s)(?P<regex>(?>\\.|[^/\\])++)(?<!\s)/(?![^\s)])
        | (?P<word>[^\s()"“”]++)
        | (?P<stray>\S)
        | (?(operator)|(?!)) )""",
    re.VERBOSE,
)

MAX_SECONDS = 20

_BLOCK_END = re.compile(r"\n[ \t>]*\n|\n(?=[ \t>]*(?:[-*+]|\d+[.)]|#{1,6}) )|^(#{1,6} .*)\n", re.M)
_BOXES = {"task": r"\[.\]", "task-todo": r"\[ \]", "task-done": r"\[[^ ]\]"}
_EXCERPT_LENGTH = 60


@dataclass(frozen=True)
class Condition:
    """A node of a query's operator tree.

    `kind` is an operator's name, or word, phrase, property, all or any.
    """

    kind: str
    value: str = ""
    key: str = ""
    parts: tuple["Condition", ...] = ()
    negated: bool = False
    is_regex: bool = False

    def wanted(self) -> Iterator["Condition"]:
        """The leaf conditions that are not negated."""
        if not self.negated:
            yield from chain(*(part.wanted() for part in self.parts)) if self.parts else [self]

    def size(self) -> int:
        return sum(part.size() for part in self.parts) if self.parts else 1


@dataclass(frozen=True)
class ParsedQuery:
    """A query split into the text to rank by and the condition to filter by."""

    text: str
    condition: Condition | None = None


Test = Callable[[str], bool]


def parse_query(query: str, plain: bool, is_property: Test, is_tag: Test) -> ParsedQuery:
    """Parse a query. A `plain` one is prose, such as a chat message, and has no operators."""
    if len(query) > MAX_QUERY and not plain:
        raise UsageError(f"A query can have at most {MAX_QUERY} characters. Shorten it.")
    # A long message tends to ask its question at the start or the end.
    if len(query) > MAX_QUERY:
        query = f"{query[: MAX_QUERY // 2 - 1]} {query[-MAX_QUERY // 2 :]}"
    query = query.encode(errors="replace").decode()
    if plain:
        return ParsedQuery(query.strip())
    tree = _Parser(query, is_property, is_tag).group("word", 0)
    worded = (c for c in tree.wanted() if c.kind in TEXT_KINDS and not c.is_regex)
    text = " ".join(c.value for c in worded)
    condition = _required(tree)
    if condition and condition.size() > MAX_CONDITIONS:
        raise UsageError(f"A query can have at most {MAX_CONDITIONS} operators. Use fewer.")
    return ParsedQuery(text, condition)


class _Parser:
    """A recursive-descent parser of the operator syntax."""

    def __init__(self, query: str, is_property: Test, is_tag: Test) -> None:
        self._tokens = _TOKEN.finditer(query)
        self._is_property, self._is_tag = is_property, is_tag

    def group(self, kind: str, depth: int) -> Condition:
        """Parse up to the closing bracket. A space binds tighter than OR."""
        branches: list[list[Condition]] = [[]]
        for token in self._tokens:
            if token["close"] and depth:
                break
            if token[0] == "OR":
                branches.append([])
            elif found := self._one(token, kind, depth):
                branches[-1].append(replace(found, negated=bool(token["minus"])))
        joined: list[list[Condition]] = []
        for branch in filter(None, branches):
            # OR between two plain words leaves the rest of the query applying to both.
            if joined and _is_word(joined[-1][-1]) and _is_word(branch[0]):
                last = joined[-1].pop()
                earlier = last.parts if last.kind == "any" else (last,)
                joined[-1] += [Condition("any", parts=(*earlier, branch[0])), *branch[1:]]
            else:
                joined.append(branch)
        return Condition("any", parts=tuple(Condition("all", parts=tuple(b)) for b in joined))

    def _one(self, token: re.Match[str], kind: str, depth: int) -> Condition | None:
        kind = token["operator"][:-1].lower() if token["operator"] else kind
        if kind not in UNITS:
            return self._term(token, "content" if kind == "ignore-case" else kind, depth)
        if token.lastgroup == "operator":
            return Condition("word", kind)
        inner = self._term(token, "content", depth)
        return inner and Condition(kind, parts=(inner,))

    def _term(self, token: re.Match[str], kind: str, depth: int) -> Condition | None:
        if token["open"]:
            group = self.group(kind, depth + 1) if depth < _MAX_DEPTH else None
            return group if group and group.parts else None
        if token["key"]:
            key = fold(token["key"]).strip('" ')
            if self._is_property(key) or (token["value"] and not token["value"][0].isspace()):
                return Condition("property", (token["value"] or "").strip(), key)
            return Condition("word", token[0])
        if token["regex"] and kind in _TAKE_A_REGEX and _compiles(token["regex"]):
            return Condition("content" if kind == "word" else kind, token["regex"], is_regex=True)
        value = token["word"] or token["regex"] or (token["phrase"] or "").replace('\\"', '"')
        could_be_tag = kind == "word" and token["word"] and len(value) > 1 and value[0] == "#"
        if could_be_tag and (token["minus"] or self._is_tag(value)):
            return Condition("tag", value)
        if kind in ("word", "content"):
            kind = "phrase" if token["phrase"] else kind
            return Condition(kind, value) if words(value) else None
        if value or kind.startswith("task"):
            return Condition(kind, value)
        return Condition("word", kind)


def _compiles(source: str) -> bool:
    from vaultos.vault.engine.limits import Pattern

    try:
        return bool(Pattern(source, ""))
    except VaultosError:
        return False


def _is_word(condition: Condition) -> bool:
    if condition.negated:
        return False
    return all(map(_is_word, condition.parts)) if condition.parts else condition.kind == "word"


def _required(condition: Condition) -> Condition | None:
    """The part of a condition that filters. Plain words only rank, except as alternatives in OR."""
    if _is_word(condition) or (condition.kind == "any" and not condition.parts):
        return None
    if condition.negated or not condition.parts or condition.kind in UNITS:
        return condition
    if condition.kind == "any":
        return replace(condition, parts=tuple(_required(p) or p for p in condition.parts))
    return replace(condition, parts=tuple(filter(None, map(_required, condition.parts))))


class TextMatcher:
    """Tests the operators that the keyword index cannot answer, by reading each note's text.

    These are `line:`, `block:`, `section:`, `match-case:` and regular expressions. It has a
    deadline, so make one for each search.
    """

    def __init__(self, vault: Vault, catalog: Catalog) -> None:
        self._vault, self._catalog = vault, catalog
        self._deadline = time.monotonic() + MAX_SECONDS
        self.excerpts: dict[int, str] = {}  # by file id, the text that met a condition

    def meets(self, entry: CatalogEntry, condition: Condition) -> bool:
        """Whether the file matches the condition. `condition.negated` is left to the caller."""
        note = OutlinedNote(entry.path, self._text(entry))
        inner = condition.parts[0] if condition.parts else replace(condition, negated=False)
        for unit in _units(note, condition.kind):
            self.check_time()
            if _holds(inner, unit):
                if not condition.negated:
                    self.excerpts[entry.id] = _excerpt(inner, unit)
                return True
        return False

    def lines(self, entry: CatalogEntry, query: ParsedQuery, terms: Terms) -> Iterator[Passage]:
        """Each line that holds a word, or meets an operator about text."""
        wanted = query.condition.wanted() if query.condition else ()
        tests = [part for part in wanted if part.kind in (*TEXT_KINDS, "tag", *_BOXES)]
        of_text = [part for part in tests if part.kind != "tag"]
        quoted = set(stems(" ".join(part.value for part in of_text)))
        if paths.is_text(entry.path):
            rows = [Passage(text, n) for n, text in enumerate(self._text(entry).split("\n"), 1)]
        else:
            passages = self._catalog.passages(entry)
            has_rows = kind_of(entry.path) == "table"
            rows = [
                passage._replace(text=text, line=passage.line + below * has_rows)
                for passage in passages
                for below, text in enumerate(passage.text.splitlines())
            ]
        for row in (row for row in rows if row.text.strip()):
            self.check_time()
            shown = of_text if terms.main else of_text or tests
            if terms.matched_in(row.text) - quoted or any(
                _is_on_line(part, row.text) for part in shown
            ):
                yield row

    def check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise UsageError("This query takes too long. Narrow it with path: or tag:.")

    def _text(self, entry: CatalogEntry) -> str:
        if paths.is_text(entry.path) and not entry.profile:
            with suppress(VaultosError):
                text = documents.read_file(self._vault, entry.path).decode(errors="replace")
                text = text.replace("\r\n", "\n").replace("\r", "\n")
                return written_text(OutlinedNote(entry.path, text))
        return "\n\n".join(passage.text for passage in self._catalog.passages(entry))


def needs_text(condition: Condition) -> bool:
    if condition.kind in UNITS or condition.kind == "match-case":
        return True
    return condition.is_regex and condition.kind in TEXT_KINDS


def in_whole_note(condition: Condition) -> Condition:
    """A weaker condition that the index can answer, which spares reading most notes.

    A note meets it for certain if one of its lines meets the given one.
    """
    if needs_text(condition) or (condition.negated and _is_of_text(condition)):
        return Condition("all")
    if condition.negated:
        return condition
    return replace(condition, parts=tuple(map(in_whole_note, condition.parts)))


def holds_for_certain(condition: Condition, part: str) -> bool:
    """Whether this part of a text proves that the whole text meets the condition."""

    def needs_more(each: Condition) -> bool:
        is_mixed = each.kind == "any" and not all(map(_is_of_text, each.parts))
        return _is_of_text(each) and (each.negated or is_mixed or any(map(needs_more, each.parts)))

    return not needs_more(condition) and _holds(condition, part)


def regex_finds(condition: Condition, text: str) -> bool:
    return _pattern(condition).matches(text)


def _is_of_text(condition: Condition) -> bool:
    return condition.kind in TEXT_KINDS or any(map(_is_of_text, condition.parts))


def _units(note: OutlinedNote, kind: str) -> Iterator[str]:
    if kind == "line":
        yield from filter(None, note.text.split("\n"))
    elif kind == "block":
        yield from filter(None, _BLOCK_END.split(note.text))
    elif kind == "section":
        starts = [1, *(heading.line for heading in note.headings), note.line_count + 1]
        yield from (note.lines(first, after - 1) for first, after in pairwise(starts))
    else:
        yield note.text


def _holds(condition: Condition, text: str) -> bool:
    if not _is_of_text(condition):
        return True  # `in_whole_note` has settled it
    if condition.kind in UNITS:
        units = _units(OutlinedNote("", text), condition.kind)
        found = any(_holds(condition.parts[0], unit) for unit in units)
    elif condition.parts:
        results = (_holds(part, text) for part in condition.parts)
        found = any(results) if condition.kind == "any" else all(results)
    elif condition.is_regex:
        found = regex_finds(condition, text)
    elif condition.kind == "match-case":
        found = condition.value in text
    else:
        found = _joined_words(condition.value) in _joined_words(text)
    return found != condition.negated


def _is_on_line(condition: Condition, line: str) -> bool:
    if condition.kind in TEXT_KINDS:
        return _holds(condition, line)
    box = _BOXES.get(condition.kind)
    if box and not re.match(rf"[ \t>]*+(?:[-*+]|\d+[.)]) ++{box}", line):
        return False
    if condition.is_regex:
        return regex_finds(condition, line)
    return fold(condition.value if box else condition.value.lstrip("#")) in fold(line)


def _excerpt(condition: Condition, text: str) -> str:
    """A short excerpt that starts at the first match, by which to find the passage to show."""
    for part in filter(_is_of_text, condition.wanted()):
        for line in (line for line in text.split("\n") if _holds(part, line)):
            if part.is_regex:
                start = len(_pattern(part).split(line)[0])
            else:
                start = max(0, line.lower().find(part.value.lower()))
            start = line.rfind(" ", 0, start) + 1
            return line[start : start + _EXCERPT_LENGTH]
    return ""


@lru_cache(maxsize=64)
def _joined_words(text: str) -> str:
    return f" {' '.join(words(text))} "


@lru_cache(maxsize=64)
def _pattern(condition: Condition) -> "Pattern":
    from vaultos.vault.engine.limits import Pattern

    return Pattern(condition.value, "m" if condition.kind == "match-case" else "im")
