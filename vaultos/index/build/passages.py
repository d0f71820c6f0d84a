"""Splits a note into passages, the unit of search, and prepares them for embedding."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import Literal, NamedTuple

from vaultos.vault.syntax.blocks import Heading, Structure, Task
from vaultos.vault.syntax.note import LINE_END, Note

# Passage sizes are in UTF-8 bytes, which track a model's token count across scripts better than
# characters do.
TARGET_BYTES = 600
MAX_BYTES = 900
MIN_BYTES = 200  # a shorter remainder joins the passage before it
MAX_PASSAGES = 50_000  # of one file
MAX_HEADING_LENGTH = 200

_SENTENCE = re.compile(r".{1,280}?(?:[.!?;]\s+|[。！？；]|$)|.{1,280}\s|.{1,280}")
_MARKUP = re.compile(
    r"(?<=\])\([^\s()]{1,2000}+\)|https?://[^\s)>\]]++|</?[a-z][^<>\n]{0,500}+>"
    r"|!?\[\[|\]\]|[*`]++|==|%%|[\w+/=]{200,}+",
    re.ASCII,
)
_SIGNS = ("]", "[[", "://", "<", "*", "`", "==", "%%")
_WHOLE_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s)|[。！？]|$)")
_MIN_SENTENCE_BYTES = 25  # a shorter one joins its neighbour, so "Dr. Quill" is not split
_OWNER = re.compile(r"\b[Tt]he (?:person|user)(['’]s| is| has)?\b")
_FIRST_PERSON = {"": "I", "'s": "my", "’s": "my", " is": "I am", " has": "I have"}
_LEADING_DATE = re.compile(r"^(?:\d{4}[-_.]\d\d[-_.]\d\d|\d{8})[\d\W_]*")
_NO_NAME = re.compile(r"(?:untitled|(?:new )?note|未命名|[a-z](?=\d))?[\W\d_]*", re.IGNORECASE)

Kind = Literal["text", "properties", "boilerplate"]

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


class Passage(NamedTuple):
    """A piece of a file, of a few hundred bytes, that is scored and embedded as one."""

    text: str
    line: int = 1
    heading: str = ""
    heading_path: str = ""  # its heading and those above it, as "Parent > Child"
    page: int | None = None
    kind: Kind = "text"
    date: str = ""  # in a transcript, the day on which it was said


def split_sections(lines: list[str], first_line: int, headings: Sequence[Heading]) -> list[Passage]:
    """Split a note's lines into passages. No passage crosses a heading."""
    ends = [heading.line - first_line for heading in headings] + [len(lines)]
    found = [Passage(text, line) for line, text in split_passages(lines[: ends[0]], first_line)]
    above: list[Heading] = []
    for at, heading in enumerate(headings):
        above = [*(parent for parent in above if parent.level < heading.level), heading]
        heading_path = " > ".join(parent.text[:MAX_HEADING_LENGTH] for parent in above)
        start = heading.end_line + 1
        parts = list(split_passages(lines[start - first_line : ends[at + 1]], start))
        has_children = at + 1 < len(headings) and headings[at + 1].level > heading.level
        if len(heading.text) > MAX_HEADING_LENGTH or not (parts or has_children):
            parts = [*split_passages([heading.text], heading.line), *parts]
        found += [Passage(text, line, heading.text, heading_path) for line, text in parts]
        if len(found) > MAX_PASSAGES:  # the caller refuses the file, so the rest is not needed
            break
    return found


def split_passages(lines: list[str], first_line: int = 1) -> Iterator[tuple[int, str]]:
    """Split lines into passages, and yield each one's first line number and text.

    Passages are filled from the top, so appending to a note changes only the last one.
    """
    pieces = list(_pieces(lines, first_line))
    remaining = sum(size for _, _, size in pieces)
    held: list[str] = []
    start = total = 0
    for line, text, size in pieces:
        if held and remaining >= MIN_BYTES and (total >= TARGET_BYTES or total + size > MAX_BYTES):
            yield start, "".join(held).rstrip()
            held, total = [], 0
        remaining -= size
        if held or text.strip():
            start = start if held else line
            held.append(text)
            total += size
    if held:
        yield start, "".join(held).rstrip()


def sentences(text: str) -> list[tuple[int, int]]:
    """Where each of a passage's sentences starts and ends. None goes past the end of a line."""
    found: list[tuple[int, int]] = []
    at = 0
    for line in text.split("\n"):
        first, is_short = len(found), False
        for sentence in _WHOLE_SENTENCE.finditer(line):
            start, end = at + sentence.start(), at + sentence.end()
            if len(found) > first and (is_short or len(sentence[0].encode()) < _MIN_SENTENCE_BYTES):
                start = found.pop()[0]
            found.append((start, end))
            is_short = len(text[start:end].encode()) < _MIN_SENTENCE_BYTES
        at += len(line) + 1
    return found


def passage_title(name: str, passage: Passage) -> str:
    """The title that the embedding model reads before a passage: note name and headings.

    A date at the start of the name is dropped, because it would blur the vector.
    """
    if passage.kind == "boilerplate":  # so that all of its copies share one vector
        return ""
    if name[:1].isdigit():
        name = _LEADING_DATE.sub("", name)
    says_nothing = _NO_NAME.fullmatch(name) or passage.heading_path.startswith(name)
    return " > ".join(filter(None, ["" if says_nothing else name, passage.heading_path]))


def for_embedding(name: str, passage: Passage) -> list[str]:
    """The texts that the embedding model reads: the passage's title, then each sentence.

    Markup is removed. `name` is empty for a remembered fact or a transcript.
    """
    texts = [passage.text[start:end] for start, end in sentences(passage.text)]
    if not name and "he " in passage.text:
        texts = [_OWNER.sub(_in_first_person, text) for text in texts]
    return list(map(_without_markup, [passage_title(name, passage), *texts]))


def _in_first_person(found: re.Match[str]) -> str:
    """Turn "the person" into "I" or "my", the words with which they will ask for the fact."""
    return _FIRST_PERSON[found[1] or ""]


def _without_markup(text: str) -> str:
    # This test is many times quicker than the pattern, and most prose fails it.
    may_hold_markup = any(map(text.__contains__, _SIGNS)) or _has_long_word(text)
    return _MARKUP.sub(" ", text) if may_hold_markup else text


def _has_long_word(text: str) -> bool:
    return any(" " not in text[at : at + 100] for at in range(0, len(text) - 99, 100))


def _pieces(lines: list[str], first_line: int) -> Iterator[tuple[int, str, int]]:
    for number, line in enumerate(lines, first_line):
        size = len(line.encode())
        if size <= MAX_BYTES - MIN_BYTES:
            yield number, line + "\n", size + 1
        else:
            *sentences, last = _SENTENCE.findall(line)
            for text in (*sentences, last + "\n"):
                yield number, text, len(text.encode())


class OutlinedNote(Note):
    """A `Note` whose headings, tasks and prose are found by a quick line-by-line scan.

    The full Markdown parser would take most of the time of a first index. This scan leaves out what
    search does not need (`blocks`, `block_ids` and `fences`), and a test checks that the two agree
    on the rest.
    """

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
