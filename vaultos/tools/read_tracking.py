"""Tracks what the model has read, so that it never overwrites text that it has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from vaultos.agent.messages import AssistantMessage
from vaultos.errors import Conflict, EditRefused
from vaultos.tools.paging import as_shown
from vaultos.tools.tool import ToolContext
from vaultos.vault.syntax import yaml12
from vaultos.vault.syntax.note import Note

Span = tuple[int, int]  # offsets into the text as shown


@dataclass
class _Reads:
    """What the model has seen of each note. Every mapping is keyed by the note's path."""

    spans: dict[str, list[Span]] = field(default_factory=dict)  # of the text as it was last read
    read_in_reply: dict[str, int] = field(default_factory=dict)  # the reply that asked, by number
    properties: dict[str, dict[str, Any]] = field(default_factory=dict)
    task_lines: dict[str, dict[int, str]] = field(default_factory=dict)


def remember(context: ToolContext, note: Note, span: Span | None = None) -> None:
    """Record that the model has seen this span of the note, or all of it."""
    data = note.encode()
    spans = _reads(context).spans
    earlier = spans.get(note.path, []) if _last_read(context, note) == data else []
    merged: list[Span] = []
    for start, end in sorted([*earlier, span or (0, len(as_shown(context, note.text)))]):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    context.state.last_read[note.path], spans[note.path] = data, merged


def remember_reading(context: ToolContext, note: Note, span: Span) -> None:
    """Like `remember`, for a read's result, which the model sees only in its next reply."""
    known = _last_read(context, note), _reads(context).spans.get(note.path)
    remember(context, note, span)
    if known != (note.encode(), _reads(context).spans[note.path]):
        _reads(context).read_in_reply[note.path] = _reply_count(context)
    _reads(context).task_lines.pop(note.path, None)
    if span[0] == 0:
        remember_properties(context, note.path, note.properties)


def remember_properties(context: ToolContext, path: str, values: Mapping[str, Any]) -> None:
    _reads(context).properties[path] = {key.lower(): value for key, value in values.items()}


def remember_task(context: ToolContext, path: str, line: int, text: str) -> None:
    _reads(context).task_lines.setdefault(path, {})[line] = text


def remember_edit(context: ToolContext, old: Note, new: Note) -> None:
    """Record the model's own edit: it knows what it knew before, and what it changed."""
    if not old.text or has_seen_all(context, old):
        remember(context, new)
    known = _reads(context).properties.pop(old.path, None)
    if known is not None or not old.text:
        own = (key for key in {*old.properties, *new.properties} if old.get(key) != new.get(key))
        remember_properties(context, new.path, {**(known or {}), **{k: new.get(k) for k in own}})


def check_reading_arrived(context: ToolContext, path: str) -> None:
    """Refuse an edit from the same reply as the read, as it was written without the text."""
    if 0 < _reply_count(context) == _reads(context).read_in_reply.get(path):
        raise EditRefused(f"You wrote that before you saw {path}. Keep what it holds, and retry.")


def check_property(context: ToolContext, note: Note, key: str) -> None:
    """Refuse an edit of a property that has changed since the model read it.

    The refusal gives the new value, so a second attempt passes.
    """
    known, key = _reads(context).properties.get(note.path), key.strip()
    if known is not None and known.get(key.lower()) != note.get(key):
        known[key.lower()] = note.get(key)
        raise Conflict(
            f"'{key}' in {note.path} has changed since it was read. It is now "
            f"{yaml12.quoted(note.get(key))}. Keep that change, if you try again."
        )


def check_task_line(context: ToolContext, note: Note, line: int) -> None:
    """Refuse, once, a line number that held another task when the model saw it."""
    then = Note.from_bytes(note.path, _last_read(context, note) or b"")
    known = {task.line: task.text for task in then.tasks}
    known |= _reads(context).task_lines.get(note.path, {})
    now = next((task.text for task in note.tasks if task.line == line), "")
    if as_shown(context, known.get(line, now)) != as_shown(context, now):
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
    return is_current and _reads(context).spans.get(note.path) == whole


def has_seen(context: ToolContext, note: Note, text: str) -> bool:
    """Whether this text was among what the model last read of the note."""
    then = as_shown(context, Note.from_bytes(note.path, _last_read(context, note) or b"").text)
    parts = (then[start:end] for start, end in _reads(context).spans.get(note.path, []))
    return any(as_shown(context, text).strip() in part for part in parts)


def _last_read(context: ToolContext, note: Note) -> bytes | None:
    return context.state.last_read.get(note.path)


def _reads(context: ToolContext) -> _Reads:
    known: _Reads = context.state.by_toolset.setdefault("seen", _Reads())
    return known


def _reply_count(context: ToolContext) -> int:
    return sum(isinstance(entry, AssistantMessage) for entry in context.history)
