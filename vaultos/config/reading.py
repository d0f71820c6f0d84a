"""Reading config.toml and .env from disk, with advice for the usual mistakes in typing them."""

import logging
import re
import tomllib
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

from vaultos.encoding import decode
from vaultos.errors import ConfigError

log = logging.getLogger(__name__)

_WINDOWS_PATH_HINT = "Put a Windows path in single quotes, or write it with /."
_TOML_HINTS = (
    (r'"[A-Za-z]:\\[^\\]', _WINDOWS_PATH_HINT),
    ("[=,[] *[\u2018\u201c\u201e]", "Use straight quotes."),
    ("(?m)^[^\"'#\n]*\xa0", "It holds no-break spaces. Type ordinary ones in their place."),
    ("(?m)^```", "Remove the ``` lines."),
    (r"(?m)^[\w-]+ *= *(True|False)\b", "Write true and false in lower case."),
    (r"(?m)^[\w-]+ *= *(?!true|false)[A-Za-z~/]", "Put text in quotes."),
)


def read_text(path: Path) -> str:
    """The text of a settings file, with Unix line ends. Empty if there is no such file."""
    try:
        text = decode(path.read_bytes())
    except FileNotFoundError:
        if path.with_name(f"{path.name}.txt").is_file():  # Notepad adds it, and Explorer hides it
            log.warning("%s.txt is not read. Take the .txt off its name.", path)
        return ""
    except (OSError, UnicodeDecodeError) as error:
        raise ConfigError(f"Cannot read {path}: {error}. It must be UTF-8 text.") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ConfigError(
            f"{path} is UTF-16 from line {line} on, as PowerShell's >> leaves it. "
            "Type that part again in an editor, and save it as UTF-8."
        )
    return re.sub(r"\r\n?", "\n", text)


def read_toml(path: Path) -> dict[str, Any]:
    """The file's values as they are now, in a copy that the caller may change.

    The file is read each time and parsed only if its text is new. Its size and modification time
    would miss an edit within one tick of the clock.
    """
    return deepcopy(_parse_toml(read_text(path), path))


@lru_cache(maxsize=4)
def _parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(text)
        has_mangled_path = _has_mangled_path(values)
    except (ValueError, RecursionError) as error:
        hint = next((f" {hint}" for pattern, hint in _TOML_HINTS if re.search(pattern, text)), "")
        raise ConfigError(f"{path} is not valid TOML: {error}.{hint}") from error
    if has_mangled_path:
        raise ConfigError(f"{path} has a backslash in double quotes. {_WINDOWS_PATH_HINT}")
    return values


def _has_mangled_path(value: object) -> bool:
    """Whether it holds a path such as "C:\\temp\\notes", whose backslashes TOML read as escapes."""
    if isinstance(value, dict | list):
        return any(map(_has_mangled_path, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(re.match("[A-Z]:[\b\t\n\f\r]", value))
