"""Recognises the data that programs leave in a vault, which is neither searched nor recalled."""

import re

from vaultos.vault.document_kinds import kind_of
from vaultos.vault.syntax.note import Note

TOOL_FOLDER = "It is a folder of a program's own files."

_TOOL_FOLDERS = re.compile(
    r"(?:^|/)(?:node_modules|bower_components|site-packages|__pycache__|__MACOSX|@eaDir|#recycle"
    r"|\$RECYCLE\.BIN|logseq/(?:bak|version-files))(?=/|$)"
)
_PLUGIN_PROPERTY = re.compile(
    r"excalidraw-|kanban-plugin$|cssclass(?:es)?$|sr-(?:due|interval|ease)$"
)

_FENCED = r"^[ \t]*+(?P<fence>`{3,}+|~{3,}+)(?P<info>[^`\n]*+)\n.*?(?:^[ \t]*+(?P=fence)|\Z)"
_SIGNS = ("%%", "compressed-json", "<svg", "<style", "<script", "<!--SR:")
# Each runs to its closer or to the end, so that none takes quadratic time.
_BLOCK = re.compile(
    rf"(?P<comment>^%%[^\n%]*+\n\s*+)?{_FENCED}|`[^`\n]++`|<!--SR:[^>]*+>"
    r"|(?:^[ \t>]*+|(?=<svg\s++[\w:]++=))<(?P<tag>svg|style|script)[\s>]"
    r".*?(?:(?P<closer></(?P=tag)>)|\Z)",
    re.MULTILINE | re.DOTALL,
)
_JSON_OPENING = re.compile(r'[\s\[]*+\{\s*+["}]')
_DATA_ADDRESS = re.compile(r"data:[\w/+.-]{1,60};base64,[\w+/=]*+", re.ASCII)
_DRAWING = re.compile(
    r"^#{1,2} (?:Drawing|Element Links|Embedded [Ff]iles)[ \t]*+$.*?(?=^#{1,2} Text Elements|\Z)"
    r"|^(?:#{1,2} (?:Excalidraw Data|Text Elements)|%%|==⚠[^\n]*+)[ \t]*+$| \^[\w-]{8}$",
    re.MULTILINE | re.DOTALL,
)
_NOT_A_LINE_END = re.compile(r"[^\n]+")


def tool_folder(path: str) -> str:
    """The folder such as `node_modules` that the path is or lies in. Empty if there is none."""
    found = _TOOL_FOLDERS.search(path)
    return path[: found.end()] if found else ""


def is_sent_only_if_asked(path: str) -> bool:
    """Whether it goes to no model, by recall or for embedding, unless the person asks.

    Text files, tables and screenshots are often downloads, such as recovery codes or a bank's
    export. Mail and invitations can come from anyone.
    """
    is_txt = path[-4:].lower() == ".txt"
    return is_txt or kind_of(path) in ("table", "picture", "mail", "calendar")


def is_plugin_property(key: str) -> bool:
    return bool(_PLUGIN_PROPERTY.match(key))


def is_drawing(note: Note) -> bool:
    is_marked = "excalidraw-plugin" in note.text and "excalidraw-plugin" in note.properties
    return is_marked or note.path.lower().endswith(".excalidraw.md")


def written_text(note: Note) -> str:
    """The note's text without plugins' data, images and scripts. Each line keeps its number."""
    body = original = note.body
    if "\r" in body:
        body = original = body.replace("\r\n", "\n").replace("\r", "\n")
    if is_drawing(note):
        body = _DRAWING.sub(_blanked, body)
    if any(sign in body for sign in _SIGNS):
        body = _BLOCK.sub(lambda found: _blanked(found) if _is_data(found) else found[0], body)
    if ";base64," in body:
        body = _DATA_ADDRESS.sub("", body)
    return note.text if body == original else note.text[: note.front_matter.body_start] + body


def _is_data(found: re.Match[str]) -> bool:
    if found["fence"]:
        # Plugins such as Kanban and Annotator keep their state in a code block in a comment.
        code = found[0].partition(found["fence"])[2].partition("\n")[2]
        is_closed = code.endswith(found["fence"])
        is_state = bool(found["comment"] and is_closed and _JSON_OPENING.match(code))
        return is_state or found["info"].strip() == "compressed-json"
    return bool(found["closer"]) or found[0].startswith("<!--")


def _blanked(found: re.Match[str]) -> str:
    """The match reduced to its line ends. An opening `%%` stays, to pair with its closing one."""
    kept = "%%" if found[0].startswith("%%") and "\n" in found[0] else ""
    return kept + _NOT_A_LINE_END.sub("", found[0])
