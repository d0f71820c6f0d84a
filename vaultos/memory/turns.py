"""A conversation as turns, each with a name that survives renaming and branching."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from vaultos.agent.messages import AssistantMessage, Entry, UserMessage
from vaultos.agent.transcript.store import Transcript
from vaultos.errors import VaultosError
from vaultos.vault import origins, paths
from vaultos.vault.origins import HEAD_BYTES
from vaultos.vault.vault import Vault

Some = TypeVar("Some", bound=Entry)


def is_searchable(vault: Vault, session: str) -> bool:
    """Whether the profile whose scope this is may be told what was said in that transcript."""
    return _open(vault, session) is not None


def read_own(vault: Vault, session: str) -> list[Entry]:
    """Its entries, or none unless it is searchable."""
    with suppress(VaultosError):
        return transcript.read() if (transcript := _open(vault, session)) else []
    return []


def split_turns(entries: Sequence[Some]) -> list[list[Some]]:
    """Joined, they are the entries again. The first may lack a message from the person."""
    turns: list[list[Some]] = []
    for entry in entries:
        if not turns or (isinstance(entry, UserMessage) and entry.text):
            turns.append([])
        turns[-1].append(entry)
    return turns


def turn_id(turn: Sequence[Entry]) -> str:
    """The digest of its first reply; empty if it has none."""
    return next((entry.digest for entry in turn if isinstance(entry, AssistantMessage)), "")


def _open(vault: Vault, session: str) -> Transcript | None:
    scope, transcript = vault.scope, Transcript(Vault(vault.root), session)
    if not scope or scope.denies(session) or not paths.is_note(session):
        return None
    with suppress(VaultosError):
        note = transcript.note()
        profile = origins.transcript_profile(vault, session, note.text[:HEAD_BYTES].encode())
        if profile != paths.fold(scope.profile) or note.private:
            return None
        if note.get("branched_at"):
            transcript.read()
        is_hidden = any(x.note().private or scope.denies(x.path) for x in transcript.ancestors)
        return None if is_hidden else transcript
    return None
