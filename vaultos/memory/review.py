"""The backlog and the tools of the review, which reads finished turns for facts and skills."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from time import time

from vaultos.agent import history, tokens
from vaultos.agent.compaction import as_text
from vaultos.agent.messages import AssistantMessage, Json, Message, Prefix, ToolResult, UserMessage
from vaultos.agent.transcript.store import MAX_BYTES, Transcripts
from vaultos.errors import EditRefused, VaultosError
from vaultos.memory.forgetting import ForgottenFacts
from vaultos.memory.ledger import Ledger, list_in, rows
from vaultos.memory.provenance import read_if_searchable, split_turns, turn_id
from vaultos.memory.tools import remember
from vaultos.memory.withholding import HistoryFilter
from vaultos.memory.words import key_stems
from vaultos.skills.authoring import plan_skill
from vaultos.skills.catalog import Catalog
from vaultos.tools import read_tracking
from vaultos.tools.approval.gate import commit
from vaultos.tools.notes.read import read_note
from vaultos.tools.tool import Output, ToolContext, Toolset, tool
from vaultos.vault import edits
from vaultos.vault.edits.plan import Plan
from vaultos.vault.syntax import properties
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

_OTHER_DEVICE_SECONDS = 24 * 3600  # by then, sync has brought that device's own ledger


@dataclass(frozen=True)
class UnreviewedTurn:
    """A turn that the review has yet to read."""

    id: str
    session: str
    asked: str  # what the person said
    text: str  # all that was said, without tool output or recall
    outside: bool  # its conversation has read outside text


class Backlog:
    """The turns of a profile that are due for review, as the ledger records them."""

    def __init__(self, context: ToolContext) -> None:
        self._context = context
        self._ledger = Ledger(context.vault, context.config, context.profile, "Turns")

    def add(self, messages: Sequence[Message]) -> bool:
        """Record the turns among these messages as due. False means that none was answered."""
        turns = (turn for turn in split_turns(messages) if isinstance(turn[0], UserMessage))
        ids = [turn_id(turn) for turn in turns if turn[0].text and turn_id(turn)]
        where = {"session": self._context.turn.session, "device": self._context.config.device}
        self._ledger.add(*({"kind": "due", "turn": id, **where, "at": int(time())} for id in ids))
        return bool(ids)

    def due(self) -> dict[str, str]:
        """The transcript's path for the id of each due turn, oldest first."""
        version = self._ledger.version()
        read = {id for row in rows(version, "read") for id in list_in(row, "turns")}
        due = (row for row in rows(version, "due") if str(row.get("turn")) not in read)
        return {str(row.get("turn")): str(row.get("session")) for row in filter(self._is_ours, due)}

    def next_batch(self, room: int) -> list[UnreviewedTurn]:
        """The oldest due turns that fit in `room` tokens.

        Turns that are gone, taken back or private are marked as read without being returned.
        """
        due, batch, left = self.due(), list[UnreviewedTurn](), room
        for session in dict.fromkeys(due.values()):
            ids = {id for id, path in due.items() if path == session}
            turns = list(self._turns_in(session, ids, room))
            self._record_read(sorted(ids - {turn.id for turn in turns}))
            for turn in turns:
                if (left := left - tokens.count(turn.text)) < 0 and batch:
                    return batch
                batch.append(turn)
        return batch

    def mark_read(self, batch: Sequence[UnreviewedTurn]) -> None:
        self._record_read([turn.id for turn in batch])

    @contextmanager
    def lock(self) -> Iterator[bool]:
        """Take the profile's review lock. It yields False if another process holds it."""
        from filelock import FileLock, Timeout

        folder = self._context.config.data_folder(self._context.vault.root)
        lock = FileLock(folder / f"review {self._context.profile.name}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def _record_read(self, ids: list[str]) -> None:
        if ids:
            self._ledger.add({"kind": "read", "turns": ids})

    def _is_ours(self, row: Json) -> bool:
        """Whether this device reviews the turn: its own at once, another's after a day."""
        is_old = not isinstance(at := row.get("at"), int) or time() - at > _OTHER_DEVICE_SECONDS
        return is_old or row.get("device") == self._context.config.device

    def _current_path(self, session: str, ids: set[str]) -> str:
        """Where the transcript is now. One that was moved is found by its turns' ids."""
        home = Vault(self._context.vault.root)
        if not home.can_read(session):
            for path in Transcripts(home, self._context.profile.name, "").paths():
                with suppress(VaultosError):
                    data = home.read_bytes(path, MAX_BYTES)
                    if any(id.encode() in data for id in ids):
                        return path
        return session

    def _turns_in(self, session: str, ids: set[str], room: int) -> Iterator[UnreviewedTurn]:
        context, entries = (
            self._context,
            read_if_searchable(self._context.vault, self._current_path(session, ids)),
        )
        outside = replace(context, history=entries, parent=None).has_read_outside_text
        entries = HistoryFilter(context.vault, context.config, context.profile).withheld(entries)
        messages = [
            entry for entry in history.without_rewound(entries) if not isinstance(entry, Prefix)
        ]
        for turn in split_turns(messages):
            if turn_id(turn) in ids and isinstance(asked := turn[0], UserMessage):
                spoken = (m for m in turn if not isinstance(m, ToolResult))
                said = as_text(
                    [UserMessage(m.text) if isinstance(m, UserMessage) else m for m in spoken]
                )
                text = tokens.clip_middle(context.config.redact(f"{asked.at}\n{said}"), room)
                yield UnreviewedTurn(
                    turn_id(turn), session, context.config.redact(asked.text), text, outside
                )


def review_toolset(batch: Sequence[UnreviewedTurn], allowed: Collection[str]) -> Toolset:
    """The review's tools: it can remember a fact, read a skill, and propose one.

    `allowed` names the profile's toolsets, so that the review can do nothing that a turn could not.
    """

    def is_known(context: ToolContext, fact: str, replaces: bool) -> bool:
        forgetting = ForgottenFacts(context.vault, context.config, context.profile)
        # A saved fact may be given again, to supersede an older one that it contradicts.
        return not (replaces and forgetting.is_remembered(fact)) and forgetting.was_saved(fact)

    async def remember_from_batch(context: ToolContext, arguments: Json) -> Output:
        fact = str(arguments.get("fact", ""))
        if await asyncio.to_thread(is_known, context, fact, bool(arguments.get("replaces"))):
            return Output("That was saved before, or the person has deleted it. Leave it.")
        return await remember.run(_context_for_fact(context, batch, fact), arguments)

    tools = [replace(remember, run=remember_from_batch)]
    tools += [read_note, propose_skill] if {"read", "learn"} <= set(allowed) else []
    return Toolset("review", "", tools)


@tool()
async def propose_skill(context: ToolContext, name: str, description: str, body: str) -> Output:
    """Propose a skill, or a better version of the one with this name. name: like weekly-review.
    description: what it does and when to use it. body: all of its steps, in Markdown."""
    return await commit(
        context, await asyncio.to_thread(_plan_proposal, context, name, description, body)
    )


def _plan_proposal(context: ToolContext, name: str, description: str, body: str) -> Plan:
    skill = Catalog(context.vault, context.profile.name).get(name)
    if not skill or not description.strip() or not body.strip():
        return plan_skill(context.vault, context.profile.name, name, description, body)
    note, description, body = skill.note, " ".join(description.split()), f"{body.strip()}\n"
    if not read_tracking.has_seen_all(context, note):
        raise EditRefused(f"That skill exists. Read all of {note.path}, and keep what is good.")
    head = Note(note.path, properties.with_property(note, "description", description))
    text = head.text[: head.front_matter.body_start] + body
    return edits.rewrite(context.vault, note.path, text, note.encode())


def _context_for_fact(
    context: ToolContext, batch: Sequence[UnreviewedTurn], fact: str
) -> ToolContext:
    """A context that credits the fact to the turn which shares most words with it."""
    wanted = key_stems(fact)
    turn = max(
        batch, key=lambda t: len(wanted & key_stems(t.asked)) * 2 + len(wanted & key_stems(t.text))
    )
    outside = ToolResult("", "", "", outside=any(each.outside for each in batch))
    parent = replace(context, history=[AssistantMessage((), digest=turn.id), outside], call_id="")
    return replace(context, parent=parent, turn=replace(context.turn, session=turn.session))
