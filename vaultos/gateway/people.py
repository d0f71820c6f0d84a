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
MAX_CODES = 5  # pairing codes that one gateway gives out in that time

_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # no characters that look alike


@dataclass(frozen=True)
class PairingRequest:
    """A stranger's request to be let in. Nothing else is kept of a stranger."""

    code: str
    sender: str
    name: str
    chat: str
    expires: float


def new_code() -> str:
    return "".join(secrets.choice(_ALPHABET) for _ in range(8))


def _short_name(name: str) -> str:
    return "".join(filter(str.isprintable, name[:60]))


class People:
    """One gateway's allowed people, its pairing requests, and which of its chats are private."""

    def __init__(
        self, store: Store, gateway: str, settings: Fields, canonical: Callable[[str], str] = str
    ) -> None:
        self._store, self._settings, self._canonical = store, settings, canonical
        self._paired = State(store, f"paired:{gateway}")
        self._requests = State(store, f"pairing:{gateway}")
        self._private_chats = State(store, f"private:{gateway}")
        self._groups = State(store, f"groups:{gateway}")
        self._first_paired = State(store, f"first:{gateway}")
        self._invitation = State(store, f"invitation:{gateway}")

    def listed(self) -> list[str]:
        """Return the ids in the gateway's `allow`."""
        listed = self._settings.names("allow") or []
        if "*" in listed:
            raise ConfigError(f"{self._settings.where}: 'allow' takes ids, and no '*'.")
        return [self._folded(self._canonical(person)) for person in listed]

    def paired(self) -> dict[str, str]:
        """Return the id of each paired person, with their name."""
        return self._paired.all()

    def allowed(self) -> list[str]:
        return list(dict.fromkeys([*self.listed(), *self.paired()]))

    def allows(self, sender: str) -> bool:
        return bool(sender) and self._folded(sender) in self.allowed()

    def owner(self) -> str:
        """Return the person that `owner` names, or else the first who was allowed.

        It is empty if that person is no longer allowed. Somebody who was paired later is a guest,
        and never takes their place.
        """
        if named := self._settings.text("owner"):
            person = self._folded(self._canonical(named))
            return person if self.allows(person) else ""
        first = self.record_first_paired()
        return first if self.allows(first) else next(iter(self.listed()), "")

    def is_owner(self, sender: str) -> bool:
        return bool(sender) and self._folded(sender) == self.owner()

    def record_first_paired(self) -> str:
        """Record and return the person who was paired before anybody was listed, if any was.

        That person stays the owner when `allow` is added later.
        """
        if self._first_paired.get("paired") is None and (allowed := self.allowed()):
            self._first_paired.set("paired", "" if self.listed() else allowed[0])
        return str(self._first_paired.get("paired", ""))

    def allows_memory(self, chat: str, is_group: bool) -> bool:
        """Whether replies in this chat may draw on the profile's memory."""
        return not is_group or chat in (self._settings.names("memory_groups") or ())

    def is_group(self, chat: str) -> bool:
        """Whether a chat, known only by its id, is a group. Any not known to be private is."""
        return bool(self._groups.get(chat)) or not self.is_private_chat(chat)

    def person_in(self, chat: str) -> str:
        """Return the person whose private chat this is, or "" for a group."""
        return "" if self.is_group(chat) else self._folded(self._private_chats.get(chat, chat))

    def is_owners_chat(self, chat: str) -> bool:
        """Whether this is the owner's private chat."""
        return self.is_owner(self.person_in(chat))

    def record_private_chat(self, chat: str, sender: str) -> None:
        if chat != sender and self._private_chats.get(chat) != sender:
            self._private_chats.set(chat, sender)
        if self._groups.get(chat):  # the others have left
            self._groups.delete(chat)

    def is_private_chat(self, chat: str) -> bool:
        """Whether this is the private chat of somebody who is allowed now."""
        return self.allows(chat) or self.allows(self._private_chats.get(chat, ""))

    def record_group(self, chat: str, sender: str) -> None:
        """Record who uses a group: the owner if they ever have, as a guest may be removed."""
        if (last := self._groups.get(chat, "")) != sender and not self.is_owner(last):
            self._groups.set(chat, sender)

    def is_in_use(self, chat: str) -> bool:
        """Whether it is the private chat, or a group, of somebody who is allowed now."""
        return self.is_private_chat(chat) or self.allows(self._groups.get(chat, ""))

    def requests(self) -> list[PairingRequest]:
        """Return the pairing requests that have not expired."""
        found = (PairingRequest(**values) for values in self._requests.all().values())
        return [request for request in found if request.expires > time.time()]

    def request(self, sender: str, name: str, chat: str) -> PairingRequest | None:
        """Issue a pairing code. Return None if this stranger has one, or too many others do."""
        with self._store.transaction():
            pending = {request.sender for request in self.requests()}
            if sender in pending or len(pending) >= MAX_CODES:
                return None
            for expired in self._requests.all().keys() - pending:
                self._requests.delete(expired)
            expires = time.time() + CODE_SECONDS
            request = PairingRequest(new_code(), sender, _short_name(name), chat, expires)
            self._requests.set(sender, asdict(request))
            return request

    def approve(self, request: PairingRequest) -> None:
        with self._store.transaction():
            self._requests.delete(request.sender)
            if not self.allowed():
                self._first_paired.delete("paired")
            self._paired.set(request.sender, request.name)
            self.record_first_paired()
            self.record_private_chat(request.chat, request.sender)

    def invite(self, code: str, seconds: float) -> None:
        """Let in the first person who sends this code in that time. It replaces any earlier one."""
        self._invitation.set("open", {"code": code, "expires": time.time() + seconds})

    def withdraw_invitation(self, code: str) -> None:
        with self._store.transaction():
            if self._invitation.get("open", {}).get("code") == code:
                self._invitation.delete("open")

    def accept_invitation(self, code: str, sender: str, name: str, chat: str) -> bool:
        """Pair the sender if this is the code of the open invitation, which is then spent."""
        with self._store.transaction():
            invitation = self._invitation.get("open")
            if not invitation or invitation["expires"] < time.time():
                return False
            if not secrets.compare_digest(
                code.encode(errors="replace"), invitation["code"].encode()
            ):
                return False
            self._invitation.delete("open")
            self._invitation.set("accepted", {"code": code, "sender": sender})
            self.approve(PairingRequest(code, sender, _short_name(name), chat, 0))
            return True

    def invited_with(self, code: str) -> str:
        """Return the person who has accepted the invitation with this code, or ""."""
        accepted = self._invitation.get("accepted", {})
        return str(accepted["sender"]) if accepted.get("code") == code else ""

    def revoke(self, sender: str) -> None:
        if sender not in self.paired():
            raise NotFound(f"'{sender}' is not paired. `vaultos pair list` shows who is.")
        self.record_first_paired()
        self._paired.delete(sender)

    def _folded(self, person: str) -> str:
        """Lower the case of an id if this kind of gateway ignores case.

        It goes by the kind and not the adapter, since deliveries are checked where no adapter runs.
        """
        return person.lower() if self._settings.text("kind").lower() in CASELESS else person
