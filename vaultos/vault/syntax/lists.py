"""A note's list items and inline fields, as Dataview and the Tasks plugin see them."""

import re
from bisect import bisect_left
from typing import TYPE_CHECKING, NamedTuple

from vaultos.vault.syntax import fields, inline
from vaultos.vault.syntax.fields import Field

if TYPE_CHECKING:
    from vaultos.vault.syntax.note import Note

_MARKER = re.compile(r"[\s>]*+(\d++[.)]|[-*+])[ \t]*+")
_LINE_END = re.compile(r"\r\n|\n|\r")


class ListItem(NamedTuple):
    """A list item, which is a task if it has a `status`. Lines count from 1."""

    line: int
    end_line: int  # of its own text, above any items below it
    text: str  # after the marker and the checkbox; each line trimmed, and joined by "\n"
    status: str  # the character in the checkbox; empty if there is none
    marker: str  # such as `-` or `1.`
    prefix: str  # all that stands before the text on its line, such as `  - [ ] `
    parent: int  # the line of the item above it; 0 at the top
    list_line: int  # the line on which its outermost list starts
    section: str  # the nearest heading above
    block_id: str  # as written, without `^`
    in_comment: bool
    tags: tuple[str, ...]  # without `#`
    fields: tuple[Field, ...]

    @property
    def first_line(self) -> str:
        """The text on the item's first line, which is all that the Tasks plugin reads."""
        return self.text.partition("\n")[0]


def list_items(note: "Note") -> list[ListItem]:
    if not note.item_spans:
        return []
    lines = ["", *_LINE_END.split(note.text)]
    tasks = {task.line: task for task in note.tasks}
    ids = {block.line: name for name, block in note.block_ids.items() if block.kind == "item"}
    heading_lines = [heading.line for heading in note.headings]
    items = []
    for line, end_line, parent, list_line in note.item_spans:
        if not (marker := _MARKER.match(lines[line])):
            continue
        while end_line > line and not lines[end_line].strip("> \t"):
            end_line -= 1
        task, first = tasks.get(line), lines[line].rstrip()
        start = len(first.removesuffix(task.text)) if task else marker.end()
        rest = (each.strip() for each in lines[line + 1 : end_line + 1])
        text = "\n".join([first[start:], *rest])
        above = bisect_left(heading_lines, line)
        found = inline.scan(text) if "#" in text else ()
        items.append(
            ListItem(
                line=line,
                end_line=end_line,
                text=text,
                status=task.status if task else "",
                marker=marker[1],
                prefix=first[:start],
                parent=parent,
                list_line=list_line,
                section=note.headings[above - 1].text if above else "",
                block_id=_as_written(ids[line], text) if line in ids else "",
                in_comment=note.in_comment(line),
                tags=tuple(tag.name for tag in found if isinstance(tag, inline.Tag)),
                fields=tuple(fields.in_list_item(text.replace("\n", " "), bool(task))),
            )
        )
    return items


def note_fields(note: "Note", items: list[ListItem]) -> list[Field]:
    """The note's own inline fields: those of its plain list items, then those of its other lines.

    A task's fields are the task's alone. Like Dataview, this reads code and comments too.
    """
    found = [field for item in items if not item.status for field in item.fields]
    if "::" not in note.body:
        return found
    lines = ["", *_LINE_END.split(note.text)]
    in_items = {line for item in items for line in range(item.line, item.end_line + 1)}
    for block in note.blocks:
        for line in range(block.line, block.end_line + 1) if block.kind != "list" else ():
            if "::" in lines[line] and line not in in_items:
                found += fields.in_line(lines[line].strip())
    return found


def _as_written(block_id: str, text: str) -> str:
    found = re.search(rf"\^({block_id})$", text, re.IGNORECASE | re.MULTILINE)
    return found[1] if found else block_id
