"""Completes a timeline's items for one page, with the links and diffs that its scope allows now."""

from collections.abc import Callable, Sequence
from functools import partial

from vaultos.gateway.cockpit.context import RequestContext
from vaultos.gateway.cockpit.timeline import TimelineItem
from vaultos.runtime.session.questions import YES
from vaultos.tools.approval.legible import legible
from vaultos.tools.tool import is_key_of
from vaultos.vault.edits.plan import Change, diff_of, is_visible
from vaultos.vault.journal import Journal

_TEXT_FIELDS = ("text", "reason", "detail", "diff", "overview", "error", "answer", "unsent")


def render_items(context: RequestContext, items: Sequence[TimelineItem]) -> list[TimelineItem]:
    """The items as JSON. A diff comes from the journal, as far as this device's still has it."""
    turns = {item["turn"] for item in items if item.get("turn")}
    journal = Journal(context.vault, context.config) if turns else None
    states = journal.states(turns) if journal else {}

    def changes_of(item: TimelineItem) -> list[Change]:
        """The changes of the item's tool call, or else of its whole turn."""
        keyed = partial(is_key_of, item["call"]) if "call" in item else None
        return journal.changes_of(item["turn"], keyed) if journal and item["turn"] in states else []

    for item in items:
        _complete(context, item, changes_of)
        if item["kind"] == "end":
            item["state"] = states.get(item["turn"], "")
    return list(items)


def _complete(
    context: RequestContext, item: TimelineItem, changes_of: Callable[[TimelineItem], list[Change]]
) -> None:
    redact = context.config.redact
    item |= {name: redact(item[name]) for name in _TEXT_FIELDS if name in item}
    match item["kind"]:
        case "reply" | "output":
            item["body"] = context.markdown(item.pop("text"))
        case "person":
            item["notes"] = [
                {**context.links.note_link(note["path"]), "quote": redact(note["quote"])}
                for note in item["notes"]
                if context.vault.can_read(note["path"])
            ]
        case "tool":
            sources = item.pop("sources", ())
            if not (context.is_owner or all(map(context.vault.can_read, sources))):
                item["error"] = ""  # it may quote the note
            item["diff"] = "" if item["state"] == "running" else _diff(context, changes_of(item))
        case "approval" if item["change"] and not context.is_owner:
            item |= {"reason": "", "diff": "", "detail": "", "overview": ""}
        case "approval" if item.get("answer") == YES and "diff" in item:
            item |= {"diff": _diff(context, changes_of(item)), "overview": ""}
        case "end":
            readable = filter(context.vault.can_read, item["sources"])
            item["sources"] = list(map(context.links.note_link, readable))
            item["changed"] = len({change.path for change in changes_of(item)})


def _diff(context: RequestContext, changes: Sequence[Change]) -> str:
    visible = (change for change in changes if is_visible(context.vault, change))
    return legible(context.config.redact(diff_of(visible)))
