"""A capture as a list item: its text made safe, and finding that item in a note again."""

import re
from datetime import datetime

from vaultos.capture.entries import Entry, File
from vaultos.capture.rules import Place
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
_LIVE = r"""| (?P<html> \\?<(?=[A-Za-z/!?]) )
    | (?<=!)\[(?!\[[^\[\]\n]*\]\](?![(\[]))  # an image, which Obsidian would fetch
    | (?<=\[.\]\s)@                          # a request to a profile
    | ` | %(?=%) | (?<=%)% | \$(?=\$) | (?<=\$)\$  # left open, each would take in what follows
    | (?<=\]):                               # defines a link or a footnote for the whole note
    | \^(?=[A-Za-z0-9-]+\s*$)                # a block's id
"""
_OUTSIDE = r"""| (?<!\S)\#(?=[^\s\#]) | \[(?=\[|.\](?:\s|$)) | (?<=\[)\[ | (?<=:):"""
_IN_OWN = re.compile(_KEPT + _LIVE, re.VERBOSE | re.MULTILINE)
_IN_OUTSIDE = re.compile(_KEPT + _LIVE + _OUTSIDE, re.VERBOSE | re.MULTILINE)
_PADDED_REQUEST = re.compile(r"(?<=\[.\])[^\S\n]+(?=@)")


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


# A message as Markdown that stays inside its list item, and that Obsidian does not run.


def body_of(message: Incoming, is_anothers_mail: bool = False) -> str:
    """Its subject and words. What others wrote is quoted or signed, which marks it as theirs."""
    subject = safe(" ".join(message.subject.split()), bool(message.forwarded))
    if message.forwarded:
        origin = safe(" ".join(message.forwarded.split()), outside=True)
        parts = [f"Forwarded from {origin}", subject, quotation(message.text)]
    else:
        parts = [subject, safe(message.text)]
    signature = f"Mail from {safe(message.sender, outside=True)}" * is_anothers_mail
    return joined(*parts, quotation(message.quoted), signature)


def tags_of(message: Incoming) -> list[str]:
    """Those that the sender typed. Somebody else's hashtag decides nothing."""
    text = "" if message.forwarded else f"{message.subject}\n{message.text}"
    prose = "\n".join(CODE_BLOCK.split(text)[::2])
    return [found.name for found in scan(prose) if isinstance(found, Tag)]


def safe(text: str, outside: bool = False) -> str:
    """Outside text also adds no tag, task, inline field or link to a note."""
    text = _CONTROLS.sub("", with_newline(text.encode(errors="replace").decode(), "\n"))
    # Templater runs its commands in a note that has just been made, even those in code.
    pieces = CODE_BLOCK.split(text.strip().replace("<%", "<\u200b%"))
    live = _IN_OUTSIDE if outside else _IN_OWN
    for at, piece in enumerate(pieces):
        if at % 2:
            pieces[at] = _RUN_BY_PLUGINS.sub("```text ", piece)
        else:
            piece = _PADDED_REQUEST.sub(" ", piece)
            pieces[at] = without_blocks(live.sub(_escaped, piece))
    return "".join(pieces)


def _escaped(found: re.Match[str]) -> str:
    return found["kept"] or ("&lt;" if found["html"] else "\\" + found[0])


def quotation(text: str) -> str:
    rows = safe(text, outside=True).split("\n")
    return "\n".join(f"> {row}" if row else ">" for row in rows) if any(rows) else ""


def joined(*parts: str) -> str:
    """One below the other. A quotation or a list would take in the line after it."""
    text = ""
    for part in filter(None, parts):
        is_open = re.match(r"\s|>|[-*+] |\d+[.)] ", text.rpartition("\n")[2])
        text += ("\n\n" if is_open else "\n" if text else "") + part
    return text
