"""Daily notes and capture, by the vault's own settings and in the person's time zone."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from vaultos.errors import EditRefused, NotFound, Unreadable
from vaultos.vault import edits, icloud, paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.attachments import add_attachment, embed
from vaultos.vault.edits.checks import escape_requests, mask_ticks
from vaultos.vault.edits.plan import Action, Change, Plan
from vaultos.vault.obsidian import templates
from vaultos.vault.obsidian.moment import format_moment
from vaultos.vault.settings import local_zone, read_settings
from vaultos.vault.syntax import sections, tables
from vaultos.vault.syntax.merge import with_newline
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

_TASK = re.compile(r"(?:[-*+] )?\[([ xX])\] +(?=\S)")
# After any quote or list marks: a heading, a fence, or the line that underlines a heading.
_STRUCTURE = re.compile(
    r"^((?>[ \t>]|[-*+][ \t](?![ \t]*$)|\d{1,9}[.)][ \t])*+)"
    r"(?=#{1,6}(?:\s|$)|```|~~~|(?:-[- \t]*+|=++[ \t]*+)$)",
    re.MULTILINE,
)
CODE_BLOCK = re.compile(r"(^```[^`\n]*\n(?>(?![ \t]*```).*\n)*+```[ \t]*$)", re.MULTILINE)


def daily_path(vault: Vault, when: datetime | None = None) -> str:
    """The daily note for that moment, whether or not it exists."""
    folder = vault.obsidian.text("daily-notes", "folder")
    pattern = vault.obsidian.text("daily-notes", "format", "YYYY-MM-DD")
    return paths.clean(f"{folder}/{format_moment(_local(vault, when), pattern)}.md")


def create_daily(vault: Vault, when: datetime | None = None) -> Plan:
    """Create that day's note from the daily template, unless it exists."""
    when = _local(vault, when)
    path = daily_path(vault, when)
    if vault.can_read(path):
        return Plan(f"{path} is already there")
    text, warnings = "", []
    if name := vault.obsidian.text("daily-notes", "template"):
        try:
            template = vault.read(vault.find(name))
            text = templates.render(vault.obsidian, template, Note(path, "").title, when)
        except (NotFound, Unreadable):
            warnings.append(f"The daily note's template, {name}, cannot be read and was not used.")
            # The template may be private. The person would write in this note, trusting it to be as
            # private as their other daily notes.
            text = "---\nprivate: true\n---\n" if _is_private(vault.scoped(None), name) else ""
            warnings += [f"{path} is marked private, as the template may be."] * bool(
                text and not vault.scope
            )
    return replace(edits.create_file(vault, path, text.encode()), warnings=tuple(warnings))


def capture(
    vault: Vault,
    text: str,
    when: datetime | None = None,
    heading: str = "",
    attachments: Sequence[tuple[str, bytes]] = (),
) -> Plan:
    """Add one list item to the daily note, which is the plan's last change.

    Give this to `Journal.perform`, so that equal captures at one moment are all kept.
    """
    if not text.strip() and not attachments:
        raise EditRefused("There is nothing to capture.")
    when, settings = _local(vault, when), read_settings(vault)
    path, creation = _destination(vault, when)
    if creation.changes:
        note = Note.from_bytes(creation.changes[0].path, creation.changes[0].after or b"")
    else:
        note = edits.open_note(vault, path)
    attached: list[Change] = []
    for name, data in attachments:
        attached += add_attachment(vault, name, data, note.path, [c.path for c in attached]).changes
    lines = [escape_structure(text), *(embed(vault, change.path, note.path) for change in attached)]
    stamp = format_moment(when, vault.obsidian.text("templates", "timeFormat", "HH:mm"))
    item = list_item("\n".join(lines).strip(), stamp if settings.flag("capture_time", True) else "")
    result = with_item(note, item, heading.strip() or settings.text("capture_heading"))
    after = checks.encode(note.path, note.bom + result)
    before = mask_ticks(note.encode()) if creation.changes else note.encode()
    after = escape_requests(vault, note.path, before, after)  # a script may pipe anything in
    if creation.changes:
        change = Change(note.path, None, after, base=note.encode())
    else:
        change = Change(note.path, note.encode(), after)
    changes = (*attached, *creation.changes[1:], change)
    summary = Action.CAPTURE.summary(note.path)
    return Plan(summary, changes, creation.warnings, done=f"Captured in {note.path}")


def _destination(vault: Vault, when: datetime) -> tuple[str, Plan]:
    """The note that takes that day's captures, and the plan that creates it if it is missing."""
    path, warning = icloud.capture_target(vault, today := daily_path(vault, when))
    if not warning or vault.scope:  # a profile could not open the private fallback note
        return today, create_daily(vault, when)
    made = Plan("") if vault.can_read(path) else edits.create(vault, path, icloud.FALLBACK_TEXT)
    return path, replace(made, warnings=(warning,))


def _is_private(vault: Vault, name: str) -> bool:
    try:
        return checks.is_private(vault.read_bytes(vault.find(name)))
    except icloud.Evicted:  # it cannot be read, and may be private
        return True
    except (NotFound, Unreadable):
        return False


def _local(vault: Vault, when: datetime | None) -> datetime:
    """That time, or now, in the person's zone. A time without a zone is taken to be in theirs."""
    zone = local_zone(vault)
    if when is None:
        return datetime.now(zone)
    return when.astimezone(zone) if when.tzinfo else when.replace(tzinfo=zone)


def escape_structure(text: str) -> str:
    """Escape what would start a heading, or open a block that hides the rest of the note."""
    pieces = CODE_BLOCK.split(with_newline(text, "\n").replace("\0", "\ufffd").strip())
    for at in range(0, len(pieces), 2):
        piece = without_blocks(pieces[at])
        for mark in ("%%", "$$"):
            if piece.count(mark) % 2:
                piece = _escaped(re.escape(mark[0]), piece)
        pieces[at] = _escaped("<(?=!--|script|style|pre|textarea)", piece)
    return "".join(pieces)


def _escaped(mark: str, text: str) -> str:
    """Put a backslash before each match, unless it has one: a second would undo the escape."""
    return re.sub(rf"(?i)(\\.)|{mark}", lambda found: found[1] or "\\" + found[0], text)


def without_blocks(prose: str) -> str:
    return _STRUCTURE.sub(r"\1\\", prose)


def list_item(text: str, stamp: str) -> str:
    if task := _TASK.match(text):
        text = f"[{task[1]}] {text[task.end() :]}"
    elif stamp:
        text = stamp + ("\n" if text.startswith("```") else " ") + text
    return tables.escape_link_bars("- " + re.sub(r"\n(?=.)", "\n  ", text))


def with_item(note: Note, item: str, heading: str) -> str:
    if not heading:
        return sections.appended(note, item)
    if found := note.find_headings(heading):
        return sections.appended(note, item, found[0])
    title = " ".join(heading.lstrip("# ").split())
    return sections.appended(note, f"## {title}\n{item}")
