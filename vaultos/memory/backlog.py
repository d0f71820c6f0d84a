"""The turns that the review has yet to read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from time import time

from vaultos.agent import history, tokens
from vaultos.agent.compaction import as_text
from vaultos.agent.messages import Json, Message, Prefix, ToolResult, UserMessage
from vaultos.agent.transcript.store import MAX_BYTES, Sessions
from vaultos.errors import VaultosError
from vaultos.memory.ledger import Ledger, rows, texts
from vaultos.memory.turns import read_own, split_turns, turn_id
from vaultos.memory.withholding import Withholding
from vaultos.tools.context import ToolContext
from vaultos.vault.vault import Vault

_ANOTHER_DEVICES_SECONDS = 24 * 3600  # by then, sync has brought word of what it read itself


@dataclass(frozen=True)
class Unread:
    id: str
    session: str
    asked: str  # what the person said
    text: str  # all that was said, without tool output or recall
    outside: bool  # its conversation has read outside text


class Backlog:
    def __init__(self, context: ToolContext) -> None:
        self._context = context
        self._ledger = Ledger(context.vault, context.config, context.profile, "Turns")

    def add(self, messages: Sequence[Message]) -> bool:
        """Note the turns among these messages as due. False if none was answered."""
        turns = (turn for turn in split_turns(messages) if isinstance(turn[0], UserMessage))
        ids = [turn_id(turn) for turn in turns if turn[0].text and turn_id(turn)]
        where = {"session": self._context.turn.session, "device": self._context.config.device}
        self._ledger.add(*({"kind": "due", "turn": id, **where, "at": int(time())} for id in ids))
        return bool(ids)

    def due(self) -> dict[str, str]:
        """Each turn's id and transcript, oldest first."""
        version = self._ledger.version()
        read = {id for row in rows(version, "read") for id in texts(row, "turns")}
        due = (row for row in rows(version, "due") if str(row.get("turn")) not in read)
        return {str(row.get("turn")): str(row.get("session")) for row in filter(self._is_ours, due)}

    def next_batch(self, room: int) -> list[Unread]:
        """As many as fit. Turns that are gone, taken back or private are struck off unread."""
        due, batch, left = self.due(), list[Unread](), room
        for session in dict.fromkeys(due.values()):
            ids = {id for id, path in due.items() if path == session}
            turns = list(self._turns_in(session, ids, room))
            self._strike(sorted(ids - {turn.id for turn in turns}))
            for turn in turns:
                if (left := left - tokens.count(turn.text)) < 0 and batch:
                    return batch
                batch.append(turn)
        return batch

    def mark_read(self, batch: Sequence[Unread]) -> None:
        self._strike([turn.id for turn in batch])

    @contextmanager
    def alone(self) -> Iterator[bool]:
        """False if another process is reviewing this profile."""
        from filelock import FileLock, Timeout

        folder = self._context.config.data_folder(self._context.vault.root)
        lock = FileLock(folder / f"review {self._context.profile.name}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def _strike(self, ids: list[str]) -> None:
        if ids:
            self._ledger.add({"kind": "read", "turns": ids})

    def _is_ours(self, row: Json) -> bool:
        is_old = not isinstance(at := row.get("at"), int) or time() - at > _ANOTHER_DEVICES_SECONDS
        return is_old or row.get("device") == self._context.config.device

    def _now_at(self, session: str, ids: set[str]) -> str:
        """A transcript that was moved is known by its turns."""
        home = Vault(self._context.vault.root)
        if not home.can_read(session):
            for path in Sessions(home, self._context.profile.name, "").paths():
                with suppress(VaultosError):
                    data = home.read_bytes(path, MAX_BYTES)
                    if any(id.encode() in data for id in ids):
                        return path
        return session

    def _turns_in(self, session: str, ids: set[str], room: int) -> Iterator[Unread]:
        context, entries = self._context, read_own(self._context.vault, self._now_at(session, ids))
        outside = replace(context, history=entries, parent=None).has_read_outside_text
        entries = Withholding(context.vault, context.config, context.profile).withheld(entries)
        messages = [entry for entry in history.standing(entries) if not isinstance(entry, Prefix)]
        for turn in split_turns(messages):
            if turn_id(turn) in ids and isinstance(asked := turn[0], UserMessage):
                spoken = (m for m in turn if not isinstance(m, ToolResult))
                said = as_text(
                    [UserMessage(m.text) if isinstance(m, UserMessage) else m for m in spoken]
                )
                text = tokens.clip(context.config.redact(f"{asked.at}\n{said}"), room)
                yield Unread(
                    turn_id(turn), session, context.config.redact(asked.text), text, outside
                )
