"""The routes for what a profile remembers: listing, adding, correcting and forgetting."""

import threading

from vaultos.errors import Conflict, NotFound
from vaultos.gateway.cockpit.context import Json, RequestContext
from vaultos.memory import facts, forgetting
from vaultos.memory.facts import Fact
from vaultos.memory.saving import FactPlanner, check_in_vault, save
from vaultos.tools.tool import ToolContext
from vaultos.vault.journal import Turn

_saving = threading.Lock()  # from the look at what is known until the write


def listing(context: RequestContext) -> list[Json]:
    check_in_vault(context.profile)
    return [_fact_json(context, fact) for fact in facts.all_facts(context.vault, context.profile)]


def add(context: RequestContext) -> Json:
    """Save a fact, unless the profile has it. So a repeated request saves nothing."""
    tool_context = _tool_context(context, "Remember a fact")
    planner = FactPlanner(tool_context, context.text("text"), [])
    with _saving:
        if planner.is_known():
            return {"message": "That is already remembered.", "id": ""}
        save(tool_context, planner.plan())
    return {"message": "Remembered.", "id": tool_context.turn.id}


def correct(context: RequestContext) -> Json:
    """Put `correction` in place of a fact, which is kept as superseded."""
    tool_context = _tool_context(context, "Correct a fact")
    planner = FactPlanner(tool_context, context.text("correction"), [])
    with _saving:
        old = _chosen_facts(context)[0]
        if facts.is_superseded(old.note):
            raise Conflict("That fact has been superseded. Correct the one that took its place.")
        if context.text("correction").split() == context.text("text").split():
            return {"message": "Nothing was changed.", "id": ""}  # its lines stay as they are
        context.check_keeps_secrets(old.text, context.text("correction"))
        plan = save(tool_context, planner.plan_correction(old))
    return {"id": tool_context.turn.id if plan.changes else ""}


def forget(context: RequestContext) -> Json:
    tool_context = _tool_context(context, "Forget a fact")
    forgetting.remove(tool_context, _chosen_facts(context))
    return {"id": tool_context.turn.id}


def _chosen_facts(context: RequestContext) -> list[Fact]:
    """The facts with this path and exact text, so that a stale page cannot reach another."""
    wanted = (context.text("path"), context.text("text"))
    known = facts.all_facts(context.vault, context.profile)
    found = [fact for fact in known if (fact.path, context.config.redact(fact.text)) == wanted]
    if not found:
        raise NotFound("That fact has been changed or forgotten since.")
    return found


def _tool_context(context: RequestContext, label: str) -> ToolContext:
    check_in_vault(context.profile)
    turn = Turn(label, "command", context.profile.name)
    return ToolContext(context.vault, context.config, context.profile, context.services.index, turn)


def _fact_json(context: RequestContext, fact: Fact) -> Json:
    kind = "pinned" if facts.is_pinned(fact.path) else "recalled"
    return {
        **context.links.note_link(fact.path),
        "text": context.config.redact(fact.text),
        "body": context.markdown(fact.text, fact.path),
        "date": fact.date,
        "kind": "superseded" if facts.is_superseded(fact.note) else kind,
    }
