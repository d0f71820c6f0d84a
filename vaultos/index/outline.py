"""A note's headings, tasks and prose, found line by line.

The full Markdown parser would take most of the time of a first index. This pass leaves out what
search does not need, and a test holds the two to the same answers.
"""

import re
from functools import cached_property
from itertools import compress

from vaultos.vault.syntax.blocks import Heading, Structure, Task
from vaultos.vault.syntax.note import LINE_END, Note

_LINE = re.compile(
    r"(?P<indent>[ \t]*+)(?P<marks>(?>>[ \t]*+|(?:[-*+]|\d{1,9}[.)])(?:[ \t]++|$))*+)"
)
_TAG_START = re.compile(r"#[^\s#]")
_HEADING = re.compile(r"(#{1,6})(?:[ \t]+|$)")
_FENCE = re.compile(r"`{3,}+(?!.*`)|~{3,}")
_UNDERLINE = re.compile(r" {0,3}(?:=++|-++)[ \t]*+$")
_RULE = re.compile(r" {0,3}([-*_])(?>[ \t]*+\1){2,}+[ \t]*+$")
_TASK = re.compile(r"\[(.)\](?:[ \t]+(.*)|$)")
_HTML = re.compile(r"</?(?:div|table|details|summary|p|center|iframe|ul|ol|h\d)(?:[\s>]|$)", re.I)
_RAW_HTML = re.compile(r"<!--|<(script|style|pre)(?:[\s>]|$)", re.I)


class OutlinedNote(Note):
    """A note without `blocks`, `block_ids` and `fences`."""

    @cached_property
    def body_lines(self) -> list[str]:
        return LINE_END.split(self.body) if "\r" in self.body else self.body.split("\n")

    @cached_property
    def _structure(self) -> Structure:
        found, start = _outline(self.body_lines, self.body_line), self.body_line
        # Most paragraphs cannot hold a link or a tag, and need not be scanned for them.
        texts = ("".join(self.body_lines[a - start : b - start + 1]) for a, b in found.prose)
        found.prose = list(compress(found.prose, map(_may_link_or_tag, texts)))
        return found


def _may_link_or_tag(text: str) -> bool:
    return "[" in text or ("#" in text and bool(_TAG_START.search(text)))


def _outline(lines: list[str], first_line: int) -> Structure:
    found = Structure()
    in_paragraph = in_list = nested = False
    resume = 0
    for at, line in enumerate(lines):
        if at < resume:
            continue
        start = _LINE.match(line)
        assert start
        number, marks, text = at + first_line, start["marks"], line[start.end() :]
        is_item = bool(marks.strip("> \t"))
        continues, in_paragraph = in_paragraph, False
        if continues and not nested and _UNDERLINE.match(line):
            first = found.prose[-1][0]
            title = " ".join(" ".join(lines[first - first_line : at]).split())
            found.headings.append(Heading(1 if "=" in line else 2, title, first, number))
            continue
        if not text or _RULE.match(line):
            in_list = in_list or (is_item and not text)
            continue
        if not in_list and not continues and len(start["indent"].expandtabs(4)) >= 4:
            continue
        if resume := _end_of_literal(lines, at, text, quoted=">" in marks):
            continue
        heading = _HEADING.match(text)
        in_list = (is_item and marks[0] != ">") or (
            in_list and (bool(start["indent"]) or (continues and not heading))
        )
        if heading:
            title = text[heading.end() :].strip()
            if (bare := title.rstrip("#"))[-1:] in ("", " ", "\t"):
                title = bare
            found.headings.append(Heading(len(heading[1]), " ".join(title.split()), number, number))
        elif is_item and (task := _TASK.match(text)):
            found.tasks.append(Task(task[1], (task[2] or "").strip(), number))
        in_paragraph = not heading
        if continues and not (heading or is_item or text[0] == "|"):
            found.prose[-1] = (found.prose[-1][0], number)
            nested = nested or bool(marks)
        else:
            found.prose.append((number, number))
            nested = bool(marks) or in_list or text[0] == "|"
    return found


def _end_of_literal(lines: list[str], at: int, text: str, quoted: bool) -> int:
    """The index after the code, math or HTML block that `text` opens; 0 if it opens none."""
    if text[0] not in "`~$<":
        return 0
    later = range(at + 1, len(lines))
    if fence := _FENCE.match(text):
        for last in later:
            if quoted and not lines[last].lstrip().startswith(">"):
                return last
            closer = lines[last].strip("> \t" if quoted else " \t")
            if closer.startswith(fence[0]) and not closer.strip(text[0]):
                return last + 1
        return len(lines)
    if text.startswith("$$") and "$$" not in text[2:]:
        last = next((n for n in later if "$$" in lines[n]), 0)
        return last + 1 if last and lines[last].rstrip().endswith("$$") else 0
    if raw := _RAW_HTML.match(text):
        closer = f"</{raw[1].lower()}>" if raw[1] else "-->"
        return next(
            (n + 1 for n in range(at, len(lines)) if closer in lines[n].lower()), len(lines)
        )
    if _HTML.match(text):
        return next((n for n in later if not lines[n].strip("> \t")), len(lines))
    return 0
