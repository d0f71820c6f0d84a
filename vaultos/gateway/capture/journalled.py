"""Captures that only the undo history knows: those of the command line and of the agent's tool."""

import time
from collections.abc import Container, Iterator
from datetime import UTC, datetime

from vaultos.gateway.capture.entries import KEEP_SECONDS, Entry, Written
from vaultos.vault.edits.daily import CAPTURE
from vaultos.vault.edits.plan import Change, as_text
from vaultos.vault.journal import Journal
from vaultos.vault.journal.database import Step, Turn, open_ledger
from vaultos.vault.syntax.merge import with_newline
from vaultos.vault.syntax.note import Note


def recent(journal: Journal, known: Container[str]) -> Iterator[Entry]:
    """Those of the last week that stand, but for the turns in `known`."""
    since = time.time() - KEEP_SECONDS
    with open_ledger(journal.file) as ledger:
        for turn, at in ledger.turns():
            is_new = at > since and not (turn.origin == "capture" and turn.id in known)
            for step in ledger.steps(turn.id) if is_new else ():
                if step.state == "applied" and step.summary.startswith(CAPTURE):
                    yield from _entry(turn, step, ledger.changes(step.id))


def _entry(turn: Turn, step: Step, changes: list[Change]) -> Iterator[Entry]:
    path, key = step.summary.removeprefix(CAPTURE), f"journal:{turn.id}:{step.id}"
    for change in (each for each in changes if each.path == path):
        old, new = (_lines(data) for data in (change.before or change.base, change.after))
        same = next((at for at, line in enumerate(old) if new[at : at + 1] != [line]), len(old))
        start = next((at for at in range(same, len(new)) if new[at].startswith("- ")), None)
        if start is None:
            continue
        below = (at for at in range(start + 1, len(new)) if new[at] and new[at][0] != " ")
        item = "\n".join(new[start : next(below, len(new))]).rstrip()
        above = Note(path, "\n".join(new[:start])).headings
        heading = above[-1].text if above else ""
        written = Written(key, path, heading, True, item, [], new[:start].count(new[start]))
        sent = datetime.fromtimestamp(step.time, UTC).isoformat()
        yield Entry(key, turn.origin, "", "", sent, kept=step.time, written=written, turn=turn.id)


def _lines(data: bytes | None) -> list[str]:
    return with_newline(as_text(data or b"") or "", "\n").removeprefix("\ufeff").split("\n")
