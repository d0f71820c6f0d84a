"""A message as Markdown that stays inside its list item, and that Obsidian does not run."""

import re

from vaultos.gateway.messages import Incoming
from vaultos.vault.edits.daily import CODE_BLOCK, without_blocks
from vaultos.vault.syntax.inline import Tag, scan
from vaultos.vault.syntax.merge import with_newline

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
