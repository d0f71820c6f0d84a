"""Reads and edits the facts in a profile's memory notes: one per list item or paragraph.

The facts in USER.md and MEMORY.md are pinned, which means that they are in every prompt. Those past
the budget stay in their note, and are recalled like any other.
"""

import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from vaultos.agent import tokens
from vaultos.errors import NotFound, Unreadable
from vaultos.index.dates import date_in
from vaultos.profiles.profile import COMMENT, Profile, prompt_text
from vaultos.tools.tool import ToolContext
from vaultos.vault import paths
from vaultos.vault.journal import Journal
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

PINNED_FILES = {"user": "USER.md", "memory": "MEMORY.md"}

_BULLET = re.compile(r"(?:[-*+]|\d{1,9}[.)])(?:[ \t]+|$)")
_NO_FACT = re.compile(r"#{1,6}(?:\s|$)|[-*_§ ]*$")

PinnedNotes = Mapping[str, bytes]  # both notes, by path; empty bytes for one that is missing

_TITLES = ("About the person", "Always remember")
_TITLE = re.compile(f"^# (?:{'|'.join(_TITLES)})$", re.MULTILINE)
_MORE = "(The rest is recalled when it is relevant.)"
_MAX_TURNS_BACK = 100


@dataclass(frozen=True)
class Fact:
    """One remembered statement, and where it is in its note."""

    note: Note
    text: str  # on one line, without its bullet
    start: int  # where its words stand in the note's text
    end: int
    has_own_note: bool = False  # if so, deleting the fact deletes the note

    @property
    def path(self) -> str:
        return self.note.path

    @property
    def date(self) -> str:
        return date_in(str(self.note.get("created") or "")) or date_in(self.note.title)


def memory_folder(profile: Profile) -> str:
    return f"{profile.folder}/Memory"


def superseded_folder(profile: Profile) -> str:
    return f"{profile.folder}/Memory/{paths.SUPERSEDED}"


def pinned_paths(profile: Profile) -> list[str]:
    return [f"{profile.folder}/{name}" for name in PINNED_FILES.values()]


def is_pinned(path: str) -> bool:
    return paths.profile_part(path)[1] in ("user.md", "memory.md")


def is_memory(path: str) -> bool:
    return is_pinned(path) or paths.profile_part(path)[1] == "memory"


def is_superseded(note: Note) -> bool:
    return "/memory/superseded/" in paths.fold(note.path) or bool(note.get("superseded_by"))


def read_if_there(vault: Vault, path: str) -> Note | None:
    try:
        return vault.read(path)
    except NotFound:
        return None


def facts_in(note: Note) -> list[Fact]:
    # Comments are blanked, not cut, so that offsets hold.
    text = COMMENT.sub(lambda found: re.sub(r"[^\r\n]", " ", found[0]), note.text)
    spans: list[tuple[int, int]] = []
    at, continues = note.front_matter.body_start, False
    for line in text[at:].splitlines(keepends=True):
        start, end = at + len(line) - len(line.lstrip()), at + len(line.rstrip())
        bullet = _BULLET.match(line.rstrip())
        if _NO_FACT.match(line.strip()):
            continues = False
        elif continues and not bullet:
            spans[-1] = spans[-1][0], end
        else:
            spans.append((at + bullet.end() if bullet else start, end))
            continues = True
        at += len(line)
    has_more = bool(COMMENT.search(note.body)) or is_pinned(note.path)
    alone = len(spans) == 1 and not has_more
    return [Fact(note, " ".join(text[a:b].split()), a, b, alone) for a, b in spans if a < b]


def all_facts(vault: Vault, profile: Profile) -> Iterator[Fact]:
    """Every fact of the profile, pinned ones first. Superseded ones are included."""
    for path in pinned_paths(profile):
        try:
            yield from facts_in(note) if (note := read_if_there(vault, path)) else ()
        except Unreadable as error:
            log.warning("%s", error)
    for note in vault.notes(memory_folder(profile)):
        yield from facts_in(note)


def text_without(fact: Fact) -> str:
    """The note's text without the fact's lines. A comment on them stays."""
    note = fact.note
    first, last = note.offset_of(note.line_at(fact.start)), note.line_at(fact.end - 1)
    lines = note.text[first : note.offset_of(last + 1)]
    if "%%" in lines:
        return text_replacing(fact, "")
    return note.text[:first] + note.text[first + len(lines) :]


def text_replacing(fact: Fact, text: str) -> str:
    """The note's text with `text` in place of the fact. Comments inside the fact stay."""
    whole = fact.note.text
    comments = COMMENT.findall(whole, fact.start, fact.end)
    return whole[: fact.start] + " ".join([text, *comments]) + whole[fact.end :]


def pinned_budget(context: ToolContext) -> int:
    """The tokens for both pinned notes together: as for a tool's output, or half of that."""
    return min(context.output_tokens // (2 if context.compact else 1), 1500)


def read_pinned(context: ToolContext) -> dict[str, bytes]:
    notes = {path: read_if_there(context.vault, path) for path in pinned_paths(context.profile)}
    return {path: note.encode() if note else b"" for path, note in notes.items()}


def pinned_fits(pinned: PinnedNotes, budget: int) -> bool:
    return sum(map(tokens.count, _texts(pinned))) <= budget


def prompt_section(pinned: PinnedNotes, budget: int) -> str:
    """The pinned notes for the prompt. Each has half the budget, plus what the other leaves."""
    texts = _texts(pinned)
    sizes = [tokens.count(text) for text in texts]
    rooms = [max(budget // 2, budget - other) for other in reversed(sizes)]
    parts = zip(_TITLES, texts, rooms, strict=True)
    return "\n\n".join(
        f"# {title}\n{_clip_lines(text, room)}" for title, text, room in parts if text
    )


def facts_in_prompt(system: str, instructions: str) -> list[str]:
    """The pinned facts at the end of a system prompt.

    `instructions` is the prompt's earlier part, whose headings may have the same titles.
    """
    starts = [found.start() for found in _TITLE.finditer(system)]
    start = min(starts[len(_TITLE.findall(instructions)) :], default=len(system))
    return [fact.text for fact in facts_in(Note("", system[start:].replace(_MORE, "")))]


def pinned_before_own_writes(context: ToolContext) -> Iterator[PinnedNotes]:
    """The pinned notes as they were before each of the agent's writes, newest first.

    It goes back no further than the person's last edit.
    """
    pinned = read_pinned(context)
    journal = Journal(context.vault, context.config)
    for entry in journal.history(_MAX_TURNS_BACK):
        for change in reversed(journal.changes_of(entry.turn.id)):
            if entry.turn.origin != "command" and pinned.get(change.path) == (change.after or b""):
                pinned = {**pinned, change.path: change.before or b""}
                yield pinned


def _texts(pinned: PinnedNotes) -> list[str]:
    return [prompt_text(Note(path, data.decode(errors="replace"))) for path, data in pinned.items()]


def _clip_lines(text: str, room: int) -> str:
    """Cut the text to fit after a whole line, as half of a fact can mean the opposite."""
    if tokens.count(text) <= room:
        return text
    kept = tokens.clip(text, room - tokens.count(_MORE) - 1).rpartition("\n")[0]
    return f"{kept}\n{_MORE}".lstrip()
