"""The edits that can be made to a note. Each returns a `Plan`, and writes nothing.

They read through the vault's scope. `path` is a vault path, a link name or a period, except where a
note is created. A plan with no changes means that the note is already as asked.
"""

import unicodedata
from dataclasses import replace
from datetime import datetime
from difflib import get_close_matches

from vaultos.errors import Conflict, EditRefused
from vaultos.vault import paths
from vaultos.vault.edits import checks, templating
from vaultos.vault.edits.checks import escape_requests, requests_in
from vaultos.vault.edits.move import Relinker
from vaultos.vault.edits.plan import Action, Change, Plan
from vaultos.vault.obsidian import templater
from vaultos.vault.periodic import find_note, path_to_create
from vaultos.vault.settings import local_now
from vaultos.vault.syntax import properties, sections, tables, yaml12
from vaultos.vault.syntax.canvas import is_canvas, read_canvas
from vaultos.vault.syntax.merge import restyle, with_newline
from vaultos.vault.syntax.note import BOM, LINE_END, Note
from vaultos.vault.vault import Vault


def create(vault: Vault, path: str, content: str) -> Plan:
    """Create a note, a canvas, a Base, a text or a CSV file. None is ever overwritten."""
    empty = Note(_note_path(vault, path), "")
    return create_file(vault, empty.path, _checked(vault, empty, _fitted(empty, content)))


def create_file(vault: Vault, path: str, data: bytes) -> Plan:
    """Create a file of any type.

    Existing links that would now resolve to it get a longer path, so that they keep their target.
    """
    path = checks.new_path(vault, path)
    checks.check_free(vault, path)
    checks.check_size(path, data)
    # Creating asks for no approval on account of links, unless one of them sets a permission.
    lengthened = (
        change
        for change in Relinker(vault, {}, [path]).changes()
        if not change.beyond_scope or paths.sets_permissions(change.path)
    )
    changes = (Change(path, None, data), *lengthened)
    return Plan(Action.CREATE.summary(path), changes, done=f"Created {path}")


def new_note(vault: Vault, path: str, content: str) -> Plan:
    """Like `create`, but with the template that Obsidian would give a note at this path."""
    path = _note_path(vault, path_to_create(vault, path))
    start = templating.default_start(vault, path, local_now(vault))
    if not (start.text or start.warnings):
        return create(vault, path, content)
    used = (f"It starts with the template {start.template}.",) if start.template else ()
    start = start._replace(warnings=used + start.warnings)
    # The writer did not choose this template, and so cannot mean to drop its tags.
    return _create_after(vault, path, start, content, joins_lists=True)


def create_from_template(
    vault: Vault, path: str, template: str, content: str = "", when: datetime | None = None
) -> Plan:
    """Create a note from a template, with `content`'s body appended and its properties merged."""
    path = _note_path(vault, path_to_create(vault, path))
    source = templating.find_template(vault, template)
    start = templating.filled(vault, source, path, when or local_now(vault))
    return _create_after(vault, path, start, content)


def replace_text(vault: Vault, path: str, old: str, new: str, everywhere: bool = False) -> Plan:
    """Replace `old`, which must occur once unless `everywhere`. Any line end matches any other."""
    note = open_note(vault, path, any_text=True)
    old, new = old.removeprefix(BOM), new.removeprefix(BOM)
    spans = _occurrences(note, old)
    if len(spans) > 1 and not everywhere:
        lines = ", ".join(str(note.line_at(start)) for start, _ in spans[:10])
        raise EditRefused(
            f"That text occurs {len(spans)} times in {note.path} (lines {lines}). "
            "Include more of the text around the one that you mean."
        )
    pieces, at = [], 0
    for start, end in spans:
        if start >= at:
            pieces += [note.text[at:start], restyle(note.text[start:end], new, note.newline)]
            at = end
    return _edit(vault, note, "".join(pieces) + note.text[at:], ("Edit", "Edited"), note.path)


def append(vault: Vault, path: str, text: str, heading: str = "") -> Plan:
    """Add lines at the end of the note, or of the section under `heading`."""
    note = open_note(vault, path, any_text=True)
    if not text.strip():
        raise EditRefused("There is no text to append.")
    if paths.is_delimited(note.path):
        from vaultos.vault.edits import csv_files

        result = csv_files.appended(note, text)
        return _edit(vault, note, result, ("Append", "Appended"), f"to {note.path}")
    if not paths.is_text(note.path):
        raise _not_markdown(note.path)
    section = sections.find_heading(note, heading) if heading.strip() else None
    place = f"to {note.path}" + (f" under {section.text}" if section else "")
    return _edit(vault, note, sections.appended(note, text, section), ("Append", "Appended"), place)


def replace_section(
    vault: Vault, path: str, heading: str, text: str, seen: bytes | None = None
) -> Plan:
    """Replace the text under a heading. Refuse if that section differs from the one in `seen`."""
    note = open_note(vault, path)
    section = sections.find_heading(note, heading)
    result = sections.with_section(note, section, text)
    subject = f"the section {section.text} of {note.path}"
    plan = _edit(vault, note, result, ("Replace", "Replaced"), subject)
    if plan.changes and seen is not None:
        then = Note(note.path, seen.decode(errors="replace"))
        known = (sections.section_text(then, h).split() for h in then.find_headings(heading))
        if sections.section_text(note, section).split() not in known:
            raise Conflict(
                f"The section '{section.text}' of {note.path} has changed since it was read.",
                "Read it again, and keep what was added.",
            )
    return plan


def rewrite(vault: Vault, path: str, content: str, seen: bytes) -> Plan:
    """Replace a whole note, which must still hold the bytes that the caller last saw."""
    note = open_note(vault, path, any_text=True)
    text = restyle(note.text, _fitted(note, content.removeprefix(BOM)), note.newline)
    plan = _edit(vault, note, text, ("Rewrite", "Rewrote"), note.path)
    if plan.changes and note.encode() != seen:
        raise checks.changed(note.path)
    return replace(plan, changes=tuple(replace(change, exact=True) for change in plan.changes))


def set_property(vault: Vault, path: str, key: str, value: object) -> Plan:
    """Set a property. Text is converted to the type that the vault declares for the key."""
    note, key = open_note(vault, path), key.strip()
    value = properties.convert(key, value, vault.obsidian.property_type(key), note.get(key))
    text = properties.with_property(note, key, value)
    return _edit(vault, note, text, ("Set", "Set"), f"{key} in {note.path}")


def remove_property(vault: Vault, path: str, key: str) -> Plan:
    note = open_note(vault, path)
    text = properties.without_property(note, key)
    return _edit(vault, note, text, ("Remove", "Removed"), f"{key} from {note.path}")


def tick_task(vault: Vault, path: str, task: str | int, done: bool = True) -> Plan:
    """Tick or untick the task on that line, or the one whose text holds `task`.

    A task of the Tasks plugin gets its done date, and its next occurrence if it recurs.
    """
    from vaultos.vault.tasks import completion  # late: no other edit needs the Tasks package
    from vaultos.vault.tasks.settings import read_settings

    note = open_note(vault, path)
    settings = read_settings(vault)
    as_asked = {each for each in note.tasks if completion.is_as_asked(each, done, settings)}
    found = completion.find_task(note, task, as_asked)
    if done and vault.scope and found in requests_in(vault, note):
        raise EditRefused("That task is a request to an agent. Only the person can tick it.")
    ticked = completion.Ticked(note.text)
    if found not in as_asked:
        ticked = completion.tick(note, found, done, settings, local_now(vault).date())
    verb = ("Tick", "Ticked") if done else ("Untick", "Unticked")
    subject = "; ".join(filter(None, [f"'{found.text[:60]}' in {note.path}", ticked.outcome]))
    return replace(_edit(vault, note, ticked.text, verb, subject), warnings=tuple(ticked.warnings))


def delete(vault: Vault, path: str) -> Plan:
    """Send a note or attachment to the trash."""
    path = vault.find(path)
    checks.check_may_write(vault, path)
    checks.check_not_linked(vault, path)
    change = Change(path, vault.read_bytes(path, checks.MAX_FILE_BYTES), None)
    return Plan(f"Delete {path}", (change,), done=f"Deleted {path}")


def open_note(vault: Vault, path: str, any_text: bool = False) -> Note:
    """Read a note for editing. It is refused unless the scope also allows writing it."""
    path = find_note(vault, path)
    checks.check_may_write(vault, path)
    if not any_text and not paths.is_note(path):
        raise _not_markdown(path)
    return vault.read(path)


def check_text(note: Note, text: str) -> None:
    """Refuse new text for a note if it adds a NUL, or breaks a canvas or the YAML."""
    _check_no_nul(note, text)
    _check_structure(note, Note(note.path, text))


def _create_after(
    vault: Vault, path: str, start: templating.Start, content: str, joins_lists: bool = False
) -> Plan:
    """Create a note that holds a filled template, and then the content."""
    note, given = Note(path, start.text), Note(path, templater.disarmed(content))
    _check_structure(Note(path, ""), given)
    note = Note(path, properties.with_properties_of(note, given, joins_lists))
    body = given.body
    heading, _, rest = body.lstrip("\r\n").partition("\n")
    if heading.startswith("# ") and heading.strip() in LINE_END.split(note.body):
        body = rest  # the template has the same title
    text = sections.appended(note, body) if body.strip() else note.text
    own = {command.text for command in templater.commands(start.text)}
    # A YAML escape can spell one, which the next change of that property would write out.
    is_spelled = "<%" in str(given.properties)
    if is_spelled or any(command.text not in own for command in templater.commands(text)):
        raise EditRefused(f"That would add a Templater command to {path}. Leave it out.")
    if checks.is_private(start.text.encode()) and not Note(path, text).private and vault.scope:
        raise EditRefused(f"Only the person can change whether {path} is private.")
    # The template is the person's, and plugin syntax in it need not be valid YAML.
    plan = create_file(vault, path, _encoded(vault, Note(path, ""), text))
    return replace(plan, warnings=start.warnings, sources=start.sources)


def _note_path(vault: Vault, path: str) -> str:
    path = checks.from_root(vault, path)
    if not paths.title_of(path):
        raise EditRefused("Give the new note a name.")
    if paths.is_text(path) or paths.is_delimited(path) or is_canvas(path) or paths.is_base(path):
        return path
    if kind := paths.file_type(path):
        raise EditRefused(
            f"A {kind} file cannot be written; only a note, .csv, .tsv, .txt, .canvas or .base. "
            f"For a note of that name, give {path}.md."
        )
    return paths.with_md(path)


def _not_markdown(path: str) -> EditRefused:
    return EditRefused(f"{path} is not a Markdown note. Replace exact text in it instead.")


def _fitted(note: Note, content: str) -> str:
    if not paths.is_delimited(note.path):
        return content
    from vaultos.vault.edits import csv_files  # late: no other edit needs the sheets package

    return csv_files.fitted(note, content)


def _edit(vault: Vault, note: Note, text: str, verb: tuple[str, str], subject: str) -> Plan:
    """A plan that gives the note this text. `verb` is the imperative and the past tense."""
    if text == note.text:
        return Plan(f"{note.path} is already as asked")
    change = Change(note.path, note.encode(), _checked(vault, note, text))
    return Plan(f"{verb[0]} {subject}", (change,), done=f"{verb[1]} {subject}")


def _checked(vault: Vault, note: Note, text: str) -> bytes:
    data = _encoded(vault, note, text)
    _check_structure(note, Note(note.path, text))
    return data


def _check_no_nul(note: Note, text: str) -> None:
    if "\0" in text and "\0" not in note.text:  # no diff could then show the change
        raise EditRefused(f"The text for {note.path} holds a NUL character. Leave it out.")


def _encoded(vault: Vault, note: Note, text: str) -> bytes:
    _check_no_nul(note, text)
    if paths.is_delimited(note.path):
        from vaultos.vault.edits import csv_files

        return csv_files.encoded(note, text)
    if paths.is_note(note.path):
        text = tables.escape_link_bars(text, note.text)
    data = checks.encode(note.path, note.bom + text)
    return escape_requests(vault, note.path, note.encode(), data) if vault.scope else data


def _check_structure(old: Note, new: Note) -> None:
    """Refuse an edit that breaks a canvas or valid YAML. What was broken may stay broken."""
    if is_canvas(new.path):
        read_canvas(new.path, new.encode())
    if (fault := _yaml_fault(new)) and not _yaml_fault(old):
        part = " front matter" if paths.is_note(new.path) else ""
        raise EditRefused(f"That would give {new.path} invalid YAML{part}, {fault}.")


def _yaml_fault(note: Note) -> str:
    if paths.is_base(note.path):
        try:
            yaml12.load(note.text)
        except yaml12.InvalidYaml as error:
            return str(error)
    return properties.front_matter_fault(note) if paths.is_note(note.path) else ""


def _occurrences(note: Note, old: str) -> list[tuple[int, int]]:
    if not old:
        raise EditRefused("Give the text to replace. To add text, append it.")
    plain, wanted = with_newline(note.text, "\n"), with_newline(old, "\n")
    forms = (wanted, unicodedata.normalize("NFC", wanted), unicodedata.normalize("NFD", wanted))
    wanted = next((form for form in forms if form in plain), "")
    if not wanted:
        raise EditRefused(f"That text is not in {note.path}. {_hint(note, old)}")
    lines = Note(note.path, BOM + plain)

    def offset(at: int) -> int:
        line = lines.line_at(at)
        return note.offset_of(line) + at - lines.offset_of(line)

    spans, at = [], -1
    while (at := plain.find(wanted, at + 1)) >= 0:
        spans.append((offset(at), offset(at + len(wanted))))
    return spans


def _hint(note: Note, old: str) -> str:
    lines = [line.strip()[:200] for line in LINE_END.split(note.text)[:2000]]
    missing = (line.strip() for line in LINE_END.split(old) if line not in note.text)
    close = get_close_matches(next(missing, "")[:200], filter(None, lines), n=1)
    nearest = f"The nearest is line {lines.index(close[0]) + 1}: {close[0]!r}. " if close else ""
    return f"{nearest}Read the note again, and copy the text exactly."
