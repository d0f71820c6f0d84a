"""The routes for what a profile remembers: listing, adding and forgetting."""

from vaultos.errors import NotFound
from vaultos.gateway.cockpit.context import Json, RequestContext
from vaultos.memory import facts, forgetting
from vaultos.memory.facts import Fact
from vaultos.memory.ledger import Ledger
from vaultos.memory.saving import FactPlanner, check_in_vault
from vaultos.tools.tool import ToolContext
from vaultos.vault.journal import Journal, Turn


def listing(context: RequestContext) -> list[Json]:
    check_in_vault(context.profile)
    return [_fact_json(context, fact) for fact in facts.all_facts(context.vault, context.profile)]


def add(context: RequestContext) -> Json:
    tool_context = _tool_context(context, "Remember a fact")
    saved = FactPlanner(tool_context, context.text("text"), []).plan("", "")
    plan = Journal(context.vault, context.config).apply(saved.plan, tool_context.turn)
    Ledger(context.vault, context.config, context.profile).add(*saved.ledger_rows)
    tool_context.index.refresh([path for each in plan.changes for path in (each.source, each.path)])
    return {"message": " ".join([f"{plan.confirmation}.", *saved.remarks])}


def forget(context: RequestContext) -> Json:
    """Forget the fact with this path and exact text, so that a stale page cannot remove another."""
    tool_context = _tool_context(context, "Forget a fact")
    wanted = (context.text("path"), context.text("text"))
    known = facts.all_facts(context.vault, context.profile)
    found = [fact for fact in known if (fact.path, context.config.redact(fact.text)) == wanted]
    if not found:
        raise NotFound("That fact has been changed or forgotten since.")
    forgetting.remove(tool_context, found)
    return {"id": tool_context.turn.id}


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
