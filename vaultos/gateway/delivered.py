"""What a chat was sent unasked. It joins the next message there, so that "tell me more" works."""

import time

from vaultos.agent import tokens
from vaultos.agent.messages import Context
from vaultos.gateway.messages import Chat, Incoming
from vaultos.gateway.store import State, Store
from vaultos.vault import paths

KEEP_SECONDS = 7 * 24 * 3600
MOST_KEPT = 3

_TOKENS = 2400  # for all of them


class Delivered:
    """One profile's: another that answers in the same chat may not be allowed to know it."""

    def __init__(self, store: Store, gateway: str, profile: str) -> None:
        self._state = State(store, f"delivered:{gateway}:{paths.fold(profile)}")

    def add(self, chat: Chat, told: Context) -> None:
        new = {"at": time.time(), "text": tokens.clip(told.text, _TOKENS), "label": told.label}
        new |= {"outside": told.outside, "sources": told.sources}
        kept = [*self._state.get(_key(chat), []), new]
        self._state.set(_key(chat), kept[-MOST_KEPT:])

    def take(self, message: Incoming) -> list[Context]:
        """Oldest first. Call it in the transaction that keeps them."""
        # A delivery to a person names them, and their private chat may have an id of its own.
        own = () if message.group else (Chat(message.chat.id), Chat(message.sender))
        found = []
        for key in map(_key, (message.chat, *own)):
            if kept := self._state.get(key):
                found += [each for each in kept if time.time() - each["at"] < KEEP_SECONDS]
                self._state.delete(key)
        found = sorted(found, key=lambda each: each["at"])[-MOST_KEPT:]
        return [
            Context(
                "delivered",
                tokens.clip(each["text"], _TOKENS // len(found)),
                f"You sent this to the chat before this message. {each['label']}".strip(),
                tuple(each.get("sources", ())),
                each["outside"],
            )
            for each in found
        ]


def _key(chat: Chat) -> str:
    return f"{chat.id}\n{chat.topic}"
