"""The routes for today's tasks, birthdays and reminders, and for ticking a task."""

import hashlib
from functools import cache, partial

from vaultos.errors import Conflict, VaultosError
from vaultos.gateway.cockpit.context import Json, RequestContext
from vaultos.jobs.agenda import TITLES, Entry, make_agenda
from vaultos.vault import edits
from vaultos.vault.edits.checks import requests_in
from vaultos.vault.edits.plan import Plan
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.syntax.blocks import Task
from vaultos.vault.syntax.note import Note

_LIMIT, _MAX_LIMIT = 8, 500  # entries of each kind


def listing(context: RequestContext) -> Json:
    """The agenda's sections. Those named in `expanded` show more than their first entries."""
    agenda = make_agenda(context.vault, limit=_MAX_LIMIT, profile=context.profile.name)
    expanded, read = context.text("expanded").split(","), cache(partial(_read, context))
    sections = [
        {
            "name": name,
            "title": TITLES[name],
            "total": total,
            "entries": [
                _entry_json(context, entry, read(entry.path) if entry.task else None)
                for entry in entries[: None if name in expanded else _LIMIT]
            ],
        }
        for name, (entries, total) in agenda.sections.items()
    ]
    warnings = list(map(context.config.redact, agenda.warnings))
    return {"day": agenda.span.first, "sections": sections, "warnings": warnings}


def tick(context: RequestContext) -> Json:
    """Tick the task with this `id`, wherever in its note it now is."""
    vault, id = context.vault, context.text("id")

    def plan() -> Plan:
        note = vault.read(vault.find(context.text("path")))
        for task in note.tasks:
            if id.startswith(_digest(task.text)) and id == _task_id(note, task):
                context.limits.check(ticking := edits.tick_task(vault, note.path, task.line))
                return ticking
        raise Conflict("That task has changed in its note, so nothing was ticked.")

    turn = Turn("Tick a task", "command", context.profile.name)
    written = Journal(vault, context.config).perform(plan, turn)
    message = " ".join([f"{written.confirmation}.", *written.warnings])
    return {
        "message": context.config.redact(message),
        "warned": bool(written.warnings),
        "turn": turn.id if written.changes else "",
    }


def _task_id(note: Note, task: Task) -> str:
    """An id that survives edits elsewhere in the note, and that never passes to another task.

    It covers every task that starts with the same words, and so a twin, or the done line that a
    recurring task leaves.
    """
    alike = [each for each in note.tasks if each.text.startswith(task.text)]
    states = [(each.status, each.text) for each in alike]
    return _digest(task.text) + _digest((states, alike.index(task)))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


def _read(context: RequestContext, path: str) -> Note | None:
    try:
        return context.vault.read(path)
    except VaultosError:  # it has just gone
        return None


def _entry_json(context: RequestContext, entry: Entry, note: Note | None) -> Json:
    row: Json = {**context.links.note_link(entry.path), "when": entry.when}
    if not (item := entry.task):
        return {**row, "body": [context.config.redact(entry.text)]}
    row |= {"body": context.markdown(item.description, entry.path), "id": "", "locked": ""}
    row |= {"heading": context.config.redact(item.heading), "priority": item.priority}
    row["recurrence"] = item.recurrence
    task = next((each for each in note.tasks if each.line == item.line), None) if note else None
    if not (note and task and context.config.redact(task.text).strip() == item.text.strip()):
        return {**row, "locked": "Its note has just changed."}
    if not context.vault.may_write(entry.path):
        row["locked"] = "This profile may not change its note."
    elif task in requests_in(context.vault, note):
        row["locked"] = "It is a request to an agent. Tick it in Obsidian."
    return {**row, "id": _task_id(note, task)}
