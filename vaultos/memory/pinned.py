"""USER.md and MEMORY.md in the prompt. What is past the budget stays put, and is recalled."""

import re
from collections.abc import Iterator, Mapping

from vaultos.agent import tokens
from vaultos.memory.facts import facts_in, pinned_paths, read_if_there
from vaultos.profiles.profile import prompt_text
from vaultos.tools.context import ToolContext
from vaultos.vault.journal import Journal
from vaultos.vault.syntax.note import Note

Pinned = Mapping[str, bytes]  # both notes, by path; empty bytes for one that is missing

_TITLES = ("About the person", "Always remember")
_TITLE = re.compile(f"^# (?:{'|'.join(_TITLES)})$", re.MULTILINE)
_MORE = "(The rest is recalled when it is relevant.)"
_MOST_TURNS_BACK = 100


def pinned_budget(context: ToolContext) -> int:
    """Tokens for both notes together: a sixteenth of the window, as a tool's output has."""
    return min(context.output_tokens, 1500)


def read_pinned(context: ToolContext) -> dict[str, bytes]:
    notes = {path: read_if_there(context.vault, path) for path in pinned_paths(context.profile)}
    return {path: note.encode() if note else b"" for path, note in notes.items()}


def fits(pinned: Pinned, budget: int) -> bool:
    return sum(map(tokens.count, _texts(pinned))) <= budget


def section(pinned: Pinned, budget: int) -> str:
    """Each note has half of the budget, and whatever the other leaves."""
    texts = _texts(pinned)
    sizes = [tokens.count(text) for text in texts]
    rooms = [max(budget // 2, budget - other) for other in reversed(sizes)]
    parts = zip(_TITLES, texts, rooms, strict=True)
    return "\n\n".join(f"# {title}\n{_start(text, room)}" for title, text, room in parts if text)


def facts_in_prompt(system: str, instructions: str) -> list[str]:
    """Those of the section that ends a system prompt. Its instructions may use the same titles."""
    starts = [found.start() for found in _TITLE.finditer(system)]
    start = min(starts[len(_TITLE.findall(instructions)) :], default=len(system))
    return [fact.text for fact in facts_in(Note("", system[start:].replace(_MORE, "")))]


def before_own_writes(context: ToolContext) -> Iterator[Pinned]:
    """The notes as they were before each of the agent's writes, back to the last hand edit."""
    pinned = read_pinned(context)
    journal = Journal(context.vault, context.config)
    for entry in journal.history(_MOST_TURNS_BACK):
        for change in reversed(journal.changes_of(entry.turn.id)):
            if entry.turn.origin != "command" and pinned.get(change.path) == (change.after or b""):
                pinned = {**pinned, change.path: change.before or b""}
                yield pinned


def _texts(pinned: Pinned) -> list[str]:
    return [prompt_text(Note(path, data.decode(errors="replace"))) for path, data in pinned.items()]


def _start(text: str, room: int) -> str:
    """Whole lines only: half of a fact can say its opposite."""
    if tokens.count(text) <= room:
        return text
    kept = tokens.clip(text, room - tokens.count(_MORE) - 1).rpartition("\n")[0]
    return f"{kept}\n{_MORE}".lstrip()
