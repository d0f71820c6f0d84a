"""Records which files each turn drew on, and finds which of them are hidden now."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from vaultos.agent.messages import AssistantMessage, Entry, ToolResult, UserMessage
from vaultos.agent.transcript.store import Transcript
from vaultos.errors import VaultosError
from vaultos.memory import facts
from vaultos.memory.excerpts import is_fact_block
from vaultos.memory.words import digest, normalised
from vaultos.vault import note_kinds, paths
from vaultos.vault.document_kinds import is_document
from vaultos.vault.fingerprints import MoveFinder, fingerprint, fingerprint_of_text
from vaultos.vault.note_kinds import HEAD_BYTES
from vaultos.vault.vault import Vault

ABSENT = "-"  # in place of a fingerprint: there was no such file, as after its deletion

EntryType = TypeVar("EntryType", bound=Entry)


class SourceTracker:
    """Fingerprints a conversation's source files, and checks them against the scope.

    A source can be another conversation. `keys_in` gives the keys of what is withheld from that
    one.
    """

    def __init__(self, vault: Vault, keys_in: Callable[[Sequence[Entry]], set[str]]) -> None:
        self._vault, self._moves, self._keys_in = vault, MoveFinder(vault), keys_in
        self._verdicts: dict[tuple[str, str], bool | None] = {}
        self._keys: dict[str, set[str]] = {}
        self._followed: set[str] = set()  # visible, though perhaps by another path
        self._present: set[str] = set()

    def recorded(self, entry: Entry) -> Entry:
        """The entry with a fingerprint of each source, and marked if a source is outside text."""
        if not isinstance(entry, UserMessage | ToolResult):
            return entry
        fingerprints = {path: self._fingerprint(path) for path in sources_of(entry)}
        self._present |= {path for path, found in fingerprints.items() if found != ABSENT}
        if isinstance(entry, ToolResult):
            for path in self._present.intersection(entry.removed):
                if not self.may_see(path):
                    fingerprints[path] = ABSENT
            outside = entry.outside or any(map(self.is_outside_text, entry.sources))
            return replace(entry, fingerprints=fingerprints, outside=outside)
        context = (
            replace(item, outside=item.outside or any(map(self.is_outside_text, item.sources)))
            for item in entry.context
        )
        return replace(entry, fingerprints=fingerprints, context=tuple(context))

    def hidden_in(self, entries: Sequence[Entry]) -> list[set[str]]:
        """For each entry, a key for each of its sources that is hidden or gone.

        A note that the conversation itself deleted or moved away is not held against it.
        """
        used = [
            {x: self._is_hidden(*x) for x in _fingerprinted_sources(entry)} for entry in entries
        ]
        # If a note changed during the conversation, only its later fingerprint may still match.
        known = {
            path
            for each in used
            for (path, found), verdict in each.items()
            if found == ABSENT or verdict is False
        }
        return [
            {
                digest(f"{path}\n{found}")
                for (path, found), verdict in each.items()
                if verdict or (verdict is None and path not in known)
            }
            for each in used
        ]

    def hides_any(self, message: UserMessage, sources: Sequence[str]) -> bool:
        fingerprints = dict(_fingerprinted_sources(message))
        return any(
            self._is_hidden(path, fingerprints.get(path, "")) is not False for path in sources
        )

    def is_visible(self, path: str) -> bool:
        """Whether text from this path may be sent. Call `hidden_in` first, to follow moves."""
        return path in self._followed or self.may_see(path)

    def may_see(self, path: str) -> bool:
        return is_in_scope(self._vault, path)

    def is_outside_text(self, path: str) -> bool:
        with suppress(VaultosError):
            if paths.is_text(path):
                return note_kinds.is_outside_text(self._vault.read(path))
        # A document can carry no mark, and is seldom the person's own writing.
        return is_document(path) or note_kinds.is_in_clippings(path)

    def _fingerprint(self, path: str) -> str:
        """The file's fingerprint, followed by keys.

        For a transcript, they are the keys of what is withheld from it. For a memory note, they are
        the ids of its facts.
        """
        if not (found := fingerprint(self._vault, path)):
            return ABSENT
        return " ".join([found, *sorted(self._withheld_from(path) | self._fact_ids(path, path))])

    def _is_hidden(self, path: str, recorded: str) -> bool | None:
        """Whether a source is hidden now, or None if it cannot be found."""
        if (key := (path, recorded)) not in self._verdicts:
            self._verdicts[key] = None  # two conversations may each quote the other
            self._verdicts[key] = verdict = self._judge(path, *recorded.split(" "))
            self._followed.update([path] * (verdict is False))
        return self._verdicts[key]

    def _judge(self, path: str, found: str, *keys: str) -> bool | None:
        if found == ABSENT:
            return None
        places = self._moves.current_paths(path, found)
        # Text that has left a note may have been moved into a hidden one.
        is_intact = places and (places != [path] or not self._moves.has_changed(path, found))
        if not all(
            map(self.may_see, places + ([] if is_intact else self._possible_copies(path, found)))
        ):
            return True
        if not places:
            return None
        self._present.update({path}.intersection(places))
        if _is_unpinned_memory(path):
            return not set(keys) <= set().union(*(self._fact_ids(path, each) for each in places))
        return any(self._withheld_from(place) - set(keys) for place in places)

    def _possible_copies(self, path: str, found: str) -> list[str]:
        """Other files that may hold the source's text now.

        Memory notes and transcripts get none, because each resembles the others of its kind.
        """
        is_alike = _is_unpinned_memory(path) or paths.is_transcript(path)
        return [] if is_alike else self._moves.possible_copies(path, found)

    def _fact_ids(self, path: str, place: str) -> set[str]:
        with suppress(VaultosError):
            if _is_unpinned_memory(path):
                return {digest(normalised(x.text)) for x in facts.facts_in(self._vault.read(place))}
        return set()

    def _withheld_from(self, path: str) -> set[str]:
        """The keys of what is withheld from a transcript; empty for any other file."""
        if path not in self._keys:
            self._keys[path] = set()
            if not self._vault.can_read(path):
                self._keys[path] = self._keys_in(read_if_searchable(self._vault, path))
        return self._keys[path]


def sources_of(entry: Entry) -> list[str]:
    if isinstance(entry, ToolResult):
        return list(entry.sources)
    if isinstance(entry, UserMessage):
        quoted = [path for item in entry.context for path in item.sources]
        return [*quoted, *(image.path for image in entry.images)]
    return []


def all_sources(entries: Sequence[Entry]) -> tuple[str, ...]:
    """The paths that these entries draw on, each once."""
    return tuple(dict.fromkeys(path for entry in entries for path in sources_of(entry)))


def _is_unpinned_memory(path: str) -> bool:
    return facts.is_memory(path) and not facts.is_pinned(path)


def _fingerprinted_sources(entry: Entry) -> list[tuple[str, str]]:
    """Each source of an entry, with its fingerprint.

    Older transcripts have no fingerprints, so one is made from the text that they quote.
    """
    if not isinstance(entry, UserMessage | ToolResult):
        return []
    fingerprints = dict.fromkeys(sources_of(entry), "")
    if not entry.fingerprints:
        if isinstance(entry, ToolResult) and entry.name == "remember":
            return []  # the ledger knows its facts, wherever they are now
        for path, text in _quoted_texts(entry):
            own = (line for line in text.split("\n") if path not in line)
            fingerprints[path] = fingerprint_of_text("\n".join(own)) if paths.is_text(path) else ""
    return list((fingerprints | entry.fingerprints).items())


def _quoted_texts(entry: UserMessage | ToolResult) -> list[tuple[str, str]]:
    if isinstance(entry, ToolResult):
        is_read = entry.name == "read_note" and not entry.is_error
        return [(path, entry.text) for path in entry.sources[:is_read]]
    recalled = (x for x in entry.context if x.kind == "recall" and not is_fact_block(x))
    return [(path, item.text) for item in recalled for path in item.sources[:1]]


def is_in_scope(vault: Vault, source: str) -> bool:
    """Whether a note or a transcript is at this path now, and within the vault's scope."""
    return vault.can_read(source) or is_searchable(vault, source)


def is_searchable(vault: Vault, session: str) -> bool:
    """Whether the profile whose scope this is may be told what was said in that transcript."""
    return _open_if_searchable(vault, session) is not None


def read_if_searchable(vault: Vault, session: str) -> list[Entry]:
    """The entries of a transcript, or none if this profile may not search it."""
    with suppress(VaultosError):
        return transcript.read() if (transcript := _open_if_searchable(vault, session)) else []
    return []


def split_turns(entries: Sequence[EntryType]) -> list[list[EntryType]]:
    """Split the entries at each of the person's messages. The first turn may lack one."""
    turns: list[list[EntryType]] = []
    for entry in entries:
        if not turns or (isinstance(entry, UserMessage) and entry.text):
            turns.append([])
        turns[-1].append(entry)
    return turns


def turn_id(turn: Sequence[Entry]) -> str:
    """A turn's id, which is the digest of its first reply; empty if it has no reply."""
    return next((entry.digest for entry in turn if isinstance(entry, AssistantMessage)), "")


def _open_if_searchable(vault: Vault, session: str) -> Transcript | None:
    scope, transcript = vault.scope, Transcript(Vault(vault.root), session)
    if not scope or scope.denies(session) or not paths.is_note(session):
        return None
    with suppress(VaultosError):
        note = transcript.note()
        profile = note_kinds.transcript_profile(vault, session, note.text[:HEAD_BYTES].encode())
        if profile != paths.fold(scope.profile) or note.private:
            return None
        if note.get("branched_at"):
            transcript.read()
        is_hidden = any(x.note().private or scope.denies(x.path) for x in transcript.ancestors)
        return None if is_hidden else transcript
    return None
