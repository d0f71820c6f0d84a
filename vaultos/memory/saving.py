"""Plans the saving of one fact. Similar facts are never merged or superseded unasked."""

import logging
import re
from dataclasses import dataclass, replace

from vaultos.agent.messages import Json
from vaultos.errors import ConfigError, NotFound, UsageError, VaultosError
from vaultos.index.text import words
from vaultos.index.types import SearchRequest
from vaultos.memory import facts
from vaultos.memory.facts import Fact, facts_in, read_if_there
from vaultos.memory.ledger import Ledger, saved_row
from vaultos.memory.words import digest, key_stems, normalised
from vaultos.profiles.profile import Profile, without_comment_marks
from vaultos.tools.tool import ToolContext
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.move import move
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.journal import Journal
from vaultos.vault.settings import local_now
from vaultos.vault.syntax import frontmatter, properties, sections
from vaultos.vault.syntax.note import Note

log = logging.getLogger(__name__)

LONGEST_FACT = 2000

_MAX_NOTES = 12
_MAX_SIMILAR = 3
_SIMILAR_COSINE, _SIMILAR_SHARE = 0.55, 0.5
_MAX_SOURCES = 20
_NAME_WORDS = 3


@dataclass(frozen=True)
class FactPlan:
    """The plan that saves a fact, and what to record and report once it is applied."""

    plan: Plan
    path: str  # of the note that holds the fact
    ledger_rows: list[Json]  # for the ledger, once the plan is applied
    similar: list[Fact]  # saved facts that it may repeat or correct
    remarks: list[str]
    is_unresolved: bool = False  # `replaces` matched no fact, or several


def check_in_vault(profile: Profile) -> None:
    if not profile.in_vault:
        raise ConfigError("Memory is kept in Agent/, which this vault lacks. Run `vaultos init`.")


def save(context: ToolContext, saved: FactPlan) -> Plan:
    """Apply and record a plan that the person made, and so needs no approval."""
    plan = Journal(context.vault, context.config).apply(saved.plan, context.turn)
    Ledger(context.vault, context.config, context.profile).add(*saved.ledger_rows)
    context.index.refresh([path for each in plan.changes for path in (each.source, each.path)])
    return plan


class FactPlanner:
    """Plans where one fact is saved. `turns` are the ids of the turns that told it."""

    def __init__(self, context: ToolContext, fact: str, turns: list[str]) -> None:
        check_in_vault(context.profile)
        if len(fact) > LONGEST_FACT:
            raise UsageError(f"A fact has at most {LONGEST_FACT} characters. Put this in a note.")
        # On one line, with nothing that would make it a heading, a list or a comment.
        text = " ".join(without_comment_marks(context.config.redact(fact)).split())
        self.text = re.sub(r"^(?:(?:[-*+]|#+) )+", "", text)
        if not re.search(r"\w", self.text):
            raise UsageError("The fact is empty. Say what to remember, as a full sentence.")
        self._context, self._vault, self._turns = context, context.vault, turns
        self._today = f"{local_now(self._vault):%Y-%m-%d}"
        session = paths.title_of(context.turn.session)
        self._source = f"[[{session}]]" if session else context.turn.label
        self._similar_notes: set[str] = set()  # notes that the index finds close in meaning
        self._taken: set[str] = set()

    def plan(self, replaces: str | Fact = "", pin: str = "") -> FactPlan:
        """Plan to add the fact, or to confirm it if it is known.

        `replaces` is or names a fact that it supersedes, and `pin` the pinned note to put it in.
        """
        known = self._candidates(self.text)
        same = next((f for f in known if normalised(f.text) == normalised(self.text)), None)
        old, is_unresolved = replaces if isinstance(replaces, Fact) else None, False
        if isinstance(replaces, str) and replaces.strip():
            old = self._find_replaced(replaces, known)
            is_unresolved = not old
        if old and normalised(old.text) == normalised(self.text):
            old = None
        remarks: list[str] = []
        wants_pin = pin and not (same and facts.is_pinned(same.path))
        if old and not old.has_own_note and not same and (facts.is_pinned(old.path) or not pin):
            path, changes = (
                old.path,
                [checks.change_to(old.note, facts.text_replacing(old, self.text))],
            )
        elif wants_pin and (change := self._pin(pin)):
            path, changes = change.path, [change]
        else:
            if wants_pin:
                remarks.append("Pinned memory is full, so it is recalled when it is relevant.")
            path = same.path if same else self._new_path(self.text, "")
            changes = self._confirm(same) if same else [self._create(path, self.text, {})]
        if same and path == same.path:
            plan = Plan(f"Already remembered in {path}", tuple(changes))
        else:
            plan = Plan(f"Remember in {path}", tuple(changes), done=f"Remembered in {path}")
        ledger_rows = [saved_row(self.text, path, self._turns)]
        if old:
            plan, kept_in = self._supersede(old, path, plan)
            ledger_rows.append(saved_row(old.text, kept_in))
        similar = [f for f in known if f is not same and self._is_similar(f)] if not old else []
        similar.sort(key=lambda fact: -len(key_stems(fact.text) & key_stems(self.text)))
        return FactPlan(plan, path, ledger_rows, similar[:_MAX_SIMILAR], remarks, is_unresolved)

    def is_known(self) -> bool:
        """Whether the profile has this fact. It reads all, as the index may lack the latest."""
        text, known = normalised(self.text), facts.all_facts(self._vault, self._context.profile)
        return any(normalised(f.text) == text and not facts.is_superseded(f.note) for f in known)

    def plan_correction(self, old: Fact) -> FactPlan:
        """Plan to supersede this very fact. If only its case or punctuation changes, edit it."""
        if normalised(old.text) != normalised(self.text):
            return self.plan(old)
        change = checks.change_to(old.note, facts.text_replacing(old, self.text))
        plan = Plan(f"Correct a fact in {old.path}", (change,))
        return FactPlan(plan, old.path, [saved_row(self.text, old.path)], [], [])

    def _candidates(self, query: str) -> list[Fact]:
        """The pinned facts, and those in the notes that match best."""
        profile = self._context.profile
        found = facts.pinned_paths(profile)
        if self._vault.locate(folder := facts.memory_folder(profile)).is_dir():
            request = SearchRequest(
                query,
                _MAX_NOTES,
                scope=self._vault.scope,
                within=(folder,),
                without=(facts.superseded_folder(profile),),
                plain=True,
            )
            try:
                hits = self._context.index.search(request).hits
            except VaultosError as error:
                hits = []
                log.warning("The fact is saved without a look for repeats: %s", error)
            found += [hit.path for hit in hits if paths.is_note(hit.path)]
            self._similar_notes.update(
                h.path for h in hits if (h.similarity or 0) >= _SIMILAR_COSINE
            )
        notes = filter(None, (read_if_there(self._vault, path) for path in found))
        return [fact for note in notes if not facts.is_superseded(note) for fact in facts_in(note)]

    def _is_similar(self, fact: Fact) -> bool:
        mine, theirs = key_stems(self.text), key_stems(fact.text)
        shares = len(mine & theirs) >= max(_SIMILAR_SHARE * min(len(mine), len(theirs)), 1)
        return shares or (fact.has_own_note and fact.path in self._similar_notes)

    def _find_replaced(self, name: str, known: list[Fact]) -> Fact | None:
        """The one fact that `name` gives by its text, a part of that, or a link to its note."""
        wanted = normalised(name.strip().removeprefix("- "))
        if exact := next((fact for fact in known if normalised(fact.text) == wanted), None):
            return exact
        if linked := self._linked(name):
            return linked[0] if len(linked) == 1 else None
        both = {(fact.path, fact.start): fact for fact in (*known, *self._candidates(name))}
        others = [fact for fact in both.values() if normalised(fact.text) != normalised(self.text)]
        part = re.compile(rf"(?<![a-z0-9]){re.escape(wanted)}(?![a-z0-9])")
        found = [fact for fact in others if normalised(fact.text) == wanted][:1]
        # One word is a guess at the subject, not a quotation.
        if not found and len(words(name)) > 1:
            found = [fact for fact in others if part.search(normalised(fact.text))]
        return found[0] if len(found) == 1 else None

    def _linked(self, name: str) -> list[Fact]:
        folder = facts.memory_folder(self._context.profile)
        try:
            note = self._vault.read(self._vault.find(name, f"{folder}/"))
        except NotFound:
            return []
        is_current = paths.is_within(note.path, folder) and not facts.is_superseded(note)
        return facts_in(note) if is_current else []

    def _pin(self, pin: str) -> Change | None:
        """The change that adds the fact to a pinned note, or None if there is no room."""
        path = f"{self._context.profile.folder}/{facts.PINNED_FILES[pin]}"
        note = read_if_there(self._vault, path)
        line = f"- {self.text} %% {self._today}, {self._source} %%"
        if note:
            change = checks.change_to(note, sections.appended(note, line))
        else:
            change = Change(path, None, checks.encode(path, f"{line}\n"))
        after = {**facts.read_pinned(self._context), path: change.after or b""}
        return change if facts.pinned_fits(after, facts.pinned_budget(self._context)) else None

    def _confirm(self, fact: Fact) -> list[Change]:
        note, listed = fact.note, fact.note.get("source") or []
        sources = listed if isinstance(listed, list) else [listed]
        if not fact.has_own_note or note.front_matter.error or self._source in sources:
            return []
        text = properties.with_property(note, "confirmed", self._today)
        if len(sources) < _MAX_SOURCES:
            text = properties.with_property(
                Note(note.path, text), "source", [*sources, self._source]
            )
        return [checks.change_to(note, text)]

    def _supersede(self, old: Fact, successor: str, plan: Plan) -> tuple[Plan, str]:
        """Extend the plan to supersede the old fact. Also returns the new path of that fact."""
        link = paths.without_md(
            successor if facts.is_pinned(successor) else paths.name_of(successor)
        )
        marks = {"superseded": self._today, "superseded_by": f"[[{link}]]"}
        summary = f"{plan.summary}, in place of the old fact"
        done = plan.done and f"{plan.done}, in place of the old fact"
        if not old.has_own_note:
            path = self._new_path(old.text, f"{paths.SUPERSEDED}/")
            marks["source"] = f"[[{paths.without_md(old.path)}]]"
            changes = {change.path: change for change in plan.changes}
            if old.path not in changes:
                changes[old.path] = checks.change_to(old.note, facts.text_without(old))
            history = self._create(path, old.text, marks)
            return Plan(summary, (history, *changes.values()), done=done), path
        path = self._free_path(f"{facts.superseded_folder(self._context.profile)}/{old.note.title}")
        moving = move(self._vault, old.path, path)
        moves = {change.path: change for change in moving.changes}
        note = Note.from_bytes(path, moves[path].after or old.note.encode())
        for key, value in marks.items() if not note.front_matter.error else ():
            note = Note(path, note.bom + properties.with_property(note, key, value))
        moves[path] = replace(
            moves[path], before=old.note.encode(), after=note.encode(), links_only=False
        )
        changes = moves | {change.path: change for change in plan.changes}
        return replace(moving, summary=summary, done=done, changes=tuple(changes.values())), path

    def _create(self, path: str, text: str, more: dict[str, str]) -> Change:
        block = frontmatter.format_block({"created": self._today, "source": self._source, **more})
        return Change(path, None, checks.encode(path, f"{block}{text}\n"))

    def _new_path(self, text: str, below: str) -> str:
        """A path for a new fact's note.

        The name holds only the first words, or it would go on stating the fact after an edit.
        """
        found = [word for word in re.findall(r"[^\W\d_]{2,}", text) if key_stems(word)]
        subject = " ".join(word[:20] for word in found[: min(len(found) // 2, _NAME_WORDS)])
        folder = facts.memory_folder(self._context.profile)
        # Another device may be saving a fact that begins alike, and sync would make them clash.
        own = digest(f"{self._context.config.device}\n{text}")[:5]
        return self._free_path(f"{folder}/{below}{self._today} {subject or 'Fact'} {own}")

    def _free_path(self, stem: str) -> str:
        """A path whose name no other fact has, superseded or not, so that links stay clear."""
        history = facts.superseded_folder(self._context.profile)
        names = paths.numbered(stem)
        whole = self._vault.scoped(None)
        path = next(
            path
            for path in names
            if paths.name_of(path) not in self._taken
            and not any(map(whole.can_read, (path, f"{history}/{paths.name_of(path)}")))
        )
        self._taken.add(paths.name_of(path))
        return checks.new_path(self._vault, path)
