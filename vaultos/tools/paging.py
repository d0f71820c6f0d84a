"""Cuts long text into pages that fit in a tool's output."""

from collections.abc import Sequence
from typing import NamedTuple

from vaultos.agent import tokens
from vaultos.errors import UsageError
from vaultos.tools.tool import Output, ToolContext
from vaultos.vault.syntax.note import LINE_END

_FOOTER_TOKENS = 30
_SMALLEST_PAGE = 100


def as_shown(context: ToolContext, text: str) -> str:
    """The text as the model sees it: with plain line ends, and without secrets.

    Redact before paging, because half of a secret would not be recognised.
    """
    return context.config.redact(LINE_END.sub("\n", text))


class Page(NamedTuple):
    """One page of a long text."""

    text: str  # with its header and footer
    start: int  # offsets into the whole text
    end: int
    has_more: bool


def paged(context: ToolContext, header: str, text: str, page: int) -> Page:
    """Cut the text into pages that fit a tool's output, and return this one, counted from 1."""
    room = max(context.output_tokens - tokens.count(header) - _FOOTER_TOKENS, _SMALLEST_PAGE)
    starts = [0]
    while (end := _page_end(text, starts[-1], room)) < len(text):
        starts.append(end)
    if not 1 <= page <= len(starts):
        raise UsageError(f"There is no page {page}. Give one from 1 to {len(starts)}.")
    start, end = starts[page - 1], [*starts, len(text)][page]
    footer = ""
    if len(starts) > 1:
        onward = f" Call again with page={page + 1} for more." if end < len(text) else ""
        footer = f"\n[Page {page} of {len(starts)}.{onward}]"
    return Page(f"{header}\n{text[start:end]}{footer}", start, end, end < len(text))


def paged_text(
    context: ToolContext, header: str, text: str, sources: Sequence[str], page: int
) -> Output:
    """One page of the text, as a tool's output."""
    return Output(paged(context, header, as_shown(context, text), page).text, tuple(sources))


def paged_rows(
    context: ToolContext, header: str, rows: Sequence[tuple[str, Sequence[str]]], page: int
) -> Output:
    """One page of rows, each a line and its sources. Only that page's sources are listed."""
    lines = [as_shown(context, line) for line, _ in rows]
    shown = paged(context, header, "\n".join(lines), page)
    sources: list[str] = []
    at = 0
    for line, (_, named) in zip(lines, rows, strict=True):
        if shown.start < at + len(line) and at < shown.end:
            sources += named
        at += len(line) + 1
    return Output(shown.text.rstrip(), tuple(sources))


def _page_end(text: str, start: int, room: int) -> int:
    """Where the page ends: after a whole line, unless that would waste half the page."""
    part = tokens.clip(text[start : start + room * 4], room)
    if start + len(part) == len(text):
        return len(text)
    return start + (part.rfind("\n", len(part) // 2) + 1 or len(part))
