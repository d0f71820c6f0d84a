"""Renders Markdown, diffs and notices as lines for a terminal, in its own sixteen colours."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from markdown_it import MarkdownIt
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from vaultos.cli.output import printable
from vaultos.tools.approval.legible import legible

MAX_WIDTH = 100

_THEME = Theme(
    {
        **{f"markdown.h{level}": "bold" for level in range(1, 7)},
        "markdown.code": "cyan",
        "markdown.block_quote": "dim",
        "markdown.item.number": "dim",
        "markdown.item.bullet": "dim",
        "markdown.table.border": "dim",
        "markdown.table.header": "bold",
        "markdown.link": "none",
        "markdown.link_url": "dim",
    }
)
_DIFF_STYLES = {"+++ ": "bold", "--- ": "bold", "@@": "dim", "+": "green", "-": "red"}
_WIKILINK = re.compile(r"\[\[[^\[\]\n]{1,300}\]\]")
# Without HTML, so that <this> is shown and not dropped.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


class _Paragraph(markdown.Paragraph):
    """A paragraph with its wikilinks coloured."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.highlight_regex(_WIKILINK, "magenta")
        yield self.text


class _Heading(markdown.Heading):
    """A heading that is aligned left, with no frame."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Code(markdown.CodeBlock):
    """A code block that is indented, and wraps its long lines."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = Syntax("", self.lexer_name, theme="ansi_dark").highlight(str(self.text).rstrip())
        code.rstrip()
        code.no_wrap, code.justify = False, None
        yield Padding(code, (0, 0, 0, 2), expand=False)


class _Table(markdown.TableElement):
    """A table with no outer border."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"  # never cut a cell short
            yield table


class Markdown(markdown.Markdown):
    """rich's Markdown, with Obsidian's line breaks. HTML and link targets are shown as text."""

    elements: ClassVar[dict[str, type[markdown.MarkdownElement]]] = {
        **markdown.Markdown.elements,
        "paragraph_open": _Paragraph,
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)  # a link shows where it leads
        self.parsed = _PARSER.parse(printable(text))
        for token in (child for block in self.parsed for child in block.children or ()):
            if token.type == "softbreak":
                token.type = "hardbreak"  # as Obsidian shows it


def split_finished(text: str) -> tuple[str, str]:
    """Split streamed Markdown into the blocks that no further text can change, and the rest."""
    lines = text.split("\n")
    blocks = _PARSER.parse("\n".join(lines[:-1]))
    start = max((block.map[0] for block in blocks if block.level == 0 and block.map), default=0)
    return "\n".join(lines[:start]), "\n".join(lines[start:])


def with_marker(marker: str, text: str, style: str = "", marker_style: str = "") -> RenderableType:
    """Text with a marker before it, and a hanging indent."""
    grid = Table.grid()
    grid.add_column(width=len(marker) + 1, style=marker_style or style)
    grid.add_column(overflow="fold", style=style)
    grid.add_row(Text(marker), Text(printable(text)))
    return grid


@dataclass(frozen=True)
class Diff:
    """A unified diff in colour, cut after `max_lines`.

    So that no change can disguise itself, hidden characters are spelled out, and a wrapped line
    leaves the column of + and - empty.
    """

    text: str
    max_lines: int | None = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = legible(self.text.replace("\r\n", "\n")).removesuffix("\n").split("\n")
        for line in lines[: self.max_lines]:
            style = next((s for start, s in _DIFF_STYLES.items() if line.startswith(start)), "dim")
            for at, row in enumerate(Text(line[1:]).wrap(console, options.max_width - 3)):
                marker = " " if at else line[:1]
                yield Segment(f"  {marker}{row.plain}\n", console.get_style(style))
        if left := len(lines[self.max_lines or len(lines) :]):
            yield with_marker("  …", f"{left} more lines in `vaultos history --diff`", "dim")


def to_lines(renderable: RenderableType, width: int) -> list[str]:
    """Render to lines with ANSI styles.

    All that the chat shows goes through here. Control codes are removed after rendering, because
    Markdown can decode one from an entity.
    """
    console = Console(
        width=max(min(width, MAX_WIDTH), 10),
        theme=_THEME,
        color_system="standard",
        force_terminal=True,
        legacy_windows=False,
    )
    rows = [_trimmed(row) for row in console.render_lines(renderable, pad=False)]
    with console.capture() as captured:
        console.print(Segments([part for row in rows for part in (*row, Segment.line())]), end="")
    text = captured.get().strip("\n")
    return text.split("\n") if text else []


def _trimmed(row: Sequence[Segment]) -> list[Segment]:
    parts = [
        Segment(printable(part.text), part.style and part.style.update_link(None))
        for part in row
        if not part.control
    ]
    while parts and not parts[-1].text.strip():
        parts.pop()
    return [*parts[:-1], *(last._replace(text=last.text.rstrip()) for last in parts[-1:])]
