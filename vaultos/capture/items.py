"""Writes a capture as a list item, and finds that item in a note again."""

import re
from datetime import datetime

from vaultos.capture.entries import CapturedFile, CaptureEntry
from vaultos.capture.rules import Destination
from vaultos.gateway.messages import Incoming
from vaultos.vault.edits.attachments import embed
from vaultos.vault.edits.daily import CODE_BLOCK, list_item, without_blocks
from vaultos.vault.obsidian.moment import format_moment
from vaultos.vault.settings import read_settings
from vaultos.vault.syntax.inline import Tag, scan
from vaultos.vault.syntax.merge import restyle, with_newline
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

_BOX = re.compile(r"- \[.\] ")
_BLOCK = re.compile(r"[>|]|(?:[-*+]|\d+[.)]) (?!\[[ xX]\] )")

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff]")
_RUN_BY_PLUGINS = re.compile(r"\A```\s*(?=dataview|datacore|js-engine|base\b|query|tasks)", re.I)
_KEPT = r"""(?P<kept> \\[^\w\s%$<] | </?[bisu]> | <https?://[^\s<>%$`\[]+>
    | (?<!`)(?P<ticks>``?+)(?!`|\s*\$?=) (?:(?!%%|\$\$).){1,500}? (?<!`)(?P=ticks)(?!`)
    | \$\$[^$%<`\[\n]+\$\$ )
"""
_ACTIVE = r"""| (?P<html> \\?<(?=[A-Za-z/!?]) )
    | (?<=!)\[(?!\[[^\[\]\n]*\]\](?![(\[]))  # an image, which Obsidian would fetch
    | (?<=\[.\]\s)@                          # a request to a profile
    | ` | %(?=%) | (?<=%)% | \$(?=\$) | (?<=\$)\$  # left open, each would take in what follows
    | (?<=\]):                               # defines a link or a footnote for the whole note
    | \^(?=[A-Za-z0-9-]+\s*$)                # a block's id
"""
_OUTSIDE = r"""| (?<!\S)\#(?=[^\s\#]) | \[(?=\[|.\](?:\s|$)) | (?<=\[)\[ | (?<=:):"""
_IN_OWN = re.compile(_KEPT + _ACTIVE, re.VERBOSE | re.MULTILINE)
_IN_OUTSIDE = re.compile(_KEPT + _ACTIVE + _OUTSIDE, re.VERBOSE | re.MULTILINE)
_PADDED_REQUEST = re.compile(r"(?<=\[.\])[^\S\n]+(?=@)")


def item_of(vault: Vault, entry: CaptureEntry, place: Destination, when: datetime) -> str:
    """The capture's list item: its time, text, files and clipped pages."""
    pieces = entry.pieces.values()
    text = join_blocks(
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
    """Each place where the note has the item as whole lines, even if its box was ticked since."""
    box = _BOX.match(item)
    rows = (re.escape(row.rstrip(" \t")) for row in item[box.end() if box else 0 :].split("\n"))
    lines = r"[ \t]*(?:\r\n?|\n)".join(rows)
    pattern = rf"(?<![^\r\n]){_BOX.pattern if box else ''}{lines}[ \t]*(?![^\r\n])"
    found = list(re.compile(pattern).finditer(note.text, note.front_matter.body_start))
    # A longer item may start with the same lines.
    whole = [each for each in found if not re.match(r"[\r\n]+[ \t]", note.text[each.end() :][:9])]
    return whole or found


def with_item_replaced(note: Note, old: re.Match[str], item: str) -> str:
    if (box := _BOX.match(old[0])) and item.startswith("- [ ] "):
        item = box[0] + item[box.end() :]
    new = restyle(old[0], with_newline(item, "\n"), note.newline)
    return note.text[: old.start()] + new + note.text[old.end() :]


def with_item_removed(note: Note, old: re.Match[str]) -> str:
    return note.text[: old.start()] + re.sub(r"\A(?:\r\n?|\n)", "", note.text[old.end() :])


def _file(vault: Vault, file: CapturedFile, place: Destination) -> str:
    if file.path:
        return join_blocks(embed(vault, file.path, place.path), quotation(file.words or ""))
    name = escape_text(" ".join(file.name.split()), outside=True)
    return f"({name} {'could not be downloaded' if file.refused else 'is not downloaded yet'})"


def _clip(vault: Vault, path: str, place: Destination) -> str:
    link = embed(vault, path, place.path).removeprefix("!")
    return "Clipped: " + (link.replace(".md]]", "]]") if link[1] == "[" else "[page" + link[1:])


def body_of(message: Incoming, is_mail_from_other: bool = False) -> str:
    """A message's subject and text as Markdown. What others wrote is quoted or attributed."""
    subject = escape_text(" ".join(message.subject.split()), bool(message.forwarded))
    if message.forwarded:
        origin = escape_text(" ".join(message.forwarded.split()), outside=True)
        parts = [f"Forwarded from {origin}", subject, quotation(message.text)]
    else:
        parts = [subject, escape_text(message.text)]
    signature = f"Mail from {escape_text(message.sender, outside=True)}" * is_mail_from_other
    return join_blocks(*parts, quotation(message.quoted), signature)


def tags_of(message: Incoming) -> list[str]:
    """The hashtags that the sender typed. Those in a forward do not count."""
    text = "" if message.forwarded else f"{message.subject}\n{message.text}"
    prose = "\n".join(CODE_BLOCK.split(text)[::2])
    return [found.name for found in scan(prose) if isinstance(found, Tag)]


def escape_text(text: str, outside: bool = False) -> str:
    """The text as Markdown that stays inside its list item, and that Obsidian does not run.

    With `outside`, it also adds no tag, task, inline field or link to the note.
    """
    text = _CONTROLS.sub("", with_newline(text.encode(errors="replace").decode(), "\n"))
    # Templater runs its commands in a note that has just been made, even those in code.
    pieces = CODE_BLOCK.split(text.strip().replace("<%", "<\u200b%"))
    pattern = _IN_OUTSIDE if outside else _IN_OWN
    for at, piece in enumerate(pieces):
        if at % 2:
            pieces[at] = _RUN_BY_PLUGINS.sub("```text ", piece)
        else:
            piece = _PADDED_REQUEST.sub(" ", piece)
            pieces[at] = without_blocks(pattern.sub(_escape_match, piece))
    return "".join(pieces)


def _escape_match(found: re.Match[str]) -> str:
    return found["kept"] or ("&lt;" if found["html"] else "\\" + found[0])


def quotation(text: str) -> str:
    rows = escape_text(text, outside=True).split("\n")
    return "\n".join(f"> {row}" if row else ">" for row in rows) if any(rows) else ""


def join_blocks(*parts: str) -> str:
    """Join the parts by lines, with a blank line after a quotation or a list to end it."""
    text = ""
    for part in filter(None, parts):
        is_open = re.match(r"\s|>|[-*+] |\d+[.)] ", text.rpartition("\n")[2])
        text += ("\n\n" if is_open else "\n" if text else "") + part
    return text
