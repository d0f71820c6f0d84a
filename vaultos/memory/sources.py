"""The files that a conversation drew on: recording them, and asking which are hidden now."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from vaultos.agent.messages import Entry, ToolResult, UserMessage
from vaultos.errors import VaultosError
from vaultos.memory.turns import is_searchable, read_own
from vaultos.memory.words import digest
from vaultos.vault import origins, paths
from vaultos.vault.moves import Moves, fingerprint
from vaultos.vault.vault import Vault

_ABSENT = "-"  # in place of a fingerprint: there was no such file, as after its deletion


class Sources:
    """Under the vault's scope. `keys_in` tells what is withheld from a quoted conversation."""

    def __init__(self, vault: Vault, keys_in: Callable[[Sequence[Entry]], set[str]]) -> None:
        self._vault, self._moves, self._keys_in = vault, Moves(vault), keys_in
        self._verdicts: dict[tuple[str, str], bool | None] = {}
        self._keys: dict[str, set[str]] = {}
        self._followed: set[str] = set()  # visible, though perhaps by another path
        self._present: set[str] = set()

    def recorded(self, entry: Entry) -> Entry:
        """With a fingerprint of each source, and marked as outside text if one of them is."""
        if not isinstance(entry, UserMessage | ToolResult):
            return entry
        prints = {path: self._fingerprint(path) for path in sources_of(entry)}
        self._present |= {path for path, found in prints.items() if found != _ABSENT}
        if isinstance(entry, ToolResult):
            for path in self._present if entry.name == "delete_note" else ():
                prints |= {} if self._sees(path) else {path: _ABSENT}
            outside = entry.outside or any(map(self.is_outside_text, entry.sources))
            return replace(entry, fingerprints=prints, outside=outside)
        context = (
            replace(item, outside=item.outside or any(map(self.is_outside_text, item.sources)))
            for item in entry.context
        )
        return replace(entry, fingerprints=prints, context=tuple(context))

    def hidden_in(self, entries: Sequence[Entry]) -> list[set[str]]:
        """For each entry, a key for each of its sources that is hidden or gone.

        A note that the conversation itself deleted is not held against it.
        """
        used = [{x: self._is_hidden(*x) for x in _used(entry)} for entry in entries]
        # Of a note that changed meanwhile, only a later fingerprint may still match.
        known = {
            path
            for each in used
            for (path, found), verdict in each.items()
            if found == _ABSENT or verdict is False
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
        prints = message.fingerprints
        return any(self._is_hidden(path, prints.get(path, "")) is not False for path in sources)

    def is_visible(self, path: str) -> bool:
        """Whether text from this path may be sent. Ask `hidden_in` first, which follows moves."""
        return path in self._followed or self._sees(path)

    def is_outside_text(self, path: str) -> bool:
        with suppress(VaultosError):
            if paths.is_text(path):
                return origins.is_outside_text(self._vault.read(path))
        # A PDF can carry no mark, and is seldom the person's own writing.
        return path.lower().endswith(".pdf") or origins.is_in_clippings(path)

    def _fingerprint(self, path: str) -> str:
        """A transcript's also lists what was withheld from it, and so was not quoted."""
        if not (found := fingerprint(self._vault, path)):
            return _ABSENT
        return " ".join([found, *sorted(self._withheld_from(path))])

    def _is_hidden(self, path: str, recorded: str) -> bool | None:
        """None if it is nowhere to be found."""
        if (key := (path, recorded)) not in self._verdicts:
            found, *withheld = recorded.split(" ")
            places = [] if found == _ABSENT else self._moves.places(path, found)
            self._verdicts[key] = None
            if places:
                is_hidden = not all(map(self._sees, places))
                is_hidden = is_hidden or any(self._withheld_from(p) - {*withheld} for p in places)
                self._followed.update([] if is_hidden else [path])
                self._present.update({path}.intersection(places) if not is_hidden else ())
                self._verdicts[key] = is_hidden
        return self._verdicts[key]

    def _sees(self, path: str) -> bool:
        return self._vault.can_read(path) or is_searchable(self._vault, path)

    def _withheld_from(self, path: str) -> set[str]:
        """Nothing, unless it is a transcript."""
        if path not in self._keys:
            self._keys[path] = set()  # two conversations may each quote the other
            if not self._vault.can_read(path):
                self._keys[path] = self._keys_in(read_own(self._vault, path))
        return self._keys[path]


def sources_of(entry: Entry) -> list[str]:
    if isinstance(entry, ToolResult):
        return list(entry.sources)
    if isinstance(entry, UserMessage):
        quoted = [path for item in entry.context for path in item.sources]
        return [*quoted, *(image.path for image in entry.images)]
    return []


def _used(entry: Entry) -> list[tuple[str, str]]:
    prints = entry.fingerprints if isinstance(entry, UserMessage | ToolResult) else {}
    return list((dict.fromkeys(sources_of(entry), "") | prints).items())
