"""YAML as Obsidian reads it: version 1.2 scalars, bounded, with the place of each value.

Values are built from the C parser's events. PyYAML's own constructors follow YAML 1.1, where
`no` is false and `12:30` is 750, and recurse without a limit. Dates stay text.
"""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from vaultos.errors import VaultosError

MAX_DEPTH = 50
MAX_VALUES = 200_000  # counted with aliases expanded
_CHARACTERS_PER_VALUE = 20  # a long text counts as many values

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
_HEX_OR_OCTAL = re.compile(r"0x[0-9a-fA-F]{1,13}|0o[0-7]{1,17}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]{1,30}(\.[0-9]*)?)([eE][-+]?[0-9]{1,3})?")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_CAUSES = (
    (r"^(<{7} |={7}$)", "a sync conflict left its marks here"),
    (r"^ *\t", "a tab indents it, where YAML takes spaces"),
    (r"^[ -]*\xa0|^[\w -]*:\xa0", "a no-break space stands where YAML takes an ordinary one"),
    (r'"[A-Za-z]:\\[^\\]', "a Windows path needs single quotes"),
)


class InvalidYaml(VaultosError):
    """The YAML cannot be read. `line` counts from 1 within its source."""

    def __init__(self, problem: str, line: int) -> None:
        super().__init__(f"line {line}: {problem}")
        self.problem, self.line = problem, line


class Entry(NamedTuple):
    """Where a top-level key and its value stand in the source."""

    start: int
    key_end: int
    value_start: int
    end: int


class Text(NamedTuple):
    """A text value, its top-level key and its place in the source, quotes included."""

    key: str
    value: str
    start: int
    end: int


@dataclass
class Document:
    """Parsed YAML, with the places of its top-level keys and of its text values."""

    value: Any = None
    entries: dict[str, Entry] = field(default_factory=dict)
    texts: list[Text] = field(default_factory=list)


def load(source: str) -> Document:
    try:
        return _Builder(source).document()
    except yaml.MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed at the end, but mended where it opens.
        mark = error.problem_mark
        if error.context_mark and (not mark or mark.index >= len(source.rstrip())):
            mark = error.context_mark
        line = min(mark.line + 1 if mark else 1, len(source.rstrip().splitlines()) or 1)
        raise InvalidYaml(_cause(source, line) or error.problem or "invalid YAML", line) from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise InvalidYaml(str(error).splitlines()[0], 1) from error


def is_valid(source: str) -> bool:
    try:
        load(source)
    except InvalidYaml:
        return False
    return True


def scalar(text: str) -> object:
    """The value of unquoted `text`."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    if _HEX_OR_OCTAL.fullmatch(text):
        return int(text, 0)
    return float(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else text


def quoted(value: object) -> str:
    """`value` as one line of JSON, which is YAML too."""
    text = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found.group()):04x}", text)


def inline(value: object) -> str:
    """`value` on one line, in quotes only where it would otherwise read as something else."""
    if isinstance(value, str) and value and not _UNPRINTABLE.search(value):
        try:
            if load(f"key: {value}").value == {"key": value} and "{{" not in value:
                return value
        except InvalidYaml:
            pass
    return quoted(value)


class _Builder:
    """Builds a `Document` from the parser's events."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.events: Iterator[Any] = iter(_LOADER(source).get_event, None)
        self.result = Document()
        self.anchors: dict[str, tuple[object, int, int]] = {}  # value, size and height
        self.deepest = 0
        self.count = 0
        self.key = ""
        self.end = 0  # where the last value that had any text ended

    def document(self) -> Document:
        next(self.events)
        if isinstance(next(self.events), yaml.DocumentStartEvent):
            self.result.value = self.value(next(self.events), 0)
            next(self.events)
            if isinstance(extra := next(self.events), yaml.DocumentStartEvent):
                raise _invalid("a second YAML document starts here", extra)
        return self.result

    def value(self, event: Any, depth: int) -> object:
        if depth > MAX_DEPTH:
            raise _invalid(f"values are nested more than {MAX_DEPTH} deep", event)
        counted, deepest_before = self.count, self.deepest
        self.count += 1
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, depth)
        self.deepest = depth
        if isinstance(event, yaml.ScalarEvent):
            self.count += len(event.value) // _CHARACTERS_PER_VALUE
            value = self.scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, depth + 1) for item in self.children(event)]
        elif event.flow_style and self.source.startswith("{{", event.start_mark.index):
            value = self.placeholder(event)
        else:
            value = self.mapping(event, depth)
        if event.anchor:
            self.anchors[event.anchor] = value, self.count - counted, self.deepest - depth
        self.deepest = max(self.deepest, deepest_before)
        return value

    def alias(self, event: Any, depth: int) -> object:
        if event.anchor not in self.anchors:
            raise _invalid(f"*{event.anchor} names no anchor; put the text in quotes", event)
        value, size, height = self.anchors[event.anchor]
        self.deepest = max(self.deepest, depth + height)
        if self.deepest > MAX_DEPTH:
            raise _invalid(f"values are nested more than {MAX_DEPTH} deep", event)
        self.count += size
        if self.count > MAX_VALUES:
            raise _invalid(f"aliases expand to more than {MAX_VALUES} values", event)
        self.end = event.end_mark.index
        return value

    def scalar(self, event: Any) -> object:
        start, end = event.start_mark.index, event.end_mark.index
        self.end = end
        is_plain = not event.style and not (event.tag or "").endswith(":str")
        value = scalar(event.value) if is_plain else event.value
        if isinstance(value, str):
            self.result.texts.append(Text(self.key, value, start, end))
        return value

    def placeholder(self, event: Any) -> str:
        """A template's unquoted {{date}}, which YAML sees as a mapping inside a mapping."""
        depth = 1
        while depth:
            inner = next(self.events)
            depth += isinstance(inner, yaml.CollectionStartEvent)
            depth -= isinstance(inner, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise _invalid(f"values are nested more than {MAX_DEPTH} deep", event)
        self.end = inner.end_mark.index
        return self.source[event.start_mark.index : self.end]

    def mapping(self, opening: Any, depth: int) -> dict[str, object]:
        values: dict[str, object] = {}
        for key in self.children(opening):
            if not isinstance(key, yaml.ScalarEvent):
                raise _invalid("a key must be plain text", key)
            if key.value in values:
                raise _invalid(f"the key '{key.value}' appears twice", key)
            if depth == 0:
                self.key = key.value
            self.count += len(key.value) // _CHARACTERS_PER_VALUE
            first = next(self.events)
            values[key.value] = self.value(first, depth + 1)
            if depth == 0:
                self.result.entries[key.value] = _entry(key, first, self.end)
        return values

    def children(self, opening: Any) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event
        if opening.flow_style and event.end_mark:
            self.end = event.end_mark.index


def _cause(source: str, line: int) -> str:
    """A plainer cause of an error near this line, if one is known. The parser seldom names it."""
    near = "\n".join(source.splitlines()[max(line - 2, 0) : line])
    return next((cause for pattern, cause in _CAUSES if re.search(pattern, near, re.M)), "")


def _entry(key: Any, value: Any, end: int) -> Entry:
    return Entry(key.start_mark.index, key.end_mark.index, value.start_mark.index, end)


def _invalid(problem: str, event: Any) -> InvalidYaml:
    return InvalidYaml(problem, event.start_mark.line + 1)
