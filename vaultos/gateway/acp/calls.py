"""A tool call as an editor shows it: its kind, its title, its files and its diff."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from acp import schema

from vaultos.agent.messages import ToolCall
from vaultos.errors import VaultosError
from vaultos.tools.approval.legible import legible
from vaultos.tools.toolbox import name_and_arguments
from vaultos.vault.syntax.active_content import sanitize
from vaultos.vault.syntax.blocks import fenced
from vaultos.vault.vault import Vault

Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)

_TOOLS: dict[schema.ToolKind, str] = {
    "read": "read_note read_skill note_info list_notes list_jobs list_cards list_tools history",
    "search": "search search_conversations find_skills related_notes tasks agenda base lint",
    "edit": "write_note edit_note append_note replace_section set_property remove_property "
    "tick_task create_from_template capture remember save_skill remind schedule_job pause_job "
    "add_card ingest undo",
    "move": "move_note",
    "delete": "delete_note",
    "execute": "terminal",
    "fetch": "web_fetch web_search",
    "think": "todo delegate work_card",
}
_KINDS = {name: kind for kind, names in _TOOLS.items() for name in names.split()}
_MAX_LOCATIONS = 20
_HUNK = re.compile(r"@@ -\d+,(\d+) \+\d+,(\d+) @@")
_NO_FILE = "/dev/null"


def is_delegation(call: ToolCall) -> bool:
    return name_and_arguments(call)[0] in ("delegate", "work_card")


def start_update(id: str, call: ToolCall, vault: Vault) -> schema.ToolCallStart:
    name, arguments = name_and_arguments(call)
    subject = str(arguments.get("path") or next(iter(arguments.values()), ""))
    named = []
    if "path" in arguments:
        with suppress(VaultosError, OSError):
            named.append(vault.find(subject))
    return schema.ToolCallStart(
        tool_call_id=id,
        title=sanitize(legible(" ".join(f"{name} {subject[:200]}".split())[:100])),
        kind=_KINDS.get(name, "other"),
        status="in_progress",
        locations=locations_of(named, vault),
        raw_input=arguments,
    )


def locations_of(paths: Iterable[str], vault: Vault) -> list[schema.ToolCallLocation]:
    files = filter(vault.can_read, islice(paths, _MAX_LOCATIONS))
    return [schema.ToolCallLocation(path=str(vault.locate(path))) for path in files]


def verbatim(text: str) -> Content:
    """Show text in a code block. As Markdown, a comment or a link could hide part of a command."""
    return schema.ContentToolCallContent(
        content=schema.TextContentBlock(text=fenced(text).rstrip())
    )


def diff_content(diff: str, vault: Vault) -> list[Content]:
    """Convert each hunk of a diff to old and new text. Moves and binary files get a remark."""
    content: list[Content] = []
    remarks: list[str] = []
    source = target = ""
    lines = iter(diff.split("\n"))
    for line in lines:
        if line.startswith("--- "):
            source, target = line[4:], next(lines, "")[4:]
            name = (source if target == _NO_FILE else target)[2:]
            if _NO_FILE in (source, target):  # an empty note has no hunk
                remarks.append(f"{'delete' if target == _NO_FILE else 'create'} {name}")
        elif source and (hunk := _HUNK.fullmatch(line)):
            old, new = _read_hunk(lines, int(hunk[1]), int(hunk[2]))
            content.append(
                schema.FileEditToolCallContent(
                    path=str(vault.root / name),
                    old_text=None if source == _NO_FILE else old,
                    new_text=new,
                )
            )
        elif line and not line.startswith("\\"):
            remarks.append(line)
    return [verbatim("\n".join(remarks)), *content] if remarks else content


def _read_hunk(lines: Iterator[str], old_count: int, new_count: int) -> tuple[str, str]:
    """Return a hunk's old and new text, by its counts: a note's line can look like a header."""
    old: list[str] = []
    new: list[str] = []
    for line in lines:
        if line.startswith((" ", "-")):
            old.append(line[1:] + "\n")
        if line.startswith((" ", "+")):
            new.append(line[1:] + "\n")
        if len(old) >= old_count and len(new) >= new_count:
            break
    return "".join(old), "".join(new)
