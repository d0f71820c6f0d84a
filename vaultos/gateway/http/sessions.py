"""Finds or opens the Session of the conversation that a Chat Completions request continues."""

import asyncio
from contextlib import ExitStack
from dataclasses import dataclass

from vaultos.gateway.http.histories import Histories
from vaultos.gateway.http.limits import KeyLimits
from vaultos.gateway.http.reply import Reply
from vaultos.gateway.http.request import ChatRequest, digest
from vaultos.gateway.http.settings import Key
from vaultos.gateway.http.turn import CompletionTurn, past_exchanges
from vaultos.gateway.services import Services
from vaultos.runtime.agent import Agent
from vaultos.runtime.answer import Answer
from vaultos.runtime.commands.table import COMMANDS, Table
from vaultos.runtime.session.pool import SessionPool
from vaultos.runtime.session.session import Session
from vaultos.threads import uninterrupted


@dataclass(frozen=True)
class _Conversation:
    """An open Session and its agent."""

    agent: Agent
    session: Session


class ChatSessions:
    """The Chat Completions conversations of one HTTP gateway."""

    def __init__(self, services: Services, door: str) -> None:
        self._services, self._door = services, door
        self._histories = Histories(services.store)
        self._busy: set[str] = set()  # transcripts in which a turn runs
        self.pool: SessionPool[str, _Conversation] = SessionPool()  # the idle ones, by transcript

    async def answer(
        self, chat_request: ChatRequest, key: Key, profile: str, reply: Reply
    ) -> Answer:
        """Run a request's turn, and record where it ended. Cancel this to stop the turn."""
        owner = digest(self._door, key.name, profile, chat_request.user, chat_request.chat_id)
        question_digest = chat_request.exchanges[-1].question_digest
        system = digest(chat_request.system, chat_request.greeting)
        # Nothing is awaited between the match and the claim, so no two turns get one transcript.
        match = self._histories.match(
            owner,
            past_exchanges(chat_request),
            question_digest,
            system,
            self._busy,
            bool(chat_request.chat_id),
        )
        transcript = match.latest.session if match.latest else ""
        # The open agent still counts what it read in rewound turns.
        if match.record != match.latest:
            self.pool.retire(transcript)
        with ExitStack() as cleanup:
            self._claim(transcript, cleanup)
            conversation = (transcript and self.pool.take(transcript)) or await self._open(profile)
            agent, session = conversation.agent, conversation.session
            cleanup.callback(lambda: self.pool.add(agent.session, conversation))
            session.commands = _commands_for(key)
            agent.objection = KeyLimits(self._services, key).objection
            turn = CompletionTurn(self._services, agent, chat_request, match, reply)
            await turn.prepare()
            if agent.session != transcript:
                self._claim(agent.session, cleanup)
            try:
                return await turn.run(session)
            finally:
                session.stop()  # ends any delegates, whose reports nobody would receive
                if record := await uninterrupted(turn.make_record, system):
                    self._histories.add(owner, question_digest, record)

    async def _open(self, profile: str) -> _Conversation:
        agent = await asyncio.to_thread(self._services.agent, profile, self._door)
        return _Conversation(agent, Session(agent))

    def _claim(self, transcript: str, cleanup: ExitStack) -> None:
        self._busy.add(transcript)
        cleanup.callback(self._busy.discard, transcript)


def _commands_for(key: Key) -> Table:
    is_owner = key.allowed_profiles is None
    offered = (each for each in COMMANDS if is_owner or not each.owner_only)
    return {each.name: each for each in offered if not each.manages_session}
