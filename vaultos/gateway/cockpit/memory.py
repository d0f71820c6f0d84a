"""What a profile remembers: listing, adding and forgetting."""

from vaultos.errors import NotFound
from vaultos.gateway.cockpit.context import Desk, Json
from vaultos.memory import facts, forgetting
from vaultos.memory.facts import Fact
from vaultos.memory.ledger import Ledger
from vaultos.memory.saving import FactPlanner, check_in_vault
from vaultos.tools.tool import ToolContext
from vaultos.vault.journal import Journal, Turn


def listing(desk: Desk) -> list[Json]:
    check_in_vault(desk.profile)
    return [_fact(desk, fact) for fact in facts.all_facts(desk.vault, desk.profile)]


def add(desk: Desk) -> Json:
    context = _context(desk, "Remember a fact")
    saved = FactPlanner(context, desk.text("text"), []).plan("", "")
    plan = Journal(desk.vault, desk.config).apply(saved.plan, context.turn)
    Ledger(desk.vault, desk.config, desk.profile).add(*saved.ledger_rows)
    context.index.refresh([path for each in plan.changes for path in (each.source, each.path)])
    return {"message": " ".join([f"{plan.confirmation}.", *saved.remarks])}


def forget(desk: Desk) -> Json:
    """By its note and its very words, so that a stale page cannot remove another."""
    context, wanted = _context(desk, "Forget a fact"), (desk.text("path"), desk.text("text"))
    known = facts.all_facts(desk.vault, desk.profile)
    found = [fact for fact in known if (fact.path, desk.config.redact(fact.text)) == wanted]
    if not found:
        raise NotFound("That fact has been changed or forgotten since.")
    forgetting.remove(context, found)
    return {"id": context.turn.id}


def _context(desk: Desk, label: str) -> ToolContext:
    check_in_vault(desk.profile)
    turn = Turn(label, "command", desk.profile.name)
    return ToolContext(desk.vault, desk.config, desk.profile, desk.hub.index, turn)


def _fact(desk: Desk, fact: Fact) -> Json:
    kind = "pinned" if facts.is_pinned(fact.path) else "recalled"
    return {
        **desk.links.card(fact.path),
        "text": desk.config.redact(fact.text),
        "body": desk.markdown(fact.text, fact.path),
        "date": fact.date,
        "kind": "superseded" if facts.is_superseded(fact.note) else kind,
    }
