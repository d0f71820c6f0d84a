"""The Obsidian plugin Agent Client: what it adds to a message, and what it can show."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from acp import schema

from vaultos.gateway.acp.calls import Content
from vaultos.tools.approval.legible import legible
from vaultos.vault.vault import Vault

NAME = "obsidian-agent-client"

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)

_OPENED = re.compile(r"The user has opened the note (file:.*) in Obsidian\. This may ")
_SELECTED = re.compile(r"The user has selected lines (\d+-\d+) in (?:the above note|(file:.*))\. ")
_HINTS = ("This client uses Obsidian", "When referencing notes in", "Always leave a blank line")
_OPEN_NOTE_LINE = re.compile(r"\A@\[\[.*\]\](?::\d+-\d+)?\n")
_LINK_PATHS = re.compile(r"(?s)\A<obsidian_metadata>\n.*?</obsidian_metadata>\n")


@dataclass
class Message:
    """A prompt, with what the person sent apart from what the editor added."""

    blocks: list[Block]  # the person's words, images and files
    # Mentioned notes and the selection, each with a remark for its label.
    notes: list[tuple[schema.EmbeddedResourceContentBlock, str]] = field(default_factory=list)
    open_note: str = ""  # its URI, unless a selection from it is among `notes`
    hints: list[str] = field(default_factory=list)  # on how to format a reply


def split_message(blocks: Sequence[Block]) -> Message:
    """Take the plugin's prompt apart. The person's words are its last text block.

    Any earlier text that is not known here is dropped, since it could tell of a hidden note.
    """
    message, typed, has_open_note = Message([]), "", False
    for block in blocks:
        if isinstance(block, schema.EmbeddedResourceContentBlock):
            if isinstance(block.resource, schema.TextResourceContents):
                # The paths that its links lead to, which may be those of hidden notes.
                block.resource.text = _LINK_PATHS.sub("", block.resource.text)
            message.notes.append((block, ""))
        elif not isinstance(block, schema.TextContentBlock):
            message.blocks.append(block)
        else:
            typed = block.text
    texts = [block.text for block in blocks if isinstance(block, schema.TextContentBlock)]
    if typed.startswith(_HINTS) and message.blocks:  # an image or a file, sent without words
        texts.append(typed := "")
    for text in texts[:-1]:
        if opened := _OPENED.match(text):
            message.open_note, has_open_note = opened[1], True
        elif selected := _SELECTED.match(text):
            message.open_note, has_open_note = selected[2] or "", True
            if message.notes and not selected[2]:
                remark = f", lines {selected[1]}, which the person has selected in the open note"
                message.notes[-1] = (message.notes[-1][0], remark)
        elif text.startswith(_HINTS):
            message.hints.append(text)
    typed = _OPEN_NOTE_LINE.sub("", typed) if has_open_note else typed
    message.blocks.insert(0, schema.TextContentBlock(text=typed))
    return message


def as_diffs(content: Sequence[Content], vault: Vault) -> list[Content]:
    """Turn a request's text into diffs, and put each file's name above its hunks.

    The plugin cuts a title to one line, runs a command's lines together, and shows neither text
    content nor a diff's path. Only a diff is shown line by line.
    """
    shown: list[Content] = []
    path = ""
    for item in content:
        if isinstance(item, schema.FileEditToolCallContent):
            if item.path != path:
                path = item.path
                name = path.removeprefix(str(vault.root))[1:]
                shown.append(_added_lines(legible(f"In {name}:"), vault))
            shown.append(item)
        elif isinstance(item, schema.ContentToolCallContent) and isinstance(
            item.content, schema.TextContentBlock
        ):
            unfenced = item.content.text.partition("\n")[2].rpartition("\n")[0]
            shown.append(_added_lines(unfenced, vault))
    return shown


def _added_lines(text: str, vault: Vault) -> Content:
    # With no old text, it would be headed "New file".
    return schema.FileEditToolCallContent(
        path=str(vault.root), old_text="\n", new_text=f"\n{text}\n"
    )
