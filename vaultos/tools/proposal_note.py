"""The note that shows a proposal. Nothing that a model wrote can act in it."""

import hashlib
import re
from collections.abc import Mapping

from vaultos.errors import EditRefused
from vaultos.vault.syntax import properties
from vaultos.vault.syntax.blocks import fenced
from vaultos.vault.syntax.frontmatter import format_block
from vaultos.vault.syntax.note import Note

_BOX = "- [ ] Accept this change"
# The Tasks plugin adds the date to a box when it is ticked.
_BOX_LINE = re.compile(
    r"(?<![^\r\n])[-*+] \[(?P<mark>.)\] Accept this change"
    r"(?: +(?:✅ [\d-]{10}|\[completion:: [\d-]{10}\]))?(?![^\s])"
)
_TERMINAL_ONLY = "A ticked box cannot accept this. In a terminal, run: `vaultos proposal accept {}`"
_TERMINAL_LINE = re.compile(r"(?<![^\r\n])" + re.escape(_TERMINAL_ONLY).replace(r"\{\}", r"\w+"))
_MARKUP = re.compile(r"[\\`*_\[\]<>#$%~=|!^&@:]")


def render(values: Mapping[str, object], title: str, reason: str, diff: str, has_box: bool) -> str:
    # A property that is nothing but a link would count as one.
    block = format_block({**values, "summary": title.lstrip("![ "), "reason": reason})
    last = _BOX if has_box else _TERMINAL_ONLY.format(values["id"])
    text = (
        f"{block}Proposed: {_inert(title)}\n\nWhy it waits: {_inert(reason)}\n\n"
        f"{fenced(diff, 'diff')}\n{last}\n"
    )
    return text.replace("<%", "<\u200b%")  # Templater runs its commands even in a code block


def digest(note: Note) -> str:
    """Of all that the note shows, whatever its line ends and whether or not it is ticked."""
    lines = (line.rstrip() for line in unticked(note).splitlines())
    return hashlib.sha256("\n".join(lines).strip().encode()).hexdigest()


def is_ticked(note: Note) -> bool:
    box = _last(_BOX_LINE, note.text)
    return bool(box and box["mark"] in "xX")


def unticked(note: Note) -> str:
    return _replace(_last(_BOX_LINE, note.text), note.text, _BOX)


def closed(note: Note, status: str, remark: str) -> str:
    """With the outcome in place of the box. Whatever the person added stays."""
    last = _last(_BOX_LINE, note.text) or _last(_TERMINAL_LINE, note.text)
    text = _replace(last, note.text, f"**{status.capitalize()}.** {_inert(remark)}".rstrip())
    try:
        return properties.with_property(Note(note.path, text), "status", status)
    except EditRefused:
        return text


def _last(line: re.Pattern[str], text: str) -> re.Match[str] | None:
    """Only below the diff: in it, a removed line starts with the same mark as a list item."""
    return line.search(text, max(text.rfind("\n```"), 0))


def _replace(found: re.Match[str] | None, text: str, new: str) -> str:
    return text[: found.start()] + new + text[found.end() :] if found else text


def _inert(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
