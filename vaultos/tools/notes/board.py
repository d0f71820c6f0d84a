"""The toolset `board`. Code, not the model, moves a card as its delegate starts and ends."""

import asyncio
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from vaultos.agent.transcript.markup import prose, unescape
from vaultos.config import Config
from vaultos.config.files import passing_lock
from vaultos.config.folders import make_private_folder
from vaultos.errors import Conflict, Forbidden, NotFound, UsageError, VaultosError
from vaultos.tools.approval.gate import commit
from vaultos.tools.tool import DelegateOutput, Output, ToolContext, Toolset, tool
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.draft import Draft
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.settings import local_now
from vaultos.vault.syntax import frontmatter
from vaultos.vault.syntax.kanban import BLOCKED, DOING, DONE, TO_DO, Board, Card
from vaultos.vault.syntax.note import Note
from vaultos.vault.syntax.tables import with_whole_links

LONGEST_CARD = 2000

_DONE_SHOWN = 10
# The delegate's model is asked to mark a failure, and may put Markdown around the mark.
_GAVE_UP = re.compile(r"\W*blocked\W*:[\s*]*", re.IGNORECASE)
_BRIEF = "If you cannot finish it, begin your report with BLOCKED: and say what is in the way."

ABANDONED = "its run ended without a recorded result"

_ATTEMPTS = 8
_STARTED = re.compile(r"→ [\d: -]+ started on (.*)")


def toolsets(config: Config) -> list[Toolset]:
    tools = [list_cards, add_card, work_card]
    return [Toolset("board", "add, list and work cards", tools, on_demand=True, needs="board")]


@tool(read_only=True)
def list_cards(context: ToolContext) -> Output:
    """The lanes and cards of your board."""
    note = BoardNote(context)
    lines = []
    for lane in note.read().lanes:
        shown = lane.cards[-_DONE_SHOWN:] if lane.name == DONE else lane.cards
        lines.append(f"{lane.name} ({len(lane.cards)})")
        for card in shown:
            lines.append(f"- {card.title}" + (f" (id {card.id})" if card.id else ""))
            lines += [f"  {line}" for line in card.details]
            if note.is_abandoned(card):
                lines.append(f"  Nobody is on it: {ABANDONED}. It can be worked again.")
    sources = (note.path,) if context.vault.can_read(note.path) else ()
    return Output(unescape("\n".join(lines)), sources)


@tool()
async def add_card(context: ToolContext, task: str) -> Output:
    """Add a card to To do. A delegate sees only this text, so say what done looks like."""
    if not task.strip() or len(task) > LONGEST_CARD:
        raise UsageError(f"A card has 1 to {LONGEST_CARD} characters. Link a note for the rest.")
    card = Card(TO_DO, (f"- [ ] {as_text(context.config.redact(task))} ^{_new_id()}",))
    note = BoardNote(context)
    summary = f"Add the card {card.id} to {note.path}"
    return await note.edit(summary, lambda board: board.put(card, TO_DO))


@tool(side_by_side=True)
async def work_card(context: ToolContext, card: str) -> Output:
    """Have a delegate do a card in To do or Blocked, named by its id or title. The card is moved
    and its result is linked for you. Several calls run at once."""
    if not context.host or context.parent:
        raise Forbidden("No agent can be started from here. Do the task yourself.")
    is_real = not isinstance(context.vault, Draft)
    if is_real and context.profile.approval == "always" and not context.person:
        raise Forbidden("This profile asks before moving a card, and nobody is there to ask.")
    # Only the last move is journalled as this call's, so that a crash before it is not "done".
    passing = BoardNote(replace(context, call_id=""))
    board = await asyncio.to_thread(passing.read)
    found = find_card(board, card)
    if passing.is_abandoned(found):
        await passing.edit(f"Move abandoned cards to {BLOCKED}", lambda board: board)
    chosen = found.with_id(_new_id())
    with passing.working(chosen.id):
        claimed = await passing.edit(
            f"Move the card {chosen.id} to {DOING}",
            lambda board: _claim(passing, board, found.id or found.title, chosen.id),
        )
        if not claimed.diff:
            return replace(claimed, text=f"The card was not started. {claimed.text}", is_error=True)
        try:
            await passing.announce("claimed", chosen)
            goal = unescape("\n".join([chosen.title, *chosen.details, "", _BRIEF]))
            report = await context.host.delegate(context, goal, None, False)
        except asyncio.CancelledError:
            await _record_interruption(context, chosen)
            raise
        except Exception as error:
            failure = f"The delegate failed: {error}"
            report = DelegateOutput(failure, is_error=True, report=failure)
        outcome = _Outcome.of(report)
        settled = await _settle(BoardNote(context), chosen, outcome)
    return replace(
        report,
        text=f"{settled.text}\n{report.text}",
        sources=(*claimed.sources, *settled.sources, *report.sources),
        diff=claimed.diff + settled.diff,
        is_error=outcome.stage != DONE,
    )


@dataclass(frozen=True)
class _Outcome:
    stage: str
    reason: str = ""  # why it is blocked
    report: str = ""
    transcript: str = ""

    @classmethod
    def of(cls, output: DelegateOutput) -> "_Outcome":
        report, transcript = output.report.strip(), paths.without_md(output.transcript)
        gave_up = _GAVE_UP.match(report)
        reason = report[gave_up.end() if gave_up else 0 :].partition("\n")[0]
        stage = BLOCKED if output.is_error or gave_up or not report else DONE
        return cls(stage, reason or "the delegate gave no reason", report, transcript)


# The note that a profile's `board` names: reading it, changing it, and who works which card.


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


def _claim(note: BoardNote, board: Board, name: str, id: str) -> Board:
    card = find_card(board, unescape(name))
    if card.lane not in (TO_DO, BLOCKED):
        raise UsageError(f"That card is in {card.lane}. Only {TO_DO} and {BLOCKED} are worked.")
    return board.move(card, note.started(card.with_id(id)), DOING)


async def _settle(note: BoardNote, card: Card, outcome: _Outcome) -> Output:
    redact = note.context.config.redact
    result = ""

    def write_result() -> Sequence[Change]:
        nonlocal result
        if not outcome.report:
            return ()
        result = _result_path(note, card)
        values = {"board": f"[[{paths.without_md(note.path)}]]", "status": outcome.stage.lower()}
        values |= {"transcript": f"[[{outcome.transcript}]]"} if outcome.transcript else {}
        text = f"{frontmatter.format_block(values)}> {card.title}\n\n{prose(outcome.report)}\n"
        return [Change(result, None, checks.encode(result, with_whole_links(redact(text))))]

    def move(board: Board) -> Board:
        now = next((each for each in board.cards if each.id == card.id), None)
        if not now:
            return board
        reason = as_text(re.sub(r"[\[\]`]", "", redact(outcome.reason))[:200])
        links = {"result": paths.without_md(result), "transcript": outcome.transcript}
        event = ["done" if outcome.stage == DONE else f"blocked: {reason}"]
        event += [f"[[{path}|{name}]]" for name, path in links.items() if path]
        noted = note.noted(now, " · ".join(event))
        if now.lane != DOING:  # the person has moved it meanwhile
            return board.change(now, noted)
        return board.move(now, noted.ticked() if outcome.stage == DONE else noted, outcome.stage)

    try:
        summary = f"Record the card {card.id} as {outcome.stage.lower()}"
        output = await note.edit(summary, move, write_result)
    except VaultosError as error:  # the report must still reach the model
        output = Output(f"The board could not be updated: {error}")
    if outcome.stage == DONE:
        await note.announce("completed", card, summary=outcome.report)
    else:
        await note.announce("blocked", card, reason=outcome.reason)
    return output


async def _record_interruption(context: ToolContext, card: Card) -> None:
    """The turn does not wait for every call that it cancels, so closing the conversation does."""
    note = BoardNote(replace(context, call_id="", person=None))
    task = asyncio.create_task(_settle(note, card, _Outcome(BLOCKED, "it was interrupted")))
    context.shared.cleanup.push_async_callback(asyncio.wait, [task])
    await asyncio.shield(task)


def _result_path(note: BoardNote, card: Card) -> str:
    """Beside the board, or in the profile's own folder if it may not write there."""
    vault, profile = note.context.vault, note.context.profile
    title = note.context.config.redact(unescape(card.title))
    words = " ".join(re.findall(r"\w+", title)[:6])[:50]
    name = f"Results/{local_now(vault):%Y-%m-%d} {words}".strip()
    stem = paths.clean(f"{paths.folder_of(note.path)}/{name}")
    if not vault.may_write(f"{stem}.md"):
        stem = f"{profile.folder}/{name}"
    names = paths.numbered(stem)
    return checks.new_path(vault, next(p for p in names if not vault.scoped(None).can_read(p)))


def _new_id() -> str:
    return secrets.token_hex(3)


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
