"""Reads and formats front matter: the YAML block of properties on a note's first lines."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from vaultos.vault.syntax import yaml12

MAX_FRONT_MATTER_BYTES = 256 * 1024

_OPENER = re.compile(r"---[ \t]*(\r\n|\n|\r)")
_CLOSER = re.compile(r"(?<=[\r\n])---[ \t]*(\r\n|\n|\r|\Z)")
_PRIVATE_KEY = re.compile(r"""^[^\w\n]*private["' \t]*:(?![ \t]*false\b)""", re.I | re.M)
_NOT_PRIVATE = ("none", "", "false", "no", "off", "0")


@dataclass(frozen=True)
class FrontMatter:
    """A note's parsed front matter. Offsets count characters of the note; with none, they are 0."""

    source: str = ""
    start: int = 0  # of `source`
    body_start: int = 0
    document: yaml12.Document = field(default_factory=yaml12.Document)
    problem: str = ""  # why the block gives no properties
    problem_line: int = 0  # in the note

    @property
    def error(self) -> str:
        """The problem with its line, for a message. Empty if the block is valid."""
        return f"line {self.problem_line}: {self.problem}" if self.problem else ""

    @property
    def values(self) -> dict[str, Any]:
        return self.document.value or {}


def read(text: str) -> FrontMatter:
    opener = _OPENER.match(text)
    closer = opener and _CLOSER.search(text, opener.end())
    if not opener or not closer:
        return FrontMatter()
    source = text[opener.end() : closer.start()]
    block = FrontMatter(source, opener.end(), closer.end())
    if len(source.encode(errors="replace")) > MAX_FRONT_MATTER_BYTES:
        problem = f"the front matter is larger than {MAX_FRONT_MATTER_BYTES // 1024} KB"
        return replace(block, problem=problem, problem_line=2)
    try:
        document = yaml12.load(source)
        if not isinstance(document.value, dict | None):
            raise yaml12.InvalidYaml("properties must be written as `key: value`", 1)
    except yaml12.InvalidYaml as invalid:
        return replace(block, problem=invalid.problem, problem_line=invalid.line + 1)
    return FrontMatter(source, opener.end(), closer.end(), document)


def is_private(text: str, front: FrontMatter) -> bool:
    """Whether the note is marked `private`.

    It fails closed: a block that is broken, unclosed or out of place need only mention the word.
    """
    if front.error:
        return "private" in front.source.lower()
    if front.body_start:
        values = (v for key, v in front.values.items() if key.strip().lower() == "private")
        if any(str(value).strip().lower() not in _NOT_PRIVATE for value in values):
            return True
        text = text[front.body_start :]  # inserting a template can leave a second block
        if not looks_misplaced(text):
            return False
    block = misplaced_block(text)
    return bool(block and _PRIVATE_KEY.search(block))


def misplaced_block(text: str) -> str:
    """A block that looks meant as front matter, but is unclosed or not on line 1. Else empty."""
    head = text[:MAX_FRONT_MATTER_BYTES].lstrip("\ufeff \t\r\n")
    if not head.startswith("---"):
        return ""
    closer = _CLOSER.search(head)
    return head[: closer.start()] if closer else head


def looks_misplaced(text: str) -> bool:
    """Whether `misplaced_block` starts with a property, and so is more than a horizontal rule."""
    return bool(re.match(r"---[ \t]*[\r\n]+[\w -]{1,50}:\s", misplaced_block(text)))


def format_property(key: str, value: object, newline: str = "\n", indent: str = "  ") -> str:
    """One property's lines, as Obsidian's editor writes them, without the last line end."""
    name = yaml12.inline(key)
    if value is None:
        return f"{name}:"
    if isinstance(value, list) and value:
        return newline.join([f"{name}:", *(f"{indent}- {yaml12.inline(item)}" for item in value)])
    return f"{name}: {yaml12.inline(value)}"


def format_block(values: Mapping[str, object]) -> str:
    """Front matter for a new note."""
    lines = [format_property(key, value) for key, value in values.items()]
    return "\n".join(["---", *lines, "---", ""]) if lines else ""
