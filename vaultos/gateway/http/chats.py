"""Gives each Chat Completions request the session of the conversation that it goes on with."""

import asyncio
from contextlib import ExitStack
from dataclasses import dataclass

from vaultos.gateway.http.histories import Trail
from vaultos.gateway.http.reply import Reply
from vaultos.gateway.http.request import Asking, digest
from vaultos.gateway.http.settings import Key
from vaultos.gateway.http.turn import Turn, earlier_of
from vaultos.gateway.hub import Hub
from vaultos.runtime.agent import Agent
from vaultos.runtime.answer import Answer
from vaultos.runtime.commands.table import COMMANDS
from vaultos.runtime.session.pool import SessionPool
from vaultos.runtime.session.session import Session
from vaultos.threads import uninterrupted

# The others change the conversation or who answers, which is the client's business here.
_COMMANDS = ("help", "usage", "context", "compact", "skills", "undo")


@dataclass(frozen=True)
class _Open:
    agent: Agent
    session: Session


class Chats:
    """The conversations of one HTTP gateway."""

    def __init__(self, hub: Hub, door: str) -> None:
        self._hub, self._door = hub, door
        self._trail = Trail(hub.store)
        self._busy: set[str] = set()  # transcripts in which a turn runs
        self.pool: SessionPool[str, _Open] = SessionPool()  # the others, by transcript

    async def answer(self, asking: Asking, key: Key, profile: str, reply: Reply) -> Answer:
        """Cancel it to stop the turn."""
        owner = digest(self._door, key.name, profile, asking.user, asking.chat_id)
        question, system = asking.exchanges[-1].question, digest(asking.system, asking.greeting)
        # Nothing is awaited between the match and the claim, so no two turns get one transcript.
        match = self._trail.match(
            owner, earlier_of(asking), question, system, self._busy, bool(asking.chat_id)
        )
        transcript = match.latest.session if match.latest else ""
        if match.point != match.latest:  # its record of what was read covers turns taken back
            self.pool.retire(transcript)
        with ExitStack() as ending:
            self._claim(transcript, ending)
            opened = (transcript and self.pool.take(transcript)) or await self._open(profile)
            agent, session = opened.agent, opened.session
            ending.callback(lambda: self.pool.add(agent.session, opened))
            # An undo has the owner's reach.
            offered = set(_COMMANDS) - ({"undo"} if key.listed is not None else set())
            session.commands = {each.name: each for each in COMMANDS if each.name in offered}
            turn = Turn(self._hub, agent, asking, match, reply)
            await turn.take_place()
            if agent.session != transcript:
                self._claim(agent.session, ending)
            try:
                return await turn.run(session)
            finally:
                session.stop()  # delegates, whose reports nobody would hear
                if point := await uninterrupted(turn.point, system):
                    self._trail.add(owner, question, point)

    async def _open(self, profile: str) -> _Open:
        agent = await asyncio.to_thread(self._hub.agent, profile, self._door)
        return _Open(agent, Session(agent))

    def _claim(self, transcript: str, ending: ExitStack) -> None:
        self._busy.add(transcript)
        ending.callback(self._busy.discard, transcript)
