"""Which profile a message is for, where several share a gateway.

A reply is for the profile that wrote, or received, the message that it answers. Anything else is
for the chat's current profile, which only `/profile` changes. So a quotation stays with the profile
that has seen it already.
"""

from dataclasses import dataclass, replace
from typing import Any

from vaultos.errors import VaultosError
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.delivery import Target, profiles_of
from vaultos.gateway.messages import Chat, Incoming
from vaultos.memory.provenance import is_in_scope
from vaultos.profiles.profile import default_profile, load_profile
from vaultos.runtime.store import State
from vaultos.vault import paths


@dataclass(frozen=True)
class Addressee:
    """The profile that a message is for."""

    profile: str  # folded; empty while a mistake in the settings keeps it unknown
    is_chosen: bool = False  # by a reply
    may_see_quote: bool = True
    may_capture_quote: bool = True  # the default profile's captures are the owner's own notes


def allowed_profiles(channel: Channel) -> list[str]:
    """Return the gateway's profile, then the others that its chats may talk to."""
    return profiles_of(channel.services.vault, channel.settings)


def not_allowed(channel: Channel, allowed: list[str]) -> str:
    return (
        f"This chat may use only {', '.join(allowed)}. "
        f"To change that, set 'profiles' in [gateways.{channel.name}] in config.toml."
    )


class CurrentProfiles:
    """The current profile of each of a gateway's chats. All but `last_known` read the vault."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._state = State(channel.services.store, f"chats:{channel.name}")

    def of(self, chat: Chat) -> str:
        """Return the chat's profile. It is the gateway's again once config.toml withdraws it."""
        allowed, saved = allowed_profiles(self._channel), self._state.get(self._key(chat), {})
        if saved.get("own") == allowed[0] and paths.fold(saved["profile"]) in allowed:
            return paths.fold(saved["profile"])
        self._set(chat, allowed[0])
        return allowed[0]

    def last_known(self, chat: Chat) -> str:
        return paths.fold(self._state.get(self._key(chat), {}).get("profile", ""))

    def switch(self, chat: Chat, name: str) -> bool:
        """Make a profile the current one. Return False if it is not allowed, or cannot be used."""
        services, name = self._channel.services, paths.fold(name)
        try:
            if name not in allowed_profiles(self._channel):
                return False
            load_profile(services.vault, services.config, name)
        except VaultosError:
            return False
        self._set(chat, name)
        return True

    def addressee(self, message: Incoming) -> Addressee:
        channel, chat = self._channel, message.chat
        parent, sent = party_to(channel, message), channel.sent.quoted_in(message)
        may_see = bool(sent.origin) if sent else not message.quoted_id
        try:
            allowed, starter = allowed_profiles(channel), self._starter(chat)
            if not self.last_known(chat) and (first := starter or (chat.topic and parent)):
                self.switch(chat, first)  # a thread belongs to the profile that began it
                Conversations(channel).of(chat).set(first, {})
            current, default = self.of(chat), paths.fold(default_profile(channel.services.vault))
        except VaultosError:  # the conversation, or the capture, will report it
            profile = parent or self.last_known(chat)
            return Addressee(profile, bool(parent), may_see and bool(parent))
        profile = parent or current
        if channel.adapter.quotes_thread:
            is_foreign = bool(Conversations(channel).of(chat).all().keys() - {profile})
            is_foreign |= bool(message.reply_to_key) and not parent and len(allowed) > 1
        elif message.reply_to:  # in a group it may be anybody's, and otherwise it is forgotten
            is_known = party_to(channel, replace(message, edit_of=""))
            is_foreign = not (is_known or message.group) and len(allowed) > 1
        else:
            is_foreign = starter not in ("", profile)
        may_capture = not is_foreign or profile == default
        return Addressee(profile, bool(parent), may_see and not is_foreign, may_capture)

    def _starter(self, chat: Chat) -> str:
        """Return the profile whose message a thread hangs on. Discord gives the thread its id."""
        return _party_by_id(self._channel, chat, chat.topic or chat.id)

    def _set(self, chat: Chat, profile: str) -> None:
        own = allowed_profiles(self._channel)[0]
        self._state.set(self._key(chat), {"own": own, "profile": profile})

    def _key(self, chat: Chat) -> str:
        return str(Target(self._channel.name, chat))


class Conversations:
    """Where each profile left off in each of a gateway's chats: its transcript and its model."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def of(self, chat: Chat) -> State:
        """Return the chat's saved conversations, by profile."""
        target = Target(self._channel.name, chat)
        return State(self._channel.services.store, f"conversations:{target}")

    def all(self) -> list[tuple[Chat, str, dict[str, Any]]]:
        """Return each one with its chat and profile, after moving those of an older format."""
        store, found = self._channel.services.store, []
        current = State(store, f"chats:{self._channel.name}")
        for target, saved in current.all().items():
            chat = Target.parse(target).chat or Chat("")
            if "session" in saved:  # a chat had one conversation, stored with its current profile
                with store.transaction():
                    self.of(chat).set(paths.fold(saved["profile"]), saved)
                    current.set(target, {key: saved[key] for key in ("own", "profile")})
            found += [(chat, *each) for each in self.of(chat).all().items()]
        return found


def party_to(channel: Channel, message: Incoming) -> str:
    """Return the profile that had the message which this one edits or answers; "" if unknown."""
    if message.edit_of and (first := _party_by_id(channel, message.chat, message.edit_of)):
        return first
    if sent := channel.sent.replied_to(message):
        return sent.profile
    return _party_by_id(channel, message.chat, message.reply_to)


def has_unsafe_quote(channel: Channel, message: Incoming) -> bool:
    """Whether a message quotes one of ours whose sources are unknown, or now hidden in part."""
    if not (sent := channel.sent.quoted_in(message)):
        return bool(message.quoted_id)
    if not (sent.origin and sent.origin.sources):
        return not sent.origin
    whole = channel.services.vault
    try:
        own = whole.scoped(load_profile(whole, channel.services.config, sent.profile).scope)
    except VaultosError:
        return True
    present = filter(whole.can_read, sent.origin.sources)
    return not all(is_in_scope(own, path) for path in present)


def _party_by_id(channel: Channel, chat: Chat, id: str) -> str:
    if sent := channel.sent.find(chat, id):
        return sent.profile
    return str((channel.inbox.progress_of(chat.id, id) or {}).get("profile") or "")
