"""A board in the Kanban plugin's format: a heading for each lane, a list item for each card.

Each edit returns a new Board, in which only the lines of that card differ.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from vaultos.errors import EditRefused
from vaultos.vault import paths
from vaultos.vault.syntax.blocks import Block, parse
from vaultos.vault.syntax.note import LINE_END, Note

TO_DO, DOING, BLOCKED, DONE = "To do", "Doing", "Blocked", "Done"
FOR_AGENT = "For the agent"  # its cards are worked in the background

_STAGES = {
    "todo": TO_DO,
    "fortheagent": FOR_AGENT,
    "doing": DOING,
    "inprogress": DOING,
    "blocked": BLOCKED,
    "done": DONE,
}
_SETTINGS = "%% kanban:settings"
_COMPLETE = "**Complete**"  # the plugin ticks a card that is dropped in such a lane
_ITEM = re.compile(r"( {0,3}(?:[-*+]|\d{1,9}[.)]))(?:[ \t]+|$)(?:\[(.)\](?:[ \t]+|$))?")
_ID = re.compile(r"\s\^([A-Za-z0-9-]+)\s*$")


@dataclass(frozen=True)
class Card:
    """One card: a list item with the lines below it."""

    lane: str  # one of the stages, or the title of a lane of the person's own
    lines: tuple[str, ...]  # as written, without line ends
    line: int = 0

    @property
    def id(self) -> str:
        found = _ID.search(self.lines[0])
        return found[1] if found else ""

    @property
    def title(self) -> str:
        return _ID.sub("", self.lines[0][self._item.end() :]).strip()

    @property
    def details(self) -> list[str]:
        return [line.strip() for line in self.lines[1:] if line.strip()]

    @property
    def bullet(self) -> str:
        return self._item[1]

    @property
    def is_ticked(self) -> bool:
        return (self._item[2] or " ") in "xX-"

    def with_id(self, id: str) -> "Card":
        return self if self.id else self._starting(f"{self.lines[0].rstrip()} ^{id}")

    def with_line(self, text: str) -> "Card":
        return replace(self, lines=(*self.lines, f"\t{text}"))

    def with_bullet(self, bullet: str) -> "Card":
        return self._starting(bullet + self.lines[0][len(self.bullet) :])

    def ticked(self) -> "Card":
        return self._starting(f"{self.bullet} [x] {self.lines[0][self._item.end() :]}")

    @property
    def _item(self) -> re.Match[str]:
        found = _ITEM.match(self.lines[0])
        assert found
        return found

    def _starting(self, first: str) -> "Card":
        return replace(self, lines=(first, *self.lines[1:]))


@dataclass(frozen=True)
class Lane:
    """One column of a board: a heading with its cards."""

    name: str
    line: int  # of its heading
    cards: tuple[Card, ...]
    last_line: int  # after which a new card goes
    is_bare: bool  # there is nothing under its heading


class Board:
    """A note that is a Kanban board. Any other note is refused."""

    def __init__(self, note: Note) -> None:
        if not is_board(note):
            raise EditRefused(
                f"{note.path} is not a Kanban board: it lacks the property `kanban-plugin: board`."
            )
        self.note = note

    @classmethod
    def new(cls, path: str) -> "Board":
        lanes = "".join(f"## {name}\n\n\n\n" for name in (TO_DO, FOR_AGENT, DOING, BLOCKED))
        settings = f'{_SETTINGS}\n```\n{{"kanban-plugin":"board"}}\n```\n%%\n'
        front = "---\nkanban-plugin: board\n---\n\n"
        return cls(Note(path, f"{front}{lanes}## {DONE}\n\n{_COMPLETE}\n\n\n{settings}"))

    @cached_property
    def lanes(self) -> list[Lane]:
        """The board's lanes, without the plugin's archive."""
        titles = {heading.line: heading.text for heading in self.note.headings}
        blocks = [block for block in self.note.blocks if block.line < self._end]
        starts = [at for at, block in enumerate(blocks) if block.kind == "heading"]
        return [
            self._lane(titles.get(blocks[start].line, ""), blocks[start:end])
            for start, end in pairwise([*starts, len(blocks)])
        ]

    @property
    def cards(self) -> list[Card]:
        return [card for lane in self.lanes for card in lane.cards]

    @property
    def given(self) -> list[Card]:
        """The cards that wait to be worked in the background."""
        return [card for card in self.cards if card.lane == FOR_AGENT and not card.is_ticked]

    def put(self, card: Card, stage: str) -> "Board":
        """A board with the card added at the end of that lane, which is created if missing."""
        lane = next((lane for lane in self.lanes if lane.name == stage), None)
        card = card.with_bullet(lane.cards[-1].bullet if lane and lane.cards else "-")
        board = self._with_card(card, stage, lane)
        wanted = [*((each.lane, each.lines) for each in self.cards), (stage, card.lines)]
        if sorted((each.lane, each.lines) for each in board.cards) != sorted(wanted):
            raise EditRefused(
                f"A card in {stage} would run into other text of {self.note.path}, such as an "
                "unclosed code block. Mend the note."
            )
        return board

    def change(self, old: Card, new: Card) -> "Board":
        return self._spliced(old.line, len(old.lines), list(new.lines))

    def move(self, old: Card, new: Card, stage: str) -> "Board":
        # Straight below a line of text, a list that now starts at 2 would be read as more text.
        for gap in ([], [""]):
            rest = self._spliced(old.line, len(old.lines), gap)
            if len(rest.cards) >= len(self.cards) - 1:
                return rest.put(new, stage)
        raise EditRefused(
            f"Without that card, others would run into other text of {self.note.path}. "
            "Move it by hand."
        )

    @cached_property
    def _lines(self) -> list[str]:
        return LINE_END.split(self.note.text)[: self.note.line_count]

    @cached_property
    def _end(self) -> int:
        return self.end_after(0)

    def end_after(self, line: int) -> int:
        """The next line at which the archive or the settings start, or the note ends."""
        ends = [len(self._lines) + 1]
        ends += [at for at, text in enumerate(self._lines, 1) if text.startswith(_SETTINGS)]
        # The archive's title is in the person's language, so it is known by its rule.
        headings = [block for block in self.note.blocks if block.kind == "heading"]
        ends += [
            rule.line
            for rule, after in pairwise(self.note.blocks)
            if self._lines[rule.line - 1].strip() == "***"
            and [after] == headings[-1:]
            and _stage(self._lines[after.line - 1]) is None
        ]
        return min(end for end in ends if end > line)

    def _lane(self, title: str, blocks: list[Block]) -> Lane:
        name = _stage(title) or title
        items = next((block for block in blocks if block.kind == "list"), None)
        if not items:  # the plugin reads a lane's first list alone
            last = next(b for b in reversed(blocks) if b.kind != "rule")
            return Lane(
                name, blocks[0].line, (), min(last.end_line, self._end - 1), last is blocks[0]
            )
        stop = min(items.end_line + 1, self._end)
        depth = _indent(self._lines[items.line - 1]) + 2
        starts = [
            at
            for at in range(items.line, stop)
            if _ITEM.match(line := self._lines[at - 1]) and _indent(line) < depth
        ]
        cards = []
        for start, end in pairwise([*starts, stop]):
            while not self._lines[end - 2].strip():
                end -= 1
            cards.append(Card(name, tuple(self._lines[start - 1 : end - 1]), start))
        last_line = cards[-1].line + len(cards[-1].lines) - 1
        return Lane(name, blocks[0].line, tuple(cards), last_line, False)

    def _with_card(self, card: Card, stage: str, lane: Lane | None) -> "Board":
        if not lane:  # last, because the plugin's settings know lanes by their position
            gap = [""] if self._lines[self._end - 2].strip() else []
            opening = [*gap, f"## {stage}", "", *([_COMPLETE] if stage == DONE else [])]
            return self._spliced(self._end, 0, [*opening, *card.lines, "", ""])
        at, lines = lane.last_line + 1, list(card.lines)
        if lane.is_bare and at < self._end and not self._lines[at - 1].strip():
            at += 1
        if not lane.cards and at <= len(self._lines) and self._lines[at - 1].strip():
            lines.append("")
        return self._spliced(at, 0, lines)

    def _spliced(self, line: int, removed: int, added: list[str]) -> "Board":
        note = self.note
        before = note.text[: note.offset_of(line)]
        if added and not before.endswith(("\n", "\r")):
            before += note.newline
        text = before + "".join(each + note.newline for each in added)
        return Board(Note(note.path, note.bom + text + note.text[note.offset_of(line + removed) :]))


def is_board(note: Note) -> bool:
    return bool(note.get("kanban-plugin"))


def has_ending(text: str) -> bool:
    """Whether the text ends as a last lane's section does: with the archive's rule, or settings."""
    return _SETTINGS in text or text.rstrip().endswith("\n***")


def as_cards(text: str, bullet: str) -> str:
    """Turn the text into list items and lanes. The plugin drops other text when it next saves."""
    lines = text.split("\n")
    for block in parse(text, 1).blocks:
        first = lines[block.line - 1]
        if block.kind == "heading" or first.strip() == _COMPLETE:
            continue
        for at in range(block.line - 1, block.end_line):
            if block.kind != "list":
                lines[at] = f"{bullet} [ ] {first}" if at < block.line else f"\t{lines[at]}"
            elif (item := _ITEM.match(lines[at])) and _indent(lines[at]) < _indent(first) + 2:
                is_same_list = item[1][-1] == bullet[-1]
                lines[at] = lines[at] if is_same_list else bullet + lines[at][item.end(1) :]
    return "\n".join(lines)


def _stage(title: str) -> str | None:
    """The standard lane that a title means, ignoring emoji and a card limit: `🟡 Doing (3)`."""
    return _STAGES.get("".join(filter(str.isalpha, paths.fold(title))))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
