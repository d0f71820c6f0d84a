"""A model that a person has chosen, with its key and address. It can be tried before it is stored.

A stored key never goes to a new address: a provider's `base_url` is not changed here, and a new
address gets a provider and a variable of its own.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from vaultos.config import Config
from vaultos.config.edit import add_secret, numbered, set_settings, unused_variable
from vaultos.errors import ConfigError, UsageError
from vaultos.fields import Fields
from vaultos.providers.settings import (
    BUILTIN_PROVIDERS,
    configured_providers,
    is_web_address,
    read_provider,
    split_name,
)

_LONGEST_ID = 200


@dataclass(frozen=True)
class ModelChoice:
    """A model, and what the device must store for it."""

    provider: str
    id: str
    settings: dict[str, object] = field(default_factory=dict)  # to add to its provider's table
    variable: str = ""
    key: str = field(default="", repr=False)  # empty to go on with the stored one

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.id}"

    def as_if_stored(self, config: Config) -> Config:
        """The device's settings as `store` would leave them. Nothing is written."""
        trial = _ConfigWithKey(config.home, self.variable, self.key)
        if self.settings:
            tables = {
                name: dict(each.values) for name, each in configured_providers(config).items()
            }
            tables[self.provider] = {**tables.get(self.provider, {}), **self.settings}
            others = {k: v for k, v in config.settings.values.items() if k.lower() != "providers"}
            trial.settings = Fields({**others, "providers": tables}, config.settings.where)
        return trial

    def store(self, config: Config) -> None:
        if self.key:
            add_secret(config, self.variable, self.key)
        if self.settings:
            set_settings(config, ["providers", self.provider], self.settings)


class _ConfigWithKey(Config):
    """A Config that has one more secret, in memory."""

    def __init__(self, home: Path | None, variable: str, key: str) -> None:
        super().__init__(home)
        self._added = {variable: key}

    def secret(self, name: str) -> str:
        return self._added.get(name) or super().secret(name)


def choose_by_name(config: Config, name: str, key: str = "") -> ModelChoice:
    """Choose provider/id, with a new key for that provider if one is given."""
    _check_typed(config, name, key)
    provider, model_id = split_name(name)
    if not key:
        return ModelChoice(provider, model_id)
    if provider not in (*BUILTIN_PROVIDERS, *configured_providers(config)):
        raise UsageError(f"No provider is called '{provider}'. Give its address instead.")
    if not (variables := read_provider(config, provider).key_env):
        variable = _new_variable(config, provider)
        return ModelChoice(provider, model_id, {"key_env": variable}, variable, key)
    if os.environ.get(variables[0], "").strip() not in ("", key):
        raise UsageError(
            f"{variables[0]} is set in the environment, which wins over a stored key. Leave the "
            "key empty to use that one, or start vaultos again without it."
        )
    return ModelChoice(provider, model_id, {}, variables[0], key)


def choose_by_address(
    config: Config, address: str, model_id: str, key: str = "", taken: Iterable[str] = ()
) -> ModelChoice:
    """Choose a model at a compatible server. A new provider gets none of the names in `taken`."""
    address = address.rstrip("/")
    _check_typed(config, address, key)
    if not is_web_address(address) or "#" in address:
        raise UsageError(
            "The address starts with http:// or https://, and has no password or query, "
            "as in https://models.example.com/v1."
        )
    known = [*configured_providers(config), *BUILTIN_PROVIDERS]
    for provider in known:
        with suppress(ConfigError):
            if read_provider(config, provider).base_url == address:
                break
    else:
        _check_typed(config, model_id, key)
        provider = _new_provider(config, address, [*known, *map(str.lower, taken)])
        variable = _new_variable(config, provider) if key else ""
        settings: dict[str, object] = {"base_url": address}
        settings |= {"key_env": variable} if key else {}
        return ModelChoice(*split_name(f"{provider}/{model_id}"), settings, variable, key)
    return choose_by_name(config, f"{provider}/{model_id}", key)


def _check_typed(config: Config, text: str, key: str) -> None:
    """Refuse a key that is malformed or in the wrong field, without repeating it."""
    if not all("!" <= character <= "~" for character in key):
        raise UsageError("The key holds a space or a character that no key has. Copy it again.")
    if config.redact(text) != text or (len(key) > 15 and key in text):
        raise UsageError("A key is in the place of the model or the address. Take it out.")
    if not text.isprintable() or len(text) > _LONGEST_ID:
        raise UsageError(f"A model or an address is one line, of up to {_LONGEST_ID} characters.")


def _new_provider(config: Config, address: str, taken: list[str]) -> str:
    """A name from the host's, such as `example` for models.example.com."""
    labels = (urlsplit(address).hostname or "").split(".")
    word = labels[-2] if len(labels) > 1 else labels[0]
    word = word if re.fullmatch("[a-z][a-z0-9]*", word) else "server"
    profiles = config.settings.tables("profiles").values()
    return next(
        name
        for name in numbered(word, "")
        # A profile may still name its own key for a provider that has been removed.
        if name not in taken and not any(each.get(f"{name}_key_env") for each in profiles)
    )


def _new_variable(config: Config, provider: str) -> str:
    # Not NAME_API_KEY, which a built-in provider may send to its own address.
    return unused_variable(config, re.sub("[^A-Z0-9]", "_", f"MODEL_{provider.upper()}_KEY"))
