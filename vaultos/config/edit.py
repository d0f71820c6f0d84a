"""Editing config.toml and .env, keeping the person's comments and layout."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import tomlkit
from filelock import FileLock
from tomlkit.items import Array

from vaultos.config import Config
from vaultos.config.env_file import read_lines
from vaultos.config.files import write_durably
from vaultos.config.folders import make_private_folder
from vaultos.encoding import decode, encode_like
from vaultos.errors import ConfigError
from vaultos.fields import Fields

# A line of .env up to where a comment may begin: past the value if that is in quotes.
_UP_TO_VALUE_END = re.compile(r"""^[^=]*=(?:\s*(['"])(?:\\.|(?!\1).)*\1)?""")


def set_setting(config: Config, keys: Sequence[str], value: object) -> None:
    """Set a value in config.toml. `keys` is the tables and then the key.

    `config` itself keeps what it has already read.
    """
    set_settings(config, keys[:-1], {keys[-1]: value})


def set_settings(config: Config, tables: Sequence[str], values: Mapping[str, object]) -> None:
    """Set several values of one table in a single write, so that nobody reads half of them."""

    def change(text: str) -> str:
        for key, value in values.items():
            text = _with_value(text, [*tables, key], value)
        return text

    make_private_folder(config.folder)
    with FileLock(config.folder / ".config.lock", mode=0o600):
        settings: Fields = Config(config.home).settings  # raises if the file is broken
        for key in tables:
            settings = settings.table(key)
        try:
            _rewrite(config.path, change)
        except tomllib.TOMLDecodeError as error:
            names = ", ".join(".".join([*tables, key]) for key in values)
            raise ConfigError(f"Set {names} in {config.path} by hand: {error}.") from error


def add_secret(config: Config, name: str, value: str) -> None:
    """Set a variable in .env, in the place of its earlier line if it has one."""
    make_private_folder(config.folder)
    with FileLock(config.folder / ".config.lock", mode=0o600):
        Config(config.home).known_secrets()  # raises if the file is broken
        _rewrite(config.env_path, lambda old: _with_variable(old, name, value))


def unused_variable(config: Config, name: str) -> str:
    """This name, or a numbered one, that holds nothing and that config.toml does not mention.

    Whatever is stored under it can therefore reach only the address that it is then given to.
    """
    mentioned = set(re.findall(r"\w+", repr(config.settings.values).upper()))
    return next(
        each for each in numbered(name, "_") if not (each in mentioned or config.secret(each))
    )


def numbered(name: str, separator: str = "-") -> Iterator[str]:
    """The name, and then name-2, name-3 and so on."""
    yield name
    yield from (f"{name}{separator}{number}" for number in count(2))


def _with_variable(text: str, name: str, value: str) -> str:
    quoted = value.replace("\\", "\\\\").replace("'", "\\'")
    line, lines = f"{name}='{quoted}'", text.rstrip().split("\n") if text.strip() else []
    earlier = [(number - 1, old) for number, each, old in read_lines(text) if each == name]
    if earlier and "\n" not in earlier[-1][1]:
        at = earlier[-1][0]
        comment = re.search(r"\s+#.*", _UP_TO_VALUE_END.sub("", lines[at]))
        lines[at] = (
            "export " * lines[at].startswith("export ") + line + (comment[0] if comment else "")
        )
    else:
        lines.append(line)
    text = "\n".join([*lines, ""])
    if {each: new for _, each, new in read_lines(text)}.get(name) != value:
        raise ConfigError(f"{name} would not be read back from .env. Check the key, and that file.")
    return text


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
