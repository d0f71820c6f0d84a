"""Which facts the person has deleted or edited, and where a conversation holds them.

Nobody tells us of a deletion in Obsidian. So each saved fact leaves a trace in the ledger, and a
trace whose words no memory note holds any more is that of a forgotten fact.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from vaultos.agent.messages import Entry, Prefix, UserMessage
from vaultos.config import Config
from vaultos.config.redaction import REDACTED
from vaultos.errors import Unreadable, VaultosError
from vaultos.memory import facts, pinned
from vaultos.memory.attachment import FACTS_LABEL, recalled_facts
from vaultos.memory.erasing import MENTION_SHARE, mentions, texts_of
from vaultos.memory.ledger import Ledger
from vaultos.memory.traces import Trace, read_traces
from vaultos.memory.turns import split_turns, turn_id
from vaultos.memory.word_digests import word_digests
from vaultos.memory.words import digest, key_stems, sentences, wording
from vaultos.profiles.profile import Profile, prompt_text
from vaultos.vault import paths
from vaultos.vault.fingerprints import Moves
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

_RESTATEMENT_SHARE = 0.75


class Forgetting:
    """Tells which of a profile's facts are forgotten, and where a conversation holds them.

    It keeps what it has read of the notes, so make one for each turn or search.
    """

    def __init__(self, vault: Vault, config: Config, profile: Profile) -> None:
        self._vault, self._profile, self._moves = vault, profile, Moves(vault)
        self._traces = read_traces(Ledger(vault, config, profile).version())
        self._held: dict[str, dict[str, frozenset[str]]] = {}

    def before_the_model(self, entry: Entry) -> list[Trace]:
        """The forgotten facts that it has pinned or recalled, or that its words repeat."""
        found = {trace.id: trace for trace in self._shown(entry) if self.lost(trace)}
        said = (s for text in texts_of(entry) if self._traces.by_id for s in sentences(text))
        for words in map(word_digests, said):
            alike = self._traces.sharing(words, MENTION_SHARE)
            found |= {trace.id: trace for trace in alike if self.lost(trace) & words}
        return list(found.values())

    def told_in(self, turn: Sequence[Entry]) -> list[Trace]:
        """The forgotten facts that were saved from this turn."""
        return list(filter(self.lost, self._traces.by_key.get(turn_id(turn), ())))

    def lost(self, trace: Trace) -> frozenset[str]:
        """Those of its words that are gone from its note, wherever that is now."""
        held = (words for path in sorted(trace.paths) for words in self._facts_in(path).values())
        lost = min((trace.words - words for words in held), key=len, default=trace.words)
        is_moved = lost and any(trace.words <= words for words in self._elsewhere(trace))
        return frozenset() if is_moved else lost

    def was_saved(self, fact: str) -> bool:
        """Whether these very words were saved before, or much the same were forgotten."""
        alike = self._traces.sharing(word_digests(fact), _RESTATEMENT_SHARE)
        is_back = any(self.lost(trace) & word_digests(fact) for trace in alike)
        return is_back or digest(wording(fact)) in self._traces.by_id

    def is_remembered(self, fact: str) -> bool:
        """Whether these very words were saved, and still stand in their note."""
        trace = self._traces.by_id.get(digest(wording(fact)))
        return bool(trace and not self.lost(trace))

    def holds(self, entries: Sequence[Entry], fact: str) -> bool:
        """Whether a conversation tells or quotes this fact."""
        id, words = digest(wording(fact)), word_digests(fact)
        told = self._traces.by_id[id].turns if id in self._traces.by_id else set()
        is_told = bool(told & set(map(turn_id, split_turns(entries))))
        systems = (entry.system for entry in entries if isinstance(entry, Prefix))
        is_shown = any(wording(fact) in wording(system) for system in systems)
        texts = (text for entry in entries for text in texts_of(entry))
        return is_told or is_shown or any(mentions(text, words) for text in texts)

    def _shown(self, entry: Entry) -> Iterator[Trace]:
        if isinstance(entry, Prefix):
            before = pinned.facts_in_prompt(entry.system, self._instructions)
            added = " ".join(set(self._pinned).difference(before))
            for fact in before:
                if fact not in self._pinned and not _is_reworded(fact, added):
                    yield self._trace(fact, *facts.pinned_paths(self._profile))
        for item in entry.context if isinstance(entry, UserMessage) else ():
            for path, fact in recalled_facts(item) if item.kind == "recall" else ():
                # In transcripts of format 1, a row may be a heading or a property.
                if item.label == FACTS_LABEL or not self._moves.places(path, ""):
                    yield self._trace(fact, path)

    def _trace(self, fact: str, *places: str) -> Trace:
        """A fact that the person wrote by hand has none in the ledger."""
        id = digest(wording(fact))
        words = word_digests(fact.replace(REDACTED, " "))
        return self._traces.by_id.get(id) or Trace(id, words, set(places))

    def _elsewhere(self, trace: Trace) -> Iterator[frozenset[str]]:
        """The words of each fact that may be this one, moved. Other saved facts cannot be."""
        named = (found for path in trace.paths for found in self._moves.named(path))
        for path in (*filter(paths.is_note, named), *self._unrecorded):
            for id, words in self._facts_in(path).items():
                if id == trace.id or id not in self._traces.by_id:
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
    def _unrecorded(self) -> list[str]:
        """The pinned notes, and the memory notes under names that the ledger does not know."""
        known = {path for trace in self._traces.by_id.values() for path in trace.paths}
        found = self._vault.scan(facts.memory_folder(self._profile)).files.keys() - known
        return [*facts.pinned_paths(self._profile), *filter(paths.is_note, sorted(found))]

    def _facts_in(self, path: str) -> dict[str, frozenset[str]]:
        """By id, the words of each."""
        if path not in self._held:
            try:
                note = facts.read_if_there(self._vault, path)
            except Unreadable:
                note = None
            texts = [fact.text for fact in facts.facts_in(note)] if note else []
            self._held[path] = {digest(wording(text)): word_digests(text) for text in texts}
        return self._held[path]


def _is_reworded(fact: str, added: str) -> bool:
    """Whether the lines that were added hold all of its words, but for a letter here and there."""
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
