"""Keeps a fact that the person has deleted or edited from coming back out of a transcript.

Nobody tells us of a deletion in Obsidian. So each saved fact leaves a trace in the ledger, and a
trace whose words are no longer in its note is that of a forgotten fact.
"""

from collections.abc import Iterator, Sequence

from vaultos.agent.messages import (
    Context,
    Entry,
    ToolResult,
    UserMessage,
)
from vaultos.config import Config
from vaultos.errors import Unreadable
from vaultos.memory.attachment import recalled_facts
from vaultos.memory.erasing import MENTION_SHARE, erased, mentions, texts_of
from vaultos.memory.facts import is_pinned, read_if_there
from vaultos.memory.ledger import Ledger
from vaultos.memory.traces import Trace, read_traces
from vaultos.memory.turns import read_own, split_turns, turn_id
from vaultos.memory.word_digests import word_digests
from vaultos.memory.words import digest, sentences, wording
from vaultos.profiles.profile import Profile
from vaultos.vault import paths
from vaultos.vault.vault import Vault

_MARK = "forgotten"
_NOTICE = "The person has deleted or edited a memory. Do not save its old form unless they ask."
_RESTATEMENT_SHARE = 0.75


class Forgetting:
    """It keeps what it has read of the notes, so make one for each turn or search."""

    def __init__(self, vault: Vault, config: Config, profile: Profile) -> None:
        self._vault, self._traces = vault, read_traces(Ledger(vault, config, profile).version())
        self._held: dict[str, frozenset[str]] = {}
        self._quoted: dict[str, list[Trace]] = {}  # by a transcript that a search has quoted

    def withheld(self, entries: Sequence[Entry]) -> list[Entry]:
        """The same entries, without forgotten facts. What follows a fact's mark is left alone."""
        entries = list(entries)
        for trace in self._forgotten_in(entries):
            end = _marks(entries).get(trace.mark, len(entries))
            entries[:end] = erased(entries[:end], trace, self._lost(trace))
        return entries

    def marks(self, entries: Sequence[Entry]) -> list[Context]:
        """To attach to the last entry, so that the person can bring the matter up again."""
        unmarked = [t.mark for t in self._forgotten_in(entries) if t.mark not in _marks(entries)]
        return [Context(_MARK, "" if n else _NOTICE, mark) for n, mark in enumerate(unmarked)]

    def was_saved(self, fact: str) -> bool:
        """Whether these very words were saved before, or much the same were forgotten."""
        alike = self._traces.sharing(word_digests(fact), _RESTATEMENT_SHARE)
        is_back = any(self._lost(trace) & word_digests(fact) for trace in alike)
        return is_back or digest(wording(fact)) in self._traces.by_id

    def is_remembered(self, fact: str) -> bool:
        """Whether these very words were saved, and still stand in their note."""
        trace = self._traces.by_id.get(digest(wording(fact)))
        return bool(trace and not self._lost(trace))

    def holds(self, entries: Sequence[Entry], fact: str) -> bool:
        """Whether a conversation tells or quotes this fact."""
        id, words = digest(wording(fact)), word_digests(fact)
        told = self._traces.by_id[id].turns if id in self._traces.by_id else set()
        is_told = bool(told & set(map(turn_id, split_turns(entries))))
        return is_told or any(mentions(t, words) for entry in entries for t in texts_of(entry))

    def _forgotten_in(self, entries: Sequence[Entry]) -> list[Trace]:
        found = {trace.id: trace for trace in self._touching(entries)}
        results = (entry for entry in entries if isinstance(entry, ToolResult))
        for path in {p for result in results for p in result.sources if paths.is_transcript(p)}:
            if path not in self._quoted:
                self._quoted[path] = list(self._touching(read_own(self._vault, path)))
            found |= {trace.id: trace for trace in self._quoted[path]}
        return [trace for _, trace in sorted(found.items()) if self._lost(trace)]

    def _touching(self, entries: Sequence[Entry]) -> Iterator[Trace]:
        yield from self._recalled_and_gone(entries)
        if not self._traces.by_id:
            return
        for turn in split_turns(entries):
            yield from self._traces.by_key.get(turn_id(turn), ())
        said = {s for entry in entries for text in texts_of(entry) for s in sentences(text)}
        for words in map(word_digests, said):
            yield from (
                t for t in self._traces.sharing(words, MENTION_SHARE) if self._lost(t) & words
            )

    def _recalled_and_gone(self, entries: Sequence[Entry]) -> Iterator[Trace]:
        """A note that the person wrote by hand has no trace in the ledger."""
        for item in (i for e in entries if isinstance(e, UserMessage) for i in e.context):
            for path, fact in recalled_facts(item) if item.kind == "recall" else ():
                if not is_pinned(path) and not self._words_in(path):
                    history = f"{paths.folder_of(path)}/{paths.SUPERSEDED}/{paths.name_of(path)}"
                    yield Trace(digest(wording(fact)), word_digests(fact), {path, history})

    def _lost(self, trace: Trace) -> frozenset[str]:
        """Those of its words that are gone from its note."""
        return min((trace.words - self._words_in(path) for path in sorted(trace.paths)), key=len)

    def _words_in(self, path: str) -> frozenset[str]:
        if path not in self._held:
            try:
                note = read_if_there(self._vault, path)
            except Unreadable:
                note = None
            self._held[path] = word_digests(note.body) if note else frozenset()
        return self._held[path]


def repeats(text: str, fact: str) -> bool:
    return mentions(text, word_digests(fact))


def _marks(entries: Sequence[Entry]) -> dict[str, int]:
    messages = ((at, e) for at, e in enumerate(entries) if isinstance(e, UserMessage))
    return {item.label: at for at, e in messages for item in e.context if item.kind == _MARK}
