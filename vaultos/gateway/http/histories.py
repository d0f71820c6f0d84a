"""Finds the transcript that a client's history belongs to.

Chat Completions clients do not name a conversation: they send all of it again. So each turn leaves
a TurnRecord, which holds digests of the conversation as the client will send it next, and each
request is matched against those records.
"""

import json
import time
from collections.abc import Container, Sequence
from dataclasses import asdict, dataclass

from vaultos.gateway.http.request import Exchange, collapse_spaces
from vaultos.runtime.store import Store

KEEP_SECONDS = 365 * 24 * 3600
OPENING_LENGTH = 60  # characters

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS http_points (seq INTEGER PRIMARY KEY AUTOINCREMENT, "
    "owner TEXT, question TEXT, session TEXT, time REAL, point TEXT)",
    "CREATE INDEX IF NOT EXISTS http_questions ON http_points (owner, question)",
    "CREATE INDEX IF NOT EXISTS http_sessions ON http_points (session)",
)


@dataclass(frozen=True)
class TurnRecord:
    """How a conversation stood at the end of a turn. The field names are stored."""

    session: str  # the transcript's path
    steps: list[str]  # each exchange's `step`, from the conversation's start
    system: str  # a digest of the client's system message
    mark: str  # a digest of the turn's message, as the transcript has it
    number: int  # how many of the person's messages the transcript has before that one
    changed: bool  # the turn changed notes
    opening: str | None = None  # the start of a reply that was cut off; the client may have less


@dataclass(frozen=True)
class Match:
    """Where a client's history ends among the recorded turns."""

    record: TurnRecord | None = None  # the last turn that the client's history includes
    known: int = 0  # how many of the client's exchanges lead up to it
    # The last turn of a transcript that can be rewound to `record`.
    latest: TurnRecord | None = None


class Histories:
    """The stored TurnRecords.

    Their `owner` is a digest of the gateway, key, profile, user and, if the client names one, the
    conversation.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        for statement in _SCHEMA:
            store.run(statement)
        store.run("DELETE FROM http_points WHERE time < ?", time.time() - KEEP_SECONDS)

    def add(self, owner: str, question_digest: str, record: TurnRecord) -> None:
        values = (owner, question_digest, record.session, time.time(), json.dumps(asdict(record)))
        self._store.run("INSERT INTO http_points VALUES (NULL, ?, ?, ?, ?, ?)", *values)

    def match(
        self,
        owner: str,
        history: Sequence[Exchange],
        question_digest: str,
        system: str,
        busy: Container[str],
        is_named: bool,
    ) -> Match:
        """Find the turn that this history continues, and whether its transcript can be reused.

        With `is_named` the owner is a single conversation, so an edited message rewinds it and does
        not start a branch.
        """

        def is_retry(latest: TurnRecord, depth: int) -> bool:
            if len(latest.steps) != depth + 1 or not latest.steps[-1].startswith(question_digest):
                return False
            # A first message that got a whole answer may just as well start a new conversation.
            return depth > 0 or (latest.opening is not None and latest.system == system)

        if not history:
            found = (
                self._select("owner = ?", owner)
                if is_named
                else self._with_question(owner, question_digest)
            )
            for record in found:
                if (is_named or is_retry(record, 0)) and record == self._latest(record, busy):
                    return Match(latest=record)
            return Match()
        records = self._ending_at(owner, history, system, may_be_truncated=True)
        pairs = [(record, latest) for record in records if (latest := self._latest(record, busy))]
        for record, latest in pairs:
            if record == latest:
                return Match(record, len(history), latest)
        for record, latest in pairs:
            depth = len(record.steps)
            is_after = len(latest.steps) > depth and latest.steps[: depth - 1] == record.steps[:-1]
            if is_after and (is_named or is_retry(latest, depth)):
                return Match(record, len(history), latest)
        for known in range(len(history), 0, -1):
            if records := records or self._ending_at(owner, history[:known], system):
                return Match(records[0], known)
        return Match()

    def _ending_at(
        self, owner: str, history: Sequence[Exchange], system: str, may_be_truncated: bool = False
    ) -> list[TurnRecord]:
        """Return the records at which this history ends, the latest first."""
        last, count = history[-1], len(history)
        records = self._with_question(owner, last.question_digest)
        before = [exchange.step for exchange in history[:-1]] if records else []
        records = [record for record in records if record.steps[-count:-1] == before]
        exact = [record for record in records if record.steps[-1] == last.step]
        start = collapse_spaces(last.reply_text)[:OPENING_LENGTH]
        records = exact + [
            p for p in records if p.opening is not None and p.opening.startswith(start)
        ]
        whole = [record for record in records if len(record.steps) == count]
        # Some clients send only the last messages. Those must fit one transcript alone.
        if not whole and may_be_truncated and count > 1 and len({p.session for p in records}) == 1:
            return records
        return [record for record in whole if record.system == system] or whole

    def _with_question(self, owner: str, question_digest: str) -> list[TurnRecord]:
        return self._select("owner = ? AND question = ?", owner, question_digest)

    def _latest(self, record: TurnRecord, busy: Container[str]) -> TurnRecord | None:
        """Return the last record of that record's transcript, or None if a turn runs in it."""
        is_free = record.session not in busy
        return self._select("session = ?", record.session, limit=1)[0] if is_free else None

    def _select(self, where: str, *values: str, limit: int = 1000) -> list[TurnRecord]:
        sql = f"SELECT point FROM http_points WHERE {where} ORDER BY seq DESC LIMIT {limit}"
        return [TurnRecord(**json.loads(row["point"])) for row in self._store.run(sql, *values)]
