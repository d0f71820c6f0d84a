"""Connecting a bot to a vault, for `vaultos connect telegram` and the cockpit.

A new bot is stored only once its owner is paired. So an attempt that is given up changes nothing,
and a running `serve` cannot take the owner's waiting messages for a stranger's. Everything here
blocks.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from vaultos.config import Config
from vaultos.config.edit import set_setting
from vaultos.config.pid_file import PidFile
from vaultos.errors import ConfigError, Conflict, UsageError, VaultosError
from vaultos.gateway.chat.invitations import accept_invitation
from vaultos.gateway.delivery import start_requests
from vaultos.gateway.people import People, new_code
from vaultos.gateway.platforms.common import numeric_id
from vaultos.gateway.platforms.telegram.api import TOKEN, UPDATE_TYPES, TelegramApi, TelegramError
from vaultos.gateway.platforms.telegram.bot_settings import (
    BotSettings,
    choose_bot,
    tie_others_to_their_vaults,
)
from vaultos.gateway.platforms.telegram.updates import UpdateParser
from vaultos.profiles.profile import load_profile
from vaultos.providers.settings import is_web_address
from vaultos.runtime.store import State, Store
from vaultos.vault.vault import Vault

POLL_SECONDS = 1.0
WAIT_SECONDS = 600
MODES = {
    "capture": "What you send here is saved in your vault. To ask the agent, start with /ask.",
    "chat": "What you send here goes to the agent. To save a thought, start with /note.",
}

_POLLING_SECONDS = 90  # a gateway that works has recorded a poll within this time
_MOST_UPDATES = 100  # that Telegram shows without an offset, which would acknowledge them


class WebhookIsSet(Conflict):
    """Another program gets the bot's messages by a webhook, which only the person may remove."""


@dataclass(frozen=True)
class Choices:
    """What the person has chosen. Whatever is empty stays as it is, or gets its default."""

    gateway: str = ""
    mode: str = ""
    profile: str = ""
    base_url: str = ""
    delete_webhook: bool = False
    seconds: float = WAIT_SECONDS


@dataclass(frozen=True)
class Connected:
    """A bot that is ready for `serve`."""

    gateway: str
    bot: str
    mode: str
    owner: str
    owner_name: str
    serve_is_running: bool
    remarks: list[str]


class Connection:
    """One attempt to connect a bot.

    Call `begin`. Unless that has finished it, show `link`, and call `poll` until it has. Then, or
    to give up, call `close`.
    """

    def __init__(self, vault: Vault, config: Config, choices: Choices) -> None:
        if choices.mode not in ("", *MODES):
            raise UsageError(f"The mode is {' or '.join(MODES)}.")
        if choices.base_url and not is_web_address(choices.base_url):
            raise UsageError(
                "The Bot API's address starts with http:// or https://, and has no query."
            )
        self._root, self._home, self._choices = vault.root, config.home, choices
        self._profile = choices.profile and load_profile(vault, config, choices.profile).name
        self._before = choose_bot(config, vault.root, choices.gateway)
        self._base_url = choices.base_url.rstrip("/") or self._before.base_url
        self._token, self._deadline = "", 0.0
        self._bot: dict[str, Any] = {}
        self._remarks: list[str] = []
        self._failure = ""  # of the latest poll
        self.code = new_code()

    @property
    def has_token(self) -> bool:
        """Whether a token is stored for this address, so that none need be given."""
        return bool(self._before.token) and self._base_url == self._before.base_url

    @property
    def bot(self) -> str:
        return str(self._bot["username"])

    @property
    def link(self) -> str:
        return f"https://t.me/{self.bot}?start={self.code}"

    def begin(self, token: str) -> Connected | None:
        """Check the token, or the stored one. If this bot has its owner already, finish."""
        self._check_token(token.strip() or (self._before.token if self.has_token else ""))
        before = self._before
        is_same_bot = not before.is_new and _bot_id(before.token) == _bot_id(self._token)
        if not is_same_bot:
            self._check_old_bot_is_empty()
        self._check_webhook()
        with self._people() as people:
            if is_same_bot and (owner := people.owner()) and self._greet(owner):
                self._save()
                return self._connected(owner)
            people.invite(self.code, self._choices.seconds)
        self._deadline = time.monotonic() + self._choices.seconds
        return None

    def poll(self) -> Connected | None:
        """Look once for the code, and finish if it has come. Raises when the time is up."""
        with self._people() as people:
            if not (people.invited_with(self.code) or self._is_polled_by_serve()):
                self._look_for_code(people)
            owner = people.invited_with(self.code)
        if owner:
            return self._finish(owner)
        if time.monotonic() > self._deadline:
            raise VaultosError(
                f"The code did not reach @{self.bot} in time, so nothing was changed. "
                + (self._failure or "If you sent it, another program may be polling this bot.")
            )
        return None

    def close(self) -> None:
        with self._people() as people:
            people.withdraw_invitation(self.code)

    def _check_token(self, token: str) -> None:
        if not token:
            raise UsageError("No token was given. Send /newbot to @BotFather, which gives one.")
        if not (token.isascii() and TOKEN.fullmatch(token)):
            raise UsageError(
                "That is not one of @BotFather's tokens, which are digits, a colon, then letters "
                "and digits. Copy it again."
            )
        for other in self._before.others():
            if other.table.flag("enabled", True) and _bot_id(other.token) == _bot_id(token):
                raise Conflict(
                    f"The gateway '{other.name}' already has this bot, and two cannot share one. "
                    f"Make another with @BotFather, or remove {other.table.where}."
                )
        self._token = token
        self._bot = self._call("getMe")

    def _check_webhook(self) -> None:
        if not (url := self._call("getWebhookInfo").get("url")):
            return
        if not (self._choices.delete_webhook or self._before.table.flag("delete_webhook")):
            # The rest of a webhook's address is often a secret.
            raise WebhookIsSet(
                f"@{self.bot} sends its messages to another program, at {urlsplit(url).hostname}."
            )
        self._call("deleteWebhook")  # the messages that wait are kept

    def _check_old_bot_is_empty(self) -> None:
        """Refuse to replace a bot at which messages wait, since nothing would fetch them."""
        old, waiting = self._before, 0
        if not old.is_new and TOKEN.fullmatch(old.token) and old.table.flag("enabled", True):
            with suppress(VaultosError):  # its token may have been revoked
                waiting = _call(old.base_url, old.token, "getWebhookInfo")["pending_update_count"]
        if waiting:
            raise Conflict(
                f"Messages still wait at the bot that @{self.bot} would replace ({waiting:,}). "
                "Run `vaultos serve` until it has taken them, and try again."
            )

    def _is_polled_by_serve(self) -> bool:
        """Whether this vault's `serve` gets the bot's messages, and so will see the code."""
        if self._before.is_new or self._before.token != self._token or not self._serve_is_running():
            return False
        with self._store() as store:
            return time.time() - _last_poll(store, self._before.name) < _POLLING_SECONDS

    def _look_for_code(self, people: People) -> None:
        """Read the waiting messages without acknowledging any, so that `serve` gets them all."""
        try:
            updates = self._call("getUpdates", allowed_updates=UPDATE_TYPES)
        except TelegramError as error:
            if error.status == 409:
                raise Conflict(
                    f"Another program gets the messages of @{self.bot}. It may be `vaultos serve` "
                    "on another device. Stop it, or make another bot."
                ) from None
            self._failure = str(error)
            return
        except ConfigError:
            raise
        except VaultosError as error:  # the network may be back for the next poll
            self._failure = str(error)
            return
        self._failure, parser = "", UpdateParser(self._bot, lambda id: False)
        for update in updates:
            with suppress(LookupError, TypeError, ValueError, AttributeError, OverflowError):
                if (message := parser.parse(update)) and accept_invitation(people, message):
                    return
        if len(updates) >= _MOST_UPDATES:
            raise Conflict(
                f"{_MOST_UPDATES} or more messages wait at @{self.bot}, and the code cannot be "
                "seen behind them. They are untouched. Make another bot, or add this one to "
                f"{self._before.config.path} by hand, with your id in `allow`."
            )

    def _finish(self, owner: str) -> Connected:
        self._save()
        with self._people() as people:
            if people.owner() != owner:
                set_setting(Config(self._home), ["gateways", self._before.name, "owner"], owner)
        try:
            if not self._greet(owner):
                raise VaultosError("Telegram does not let the bot write to you.")
        except VaultosError as error:
            self._remarks.append(f"The first message was not sent. {error}")
        return self._connected(owner)

    def _save(self) -> None:
        """Store the token and the settings, and have a running `serve` take them up."""
        before, config = self._before, Config(self._home)
        now = choose_bot(config, self._root, before.name)  # the file may have been edited meanwhile
        values: dict[str, object] = {}
        if now.is_new:
            values = {"kind": "telegram", "vault": str(self._root), "mode": self._mode}
        if self._choices.mode:
            values["mode"] = self._choices.mode
        if self._profile:
            values["profile"] = self._profile
        if self._base_url != now.base_url:
            values["base_url"] = self._base_url
        if not now.table.flag("enabled", True):
            values["enabled"] = True
        self._remarks += tie_others_to_their_vaults(config, self._root)
        now.save(self._token, values)
        with self._store() as store:
            State(store, f"gateway:{now.name}").set("bot", self.bot)
            start_requests(store).set(now.name, True)

    def _greet(self, owner: str) -> bool:
        """Send the first message. False if the bot may not write to them, as before Start."""
        text = f"This chat is connected to your vault {self._root.name}. {MODES[self._mode]}"
        if not self._serve_is_running():
            text += " Your messages wait here, for up to 24 hours, until vaultos serve runs."
        try:
            self._call("sendMessage", chat_id=int(numeric_id("Telegram", owner)), text=text)
        except TelegramError as error:
            if error.status not in (400, 403):
                raise
            return False
        return True

    def _connected(self, owner: str) -> Connected:
        with self._people() as people:
            owner_name = people.paired().get(owner, "")
        about = (self._before.name, self.bot, self._mode, owner, owner_name)
        return Connected(*about, self._serve_is_running(), self._remarks)

    @property
    def _mode(self) -> str:
        table, default = self._before.table, "capture" if self._before.is_new else "chat"
        return self._choices.mode or table.choice("mode", MODES, default)

    def _serve_is_running(self) -> bool:
        return bool(PidFile(Config(self._home), self._root).find_running())

    def _call(self, method: str, **parameters: object) -> Any:
        return _call(self._base_url, self._token, method, **parameters)

    def _store(self) -> closing[Store]:
        return closing(Store(Config(self._home), self._root))

    @contextmanager
    def _people(self) -> Iterator[People]:
        with self._store() as store:
            yield People(store, self._before.name, self._before.table)


def describe_bot(store: Store, bot: BotSettings) -> dict[str, object]:
    """What is known of a gateway without asking Telegram. It holds no secret."""
    people = People(store, bot.name, bot.table)
    owner, error = people.owner(), State(store, "errors").get(bot.name)
    return {
        "gateway": bot.name,
        "bot": State(store, f"gateway:{bot.name}").get("bot", ""),
        "mode": bot.table.choice("mode", MODES, "chat"),
        "profile": bot.table.text("profile"),
        "owner": people.paired().get(owner) or owner,
        "has_token": bool(bot.token),
        "is_enabled": bot.table.flag("enabled", True),
        "error": error["text"] if error and error["at"] > _last_poll(store, bot.name) else "",
    }


def _last_poll(store: Store, gateway: str) -> float:
    return float(State(store, "health").get(gateway, {}).get("polled", 0))


def _bot_id(token: str) -> str:
    return token.partition(":")[0]


def _call(base_url: str, token: str, method: str, **parameters: object) -> Any:
    async def call() -> Any:
        api = TelegramApi(base_url, token)
        try:
            return await api.call(method, **parameters)
        finally:
            await api.close()

    return asyncio.run(call())
