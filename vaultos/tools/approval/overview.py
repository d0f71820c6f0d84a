"""Sums up a change to many files, whose diff is too long to judge line by line."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from vaultos.config import Config
from vaultos.tools.approval.legible import legible
from vaultos.vault import paths
from vaultos.vault.edits.plan import Change, Plan, counted
from vaultos.vault.syntax.merge import differences

MIN_FILES = 11

_FOLDERS_SHOWN = 8
_EDITS_SHOWN = 12
_LENGTH_SHOWN = 100
_PIECE = re.compile(r"\s+|[#\w/-]+|.")


def overview(plan: Plan, config: Config) -> str:
    """Counts of the files by folder, and of each distinct edit. It ignores the profile's scope.

    It is empty for a few files, and for a plan that creates or deletes one: read that one's diff.
    """
    if len(plan.changes) < MIN_FILES or any(c.kind in ("create", "delete") for c in plan.changes):
        return ""
    moved = Counter(
        f"{_folder(change.source)} → {_folder(change.path)}"
        for change in plan.changes
        if change.moved_from
    )
    edited = [change for change in plan.changes if change.before != change.after]
    folders = Counter(_top_folder(change.path) for change in edited)
    edits = Counter(each for change in edited for each in _edits(change, config.redact))
    lines = [
        *_section(f"Moved: {counted(moved.total(), 'file')}", moved, _FOLDERS_SHOWN),
        *_section(f"Edited: {counted(len(edited), 'file')}", folders, _FOLDERS_SHOWN),
        *_section(f"Edits: {edits.total():,}", edits, _EDITS_SHOWN),
    ]
    return legible(config.redact("\n".join(lines)))


def start_of(diff: str, length: int) -> str:
    """As many whole lines of the diff as fit in that many characters."""
    return diff[: diff.rfind("\n", 0, length) + 1]


def _section(title: str, counts: Counter[str], most: int) -> Iterator[str]:
    if not counts:
        return
    yield title
    shown = counts.most_common(most)
    yield from (f"{count:7,}  {text}" for text, count in shown)
    if rest := counts.total() - sum(count for _, count in shown):
        yield f"{rest:7,}  others, which only the diff shows"


def _folder(path: str) -> str:
    return _clipped(paths.folder_of(path) + "/") if "/" in path else "the vault's root"


def _top_folder(path: str) -> str:
    return _folder("".join(path.partition("/")[:2]))


def _edits(change: Change, redact: Callable[[str], str]) -> Iterator[str]:
    before, after = change.texts()
    if before is None or after is None:
        yield "a change to a binary file"
        return
    # Redacted first, because a piece of a secret would not be recognised.
    old, new = redact(before).splitlines(), redact(after).splitlines()
    for start, end, new_start, new_end in differences(old, new):
        gone, added = old[start:end], new[new_start:new_end]
        if len(gone) != len(added):
            yield _described("\n".join(gone), "\n".join(added))
            continue
        for was, now in zip(gone, added, strict=True):
            yield from _in_line(was, now)


def _in_line(was: str, now: str) -> Iterator[str]:
    """Each run of words that differs. Runs are joined up to the nearest space, to read whole."""
    old, new = was.split(" "), now.split(" ")
    for start, end, new_start, new_end in differences(old, new):
        gone, added = (
            _PIECE.findall(" ".join(each)) for each in (old[start:end], new[new_start:new_end])
        )
        while gone and added and gone[-1] == added[-1] and gone[-1] in ".,;!?)":
            del gone[-1], added[-1]
        yield _described("".join(gone), "".join(added))


def _described(gone: str, added: str) -> str:
    if gone and added:
        return f"{_clipped(gone)} → {_clipped(added)}"
    return f"add {_clipped(added)}" if added else f"remove {_clipped(gone) or 'a blank'}"


def _clipped(text: str) -> str:
    text = " ⏎ ".join(line.strip() for line in text.split("\n"))
    rest = len(text) - _LENGTH_SHOWN
    return f"{text[:_LENGTH_SHOWN]}… and {rest:,} more characters" if rest > 0 else text
