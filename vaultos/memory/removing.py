"""Forgetting on request: which facts are meant, their removal, and where they were said."""

import logging
from collections.abc import Sequence
from itertools import groupby

from vaultos.agent.transcript.store import Sessions, Transcript
from vaultos.errors import NotFound, UsageError, VaultosError
from vaultos.memory import facts
from vaultos.memory.facts import Fact
from vaultos.memory.forgetting import Forgetting, repeats
from vaultos.memory.ledger import Ledger
from vaultos.memory.traces import trace_row
from vaultos.memory.words import wording
from vaultos.tools.context import ToolContext
from vaultos.vault import edits, paths
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.journal import Journal
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

_MOST_NAMED = 10


def find(context: ToolContext, name: str, every: bool) -> list[Fact]:
    """The facts in the note with this name, else the one that is or holds these words."""
    if not (wanted := wording(name)):
        raise UsageError("Give some words of the fact, or the name of its note.")
    known = list(facts.all_facts(context.vault, context.profile))
    link = "/" + paths.fold(paths.with_md(name.strip("[] ")))
    named = [f for f in known if paths.fold(f"/{f.path}").endswith(link)]
    if named and not facts.is_pinned(named[0].path) and len({fact.path for fact in named}) == 1:
        return named
    holding = [fact for fact in known if wanted in wording(fact.text)]
    exact = [fact for fact in holding if wording(fact.text) == wanted]
    current = [fact for fact in holding if not facts.is_superseded(fact.note)]
    found = holding if every else exact or current or holding
    if not found:
        raise NotFound(f"No fact holds '{name}'. `vaultos memory list` shows them all.")
    if not every and len({wording(fact.text) for fact in found}) > 1:
        listed = "".join(f"\n  {fact.text}" for fact in found[:_MOST_NAMED])
        raise UsageError(f"{len(found)} facts hold that. Give more of one, or add --all:{listed}")
    return found


def remove(context: ToolContext, found: Sequence[Fact]) -> None:
    """A fact's own note goes to the trash. From any other, only its lines go."""
    changes: list[Change] = []
    for path, group in groupby(found, lambda fact: fact.path):
        listed = list(group)
        note = before = listed[0].note
        if listed[0].alone:
            changes += edits.delete(context.vault, path).changes
            continue
        for fact in reversed(listed):  # from the end, so that the others' offsets hold
            note = Note(
                path, before.bom + facts.without(Fact(note, fact.text, fact.start, fact.end))
            )
        changes.append(Change(path, before.encode(), note.encode()))
    plan = Plan(f"Forget {len(found)} fact{'s' * (len(found) > 1)}", tuple(changes))
    ledger = Ledger(context.vault, context.config, context.profile)
    ledger.add(*(trace_row(fact.text, fact.path) for fact in found))
    Journal(context.vault, context.config).apply(plan, context.turn)


def runs_holding(context: ToolContext, found: Sequence[Fact]) -> list[str]:
    """The entries in which a job's reply repeats one of them."""
    vault, holding = Vault(context.vault.root), []
    for path in filter(paths.is_note, vault.files(f"{context.profile.folder}/Runs")):
        try:
            note = vault.read(path)
        except VaultosError as error:
            log.warning("%s", error)
            continue
        if note.get("job") and any(repeats(note.body, fact.text) for fact in found):
            holding.append(path)
    return sorted(holding)


def transcripts_holding(context: ToolContext, found: Sequence[Fact]) -> list[str]:
    sessions = Sessions(Vault(context.vault.root), context.profile.name, context.config.device)
    forgetting = Forgetting(context.vault, context.config, context.profile)
    holding = []
    for path in sorted(sessions.paths()):
        try:
            entries = Transcript(sessions.home, path).read()
        except VaultosError as error:
            log.warning("%s", error)
            continue
        if any(forgetting.holds(entries, fact.text) for fact in found):
            holding.append(path)
    return holding
