"""Reads the request lines of a note, and writes an answer beneath one."""

import re
from dataclasses import dataclass

from vaultos.vault.edits.checks import requests_in
from vaultos.vault.edits.daily import escape_structure
from vaultos.vault.syntax.active_content import escape_active
from vaultos.vault.syntax.note import Note
from vaultos.vault.syntax.tables import escape_link_bars
from vaultos.vault.vault import Vault

_CALLOUT = "> [!answer]"
# What the Tasks and Dataview plugins add to a box when it is ticked, and a block's id.
_TICK_SUFFIX = re.compile(r"(?<!\s)\s+(?:✅ ?[\d-]{10}|\[completion:: ?[\d-]{10}\]|\^[\w-]+$)")
_STARTS_BLOCK = re.compile(r"[ \t>]*(?:[-*+] |\d+[.)] |#{1,6} |$)")
# Obsidian would fetch a remote image, and so send its address, which a model chose, unasked.
_REMOTE_CONTENT = re.compile(r"!(?=\[(?!\[[^\[\]\n]*\]\](?![(\[])))|<(?=[A-Za-z][\w-]*\s)")


@dataclass(frozen=True)
class RequestLine:
    """A task that starts with `@profile`, as it is written in a note."""

    text: str  # from the @ on
    line: int
    ticked: bool
    answered: bool


def request_lines(vault: Vault, note: Note) -> list[RequestLine]:
    return [
        RequestLine(
            " ".join(_TICK_SUFFIX.sub("", task.text).split()),
            task.line,
            task.status in "xX",
            _is_answered(note, task.line),
        )
        for task in requests_in(vault, note)
        if not note.in_comment(task.line)
    ]


def with_answer(note: Note, line: int, title: str, answer: str) -> str:
    """Return the note's text with an answer callout added at the end of that list item."""
    indent, last, newline = _indent(note, line), _item_end(note, line), note.newline
    body = _REMOTE_CONTENT.sub(
        lambda mark: "&lt;" if mark[0] == "<" else "!\u200b", escape_structure(answer)
    )
    rows = [
        f"{_CALLOUT} {title}",
        *(f"> {row}".rstrip() for row in escape_active(body).split("\n")),
    ]
    at = note.offset_of(last) + len(note.lines(last, last).rstrip("\r\n"))
    added = "".join(newline + indent + row for row in rows)
    if last < note.line_count and not _STARTS_BLOCK.match(_row(note, last + 1)):
        added += newline + indent.rstrip()  # or the next line would join the callout
    return escape_link_bars(note.text[:at] + added + note.text[at:], note.text)


def _row(note: Note, line: int) -> str:
    return note.lines(line, line).rstrip("\r\n")


def _indent(note: Note, line: int) -> str:
    """Return the prefix that puts a line inside this list item, and inside any quote around it."""
    return re.sub(r"[^\t>]", " ", _row(note, line).partition("[")[0])


def _item_end(note: Note, line: int) -> int:
    indent, last = _indent(note, line).expandtabs(4), line
    for at in range(line + 1, note.line_count + 1):
        row = _row(note, at).expandtabs(4)
        if row.rstrip() == indent.rstrip():
            continue
        if not row.startswith(indent):
            break
        last = at
    return last


def _is_answered(note: Note, line: int) -> bool:
    """Whether the item has an answer. One that is indented further belongs to a nested request."""
    width = len(_indent(note, line).expandtabs(4))
    rows = (_row(note, at).expandtabs(4) for at in range(line + 1, _item_end(note, line) + 1))
    return any(row[width:].startswith(_CALLOUT) for row in rows)
