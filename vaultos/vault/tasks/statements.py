"""A query's text as statements, with its continuations, comments, placeholders and presets."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from vaultos.errors import VaultosError
from vaultos.vault import paths
from vaultos.vault.metadata import Metadata
from vaultos.vault.syntax.note import BOM, LINE_END

MAX_QUERY_LENGTH = 20_000  # characters, with presets and placeholders filled in
MAX_PRESET_DEPTH = 10

_PLACEHOLDER = re.compile(r"\{\{((?:(?!\{\{).)*?)\}\}")
_PROPERTY = re.compile(
    r"""query\.file\.(?P<method>property|hasProperty)\((['"])(?P<key>[^'"]*)\2\)
    (?P<or_empty>\ *(?:\?\?|\|\|)\ *(?:''|""))?""",
    re.VERBOSE,
)


class QueryError(VaultosError):
    """A Tasks query cannot be run."""


class Statement(NamedTuple):
    """One instruction, and where it was written."""

    text: str
    place: str  # such as "Line 3"

    def __str__(self) -> str:
        return f"{self.place}, `{self.text[:200]}`"

    def error(self, problem: object) -> QueryError:
        return QueryError(f"{self}: {str(problem).rstrip('.')}.")


def file_parts(path: str) -> dict[str, str]:
    """The parts of a note's path, by the plugin's names for them."""
    folder, name = paths.folder_of(path), paths.name_of(path)
    return {
        "path": path,
        "pathWithoutExtension": path.removesuffix(".md"),
        "root": folder.partition("/")[0] + "/",
        "folder": folder + "/",
        "filename": name,
        "filenameWithoutExtension": name.removesuffix(".md"),
    }


def file_defaults(note: Metadata) -> str:
    """The instructions that a note's `TQ_` properties give to all of its queries."""
    lines = []
    for key, value in note.properties.items():
        key = key.lower()
        if value is None:
            continue
        if key == "tq_explain" and value:
            lines.append("explain")
        elif key == "tq_short_mode":
            lines.append("short mode" if value else "full mode")
        elif key.startswith("tq_show_"):
            part = key.removeprefix("tq_show_").replace("_", " ")
            lines.append(f"{'show' if value else 'hide'} {part}")
    extra = note.get("TQ_extra_instructions") or []
    return "\n".join([*lines, *map(str, extra if isinstance(extra, list) else [extra])])


class Expander:
    """Makes the statements of one query, which `note` holds."""

    def __init__(self, presets: dict[str, str], note: Metadata | None) -> None:
        self._presets = presets
        self._note = note
        self._length = 0

    def statements(self, text: str, origin: str = "") -> list[Statement]:
        """`origin` says where the text is from, if it is not the query itself."""
        self._count(text)
        return [
            statement
            for number, line in _joined_lines(text)
            for statement in self._expand(Statement(line, f"Line {number}{origin}"), 0)
        ]

    def _expand(self, statement: Statement, depth: int) -> Iterator[Statement]:
        if statement.text.startswith("#"):
            return
        if depth > MAX_PRESET_DEPTH:
            raise statement.error(f"presets are nested more than {MAX_PRESET_DEPTH} deep")
        text = _PLACEHOLDER.sub(lambda found: self._fill(found[1], statement), statement.text)
        if text == statement.text:
            if not (preset := re.fullmatch(r"(?:preset|include) +(.+)", text, re.IGNORECASE)):
                yield statement
                return
            text = self._count(self._preset(preset[1], statement))
        for _, line in _joined_lines(text):
            yield from self._expand(Statement(line, statement.place), depth + 1)

    def _fill(self, name: str, statement: Statement) -> str:
        name = name.strip()
        if name.startswith("!"):  # a comment
            return ""
        if name.startswith("preset."):
            return self._count(self._preset(name.removeprefix("preset."), statement))
        part, call = name.removeprefix("query.file."), _PROPERTY.fullmatch(name)
        if not call and (part == name or part not in file_parts("")):
            raise statement.error(_unknown_placeholder(name))
        if not self._note:
            raise statement.error("a placeholder needs `this`, the note that holds the query")
        if not call:
            return self._count(file_parts(self._note.path)[part])
        value = self._note.get(call["key"])
        if call["method"] == "hasProperty":
            value = value is not None
        if value is None and not call["or_empty"]:
            raise statement.error(f"{self._note.path} has no property '{call['key']}'")
        return self._count(_as_text(value))

    def _preset(self, name: str, statement: Statement) -> str:
        if name not in self._presets:
            known = ", ".join(sorted(self._presets)) or "none"
            raise statement.error(f"the Tasks settings have no such preset. They have: {known}")
        return self._presets[name]

    def _count(self, text: str) -> str:
        self._length += len(text)
        if self._length > MAX_QUERY_LENGTH:
            raise QueryError(
                f"The query is longer than {MAX_QUERY_LENGTH:,} characters, with its presets and "
                "placeholders filled in. Shorten it."
            )
        return text


def _joined_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each statement with its first line's number. A final `\\` continues it, and `\\\\` is one."""
    first, parts = 1, []
    for number, line in enumerate([*LINE_END.split(text.removeprefix(BOM)), ""], 1):
        line = line.strip()
        continues = line.endswith("\\") and not line.endswith("\\\\")
        parts.append(line.removesuffix("\\").rstrip())
        if not continues:
            if joined := " ".join(parts).strip():
                yield first, joined
            first, parts = number + 1, []


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def _unknown_placeholder(name: str) -> str:
    if re.match(r"(date|time|title|yesterday|tomorrow|\w+day)\b", name, re.IGNORECASE):
        return "this is a template's text that was not filled in. Put its value there"
    known = ", ".join([*file_parts(""), "property('name')"])
    return f"the placeholder is unknown, or JavaScript, which is not run. query.file has {known}"
