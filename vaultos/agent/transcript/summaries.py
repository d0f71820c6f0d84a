"""What was said in a conversation, and the list of a profile's conversations."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from vaultos.agent import history
from vaultos.agent.messages import AssistantMessage, Entry, UserMessage
from vaultos.agent.transcript.store import Sessions, Transcript
from vaultos.errors import VaultosError
from vaultos.vault import paths
from vaultos.vault.syntax.note import Note

log = logging.getLogger(__name__)

Speaker = Literal["person", "agent"]


@dataclass(frozen=True)
class Said:
    speaker: Speaker
    text: str
    at: str  # when its turn began, in local time; empty if unknown


@dataclass(frozen=True)
class Summary:
    path: str
    name: str
    profile: str
    started: str  # ISO, in local time
    door: str
    turns: int


def said(entries: Sequence[Entry]) -> list[Said]:
    """Without the turns that were taken back."""
    lines, at = [], ""
    for entry in history.standing(entries):
        if isinstance(entry, UserMessage) and entry.text.strip():
            at = entry.at or at
            lines.append(Said("person", entry.text, at))
        elif isinstance(entry, AssistantMessage) and entry.text.strip():
            lines.append(Said("agent", entry.text, at))
    return lines


def summarise(profile: str, note: Note, entries: Sequence[Entry]) -> Summary:
    turns = sum(line.speaker == "person" for line in said(entries))
    started, door = (str(note.get(key) or "") for key in ("started", "door"))
    return Summary(
        note.path, paths.title_of(note.path), profile, started.replace(" ", "T"), door, turns
    )


def summaries(sessions: Sessions, delegates: bool = False) -> Iterator[Summary]:
    """The one that was written to last comes first."""
    for path in sessions.paths():
        transcript = Transcript(sessions.home, path)
        try:
            note = transcript.note()
            if delegates or note.get("door") != "delegate":
                yield summarise(sessions.profile, note, transcript.read())
        except VaultosError as error:
            log.warning("%s", error)
