"""SOUL.md and the two memory files."""

import re

from vaultos.errors import Unreadable
from vaultos.importing.home import first, table
from vaultos.importing.target import Target
from vaultos.profiles.profile import STARTER, prompt_text, without_comment_marks
from vaultos.vault.settings import local_now
from vaultos.vault.syntax import frontmatter
from vaultos.vault.syntax.note import Note

ORIGIN = "imported_from"

# Without the web, the shell, and the MCP servers that this device has for other profiles.
_TOOLSETS = ["notes", "memory", "skills", "learn", "todo", "clarify", "delegate"]
_ADVICE = (
    "%% Imported from Hermes. It sees only its own folder. To give it your notes, add folders to "
    "`read` and `write` above, or remove both for the whole vault. For the web, add `web` to "
    "`tools`. %%"
)
_SEPARATOR = re.compile(r"^§[ \t]*$", re.MULTILINE)


def import_soul(target: Target, origin: str, model: str) -> None:
    path = f"{target.folder}/SOUL.md"
    if not target.is_free(path):
        target.report.already_imported += 1
        return
    home = target.home
    stock = Note.from_bytes(path, (STARTER / "Profiles/personal/SOUL.md").read_bytes())
    own = without_comment_marks(target.redact(home.text("SOUL.md").strip()))
    try:
        description = first(table(home.data("profile.yaml")), "description")
    except Unreadable as error:
        description = ""
        target.leave_out("profile.yaml", str(error))
    values = {
        "description": " ".join(target.redact(description).split()) or "Imported from Hermes",
        "model": target.redact(model) or None,
        "approval": "risky",
        "tools": _TOOLSETS,
        "read": [target.folder],
        "write": [target.folder],
        ORIGIN: origin,
    }
    target.add(
        path, f"{frontmatter.format_block(values)}{_ADVICE}\n\n{own or prompt_text(stock)}\n"
    )
    target.done("profile", origin, "SOUL.md", path)


def import_memories(target: Target) -> None:
    """Into the pinned notes. Once those exist, a new entry gets a note of its own."""
    for name in ("USER.md", "MEMORY.md"):
        source, pinned = f"memories/{name}", f"{target.folder}/{name}"
        entries = map(str.strip, _SEPARATOR.split(target.redact(target.home.text(source))))
        listed = []
        for entry in dict.fromkeys(filter(None, entries)):
            if not target.is_new("memory", f"{name} {entry}"):
                continue
            path = pinned
            if target.is_free(pinned):
                listed.append(_list_item(entry))
            else:
                today = f"{local_now(target.vault):%Y-%m-%d}"
                path = target.free_note("Memory", f"From Hermes {today}")
                block = frontmatter.format_block({"created": today, "source": "Hermes"})
                target.add(path, block + _list_item(entry))
            target.done("memory", f"{name} {entry}", source, path)
        if listed:
            target.add(pinned, "".join(listed))


def _list_item(entry: str) -> str:
    """Without blank lines and headings, which would split the fact in two."""
    lines = (line.strip() for line in without_comment_marks(entry).split("\n"))
    return "- " + "\n  ".join(re.sub(r"^#(?=#* )", r"\\#", line) for line in lines if line) + "\n"
