"""Sending a message that answers none, such as a job's result. It works from any process."""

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
from vaultos.gateway.messages import Chat
from vaultos.gateway.outbox import Delivered, Outbox
from vaultos.gateway.people import People
from vaultos.jobs.hub import DeliveryFactory
from vaultos.jobs.job import EVERYWHERE, OWNER
from vaultos.profiles.profile import default_profile
from vaultos.runtime.store import Store
from vaultos.vault import paths
from vaultos.vault.vault import Vault

_TRACES = """
SELECT 1 FROM state WHERE owner IN ('gateway:' || :name, 'paired:' || :name)
    OR (owner = 'health' AND key = :name)
UNION ALL SELECT 1 FROM inbox WHERE gateway = :name
UNION ALL SELECT 1 FROM outbox WHERE gateway = :name LIMIT 1"""


@dataclass(frozen=True)
class Target:
    """`phone` is everyone allowed there, `phone:me` its owner, `phone:CHAT[:TOPIC]` one chat."""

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
    """Each [gateways.NAME], but for those that are switched off or are another vault's."""
    return {
        name: table
        for name, table in config.settings.tables("gateways").items()
        if table.flag("enabled", True) and serves(config, vault.root, name, table)
    }


def gateway_settings(config: Config, vault: Vault, name: str) -> Fields:
    if table := gateways_of(config, vault).get(name):
        return table
    raise ConfigError(f"{config.path} no longer has the gateway '{name}'.")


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
    """What one profile may send, by config.toml as it is at each call.

    Its ceiling is `deliver` in [profiles.NAME], a list of targets. Without that, it reaches the
    allowed people of its own gateways, and the chats in `asked_in`, where one of them asked for
    what is sent. A chat in the list includes its topics.
    """

    def __init__(
        self, vault: Vault, config: Config, profile: str, asked_in: Sequence[str] = ()
    ) -> None:
        self._vault, self._home, self._profile = vault, config.home, profile
        self._asked_in = asked_in

    def targets(self) -> list[str]:
        """The ceiling."""
        config = Config(self._home)
        every = gateways_of(config, self._vault).items()
        gateways = {name: table for name, table in every if table.text("kind").lower() != "http"}
        if (listed := self._listed(config)) is not None:
            owners = [f"{name}:{OWNER}" for name in gateways]
            return [t for each in listed for t in (owners if each.lower() == OWNER else [each])]
        return [
            name
            for name, table in gateways.items()
            if paths.fold(table.text("profile") or default_profile(self._vault))
            == paths.fold(self._profile)
        ]

    def expand(self, target: str) -> list[str]:
        """The targets that `me` or `all` stands for. Any other stands for itself."""
        if target.lower() == EVERYWHERE:
            return self.targets()
        if target.lower() != OWNER:
            return [target]
        gateways = dict.fromkeys(Target.parse(text).gateway for text in self.targets())
        own = [f"{name}:{OWNER}" for name in gateways]
        # If the ceiling leaves the owner out everywhere, delivering says so.
        return list(filter(self._is_within_ceiling, own)) or own[:1]

    def may_hear_memory(self, target: str) -> bool:
        """False for a group, unless the device allows it the profile's memory."""
        with self._opened() as (config, store):
            gateways = gateways_of(config, self._vault)
            for each in map(Target.parse, self.expand(target)):
                if each.chat and each.chat.id != OWNER and each.gateway in gateways:
                    people = People(store, each.gateway, gateways[each.gateway])
                    if not people.may_hear_memory(each.chat.id, people.is_group(each.chat.id)):
                        return False
        return True

    def check(self, target: str) -> None:
        """Raise the VaultosError that `deliver` would, and send nothing."""
        with self._opened() as (config, store):
            self._chats(config, store, Target.parse(target))

    def deliver(
        self,
        target: str,
        text: str,
        key: str,
        label: str = "",
        outside: bool = True,
        sources: Sequence[str] = (),
    ) -> str:
        """Put Markdown in the outbox, on disk. `serve` sends it, now or when it next runs.

        A `key` that this target has had before adds nothing, so repeat the call after a crash.
        The chat's agent is shown it under `label`, as `outside` text unless it draws on none, and
        only while its `sources` are not hidden.
        Returns the target: just the gateway, if its owner is all who are there.
        """
        wanted = Target.parse(target)
        with self._opened() as (config, store), store.transaction():
            outbox, text = Outbox(store, wanted.gateway), config.redact(text)
            for chat in self._chats(config, store, wanted):
                if outbox.add(chat, text, f"{self._profile}:{key}", "delivery"):
                    told = Context("delivered", text, label, tuple(sources), outside)
                    Delivered(store, wanted.gateway, self._profile).add(chat, told)
            settings = gateways_of(config, self._vault)[wanted.gateway]
            is_alone = len(People(store, wanted.gateway, settings).allowed()) <= 1
        return wanted.gateway if wanted.chat == Chat(OWNER) and is_alone else target

    def _is_within_ceiling(self, target: str) -> bool:
        try:
            self.check(target)
        except VaultosError as error:
            return not isinstance(error, Forbidden)
        return True

    def _chats(self, config: Config, store: Store, target: Target) -> list[Chat]:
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
        ceiling = [Target.parse(text) for text in self.targets()]
        covering = [target]
        is_send_only = settings.flag("send_only", settings.text("kind").lower() in SEND_ONLY)
        if target.chat == Chat(OWNER):  # a gateway that only sends has one address: the owner's
            owner = "" if is_send_only else _owner_of(people, settings)
            named = (each for each in ceiling if each.gateway == target.gateway)
            own = [each for each in named if each.chat and people.person_in(each.chat.id) == owner]
            covering += [Target(target.gateway), *own]
            target = Target(target.gateway, Chat(owner) if owner else None)
        elif target.chat:
            covering.append(Target(target.gateway, Chat(target.chat.id)))
            if people.is_private_chat(target.chat.id):
                covering.append(Target(target.gateway))
            if (person := people.person_in(target.chat.id)) and person == people.owner():
                covering.append(Target(target.gateway, Chat(OWNER)))
            if self._listed(config) is None and people.is_in_use(target.chat.id):
                ceiling += map(Target.parse, self._asked_in)
        if not any(each in ceiling for each in covering):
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

    def _listed(self, config: Config) -> list[str] | None:
        return config.settings.table("profiles").table(self._profile).texts("deliver")

    @contextmanager
    def _opened(self) -> Iterator[tuple[Config, Store]]:
        config = Config(self._home)
        with closing(Store(config, self._vault.root)) as store:
            yield config, store


def deliveries(vault: Vault, config: Config) -> DeliveryFactory:
    """For a look at jobs without a Hub."""
    return partial(Delivery, vault, config)


# Which vault a gateway serves: one that has moved keeps it, and a copy does not share it.


def serves(config: Config, root: Path, name: str, table: Fields) -> bool:
    return _is_meant(config, root, table) and not _left_to(config, root, name, table)


def left_to_twins(config: Config, root: Path) -> list[str]:
    """For the person: each gateway that this vault leaves to its original or copy."""
    return [
        _remark(config, root, name, twin)
        for name, table in config.settings.tables("gateways").items()
        if table.flag("enabled", True)
        and _is_meant(config, root, table)
        and (twin := _left_to(config, root, name, table))
    ]


def _is_meant(config: Config, root: Path, table: Fields) -> bool:
    if not table.text("vault"):
        return True
    named = Path(table.text("vault")).expanduser().resolve()
    return named == root or config.vaults.was_at(root, named)


def _left_to(config: Config, root: Path, name: str, table: Fields) -> VaultRecord | None:
    """Even to one that is gone: without its pairings, the bot would turn its owner away."""
    vaults = config.vaults
    users = [each for each in vaults.family_of(root) if _has_used(vaults.folder_of(each), name)]
    if table.text("vault"):  # that settles it, unless the path was the twin's too
        users = [each for each in users if each.path == str(root)]
    return users[-1] if users and not _has_used(config.data_folder(root), name) else None


def _remark(config: Config, root: Path, name: str, twin: VaultRecord) -> str:
    if twin.path == str(root) or is_gone(twin, root):
        where = "which is gone" if is_gone(twin, root) else f"now {whereabouts(twin)}"
        return (
            f"The gateway '{name}' is not run: its pairings are with the vault that was at "
            f"{twin.path}, {where}. If this is that vault, run `vaultos adopt {twin.name}` and "
            "start `serve` again. If not, give the gateway another name in "
            f"{config.path}, and pair anew."
        )
    return (
        f"The gateway '{name}' is left to {whereabouts(twin)}, which has the same notes. To run it "
        f"for this vault instead, put vault = '{root}' under [gateways.{name}] in {config.path}."
    )


def _has_used(data_folder: Path, name: str) -> bool:
    address = f"{(data_folder / 'gateways.sqlite').as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as store:
        return bool(store.execute(_TRACES, {"name": name}).fetchone())
    return False
