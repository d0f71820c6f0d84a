"""A chat's agent: opened when needed, where the chat left off, and closed when it rests."""

import secrets
from typing import Any

from vaultos.agent.protocols import Person
from vaultos.gateway.chat.commands import profiles_of
from vaultos.gateway.chat.queues import Line
from vaultos.gateway.chat.turns import reopen
from vaultos.gateway.delivery import Target
from vaultos.gateway.messages import Chat
from vaultos.runtime.agent import Agent
from vaultos.runtime.review import Reviewer
from vaultos.runtime.store import State
from vaultos.vault import paths


class Seat:
    def __init__(self, line: Line, target: Target, person: Person) -> None:
        self._line, self._target, self._person = line, str(target), person
        self._state = State(line.hub.store, f"chats:{line.name}")
        self._notices: list[str] = []
        self._own = ""  # the gateway's profile when the agent was opened
        self._chat = target.chat.id if target.chat else ""
        self.is_group = False  # as the chat's latest message says
        self.agent: Agent | None = None

    @property
    def lacks_memory(self) -> bool:
        return not self._line.people.may_hear_memory(self._chat, self.is_group)

    async def take(self) -> Agent:
        line, saved = self._line, self._state.get(self._target, {})
        if saved and not _is_allowed(line, saved):
            saved = {}
            self._state.delete(self._target)
            await self.close(review=False)
        group = self.lacks_memory
        if self.agent and self.agent.group != group:
            await self.close(review=False)
        if group and saved and not saved.get("group"):  # what was said so far drew on memory
            self._state.set(self._target, saved := {**saved, "session": "", "group": True})
            self._notices.append("Others read this chat, so this starts anew, without my memory.")
        self._own = profiles_of(line)[0]
        self.agent = agent = self.agent or line.hub.agent(
            saved.get("profile") or line.profile,
            line.name,
            model=saved.get("model"),
            person=self._person,
            typed=not line.adapter.is_outside,
            target=self._target,
            group=group,
        )
        agent.config = line.hub.config
        agent.profile = agent.read_profile(agent.profile.name)
        if (session := saved.get("session")) and not reopen(agent, session):
            self._notices.append("The transcript was moved or deleted, so this starts a new one.")
        return agent

    def save(self) -> None:
        if agent := self.agent:
            values = {
                "own": self._own,
                "profile": agent.profile.name,
                "session": agent.session,
                "model": agent.model,
                "delegating": agent.delegating,
                "group": agent.group,
            }
            if values != self._state.get(self._target):
                self._state.set(self._target, values)

    def take_notices(self) -> list[str]:
        notices, self._notices = self._notices, []
        return notices

    async def wait_for_report(self) -> bool:
        if self.agent and await self.agent.wait_for_report():
            return True
        self.save()
        return False

    async def close(self, review: bool) -> None:
        """Without `review`, its turns stay due for a later one."""
        agent, self.agent = self.agent, None
        if agent:
            agent.reviewer = agent.reviewer if review else Reviewer()
            agent.reviewer.begin()
            await agent.close()


def profile_in(line: Line, chat: Chat) -> str:
    """The one that this chat has changed to, else the gateway's."""
    saved = State(line.hub.store, f"chats:{line.name}").get(str(Target(line.name, chat)), {})
    return str(saved["profile"]) if saved and _is_allowed(line, saved) else line.profile


def _is_allowed(line: Line, saved: dict[str, Any]) -> bool:
    """Whether config.toml still lets a chat go on where it left off."""
    allowed = profiles_of(line)
    return bool(saved["own"] == allowed[0] and paths.fold(saved["profile"]) in allowed)


def tell_of_lost_delegates(line: Line) -> None:
    """They end with the process, and somebody may be waiting for their reports."""
    state = State(line.hub.store, f"chats:{line.name}")
    text = "vaultos was stopped while it worked for you in the background. Ask again to go on."
    for target, saved in state.all().items():
        if saved["delegating"]:
            with line.hub.store.transaction():
                line.post(Target.parse(target).chat or Chat(""), text, secrets.token_hex(8))
                state.set(target, {**saved, "delegating": False})
