"""Adding and replacing text under a heading. Each function returns the note's new text."""

import re

from vaultos.errors import EditRefused
from vaultos.vault.syntax import kanban, tables
from vaultos.vault.syntax.blocks import Heading
from vaultos.vault.syntax.merge import restyle, with_newline
from vaultos.vault.syntax.note import Note, anchor_key

_ITEM = re.compile(r"[ \t]*([-*+]|\d{1,9}[.)])(\s|$)")
_MAX_NAMED = 20


def find_heading(note: Note, name: str) -> Heading:
    """The one heading that `Name`, `## Name` or `Parent#Name` means."""
    name = name.strip()
    found = note.find_headings(name)
    bare = name.lstrip("#").strip()
    level = len(name) - len(name.lstrip("#"))
    found = [heading for heading in found if heading.text == bare] or found
    found = [heading for heading in found if heading.level == level] or found
    if len(found) > 1:
        lines = ", ".join(str(heading.line) for heading in found[:_MAX_NAMED])
        raise EditRefused(
            f"{note.path} has the heading '{name}' on lines {lines}. "
            "Name one as Parent#Heading, or replace exact text."
        )
    if not found:
        known = "; ".join(heading.text for heading in note.headings[:_MAX_NAMED])
        others = f"Its headings are: {known}." if known else "It has no headings."
        raise EditRefused(f"{note.path} has no heading '{name}'. {others}")
    return found[0]


def section_text(note: Note, heading: Heading) -> str:
    return note.lines(heading.end_line + 1, _last_line(note, heading))


def appended(note: Note, text: str, heading: Heading | None = None) -> str:
    """Add `text` at the end of the note or section. A list or table there is continued."""
    text = with_newline(text, "\n").strip("\n")
    last = _last_line(note, heading)
    if kanban.is_board(note):
        text, last = _in_lane(note, text, heading, last)
    filled = last
    while filled >= note.body_line and not note.lines(filled, filled).strip():
        filled -= 1
    joins = filled < note.body_line or _continues(note, filled, text)
    # Blank lines before the next heading stay there; at the note's end they are used.
    line = filled if last < note.line_count or (joins and filled >= note.body_line) else last
    text = text if joins or line > filled else "\n" + text
    at = note.offset_of(line + 1)
    return _spliced(note, at, at, text)


def with_section(note: Note, heading: Heading, text: str) -> str:
    """Replace all that is under the heading with `text`. The blank lines around it stay."""
    text = with_newline(text, "\n").strip("\n")
    opening, _, rest = text.partition("\n")
    is_same_level = opening.startswith("#" * heading.level + " ")
    if is_same_level and anchor_key(opening) == anchor_key(heading.text):
        text = rest.lstrip("\n")  # the caller repeated the heading
    end = note.section_end(heading) if kanban.has_ending(text) else _last_line(note, heading)
    lines = range(heading.end_line + 1, end + 1)
    filled = [line for line in lines if note.lines(line, line).strip()]
    first, last = (filled[0], filled[-1]) if filled else (lines.start, lines.start - 1)
    return _spliced(note, note.offset_of(first), note.offset_of(last + 1), text)


def _last_line(note: Note, heading: Heading | None) -> int:
    """The last line of the section or note. On a board, the archive and settings do not count."""
    last = note.section_end(heading) if heading else note.line_count
    if kanban.is_board(note):
        return min(last, kanban.Board(note).end_after(heading.line if heading else 0) - 1)
    return last


def _in_lane(note: Note, text: str, heading: Heading | None, last: int) -> tuple[str, int]:
    """The text as cards, and the line that they follow."""
    lanes = [lane for lane in kanban.Board(note).lanes if not heading or lane.line == heading.line]
    cards = lanes[-1].cards if lanes else ()
    if not (lanes or heading or text.startswith("#")):
        raise EditRefused(f"The board {note.path} has no lane. Start the text with `## Its name`.")
    text = kanban.as_cards(text, cards[-1].bullet if cards else "-")
    if cards and _ITEM.match(text):
        return text, lanes[-1].last_line
    runs_on = note.lines(last, last).strip() and kanban.has_ending(note.lines(last + 1, last + 1))
    return text + "\n" * bool(runs_on), last


def _continues(note: Note, line: int, text: str) -> bool:
    block = next((block for block in reversed(note.blocks) if block.line <= line), None)
    kind = block.kind if block else ""
    if kind == "list":
        return bool(_ITEM.match(text))
    return kind == "heading" or (kind == "table" and text.startswith("|"))


def _spliced(note: Note, start: int, end: int, text: str) -> str:
    """Put whole lines between two line starts, keeping a missing final line end missing."""
    before, old, after = note.text[:start], note.text[start:end], note.text[end:]
    later = [heading for heading in note.headings if note.offset_of(heading.line) >= end]
    next_is_underlined = bool(later) and later[0].end_line > later[0].line
    if text and next_is_underlined and note.offset_of(later[0].line) == end:
        text += "\n"  # or it would join the underlined heading
    is_open = bool(note.text) and not after and not note.text.endswith(("\n", "\r"))
    if text:
        text = ("\n" if is_open and not old else "") + text + ("" if is_open else "\n")
    result = before + restyle(old, text, note.newline) + after
    kept = Note(note.path, result).headings[-len(later) :] if later else []
    if [heading[:2] for heading in kept] != [heading[:2] for heading in later]:
        raise EditRefused(
            f"That text would swallow the headings after it in {note.path}. "
            "Close its code block or comment."
        )
    return tables.escape_link_bars(result, note.text)
