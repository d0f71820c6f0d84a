"""Cards that are given to the agent. Each is run as a job would be, and its board shows how."""

import hashlib
import logging
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Literal

from vaultos.agent.transcript.markup import unescape
from vaultos.errors import Conflict, DiskFault, NotFound, VaultosError
from vaultos.jobs.job import OWNER, Job
from vaultos.jobs.progress import GivenCard
from vaultos.jobs.runs import cards_job
from vaultos.jobs.services import Services
from vaultos.profiles.profile import COMMENT, load_profile
from vaultos.runtime.store import State
from vaultos.tools.notes.board import GIVEN, BoardNote, CardOutcome, one_line, outcome_edits
from vaultos.tools.tool import ToolContext
from vaultos.vault import icloud
from vaultos.vault.edits.plan import Plan
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.mount import is_missing
from vaultos.vault.settings import local_zone
from vaultos.vault.syntax.active_content import sanitize
from vaultos.vault.syntax.kanban import DOING, FOR_AGENT, Board, Card

log = logging.getLogger(__name__)

TIME_LIMIT = timedelta(hours=1)  # of work without a pause
WITHDRAWN = "It was moved, ticked or deleted. Part of its work may be done."

# The owner has withdrawn a card by taking it back. A missing or blank board may return.
CardStatus = Literal["assigned", "withdrawn", "no board"]

_MAX_TITLE_LENGTH = 80
_STARTED = "started in the background on"
_UNDER_WAY = re.compile(rf"→ [\d: -]+ (?:{_STARTED}|waits)\b")


def open_board(services: Services, profile_name: str) -> BoardNote:
    """Return a profile's board, under its scope. Raise NotFound if it has none."""
    vault, config = services.vault, services.config
    profile = load_profile(vault, config, profile_name)
    icloud.check_downloaded(vault, profile.board_path(vault))  # in scope, it would seem blank
    turn = Turn("Update the board", "job", profile.name)
    hooks = services.extensions.hooks
    return BoardNote(
        ToolContext(vault.scoped(profile.scope), config, profile, services.index, turn, hooks=hooks)
    )


def read_board(note: BoardNote) -> Board | None:
    """Return the board, or None if its note is missing or blank, as while sync replaces it."""
    try:
        found = note.context.vault.read(note.path)
    except NotFound:
        return None
    return Board(found) if found.text.strip() else None


def started_cards(services: Services, profile: str) -> State:
    """The ids of the cards that this device has started, by the digest of their lines as given."""
    return services.state(f"started-cards:{profile}")


def was_given_by_agent(card: Card) -> bool:
    return bool(card.details) and card.details[-1].endswith(GIVEN)


def seems_under_way(card: Card, device: str) -> bool:
    """Whether the card shows that this device is working it in the background, or waits."""
    events = [line for line in card.details if line.startswith("→")]
    starts = [line for line in events if _STARTED in line]
    is_own = bool(starts) and starts[-1].endswith(f"{_STARTED} {one_line(device)}")
    is_open = card.lane == DOING and not card.is_ticked
    return is_own and is_open and bool(_UNDER_WAY.match(events[-1]))


def digest_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


class CardRun:
    """The board's side of one card's run. Each step reads the board anew, and is safe to repeat."""

    def __init__(self, services: Services, profile: str, given: GivenCard) -> None:
        self._services, self._profile, self._given = services, profile, given
        self.card = Card(FOR_AGENT, given.lines).with_id(given.id)

    @property
    def title(self) -> str:
        """The start of the card's first line, as plain words."""
        words = re.sub(r"[\[\]`*]", "", unescape(COMMENT.sub("", self.card.title))).strip()
        return words[:_MAX_TITLE_LENGTH] + "…" * bool(words[_MAX_TITLE_LENGTH:])

    def as_job(self) -> Job:
        details = (line for line in self.card.details if not line.endswith(GIVEN))
        prompt = unescape(COMMENT.sub("", "\n".join([self.card.title, *details]))).strip()
        job = cards_job(self._profile)
        schedule = replace(job.schedule, zone=local_zone(self._services.vault))
        return replace(
            job, prompt=prompt, schedule=schedule, deliver=(OWNER,), time_limit=TIME_LIMIT
        )

    def board(self) -> BoardNote:
        return open_board(self._services, self._profile)

    def status(self) -> CardStatus:
        """What the board says of the card now. It stays assigned while the board is unreadable."""
        try:
            board = read_board(self.board())
        except NotFound:
            may_return = is_missing(self._services.root) or self._has_board_property()
            return "no board" if may_return else "withdrawn"
        except VaultosError:
            return "assigned"
        if board is None:
            return "no board"
        return "assigned" if self._in_doing(board) or self._as_given(board) else "withdrawn"

    def start(self) -> bool:
        """Move the card to Doing. Return False if it was there already."""
        note, device = self.board(), one_line(self._services.config.device)

        def move(board: Board) -> Board:
            if self._in_doing(board) or not (card := self._as_given(board)):
                return board
            event = f"{_STARTED} {device}"
            return board.move(card, note.with_event(card.with_id(self.card.id), event), DOING)

        summary = f"Move the card {self.card.id} to {DOING}"
        if has_moved := bool(_perform(note, lambda: note.plan(summary, move)[0]).changes):
            self.remember()
        return has_moved

    def remember(self) -> None:
        """Record that the card has been started, so that an older board cannot give it again."""
        started_cards(self._services, self._profile).set(digest_of(self._given.lines), self.card.id)

    def add_event(self, event: str, key: str) -> None:
        def plan(note: BoardNote) -> Plan:
            def change(board: Board) -> Board:
                card = next(filter(self._is_own, board.cards), None)
                return board.change(card, note.with_event(card, one_line(event))) if card else board

            return note.plan(f"Add a line to the card {self.card.id}", change)[0]

        self._record(plan, key)

    def finish(self, outcome: CardOutcome, key: str) -> None:
        """Save the report as a note, link it from the card, and move that to Done or Blocked."""
        # Nobody is asked about these edits, so they must hold nothing that loads or runs.
        report, reason = (sanitize(t, keeps_code=False) for t in (outcome.report, outcome.reason))
        outcome = replace(outcome, report=report, reason=reason)

        def plan(note: BoardNote) -> Plan:
            summary, move, write_result = outcome_edits(note, self.card, outcome)
            return note.plan(summary, move, write_result)[0]

        self._record(plan, key)

    def _record(self, planner: Callable[[BoardNote], Plan], key: str) -> None:
        try:
            self.start()  # a card that was left in its lane would be taken for a new one
            note = self.board()
            _perform(note, lambda: planner(note), key)
        except (Conflict, DiskFault, icloud.Evicted):
            raise  # these pass, and the scheduler tries again
        except VaultosError as error:
            log.warning("The board cannot show how the card %s went: %s", self.card.id, error)

    def _has_board_property(self) -> bool:
        """Whether the profile's SOUL.md still names a board."""
        try:
            profile = load_profile(self._services.vault, self._services.config, self._profile)
        except NotFound:
            return False
        return bool(profile.soul.texts("board"))

    def _in_doing(self, board: Board) -> Card | None:
        doing = (card for card in board.cards if card.lane == DOING and not card.is_ticked)
        return next(filter(self._is_own, doing), None)

    def _is_own(self, card: Card) -> bool:
        """Whether it is this run's card, and a new home device has not started it again."""
        return card.id == self.card.id and _starts_of(card) <= _starts_of(self.card) + 1

    def _as_given(self, board: Board) -> Card | None:
        """Return the card if it has not been moved yet, or an older copy of the board is back."""
        return next((card for card in board.given if card.lines == self._given.lines), None)


def _starts_of(card: Card) -> int:
    return sum(_STARTED in line for line in card.details)


def _perform(note: BoardNote, planner: Callable[[], Plan], key: str = "") -> Plan:
    context = note.context
    return Journal(context.vault, context.config).perform(planner, context.turn, key)
