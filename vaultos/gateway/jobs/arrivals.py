"""The notes that have appeared in a job's watched folders."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from vaultos.agent import tokens
from vaultos.agent.messages import Context
from vaultos.errors import Unreadable, VaultosError
from vaultos.vault import paths, sync_copies
from vaultos.vault.vault import Vault

SETTLE = timedelta(seconds=30)  # unchanged for this long, a note is no longer being typed
MOST_IN_A_RUN = 10

_NOTE_TOKENS = 600

Listing = dict[str, str]  # each note's size and time, which a rename keeps


def notes_in(vault: Vault, folders: Iterable[str]) -> Listing:
    notes = {}
    for folder in folders:
        found = vault.scan(folder)
        if folder in found.unreadable:
            raise Unreadable(f"{folder} cannot be read: {found.unreadable[folder]}.")
        for path, info in found.files.items():
            if paths.is_note(path) and not paths.is_within(path, paths.AGENT):
                notes[path] = f"{info.size} {info.mtime_ns}"
    return notes


class Arrivals:
    """What one job knows of the new notes that it has yet to run for."""

    def __init__(self) -> None:
        self.written: set[str] = set()  # by the job itself, or by one that it set off
        self.causes: dict[str, frozenset[str]] = {}  # of notes that other jobs wrote: those jobs
        self._since: dict[tuple[str, str], datetime] = {}

    def take(
        self, vault: Vault, seen: Listing, notes: Listing, now: datetime
    ) -> tuple[Listing, list[str]]:
        """What counts as seen from now on, and the notes to run for. `vault` is the profile's."""
        renamed = {mark for path, mark in seen.items() if path not in notes}
        known = {
            path: mark
            for path, mark in notes.items()
            if path in seen or path in self.written or mark in renamed
        }
        self.written.clear()
        # Obsidian makes a note empty, and names and fills it later.
        filled = ((path, mark) for path, mark in notes.items() if not mark.startswith("0 "))
        new = ((path, mark) for path, mark in filled if path not in known)
        self._since = {each: min(self._since.get(each, now), now) for each in new}
        settled = sorted(path for (path, _), since in self._since.items() if now - since >= SETTLE)
        arrived: list[str] = []
        for path in settled:
            if len(arrived) < MOST_IN_A_RUN:
                known[path] = notes[path]
                if vault.can_read(path) and not sync_copies.original_of(vault, path):
                    arrived.append(path)
        self.causes = {p: self.causes[p] for p, _ in self._since if p in self.causes}
        return known, arrived

    def chain_of(self, arrived: list[str]) -> frozenset[str]:
        """The jobs that led to all of these notes. None of them may be started again by it."""
        return frozenset.intersection(*(self.causes.get(path, frozenset()) for path in arrived))


def as_context(vault: Vault, path: str) -> Context:
    try:
        text = tokens.clip(vault.read(path).text, _NOTE_TOKENS)
    except VaultosError as error:
        text = str(error)
    return Context("note", text, f"This new note started the run: {path}", (path,), outside=True)
