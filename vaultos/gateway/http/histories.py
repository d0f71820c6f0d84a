"""Which transcript a client's history belongs to.

Clients name no conversation: they send all of it again. So each turn leaves a Point, which holds
digests of the conversation as the client will send it next, and a request is matched to those.
"""

import json
import time
from collections.abc import Container, Sequence
from dataclasses import asdict, dataclass

from vaultos.gateway.http.request import Exchange, squeezed
from vaultos.runtime.store import Store

KEEP_SECONDS = 365 * 24 * 3600
OPENING = 60  # characters

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS http_points (seq INTEGER PRIMARY KEY AUTOINCREMENT, "
    "owner TEXT, question TEXT, session TEXT, time REAL, point TEXT)",
    "CREATE INDEX IF NOT EXISTS http_questions ON http_points (owner, question)",
    "CREATE INDEX IF NOT EXISTS http_sessions ON http_points (session)",
)


@dataclass(frozen=True)
class Point:
    """The end of a turn."""

    session: str
    steps: list[str]  # each exchange's `step`, from the conversation's start
    system: str  # a digest of the client's system message
    mark: str  # a digest of the turn's message, as the transcript has it
    number: int  # how many of the person's messages the transcript has before that one
    changed: bool  # the turn changed notes
    opening: str | None = None  # of a reply that was cut off, of which the client may have less


@dataclass(frozen=True)
class Match:
    point: Point | None = None  # the furthest that the client's history reaches
    known: int = 0  # how many of the client's exchanges lead up to it
    latest: Point | None = None  # if its transcript may be used: take back from here to `point`


class Trail:
    def __init__(self, store: Store) -> None:
        self._store = store
        for statement in _SCHEMA:
            store.run(statement)
        store.run("DELETE FROM http_points WHERE time < ?", time.time() - KEEP_SECONDS)

    def add(self, owner: str, question: str, point: Point) -> None:
        values = (owner, question, point.session, time.time(), json.dumps(asdict(point)))
        self._store.run("INSERT INTO http_points VALUES (NULL, ?, ?, ?, ?, ?)", *values)

    def match(
        self,
        owner: str,
        history: Sequence[Exchange],
        question: str,
        system: str,
        busy: Container[str],
        is_named: bool,
    ) -> Match:
        """`is_named` says that the owner is a single conversation, so that an edit is no fork."""

        def is_second_try(latest: Point, depth: int) -> bool:
            if len(latest.steps) != depth + 1 or not latest.steps[-1].startswith(question):
                return False
            # An opening that was answered may as well be that of a new conversation.
            return depth > 0 or (latest.opening is not None and latest.system == system)

        if not history:
            found = self._select("owner = ?", owner) if is_named else self._asked(owner, question)
            for point in found:
                if (is_named or is_second_try(point, 0)) and point == self._latest(point, busy):
                    return Match(latest=point)
            return Match()
        points = self._reached(owner, history, system, may_be_cut=True)
        pairs = [(point, latest) for point in points if (latest := self._latest(point, busy))]
        for point, latest in pairs:
            if point == latest:
                return Match(point, len(history), latest)
        for point, latest in pairs:
            depth = len(point.steps)
            is_after = len(latest.steps) > depth and latest.steps[: depth - 1] == point.steps[:-1]
            if is_after and (is_named or is_second_try(latest, depth)):
                return Match(point, len(history), latest)
        for known in range(len(history), 0, -1):
            if points := points or self._reached(owner, history[:known], system):
                return Match(points[0], known)
        return Match()

    def _reached(
        self, owner: str, history: Sequence[Exchange], system: str, may_be_cut: bool = False
    ) -> list[Point]:
        """The points at which this history ends, the latest first."""
        last, count = history[-1], len(history)
        points = self._asked(owner, last.question)
        before = [exchange.step for exchange in history[:-1]] if points else []
        points = [point for point in points if point.steps[-count:-1] == before]
        exact = [point for point in points if point.steps[-1] == last.step]
        start = squeezed(last.said)[:OPENING]
        points = exact + [
            p for p in points if p.opening is not None and p.opening.startswith(start)
        ]
        whole = [point for point in points if len(point.steps) == count]
        # Some clients send only the last messages. Those must fit one transcript alone.
        if not whole and may_be_cut and count > 1 and len({p.session for p in points}) == 1:
            return points
        return [point for point in whole if point.system == system] or whole

    def _asked(self, owner: str, question: str) -> list[Point]:
        return self._select("owner = ? AND question = ?", owner, question)

    def _latest(self, point: Point, busy: Container[str]) -> Point | None:
        """Of that point's transcript, unless a turn is running in it."""
        is_free = point.session not in busy
        return self._select("session = ?", point.session, most=1)[0] if is_free else None

    def _select(self, where: str, *values: str, most: int = 1000) -> list[Point]:
        sql = f"SELECT point FROM http_points WHERE {where} ORDER BY seq DESC LIMIT {most}"
        return [Point(**json.loads(row["point"])) for row in self._store.run(sql, *values)]
