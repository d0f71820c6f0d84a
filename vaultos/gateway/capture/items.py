"""An entry as a list item, and finding that item in a note again."""

import re
from datetime import datetime

from vaultos.gateway.capture.entries import Entry, File
from vaultos.gateway.capture.rules import Place
from vaultos.gateway.capture.text import joined, quotation, safe
from vaultos.vault.edits.attachments import embed
from vaultos.vault.edits.daily import list_item
from vaultos.vault.obsidian.moment import format_moment
from vaultos.vault.settings import read_settings
from vaultos.vault.syntax.merge import restyle, with_newline
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

_BOX = re.compile(r"- \[.\] ")
_BLOCK = re.compile(r"[>|]|(?:[-*+]|\d+[.)]) (?!\[[ xX]\] )")


def item_of(vault: Vault, entry: Entry, place: Place, when: datetime) -> str:
    pieces = entry.pieces.values()
    text = joined(
        *dict.fromkeys(piece.body for piece in pieces),  # a forwarded album has one origin
        *(_file(vault, file, place) for piece in pieces for file in piece.files.values()),
        *(_clip(vault, path, place) for piece in pieces for path in piece.clips.values()),
        "(edited)" * entry.is_repeat,
    )
    stamp = ""
    if read_settings(vault).flag("capture_time", True):
        pattern = vault.obsidian.text("templates", "timeFormat", "HH:mm")
        stamp = format_moment(when, pattern if place.is_daily else f"YYYY-MM-DD {pattern}")
    if stamp and _BLOCK.match(text):
        text, stamp = f"{stamp}\n{text}", ""
    return list_item(text, stamp)


def occurrences(note: Note, item: str) -> list[re.Match[str]]:
    """Where it stands in whole lines, even if its box has been ticked since."""
    box = _BOX.match(item)
    rows = (re.escape(row.rstrip(" \t")) for row in item[box.end() if box else 0 :].split("\n"))
    lines = r"[ \t]*(?:\r\n?|\n)".join(rows)
    pattern = rf"(?<![^\r\n]){_BOX.pattern if box else ''}{lines}[ \t]*(?![^\r\n])"
    found = list(re.compile(pattern).finditer(note.text, note.front_matter.body_start))
    # A longer item may start with the same lines.
    whole = [each for each in found if not re.match(r"[\r\n]+[ \t]", note.text[each.end() :][:9])]
    return whole or found


def replaced(note: Note, old: re.Match[str], item: str) -> str:
    if (box := _BOX.match(old[0])) and item.startswith("- [ ] "):
        item = box[0] + item[box.end() :]
    new = restyle(old[0], with_newline(item, "\n"), note.newline)
    return note.text[: old.start()] + new + note.text[old.end() :]


def removed(note: Note, old: re.Match[str]) -> str:
    return note.text[: old.start()] + re.sub(r"\A(?:\r\n?|\n)", "", note.text[old.end() :])


def _file(vault: Vault, file: File, place: Place) -> str:
    if file.path:
        return joined(embed(vault, file.path, place.path), quotation(file.words or ""))
    name = safe(" ".join(file.name.split()), outside=True)
    return f"({name} {'could not be downloaded' if file.refused else 'is not downloaded yet'})"


def _clip(vault: Vault, path: str, place: Place) -> str:
    link = embed(vault, path, place.path).removeprefix("!")
    return "Clipped: " + (link.replace(".md]]", "]]") if link[1] == "[" else "[page" + link[1:])
