"""The toolset `board`: a Kanban note whose cards are worked by delegates, or left for `serve`.

Code, not the model, moves a card as its delegate starts and ends.
"""

import asyncio
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from vaultos.agent.transcript.markup import prose, unescape
from vaultos.config import Config
from vaultos.config.files import temporary_lock
from vaultos.config.folders import make_private_folder
from vaultos.config.pid_file import PidFile
from vaultos.errors import Conflict, Forbidden, NotFound, UsageError, VaultosError
from vaultos.tools.approval.gate import commit
from vaultos.tools.tool import DelegateOutput, Output, ToolContext, Toolset, tool
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.draft import Draft
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.settings import local_now, other_home
from vaultos.vault.syntax import frontmatter
from vaultos.vault.syntax.kanban import BLOCKED, DOING, DONE, FOR_AGENT, TO_DO, Board, Card
from vaultos.vault.syntax.note import Note
from vaultos.vault.syntax.tables import escape_link_bars

LONGEST_CARD = 2000

_DONE_SHOWN = 10
# The delegate's model is asked to mark a failure, and may put Markdown around the mark.
_BLOCKED_MARK = re.compile(r"\W*blocked\W*:[\s*]*", re.IGNORECASE)
INSTRUCTION = "If you cannot finish it, begin your report with BLOCKED: and say what is in the way."

ABANDONED = "its run ended without a recorded result"
GIVEN = "given to the agent"
_IN_BACKGROUND = (
    "It is worked after this turn, and the person gets its report. Do not work it or wait for it."
)

_ATTEMPTS = 8
_STARTED = re.compile(r"→ [\d: -]+ started on (.*)")


def toolsets(config: Config) -> list[Toolset]:
    tools = [list_cards, add_card, work_card]
    return [
        Toolset(
            "board", "add, list and work cards", tools, on_demand=True, required_property="board"
        )
    ]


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


@tool(usage="add_card(task, background: true to have it done after this turn)")
async def add_card(context: ToolContext, task: str, background: bool = False) -> Output:
    """Add a card to To do. A delegate sees only this text, so say what done looks like. With
    background, it is worked after this turn, and reports to the person."""
    if not task.strip() or len(task) > LONGEST_CARD:
        raise UsageError(f"A card has 1 to {LONGEST_CARD} characters. Link a note for the rest.")
    card = Card(TO_DO, (f"- [ ] {one_line(context.config.redact(task))} ^{_new_id()}",))
    note = BoardNote(context)
    summary = f"Add the card {card.id} to {note.path}"
    if background:
        return await _give(note, summary, lambda b: b.put(note.with_event(card, GIVEN), FOR_AGENT))
    return await note.edit(summary, lambda board: board.put(card, TO_DO))


@tool(concurrent=True)
async def work_card(context: ToolContext, card: str, background: bool = False) -> Output:
    """Have a delegate do a card in To do or Blocked, named by its id or title. The card is moved
    and its result is linked for you. Several calls run at once. With background, it is worked
    after this turn, and reports to the person."""
    if background:
        note = BoardNote(context)
        summary = f"Move a card to {FOR_AGENT} in {note.path}"
        return await _give(note, summary, lambda board: _moved_for_agent(note, board, card))
    context = replace(context, owner=None)  # the card is locked, so its moves cannot pause
    if not context.delegates or context.parent:
        raise Forbidden("No agent can be started from here. Do the task yourself.")
    is_real = not isinstance(context.vault, Draft)
    if is_real and context.profile.approval == "always" and not context.person:
        raise Forbidden("This profile asks before moving a card, and nobody is there to ask.")
    # Only the final move has this call's key, or after a crash the call would count as done.
    interim = BoardNote(replace(context, call_id=""))
    board = await asyncio.to_thread(interim.read)
    found = find_card(board, card)
    if interim.is_abandoned(found):
        await interim.edit(f"Move abandoned cards to {BLOCKED}", lambda board: board)
    claimed_card = found.with_id(_new_id())
    with interim.lock_card(claimed_card.id):
        claim = await interim.edit(
            f"Move the card {claimed_card.id} to {DOING}",
            lambda board: _claim(interim, board, found.id or found.title, claimed_card.id),
        )
        if not claim.diff:
            return replace(claim, text=f"The card was not started. {claim.text}", is_error=True)
        try:
            await interim.call_hook("claimed", claimed_card)
            goal = unescape("\n".join([claimed_card.title, *claimed_card.details, "", INSTRUCTION]))
            report = await context.delegates.delegate(context, goal, None, False)
        except asyncio.CancelledError:
            await _record_interruption(context, claimed_card)
            raise
        except Exception as error:
            failure = f"The delegate failed: {error}"
            report = DelegateOutput(failure, is_error=True, report=failure)
        outcome = CardOutcome.of(report.report, report.transcript, report.is_error)
        recorded = await _record_outcome(BoardNote(context), claimed_card, outcome)
    return replace(
        report,
        text=f"{recorded.text}\n{report.text}",
        sources=(*claim.sources, *recorded.sources, *report.sources),
        diff=claim.diff + recorded.diff,
        is_error=outcome.stage != DONE,
    )


@dataclass(frozen=True)
class CardOutcome:
    """How a card's run ended: done or blocked, with the delegate's report and transcript."""

    stage: str
    reason: str = ""  # why it is blocked
    report: str = ""
    transcript: str = ""

    @classmethod
    def of(cls, report: str, transcript: str, has_failed: bool = False) -> "CardOutcome":
        report, transcript = report.strip(), paths.without_md(transcript)
        blocked = _BLOCKED_MARK.match(report)
        reason = report[blocked.end() if blocked else 0 :].partition("\n")[0]
        stage = BLOCKED if has_failed or blocked or not report else DONE
        return cls(stage, reason or "the delegate gave no reason", report, transcript)


class BoardNote:
    """The note that a profile's `board` property names, with the locks on its cards."""

    def __init__(self, context: ToolContext) -> None:
        self.context = context
        self.path = context.profile.board_path(context.vault)

    def read(self) -> Board:
        """The board as it is now. A missing or blank note is an empty board."""
        return self._board(self._note())

    async def edit(
        self,
        summary: str,
        change: Callable[[Board], Board],
        more: Callable[[], Sequence[Change]] = tuple,
    ) -> Output:
        """Commit `change` to the board, together with the other changes that `more` plans.

        If the note changes meanwhile, it is planned again, since a merge could put a card in two
        lanes.
        """
        async with self.context.state.by_toolset.setdefault("board", asyncio.Lock()):
            for _ in range(_ATTEMPTS - 1):
                with suppress(Conflict):
                    return await self._commit(summary, change, more)
            return await self._commit(summary, change, more)

    async def call_hook(self, event: str, card: Card, **more: str) -> None:
        context = self.context
        about = {"board": self.path, "assignee": context.profile.name, "run_id": context.turn.id}
        await context.hooks.call(f"kanban_task_{event}", task_id=card.id, **about, **more)

    async def call_ending_hook(self, card: Card, outcome: CardOutcome) -> None:
        if outcome.stage == DONE:
            await self.call_hook("completed", card, summary=outcome.report)
        else:
            await self.call_hook("blocked", card, reason=outcome.reason)

    def with_event(self, card: Card, event: str) -> Card:
        return card.with_line(f"→ {local_now(self.context.vault):%Y-%m-%d %H:%M} {event}")

    def with_start(self, card: Card) -> Card:
        return self.with_event(card, f"started on {one_line(self.context.config.device)}")

    @contextmanager
    def lock_card(self, id: str) -> Iterator[None]:
        """Lock a card while it is worked on. A crash releases the lock, and so can be detected."""
        folder = self.context.config.data_folder(self.context.vault.root)
        file = make_private_folder(folder / "cards") / f"{id[:100].lower()}.lock"
        with temporary_lock(file, UsageError("That card is being worked on. Wait for its result.")):
            yield

    def is_abandoned(self, card: Card) -> bool:
        """Whether this device started the card, and no process is working on it any more."""
        events = [line for line in card.details if line.startswith("→")]
        started = _STARTED.fullmatch(events[-1]) if events else None
        if card.lane != DOING or not card.id or not started:
            return False
        with suppress(UsageError), self.lock_card(card.id):
            return started[1] == one_line(self.context.config.device)
        return False

    def _note(self) -> Note | None:
        try:
            return self.context.vault.read(self.path)
        except NotFound:
            return None

    def _board(self, note: Note | None) -> Board:
        return Board(note) if note and note.text.strip() else Board.new(self.path)

    def plan(
        self,
        summary: str,
        change: Callable[[Board], Board],
        more: Callable[[], Sequence[Change]] = tuple,
    ) -> tuple[Plan, list[Card]]:
        """The plan for an `edit`, and the abandoned cards that it also moves to Blocked."""
        others, note, abandoned = tuple(more()), self._note(), []
        board = old = self._board(note)
        while card := next(filter(self.is_abandoned, board.cards), None):
            abandoned.append(card)
            board = board.move(card, self.with_event(card, f"blocked: {ABANDONED}"), BLOCKED)
        after = checks.encode(self.path, old.note.bom + change(board).note.text)
        if after == old.note.encode():
            return Plan(summary, others), []
        path = self.path if note else checks.new_path(self.context.vault, self.path)
        before = note.encode() if note else None
        return Plan(summary, (*others, Change(path, before, after, exact=bool(note)))), abandoned

    async def _commit(
        self, summary: str, change: Callable[[Board], Board], more: Callable[[], Sequence[Change]]
    ) -> Output:
        plan, abandoned = await asyncio.to_thread(self.plan, summary, change, more)
        output = await commit(self.context, plan)
        for card in abandoned if output.diff else ():
            await self.call_hook("blocked", card, reason=ABANDONED)
        return output


async def _give(note: BoardNote, summary: str, change: Callable[[Board], Board]) -> Output:
    output = await note.edit(summary, change)
    if not output.diff or isinstance(note.context.vault, Draft):
        return output
    notice = await asyncio.to_thread(_why_it_waits, note.context)
    return replace(output, text=f"{output.text} {_IN_BACKGROUND} {notice}".strip(), notice=notice)


def _why_it_waits(context: ToolContext) -> str:
    """What must run for a card to be worked; empty if that is running."""
    if not context.profile.in_vault:
        return "The card waits until you run `vaultos init`, and then `vaultos serve`."
    if home := other_home(context.vault, context.config.device):
        return f"The card is worked only while `vaultos serve` runs on '{home}', your home_device."
    if PidFile(context.config, context.vault.root).find_running():
        return ""
    return "The card waits until you start `vaultos serve`."


def _moved_for_agent(note: BoardNote, board: Board, name: str) -> Board:
    card = find_card(board, name)
    if card.lane != FOR_AGENT:  # one that is there may have been left alone, as an old one is
        _check_workable(card)
    return board.move(card, note.with_event(card, GIVEN), FOR_AGENT)


def _claim(note: BoardNote, board: Board, name: str, id: str) -> Board:
    _check_workable(card := find_card(board, unescape(name)))
    return board.move(card, note.with_start(card.with_id(id)), DOING)


def _check_workable(card: Card) -> None:
    if card.lane not in (TO_DO, BLOCKED):
        raise UsageError(f"That card is in {card.lane}. Only {TO_DO} and {BLOCKED} are worked.")


def outcome_edits(
    note: BoardNote, card: Card, outcome: CardOutcome
) -> tuple[str, Callable[[Board], Board], Callable[[], Sequence[Change]]]:
    """The arguments of the `edit` that saves a card's report, and links it from the moved card."""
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
        return [Change(result, None, checks.encode(result, escape_link_bars(redact(text))))]

    def move(board: Board) -> Board:
        now = next((each for each in board.cards if each.id == card.id), None)
        if not now:
            return board
        reason = one_line(re.sub(r"[\[\]`]", "", redact(outcome.reason))[:200])
        links = {"result": paths.without_md(result), "transcript": outcome.transcript}
        event = ["done" if outcome.stage == DONE else f"blocked: {reason}"]
        event += [f"[[{path}|{name}]]" for name, path in links.items() if path]
        updated = note.with_event(now, " · ".join(event))
        if now.lane != DOING or now.is_ticked:  # the person has moved or ticked it meanwhile
            return board.change(now, updated)
        return board.move(
            now, updated.ticked() if outcome.stage == DONE else updated, outcome.stage
        )

    return f"Record the card {card.id} as {outcome.stage.lower()}", move, write_result


async def _record_outcome(note: BoardNote, card: Card, outcome: CardOutcome) -> Output:
    try:
        output = await note.edit(*outcome_edits(note, card, outcome))
    except VaultosError as error:  # the report must still reach the model
        output = Output(f"The board could not be updated: {error}")
    await note.call_ending_hook(card, outcome)
    return output


async def _record_interruption(context: ToolContext, card: Card) -> None:
    """Mark a cancelled card as blocked.

    The turn does not wait for the calls that it cancels, so closing the conversation waits for
    this.
    """
    note = BoardNote(replace(context, call_id="", person=None))
    task = asyncio.create_task(
        _record_outcome(note, card, CardOutcome(BLOCKED, "it was interrupted"))
    )
    context.state.cleanup.push_async_callback(asyncio.wait, [task])
    await asyncio.shield(task)


def _result_path(note: BoardNote, card: Card) -> str:
    """A free path for a card's result: beside the board if allowed, else in the profile."""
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
    """The one card with this id or title, or whose title holds these words."""
    wanted = paths.fold(" ".join(name.split()).removeprefix("^"))
    titles = {card: paths.fold(" ".join(unescape(card.title).split())) for card in board.cards}
    found = [card for card in titles if wanted and wanted == card.id.lower()]
    found = found or [card for card, title in titles.items() if wanted == title]
    found = found or [card for card, title in titles.items() if wanted and wanted in title]
    if len(found) != 1:
        problem = "Several cards match" if found else "No card matches"
        raise UsageError(f"{problem} '{name[:80]}'. Use list_cards, then give an id or a title.")
    return found[0]


def one_line(text: str) -> str:
    """The text on one line, escaped so that it starts no lane, card or comment."""
    return prose(" ".join(text.split())).replace("%%", "&#37;&#37;")
