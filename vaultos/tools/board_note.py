"""The note that a profile's `board` names: reading it, changing it, and who works which card."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from vaultos.agent.transcript.escapes import prose, unescape
from vaultos.config.files import passing_lock
from vaultos.config.folders import make_private_folder
from vaultos.errors import Conflict, NotFound, UsageError
from vaultos.tools.context import ToolContext
from vaultos.tools.gate import commit
from vaultos.tools.tool import Output
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.settings import local_now
from vaultos.vault.syntax.kanban import BLOCKED, DOING, Board, Card
from vaultos.vault.syntax.note import Note

ABANDONED = "its run ended without a recorded result"

_ATTEMPTS = 8
_STARTED = re.compile(r"→ [\d: -]+ started on (.*)")


class BoardNote:
    def __init__(self, context: ToolContext) -> None:
        self.context = context
        name = context.profile.soul.texts("board") or [""]
        if name[0].startswith("[["):
            self.path = context.vault.find(name[0])
        else:
            self.path = paths.with_md(paths.clean(name[0]))

    def read(self) -> Board:
        """A note that is not there yet, or is blank, is an empty board."""
        return self._board(self._note())

    async def edit(
        self,
        summary: str,
        change: Callable[[Board], Board],
        more: Callable[[], Sequence[Change]] = tuple,
    ) -> Output:
        """Planned anew whenever the note has changed, as merging could put a card in two lanes."""
        async with self.context.shared.state.setdefault("board", asyncio.Lock()):
            for _ in range(_ATTEMPTS - 1):
                with suppress(Conflict):
                    return await self._commit(summary, change, more)
            return await self._commit(summary, change, more)

    async def announce(self, event: str, card: Card, **more: str) -> None:
        context = self.context
        about = {"board": self.path, "assignee": context.profile.name, "run_id": context.turn.id}
        await context.hooks.call(f"kanban_task_{event}", task_id=card.id, **about, **more)

    def noted(self, card: Card, event: str) -> Card:
        return card.with_line(f"→ {local_now(self.context.vault):%Y-%m-%d %H:%M} {event}")

    def started(self, card: Card) -> Card:
        return self.noted(card, f"started on {as_text(self.context.config.device)}")

    @contextmanager
    def working(self, id: str) -> Iterator[None]:
        """The system lets go of this lock when the process dies, which is how a crash shows."""
        folder = self.context.config.data_folder(self.context.vault.root)
        file = make_private_folder(folder / "cards") / f"{id[:100].lower()}.lock"
        with passing_lock(file, UsageError("That card is being worked on. Wait for its result.")):
            yield

    def is_abandoned(self, card: Card) -> bool:
        """Whether this device began the card, and no process is still on it."""
        events = [line for line in card.details if line.startswith("→")]
        started = _STARTED.fullmatch(events[-1]) if events else None
        if card.lane != DOING or not card.id or not started:
            return False
        with suppress(UsageError), self.working(card.id):
            return started[1] == as_text(self.context.config.device)
        return False

    def _note(self) -> Note | None:
        try:
            return self.context.vault.read(self.path)
        except NotFound:
            return None

    def _board(self, note: Note | None) -> Board:
        return Board(note) if note and note.text.strip() else Board.new(self.path)

    def _plan(self, summary: str, change: Callable[[Board], Board]) -> tuple[Plan, list[Card]]:
        """Also the abandoned cards, which it moves on the way."""
        note, abandoned = self._note(), []
        board = old = self._board(note)
        while card := next(filter(self.is_abandoned, board.cards), None):
            abandoned.append(card)
            board = board.move(card, self.noted(card, f"blocked: {ABANDONED}"), BLOCKED)
        after = checks.encode(self.path, old.note.bom + change(board).note.text)
        if after == old.note.encode():
            return Plan(summary), []
        path = self.path if note else checks.new_path(self.context.vault, self.path)
        before = note.encode() if note else None
        return Plan(summary, (Change(path, before, after, exact=bool(note)),)), abandoned

    async def _commit(
        self, summary: str, change: Callable[[Board], Board], more: Callable[[], Sequence[Change]]
    ) -> Output:
        others = await asyncio.to_thread(more)
        plan, abandoned = await asyncio.to_thread(self._plan, summary, change)
        output = await commit(self.context, replace(plan, changes=(*others, *plan.changes)))
        for card in abandoned if output.diff else ():
            await self.announce("blocked", card, reason=ABANDONED)
        return output


def find_card(board: Board, name: str) -> Card:
    """By its id, or by words that only its title holds."""
    wanted = paths.fold(" ".join(name.split()).removeprefix("^"))
    titles = {card: paths.fold(" ".join(unescape(card.title).split())) for card in board.cards}
    found = [card for card in titles if wanted and wanted == card.id.lower()]
    found = found or [card for card, title in titles.items() if wanted == title]
    found = found or [card for card, title in titles.items() if wanted and wanted in title]
    if len(found) != 1:
        problem = "Several cards match" if found else "No card matches"
        raise UsageError(f"{problem} '{name[:80]}'. Use list_cards, then give an id or a title.")
    return found[0]


def as_text(text: str) -> str:
    """On one line, so that it starts no lane or card, and opens no comment."""
    return prose(" ".join(text.split())).replace("%%", "&#37;&#37;")
