"""Which agent answers a chat: its profile, model and transcript, kept across restarts."""

import asyncio
import secrets
from typing import Any

from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.chat.commands import allowed_profiles
from vaultos.gateway.delivery import Target
from vaultos.gateway.messages import Chat
from vaultos.runtime.agent import Agent
from vaultos.runtime.store import State
from vaultos.vault import paths


class ChatAgent:
    """Opens a chat's agent where the chat left off, as far as config.toml still allows."""

    def __init__(self, channel: Channel, target: Target) -> None:
        self._channel, self._target = channel, str(target)
        self._state = State(channel.services.store, f"chats:{channel.name}")
        self._notices: list[str] = []
        self._gateway_profile = ""  # as it was when the agent was opened
        self._chat = target.chat.id if target.chat else ""
        self.is_group = False  # as the chat's latest message says
        self.agent: Agent | None = None

    async def open(self, is_concurrent: bool) -> Agent:
        """Return the chat's agent, with its saved profile, model and transcript.

        If the session is already handling another message (`is_concurrent`), the agent is returned
        as that message has left it.
        """
        channel, agent, saved = self._channel, self.agent, self._state.get(self._target, {})
        group = not channel.people.allows_memory(self._chat, self.is_group)
        if agent and is_concurrent and agent.group == group:
            return agent
        is_withdrawn = bool(saved) and not await asyncio.to_thread(_is_allowed, channel, saved)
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
        return await asyncio.to_thread(self._restore, saved, group)

    def save(self) -> None:
        """Store the agent's profile, model and transcript, for the chat's next message."""
        if agent := self.agent:
            values = {
                "own": self._gateway_profile,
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

    def _restore(self, saved: dict[str, Any], group: bool) -> Agent:
        channel = self._channel
        agent = self.agent or channel.services.agent(
            saved.get("profile") or channel.profile,
            channel.name,
            model=saved.get("model"),
            typed=not channel.adapter.is_outside,
            target=self._target,
            group=group,
        )
        if (transcript := saved.get("session")) and not agent.reopen(transcript):
            self._notices.append("The transcript was moved or deleted, so this starts a new one.")
        self._gateway_profile, self.agent = allowed_profiles(channel)[0], agent
        agent.config = channel.services.config
        agent.profile = agent.read_profile(agent.profile.name)
        return agent


def current_profile(channel: Channel, chat: Chat) -> str:
    """Return the profile that this chat has switched to, or else the gateway's."""
    saved = State(channel.services.store, f"chats:{channel.name}").get(
        str(Target(channel.name, chat)), {}
    )
    return str(saved["profile"]) if saved and _is_allowed(channel, saved) else channel.profile


def _is_allowed(channel: Channel, saved: dict[str, Any]) -> bool:
    """Whether config.toml still lets a chat go on where it left off."""
    allowed = allowed_profiles(channel)
    return bool(saved["own"] == allowed[0] and paths.fold(saved["profile"]) in allowed)


def report_lost_delegates(channel: Channel) -> None:
    """Tell each chat whose delegates ended with the last process, as it may await a report."""
    state = State(channel.services.store, f"chats:{channel.name}")
    text = "vaultos was stopped while it worked for you in the background. Ask again to go on."
    for target, saved in state.all().items():
        if saved["delegating"]:
            with channel.services.store.transaction():
                channel.queue_message(
                    Target.parse(target).chat or Chat(""), text, secrets.token_hex(8)
                )
                state.set(target, {**saved, "delegating": False})
