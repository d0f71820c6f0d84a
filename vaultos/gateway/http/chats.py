"""Runs each request as a turn of its own conversation, and keeps agents open between turns."""

import asyncio
import time
from contextlib import ExitStack

from vaultos.gateway.failures import close_or_warn
from vaultos.gateway.http.histories import Trail
from vaultos.gateway.http.reply import Reply
from vaultos.gateway.http.request import Asking, digest
from vaultos.gateway.http.turn import Turn, earlier_of
from vaultos.gateway.hub import Hub
from vaultos.runtime.agent import Agent
from vaultos.runtime.answer import Answer
from vaultos.runtime.review import Reviewer

IDLE_SECONDS = 600
_MOST_IDLE = 64


class Chats:
    def __init__(self, hub: Hub, door: str) -> None:
        self._hub, self._door = hub, door
        self._trail = Trail(hub.store)
        self._busy: set[str] = set()  # transcripts in which a turn runs
        self._idle: dict[str, tuple[Agent, float]] = {}  # by transcript, the oldest first
        self._closing: set[asyncio.Task[None]] = set()

    async def answer(self, asking: Asking, key: str, profile: str, reply: Reply) -> Answer:
        """Cancel it to stop the turn."""
        owner = digest(self._door, key, profile, asking.user, asking.chat_id)
        question, system = asking.exchanges[-1].question, digest(asking.system, asking.greeting)
        # Nothing is awaited between the match and the claim, so no two turns get one transcript.
        match = self._trail.match(
            owner, earlier_of(asking), question, system, self._busy, bool(asking.chat_id)
        )
        session = match.latest.session if match.latest else ""
        if match.point != match.latest:  # its record of what was read covers turns taken back
            self._retire(session)
        idle = self._idle.pop(session, None)
        agent = idle[0] if idle else self._hub.agent(profile, self._door)
        with ExitStack() as ending:
            ending.callback(self._rest, agent)
            self._claim(session, ending)
            turn = Turn(self._hub, agent, asking, match, reply)
            await turn.take_place()
            if agent.session != session:
                self._claim(agent.session, ending)
            try:
                return await turn.run()
            finally:
                agent.interrupt()  # delegates, whose reports nobody would hear
                if point := turn.point(system):
                    self._trail.add(owner, question, point)

    def tidy(self) -> None:
        for session, (_, since) in list(self._idle.items()):
            if len(self._idle) > _MOST_IDLE or time.monotonic() - since > IDLE_SECONDS:
                self._retire(session)

    async def close(self) -> None:
        """Once no turn runs. What has not been reviewed stays due."""
        for task in self._closing:
            task.cancel()
        agents = [agent for agent, _ in self._idle.values()]
        self._idle.clear()
        for agent in agents:
            agent.reviewer = Reviewer()
        await asyncio.gather(*self._closing, *map(close_or_warn, agents), return_exceptions=True)

    def _claim(self, session: str, ending: ExitStack) -> None:
        self._busy.add(session)
        ending.callback(self._busy.discard, session)

    def _rest(self, agent: Agent) -> None:
        self._retire(agent.session)
        self._idle[agent.session] = (agent, time.monotonic())
        self.tidy()

    def _retire(self, session: str) -> None:
        if idle := self._idle.pop(session, None):
            idle[0].reviewer.begin()
            task = asyncio.create_task(close_or_warn(idle[0]))
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)
