"""Which table of config.toml, and which variable of .env, a vault's Telegram bot belongs in."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from vaultos.config import Config
from vaultos.config.edit import add_secret, numbered, set_setting, set_settings, unused_variable
from vaultos.errors import UsageError
from vaultos.fields import Fields, fold_key
from vaultos.gateway.delivery import other_vault_using, serves
from vaultos.gateway.platforms.telegram.api import BASE_URL, TOKEN_VARIABLE

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,31}")


@dataclass(frozen=True)
class BotSettings:
    """A Telegram gateway's name and table, which is empty if the gateway is yet to be added."""

    config: Config
    name: str
    table: Fields

    @property
    def is_new(self) -> bool:
        return not self.table.values

    @property
    def base_url(self) -> str:
        return self.table.text("base_url", BASE_URL).rstrip("/")

    @property
    def variable(self) -> str:
        return self.table.text("token_env", TOKEN_VARIABLE)

    @property
    def token(self) -> str:
        """Its stored token. A new gateway has that of the usual variable, if no other uses it."""
        return "" if self.is_new and self._shares_variable() else self.config.secret(self.variable)

    def others(self) -> list["BotSettings"]:
        return [each for each in all_bots(self.config) if each.name != self.name]

    def save(self, token: str, values: dict[str, object]) -> None:
        """Store the token, and then these settings."""
        variable = self.variable
        # The environment would win over .env, and another's token must not be overwritten.
        is_shadowed = os.environ.get(variable, "").strip() not in ("", token)
        is_taken = self._shares_variable() or (self.is_new and self.token not in ("", token))
        is_moved = values.get("base_url", self.base_url) != self.base_url
        if is_shadowed or is_taken or (is_moved and self.token) or not variable.isidentifier():
            variable = unused_variable(self.config, TOKEN_VARIABLE)
            values = {**values, "token_env": variable}
        add_secret(self.config, variable, token)
        if values:
            set_settings(self.config, ["gateways", self.name], values)

    def _shares_variable(self) -> bool:
        return any(each.variable.upper() == self.variable.upper() for each in self.others())


def all_bots(config: Config) -> list[BotSettings]:
    """The device's Telegram gateways, of every vault."""
    tables = config.settings.tables("gateways").items()
    return [BotSettings(config, n, t) for n, t in tables if t.text("kind").lower() == "telegram"]


def bots_of(config: Config, root: Path) -> list[BotSettings]:
    """The vault's Telegram gateways, those that are switched off included."""
    return [
        bot
        for bot in all_bots(config)
        if serves(config, root, bot.name, bot.table) and not _unnamed_owner(bot, root)
    ]


def choose_bot(config: Config, root: Path, name: str = "") -> BotSettings:
    """The gateway of that name, else the vault's only Telegram gateway, else a new one."""
    own = bots_of(config, root)
    if name:
        own = [bot for bot in own if fold_key(bot.name) == fold_key(name)]
    else:
        own = [bot for bot in own if bot.table.flag("enabled", True)] or own
    if len(own) > 1:
        names = ", ".join(bot.name for bot in own)
        raise UsageError(f"This vault has several bots: {names}. Choose one with --gateway.")
    if own:
        return own[0]
    if name and not _NAME.fullmatch(name):
        raise UsageError("A gateway's name is a letter, then up to 31 letters, digits, - and _.")
    if name and not _is_free(config, root, name):
        raise UsageError(
            f"The gateway '{name}' is of another kind, or another vault's. Choose another name."
        )
    name = name or next(each for each in numbered("phone") if _is_free(config, root, each))
    return BotSettings(config, name, Fields({}, f"{config.path} [gateways.{name}]"))


def tie_others_to_their_vaults(config: Config, root: Path) -> list[str]:
    """Give `vault` to each bot that lacks it and is another vault's, and say what was done.

    This vault's `serve` would otherwise poll that bot too, and turn its owner's messages away.
    """
    remarks = []
    for bot in all_bots(config):
        if owner := _unnamed_owner(bot, root):
            set_setting(config, ["gateways", bot.name, "vault"], str(owner))
            remarks.append(f"The gateway '{bot.name}' now serves only {owner}, which uses it.")
    return remarks


def _unnamed_owner(bot: BotSettings, root: Path) -> Path | None:
    return None if bot.table.text("vault") else other_vault_using(bot.config, root, bot.name)


def _is_free(config: Config, root: Path, name: str) -> bool:
    taken = map(fold_key, config.settings.tables("gateways"))
    return fold_key(name) not in taken and serves(
        config, root, name, Fields({"vault": str(root)}, "")
    )
