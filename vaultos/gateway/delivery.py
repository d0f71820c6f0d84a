"""Deliveries: messages that are not replies, such as a job's result. Any process can queue one.

This module also says which gateways serve a vault.
"""

import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote

from vaultos.agent.messages import Context
from vaultos.config import Config
from vaultos.config.identity.locating import is_gone, whereabouts
from vaultos.config.identity.records import VaultRecord
from vaultos.errors import ConfigError, Forbidden, VaultosError
from vaultos.fields import Fields
from vaultos.gateway.kinds import SEND_ONLY
from vaultos.gateway.messages import Button, Chat, OutgoingFile
from vaultos.gateway.outbox import Origin, Outbox, RecentDeliveries
from vaultos.gateway.people import People
from vaultos.jobs.job import EVERYWHERE, OWNER
from vaultos.jobs.services import DeliveryFactory
from vaultos.profiles.profile import default_profile
from vaultos.runtime.store import State, Store
from vaultos.tools.tool import Destination
from vaultos.vault import paths
from vaultos.vault.vault import Vault

_USED_GATEWAY = """
SELECT 1 FROM state WHERE owner IN ('gateway:' || :name, 'paired:' || :name)
    OR (owner = 'health' AND key = :name)
UNION ALL SELECT 1 FROM inbox WHERE gateway = :name
UNION ALL SELECT 1 FROM outbox WHERE gateway = :name LIMIT 1"""


@dataclass(frozen=True)
class Target:
    """Where a delivery goes.

    `phone` is everyone allowed on that gateway, `phone:me` its owner, and `phone:CHAT[:TOPIC]` one
    chat.
    """

    gateway: str
    chat: Chat | None = None

    @staticmethod
    def parse(text: str) -> "Target":
        gateway, _, rest = text.strip().partition(":")
        # A Matrix id holds colons of its own, and a thread's id starts with $.
        is_matrix = rest.startswith(("!", "@", "#"))
        chat, found, topic = rest.partition(":$" if is_matrix else ":")
        place = Chat(unquote(chat), unquote(found[1:] + topic))
        return Target(gateway, place if chat else None)

    def __str__(self) -> str:
        parts = [self.chat.id, *filter(None, [self.chat.topic])] if self.chat else []
        plain = ":".join([self.gateway, *parts])
        if Target.parse(plain) == self:
            return plain
        return ":".join([self.gateway, *(quote(part, safe="") for part in parts)])


def gateways_of(config: Config, vault: Vault) -> dict[str, Fields]:
    """Return each [gateways.NAME] that is switched on and serves this vault."""
    return {
        name: table
        for name, table in config.settings.tables("gateways").items()
        if table.flag("enabled", True) and serves(config, vault.root, name, table)
    }


def gateway_settings(config: Config, vault: Vault, name: str) -> Fields:
    if table := gateways_of(config, vault).get(name):
        return table
    raise ConfigError(f"{config.path} no longer has the gateway '{name}'.")


def profiles_of(vault: Vault, settings: Fields) -> list[str]:
    """Return a gateway's own profile, then the others that it lists, with their names folded."""
    own = settings.text("profile") or default_profile(vault)
    return list(dict.fromkeys(map(paths.fold, [own, *(settings.texts("profiles") or ())])))


def _owner_of(people: People, settings: Fields) -> str:
    if owner := people.owner():
        return owner
    if not people.allowed():
        raise ConfigError(f"{settings.where}: nobody is allowed yet. Add to 'allow', or pair.")
    raise ConfigError(
        f"{settings.where}: its owner is not among those who are allowed. "
        "Set 'owner' to your id, as `vaultos pair list` shows it."
    )


class Delivery:
    """Queues one profile's deliveries, as far as config.toml permits at the time of each call.

    The permitted targets are listed by `deliver` in [profiles.NAME]; a chat there includes its
    topics. Without that setting, the profile reaches the allowed people of its own gateways, the
    owner of each gateway that lists it in `profiles`, and the chats in `asked_in`, where an allowed
    person asked for what is sent.
    """

    def __init__(
        self, vault: Vault, config: Config, profile: str, asked_in: Sequence[str] = ()
    ) -> None:
        self._vault, self._home, self._profile = vault, config.home, profile
        self._asked_in = asked_in

    def targets(self) -> list[str]:
        """Return the targets that the profile may deliver to."""
        config = Config(self._home)
        every = gateways_of(config, self._vault).items()
        gateways = {name: table for name, table in every if table.text("kind").lower() != "http"}
        if (listed := self._configured_targets(config)) is not None:
            owners = [f"{name}:{OWNER}" for name in gateways]
            return [t for each in listed for t in (owners if each.lower() == OWNER else [each])]
        profile, targets = paths.fold(self._profile), []
        for name, table in gateways.items():
            if profile in (served := profiles_of(self._vault, table)):
                targets.append(name if profile == served[0] else f"{name}:{OWNER}")
        return targets

    def expand(self, target: str) -> list[str]:
        """Return the targets that `me` or `all` stands for. Any other target stands for itself."""
        if target.lower() == EVERYWHERE:
            return self.targets()
        if target.lower() != OWNER:
            return [target]
        gateways = dict.fromkeys(Target.parse(text).gateway for text in self.targets())
        own = [f"{name}:{OWNER}" for name in gateways]
        # If the owner is permitted nowhere, keep one target, so that delivering reports why.
        return list(filter(self._is_permitted, own)) or own[:1]

    def allows_memory(self, target: str) -> bool:
        """Whether text for this target may draw on the profile's memory.

        It may not in a group, unless the gateway lists that group in `memory_groups`.
        """
        with self._open() as (config, store):
            gateways = gateways_of(config, self._vault)
            for each in map(Target.parse, self.expand(target)):
                if each.chat and each.chat.id != OWNER and each.gateway in gateways:
                    people = People(store, each.gateway, gateways[each.gateway])
                    if not people.allows_memory(each.chat.id, people.is_group(each.chat.id)):
                        return False
        return True

    def check(self, target: str) -> None:
        """Raise the VaultosError that `deliver` would, and send nothing."""
        with self._open() as (config, store):
            self._chats(config, store, Target.parse(target))

    def deliver(
        self,
        target: str,
        text: str,
        key: str,
        label: str = "",
        outside: bool = True,
        sources: Sequence[str] = (),
        session: str = "",
    ) -> str:
        """Put Markdown in the outbox, on disk. `serve` sends it, now or when it next runs.

        A `key` that this target has had before adds nothing, so repeat the call after a crash. The
        chat's agent is later shown the text under `label`, unless one of its `sources` has been
        hidden, or the last reply in the transcript `session` is withheld. Pass `outside=False` only
        if it draws on no outside text.

        Returns the target, shortened to the gateway's name if the owner is the only person there.
        """
        wanted = Target.parse(target)
        with self._open() as (config, store), store.transaction():
            outbox, text = Outbox(store, wanted.gateway), config.redact(text)
            key, origin = f"{self._profile}:{key}", Origin(tuple(sources), session)
            for chat in self._chats(config, store, wanted):
                if outbox.add(chat, text, key, "delivery", profile=self._profile, origin=origin):
                    delivery = Context("delivered", text, label, origin.sources, outside, session)
                    RecentDeliveries(store, wanted.gateway, self._profile).add(chat, delivery)
            settings = gateways_of(config, self._vault)[wanted.gateway]
            is_alone = len(People(store, wanted.gateway, settings).allowed()) <= 1
        return wanted.gateway if wanted.chat == Chat(OWNER) and is_alone else target

    def destinations(self, targets: Sequence[str]) -> list[Destination]:
        """Return each chat that these targets stand for, leaving out those that `check` refuses."""
        found = []
        with self._open() as (config, store):
            gateways = gateways_of(config, self._vault)
            for target in (Target.parse(each) for text in targets for each in self.expand(text)):
                with suppress(VaultosError):
                    chats, name = self._chats(config, store, target), target.gateway
                    people = People(store, name, gateways[name])
                    limit = Outbox(store, name).file_limit
                    for chat in chats:  # a gateway that only sends has one address: the owner's
                        is_own = not chat.id or people.is_owners_chat(chat.id)
                        exact = Target(name, chat if chat.id else None)
                        found.append(Destination(str(exact), not is_own, limit))
        return list(dict.fromkeys(found))

    def deliver_file(self, target: str, path: str, name: str, data: bytes, key: str) -> None:
        """Like `deliver`, for what was read from the vault's file at `path`."""
        wanted, file, profile = Target.parse(target), OutgoingFile(name, data), self._profile
        with self._open() as (config, store):
            outbox = Outbox(store, wanted.gateway)
            for chat in self._chats(config, store, wanted):
                if outbox.add_file(chat, file, f"{profile}:{key}", "delivery", profile=profile):
                    told = Context(
                        "delivered", config.redact(f"The file {path}"), "", (path,), True
                    )
                    RecentDeliveries(store, wanted.gateway, profile).add(chat, told)

    def owner_chats(self) -> dict[str, Chat]:
        """Return the owner's chat on each gateway where the profile can ask and get an answer."""
        found = {}
        with suppress(VaultosError), self._open() as (config, store):
            for target in map(Target.parse, self.expand(OWNER)):
                with suppress(VaultosError):
                    found[target.gateway] = self._chats(config, store, target)[0]
        return {name: chat for name, chat in found.items() if chat.id}  # some only send

    def ask(self, text: str, key: str, buttons: Sequence[tuple[str, str]]) -> None:
        """Queue a question for the owner, once for each `key`. A button is a label and its data."""
        keys = [Button(*each) for each in buttons]
        for gateway, chat in self.owner_chats().items():
            with self._open() as (config, store):
                outbox, shown = Outbox(store, gateway), config.redact(text)
                outbox.add(chat, shown, key, "question", buttons=keys, profile=self._profile)

    def profiles_in_reach(self) -> dict[str, str]:
        """Return each profile that answers in one of the `owner_chats`, with its gateway."""
        gateways = gateways_of(Config(self._home), self._vault)
        return {
            profile: name
            for name in reversed(self.owner_chats())  # the first gateway wins
            for profile in profiles_of(self._vault, gateways[name])
        }

    def hand_over(self, profile: str, request: str) -> None:
        """Leave an approved request for another profile, which answers it in the owner's chat."""
        if not (gateway := self.profiles_in_reach().get(profile)):
            raise ConfigError(f"No gateway of yours lists the profile '{profile}' any more.")
        handed = {"chat": self.owner_chats()[gateway].id, "profile": profile, "request": request}
        with self._open() as (_, store):
            handed_requests(store, gateway).set(secrets.token_hex(8), handed)

    def _is_permitted(self, target: str) -> bool:
        try:
            self.check(target)
        except VaultosError as error:
            return not isinstance(error, Forbidden)
        return True

    def _chats(self, config: Config, store: Store, target: Target) -> list[Chat]:
        """Return the chats that a target stands for. Raise Forbidden if it is not permitted."""
        gateways = gateways_of(config, self._vault)
        if target.gateway not in gateways:
            raise ConfigError(
                f"There is no gateway '{target.gateway}' to deliver to. "
                + (
                    f"There are: {', '.join(gateways)}."
                    if gateways
                    else f"Add one to {config.path}."
                )
            )
        settings = gateways[target.gateway]
        people = People(store, target.gateway, settings)
        permitted = [Target.parse(text) for text in self.targets()]
        covering = [target]
        is_send_only = settings.flag("send_only", settings.text("kind").lower() in SEND_ONLY)
        if target.chat == Chat(OWNER):  # a gateway that only sends has one address: the owner's
            owner = "" if is_send_only else _owner_of(people, settings)
            named = (each for each in permitted if each.gateway == target.gateway)
            own = [each for each in named if each.chat and people.person_in(each.chat.id) == owner]
            covering += [Target(target.gateway), *own]
            target = Target(target.gateway, Chat(owner) if owner else None)
        elif target.chat:
            covering.append(Target(target.gateway, Chat(target.chat.id)))
            if people.is_private_chat(target.chat.id):
                covering.append(Target(target.gateway))
            if (person := people.person_in(target.chat.id)) and person == people.owner():
                covering.append(Target(target.gateway, Chat(OWNER)))
            if self._configured_targets(config) is None and people.is_in_use(target.chat.id):
                permitted += map(Target.parse, self._asked_in)
        elif is_send_only or set(people.allowed()) <= {people.owner()}:  # everyone is the owner
            covering.append(Target(target.gateway, Chat(OWNER)))
        if not any(each in permitted for each in covering):
            raise Forbidden(
                f"The profile '{self._profile}' may not deliver to '{target}'. Add that to "
                f"'deliver' in {config.path} [profiles.{self._profile}]."
            )
        if target.chat:
            return [target.chat]
        if is_send_only:
            return [Chat("")]
        if not (allowed := people.allowed()):
            raise ConfigError(
                f"Nobody is allowed on '{target.gateway}' yet. Add to its 'allow', or pair someone."
            )
        return [Chat(person) for person in allowed]

    def _configured_targets(self, config: Config) -> list[str] | None:
        return config.settings.table("profiles").table(self._profile).texts("deliver")

    @contextmanager
    def _open(self) -> Iterator[tuple[Config, Store]]:
        config = Config(self._home)
        with closing(Store(config, self._vault.root)) as store:
            yield config, store


def handed_requests(store: Store, gateway: str) -> State:
    """Return the requests that runs have handed over, and that the gateway has yet to take."""
    return State(store, f"handed:{gateway}")


def start_requests(store: Store) -> State:
    """Return the names of the gateways that a running `serve` is asked to start, or start anew."""
    return State(store, "start")


def deliveries(vault: Vault, config: Config) -> DeliveryFactory:
    """Return a DeliveryFactory for code that checks jobs and has no Services."""
    return partial(Delivery, vault, config)


def serves(config: Config, root: Path, name: str, table: Fields) -> bool:
    """Whether a gateway serves this vault. A moved vault keeps it, and a copy does not share it."""
    return config.is_for_vault(table, root) and not _claimed_by(config, root, name, table)


def skipped_gateway_warnings(config: Config, root: Path) -> list[str]:
    """Explain each gateway that is not run because this vault's original or copy has it."""
    return [
        _skip_warning(config, root, name, other)
        for name, table in config.settings.tables("gateways").items()
        if table.flag("enabled", True)
        and config.is_for_vault(table, root)
        and (other := _claimed_by(config, root, name, table))
    ]


def other_vault_using(config: Config, root: Path, name: str) -> Path | None:
    """Return the vault that has used this gateway, if this one has not. It may have no `vault`."""
    if _has_used(config.data_folder(root), name):
        return None
    vaults = config.vaults
    users = (each for each in vaults.records() if _has_used(vaults.folder_of(each), name))
    return next((Path(each.path) for each in users if not is_gone(each, root)), None)


def _claimed_by(config: Config, root: Path, name: str, table: Fields) -> VaultRecord | None:
    """Return the original or copy of this vault that the gateway belongs to, if there is one.

    That holds even if the other vault is gone: without its pairings, the bot would turn its owner
    away.
    """
    vaults = config.vaults
    users = [each for each in vaults.family_of(root) if _has_used(vaults.folder_of(each), name)]
    if table.text("vault"):  # the setting decides, unless the other vault had this path too
        users = [each for each in users if each.path == str(root)]
    return users[-1] if users and not _has_used(config.data_folder(root), name) else None


def _skip_warning(config: Config, root: Path, name: str, other: VaultRecord) -> str:
    if other.path == str(root) or is_gone(other, root):
        where = "which is gone" if is_gone(other, root) else f"now {whereabouts(other)}"
        return (
            f"The gateway '{name}' is not run: its pairings are with the vault that was at "
            f"{other.path}, {where}. If this is that vault, run `vaultos adopt {other.name}` and "
            "start `serve` again. If not, give the gateway another name in "
            f"{config.path}, and pair anew."
        )
    return (
        f"The gateway '{name}' is left to {whereabouts(other)}, which has the same notes. "
        f"To run it for this vault instead, put vault = '{root}' under [gateways.{name}] "
        f"in {config.path}."
    )


def _has_used(data_folder: Path, name: str) -> bool:
    address = f"{(data_folder / 'gateways.sqlite').as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as store:
        return bool(store.execute(_USED_GATEWAY, {"name": name}).fetchone())
    return False
