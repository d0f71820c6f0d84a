"""Editing config.toml and .env, keeping the person's comments and layout."""

import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from filelock import FileLock
from tomlkit.items import Array

from vaultos.config import Config
from vaultos.config.files import write_durably
from vaultos.config.folders import make_private_folder
from vaultos.encoding import decode, encode_like
from vaultos.errors import ConfigError
from vaultos.fields import Fields


def set_setting(config: Config, keys: Sequence[str], value: object) -> None:
    """Set a value in config.toml. `keys` is the tables and then the key.

    `config` itself keeps what it has already read.
    """
    make_private_folder(config.folder)
    with FileLock(config.folder / ".config.lock", mode=0o600):
        settings: Fields = Config(config.home).settings  # raises if the file is broken
        for key in keys[:-1]:
            settings = settings.table(key)
        try:
            _rewrite(config.path, lambda old: _with_value(old, keys, value))
        except tomllib.TOMLDecodeError as error:
            raise ConfigError(f"Set {'.'.join(keys)} in {config.path} by hand: {error}.") from error


def add_secret(config: Config, name: str, value: str) -> None:
    """Append a variable to .env, where it overrides any earlier line."""
    quoted = value.replace("\\", "\\\\").replace("'", "\\'")
    make_private_folder(config.folder)
    with FileLock(config.folder / ".config.lock", mode=0o600):
        Config(config.home).known_secrets()  # raises if the file is broken
        _rewrite(config.env_path, lambda old: f"{old.rstrip()}\n{name}='{quoted}'\n".lstrip("\n"))


def _rewrite(path: Path, change: Callable[[str], str]) -> None:
    """Change the file's text, keeping its encoding and its line ends."""
    file = path.resolve()  # it may be a link into a folder of dotfiles
    data = file.read_bytes() if file.exists() else b""
    old = decode(data)
    new = change(old.replace("\r\n", "\n").replace("\r", "\n"))
    new = new.replace("\n", "\r\n") if "\r\n" in old else new
    write_durably(file, encode_like(data, new))


def _with_value(text: str, keys: Sequence[str], value: object) -> str:
    document = tomlkit.parse(text)
    table: Any = document
    for key in keys[:-1]:
        key = _as_spelled(table, key)
        if key not in table:
            table[key] = {}
        table = table[key]
    key = _as_spelled(table, keys[-1])
    old = table.get(key)
    if isinstance(old, Array) and isinstance(value, list):  # in place, for its items' comments
        for at in reversed(range(len(old))):
            if old[at] not in value:
                del old[at]
        old.extend([item for item in value if item not in old])
    if old != value:
        table[key] = value
    text = tomlkit.dumps(document)
    tomllib.loads(text)  # never write what cannot be read back
    return text


def _as_spelled(table: Any, key: str) -> str:
    """The key as the table already spells it, if it has it."""
    return str(next((name for name in table if Fields({name: True}, "").get(key)), key))
