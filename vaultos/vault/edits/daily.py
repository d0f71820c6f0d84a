"""Adding to periodic notes, and capture, by the vault's settings and in the person's time zone."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from vaultos.errors import EditRefused, UsageError
from vaultos.vault import edits, icloud, paths
from vaultos.vault.edits import checks, templating
from vaultos.vault.edits.attachments import add_attachment, embed
from vaultos.vault.edits.checks import escape_requests, mask_ticks
from vaultos.vault.edits.plan import Action, Change, Plan
from vaultos.vault.obsidian import templater
from vaultos.vault.obsidian.moment import format_moment
from vaultos.vault.obsidian.periods import Occasion
from vaultos.vault.periodic import PeriodicNotes, Target, find_target
from vaultos.vault.settings import local_zone, read_settings
from vaultos.vault.syntax import sections, tables
from vaultos.vault.syntax.blocks import Heading
from vaultos.vault.syntax.merge import with_newline
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

_TASK = re.compile(r"(?:[-*+] )?\[([ xX])\] +(?=\S)")
# After any quote or list marks: a heading, a fence, or the line that underlines a heading. Also a
# lone tag, which opens an HTML block: the code below it would then be no code.
_STRUCTURE = re.compile(
    r"^((?>[ \t>]|[-*+][ \t](?![ \t]*$)|\d{1,9}[.)][ \t])*+)"
    r"(?=#{1,6}(?:\s|$)|```|~~~|(?:-[- \t]*+|=++[ \t]*+|</?[bisu]>[ \t]*+)$)",
    re.MULTILINE,
)
# An icon's :short_code:, an HTML tag, a keycap digit, or the emoji that counts as a letter.
_ORNAMENT = re.compile(r":[a-zA-Z][\w+-]*:|</?\w[^<>]*>|\d\ufe0f?\u20e3|\u2139")
CODE_BLOCK = re.compile(r"(^```[^`\n]*\n(?>(?![ \t]*```).*\n)*+```[ \t]*$)", re.MULTILINE)


def daily_path(vault: Vault, when: datetime | None = None) -> str:
    """The daily note for that moment, whether or not it exists."""
    return PeriodicNotes(vault).path(Occasion("day", _local(vault, when).date()))


def create_daily(vault: Vault, when: datetime | None = None) -> Plan:
    """Create that day's note from the daily template, unless it exists."""
    when = _local(vault, when)
    if vault.can_read(path := daily_path(vault, when)):
        return Plan(f"{path} is already there")
    return _create(vault, path, Occasion("day", when.date()), when)


def append(vault: Vault, name: str, text: str, heading: str = "") -> Plan:
    """Like `edits.append`, but `name` may be a period, whose note is created if it is missing."""
    return append_to(vault, find_target(vault, name), text, heading)


def append_to(vault: Vault, target: Target, text: str, heading: str = "") -> Plan:
    """Append to a note. In a periodic one, as in a capture, a missing heading is added."""
    if not target.occasion:
        return edits.append(vault, target.path, text, heading)
    if not text.strip():
        raise EditRefused("There is no text to append.")
    note, creation = _opened(vault, target, _local(vault, None))
    result = with_item(note, templater.disarmed(text), heading.strip())
    edits.check_text(note, result)
    subject = f"to {note.path}" + (f" under {heading.strip()}" if heading.strip() else "")
    changes = _changes(vault, note, creation, result, escapes_requests=bool(vault.scope))
    return replace(
        creation, summary=f"Append {subject}", changes=changes, done=f"Appended {subject}"
    )


def capture(
    vault: Vault,
    text: str,
    when: datetime | None = None,
    heading: str = "",
    attachments: Sequence[tuple[str, bytes]] = (),
    period: str = "",
) -> Plan:
    """Add one list item to the daily note, which is the plan's last change.

    `period`, such as `yesterday` or `this week`, chooses another note than that of `when`'s day.
    Give this to `Journal.perform`, so that equal captures at one moment are all kept.
    """
    if not text.strip() and not attachments:
        raise EditRefused("There is nothing to capture.")
    when, settings = _local(vault, when), read_settings(vault)
    note, creation = _destination(vault, when, period)
    attached: list[Change] = []
    for name, data in attachments:
        attached += add_attachment(vault, name, data, note.path, [c.path for c in attached]).changes
    lines = [escape_structure(text), *(embed(vault, change.path, note.path) for change in attached)]
    stamp = format_moment(when, vault.obsidian.text("templates", "timeFormat", "HH:mm"))
    item = list_item("\n".join(lines).strip(), stamp if settings.flag("capture_time", True) else "")
    result = with_item(note, item, heading.strip() or settings.text("capture_heading"))
    # A script may pipe anything in.
    changes = (*attached, *_changes(vault, note, creation, result, escapes_requests=True))
    summary = Action.CAPTURE.summary(note.path)
    return replace(creation, summary=summary, changes=changes, done=f"Captured in {note.path}")


def _destination(vault: Vault, when: datetime, period: str) -> tuple[Note, Plan]:
    """The note that takes the capture, and the plan that creates it if it is missing."""
    notes = PeriodicNotes(vault)
    occasion = notes.occasion(period) if period.strip() else Occasion("day", when.date())
    if not occasion:
        raise UsageError(f"'{period}' names no day. Try yesterday, 2027-03-02 or 'this week'.")
    path, warning = icloud.capture_target(vault, notes.path(occasion))
    if not warning or vault.scope:  # a profile could not open the private fallback note
        return _opened(vault, notes.target(occasion), when)
    if vault.can_read(path):
        return edits.open_note(vault, path), Plan("", warnings=(warning,))
    made = edits.create(vault, path, icloud.FALLBACK_TEXT)
    return _created_note(made), replace(made, warnings=(warning,))


def _opened(vault: Vault, target: Target, now: datetime) -> tuple[Note, Plan]:
    """A period's note as it is, or as it would start, and then the plan that creates it."""
    if target.exists or not target.occasion:
        return edits.open_note(vault, target.path), Plan("")
    creation = _create(vault, target.path, target.occasion, now)
    return _created_note(creation), creation


def _create(vault: Vault, path: str, occasion: Occasion, now: datetime) -> Plan:
    if vault.scope and any(PeriodicNotes(vault).elsewhere(occasion)):
        raise checks.forbidden(vault, path)  # it would be an open twin of a hidden note
    start = templating.default_start(vault, path, now, occasion)
    creation = edits.create_file(vault, path, checks.encode(path, start.text))
    return replace(creation, warnings=start.warnings, sources=start.sources)


def _created_note(creation: Plan) -> Note:
    return Note.from_bytes(creation.changes[0].path, creation.changes[0].after or b"")


def _changes(
    vault: Vault, note: Note, creation: Plan, text: str, escapes_requests: bool
) -> tuple[Change, ...]:
    """The changes that give the note this text, creating it if need be. Its own comes last."""
    after = checks.encode(note.path, note.bom + text)
    if escapes_requests:
        before = mask_ticks(note.encode()) if creation.changes else note.encode()
        after = escape_requests(vault, note.path, before, after)
    if creation.changes:
        return (*creation.changes[1:], Change(note.path, None, after, base=note.encode()))
    return (Change(note.path, note.encode(), after),)


def _local(vault: Vault, when: datetime | None) -> datetime:
    """That time, or now, in the person's zone. A time without a zone is taken to be in theirs."""
    zone = local_zone(vault)
    if when is None:
        return datetime.now(zone)
    return when.astimezone(zone) if when.tzinfo else when.replace(tzinfo=zone)


def escape_structure(text: str) -> str:
    """Escape what would start a heading, or open a block that hides the rest of the note."""
    text = templater.disarmed(with_newline(text, "\n").replace("\0", "\ufffd"))
    pieces = CODE_BLOCK.split(text.strip())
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
    """The note's text with the item at its end, or under the heading, which is added if missing."""
    found = _find_heading(note, heading) if heading else None
    if heading and not found:
        title = templater.disarmed(" ".join(heading.lstrip("# ").split()))
        item = f"## {title}\n{item}"
    text = sections.appended(note, item, found)
    if templater.have_same_commands(note.text, text):
        return text
    # The section ends within one of Templater's scripts, or the item closes a stray `<%`.
    return sections.appended(note, templater.disarmed(item).replace("%>", "%\u200b>"))


def _find_heading(note: Note, name: str) -> Heading | None:
    """The heading of this name, or else one that differs only in emoji and other ornaments."""

    def words(text: str) -> list[str]:
        return re.findall(r"[^\W_]+", paths.fold(_ORNAMENT.sub("", text)))

    wanted = words(name)
    alike = [heading for heading in note.headings if wanted and words(heading.text) == wanted]
    return next(iter(note.find_headings(name) or alike), None)
