"""Finds the cards that have been given to the agents, and claims them one by one."""

import logging
from contextlib import suppress
from datetime import datetime, timedelta

from vaultos.errors import ConfigError, VaultosError
from vaultos.jobs.cards import (
    CardRun,
    digest_of,
    open_board,
    read_board,
    seems_under_way,
    started_cards,
    was_given_by_agent,
)
from vaultos.jobs.claims import Claim, claim, unfinished_runs
from vaultos.jobs.delivery import report_failure
from vaultos.jobs.progress import GivenCard, Progress
from vaultos.jobs.runs import cards_job
from vaultos.jobs.services import Services
from vaultos.tools.notes.board import BoardNote
from vaultos.vault import paths
from vaultos.vault.syntax.kanban import DOING, FOR_AGENT, Board, Card

log = logging.getLogger(__name__)

QUIET_TIME = timedelta(seconds=10)  # to finish typing a card, or to take back a slip of the finger


class Boards:
    """Watches the lane `FOR_AGENT` of each profile's board. Only the home device uses it."""

    def __init__(self, services: Services) -> None:
        self._services = services
        # For each board, the digests of the cards that are left alone: those that were in its lane
        # when it was first seen, and those that came back after they were worked.
        self._old_cards = services.state("boards")
        self._seen: dict[str, dict[tuple[str, ...], datetime]] = {}  # by profile and card
        self._problems: dict[str, str] = {}
        self._stranded: set[str] = set()  # the keys of the notices that `_report_stranded` gave

    def claim_next(self, busy: set[str], now: datetime) -> list[Claim]:
        """Claim the top card of each board whose agent is free. `busy` holds running jobs."""
        notes, claims = list[BoardNote](), list[Claim]()
        for name in self._services.vault.souls():
            with suppress(VaultosError):  # it has no board, or a mistake that its jobs report
                notes.append(open_board(self._services, name))
        for note in notes:
            name = note.context.profile.name
            try:
                cards = self._ready_cards(note, now)
                if cards and sum(each.path == note.path for each in notes) > 1:
                    raise ConfigError("Several profiles name it as their board. Give each its own.")
                if cards and cards_job(name).path not in busy:
                    claims += filter(None, [self._claim_first(note, cards, now)])
                self._problems.pop(name, None)
            except (VaultosError, OSError) as error:
                if self._problems.get(name) != str(error):
                    self._problems[name] = str(error)
                    log.warning("The cards of %s wait: %s", note.path, error)
        return claims

    def _ready_cards(self, note: BoardNote, now: datetime) -> list[Card]:
        name = note.context.profile.name
        # Before the board is read, or a run that ends in between would seem to have left its card.
        runs = unfinished_runs(self._services)
        running = {run.progress.card.id for run in runs if run.progress.card}
        if board := read_board(note):
            self._set_aside_worked(note, board, running, now)
            self._report_stranded(name, board, running)
        cards = self._without_old(note, board)
        before = self._seen.get(name, {})
        seen = self._seen[name] = {c.lines: min(before.get(c.lines, now), now) for c in cards}
        return [c for c in cards if was_given_by_agent(c) or now - seen[c.lines] >= QUIET_TIME]

    def _set_aside_worked(
        self, note: BoardNote, board: Board, running: set[str], now: datetime
    ) -> None:
        """Count a card as old if sync or an undo has put it back as it was given, and say so.

        The worked card then leaves the board in the same change, unlike when the owner types the
        same words again. A card is forgotten only when the board holds it in neither form.
        """
        services, name, key = self._services, note.context.profile.name, paths.fold(note.path)
        started = started_cards(services, name)
        given = {digest_of(card.lines): card for card in board.given}
        for digest, id in started.all().items():
            card = given.get(digest)
            if id in running or any(each.id == id and each != card for each in board.cards):
                continue
            if not card:
                started.delete(digest)
            elif digest not in (old := self._old_cards.get(key, [])):
                title = CardRun(services, name, GivenCard(id, card.lines)).title
                text = (
                    f"The card '{title}' has been worked, and is back in '{FOR_AGENT}', as after "
                    "an undo or a sync conflict. I leave it alone. To start it again, edit it."
                )
                report_failure(services, cards_job(name), text, f"worked:{digest}:{now}")
                self._old_cards.set(key, [*old, digest])

    def _report_stranded(self, name: str, board: Board, running: set[str]) -> None:
        """Tell the owner, once, of each card that looks under way though its run is over."""
        services = self._services
        for card in board.cards:
            if card.id in running or not seems_under_way(card, services.config.device):
                continue
            if (key := f"stranded:{digest_of(card.lines)}") not in self._stranded:
                title = CardRun(services, name, GivenCard(card.id, card.lines)).title
                text = (
                    f"The card '{title}' is in '{DOING}' though its run has ended, as after an "
                    f"undo or a sync conflict. Move it on, or to '{FOR_AGENT}' to start it again."
                )
                report_failure(services, cards_job(name), text, key)
                self._stranded.add(key)

    def _without_old(self, note: BoardNote, board: Board | None) -> list[Card]:
        """Leave out the cards that were there before this device first looked, and say so once.

        A lane of that name may be older than its meaning.
        """
        cards = board.given if board else []
        key, digests = paths.fold(note.path), {digest_of(card.lines) for card in cards}
        present = [digest_of(card.lines) for card in cards if not was_given_by_agent(card)]
        if (old := self._old_cards.get(key)) is None and present:
            text = (
                f"I now work the cards that are put in the lane '{FOR_AGENT}' of {note.path}. "
                f"It already held {len(present)}, which I leave alone. To start one, edit it."
            )
            job = cards_job(note.context.profile.name)
            report_failure(self._services, job, text, f"old cards:{digest_of(key, present)}")
        if old is None:
            self._old_cards.set(key, old := present)
        # An empty lane may only mean that the note is being saved.
        elif (still := [d for d in old if d in digests]) != old and board and board.cards:
            self._old_cards.set(key, still)
        return [card for card in cards if digest_of(card.lines) not in old]

    def _claim_first(self, note: BoardNote, cards: list[Card], now: datetime) -> Claim | None:
        services, name = self._services, note.context.profile.name
        runs = [each for each in unfinished_runs(services) if each.job.profile == name]
        if any(run.progress.card and run.progress.waits_for == "budget" for run in runs):
            return None
        taken = [run.progress.card for run in runs if run.progress.card]
        saved = int(services.vault.locate(note.path).stat().st_mtime)
        for card in cards:
            if any(each.lines == card.lines or each.id == card.id for each in taken):
                continue
            # The same on each device that has this board, and another if the card is given again.
            key = digest_of(card.lines, saved)
            given = GivenCard(card.id or key[:6], card.lines)
            job = CardRun(services, name, given).as_job()
            progress, link = Progress(given, resumes=True), f"[[{paths.without_md(note.path)}]]"
            if job.prompt and (claimed := claim(services, job, now, "card", key, progress, link)):
                return claimed
        return None
