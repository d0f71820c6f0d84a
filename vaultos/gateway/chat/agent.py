"""The agent that answers for one profile in a chat. Its model and transcript survive restarts."""

import asyncio
import secrets
from typing import Any

from vaultos.errors import Forbidden
from vaultos.gateway.chat.addressing import (
    Conversations,
    CurrentProfiles,
    allowed_profiles,
    not_allowed,
)
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.delivery import Target
from vaultos.gateway.messages import Chat, OutgoingFile
from vaultos.runtime.agent import Agent
from vaultos.tools.tool import Destination, Handovers


class ChatAgent:
    """Opens a profile's agent where it left off in a chat, if config.toml still allows it."""

    def __init__(self, channel: Channel, chat: Chat, profile: str, handovers: Handovers) -> None:
        self._channel, self._chat, self._handovers = channel, chat, handovers
        self._state = Conversations(channel).of(chat)
        self._notices: list[str] = []
        self.profile = profile  # if empty, it becomes the chat's current one
        self.is_group = False  # as the chat's latest message says
        self.agent: Agent | None = None

    async def open(self, is_concurrent: bool) -> Agent:
        """Return the chat's agent, with its saved model and transcript.

        If the session is already handling another message (`is_concurrent`), the agent is returned
        as that message has left it.
        """
        channel, agent = self._channel, self.agent
        group = not channel.people.allows_memory(self._chat.id, self.is_group)
        if agent and is_concurrent and agent.group == group:
            return agent
        if not self.profile:
            self.profile = await asyncio.to_thread(CurrentProfiles(channel).of, self._chat)
        allowed = await asyncio.to_thread(allowed_profiles, channel)
        if agent and (self.profile not in allowed or agent.group != group):
            self.agent = None
            agent.reviewer.postpone()
            await agent.close()
        if self.profile not in allowed:
            raise Forbidden(not_allowed(channel, allowed))
        saved = self._state.get(self.profile, {})
        if group and saved and not saved.get("group"):  # what was said so far drew on memory
            self._state.set(self.profile, saved := {**saved, "session": "", "group": True})
            self._notices.append("Others read this chat, so this starts anew, without my memory.")
        return await asyncio.to_thread(self._restore, saved, group)

    def save(self) -> None:
        """Store the agent's model and transcript, for the chat's next message."""
        if agent := self.agent:
            values = {
                "session": agent.session,
                "model": agent.model,
                "delegating": agent.delegating,
                "group": agent.group,
            }
            if values != self._state.get(self.profile):
                self._state.set(self.profile, values)

    def take_notices(self) -> list[str]:
        notices, self._notices = self._notices, []
        return notices

    def _restore(self, saved: dict[str, Any], group: bool) -> Agent:
        channel = self._channel
        agent = self.agent or channel.services.agent(
            self.profile,
            channel.name,
            model=saved.get("model"),
            typed=not channel.adapter.is_outside,
            target=str(Target(channel.name, self._chat)),
            group=group,
        )
        if (transcript := saved.get("session")) and not agent.reopen(transcript):
            self._notices.append("The transcript was moved or deleted, so this starts a new one.")
        self.agent, agent.handovers = agent, self._handovers
        agent.file_sender = ChatFiles(channel, self._chat, self.profile)
        agent.whole_chat = str(Target(channel.name, Chat(self._chat.id)))
        agent.config = channel.services.config
        agent.profile = agent.read_profile(agent.profile.name)
        return agent


class ChatFiles:
    """The `FileSender` of one profile in a chat."""

    def __init__(self, channel: Channel, chat: Chat, profile: str) -> None:
        self._channel, self._chat, self._profile = channel, chat, profile

    def destinations(self) -> list[Destination]:
        channel, chat = self._channel, self._chat
        target, is_group = Target(channel.name, chat), channel.people.is_group(chat.id)
        return [Destination(str(target), is_group, channel.adapter.file_limit)]

    def send(self, target: str, path: str, name: str, data: bytes, key: str) -> None:
        file = OutgoingFile(name, data)
        self._channel.outbox.add_file(self._chat, file, key, profile=self._profile)


def report_lost_delegates(channel: Channel) -> None:
    """Tell each chat whose delegates ended with the last process, as it may await a report."""
    conversations = Conversations(channel)
    text = "vaultos was stopped while it worked for you in the background. Ask again to go on."
    for chat, profile, saved in conversations.all():
        if saved.get("delegating"):
            with channel.services.store.transaction():
                channel.queue_message(chat, text, secrets.token_hex(8), profile=profile)
                conversations.of(chat).set(profile, {**saved, "delegating": False})
