"""Which agent answers a chat: its profile, model and transcript, kept across restarts."""

import asyncio
import secrets
from typing import Any

from vaultos.gateway.chat.commands import profiles_of
from vaultos.gateway.chat.queues import Line
from vaultos.gateway.delivery import Target
from vaultos.gateway.messages import Chat
from vaultos.runtime.agent import Agent
from vaultos.runtime.store import State
from vaultos.vault import paths


class ChatAgent:
    """Opens a chat's agent where the chat left off, as far as config.toml still allows."""

    def __init__(self, line: Line, target: Target) -> None:
        self._line, self._target = line, str(target)
        self._state = State(line.hub.store, f"chats:{line.name}")
        self._notices: list[str] = []
        self._own = ""  # the gateway's profile when the agent was opened
        self._chat = target.chat.id if target.chat else ""
        self.is_group = False  # as the chat's latest message says
        self.agent: Agent | None = None

    async def open(self, is_beside: bool) -> Agent:
        """`is_beside` another message, the agent is left where that one has put it."""
        line, agent, saved = self._line, self.agent, self._state.get(self._target, {})
        group = not line.people.may_hear_memory(self._chat, self.is_group)
        if agent and is_beside and agent.group == group:
            return agent
        is_withdrawn = bool(saved) and not await asyncio.to_thread(_is_allowed, line, saved)
        if is_withdrawn:
            saved = {}
            self._state.delete(self._target)
        if agent and (is_withdrawn or agent.group != group):
            self.agent = None
            agent.reviewer.postpone()
            await agent.close()
        if group and saved and not saved.get("group"):  # what was said so far drew on memory
            self._state.set(self._target, saved := {**saved, "session": "", "group": True})
            self._notices.append("Others read this chat, so this starts anew, without my memory.")
        return await asyncio.to_thread(self._place, saved, group)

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

    def _place(self, saved: dict[str, Any], group: bool) -> Agent:
        line = self._line
        agent = self.agent or line.hub.agent(
            saved.get("profile") or line.profile,
            line.name,
            model=saved.get("model"),
            typed=not line.adapter.is_outside,
            target=self._target,
            group=group,
        )
        if (transcript := saved.get("session")) and not agent.reopen(transcript):
            self._notices.append("The transcript was moved or deleted, so this starts a new one.")
        self._own, self.agent = profiles_of(line)[0], agent
        agent.config = line.hub.config
        agent.profile = agent.read_profile(agent.profile.name)
        return agent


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
