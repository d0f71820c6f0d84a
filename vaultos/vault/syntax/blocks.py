"""Parses a note's block structure. Lines count from 1, and `end_line` is inclusive."""

import re
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from vaultos.errors import Unreadable

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.token import Token


MAX_BLOCKS = 500_000  # 10 MB of one-letter list items or cells would take gigabytes
_TOKENS_A_BLOCK = 3  # its opening, its text and its end
_MAX_NESTING = 100
_KINDS = {
    "paragraph_open": "paragraph",
    "heading_open": "heading",
    "bullet_list_open": "list",
    "ordered_list_open": "list",
    "blockquote_open": "quote",
    "table_open": "table",
    "fence": "code",
    "code_block": "code",
    "math_block": "math",
    "html_block": "html",
    "hr": "rule",
}
_TASK = re.compile(r"\[(.)\](?:[ \t]+(.*)|$)", re.MULTILINE)
_ITEM = re.compile(r"\n[-*+] ")
_LONE_ID = re.compile(r"\^([A-Za-z0-9-]+)")
_BLOCK_ID = re.compile(r"(?<![\w\\])\^([A-Za-z0-9-]++)$")  # Chinese puts no space after a stop


class Heading(NamedTuple):
    """A heading, and the lines that it takes."""

    level: int
    text: str
    line: int
    end_line: int  # differs from `line` when the heading is underlined


class Block(NamedTuple):
    """A Markdown block, and the lines that it takes."""

    kind: str  # paragraph, heading, list, item, quote, table, code, math, html or rule
    line: int
    end_line: int


class Task(NamedTuple):
    """A list item with a checkbox."""

    status: str  # the character in the brackets
    text: str  # the rest of the first line
    line: int

    @property
    def done(self) -> bool:
        return self.status != " "


class ItemSpan(NamedTuple):
    """Where a list item stands."""

    line: int
    end_line: int  # before any list inside it
    parent: int  # the line of the item that holds it, or 0
    list_line: int  # the first line of its outermost list


class Fence(NamedTuple):
    """A fenced code block."""

    language: str
    code: str  # without the marks of any quote or list around it
    line: int  # of the opening fence


@dataclass
class Structure:
    """All that `parse` finds in a note's body."""

    blocks: list[Block] = field(default_factory=list)  # the top level only
    headings: list[Heading] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    items: list[ItemSpan] = field(default_factory=list)
    fences: list[Fence] = field(default_factory=list)
    block_ids: dict[str, Block] = field(default_factory=dict)  # by lower-case id
    prose: list[tuple[int, int]] = field(default_factory=list)  # line ranges that can hold links
    html: list[tuple[int, int]] = field(default_factory=list)  # line ranges, at any depth
    table_rows: list[int] = field(default_factory=list)


class _Tokens(list["Token"]):
    """A list of markdown-it tokens that refuses to grow past the limit."""

    def __init__(self, path: str) -> None:
        self._path = path

    def append(self, token: "Token") -> None:
        if len(self) >= MAX_BLOCKS * _TOKENS_A_BLOCK:
            raise _too_many(self._path)
        list.append(self, token)


def _too_many(path: str) -> Unreadable:
    return Unreadable(f"has more than {MAX_BLOCKS:,} blocks and table cells. Split it up.", path)


def parse(body: str, first_line: int, path: str = "The text") -> Structure:
    from markdown_it.rules_core import StateCore

    # Counting is quick, and parsing that far is not.
    if len(body) > MAX_BLOCKS and next(islice(_ITEM.finditer(body), MAX_BLOCKS, None), None):
        raise _too_many(path)
    found, state = Structure(), StateCore(body, _parser(), {})
    tokens = state.tokens = _Tokens(path)
    _parser().core.process(state)
    found.items = _item_spans(tokens, first_line)
    for at, token in enumerate(tokens):
        if not token.map or token.type == "inline":
            continue
        line, end_line = token.map[0] + first_line, token.map[1] + first_line - 1
        if token.type in ("paragraph_open", "heading_open", "tr_open"):
            found.prose.append((line, end_line))
        if token.type in ("paragraph_open", "heading_open"):
            in_item = at > 0 and tokens[at - 1].type == "list_item_open"
            block = Block("item" if in_item else _KINDS[token.type], line, end_line)
            _read_text(found, block, token, tokens[at + 1].content)
        elif token.type == "fence":
            found.fences.append(Fence(token.info.strip().lower(), token.content, line))
        elif token.type == "html_block":
            found.html.append((line, end_line))
        elif token.type == "tr_open":
            found.table_rows.append(line)
            # An id on the line below a table is parsed as its last row.
            is_last = found.blocks[-1].end_line == line
            if is_last and (marker := _LONE_ID.fullmatch(tokens[at + 2].content)):
                found.block_ids.setdefault(marker[1].lower(), found.blocks[-1])
        if token.level == 0:
            found.blocks.append(Block(_KINDS[token.type], line, end_line))
    return found


def _item_spans(tokens: list["Token"], first_line: int) -> list[ItemSpan]:
    """The list items in order. Of those that start on one line, as in `- - a`, the outermost."""
    spans: dict[int, ItemSpan] = {}
    unclosed: list[int] = []
    list_line = 0
    for token in tokens:
        if token.type == "list_item_close":
            unclosed.pop()
        elif token.type == "list_item_open" and token.map:
            line, parent = token.map[0] + first_line, unclosed[-1] if unclosed else 0
            spans.setdefault(line, ItemSpan(line, token.map[1] + first_line - 1, parent, list_line))
            if parent and spans[parent].end_line >= line:
                spans[parent] = spans[parent]._replace(end_line=max(line - 1, parent))
            unclosed.append(line)
        elif not unclosed and token.map and _KINDS.get(token.type) == "list":
            list_line = token.map[0] + first_line
    return list(spans.values())


def _read_text(found: Structure, block: Block, opener: "Token", text: str) -> None:
    # CommonMark takes a task above an empty sub-item for an underlined heading.
    if block.kind == "item" and "#" not in opener.markup and (task := _TASK.match(text)):
        found.tasks.append(Task(task[1], (task[2] or "").strip(), block.line))
    elif opener.type == "heading_open":
        title = " ".join(text.split())
        found.headings.append(Heading(int(opener.tag[1]), title, block.line, block.end_line))
    if "^" in text and (marker := _BLOCK_ID.search(text)):
        stands_alone = text == f"^{marker[1]}" and opener.level == 0 and found.blocks
        found.block_ids.setdefault(marker[1].lower(), found.blocks[-1] if stands_alone else block)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"maxNesting": 2 * _MAX_NESTING}).enable("table")
    parser.block.ruler.before("table", "too_deep", _too_deep)
    parser.block.ruler.before("fence", "math_block", _math_block, {"alt": ["paragraph"]})
    # Inline parsing is most of the cost and gives no offsets, so inline.py does that part.
    # "reference" would swallow footnotes, and the links in them.
    return parser.disable(["inline", "text_join", "reference"])


def _too_deep(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    """A parser rule that reads over-deep nesting as a paragraph.

    At its own limit, markdown-it would skip the rest of the note.
    """
    if state.level < _MAX_NESTING:
        return False
    from markdown_it.rules_block import paragraph

    return paragraph(state, start, end, silent)


def _math_block(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    def line_text(line: int) -> str:
        return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]

    if not state.src.startswith("$$", state.bMarks[start] + state.tShift[start]):
        return False
    if "$$" in line_text(start)[2:]:
        return False
    for last in range(start + 1, end):
        if state.sCount[last] < state.blkIndent and line_text(last):
            return False  # the list item that holds it has ended
        if "$$" in line_text(last):
            break
    else:
        return False
    if not line_text(last).rstrip().endswith("$$"):
        return False
    if not silent:
        state.push("math_block", "math", 0).map = [start, last + 1]
        state.line = last + 1
    return True


def fence_for(text: str) -> str:
    return "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])


def fenced(text: str, language: str = "") -> str:
    mark, lines = fence_for(text), text.removesuffix("\n")
    return f"{mark}{language}\n{lines}\n{mark}\n"
