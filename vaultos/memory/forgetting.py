"""Forgetting facts: removing them, noticing deletions, and finding where they were said.

Nothing reports a deletion in Obsidian. So the ledger records each saved fact, and a recorded fact
whose words are no longer in any memory note counts as forgotten.
"""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby

from vaultos.agent.messages import (
    AssistantMessage,
    Context,
    Entry,
    Message,
    Prefix,
    ToolResult,
    UserMessage,
)
from vaultos.agent.transcript.store import Transcript, Transcripts
from vaultos.config import Config
from vaultos.config.redaction import REDACTED
from vaultos.errors import NotFound, Unreadable, UsageError, VaultosError
from vaultos.memory import facts
from vaultos.memory.excerpts import is_fact_block, recalled_facts
from vaultos.memory.facts import Fact, is_memory
from vaultos.memory.ledger import Ledger, SavedFact, read_saved_facts, saved_row
from vaultos.memory.provenance import split_turns, turn_id
from vaultos.memory.words import digest, key_stems, normalised, sentences, word_digests
from vaultos.profiles.profile import Profile, prompt_text
from vaultos.tools.tool import ToolContext
from vaultos.vault import edits, paths
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.fingerprints import MoveFinder
from vaultos.vault.journal import Journal
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

_RESTATEMENT_SHARE = 0.75

WITHHELD = "[Withheld: it drew on a note or a memory that has since been hidden or deleted.]"
MENTION_SHARE = 0.6  # of a fact's words, in one sentence
MESSAGE_KINDS = ("delivered", "quoted")  # of Context: an earlier message of the chat

_MAX_NAMED = 10


class ForgottenFacts:
    """Tells which of a profile's facts are forgotten, and where a conversation holds them.

    It keeps what it has read of the notes, so make one for each turn or search.
    """

    def __init__(self, vault: Vault, config: Config, profile: Profile) -> None:
        self._vault, self._profile, self._moves = vault, profile, MoveFinder(vault)
        self._saved = read_saved_facts(Ledger(vault, config, profile).version())
        self._facts_by_path: dict[str, dict[str, frozenset[str]]] = {}

    def shown_in(self, entry: Entry) -> list[SavedFact]:
        """The forgotten facts that an entry showed the model: pinned, recalled or repeated."""
        found = {saved.id: saved for saved in self._pinned_or_recalled(entry) if self.lost(saved)}
        said = (s for text in texts_of(entry) if self._saved.by_id for s in sentences(text))
        for words in map(word_digests, said):
            alike = self._saved.sharing(words, MENTION_SHARE)
            found |= {saved.id: saved for saved in alike if self.lost(saved) & words}
        return list(found.values())

    def told_in(self, turn: Sequence[Entry]) -> list[SavedFact]:
        """The forgotten facts that were saved from this turn."""
        return list(filter(self.lost, self._saved.by_key.get(turn_id(turn), ())))

    def lost(self, saved: SavedFact) -> frozenset[str]:
        """The word hashes of a saved fact that are gone from its note, wherever that is now.

        It is empty unless the fact was forgotten.
        """
        held = (words for path in sorted(saved.paths) for words in self._facts_in(path).values())
        lost = min((saved.words - words for words in held), key=len, default=saved.words)
        is_moved = lost and any(saved.words <= words for words in self._possibly_moved(saved))
        return frozenset() if is_moved else lost

    def was_saved(self, fact: str) -> bool:
        """Whether this exact fact was saved before, or a very similar one was forgotten."""
        alike = self._saved.sharing(word_digests(fact), _RESTATEMENT_SHARE)
        is_back = any(self.lost(saved) & word_digests(fact) for saved in alike)
        return is_back or digest(normalised(fact)) in self._saved.by_id

    def is_remembered(self, fact: str) -> bool:
        """Whether this exact fact was saved, and is still in its note."""
        saved = self._saved.by_id.get(digest(normalised(fact)))
        return bool(saved and not self.lost(saved))

    def holds(self, entries: Sequence[Entry], fact: str) -> bool:
        """Whether a conversation tells or quotes this fact."""
        id, words = digest(normalised(fact)), word_digests(fact)
        told = self._saved.by_id[id].turns if id in self._saved.by_id else set()
        is_told = bool(told & set(map(turn_id, split_turns(entries))))
        systems = (entry.system for entry in entries if isinstance(entry, Prefix))
        is_shown = any(normalised(fact) in normalised(system) for system in systems)
        texts = [text for entry in entries for text in texts_of(entry)]
        for aside in (each for e in entries if isinstance(e, Message) for each in e.asides):
            texts += [aside.text, *map(str, aside.details.values())]
        return is_told or is_shown or any(mentions(text, words) for text in texts)

    def _pinned_or_recalled(self, entry: Entry) -> Iterator[SavedFact]:
        if isinstance(entry, Prefix):
            before = facts.facts_in_prompt(entry.system, self._instructions)
            added = " ".join(set(self._pinned).difference(before))
            for fact in before:
                if fact not in self._pinned and not _is_reworded(fact, added):
                    yield self._saved_fact(fact, *facts.pinned_paths(self._profile))
        for item in entry.context if isinstance(entry, UserMessage) else ():
            for path, fact in recalled_facts(item) if item.kind == "recall" else ():
                # In transcripts of format 1, a row may be a heading or a property.
                if is_fact_block(item) or not self._moves.current_paths(path, ""):
                    yield self._saved_fact(fact, path)

    def _saved_fact(self, fact: str, *places: str) -> SavedFact:
        """The ledger's record of a fact, or a stand-in for one that the person wrote by hand."""
        id = digest(normalised(fact))
        words = word_digests(fact.replace(REDACTED, " "))
        return self._saved.by_id.get(id) or SavedFact(id, words, set(places))

    def _possibly_moved(self, saved: SavedFact) -> Iterator[frozenset[str]]:
        """The word hashes of each fact that could be this one after a move.

        Other saved facts are left out.
        """
        named = (found for path in saved.paths for found in self._moves.named(path))
        for path in (*filter(paths.is_note, named), *self._unrecorded_notes):
            for id, words in self._facts_in(path).items():
                if id == saved.id or id not in self._saved.by_id:
                    yield words

    @cached_property
    def _pinned(self) -> list[str]:
        """The pinned facts, as a prompt would have them now."""
        texts = map(self._prompt_text, facts.pinned_paths(self._profile))
        return [fact.text for text in texts for fact in facts.facts_in(Note("", f"\n{text}"))]

    @cached_property
    def _instructions(self) -> str:
        return f"{self._profile.identity}\n{self._prompt_text(paths.INSTRUCTIONS)}"

    def _prompt_text(self, path: str) -> str:
        try:
            return prompt_text(self._vault.read(path))
        except VaultosError:
            return ""

    @cached_property
    def _unrecorded_notes(self) -> list[str]:
        """The pinned notes, and the memory notes under names that the ledger does not know."""
        known = {path for saved in self._saved.by_id.values() for path in saved.paths}
        found = self._vault.scan(facts.memory_folder(self._profile)).files.keys() - known
        return [*facts.pinned_paths(self._profile), *filter(paths.is_note, sorted(found))]

    def _facts_in(self, path: str) -> dict[str, frozenset[str]]:
        """The word hashes of each fact in a note, by the fact's id."""
        if path not in self._facts_by_path:
            try:
                note = facts.read_if_there(self._vault, path)
            except Unreadable:
                note = None
            texts = [fact.text for fact in facts.facts_in(note)] if note else []
            self._facts_by_path[path] = {
                digest(normalised(text)): word_digests(text) for text in texts
            }
        return self._facts_by_path[path]


def _is_reworded(fact: str, added: str) -> bool:
    """Whether the added lines hold all of the fact's words, allowing a typo in each."""
    if not added:
        return False
    from rapidfuzz.distance import OSA

    held = key_stems(added)
    return all(
        word.isalpha() and len(word) > 2 and any(OSA.distance(word, other) == 1 for other in held)
        for word in key_stems(fact) - held
    )


def repeats(text: str, fact: str) -> bool:
    return mentions(text, word_digests(fact))


def mentions(text: str, words: frozenset[str]) -> bool:
    """Whether a sentence of the text holds most of these word hashes.

    This is the fallback for text whose sources were not recorded.
    """
    least = max(MENTION_SHARE * len(words), 1)
    return any(len(word_digests(sentence) & words) >= least for sentence in sentences(text))


def without_mentions(text: str, words: frozenset[str], lost: frozenset[str]) -> str:
    """Withhold each sentence that mentions a fact and holds one of its `lost` words."""
    return "".join(
        f"\n{WITHHELD}\n"
        if lost & word_digests(sentence) and mentions(sentence, words)
        else sentence
        for sentence in sentences(text)
    )


def texts_of(entry: Entry) -> list[str]:
    """The texts of an entry that could repeat a fact."""
    match entry:
        case UserMessage():
            return [entry.text, *(item.text for item in entry.context if may_repeat(item))]
        case AssistantMessage():
            return [entry.text, *(c.arguments for c in entry.calls if c.name == "remember")]
        case ToolResult() if _quotes_memory(entry.sources):
            return [entry.text]
        case Prefix() if entry.summary:
            return [entry.summary.text]
    return []


def may_repeat(item: Context) -> bool:
    """Whether a context item could repeat a fact: a quotation of memory, or of a message."""
    return item.kind in MESSAGE_KINDS or _quotes_memory(item.sources)


def _quotes_memory(sources: Sequence[str]) -> bool:
    """Whether a source is a memory note or a transcript.

    An ordinary note that says the same as a forgotten fact is the person's, and may still be read.
    """
    return any(is_memory(path) or paths.is_transcript(path) for path in sources)


def find(context: ToolContext, name: str, every: bool) -> list[Fact]:
    """The facts to forget: those in the note of this name, else the one with these words.

    With `every`, it returns all facts that hold the words.
    """
    if not (wanted := normalised(name)):
        raise UsageError("Give some words of the fact, or the name of its note.")
    known = list(facts.all_facts(context.vault, context.profile))
    link = "/" + paths.fold(paths.with_md(name.strip("[] ")))
    named = [f for f in known if paths.fold(f"/{f.path}").endswith(link)]
    if named and not facts.is_pinned(named[0].path) and len({fact.path for fact in named}) == 1:
        return named
    holding = [fact for fact in known if wanted in normalised(fact.text)]
    exact = [fact for fact in holding if normalised(fact.text) == wanted]
    current = [fact for fact in holding if not facts.is_superseded(fact.note)]
    found = holding if every else exact or current or holding
    if not found:
        raise NotFound(f"No fact holds '{name}'. `vaultos memory list` shows them all.")
    if not every and len({normalised(fact.text) for fact in found}) > 1:
        listed = "".join(f"\n  {fact.text}" for fact in found[:_MAX_NAMED])
        raise UsageError(f"{len(found)} facts hold that. Give more of one, or add --all:{listed}")
    return found


def remove(context: ToolContext, found: Sequence[Fact]) -> None:
    """Delete these facts. A fact's own note is trashed; any other note loses only its lines."""
    changes: list[Change] = []
    for path, group in groupby(found, lambda fact: fact.path):
        listed = list(group)
        note = before = listed[0].note
        if listed[0].has_own_note:
            changes += edits.delete(context.vault, path).changes
            continue
        for fact in reversed(listed):  # from the end, so that the others' offsets hold
            note = Note(
                path, before.bom + facts.text_without(Fact(note, fact.text, fact.start, fact.end))
            )
        changes.append(Change(path, before.encode(), note.encode()))
    plan = Plan(f"Forget {len(found)} fact{'s' * (len(found) > 1)}", tuple(changes))
    ledger = Ledger(context.vault, context.config, context.profile)
    ledger.add(*(saved_row(fact.text, fact.path) for fact in found))
    Journal(context.vault, context.config).apply(plan, context.turn)


def runs_holding(context: ToolContext, found: Sequence[Fact]) -> list[str]:
    """The paths of the job runs whose reply repeats one of these facts."""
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
    """The paths of the transcripts that tell or quote one of these facts."""
    transcripts = Transcripts(
        Vault(context.vault.root), context.profile.name, context.config.device
    )
    forgetting = ForgottenFacts(context.vault, context.config, context.profile)
    holding = []
    for path in sorted(transcripts.paths()):
        try:
            entries = Transcript(transcripts.home, path).read()
        except VaultosError as error:
            log.warning("%s", error)
            continue
        if any(forgetting.holds(entries, fact.text) for fact in found):
            holding.append(path)
    return holding
