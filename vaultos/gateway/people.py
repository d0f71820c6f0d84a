"""Who may use a gateway: those in its `allow`, and those whom the owner has paired."""

import secrets
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

from vaultos.errors import ConfigError, NotFound
from vaultos.fields import Fields
from vaultos.gateway.kinds import CASELESS
from vaultos.runtime.store import State, Store

CODE_SECONDS = 3600
MOST_CODES = 5  # that one gateway gives out in that time

_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # none that look alike


@dataclass(frozen=True)
class Request:
    """All that is kept of a stranger."""

    code: str
    sender: str
    name: str
    chat: str
    expires: float


class People:
    def __init__(
        self, store: Store, gateway: str, settings: Fields, canonical: Callable[[str], str] = str
    ) -> None:
        self._store, self._settings, self._canonical = store, settings, canonical
        self._paired = State(store, f"paired:{gateway}")
        self._requests = State(store, f"pairing:{gateway}")
        self._chats = State(store, f"private:{gateway}")
        self._groups = State(store, f"groups:{gateway}")
        self._first = State(store, f"first:{gateway}")

    def listed(self) -> list[str]:
        listed = self._settings.names("allow") or []
        if "*" in listed:
            raise ConfigError(f"{self._settings.where}: 'allow' takes ids, and no '*'.")
        return [self._folded(self._canonical(person)) for person in listed]

    def paired(self) -> dict[str, str]:
        """Each id with its name."""
        return self._paired.all()

    def allowed(self) -> list[str]:
        return list(dict.fromkeys([*self.listed(), *self.paired()]))

    def allows(self, sender: str) -> bool:
        return bool(sender) and self._folded(sender) in self.allowed()

    def owner(self) -> str:
        """Whom `owner` names, else who was allowed first. Empty if that person no longer is.

        Somebody who was paired later is a guest, and never takes their place.
        """
        if named := self._settings.text("owner"):
            person = self._folded(self._canonical(named))
            return person if self.allows(person) else ""
        first = self.note_first()
        return first if self.allows(first) else next(iter(self.listed()), "")

    def note_first(self) -> str:
        """Who was paired before anybody was listed, if so. It holds when `allow` is added later."""
        if self._first.get("paired") is None and (allowed := self.allowed()):
            self._first.set("paired", "" if self.listed() else allowed[0])
        return str(self._first.get("paired", ""))

    def may_hear_memory(self, chat: str, is_group: bool) -> bool:
        """Whether what is said there may draw on the profile's memory."""
        return not is_group or chat in (self._settings.names("memory_groups") or ())

    def is_group(self, chat: str) -> bool:
        """For a chat that is only named, as in a job: any that is not known to be private."""
        return bool(self._groups.get(chat)) or not self.is_private_chat(chat)

    def person_in(self, chat: str) -> str:
        """Whose private chat it is, if it is one."""
        return "" if self.is_group(chat) else self._folded(self._chats.get(chat, chat))

    def note_private_chat(self, chat: str, sender: str) -> None:
        if chat != sender and self._chats.get(chat) != sender:
            self._chats.set(chat, sender)
        if self._groups.get(chat):  # the others have left
            self._groups.delete(chat)

    def is_private_chat(self, chat: str) -> bool:
        """Whether it is that of somebody who is allowed now."""
        return self.allows(chat) or self.allows(self._chats.get(chat, ""))

    def note_group(self, chat: str, sender: str) -> None:
        if self._groups.get(chat) != sender:
            self._groups.set(chat, sender)

    def is_in_use(self, chat: str) -> bool:
        """Whether it is the private chat, or a group, of somebody who is allowed now."""
        return self.is_private_chat(chat) or self.allows(self._groups.get(chat, ""))

    def requests(self) -> list[Request]:
        found = (Request(**values) for values in self._requests.all().values())
        return [request for request in found if request.expires > time.time()]

    def request(self, sender: str, name: str, chat: str) -> Request | None:
        """A new code. None if this stranger has one, or if too many others have."""
        with self._store.transaction():
            live = {request.sender for request in self.requests()}
            if sender in live or len(live) >= MOST_CODES:
                return None
            for expired in self._requests.all().keys() - live:
                self._requests.delete(expired)
            code = "".join(secrets.choice(_ALPHABET) for _ in range(8))
            name = "".join(filter(str.isprintable, name[:60]))
            request = Request(code, sender, name, chat, time.time() + CODE_SECONDS)
            self._requests.set(sender, asdict(request))
            return request

    def approve(self, request: Request) -> None:
        with self._store.transaction():
            self._requests.delete(request.sender)
            if not self.allowed():
                self._first.delete("paired")
            self._paired.set(request.sender, request.name)
            self.note_first()
            self.note_private_chat(request.chat, request.sender)

    def revoke(self, sender: str) -> None:
        if sender not in self.paired():
            raise NotFound(f"'{sender}' is not paired. `vaultos pair list` shows who is.")
        self.note_first()
        self._paired.delete(sender)

    def _folded(self, person: str) -> str:
        """By the kind, since a delivery is checked where no adapter runs."""
        return person.lower() if self._settings.text("kind").lower() in CASELESS else person
