"""What the model has read, so that it never replaces words that it has not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vaultos.agent import tokens
from vaultos.agent.messages import AssistantMessage
from vaultos.errors import Conflict, EditRefused, UsageError
from vaultos.tools.tool import Output, ToolContext
from vaultos.vault.syntax import yaml12
from vaultos.vault.syntax.note import LINE_END, Note

Span = tuple[int, int]  # offsets into the text as shown

_FOOTER_TOKENS = 30
_SMALLEST_PAGE = 100


@dataclass
class _Known:
    """Each by the note's path."""

    spans: dict[str, list[Span]] = field(default_factory=dict)  # of the text as it was last read
    read_in_reply: dict[str, int] = field(default_factory=dict)  # the reply that asked, by number
    properties: dict[str, dict[str, Any]] = field(default_factory=dict)
    task_lines: dict[str, dict[int, str]] = field(default_factory=dict)


def as_shown(context: ToolContext, text: str) -> str:
    """Redacted before it is cut into pages, because half a secret would not be recognised."""
    return context.config.redact(LINE_END.sub("\n", text))


def remember(context: ToolContext, note: Note, span: Span | None = None) -> None:
    """The model has seen this span of the note, or all of it."""
    data = note.encode()
    spans = _known(context).spans
    earlier = spans.get(note.path, []) if _last_read(context, note) == data else []
    merged: list[Span] = []
    for start, end in sorted([*earlier, span or (0, len(as_shown(context, note.text)))]):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    context.shared.seen[note.path], spans[note.path] = data, merged


def remember_reading(context: ToolContext, note: Note, span: Span) -> None:
    """As `remember`, for text that reaches the model only after the reply that asked for it."""
    known = _last_read(context, note), _known(context).spans.get(note.path)
    remember(context, note, span)
    if known != (note.encode(), _known(context).spans[note.path]):
        _known(context).read_in_reply[note.path] = _replies(context)
    _known(context).task_lines.pop(note.path, None)
    if span[0] == 0:
        remember_properties(context, note.path, note.properties)


def remember_properties(context: ToolContext, path: str, values: Mapping[str, Any]) -> None:
    _known(context).properties[path] = {key.lower(): value for key, value in values.items()}


def remember_task(context: ToolContext, path: str, line: int, text: str) -> None:
    _known(context).task_lines.setdefault(path, {})[line] = text


def remember_edit(context: ToolContext, old: Note, new: Note) -> None:
    """The model knows what it knew before, and what it changed itself."""
    if not old.text or has_seen_all(context, old):
        remember(context, new)
    known = _known(context).properties.pop(old.path, None)
    if known is not None or not old.text:
        own = (key for key in {*old.properties, *new.properties} if old.get(key) != new.get(key))
        remember_properties(context, new.path, {**(known or {}), **{k: new.get(k) for k in own}})


def check_reading_arrived(context: ToolContext, path: str) -> None:
    """Text written in the same reply as the call to read was written without it."""
    if 0 < _replies(context) == _known(context).read_in_reply.get(path):
        raise EditRefused(f"You wrote that before you saw {path}. Keep what it holds, and retry.")


def check_property(context: ToolContext, note: Note, key: str) -> None:
    """Refuse once, giving the new value, if somebody has changed it since the model read it."""
    known, key = _known(context).properties.get(note.path), key.strip()
    if known is not None and known.get(key.lower()) != note.get(key):
        known[key.lower()] = note.get(key)
        raise Conflict(
            f"'{key}' in {note.path} has changed since it was read. It is now "
            f"{yaml12.quoted(note.get(key))}. Keep that change, if you try again."
        )


def check_task_line(context: ToolContext, note: Note, line: int) -> None:
    """Refuse once if the line held another task when the model saw it."""
    then = Note.from_bytes(note.path, _last_read(context, note) or b"")
    known = {task.line: task.text for task in then.tasks}
    known |= _known(context).task_lines.get(note.path, {})
    now = next((task.text for task in note.tasks if task.line == line), "")
    if known.get(line, now) != now:
        remember_task(context, note.path, line, now)
        raise Conflict(
            f"Line {line} of {note.path} no longer holds '{known[line]}'. "
            "Name the task by its text, or list the tasks again."
        )


def has_changed(context: ToolContext, note: Note) -> bool:
    """Whether the model read the note, and somebody has changed it since."""
    return _last_read(context, note) not in (None, note.encode())


def has_seen_all(context: ToolContext, note: Note) -> bool:
    whole = [(0, len(as_shown(context, note.text)))]
    is_current = _last_read(context, note) == note.encode()
    return is_current and _known(context).spans.get(note.path) == whole


def has_seen(context: ToolContext, note: Note, text: str) -> bool:
    """Whether this text was among what the model last read of the note."""
    then = as_shown(context, Note.from_bytes(note.path, _last_read(context, note) or b"").text)
    parts = (then[start:end] for start, end in _known(context).spans.get(note.path, []))
    return any(as_shown(context, text).strip() in part for part in parts)


def _last_read(context: ToolContext, note: Note) -> bytes | None:
    return context.shared.seen.get(note.path)


def _known(context: ToolContext) -> _Known:
    known: _Known = context.shared.state.setdefault("seen", _Known())
    return known


def _replies(context: ToolContext) -> int:
    return sum(isinstance(entry, AssistantMessage) for entry in context.history)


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
    return Output(paged(context, header, as_shown(context, text), page).text, tuple(sources))


def paged_rows(
    context: ToolContext, header: str, rows: Sequence[tuple[str, Sequence[str]]], page: int
) -> Output:
    """Each row is a line and its sources. The output has the sources of its own page."""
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
    """At the end of a line, unless that would waste half the page."""
    part = tokens.clip(text[start : start + room * 4], room)
    if start + len(part) == len(text):
        return len(text)
    return start + (part.rfind("\n", len(part) // 2) + 1 or len(part))
