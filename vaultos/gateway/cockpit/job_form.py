"""The routes of the form that makes or edits a job."""

from dataclasses import asdict
from datetime import UTC, datetime
from itertools import islice

from vaultos.errors import Forbidden, UsageError, VaultosError
from vaultos.gateway.cockpit.context import Json, RequestContext
from vaultos.gateway.cockpit.jobs import chosen_job
from vaultos.gateway.http.errors import HttpError
from vaultos.jobs import editing
from vaultos.jobs.claims import is_running
from vaultos.jobs.editing import JobForm
from vaultos.jobs.job import EVERYWHERE, NOWHERE, OWNER, Job
from vaultos.jobs.scheduler import follow_rename
from vaultos.vault.edits.plan import Plan
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.paths import title_of
from vaultos.vault.syntax.note import Note

_TIMES_SHOWN = 3


def targets(context: RequestContext) -> Json:
    """What the form offers under "Deliver to". A restricted key is offered no other person."""
    delivery = context.services.delivery(context.profile.name)
    reached = delivery.targets()
    others = [*reached, EVERYWHERE] if reached and context.is_owner else []
    return {"targets": [OWNER, *others, NOWHERE], "has_gateway": bool(reached)}


def times(context: RequestContext) -> Json:
    """The next times of a `schedule` that is being typed, or what is wrong with it."""
    now = editing.now_for(context.vault, _note(context))
    try:
        schedule = editing.read_schedule(context.text("schedule"), now)
    except VaultosError as error:
        return {"problem": context.config.redact(str(error))}
    slots = islice(schedule.between(now, datetime.max.replace(tzinfo=UTC)), _TIMES_SHOWN)
    return {
        "times": [slot.astimezone(now.tzinfo).isoformat() for slot in slots],
        "zone": str(now.tzinfo),
        "once": bool(schedule.once),
    }


def save(context: RequestContext) -> Json:
    """Make a job, or edit the one at `path` if its note is still at `version`."""

    def plan() -> Plan:
        if not (note := _note(context)):
            form = _read_form(context, JobForm("", "", "", OWNER))
            return editing.plan_new(context.vault, context.profile, form, context.config.device)
        if editing.version_of(note) != context.text("version"):
            said = "The job's note has changed since you began, so nothing was saved."
            raise HttpError(409, "stale", said)
        form = _read_form(context, editing.form_of(context.vault, note))
        if form.name.strip() != note.title and is_running(context.services, Job(note.path)):
            raise UsageError("The job is running. Rename it when that has ended.")
        edit = editing.plan_edit(context.vault, note, form)
        context.limits.check(edit)
        return edit

    path = context.text("path")
    label = f"job edit {title_of(path)}" if path else f"job new {context.text('name')}"
    turn = Turn(context.config.redact(label), "command", context.profile.name)
    # A rename also mends links in notes beyond the scope, which only the owner may approve.
    written = Journal(context.vault, context.config).perform(plan, turn, approved=context.is_owner)
    if not written.changes:
        return {"path": path, "turn": ""}
    if (change := written.changes[0]).moved_from:
        follow_rename(context.services, change.moved_from, change.path)
    return {"path": change.path, "turn": turn.id}


def _note(context: RequestContext) -> Note | None:
    return context.vault.read(chosen_job(context).path) if context.text("path") else None


def _read_form(context: RequestContext, old: JobForm) -> JobForm:
    """The request's form. A field that is absent, or as the page showed it, stays as in `old`."""
    redact, values = context.config.redact, asdict(old)
    for name, before in values.items():
        if name in context.parameters and (typed := context.text(name)) != redact(before):
            context.check_keeps_secrets(before, typed)
            values[name] = redact(typed)
    form = JobForm(**values)
    if not form.targets:
        raise UsageError(f"Say where to deliver: {OWNER}, {NOWHERE}, or a gateway.")
    for target in form.targets:
        if target not in old.targets and target.lower() not in (OWNER, NOWHERE):
            _check_target(context, target)
    return form


def _check_target(context: RequestContext, target: str) -> None:
    if not context.is_owner:
        raise Forbidden(f"This key may have a job deliver only to {OWNER}, or to {NOWHERE}.")
    try:
        if target.lower() != EVERYWHERE:
            context.services.delivery(context.profile.name).check(target)
    except VaultosError as error:
        raise UsageError(str(error)) from error
