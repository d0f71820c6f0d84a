"""`Fields`: typed reading of settings that people type, in a TOML table or a note's properties.

It imports nothing heavy. For a table with many keys, off the fast paths, see `schema.Table`.
"""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NoReturn, TypeVar

from vaultos.errors import ConfigError

Choice = TypeVar("Choice", bound=str)

FLAG_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# A phone's keyboard curls the quotes that were meant for YAML.
_CURLY_QUOTED = re.compile("[“„][^“”„]*[”“]|‘[^‘’]*’")
# The endings of keys into which people paste secrets. An error does not show their values.
_MAY_HOLD_A_SECRET = ("env", "url", "homeserver", "headers", "command", "args", "options")


def fold_key(key: str) -> str:
    """The key in lower case, with underscores for hyphens and spaces."""
    return re.sub(r"[-\s]", "_", key.strip().lower())


def bare_key(key: str) -> str:
    """Equal for all spellings of one setting, such as `time zone`, `timeZone` and `timezone`."""
    return fold_key(key).replace("_", "")


def _unquoted(value: object) -> str:
    text = str(value).strip()
    return text[1:-1].strip() if _CURLY_QUOTED.fullmatch(text) else text


def _holds_a_table(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_holds_a_table, value)))


class Fields:
    """A table of settings, read by type.

    Keys ignore case and separators, and a blank value counts as absent. A wrong value raises a
    ConfigError that starts with `where`: the file, and the table in it.
    """

    def __init__(self, values: Mapping[str, object], where: str) -> None:
        self.values = values
        self.where = where

    def get(self, key: str) -> object:
        """The value as it was parsed, or None."""
        found = [value for name, value in self.values.items() if fold_key(name) == fold_key(key)]
        if not found:  # `time zone` and `captureTo` match too, but not for tables: people name them
            alike = (v for name, v in self.values.items() if bare_key(name) == bare_key(key))
            found = [value for value in alike if not isinstance(value, dict)]
        if len(found) > 1:
            raise ConfigError(f"{self.where}: '{key}' is set twice. Keep one.")
        value = found[0] if found else None
        return None if isinstance(value, str) and not value.strip() else value

    def word(self, key: str) -> str | None:
        """Any value as text, to be parsed as a number or the like. None if it is absent."""
        value = self._single(key)
        return None if value is None else _unquoted(value)

    def text(self, key: str, default: str = "") -> str:
        value = self._single(key)
        if value is None:
            return default
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            self.refuse(key, "one line of text")
        return _unquoted(value)

    def texts(self, key: str) -> list[str] | None:
        """A list, or None if absent. One text is a list of one."""
        value = self.get(key)
        if value is None:
            return None
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, list | dict) for item in items):
            self.refuse(key, 'a list of texts (put links in quotes: "[[Note]]")')
        return [text for item in items if item is not None and (text := _unquoted(item))]

    def names(self, key: str) -> list[str] | None:
        """As `texts`, for items that hold no comma or bracket. So "a, b" and "[a, b]" are two."""
        texts = self.texts(key)
        parts = (_unquoted(part) for text in texts or () for part in text.strip("[]").split(","))
        return None if texts is None else list(filter(None, parts))

    def number(self, key: str, minimum: float = 0) -> float | None:
        if (word := self.word(key)) is None:
            return None
        try:
            number = float(word)
        except ValueError:
            self.refuse(key, "a number")
        if not math.isfinite(number) or number < minimum:
            self.refuse(key, f"a number of at least {minimum:g}")
        return number

    def integer(self, key: str, default: int, minimum: int = 0) -> int:
        number = self.number(key, minimum)
        if number is not None and not number.is_integer():
            self.refuse(key, "a whole number")
        return default if number is None else int(number)

    def flag(self, key: str, default: bool = False) -> bool:
        if (word := self.word(key)) is None:
            return default
        if word.lower() not in FLAG_WORDS:
            self.refuse(key, "true or false")
        return FLAG_WORDS[word.lower()]

    def choice(self, key: str, choices: Iterable[Choice], default: Choice) -> Choice:
        options = list(choices)
        value = self.text(key, default).lower()
        if value not in options:
            self.refuse(key, "one of " + ", ".join(options))
        return next(option for option in options if option == value)

    def table(self, key: str) -> "Fields":
        """The table under that key; an empty one if it is absent."""
        value = self.get(key)
        if value is not None and not isinstance(value, dict):
            self.refuse(key, "a table")
        return Fields(value or {}, f"{self.where} [{key}]")

    def tables(self, key: str) -> dict[str, "Fields"]:
        """The named tables below `key`, such as every [providers.NAME]."""
        found = {}
        for name, values in self.table(key).values.items():
            if not isinstance(values, dict):
                raise ConfigError(f"{self.where}: '{name}' must be a table: [{key}.{name}]")
            found[name] = Fields(values, f"{self.where} [{key}.{name}]")
        return found

    def refuse(self, key: str, expected: str) -> NoReturn:
        raise self.error(key, expected)

    def error(self, key: str, expected: str) -> ConfigError:
        """The error for a wrong value. `expected` completes "'key' must be ..."."""
        value = self.get(key)
        if value is None:
            actual = ", and is not set"
        elif key.endswith(_MAY_HOLD_A_SECRET) or _holds_a_table(value):
            actual = ""
        else:
            actual = f", not {repr(value)[:200]}"
        return ConfigError(f"{self.where}: '{key}' must be {expected}{actual}.")

    def _single(self, key: str) -> object:
        """The value, unwrapped if it is a list of one.

        Obsidian turns a property into a list when another note has a list of that name.
        """
        value = self.get(key)
        return next(iter(value), None) if isinstance(value, list) and len(value) <= 1 else value
