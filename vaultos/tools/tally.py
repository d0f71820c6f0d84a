"""What a turn and its delegates have changed so far. Small edits can add up to a large one."""

import asyncio
import re
from collections import Counter
from dataclasses import dataclass, field

from vaultos.tools.context import ToolContext
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.syntax.merge import differences

MOST_NOTES = 20

_TURNS_KEPT = 50  # a delegate in the background may outlast the next few turns
# In scripts without spaces, each character counts as a word. So does an emoji.
_WORD = re.compile(r"[^\W\u2e80-\U0010ffff]+|[^\x00-\u25ff]")


@dataclass
class Tally:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    _allowed: int = MOST_NOTES
    _touched: set[str] = field(default_factory=set)
    _found: dict[str, bytes] = field(default_factory=dict)  # each note as the turn found it
    _left: dict[str, bytes] = field(default_factory=dict)  # and as the turn last left it

    def touches_too_many(self, plan: Plan) -> bool:
        return len(self._touched | {change.source for change in plan.changes}) > self._allowed

    def removes_most(self, change: Change) -> bool:
        if change.before is None or change.after is None or change.links_only:
            return False
        earlier = [self._found.get(change.source, b"")]
        if self._left.get(change.source) != change.before:
            earlier.append(change.before)
        return any(_loses_most(text, change.after) for text in earlier)

    def record(self, plan: Plan) -> None:
        """Once a limit has been passed with the person's approval, counting starts afresh."""
        for change in plan.changes:
            starts_afresh = self.removes_most(change)
            found = self._found.pop(change.source, None)
            left = self._left.pop(change.source, None)
            if not found and left != change.before:
                found = change.before or found
            if change.after is not None:
                left = change.after
            self._touched.discard(change.source)
            self._touched.add(change.path)
            if left is not None and change.kind != "delete":
                self._found[change.path] = left if starts_afresh else found or b""
                self._left[change.path] = left
        if len(self._touched) > self._allowed:
            self._allowed = len(self._touched) + MOST_NOTES


def tally_of(context: ToolContext, start: Tally | None = None) -> Tally:
    """The tally of the context's turn. If it has none yet, it gets `start`, or an empty one."""
    root = context
    while root.parent:
        root = root.parent
    tallies: dict[str, Tally] = root.shared.state.setdefault("tallies", {})
    for old in list(tallies)[:-_TURNS_KEPT]:
        del tallies[old]
    return tallies.setdefault(context.turn.id, start or Tally())


def _loses_most(before: bytes, after: bytes) -> bool:
    """Whether over half the words are gone. A line that only moved is still there."""
    old, new = (data.decode(errors="replace").splitlines() for data in (before, after))
    gone, added = _words_only_in(old, new), _words_only_in(new, old)
    total = sum(len(_WORD.findall(line)) for line in old)
    if len(gone) * 2 <= total:
        return False
    return sum(end - start for start, end, _, _ in differences(gone, added)) * 2 > total


def _words_only_in(lines: list[str], others: list[str]) -> list[str]:
    unmatched = Counter(others)
    words = []
    for line in lines:
        unmatched[line] -= 1
        if unmatched[line] < 0:
            words += _WORD.findall(line)
    return words
